//! The settings of oracdc's source connectors.

use super::draft::{Draft, connect_string, items, pipeline_name};

pub fn carry(draft: &mut Draft) {
    let name = draft.take("name");
    draft.set("name", pipeline_name(name.as_deref().unwrap_or("oracle")));
    let tables = |list: String| items(&list).map(table_glob).collect::<Vec<_>>();
    let (included, excluded) = (draft.take("a2.include").map(tables), draft.take("a2.exclude").map(tables));
    draft.set("source.tables", included.unwrap_or_else(|| vec!["*.*".into()]));
    draft.set_some("source.exclude", excluded);
    database(draft);
    mining(draft);
    records(draft);
    draft.take_all("a2.number.map.").into_iter().for_each(|(column, target)| number_type(draft, &column, &target));
    if draft.take("a2.lob.transformation.class").is_some() {
        let remark =
            "Java classes do not run here; use `lob-offload` or a plugin of your own, or LOBs are sent as they are";
        draft.block("a2.lob.transformation.class", remark);
    }
    draft.dismiss(&["a2.first.change"], "set `start_scn` to where the connector stopped, not to where it began");
    draft.dismiss(&["a2.key.override"], "give the key's columns in [[sink.key]]");
    draft.dismiss(&["a2.pseudocolumn."], "add the field with a plugin, or see `full_rows` in [sink.flat]");
    draft.dismiss(&["a2.topic.partition"], "records go to the partition of their key's hash");
    draft.dismiss(&["a2.use.rac"], "not needed: every redo thread is mined");
    draft.dismiss(&["a2.distributed.target."], "`orefine ship` moves the logs");
}

/// `[OWNER.]TABLE`, where `%` is a wildcard as `*` is.
fn table_glob(name: &str) -> String {
    let glob = name.replace('%', "*").replace('"', "");
    if glob.contains('.') { glob } else { format!("*.{glob}") }
}

fn database(draft: &mut Draft) {
    let is_standby = draft.take_flag("a2.standby.activate") == Some(true);
    let is_downstream = draft.take_flag("a2.distributed.activate") == Some(true);
    let primary = if is_standby || is_downstream { "source.oracle.primary" } else { "source.oracle" };
    if is_standby || is_downstream {
        let kind = if is_standby { "standby" } else { "distributed" };
        connect(draft, &format!("a2.{kind}.jdbc.url"), "source.oracle", "ORACLE_MINING_CONNECT");
    }
    if is_standby {
        draft.set("source.oracle.sysdba", true);
    } else if is_downstream {
        let folder = draft.variable("ORACLE_LOG_DIR");
        draft.set("source.oracle.log_dir", folder);
    }
    connect(draft, "a2.jdbc.url", primary, "ORACLE_CONNECT");
    if let Some(user) = draft.take("a2.jdbc.username") {
        let (user, password) = (draft.text_or_variable(Some(user), "ORACLE_USER"), draft.variable("ORACLE_PASSWORD"));
        draft.set(&format!("{primary}.user"), user);
        draft.set(&format!("{primary}.password"), password);
    }
    draft.take("a2.jdbc.password");
    let wallets = ["a2.wallet.location", "a2.standby.wallet.location", "a2.distributed.wallet.location"];
    draft.dismiss(&wallets, "name the wallet in sqlnet.ora, and that file's folder as `tns_admin` in [source.oracle]");
}

fn connect(draft: &mut Draft, key: &str, table: &str, variable: &str) {
    let address = draft.take(key).map(|url| connect_string(&url));
    let address = draft.text_or_variable(address, variable);
    draft.set(&format!("{table}.connect"), address);
}

fn mining(draft: &mut Draft) {
    let lobs = draft.take_flag("a2.process.lobs").unwrap_or(false);
    draft.set("source.oracle.lobs", lobs);
    let is_online = draft.take_flag("a2.process.online.redo.logs").unwrap_or(false);
    draft.set("source.oracle.archived_only", !is_online);
    draft.set("source.snapshot.mode", "never");
    draft.choose("a2.initial.load", "source.snapshot.mode", &[("execute", "initial"), ("ignore", "never")]);
}

fn records(draft: &mut Draft) {
    let schema = draft.take("a2.schema.type").unwrap_or_default().to_lowercase();
    if schema == "debezium" {
        draft.set("sink.format", "debezium");
        return draft.remark(
            "a2.schema.type",
            "records are Debezium's own, with a topic for each table and another `source` block",
        );
    }
    draft.set("sink.format", "flat");
    let delimiter =
        draft.take_as("a2.topic.name.delimiter", |text| ["_", "-", "."].into_iter().find(|&legal| legal == text));
    let parts = draft.take_as("a2.topic.name.style", |style| match style.to_uppercase().as_str() {
        "TABLE" => Some(&["{table}"][..]),
        "SCHEMA_TABLE" => Some(&["{schema}", "{table}"][..]),
        "PDB_SCHEMA_TABLE" => Some(&["{database}", "{schema}", "{table}"][..]),
        _ => None,
    });
    let prefix = draft.take("a2.topic.prefix").map(|prefix| pipeline_name(&prefix));
    let topic: Vec<&str> = prefix.as_deref().into_iter().chain(parts.unwrap_or(&["{table}"]).iter().copied()).collect();
    draft.set("sink.topic", topic.join(delimiter.unwrap_or("_")));
    if draft.take_flag("a2.use.rowid.as.key") == Some(false) {
        draft.set("sink.keyless", "unique");
    }
    if draft.take_flag("a2.use.all.columns.on.delete") == Some(true) || schema == "single" {
        draft.set("sink.flat.full_rows", true);
        let key = if schema == "single" { "a2.schema.type" } else { "a2.use.all.columns.on.delete" };
        draft.remark(key, "carried as `full_rows`, which puts the key, `__op` and `__position` in every value");
    }
    if draft.take_flag("a2.oracdc.schemas") == Some(true) {
        draft.set("sink.flat.types", "lossless");
        draft.remark("a2.oracdc.schemas", "carried as lossless types, which are not oracdc's own");
    }
}

fn number_type(draft: &mut Draft, column: &str, target: &str) {
    let target = target.to_lowercase().replace(' ', "");
    let ours = match target.as_str() {
        "bool" | "boolean" => Some("boolean".to_owned()),
        "byte" | "tinyint" => Some("int8".to_owned()),
        "short" | "smallint" => Some("int16".to_owned()),
        "int" | "integer" => Some("int32".to_owned()),
        "long" | "bigint" => Some("int64".to_owned()),
        "float" | "double" => Some(target.clone()),
        other => other.strip_prefix("decimal(").or(other.strip_prefix("numeric(")).and_then(|figures| {
            let (precision, scale) = figures.strip_suffix(')')?.split_once(',')?;
            Some(format!("decimal({},{})", precision.parse::<u8>().unwrap_or(38), scale.parse::<u8>().ok()?))
        }),
    };
    match (column.rsplit_once('.'), ours) {
        (Some((table, name)), Some(ours)) => draft.push(
            "sink.override",
            [
                ("tables", vec![table_glob(table)].into()),
                ("columns", vec![name.replace('%', "*")].into()),
                ("source", "NUMBER*".into()),
                ("type", ours.into()),
            ],
        ),
        _ => draft.remark(&format!("a2.number.map.{column}"), "it cannot be read; write it as [[sink.override]]"),
    }
}
