//! Random values, leaning to the awkward ones.

use fastrand::Rng;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use orefine_oci::number::plain;

use super::pick;
use crate::model::{Charset, Column, Type, Value};

const LOOKS_LIKE_SQL: [&str; 20] = [
    "bolt",
    "O'Neil",
    "''",
    " where ",
    "\" = '",
    " and ",
    "||",
    ", ",
    "\n",
    "\\",
    "\\0041",
    "NULL",
    "');",
    " ",
    "7.50",
    "HEXTORAW('00')",
    " IS NULL",
    "EMPTY_CLOB()",
    "'; \n  dbms_lob.trim(loc_c, 0);",
    "\t",
];

pub(super) struct Values<'a> {
    pub random: &'a mut Rng,
    pub charset: Charset,
    /// Whether times may lie beyond what 64 bits of nanoseconds hold.
    pub far_times: bool,
}

impl Values<'_> {
    pub fn for_column(&mut self, column: &Column) -> Value {
        if !column.not_null && self.random.u8(..6) == 0 { Value::Null } else { self.of(column.kind) }
    }

    pub fn of(&mut self, kind: Type) -> Value {
        match kind {
            Type::Number(precision, scale) => self.number(precision.into(), scale.into()),
            Type::AnyNumber | Type::Float => {
                let scale = pick(self.random, &[0, 0, 2, 10, 38, 60, 125, -20, -87]);
                self.number(if kind == Type::Float { 37 } else { 38 }, scale)
            }
            Type::BinaryFloat => {
                let any = f32::from_bits(self.random.u32(1..0x7f80_0000)) * pick(self.random, &[1.0, -1.0]);
                Value::Float(pick(self.random, &[any, any, any, 0.0, 0.1, f32::NAN, f32::INFINITY, f32::NEG_INFINITY]))
            }
            Type::BinaryDouble => {
                let any = f64::from_bits(self.random.u64(1..0x7ff0 << 48)) * pick(self.random, &[1.0, -1.0]);
                Value::Double(pick(self.random, &[any, any, any, 0.0, 0.1, f64::NAN, f64::INFINITY, f64::NEG_INFINITY]))
            }
            Type::Varchar2(4001..) | Type::Long => self.sized(kind, &[1, 40, 900, 4500]),
            Type::Varchar2(4000) => self.sized(kind, &[1, 40, 1000]),
            Type::Varchar2(length) | Type::Raw(length) => {
                self.sized(kind, &[1, usize::from(length).div_ceil(3), length.into()])
            }
            Type::NVarchar2(length) => self.sized(kind, &[1, usize::from(length) / 2]),
            Type::Char(length) | Type::NChar(length) => {
                let text = self.text(kind, usize::from(length) / 2);
                let used = if kind.is_national() { text.encode_utf16().count() } else { text.chars().count() };
                Value::Text(text + &" ".repeat(usize::from(length) - used))
            }
            Type::Date => Value::Time(self.time(0)),
            Type::Timestamp(digits) | Type::TimestampLtz(digits) => Value::Time(self.time(digits)),
            Type::TimestampTz(digits) => {
                Value::Zoned(self.time(digits), pick(self.random, &[0, 330, -210, -480, 840, -30]))
            }
            Type::IntervalYm => {
                Value::Months(self.random.i32(-119_999..120_000) / pick(self.random, &[1, 1000, 20_000]))
            }
            Type::IntervalDs => {
                let micros = self.random.i64(-8_000_000_000_000_000..8_000_000_000_000_000);
                Value::Span(SignedDuration::from_micros(micros / pick(self.random, &[1, 1_000_000, 10_000_000_000])))
            }
            Type::LongRaw => self.sized(kind, &[1, 40, 2500]),
            Type::Clob | Type::NClob | Type::Blob => self.sized(kind, &[0, 1, 30, 30, 300, 1900, 4100, 4500]),
            Type::Xml => {
                let length = pick(self.random, &[3, 60, 2500]);
                let text = self.text(kind, length).replace('\t', " ");
                Value::Text(format!("<note by=\"O'Neil\">{text}</note>"))
            }
        }
    }

    pub fn of_length(&mut self, kind: Type, length: usize) -> Value {
        match kind {
            Type::Raw(_) | Type::LongRaw | Type::Blob => {
                let mut bytes = vec![0; length];
                self.random.fill(&mut bytes);
                Value::Bytes(bytes)
            }
            _ => Value::Text(self.text(kind, length)),
        }
    }

    fn sized(&mut self, kind: Type, lengths: &[usize]) -> Value {
        let length = pick(self.random, lengths);
        self.of_length(kind, length)
    }

    /// Exactly `length` code points that the column's character set has.
    fn text(&mut self, kind: Type, length: usize) -> String {
        let foreign: &[&str] = match self.charset {
            _ if kind.is_national() => &["é", "Ωμέγα", "東京", "🙂", "𝄞"],
            Charset::Al32Utf8 | Charset::Cesu8 => &["é", "Ωμέγα", "東京", "🙂", "𝄞"],
            Charset::Windows1252 => &["é", "€", "™"],
            Charset::Latin1 => &["é", "ÿ", "\u{80}"],
            Charset::Ascii => &["~"],
        };
        let mut text = String::new();
        let mut count = 0;
        while count < length {
            let words = if self.random.u8(..4) == 0 { foreign } else { &LOOKS_LIKE_SQL };
            let word = pick(self.random, words);
            text += word;
            count += word.chars().count();
        }
        for _ in length..count {
            text.pop();
        }
        text
    }

    fn number(&mut self, precision: usize, scale: i32) -> Value {
        let some = self.random.usize(1..=precision);
        let count = pick(self.random, &[1, some, some, precision]);
        let nines = self.random.u8(..8) == 0;
        let digits: String = (0..count).map(|_| if nines { '9' } else { self.random.digit(10) }).collect();
        Value::Number(plain(self.random.u8(..3) == 0, &digits, count as i32 - scale))
    }

    fn time(&mut self, digits: u8) -> DateTime {
        let random = &mut *self.random;
        let years: &[i16] = if self.far_times { &[2, 1499, 1899, 1969, 2031, 2262, 9998] } else { &[1899, 1969, 2031] };
        let year = pick(random, years);
        let unit = 10_i32.pow(9 - u32::from(digits));
        let nanos = if random.u8(..4) == 0 { 0 } else { random.i32(0..1_000_000_000) / unit * unit };
        let (month, day) = pick(random, &[(1, 1), (2, 28), (7, 9), (12, 31)]);
        let (hour, minute, second) =
            if random.u8(..4) == 0 { (0, 0, 0) } else { (random.i8(0..24), random.i8(0..60), random.i8(0..60)) };
        DateTime::constant(year, month, day, hour, minute, second, nanos)
    }
}
