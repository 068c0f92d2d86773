//! Short versions of `cargo xtask seeds` and `cargo xtask campaign`, and proof that their judges can fail.

use std::sync::OnceLock;

use orefine_simulator::{Topology, judge};
use orefine_tests::campaign::{Campaign, Sabotage, Scenario};
use orefine_tests::{Workspace, seeds};
use serde_json::Value;

fn campaign() -> &'static Campaign {
    static CAMPAIGN: OnceLock<Campaign> = OnceLock::new();
    CAMPAIGN.get_or_init(Campaign::start)
}

fn print(seed: u64, why: &str) {
    println!("seed {seed}: {why}");
}

#[test]
fn replay_equals_the_model() {
    let failed = seeds::for_each_seed(1..201, 2, |seed| seeds::replay(seed, usize::MAX, None), print);
    assert_eq!(failed, [0; 0], "repeat one with `cargo xtask seeds --count 1 --seed SEED`");
}

#[test]
fn the_judge_of_replay_notices_what_is_lost_repeated_reordered_or_altered() {
    let workspace = Workspace::new();
    let (database, capture) = seeds::generate(2, usize::MAX);
    capture.write(&database, &workspace.path("capture")).unwrap();
    let lines = workspace.run(&["replay", "capture"]).succeeds().json_lines();
    assert_eq!(judge::replay(&database, &capture, &lines), Ok(()));

    let insert = lines.iter().position(|line| line["op"] == "c").unwrap();
    type Damage<'a> = &'a dyn Fn(&mut Vec<Value>);
    let damages: [Damage; 5] = [
        &|lines| drop(lines.pop()),
        &|lines| lines.insert(insert, lines[insert].clone()),
        &|lines| lines.swap(insert, insert + 1),
        &|lines| lines[insert]["after"]["ID"] = "0".into(),
        &|lines| drop(lines[insert]["after"].as_object_mut().unwrap().remove("ID")),
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        let mut damaged = lines.clone();
        damage(&mut damaged);
        assert!(judge::replay(&database, &capture, &damaged).is_err(), "damage {index} went unnoticed");
    }
}

#[test]
fn topics_equal_the_model_after_faults_in_every_topology() {
    let run = |seed: u64| {
        let topology = Topology::ALL[seed as usize % Topology::ALL.len()];
        let scenario =
            Scenario { topology, snapshot: seed.is_multiple_of(2), sabotage: None, restarts_broker: seed == 5 };
        campaign().run(seed, scenario).map_err(|why| format!("{scenario:?}: {why}"))
    };
    assert_eq!(seeds::for_each_seed(1..11, 5, run, print), [0; 0]);
    let totals = campaign().totals();
    assert!(totals.snapshot_rows > 0 && totals.kills > 0 && totals.database_faults > 0, "{totals}");
}

#[test]
fn topics_equal_the_models_net_changes_after_faults_in_capture_by_trigger() {
    let run = |seed: u64| {
        let topology = if seed > 4 { Topology::Rac } else { Topology::Primary };
        campaign().run_triggers(seed, Scenario { topology, snapshot: seed.is_multiple_of(2), ..Scenario::default() })
    };
    assert_eq!(seeds::for_each_seed(1..7, 6, run, print), [0; 0]);
    let skipping = Scenario { sabotage: Some(Sabotage::Skip), ..Scenario::default() };
    let verdict = campaign().run_triggers(1, skipping).unwrap_err();
    assert!(verdict.lines().next().unwrap().contains("was lost"), "{verdict}");
}

#[test]
fn copies_stay_right_through_changes_of_keys_tables_and_the_config() {
    let run = |seed: u64| campaign().run_copies(seed, Topology::ALL[seed as usize % Topology::ALL.len()], 2);
    assert_eq!(seeds::for_each_seed(1..7, 6, run, print), [0; 0]);
    let totals = campaign().totals();
    assert!(totals.copies.repairs > 0 && totals.copies.stops.len() > 1, "{totals}");
}

#[test]
fn the_topics_of_plugins_with_state_equal_the_models_joins_after_kills() {
    let run = |seed| campaign().run_joins(seed, Topology::Primary);
    assert_eq!(seeds::for_each_seed(1..4, 3, run, print), [0; 0]);
}

#[test]
fn a_keyless_row_that_changes_its_id_is_reselected_by_its_rowid() {
    assert_eq!(campaign().run(4009, Scenario { topology: Topology::Downstream, ..Scenario::default() }), Ok(()));
}

#[test]
fn the_judge_of_the_campaign_notices_a_broken_checkpoint() {
    for (sabotage, finding) in [(Sabotage::Rewind, "was repeated"), (Sabotage::Skip, "was lost")] {
        let verdict = campaign().run(1, Scenario { sabotage: Some(sabotage), ..Scenario::default() }).unwrap_err();
        assert!(verdict.lines().next().unwrap().contains(finding), "{sabotage:?}: {verdict}");
    }
}
