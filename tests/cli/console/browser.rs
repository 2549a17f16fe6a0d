//! Headless Chromium, driven over WebDriver. It can reach loopback and nothing else.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, getuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Server, installed};

pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Browser {
    driver: Child,
    port: u16,
    session: String,
    /// Where signing in has led.
    origin: String,
    _home: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    /// Signed in by the link that `serve` printed.
    pub fn at(server: &Server) -> Self {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let home = tempfile::tempdir().unwrap();
        let mut driver = Command::new(installed("SEKISHO_TEST_CHROMEDRIVER"));
        driver.arg("--port=0").env_clear().env("PATH", "/usr/bin:/bin").env("LANG", "C.UTF-8");
        driver.env("HOME", home.path()).env("TMPDIR", home.path());
        let mut driver = driver.process_group(0).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(driver.stdout.take().unwrap()).lines().map_while(Result::ok);
        let port = |line: String| {
            line.split_once("successfully on port ")?.1.trim_end_matches('.').parse().ok()
        };
        let port = lines.find_map(port).expect("chromedriver says its port");
        thread::spawn(move || lines.for_each(drop));

        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
        ];
        // Chromium will not start as root with its own sandbox.
        arguments.extend(getuid().is_root().then_some("--no-sandbox"));
        let wanted = json!({
            "goog:chromeOptions": { "binary": installed("SEKISHO_TEST_CHROMIUM"), "args": arguments },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let (session, origin) = (String::new(), format!("http://{}", server.address));
        let mut browser = Self { driver, port, session, origin, _home: home, _turn };
        let session = browser.ask("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.open(&format!("/?token={}", server.token));
        browser.origin = browser.eval("location.origin").as_str().unwrap().to_owned();
        browser
    }

    #[track_caller]
    fn ask(&self, command: &str, body: Value) -> Value {
        let (body, mut stream) =
            (body.to_string(), TcpStream::connect(("127.0.0.1", self.port)).unwrap());
        let head = format!("POST /session{}{command} HTTP/1.1\r\nhost: 127.0.0.1", self.session);
        let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).unwrap();
        let mut reader = BufReader::new(stream);
        let head: Vec<_> =
            reader.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
        // The driver keeps the connection open, so the reply ends where its JSON does.
        let mut replies = serde_json::Deserializer::from_reader(reader).into_iter::<Value>();
        let mut reply = replies.next().unwrap().unwrap();
        assert!(head[0].contains(" 200 "), "{command} {body}: {}", reply["value"]["message"]);
        reply["value"].take()
    }

    /// A path of the server's, or a `file:` address.
    pub fn open(&self, place: &str) {
        let origin = if place.starts_with('/') { &*self.origin } else { "" };
        self.ask("/url", json!({ "url": format!("{origin}{place}") }));
    }

    /// `$` finds an element.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!("const $ = (it) => document.querySelector(it); return {expression}");
        self.ask("/execute/sync", json!({ "script": script, "args": [] }))
    }

    #[track_caller]
    pub fn wait_for(&self, condition: &str) {
        let start = Instant::now();
        while self.eval(&format!("Boolean({condition})")) != true {
            let has_time = start.elapsed() < PATIENCE;
            assert!(has_time, "never {condition}, in:\n{}", self.eval("document.body.innerText"));
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits until the element can be seen to hold the text.
    #[track_caller]
    pub fn wait_to_read(&self, selector: &str, text: &str) {
        self.wait_for(&format!("$({})?.innerText.includes({})", json!(selector), json!(text)));
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.ask(&format!("/element/{}/click", self.element(selector)), json!({}));
    }

    /// For a file input, `text` is a path.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.ask(&format!("/element/{}/value", self.element(selector)), json!({ "text": text }));
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        self.wait_for(&format!("$({})?.matches(':not(:disabled)')", json!(selector)));
        let found = self.ask("/element", json!({ "using": "css selector", "value": selector }));
        found.as_object().unwrap().values().next().unwrap().as_str().unwrap().to_owned()
    }

    /// To whatever has the focus.
    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({ "type": it, "value": key })));
        let keyboard =
            json!({ "type": "key", "id": "keys", "actions": strokes.collect::<Value>() });
        self.ask("/actions", json!({ "actions": [keyboard] }));
    }

    /// Presses Tab until the focus is on that element.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        self.element(selector);
        let has_arrived = |_| {
            self.press(TAB);
            self.eval(&format!("document.activeElement.matches({})", json!(selector))) == true
        };
        assert!((0..60).any(has_arrived), "Tab does not lead to {selector}");
    }

    pub fn confirm(&self) {
        self.ask("/alert/accept", json!({}));
    }

    pub fn use_phone(&self) {
        let screen =
            json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false });
        self.ask(
            "/goog/cdp/execute",
            json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }),
        );
    }

    /// Script errors, failed requests and breaches of the policy, since this was last asked.
    #[track_caller]
    pub fn assert_no_errors(&self) {
        assert_eq!(self.ask("/se/log", json!({ "type": "browser" })), json!([]));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.driver), Signal::KILL);
        let _ = self.driver.wait();
    }
}
