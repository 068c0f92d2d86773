//! Column types, in Oracle's spellings and the ANSI ones that it accepts.

use orefine_model::{DataType, LobKind, TextKind};

use super::cursor::TokenCursor;
use super::lexer::TokenKind;
use super::{DdlError, DdlResult};

/// A longer spelling comes before one that it starts with.
const TEXT_TYPES: [(&str, TextKind); 13] = [
    ("NATIONAL CHARACTER VARYING", TextKind::NVarchar),
    ("NATIONAL CHAR VARYING", TextKind::NVarchar),
    ("NCHAR VARYING", TextKind::NVarchar),
    ("NVARCHAR2", TextKind::NVarchar),
    ("NATIONAL CHARACTER", TextKind::NChar),
    ("NATIONAL CHAR", TextKind::NChar),
    ("NCHAR", TextKind::NChar),
    ("CHARACTER VARYING", TextKind::Varchar),
    ("CHAR VARYING", TextKind::Varchar),
    ("VARCHAR2", TextKind::Varchar),
    ("VARCHAR", TextKind::Varchar),
    ("CHARACTER", TextKind::Char),
    ("CHAR", TextKind::Char),
];

const INTEGER: DataType = DataType::Number { precision: Some(38), scale: Some(0) };

const PLAIN_TYPES: [(&str, DataType); 17] = [
    ("INTEGER", INTEGER),
    ("INT", INTEGER),
    ("SMALLINT", INTEGER),
    ("DOUBLE PRECISION", DataType::Float { precision: 126 }),
    ("REAL", DataType::Float { precision: 63 }),
    ("BINARY_FLOAT", DataType::BinaryFloat),
    ("BINARY_DOUBLE", DataType::BinaryDouble),
    ("DATE", DataType::Date),
    ("BOOLEAN", DataType::Boolean),
    ("BOOL", DataType::Boolean),
    ("ROWID", DataType::text(TextKind::RowId, None)),
    ("BLOB", DataType::Lob(LobKind::Blob)),
    ("CLOB", DataType::Lob(LobKind::Clob)),
    ("NCLOB", DataType::Lob(LobKind::NClob)),
    ("LONG RAW", DataType::Lob(LobKind::LongRaw)),
    ("LONG VARCHAR", DataType::Lob(LobKind::Long)),
    ("LONG", DataType::Lob(LobKind::Long)),
];

pub fn data_type(cursor: &mut TokenCursor<'_>) -> DdlResult<DataType> {
    if let Some(built_in) = built_in(cursor)? {
        return Ok(built_in);
    }
    let is_reference = cursor.take("REF");
    let name = cursor.name().map_err(|_| cursor.expected("a type"))?;
    if cursor.is_at("(") {
        cursor.skip()?;
    }
    Ok(match (name.owner.as_deref(), name.object.as_str()) {
        _ if is_reference => DataType::Unsupported("REF".into()),
        (None | Some("SYS" | "PUBLIC"), "XMLTYPE") => DataType::Lob(LobKind::Xml),
        (None, object) => DataType::Unsupported(object.into()),
        (Some(owner), object) => DataType::Unsupported(format!("{owner}.{object}")),
    })
}

/// Tells a column named `PERIOD` or `OVERFLOW` from the clause that starts with that word.
pub fn follows_next_word(mut cursor: TokenCursor<'_>) -> bool {
    cursor.advance();
    matches!(built_in(&mut cursor), Ok(Some(_)))
}

fn built_in(cursor: &mut TokenCursor<'_>) -> DdlResult<Option<DataType>> {
    if let Some(&(_, kind)) = TEXT_TYPES.iter().find(|(spelling, _)| cursor.take(spelling)) {
        return text(cursor, kind).map(Some);
    }
    if let Some((_, plain)) = PLAIN_TYPES.iter().find(|(spelling, _)| cursor.take(spelling)) {
        return Ok(Some(plain.clone()));
    }
    Ok(Some(if cursor.take("NUMBER") {
        number(cursor, DataType::NUMBER)?
    } else if cursor.take_any(&["NUMERIC", "DECIMAL", "DEC"]) {
        number(cursor, INTEGER)?
    } else if cursor.take("FLOAT") {
        DataType::Float { precision: size(cursor)?.unwrap_or(126) }
    } else if cursor.take("RAW") {
        DataType::Raw { length: size(cursor)? }
    } else if cursor.take("TIMESTAMP") {
        timestamp(cursor)?
    } else if cursor.take("INTERVAL YEAR") {
        size::<u8>(cursor)?;
        cursor.expect("TO MONTH")?;
        DataType::IntervalYearMonth
    } else if cursor.take("INTERVAL DAY") {
        size::<u8>(cursor)?;
        cursor.expect("TO SECOND")?;
        DataType::IntervalDaySecond { precision: fraction_digits(cursor)? }
    } else {
        return Ok(None);
    }))
}

fn text(cursor: &mut TokenCursor<'_>, kind: TextKind) -> DdlResult<DataType> {
    let is_fixed = matches!(kind, TextKind::Char | TextKind::NChar);
    if !cursor.is_at("(") {
        return Ok(DataType::text(kind, is_fixed.then_some(1)));
    }
    let mut inside = cursor.group()?;
    let length: u32 = figure(&mut inside)?;
    // A character takes up to four bytes, and a column of more than 4,000 bytes is an extended string.
    let may_be_extended = !is_fixed && inside.take("CHAR") && (1001..=4000).contains(&length);
    Ok(DataType::Text { kind, length: Some(length), may_be_extended })
}

fn number(cursor: &mut TokenCursor<'_>, bare: DataType) -> DdlResult<DataType> {
    if !cursor.is_at("(") {
        return Ok(bare);
    }
    let mut inside = cursor.group()?;
    let precision = if inside.take_symbol('*') { None } else { Some(figure::<u8>(&mut inside)?) };
    let scale = if inside.take_symbol(',') { Some(figure::<i16>(&mut inside)?) } else { None };
    if precision.is_some_and(|digits| !(1..=38).contains(&digits)) || !(-84..=127).contains(&scale.unwrap_or(0)) {
        return Err(DdlError::new(inside.line(), "a number's precision must be 1 to 38, and its scale -84 to 127"));
    }
    Ok(match (precision, scale) {
        (None, None) => bare,
        _ => DataType::Number { precision: precision.or(Some(38)), scale: scale.or(Some(0)) },
    })
}

fn timestamp(cursor: &mut TokenCursor<'_>) -> DdlResult<DataType> {
    let precision = fraction_digits(cursor)?;
    Ok(if cursor.take("WITH TIME ZONE") {
        DataType::TimestampTz { precision }
    } else if cursor.take("WITH LOCAL TIME ZONE") {
        DataType::TimestampLtz { precision }
    } else {
        DataType::Timestamp { precision }
    })
}

fn fraction_digits(cursor: &mut TokenCursor<'_>) -> DdlResult<u8> {
    let digits = size(cursor)?.unwrap_or(6);
    if digits <= 9 { Ok(digits) } else { Err(DdlError::new(cursor.line(), "a second has at most 9 fractional digits")) }
}

/// An optional `(10)`.
fn size<T: TryFrom<i64>>(cursor: &mut TokenCursor<'_>) -> DdlResult<Option<T>> {
    if cursor.is_at("(") { figure(&mut cursor.group()?).map(Some) } else { Ok(None) }
}

fn figure<T: TryFrom<i64>>(cursor: &mut TokenCursor<'_>) -> DdlResult<T> {
    let sign = if cursor.take_symbol('-') { -1 } else { 1 };
    cursor.take_symbol('+');
    let Some(TokenKind::Number(digits)) = cursor.peek() else { return Err(cursor.expected("a size")) };
    cursor.advance();
    let figure = digits.parse::<i64>().ok().and_then(|figure| T::try_from(sign * figure).ok());
    figure.ok_or_else(|| DdlError::new(cursor.line(), "a type's size is out of range"))
}
