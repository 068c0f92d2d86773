//! The binary against the simulator, through the real driver and the stand-in client library.

mod bulk_changes;
mod commands;
mod cut_statements;
mod ddl;
mod dead_letters;
mod faults;
mod layouts;
mod mining;
mod object_ids;
mod pacing;
mod polling;
mod privacy;
mod remembering;
mod repair;
mod reselect;
mod row_id_ranges;
mod set_up;
mod snapshots;
mod stand_ins;
mod starts;
mod topologies;
mod verify;
mod visibility;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use orefine_simulator::{Database, Layout, Options, RowId, Simulator, TableId, Topology, Type};
use orefine_tests::{Outcome, Running, Workspace, wait_until};
use serde_json::Value;

const QUICK: &str = "poll_interval = \"20ms\"\nheartbeat = \"50ms\"\n";
const NO_SNAPSHOT: &str = "[source.snapshot]\nmode = \"never\"\n";

/// A database with the table `APP.T (ID, NOTE)`, and a pipeline named `p` that writes files.
struct Rig {
    sim: Simulator,
    workspace: Workspace,
    table: TableId,
    sink: RefCell<(String, String)>,
}

fn keyed(name: &str) -> Layout {
    Layout::new("APP", name).key("ID", Type::Number(9, 0)).column("NOTE", Type::Varchar2(200))
}

fn keyless(name: &str) -> Layout {
    Layout::new("APP", name).column("ID", Type::Number(9, 0)).column("NOTE", Type::Varchar2(200))
}

/// Commits one row.
fn insert(database: &mut Database, table: TableId, id: i64) -> RowId {
    database.transact(|database, tx| database.insert(tx, table, [id.into(), "new".into()]))
}

/// `c1`, `c2` and so on, as [`Rig::changes`] gives them.
fn each(op: &str, ids: impl IntoIterator<Item = i64>) -> Vec<String> {
    ids.into_iter().map(|id| format!("{op}{id}")).collect()
}

impl Rig {
    fn new() -> Self {
        Self::of(Topology::Primary, Options::default())
    }

    fn of(topology: Topology, options: Options) -> Self {
        let sim = Simulator::start_as(topology, options);
        let table = sim.with(|database| database.create_table(keyed("T")));
        let sink = RefCell::new(("p".into(), "files = { dir = \"out\" }".into()));
        let rig = Self { sim, workspace: Workspace::new(), table, sink };
        rig.configure("", NO_SNAPSHOT);
        rig
    }

    /// `oracle` goes in `[source.oracle]`, and `tables` after it.
    fn configure(&self, oracle: &str, tables: &str) {
        self.configure_source("tables = [\"APP.*\"]", &(self.sim.config(&format!("{QUICK}{oracle}")) + tables));
    }

    fn configure_source(&self, source: &str, tables: &str) {
        let (name, sink) = &*self.sink.borrow();
        self.workspace
            .write("orefine.toml", format!("name = \"{name}\"\n[sink]\n{sink}\n[source]\n{source}\n{tables}"));
    }

    fn insert(&self, id: i64) -> RowId {
        self.sim.with(|database| insert(database, self.table, id))
    }

    /// Commits many rows at once.
    fn fill(&self, table: TableId, ids: impl IntoIterator<Item = i64>) -> Vec<RowId> {
        let insert = |database: &mut Database, tx, id: i64| database.insert(tx, table, [id.into(), "old".into()]);
        self.sim.with(|database| {
            database.transact(|database, tx| ids.into_iter().map(|id| insert(database, tx, id)).collect())
        })
    }

    fn command(&self, arguments: &[&str]) -> Outcome {
        self.workspace.run(arguments)
    }

    fn offsets(&self) -> Value {
        serde_json::from_str(&self.command(&["offsets", "show", "--json"]).succeeds().stdout).unwrap()
    }

    fn complete_scn(&self) -> u64 {
        self.offsets()["checkpoint"]["complete_scn"].as_u64().unwrap_or(0)
    }

    /// The oldest log of the first thread that a restart needs.
    fn resume_log(&self) -> u32 {
        let offsets = self.offsets();
        u32::from_str_radix(&offsets["checkpoint"]["threads"][0]["resume"].as_str().unwrap()[2..8], 16).unwrap()
    }

    /// Starts the pipeline, and waits until it has a position.
    fn start(&self) -> Running {
        let mut run = self.workspace.start(&["run"]);
        run.wait_for_log("started");
        self.wait(&mut run, "there is a checkpoint", || self.complete_scn() > 0);
        run
    }

    #[track_caller]
    fn wait(&self, run: &mut Running, what: &str, mut holds: impl FnMut() -> bool) {
        let mut has_held = false;
        let waiting = AssertUnwindSafe(|| {
            wait_until(what, || {
                let has_ended = run.has_ended();
                has_held = holds();
                has_held || has_ended
            });
        });
        assert!(catch_unwind(waiting).is_ok() && has_held, "it never came about that {what}:\n{}", run.stderr());
    }

    /// Waits until all that has committed is sent.
    #[track_caller]
    fn catch_up(&self, run: &mut Running) {
        let scn = self.sim.with(|database| {
            let scn = database.current_scn();
            database.heartbeat();
            scn
        });
        self.wait(run, "it has caught up", || self.complete_scn() >= scn);
    }

    #[track_caller]
    fn finish(&self, mut run: Running) -> Outcome {
        self.wait(&mut run, "the snapshots are done", || {
            self.offsets()["snapshots"]["unfinished"] == Value::Array(vec![])
        });
        self.catch_up(&mut run);
        run.terminate().succeeds()
    }

    /// Runs until all that has committed is sent.
    #[track_caller]
    fn run(&self) -> Outcome {
        self.finish(self.start())
    }

    /// Runs a pipeline that should stop by itself. One that catches up instead is ended, and so fails no later.
    fn stopped(&self) -> Outcome {
        let (scn, mut run) = (self.sim.with(Database::current_scn), self.workspace.start(&["run"]));
        wait_until("it stops or catches up", || run.has_ended() || self.complete_scn() > scn);
        run.terminate()
    }

    fn records(&self, table: &str) -> Vec<Value> {
        self.workspace.avro_files(&format!("out/p.APP.{table}"))
    }

    /// Each record's operation and ID.
    fn changes(&self, table: &str) -> Vec<String> {
        self.records(table).iter().map(outline).collect()
    }
}

fn outline(record: &Value) -> String {
    let image = if record["after"].is_null() { &record["before"] } else { &record["after"] };
    format!("{}{}", record["op"].as_str().unwrap(), image["ID"])
}
