//! Captures: LogMiner rows in a folder, as `orefine capture` writes them or a DBA exports them.
//!
//! All leniency about missing columns and other people's file formats is here, so that the stages
//! after it see the same rows as from a database.

mod catalog;
mod cell;
mod clock;
mod codes;
mod delimited;
pub(crate) mod extent;
mod fields;
mod folder;
mod json;
mod later_names;
mod lines;
mod names;
mod repeats;
mod rows;
#[cfg(test)]
mod tests;
mod writer;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use orefine_model::{ColumnDefault, Database, DatabaseIdentity, Error, Result, Stop, StoredState, Table, operation};
use orefine_outlet::{Outlet, Run, Source};
use orefine_redo::{Assembler, Options};

use catalog::CaptureCatalog;
use extent::{CaptureExtent, Checksums};
use folder::Files;
use later_names::LaterNames;
use rows::CaptureRows;
#[cfg(any(test, feature = "fuzzing"))]
pub use rows::fuzz;
pub use writer::CaptureWriter;

/// How many rows pass between looks at the stop request.
const ROWS_PER_ROUND: u64 = 1024;
/// Shows whether a file that is followed has been replaced or cut short.
#[derive(Clone, Copy)]
struct FileState {
    inode: u64,
    length: u64,
}

impl FileState {
    fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|metadata| Self { inode: metadata.ino(), length: metadata.len() })
    }
}

/// How often a capture that is followed is looked at.
const POLL: Duration = Duration::from_millis(200);

pub struct CaptureSource {
    options: Options,
    script: lines::TextFile,
    script_path: PathBuf,
    catalog: CaptureCatalog,
    redo_path: PathBuf,
    is_followed: bool,
}

impl CaptureSource {
    pub fn open(folder: &Path, options: Options) -> Result<Self> {
        let files = Files::find(folder)?;
        let script = lines::read_text(&files.schema)?;
        let catalog = files.catalog.as_deref().map(CaptureCatalog::read).transpose()?.unwrap_or_default();
        let identity = DatabaseIdentity { id: fingerprint(&script.content, &files.redo)?, incarnation: 0 };
        let database = Database { identity, name: catalog.database.clone(), rows_are_ordered: true };
        let options = Options { database, ..options };
        Ok(Self { options, script, script_path: files.schema, catalog, redo_path: files.redo, is_followed: false })
    }

    /// Opens a capture that is read on as it grows. That waits for its first row, which is part of its identity.
    pub fn follow(folder: &Path, options: Options, stop: &Stop) -> Result<Self> {
        let redo = Files::find(folder)?.redo;
        if !redo.file_name().is_some_and(|name| name.eq_ignore_ascii_case(folder::REDO)) {
            return Err(Error::usage(format!("only an uncompressed {} can be followed", folder::REDO))
                .at(redo.display())
                .with_remedy("leave out --follow"));
        }
        let has_row = || CaptureRows::open(&redo)?.growing(true).next().map(|row| row.is_some());
        if !has_row()? {
            tracing::info!("waiting for the first row of {}", redo.display());
            while !has_row()? && !stop.wait(POLL) {}
        }
        Ok(Self { is_followed: true, ..Self::open(folder, options)? })
    }

    /// Bytes of another code page do no harm in a comment, but a name or a default is published.
    fn check_script_is_intact(&self, table: &Table) -> Result<()> {
        let is_altered = |text: &str| self.script.has_replacements && text.contains(char::REPLACEMENT_CHARACTER);
        let has_altered_column = table.columns.iter().any(|column| {
            is_altered(&column.name)
                || matches!(&column.default, Some(ColumnDefault::Literal(text)) if is_altered(text))
        });
        if has_altered_column || is_altered(&table.name.to_string()) {
            let place = format!("{}, a name or default of {}", self.script_path.display(), table.name);
            return Err(lines::not_utf8().at(place));
        }
        Ok(())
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
    if let Some(first) = CaptureRows::open(redo)?.next()? {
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
        assembly.define_by_script(&self.script.content, &self.script_path.display().to_string())?;
        assembly.tables().iter().try_for_each(|table| self.check_script_is_intact(table))?;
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
        let verified = CaptureExtent::verify(state, &self.redo_path)?;
        // A batch can end at any commit, and the extent that it takes along must cover its mark.
        let store = |extent: CaptureExtent, outlet: &mut Outlet| {
            if extent.last_line >= verified {
                outlet.store_latest(extent.to_record());
            }
        };
        let mut file = FileState::of(&self.redo_path);
        let (mut rows, mut checksums) =
            (CaptureRows::open(&self.redo_path)?.growing(self.is_followed), Checksums::default());
        let (mut taken, mut count) = (CaptureExtent::default(), 0);
        let mut later_names = LaterNames::new(&self.catalog, &self.redo_path);
        let mut push_rows = || loop {
            let idle_at = taken;
            while let Some(mut row) = rows.next()? {
                if checksums.add(&row) {
                    // A transaction that a later stage refuses is not sent, and may then be edited.
                    let is_commit = row.operation == operation::COMMIT;
                    store(if is_commit { taken } else { checksums.extent }, outlet);
                    if is_commit && checksums.extent.last_line >= verified {
                        outlet.store_with_next_transaction(checksums.extent.to_record());
                    }
                }
                later_names.strip(&mut row)?;
                assembly.row(&row, outlet).map_err(|error| error.at(self.redo_path.display()))?;
                taken = checksums.extent;
                count += 1;
                if count == ROWS_PER_ROUND {
                    self.options.metrics.source.rows.add(std::mem::take(&mut count));
                    if stop.is_requested() {
                        break;
                    }
                }
            }
            if !self.is_followed || stop.is_requested() {
                return Ok(());
            }
            if taken != idle_at {
                store(taken, outlet);
                self.options.metrics.source.rows.add(std::mem::take(&mut count));
            }
            // An empty batch too, since the later stages act on a reload only when one comes.
            assembly.flush(outlet)?;
            stop.wait(POLL);
            // Most editors save by putting a new file in the old one's place.
            if let Some(now) = FileState::of(&self.redo_path)
                && file.replace(now).is_some_and(|before| now.inode != before.inode || now.length < before.length)
            {
                (rows, checksums) = extent::reopen_after(checksums.extent, &self.redo_path)?;
            }
        };
        let outcome: Result<()> = push_rows();
        // This leaves out the row of a fault, so that its transaction can be fixed.
        store(taken, outlet);
        self.options.metrics.source.rows.add(count);
        outcome?;
        if taken.last_line == 0 {
            tracing::warn!("{} has no rows", self.redo_path.display());
        }
        if !stop.is_requested() {
            rows.report();
            warn_of_open_transactions(assembly);
        }
        Ok(())
    }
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
