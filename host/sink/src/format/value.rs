//! One value, written as its Avro type.

use std::borrow::Cow;
use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use orefine_model::time::{months_to_interval_text, push_offset};
use orefine_model::{Error, Lob, Moment, Value, number};

use super::wire::{TextOf, Wire, fixed_size};
use crate::avro::binary::AvroWrite;
use crate::avro::decimal::{Plain, Unscaled, padded};
use crate::config::{BinaryHandling, Inexact};

/// Debezium's month has 365.25 / 12 days.
const NANOS_PER_MONTH: i128 = 2_629_800_000_000_000;
pub const SECONDS_PER_DAY: i64 = 86_400;

/// Why a cell cannot be written.
#[derive(Debug)]
pub enum EncodeError {
    TooPrecise,
    OutOfRange,
    Null,
    NotInRedo,
    TooLarge,
    Unreadable(Error),
}

type EncodeResult = Result<(), EncodeError>;

impl Wire {
    /// Writes any value but a record. A LOB is read only if `out` then stays within `limit` bytes.
    #[inline(always)]
    pub fn write(&self, value: Value<'_>, inexact: Inexact, limit: usize, out: &mut Vec<u8>) -> EncodeResult {
        match (self, value) {
            (Self::Text(_), Value::Text(text)) => out.bytes(text.as_bytes()),
            (&Self::Integer { bits }, Value::Number(text)) => {
                out.long(within(at_scale(text, 0, inexact)?.saturated(), bits, inexact)?);
            }
            (&Self::Decimal { precision, scale }, Value::Number(text)) => {
                within_digits(at_scale(text, scale, inexact)?, precision, inexact)?.write(out);
            }
            (&Self::Timestamp { digits, .. }, Value::Time(moment)) => out.long(since_1970(moment, digits, inexact)?),
            (_, Value::Number(text)) => self.write_number(text, inexact, out)?,
            (_, Value::Time(moment)) => self.write_time(moment, inexact, out)?,
            (_, Value::Int(number)) => self.write_int(number, inexact, out)?,
            (_, Value::Float(number)) => self.write_float(number, inexact, out)?,
            (_, Value::Bytes(bytes)) => self.write_bytes(bytes, out),
            (_, Value::Lob(lob)) => self.write_lob(lob, limit, out)?,
            (_, Value::Text(_) | Value::Record(..)) => return Err(EncodeError::OutOfRange),
        }
        Ok(())
    }

    /// The rarer types of numbers. [`Self::write`] has the two common ones, so that they are inlined in its callers.
    #[inline(never)]
    fn write_number(&self, text: &str, inexact: Inexact, out: &mut Vec<u8>) -> EncodeResult {
        match *self {
            Self::FixedDecimal { precision, scale, .. } => {
                let bytes =
                    within_digits(at_scale(text, scale, inexact)?, precision, inexact)?.saturated().to_be_bytes();
                out.extend_from_slice(&bytes[bytes.len() - fixed_size(precision)..]);
            }
            Self::VariableDecimal => {
                let scale = Plain::new(text).scale_as_mined();
                out.long(scale.into());
                at_scale(text, scale, inexact)?.write(out);
            }
            Self::Boolean if text == "0" || text == "1" => out.push(u8::from(text == "1")),
            Self::Float | Self::Double => self.write_number_as_float(text, inexact, out)?,
            Self::DecimalText { scale: scale @ 1.. } => out.bytes(padded(text, scale).as_bytes()),
            Self::DecimalText { .. } | Self::Text(_) => out.bytes(text.as_bytes()),
            _ => return Err(EncodeError::OutOfRange),
        }
        Ok(())
    }

    /// A float holds a number if its shortest text is that number, as for 0.1.
    fn write_number_as_float(&self, text: &str, inexact: Inexact, out: &mut Vec<u8>) -> EncodeResult {
        let is_same = |shown: String| number::to_plain(&shown).is_some_and(|shown| shown == text);
        let is_exact = if matches!(self, Self::Double) {
            let double: f64 = text.parse().map_err(|_| EncodeError::OutOfRange)?;
            out.extend(double.to_le_bytes());
            text.len() <= f64::DIGITS as usize || is_same(double.to_string())
        } else {
            let float = finite(text.parse().map_err(|_| EncodeError::OutOfRange)?, inexact)?;
            out.extend(float.to_le_bytes());
            is_same(float.to_string())
        };
        if is_exact || inexact > Inexact::Stop { Ok(()) } else { Err(EncodeError::TooPrecise) }
    }

    fn write_float(&self, number: f64, inexact: Inexact, out: &mut Vec<u8>) -> EncodeResult {
        let float = number as f32;
        match self {
            Self::Double => out.extend(number.to_le_bytes()),
            Self::Float if f64::from(float) == number || number.is_nan() => out.extend(float.to_le_bytes()),
            Self::Float if inexact == Inexact::Stop => return Err(EncodeError::TooPrecise),
            Self::Float => out.extend(finite(float, inexact)?.to_le_bytes()),
            Self::Text(TextOf::BinaryFloat) => out.bytes(float.to_string().as_bytes()),
            Self::Text(_) => out.bytes(number.to_string().as_bytes()),
            _ => return Err(EncodeError::OutOfRange),
        }
        Ok(())
    }

    #[inline(never)]
    fn write_int(&self, number: i64, inexact: Inexact, out: &mut Vec<u8>) -> EncodeResult {
        match *self {
            Self::Integer { bits } => out.long(within(number.into(), bits, inexact)?),
            Self::MicroDuration => out.long(count(i128::from(number) * NANOS_PER_MONTH, 6, inexact)?),
            Self::IntervalText => out.bytes(format!("P{}Y{}M0DT0H0M0S", number / 12, number % 12).as_bytes()),
            Self::Text(TextOf::Interval) => out.bytes(months_to_interval_text(number).as_bytes()),
            _ => self.write(Value::Number(itoa::Buffer::new().format(number)), inexact, usize::MAX, out)?,
        }
        Ok(())
    }

    #[inline(never)]
    fn write_time(&self, moment: Moment, inexact: Inexact, out: &mut Vec<u8>) -> EncodeResult {
        match *self {
            Self::MicroDuration => out.long(count(moment.total_nanos(), 6, inexact)?),
            Self::Days { .. }
                if inexact == Inexact::Stop && (moment.seconds % SECONDS_PER_DAY, moment.nanos) != (0, 0) =>
            {
                return Err(EncodeError::TooPrecise);
            }
            Self::Days { .. } => out.long(within(moment.seconds.div_euclid(SECONDS_PER_DAY).into(), 32, inexact)?),
            _ => out.bytes(self.time_text(moment).ok_or(EncodeError::OutOfRange)?.as_bytes()),
        }
        Ok(())
    }

    fn time_text(&self, moment: Moment) -> Option<String> {
        match *self {
            Self::ZonedTimestamp { digits } => zoned_text(moment, digits),
            Self::IsoTimestamp | Self::Text(TextOf::Zoned) => moment.to_zoned_text(),
            Self::Text(TextOf::Plain) => moment.to_wall_clock_text(),
            Self::Text(TextOf::Interval) => Some(moment.to_interval_text()),
            Self::IntervalText => interval_text(moment),
            _ => None,
        }
    }

    pub fn write_bytes(&self, bytes: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Bytes(BinaryHandling::Base64) => out.bytes(STANDARD.encode(bytes).as_bytes()),
            Self::Bytes(BinaryHandling::Base64UrlSafe) => out.bytes(URL_SAFE.encode(bytes).as_bytes()),
            Self::Bytes(BinaryHandling::Hex) => out.bytes(const_hex::encode(bytes).as_bytes()),
            _ => out.bytes(bytes),
        }
    }

    fn write_lob(&self, lob: &Lob, limit: usize, out: &mut Vec<u8>) -> EncodeResult {
        if out.len() as u64 + lob.size() > limit as u64 {
            return Err(EncodeError::TooLarge);
        }
        let mut content = Cow::Borrowed(lob.as_inline().unwrap_or_default());
        if lob.as_inline().is_none() {
            lob.append_to(content.to_mut()).map_err(EncodeError::Unreadable)?;
        }
        self.write_bytes(&content, out);
        Ok(())
    }
}

#[inline(always)]
fn at_scale(text: &str, scale: i32, inexact: Inexact) -> Result<Unscaled, EncodeError> {
    match Unscaled::of(text, scale) {
        (_, false) if inexact == Inexact::Stop => Err(EncodeError::TooPrecise),
        (unscaled, _) => Ok(unscaled),
    }
}

#[inline(always)]
fn within(number: i128, bits: u8, inexact: Inexact) -> Result<i64, EncodeError> {
    let highest = i128::from(i64::MAX >> (64 - bits));
    let nearest = number.clamp(-highest - 1, highest);
    if nearest == number || inexact == Inexact::Clamp { Ok(nearest as i64) } else { Err(EncodeError::OutOfRange) }
}

#[inline(always)]
fn within_digits(number: Unscaled, precision: u32, inexact: Inexact) -> Result<Unscaled, EncodeError> {
    match inexact {
        _ if number.fits(precision) => Ok(number),
        Inexact::Clamp => Ok(number.clamped(precision)),
        _ => Err(EncodeError::OutOfRange),
    }
}

fn finite(float: f32, inexact: Inexact) -> Result<f32, EncodeError> {
    if float.is_finite() || inexact == Inexact::Clamp {
        Ok(float.clamp(f32::MIN, f32::MAX))
    } else {
        Err(EncodeError::OutOfRange)
    }
}

/// Spare digits are cut off, as Debezium does: rounding up could move a time into the next day.
#[inline(always)]
fn since_1970(moment: Moment, digits: u8, inexact: Inexact) -> Result<i64, EncodeError> {
    let (a_second, part, rest) = match digits {
        3 => (1000, moment.nanos / 1_000_000, moment.nanos % 1_000_000),
        6 => (1_000_000, moment.nanos / 1000, moment.nanos % 1000),
        _ => (1_000_000_000, moment.nanos, 0),
    };
    if rest != 0 && inexact == Inexact::Stop {
        return Err(EncodeError::TooPrecise);
    }
    within(i128::from(moment.seconds) * a_second + i128::from(part), 64, inexact)
}

/// An interval in units of `digits` after the second, cut off towards zero.
fn count(nanos: i128, digits: u32, inexact: Inexact) -> Result<i64, EncodeError> {
    let unit = 10_i128.pow(9 - digits);
    if nanos % unit != 0 && inexact == Inexact::Stop {
        return Err(EncodeError::TooPrecise);
    }
    within(nanos / unit, 64, inexact)
}

/// More than `digits` digits appear only if the value has them.
fn zoned_text(moment: Moment, digits: u8) -> Option<String> {
    let mut text = Moment { nanos: 0, ..moment }.to_wall_clock_text()?;
    let fraction = format!("{:09}", moment.nanos);
    let shown = fraction.trim_end_matches('0').len().max(digits.min(9).into());
    if shown > 0 {
        write!(text, ".{}", &fraction[..shown]).ok()?;
    }
    push_offset(moment.offset, &mut text);
    Some(text)
}

/// Each part carries the sign.
fn interval_text(moment: Moment) -> Option<String> {
    const NANOS_PER_MINUTE: i128 = 60_000_000_000;
    let (minutes, nanos) = (moment.total_nanos() / NANOS_PER_MINUTE, moment.total_nanos() % NANOS_PER_MINUTE);
    let seconds = number::to_plain(&format!("{nanos}e-9"))?;
    Some(format!("P0Y0M{}DT{}H{}M{seconds}S", minutes / 1440, minutes / 60 % 24, minutes % 60))
}
