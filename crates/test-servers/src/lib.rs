//! Real servers for the tests to start on loopback, and a network between them that can fail.
//! Each stops when it is dropped. `.ci/install/cluster.sh` installs the programs.

mod postgres;
mod relay;
mod s3;

use std::{
    net::TcpListener,
    path::PathBuf,
    time::{Duration, Instant},
};

pub use postgres::{PASSWORD, Postgres};
pub use relay::Relay;
pub use s3::{S3, S3_SECRET};

fn installed(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| panic!("this test needs {variable}: see .ci/install/cluster.sh")).into()
}

/// Below the range from which the kernel hands out ports, so that no client takes it while its
/// server restarts.
pub fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| fastrand::u16(12_000..32_000));
    ports.take(100).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).expect("a port")
}

fn wait_until(mut is_up: impl FnMut() -> bool, log: impl Fn() -> String) {
    let start = Instant::now();
    while !is_up() {
        assert!(start.elapsed() < Duration::from_secs(120), "the server did not start: {}", log());
        std::thread::sleep(Duration::from_millis(20));
    }
}
