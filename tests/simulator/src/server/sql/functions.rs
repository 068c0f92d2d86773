//! Oracle's functions that SQLite lacks.

use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::Value as Sql;

use super::values::{decode, encode, number, parse_time, rowid, xml_to_clob};
use crate::logminer::{Formats, literal};
use crate::model::{Type, Value};

/// Takes the first two arguments, of which the first is not NULL. `None` is a failed conversion.
type Function = fn(&Sql, &Sql, &Formats) -> Option<Sql>;

const FUNCTIONS: [(&str, Function); 11] = [
    ("TO_CHAR", to_char),
    ("RAWTOHEX", to_char),
    ("ROWIDTOCHAR", to_char),
    ("CHARTOROWID", |value, _, _| Some(rowid(text(value)?)).filter(|rowid| *rowid != Sql::Null)),
    ("HEXTORAW", |value, _, _| Some(encode(Type::Raw(2000), &const_hex::decode(text(value)?).ok()?.into()))),
    ("TO_NUMBER", to_number),
    ("TO_DATE", |value, _, _| Some(encode(Type::Date, &Value::Time(parse_time(text(value)?)?.0)))),
    ("TO_TIMESTAMP", |value, _, _| Some(encode(Type::Timestamp(9), &Value::Time(parse_time(text(value)?)?.0)))),
    ("TO_TIMESTAMP_TZ", |value, _, formats| {
        let (time, zone) = parse_time(text(value)?)?;
        Some(encode(Type::TimestampTz(9), &Value::Zoned(time, zone.unwrap_or(formats.zone))))
    }),
    ("XMLSERIALIZE", |value, _, _| Some(xml_to_clob(value))),
    ("MOD", |left, right, _| match (left, right) {
        (Sql::Integer(left), Sql::Integer(right)) => Some(Sql::Integer(left.checked_rem(*right).unwrap_or(*left))),
        _ => None,
    }),
];

pub(super) fn register(connection: &Connection, formats: &Arc<Mutex<Formats>>) -> rusqlite::Result<()> {
    for (name, function) in FUNCTIONS {
        let formats = formats.clone();
        connection.create_scalar_function(name, -1, FunctionFlags::SQLITE_UTF8, move |call| {
            let argument = |index| if index < call.len() { call.get::<Sql>(index) } else { Ok(Sql::Null) };
            match argument(0)? {
                Sql::Null => Ok(Sql::Null),
                first => {
                    function(&first, &argument(1)?, &formats.lock().expect("no function panics")).ok_or_else(|| {
                        rusqlite::Error::UserFunctionError(format!("invalid number or value for {name}").into())
                    })
                }
            }
        })?;
    }
    connection.create_scalar_function("NVL", 2, FunctionFlags::SQLITE_UTF8, |call| match call.get::<Sql>(0)? {
        Sql::Null => call.get::<Sql>(1),
        first => Ok(first),
    })
}

fn text(value: &Sql) -> Option<&str> {
    if let Sql::Text(text) = value { Some(text) } else { None }
}

fn to_char(value: &Sql, model: &Sql, formats: &Formats) -> Option<Sql> {
    Some(Sql::Text(match decode(value, formats) {
        Value::Time(time) => literal::picture(text(model).unwrap_or(&formats.timestamp), time, 0),
        Value::Zoned(time, zone) => literal::picture(text(model).unwrap_or(&formats.timestamp_tz), time, zone),
        other => literal::to_char(formats, &other),
    }))
}

fn to_number(value: &Sql, _: &Sql, _: &Formats) -> Option<Sql> {
    let Sql::Text(text) = value else { return Some(value.clone()) };
    text.parse::<f64>().ok()?;
    let (mantissa, exponent) = text.trim().split_once(['E', 'e']).unwrap_or((text.trim(), "0"));
    let unsigned = mantissa.trim_start_matches(['-', '+']);
    let point = unsigned.find('.').unwrap_or(unsigned.len()) as i32 + exponent.parse::<i32>().ok()?;
    Some(number(&orefine_oci::number::plain(mantissa.starts_with('-'), &unsigned.replace('.', ""), point)))
}
