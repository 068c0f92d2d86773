//! Captures: LogMiner rows in a folder, as `orefine capture` writes them or a DBA exports them.
//!
//! All leniency about missing columns and other people's file formats is here, so that the stages
//! after it see the same rows as from a database.

mod catalog;
mod cell;
mod clock;
mod codes;
mod delimited;
mod fields;
mod folder;
mod json;
mod lines;
mod names;
mod rows;
#[cfg(test)]
mod tests;
mod writer;

use std::path::{Path, PathBuf};

use orefine_model::{Database, DatabaseIdentity, Error, RedoRow, Result, StateRecord, Stop, StoredState};
use orefine_outlet::{Outlet, Run, Source};
use orefine_redo::{Assembler, Options};
use serde::{Deserialize, Serialize};

use catalog::CaptureCatalog;
use folder::Files;
use rows::Rows;
pub use rows::fuzz;
pub use writer::CaptureWriter;

/// How many rows pass between looks at the stop request.
const ROWS_A_ROUND: u64 = 1024;

pub struct CaptureSource {
    options: Options,
    script: String,
    script_path: PathBuf,
    catalog: CaptureCatalog,
    redo_path: PathBuf,
}

/// How much of the capture a run has read. Positions are line numbers, so they hold only while these rows stay as they are.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Extent {
    last_line: u64,
    checksum: u32,
}

impl Extent {
    const KEY: &str = "capture";
    const FORMAT: u32 = 1;

    fn add(&mut self, row: &RedoRow<'_>) {
        self.last_line = row.place.line().unwrap_or_default();
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum ^ row.scn.0 as u32);
        checksum.update(row.sql);
        self.checksum = checksum.finalize();
    }
}

impl CaptureSource {
    pub fn open(folder: &Path, options: Options) -> Result<Self> {
        let files = Files::find(folder)?;
        let script = lines::read_text(&files.schema)?;
        let catalog = files.catalog.as_deref().map(CaptureCatalog::read).transpose()?.unwrap_or_default();
        let identity = DatabaseIdentity { id: fingerprint(&script, &files.redo)?, incarnation: 0 };
        let database = Database { identity, name: catalog.database.clone(), rows_are_ordered: true };
        let options = Options { database, ..options };
        Ok(Self { options, script, script_path: files.schema, catalog, redo_path: files.redo })
    }

    fn check_rows_are_unchanged(&self, read_before: &Extent) -> Result<()> {
        let (mut rows, mut extent) = (Rows::open(&self.redo_path)?, Extent::default());
        while extent.last_line < read_before.last_line
            && let Some(row) = rows.next()?
        {
            extent.add(&row);
        }
        if extent == *read_before {
            return Ok(());
        }
        let cause = format!("lines 1 to {} are not the ones that an earlier run read", read_before.last_line);
        Err(Error::new(codes::OTHER_CAPTURE, cause)
            .at(self.redo_path.display())
            .with_remedy("only add rows to a capture; give another capture a pipeline name of its own"))
    }

    fn check_patterns_match(&self, assembly: &Assembler) -> Result<()> {
        let defined = assembly.tables();
        let names = || defined.iter().map(|table| &table.name).chain(self.catalog.objects.iter().map(|(_, name)| name));
        match self.options.tables.include.iter().find(|pattern| !names().any(|name| pattern.matches_table(name))) {
            Some(pattern) => {
                Err(Error::usage(format!("`{pattern}` in `source.tables` selects no table of the capture"))
                    .at(self.script_path.display())
                    .with_remedy("write it as OWNER.TABLE, with the names that this file has"))
            }
            None => Ok(()),
        }
    }
}

/// Stays the same when rows are added, and when a file is compressed or saved with other line ends.
fn fingerprint(script: &str, redo: &Path) -> Result<String> {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    script.split_whitespace().for_each(|word| digest.update(word.as_bytes()));
    if let Some(first) = Rows::open(redo)?.next()? {
        digest.update(format!("{} {} {}", first.scn, first.transaction.xid, first.operation).as_bytes());
    }
    Ok(format!("capture-{}", const_hex::encode(&digest.finish().as_ref()[..8])))
}

impl Source for CaptureSource {
    fn database_name(&self) -> &str {
        &self.options.database.name
    }

    fn start<'a>(&'a mut self, state: &'a StoredState, outlet: &mut Outlet) -> Result<Run<'a>> {
        let mut assembly = Assembler::new(self.options.clone(), state, outlet)?;
        assembly.set_character_sets(None, &self.catalog.character_sets)?;
        assembly.define_by_script(&self.script, &self.script_path.display().to_string())?;
        self.catalog.adopt_spellings(&assembly.tables());
        self.catalog.objects.iter().try_for_each(|(object, table)| assembly.map_object(*object, table))?;
        assembly.mark(outlet)?;
        Ok(Box::new(move |outlet, link| {
            let read = self.read(state, &mut assembly, outlet, &link.stop);
            read.and(assembly.settle(outlet))
        }))
    }
}

impl CaptureSource {
    /// Reads from the top each time. The assembler leaves out what was sent.
    fn read(&mut self, state: &StoredState, assembly: &mut Assembler, outlet: &mut Outlet, stop: &Stop) -> Result<()> {
        if !state.has_mark() {
            self.check_patterns_match(assembly)?;
        }
        let read_before: Extent = state.read(Extent::KEY, Extent::FORMAT)?.unwrap_or_default();
        self.check_rows_are_unchanged(&read_before)?;

        let (mut rows, mut extent, mut count) = (Rows::open(&self.redo_path)?, Extent::default(), 0);
        while let Some(row) = rows.next()? {
            extent.add(&row);
            assembly.row(&row, outlet).map_err(|error| in_file(error, &self.redo_path))?;
            count += 1;
            if count == ROWS_A_ROUND {
                self.options.metrics.source.rows.add(std::mem::take(&mut count));
                if stop.is_requested() {
                    break;
                }
            }
        }
        self.options.metrics.source.rows.add(count);
        if extent.last_line == 0 {
            tracing::warn!("{} has no rows", self.redo_path.display());
        }
        if extent.last_line > read_before.last_line {
            outlet.store(StateRecord::json(Extent::KEY, Extent::FORMAT, &extent));
        }
        if !stop.is_requested() {
            warn_of_open_transactions(assembly);
        }
        Ok(())
    }
}

/// A fault that a later stage reports through the assembly has no line of this file.
fn in_file(error: Error, path: &Path) -> Error {
    if error.place().is_some_and(|place| place.contains("line ")) { error.at(path.display()) } else { error }
}

fn warn_of_open_transactions(assembly: &Assembler) {
    let open = assembly.open_transactions();
    if let Some(first) = open.iter().map(|transaction| transaction.first_row).min() {
        tracing::warn!(
            "the capture has no COMMIT for {} of its transactions, the first at {first}, so their changes are left out; \
             an export must not filter COMMIT rows away",
            open.len()
        );
    }
}
