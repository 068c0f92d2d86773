//! The settings of Debezium's Oracle connector.

use toml::Table;

use super::draft::{ConfigDraft, items, pipeline_name};
use super::tables::{self, Captured};
use super::transforms::{self, Deletes};
use super::{columns, expression, globs, login, snapshot};

/// Each with the key in `[sink.debezium]` and the values of both. The first value is the default.
const HANDLING_MODES: [(&str, &str, &[&str]); 4] = [
    ("decimal.handling.mode", "decimal_handling", &["precise", "double", "string"]),
    ("time.precision.mode", "time_precision", &["adaptive", "connect", "isostring", "microseconds", "nanoseconds"]),
    ("binary.handling.mode", "binary_handling", &["bytes", "base64", "base64-url-safe", "hex"]),
    ("interval.handling.mode", "interval_handling", &["numeric", "string"]),
];

pub fn carry(draft: &mut ConfigDraft) {
    let name = draft.take_first(&["topic.prefix", "database.server.name", "name"]);
    let name = draft.text_or_variable(name.or(Some("oracle".into())).map(|name| pipeline_name(&name)), "PIPELINE_NAME");
    draft.set("name", name.as_str());
    let captured = tables::carry(draft);
    database(draft);
    snapshot::carry(draft, &captured);

    let delimiter = draft.take_as("topic.delimiter", |text| [".", "_", "-"].into_iter().find(|&legal| legal == text));
    let topic = ["{name}", "{schema}", "{table}"].join(delimiter.unwrap_or("."));
    let unwrapped = transforms::carry(draft, &name, topic, &captured.tables);
    operations(draft, unwrapped);
    columns::carry(draft, &captured);
    if unwrapped.is_some() {
        flat_records(draft);
    } else {
        envelopes(draft);
    }
    let placeholder = draft.take_as("unavailable.value.placeholder", |text| {
        (!text.starts_with("hex:") && !text.contains("${")).then(|| text.to_owned())
    });
    let usual = unwrapped.map(|_| "__debezium_unavailable_value".to_owned());
    draft.set_some("sink.unavailable_value", placeholder.or(usual));
    keys(draft, &captured);
    without_counterpart(draft);
}

fn database(draft: &mut ConfigDraft) {
    let (host, port, service) =
        (draft.take("database.hostname"), draft.take("database.port"), draft.take("database.dbname"));
    let direct =
        host.zip(service).map(|(host, service)| format!("{host}:{}/{service}", port.as_deref().unwrap_or("1521")));
    login::connect(draft, "database.url", direct, "source.oracle", "ORACLE_CONNECT");
    let user = draft.take("database.user");
    draft.take("database.password");
    login::user(draft, user, "source.oracle");

    let lobs = draft.take_flag("lob.enabled").unwrap_or(false);
    draft.set("source.oracle.lobs", lobs);
    let archived_only = draft.take_flag("log.mining.archive.log.only.mode");
    draft.set_some("source.oracle.archived_only", archived_only);
    let users = draft.take_as("log.mining.username.exclude.list", |users| {
        (!users.contains(['"', '\'', '{'])).then(|| items(users).map(str::to_owned).collect::<Vec<_>>())
    });
    draft.set_some("source.oracle.exclude_users", users);

    for alias in items(&draft.take("post.processors").unwrap_or_default()) {
        let key = format!("post.processors.{alias}");
        let settings = [draft.take_all(&format!("{key}.")), draft.take_all(&format!("{alias}."))].concat();
        if settings.iter().any(|(name, class)| name == "type" && class.ends_with(".ReselectColumnsPostProcessor")) {
            draft.set("source.oracle.reselect", true);
            draft.remark(&key, "carried as `reselect`, which reads every captured value that redo lacks");
        } else {
            draft.block(&key, "Java classes do not run here; use a plugin");
        }
    }
}

fn operations(draft: &mut ConfigDraft, unwrapped: Option<Deletes>) {
    const KEY: &str = "skipped.operations";
    let skipped = draft.take_as(KEY, |list| {
        let letters: Vec<_> = items(list).map(str::to_lowercase).collect();
        letters.iter().all(|letter| ["c", "u", "d", "t", "none"].contains(&letter.as_str())).then_some(letters)
    });
    let mut skipped = skipped.unwrap_or_else(|| vec!["t".to_owned()]);
    if unwrapped == Some(Deletes::Dropped) {
        skipped.push("d".into());
    }
    let is_sent = |letter: &str| !skipped.iter().any(|other| other == letter);
    if is_sent("t") && unwrapped.is_none() {
        draft.set("sink.debezium.truncates", true);
    } else {
        draft.ignore_bulk_changes(KEY);
    }
    let kinds = [("c", "insert"), ("u", "update"), ("d", "delete")];
    let sent: Vec<_> = kinds.iter().filter(|(letter, _)| is_sent(letter)).map(|&(_, kind)| kind).collect();
    if sent.len() < kinds.len() {
        let operations = [sent, vec!["truncate", "read"]].concat();
        draft.add_plugin("filter", None, Table::from_iter([("operations".into(), operations.into())]));
    }
}

fn envelopes(draft: &mut ConfigDraft) {
    draft.set("sink.format", "debezium");
    for (key, ours, values) in HANDLING_MODES {
        let mode = take_choice(draft, key, values);
        draft.set_some(&format!("sink.debezium.{ours}"), mode);
    }
    for key in ["schema.name.adjustment.mode", "field.name.adjustment.mode"] {
        // Avro takes no name that `none` and `avro` treat differently.
        let mode = take_choice(draft, key, &["none", "avro", "avro_unicode"]).filter(|&mode| mode != "none");
        draft.set_some("sink.debezium.name_adjustment", mode);
    }
    for (key, ours) in [("tombstones.on.delete", "tombstones"), ("provide.transaction.metadata", "transactions")] {
        let flag = draft.take_flag(key);
        draft.set_some(&format!("sink.debezium.{ours}"), flag);
    }
    let heartbeat = draft.take_number("heartbeat.interval.ms").filter(|&millis| millis > 0);
    draft.set_some("sink.debezium.heartbeat", heartbeat.map(|millis| format!("{millis}ms")));
}

/// What stands for `ExtractNewRecordState`.
fn flat_records(draft: &mut ConfigDraft) {
    draft.set("sink.format", "flat");
    draft.set("sink.flat.types", "lossless");
    draft.set("sink.keyless", "null");
    for (key, _, values) in HANDLING_MODES {
        if take_choice(draft, key, values).is_some_and(|mode| mode != values[0]) {
            draft.block(key, "the `flat` format has types of its own; give the ones you need in [[sink.override]]");
        }
    }
}

fn take_choice(draft: &mut ConfigDraft, key: &str, values: &[&'static str]) -> Option<&'static str> {
    draft.take_as(key, |text| values.iter().copied().find(|value| value.eq_ignore_ascii_case(text)))
}

/// `OWNER.TABLE:COLUMN,COLUMN;…`.
fn keys(draft: &mut ConfigDraft, captured: &Captured) {
    const KEY: &str = "message.key.columns";
    let entry = |entry: &str| {
        let (tables, columns) = entry.rsplit_once(':')?;
        let is_plain =
            |column: &str| column.chars().all(|character| character.is_alphanumeric() || "_# ".contains(character));
        let columns: Vec<String> =
            items(columns).map(|column| is_plain(column).then(|| column.to_uppercase())).collect::<Option<_>>()?;
        let mut globs = Vec::new();
        for expression in expression::parse_list(tables)? {
            let qualified = expression.globs::<3>().into_iter().filter(|[name, ..]| captured.is_database(name));
            globs.extend(tables::table_globs::<2>(&expression).unwrap_or_default());
            globs.extend(qualified.map(|[_, rest @ ..]| rest.into()));
        }
        (!globs.is_empty() && !columns.is_empty()).then(|| (vec![globs::any_table_of(&globs)], columns))
    };
    for text in draft.take(KEY).unwrap_or_default().split(';').filter(|text| !text.trim().is_empty()) {
        match entry(text) {
            Some((tables, columns)) => draft.push("sink.key", [("tables", tables.into()), ("columns", columns.into())]),
            None => draft.block(KEY, "an entry does not list plain column names; write it as [[sink.key]]"),
        }
    }
}

fn without_counterpart(draft: &mut ConfigDraft) {
    let by_user = "only `exclude_users` exists, so transactions that it left out would be sent";
    for (key, default, remark) in [
        ("log.mining.username.include.list", "", by_user),
        ("log.mining.clientid.include.list", "", by_user),
        ("log.mining.clientid.exclude.list", "", by_user),
        ("skip.messages.without.change", "false", "an update is sent even if no column that goes out has changed"),
        ("converters", "", "Java classes do not run here; give the types in [[sink.override]]"),
        ("legacy.decimal.handling.strategy", "false", "`decimal_handling` applies to integers too"),
        ("topic.naming.strategy", "io.debezium.schema.SchemaTopicNamingStrategy", "set `topic` in [sink]"),
    ] {
        draft.block_unless(key, default, remark);
    }
    draft.dismiss(&["log.mining.", "internal.log.mining."], "not needed: orefine sizes its own steps and buffers");
    draft.dismiss(&["rac.nodes"], "not needed: every redo thread is mined");
    draft.dismiss(&["signal."], "`orefine snapshot` asks for a snapshot");
    draft.dismiss(&["include.schema."], "DDL is announced on NAME.__ops, without its text");
}
