//! Redo records as `V$LOGMNR_CONTENTS` shows them.

pub(crate) mod literal;
mod range;
pub(crate) mod stored;
mod text;

use crate::model::redo::{Record, code};
use crate::model::{Database, Layout, Log, TableId, Type};

pub(crate) use literal::Formats;
pub(crate) use range::Range;

const PIECE_BYTES: usize = 4000;

/// Where LogMiner finds names and types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dictionary {
    /// As of each record, as with DDL tracking.
    #[default]
    Tracking,
    /// Today's, so records from before a DDL statement come out raw.
    OnlineCatalog,
    None,
}

impl Dictionary {
    /// Whether rows written under `layout` come out as `"COL n"` and stored bytes.
    pub fn is_raw(self, database: &Database, table: TableId, layout: &Layout) -> bool {
        match self {
            Self::Tracking => false,
            Self::OnlineCatalog => database.table(table).layout.version != layout.version,
            Self::None => true,
        }
    }
}

/// The settings of a mining session.
#[derive(Clone, Debug, Default)]
pub(crate) struct Miner {
    pub dictionary: Dictionary,
    pub delimiter: bool,
    pub rowid_in_statement: bool,
    pub formats: Formats,
}

pub(crate) struct Mined<'a> {
    pub record: &'a Record,
    pub owner: Option<String>,
    pub table: Option<String>,
    pub status: u32,
    pub info: Option<&'static str>,
    /// Bytes, since a piece may end inside a character.
    pub sql: Option<Vec<u8>>,
    pub continues: bool,
}

impl Mined<'_> {
    pub fn rs_id(&self) -> String {
        let address = self.record.address;
        format!(" 0x{:06x}.{:08x}.{:04x} ", address.sequence, address.block, address.byte)
    }

    pub fn xid_sequence(&self) -> u32 {
        if self.record.partial_xid { u32::MAX } else { self.record.xid.sequence }
    }

    pub fn operation(&self) -> &'static str {
        match self.record.code {
            code::INSERT => "INSERT",
            code::DELETE => "DELETE",
            code::UPDATE => "UPDATE",
            code::DDL => "DDL",
            code::START => "START",
            code::COMMIT => "COMMIT",
            code::LOB_LOCATOR if self.sql.is_some() => "SEL_LOB_LOCATOR",
            code::LOB_WRITE => "LOB_WRITE",
            code::LOB_TRIM => "LOB_TRIM",
            code::LOB_ERASE => "LOB_ERASE",
            code::LONG_DATA => "LONG DATA",
            code::SELECT_FOR_UPDATE => "SELECT_FOR_UPDATE",
            code::MISSING_SCN => "MISSING_SCN",
            code::ROLLBACK => "ROLLBACK",
            code::XML_BEGIN => "XML DOC BEGIN",
            code::XML_WRITE => "XML DOC WRITE",
            code::XML_END => "XML DOC END",
            code::STRING_BEGIN => "32K_BEGIN",
            code::STRING_WRITE => "32K_WRITE",
            code::STRING_END => "32K_END",
            code::UNSUPPORTED => "UNSUPPORTED",
            _ => "INTERNAL",
        }
    }
}

/// The records of `logs` in the order that LogMiner returns them: each thread in its own order, merged by SCN.
pub(crate) fn merge<'a>(database: &Database, logs: &[&'a Log]) -> Vec<&'a Record> {
    let of_thread = |number: u32| {
        let mut logs: Vec<&Log> = logs.iter().copied().filter(|log| log.thread == number).collect();
        logs.sort_by_key(|log| log.sequence);
        let mut records: Vec<&Record> = logs.into_iter().flat_map(|log| &log.records).collect();
        if database.options.dialect.scn_order {
            records.sort_by_key(|record| record.scn);
        }
        records.into_iter().peekable()
    };
    let mut threads: Vec<_> = database.threads.iter().map(|thread| of_thread(thread.number)).collect();
    std::iter::from_fn(|| {
        let heads = threads.iter_mut().filter_map(|thread| Some((thread.peek()?.scn, thread)));
        heads.min_by_key(|(scn, _)| *scn)?.1.next()
    })
    .collect()
}

impl Miner {
    /// The rows of one record. A capture holds text, so there `whole_characters` keeps pieces from splitting one.
    pub fn rows<'a>(&self, database: &Database, record: &'a Record, whole_characters: bool) -> Vec<Mined<'a>> {
        let raw =
            record.object.as_ref().is_some_and(|object| self.dictionary.is_raw(database, object.table, &object.layout));
        let (owner, table) = self.names(database, record).unzip();
        let names =
            format!("\"{}\".\"{}\"", owner.as_deref().unwrap_or_default(), table.as_deref().unwrap_or_default());
        let sql = text::sql_redo(self, &database.options, record, &names, raw);
        let (status, info) = self.status(record, raw, sql.is_some());
        let row = |sql: Option<&[u8]>, continues| Mined {
            record,
            owner: owner.clone(),
            table: table.clone(),
            status,
            info,
            sql: sql.map(<[u8]>::to_vec),
            continues,
        };
        let Some(sql) = sql else { return vec![row(None, false)] };
        let (mut rows, mut start) = (vec![], 0);
        while sql.len() - start > PIECE_BYTES {
            let end = if whole_characters { sql.floor_char_boundary(start + PIECE_BYTES) } else { start + PIECE_BYTES };
            rows.push(row(Some(&sql.as_bytes()[start..end]), true));
            start = end;
        }
        // A long SQL_UNDO continues the statement after its SQL_REDO has ended.
        let long_undo = start > 0 && record.address.block.is_multiple_of(4);
        rows.push(row(Some(&sql.as_bytes()[start..]), long_undo));
        rows.extend(long_undo.then(|| row(None, false)));
        rows
    }

    fn names(&self, database: &Database, record: &Record) -> Option<(String, String)> {
        let object = record.object.as_ref()?;
        let table = database.table(object.table);
        let layout = match self.dictionary {
            _ if record.code == code::DDL => &object.layout,
            Dictionary::Tracking => &object.layout,
            Dictionary::OnlineCatalog if !table.dropped => &table.layout,
            _ => return Some(("UNKNOWN".into(), format!("OBJ# {}", object.segment.object))),
        };
        Some((layout.owner.clone(), layout.name.clone()))
    }

    fn status(&self, record: &Record, raw: bool, has_text: bool) -> (u32, Option<&'static str>) {
        let has_long =
            || record.object.iter().any(|object| object.layout.has(|kind| matches!(kind, Type::Long | Type::LongRaw)));
        match record.code {
            code::DDL => (0, Some("USER DDL (PlSql=0 RecDep=0)")),
            code::MISSING_SCN => (1291, Some("Missing logfile")),
            code::UNSUPPORTED => (2, None),
            code::INSERT..=code::UPDATE if raw && self.dictionary == Dictionary::None => {
                (2, Some("Dictionary Mismatch"))
            }
            code::INSERT..=code::UPDATE if raw => (2, Some("Dictionary Version Mismatch")),
            code::UPDATE if has_long() => (2, None),
            code::XML_BEGIN | code::XML_WRITE => (2, Some("XML sql_redo not re-executable")),
            code::LOB_LOCATOR..=code::LOB_TRIM | code::LOB_ERASE | code::STRING_BEGIN | code::STRING_WRITE
                if has_text =>
            {
                (2, Some("LOB sql_redo not re-executable"))
            }
            _ => (0, None),
        }
    }
}
