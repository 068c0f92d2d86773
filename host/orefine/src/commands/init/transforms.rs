//! Kafka Connect's transforms. Those that name topics or flatten records are carried, and any other may hide data.

use indexmap::IndexMap;

use super::draft::{ConfigDraft, items};
use super::globs::TableGlob;
use super::router;

const USUAL_TOPIC: &str = "{name}.{schema}.{table}";

/// What `ExtractNewRecordState` makes of deletes.
#[derive(Clone, Copy, PartialEq)]
pub enum Deletes {
    Dropped,
    Sent,
}

type TransformSettings = IndexMap<String, String>;

/// Sets `sink.topic`, which is `topic` before the transforms. It returns `Some` if records are flattened.
pub fn carry(draft: &mut ConfigDraft, name: &str, mut topic: String, tables: &[TableGlob]) -> Option<Deletes> {
    let mut unwrapped = None;
    for alias in items(&draft.take("transforms").unwrap_or_default()) {
        let key = format!("transforms.{alias}");
        let settings: TransformSettings = draft.take_all(&format!("{key}.")).into_iter().collect();
        let setting = |name: &str| settings.get(name).map_or("", String::as_str);
        let mut route = |draft: &mut ConfigDraft, regex: &str, replacement: &str| {
            match router::routed(&topic, name, tables, (setting(regex), setting(replacement))) {
                Some(routed) => {
                    draft.remark(&key, "carried as `topic` in [sink]; `orefine check` shows the records' names");
                    topic = routed;
                }
                None => draft.block(&key, "no `topic` in [sink] gives the same names; use the `route` plugin"),
            };
        };
        match setting("type") {
            _ if settings.contains_key("predicate") => {
                draft.block(&key, "it has a predicate; give a plugin that does the same its own `tables`");
            }
            "io.debezium.transforms.ExtractNewRecordState" => unwrapped = Some(unwrap(draft, &key, &settings)),
            "org.apache.kafka.connect.transforms.RegexRouter" => route(draft, "regex", "replacement"),
            "io.debezium.transforms.ByLogicalTableRouter" => {
                route(draft, "topic.regex", "topic.replacement");
                if !setting("key.enforce.uniqueness").eq_ignore_ascii_case("false") {
                    draft.block(&key, "it adds a field to each key; add it with `add` and `key` of `columns`");
                }
            }
            _ => draft.block(
                &key,
                "transforms do not run here; `orefine plugin list` shows plugins that mask, drop and filter",
            ),
        }
    }
    draft.set_some("sink.topic", Some(topic).filter(|topic| topic != USUAL_TOPIC));
    draft.dismiss(&["transforms.", "predicates"], "no transform that is in use has it");
    unwrapped
}

fn unwrap(draft: &mut ConfigDraft, key: &str, settings: &TransformSettings) -> Deletes {
    let setting = |name: &str| settings.get(name).map(|value| value.to_lowercase());
    draft.remark(key, "carried as the `flat` format, whose values leave out the key and have types of their own");
    for (name, remark) in [
        ("add.fields", "add them with `metadata` of the `columns` plugin"),
        ("add.headers", "only the header `op` is set; add others with the `route` plugin"),
        ("route.by.field", "use the `route` plugin"),
    ] {
        if settings.contains_key(name) {
            draft.block(&format!("{key}.{name}"), remark);
        }
    }
    // Debezium 3 has only the first of these settings, and sends tombstones unless that says otherwise.
    let keeps_tombstones = setting("drop.tombstones").map(|drops| drops == "false");
    let mode = setting("delete.tombstone.handling.mode").unwrap_or_else(|| {
        match (setting("delete.handling.mode"), keeps_tombstones) {
            (Some(mode), _) if mode != "drop" => mode,
            (_, Some(true)) | (None, None) => "tombstone".to_owned(),
            _ => "drop".to_owned(),
        }
    });
    match mode.as_str() {
        "drop" => return Deletes::Dropped,
        "tombstone" | "none" => {}
        _ => {
            draft.set("sink.flat.full_rows", true);
            draft.block(key, "no field `__deleted` is sent, so consumers must tell a deleted row by `__op`");
        }
    }
    Deletes::Sent
}
