//! Writes a capture. It appears whole, or not at all.

mod script;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use orefine_model::{CharacterSets, Error, Moment, ObjectId, RedoRow, Result, TableDefinition, TableName};
use tempfile::TempDir;

use super::catalog::CaptureCatalog;
use super::codes::CANNOT_WRITE;
use super::fields::CaptureField;
use super::{cell, folder};

pub struct CaptureWriter {
    folder: PathBuf,
    /// Beside `folder`, and removed unless the capture is finished.
    draft: TempDir,
    redo: BufWriter<File>,
    rows: u64,
    catalog: CaptureCatalog,
    mapped: BTreeSet<ObjectId>,
    /// Each table's statement.
    tables: BTreeMap<TableName, String>,
}

impl CaptureWriter {
    pub fn create(folder: &Path, database: &str) -> Result<Self> {
        if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(
                Error::usage(format!("{} exists already", folder.display())).with_remedy("name a new or empty folder")
            );
        }
        let start = || {
            let folder = std::path::absolute(folder)?;
            let parent = folder.parent().unwrap_or(&folder);
            std::fs::create_dir_all(parent)?;
            let mut builder = tempfile::Builder::new();
            // A capture holds values that no plugin has hidden.
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let draft = builder.prefix(".orefine-capture-").tempdir_in(parent)?;
            let redo = BufWriter::new(File::create(draft.path().join(folder::REDO))?);
            let catalog = CaptureCatalog { database: database.to_owned(), ..CaptureCatalog::default() };
            Ok(Self { folder, draft, redo, rows: 0, catalog, mapped: BTreeSet::new(), tables: BTreeMap::new() })
        };
        start().map_err(|error| failed(folder, &error))
    }

    pub fn set_character_sets(&mut self, sets: &CharacterSets) -> Result<()> {
        self.catalog.character_sets = sets.clone();
        Ok(())
    }

    /// The first definition of a table is the one kept, since DDL rows lead on from it.
    pub fn define(&mut self, definition: &TableDefinition) -> Result<()> {
        self.tables.entry(definition.name.clone()).or_insert_with(|| script::create_table(definition));
        Ok(())
    }

    pub fn map_object(&mut self, object: ObjectId, table: &TableName) -> Result<()> {
        if self.mapped.insert(object) {
            self.catalog.objects.push((object, table.clone()));
        }
        Ok(())
    }

    pub fn row(&mut self, row: &RedoRow<'_>) -> Result<()> {
        self.rows += 1;
        write_row(row, &mut self.redo).map_err(|error| failed(&self.folder, &error))
    }

    /// Returns the number of rows.
    pub fn finish(mut self) -> Result<u64> {
        self.publish().map_err(|error| failed(&self.folder, &error))?;
        self.draft.disable_cleanup(true);
        Ok(self.rows)
    }

    fn publish(&mut self) -> io::Result<()> {
        let statements: Vec<&str> = self.tables.values().map(String::as_str).collect();
        for (name, text) in
            [(folder::SCHEMA, statements.join("\n")), (folder::CATALOG, format!("{:#}\n", self.catalog.to_json()))]
        {
            let mut file = File::create(self.draft.path().join(name))?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
        }
        self.redo.flush()?;
        self.redo.get_ref().sync_all()?;
        std::fs::rename(self.draft.path(), &self.folder)
    }
}

fn failed(folder: &Path, error: &io::Error) -> Error {
    Error::new(CANNOT_WRITE, format!("the capture cannot be written: {error}"))
        .at(folder.display())
        .with_remedy("free some space, or name a folder that you may write to")
}

fn write_row(row: &RedoRow<'_>, out: &mut impl Write) -> io::Result<()> {
    let xid = row.transaction.xid;
    let numbers: [(CaptureField, u64); 12] = [
        (CaptureField::Thread, row.thread.into()),
        (CaptureField::UndoSegment, xid.undo_segment.into()),
        (CaptureField::Slot, xid.slot.into()),
        (CaptureField::Sequence, xid.sequence.into()),
        (CaptureField::Container, row.transaction.container.into()),
        (CaptureField::Ssn, row.ssn.into()),
        (CaptureField::OperationCode, row.operation.into()),
        (CaptureField::Rollback, row.is_undo.into()),
        (CaptureField::Continues, row.continues.into()),
        (CaptureField::Status, row.status.into()),
        (CaptureField::Object, row.object),
        (CaptureField::ObjectVersion, row.object_version.into()),
    ];
    let time = Moment::from_millis(row.time).to_zoned_text().unwrap_or_default();
    let address = row.rs_id.map(|address| address.to_string()).unwrap_or_default();
    let texts: [(CaptureField, &[u8]); 10] = [
        (CaptureField::Timestamp, time.as_bytes()),
        (CaptureField::RsId, address.as_bytes()),
        (CaptureField::Operation, cell::operation_label(row.operation).unwrap_or_default().as_bytes()),
        (CaptureField::ContainerName, row.container_name.as_bytes()),
        (CaptureField::Owner, row.owner.as_bytes()),
        (CaptureField::Table, row.table.as_bytes()),
        (CaptureField::RowId, row.row_id.as_ref().map_or(&[], |id| id.as_bytes())),
        (CaptureField::User, row.user.as_bytes()),
        (CaptureField::Info, row.info.as_bytes()),
        (CaptureField::Sql, row.sql),
    ];
    write!(out, "{{\"{}\":{}", CaptureField::Scn.name(), row.scn)?;
    numbers.iter().try_for_each(|(field, number)| write!(out, ",\"{}\":{number}", field.name()))?;
    for (field, text) in texts {
        write!(out, ",\"{}\":", field.name())?;
        write_text(text, out)?;
    }
    out.write_all(b"}\n")
}

/// A byte that is no whole character becomes a lone surrogate, as in Python's `surrogateescape`.
fn write_text(text: &[u8], out: &mut impl Write) -> io::Result<()> {
    if text.is_empty() {
        return out.write_all(b"null");
    }
    out.write_all(b"\"")?;
    for chunk in text.utf8_chunks() {
        let quoted = serde_json::to_vec(chunk.valid())?;
        out.write_all(&quoted[1..quoted.len() - 1])?;
        chunk.invalid().iter().try_for_each(|byte| write!(out, "\\udc{byte:02x}"))?;
    }
    out.write_all(b"\"")
}
