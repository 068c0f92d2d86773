//! Object ids that are reused or swapped, and tables that are Oracle's own.

use orefine_simulator::{Alteration, CutStatement};

use super::*;

const DICTIONARIES: [&str; 2] = ["", "dictionary = \"none\""];

fn foreign(name: &str) -> Layout {
    Layout { owner: "HR".into(), ..keyed(name) }
}

fn partitioned(layout: Layout, partitions: usize) -> Layout {
    Layout { partitions, ..layout }
}

fn pass_a_minute(database: &mut Database) {
    database.options.clock = database.options.clock.map(|now| now + 60);
}

/// Commits enough rows for each partition to get some.
fn spread(database: &mut Database, table: TableId, first: i64) {
    (first..first + 12).for_each(|id| _ = insert(database, table, id));
}

impl Rig {
    fn with_a_clock(settings: &str) -> Self {
        let rig = Self::of(Topology::Primary, Options { clock: Some(1_700_000_000), ..Options::default() });
        let oracle = rig.sim.config(&format!("{QUICK}{settings}")) + NO_SNAPSHOT;
        rig.configure_source("tables = [\"APP.*\"]\nignore_bulk_changes = ['*']", &oracle);
        rig
    }

    /// Does `work` some time after the first start: while the pipeline is stopped, or else between two of its steps.
    fn after_a_start(&self, is_backlog: bool, work: impl FnOnce(&mut Database)) {
        self.sim.with(pass_a_minute);
        let mut run = Some(self.start());
        self.catch_up(run.as_mut().unwrap());
        if is_backlog {
            self.finish(run.take().unwrap());
        }
        self.sim.with(|database| {
            pass_a_minute(database);
            work(database);
        });
        self.finish(run.unwrap_or_else(|| self.start()));
    }
}

/// Runs a test with and without a dictionary, and with and without a backlog.
fn in_every_mode(test: impl Fn(Rig, bool) + Sync) {
    std::thread::scope(|scope| {
        for (settings, is_backlog) in
            DICTIONARIES.into_iter().flat_map(|settings| [(settings, false), (settings, true)])
        {
            let test = &test;
            scope.spawn(move || test(Rig::with_a_clock(settings), is_backlog));
        }
    });
}

#[test]
fn the_id_of_a_captured_partition_goes_to_a_table_or_partition_that_is_not_captured() {
    in_every_mode(|rig, is_backlog| {
        let (parts, payroll) = rig.sim.with(|database| {
            let mut create = |layout, partitions| database.create_table(partitioned(layout, partitions));
            (create(keyed("PARTS"), 3), create(foreign("PAYROLL"), 1))
        });
        rig.after_a_start(is_backlog, |database| {
            let ids = database.segment_ids(parts);
            spread(database, parts, 0);
            (0..2).for_each(|_| database.coalesce_partition(parts));
            pass_a_minute(database);
            database.reuse_object_id(ids[2]);
            database.add_interval_partition(payroll);
            spread(database, payroll, 100);
            // No listing ever shows this one.
            database.reuse_object_id(ids[1]);
            let scratch = database.create_table(foreign("SCRATCH"));
            insert(database, scratch, 200);
            database.alter(scratch, Alteration::DropTable);
            insert(database, parts, 12);
        });
        assert_eq!(rig.changes("PARTS"), each("c", 0..=12));
    });
}

#[test]
fn a_new_partition_or_table_with_a_low_id_has_its_own_rows_and_not_the_former_owners() {
    in_every_mode(|rig, is_backlog| {
        let (former, parts) = rig.sim.with(|database| {
            let former = ["A", "B", "C"].map(|name| database.create_table(foreign(name)));
            (former, database.create_table(partitioned(keyed("PARTS"), 1)))
        });
        rig.after_a_start(is_backlog, |database| {
            let ids = former.map(|table| {
                insert(database, table, 100);
                database.alter(table, Alteration::DropTable);
                database.segment_ids(table)[0]
            });
            pass_a_minute(database);
            database.reuse_object_id(ids[0]);
            database.add_interval_partition(parts);
            spread(database, parts, 0);
            for (id, name) in [(ids[1], "KEPT"), (ids[2], "BRIEF")] {
                database.reuse_object_id(id);
                let table = database.create_table(keyed(name));
                insert(database, table, 1);
                if name == "BRIEF" {
                    database.alter(table, Alteration::DropTable);
                }
            }
        });
        assert_eq!(rig.changes("PARTS"), each("c", 0..12));
        assert_eq!([rig.changes("KEPT"), rig.changes("BRIEF")], [["c1"], ["c1"]]);
    });
}

#[test]
fn a_partition_with_a_low_id_is_found_though_no_ddl_comes() {
    let rig = Rig::with_a_clock("");
    let (id, parts) = rig.sim.with(|database| {
        let former = database.create_table(foreign("FORMER"));
        database.alter(former, Alteration::DropTable);
        (database.segment_ids(former)[0], database.create_table(partitioned(keyed("PARTS"), 1)))
    });
    rig.after_a_start(false, |database| {
        database.reuse_object_id(id);
        database.add_interval_partition(parts);
        spread(database, parts, 0);
    });
    assert_eq!(rig.changes("PARTS"), each("c", 0..12));
}

#[test]
fn the_id_of_a_dropped_table_goes_to_another_captured_one() {
    in_every_mode(|rig, is_backlog| {
        rig.after_a_start(is_backlog, |database| {
            insert(database, rig.table, 1);
            database.alter(rig.table, Alteration::DropTable);
            pass_a_minute(database);
            database.reuse_object_id(database.segment_ids(rig.table)[0]);
            let next = database.create_table(keyed("NEXT"));
            insert(database, next, 2);
        });
        assert_eq!([rig.changes("T"), rig.changes("NEXT")], [["c1"], ["c2"]]);
    });
}

#[test]
fn a_renamed_table_keeps_its_rows_and_those_of_a_partition_that_it_gained_before() {
    in_every_mode(|rig, is_backlog| {
        let parts = rig.sim.with(|database| database.create_table(partitioned(keyed("PARTS"), 1)));
        rig.after_a_start(is_backlog, |database| {
            database.add_interval_partition(parts);
            spread(database, parts, 0);
            database.alter(parts, Alteration::RenameTable("PIECES".into()));
        });
        assert_eq!(rig.changes("PARTS"), each("c", 0..12));
    });
}

#[test]
fn an_exchange_moves_the_ids_at_its_place_in_redo() {
    in_every_mode(|rig, is_backlog| {
        let (parts, stage) = rig.sim.with(|database| {
            (database.create_table(partitioned(keyed("PARTS"), 1)), database.create_table(foreign("STAGE")))
        });
        rig.after_a_start(is_backlog, |database| {
            let row = insert(database, stage, 100);
            database.transact(|database, tx| database.delete(tx, row));
            database.exchange_ids(parts, stage);
            insert(database, parts, 1);
            insert(database, stage, 101);
        });
        assert_eq!(rig.changes("PARTS"), ["c1"]);
    });
}

#[test]
fn an_exchange_is_found_though_the_stream_has_passed_its_row_and_not_its_commit() {
    let rig = Rig::with_a_clock("");
    let (parts, stage) = rig.sim.with(|database| {
        database.options.dialect.cut_statement = CutStatement::OnlyStart;
        (database.create_table(partitioned(keyed("PARTS"), 1)), database.create_table(foreign("STAGE")))
    });
    rig.after_a_start(false, |database| {
        database.split_next_ddl();
        database.exchange_ids(parts, stage);
        insert(database, parts, 1);
        insert(database, stage, 101);
    });
    assert_eq!(rig.changes("PARTS"), ["c1"]);
}

#[test]
fn a_table_that_takes_over_a_captured_name_has_only_its_later_rows_under_it() {
    in_every_mode(|rig, is_backlog| {
        let config = std::fs::read_to_string(rig.workspace.path("orefine.toml")).unwrap();
        rig.workspace.write("orefine.toml", config.replace("[\"APP.*\"]", "[\"APP.*\"]\nexclude = [\"APP.STAGING*\"]"));
        rig.run();
        rig.sim.with(|database| database.alter(rig.table, Alteration::DropTable));
        rig.after_a_start(is_backlog, |database| {
            let staging = database.create_table(keyed("STAGING"));
            insert(database, staging, 100);
            database.alter(staging, Alteration::RenameTable("T".into()));
            insert(database, staging, 1);
        });
        assert_eq!(rig.changes("T"), ["c1"]);
    });
}

#[test]
fn a_takeover_stops_also_if_the_table_was_renamed_again_before_it_was_mined() {
    for is_dropped in [true, false] {
        let rig = Rig::new();
        rig.configure_source("tables = ['APP.*']\nexclude = ['APP.STAGING*']", &(rig.sim.config(QUICK) + NO_SNAPSHOT));
        rig.run();
        rig.insert(1);
        rig.run();
        rig.sim.with(|database| {
            let staging = database.create_table(keyed("STAGING"));
            let aside = Alteration::RenameTable("STAGING_OLD".into());
            database.alter(rig.table, if is_dropped { Alteration::DropTable } else { aside });
            database.alter(staging, Alteration::RenameTable("T".into()));
            database.alter(staging, Alteration::RenameTable("T2".into()));
        });
        rig.stopped().stops(&["CDC-7130", "put another table in the place of APP.T"]);
    }
}

const MASK: &str = "[[plugin]]\nuse = \"mask\"\ntables = [\"APP.T\"]\nconfig = { columns = [\"NOTE\"] }\n";

/// Redefines `APP.T`, and commits a row with a secret in it.
fn redefine(database: &mut Database, table: TableId, interim: TableId) {
    database.finish_redefinition(table, interim);
    database.transact(|database, tx| database.insert(tx, interim, [7.into(), "CANARY".into()]));
}

fn shows_the_secret(rig: &Rig) -> bool {
    ["T", "T_INT"].iter().flat_map(|table| rig.records(table)).any(|record| record.to_string().contains("CANARY"))
}

#[test]
fn a_redefinition_stops_the_pipeline_before_a_row_can_leave_under_the_other_name() {
    for (tables, is_backlog) in [("APP.*", false), ("APP.*", true), ("APP.T", false)] {
        let rig = Rig::new();
        rig.configure_source(&format!("tables = [{tables:?}]"), &(rig.sim.config(QUICK) + NO_SNAPSHOT + MASK));
        let interim = rig.sim.with(|database| database.create_table(keyed("T_INT")));
        let mut run = rig.start();
        rig.insert(1);
        rig.catch_up(&mut run);
        let mut running = Some(run);
        if let Some(run) = running.take_if(|_| is_backlog) {
            rig.finish(run);
        }
        rig.sim.with(|database| redefine(database, rig.table, interim));
        if let Some(run) = running {
            run.wait().stops(&["CDC-6120", "APP.T"]);
        }
        rig.command(&["run"]).stops(&["CDC-6120", "DBMS_REDEFINITION"]);

        rig.command(&["offsets", "set", "--now", "--yes"]).succeeds();
        rig.sim.with(|database| {
            database.transact(|database, tx| database.insert(tx, interim, [8.into(), "CANARY".into()]))
        });
        rig.run();
        assert_eq!(rig.changes("T"), ["c1", "c8"]);
        assert!(!shows_the_secret(&rig));
    }
}

#[test]
fn a_redefined_table_is_quarantined_until_its_snapshot() {
    let rig = Rig::new();
    let source = "tables = [\"APP.*\"]\non_table_fault = \"quarantine\"";
    rig.configure_source(source, &(rig.sim.config(QUICK) + NO_SNAPSHOT + MASK));
    // The mask does not name the interim table, so only its quarantine keeps the secret in.
    let config = std::fs::read_to_string(rig.workspace.path("orefine.toml")).unwrap();
    rig.workspace.write("orefine.toml", format!("acknowledge = ['reveal:APP.T_INT.NOTE']\n{config}"));
    let other = rig.sim.with(|database| database.create_table(keyed("OTHER")));
    rig.run();
    let interim = rig.sim.with(|database| {
        let interim = database.create_table(keyed("T_INT"));
        redefine(database, rig.table, interim);
        database.alter(rig.table, Alteration::DropTable);
        insert(database, other, 9);
        interim
    });
    let mut run = rig.start();
    rig.catch_up(&mut run);
    rig.command(&["snapshot", "APP.T"]).succeeds();
    run.wait_for_log("finished with 1 rows");
    rig.sim.with(|database| insert(database, interim, 8));
    rig.finish(run);
    assert_eq!([rig.changes("T"), rig.changes("OTHER")], [vec!["r7", "c8"], vec!["c9"]]);
    assert!(!shows_the_secret(&rig));
}

#[test]
fn oracles_own_tables_are_left_out() {
    let rig = Rig::new();
    rig.configure("", "");
    let copy = |database: &mut Database, name| {
        let table = database.create_table(Layout { logs_key_only: true, ..keyless(name) });
        insert(database, table, 1);
    };
    rig.sim.with(|database| copy(database, "MLOG$_T"));
    let run = rig.start();
    rig.sim.with(|database| ["CMP4$70001", "SYS_JOURNAL_70009"].map(|name| copy(database, name)));
    rig.insert(2);
    rig.finish(run);
    let files = orefine_tests::files_under(&rig.workspace.path("out"));
    assert!(
        !files.iter().any(|file| ["MLOG", "CMP4", "JOURNAL"].iter().any(|name| file.to_string_lossy().contains(name)))
    );
    assert_eq!(rig.changes("T").len(), 1);
}

#[test]
fn only_captured_owners_are_listed_and_a_new_foreign_table_is_looked_up_once() {
    let rig = Rig::new();
    let mut run = rig.start();
    rig.catch_up(&mut run);
    let listings = rig.sim.executions("dba_tables t");
    assert_eq!(rig.sim.executions("t.owner IN (:1)"), listings);
    let payroll = rig.sim.with(|database| database.create_table(foreign("PAYROLL")));
    for id in 0..3 {
        rig.sim.with(|database| insert(database, payroll, id));
        rig.catch_up(&mut run);
    }
    assert_eq!((rig.sim.executions("dba_tables t"), rig.sim.executions("object_id IN")), (listings, 1));
}
