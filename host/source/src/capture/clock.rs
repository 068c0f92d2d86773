//! The `TIMESTAMP` column, in whatever `NLS_DATE_FORMAT` or spreadsheet wrote it. Without a zone it is taken as UTC.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use orefine_model::Result;
use orefine_model::time::MONTHS;

use super::codes::bad;

const NOT_A_TIME: &str = "is not a date and time";

/// Remembers the last time read: it has whole seconds, so most rows repeat it.
#[derive(Default)]
pub struct Clock {
    text: Vec<u8>,
    millis: i64,
    /// Known once a row has had a day above 12.
    day_comes_first: Option<bool>,
}

impl Clock {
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
        let time = text.parse().or_else(|_| self.wall_clock(&text.to_ascii_uppercase()))?;
        Offset::UTC.to_timestamp(time).map(jiff::Timestamp::as_millisecond).map_err(|_| NOT_A_TIME)
    }

    fn wall_clock(&mut self, text: &str) -> Result<DateTime, &'static str> {
        let mut parts: Vec<&str> = text.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).collect();
        let afternoon = parts.pop_if(|last| matches!(*last, "AM" | "PM")).map(|half| half == "PM");
        let (&date, clock) = parts.split_first_chunk().filter(|(_, clock)| clock.len() <= 4).ok_or(NOT_A_TIME)?;
        let [year, month, day] = self.in_iso_order(date, text)?;
        let small = |part: Option<&&str>| part.map_or(Ok(0), |part| part.parse::<i8>().map_err(|_| NOT_A_TIME));
        let month = month_named(month).map_or_else(|| small(Some(&month)), Ok)?;
        let hour = afternoon
            .map_or(small(clock.first()), |afternoon| Ok(small(clock.first())? % 12 + 12 * i8::from(afternoon)))?;
        let year = year.parse().map_err(|_| NOT_A_TIME)?;
        DateTime::new(year, month, small(Some(&day))?, hour, small(clock.get(1))?, small(clock.get(2))?, 0)
            .map_err(|_| NOT_A_TIME)
    }

    fn in_iso_order<'a>(
        &mut self,
        [first, second, third]: [&'a str; 3],
        text: &str,
    ) -> Result<[&'a str; 3], &'static str> {
        let is_year = |part: &str| part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit());
        let is_day = |part: &str| part.parse::<u8>().is_ok_and(|number| number > 12);
        if is_year(first) {
            return Ok([first, second, third]);
        }
        if !is_year(third) {
            return Err(if third.len() == 2 { "has a two-digit year" } else { NOT_A_TIME });
        }
        if is_day(first) || is_day(second) {
            self.day_comes_first = Some(is_day(first));
        }
        // No country writes the month first with dots.
        let has_dots = text.strip_prefix(first).is_some_and(|rest| rest.starts_with('.'));
        let day_comes_first = match (month_named(first), month_named(second)) {
            (Some(_), _) => false,
            (_, Some(_)) => true,
            _ if first == second => true,
            _ => self.day_comes_first.or(has_dots.then_some(true)).ok_or("could have its day or its month first")?,
        };
        Ok(if day_comes_first { [third, second, first] } else { [third, first, second] })
    }
}

fn month_named(name: &str) -> Option<i8> {
    MONTHS.iter().zip(1..).find(|(month, _)| name.len() >= 3 && month.starts_with(name)).map(|(_, number)| number)
}
