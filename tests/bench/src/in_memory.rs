//! The engine's own work on one thread, from LogMiner rows in memory to Avro bytes.

use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, ensure};
use orefine_model::{RedoAddress, RedoId, RedoRow, RowId, Scn, Stop, StoredState, TransactionId, Xid};
use orefine_outlet::Outlet;
use orefine_plugin::{Chain, ChainOptions};
use orefine_redo::{Assembler, BufferConfig, Options, Spill};
use orefine_sink::{Encoder, Record, SinkConfig, SinkContext};
use serde_json::Value;

use crate::measure::cpu_seconds;
use crate::workload::ORDERS;

/// The `orders` capture, as a driver would hand its rows over.
pub struct Rows {
    schema: String,
    rows: Vec<(RedoRow<'static>, String)>,
}

/// CPU seconds.
#[derive(Default)]
pub struct Stages {
    pub total: f64,
    pub plugin: f64,
    pub encoding: f64,
}

impl Rows {
    pub fn read(capture: &Path) -> Result<Self> {
        let redo = std::fs::read_to_string(capture.join("redo.jsonl"))?;
        let rows =
            (1..).zip(redo.lines()).map(|(line, text)| row(line, text).context("a row of `orders` lacks a column"));
        Ok(Self { schema: std::fs::read_to_string(capture.join("schema.sql"))?, rows: rows.collect::<Result<_>>()? })
    }

    /// Passes every row through `plugin`, given as TOML, and hands each record to `emit`.
    pub fn run(&self, plugin: &str, mut emit: impl FnMut(&Record)) -> Result<Stages> {
        let (state, buffer) = (StoredState::default(), BufferConfig::default());
        let spill = Spill::open(&buffer, "bench", Arc::default())?;
        let mut chain =
            Chain::load(&[toml::from_str(plugin)?], ChainOptions::new(spill.clone(), Arc::default(), Stop::default()))?;
        let context = SinkContext { pipeline: "bench".into(), database: "ORCL".into(), ..SinkContext::default() };
        let mut encoder = Encoder::new(&SinkConfig::default(), &context)?;
        let (output, batches) = mpsc::channel();
        let send = move |batch| output.send(batch).map_err(|_| orefine_model::Error::usage("the receiver has gone"));
        let outlet = &mut Outlet::new(buffer.outlet_options(), &state, Box::new(send))?;
        let mut assembler = Assembler::new(Options::new(spill), &state, outlet)?;
        assembler.define_by_script(&self.schema, "schema.sql")?;
        chain.start(&assembler.tables(), &state, None)?;

        let (mut stages, mut values) = (Stages::default(), 0);
        let mut drain = || -> Result<()> {
            for batch in batches.try_iter() {
                let assembled = cpu_seconds();
                let batch = chain.apply(batch)?;
                let transformed = cpu_seconds();
                encoder.encode(&batch, &mut |record| {
                    values += usize::from(record.value.is_some());
                    emit(std::hint::black_box(record));
                    Ok(())
                })?;
                stages.plugin += transformed - assembled;
                stages.encoding += cpu_seconds() - transformed;
            }
            Ok(())
        };
        let started = cpu_seconds();
        for rows in self.rows.chunks(64) {
            rows.iter().try_for_each(|(row, sql)| assembler.row(&RedoRow { sql: sql.as_bytes(), ..*row }, outlet))?;
            drain()?;
        }
        assembler.flush(outlet)?;
        drain()?;
        stages.total = cpu_seconds() - started;
        ensure!(values == ORDERS, "{values} records for {ORDERS} changes");
        Ok(stages)
    }
}

fn row(line: u64, text: &str) -> Option<(RedoRow<'static>, String)> {
    let json: Value = serde_json::from_str(text).ok()?;
    let has_table = json["TABLE_NAME"].is_string();
    let xid = Xid::from_raw(const_hex::decode_to_array(json["XID"].as_str()?).ok()?);
    let row = RedoRow {
        place: RedoId::of_line(line),
        thread: 1,
        rs_id: RedoAddress::parse(json["RS_ID"].as_str()?.as_bytes()),
        scn: Scn(json["SCN"].as_u64()?),
        time: format!("{}Z", json["TIMESTAMP"].as_str()?).parse::<jiff::Timestamp>().ok()?.as_millisecond(),
        transaction: TransactionId { container: 0, xid },
        operation: json["OPERATION_CODE"].as_u64()? as u16,
        owner: if has_table { "SHOP" } else { "" },
        table: if has_table { "ORDERS" } else { "" },
        row_id: RowId::parse(json["ROW_ID"].as_str()?.as_bytes()),
        ..RedoRow::default()
    };
    Some((row, json["SQL_REDO"].as_str()?.to_owned()))
}
