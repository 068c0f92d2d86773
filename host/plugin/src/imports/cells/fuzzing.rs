//! Any bytes as the cells that a guest hands back.

use orefine_model::{ColumnData, DataType, LobKind};

use super::{from_wit, to_wit};
use crate::sandbox::wit::types::{Cells, Heap, Times, Values};

const TYPES: [DataType; 18] = [
    DataType::NUMBER,
    DataType::Number { precision: Some(9), scale: Some(2) },
    DataType::Float { precision: 126 },
    DataType::TEXT,
    DataType::Raw { length: None },
    DataType::Lob(LobKind::Clob),
    DataType::Lob(LobKind::Blob),
    DataType::Boolean,
    DataType::Int32,
    DataType::Int64,
    DataType::IntervalYearMonth,
    DataType::BinaryFloat,
    DataType::BinaryDouble,
    DataType::Date,
    DataType::Timestamp { precision: 9 },
    DataType::TimestampTz { precision: 3 },
    DataType::TimestampLtz { precision: 6 },
    DataType::IntervalDaySecond { precision: 9 },
];

/// Reads a byte each for the type, the kind of values and the number of states, then the states,
/// then the values. Returns the column if the host accepts it.
pub fn fuzz_cells(input: &[u8]) -> Option<(DataType, ColumnData)> {
    let (&[data_type, kind, count], rest) = input.split_first_chunk()?;
    let (states, rest) = rest.split_at_checked(count.into())?;
    let data_type = TYPES[usize::from(data_type) % TYPES.len()].clone();
    let column = from_wit(&data_type, Cells { states: states.to_vec(), values: values(kind, rest)? }).ok()?;
    assert_eq!(column.states(), states);
    // NaN is not equal to itself, and a guest is shown only a LOB's size.
    if column.as_floats().is_none() && !matches!(data_type, DataType::Lob(_)) {
        assert!(from_wit(&data_type, to_wit(&column, 0..column.len())).as_ref() == Ok(&column));
    }
    Some((data_type, column))
}

fn values(kind: u8, bytes: &[u8]) -> Option<Values> {
    let words = || bytes.as_chunks::<8>().0.iter().copied();
    Some(match kind % 6 {
        0 => {
            let (&count, rest) = bytes.split_first()?;
            let (offsets, bytes) = rest.split_at_checked(count.into())?;
            Values::Heap(Heap { offsets: offsets.iter().map(|&offset| offset.into()).collect(), bytes: bytes.to_vec() })
        }
        1 => Values::Ints(words().map(i64::from_le_bytes).collect()),
        2 => Values::Floats(words().map(f64::from_le_bytes).collect()),
        3 => {
            let fractions = || words().skip(1).step_by(2).map(u64::from_le_bytes);
            Values::Times(Times {
                seconds: words().step_by(2).map(i64::from_le_bytes).collect(),
                nanos: fractions().map(|word| word as u32).collect(),
                offsets: fractions().map(|word| (word >> 32) as i32).collect(),
            })
        }
        4 => Values::Lobs(words().map(u64::from_le_bytes).collect()),
        _ => Values::Nested,
    })
}
