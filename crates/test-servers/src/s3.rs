use std::{
    fs::{self, File},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command},
};

use tempfile::TempDir;

use crate::{free_port, installed, wait_until};

pub const S3_SECRET: &str = "hunter2-of-the-bucket";

/// `rclone serve s3`, with one bucket: `bucket`.
pub struct S3 {
    folder: TempDir,
    port: u16,
    server: Child,
}

impl S3 {
    pub fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
        fs::create_dir_all(folder.path().join("data/bucket")).unwrap();
        let log = folder.path().join("log");
        let server = Command::new(installed("SEKISHO_TEST_RCLONE"))
            .args(["serve", "s3", "data", "--config=", &format!("--addr=127.0.0.1:{port}")])
            .arg(format!("--auth-key=tester,{S3_SECRET}"))
            .current_dir(folder.path())
            .env_clear()
            .env("HOME", folder.path())
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let s3 = Self { folder, port, server };
        let is_up = || TcpStream::connect(("127.0.0.1", port)).is_ok();
        wait_until(is_up, || fs::read_to_string(&log).unwrap());
        s3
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

impl Drop for S3 {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}
