//! Times and intervals in the text of the session's formats.

use std::fmt::Write;

use orefine_model::Moment;
use orefine_model::time::{Civil, push_offset};

/// Reads `[-]YYYY-MM-DD[ HH:MI:SS[.F]][ +TZH:TZM]`. Oracle's -1 is 1 BC, which is our year 0.
/// Its calendar has no year 0, but stored dates can.
pub fn parse_time(text: &str) -> Option<Moment> {
    let (is_negative, text) = signed(text);
    let mut words = text.split([' ', 'T']).filter(|word| !word.is_empty());
    let [year, month, day] = fields(words.next()?, '-')?;
    let ([hour, minute, second], nanos) = words.next().map_or(Some(([0; 3], 0)), clock)?;
    let offset = words.next().map_or(Some(0), parse_offset)?;
    let year = i32::try_from(year).ok().filter(|_| words.next().is_none())?;
    let [month, day, hour, minute, second] = [month, day, hour, minute, second].map(|field| field.min(99) as u8);
    let year = if is_negative && year > 0 { 1 - year } else { year };
    Moment::from_civil(Civil { year, month, day, hour, minute, second }, nanos, offset)
}

/// Reads `+05:30` as seconds.
pub fn parse_offset(text: &str) -> Option<i32> {
    let (is_negative, text) = signed(text);
    let [hours, minutes] = fields(text, ':').filter(|&[hours, minutes]| hours <= 15 && minutes < 60)?;
    Some((hours * 3600 + minutes * 60) as i32 * if is_negative { -1 } else { 1 })
}

/// Reads `-0003-07` as months.
pub fn parse_months(text: &str) -> Option<i64> {
    let (is_negative, text) = signed(text);
    let [years, months] = fields(text, '-')?.map(i64::from);
    Some((years * 12 + months) * if is_negative { -1 } else { 1 })
}

/// Reads `-02 06:30:15.5`.
pub fn parse_days(text: &str) -> Option<Moment> {
    let (is_negative, text) = signed(text);
    let (days, time) = text.split_once(' ')?;
    let ([hours, minutes, seconds], nanos) = clock(time)?;
    let [days, hours, minutes, seconds] = [days.parse::<u32>().ok()?, hours, minutes, seconds].map(i128::from);
    let total = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1_000_000_000 + i128::from(nanos);
    Moment::from_nanos(if is_negative { -total } else { total })
}

/// How much of a time its text shows.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    Seconds,
    Fraction,
    Zone,
}

pub fn time_text(moment: Moment, detail: Detail) -> Option<String> {
    let Civil { year, month, day, hour, minute, second } = moment.to_civil()?;
    let (sign, year) = if year < 1 { ("-", 1 - year) } else { ("", year) };
    let mut text = format!("{sign}{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
    if detail >= Detail::Fraction {
        let _ = write!(text, ".{:09}", moment.nanos);
    }
    if detail == Detail::Zone {
        text.push(' ');
        if moment.offset == 0 { text.push_str("+00:00") } else { push_offset(moment.offset, &mut text) }
    }
    Some(text)
}

pub fn months_text(months: i64) -> String {
    format!("{}{}-{:02}", if months < 0 { '-' } else { '+' }, months.abs() / 12, months.abs() % 12)
}

pub fn days_text(interval: Moment) -> String {
    let total = interval.total_nanos();
    let (seconds, nanos) = (total.abs() / 1_000_000_000, total.abs() % 1_000_000_000);
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    format!("{}{days} {hours:02}:{minutes:02}:{:02}.{nanos:09}", if total < 0 { '-' } else { '+' }, seconds % 60)
}

fn signed(text: &str) -> (bool, &str) {
    let text = text.trim();
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn fields<const COUNT: usize>(text: &str, separator: char) -> Option<[u32; COUNT]> {
    let mut parts = text.split(separator);
    let mut numbers = [0; COUNT];
    for number in &mut numbers {
        *number = parts.next()?.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}

fn clock(text: &str) -> Option<([u32; 3], u32)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let scale = 10u32.pow(9u32.checked_sub(u32::try_from(fraction.len()).ok()?)?);
    Some((fields(whole, ':')?, if fraction.is_empty() { 0 } else { fraction.parse::<u32>().ok()? * scale }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_back_as_written() {
        for text in ["2024-02-29 23:59:58.000000120 -03:30", "-0753-04-21 00:00:00.000000000 +00:00"] {
            assert_eq!(time_text(parse_time(text).unwrap(), Detail::Zone).unwrap(), text);
        }
        assert_eq!(parse_time("-0001-12-31").unwrap().to_civil().unwrap().year, 0);
        assert_eq!(
            parse_time(" 1970-01-01 01:00:00.5 +01:00"),
            Some(Moment { seconds: 0, nanos: 500_000_000, offset: 3600 })
        );
    }

    #[test]
    fn an_intervals_sign_covers_all_its_fields() {
        assert_eq!(parse_months("-01-02"), Some(-14));
        assert_eq!(months_text(-14), "-1-02");
        let interval = parse_days("-00 00:01:01.25").unwrap();
        assert_eq!(interval.total_nanos(), -61_250_000_000);
        assert_eq!(days_text(interval), "-0 00:01:01.250000000");
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for text in ["", "0000-00-00", "2023-02-29", "2023-01-01 24:00:00", "2023-01-01 1:2:3.0123456789", "1-1-257"] {
            assert_eq!(parse_time(text), None, "{text}");
        }
    }
}
