//! `orefine dead-letters`.

mod retry;

use orefine_model::settings::Pattern;
use orefine_model::{DataType, DroppedRows, Result, RowKey, Scn, TableName, Value};
use orefine_sink::StoredLetter;
use serde_json::{Map, Value as Json, json};

use super::replay::text::scalar;
use crate::config::{Config, ConfigFile};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The tables, as globs over [PDB.]OWNER.TABLE; all by default
    #[arg(value_name = "TABLE", value_parser = Pattern::new)]
    tables: Vec<Pattern>,
    /// Leave out the changes that committed before this SCN
    #[arg(long, value_name = "SCN", default_value_t = 0)]
    from_scn: u64,
    /// Have the running pipeline send those rows as they are now, and delete those that are gone
    #[arg(long)]
    retry: bool,
    #[command(flatten)]
    config: ConfigFile,
}

struct Letter {
    fields: Map<String, Json>,
    /// `None` if it was written with no `state_key`, or under one that the config no longer has.
    rows: Option<DroppedRows>,
}

pub fn run(args: Args) -> Result<()> {
    let config = args.config.load()?;
    if args.retry {
        return retry::run(&config, &args);
    }
    let mut keyless = 0;
    read(&config, &args, |Letter { mut fields, rows }| {
        keyless += usize::from(rows.is_none());
        let keys = rows.map(|rows| rows.keys).unwrap_or_default();
        fields.insert("key".into(), keys.last().map_or(Json::Null, show));
        if let [old, _] = &keys[..] {
            fields.insert("old_key".into(), show(old));
        }
        output::print(Json::Object(fields))
    })?;
    if keyless > 0 {
        tracing::warn!("{keyless} of them were written with no `state_key` or with another, so they show no key");
    }
    Ok(())
}

/// Visits the dead letters that `args` select.
fn read(config: &Config, args: &Args, mut visit: impl FnMut(Letter) -> Result<()>) -> Result<()> {
    let seal = DroppedRows::seal_of(&config.state_keys);
    orefine_sink::read_dead_letters(config.sink()?, &config.sink_context(""), |StoredLetter { fields, sealed_key }| {
        let scn = |name: &str| fields.get(name).and_then(Json::as_u64).unwrap_or_default();
        let sealed = seal.as_ref().zip(sealed_key);
        let rows = sealed.and_then(|(seal, sealed)| DroppedRows::open(seal, Scn(scn("scn")), &sealed).ok());
        let table = rows.as_ref().map_or_else(|| table_of(&fields), |rows| rows.table.clone());
        let is_wanted = args.tables.is_empty() || args.tables.iter().any(|pattern| pattern.matches_table(&table));
        if is_wanted && scn("commit_scn") >= args.from_scn { visit(Letter { fields, rows }) } else { Ok(()) }
    })
}

fn table_of(fields: &Map<String, Json>) -> TableName {
    let mut parts = fields.get("table").and_then(Json::as_str).unwrap_or_default().rsplitn(3, '.').map(str::to_owned);
    let (table, owner) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    TableName { container: parts.next(), owner, table }
}

fn show(key: &RowKey) -> Json {
    let text = |value: Value<'_>| json!(scalar(&DataType::TEXT, value));
    match key {
        RowKey::Columns(parts) => parts.iter().map(|(name, value)| (name.clone(), text(value.as_value()))).collect(),
        RowKey::RowId(row_id) => json!({ "ROWID": row_id.to_string() }),
    }
}
