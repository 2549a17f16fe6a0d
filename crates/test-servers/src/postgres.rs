use std::{
    fs::{self, File},
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{free_port, installed, wait_until};

pub const PASSWORD: &str = "hunter2-of-the-database";
/// PostgreSQL will not run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    folder: TempDir,
    port: u16,
    server: Option<Child>,
}

impl Postgres {
    pub fn start() -> Self {
        let mut postgres =
            Self { folder: tempfile::tempdir().unwrap(), port: free_port(), server: None };
        fs::write(postgres.path("password"), PASSWORD).unwrap();
        if geteuid().is_root() {
            chown(postgres.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let options = "-D data -U sekisho -A scram-sha-256 --pwfile password -E UTF8 --no-sync";
        output_of(postgres.program("initdb").args(options.split(' ')));
        postgres.resume();
        postgres
    }

    /// From here on it takes only TLS, with a certificate for `localhost`. Returns its issuer's.
    pub fn demand_tls(&mut self) -> PathBuf {
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        for certificate in [
            "-subj /CN=issuer -keyout issuer.key -out issuer.crt",
            "-subj /CN=localhost -keyout data/server.key -out data/server.crt -CA issuer.crt \
             -CAkey issuer.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
        ] {
            let arguments = request.split(' ').chain(certificate.split(' '));
            output_of(self.command("openssl".into()).args(arguments));
        }
        fs::write(self.path("data/postgresql.auto.conf"), "ssl = on\n").unwrap();
        fs::write(self.path("data/pg_hba.conf"), "hostssl all all all scram-sha-256\n").unwrap();
        self.crash();
        self.resume();
        self.path("issuer.crt")
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub fn url_at(port: u16) -> String {
        format!("postgres://sekisho:{PASSWORD}@127.0.0.1:{port}/postgres")
    }

    /// What `psql` prints, without headings.
    pub fn ask(&self, sql: &str) -> String {
        output_of(self.program("psql").args([&*self.url(), "-XAtc", sql]))
    }

    /// Without a checkpoint, so it has to recover from its log.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            kill_process(Pid::from_child(&server), Signal::QUIT).unwrap();
            server.wait().unwrap();
        }
    }

    pub fn resume(&mut self) {
        let (log, port) = (self.path("log"), self.port.to_string());
        let mut server = self.program("postgres");
        server.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port]);
        self.server = Some(server.stderr(File::create(&log).unwrap()).spawn().unwrap());
        let read = || fs::read_to_string(&log).unwrap();
        wait_until(|| read().contains("ready to accept connections"), read);
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn program(&self, name: &str) -> Command {
        self.command(installed("SEKISHO_TEST_POSTGRES").join(name))
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env_clear().env("PATH", "/usr/bin:/bin");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
