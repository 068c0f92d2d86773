//! `orefine plugin inspect`.

use std::path::{Path, PathBuf};

use console::style;
use orefine_model::{Column, Error, Result, StoredState, Table};
use orefine_plugin::{Manifest, PluginFile};

use super::project::{self, COMPONENT};
use super::test::offline;
use crate::config::Config;
use crate::output::print;
use crate::pipeline::{Controls, Pipeline};

#[derive(clap::Args)]
pub struct Args {
    /// A bundled plugin's name, or a .wasm file [default: ./plugin.wasm]
    plugin: Option<String>,
    /// Inspect this config's plugins instead, and show its tables before and after them
    #[arg(short, long, value_name = "FILE", conflicts_with = "plugin")]
    config: Option<PathBuf>,
    /// Take the tables from this file of CREATE TABLE statements, rather than from the config's source
    #[arg(long, value_name = "FILE", requires = "config")]
    schema: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    let Some(config) = &args.config else {
        return print_manifest(&args.plugin.unwrap_or_else(|| format!("./{COMPONENT}")).into());
    };
    let config = Config::load(config)?;
    for plugin in &config.plugins {
        print_manifest(&plugin.file)?;
        print("")?;
    }
    match &args.schema {
        Some(schema) => print_tables(&config.with_capture(empty_capture(schema)?.path())),
        None => print_tables(&config),
    }
}

fn print_manifest(file: &PluginFile) -> Result<()> {
    let manifest = orefine_plugin::inspect(file)?;
    let interfaces = [(manifest.has_rows, "rows"), (manifest.has_lobs, "lobs")];
    let interfaces: Vec<_> = interfaces.into_iter().filter_map(|(has, name)| has.then_some(name)).collect();
    let requests = [("grants.store", &manifest.store_request), ("grants.http", &manifest.http_request)];
    let requests: Vec<_> =
        requests.into_iter().filter_map(|(grant, reason)| Some(format!("{grant} ({})", reason.as_ref()?))).collect();
    print(format_args!("{} {}: {}", style(&manifest.name).bold(), manifest.version, manifest.description))?;
    print_rows(&[
        ["contract".into(), format!("orefine:plugin@{}", manifest.contract)],
        ["interfaces".into(), interfaces.join(", ")],
        ["asks for".into(), if requests.is_empty() { "no rights".into() } else { requests.join(", ") }],
        ["deterministic".into(), if manifest.deterministic { "yes" } else { "not declared" }.into()],
        ["sha256".into(), manifest.sha256.clone()],
    ])?;
    if !manifest.settings.is_empty() {
        print("settings:")?;
    }
    print_settings(&manifest)
}

pub fn print_settings(manifest: &Manifest) -> Result<()> {
    let rows = manifest.settings.iter().map(|setting| {
        let need = if setting.required { "required" } else { "optional" };
        [setting.name.clone(), need.to_owned(), setting.description.clone()]
    });
    print_rows(&rows.collect::<Vec<_>>())
}

fn empty_capture(schema: &Path) -> Result<tempfile::TempDir> {
    let script = std::fs::read(schema)
        .map_err(|error| Error::usage(format!("cannot read the schema: {error}")).at(schema.display()))?;
    let capture = tempfile::tempdir().map_err(|error| project::file_failed("write", &std::env::temp_dir(), error))?;
    project::write(&capture.path().join("schema.sql"), script)?;
    project::write(&capture.path().join("redo.jsonl"), "")?;
    Ok(capture)
}

fn print_tables(config: &Config) -> Result<()> {
    let controls = Controls { is_preview: true, ..Controls::default() };
    controls.abort.request();
    let mut pipeline = Pipeline::open_with(config, &controls, |options| offline(options, Vec::new()))?;
    for before in pipeline.tables(&StoredState::default())? {
        let after = pipeline.chain.plan(&before)?;
        print(style(&before.name).bold())?;
        print_rows(&side_by_side(&before, &after))?;
        for output in pipeline.chain.outputs(&before)? {
            print(format_args!("{}, made from {}", style(&output.name).bold(), before.name))?;
            print_rows(&side_by_side(&Table { columns: Vec::new(), ..Table::clone(&output) }, &output))?;
        }
    }
    Ok(())
}

/// A row for each column, which its id follows through renames.
fn side_by_side(before: &Table, after: &Table) -> Vec<[String; 2]> {
    let added = after.columns.iter().filter(|new| before.columns.iter().all(|old| old.id != new.id));
    let describe = |table: &Table, wanted: &Column, absent: &str| {
        let Some(index) = table.columns.iter().position(|column| column.id == wanted.id) else {
            return absent.to_owned();
        };
        let column = &table.columns[index];
        let rule = match (table.key.contains(&index), column.nullable) {
            (true, _) => " KEY",
            (false, false) => " NOT NULL",
            (false, true) => "",
        };
        format!("{} {}{rule}", column.name, column.data_type)
    };
    let row = |column| [describe(before, column, "(added)"), describe(after, column, "(dropped)")];
    std::iter::once(["before".into(), "after".into()]).chain(before.columns.iter().chain(added).map(row)).collect()
}

fn print_rows<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) -> Result<()> {
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.iter().try_for_each(|row| {
        print(row.iter().zip(widths).map(|(text, width)| format!("  {text:width$}")).collect::<String>().trim_end())
    })
}
