//! Tables that consumers keep copies of, and the maintenance that puts those copies at risk.
//!
//! Every table has the NOT NULL columns `ID` and `CODE`, each with distinct values, and `REGION`.

use std::sync::Arc;

use super::{Mix, Workload, pick};
use crate::model::{Alteration, Column, Database, Layout, TableId, Type, Value};

/// Types whose values look the same in every record format.
const SCALARS: [Type; 4] = [Type::Number(9, 0), Type::Varchar2(30), Type::Raw(16), Type::BinaryDouble];

/// What DDL did to the table of a name.
#[derive(Clone, Debug)]
pub struct Maintenance {
    pub statement: &'static str,
    pub before: Arc<Layout>,
    pub after: Arc<Layout>,
    pub rows: RowEffect,
}

/// What a DDL statement does to rows, none of which is in redo.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowEffect {
    None,
    NewRowIds,
    ComeOrGo,
}

impl Workload {
    /// A captured table's name starts with one of these, also after it is renamed.
    pub const STEMS: [&str; 3] = ["ORDERS", "ITEMS", "EVENTS"];
    /// The start of the names of tables that are loaded on the side, and are not meant to be captured.
    pub const STAGING: &str = "STAGING";
    /// The statement of a [`Maintenance`] in which a staging table gets the name of a captured one.
    pub const TAKEOVER: &str = "RENAME into its place";

    /// Creates and fills two or three tables that [`Self::maintain`] can work on.
    pub fn for_maintenance(seed: u64, mix: Mix, database: &mut Database) -> Self {
        let mut workload = Self::without_tables(seed, mix);
        for stem in &Self::STEMS[..workload.random.usize(2..=3)] {
            let pdb = workload.random.choice(&database.options.pdbs).cloned();
            let layout = workload.design(Layout { pdb, ..Layout::new(Self::OWNER, stem) });
            let table = database.create_table(layout);
            workload.tables.push(table);
            database.transact(|database, tx| (0..5).for_each(|_| _ = workload.insert(database, tx, table)));
        }
        workload
    }

    /// The tables that it works on now.
    pub fn tables(&self) -> &[TableId] {
        &self.tables
    }

    fn design(&mut self, layout: Layout) -> Layout {
        let required = |name, kind| Column { not_null: true, ..Column::new(name, kind) };
        let mut layout = match self.random.u8(..4) {
            0 => layout.with(required("ID", Type::Number(9, 0))),
            1 => layout.key("SITE", Type::Varchar2(6)).key("ID", Type::Number(9, 0)),
            _ => layout.key("ID", Type::Number(9, 0)),
        };
        layout = layout.with(required("CODE", Type::Number(9, 0))).with(required("REGION", Type::Varchar2(2)));
        layout = layout.with(self.scalar_column()).with(self.scalar_column());
        // Redo has no ROWID for some statements on LOBs, so a table with a LOB always has a key.
        if self.mix.lobs && !layout.key.is_empty() && self.random.bool() {
            layout = layout.column("BODY", pick(&mut self.random, &[Type::Clob, Type::Blob]));
        }
        Layout { partitions: pick(&mut self.random, &[0, 3]), ..layout }
    }

    fn new_name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}_{}", self.names)
    }

    fn scalar_column(&mut self) -> Column {
        Column::new(&self.new_name("C"), pick(&mut self.random, &SCALARS))
    }

    /// Commits a new row in each table, in the first of the regions.
    pub fn insert_everywhere(&mut self, database: &mut Database) {
        for table in self.tables.clone() {
            let value = |column: &Column| match column.name.as_str() {
                "REGION" => Self::REGIONS[0].into(),
                _ => self.value(database, column),
            };
            let values: Vec<Value> = database.layout(table).writable().map(value).collect();
            database.transact(|database, tx| database.insert(tx, table, values));
        }
    }

    /// Ends every open transaction, and deletes every row with DELETE.
    pub fn delete_everything(&mut self, database: &mut Database) {
        self.finish(database);
        for &table in &self.tables {
            database.transact(|database, tx| database.delete_all(tx, &database.free_rows(tx, table)));
        }
    }

    /// Runs DDL on one of the tables, with no change to its rows between two statements.
    pub fn maintain(&mut self, database: &mut Database) -> Maintenance {
        let table = pick(&mut self.random, &self.tables);
        if database.is_locked(table) {
            self.finish(database);
        }
        loop {
            let done = match self.random.u8(..9) {
                0..3 => self.change_in_bulk(database, table),
                3 => Some(self.take_name_over(database, table)),
                4..7 => self.change_key(database, table),
                7 => {
                    let name = self.new_name(stem(&database.layout(table)));
                    Some(alter(database, table, "RENAME", Alteration::RenameTable(name)))
                }
                _ => self.change_other_columns(database, table),
            };
            if let Some(done) = done {
                return done;
            }
        }
    }

    /// `None` if the kind of statement that came up does not suit the table.
    fn change_in_bulk(&mut self, database: &mut Database, table: TableId) -> Option<Maintenance> {
        let (layout, partitions) = (database.layout(table), database.partition_count(table));
        let partition = self.random.usize(..partitions);
        let statement = match self.random.u8(..5) {
            0 => return Some(alter(database, table, "TRUNCATE", Alteration::Truncate)),
            1 if layout.partitions == 0 => return Some(alter(database, table, "MOVE", Alteration::Move)),
            _ if layout.partitions == 0 => return None,
            2 if partitions > 1 => {
                database.drop_last_partition(table);
                "DROP PARTITION"
            }
            3 => {
                database.truncate_partition(table, partition);
                "TRUNCATE PARTITION"
            }
            4 => {
                let staging = self.load_staging(database, &layout, 0);
                database.exchange_partition(table, partition, staging);
                "EXCHANGE PARTITION"
            }
            _ => return None,
        };
        Some(Maintenance { statement, before: layout.clone(), after: layout, rows: RowEffect::ComeOrGo })
    }

    fn load_staging(&mut self, database: &mut Database, like: &Layout, partitions: usize) -> TableId {
        let staging = database.create_table(Layout { partitions, ..same_columns(like, &self.new_name(Self::STAGING)) });
        database.transact(|database, tx| (0..3).for_each(|_| _ = self.insert(database, tx, staging)));
        staging
    }

    /// The table is dropped and created again, or a table that was loaded on the side is renamed into its place.
    fn take_name_over(&mut self, database: &mut Database, table: TableId) -> Maintenance {
        let before = database.layout(table);
        let (statement, successor) = if self.random.bool() {
            database.alter(table, Alteration::DropTable);
            ("DROP and CREATE", database.create_table(same_columns(&before, &before.name)))
        } else {
            let staging = self.load_staging(database, &before, before.partitions);
            let aside = Alteration::RenameTable(self.new_name(Self::STAGING));
            database.alter(table, if self.random.bool() { aside } else { Alteration::DropTable });
            database.alter(staging, Alteration::RenameTable(before.name.clone()));
            (Self::TAKEOVER, staging)
        };
        self.tables.retain(|&other| other != table);
        self.tables.push(successor);
        Maintenance { statement, before, after: database.layout(successor), rows: RowEffect::ComeOrGo }
    }

    fn change_key(&mut self, database: &mut Database, table: TableId) -> Option<Maintenance> {
        let layout = database.layout(table);
        let columns = pick(&mut self.random, &[&["ID"][..], &["CODE"], &["ID", "CODE"], &["REGION", "ID"]]);
        let add_key = Alteration::AddKey(columns.iter().map(|&name| name.into()).collect());
        let (statement, alteration) = match self.random.u8(..5) {
            0..3 if layout.key.is_empty() => ("ADD PRIMARY KEY", add_key),
            0 | 1 => {
                database.alter(table, Alteration::DropKey);
                ("DROP and ADD PRIMARY KEY", add_key)
            }
            2 if !layout.has(Type::is_lob) => ("DROP PRIMARY KEY", Alteration::DropKey),
            3 if layout.named("ID").kind == Type::Number(9, 0) => {
                ("MODIFY ID", Alteration::Retype { column: "ID".into(), kind: Type::Number(18, 0) })
            }
            4 => {
                let from = layout.writable().find(|column| column.name.starts_with("SITE"))?.name.clone();
                ("RENAME COLUMN SITE", Alteration::RenameColumn { from, to: self.new_name("SITE") })
            }
            _ => return None,
        };
        Some(Maintenance { before: layout, ..alter(database, table, statement, alteration) })
    }

    /// DDL that leaves every copy right, unless it moves rows that are keyed by ROWID.
    fn change_other_columns(&mut self, database: &mut Database, table: TableId) -> Option<Maintenance> {
        let layout = database.layout(table);
        let spare = layout.writable().find(|column| !column.not_null && column.kind.is_scalar());
        let (statement, alteration) = match self.random.u8(..4) {
            0 => ("ADD a column", Alteration::AddColumns(vec![self.scalar_column()])),
            1 => ("DROP COLUMN", Alteration::DropColumns(vec![spare?.name.clone()])),
            2 => ("RENAME COLUMN", Alteration::RenameColumn { from: spare?.name.clone(), to: self.new_name("C") }),
            _ if layout.partitions > 0 => {
                let has_bounds = self.random.bool();
                database.add_partition(table, has_bounds);
                let rows = if has_bounds { RowEffect::None } else { RowEffect::NewRowIds };
                return Some(Maintenance { statement: "ADD PARTITION", before: layout.clone(), after: layout, rows });
            }
            _ => return None,
        };
        Some(alter(database, table, statement, alteration))
    }
}

/// The one of [`Workload::STEMS`] that a captured table's name starts with.
pub fn stem(layout: &Layout) -> &'static str {
    Workload::STEMS.into_iter().find(|stem| layout.name.starts_with(stem)).expect("the table is a captured one")
}

fn alter(database: &mut Database, table: TableId, statement: &'static str, alteration: Alteration) -> Maintenance {
    let rows = match alteration {
        Alteration::Truncate => RowEffect::ComeOrGo,
        Alteration::Move => RowEffect::NewRowIds,
        _ => RowEffect::None,
    };
    let before = database.layout(table);
    database.alter(table, alteration);
    Maintenance { statement, before, after: database.layout(table), rows }
}

/// The definition of a new table with the columns, key and partitioning of `like`.
fn same_columns(like: &Layout, name: &str) -> Layout {
    let empty = Layout { pdb: like.pdb.clone(), partitions: like.partitions, ..Layout::new(&like.owner, name) };
    let layout = like.writable().cloned().fold(empty, Layout::with);
    Layout { key: like.key.iter().map(|&id| layout.named(&like.by_id(id).name).id).collect(), ..layout }
}
