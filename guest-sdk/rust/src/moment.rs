//! Dates and times, to the nanosecond.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{self, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::{Error, Result, iso};

const EPOCH: DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);

/// The value of a DATE or TIMESTAMP column: what a clock shows and, if the type has one, its zone.
///
/// Where a moment with no zone must be placed in time, it counts as UTC. Calendar work is for
/// [`jiff`], which the SDK exports.
///
/// ```
/// use orefine_sdk::Moment;
///
/// let born: Moment = "1984-07-21T06:30:00+02:00".parse()?;
/// let year = Moment::from(born.wall_clock().date().first_of_year());
/// assert_eq!(year.to_string(), "1984-01-01T00:00:00");
/// # Ok::<(), orefine_sdk::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Moment {
    since_epoch: SignedDuration,
    offset: Option<i32>,
}

impl Moment {
    /// The caller has checked that the wall clock lies within the years -9999 to 9999.
    pub(crate) fn new(since_epoch: SignedDuration, offset: Option<i32>) -> Self {
        Self { since_epoch, offset }
    }

    pub(crate) fn from_millis(millis: i64) -> Self {
        Self::new(SignedDuration::from_millis(millis), Some(0))
    }

    /// The moment that a clock at this offset from UTC shows as `wall_clock`.
    pub fn zoned(wall_clock: DateTime, offset: Offset) -> Self {
        let since_epoch = wall_clock.duration_since(EPOCH) - SignedDuration::from_secs(offset.seconds().into());
        Self::new(since_epoch, Some(offset.seconds()))
    }

    /// What a clock in the moment's own zone shows. 1 BC is year 0.
    pub fn wall_clock(self) -> DateTime {
        let nanos = self.since_epoch.subsec_nanos();
        let seconds = self.since_epoch.as_secs() - i64::from(nanos < 0) + i64::from(self.offset.unwrap_or(0));
        let clock = seconds.rem_euclid(86_400);
        let (hour, minute, second) = ((clock / 3600) as i8, (clock / 60 % 60) as i8, (clock % 60) as i8);
        date_of(seconds.div_euclid(86_400)).at(hour, minute, second, nanos.rem_euclid(1_000_000_000))
    }

    /// `None` for DATE and plain TIMESTAMP; UTC for TIMESTAMP WITH LOCAL TIME ZONE.
    pub fn offset(self) -> Option<Offset> {
        Offset::from_seconds(self.offset?).ok()
    }

    /// The time since 1970-01-01T00:00:00Z. Compare moments by this.
    pub fn since_epoch(self) -> SignedDuration {
        self.since_epoch
    }
}

/// The date so many days after 1970-01-01, by Howard Hinnant's `civil_from_days`. `jiff`'s own
/// arithmetic would bring all its error messages along, and double the size of a small plugin.
fn date_of(days: i64) -> civil::Date {
    // An era is 400 years, and years start in March, so that a leap day comes last.
    let (era, day_of_era) = ((days + 719_468).div_euclid(146_097), (days + 719_468).rem_euclid(146_097));
    let year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let months_since_march = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * months_since_march + 2) / 5 + 1;
    let month = (months_since_march + 2) % 12 + 1;
    civil::date((era * 400 + year_of_era + i64::from(month <= 2)) as i16, month as i8, day as i8)
}

impl From<DateTime> for Moment {
    fn from(wall_clock: DateTime) -> Self {
        Self::new(wall_clock.duration_since(EPOCH), None)
    }
}

impl From<civil::Date> for Moment {
    fn from(date: civil::Date) -> Self {
        DateTime::from(date).into()
    }
}

impl From<Timestamp> for Moment {
    fn from(instant: Timestamp) -> Self {
        Self::new(instant.as_duration(), Some(0))
    }
}

/// Reads ISO 8601: a date, with or without a time and an offset.
impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal = || Error::new("the text is not a date or time such as 2030-01-31 or 2030-01-31T12:00:00+01:00");
        let text = match iso::split_zoned_date(text) {
            Some((date, offset)) => format!("{}T00:00:00{offset}", iso::with_long_year(date)),
            None => iso::with_long_year(text),
        };
        // XML Schema writes the end of a day as 24:00:00.
        let (ends_day, text) = (text.contains("T24:"), text.replace("T24:", "T00:"));
        let pieces = Pieces::parse(&text).map_err(|_| refusal())?;
        let wall_clock = match (ends_day, pieces.time().unwrap_or_default()) {
            (false, time) => pieces.date().to_datetime(time),
            (true, time) if time == civil::Time::MIN => pieces.date().tomorrow().map_err(|_| refusal())?.into(),
            (true, _) => return Err(refusal()),
        };
        match pieces.to_numeric_offset() {
            Some(offset) => Ok(Self::zoned(wall_clock, offset)),
            None if pieces.time_zone_annotation().is_some() => Err(refusal()),
            None => Ok(wall_clock.into()),
        }
    }
}

/// ISO 8601, with the offset if there is one.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        iso::write_wall_clock(f, self.wall_clock())?;
        self.offset.map_or(Ok(()), |offset| iso::write_offset(f, offset))
    }
}

impl fmt::Debug for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_survives_at_the_ends_of_oracles_range() {
        for text in [
            "9999-12-31T23:59:59.999999999-12:00",
            "-4711-01-01T00:00:00+14:00",
            "1969-12-31T23:59:59.5",
            "1900-01-01T00:00:00+00:19:32",
            "2030-06-01T08:00:00Z",
        ] {
            assert_eq!(text.parse::<Moment>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn every_day_is_the_one_that_jiff_counts() {
        let first = civil::Date::MIN.duration_since(EPOCH.date()).as_hours() / 24;
        let dates = std::iter::successors(Some(civil::Date::MIN), |date| date.tomorrow().ok());
        dates.zip(first..).for_each(|(date, days)| assert_eq!(date_of(days), date));
    }

    #[test]
    fn a_zone_without_an_offset_is_not_taken_for_utc() {
        assert!("2030-06-01T08:00:00[Europe/Oslo]".parse::<Moment>().is_err());
    }
}
