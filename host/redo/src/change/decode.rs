//! Gives literals their meaning, by the layout that their row was written with.

use orefine_model::{DataType, LobKind, Moment, RedoRow, Value, number};

use super::old_row::OldRow;
use super::{Cells, ChangeKind, Item};
use crate::layout::{Layout, LayoutId, Numbering, Slot};
use crate::raw::RawDecoder;
use crate::sql::dml::{self, ColumnList, ImageSide, Receiver};
use crate::sql::{self, Literal, SqlError, SqlResult, interval, time};

/// What LogMiner writes in place of a value that is too large for its statement.
const EXTENDED_STAND_IN: &str = "LM_EMPTY_STRING";
const LONG_STAND_IN: &str = "LONG DATA";

/// A column as a statement names it.
#[derive(Clone, Copy)]
pub struct TargetColumn {
    pub slot: Slot,
    /// Whether it is a `"COL n"`, whose values are stored bytes.
    pub is_raw: bool,
}

/// Buffers that are kept from row to row.
#[derive(Default)]
pub struct Scratch {
    /// For the tokenizer.
    pub literal: String,
    pub values: ValueScratch,
    /// By layout id.
    column_lists: Vec<ColumnList<TargetColumn>>,
}

#[derive(Default)]
pub struct ValueScratch {
    text: String,
    bytes: Vec<u8>,
}

/// Receives one statement's values into `cells`.
pub struct StatementDecoder<'a> {
    row: &'a RedoRow<'a>,
    layout: &'a Layout,
    decoder: &'a RawDecoder,
    scratch: &'a mut ValueScratch,
    cells: &'a mut Cells,
    numbering: Option<Numbering<'a>>,
    /// Statements mostly name columns in order, so this one is tried before the hash table.
    next_column: usize,
    old_row: OldRow,
    /// The column that was given a bind variable, whose value follows in other rows.
    pub bound: Option<TargetColumn>,
}

impl<'a> StatementDecoder<'a> {
    pub fn new(
        row: &'a RedoRow<'a>,
        layout: &'a Layout,
        decoder: &'a RawDecoder,
        scratch: &'a mut ValueScratch,
        cells: &'a mut Cells,
    ) -> Self {
        cells.clear();
        Self {
            row,
            layout,
            decoder,
            scratch,
            cells,
            numbering: None,
            next_column: 0,
            old_row: OldRow::default(),
            bound: None,
        }
    }

    /// Decodes an INSERT, UPDATE or DELETE.
    pub fn statement(
        kind: ChangeKind,
        row: &RedoRow<'_>,
        layout: &Layout,
        decoder: &RawDecoder,
        scratch: &mut Scratch,
        cells: &mut Cells,
    ) -> SqlResult<()> {
        let sql = sql::as_text(row.sql)?;
        let mut decoding = StatementDecoder::new(row, layout, decoder, &mut scratch.values, cells);
        match kind {
            ChangeKind::Insert => {
                let list = column_list(&mut scratch.column_lists, layout.id);
                let outcome = dml::insert(sql, &mut decoding, list, &mut scratch.literal);
                if decoding.numbering.is_some() {
                    // What a number means depends on the row's time.
                    list.forget();
                }
                outcome?;
            }
            ChangeKind::Update => dml::update(sql, &mut decoding, &mut scratch.literal)?,
            ChangeKind::Delete => dml::delete(sql, &mut decoding, &mut scratch.literal)?,
            ChangeKind::Truncate => {}
            ChangeKind::Unsupported => {
                return Err(SqlError::new("LogMiner reports it as UNSUPPORTED")
                    .with_remedy("run `orefine check`, which names the types and names that LogMiner cannot mine"));
            }
        }
        if decoding.numbering.is_some() {
            decoding.old_row.take_unlisted(kind, layout, decoding.cells);
        }
        decoding.finish();
        if kind == ChangeKind::Insert {
            decoding.complete_insert();
        }
        if decoding.bound.is_some() {
            Err(SqlError::new("a bind variable stands where a value should"))
        } else {
            Ok(())
        }
    }

    /// Adds the cells that depend on all of the statement. It is due once that is read.
    #[inline]
    pub fn finish(&mut self) {
        self.old_row.fill(self.layout, self.row.is_undo, self.cells);
    }

    /// An INSERT leaves out an XMLTYPE, and without a dictionary it can leave out NULLs.
    fn complete_insert(&mut self) {
        let is_raw = self.numbering.is_some();
        if !is_raw && !self.layout.has_lobs {
            return;
        }
        let columns = &self.layout.table.columns;
        let mut is_listed = vec![false; columns.len()];
        self.cells.as_ref().for_each(|entry| is_listed[entry.column] = true);
        for (index, column) in columns.iter().enumerate() {
            let is_null = match column.data_type {
                DataType::Lob(LobKind::Xml) => !is_raw,
                DataType::Unsupported(_) => false,
                _ => is_raw,
            };
            if is_null && !is_listed[index] {
                self.cells.push(ImageSide::After, index, Item::Null);
            }
        }
    }

    #[inline(never)]
    fn push_converted(&mut self, side: ImageSide, index: usize, is_raw: bool, literal: Literal<'_>) -> SqlResult<()> {
        let column = &self.layout.table.columns[index];
        let item = item(&column.data_type, literal, is_raw, self.decoder, self.scratch);
        self.cells.push(side, index, item.map_err(|flaw| flaw.in_column(&column.name))?);
        Ok(())
    }

    #[cold]
    fn numbered(&mut self, number: u32) -> SqlResult<TargetColumn> {
        let numbering = match &mut self.numbering {
            Some(numbering) => numbering,
            unset => {
                let numbering = self.layout.numbering(self.row.scn, self.row.time, self.row.sql);
                unset.insert(numbering.map_err(SqlError)?)
            }
        };
        let slot = numbering.slot(number).ok_or_else(|| SqlError::new(format!("the table had no \"COL {number}\"")))?;
        Ok(TargetColumn { slot, is_raw: true })
    }
}

fn column_list(lists: &mut Vec<ColumnList<TargetColumn>>, layout: LayoutId) -> &mut ColumnList<TargetColumn> {
    let index = layout.0 as usize;
    if lists.len() <= index {
        lists.resize_with(index + 1, ColumnList::default);
    }
    &mut lists[index]
}

impl Receiver for StatementDecoder<'_> {
    type Column = TargetColumn;

    #[inline(always)]
    fn column(&mut self, name: &str) -> SqlResult<TargetColumn> {
        let is_next = self.layout.table.columns.get(self.next_column).is_some_and(|column| column.name == name);
        let named = if is_next { Some(Slot::Column(self.next_column)) } else { self.layout.named(name.as_bytes()) };
        // A table may have a column that is really called "COL 1".
        if let Some(number) = name.strip_prefix("COL ").and_then(|digits| digits.parse().ok())
            && (named.is_none() || self.row.info.starts_with("Dictionary"))
        {
            return self.numbered(number);
        }
        let slot = named.ok_or_else(|| unknown_column(name))?;
        if let Slot::Column(index) = slot {
            self.next_column = index + 1;
        }
        Ok(TargetColumn { slot, is_raw: false })
    }

    #[inline(always)]
    fn value(&mut self, side: ImageSide, target: TargetColumn, literal: Literal<'_>) -> SqlResult<()> {
        let Slot::Column(index) = target.slot else {
            if target.slot == Slot::Guard {
                self.old_row.take_guard(side, literal);
            }
            return Ok(());
        };
        let column = &self.layout.table.columns[index];
        match (&column.data_type, literal) {
            (data_type, Literal::Text(text)) if self.layout.has_lobs && is_stand_in(data_type, text.as_bytes()) => {
                self.cells.push(side, index, Item::NotInRedo);
            }
            (DataType::Text { .. }, Literal::Text(text)) if !text.is_empty() && !target.is_raw => {
                self.cells.push(side, index, Item::Text(text));
            }
            (DataType::Number { .. }, Literal::Text(text)) if number::is_plain(text) => {
                self.cells.push(side, index, Item::Number(text));
            }
            (data_type @ (DataType::Date | DataType::Timestamp { .. }), Literal::Time { text, mask }) => {
                push_time(self.cells, side, index, data_type, text, mask)
                    .map_err(|flaw| flaw.in_column(&column.name))?;
            }
            (_, Literal::Null) if self.layout.has_added_default(index) => self.old_row.take_null(side, index),
            (_, Literal::Bind) => self.bound = Some(target),
            // Redo has no old LOB, and can show a false NULL or a stand-in for it.
            (DataType::Lob(_), Literal::Null | Literal::EmptyLob) if side == ImageSide::Before => {}
            _ => self.push_converted(side, index, target.is_raw, literal)?,
        }
        Ok(())
    }
}

/// Only a column that can have a stand-in is compared with it. In any other the same text is a value.
#[inline]
fn is_stand_in(data_type: &DataType, value: &[u8]) -> bool {
    match data_type {
        DataType::Lob(LobKind::Long | LobKind::LongRaw) => value == LONG_STAND_IN.as_bytes(),
        DataType::Text { .. } | DataType::Raw { .. } => {
            value == EXTENDED_STAND_IN.as_bytes() && data_type.is_logged_only_when_written()
        }
        _ => false,
    }
}

#[cold]
fn unknown_column(name: &str) -> SqlError {
    let flaw = SqlError::new("it names a column that the table did not have at its time");
    // After an unescaped quote, what looks like a name could be part of a value.
    let is_plain = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || b"_$#".contains(&byte);
    if name.len() <= 128 && name.starts_with(char::is_alphabetic) && name.bytes().all(is_plain) {
        flaw.in_column(name)
    } else {
        flaw
    }
}

#[inline]
fn item<'a>(
    data_type: &DataType,
    literal: Literal<'a>,
    is_raw: bool,
    decoder: &RawDecoder,
    scratch: &'a mut ValueScratch,
) -> SqlResult<Item<'a>> {
    use {DataType as T, Literal as L};
    let misfit = || misfit(data_type);
    Ok(match (data_type, literal) {
        (_, L::Null) => Item::Null,
        (T::Unsupported(_), _) | (_, L::Unknown) => Item::NotInRedo,
        // No document is empty, so its text is in another row.
        (T::Lob(LobKind::Xml), L::EmptyLob) => Item::NotInRedo,
        (T::Lob(_), L::EmptyLob) => Item::Lob(&[]),
        (_, L::EmptyLob) if data_type.is_logged_only_when_written() => Item::NotInRedo,
        (T::Lob(kind), L::Text(text)) if kind.is_text() => Item::Lob(text.as_bytes()),
        (_, L::Hex(digits)) => stored(data_type, digits, is_raw, decoder, scratch)?,
        // Oracle has no empty string.
        (T::Text { .. }, L::Text("")) => Item::Null,
        (T::Text { .. }, L::Text(text)) => Item::Text(text),
        (T::Number { .. } | T::Float { .. }, L::Text(text)) => {
            Item::Number(plain_number(text, &mut scratch.text).ok_or_else(misfit)?)
        }
        (T::BinaryFloat, L::Text(text)) => Item::Float(float::<f32>(text).ok_or_else(misfit)?.to_bits()),
        (T::BinaryDouble, L::Text(text)) => Item::Float(float::<f64>(text).ok_or_else(misfit)?.to_bits()),
        (T::Boolean, L::Text("1" | "TRUE")) => Item::Int(1),
        (T::Boolean, L::Text("0" | "FALSE")) => Item::Int(0),
        (T::IntervalYearMonth, L::Interval(text) | L::Text(text)) => {
            Item::Int(interval::year_to_month(text).ok_or_else(misfit)?)
        }
        (T::IntervalDaySecond { .. }, L::Interval(text) | L::Text(text)) => {
            Item::Time(interval::day_to_second(text).ok_or_else(misfit)?)
        }
        (_, L::Time { text, mask }) => Item::Time(moment(data_type, text, mask)?),
        (T::Date | T::Timestamp { .. } | T::TimestampTz { .. } | T::TimestampLtz { .. }, L::Text(text)) => {
            Item::Time(moment(data_type, text, None)?)
        }
        _ => return Err(misfit()),
    })
}

/// LogMiner writes no group separators, so a comma can only be the session's decimal mark.
fn plain_number<'a>(text: &str, out: &'a mut String) -> Option<&'a str> {
    out.clear();
    match text.strip_prefix('.') {
        // The common case of a missing zero, without the general path's allocation.
        Some(_) => out.extend(["0", text]),
        None => out.push_str(text),
    }
    if !number::is_plain(out) {
        out.clear();
        number::push_plain(&text.replace(',', "."), out)?;
    }
    Some(out)
}

/// `None` also for a number beyond the type's range, which parsing turns into an infinity or zero.
fn float<F: std::str::FromStr + Into<f64>>(text: &str) -> Option<f64> {
    let value: f64 = text.parse::<F>().ok().or_else(|| text.replace(',', ".").parse().ok())?.into();
    let mut mantissa = text.bytes().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let is_out_of_range = (value.is_infinite() || value == 0.0) && mantissa.any(|byte| matches!(byte, b'1'..=b'9'));
    (!is_out_of_range).then_some(value)
}

#[inline(never)]
fn push_time(
    cells: &mut Cells,
    side: ImageSide,
    column: usize,
    data_type: &DataType,
    text: &str,
    mask: Option<&str>,
) -> SqlResult<()> {
    cells.push(side, column, Item::Time(moment(data_type, text, mask)?));
    Ok(())
}

#[inline(always)]
fn moment(data_type: &DataType, text: &str, mask: Option<&str>) -> SqlResult<Moment> {
    let (moment, has_zone) = time::parse(text, mask)?;
    let fitting = match data_type {
        DataType::Date => (!has_zone && moment.nanos == 0).then_some(moment),
        DataType::Timestamp { .. } => (!has_zone).then_some(moment),
        DataType::TimestampTz { .. } if !has_zone => return Err(time::missing_zone()),
        DataType::TimestampTz { .. } => Some(moment),
        // The text is in the mining session's zone, which is UTC.
        DataType::TimestampLtz { .. } => Some(Moment { offset: 0, ..moment }),
        _ => None,
    };
    fitting.ok_or_else(|| misfit(data_type))
}

#[cold]
fn misfit(data_type: &DataType) -> SqlError {
    SqlError::new(format!("a value is not a {data_type}"))
}

/// A value given as `HEXTORAW`.
fn stored<'a>(
    data_type: &DataType,
    digits: &str,
    is_raw: bool,
    decoder: &RawDecoder,
    scratch: &'a mut ValueScratch,
) -> SqlResult<Item<'a>> {
    let ValueScratch { text, bytes } = scratch;
    sql::decode_hex(digits, bytes)?;
    text.clear();
    Ok(match *data_type {
        _ if is_stand_in(data_type, bytes) => Item::NotInRedo,
        DataType::Lob(kind) if is_raw => match decoder.inline_lob(kind, bytes)? {
            Some(content) => {
                *bytes = content;
                Item::Lob(bytes)
            }
            None => Item::NotInRedo,
        },
        DataType::Lob(kind) if kind.is_text() => {
            decoder.lob_text(kind, bytes, text).map(|()| Item::Lob(text.as_bytes()))?
        }
        DataType::Lob(_) => Item::Lob(bytes),
        _ if is_raw && data_type.is_logged_only_when_written() => {
            let value = decoder.extended(data_type, bytes, text)?;
            value.filter(|value| !matches!(value, Value::Text(EXTENDED_STAND_IN))).map_or(Item::NotInRedo, decoded)
        }
        _ => decoded(decoder.value(data_type, bytes, text)?),
    })
}

#[inline]
fn decoded(value: Value<'_>) -> Item<'_> {
    match value {
        Value::Number(number) => Item::Number(number),
        Value::Text("") | Value::Bytes([]) => Item::Null,
        Value::Text(text) => Item::Text(text),
        Value::Bytes(bytes) => Item::Bytes(bytes),
        Value::Int(number) => Item::Int(number),
        Value::Float(number) => Item::Float(number.to_bits()),
        Value::Time(moment) => Item::Time(moment),
        Value::Lob(_) | Value::Record(..) => Item::NotInRedo,
    }
}
