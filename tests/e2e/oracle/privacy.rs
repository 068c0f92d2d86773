//! What a database's dictionary, snapshots and signals could let out past the plugins.

use orefine_simulator::Alteration;
use orefine_tests::{Kafka, files_under, unique_name};

use super::*;

const SLOW_SNAPSHOT: &str = "[source.snapshot]\nchunk_size = \"200B\"\nrate_limit = \"4KB\"\n";

fn hashing(column: &str) -> String {
    format!("[[plugin]]\nuse = 'mask'\nconfig = {{ columns = ['{column}'], method = 'hash', key = 'pepper' }}\n")
}

impl Rig {
    fn prepend(&self, lines: &str) {
        let config = std::fs::read_to_string(self.workspace.path("orefine.toml")).unwrap();
        self.workspace.write("orefine.toml", format!("{lines}\n{config}"));
    }

    fn shows(&self, text: &str) -> bool {
        let holds = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(text);
        files_under(&self.workspace.path("out")).into_iter().any(holds)
    }
}

#[test]
fn the_progress_of_a_snapshot_with_a_hidden_key_is_sealed_under_the_state_key() {
    let rig = Rig::new();
    rig.sim.with(|database| {
        let table = database.create_table(Layout::new("APP", "PEOPLE").key("EMAIL", Type::Varchar2(40)));
        database.transact(|database, tx| {
            (0..300).for_each(|id| _ = database.insert(tx, table, [format!("{id}@hidden.example").into()]))
        });
    });
    let configure = |snapshot: &str, keys: &str| {
        rig.configure("", &format!("{snapshot}{}", hashing("EMAIL")));
        rig.prepend(keys);
    };
    let [first, second] = ["a", "b"].map(|letter| letter.repeat(32));
    configure(SLOW_SNAPSHOT, "");
    rig.command(&["run"]).refuses(&["APP.PEOPLE, whose key column EMAIL is hidden, needs `state_key`"]);

    configure(SLOW_SNAPSHOT, &format!("state_key = '{first}'"));
    let mut run = rig.start();
    rig.wait(&mut run, "the snapshot is under way", || {
        rig.offsets()["snapshots"]["unfinished"].as_array().unwrap().iter().any(|table| table[1].as_u64() > Some(10))
    });
    assert!(!run.terminate().succeeds().stderr.contains("@hidden") && !rig.shows("@hidden"));

    configure("", &format!("state_key = '{second}'"));
    rig.command(&["run"]).stops(&["CDC-3002", "old_state_keys"]);
    configure("", &format!("state_key = '{second}'\nold_state_keys = ['{first}']"));
    rig.run();
    assert_eq!(rig.records("PEOPLE").len(), 300);
}

#[test]
fn only_the_config_may_choose_a_snapshots_rows_by_a_hidden_column() {
    let rig = Rig::new();
    rig.fill(rig.table, 1..=2);
    rig.insert(3);
    // The signal is sent before the first start, when only the pipeline can tell what is hidden.
    let own = "[[source.snapshot.table]]\ntables = ['APP.T']\nwhere = \"NOTE = 'new'\"\n";
    rig.configure("", &format!("{own}{}", hashing("NOTE")));
    let probe = ["snapshot", "APP.T", "--where", "ID > 0 AND NOT (NOTE > 'p')"];
    rig.command(&probe).succeeds();
    let mut run = rig.start();
    run.wait_for_log("it tests APP.T.NOTE, which a plugin hides");
    rig.finish(run);
    assert_eq!(rig.changes("T"), ["r3"]);

    rig.command(&probe).refuses(&["which a plugin hides"]);
    for allowed in ["ID = 1", "NOTE = 'new'"] {
        rig.command(&["snapshot", "APP.T", "--where", allowed]).succeeds();
    }
}

#[test]
fn an_excluded_table_is_followed_through_a_rename() {
    for is_running in [false, true] {
        let rig = Rig::new();
        let pay = rig.sim.with(|database| database.create_table(keyed("PAY")));
        rig.fill(pay, [7]);
        let configure = |exclude: &str| {
            rig.configure_source(&format!("tables = ['APP.*']\nexclude = [{exclude}]"), &rig.sim.config(QUICK));
        };
        configure("'APP.PYA'");
        rig.command(&["run"]).refuses(&["`APP.PYA` in [source] exclude matches no table"]);
        configure("'APP.PAY'");
        rig.run();
        let run = is_running.then(|| rig.start());
        rig.sim.with(|database| {
            database.alter(pay, Alteration::RenameTable("WAGES".into()));
            insert(database, pay, 8);
        });
        run.into_iter().for_each(|run| _ = run.wait().stops(&["CDC-7008"]));
        rig.command(&["run"]).stops(&["CDC-7008", "APP.WAGES was excluded as APP.PAY"]);

        configure("'APP.PAY', 'APP.WAGES'");
        rig.insert(1);
        rig.run();
        assert!(rig.changes("T") == ["c1"] && !rig.workspace.path("out/p.APP.WAGES").exists());
    }
}

#[test]
fn a_table_that_a_policy_withholds_is_not_read() {
    let rig = Rig::new();
    let pay = rig.sim.with(|database| database.create_table(keyed("PAY")));
    [rig.table, pay].into_iter().for_each(|table| _ = rig.fill(table, [1]));
    rig.sink.replace((unique_name("withheld"), format!("kafka.brokers = '{}'", Kafka::shared().brokers)));
    rig.configure("", "[[plugin]]\nuse = 'policy'\nconfig.rules = [{ columns = ['T.*'], method = 'clear' }]\n");
    rig.run();
    let report = rig.command(&["verify"]).succeeds().stdout;
    assert!(report.contains("APP.T") && !report.contains("PAY"), "{report}");
    assert_eq!(rig.sim.executions("\"PAY\""), 0);
}
