//! A real PostgreSQL server on loopback.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use xtask::{process, tools};

use crate::topics::json_lines;
use crate::{Server, free_port, wait_until};

pub struct Postgres {
    /// `postgresql://127.0.0.1:port/postgres?user=postgres`, which JDBC takes after `jdbc:`.
    pub url: String,
    pub port: u16,
    _server: Server,
}

impl Postgres {
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Postgres> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    /// A server of the caller's own.
    pub fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("orefine-postgres").tempdir().unwrap().keep();
        std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).unwrap();
        let (data, port) = (folder.join("data"), free_port());
        let options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"];
        process::read(unprivileged("initdb").args(options).arg(&data).current_dir(&folder)).unwrap();
        let mut postgres = unprivileged("postgres");
        postgres
            .args([
                "-h",
                "127.0.0.1",
                "-p",
                &port.to_string(),
                "-k",
                "",
                "-F",
                "-c",
                "TimeZone=UTC",
                "-c",
                "wal_level=logical",
                "-D",
            ])
            .arg(&data);
        let server = Server::start(&postgres, &folder, port);
        wait_until("PostgreSQL is ready", || server.log().contains("ready to accept connections"));
        Self { url: format!("postgresql://127.0.0.1:{port}/postgres?user=postgres"), port, _server: server }
    }

    /// Runs statements. The last may be a query whose one column is JSON.
    pub fn query(&self, sql: &str) -> Vec<Value> {
        let mut psql = Command::new(tools::postgres().unwrap().join("psql"));
        psql.env("PGCLIENTENCODING", "UTF8").args([
            "--no-psqlrc",
            "--quiet",
            "--no-align",
            "--tuples-only",
            "--command",
            sql,
            &self.url,
        ]);
        json_lines(&process::read(&mut psql).unwrap())
    }
}

/// PostgreSQL refuses to run as root.
fn unprivileged(program: &str) -> Command {
    let program = tools::postgres().unwrap().join(program);
    if !rustix::process::geteuid().is_root() {
        return Command::new(program);
    }
    let mut command = Command::new("setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).arg(program);
    command
}
