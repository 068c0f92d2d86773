use std::io::{BufReader, Read};

use orefine_sdk::{ColumnInfo, DataType, Field, Int, LobPlan, LobTransform, LobValue, Outcome, Record, Result, Table};

#[derive(serde::Deserialize)]
struct Config {
    column: String,
}

/// Replaces a LOB by a record that says how many lines it has.
struct CountLines {
    lines: Field<Int>,
}

impl LobTransform for CountLines {
    type Config = Config;

    fn columns(config: &Config, table: &Table) -> Result<Vec<ColumnInfo>> {
        Ok(table.select(&config.column))
    }

    fn plan(_config: &Config, column: &mut LobPlan) -> Result<Self> {
        Ok(Self { lines: column.field("LINES", DataType::Int64, false)? })
    }

    fn lob(&mut self, lob: &LobValue) -> Result<Outcome> {
        // The content streams from the host, so it may be larger than the plugin's memory.
        let mut lines = 0_i64;
        for byte in BufReader::new(lob.reader()).bytes() {
            lines += i64::from(byte? == b'\n');
        }
        Ok(Outcome::Record(Record::new().with(self.lines, lines)))
    }
}

orefine_sdk::export!(lobs = CountLines);
