//! Times and intervals as the ISO 8601 text that `orefine replay` prints.
//!
//! Hashes are made of this text, so it can never change; that is why no library writes it.

use std::fmt::{Formatter, Result};

use jiff::SignedDuration;
use jiff::civil::DateTime;

/// `2030-01-31T12:00:00.25`.
pub fn write_wall_clock(f: &mut Formatter<'_>, clock: DateTime) -> Result {
    let sign = if clock.year() < 0 { "-" } else { "" };
    write!(f, "{sign}{:04}-{:02}-{:02}", clock.year().abs(), clock.month(), clock.day())?;
    write!(f, "T{:02}:{:02}:{:02}{}", clock.hour(), clock.minute(), clock.second(), fraction(clock.subsec_nanosecond()))
}

/// `Z` or `+05:30`, with seconds only if the offset has some.
pub fn write_offset(f: &mut Formatter<'_>, offset: i32) -> Result {
    if offset == 0 {
        return f.write_str("Z");
    }
    let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
    write!(f, "{sign}{:02}:{:02}", size / 3600, size / 60 % 60)?;
    if size % 60 == 0 { Ok(()) } else { write!(f, ":{:02}", size % 60) }
}

/// `-P2DT6H30M15.5S`.
pub fn interval_text(length: SignedDuration) -> String {
    let (sign, seconds) = (if length.is_negative() { "-" } else { "" }, length.as_secs().unsigned_abs());
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    format!("{sign}P{days}DT{hours}H{minutes}M{}{}S", seconds % 60, fraction(length.subsec_nanos()))
}

/// `jiff` reads all but the days, since for it a day need not have 24 hours.
pub fn parse_interval(text: &str) -> Option<SignedDuration> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let rest = unsigned.strip_prefix('P')?;
    // XML Schema's durations may spell out that they have no years and months.
    let rest = rest.strip_prefix("0Y0M").unwrap_or(rest);
    let (days, clock) = rest.split_once('D').unwrap_or(("0", rest));
    let days = SignedDuration::from_hours(i64::from(days.parse::<u32>().ok()?) * 24);
    let is_only_days = clock.is_empty() && !rest.is_empty();
    let length = if is_only_days { days } else { days.checked_add(format!("P{clock}").parse().ok()?)? };
    Some(if unsigned.len() < text.len() { -length } else { length })
}

/// `-P1Y2M`, as months.
pub fn parse_months(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let rest = unsigned.strip_prefix('P').filter(|rest| !rest.is_empty())?;
    let (years, rest) = rest.split_once('Y').unwrap_or(("0", rest));
    let months = if rest.is_empty() { "0" } else { rest.strip_suffix('M')? };
    let total = i64::from(years.parse::<u32>().ok()?) * 12 + i64::from(months.parse::<u32>().ok()?);
    Some(if unsigned.len() < text.len() { -total } else { total })
}

/// The date and the offset of XML Schema's `2030-01-31+01:00`, which has no time.
pub fn split_zoned_date(text: &str) -> Option<(&str, &str)> {
    let length = "2030-01-31".len() + usize::from(text.starts_with('-'));
    text.split_at_checked(length).filter(|(_, offset)| offset.starts_with(['+', '-', 'Z']) && !text.contains('T'))
}

/// `jiff` wants six digits in a negative year.
pub fn with_long_year(text: &str) -> String {
    match text.strip_prefix('-') {
        Some(unsigned) if unsigned.find('-') == Some(4) => format!("-00{unsigned}"),
        _ => text.to_owned(),
    }
}

fn fraction(nanos: i32) -> String {
    format!(".{:09}", nanos.abs()).trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_have_one_form() {
        for (text, form) in [("PT49H", "P2DT1H0M0S"), ("-P3D", "-P3DT0H0M0S"), ("-PT0.50S", "-P0DT0H0M0.5S")] {
            assert_eq!(interval_text(parse_interval(text).unwrap()), form);
            assert_eq!(parse_interval(form), parse_interval(text));
        }
        for text in ["", "P", "P1M", "P1DT", "P-1D", "--P1D", "1 day"] {
            assert_eq!(parse_interval(text), None, "{text}");
        }
    }
}
