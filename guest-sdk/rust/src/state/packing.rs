//! Cells as bytes, for keys and values.
//!
//! Each cell is a letter for its kind, the length of its content, a colon and the content, as in `n2:42t4:Graz`. That
//! keeps `orefine plugin state --entries` readable. Stored state has this form, so it never changes.

use std::borrow::Cow;
use std::io::Write;

use jiff::SignedDuration;

use crate::{Cell, Decimal, Moment, Result, Value};

/// Bytes that are equal exactly when the cells are. A LOB is read whole, and comes back as [`Value::Bytes`].
pub fn pack<'a>(cells: impl IntoIterator<Item = Cell<Value<'a>>>) -> Result<Vec<u8>> {
    let mut packed = Vec::new();
    for cell in cells {
        let (kind, content) = match &cell {
            Cell::Value(value) => content_of(value)?,
            Cell::Null => ('-', Cow::default()),
            Cell::NotInRedo => ('?', Cow::default()),
        };
        write!(packed, "{kind}{}:", content.len())?;
        packed.extend_from_slice(&content);
    }
    Ok(packed)
}

fn content_of<'a>(value: &'a Value<'_>) -> Result<(char, Cow<'a, [u8]>)> {
    let text = |text: String| Cow::Owned(text.into_bytes());
    let length = |length: SignedDuration| format!("{} {}", length.as_secs(), length.subsec_nanos());
    Ok(match value {
        Value::Number(number) => ('n', number.as_str().as_bytes().into()),
        Value::Text(text) => ('t', text.as_bytes().into()),
        Value::Bytes(bytes) => ('b', Cow::Borrowed(&bytes[..])),
        Value::Lob(lob) => ('b', lob.to_vec()?.into()),
        Value::Int(int) => ('i', text(int.to_string())),
        Value::Float(float) => ('f', text(float.to_string())),
        Value::Boolean(boolean) => ('y', text(boolean.to_string())),
        Value::Time(moment) => {
            let offset = moment.offset().map(|offset| format!(" {}", offset.seconds()));
            ('m', text(length(moment.since_epoch()) + &offset.unwrap_or_default()))
        }
        Value::Interval(interval) => ('d', text(length(*interval))),
        Value::Record => ('r', Cow::default()),
    })
}

/// The cells that were [packed](pack).
pub fn unpack(mut packed: &[u8]) -> Result<Vec<Cell<Value<'_>>>> {
    let mut cells = Vec::new();
    while !packed.is_empty() {
        cells.push(take_cell(&mut packed).ok_or("the bytes are not packed cells")?);
    }
    Ok(cells)
}

fn take_cell<'a>(packed: &mut &'a [u8]) -> Option<Cell<Value<'a>>> {
    let (&kind, rest) = packed.split_first()?;
    let (length, rest) = rest.split_at(rest.iter().position(|&byte| byte == b':')?);
    let (content, rest) = rest[1..].split_at_checked(str::from_utf8(length).ok()?.parse().ok()?)?;
    *packed = rest;
    let text = || str::from_utf8(content).ok();
    let number = |index: usize| text()?.split(' ').nth(index)?.parse::<i64>().ok();
    let length = || SignedDuration::from_secs(number(0)?).checked_add(SignedDuration::from_nanos(number(1)?));
    Some(Cell::Value(match kind {
        b'-' => return Some(Cell::Null),
        b'?' => return Some(Cell::NotInRedo),
        b'n' => Value::Number(Decimal::from_canonical(text()?)),
        b't' => Value::Text(text()?.into()),
        b'b' => Value::Bytes(content.into()),
        b'i' => Value::Int(number(0)?),
        b'f' => Value::Float(text()?.parse().ok()?),
        b'y' => Value::Boolean(text()?.parse().ok()?),
        b'm' => Value::Time(Moment::new(length()?, number(2).map(|offset| offset as i32))),
        b'd' => Value::Interval(length()?),
        b'r' => Value::Record,
        _ => return None,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_cell_comes_back_from_a_form_that_never_changes() {
        let values = [
            ("-0.5", "number"),
            ("a:é", "text"),
            ("", "raw"),
            ("-7", "int64"),
            ("0.1", "binary-double"),
            ("true", "boolean"),
            ("1969-12-31T23:59:58.5+00:01", "timestamp-tz(1)"),
            ("1970-01-02T00:00:00", "date"),
            ("-PT1.25S", "interval-day-second(2)"),
        ];
        let parse = |(text, data_type): (&'static str, &str)| Value::parse(text, &data_type.parse().unwrap()).unwrap();
        let mut cells: Vec<_> = values.into_iter().map(parse).map(Cell::Value).collect();
        cells.extend([Cell::Value(Value::Record), Cell::Null, Cell::NotInRedo]);
        let packed = pack(cells.clone()).unwrap();
        let form = "n4:-0.5t4:a:éb0:i2:-7f3:0.1y4:truem17:-61 -500000000 60m7:86400 0d13:-1 -250000000r0:-0:?0:";
        assert_eq!(str::from_utf8(&packed).unwrap(), form);
        assert_eq!(unpack(&packed).unwrap(), cells);
        assert!(unpack(b"t9:short").is_err());
    }
}
