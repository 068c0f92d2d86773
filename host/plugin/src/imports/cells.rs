//! Cells on their way into a guest, and the checks on those that come back.

#[cfg(feature = "fuzzing")]
pub(super) mod fuzzing;

use std::ops::Range;

use orefine_model::time::NANOS_PER_SECOND;
use orefine_model::{Cell, ColumnData, DataType, Lob, Moment, State, Value};

use crate::sandbox::wit::types::{Cells, Heap, Times, Values};

/// What is wrong, in words that quote no value.
type Checked<T> = Result<T, &'static str>;

const WRONG_LENGTH: &str = "a list has another length than the states";
/// Oracle's intervals have at most nine digits of days or years.
const INTERVAL_BOUND: u64 = 1_000_000_000;
const WIDEST_OFFSET: u32 = 18 * 3600;

pub(super) fn to_wit(column: &ColumnData, images: Range<usize>) -> Cells {
    let values = if let Some((offsets, bytes)) = column.as_heap() {
        let (start, end) = (offsets[images.start], offsets[images.end]);
        Values::Heap(Heap {
            offsets: offsets[images.start..=images.end].iter().map(|offset| offset - start).collect(),
            bytes: bytes[start as usize..end as usize].to_vec(),
        })
    } else if let Some(ints) = column.as_ints() {
        Values::Ints(ints[images.clone()].to_vec())
    } else if let Some(floats) = column.as_floats() {
        Values::Floats(floats[images.clone()].to_vec())
    } else if let Some(times) = column.as_times() {
        let times = times[images.clone()].iter();
        Values::Times(Times {
            seconds: times.clone().map(|time| time.seconds).collect(),
            nanos: times.clone().map(|time| time.nanos).collect(),
            offsets: times.map(|time| time.offset).collect(),
        })
    } else if column.as_fields().is_some() {
        Values::Nested
    } else {
        let size = |image| if let Cell::Value(Value::Lob(lob)) = column.cell(image) { lob.size() } else { 0 };
        Values::Lobs(images.clone().map(size).collect())
    };
    Cells { states: column.states()[images].to_vec(), values }
}

pub(super) fn size(cells: &Cells) -> usize {
    cells.states.len()
        + match &cells.values {
            Values::Heap(heap) => heap.offsets.len() * 4 + heap.bytes.len(),
            Values::Times(_) => cells.states.len() * 16,
            _ => cells.states.len() * 8,
        }
}

/// A record comes back as its states alone.
pub(super) fn from_wit(data_type: &DataType, Cells { states, values }: Cells) -> Checked<ColumnData> {
    use DataType as T;
    match (data_type, values) {
        (T::Number { .. } | T::Float { .. } | T::Text { .. } | T::Raw { .. }, Values::Heap(heap)) => {
            let column = ColumnData::from_heap(data_type, states, heap.offsets, heap.bytes)?;
            check_numbers(data_type, &column).map(|()| column)
        }
        (T::Lob(kind), Values::Heap(heap)) => {
            let plain = if kind.is_text() { T::TEXT } else { T::Raw { length: None } };
            let plain = ColumnData::from_heap(&plain, states, heap.offsets, heap.bytes)?;
            Ok(to_lobs(data_type, &plain))
        }
        (T::Boolean | T::Int32 | T::Int64 | T::IntervalYearMonth, Values::Ints(ints)) => {
            collect(data_type, &states, ints.into_iter(), |int| check_int(data_type, int))
        }
        (T::BinaryFloat, Values::Floats(floats)) => collect(data_type, &states, floats.into_iter(), check_float),
        (T::BinaryDouble, Values::Floats(floats)) => {
            collect(data_type, &states, floats.into_iter(), |float| Ok(Value::Float(float)))
        }
        (_, Values::Times(Times { seconds, nanos, offsets })) if second_digits(data_type).is_some() => {
            if nanos.len() != seconds.len() || offsets.len() != seconds.len() {
                return Err(WRONG_LENGTH);
            }
            let times = seconds.into_iter().zip(nanos).zip(offsets);
            let times = times.map(|((seconds, nanos), offset)| Moment { seconds, nanos, offset });
            collect(data_type, &states, times, |time| check_time(data_type, time))
        }
        (T::Record(_), Values::Nested) => ColumnData::from_fields(states, Vec::new()),
        _ => Err("the values are of another kind than the column's type"),
    }
}

fn collect<T>(
    data_type: &DataType,
    states: &[u8],
    values: impl ExactSizeIterator<Item = T>,
    check: impl Fn(T) -> Checked<Value<'static>>,
) -> Checked<ColumnData> {
    if values.len() != states.len() {
        return Err(WRONG_LENGTH);
    }
    let mut column = ColumnData::new(data_type);
    for (&state, value) in states.iter().zip(values) {
        column.push(match State::from_byte(state).ok_or("a state is not 0, 1 or 2")? {
            State::Value => Cell::Value(check(value)?),
            State::Null => Cell::Null,
            State::NotInRedo => Cell::NotInRedo,
        });
    }
    Ok(column)
}

/// The content of a LOB, text or RAW value.
pub(super) fn as_lob(value: Value<'_>) -> Option<Lob> {
    match value {
        Value::Lob(lob) => Some(lob.clone()),
        Value::Text(text) => Some(Lob::inline(text.as_bytes())),
        Value::Bytes(bytes) => Some(Lob::inline(bytes)),
        _ => None,
    }
}

fn to_lobs(data_type: &DataType, plain: &ColumnData) -> ColumnData {
    let mut column = ColumnData::new(data_type);
    for image in 0..plain.len() {
        match plain.cell(image) {
            Cell::Value(value) => column.push_value(Value::Lob(&as_lob(value).expect("text or bytes"))),
            absent => column.push(absent),
        }
    }
    column
}

fn check_int(data_type: &DataType, int: i64) -> Checked<Value<'static>> {
    let fits = match data_type {
        DataType::Boolean => int == 0 || int == 1,
        DataType::Int32 => i32::try_from(int).is_ok(),
        DataType::IntervalYearMonth => int.unsigned_abs() < INTERVAL_BOUND * 12,
        _ => true,
    };
    if fits { Ok(Value::Int(int)) } else { Err("a value is out of its type's range") }
}

fn check_float(float: f64) -> Checked<Value<'static>> {
    let rounded = f64::from(float as f32);
    let overflows = rounded.is_infinite() && float.is_finite();
    if overflows { Err("a value is out of its type's range") } else { Ok(Value::Float(rounded)) }
}

fn second_digits(data_type: &DataType) -> Option<u8> {
    match *data_type {
        DataType::Date => Some(0),
        DataType::Timestamp { precision }
        | DataType::TimestampTz { precision }
        | DataType::TimestampLtz { precision }
        | DataType::IntervalDaySecond { precision } => Some(precision.min(9)),
        _ => None,
    }
}

fn check_time(data_type: &DataType, time: Moment) -> Checked<Value<'static>> {
    let widest_offset = if matches!(data_type, DataType::TimestampTz { .. }) { WIDEST_OFFSET } else { 0 };
    let step = 10_u32.pow(9 - u32::from(second_digits(data_type).unwrap_or(9)));
    if time.offset.unsigned_abs() > widest_offset {
        return Err("a time has an offset that its type cannot hold");
    }
    if time.nanos >= NANOS_PER_SECOND || !time.nanos.is_multiple_of(step) {
        return Err("a time has a fraction of a second that its type cannot hold");
    }
    let is_interval = matches!(data_type, DataType::IntervalDaySecond { .. });
    if time.seconds.unsigned_abs() > INTERVAL_BOUND * 86_400 || !(is_interval || time.to_civil().is_some()) {
        return Err("a time is out of its type's range");
    }
    Ok(Value::Time(time))
}

fn check_numbers(data_type: &DataType, column: &ColumnData) -> Checked<()> {
    let &DataType::Number { precision, scale: Some(scale) } = data_type else { return Ok(()) };
    let is_fit = |image| match column.cell(image) {
        Cell::Value(Value::Number(number)) => fits(number, precision.unwrap_or(38).into(), scale.into()),
        _ => true,
    };
    if (0..column.len()).all(is_fit) { Ok(()) } else { Err("a number does not fit the precision and scale") }
}

/// Whether `NUMBER(precision, scale)` holds a plain decimal without rounding.
fn fits(number: &str, precision: isize, scale: isize) -> bool {
    let unsigned = number.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let count = |digits: &str| digits.len() as isize;
    let places_before = match whole {
        "0" if fraction.is_empty() => return true,
        "0" => count(fraction.trim_start_matches('0')) - count(fraction),
        _ => count(whole),
    };
    let places_after = match fraction {
        "" => count(whole.trim_end_matches('0')) - count(whole),
        _ => count(fraction),
    };
    places_after <= scale && places_before <= precision - scale
}

#[cfg(test)]
mod tests;
