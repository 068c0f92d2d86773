//! Uses the parts of the SDK that no example does, so that tests can try them against the real host.

use std::io::{Read, Seek, SeekFrom};

use orefine_sdk::{
    Any, Column, DataType, Field, Int, LobPlan, LobTransform, LobValue, NoConfig, Outcome, Plan, Raw, Record, Result,
    Row, RowTransform, Text, Time, Verdict, log,
};

/// Replaces each CLOB by its last three bytes, and leaves other LOBs alone.
struct Tail(Option<Field<Text>>);

impl LobTransform for Tail {
    type Config = NoConfig;

    fn plan(_: &NoConfig, column: &mut LobPlan<'_>) -> Result<Self> {
        let is_clob = column.info().data_type == DataType::Clob;
        is_clob.then(|| column.field("tail", DataType::Text, true)).transpose().map(Self)
    }

    fn lob(&mut self, lob: &LobValue) -> Result<Outcome> {
        let (mut reader, mut tail) = (lob.reader(), String::new());
        reader.seek(SeekFrom::End(-3))?;
        reader.read_to_string(&mut tail)?;
        Ok(Outcome::Record(Record::new().with(self.0.expect("only planned columns have calls"), tail)))
    }
}

/// Makes two rows of each, writing every cell back as it came, and adds a record of what the host gives.
struct Twice {
    columns: Vec<Column<Any>>,
    name: Column<Text>,
    copy: Column<Int>,
    host: Column<Any>,
    now: Column<Time>,
    random: Column<Raw>,
}

impl RowTransform for Twice {
    type Config = NoConfig;

    fn plan(_: &NoConfig, table: &mut Plan) -> Result<Self> {
        let mut old = table.columns().to_vec();
        old.retain(|column| column.data_type != DataType::Record && !column.is_key);
        let columns = old.iter().map(|column| table.rewrite(column)).collect::<Result<_>>()?;
        let copy = table.add("COPY", DataType::Int32, false)?;
        table.set_key(&[table.key(), &[copy.id()]].concat());
        let host: Column<Any> = table.add("HOST", DataType::Record, false)?;
        let now = table.add_field(host.id(), "now", DataType::TimestampLtz(9), false)?;
        let random = table.add_field(host.id(), "random", DataType::Raw, false)?;
        Ok(Self { columns, name: table.read("NAME")?, copy, host, now, random })
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        let name = row.get(self.name).value().unwrap_or_default();
        log::warn!("saw {name} at SCN {}", row.scn());
        assert!(name != "poison", "cannot take {name}");
        for copy in 1..=2 {
            let (mut added, mut random) = (row.add_change(row.operation()), [0; 16]);
            orefine_sdk::random(&mut random);
            self.columns.iter().for_each(|&column| added.map(column, |value| value));
            added.fill(self.copy, copy);
            added.fill(self.host, orefine_sdk::Value::Record);
            added.fill(self.now, orefine_sdk::now());
            added.fill(self.random, &random[..]);
        }
        Ok(Verdict::Drop)
    }
}

orefine_sdk::export!(rows = Twice, lobs = Tail);
