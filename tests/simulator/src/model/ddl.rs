//! DDL: its effect on a table, and its text as a user might have typed it.

use std::sync::Arc;

use super::redo::{Body, Object, Record, code};
use super::table::Segment;
use super::{
    Change, Column, Database, Guarding, Layout, LobStorage, Op, Options, Row, Storage, Table, TableId, Type, Value,
};
use crate::logminer::{Formats, literal};

#[derive(Clone, Debug)]
pub enum Alteration {
    AddColumns(Vec<Column>),
    /// The rows that exist get the value too, with no redo.
    AddWithDefault {
        column: Column,
        value: Value,
    },
    DropColumns(Vec<String>),
    SetUnused(Vec<String>),
    DropUnusedColumns,
    RenameColumn {
        from: String,
        to: String,
    },
    /// To a type that holds every value of the old one.
    Retype {
        column: String,
        kind: Type,
    },
    SetVisible {
        column: String,
        visible: bool,
    },
    DropKey,
    /// By the name that the dictionary shows, as is the next.
    DisableKey,
    DisableNotNull(String),
    AddKey(Vec<String>),
    RenameTable(String),
    AddPartition,
    Move,
    Truncate,
    DropTable,
    /// A statement that changes neither layout nor content, with `{}` for the table's name.
    Harmless(&'static str),
}

impl Database {
    pub fn create_table(&mut self, mut layout: Layout) -> TableId {
        let container = self.container_of(layout.pdb.as_deref());
        layout.pdb = (container != 0).then(|| self.container_name(container).to_owned());
        let own = self.new_segment();
        let segments = match (layout.partitions, layout.index_organized) {
            (0, false) => vec![own],
            (partitions, _) => (0..partitions.max(1)).map(|_| self.new_segment()).collect(),
        };
        let text = create_table_text(&layout);
        self.tables.push(Table {
            next_column: layout.columns.len(),
            layout: Arc::new(layout),
            dropped: false,
            earlier_layouts: vec![],
            object: own.object,
            container,
            segments,
            slots: vec![],
            full_below: 0,
            last_ddl_scn: 0,
            last_ddl_time: 0,
        });
        let table = TableId(self.tables.len() - 1);
        self.commit_ddl(table, self.layout(table), text);
        table
    }

    pub(super) fn new_segment(&mut self) -> Segment {
        self.objects += self.random.u32(1..5);
        Segment { object: self.give_out_id(), data_object: self.objects }
    }

    /// Whether an open transaction has changed the table, which makes DDL wait.
    pub fn is_locked(&self, table: TableId) -> bool {
        self.table(table).slots.iter().any(|slot| slot.lock.is_some())
    }

    pub fn alter(&mut self, table: TableId, alteration: Alteration) {
        let (layout, object) = (self.layout(table), self.table(table).object);
        let text = Spelling { random: self.random.fork(), layout: &layout, object }.of(&alteration);
        self.alter_as(table, alteration, text);
    }

    /// Has the log switch between the next DDL's row and its COMMIT, so that a mining range can end there.
    pub fn split_next_ddl(&mut self) {
        self.splits_next_ddl = true;
    }

    /// Alters a table with any text in redo, even one that does not tell what happened.
    pub fn alter_as(&mut self, table: TableId, alteration: Alteration, text: String) {
        assert!(!self.is_locked(table), "an open transaction holds the table");
        let old = self.layout(table);
        self.change_layout(table, &alteration);
        self.change_segments(table, &alteration);
        self.triggers.retain(|trigger| !self.tables[trigger.table.0].dropped);
        let scn = self.commit_ddl(table, old.clone(), text);
        if matches!(alteration, Alteration::Truncate) {
            self.tables[table.0].full_below = 0;
            for slot in &mut self.tables[table.0].slots {
                slot.current = None;
                slot.history.push((scn, None));
            }
            let change =
                Change { op: Op::Truncate, table, layout: old, before: None, after: None, may_join_previous: false };
            self.commits.last_mut().expect("the DDL has committed").changes.push(change);
        }
    }

    fn change_layout(&mut self, table: TableId, alteration: &Alteration) {
        let table = &mut self.tables[table.0];
        let mut layout = Layout::clone(&table.layout);
        let index = |name: &str| table.layout.columns.iter().position(|column| column.name == name).expect("a column");
        match alteration {
            Alteration::AddColumns(columns) => {
                for column in columns {
                    layout.columns.push(Column { id: table.next_column, ..column.clone() });
                    table.next_column += 1;
                }
            }
            Alteration::AddWithDefault { column, value } => {
                let is_guarded = !column.not_null && layout.guarding != Guarding::None;
                let bits = layout.columns.iter().filter_map(|each| each.guard_bit);
                let guard_bit = is_guarded.then(|| bits.max().map_or(0, |last| last + 1));
                if guard_bit == Some(0) {
                    let guard = Column::new(&format!("SYS_NC{:05}$", layout.columns.len() + 1), Type::Raw(126));
                    layout.columns.push(Column { id: table.next_column, storage: Storage::Guard, ..guard });
                    table.next_column += 1;
                }
                let (id, default) = (table.next_column, Some(default_text(column, value)));
                layout.columns.push(Column { id, default, guard_bit, ..column.clone() });
                let fill = if column.not_null || is_guarded { Row::set_unstored } else { Row::set };
                for slot in &mut table.slots {
                    let past = slot.history.iter_mut().filter_map(|(_, row)| row.as_mut());
                    past.chain(&mut slot.current).for_each(|row| fill(Arc::make_mut(row), id, value.clone()));
                }
                table.next_column += 1;
            }
            // Dropping any column also drops the unused ones.
            Alteration::DropColumns(names) => {
                layout.columns.retain(|column| column.storage != Storage::Unused && !names.contains(&column.name));
            }
            Alteration::DropUnusedColumns => layout.columns.retain(|column| column.storage != Storage::Unused),
            Alteration::SetUnused(names) => {
                for name in names {
                    let column = &mut layout.columns[index(name)];
                    (column.storage, column.not_null) = (Storage::Unused, false);
                    column.name = format!("SYS_C{:05}_31070916:20:05$", column.id + 1);
                }
            }
            Alteration::RenameColumn { from, to } => layout.columns[index(from)].name.clone_from(to),
            Alteration::Retype { column, kind } => layout.columns[index(column)].kind = *kind,
            Alteration::SetVisible { column, visible } => {
                layout.columns[index(column)].storage = if *visible { Storage::Visible } else { Storage::Invisible };
            }
            Alteration::DropKey | Alteration::DisableKey => layout.key.clear(),
            Alteration::DisableNotNull(name) => layout.columns[index(name)].not_null = false,
            Alteration::AddKey(names) => layout.key = names.iter().map(|name| table.layout.named(name).id).collect(),
            Alteration::RenameTable(name) => layout.name.clone_from(name),
            Alteration::DropTable => table.dropped = true,
            Alteration::AddPartition | Alteration::Move | Alteration::Truncate | Alteration::Harmless(_) => return,
        }
        layout.version += 1;
        table.earlier_layouts.push(std::mem::replace(&mut table.layout, Arc::new(layout)));
    }

    fn change_segments(&mut self, table: TableId, alteration: &Alteration) {
        match alteration {
            Alteration::AddPartition => {
                let segment = self.new_segment();
                self.tables[table.0].segments.push(segment);
            }
            Alteration::Move | Alteration::Truncate => {
                for index in 0..self.table(table).segments.len() {
                    self.tables[table.0].segments[index].data_object = self.new_segment().data_object;
                }
            }
            _ => {}
        }
    }

    pub(super) fn commit_ddl(&mut self, table: TableId, layout: Arc<Layout>, text: String) -> u64 {
        let tx = self.begin();
        let object = self.table(table).object;
        let object = Some(Object { table, layout, segment: Segment { object, data_object: object } });
        self.log(tx, Record { object, ..Record::new(code::DDL, Body::Verbatim(text)) });
        if std::mem::take(&mut self.splits_next_ddl) {
            self.archive_current_logs();
        }
        self.write_internal(tx);
        let (scn, time) = (self.commit(tx), self.now());
        (self.tables[table.0].last_ddl_scn, self.tables[table.0].last_ddl_time) = (scn, time);
        scn
    }
}

fn default_text(column: &Column, value: &Value) -> String {
    literal::of(&Options::default(), &Formats::default(), column.kind, value)
}

fn column_text(name: &str, column: &Column) -> String {
    let storage = match column.storage {
        Storage::Invisible => " INVISIBLE",
        Storage::Virtual => " GENERATED ALWAYS AS (\"ID\"*2) VIRTUAL",
        Storage::Visible | Storage::Unused | Storage::Guard => "",
    };
    let default = column.default.as_ref().map(|text| format!(" DEFAULT {text}")).unwrap_or_default();
    format!("{name} {}{storage}{default}{}", column.kind, if column.not_null { " NOT NULL ENABLE" } else { "" })
}

/// In the manner of `DBMS_METADATA.GET_DDL`.
pub(crate) fn create_table_text(layout: &Layout) -> String {
    let quoted = |column: &Column| format!("\"{}\"", column.name);
    let mut items: Vec<String> = layout.columns.iter().map(|column| column_text(&quoted(column), column)).collect();
    if !layout.key.is_empty() {
        let key: Vec<String> = layout.key.iter().map(|&id| quoted(layout.by_id(id))).collect();
        items.push(format!("CONSTRAINT \"{}_PK\" PRIMARY KEY ({}) ENABLE", layout.name, key.join(", ")));
    }
    let logged = if layout.logs_key_only { "PRIMARY KEY" } else { "ALL" };
    items.push(format!("SUPPLEMENTAL LOG DATA ({logged}) COLUMNS"));
    let mut text =
        format!("CREATE TABLE \"{}\".\"{}\"\n   (\t{}\n   )", layout.owner, layout.name, items.join(",\n\t"));
    text += if layout.index_organized { " ORGANIZATION INDEX NOCOMPRESS" } else { "" };
    text += " PCTFREE 10 INITRANS 1 LOGGING\n  STORAGE(INITIAL 65536 BUFFER_POOL DEFAULT) TABLESPACE \"USERS\"";
    for lob in layout.writable().filter(|column| column.kind.is_lob()) {
        let storage = match layout.lob_storage {
            LobStorage::SecureFile => "SECUREFILE (ENABLE",
            LobStorage::BasicFile => "BASICFILE (ENABLE",
            LobStorage::BasicFileOutOfRow => "BASICFILE (DISABLE",
        };
        text += &format!("\n LOB ({}) STORE AS {storage} STORAGE IN ROW CHUNK 8192)", quoted(lob));
    }
    if layout.partitions > 0 {
        text += &format!("\n PARTITION BY HASH (\"ID\") PARTITIONS {}", layout.partitions);
    }
    text
}

/// Varies case, quoting, comments and optional words.
struct Spelling<'a> {
    random: fastrand::Rng,
    layout: &'a Layout,
    object: u32,
}

impl Spelling<'_> {
    fn of(&mut self, alteration: &Alteration) -> String {
        let table = self.table();
        let statement = match alteration {
            Alteration::Truncate => {
                format!("{} {table}{}", self.words("truncate table"), self.any(&["", " reuse storage"]))
            }
            Alteration::DropTable => format!(
                "{} {table}{}",
                self.words("drop table"),
                self.any(&[" purge", " AS \"BIN$c2ltdWxhdGVk==$0\" "])
            ),
            Alteration::Harmless(text) => text.replace("{}", &table),
            _ => format!(
                "{} {table}{}{}",
                self.words("alter table"),
                self.any(&[" ", "\n  ", " /* drop (it's) */ "]),
                self.clause(alteration)
            ),
        };
        format!("{}{statement}", self.any(&["", "", "-- release 7; don't add\n", "/* alter table x */ "]))
    }

    fn clause(&mut self, alteration: &Alteration) -> String {
        let (words, rest) = match alteration {
            Alteration::AddColumns(columns) => {
                let columns: Vec<String> = columns.iter().map(|column| self.column(column)).collect();
                ("add", self.list(&columns, ""))
            }
            Alteration::DropColumns(names) => {
                ("drop", self.names(names, "column ") + self.any(&["", " cascade constraints"]))
            }
            Alteration::SetUnused(names) => ("set unused", self.names(names, "column ")),
            Alteration::AddWithDefault { column, value } => {
                let (name, value) = (self.name(&column.name), default_text(column, value));
                let constraint = if column.not_null { " not null" } else { "" };
                ("add", self.list(&[format!("{name} {} default {value}{constraint}", column.kind)], ""))
            }
            Alteration::DropUnusedColumns => ("drop unused columns", String::new()),
            Alteration::RenameColumn { from, to } => {
                ("rename column", format!("{} to {}", self.name(from), self.name(to)))
            }
            Alteration::Retype { column, kind } => {
                let column = format!("{} {}", self.name(column), self.words(&kind.to_string()));
                ("modify", self.list(&[column], ""))
            }
            Alteration::SetVisible { column, visible } => {
                let column = format!("{} {}", self.name(column), if *visible { "visible" } else { "invisible" });
                ("modify", self.list(&[column], ""))
            }
            Alteration::DropKey => ("drop primary key", String::new()),
            Alteration::DisableKey => ("disable constraint", format!("SYS_C{}", self.object)),
            Alteration::DisableNotNull(name) => {
                ("modify constraint", format!("{} disable", self.layout.named(name).not_null_name(self.object)))
            }
            Alteration::AddKey(names) => {
                let names: Vec<String> = names.iter().map(|name| self.name(name)).collect();
                (self.any(&["add primary key", "add constraint new_pk primary key"]), format!("({})", names.join(", ")))
            }
            Alteration::RenameTable(name) => ("rename to", self.name(name)),
            Alteration::AddPartition => ("add partition", String::new()),
            _ => ("move tablespace users", String::new()),
        };
        format!("{} {rest}", self.words(words))
    }

    fn column(&mut self, column: &Column) -> String {
        let text = column_text(&self.name(&column.name), column);
        let plain = column.storage == Storage::Visible && column.kind.is_scalar();
        text + if plain {
            self.any(&["", "", " NULL", " default null", " constraint c_1 check (1 in (1, 2))"])
        } else {
            ""
        }
    }

    fn names(&mut self, names: &[String], singular: &str) -> String {
        let names: Vec<String> = names.iter().map(|name| self.name(name)).collect();
        self.list(&names, singular)
    }

    fn list(&mut self, items: &[String], singular: &str) -> String {
        match items {
            [item] if self.random.bool() => format!("{singular}{item}"),
            _ => format!("({})", items.join(self.any(&[",", ", ", ", -- and\n"]))),
        }
    }

    fn table(&mut self) -> String {
        let name = self.name(&self.layout.name);
        if self.random.bool() { name } else { format!("{}.{name}", self.name(&self.layout.owner)) }
    }

    fn name(&mut self, name: &str) -> String {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_');
        if is_plain && self.random.bool() { self.words(name) } else { format!("\"{name}\"") }
    }

    fn words(&mut self, words: &str) -> String {
        if self.random.bool() { words.to_uppercase() } else { words.to_lowercase() }
    }

    fn any(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }
}
