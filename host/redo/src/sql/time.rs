//! Dates and times, in our own session's format or any other whose text settles their meaning.

use jiff::tz::TimeZone;
use orefine_model::Moment;
use orefine_model::time::Civil;
use orefine_model::time::MONTHS;

use super::{SqlError, SqlResult};

const SETTINGS: &str = "mine in a session with NLS_DATE_FORMAT = 'SYYYY-MM-DD HH24:MI:SS', \
    NLS_TIMESTAMP_FORMAT = 'SYYYY-MM-DD HH24:MI:SS.FF9' and \
    NLS_TIMESTAMP_TZ_FORMAT = 'SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM'";

/// The moment, and whether the text gave a zone. Without one it counts as UTC.
#[inline(always)]
pub fn parse(text: &str, mask: Option<&str>) -> SqlResult<(Moment, bool)> {
    let is_ours = mask.is_none_or(|mask| mask.strip_prefix('S').unwrap_or(mask) == "YYYY-MM-DD HH24:MI:SS");
    if is_ours && let Some(moment) = in_our_format(text.as_bytes()) {
        return Ok((moment, false));
    }
    in_any_format(text, mask).map_err(|cause| SqlError::new(cause).with_remedy(SETTINGS))
}

pub fn missing_zone() -> SqlError {
    SqlError::new("a time with a zone is written without it").with_remedy(SETTINGS)
}

#[inline(always)]
fn in_our_format(text: &[u8]) -> Option<Moment> {
    let (fields, rest) = text.strip_prefix(b" ").unwrap_or(text).split_first_chunk::<19>()?;
    if [fields[4], fields[7], fields[10], fields[13], fields[16]] != *b"-- ::" {
        return None;
    }
    let pair = |at: usize| {
        let (tens, ones) = (fields[at].wrapping_sub(b'0'), fields[at + 1].wrapping_sub(b'0'));
        (tens < 10 && ones < 10).then(|| tens * 10 + ones)
    };
    let year = i32::from(pair(0)?) * 100 + i32::from(pair(2)?);
    let civil = Civil { year, month: pair(5)?, day: pair(8)?, hour: pair(11)?, minute: pair(14)?, second: pair(17)? };
    let nanos = if rest.is_empty() { 0 } else { nanoseconds(rest.strip_prefix(b".")?)? };
    Moment::from_civil(civil, nanos, 0)
}

/// The digits after a second's point.
#[inline]
pub(super) fn nanoseconds(digits: &[u8]) -> Option<u32> {
    const SCALES: [u32; 10] = [1_000_000_000, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let scale = SCALES.get(digits.len())?;
    let add = |number: u32, digit: &u8| digit.is_ascii_digit().then(|| number * 10 + u32::from(digit - b'0'));
    Some(digits.iter().try_fold(0, add)? * scale)
}

#[derive(Clone, Copy, PartialEq)]
enum TimeField {
    Year,
    Month,
    Day,
    Hour,
    HourOfHalfDay,
    Minute,
    Second,
}

type TimeResult<T> = Result<T, &'static str>;

const UNREADABLE: &str = "a date or time is in a format that cannot be read";
const SHORT_YEAR: &str = "a date has a two-digit year, which does not say its century";
const NO_CLOCK: &str = "the date format leaves out part of the time of day";

#[inline(never)]
fn in_any_format(text: &str, mask: Option<&str>) -> TimeResult<(Moment, bool)> {
    let text = text.trim();
    let (is_negative, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let order = mask.map_or_else(|| order_in_text(text), order_in_mask)?;
    let mut scanner = TimeScanner(text);
    let mut civil = scanner.fields(&order)?;
    let nanos = scanner.fraction()?;
    let (mut is_before_christ, mut half_day) = (is_negative, None);
    while let Some(marker) = scanner.marker() {
        match marker {
            "AM" | "PM" => half_day = Some(if marker == "PM" { 12 } else { 0 }),
            _ => is_before_christ |= marker == "BC",
        }
    }
    match half_day {
        Some(start) if (1..=12).contains(&civil.hour) => civil.hour = civil.hour % 12 + start,
        Some(_) => return Err(UNREADABLE),
        None if order.contains(&TimeField::HourOfHalfDay) => {
            return Err("a time is on a 12-hour clock without AM or PM");
        }
        None => {}
    }
    const NO_SUCH_DAY: &str = "a date or time does not exist in the calendar";
    // Oracle's calendar has no year 0, but a client can store one, and it is published as it is printed.
    if is_before_christ && civil.year > 0 {
        civil.year = 1 - civil.year;
    }
    let offset = zone_offset(scanner.0.trim(), civil)?;
    Ok((Moment::from_civil(civil, nanos, offset.unwrap_or(0)).ok_or(NO_SUCH_DAY)?, offset.is_some()))
}

/// The order of the fields up to the seconds. What follows them is told by its look.
fn order_in_mask(mask: &str) -> TimeResult<Vec<TimeField>> {
    use TimeField::*;
    const ELEMENTS: [(&str, TimeField); 12] = [
        ("SYYYY", Year),
        ("YYYY", Year),
        ("RRRR", Year),
        ("MONTH", Month),
        ("MON", Month),
        ("MM", Month),
        ("DD", Day),
        ("HH24", Hour),
        ("HH12", HourOfHalfDay),
        ("HH", HourOfHalfDay),
        ("MI", Minute),
        ("SS", Second),
    ];
    let mask = mask.to_ascii_uppercase().replace("\"T\"", " ").replace("FM", "").replace("FX", "");
    let (mut rest, mut order) = (mask.as_str(), Vec::new());
    while order.len() < 6 {
        rest = rest.trim_start_matches(|character: char| !character.is_alphanumeric());
        let Some(&(name, field)) = ELEMENTS.iter().find(|(name, _)| rest.starts_with(name)) else {
            let is_year = rest.starts_with("RR") || rest.starts_with("YY");
            return Err(if is_year {
                SHORT_YEAR
            } else if rest.is_empty() {
                NO_CLOCK
            } else {
                UNREADABLE
            });
        };
        if order.contains(&field) {
            return Err(UNREADABLE);
        }
        order.push(field);
        rest = &rest[name.len()..];
    }
    if order.contains(&Hour) && order.contains(&HourOfHalfDay) { Err(UNREADABLE) } else { Ok(order) }
}

/// Timestamps come with no mask, so the order is taken from the text where only one fits it.
fn order_in_text(text: &str) -> TimeResult<Vec<TimeField>> {
    use TimeField::*;
    let mut parts = text.split(|character: char| !character.is_alphanumeric()).filter(|part| !part.is_empty());
    let [first, second, third] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let is_year = |part: &str| part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit());
    let could_be_month = |part: &str| part.parse::<u8>().map_or(true, |number| number <= 12);
    let is_name = |part: &str| part.starts_with(char::is_alphabetic);
    let date = if is_year(first) {
        [Year, Month, Day]
    } else if !is_year(third) {
        return Err(if third.len() == 2 { SHORT_YEAR } else { UNREADABLE });
    } else if is_name(second) || first == second || !could_be_month(first) {
        [Day, Month, Year]
    } else if is_name(first) || !could_be_month(second) {
        [Month, Day, Year]
    } else {
        return Err("a timestamp does not show whether its day or its month comes first");
    };
    Ok([date, [Hour, Minute, Second]].concat())
}

struct TimeScanner<'a>(&'a str);

impl<'a> TimeScanner<'a> {
    fn run(&mut self, most: usize, belongs: fn(&u8) -> bool) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.bytes().take(most).take_while(belongs).count());
        self.0 = rest;
        run
    }

    fn fields(&mut self, order: &[TimeField]) -> TimeResult<Civil> {
        let mut civil = Civil { year: 0, month: 0, day: 0, hour: 0, minute: 0, second: 0 };
        for &field in order {
            self.0 = self.0.trim_start_matches(|character: char| {
                !character.is_alphanumeric() || (character == 'T' && field != TimeField::Month)
            });
            match field {
                TimeField::Year => civil.year = self.year()?,
                TimeField::Month => civil.month = self.month()?,
                TimeField::Day => civil.day = self.pair()?,
                TimeField::Hour | TimeField::HourOfHalfDay => civil.hour = self.pair()?,
                TimeField::Minute => civil.minute = self.pair()?,
                TimeField::Second => civil.second = self.pair()?,
            }
        }
        Ok(civil)
    }

    fn pair(&mut self) -> TimeResult<u8> {
        let missing = if self.0.is_empty() { NO_CLOCK } else { UNREADABLE };
        self.run(2, u8::is_ascii_digit).parse().map_err(|_| missing)
    }

    fn year(&mut self) -> TimeResult<i32> {
        let digits = self.run(4, u8::is_ascii_digit);
        if digits.len() < 4 { Err(SHORT_YEAR) } else { digits.parse().map_err(|_| UNREADABLE) }
    }

    fn month(&mut self) -> TimeResult<u8> {
        let name = self.run(usize::MAX, u8::is_ascii_alphabetic).to_ascii_uppercase();
        if name.is_empty() {
            return self.pair();
        }
        let index = MONTHS.iter().position(|month| *month == name || month[..3] == name);
        Ok(index.ok_or("a month is not named in English")? as u8 + 1)
    }

    fn fraction(&mut self) -> TimeResult<u32> {
        let Some(rest) = self.0.strip_prefix(['.', ',', ':']) else { return Ok(0) };
        self.0 = rest;
        nanoseconds(self.run(usize::MAX, u8::is_ascii_digit).as_bytes()).ok_or(UNREADABLE)
    }

    fn marker(&mut self) -> Option<&'static str> {
        let text = self.0.trim_start();
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        let word = word.replace('.', "");
        ["AM", "PM", "AD", "BC"].into_iter().find(|marker| word.eq_ignore_ascii_case(marker)).inspect(|_| self.0 = rest)
    }
}

/// `+05:30`, or a region with or without its abbreviation.
fn zone_offset(zone: &str, civil: Civil) -> TimeResult<Option<i32>> {
    if zone.is_empty() {
        return Ok(None);
    }
    let (name, abbreviation) = zone.split_once(' ').unwrap_or((zone, ""));
    let Some(size) = name.strip_prefix(['+', '-']) else {
        let region = if name == "Z" { Some(TimeZone::UTC) } else { crate::raw::zone_named(name) };
        return offset_in(&region.ok_or("a time zone's name is not known")?, abbreviation.trim(), civil).map(Some);
    };
    let (hours, minutes) = size.split_once(':').ok_or(UNREADABLE)?;
    match (hours.parse::<u8>(), minutes.parse::<u8>()) {
        (Ok(hours @ ..=15), Ok(minutes @ ..=59)) => {
            let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
            Ok(Some(if name.starts_with('-') { -seconds } else { seconds }))
        }
        _ => Err(UNREADABLE),
    }
}

fn offset_in(region: &TimeZone, abbreviation: &str, civil: Civil) -> TimeResult<i32> {
    let Civil { year, month, day, hour, minute, second } = civil;
    let local =
        jiff::civil::DateTime::new(year as i16, month as i8, day as i8, hour as i8, minute as i8, second as i8, 0);
    let local = local.map_err(|_| UNREADABLE)?;
    match region.to_ambiguous_timestamp(local).offset() {
        jiff::tz::AmbiguousOffset::Unambiguous { offset } => Ok(offset.seconds()),
        jiff::tz::AmbiguousOffset::Gap { .. } => Err("a time does not exist in its zone"),
        jiff::tz::AmbiguousOffset::Fold { before, after } => {
            let is_named = |offset: &jiff::tz::Offset| {
                let instant = offset.to_timestamp(local);
                instant.is_ok_and(|at| region.to_offset_info(at).abbreviation().eq_ignore_ascii_case(abbreviation))
            };
            match (is_named(&before), is_named(&after)) {
                (true, false) => Ok(before.seconds()),
                (false, true) => Ok(after.seconds()),
                _ => Err("a time falls in an hour that its zone repeats"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, mask: Option<&str>) -> String {
        match parse(text, mask) {
            Ok((moment, true)) => moment.to_zoned_text().unwrap(),
            Ok((moment, false)) => moment.to_wall_clock_text().unwrap(),
            Err(flaw) => orefine_model::Error::from(flaw).to_string(),
        }
    }

    #[test]
    fn a_format_that_settles_the_meaning_is_read() {
        for (text, mask, expected) in [
            (" 9999-12-31 23:59:59", Some("SYYYY-MM-DD HH24:MI:SS"), "9999-12-31T23:59:59"),
            ("-0001-01-02 03:04:05", Some("SYYYY-MM-DD HH24:MI:SS"), "0000-01-02T03:04:05"),
            (" 0000-06-05 03:04:05", Some("SYYYY-MM-DD HH24:MI:SS"), "0000-06-05T03:04:05"),
            ("05-JUN-0000 03:04:05", None, "0000-06-05T03:04:05"),
            ("2024-02-03 04:05:06", Some("YYYY-DD-MM HH24:MI:SS"), "2024-03-02T04:05:06"),
            ("20240203040506", Some("yyyymmddhh24miss"), "2024-02-03T04:05:06"),
            ("02/03/2024 12:05:06 A.M.", Some("MM/DD/YYYY HH:MI:SS A.M."), "2024-02-03T00:05:06"),
            ("2024-02-03 04:05:06.", None, "2024-02-03T04:05:06"),
            ("2024-02-03T04:05:06,5Z", None, "2024-02-03T04:05:06.5Z"),
            ("03-OCT-2024 04.05.06.000000007 PM -00:30", None, "2024-10-03T16:05:06.000000007-00:30"),
            ("13.02.2024 04:05:06", None, "2024-02-13T04:05:06"),
            ("2024-10-27 02:30:00.0 EUROPE/PARIS CET", None, "2024-10-27T02:30:00+01:00"),
        ] {
            assert_eq!(read(text, mask), expected);
        }
    }

    #[test]
    fn a_format_that_does_not_names_the_setting() {
        for (text, mask, cause) in [
            ("03-FEB-24", Some("DD-MON-RR"), "two-digit year"),
            ("03-FEB-24 04.05.06.000000 PM", None, "two-digit year"),
            ("03-FEB-2024", Some("DD-MON-YYYY"), "time of day"),
            ("2024-02-03 04:05:06", Some("YYYY-MM-DD HH:MI:SS"), "12-hour clock"),
            ("02/03/2024 04:05:06", None, "day or its month"),
            ("2024-10-27 02:30:00 Europe/Paris", None, "repeats"),
            ("2023-02-29 00:00:00", None, "does not exist"),
        ] {
            let message = read(text, mask);
            assert!(message.contains(cause) && message.contains("NLS_DATE_FORMAT"), "{message}");
        }
    }
}
