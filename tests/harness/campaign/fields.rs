//! Whether an Avro field holds a value of the model, under [`FORMAT`].

use apache_avro::types::Value as Avro;
use jiff::civil::DateTime;
use orefine_simulator::Value;
use orefine_simulator::judge::is_zoned_text;

/// With these, a field can be compared without knowing the column's precision.
pub(super) const FORMAT: &str = "[sink.debezium]\ndecimal_handling = \"string\"\ntime_precision = \"nanoseconds\"\n";

/// What each format sends for a value that is not in redo.
const UNAVAILABLE: [&str; 2] = ["__debezium_unavailable_value", "__orefine_unavailable_value"];
/// A twelfth of 365.25 days.
const MICROS_A_MONTH: i64 = 2_629_800_000_000;

/// A record's fields, each out of its union. Anything else has none.
pub(super) fn fields(record: &Avro) -> Vec<(&str, &Avro)> {
    match plain(record) {
        Avro::Record(fields) => fields.iter().map(|(name, value)| (name.as_str(), plain(value))).collect(),
        _ => vec![],
    }
}

pub(super) fn field<'a>(record: &'a Avro, name: &str) -> &'a Avro {
    fields(record).into_iter().find(|(own, _)| *own == name).map_or(&Avro::Null, |(_, value)| value)
}

fn plain(value: &Avro) -> &Avro {
    if let Avro::Union(_, inner) = value { inner } else { value }
}

/// The text of a string or a whole number.
pub(super) fn text(value: &Avro) -> String {
    match value {
        Avro::String(text) => text.clone(),
        Avro::Int(number) => number.to_string(),
        Avro::Long(number) => number.to_string(),
        other => format!("{other:?}"),
    }
}

pub(super) fn is_unavailable(found: &Avro) -> bool {
    UNAVAILABLE
        .into_iter()
        .any(|marker| holds(found, &marker.into()) || holds(found, &marker.as_bytes().to_vec().into()))
}

pub(super) fn difference(column: &str, value: &Value, found: &Avro) -> String {
    format!("{column} is {:.200}, but came out {:.200}", format!("{value:?}"), format!("{found:?}"))
}

pub(super) fn holds(found: &Avro, value: &Value) -> bool {
    const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    match (found, value) {
        (Avro::Null, Value::Null) => true,
        (Avro::Int(_) | Avro::Long(_), Value::Number(decimal)) => text(found) == *decimal,
        (Avro::String(found), Value::Number(decimal)) if found.contains('.') => {
            found.trim_end_matches('0').trim_end_matches('.') == decimal
        }
        (Avro::String(found), Value::Number(text) | Value::Text(text)) => found == text,
        (Avro::Float(found), _) => value.same(&Value::Float(*found)),
        (Avro::Double(found), _) => value.same(&Value::Double(*found)),
        (Avro::Bytes(found), Value::Bytes(bytes)) => found == bytes,
        (Avro::Long(found), Value::Time(time)) => i128::from(*found) == time.duration_since(EPOCH).as_nanos(),
        (Avro::String(found), Value::Time(time)) => is_zoned_text(found, *time, 0),
        (Avro::String(found), Value::Zoned(time, zone)) => is_zoned_text(found, *time, *zone),
        (Avro::Long(found), Value::Months(months)) => *found == i64::from(*months) * MICROS_A_MONTH,
        (Avro::Long(found), Value::Span(span)) => i128::from(*found) == span.as_micros(),
        _ => false,
    }
}
