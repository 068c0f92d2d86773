//! How often LogMiner is started.

use std::time::Instant;

use orefine_simulator::Fault;

use super::*;

#[test]
fn by_default_logminer_starts_at_most_once_a_second_though_the_scn_keeps_moving() {
    let rig = Rig::new();
    rig.configure_source("tables = [\"APP.*\"]", &(rig.sim.config("") + NO_SNAPSHOT));
    let began = Instant::now();
    let mut run = rig.start();
    let mut next = 0..;
    rig.wait(&mut run, "it has started LogMiner four times", || {
        rig.insert(next.next().unwrap());
        rig.sim.executions("START_LOGMNR") >= 4
    });
    // A slow machine only makes this longer.
    assert!(began.elapsed().as_secs() >= 3, "four starts took {:?}", began.elapsed());
}

#[test]
fn an_online_log_that_lacks_the_end_of_the_range_is_tried_until_it_has_it() {
    let rig = Rig::new();
    let run = rig.start();
    rig.sim.inject(Fault::error(1291).matching("START_LOGMNR").times(7));
    rig.insert(1);
    rig.finish(run);
    assert_eq!((rig.changes("T"), rig.sim.pending_faults()), (each("c", [1]), 0));
}
