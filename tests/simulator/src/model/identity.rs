//! What changes under a table's or a PDB's name with little or no trace in redo: object ids, incarnations, logging.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Charset, Database, Layout, Storage, TableId};

#[derive(Default)]
pub(crate) struct Identities {
    /// `DBA_OBJECTS.CREATED`, by object id.
    created: HashMap<u32, i64>,
    /// The id that the next object gets in place of a new one.
    to_reuse: Option<u32>,
    pdbs: BTreeMap<u32, Pdb>,
    /// Of the downstream database.
    pub miner_charset: Charset,
}

/// What a PDB has of its own.
#[derive(Clone, Debug, Default)]
pub struct Pdb {
    pub force_logging: bool,
    /// Supplemental logging of all columns. It shows in the dictionary only: each table's layout decides its redo.
    pub logs_all_columns: bool,
    /// How many times it was dropped and cloned again, which gives it a new GUID.
    pub clones: u32,
    /// The SCNs at which it was opened with RESETLOGS.
    pub(crate) resets: Vec<u64>,
}

impl Database {
    pub fn pdb(&mut self, name: &str) -> &mut Pdb {
        let id = self.container_of(Some(name));
        self.identities.pdbs.entry(id).or_default()
    }

    pub(crate) fn pdb_by_id(&self, id: u32) -> Pdb {
        self.identities.pdbs.get(&id).cloned().unwrap_or_default()
    }

    /// Takes a PDB's rows back to an SCN and opens it with RESETLOGS. The CDB's redo goes on as before.
    pub fn flash_back_pdb(&mut self, name: &str, to: u64) {
        let (container, reset) = (self.container_of(Some(name)), self.advance());
        for table in self.tables.iter_mut().filter(|table| table.container == container) {
            table.full_below = 0;
            for slot in &mut table.slots {
                slot.history.retain(|(committed, _)| *committed <= to);
                slot.current = slot.history.last().and_then(|(_, row)| row.clone());
            }
        }
        self.pdb(name).resets.push(reset);
    }

    pub fn set_miner_charset(&mut self, charset: Charset) {
        self.identities.miner_charset = charset;
    }

    pub(super) fn give_out_id(&mut self) -> u32 {
        let (id, now) = (self.identities.to_reuse.take().unwrap_or(self.objects), self.now());
        self.identities.created.insert(id, now);
        id
    }

    pub(crate) fn created_at(&self, object: u32) -> i64 {
        self.identities.created[&object]
    }

    /// The ids that the table's rows have in redo: its own, or its partitions'.
    pub fn segment_ids(&self, table: TableId) -> Vec<u32> {
        self.table(table).segments.iter().map(|segment| segment.object).collect()
    }

    /// Has the next object get the id of one that was dropped, as 23ai does by default.
    pub fn reuse_object_id(&mut self, id: u32) {
        self.identities.to_reuse = Some(id);
    }

    /// Adds a partition with no DDL in redo, as an insert into a table with interval partitions does.
    pub fn add_interval_partition(&mut self, table: TableId) {
        let segment = self.new_segment();
        self.tables[table.0].segments.push(segment);
    }

    /// Merges the last partition into the first, so that its rows stay and its id is free.
    pub fn coalesce_partition(&mut self, table: TableId) {
        let layout = self.layout(table);
        self.commit_ddl(table, layout.clone(), format!("alter table {} coalesce partition", layout.full_name()));
        let table = &mut self.tables[table.0];
        table.segments.pop();
        let gone = table.segments.len();
        table.slots.iter_mut().filter(|slot| slot.segment == gone).for_each(|slot| slot.segment = 0);
    }

    /// Exchanges the first partition with `other` in a way that trades their object ids. Both must be empty.
    pub fn exchange_ids(&mut self, table: TableId, other: TableId) {
        assert!([table, other].iter().all(|&it| self.table(it).rows_as_of(u64::MAX).next().is_none()));
        let layout = self.layout(table);
        let (name, other_name) = (layout.full_name(), self.layout(other).full_name());
        self.commit_ddl(table, layout, format!("alter table {name} exchange partition SYS_P0 with table {other_name}"));
        let (partition, own) = (self.table(table).segments[0], self.table(other).segments[0]);
        self.tables[table.0].segments[0] = own;
        (self.tables[other.0].segments[0], self.tables[other.0].object) = (partition, partition.object);
    }

    /// `DBMS_REDEFINITION.FINISH_REDEF_TABLE`: the two tables trade names, with no DDL in redo.
    pub fn finish_redefinition(&mut self, table: TableId, interim: TableId) {
        let names = [interim, table].map(|table| self.layout(table).name.clone());
        let (scn, now) = (self.advance(), self.now());
        for (table, name) in [table, interim].into_iter().zip(names) {
            self.replace_layout(table, |layout| layout.name = name);
            (self.tables[table.0].last_ddl_scn, self.tables[table.0].last_ddl_time) = (scn, now);
        }
    }

    /// Adds or drops the logging of all columns. That of the key stays.
    pub fn log_all_columns(&mut self, table: TableId, is_on: bool) {
        let layout = self.layout(table);
        let verb = if is_on { "add" } else { "drop" };
        let text = format!("alter table {} {verb} supplemental log data (all) columns", layout.full_name());
        self.replace_layout(table, |layout| layout.logs_key_only = !is_on);
        self.commit_ddl(table, layout, text);
    }

    /// DROP COLUMN as a compressed table carries it out: the column becomes unused, which the text does not say.
    pub fn drop_column_as_unused(&mut self, table: TableId, name: &str) {
        let before = self.layout(table);
        self.replace_layout(table, |layout| {
            let column = layout.columns.iter_mut().find(|column| column.name == name).expect("a column");
            (column.storage, column.name) = (Storage::Unused, format!("SYS_C{:05}_31070916:20:05$", column.id + 1));
            layout.version += 1;
        });
        self.commit_ddl(table, before.clone(), format!("alter table {} drop column {name}", before.full_name()));
    }

    fn replace_layout(&mut self, table: TableId, change: impl FnOnce(&mut Layout)) {
        let table = &mut self.tables[table.0];
        let mut layout = Layout::clone(&table.layout);
        change(&mut layout);
        table.earlier_layouts.push(std::mem::replace(&mut table.layout, Arc::new(layout)));
    }
}
