//! The `TIMESTAMP` column, in whatever `NLS_DATE_FORMAT` or spreadsheet wrote it. Without a zone it is taken as UTC.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use orefine_model::Result;

use super::codes::bad;

const NOT_A_TIME: &str = "is not a date and time";

/// The formats are those of `strptime`, for text whose words are joined by `-`.
const UNAMBIGUOUS_DATES: [&str; 4] = ["%Y-%m-%d", "%Y-%b-%d", "%d-%b-%Y", "%b-%d-%Y"];
const DAY_FIRST: &str = "%d-%m-%Y";
const MONTH_FIRST: &str = "%m-%d-%Y";
const CLOCKS: [&str; 5] = ["-%H-%M-%S", "-%H-%M-%S-%f", "-%H-%M", "-%H", ""];

/// Remembers the last time read: it has whole seconds, so most rows repeat it.
#[derive(Default)]
pub struct TimeParser {
    text: Vec<u8>,
    millis: i64,
    /// Known once a row has had a day above 12.
    day_comes_first: Option<bool>,
}

impl TimeParser {
    /// Milliseconds since 1970. A row without a time has that of the row before it.
    #[inline]
    pub fn read(&mut self, text: &[u8]) -> Result<i64> {
        if !text.is_empty() && text != self.text {
            self.millis = self.parse(String::from_utf8_lossy(text).trim()).map_err(|cause| {
                bad(format!("TIMESTAMP {cause}")).with_remedy(
                    "export again after ALTER SESSION SET NLS_DATE_FORMAT = 'YYYY-MM-DD HH24:MI:SS', or leave the column out",
                )
            })?;
            text.clone_into(&mut self.text);
        }
        Ok(self.millis)
    }

    fn parse(&mut self, text: &str) -> Result<i64, &'static str> {
        if let (10 | 13, Ok(count)) = (text.len(), text.parse::<u64>()) {
            return Ok(count as i64 * if text.len() == 10 { 1000 } else { 1 });
        }
        if let Ok(instant) = text.parse::<jiff::Timestamp>() {
            return Ok(instant.as_millisecond());
        }
        let time = text.parse().or_else(|_| self.wall_clock(text))?;
        Offset::UTC.to_timestamp(time).map(jiff::Timestamp::as_millisecond).map_err(|_| NOT_A_TIME)
    }

    fn wall_clock(&mut self, text: &str) -> Result<DateTime, &'static str> {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        // A month is known by its first three letters.
        let words: Vec<_> =
            words.map(|word| word.get(..3).filter(|_| word.starts_with(char::is_alphabetic)).unwrap_or(word)).collect();
        let joined = words.join("-").to_ascii_uppercase();
        if let Some(time) = UNAMBIGUOUS_DATES.iter().find_map(|date| parse_as(date, &joined)) {
            return Ok(time);
        }
        match (parse_as(DAY_FIRST, &joined), parse_as(MONTH_FIRST, &joined)) {
            (Some(day_first), Some(month_first)) => {
                // No country writes the month first with dots.
                let has_dots = text.trim_start_matches(char::is_numeric).starts_with('.');
                match self.day_comes_first.or((has_dots || day_first == month_first).then_some(true)) {
                    Some(true) => Ok(day_first),
                    Some(false) => Ok(month_first),
                    None => Err("could have its day or its month first"),
                }
            }
            (None, None) if words.get(2).is_some_and(|year| year.len() == 2) && words[0].len() != 4 => {
                Err("has a two-digit year")
            }
            (day_first, month_first) => {
                let time = day_first.or(month_first).ok_or(NOT_A_TIME)?;
                self.day_comes_first = Some(day_first.is_some());
                Ok(time)
            }
        }
    }
}

/// Reads a date of the given format and any clock after it, to the second. The year must have four digits.
fn parse_as(date: &str, text: &str) -> Option<DateTime> {
    let half_day = if text.ends_with("-AM") || text.ends_with("-PM") { "-%p" } else { "" };
    let time = CLOCKS.iter().find_map(|clock| DateTime::strptime([date, clock, half_day].concat(), text).ok())?;
    time.with().subsec_nanosecond(0).build().ok().filter(|time| time.year() >= 1000)
}
