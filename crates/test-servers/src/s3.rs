use std::{
    fs::{self, File},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::{Relay, free_port, installed, wait_until};

pub const S3_SECRET: &str = "hunter2-of-the-bucket";

/// `rclone serve s3`, with one bucket: `bucket`.
pub struct S3 {
    folder: TempDir,
    port: u16,
    server: Option<(Child, Relay)>,
}

impl S3 {
    pub fn start() -> Self {
        let mut s3 = Self { folder: tempfile::tempdir().unwrap(), port: free_port(), server: None };
        fs::create_dir_all(s3.bucket()).unwrap();
        s3.resume();
        s3
    }

    pub fn crash(&mut self) {
        if let Some((mut server, _relay)) = self.server.take() {
            let _ = server.kill().and_then(|()| server.wait());
        }
    }

    pub fn resume(&mut self) {
        let (folder, port) = (self.folder.path(), free_port());
        let log = folder.join("log");
        let mut server = Command::new(installed("SEKISHO_TEST_RCLONE"));
        server
            .args(["serve", "s3", "data", "--config=", &format!("--addr=127.0.0.1:{port}")])
            .arg(format!("--auth-key=tester,{S3_SECRET}"))
            .current_dir(folder)
            .env_clear()
            .env("HOME", folder);
        let relay = Relay::mending(self.port, port, mark_as_partial);
        self.server = Some((server.stderr(File::create(&log).unwrap()).spawn().unwrap(), relay));
        let is_up = || TcpStream::connect(("127.0.0.1", port)).is_ok();
        wait_until(is_up, || fs::read_to_string(&log).unwrap());
    }

    /// These lead a client to this server, and to no other.
    pub fn variables(&self) -> [(String, String); 3] {
        [
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ACCESS_KEY_ID", "tester".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", S3_SECRET.to_owned()),
        ]
        .map(|(name, value)| (name.to_owned(), value))
    }

    /// Each object is a file in it.
    pub fn bucket(&self) -> PathBuf {
        self.folder.path().join("data/bucket")
    }
}

/// S3 sends a range with the status 206, which clients insist on. rclone sends it with 200.
fn mark_as_partial(reply: &mut [u8]) {
    const WHOLE: &[u8] = b"HTTP/1.1 200";
    let mut head = reply.split(|&byte| byte == b'\n').take_while(|line| *line != b"\r");
    if reply.starts_with(WHOLE) && head.any(|line| line.starts_with(b"Content-Range:")) {
        reply[..WHOLE.len()].copy_from_slice(b"HTTP/1.1 206");
    }
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.crash();
    }
}
