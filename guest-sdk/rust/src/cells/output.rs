//! Gathers cells, written in any order, into a column's flat lists.

use std::collections::BTreeMap;
use std::io::Write;

use jiff::SignedDuration;

use super::{NOT_IN_REDO, NULL, VALUE};
use crate::{Cell, DataType, Lob, Result, Value, bail, host};

const UNWRITTEN: u8 = u8::MAX;

pub(crate) struct OutputColumn {
    data_type: DataType,
    states: Vec<u8>,
    values: Values,
    /// The cells of a LOB column that are streams, by image.
    lobs: BTreeMap<usize, Lob>,
    has_wrong_type: bool,
}

/// An entry counts only while its cell's state is `VALUE`.
enum Values {
    /// Each cell's start and end in `bytes`.
    Heap {
        spans: Vec<(u32, u32)>,
        bytes: Vec<u8>,
    },
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    /// Each cell's time and offset.
    Times(Vec<(SignedDuration, i32)>),
    Record,
}

impl OutputColumn {
    pub fn new(data_type: &DataType, images: usize) -> Self {
        use DataType as T;
        let values = match data_type {
            T::Number { .. } | T::Text | T::Raw | T::Blob | T::Clob | T::Xml | T::Other(_) => {
                Values::Heap { spans: Vec::new(), bytes: Vec::with_capacity(images * 16) }
            }
            T::IntervalYearMonth | T::Boolean | T::Int32 | T::Int64 => Values::Ints(Vec::new()),
            T::BinaryFloat | T::BinaryDouble => Values::Floats(Vec::new()),
            T::Date | T::Timestamp(_) | T::TimestampTz(_) | T::TimestampLtz(_) | T::IntervalDaySecond(_) => {
                Values::Times(Vec::new())
            }
            T::Record => Values::Record,
        };
        let data_type = data_type.clone();
        let mut column = Self { data_type, states: Vec::new(), values, lobs: BTreeMap::new(), has_wrong_type: false };
        column.grow_to(images);
        column
    }

    pub fn grow_to(&mut self, images: usize) {
        self.states.resize(images, UNWRITTEN);
        match &mut self.values {
            Values::Heap { spans, .. } => spans.resize(images, (0, 0)),
            Values::Ints(ints) => ints.resize(images, 0),
            Values::Floats(floats) => floats.resize(images, 0.0),
            Values::Times(times) => times.resize(images, Default::default()),
            Values::Record => {}
        }
    }

    #[inline(always)]
    pub fn set(&mut self, image: usize, cell: Cell<Value<'_>>) {
        self.states[image] = match (&cell, &self.data_type, &mut self.values) {
            // A fast path for text, which is what plugins write most.
            (Cell::Value(Value::Text(text)), DataType::Text, Values::Heap { spans, bytes }) => {
                spans[image] = append(bytes, text.as_bytes());
                VALUE
            }
            (Cell::Value(value), ..) => {
                self.set_value(image, value);
                VALUE
            }
            (Cell::Null, ..) => NULL,
            (Cell::NotInRedo, ..) => NOT_IN_REDO,
        };
    }

    fn set_value(&mut self, image: usize, value: &Value<'_>) {
        use {DataType as T, Value as V};
        self.lobs.remove(&image);
        match (&mut self.values, value, &self.data_type) {
            (Values::Heap { spans, bytes }, V::Text(text), T::Text | T::Clob | T::Xml | T::Blob) => {
                spans[image] = append(bytes, text.as_bytes());
            }
            (Values::Heap { spans, bytes }, V::Bytes(value), T::Raw | T::Clob | T::Xml | T::Blob) => {
                spans[image] = append(bytes, value);
            }
            (Values::Heap { spans, bytes }, V::Number(number), T::Number { .. }) => {
                spans[image] = append(bytes, number.as_str().as_bytes());
            }
            (Values::Heap { spans, bytes }, V::Int(int), T::Number { .. }) => {
                let start = bytes.len() as u32;
                write!(bytes, "{int}").expect("a Vec takes any write");
                spans[image] = (start, bytes.len() as u32);
            }
            (Values::Heap { spans, .. }, V::Lob(lob), T::Clob | T::Xml | T::Blob) => {
                spans[image] = (0, 0);
                self.lobs.insert(image, lob.clone());
            }
            (Values::Ints(ints), &V::Boolean(boolean), T::Boolean) => ints[image] = boolean.into(),
            (Values::Ints(ints), &V::Int(int), T::Int32 | T::Int64 | T::IntervalYearMonth) => ints[image] = int,
            (Values::Floats(floats), &V::Float(float), _) => floats[image] = float,
            (Values::Times(times), &V::Interval(length), T::IntervalDaySecond(_)) => times[image] = (length, 0),
            (Values::Times(times), V::Time(moment), T::TimestampTz(_)) => {
                times[image] = (moment.since_epoch(), moment.offset().map_or(0, |offset| offset.seconds()));
            }
            (Values::Times(times), V::Time(moment), T::Date | T::Timestamp(_) | T::TimestampLtz(_)) => {
                times[image] = (moment.since_epoch(), 0);
            }
            (Values::Record, V::Record, _) => {}
            _ => self.has_wrong_type = true,
        }
    }

    /// Fills each cell that the plugin did not write with the state that `absent` gives for its image; `None` means
    /// NULL. Returns false if `absent` gives `VALUE`, since the plugin then had to write a value.
    pub fn fill_unwritten(&mut self, absent: impl Fn(usize) -> Option<u8>) -> bool {
        let mut unwritten = self.states.iter_mut().enumerate().filter(|(_, state)| **state == UNWRITTEN);
        unwritten.all(|(image, state)| {
            *state = absent(image).unwrap_or(NULL);
            *state != VALUE
        })
    }

    /// The lists, and the LOBs that go beside them. Every cell has been written or filled.
    pub fn finish(self) -> Result<(host::Cells, BTreeMap<usize, Lob>)> {
        let Self { data_type, states, values, mut lobs, has_wrong_type } = self;
        if has_wrong_type {
            bail!("it is {data_type}, and a value of another type was written to it");
        }
        lobs.retain(|&image, _| states[image] == VALUE);
        let values = match values {
            Values::Heap { spans, bytes } => host::Values::Heap(heap(&only_values(spans, &states), bytes)),
            Values::Ints(ints) => host::Values::Ints(only_values(ints, &states)),
            Values::Floats(floats) => host::Values::Floats(only_values(floats, &states)),
            Values::Times(entries) => host::Values::Times(times(&only_values(entries, &states))),
            Values::Record => host::Values::Nested,
        };
        Ok((host::Cells { states, values }, lobs))
    }
}

#[inline]
fn append(bytes: &mut Vec<u8>, value: &[u8]) -> (u32, u32) {
    let start = bytes.len() as u32;
    bytes.extend_from_slice(value);
    (start, bytes.len() as u32)
}

/// Clears what was written to a cell that is no longer a value.
fn only_values<T: Default>(mut entries: Vec<T>, states: &[u8]) -> Vec<T> {
    entries.iter_mut().zip(states).filter(|(_, state)| **state != VALUE).for_each(|(entry, _)| *entry = T::default());
    entries
}

/// The bytes are copied only if cells were written out of order, or twice.
fn heap(spans: &[(u32, u32)], mut bytes: Vec<u8>) -> host::Heap {
    let mut offsets = Vec::with_capacity(spans.len() + 1);
    let (mut size, mut is_in_order) = (0, true);
    offsets.push(0);
    offsets.extend(spans.iter().map(|&(start, end)| {
        is_in_order &= start == size || start == end;
        size += end - start;
        size
    }));
    if is_in_order {
        bytes.truncate(size as usize);
    } else {
        let cells: Vec<_> = spans.iter().map(|&(start, end)| &bytes[start as usize..end as usize]).collect();
        bytes = cells.concat();
    }
    host::Heap { offsets, bytes }
}

/// The contract rounds seconds down, and `SignedDuration` towards zero.
fn times(entries: &[(SignedDuration, i32)]) -> host::Times {
    host::Times {
        seconds: entries.iter().map(|(time, _)| time.as_secs() - i64::from(time.subsec_nanos() < 0)).collect(),
        nanos: entries.iter().map(|(time, _)| time.subsec_nanos().rem_euclid(1_000_000_000) as u32).collect(),
        offsets: entries.iter().map(|&(_, offset)| offset).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_write_to_each_cell_holds_whatever_the_order() {
        let mut column = OutputColumn::new(&DataType::Text, 4);
        for (image, text) in [(2, "c"), (0, "stale"), (1, "secret"), (0, "aa")] {
            column.set(image, Cell::Value(Value::Text(text.into())));
        }
        column.set(1, Cell::NotInRedo);
        assert!(column.fill_unwritten(|_| None));

        let (host::Cells { states, values: host::Values::Heap(heap) }, _) = column.finish().unwrap() else { panic!() };
        assert_eq!((states, heap.offsets, heap.bytes), (vec![0, 2, 0, 1], vec![0, 2, 2, 3, 3], b"aac".to_vec()));
    }

    #[test]
    fn a_negative_time_has_its_seconds_rounded_down() {
        let lists = times(&[(SignedDuration::from_millis(-1250), 0)]);
        assert_eq!((lists.seconds[0], lists.nanos[0]), (-2, 750_000_000));
    }
}
