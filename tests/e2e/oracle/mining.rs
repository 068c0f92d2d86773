use jiff::tz::TimeZone;
use orefine_simulator::{Alteration, Archive, Column, Dialect, LobCall};
use orefine_tests::{Kafka, unique_name, wait_until};

use super::*;

#[test]
fn a_first_start_takes_open_transactions_whole_and_earlier_commits_not_at_all() {
    let rig = Rig::new();
    let open = rig.sim.with(|database| {
        let open = database.begin();
        database.insert(open, rig.table, [1.into(), "before the start".into()]);
        database.switch_log(1);
        insert(database, rig.table, 2);
        database.switch_log(1);
        open
    });
    // The first run ends before any commit is sent, so only its checkpoint remembers the open transaction.
    drop(rig.start());
    rig.sim.with(|database| {
        database.insert(open, rig.table, [3.into(), "after it".into()]);
        database.commit(open);
    });
    rig.run();
    assert_eq!(rig.changes("T"), ["c1", "c3"]);
}

#[test]
fn late_redo_and_shared_addresses_survive_restarts_in_either_row_order() {
    for scn_order in [false, true] {
        let rig = Rig::of(
            Topology::Primary,
            Options { dialect: Dialect { scn_order, ..Dialect::default() }, ..Options::default() },
        );
        let mut run = rig.start();
        let late = rig.sim.with(|database| {
            let late = database.begin();
            database.hold_redo(late);
            database.insert(late, rig.table, [1.into(), "late".into()]);
            late
        });
        let rows = rig.fill(rig.table, 2..=4);
        rig.catch_up(&mut run);
        rig.sim.with(|database| database.transact(|database, tx| database.delete_all(tx, &rows)));
        rig.catch_up(&mut run);
        drop(run);
        let run = rig.start();
        rig.sim.with(|database| database.commit(late));
        rig.finish(run);
        assert_eq!(rig.changes("T"), ["c2", "c3", "c4", "d2", "d3", "d4", "c1"]);
    }
}

#[test]
fn the_checkpoint_leaves_old_logs_while_the_captured_tables_are_idle() {
    let rig = Rig::new();
    let mut run = rig.start();
    let current = rig.sim.with(|database| {
        let other = database.create_table(Layout { owner: "OTHER".into(), ..keyed("BUSY") });
        for id in 0..3 {
            insert(database, other, id);
            database.switch_log(1);
        }
        database.current_sequence(1)
    });
    let resume = || rig.offsets()["checkpoint"]["threads"][0]["resume"].as_str().unwrap().to_owned();
    rig.wait(&mut run, "only the current log is needed", || resume().starts_with(&format!("0x{current:06x}.")));
    assert!(!rig.workspace.path("out/p.OTHER.BUSY").exists());
}

#[test]
fn new_tables_and_partitions_are_followed_with_every_dictionary() {
    for settings in [
        "",
        "dictionary = \"none\"",
        "dictionary = \"redo-logs\"",
        "dictionary = \"file\"\ndictionary_file = \"/d.ora\"",
    ] {
        let rig = Rig::new();
        let parts = rig.sim.with(|database| {
            let parts = database.create_table(Layout { partitions: 1, ..keyed("PARTS") });
            database.build_dictionary();
            parts
        });
        rig.configure(settings, NO_SNAPSHOT);
        let run = rig.start();
        rig.sim.with(|database| {
            insert(database, rig.table, 1);
            database.alter(rig.table, Alteration::AddColumns(vec![Column::new("EXTRA", Type::Date)]));
            insert(database, rig.table, 2);
            database.alter(parts, Alteration::AddPartition);
            let index_organized = database.create_table(Layout { index_organized: true, ..keyed("IOT") });
            (1..=8).for_each(|id| _ = insert(database, parts, id));
            insert(database, index_organized, 9);
        });
        rig.finish(run);
        let changes = ["T", "PARTS", "IOT"].map(|table| rig.changes(table));
        assert_eq!(changes, [each("c", 1..=2), each("c", 1..=8), each("c", [9])], "{settings}");
    }
}

#[test]
fn the_root_mines_several_pdbs_and_a_pdb_mines_itself() {
    let rig = Rig::of(Topology::Primary, Options { pdbs: vec!["EAST".into(), "WEST".into()], ..Options::default() });
    let west = rig.sim.with(|database| database.create_table(Layout { pdb: Some("WEST".into()), ..keyed("W") }));
    let write = |id| rig.sim.with(|database| [rig.table, west].map(|table| insert(database, table, id)));
    for (id, settings) in [(1, ""), (2, "dictionary = \"none\"")] {
        rig.configure(settings, NO_SNAPSHOT);
        let run = rig.start();
        write(id);
        rig.finish(run);
    }
    let inside = rig.sim.config(QUICK).replace(&rig.sim.connect("PRIMARY"), &rig.sim.connect("WEST"));
    rig.configure_source("tables = [\"WEST.APP.*\"]", &(inside + NO_SNAPSHOT));
    let added = rig.sim.executions("ADD_LOGFILE");
    write(3);
    rig.run();
    assert_eq!([rig.changes("T"), rig.changes("W")], [each("c", 1..=2), each("c", 1..=3)]);
    assert_eq!((rig.sim.executions("ADD_LOGFILE"), &rig.records("W")[0]["source"]["db"]), (added, &"WEST".into()));
}

#[test]
fn start_scn_looks_back_for_the_transactions_that_were_open() {
    let rig = Rig::new();
    let scn = rig.sim.with(|database| {
        insert(database, rig.table, 1);
        let open = database.begin();
        database.insert(open, rig.table, [2.into()]);
        database.switch_log(1);
        let scn = database.current_scn();
        database.commit(open);
        let excluded = database.begin_on(1, "BATCH");
        database.insert(excluded, rig.table, [3.into()]);
        database.commit(excluded);
        scn
    });
    rig.configure(&format!("start_scn = {scn}\nexclude_users = [\"BATCH\"]\nfetch_size = 1"), NO_SNAPSHOT);
    rig.run();
    assert_eq!(rig.changes("T"), ["c2"]);
}

#[test]
fn archived_only_waits_for_the_switch() {
    let rig = Rig::new();
    rig.configure("archived_only = true", NO_SNAPSHOT);
    let mut run = rig.start();
    rig.insert(1);
    let (scn, listings) = (rig.sim.with(Database::current_scn), rig.sim.executions("v$thread"));
    wait_until("the logs are listed twice more", || rig.sim.executions("v$thread") > listings + 2);
    assert!(rig.complete_scn() < scn);
    rig.sim.with(Database::archive_current_logs);
    rig.wait(&mut run, "the log is mined", || rig.complete_scn() >= scn);
    run.terminate().succeeds();
    assert_eq!(rig.changes("T"), ["c1"]);
}

#[test]
fn an_old_or_large_session_is_replaced() {
    for settings in ["session_age = \"1ms\"", "session_memory = \"1B\""] {
        let rig = Rig::new();
        rig.run();
        let before = rig.sim.log_ons();
        rig.run();
        let usual = rig.sim.log_ons() - before;
        rig.configure(settings, NO_SNAPSHOT);
        let mut run = rig.start();
        rig.wait(&mut run, "it has logged on again", || rig.sim.log_ons() > before + 2 * usual);
        rig.insert(1);
        rig.finish(run);
        assert_eq!(rig.changes("T"), ["c1"]);
    }
}

#[test]
fn a_journaled_transaction_outlives_its_log_and_a_kill() {
    let (rig, kafka, name) = (Rig::new(), Kafka::shared(), unique_name("long"));
    rig.sink.replace((name.clone(), format!("kafka = {{ brokers = \"{}\" }}", kafka.brokers)));
    let with_key = |key: &str| {
        rig.configure("", &format!("{NO_SNAPSHOT}[buffer.journal]\nkey = '{}'\nafter = '1ms'\n", key.repeat(32)));
    };
    with_key("k");
    let mut run = rig.start();
    let (long, first_log) = rig.sim.with(|database| {
        let (long, first_log) = (database.begin(), database.current_sequence(1));
        database.insert(long, rig.table, [1.into(), "not yet committed".into()]);
        (0..5).for_each(|_| database.switch_log(1));
        (long, first_log)
    });
    rig.wait(&mut run, "its log is no longer needed", || {
        // The session must be seen idle, and the log of that moment be finished.
        rig.sim.with(Database::let_sessions_idle);
        rig.sim.with(|database| database.switch_log(1));
        rig.resume_log() > first_log
    });
    drop(run);
    let stored = kafka.read(&name, None);
    assert!(stored.iter().any(|record| record.topic.ends_with("__journal") && record.holds("/head")));
    assert!(!stored.iter().any(|record| record.holds("not yet committed")));

    rig.sim.with(|database| {
        database.set_archive(1, first_log, Archive::Deleted);
        database.insert(long, rig.table, [2.into(), "later".into()]);
        database.commit(long);
    });
    with_key("x");
    rig.command(&["run"]).stops(&["CDC-3004"]);
    with_key("k");
    rig.run();
    let mut records = kafka.read(&name, None);
    records.retain(|record| record.topic.ends_with("APP.T"));
    let notes: Vec<_> = records.iter().map(|record| &record.value["after"]["NOTE"]).collect();
    assert_eq!(notes, ["not yet committed", "later"]);
}

#[test]
fn a_lob_that_redo_lacks_is_reselected_as_of_its_commit() {
    let rig = Rig::new();
    let layout = Layout::new("APP", "DOCS").key("ID", Type::Number(9, 0)).column("BODY", Type::Clob);
    let row = rig.sim.with(|database| {
        let table = database.create_table(layout);
        database.transact(|database, tx| database.insert(tx, table, [1.into(), "første utkast".into()]))
    });
    rig.configure("reselect = true", NO_SNAPSHOT);
    rig.run();
    rig.sim.with(|database| {
        database.transact(|database, tx| {
            database.call_lob(tx, row, "BODY", LobCall::Write { offset: 1, data: "F".into() })
        });
        database.transact(|database, tx| database.update(tx, row, [("BODY", "siste".into())]));
    });
    rig.run();
    let bodies: Vec<_> = rig.records("DOCS").iter().map(|record| record["after"]["BODY"].clone()).collect();
    assert_eq!(bodies, ["Første utkast", "siste"]);
}

#[test]
fn source_times_are_right_through_a_repeated_hour() {
    // 00:30 UTC on the night when Oslo's clocks went back at 01:00 UTC.
    let first_pass = 1_698_539_400;
    let options =
        Options { server_zone: TimeZone::get("Europe/Oslo").unwrap(), clock: Some(first_pass), ..Options::default() };
    let rig = Rig::of(Topology::Primary, options);
    rig.configure("time_zone = \"Europe/Oslo\"", NO_SNAPSHOT);
    rig.run();
    let times = [0, 1500, 2100, 3600, 7200].map(|later| first_pass + later);
    for (id, time) in (1..).zip(times) {
        rig.sim.with(|database| database.options.clock = Some(time));
        rig.insert(id);
    }
    rig.run();
    let found: Vec<_> =
        rig.records("T").iter().map(|record| record["source"]["ts_ms"].as_i64().unwrap() / 1000).collect();
    assert_eq!(found, times);
}

#[test]
fn a_password_comes_from_a_file_or_a_wallet_and_is_never_shown() {
    let rig = Rig::new();
    let client = format!("client_dir = {:?}\ntns_admin = \"network\"\n{QUICK}", Simulator::client_dir());
    let login =
        |lines: &str| rig.configure_source("tables = [\"APP.*\"]", &format!("[source.oracle]\n{lines}\n{client}"));
    let address = rig.sim.connect("PRIMARY").replace(':', ")(PORT=").replace('/', "))(CONNECT_DATA=(SERVICE_NAME=");
    rig.workspace.write("network/tnsnames.ora", format!("SHOP = (DESCRIPTION=(ADDRESS=(HOST={address})))\n"));
    let by_file = format!("connect = \"SHOP\"\nuser = {:?}\npassword_file = \"secret\"", Simulator::USER);
    login(&by_file);
    rig.command(&["run"]).refuses(&["password_file"]);
    rig.workspace.write("secret", "a-wrong-password\n");
    let log_ons = rig.sim.log_ons();
    assert!(!rig.command(&["run"]).stops(&["CDC-5002", "ORA-01017"]).stderr.contains("a-wrong"));
    assert!(rig.sim.log_ons() <= log_ons + 1, "a second try could lock the account");
    rig.workspace.write("secret", format!("{}\n", Simulator::PASSWORD));
    assert!(!rig.run().stderr.contains(Simulator::PASSWORD));
    login("connect = \"SHOP\"\nsysdba = true");
    rig.insert(1);
    rig.run();
    assert_eq!(rig.changes("T"), ["c1"]);
}

#[test]
fn without_a_client_library_the_error_says_where_to_get_one() {
    let rig = Rig::new();
    let config = rig.sim.config("").replace(Simulator::client_dir().to_str().unwrap(), "nowhere");
    rig.configure_source("tables = [\"APP.*\"]", &config);
    rig.command(&["run"]).stops(&["CDC-5001", "Instant Client"]);
    rig.command(&["offsets", "show"]).succeeds();
}
