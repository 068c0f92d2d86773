//! Tells whether a new build of a plugin makes the same keys as the last one, by running both on the same sample rows.
//!
//! A plugin that declares a key recipe needs none of this. For any other, the host knows only that its file has
//! changed. Asking for an acknowledgement at every build would teach operators to give it without reading.

use std::sync::Arc;

use orefine_model::{
    Batch, Cell, Column, ColumnData, CommitOrder, DataType, Lob, LobKind, Moment, Op, Scn, SnapshotChunk, StateRecord,
    Table, TextKind, Value,
};
use orefine_publication::digest;

use super::generation::PlannedStep;
use crate::plan::Behaviour;
use crate::plugin::Plugin;
use crate::step::{self, Faults, SourceChanges, StepRow, TableRows};

/// Typical keys, with the details on which two ways of normalising a key tend to differ, such as case and blanks.
/// Stored digests depend on this list: after a change to it, each such pipeline asks for an acknowledgement at its
/// plugin's next build.
const TEXTS: [&str; 16] = [
    "A",
    "abc",
    "MiXed Case",
    "  padded  ",
    "007",
    "-12.50",
    "Ann.Lee+tag@Example.ORG",
    "+43 (316) 555-0100",
    "4111 1111 1111 1111",
    "DE89370400440532013000",
    "3F2504E0-4f89-11D3-9A0C-0305E82C3301",
    "EU-2030/01_x:y,z;#",
    "2030-01-31T12:00:00",
    "Straße Éİı ǅ",
    "東京 🙂",
    "tab\tand\nline, in a text that is long enough to show where a plugin cuts one short, if it does",
];
const NUMBERS: [i64; 16] =
    [0, 1, 2, 7, 10, 99, 100, 255, 1000, 65_536, 1_234_567, 2_147_483_648, 987_654_321_012_345, -1, -42, -100_000];

/// A digest of the keys that `steps` make of the sample rows, and of everything except the plugins' builds that could
/// change those keys. `key` indexes the columns of the last step's output.
///
/// It is `None` if it would prove nothing, because a plugin refuses a sample row or the keys come out unchanged. It is
/// also `None` if a plugin has state or reaches outside its sandbox, since it must not do that with made-up rows.
pub(super) fn sample_keys(
    plugins: &mut [Plugin],
    source: &Arc<Table>,
    steps: &[PlannedStep],
    key: &[&Column],
) -> Option<String> {
    let writes_key = |step: &PlannedStep| {
        let draft = &step.plan.draft;
        draft.written.iter().any(|&node| key.iter().any(|column| column.id == draft.nodes[node].column.id))
    };
    let steps = &steps[..=steps.iter().rposition(writes_key)?];
    let is_filter = |step: &&PlannedStep| matches!(plugins[step.plugin].behaviour, Behaviour::Filter { .. });
    let steps: Vec<_> = steps.iter().filter(|step| !is_filter(step)).collect();
    let involved = || steps.iter().map(|step| &plugins[step.plugin]);
    let is_confined = |plugin: &Plugin| {
        let grants = &plugin.config.grants;
        plugin.state_recipe.is_none() && grants.http.is_empty() && grants.store.is_none()
    };
    if source.id.is_output() || !involved().all(is_confined) || involved().all(|it| it.key_settings == it.key_recipe) {
        return None;
    }
    let mut parts: Vec<_> = involved().map(|plugin| plugin.key_settings.clone()).collect();

    let (log, given) = sample_rows(source);
    let (mut rows, mut faults) = (given.clone(), Faults::default());
    for step in &steps {
        let plugin = &mut plugins[step.plugin];
        // Keep the sample rows out of the plugin's metrics.
        let metrics = std::mem::take(&mut plugin.metrics);
        rows = step::run(plugin, &step.plan, &log, rows, &mut faults).rows;
        plugin.metrics = metrics;
    }
    if faults.stop.is_some() || !faults.dropped.is_empty() || rows.rows.is_empty() {
        return None;
    }
    let keys_in = |table: &Table, rows: &TableRows| -> Vec<String> {
        let data = |column: &&Column| Some(&rows.columns[table.columns.iter().position(|it| it.id == column.id)?]);
        key.iter().filter_map(data).flat_map(|data| (0..data.len()).map(|image| cell_text(data.cell(image)))).collect()
    };
    let keys = keys_in(&steps.last()?.plan.output, &rows);
    if keys == keys_in(source, &given) {
        return None;
    }
    parts.extend(key.iter().map(|column| format!("{} {}", column.id.0, column.data_type)).chain(keys));
    Some(digest(&parts))
}

fn cell_text(cell: Cell<'_>) -> String {
    match cell {
        Cell::Value(Value::Number(text) | Value::Text(text)) => format!("'{text}"),
        Cell::Value(Value::Bytes(bytes)) => const_hex::encode(bytes),
        Cell::Value(Value::Int(number)) => number.to_string(),
        Cell::Value(Value::Float(number)) => number.to_bits().to_string(),
        Cell::Value(Value::Time(Moment { seconds, nanos, offset })) => format!("{seconds} {nanos} {offset}"),
        Cell::Value(Value::Lob(_) | Value::Record(..)) | Cell::Null | Cell::NotInRedo => "none".into(),
    }
}

/// Inserts of one transaction.
fn sample_rows(table: &Arc<Table>) -> (Arc<SourceChanges>, TableRows) {
    let chunk = SnapshotChunk {
        table: table.clone(),
        scn: Scn(0),
        time: 0,
        columns: table.columns.iter().map(sample_column).collect(),
        row_ids: Vec::new(),
        is_first: false,
        progress: StateRecord::deletion(""),
    };
    let mut batch = Batch::default();
    batch.add_snapshot(chunk, CommitOrder::default());
    let Batch { mut changes, transactions, mut blocks, .. } = batch;
    changes.iter_mut().for_each(|change| change.op = Op::Insert);
    let rows = (0..changes.len() as u32).map(|source| StepRow::new(source, Op::Insert, None));
    let rows = TableRows::new(rows.collect(), blocks.pop().map(|block| block.columns).unwrap_or_default());
    (Arc::new(SourceChanges { changes, transactions, claims: Arc::default() }), rows)
}

/// Each column starts at a different place in the sample lists, so that swapping two columns changes the keys.
fn sample_column(column: &Column) -> ColumnData {
    let mut data = ColumnData::new(&column.data_type);
    for row in 0..TEXTS.len() {
        let place = (row + column.id.0 as usize) % TEXTS.len();
        let (text, number) = (TEXTS[place], NUMBERS[place]);
        let cut =
            |length: Option<u32>| text.chars().take(length.map_or(usize::MAX, |it| it as usize)).collect::<String>();
        match column.data_type {
            DataType::Number { precision, scale } => {
                let (precision, scale) = (i64::from(precision.unwrap_or(18)), i64::from(scale.unwrap_or(0)));
                let digits = number % 10_i64.pow(precision.min(18) as u32);
                let number = orefine_model::number::to_plain(&format!("{digits}e{}", -scale));
                data.push(number.as_deref().map_or(Cell::Null, |number| Cell::Value(Value::Number(number))));
            }
            DataType::Float { .. } => data.push_value(Value::Number(&number.to_string())),
            DataType::Text { kind: TextKind::Char | TextKind::NChar, length, .. } => {
                data.push_value(Value::Text(&format!("{:1$}", cut(length), length.unwrap_or(0) as usize)));
            }
            DataType::Text { length, .. } => data.push_value(Value::Text(&cut(length))),
            DataType::Raw { length } => {
                data.push_value(Value::Bytes(&text.as_bytes()[..text.len().min(length.unwrap_or(u32::MAX) as usize)]));
            }
            DataType::BinaryFloat | DataType::BinaryDouble => {
                data.push_value(Value::Float((number % 1000) as f64 / 4.0))
            }
            DataType::Date
            | DataType::Timestamp { .. }
            | DataType::TimestampTz { .. }
            | DataType::TimestampLtz { .. }
            | DataType::IntervalDaySecond { .. } => {
                data.push_value(Value::Time(Moment { seconds: number % (1 << 32), nanos: 0, offset: 0 }));
            }
            DataType::IntervalYearMonth | DataType::Int32 | DataType::Int64 => {
                data.push_value(Value::Int(number % 1000))
            }
            DataType::Boolean => data.push_value(Value::Int(number & 1)),
            DataType::Lob(LobKind::Xml) | DataType::Record(_) | DataType::Unsupported(_) => data.push(Cell::Null),
            DataType::Lob(_) => data.push_value(Value::Lob(&Lob::inline(text.as_bytes()))),
        }
    }
    data
}
