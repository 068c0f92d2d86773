//! The settings of Debezium's Oracle connector.

use super::draft::{Draft, connect_string, items, pipeline_name};
use super::{columns, glob};

pub fn carry(draft: &mut Draft) {
    let name = draft.take_first(&["topic.prefix", "database.server.name", "name"]);
    draft.set("name", pipeline_name(name.as_deref().unwrap_or("oracle")));
    let captured = tables(draft);
    database(draft);
    columns::carry(draft, &captured);
    records(draft);
    keys(draft);
    draft.dismiss(&["log.mining.", "internal.log.mining."], "not needed: orefine sizes its own steps and buffers");
    draft.dismiss(&["signal."], "`orefine snapshot` asks for a snapshot");
    draft.dismiss(
        &["snapshot.select.statement.overrides"],
        "give the condition as `where` in [[source.snapshot.table]]",
    );
    draft.dismiss(&["converters"], "give the types in [[sink.override]]");
}

/// Returns the globs of the captured tables, without their PDB.
fn tables(draft: &mut Draft) -> Vec<String> {
    let mut list = |keys: [&str; 2], suffix: &str| {
        let globs = glob::globs(&draft.take_first(&keys)?);
        if globs.is_none() {
            draft.block(keys[0], "its expressions cannot be written as globs; write them in [source] yourself");
        }
        globs.map(|globs| globs.into_iter().map(|glob| glob + suffix).collect::<Vec<_>>())
    };
    let (tables, schemas) =
        (list(["table.include.list", "table.whitelist"], ""), list(["schema.include.list", "schema.whitelist"], ".*"));
    let excluded =
        [list(["table.exclude.list", "table.blacklist"], ""), list(["schema.exclude.list", "schema.blacklist"], ".*")];
    if let (Some(tables), Some(schemas)) = (&tables, &schemas) {
        let is_within = |table: &String| {
            let owner = table.split_once('.').map(|(owner, _)| format!("{owner}.*"));
            schemas.iter().any(|schema| owner.as_ref().is_some_and(|owner| owner.eq_ignore_ascii_case(schema)))
        };
        if !tables.iter().all(is_within) {
            draft.block("schema.include.list", "`source.tables` has only the table list; narrow it to these schemas");
        }
    }
    let captured = tables.or(schemas).unwrap_or_else(|| vec!["*.*".into()]);
    let container = draft.take("database.pdb.name");
    let qualified: Vec<String> = captured.iter().map(|glob| in_container(draft, container.as_deref(), glob)).collect();
    draft.set("source.tables", qualified);
    let excluded: Vec<String> = excluded.into_iter().flatten().flatten().collect();
    draft.set_some("source.exclude", (!excluded.is_empty()).then_some(excluded));
    captured
}

/// A glob names a PDB only if it has all three parts.
fn in_container(draft: &mut Draft, container: Option<&str>, glob: &str) -> String {
    let Some(container) = container else { return glob.to_owned() };
    let container = draft.text_or_variable(Some(container.to_owned()), "ORACLE_PDB");
    match (glob.matches('.').count(), glob.split_once('*')) {
        (0, Some((start, end))) if start.is_empty() || end.is_empty() => format!("{container}.{start}*.*{end}"),
        (1, _) => format!("{container}.{glob}"),
        (2, _) => glob.to_owned(),
        _ => {
            draft.block(
                "database.pdb.name",
                "write each of `source.tables` as PDB.OWNER.TABLE, or it holds for every PDB",
            );
            glob.to_owned()
        }
    }
}

fn database(draft: &mut Draft) {
    let (host, port, service) =
        (draft.take("database.hostname"), draft.take("database.port"), draft.take("database.dbname"));
    let direct =
        host.zip(service).map(|(host, service)| format!("{host}:{}/{service}", port.as_deref().unwrap_or("1521")));
    let connect = draft.take("database.url").map(|url| connect_string(&url)).or(direct);
    let connect = draft.text_or_variable(connect, "ORACLE_CONNECT");
    draft.set("source.oracle.connect", connect);
    let user = draft.take("database.user");
    let user = draft.text_or_variable(user, "ORACLE_USER");
    draft.set("source.oracle.user", user);
    draft.take("database.password");
    let password = draft.variable("ORACLE_PASSWORD");
    draft.set("source.oracle.password", password);

    let lobs = draft.take_flag("lob.enabled").unwrap_or(false);
    draft.set("source.oracle.lobs", lobs);
    let archived_only = draft.take_flag("log.mining.archive.log.only.mode");
    draft.set_some("source.oracle.archived_only", archived_only);
    let users = draft.take("log.mining.username.exclude.list");
    draft.set_some("source.oracle.exclude_users", users.as_deref().map(|users| items(users).collect::<Vec<_>>()));
    for key in
        ["log.mining.username.include.list", "log.mining.clientid.include.list", "log.mining.clientid.exclude.list"]
    {
        if draft.take(key).is_some() {
            draft.block(key, "only `exclude_users` exists, so transactions that it left out would be sent");
        }
    }
    let modes = [("initial", "initial"), ("initial_only", "only"), ("no_data", "never"), ("schema_only", "never")];
    draft.choose("snapshot.mode", "source.snapshot.mode", &modes);
    let connections = draft.take_as("snapshot.max.threads", |count| count.parse::<std::num::NonZeroU8>().ok());
    draft.set_some("source.snapshot.connections", connections.map(|count| count.get()));
    draft.dismiss(&["post.processors"], "`reselect = true` in [source.oracle] reads the values that redo lacks");
}

fn records(draft: &mut Draft) {
    draft.set("sink.format", "debezium");
    let placeholder = draft.take_as("unavailable.value.placeholder", |text| {
        (!text.starts_with("hex:")).then(|| text.replace("${", "$${"))
    });
    draft.set_some("sink.unavailable_value", placeholder);
    let delimiter = draft.take_as("topic.delimiter", |text| [".", "_", "-"].into_iter().find(|&legal| legal == text));
    draft.set_some("sink.topic", delimiter.map(|delimiter| ["{name}", "{schema}", "{table}"].join(delimiter)));

    for (key, ours, values) in [
        ("decimal.handling.mode", "decimal_handling", &["precise", "double", "string"][..]),
        ("time.precision.mode", "time_precision", &["adaptive", "connect", "isostring", "microseconds", "nanoseconds"]),
        ("binary.handling.mode", "binary_handling", &["bytes", "base64", "base64-url-safe", "hex"]),
        ("interval.handling.mode", "interval_handling", &["numeric", "string"]),
        ("schema.name.adjustment.mode", "name_adjustment", &["avro", "avro_unicode"]),
        ("field.name.adjustment.mode", "name_adjustment", &["avro", "avro_unicode"]),
    ] {
        let choices: Vec<_> = values.iter().map(|&value| (value, value)).collect();
        draft.choose(key, &format!("sink.debezium.{ours}"), &choices);
    }
    for (key, ours) in [("tombstones.on.delete", "tombstones"), ("provide.transaction.metadata", "transactions")] {
        let flag = draft.take_flag(key);
        draft.set_some(&format!("sink.debezium.{ours}"), flag);
    }
    let heartbeat = draft.take_number("heartbeat.interval.ms").filter(|&millis| millis > 0);
    draft.set_some("sink.debezium.heartbeat", heartbeat.map(|millis| format!("{millis}ms")));
    if let Some(skipped) = draft.take("skipped.operations") {
        draft.set("sink.debezium.truncates", !items(&skipped).any(|operation| operation == "t"));
        if items(&skipped).any(|operation| !matches!(operation, "t" | "none")) {
            draft.block("skipped.operations", "leave out inserts, updates or deletes with a plugin");
        }
    }
}

/// `OWNER.TABLE:COLUMN,COLUMN;…`.
fn keys(draft: &mut Draft) {
    const KEY: &str = "message.key.columns";
    let entry = |entry: &str| {
        let (tables, columns) = entry.rsplit_once(':')?;
        let is_plain =
            |column: &str| column.chars().all(|character| character.is_alphanumeric() || "_$# ".contains(character));
        let columns: Vec<String> =
            items(columns).map(|column| is_plain(column).then(|| column.to_uppercase())).collect::<Option<_>>()?;
        Some((glob::globs(tables)?, columns))
    };
    for text in draft.take(KEY).unwrap_or_default().split(';').filter(|text| !text.trim().is_empty()) {
        match entry(text) {
            Some((tables, columns)) => draft.push("sink.key", [("tables", tables.into()), ("columns", columns.into())]),
            None => draft.remark(KEY, "an entry does not list plain column names; write it as [[sink.key]]"),
        }
    }
}
