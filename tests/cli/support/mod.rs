//! A user's folders, and `sekisho` run in them with an empty environment.

mod outside;
mod server;

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

pub use outside::Outside;
use rustix::process::{Pid, Signal, kill_process};
use sekisho_mock_provider::MockProvider;
use serde_json::Value;
pub use server::{Response, Server};
use tempfile::TempDir;

/// The key that [`Project::provider`] gives the Runner, and that no job may see.
pub const REAL_KEY: &str = "sk-real-0123456789abcdef";
/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(300);

/// Holds `flow/` (the workflow's folder), `home/`, `state/` and `out/`. Commands run at the top.
pub struct Project {
    root: TempDir,
    env: BTreeMap<String, OsString>,
    binary: PathBuf,
}

impl Project {
    /// With this text as `flow/workflow.yaml`.
    pub fn new(workflow: &str) -> Self {
        let binary = binary();
        let project = Self { root: tempfile::tempdir().unwrap(), env: BTreeMap::new(), binary };
        let (home, state) = (project.path("home"), project.path("state"));
        fs::create_dir(&home).unwrap();
        let project = project.env("HOME", home).env("SEKISHO_STATE", state);
        project
            .env("PATH", "/usr/local/bin:/usr/bin:/bin")
            .env("USER", "tester")
            .file("flow/workflow.yaml", workflow)
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    /// Runs another build of `sekisho`.
    pub fn binary(self, binary: PathBuf) -> Self {
        Self { binary, ..self }
    }

    /// Makes the mock the `openai`, `anthropic` and `gemini` provider.
    pub fn provider(self, mock: &MockProvider) -> Self {
        let project = self
            .env("OPENAI_BASE_URL", format!("{}/v1", mock.url()))
            .env("ANTHROPIC_BASE_URL", mock.url())
            .env("GOOGLE_GEMINI_BASE_URL", mock.url());
        ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"]
            .iter()
            .fold(project, |project, name| project.env(name, REAL_KEY))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().join(relative)
    }

    /// A file that starts with `#!` is made executable.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &content).unwrap();
        if content.as_ref().starts_with(b"#!") {
            fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// What is in `out/`, hidden names included.
    pub fn published(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("out")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments).current_dir(self.root.path()).env_clear().envs(&self.env);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Started {
        Started::new(&mut self.command(arguments))
    }

    pub fn sekisho(&self, arguments: &[&str]) -> Finished {
        self.spawn(arguments).finish()
    }

    /// `sekisho run flow --json`, with further arguments.
    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.sekisho(&[&["run", "flow", "--json"], arguments].concat())
    }

    /// The JSON lines of `messages`, `sends` or the like, for the last run.
    pub fn list(&self, command: &str) -> Vec<Value> {
        self.sekisho(&[command, "last", "--json"]).exits(0).lines()
    }

    /// The last run, or null if there is none yet.
    pub fn show(&self) -> Value {
        serde_json::from_str(&self.sekisho(&["show", "last", "--json"]).stdout).unwrap_or_default()
    }
}

/// Dropping it kills the process.
pub struct Started(Option<Child>);

impl Started {
    pub fn new(command: &mut Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(self.child()), signal).unwrap();
    }

    pub fn finish(mut self) -> Finished {
        let child = self.0.take().unwrap();
        let (pid, (done, output)) = (Pid::from_child(&child), mpsc::channel());
        thread::spawn(move || done.send(child.wait_with_output().unwrap()));
        let output = output.recv_timeout(PATIENCE).unwrap_or_else(|_| {
            kill_process(pid, Signal::KILL).unwrap();
            panic!("sekisho hangs")
        });
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Finished {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

pub struct Finished {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{:.4000}\n{:.4000}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{:.4000}", self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}\n{:.4000}\n{}", self.stdout, self.stderr))
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE / 5, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// How many processes have this text in their command line.
pub fn processes_with(marker: &str) -> usize {
    let command_lines = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    command_lines.filter(|line| String::from_utf8_lossy(line).contains(marker)).count()
}

/// Something that `.ci/install` installs, for an ignored suite.
#[track_caller]
pub fn installed(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("this test needs {variable}: see .ci/install"))
        .into()
}

/// Set `SEKISHO_TEST_BINARY` to test another build, such as a release.
pub fn binary() -> PathBuf {
    std::env::var_os("SEKISHO_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_sekisho").into()).into()
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}
