//! One run: a database, a pipeline, and a seeded series of misfortunes.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use orefine_simulator::{Call, Database, Dictionary, Fault, Mix, Options, Simulator, Table, Topology, Workload};
use serde_json::Value as Json;

use super::fields::FORMAT;
use super::topics::Reader;
use super::verdict::Judge;
use super::{Campaign, Sabotage, Scenario};
use crate::polling::is_own_table;
use crate::server::TIME_LIMIT;
use crate::{Running, Workspace, unique_name};

/// Errors that any call may meet, and that the engine must outlast.
pub(super) const TRANSIENT_ERRORS: [u32; 12] = [28, 31, 1033, 1089, 2396, 3113, 3114, 3135, 4036, 4068, 12537, 12541];
/// Errors that only mining meets.
const MINING_ERRORS: [u32; 7] = [310, 334, 1013, 1291, 1327, 1368, 16331];
const MINING: &str = "v$logmnr_contents";
const ROUNDS: usize = 10;

pub(super) type Step = Result<(), String>;

pub(super) struct Run<'a> {
    pub campaign: &'a Campaign,
    scenario: Scenario,
    pub random: Rng,
    pub name: String,
    pub simulator: Simulator,
    /// Shared with faults, which run it between two of the engine's calls.
    pub workload: Arc<Mutex<Workload>>,
    pub workspace: Workspace,
    pub reader: Reader<'a>,
    pub engine: Option<Running>,
    /// What the engine's earlier lives logged.
    pub log: String,
    reselect: bool,
}

impl<'a> Run<'a> {
    pub fn new(campaign: &'a Campaign, seed: u64, scenario: Scenario) -> Self {
        let simulator = Simulator::start_as(scenario.topology, Options::from_seed(seed));
        let mix = Mix { lobs: true, ddl: true, truncates: !scenario.snapshot, ..Mix::PLAIN };
        let workload = simulator.with(|database| {
            let mut workload = Workload::new(seed, mix, database);
            workload.run(database, if scenario.snapshot { 120 } else { 15 });
            database.archive_current_logs();
            // The engine reads its first layouts from today's dictionary, so DDL waits until it has.
            workload.mix.ddl = false;
            workload
        });
        Self::on(campaign, seed, scenario, simulator, workload)
    }

    pub fn on(campaign: &'a Campaign, seed: u64, scenario: Scenario, simulator: Simulator, workload: Workload) -> Self {
        let mut random = Rng::with_seed(seed ^ 0xfa17);
        let name = unique_name("run");
        let (reader, reselect) = (Reader::new(&campaign.broker, &name), random.u8(..4) == 0);
        let (workload, workspace) = (Arc::new(Mutex::new(workload)), Workspace::new());
        Self {
            campaign,
            scenario,
            random,
            name,
            simulator,
            workload,
            workspace,
            reader,
            engine: None,
            log: String::new(),
            reselect,
        }
    }

    pub fn carry_out(mut self) -> Step {
        let start_scn = self.survive().map_err(|why| format!("{why}\n{}", self.last_of_the_log()));
        let log = self.last_of_the_log();
        let Self { campaign, scenario, simulator, reader, engine, name, .. } = self;
        drop(engine);
        let verdict = start_scn.and_then(|start_scn| {
            let topics = reader.tables()?;
            campaign.count_judged(&topics, &simulator);
            let dictionary =
                if scenario.topology.is_archived_only() { Dictionary::None } else { Dictionary::OnlineCatalog };
            simulator
                .with(|database| Judge { database, start_scn, dictionary, snapshot: scenario.snapshot }.topics(&topics))
                .map_err(|why| format!("{why}\n{log}"))
        });
        campaign.broker.delete_topics(&name);
        verdict
    }

    /// Returns the SCN after which commits are due.
    fn survive(&mut self) -> Result<u64, String> {
        let before_start = self.simulator.with(Database::current_scn);
        self.configure();
        self.work_between_calls();
        self.start();
        self.wait("the first checkpoint", |run| run.checkpoint("start_scn").is_some())?;
        let (first, start_scn) = (self.reader.state["checkpoint"].clone(), self.checkpoint("start_scn").unwrap_or(0));
        if start_scn > self.simulator.with(Database::current_scn)
            || (start_scn < before_start && !self.is_archived_only())
        {
            return Err(format!("the pipeline did not start at the present, but at SCN {start_scn}"));
        }
        self.allow_ddl();
        let crashes = [self.random.usize(..ROUNDS / 3), self.random.usize(..ROUNDS * 2)];
        for round in 0..ROUNDS {
            self.disturb();
            self.simulator.inject(Fault::let_sessions_idle());
            self.work();
            if self.scenario.restarts_broker && round == ROUNDS / 2 {
                self.campaign.broker.restart();
                self.campaign.count(|totals| totals.broker_restarts += 1);
            }
            self.let_it_mine()?;
            if crashes.contains(&round) {
                self.crash()?;
            }
        }
        if let Some(sabotage) = self.scenario.sabotage {
            self.sabotage(sabotage, first)?;
        }
        self.catch_up()?;
        self.stop().map(|()| start_scn)
    }

    fn configure(&mut self) {
        let (fetch_size, batch_changes) = (self.pick(&[7, 100]), self.pick(&[2, 16, 2048]));
        let (poll_interval, look_back) = (self.pick(&["5ms", "25ms"]), self.pick(&["0s", "1h"]));
        let oracle = format!(
            "poll_interval = {poll_interval:?}\nlook_back = {look_back:?}\nheartbeat = \"100ms\"\n\
             fetch_size = {fetch_size}\nreselect = {}",
            self.reselect
        );
        let snapshot = match self.scenario.snapshot {
            true => format!("chunk_size = \"{}\"\nconnections = {}", self.pick(&["300B", "4KiB"]), self.pick(&[1, 3])),
            false => "mode = \"never\"".into(),
        };
        let memory = self.pick(&["2KiB", "256MiB"]);
        let journal = format!("journal = {{ key = {:?}, after = \"0s\" }}", "k".repeat(32));
        let journal = self.pick(&["", &journal]).to_owned();
        // DDL soon follows most commits here, and no operator is at hand to accept the values that it puts out of reach.
        let config = format!(
            "name = {:?}\nacknowledge = [\"marker:*\"]\n[source]\ntables = [\"{}.*\"]\nignore_bulk_changes = [\"*\"]\n{}\n\
             [source.snapshot]\n{snapshot}\n\
             [buffer]\nmemory = \"{memory}\"\nspill_dir = \"spill\"\nbatch_changes = {batch_changes}\n{journal}\n\
             [sink.kafka]\nbrokers = {:?}\npartitions = 2\nconnect_timeout = \"4m\"\n{FORMAT}",
            self.name,
            Workload::OWNER,
            self.simulator.config(&oracle),
            self.campaign.broker.kafka.brokers,
        );
        self.workspace.write("orefine.toml", config);
    }

    /// DDL rightly stops the snapshot of a table with no key, and would stop a sabotaged run before its judgement.
    fn allow_ddl(&mut self) {
        let has_keyless =
            self.simulator.with(|database| database.tables.iter().any(|table| table.layout.key.is_empty()));
        self.workload.lock().unwrap().mix.ddl =
            !(self.scenario.snapshot && has_keyless) && self.scenario.sabotage.is_none();
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn is_archived_only(&self) -> bool {
        self.scenario.topology.is_archived_only()
    }

    pub fn start(&mut self) {
        self.engine = Some(self.workspace.start(&["run", "-c", "orefine.toml"]));
    }

    pub fn stop(&mut self) -> Step {
        // An engine that is told to stop while Kafka is down rightly gives up, with status 1.
        let engine = self.engine.take().expect("the engine runs");
        let outcome = self.campaign.broker.while_up(|| engine.terminate());
        self.log += &outcome.stderr;
        if outcome.status == Some(0) {
            Ok(())
        } else {
            Err(format!("SIGTERM ended the engine with status {:?}", outcome.status))
        }
    }

    /// Mostly SIGKILL, at some moment soon after a step was mined. The next life starts on an empty disk.
    pub fn crash(&mut self) -> Step {
        std::thread::sleep(Duration::from_micros(self.random.u64(..40_000)));
        if self.random.u8(..8) == 0 {
            self.stop()?;
        } else {
            self.kill();
        }
        let _ = std::fs::remove_dir_all(self.workspace.path("spill"));
        self.work();
        self.start();
        Ok(())
    }

    pub fn kill(&mut self) {
        self.log += &self.engine.take().expect("the engine runs").stderr();
        self.campaign.count(|totals| totals.kills += 1);
    }

    pub fn work(&mut self) {
        let steps = self.random.usize(4..16);
        self.simulator.with(|database| self.workload.lock().unwrap().run(database, steps));
    }

    pub fn work_between_calls(&mut self) {
        let workload = self.workload.clone();
        let work = Fault::before(move |database| workload.lock().unwrap().run(database, 2));
        self.simulator.inject(work.after(self.random.usize(..40)).times(self.random.usize(1..8)));
    }

    pub fn disturb(&mut self) {
        let soon = self.random.usize(..25);
        match self.random.u8(..14) {
            0 | 1 => {
                let error = Fault::error(self.pick(&TRANSIENT_ERRORS));
                self.simulator.inject(error.after(soon));
            }
            2 => {
                let error = Fault::error(self.pick(&MINING_ERRORS));
                self.simulator.inject(error.on(Call::Fetch).matching(MINING).after(soon % 3));
            }
            3 => self.simulator.inject(Fault::reuse_logs().after(soon % 3)),
            4 => self.simulator.inject(Fault::reuse_logs_silently().after(soon % 3)),
            5 => self.simulator.inject(Fault::before(Database::archive_current_logs).after(soon)),
            6 => self.simulator.inject(Fault::before(Database::reuse_online_logs).after(soon)),
            7 => {
                self.simulator.shut_down();
                std::thread::sleep(Duration::from_millis(40));
                self.simulator.start_up();
            }
            8 | 9 if self.scenario.topology == Topology::Rac => self.change_cluster(),
            8 if self.scenario.topology == Topology::ActiveStandby => self.simulator.switch_over(),
            // Only a table with a key can go on at a fresh SCN.
            10 if self.scenario.snapshot => self.simulator.inject(Fault::error(1555).matching("ORDER BY \"")),
            _ => self.work_between_calls(),
        }
    }

    pub fn change_cluster(&mut self) {
        let choice = self.random.u32(1..=3);
        self.simulator.with(|database| match database.open_threads() {
            _ if choice as usize > database.threads.len() => _ = database.add_thread(),
            open if !open.contains(&choice) => database.open_thread(choice),
            open if open.len() > 1 => database.close_thread(choice),
            _ => {}
        });
    }

    /// Makes the redo so far minable, and waits for a query of it.
    fn let_it_mine(&mut self) -> Step {
        let queries = self.mining_queries();
        self.wait("a mining query", |run| run.mining_queries() > queries)
    }

    pub fn mining_queries(&self) -> usize {
        self.simulator.executions(MINING)
    }

    /// Waits until the checkpoint claims that everything is sent.
    pub fn catch_up(&mut self) -> Step {
        self.simulator.clear_faults();
        let end = self.simulator.with(|database| {
            self.workload.lock().unwrap().finish(database);
            database.current_scn()
        });
        self.wait("the last commit", |run| run.checkpoint("complete_scn") >= Some(end) && run.snapshots_are_done())
    }

    pub fn snapshots_are_done(&self) -> bool {
        let is_captured = |table: &&Table| table.layout.owner == Workload::OWNER && !is_own_table(table);
        let tables = self.simulator.with(|database| database.tables.iter().filter(is_captured).count());
        !self.scenario.snapshot || self.snapshots().filter(|&is_done| is_done).count() == tables
    }

    /// Whether each snapshot that the state holds is done.
    pub fn snapshots(&self) -> impl Iterator<Item = bool> {
        let progress = self.reader.state.iter().filter(|(key, _)| key.starts_with("snapshot/"));
        progress.map(|(_, progress)| progress["state"]["is_done"] == true)
    }

    fn sabotage(&mut self, sabotage: Sabotage, first: Json) -> Step {
        self.catch_up()?;
        self.stop()?;
        let mut checkpoint = first;
        if sabotage == Sabotage::Skip {
            (0..ROUNDS).for_each(|_| self.work());
            checkpoint = self.reader.state["checkpoint"].clone();
            checkpoint["state"]["start_scn"] = self.simulator.with(Database::current_scn).into();
        }
        self.reader.overwrite_checkpoint(&checkpoint);
        self.wait("the broken checkpoint", |run| run.reader.state["checkpoint"] == checkpoint)?;
        self.start();
        Ok(())
    }

    pub fn checkpoint(&self, scn: &str) -> Option<u64> {
        self.reader.state.get("checkpoint")?["state"][scn].as_u64()
    }

    /// Meanwhile the database idles as a real one does: its SCN moves on, and now and then its logs are archived.
    pub fn wait(&mut self, what: &str, mut holds: impl FnMut(&Self) -> bool) -> Step {
        let began = Instant::now();
        for turn in 0_u32.. {
            if holds(self) {
                return Ok(());
            }
            if self.engine.as_mut().is_some_and(Running::has_ended) {
                return Err(format!("the engine stopped by itself before {what}"));
            }
            if began.elapsed() > TIME_LIMIT {
                break;
            }
            let archives = self.is_archived_only() && (turn == 0 || (turn >= 16 && turn.is_power_of_two()));
            self.simulator.with(if archives { Database::archive_current_logs } else { Database::heartbeat });
            self.reader.follow_state();
        }
        Err(format!(
            "gave up waiting for {what}; the state is {:.1500}",
            Json::from_iter(self.reader.state.clone()).to_string()
        ))
    }

    pub fn last_of_the_log(&self) -> String {
        let log = self.log.clone() + &self.engine.as_ref().map(Running::stderr).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(12)..].iter().map(|line| format!("  | {line:.300}\n")).collect()
    }
}
