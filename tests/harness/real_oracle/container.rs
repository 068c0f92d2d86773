//! Oracle Database Free in Docker, in archive mode and on a port of loopback.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use xtask::process;

use super::{manual, site};

pub(super) const IMAGE: &str = "gvenzl/oracle-free:23-faststart";
pub(super) const PDB: &str = "FREEPDB1";
const ROOT: &str = "FREE";
/// The image prints this once it has set the password. Its health check passes before that.
const READY: &str = "DATABASE IS READY TO USE!";
/// Long enough to pull the image, too.
const LONGEST_START: Duration = Duration::from_secs(30 * 60);

/// The container is removed when this is dropped.
pub(super) struct Container {
    name: String,
    /// `docker run` stays in the foreground, so that Ctrl-C ends the container too.
    client: Child,
    pub address: String,
    /// Of SYS.
    pub password: String,
}

fn docker() -> Command {
    Command::new("docker")
}

impl Container {
    pub fn start(image: &str, log: &Path) -> Result<Self> {
        println!("Starting {image}, which logs to {}", log.display());
        let (name, password, file) = (crate::unique_name("orefine"), site::new_password(), File::create(log)?);
        let mut run = docker();
        run.args(["run", "--rm", "--name", &name, "--publish", "127.0.0.1::1521", "--env", "ORACLE_PASSWORD", image]);
        run.env("ORACLE_PASSWORD", &password).stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let client = run.spawn().context("cannot start `docker`: install it, or name a database with --connect")?;
        let mut container = Self { name, client, address: String::new(), password };

        let printed = || String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
        container.wait(log, || printed().find(READY).map(drop).context("it has not said that it is ready"))?;
        let port = process::read(docker().args(["port", &container.name, "1521/tcp"]))?;
        let host = port.lines().next().context("`docker port` names no port")?.to_owned();
        container.address = format!("{host}/{ROOT}");

        container.run_as_sys(&manual::archive_mode_script())?;
        // After the restart, the listener takes a while to learn of the services again.
        let password = container.password.clone();
        let log_in = |service| site::connect_as_sys(&format!("{host}/{service}"), &password).map(drop);
        container.wait(log, || log_in(ROOT).and_then(|()| log_in(PDB)))?;
        Ok(container)
    }

    fn wait(&mut self, log: &Path, mut is_ready: impl FnMut() -> Result<()>) -> Result<()> {
        let began = Instant::now();
        while let Err(error) = is_ready() {
            if let Some(status) = self.client.try_wait()? {
                bail!("`docker run` ended with {status}; {} says why", log.display());
            }
            if began.elapsed() > LONGEST_START {
                return Err(error.context(format!("the database has not started; see {}", log.display())));
            }
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(())
    }

    fn run_as_sys(&self, script: &str) -> Result<()> {
        let mut input = tempfile::tempfile()?;
        write!(input, "WHENEVER SQLERROR EXIT FAILURE\n{script}EXIT\n")?;
        input.rewind()?;
        let sql_plus = ["exec", "--interactive", &self.name, "sqlplus", "-s", "/", "as", "sysdba"];
        process::run(docker().args(sql_plus).stdin(input))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        match process::read(docker().args(["rm", "--force", "--volumes", &self.name])) {
            Ok(_) => _ = self.client.wait(),
            Err(error) => eprintln!("the container {} may be left: {error}", self.name),
        }
    }
}
