//! No DDL, restart or reload may quietly reveal a column or change the keys.

use std::sync::Arc;

use orefine_model::{Batch, Mark, Result, StoredState, Table};
use orefine_plugin::{Chain, ChainOptions, PluginConfig};

use crate::rig::*;

fn store(state: &mut StoredState, batch: Batch) {
    batch.state.into_iter().chain([batch.mark.to_record()]).for_each(|record| state.apply(record));
}

/// The state after a first run that ended with `last`.
fn state_after(plugins: &[PluginConfig], last: Batch) -> StoredState {
    let mut state = StoredState::default();
    store(&mut state, start(plugins).unwrap().apply(last).unwrap());
    state
}

fn restart(plugins: &[PluginConfig], table: &Arc<Table>, state: &StoredState, acknowledged: &[&str]) -> Result<Chain> {
    let acknowledged = acknowledged.iter().map(|token| token.to_string()).collect();
    start_with(plugins, ChainOptions { acknowledged, ..options() }, table, state)
}

fn token_in(message: &str) -> &str {
    message.split_once("acknowledge = [\"").unwrap().1.split_once('"').unwrap().0
}

fn renamed() -> Arc<Table> {
    altered(&notes(), |table| table.columns[1].name = "REMARK".into())
}

fn half_sent(mut batch: Batch) -> Batch {
    batch.mark = Mark { position: HALF_SENT.into(), half_sent: Some(Default::default()), ..Mark::default() };
    batch
}

fn hashing_the_key(secret: &str, more: &str) -> PluginConfig {
    plugin(&format!("config = {{ columns = 'ID', distinct = true, secret = '{secret}'{more} }}"))
}

#[test]
fn renaming_a_hidden_column_stops_after_the_rows_before_it() {
    let mut chain = start(&[on_note("on_error = 'skip'")]).unwrap();
    let lines = [(notes(), "c 1|a|-"), (renamed(), "c 2|secret|-"), (notes(), "c 3|c|-")];
    let (shown, outcome) = chain.apply_until_fault(batch(lines.map(|(table, line)| (table, line.to_owned()))), None);
    fails(outcome, Some(7008), &["SHOP.NOTES.REMARK was hidden as SHOP.NOTES.NOTE"]);
    assert_eq!(show(&shown), ["c 1|A|-"]);
}

#[test]
fn so_does_renaming_its_table_or_giving_its_name_to_another_column() {
    let mut chain = start(&[on_note("tables = ['SHOP.NOTES']")]).unwrap();
    let moved = altered(&notes(), |table| table.name.table = "ARCHIVE".into());
    fails(chain.apply(Batch { new_tables: vec![moved], ..Batch::default() }), Some(7008), &["SHOP.ARCHIVE.NOTE"]);
    let swapped = altered(&renamed(), |table| table.columns[2].name = "NOTE".into());
    fails(chain.plan(&swapped), Some(7008), &["REMARK"]);
}

#[test]
fn so_does_a_rename_that_escapes_only_one_of_two_plugins() {
    let partial = plugin("use = 'mask'\nconfig = { columns = ['{NOTE,REMARK}'], method = 'partial' }");
    let mut chain = start(&[partial, plugin("config.remove = 'NOTE'")]).unwrap();
    fails(chain.plan(&renamed()), Some(7008), &["REMARK", "last 4 characters"]);
}

#[test]
fn a_conversion_hides_nothing() {
    start(&[on_note("config.converts = true")]).unwrap().plan(&renamed()).unwrap();
}

#[test]
fn a_restart_remembers_what_was_hidden() {
    let state = state_after(&[on_note("")], Batch::default());
    fails(restart(&[on_note("")], &renamed(), &state, &[]), Some(7008), &["REMARK"]);
    fails(
        restart(&[plugin("config.columns = '{REMARK,BODY}'")], &notes(), &state, &[]),
        Some(7008),
        &["NOTE was hidden"],
    );

    let mut fixed = restart(&[plugin("config.columns = '{NOTE,REMARK}'")], &notes(), &state, &[]).unwrap();
    assert_eq!(show(&fixed.apply(batch([(renamed(), "c 1|a|-".into())])).unwrap()), ["c 1|A|-"]);
}

#[test]
fn removing_the_plugin_reveals_a_column_only_once_acknowledged() {
    let mut state = state_after(&[on_note("")], Batch::default());
    let message = fails(restart(&[], &notes(), &state, &[]), Some(7008), &[]);
    let output = restart(&[], &notes(), &state, &[token_in(&message)]).unwrap().apply(inserts(&["a"])).unwrap();
    assert_eq!(show(&output), ["c 1|a|-"]);
    store(&mut state, output);
    restart(&[], &notes(), &state, &[]).unwrap();
}

#[test]
fn each_name_must_match_when_it_first_appears() {
    fails(start(&[plugin("config.columns = 'NOTES'")]), None, &["`NOTES`", "did you mean `NOTE`?"]);
    fails(start(&[on_note("tables = ['SHOP.NOTES', 'SHOP.NOTE']")]), None, &["did you mean `SHOP.NOTES`?"]);

    let state = state_after(&[on_note("")], Batch::default());
    fails(restart(&[on_note("config.read = 'TO_BE_ADDED'")], &notes(), &state, &[]), None, &["`TO_BE_ADDED`"]);
    restart(&[on_note("")], &altered(&notes(), |table| drop(table.columns.remove(1))), &state, &[]).unwrap();
    let added_later = [on_note(""), plugin("config.remove = 'BOYD'")];
    fails(restart(&added_later, &notes(), &state, &[]), None, &["plugin `puppet-2`", "`BOYD`"]);
}

#[test]
fn distinct_keys_are_never_merged() {
    fails(start(&[plugin("config.columns = 'ID'")]), None, &["key column ID equal"]);
    fails(start(&[plugin("config.remove = 'ID'")]), None, &["dropping the key column ID"]);
    fails(start(&[on_note(""), plugin("config.key = 'NOTE'")]), None, &["key column NOTE equal"]);
    start(&[hashing_the_key("k", "")]).unwrap();
    assert_eq!(start(&[plugin("config = { remove = 'ID', key = 'NOTE' }")]).unwrap().plan(&notes()).unwrap().key, [0]);

    let rekeyed = altered(&notes(), |table| table.key = vec![1]);
    fails(start(&[on_note("")]).unwrap().plan(&rekeyed), Some(7003), &["key column NOTE equal"]);
}

#[test]
fn a_lob_cannot_be_hidden_once_it_is_stored() {
    let folder = tempfile::tempdir().unwrap();
    let storing = |config: &str| plugin(&format!("name = 'offload'\n{config}\ngrants.store = {:?}", folder.path()));
    let hiding = plugin("config.remove = 'BODY'");
    for stores in ["config.lob_records = 'BODY'", "config = { read = 'BODY', columns = 'NOTE' }"] {
        fails(start(&[storing(stores), hiding.clone()]), None, &["BODY, which plugin `offload` may already have"]);
    }
    start(&[plugin("config.lobs = 'BODY'"), storing("config.lob_records = 'BODY'")]).unwrap();
}

#[test]
fn columns_limits_what_a_plugin_reads() {
    fails(start(&[on_note("columns = ['ID']")]), Some(7007), &[r#"columns = ["ID", "NOTE"]"#]);
    fails(start(&[plugin("config.lobs = 'BODY'\ncolumns = []")]), Some(7007), &[r#"columns = ["BODY"]"#]);
    start(&[on_note("columns = ['no*']\nconfig.remove = 'BODY'")]).unwrap();
}

#[test]
fn a_rotated_key_needs_its_own_acknowledgement() {
    let state = state_after(&[hashing_the_key("first", "")], Batch::default());
    assert!(state.records.values().all(|record| !String::from_utf8_lossy(record).contains("first")));
    restart(&[hashing_the_key("first", ", read = 'NOTE'")], &notes(), &state, &[]).unwrap();

    let message = fails(restart(&[hashing_the_key("second", "")], &notes(), &state, &[]), Some(7009), &[]);
    restart(&[hashing_the_key("second", "")], &notes(), &state, &[token_in(&message)]).unwrap();
    fails(restart(&[hashing_the_key("third", "")], &notes(), &state, &[token_in(&message)]), Some(7009), &[]);
}

#[test]
fn so_does_any_other_change_to_the_key() {
    let state = state_after(&[], Batch::default());
    for changed in [hashing_the_key("k", ""), plugin("config.key = 'NOTE'"), plugin("config.rename = 'ID'")] {
        fails(restart(&[changed], &notes(), &state, &[]), Some(7009), &["table: SHOP.NOTES"]);
    }
    restart(&[on_note("config.secret = 'not for the key'")], &notes(), &state, &[]).unwrap();
}

#[test]
fn a_plugin_that_has_dropped_or_routed_changes_cannot_change_unasked() {
    let changed = || [on_note("config.read = 'ID'")];
    restart(&changed(), &notes(), &state_after(&[on_note("")], inserts(&["a"])), &[]).unwrap();
    for (order, cause) in [("drop", "the filter `puppet` has changed"), ("to x", "its routes have changed")] {
        let state = state_after(&[on_note("")], inserts(&["a", order]));
        restart(&[on_note("")], &notes(), &state, &[]).unwrap().apply(inserts(&[order])).unwrap();
        fails(restart(&changed(), &notes(), &state, &[]), Some(7009), &[cause]);
    }
}

#[test]
fn a_changed_plugin_that_begins_to_drop_changes_stops_at_the_first() {
    let (state, changed) = (state_after(&[on_note("")], inserts(&["a"])), [on_note("config.read = 'ID'")]);
    let mut chain = restart(&changed, &notes(), &state, &[]).unwrap();
    let (sent, outcome) = chain.apply_until_fault(inserts(&["b", "drop", "c"]), None);
    let message = fails(outcome, Some(7009), &["has begun to drop changes"]);
    assert_eq!(show(&sent), ["c 1|B|-"]);

    let mut chain = restart(&changed, &notes(), &state, &[token_in(&message)]).unwrap();
    assert_eq!(show(&chain.apply(inserts(&["drop", "c"])).unwrap()), ["c 2|C|-"]);
}

#[test]
fn a_hidden_column_gets_no_new_way_out_unasked() {
    let state = state_after(&[on_note("")], Batch::default());
    let sending = on_note("grants.http = [{ url = 'http://127.0.0.1:1/secret-path' }]");
    let message =
        fails(restart(&[sending], &notes(), &state, &[]), Some(7008), &["to http://127.0.0.1:1, in the clear"]);
    assert!(!message.contains("secret-path"), "{message}");
    let copying = on_note("config.record = 'COPY'");
    fails(restart(&[copying], &notes(), &state, &[]), Some(7008), &["COPY.copy is new, and may be made from NOTE"]);
}

#[test]
fn a_key_that_the_sink_chooses_is_guarded_too() {
    let keyed_by_note = |lines: &str, state: &StoredState| {
        let options = ChainOptions { message_key: Arc::new(|_| vec![1]), ..options() };
        start_with(&[on_note(lines)], options, &notes(), state)
    };
    let mut state = StoredState::default();
    fails(keyed_by_note("", &state), None, &["key column NOTE equal"]);
    let hashing = |secret| format!("config.distinct = true\nconfig.secret = '{secret}'");
    let first = keyed_by_note(&hashing(1), &state).unwrap().apply(Batch::default()).unwrap();
    store(&mut state, first);
    fails(keyed_by_note(&hashing(2), &state), Some(7009), &[]);
}

#[test]
fn a_half_sent_transaction_is_finished_by_the_same_plugins_unless_told() {
    let state = state_after(&[on_note("")], half_sent(inserts(&["a"])));
    restart(&[on_note("limits.time = '1m'\non_error = 'skip'")], &notes(), &state, &[]).unwrap();
    let other = [on_note("config.remove = 'BODY'")];
    fails(restart(&other, &notes(), &state, &[]), Some(7010), &["--resume-under-new-plugins"]);
    start_with(&other, ChainOptions { resume_under_new_chain: true, ..options() }, &notes(), &state).unwrap();
}

fn reload(
    chain: &mut orefine_plugin::Chain,
    configs: &[orefine_plugin::PluginConfig],
    acknowledged: &[String],
) -> orefine_model::Result<()> {
    let candidate = chain.loader().load(configs, acknowledged)?;
    chain.offer(candidate, |_| Ok(()))
}

#[test]
fn a_reload_takes_over_at_a_transaction_boundary() {
    let mut chain = start(&[]).unwrap();
    let mut state = StoredState::default();
    store(&mut state, chain.apply(half_sent(inserts(&["a"]))).unwrap());
    reload(&mut chain, &[on_note("")], &[]).unwrap();
    assert_eq!(show(&chain.apply(inserts(&["b"])).unwrap()), ["c 1|b|-"]);

    let output = chain.apply(inserts(&["later 1"])).unwrap();
    assert_eq!((show(&output), output.new_tables.len()), (vec!["c 1|LATER 1|-".to_owned()], 1));
    store(&mut state, output);
    fails(restart(&[], &notes(), &state, &[]), Some(7008), &[]);
}

#[test]
fn a_reload_that_is_refused_leaves_the_old_plugins_running() {
    let mut chain = start(&[on_note("")]).unwrap();
    fails(reload(&mut chain, &[plugin("use = 'missing.wasm'")], &[]), None, &["missing.wasm"]);
    fails(reload(&mut chain, &[on_note("config.refuse = 'plan'")], &[]), Some(7003), &["told to"]);
    fails(reload(&mut chain, &[on_note("config.refuse = 'for now'")], &[]), Some(1021), &["not ready"]);
    fails(reload(&mut chain, &[], &[]), Some(7008), &[]);
    let rekeying = [on_note(""), hashing_the_key("k", "")];
    let message = fails(reload(&mut chain, &rekeying, &[]), Some(7009), &[]);
    assert_eq!(show(&chain.apply(inserts(&["a"])).unwrap()), ["c 1|A|-"]);

    reload(&mut chain, &rekeying, &[token_in(&message).to_owned()]).unwrap();
    let output = chain.apply(inserts(&["a"])).unwrap();
    assert_eq!(output.blocks[0].table.columns[0].data_type, orefine_model::DataType::TEXT);
}

#[test]
fn a_waiting_reload_is_checked_again_after_ddl() {
    let mut chain = start(&[plugin("config.columns = '{NOTE,REMARK}'")]).unwrap();
    chain.apply(half_sent(Batch::default())).unwrap();
    reload(&mut chain, &[on_note("")], &[]).unwrap();
    chain.apply(Batch { new_tables: vec![renamed()], ..Batch::default() }).unwrap();
    let output = chain.apply(batch([(renamed(), "c 1|a|-".into())])).unwrap();
    assert_eq!((show(&output), output.events.len()), (vec!["c 1|A|-".to_owned()], 1));
}
