//! Cells as text.

use std::borrow::Cow;

use orefine_model::time::months_to_interval_text;
use orefine_model::{Cell, DataType, Lob, Value};

/// The exact text of a value that is neither a LOB nor a record.
pub fn scalar<'a>(data_type: &DataType, value: Value<'a>) -> Option<Cow<'a, str>> {
    Some(Cow::Owned(match (value, data_type) {
        (Value::Number(text) | Value::Text(text), _) => return Some(Cow::Borrowed(text)),
        (Value::Lob(_) | Value::Record(..), _) => return None,
        (Value::Bytes(bytes), _) => const_hex::encode(bytes),
        (Value::Int(months), DataType::IntervalYearMonth) => months_to_interval_text(months),
        (Value::Int(truth), DataType::Boolean) => (truth != 0).to_string(),
        (Value::Int(number), _) => number.to_string(),
        (Value::Float(number), _) if number.is_infinite() => if number < 0.0 { "-Infinity" } else { "Infinity" }.into(),
        (Value::Float(number), DataType::BinaryFloat) => (number as f32).to_string(),
        (Value::Float(number), _) => number.to_string(),
        (Value::Time(span), DataType::IntervalDaySecond { .. }) => span.to_interval_text(),
        (Value::Time(time), _) => {
            let is_zoned = matches!(data_type, DataType::TimestampTz { .. } | DataType::TimestampLtz { .. });
            let text = if is_zoned { time.to_zoned_text() } else { time.to_wall_clock_text() };
            // Only a plugin can make a time beyond the year 9999.
            text.unwrap_or_else(|| format!("1970-01-01T00:00:00Z/{}", time.to_interval_text()))
        }
    }))
}

/// A cell for people: one line of at most `width` columns, with `?` for a value that redo does not hold.
pub fn cell_text(data_type: &DataType, cell: Cell<'_>, width: usize) -> String {
    let text = match (cell, data_type) {
        (Cell::Null, _) => "NULL".into(),
        (Cell::NotInRedo, _) => "?".into(),
        (Cell::Value(Value::Lob(lob)), _) => lob_start(data_type, lob, width).into(),
        (Cell::Value(Value::Record(cells, image)), DataType::Record(fields)) => {
            let fields = fields.iter().zip(cells);
            let texts = fields.map(|(field, cells)| {
                format!("{}={}", field.name, cell_text(&field.data_type, cells.cell(image), width))
            });
            format!("{{{}}}", texts.collect::<Vec<_>>().join(" ")).into()
        }
        (Cell::Value(value), _) => scalar(data_type, value).unwrap_or_default(),
    };
    console::truncate_str(&one_line(&text), width, "…").into_owned()
}

/// Shows control characters, which would otherwise steer the terminal or end a comment.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { line.extend(character.escape_default()) } else { line.push(character) }
    }
    line
}

fn lob_start(data_type: &DataType, lob: &Lob, width: usize) -> String {
    let mut start = vec![0; lob.size().min(4 * (width as u64).min(1 << 20) + 4) as usize];
    match data_type {
        DataType::Lob(kind) if kind.is_text() && !start.is_empty() && lob.read_at(0, &mut start).is_ok() => {
            start.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned()
        }
        _ => format!("<{} bytes>", lob.size()),
    }
}

/// Whether two cells hold the same value. `==` would not do: it compares records by their position in the block, and
/// NaN is not equal to itself.
pub fn is_same(left: Cell<'_>, right: Cell<'_>) -> bool {
    match (left, right) {
        (Cell::Value(Value::Float(left)), Cell::Value(Value::Float(right))) => left.to_bits() == right.to_bits(),
        (Cell::Value(Value::Record(fields, left)), Cell::Value(Value::Record(_, right))) => {
            fields.iter().all(|field| is_same(field.cell(left), field.cell(right)))
        }
        _ => left == right,
    }
}
