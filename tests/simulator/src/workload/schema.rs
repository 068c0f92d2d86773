//! Random databases, tables and DDL.

use fastrand::Rng;

use super::{Mix, pick};
use crate::model::{Alteration, Charset, Column, Dialect, Layout, LobStorage, Options, Storage, Type};

const SCALARS: [Type; 27] = [
    Type::Number(2, 0),
    Type::Number(9, 0),
    Type::Number(18, 0),
    Type::Number(38, 0),
    Type::Number(12, 2),
    Type::Number(38, 20),
    Type::Number(5, -3),
    Type::Number(3, 7),
    Type::AnyNumber,
    Type::Float,
    Type::BinaryFloat,
    Type::BinaryDouble,
    Type::Varchar2(30),
    Type::Varchar2(30),
    Type::Varchar2(4000),
    Type::Char(12),
    Type::NVarchar2(40),
    Type::NChar(10),
    Type::Raw(16),
    Type::Date,
    Type::Timestamp(3),
    Type::Timestamp(6),
    Type::Timestamp(9),
    Type::TimestampTz(6),
    Type::TimestampLtz(6),
    Type::IntervalYm,
    Type::IntervalDs,
];
const LOBS: [Type; 7] = [Type::Clob, Type::Clob, Type::NClob, Type::Blob, Type::Blob, Type::Xml, Type::Varchar2(32767)];
const HARMLESS: [&str; 6] = [
    "comment on table {} is 'alter table t drop column x'",
    "grant select on {} to auditor",
    "alter table {} enable row movement",
    "ALTER TABLE {} ADD CONSTRAINT positive CHECK (\"ID\" > 0)",
    "alter table {} pctfree 20",
    "analyze table {} compute statistics",
];

impl Options {
    /// A database whose character set, zones, SCNs and dialect depend on the seed.
    pub fn from_seed(seed: u64) -> Self {
        let random = &mut Rng::with_seed(!seed);
        let charsets = [
            Charset::Al32Utf8,
            Charset::Al32Utf8,
            Charset::Cesu8,
            Charset::Windows1252,
            Charset::Latin1,
            Charset::Ascii,
        ];
        Self {
            seed,
            pdbs: ["SALES", "STOCK"][..pick(random, &[0, 0, 1, 2])].iter().map(|&name| name.into()).collect(),
            charset: pick(random, &charsets),
            database_zone: pick(random, &[0, 0, 330, -300]),
            first_scn: pick(random, &[1_000_000, (1 << 32) - 50, 100_000_000_000_000_000]),
            dialect: Dialect {
                split_framing: random.bool(),
                closing_rows: random.bool(),
                hex_pieces: random.u8(..4) == 0,
                unistr_pieces: random.bool(),
                scn_order: random.bool(),
                cut_statement: pick(random, &crate::CutStatement::ALL),
            },
            ..Self::default()
        }
    }
}

pub(super) struct Designer<'a> {
    pub random: &'a mut Rng,
    pub mix: &'a Mix,
    /// Makes each new name distinct.
    pub names: &'a mut u32,
}

impl Designer<'_> {
    /// Every table has a NOT NULL column `ID` whose values are distinct, with or without a key on it.
    pub fn table(&mut self, owner: &str, pdb: Option<String>) -> Layout {
        let mut layout = Layout { pdb, ..Layout::new(owner, &self.name("T")) };
        let with_lobs = self.mix.lobs && self.random.bool();
        layout = match self.random.u8(..6) {
            0 => layout.with(Column { not_null: true, ..Column::new("ID", Type::Number(10, 0)) }),
            1 => layout.key("SITE", Type::Varchar2(6)).key("ID", Type::Number(10, 0)),
            _ => layout.key("ID", Type::Number(10, 0)),
        };
        layout.index_organized = !layout.key.is_empty() && !with_lobs && self.random.u8(..4) == 0;
        layout.partitions = if layout.index_organized { 0 } else { pick(self.random, &[0, 0, 0, 3]) };
        layout.logs_key_only = self.mix.beyond_avro && !layout.key.is_empty() && self.random.u8(..6) == 0;
        layout.lob_storage = pick(
            self.random,
            &[LobStorage::SecureFile, LobStorage::SecureFile, LobStorage::BasicFile, LobStorage::BasicFileOutOfRow],
        );
        for _ in 0..self.random.u8(2..7) {
            let column = self.column(with_lobs, !layout.index_organized);
            layout = layout.with(column);
        }
        if with_lobs && layout.partitions == 0 && self.random.u8(..6) == 0 {
            layout = layout.column(&self.name("C"), pick(self.random, &[Type::Long, Type::LongRaw]));
        }
        layout
    }

    fn name(&mut self, stem: &str) -> String {
        *self.names += 1;
        let awkward = stem == "C" && self.mix.beyond_avro && self.random.u8(..8) == 0;
        let stem = if awkward { pick(self.random, &["mixedCase", "where ", "A, B = "]) } else { stem };
        format!("{stem}{}", self.names)
    }

    fn column(&mut self, may_be_lob: bool, may_be_virtual: bool) -> Column {
        let name = self.name("C");
        match self.random.u8(..12) {
            0 if may_be_virtual => Column { storage: Storage::Virtual, ..Column::new(&name, Type::AnyNumber) },
            1 => Column { storage: Storage::Invisible, ..Column::new(&name, pick(self.random, &SCALARS)) },
            2..7 if may_be_lob => Column::new(&name, pick(self.random, &LOBS)),
            _ => Column::new(&name, pick(self.random, &SCALARS)),
        }
    }

    /// `None` if the kind of DDL that came up does not suit the table.
    pub fn alteration(&mut self, layout: &Layout) -> Option<Alteration> {
        let mut spare: Vec<&Column> = layout.writable().filter(|column| !column.not_null).collect();
        self.random.shuffle(&mut spare);
        let (some, one) = (self.random.usize(1..3), spare.first().copied());
        let names = spare.get(..some).map(|columns| columns.iter().map(|column| column.name.clone()).collect());
        let beyond_avro = self.mix.beyond_avro;
        Some(match self.random.u8(..18) {
            0..3 => {
                let may_be_lob = self.mix.lobs && !layout.index_organized;
                Alteration::AddColumns((0..some).map(|_| self.column(may_be_lob, !layout.index_organized)).collect())
            }
            3 | 4 => Alteration::DropColumns(names?),
            5 => Alteration::SetUnused(names?),
            6 => Alteration::DropUnusedColumns,
            7 => Alteration::RenameColumn { from: one?.name.clone(), to: self.name("C") },
            8 => spare.iter().find_map(|column| {
                Some(Alteration::Retype { column: column.name.clone(), kind: wider(column.kind)? })
            })?,
            9 => Alteration::SetVisible { column: one?.name.clone(), visible: one?.storage == Storage::Invisible },
            10 => Alteration::Harmless(pick(self.random, &HARMLESS)),
            11 if layout.partitions > 0 => Alteration::AddPartition,
            11 if self.mix.row_movement || !layout.key.is_empty() => Alteration::Move,
            12 | 13 if self.mix.truncates => Alteration::Truncate,
            14 if beyond_avro && layout.key.is_empty() => Alteration::AddKey(vec!["ID".into()]),
            14 if beyond_avro && !layout.index_organized && !layout.logs_key_only => Alteration::DropKey,
            15 if beyond_avro => Alteration::RenameTable(self.name("T")),
            16 if beyond_avro => Alteration::DropTable,
            17 if beyond_avro => {
                let column =
                    Column { not_null: self.random.bool(), ..Column::new(&self.name("C"), Type::Varchar2(30)) };
                Alteration::AddWithDefault { column, value: "it's, (new) -- ".into() }
            }
            _ => return None,
        })
    }
}

fn wider(kind: Type) -> Option<Type> {
    match kind {
        Type::Number(9, 0) => Some(Type::Number(18, 0)),
        Type::Number(12, 2) => Some(Type::Number(20, 4)),
        Type::Varchar2(30) => Some(Type::Varchar2(200)),
        Type::Raw(16) => Some(Type::Raw(64)),
        _ => None,
    }
}
