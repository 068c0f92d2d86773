//! A temporary folder in which the binary runs, as a user would run it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use crate::topics::json_lines;
use crate::wait_until;

/// `OREFINE_BIN`, which `cargo xtask test` sets, or else a debug build.
pub fn binary() -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| match std::env::var_os("OREFINE_BIN") {
        Some(path) => path.into(),
        None => xtask::process::build_binary("dev").unwrap(),
    })
}

pub struct Workspace(TempDir);

impl Default for Workspace {
    fn default() -> Self {
        Self::new()
    }
}

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("orefine-test").tempdir().unwrap())
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a capture from statements as LogMiner prints them, `commit` and `rollback` among them.
    pub fn capture(&self, folder: &str, schema: &str, statements: &[impl AsRef<str>]) {
        let row = |(index, sql): (usize, &str)| {
            let word = sql.split([' ', ';']).next().unwrap().to_uppercase();
            let is_known = ["INSERT", "UPDATE", "DELETE", "COMMIT", "ROLLBACK"].contains(&word.as_str());
            let operation = if is_known { word.as_str() } else { "DDL" };
            json!({"SCN": 1000 + index, "TIMESTAMP": "2026-03-02 09:00:00", "OPERATION": operation, "SQL_REDO": sql})
        };
        let rows = statements.iter().map(AsRef::as_ref).enumerate().map(row);
        self.write(&format!("{folder}/schema.sql"), schema);
        self.write(&format!("{folder}/redo.jsonl"), rows.map(|row| format!("{row}\n")).collect::<String>());
    }

    /// The binary with these arguments, ready for more.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(binary());
        command.current_dir(self.0.path()).args(arguments).env("NO_COLOR", "1");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Running::start(&mut self.command(arguments)).wait()
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }
}

/// Every file below `folder`, in name order.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// A process that is killed if it is dropped.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let to = |file: &NamedTempFile| -> File { file.reopen().unwrap() };
        let child = command.stdin(Stdio::null()).stdout(to(&stdout)).stderr(to(&stderr)).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    /// The log so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.stderr.path()).unwrap()).into_owned()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        wait_until(&format!("the log says `{text}`"), || self.has_ended() || self.stderr().contains(text));
        assert!(self.stderr().contains(text), "the process ended without `{text}`:\n{}", self.stderr());
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn hang_up(&self) {
        kill_process(self.pid(), Signal::HUP).unwrap();
    }

    /// Sends SIGTERM and waits.
    pub fn terminate(mut self) -> Outcome {
        if !self.has_ended() {
            kill_process(self.pid(), Signal::TERM).unwrap();
        }
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        wait_until("the process ends", || self.has_ended());
        let stdout = String::from_utf8_lossy(&fs::read(self.stdout.path()).unwrap()).into_owned();
        Outcome { status: self.child.wait().unwrap().code(), stdout, stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0, &[])
    }

    /// Asserts exit status 1, and that the log holds each of `texts`, such as a code.
    #[track_caller]
    pub fn stops(self, texts: &[&str]) -> Self {
        self.exits(1, texts)
    }

    /// Asserts exit status 2, and that the log holds each of `texts`.
    #[track_caller]
    pub fn refuses(self, texts: &[&str]) -> Self {
        self.exits(2, texts)
    }

    #[track_caller]
    fn exits(self, status: i32, texts: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{:.2000}\n{}", self.stdout, self.stderr);
        for text in texts {
            assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        }
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}
