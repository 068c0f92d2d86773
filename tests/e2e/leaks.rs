//! A short version of `cargo xtask leaks`, and proof that its judge can fail.

use std::sync::LazyLock;

use orefine_tests::leaks::{Deceit, LeakCampaign};
use orefine_tests::seeds::for_each_seed;

static CAMPAIGN: LazyLock<LeakCampaign> = LazyLock::new(LeakCampaign::start);

#[test]
fn canaries_are_exactly_where_the_audit_says() {
    let failed = for_each_seed(1..25, 4, |seed| CAMPAIGN.run(seed, None), |seed, why| println!("seed {seed}: {why}"));
    assert_eq!(failed, [0; 0], "repeat one with `cargo xtask leaks --count 1 --seed SEED`");
    let tally = CAMPAIGN.tally();
    for way in ["field", "key", "header", "topic_name", "store", "http"] {
        assert!(tally.0.contains_key(&format!("canaries seen: {way}")), "{tally}");
    }
    assert!(tally.0.contains_key("stops with CDC-7008"), "{tally}");
}

#[test]
fn the_judge_notices_a_leak_a_false_claim_and_a_disclosure_without_consent() {
    for (deceit, finding) in [
        (Deceit::RunUnmasked, "where the audit does not put it"),
        (Deceit::AuditUnmasked, "is missing"),
        (Deceit::AcknowledgeUnseen, "nothing was acknowledged"),
    ] {
        let is_noticed = |seed| CAMPAIGN.run(seed, Some(deceit)).is_err_and(|why| why.contains(finding));
        assert!([1, 2, 3, 5, 6, 7, 9, 10].into_iter().any(is_noticed), "{deceit:?}");
    }
}
