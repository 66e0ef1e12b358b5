//! Where the shared servers are, and the means to start more through `scripts/servers.sh`.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub fn shared_pg_url() -> String {
    std::env::var("TEST_PG_URL").expect("TEST_PG_URL is not set: run the tests with scripts/test")
}

pub fn shared_search_url() -> String {
    std::env::var("TEST_SEARCH_URL")
        .expect("TEST_SEARCH_URL is not set: run the tests with scripts/test")
}

/// A loopback port that is free now. It lies below the range from which the system serves outgoing
/// connections, so it stays free while a server restarts.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> =
        LazyLock::new(|| AtomicU32::new(rand::random::<u16>().into()));
    std::iter::repeat_with(|| 20_000 + (NEXT.fetch_add(1, SeqCst) % 12_000) as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// A port that is ours and refuses connections.
pub struct ClosedPort(tokio::net::TcpSocket);

impl ClosedPort {
    pub fn reserve() -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }
}

/// A call to a function of `scripts/servers.sh`.
pub fn script_function(name: &str) -> Command {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/servers.sh");
    let mut command = Command::new("bash");
    command.args(["-c", r#"source "$0" && "$@""#, script, name]);
    command
}

/// Runs a command that must succeed, and gives its standard output.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed: {errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// A folder that the servers' user owns, removed on drop.
pub struct ServerFolder(PathBuf);

impl ServerFolder {
    pub fn create() -> Self {
        Self(
            output_of(&mut script_function("server_folder"))
                .trim_end()
                .into(),
        )
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("server.log")
    }
}

impl Drop for ServerFolder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.log()).unwrap_or_default();
            eprintln!("---- private server's log ----\n{}", last_lines(&log, 25));
        }
        let _ = std::fs::remove_dir_all(&self.0);
    }
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
