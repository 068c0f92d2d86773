//! Reads cells from a column's flat lists, without copying them.

use std::ops::Range;
use std::rc::Rc;

use jiff::SignedDuration;

use super::{NULL, VALUE};
use crate::{Cell, ColumnId, DataType, Decimal, Lob, Moment, Value, host};

pub(crate) struct InputColumn {
    states: Vec<u8>,
    values: Values,
}

enum Values {
    Text(Vec<u32>, String),
    Number(Vec<u32>, String),
    Bytes(Vec<u32>, Vec<u8>),
    Int(Vec<i64>),
    Boolean(Vec<i64>),
    Float(Vec<f64>),
    Time {
        times: host::Times,
        is_zoned: bool,
    },
    Interval(host::Times),
    /// They stay in the host until the plugin asks for one.
    Lob(Rc<host::Changes>, ColumnId),
    Record,
}

impl InputColumn {
    pub fn fetch(changes: &Rc<host::Changes>, id: ColumnId, data_type: &DataType) -> Self {
        match changes.cells(id.0) {
            host::Cells { states, values: host::Values::Lobs(_) } => {
                Self { states, values: Values::Lob(Rc::clone(changes), id) }
            }
            cells => Self::new(cells, data_type),
        }
    }

    /// For cells that hold their values, which those of the host's LOBs do not.
    pub fn new(cells: host::Cells, data_type: &DataType) -> Self {
        use {DataType as T, host::Values as V};
        let text = |bytes| String::from_utf8(bytes).expect("the host sends text as UTF-8");
        let values = match (cells.values, data_type) {
            (V::Heap(heap), T::Number { .. }) => Values::Number(heap.offsets, text(heap.bytes)),
            (V::Heap(heap), _) if data_type.is_text() => Values::Text(heap.offsets, text(heap.bytes)),
            (V::Heap(heap), _) => Values::Bytes(heap.offsets, heap.bytes),
            (V::Ints(ints), T::Boolean) => Values::Boolean(ints),
            (V::Ints(ints), _) => Values::Int(ints),
            (V::Floats(floats), _) => Values::Float(floats),
            (V::Times(times), T::IntervalDaySecond(_)) => Values::Interval(times),
            (V::Times(times), _) => Values::Time { times, is_zoned: !matches!(data_type, T::Date | T::Timestamp(_)) },
            (V::Nested, _) => Values::Record,
            (V::Lobs(_), _) => unreachable!("a LOB plan cannot read another LOB"),
        };
        Self { states: cells.states, values }
    }

    pub fn state(&self, image: usize) -> u8 {
        self.states[image]
    }

    #[inline(always)]
    pub fn cell(&self, image: usize) -> Cell<Value<'_>> {
        match (self.states[image], &self.values) {
            // A fast path for text, which is what plugins read most.
            (VALUE, Values::Text(offsets, text)) => Cell::Value(Value::Text(text[span(offsets, image)].into())),
            (VALUE, _) => Cell::Value(self.value(image)),
            (NULL, _) => Cell::Null,
            _ => Cell::NotInRedo,
        }
    }

    fn value(&self, image: usize) -> Value<'_> {
        let length = |times: &host::Times| SignedDuration::new(times.seconds[image], times.nanos[image] as i32);
        match &self.values {
            Values::Text(offsets, text) => Value::Text(text[span(offsets, image)].into()),
            Values::Number(offsets, text) => Value::Number(Decimal::from_canonical(&text[span(offsets, image)])),
            Values::Bytes(offsets, bytes) => Value::Bytes(bytes[span(offsets, image)].into()),
            Values::Int(ints) => Value::Int(ints[image]),
            Values::Boolean(ints) => Value::Boolean(ints[image] != 0),
            Values::Float(floats) => Value::Float(floats[image]),
            Values::Time { times, is_zoned } => {
                Value::Time(Moment::new(length(times), is_zoned.then_some(times.offsets[image])))
            }
            Values::Interval(times) => Value::Interval(length(times)),
            Values::Lob(changes, column) => {
                Value::Lob(Lob::new(changes.lob(column.0, image as u32).expect("the host has a LOB for each value")))
            }
            Values::Record => Value::Record,
        }
    }
}

#[inline]
fn span(offsets: &[u32], image: usize) -> Range<usize> {
    offsets[image] as usize..offsets[image + 1] as usize
}
