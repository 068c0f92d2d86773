//! The campaign's third kind of run: `lookup`, `explode` and `carry` under kills and restarts on an empty disk.
//! The topics must equal the model's joins.

mod judge;
mod model;

use std::time::Duration;

use orefine_simulator::{Database, Mix, Options, Simulator, Topology, Workload};

use super::fields::FORMAT;
use super::run::{Run, Step};
use super::{Campaign, Scenario};
use model::Insurer;

const ROUNDS: usize = 8;

const PLUGINS: &str = r#"
[[plugin]]
use = "lookup"
tables = ["INS.CLAIMS"]
config = { from = "INS.CUSTOMERS", on = ["CUSTOMER"], add = { REGION = "REGION" } }

[[plugin]]
use = "explode"
tables = ["INS.CLAIMS"]
config = { column = "DOC", path = "/lines", output = "LINES", key = ["SKU"], fields = { SKU = "/sku", CENTS = "/cents" } }

[[plugin]]
use = "lob-offload"
tables = ["INS.CLAIMS"]
config = { columns = ["SCAN"] }
grants = { store = "lobs" }

[[plugin]]
use = "carry"
config = { columns = ["SCAN"] }
"#;

pub(super) struct JoinRun<'a> {
    run: Run<'a>,
    insurer: Insurer,
}

impl<'a> JoinRun<'a> {
    pub fn new(campaign: &'a Campaign, seed: u64, topology: Topology) -> Self {
        let simulator = Simulator::start_as(topology, Options::from_seed(seed));
        // The usual workload writes tables that are not captured.
        let (noise, insurer) = simulator.with(|database| {
            let (noise, mut insurer) = (Workload::new(seed, Mix::PLAIN, database), Insurer::new(seed, database));
            insurer.work(database, 25);
            database.archive_current_logs();
            (noise, insurer)
        });
        Self { run: Run::on(campaign, seed, Scenario { topology, ..Scenario::default() }, simulator, noise), insurer }
    }

    pub fn carry_out(mut self) -> Step {
        let (played, log) = (self.play(), self.run.last_of_the_log());
        let Run { campaign, simulator, reader, engine, name, .. } = self.run;
        drop(engine);
        let verdict = played.and_then(|start_scn| {
            let topics = reader.tables()?;
            campaign.count_judged(&topics, &simulator);
            judge::judge(&self.insurer, start_scn, &topics)
        });
        campaign.broker.delete_topics(&name);
        verdict.map_err(|why| format!("{why}\n{log}"))
    }

    /// Returns the SCN after which commits are due.
    fn play(&mut self) -> Result<u64, String> {
        self.configure();
        self.run.start();
        self.run.wait("the first checkpoint", |run| run.checkpoint("start_scn").is_some())?;
        let start_scn = self.run.checkpoint("start_scn").unwrap_or(0);
        let crashes = [self.run.random.usize(..ROUNDS / 3), self.run.random.usize(ROUNDS / 3..ROUNDS)];
        for round in 0..ROUNDS {
            self.run.disturb();
            self.work();
            let queries = self.run.mining_queries();
            self.run.wait("a mining query", |run| run.mining_queries() > queries)?;
            if round == crashes[1] {
                // The second crash is to find state that must be restored.
                self.run.wait("stored entries", |run| run.reader.state.contains_key("sink/entries"))?;
            }
            if crashes.contains(&round) {
                self.crash()?;
            }
        }
        self.run.simulator.clear_faults();
        let end = self.run.simulator.with(Database::current_scn);
        let has_read_all = |run: &Run| run.snapshots().filter(|&is_done| is_done).count() == 2;
        self.run.wait("the last commit", |run| run.checkpoint("complete_scn") >= Some(end) && has_read_all(run))?;
        self.run.stop().map(|()| start_scn)
    }

    fn configure(&mut self) {
        let (batch_changes, chunk_size) = (self.run.pick(&[2, 16, 2048]), self.run.pick(&["300B", "4KiB"]));
        let config = format!(
            "name = {:?}\nstate_key = {:?}\n[source]\ntables = [\"INS.*\"]\n{}\n[source.snapshot]\nchunk_size = {chunk_size:?}\n\
             [buffer]\nspill_dir = \"spill\"\nbatch_changes = {batch_changes}\n\
             [sink.kafka]\nbrokers = {:?}\npartitions = 2\nconnect_timeout = \"4m\"\n{FORMAT}{PLUGINS}",
            self.run.name,
            "k".repeat(32),
            self.run.simulator.config("poll_interval = \"25ms\"\nheartbeat = \"100ms\""),
            self.run.campaign.broker.kafka.brokers,
        );
        self.run.workspace.write("orefine.toml", config);
    }

    fn work(&mut self) {
        let transactions = self.run.random.usize(2..8);
        self.run.simulator.with(|database| self.insurer.work(database, transactions));
    }

    /// Mostly SIGKILL. Now and then it is a stop, after which an operator has one state built anew.
    fn crash(&mut self) -> Step {
        std::thread::sleep(Duration::from_micros(self.run.random.u64(..40_000)));
        if self.run.random.u8(..5) == 0 {
            self.run.stop()?;
            let plugin = self.run.pick(&["lookup", "explode", "carry"]);
            let outcome = self.run.workspace.run(&["plugin", "state", "--rebuild", plugin]);
            if outcome.status != Some(0) {
                return Err(format!("the state of {plugin} could not be marked: {}", outcome.stderr));
            }
        } else {
            self.run.kill();
        }
        let _ = std::fs::remove_dir_all(self.run.workspace.path("spill"));
        self.work();
        self.run.start();
        Ok(())
    }
}
