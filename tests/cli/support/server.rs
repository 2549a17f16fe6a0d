//! `sekisho serve`, and a client that sends exactly the headers that it is given.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use super::{PATIENCE, Project, Started, wait_until};

/// Dropping it kills the process.
pub struct Server {
    pub process: Started,
    /// `127.0.0.1:PORT`.
    pub address: String,
    /// Empty if the test chose one.
    pub token: String,
    log: Arc<Mutex<String>>,
}

pub struct Response {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl Project {
    /// `sekisho serve` on a free port, with further arguments such as `flow`.
    pub fn serve(&self, arguments: &[&str]) -> Server {
        let mut process = self.spawn(&[&["serve", "--listen", "127.0.0.1:0"], arguments].concat());
        let stderr = process.child().stderr.take().unwrap();
        let mut lines = BufReader::new(stderr).lines().map_while(Result::ok);
        let (mut said, mut token) = (String::new(), String::new());
        let address = loop {
            let line = lines.next().unwrap_or_else(|| panic!("serve did not start: {said}"));
            said += &format!("{line}\n");
            if let Some((_, printed)) = line.split_once("?token=") {
                token = printed.to_owned();
            } else if let Some(address) = line.strip_prefix("listening on http://") {
                break address.to_owned();
            }
        };
        let log = Arc::new(Mutex::new(said));
        let kept = log.clone();
        thread::spawn(move || lines.for_each(|line| *kept.lock().unwrap() += &(line + "\n")));
        Server { process, address, token, log }
    }
}

impl Server {
    /// What it has said on standard error so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// `request` is a method and a path. `Host` is added unless it is among `headers`.
    pub fn open(&self, request: &str, headers: &[(&str, &str)], body: &[u8]) -> TcpStream {
        // HTTP/1.0, so that a reply is never in chunks.
        let mut head = format!("{request} HTTP/1.0\r\n");
        let length = body.len().to_string();
        let usual = [("host", &*self.address), ("content-length", &length)];
        let usual = usual.iter().filter(|(name, _)| headers.iter().all(|given| given.0 != *name));
        for (name, value) in usual.chain(headers) {
            head += &format!("{name}: {value}\r\n");
        }
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(&[head.as_bytes(), b"\r\n", body].concat()).unwrap();
        stream
    }

    /// Without the token.
    pub fn send(&self, request: &str, headers: &[(&str, &str)], body: &[u8]) -> Response {
        Response::read(self.open(request, headers, body))
    }

    pub fn bearer(&self) -> String {
        format!("Bearer {}", self.token)
    }

    pub fn get(&self, path: &str) -> Response {
        self.get_with(path, &[])
    }

    pub fn get_with(&self, path: &str, headers: &[(&str, &str)]) -> Response {
        let bearer = self.bearer();
        self.send(&format!("GET {path}"), &[&[("authorization", &*bearer)], headers].concat(), b"")
    }

    pub fn post(&self, path: &str, body: Value) -> Response {
        let headers = [("authorization", &*self.bearer()), ("content-type", "application/json")];
        self.send(&format!("POST {path}"), &headers, body.to_string().as_bytes())
    }

    /// Starts a run, and returns its id.
    #[track_caller]
    pub fn start(&self, workflow: &str, inputs: Value) -> String {
        let started = self.post("/api/runs", json!({ "workflow": workflow, "inputs": inputs }));
        started.is(201).json()["run"].as_str().unwrap().to_owned()
    }

    /// Waits until the run has this status, and returns it.
    #[track_caller]
    pub fn wait_for(&self, run: &str, status: &str) -> Value {
        let mut seen = Value::Null;
        wait_until(&format!("run {run} is {status}"), || {
            seen = self.get(&format!("/api/runs/{run}")).is(200).json();
            let may_change =
                matches!(seen["status"].as_str(), Some("running" | "interrupted" | "waiting"));
            seen["status"] == status || !may_change
        });
        assert_eq!(seen["status"], status, "{seen:#}\n{}", self.log());
        seen
    }
}

impl Response {
    pub fn read(mut stream: impl Read) -> Self {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let end = bytes.windows(4).position(|four| four == b"\r\n\r\n").expect("a whole head");
        let head = String::from_utf8(bytes[..end].to_vec()).unwrap();
        Self { status: head[9..12].parse().unwrap(), head, body: bytes[end + 4..].to_vec() }
    }

    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}\n{:.4000}", self.head, self.text());
        self
    }

    /// Asserts that the body holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "no `{text}` in:\n{:.4000}", self.text());
        self
    }

    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body)
            .unwrap_or_else(|error| panic!("{error}: {}", self.text()))
    }
}
