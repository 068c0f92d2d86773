//! The settings of oracdc's source connectors.

use toml::Table;

use super::draft::{ConfigDraft, items, pipeline_name};
use super::globs::{self, TableGlob};
use super::{login, transforms};

pub fn carry(draft: &mut ConfigDraft) {
    let name = draft.take("name").map_or("oracle".to_owned(), |name| pipeline_name(&name));
    let name = draft.text_or_variable(Some(name), "PIPELINE_NAME");
    draft.set("name", name.as_str());
    let mut list = |key| draft.take_as(key, |list| items(list).map(table_glob).collect::<Option<Vec<_>>>());
    let (included, excluded) = (list("a2.include").unwrap_or_else(|| vec![TableGlob::all()]), list("a2.exclude"));
    let patterns = |globs: &[TableGlob]| globs.chunks(1).map(globs::any_table_of).collect::<Vec<_>>();
    draft.set("source.tables", patterns(&included));
    draft.set_some("source.exclude", excluded.as_deref().map(patterns));
    // oracdc's query for an exclusion of OWNER.TABLE also asks for that owner.
    let mut of_one_owner = excluded.iter().flatten().filter(|glob| glob.owner != "*" && glob.table != "*");
    if of_one_owner.any(|glob| included.iter().any(|other| !globs::covers(&glob.owner, &other.owner))) {
        draft.block("a2.exclude", "oracdc may have left out every other owner too; check `tables` in [source]");
    }
    draft.ignore_bulk_changes("connector.class");
    database(draft);
    mining(draft);
    let topic = records(draft);
    if transforms::carry(draft, &name, topic, &included).is_some() {
        draft.block("transforms", "oracdc's records are unwrapped; choose `format` in [sink]");
    }
    pseudocolumns(draft);
    draft.take_all("a2.number.map.").into_iter().for_each(|(column, target)| number_type(draft, &column, &target));
    without_counterpart(draft);
}

/// `[OWNER.]TABLE`, `OWNER.*`, or an owner and a pattern for LIKE that ends in `%`. Elsewhere oracdc has no wildcards.
fn table_glob(name: &str) -> Option<TableGlob> {
    let name = name.replace('"', "");
    let plain = |name: &str, unfit: &[char]| {
        (!name.is_empty() && !name.contains(['.', '*', '\'', '{']) && !name.contains(unfit))
            .then(|| globs::escaped(name))
    };
    let globs = match name.split_once('.').map(|(owner, table)| (plain(owner.trim(), &['%']), table.trim())) {
        None => ["*".to_owned(), plain(&name, &['%'])?],
        Some((owner, "*")) => [owner?, "*".to_owned()],
        Some((owner, like)) if like.ends_with('%') => [owner?, plain(like, &[])?.replace('%', "*").replace('_', "?")],
        Some((owner, table)) => [owner?, plain(table, &['%'])?],
    };
    Some(globs.into())
}

fn database(draft: &mut ConfigDraft) {
    let is_standby = draft.take_flag("a2.standby.activate") == Some(true);
    let is_downstream = draft.take_flag("a2.distributed.activate") == Some(true);
    let primary = if is_standby || is_downstream { "source.oracle.primary" } else { "source.oracle" };
    if is_standby {
        connect(draft, "a2.standby", "source.oracle", "ORACLE_MINING_CONNECT");
        draft.set("source.oracle.sysdba", true);
    } else if is_downstream {
        connect(draft, "a2.distributed", "source.oracle", "ORACLE_MINING_CONNECT");
        let folder = draft.variable("ORACLE_LOG_DIR");
        draft.set("source.oracle.log_dir", folder);
    }
    connect(draft, "a2", primary, "ORACLE_CONNECT");
    if let Some(user) = draft.take("a2.jdbc.username") {
        login::user(draft, Some(user), primary);
    }
    draft.take("a2.jdbc.password");
    let wallets = ["a2.wallet.location", "a2.standby.wallet.location", "a2.distributed.wallet.location"];
    draft.dismiss(&wallets, "name the wallet in sqlnet.ora, and that file's folder as `tns_admin` in [source.oracle]");
}

/// Before version 1.1, a TNS name and its folder could stand in place of the URL.
fn connect(draft: &mut ConfigDraft, prefix: &str, table: &str, variable: &str) {
    let (alias, folder) = (draft.take(&format!("{prefix}.tns.alias")), draft.take(&format!("{prefix}.tns.admin")));
    login::tns_admin(draft, folder);
    login::connect(draft, &format!("{prefix}.jdbc.url"), alias, table, variable);
}

/// Fields that say who made a change, and when.
fn pseudocolumns(draft: &mut ConfigDraft) {
    let mut fields = Table::new();
    for (rest, field) in draft.take_all("a2.pseudocolumn.") {
        let key = format!("a2.pseudocolumn.{rest}");
        let fact = match rest.as_str() {
            "ora_rowscn" => "scn",
            "ora_commitscn" => "commit_scn",
            "ora_rowts" => "time",
            "ora_operation" => "operation",
            "ora_xid" => "transaction",
            "ora_username" => "user",
            _ => {
                draft.block(&key, "this field is not sent");
                continue;
            }
        };
        fields.insert(field, fact.into());
        draft.remark(&key, "carried as `metadata` of the `columns` plugin, which has types and texts of its own");
    }
    if !fields.is_empty() {
        draft.add_plugin("columns", None, Table::from_iter([("metadata".into(), fields.into())]));
    }
}

fn without_counterpart(draft: &mut ConfigDraft) {
    for (key, default, remark) in [
        (
            "a2.lob.transformation.class",
            ".OraCdcDefaultLobTransformationsImpl",
            "Java classes do not run here; use `lob-offload` or a plugin of your own, or LOBs are sent as they are",
        ),
        ("a2.topic.mapper", ".OraCdcDefaultTopicNameMapper", "set `topic` in [sink], or use the `route` plugin"),
    ] {
        if draft.take(key).is_some_and(|class| !class.ends_with(default)) {
            draft.block(key, remark);
        }
    }
    draft.block_unless("a2.key.override", "", "give the key's columns in [[sink.key]]");
    draft.block_unless(
        "a2.pk.type",
        "well_defined",
        "give the key of each table without a primary key in [[sink.key]]",
    );
    draft.block_unless("a2.process.all.update.statements", "true", "an update is sent even if it changes nothing");
    draft.dismiss(&["a2.first.change"], "give --offsets to start where the connector stopped, not where it began");
    draft.dismiss(&["a2.topic.partition"], "records go to the partition of their key's hash");
    draft.dismiss(&["a2.use.rac"], "not needed: every redo thread is mined");
    draft.dismiss(&["a2.distributed.target.", "a2.archived.log.catalog"], "`orefine ship` moves the logs");
}

fn mining(draft: &mut ConfigDraft) {
    let lobs = draft.take_flag("a2.process.lobs").unwrap_or(false);
    draft.set("source.oracle.lobs", lobs);
    let is_online = draft.take_flag("a2.process.online.redo.logs").unwrap_or(false);
    draft.set("source.oracle.archived_only", !is_online);
    draft.set("source.snapshot.mode", "never");
    draft.choose("a2.initial.load", "source.snapshot.mode", &[("execute", "initial"), ("ignore", "never")]);
}

/// Returns the template of the topics.
fn records(draft: &mut ConfigDraft) -> String {
    let schema = draft.take("a2.schema.type").unwrap_or_default().to_lowercase();
    if schema == "debezium" {
        draft.set("sink.format", "debezium");
        draft.remark(
            "a2.schema.type",
            "records are Debezium's own, with a topic for each table and another `source` block",
        );
        return "{name}.{schema}.{table}".to_owned();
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
    let prefix = draft.take_as("a2.topic.prefix", |prefix| (!prefix.contains("${")).then(|| pipeline_name(prefix)));
    let topic: Vec<&str> = prefix.as_deref().into_iter().chain(parts.unwrap_or(&["{table}"]).iter().copied()).collect();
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
    topic.join(delimiter.unwrap_or("_"))
}

fn number_type(draft: &mut ConfigDraft, column: &str, target: &str) {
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
    // The name may begin with a PDB's.
    let is_plain = |(table, _): &(&str, &str)| table.split('.').all(|name| !name.is_empty() && globs::is_literal(name));
    match (column.rsplit_once('.').filter(is_plain), ours) {
        (Some((table, name)), Some(ours)) => draft.push(
            "sink.override",
            [
                ("tables", vec![table].into()),
                ("columns", vec![name.replace('%', "*")].into()),
                ("source", "NUMBER*".into()),
                ("type", ours.into()),
            ],
        ),
        _ => draft.block(&format!("a2.number.map.{column}"), "it cannot be read; write it as [[sink.override]]"),
    }
}
