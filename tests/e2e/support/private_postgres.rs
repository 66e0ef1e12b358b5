//! A PostgreSQL server that one test may reconfigure, stop and copy.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::servers::{ServerFolder, free_port, output_of, script_function, shared_search_url};
use super::wait::patience;
use super::{Case, Db};

/// Trusts the superuser `postgres` on loopback. Stopped and removed on drop.
pub struct PrivatePostgres {
    folder: ServerFolder,
    port: u16,
}

impl PrivatePostgres {
    /// A running server with these extra lines in postgresql.conf.
    pub fn start(settings: &[&str]) -> Self {
        let server = Self::create();
        server.configure(settings);
        server.resume();
        server
    }

    /// A server that has not been started, so that files can be put in place first.
    pub fn create() -> Self {
        let server = Self::empty();
        output_of(script_function("postgres_init").arg(server.data()));
        server.configure(&[
            "fsync = off",
            "shared_buffers = 16MB",
            "max_connections = 100",
        ]);
        server
    }

    fn empty() -> Self {
        Self {
            folder: ServerFolder::create(),
            port: free_port(),
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    /// A folder that the server can write to, for a Unix socket.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.folder().join("postgres")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.log()).unwrap()
    }

    /// A superuser's session in the database `postgres`.
    pub fn session(&self) -> Db {
        Db::new(&self.url())
    }

    /// A case on this server and the shared engine.
    pub fn case(&self, label: &str) -> Case {
        Case::on(label, &self.url(), &shared_search_url())
    }

    /// Appends to postgresql.conf, for the next start.
    pub fn configure(&self, settings: &[&str]) {
        let file = fs::OpenOptions::new()
            .append(true)
            .open(self.data().join("postgresql.conf"));
        writeln!(file.unwrap(), "{}", settings.join("\n")).unwrap();
    }

    /// Writes a file that only the server can read, such as pg_hba.conf or server.key, in the data folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.data().join(name);
        let owner = fs::metadata(self.data()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        chown(&path, Some(owner.uid()), None).unwrap();
        path
    }

    fn pg_ctl(&self, action: &str) -> Command {
        let mut command = script_function("pg_admin");
        command.args([
            "pg_ctl",
            action,
            "--timeout",
            &patience().as_secs().to_string(),
        ]);
        command.arg("--pgdata").arg(self.data());
        command
    }

    /// Starts the stopped server, on the same port as before.
    #[track_caller]
    pub fn resume(&self) {
        let port = format!("-p {}", self.port);
        output_of(
            self.pg_ctl("start")
                .args(["--options", &port, "--log"])
                .arg(self.folder.log()),
        );
    }

    /// `mode` is `smart`, `fast` or `immediate`. Fails if the shutdown hangs.
    #[track_caller]
    pub fn stop(&self, mode: &str) {
        output_of(self.pg_ctl("stop").args(["--mode", mode]));
    }

    #[track_caller]
    pub fn restart(&self, mode: &str) {
        self.stop(mode);
        self.resume();
    }

    #[track_caller]
    pub fn promote(&self) {
        output_of(&mut self.pg_ctl("promote"));
    }

    /// A copy of the running server that has not been started, and like any base backup has no slots.
    pub fn base_backup(&self) -> Self {
        let copy = Self::empty();
        let mut command = script_function("pg_admin");
        command.args([
            "pg_basebackup",
            "--checkpoint=fast",
            "--no-sync",
            "--dbname",
            &self.url(),
        ]);
        output_of(command.arg("--pgdata").arg(copy.data()));
        copy
    }

    /// A copy of the stopped server's files, slots and all, as a disk snapshot would have them.
    pub fn snapshot(&self) -> Self {
        let copy = Self::empty();
        output_of(
            Command::new("cp")
                .arg("-Rp")
                .arg(self.data())
                .arg(copy.data()),
        );
        copy
    }

    /// Makes the stopped server's transaction ids look as if they had wrapped around.
    pub fn age_transaction_ids(&self) {
        output_of(
            script_function("pg_admin")
                .args(["pg_resetwal", "--epoch=3"])
                .arg(self.data()),
        );
    }

    /// A running hot standby, which the primary knows by the application name `standby`.
    pub fn standby(&self, settings: &[&str]) -> Self {
        let standby = self.base_backup();
        standby.write("standby.signal", "");
        standby.configure(&[&format!(
            "primary_conninfo = 'host=127.0.0.1 port={} user=postgres dbname=postgres application_name=standby'",
            self.port
        )]);
        standby.configure(settings);
        standby.resume();
        standby
    }
}

impl Drop for PrivatePostgres {
    fn drop(&mut self) {
        let _ = self.pg_ctl("stop").args(["--mode", "immediate"]).output();
    }
}
