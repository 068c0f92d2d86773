//! Dates, times and intervals, and their ISO 8601 text.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

const SECONDS_PER_DAY: i64 = 86_400;
pub const NANOS_PER_SECOND: u32 = 1_000_000_000;

/// As Oracle spells them in English.
pub const MONTHS: [&str; 12] = [
    "JANUARY",
    "FEBRUARY",
    "MARCH",
    "APRIL",
    "MAY",
    "JUNE",
    "JULY",
    "AUGUST",
    "SEPTEMBER",
    "OCTOBER",
    "NOVEMBER",
    "DECEMBER",
];

/// A time or a day-to-second interval.
///
/// A wall clock counts as if it were UTC. Calendar fields map through the proleptic Gregorian
/// calendar, so an old date keeps the day, month and year that Oracle shows; 1 BC is year 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Moment {
    /// Since 1970-01-01T00:00:00Z, or the length of the interval, rounded down.
    pub seconds: i64,
    /// Added to `seconds`; below one second.
    pub nanos: u32,
    /// Seconds east of UTC, for a time with a zone.
    pub offset: i32,
}

/// Calendar and clock fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Civil {
    pub year: i32,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
}

impl Moment {
    /// The moment that a clock `offset` seconds east of UTC shows as `civil`, if that day exists.
    #[inline]
    pub fn from_civil(civil: Civil, nanos: u32, offset: i32) -> Option<Self> {
        let narrow = |field: u8| i8::try_from(field).ok();
        let date =
            jiff::civil::Date::new(civil.year.try_into().ok()?, narrow(civil.month)?, narrow(civil.day)?).ok()?;
        if civil.hour > 23 || civil.minute > 59 || civil.second > 59 || nanos >= NANOS_PER_SECOND {
            return None;
        }
        let clock = i64::from(civil.hour) * 3600 + i64::from(civil.minute) * 60 + i64::from(civil.second);
        Some(Self { seconds: date.duration_since(EPOCH).as_secs() + clock - i64::from(offset), nanos, offset })
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { seconds: millis.div_euclid(1000), nanos: millis.rem_euclid(1000) as u32 * 1_000_000, offset: 0 }
    }

    /// `None` beyond the range of `seconds`.
    pub fn from_nanos(nanos: i128) -> Option<Self> {
        let second = i128::from(NANOS_PER_SECOND);
        Some(Self {
            seconds: nanos.div_euclid(second).try_into().ok()?,
            nanos: nanos.rem_euclid(second) as u32,
            offset: 0,
        })
    }

    pub fn total_nanos(self) -> i128 {
        i128::from(self.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(self.nanos)
    }

    /// What a clock in the moment's own zone shows. `None` outside the years -9999 to 9999.
    pub fn to_civil(self) -> Option<Civil> {
        let local = self.seconds.checked_add(self.offset.into())?;
        let clock = local.rem_euclid(SECONDS_PER_DAY);
        let date = EPOCH.checked_add(jiff::SignedDuration::from_secs(local.checked_sub(clock)?)).ok()?;
        Some(Civil {
            year: date.year().into(),
            month: date.month() as u8,
            day: date.day() as u8,
            hour: (clock / 3600) as u8,
            minute: (clock / 60 % 60) as u8,
            second: (clock % 60) as u8,
        })
    }

    /// `2031-07-09T16:20:05.25`, in the moment's own zone. `None` outside the years -9999 to 9999.
    pub fn to_wall_clock_text(self) -> Option<String> {
        let Civil { year, month, day, hour, minute, second } = self.to_civil()?;
        let sign = if year < 0 { "-" } else { "" };
        let mut text = format!("{sign}{:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}", year.abs());
        push_fraction(self.nanos, &mut text);
        Some(text)
    }

    /// `2031-07-09T16:20:05.25+05:30`, or with `Z`.
    pub fn to_zoned_text(self) -> Option<String> {
        let mut text = self.to_wall_clock_text()?;
        push_offset(self.offset, &mut text);
        Some(text)
    }

    /// `-P2DT6H30M15.5S`.
    pub fn to_interval_text(self) -> String {
        let total = self.total_nanos();
        let sign = if total < 0 { "-" } else { "" };
        let (seconds, nanos) = (total.abs() / 1_000_000_000, (total.abs() % 1_000_000_000) as u32);
        let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
        let mut text = format!("{sign}P{days}DT{hours}H{minutes}M{}", seconds % 60);
        push_fraction(nanos, &mut text);
        text + "S"
    }
}

const EPOCH: jiff::civil::Date = jiff::civil::date(1970, 1, 1);

/// `-P3Y7M`.
pub fn months_to_interval_text(months: i64) -> String {
    let sign = if months < 0 { "-" } else { "" };
    format!("{sign}P{}Y{}M", months.unsigned_abs() / 12, months.unsigned_abs() % 12)
}

/// Appends `Z` or `+05:30`, with seconds only if the offset has some.
pub fn push_offset(offset: i32, text: &mut String) {
    if offset == 0 {
        return text.push('Z');
    }
    let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.unsigned_abs());
    let _ = write!(text, "{sign}{:02}:{:02}", size / 3600, size / 60 % 60);
    if size % 60 != 0 {
        let _ = write!(text, ":{:02}", size % 60);
    }
}

fn push_fraction(nanos: u32, text: &mut String) {
    if nanos != 0 {
        text.push_str(format!(".{nanos:09}").trim_end_matches('0'));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn civil(year: i32, month: u8, day: u8, hour: u8) -> Civil {
        Civil { year, month, day, hour, minute: 59, second: 59 }
    }

    #[test]
    fn the_ends_of_oracles_range_survive() {
        for end in [civil(9999, 12, 31, 23), civil(-4711, 1, 1, 0), civil(1969, 12, 31, 23)] {
            for offset in [0, 14 * 3600, -12 * 3600] {
                assert_eq!(Moment::from_civil(end, 0, offset).unwrap().to_civil(), Some(end));
            }
        }
        assert_eq!(Moment::from_civil(civil(1969, 12, 31, 23), 0, 0).unwrap().seconds, -1);
        assert_eq!(Moment::from_civil(civil(2025, 2, 29, 0), 0, 0), None);
    }

    #[test]
    fn text_is_iso_8601() {
        let moment = Moment::from_civil(civil(2024, 2, 29, 1), 120_000_000, -(3 * 3600 + 1800)).unwrap();
        assert_eq!(moment.to_zoned_text().unwrap(), "2024-02-29T01:59:59.12-03:30");
        assert_eq!(Moment::from_nanos(-90_061_500_000_000).unwrap().to_interval_text(), "-P1DT1H1M1.5S");
        assert_eq!(months_to_interval_text(-14), "-P1Y2M");
    }
}
