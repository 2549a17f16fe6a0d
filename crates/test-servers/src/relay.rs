use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

/// Passes TCP on to a port of the loopback.
pub struct Relay {
    port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    is_cut: AtomicBool,
    is_over: AtomicBool,
    /// The reply to the next request that holds this text is lost.
    doomed: Mutex<Option<String>>,
    replies_lost: AtomicUsize,
}

impl Relay {
    pub fn to(target: u16) -> Self {
        Self::mending(0, target, |_| {})
    }

    /// It listens on `port`, and gives each piece of a reply to `mend` on the way.
    pub(crate) fn mending(port: u16, target: u16, mend: fn(&mut [u8])) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.is_over.load(SeqCst))
            {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", target)) {
                    join(&state, client, server, mend);
                }
            }
        });
        relay
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// While it is cut, nothing passes and nobody is told. What was sent arrives afterwards.
    pub fn cut(&self, is_cut: bool) {
        self.state.is_cut.store(is_cut, SeqCst);
    }

    /// The next request that holds `text` arrives, and the connection breaks in place of its reply.
    pub fn lose_reply_to(&self, text: &str) {
        *self.state.doomed.lock().unwrap() = Some(text.to_owned());
    }

    pub fn replies_lost(&self) -> usize {
        self.state.replies_lost.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.is_over.store(true, SeqCst);
        self.cut(false);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn join(state: &Arc<State>, client: TcpStream, server: TcpStream, mend: fn(&mut [u8])) {
    let (client, server) = (Arc::new(client), Arc::new(server));
    let is_doomed = Arc::new(AtomicBool::new(false));
    for (from, to, is_request) in [(client.clone(), server.clone(), true), (server, client, false)]
    {
        let (state, is_doomed) = (state.clone(), is_doomed.clone());
        thread::spawn(move || {
            let _ = to.set_nodelay(true);
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = (&*from).read(&mut buffer) {
                let bytes = &mut buffer[..length];
                while state.is_cut.load(SeqCst) {
                    thread::sleep(Duration::from_millis(10));
                }
                if is_request {
                    let is_meant =
                        |text: &mut String| String::from_utf8_lossy(bytes).contains(&**text);
                    is_doomed
                        .fetch_or(state.doomed.lock().unwrap().take_if(is_meant).is_some(), SeqCst);
                } else if is_doomed.load(SeqCst) {
                    state.replies_lost.fetch_add(1, SeqCst);
                    break;
                } else {
                    mend(bytes);
                }
                if (&*to).write_all(bytes).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}
