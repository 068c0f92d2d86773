//! One `orefine run` on the workload's tables, and the commands that look at it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::Value as Json;

use super::site::Site;
use crate::server::TIME_LIMIT;
use crate::{Kafka, Outcome, Running, Workspace, unique_name};

pub(super) struct Pipeline {
    name: &'static str,
    workspace: Workspace,
    engine: Option<Running>,
    /// All that the engine and the commands have printed, which is saved when this is dropped.
    log: String,
    log_file: PathBuf,
}

impl Pipeline {
    /// `settings` are more lines of `[source.oracle]`.
    pub fn new(site: &Site, name: &'static str, tables: &[&String], settings: &str, out: &Path) -> Self {
        let Site { address, miner, password, .. } = site;
        let client_dir = site.client_dir.as_ref().map(|folder| format!("client_dir = {folder:?}")).unwrap_or_default();
        let pdb = site.pdb.as_ref().map(|pdb| format!("{pdb}.")).unwrap_or_default();
        let tables: Vec<String> = tables.iter().map(|table| format!("{pdb}{table}")).collect();
        let config = format!(
            "name = {pipeline:?}\n[source]\ntables = {tables:?}\n[source.snapshot]\nchunk_size = \"4KiB\"\n\
             [source.oracle]\nconnect = {address:?}\nuser = {miner:?}\npassword = {password:?}\n{client_dir}\n\
             heartbeat = \"200ms\"\n{settings}\n\
             [sink]\nkeyless = \"rowid\"\nkafka = {{ brokers = {brokers:?}, partitions = 2 }}\n",
            pipeline = unique_name("oracle"),
            brokers = Kafka::shared().brokers,
        );
        let workspace = Workspace::new();
        workspace.write("orefine.toml", config);
        Self { name, workspace, engine: None, log: String::new(), log_file: out.join(format!("{name}.log")) }
    }

    /// Runs a command that must succeed, and returns its output.
    pub fn command(&mut self, arguments: &[&str]) -> Result<String> {
        let Outcome { status, stdout, stderr } = self.workspace.run(arguments);
        let printed = format!("$ orefine {}\n{stdout}{stderr}", arguments.join(" "));
        self.log += &printed;
        ensure!(status == Some(0), "a command on the pipeline `{}` failed:\n{printed}", self.name);
        Ok(stdout)
    }

    pub fn start(&mut self) {
        self.engine = Some(self.workspace.start(&["run"]));
    }

    /// Sends SIGKILL.
    pub fn kill(&mut self) -> Result<()> {
        self.require_running()?;
        self.end();
        Ok(())
    }

    fn end(&mut self) {
        if let Some(engine) = self.engine.take() {
            self.log += &format!("$ orefine run\n{}", engine.stderr());
        }
    }

    fn require_running(&mut self) -> Result<()> {
        let engine = self.engine.as_mut().expect("the pipeline was started");
        ensure!(!engine.has_ended(), "the pipeline `{}` stopped by itself:\n{}", self.name, engine.stderr());
        Ok(())
    }

    /// Waits until the commits up to `scn` and the snapshots of this many tables are sent. Meanwhile `tick` makes redo.
    pub fn wait_for(&mut self, scn: u64, snapshots: u64, tick: impl Fn() -> Result<()>) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < TIME_LIMIT {
            self.require_running()?;
            tick()?;
            // The command fails until the engine has made its topics.
            let shown = self.workspace.run(&["offsets", "show", "--json"]).stdout;
            let state: Json = serde_json::from_str(&shown).unwrap_or_default();
            let is_past = state["checkpoint"]["complete_scn"].as_u64().is_some_and(|complete| complete >= scn);
            if is_past && state["snapshots"]["tables_done"].as_u64().unwrap_or(0) >= snapshots {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(250));
        }
        bail!("the pipeline `{}` has not reached SCN {scn}; see {}", self.name, self.log_file.display())
    }

    /// Prints the verdict of `orefine verify` on each table.
    pub fn verify(&mut self) -> Result<()> {
        for verdict in self.command(&["verify"])?.lines().filter(|line| line.contains(" as of SCN ")) {
            println!("  {}: {verdict}", self.name);
            ensure!(verdict.contains(" equal") && !verdict.contains(": 0 equal"), "no row was compared: {verdict}");
        }
        Ok(())
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.end();
        if let Err(error) = std::fs::write(&self.log_file, &self.log) {
            eprintln!("cannot write {}: {error}", self.log_file.display());
        }
    }
}
