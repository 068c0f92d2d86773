//! Finds the rows that carry a name which their object gets only later in the capture.
//!
//! LogMiner's online catalog names a row after whatever has its object id on the day of the export. After a RENAME
//! that is the same table under another name, and after the id was reused it is another table. Only later lines tell
//! such a row from one of a table that is not captured.

use std::path::Path;

use foldhash::HashMap;
use orefine_model::{ObjectId, RedoId, RedoRow, Result, TableName, operation};
use orefine_redo::new_name;

use super::catalog::CaptureCatalog;
use super::rows::CaptureRows;

pub struct LaterNames<'a> {
    redo_path: &'a Path,
    tables: HashMap<ObjectId, &'a TableName>,
    /// The statements that give each name. Most captures never need them, so they are read on first use.
    namings: Option<HashMap<String, Vec<LaterName>>>,
}

struct LaterName {
    place: RedoId,
    container: u32,
    object: u64,
    is_created: bool,
}

impl<'a> LaterNames<'a> {
    pub fn new(catalog: &'a CaptureCatalog, redo_path: &'a Path) -> Self {
        Self { redo_path, tables: catalog.objects.iter().map(|(id, name)| (*id, name)).collect(), namings: None }
    }

    /// Takes a later name off the row, so that its object id decides where it belongs.
    #[inline]
    pub fn strip(&mut self, row: &mut RedoRow<'_>) -> Result<()> {
        let Some(table) = self.table_of(row.transaction.container, row.object) else { return Ok(()) };
        let is_unnamed = row.table.is_empty() || row.table.starts_with("OBJ# ");
        if row.table == table.table || is_unnamed || row.operation == operation::DDL {
            return Ok(());
        }
        if self.namings.is_none() {
            self.namings = Some(read_namings(self.redo_path)?);
        }
        let is_of_this_object = |naming: &LaterName| match naming.is_created {
            true => naming.object == row.object,
            false => naming.object == 0 || self.table_of(naming.container, naming.object) == Some(table),
        };
        let namings = self.namings.as_ref().and_then(|namings| namings.get(row.table)).map_or(&[][..], Vec::as_slice);
        let later = &namings[namings.partition_point(|naming| naming.place < row.place)..];
        if later.iter().any(|naming| naming.container == row.transaction.container && is_of_this_object(naming)) {
            row.table = "";
        }
        Ok(())
    }

    #[inline]
    fn table_of(&self, container: u32, object: u64) -> Option<&'a TableName> {
        let find = |container| self.tables.get(&ObjectId { container, object }).copied();
        find(None).or_else(|| find(Some(container)))
    }
}

fn read_namings(path: &Path) -> Result<HashMap<String, Vec<LaterName>>> {
    let (mut rows, mut namings) = (CaptureRows::open(path)?, HashMap::<String, Vec<LaterName>>::default());
    // A damaged line is reported when its turn comes, after the commits before it are sent.
    while let Ok(Some(row)) = rows.next() {
        if row.operation == operation::DDL
            && let Some(name) = new_name(row.sql)
        {
            let (place, container) = (row.place, row.transaction.container);
            let naming = LaterName { place, container, object: row.object, is_created: name.is_created };
            namings.entry(name.table).or_default().push(naming);
        }
    }
    Ok(namings)
}
