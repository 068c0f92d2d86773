//! One column of a block: a state for each image, and flat lists of values, as Arrow has them.

use std::fmt;

use crate::{Cell, DataType, Lob, Moment, State, Value};

/// The most that a cell takes in a record beside its text or bytes: a union's branch, and a number or a length.
const CELL_OVERHEAD: u64 = 9;

/// Every list has one entry for each image. For a cell that is NULL or not in redo, that entry is zero or empty.
///
/// The `push_*` calls panic on a column of another type, which is a bug in the caller: data is
/// checked against its type before it gets here.
#[derive(Clone, PartialEq)]
pub struct ColumnData {
    states: Vec<u8>,
    values: Values,
}

#[derive(Clone, PartialEq)]
enum Values {
    /// `offsets` starts with 0 and has one more entry than there are images.
    Text {
        is_number: bool,
        offsets: Vec<u32>,
        text: String,
    },
    Bytes {
        offsets: Vec<u32>,
        bytes: Vec<u8>,
    },
    Int(Vec<i64>),
    Float(Vec<f64>),
    Time(Vec<Moment>),
    Lob(Vec<Option<Lob>>),
    Record(Vec<ColumnData>),
}

impl ColumnData {
    pub fn new(data_type: &DataType) -> Self {
        Self::with_capacity(data_type, 0, 0)
    }

    /// With room for `images` cells, whose text or RAW values hold `bytes` in all.
    pub fn with_capacity(data_type: &DataType, images: usize, bytes: usize) -> Self {
        use DataType as T;
        let offsets = || {
            let mut offsets = Vec::with_capacity(images + 1);
            offsets.push(0);
            offsets
        };
        let text = |is_number| Values::Text { is_number, offsets: offsets(), text: String::with_capacity(bytes) };
        let values = match data_type {
            T::Number { .. } | T::Float { .. } => text(true),
            T::Text { .. } | T::Unsupported(_) => text(false),
            T::Raw { .. } => Values::Bytes { offsets: offsets(), bytes: Vec::with_capacity(bytes) },
            T::BinaryFloat | T::BinaryDouble => Values::Float(Vec::with_capacity(images)),
            T::IntervalYearMonth | T::Boolean | T::Int32 | T::Int64 => Values::Int(Vec::with_capacity(images)),
            T::Date
            | T::Timestamp { .. }
            | T::TimestampTz { .. }
            | T::TimestampLtz { .. }
            | T::IntervalDaySecond { .. } => Values::Time(Vec::with_capacity(images)),
            T::Lob(_) => Values::Lob(Vec::with_capacity(images)),
            T::Record(fields) => Values::Record(fields.iter().map(|field| Self::new(&field.data_type)).collect()),
        };
        Self { states: Vec::with_capacity(images), values }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn is_empty(&self) -> bool {
        self.states.is_empty()
    }

    #[inline]
    pub fn state(&self, image: usize) -> State {
        match self.states[image] {
            0 => State::Value,
            1 => State::Null,
            _ => State::NotInRedo,
        }
    }

    #[inline(always)]
    pub fn cell(&self, image: usize) -> Cell<'_> {
        match self.state(image) {
            State::Null => Cell::Null,
            State::NotInRedo => Cell::NotInRedo,
            State::Value => Cell::Value(match &self.values {
                Values::Text { is_number: true, offsets, text } => Value::Number(&text[span(offsets, image)]),
                Values::Text { is_number: false, offsets, text } => Value::Text(&text[span(offsets, image)]),
                Values::Bytes { offsets, bytes } => Value::Bytes(&bytes[span(offsets, image)]),
                Values::Int(values) => Value::Int(values[image]),
                Values::Float(values) => Value::Float(values[image]),
                Values::Time(values) => Value::Time(values[image]),
                Values::Lob(lobs) => Value::Lob(lobs[image].as_ref().expect("a LOB for each value")),
                Values::Record(fields) => Value::Record(fields, image),
            }),
        }
    }

    #[inline]
    pub fn push(&mut self, cell: Cell<'_>) {
        match cell {
            Cell::Null => self.push_absent(State::Null),
            Cell::NotInRedo => self.push_absent(State::NotInRedo),
            Cell::Value(value) => self.push_value(value),
        }
    }

    #[inline(always)]
    pub fn push_value(&mut self, value: Value<'_>) {
        match (&mut self.values, value) {
            (Values::Text { is_number: true, offsets, text }, Value::Number(value))
            | (Values::Text { is_number: false, offsets, text }, Value::Text(value)) => {
                text.push_str(value);
                offsets.push(offset(text.len()));
            }
            (Values::Bytes { offsets, bytes }, Value::Bytes(value)) => {
                bytes.extend_from_slice(value);
                offsets.push(offset(bytes.len()));
            }
            (Values::Int(values), Value::Int(value)) => values.push(value),
            (Values::Float(values), Value::Float(value)) => values.push(value),
            (Values::Time(values), Value::Time(value)) => values.push(value),
            (Values::Lob(lobs), Value::Lob(lob)) => lobs.push(Some(lob.clone())),
            (Values::Record(fields), Value::Record(from, image)) if fields.len() == from.len() => {
                Self::push_fields(fields, from, image);
            }
            _ => panic!("a value was pushed onto a column of another type"),
        }
        self.states.push(State::Value as u8);
    }

    #[inline(never)]
    fn push_fields(fields: &mut [Self], from: &[Self], image: usize) {
        fields.iter_mut().zip(from).for_each(|(field, from)| field.push(from.cell(image)));
    }

    /// A record's fields share its absence.
    fn push_absent(&mut self, state: State) {
        match &mut self.values {
            Values::Text { offsets, .. } | Values::Bytes { offsets, .. } => offsets.push(offsets[offsets.len() - 1]),
            Values::Int(values) => values.push(0),
            Values::Float(values) => values.push(0.0),
            Values::Time(values) => values.push(Moment::default()),
            Values::Lob(lobs) => lobs.push(None),
            Values::Record(fields) => fields.iter_mut().for_each(|field| field.push_absent(state)),
        }
        self.states.push(state as u8);
    }

    /// Drops the images from `len` on.
    pub fn truncate(&mut self, len: usize) {
        let len = len.min(self.len());
        self.states.truncate(len);
        match &mut self.values {
            Values::Text { offsets, text, .. } => {
                offsets.truncate(len + 1);
                text.truncate(offsets[len] as usize);
            }
            Values::Bytes { offsets, bytes } => {
                offsets.truncate(len + 1);
                bytes.truncate(offsets[len] as usize);
            }
            Values::Int(values) => values.truncate(len),
            Values::Float(values) => values.truncate(len),
            Values::Time(values) => values.truncate(len),
            Values::Lob(lobs) => lobs.truncate(len),
            Values::Record(fields) => fields.iter_mut().for_each(|field| field.truncate(len)),
        }
    }

    /// Adds all the images of another column of the same type.
    pub fn append(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
            return;
        }
        let join = |offsets: &mut Vec<u32>, more: &[u32], total: usize| {
            let base = offset(total) - more[more.len() - 1];
            offsets.extend(more[1..].iter().map(|end| base + end));
        };
        match (&mut self.values, other.values) {
            (Values::Text { offsets, text, .. }, Values::Text { offsets: ends, text: more, .. }) => {
                text.push_str(&more);
                join(offsets, &ends, text.len());
            }
            (Values::Bytes { offsets, bytes }, Values::Bytes { offsets: ends, bytes: more }) => {
                bytes.extend(more);
                join(offsets, &ends, bytes.len());
            }
            (Values::Int(values), Values::Int(more)) => values.extend(more),
            (Values::Float(values), Values::Float(more)) => values.extend(more),
            (Values::Time(values), Values::Time(more)) => values.extend(more),
            (Values::Lob(lobs), Values::Lob(more)) => lobs.extend(more),
            (Values::Record(fields), Values::Record(more)) if fields.len() == more.len() => {
                fields.iter_mut().zip(more).for_each(|(field, more)| field.append(more));
            }
            _ => panic!("a column was appended to one of another type"),
        }
        self.states.extend(other.states);
    }

    /// A column of the given images, in the given order.
    pub fn take(&self, data_type: &DataType, images: impl IntoIterator<Item = usize>) -> Self {
        let mut taken = Self::new(data_type);
        images.into_iter().for_each(|image| taken.push(self.cell(image)));
        taken
    }

    /// Brings the column into the processor's cache, ahead of reading a block row by row.
    ///
    /// Another core wrote the block. Read in order, a list arrives many cache lines at a time. Read by rows, which jump
    /// between dozens of lists, the processor waits for each line.
    pub fn prefetch(&self) {
        fn touch<T: Copy>(list: &[T]) {
            const CACHE_LINE: usize = 64;
            list.iter().step_by(CACHE_LINE / size_of::<T>()).for_each(|&item| _ = std::hint::black_box(item));
        }
        touch(&self.states);
        if let Some((offsets, bytes)) = self.as_heap() {
            touch(offsets);
            touch(bytes);
        }
        touch(self.as_times().unwrap_or_default());
    }

    /// About how many bytes the column takes in records. A LOB counts whole, wherever it is kept.
    pub fn size_as_sent(&self) -> u64 {
        self.len() as u64 * CELL_OVERHEAD
            + match &self.values {
                Values::Text { text, .. } => text.len() as u64,
                Values::Bytes { bytes, .. } => bytes.len() as u64,
                Values::Int(_) | Values::Float(_) | Values::Time(_) => 0,
                Values::Lob(lobs) => lobs.iter().flatten().map(Lob::size).sum(),
                Values::Record(fields) => fields.iter().map(Self::size_as_sent).sum(),
            }
    }

    /// One image's share of [`Self::size_as_sent`].
    pub fn cell_size_as_sent(&self, image: usize) -> u64 {
        CELL_OVERHEAD
            + match &self.values {
                Values::Text { offsets, .. } | Values::Bytes { offsets, .. } => span(offsets, image).len() as u64,
                Values::Int(_) | Values::Float(_) | Values::Time(_) => 0,
                Values::Lob(lobs) => lobs[image].as_ref().map_or(0, Lob::size),
                Values::Record(fields) => fields.iter().map(|field| field.cell_size_as_sent(image)).sum(),
            }
    }

    /// About how much memory the column holds.
    pub fn size_in_memory(&self) -> usize {
        self.len() * 9
            + match &self.values {
                Values::Text { text, .. } => text.len(),
                Values::Bytes { bytes, .. } => bytes.len(),
                Values::Int(_) | Values::Float(_) | Values::Time(_) => 0,
                Values::Lob(lobs) => lobs.iter().flatten().filter_map(Lob::as_inline).map(<[u8]>::len).sum(),
                Values::Record(fields) => fields.iter().map(Self::size_in_memory).sum(),
            }
    }
}

/// The flat lists, for crossing the plugin boundary without a copy for each cell.
impl ColumnData {
    /// One [`State`] byte for each image.
    pub fn states(&self) -> &[u8] {
        &self.states
    }

    /// The offsets and bytes of a number, text or RAW column.
    pub fn as_heap(&self) -> Option<(&[u32], &[u8])> {
        match &self.values {
            Values::Text { offsets, text, .. } => Some((offsets, text.as_bytes())),
            Values::Bytes { offsets, bytes } => Some((offsets, bytes)),
            _ => None,
        }
    }

    pub fn as_ints(&self) -> Option<&[i64]> {
        if let Values::Int(values) = &self.values { Some(values) } else { None }
    }

    pub fn as_floats(&self) -> Option<&[f64]> {
        if let Values::Float(values) = &self.values { Some(values) } else { None }
    }

    pub fn as_times(&self) -> Option<&[Moment]> {
        if let Values::Time(values) = &self.values { Some(values) } else { None }
    }

    pub fn as_fields(&self) -> Option<&[ColumnData]> {
        if let Values::Record(fields) = &self.values { Some(fields) } else { None }
    }

    /// A number, text or RAW column from untrusted lists. The error says what is wrong with them.
    pub fn from_heap(
        data_type: &DataType,
        states: Vec<u8>,
        offsets: Vec<u32>,
        bytes: Vec<u8>,
    ) -> Result<Self, &'static str> {
        check_states(&states)?;
        if offsets.len() != states.len() + 1 {
            return Err("there must be one more offset than there are cells");
        }
        if offsets[0] != 0 || offsets[states.len()] as usize != bytes.len() || !offsets.is_sorted() {
            return Err("the offsets must rise from 0 to the number of bytes");
        }
        if states.iter().zip(offsets.windows(2)).any(|(&state, ends)| state != 0 && ends[0] != ends[1]) {
            return Err("a cell that is not a value has bytes");
        }
        let values = match Self::new(data_type).values {
            Values::Bytes { .. } => Values::Bytes { offsets, bytes },
            Values::Text { is_number, .. } => {
                let text = String::from_utf8(bytes).map_err(|_| "the text is not valid UTF-8")?;
                if !offsets.iter().all(|&offset| text.is_char_boundary(offset as usize)) {
                    return Err("an offset falls inside a UTF-8 character");
                }
                let is_plain = |image| states[image] != 0 || crate::number::is_plain(&text[span(&offsets, image)]);
                if is_number && !(0..states.len()).all(is_plain) {
                    return Err("a number is not a plain decimal");
                }
                Values::Text { is_number, offsets, text }
            }
            _ => return Err("the column's type is not held as bytes"),
        };
        Ok(Self { states, values })
    }

    /// A record column from untrusted states and its fields.
    pub fn from_fields(states: Vec<u8>, fields: Vec<ColumnData>) -> Result<Self, &'static str> {
        check_states(&states)?;
        if fields.iter().any(|field| field.len() != states.len()) {
            return Err("a field has another number of cells than its record");
        }
        Ok(Self { states, values: Values::Record(fields) })
    }
}

/// Shows no values, so that a stray `{:?}` cannot leak a row.
impl fmt::Debug for ColumnData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ColumnData({} images)", self.len())
    }
}

fn check_states(states: &[u8]) -> Result<(), &'static str> {
    if states.iter().all(|&state| state <= State::NotInRedo as u8) { Ok(()) } else { Err("a state is not 0, 1 or 2") }
}

#[inline]
fn span(offsets: &[u32], image: usize) -> std::ops::Range<usize> {
    offsets[image] as usize..offsets[image + 1] as usize
}

#[inline]
fn offset(len: usize) -> u32 {
    u32::try_from(len).expect("a batch is closed long before a column holds 4 GiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_null_and_not_in_redo_stay_apart() {
        let cells = [Cell::Value(Value::Text("")), Cell::Null, Cell::NotInRedo, Cell::Value(Value::Text("é"))];
        let mut column = ColumnData::new(&DataType::TEXT);
        cells.iter().for_each(|&cell| column.push(cell));
        assert_eq!((0..4).map(|image| column.cell(image)).collect::<Vec<_>>(), cells);

        column.truncate(3);
        assert_eq!(column.as_heap(), Some((&[0, 0, 0, 0][..], &[][..])));
    }

    #[test]
    fn untrusted_lists_are_checked() {
        let build = |data_type, states: &[u8], offsets: &[u32], bytes: &[u8]| {
            ColumnData::from_heap(data_type, states.to_vec(), offsets.to_vec(), bytes.to_vec())
        };
        let (text, number) = (&DataType::TEXT, &DataType::NUMBER);
        assert!(build(text, &[0, 1], &[0, 2, 2], "é".as_bytes()).is_ok());
        assert!(build(text, &[0, 0], &[0, 1, 2], "é".as_bytes()).is_err());
        assert!(build(text, &[0], &[0, 1], &[0xff]).is_err());
        assert!(build(text, &[0], &[0, 2], b"a").is_err());
        assert!(build(text, &[1], &[0, 1], b"a").is_err());
        assert!(build(text, &[3], &[0, 0], b"").is_err());
        assert!(build(text, &[], &[], b"").is_err());
        assert!(build(number, &[0], &[0, 3], b"1e5").is_err());
    }
}
