use super::*;

impl Rig {
    /// Archives the current logs until all that has committed is sent.
    fn finish_archived(&self, mut run: Running) {
        let scn = self.sim.with(Database::current_scn);
        self.wait(&mut run, "it has caught up", || {
            self.sim.with(Database::archive_current_logs);
            self.complete_scn() >= scn && self.offsets()["snapshots"]["unfinished"] == Value::Array(vec![])
        });
        run.terminate().succeeds();
    }
}

#[test]
fn every_topology_is_recognised_snapshotted_and_mined() {
    let names =
        ["primary;", "Active Data Guard standby", "mounted standby", "downstream mining", "RAC with 2 redo threads"];
    for (topology, name) in Topology::ALL.into_iter().zip(names) {
        let rig = Rig::of(topology, Options::default());
        rig.configure("", "");
        rig.insert(1);
        let open = rig.sim.with(|database| {
            let open = database.begin();
            database.insert(open, rig.table, [2.into()]);
            database.archive_current_logs();
            open
        });
        let report = rig.command(&["check"]).succeeds().stdout;
        assert!(report.contains(name), "{report}");
        let run = rig.start();
        rig.sim.with(|database| database.commit(open));
        rig.finish_archived(run);
        rig.insert(3);
        rig.finish_archived(rig.start());
        assert_eq!(rig.changes("T"), ["r1", "c2", "c3"], "{name}");
    }
}

#[test]
fn check_says_what_a_topology_lacks() {
    let rig = Rig::of(Topology::MountedStandby, Options::default());
    let config = rig.sim.config("");
    rig.configure_source("tables = [\"APP.*\"]", config.split("[source.oracle.primary]").next().unwrap());
    assert!(rig.command(&["check"]).stops(&["CDC-5002"]).stdout.contains("add [source.oracle.primary]"));
    rig.configure("dictionary = \"online-catalog\"", "");
    assert!(rig.command(&["check"]).stops(&["CDC-5002"]).stdout.contains("leave `dictionary` out"));

    let rig = Rig::of(Topology::Downstream, Options::default());
    rig.workspace.write("logs/README", "");
    rig.configure("log_dir = \"logs\"", "");
    assert!(rig.command(&["check"]).stops(&["CDC-5002"]).stdout.contains("orefine ship receive"));
}

#[test]
fn a_switchover_keeps_the_position() {
    let rig = Rig::of(Topology::ActiveStandby, Options::default());
    rig.sim.with(Database::archive_current_logs);
    let mut run = rig.start();
    rig.insert(1);
    rig.sim.switch_over();
    rig.insert(2);
    // The mined database is the primary now, so its online logs are read.
    rig.catch_up(&mut run);
    rig.sim.switch_over();
    rig.insert(3);
    rig.finish_archived(run);
    assert_eq!(rig.changes("T"), each("c", 1..=3));
}

#[test]
fn downstream_waits_for_each_log_and_refuses_a_file_that_holds_another() {
    let rig = Rig::of(Topology::Downstream, Options::default());
    rig.workspace.write("logs/README", "");
    rig.configure("log_dir = \"logs\"", NO_SNAPSHOT);
    let mut run = rig.start();
    // The second log is the larger, so that it can pass for the first.
    for ids in [1..=1, 2..=50] {
        rig.fill(rig.table, ids);
        rig.sim.with(Database::archive_current_logs);
    }
    let archived = orefine_tests::files_under(&rig.sim.archive_dir());
    let [.., first, second] = &archived[..] else { panic!("two logs were archived") };
    let ship = |from, to: &std::path::Path| {
        let part = rig.workspace.write("part", std::fs::read(from).unwrap());
        std::fs::rename(part, rig.workspace.path("logs").join(to.file_name().unwrap())).unwrap();
    };
    ship(second, second);
    let (scn, listings) = (rig.complete_scn(), rig.sim.executions("v$thread"));
    rig.wait(&mut run, "the logs are listed again", || rig.sim.executions("v$thread") > listings + 2);
    assert_eq!(rig.complete_scn(), scn);

    ship(second, first);
    run.wait().stops(&["CDC-2002", "holds another log"]);
    ship(first, first);
    let scn = rig.sim.with(|database| database.commits.last().unwrap().scn);
    let mut run = rig.start();
    rig.wait(&mut run, "both logs are mined", || rig.complete_scn() >= scn);
    run.terminate().succeeds();
    assert_eq!(rig.changes("T"), each("c", 1..=50));
}

#[test]
fn rac_threads_merge_in_commit_order_as_they_close_open_and_are_added() {
    let rig = Rig::of(Topology::Rac, Options::default());
    let mut next = 0;
    let mut write_on = |threads: &[u32]| {
        for &thread in threads {
            rig.sim.with(|database| {
                let tx = database.begin_on(thread, "APP");
                database.insert(tx, rig.table, [next.into()]);
                database.commit(tx);
            });
            next += 1;
        }
    };
    let mut run = rig.start();
    write_on(&[1, 2, 2, 1]);
    rig.catch_up(&mut run);
    write_on(&[2]);
    rig.sim.with(|database| database.close_thread(2));
    write_on(&[1]);
    rig.catch_up(&mut run);
    rig.sim.with(|database| database.open_thread(2));
    let third = rig.sim.with(Database::add_thread);
    write_on(&[third, 2, 1]);
    rig.finish(run);

    let fourth = rig.sim.with(Database::add_thread);
    write_on(&[fourth, 1]);
    rig.sim.with(|database| database.switch_log(fourth));
    write_on(&[fourth, third]);
    rig.run();
    assert_eq!(rig.changes("T"), each("c", 0..next));
}

#[test]
fn a_gap_in_one_rac_thread_stops_them_all() {
    let rig = Rig::of(Topology::Rac, Options::default());
    rig.run();
    rig.sim.with(|database| {
        database.switch_log(2);
        let lost = database.current_sequence(2);
        insert(database, rig.table, 1);
        database.reuse_online_logs();
        database.set_archive(2, lost, orefine_simulator::Archive::Unlisted);
    });
    rig.command(&["run"]).stops(&["CDC-2001", "thread 2"]);
    assert_eq!(rig.changes("T"), [""; 0]);
}
