//! Certificates made with the OpenSSL that is installed beside PostgreSQL.

use super::servers::{output_of, script_function};

pub struct Certificates {
    folder: tempfile::TempDir,
}

impl Certificates {
    /// Starts with the authorities `ca` and `other`, and `server`, which is valid for 127.0.0.1.
    pub fn new() -> Certificates {
        output_of(&mut script_function("postgres_install"));
        let this = Certificates {
            folder: tempfile::tempdir().unwrap(),
        };
        this.self_signed("ca", "Test authority");
        this.self_signed("other", "Another authority");
        this.issue("server", "server", Some("IP:127.0.0.1,DNS:db.test"));
        this
    }

    pub fn path(&self, file: &str) -> String {
        self.folder.path().join(file).display().to_string()
    }

    pub fn read(&self, file: &str) -> Vec<u8> {
        std::fs::read(self.path(file)).unwrap()
    }

    pub fn self_signed(&self, name: &str, common_name: &str) {
        self.make(
            name,
            common_name,
            "-x509 -addext basicConstraints=critical,CA:TRUE",
        );
    }

    /// Signed by `ca`.
    pub fn issue(&self, name: &str, common_name: &str, alternatives: Option<&str>) {
        let names = alternatives
            .map(|it| format!("-addext subjectAltName={it}"))
            .unwrap_or_default();
        let options = format!("-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE {names}");
        self.make(name, common_name, &options);
    }

    /// Signed by `ca`, without extensions, as older guides make them.
    pub fn issue_version_1(&self, name: &str, common_name: &str) {
        // Before 3.2, OpenSSL makes them so unasked.
        let version = output_of(script_function("pg_program").args(["openssl", "version"]));
        let is_old = version.contains("OpenSSL 3.0") || version.contains("OpenSSL 3.1.");
        let flag = if is_old { "" } else { "-x509v1" };
        self.make(
            name,
            common_name,
            &format!("-CA ca.crt -CAkey ca.key {flag}"),
        );
    }

    /// Writes `<name>.crt` and `<name>.key`.
    fn make(&self, name: &str, common_name: &str, options: &str) {
        let arguments = format!(
            "openssl req -new -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
             -keyout {name}.key -out {name}.crt {options}"
        );
        let mut command = script_function("pg_program");
        command
            .current_dir(self.folder.path())
            .args(arguments.split_whitespace());
        output_of(command.arg("-subj").arg(format!("/CN={common_name}")));
    }
}
