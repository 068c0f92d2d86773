//! Dates, timestamps and intervals.

use jiff::tz::{Offset, TimeZone};
use orefine_model::Moment;
use orefine_model::time::{Civil, NANOS_PER_SECOND};

use super::RawError;

const NOT_A_TIME: RawError = "the bytes are not a date or timestamp that exists";
const NOT_AN_INTERVAL: RawError = "the bytes are not an interval";

/// The zone of an offset such as `+05:30`, or of a region such as `Europe/Oslo`.
pub fn zone_named(name: &str) -> Option<TimeZone> {
    let name = name.trim();
    let Some((hours, minutes)) = name.strip_prefix(['+', '-']).unwrap_or(name).split_once(':') else {
        return TimeZone::get(name).ok();
    };
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok().filter(|&minutes| minutes < 60)?);
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    Offset::from_seconds(if name.starts_with('-') { -seconds } else { seconds }).ok().map(TimeZone::fixed)
}

pub fn date(bytes: &[u8]) -> Result<Moment, RawError> {
    if bytes.len() == 7 { timestamp(bytes) } else { Err(NOT_A_TIME) }
}

pub fn timestamp(bytes: &[u8]) -> Result<Moment, RawError> {
    fields(bytes).and_then(|(civil, nanos)| Moment::from_civil(civil, nanos, 0)).ok_or(NOT_A_TIME)
}

fn fields(bytes: &[u8]) -> Option<(Civil, u32)> {
    let (&[century, year, month, day, hour, minute, second], fraction) = bytes.split_first_chunk()?;
    let nanos = if fraction.is_empty() { 0 } else { u32::from_be_bytes(fraction.try_into().ok()?) };
    let (century, year) = (i32::from(century) - 100, i32::from(year) - 100);
    if year.abs() > 99 || century * year < 0 {
        return None;
    }
    // Oracle's -1 is 1 BC, which is our 0. Its calendar has no year 0, but a client can store one.
    let year = match century * 100 + year {
        year @ 0.. => year,
        year @ -4712..=-1 => year + 1,
        _ => return None,
    };
    let (hour, minute, second) = (hour.checked_sub(1)?, minute.checked_sub(1)?, second.checked_sub(1)?);
    Some((Civil { year, month, day, hour, minute, second }, nanos))
}

/// The instant in UTC, then an offset or a region. Region ids are Oracle's own, so those come out in UTC.
pub fn zoned(bytes: &[u8]) -> Result<Moment, RawError> {
    let (utc, &[hours, minutes]) = bytes.split_last_chunk().ok_or(NOT_A_TIME)?;
    let instant = timestamp(utc)?;
    if hours & 0x80 != 0 {
        return Ok(instant);
    }
    let (hours, minutes) = (i32::from(hours) - 20, i32::from(minutes) - 60);
    if hours.abs() > 15 || minutes.abs() > 59 || hours * minutes < 0 {
        return Err("the bytes do not end in a time zone");
    }
    Ok(Moment { offset: hours * 3600 + minutes * 60, ..instant })
}

/// A wall clock in `DBTIMEZONE`.
pub fn local(bytes: &[u8], zone: &TimeZone) -> Result<Moment, RawError> {
    let wall = timestamp(bytes)?;
    let offset = zone.to_fixed_offset().ok().or_else(|| {
        let clock = Offset::UTC.to_datetime(jiff::Timestamp::from_second(wall.seconds).ok()?);
        Some(zone.to_ambiguous_zoned_datetime(clock).unambiguous().ok()?.offset())
    });
    let offset = offset.ok_or("DBTIMEZONE is a region whose clocks showed this time twice or never")?;
    Ok(Moment { seconds: wall.seconds - i64::from(offset.seconds()), ..wall })
}

pub fn months(bytes: &[u8]) -> Result<i64, RawError> {
    let Some((&years, &[months])) = bytes.split_first_chunk() else { return Err(NOT_AN_INTERVAL) };
    let (years, months) = (signed(years), i64::from(months) - 60);
    check_interval(&[(years, 1_000_000_000), (months, 12)])?;
    Ok(years * 12 + months)
}

pub fn interval(bytes: &[u8]) -> Result<Moment, RawError> {
    let &[d0, d1, d2, d3, hours, minutes, seconds, n0, n1, n2, n3] = bytes else { return Err(NOT_AN_INTERVAL) };
    let [hours, minutes, seconds] = [hours, minutes, seconds].map(|field| i64::from(field) - 60);
    let (days, nanos) = (signed([d0, d1, d2, d3]), signed([n0, n1, n2, n3]));
    check_interval(&[
        (days, 1_000_000_000),
        (hours, 24),
        (minutes, 60),
        (seconds, 60),
        (nanos, NANOS_PER_SECOND.into()),
    ])?;
    let whole = ((days * 24 + hours) * 60 + minutes) * 60 + seconds;
    Moment::from_nanos(i128::from(whole) * i128::from(NANOS_PER_SECOND) + i128::from(nanos)).ok_or(NOT_AN_INTERVAL)
}

fn signed(bytes: [u8; 4]) -> i64 {
    i64::from(u32::from_be_bytes(bytes)) - (1 << 31)
}

/// Each field lies within its bound, and all share one sign.
fn check_interval(fields: &[(i64, i64)]) -> Result<(), RawError> {
    let all = |sign: i64| fields.iter().all(|&(field, bound)| (0..bound).contains(&(sign * field)));
    if all(1) || all(-1) { Ok(()) } else { Err(NOT_AN_INTERVAL) }
}
