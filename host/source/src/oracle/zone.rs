//! Turns the server's wall clock, which LogMiner gives with no zone, into instants.

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use orefine_model::{Error, Result, Scn};
use serde::{Deserialize, Serialize};

use super::config::OracleConfig;
use super::fault::{Attempt, Class};
use super::session::{Session, unexpected};
use super::sql;
use super::time_text::{parse_offset, parse_time};

/// How far the times of rows may run against their SCNs, in seconds.
const SLACK: i64 = 120;
const OFFSETS_KEPT: usize = 4;

/// The database's SCN and time, read together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub scn: Scn,
    /// Milliseconds since 1970.
    pub time: i64,
    /// Of the host's wall clock, in seconds east of UTC.
    pub offset: i32,
}

impl Clock {
    pub fn read(session: &Session) -> Attempt<Self> {
        session.row(sql::CLOCK, |row| {
            let now = parse_time(row.text(1)?).ok_or_else(|| unexpected(1, "time"))?;
            Ok(Self { scn: row.scn(0)?, time: (now.total_nanos() / 1_000_000) as i64, offset: now.offset })
        })
    }
}

/// What a restart needs in order to read times as this run does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ZoneMemory {
    /// The host's offsets, each with the SCN at which it was first seen.
    offsets: Vec<(Scn, i32)>,
    /// An SCN whose second is known. It tells which pass of a repeated hour a row belongs to.
    anchor: Option<(Scn, i64)>,
}

impl ZoneMemory {
    /// Whether `self` is worth storing over `stored`.
    pub fn outdates(&self, stored: &Self) -> bool {
        let minute = |memory: &Self| memory.anchor.map(|(_, second)| second / 60);
        self.offsets != stored.offsets || minute(self) != minute(stored)
    }

    /// A time that mining had reached, in milliseconds since 1970, or 0.
    pub fn reached_time(&self) -> i64 {
        self.anchor.map_or(0, |(_, second)| second * 1000)
    }
}

#[derive(Clone, Debug)]
pub struct ServerZone {
    /// Without the zone's rules, only the offsets that were seen are known.
    rules: Option<TimeZone>,
    pub memory: ZoneMemory,
    /// The last wall clock that had one meaning only, and that meaning.
    last: Option<(i64, i64)>,
}

impl ServerZone {
    pub fn detect(session: &Session, config: &OracleConfig, now: Clock) -> Attempt<Self> {
        let scheduler = match session.rows(sql::SCHEDULER_ZONE, &[], |row| row.string(0)) {
            // It is only a hint, so a login that may not read it does without.
            Err(fault) if fault.class == Class::TableChanged => None,
            outcome => outcome?.pop(),
        };
        Ok(Self::choose(config.time_zone.as_deref(), scheduler.as_deref(), now)?)
    }

    /// Takes the configured zone, or else the scheduler's if it agrees with the host's clock.
    fn choose(configured: Option<&str>, scheduler: Option<&str>, now: Clock) -> Result<Self> {
        let agrees = |zone: &TimeZone| {
            Timestamp::from_millisecond(now.time).is_ok_and(|time| zone.to_offset(time).seconds() == now.offset)
        };
        let rules = match configured {
            Some(name) => Some(parse_zone(name).ok_or_else(|| {
                Error::usage(format!("`time_zone` is `{name}`, which is no zone"))
                    .with_remedy("write it like \"Europe/Oslo\" or \"+05:30\"")
            })?),
            None => scheduler.and_then(parse_zone).filter(agrees),
        };
        if rules.as_ref().is_some_and(|zone| !agrees(zone)) {
            tracing::warn!("`time_zone` disagrees with the database host's clock, so source times may be wrong");
        }
        let memory = ZoneMemory { offsets: vec![(now.scn, now.offset)], anchor: Some((now.scn, now.time / 1000)) };
        Ok(Self { rules, memory, last: None })
    }

    pub fn name(&self) -> Option<&str> {
        self.rules.as_ref()?.iana_name()
    }

    pub fn restore(&mut self, memory: ZoneMemory) {
        if !memory.offsets.is_empty() {
            self.memory = memory;
        }
    }

    /// Notes the host's offset, which changes with daylight saving.
    pub fn observe(&mut self, now: Clock) {
        let offsets = &mut self.memory.offsets;
        if offsets.last().is_none_or(|&(_, offset)| offset != now.offset) {
            offsets.push((now.scn, now.offset));
            offsets.drain(..offsets.len().saturating_sub(OFFSETS_KEPT));
        }
    }

    /// Notes that mining has reached `now`, so that no later row is much older.
    pub fn reach(&mut self, now: Clock) {
        self.memory.anchor = Some((now.scn, now.time / 1000));
    }

    /// The instant of a row, in milliseconds. Rows come roughly in SCN order.
    #[inline]
    pub fn resolve(&mut self, wall_clock: i64, scn: Scn) -> i64 {
        if let Some((_, second)) = self.last.filter(|&(last, _)| last == wall_clock) {
            return second * 1000;
        }
        let (earlier, later) = self.meanings(wall_clock, scn);
        let second = match self.memory.anchor {
            Some((at, known)) if scn >= at && earlier < known - SLACK => later,
            Some((at, known)) if scn < at && later <= known + SLACK => later,
            _ => earlier,
        };
        self.last = (earlier == later).then_some((wall_clock, second));
        if wall_clock != 0 {
            self.memory.anchor = Some((scn, second));
        }
        second * 1000
    }

    /// The instant of a time that has no SCN, in milliseconds: the earlier one in a repeated hour.
    pub fn instant(&self, wall_clock: i64) -> i64 {
        if wall_clock == 0 { 0 } else { self.meanings(wall_clock, Scn(u64::MAX)).0 * 1000 }
    }

    /// As `instant`, but the later one in a repeated hour.
    pub fn latest_instant(&self, wall_clock: i64) -> i64 {
        self.meanings(wall_clock, Scn(u64::MAX)).1 * 1000
    }

    fn meanings(&self, wall_clock: i64, scn: Scn) -> (i64, i64) {
        let (one, other) = match (&self.rules, Timestamp::from_second(wall_clock)) {
            (Some(zone), Ok(as_utc)) => match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(as_utc)).offset() {
                AmbiguousOffset::Unambiguous { offset } => (offset.seconds(), offset.seconds()),
                AmbiguousOffset::Gap { before, .. } => (before.seconds(), before.seconds()),
                AmbiguousOffset::Fold { before, after } => (before.seconds(), after.seconds()),
            },
            _ => self.seen_offsets(scn),
        };
        (wall_clock - i64::from(one.max(other)), wall_clock - i64::from(one.min(other)))
    }

    /// A change of offset is seen some time after it happened, so rows before it can have either.
    fn seen_offsets(&self, scn: Scn) -> (i32, i32) {
        let offsets = &self.memory.offsets;
        let index = offsets.iter().rposition(|&(since, _)| since <= scn).unwrap_or(0);
        let offset = offsets.get(index).map_or(0, |&(_, offset)| offset);
        (offset, offsets.get(index + 1).map_or(offset, |&(_, next)| next))
    }
}

fn parse_zone(name: &str) -> Option<TimeZone> {
    match parse_offset(name) {
        Some(seconds) => Offset::from_seconds(seconds).ok().map(TimeZone::fixed),
        None => TimeZone::get(name.trim()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Oslo's clocks went back from 03:00 to 02:00 at 01:00 UTC on this day.
    fn at(time: &str) -> i64 {
        parse_time(&format!("2023-10-29 {time}:00")).unwrap().seconds
    }

    fn clock(scn: u64, utc: &str, hours: i32) -> Clock {
        Clock { scn: Scn(scn), time: at(utc) * 1000, offset: hours * 3600 }
    }

    fn resolve_all(zone: &mut ServerZone, rows: &[(u64, &str, &str)]) {
        for &(scn, wall_clock, utc) in rows {
            assert_eq!(zone.resolve(at(wall_clock), Scn(scn)), at(utc) * 1000, "SCN {scn}");
        }
    }

    const ACROSS_THE_REPEATED_HOUR: [(u64, &str, &str); 5] = [
        (11, "02:10", "00:10"),
        (12, "02:59", "00:59"),
        (13, "02:00", "01:00"),
        (14, "02:10", "01:10"),
        (15, "03:05", "02:05"),
    ];

    #[test]
    fn a_repeated_hour_is_told_apart_by_scn_order() {
        let mut zone = ServerZone::choose(Some("Europe/Oslo"), None, clock(10, "00:05", 2)).unwrap();
        resolve_all(&mut zone, &ACROSS_THE_REPEATED_HOUR);
    }

    #[test]
    fn a_backlog_through_the_repeated_hour_follows_its_own_rows() {
        let mut zone = ServerZone::choose(None, Some("Europe/Oslo"), clock(99, "09:00", 1)).unwrap();
        assert_eq!(zone.resolve(at("01:50"), Scn(10)), (at("00:00") - 600) * 1000);
        resolve_all(&mut zone, &ACROSS_THE_REPEATED_HOUR);
    }

    #[test]
    fn a_restart_in_the_second_pass_remembers_it() {
        let mut before = ServerZone::choose(Some("Europe/Oslo"), None, clock(10, "00:05", 2)).unwrap();
        before.reach(clock(20, "01:20", 1));
        let mut zone = ServerZone::choose(Some("Europe/Oslo"), None, clock(99, "09:00", 1)).unwrap();
        zone.restore(before.memory);
        resolve_all(&mut zone, &[(21, "02:25", "01:25")]);
    }

    #[test]
    fn without_a_region_the_hosts_offset_is_followed() {
        let mut zone = ServerZone::choose(None, Some("Asia/Tokyo"), clock(10, "00:05", 2)).unwrap();
        assert_eq!(zone.name(), None);
        zone.observe(clock(14, "01:10", 1));
        resolve_all(&mut zone, &ACROSS_THE_REPEATED_HOUR);
    }

    #[test]
    fn an_unknown_zone_is_a_config_error() {
        assert_eq!(ServerZone::choose(Some("Mars/Olympus"), None, Clock::default()).unwrap_err().code(), None);
    }
}
