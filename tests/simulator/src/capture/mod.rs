//! Writes a stretch of redo as a capture folder.

mod export;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use serde_json::{Value as Json, json};

use crate::logminer::{Dictionary, Mined, Miner, literal, merge};
use crate::model::{Commit, Database, Layout, Log, Table, create_table_text};
pub use export::Export;

pub struct Capture {
    pub export: Export,
    pub dictionary: Dictionary,
    /// Whether statements end in `;`.
    pub delimiter: bool,
    /// Whether WHERE clauses end with the ROWID.
    pub rowid_in_statement: bool,
    owner: String,
    schema: Vec<Arc<Layout>>,
    first_scn: u64,
    first_commit: usize,
}

impl Capture {
    /// Captures the tables of `owner` from now on. No transaction may be open.
    pub fn begin(database: &mut Database, owner: &str) -> Self {
        let first_scn = database.current_scn() + 1;
        let tables = database.tables.iter().filter(|table| !table.dropped && table.layout.owner == owner);
        Self {
            export: Export::default(),
            dictionary: Dictionary::Tracking,
            delimiter: false,
            rowid_in_statement: false,
            owner: owner.into(),
            schema: tables.map(|table| table.layout.clone()).collect(),
            first_scn,
            first_commit: database.commits.len(),
        }
    }

    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn commits<'a>(&self, database: &'a Database) -> &'a [Commit] {
        &database.commits[self.first_commit..]
    }

    pub fn write(&self, database: &Database, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let schema: Vec<String> = self.schema.iter().map(|layout| create_table_text(layout) + "\n/\n").collect();
        fs::write(folder.join("schema.sql"), schema.concat())?;
        fs::write(folder.join("catalog.json"), format!("{:#}\n", self.catalog(database)))?;
        let (name, content) = self.export.file(&self.rows(database))?;
        fs::write(folder.join(name), content)
    }

    fn catalog(&self, database: &Database) -> Json {
        let objects = |table: &Table| {
            // A table goes by the name that it had first.
            let name = table.layouts().next().unwrap_or(&table.layout).full_name();
            let container = if table.container == 0 { String::new() } else { format!("{}:", table.container) };
            let ids = table.segments.iter().map(|segment| segment.object).chain([table.object]);
            ids.map(|id| (format!("{container}{id}"), name.clone())).collect::<Vec<_>>()
        };
        let tables = database.tables.iter().filter(|table| table.layout.owner == self.owner);
        json!({
            "NLS_CHARACTERSET": database.options.charset.name(),
            "NLS_NCHAR_CHARACTERSET": "AL16UTF16",
            "DBTIMEZONE": literal::offset(database.options.database_zone),
            "objects": tables.flat_map(objects).collect::<BTreeMap<_, _>>(),
        })
    }

    fn rows(&self, database: &Database) -> Vec<Json> {
        let Self { dictionary, delimiter, rowid_in_statement, .. } = *self;
        let miner = Miner { dictionary, delimiter, rowid_in_statement, ..Miner::default() };
        let logs: Vec<&Log> = database.logs().collect();
        let records = merge(database, &logs).into_iter().filter(|record| record.scn >= self.first_scn);
        records.flat_map(|record| miner.rows(database, record, true)).map(|mined| line(database, &mined)).collect()
    }
}

fn line(database: &Database, mined: &Mined) -> Json {
    let (record, object) = (mined.record, mined.record.object.as_ref());
    let mut line = json!({
        "SCN": record.scn,
        "TIMESTAMP": database.wall_clock(record.time).strftime("%F %T").to_string(),
        "THREAD#": record.thread,
        "XIDUSN": record.xid.undo_segment,
        "XIDSLT": record.xid.slot,
        "XIDSQN": mined.xid_sequence(),
        "RS_ID": mined.rs_id(),
        "SSN": record.ssn,
        "OPERATION": mined.operation(),
        "OPERATION_CODE": record.code,
        "SEG_OWNER": mined.owner,
        "TABLE_NAME": mined.table,
        "DATA_OBJ#": object.map_or(0, |object| object.segment.object),
        "DATA_OBJV#": object.map_or(0, |object| object.layout.version),
        "ROW_ID": record.rowid(),
        "ROLLBACK": u8::from(record.is_undo),
        "CSF": u8::from(mined.continues),
        "STATUS": mined.status,
        "INFO": mined.info,
        "USERNAME": record.user,
        "SQL_REDO": mined.sql.as_deref().map(String::from_utf8_lossy),
    });
    if !database.options.pdbs.is_empty() {
        line["SRC_CON_ID"] = record.container.into();
        line["SRC_CON_NAME"] = database.container_name(record.container).into();
    }
    line
}
