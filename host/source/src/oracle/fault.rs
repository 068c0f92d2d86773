//! What each of Oracle's errors means for the engine. An unknown one stops it.

use orefine_model::{Code, Error};

use super::codes;

/// The outcome of talking to the database.
pub type Attempt<T> = Result<T, OracleFault>;

/// An error, with the class of the ORA- number behind it for callers that can do better than give up.
#[derive(Debug)]
pub struct OracleFault {
    pub class: Class,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The session is lost or spent, or the instance, listener or PDB cannot serve one now.
    Unreachable,
    /// An online log was reused, or the dictionary was busy.
    Raced,
    TimedOut,
    /// LogMiner misses a log, often only because of a switch.
    LogMissing,
    LogUnreadable,
    LogCorrupt,
    DictionaryIncomplete,
    NoMiningSession,
    OtherHistory,
    /// The database cannot show a table as of that SCN.
    TooOld,
    /// The table is not what the query took it for, or may not be read.
    TableChanged,
    /// Trying the login again would not help, and could lock the account.
    BadCredentials,
    Refused,
    Other,
}

impl Class {
    fn of(number: i32, message: &str) -> Self {
        match number {
            // The session was ended or lost.
            28 | 31 | 1012 | 2396 | 3113 | 3114 | 3135 | 4068 | 12537 | 12547 | 12571 | 25408 => Self::Unreachable,
            // The instance or a PDB is starting, stopping, restricted or changing its role.
            1033..=1035 | 1089 | 1090 | 1092 | 1109 | 1219 | 1507 | 16331 | 16456 | 27101 => Self::Unreachable,
            // The database is out of sessions, processes, archive space, memory or parallel servers.
            18 | 20 | 257 | 4030 | 4031 | 4036 | 12850 => Self::Unreachable,
            // The host cannot be resolved or reached.
            12154 | 12170 | 12262 | 12541 | 12543 | 12545 | 12564 => Self::Unreachable,
            // The listener or the instance does not offer the service yet.
            12505 | 12514 | 12516 | 12518..=12521 | 12526..=12528 | 12757 => Self::Unreachable,
            // An online log was reused or added twice.
            310 | 334 | 1289 | 1368 => Self::Raced,
            // The control file or the dictionary was busy.
            235 | 1001 | 1327 | 1333 | 4021 => Self::Raced,
            600 if ["krvrdGetUID", "krvrdccs10", "krvrdccs30"].iter().any(|name| message.contains(name)) => Self::Raced,
            1013 | 3156 => Self::TimedOut,
            1291 | 1292 => Self::LogMissing,
            308 | 1284 | 1285 | 16226 => Self::LogUnreadable,
            353 | 354 | 1343 => Self::LogCorrupt,
            1371 => Self::DictionaryIncomplete,
            1307 => Self::NoMiningSession,
            1286 | 1287 | 1295 | 1299 => Self::OtherHistory,
            1555 | 8180 | 8181 | 22924 | 30052 => Self::TooOld,
            904 | 942 | 1410 | 1466 | 8103 => Self::TableChanged,
            1005 | 1017 | 1045 | 28000 | 28001 | 28009 => Self::BadCredentials,
            1031 | 1300 | 1325 | 1435 | 6550 | 41900 | 65040 => Self::Refused,
            // Recursive SQL and parallel servers wrap the error that matters.
            604 | 12801 => wrapped(number, message).map_or(Self::Other, |inner| Self::of(inner, message)),
            _ => Self::Other,
        }
    }

    fn code_and_remedy(self) -> (Code, &'static str) {
        match self {
            Self::Unreachable => (codes::UNREACHABLE, "check that the database and its listener are up"),
            Self::Raced | Self::TimedOut | Self::NoMiningSession => {
                (codes::STEP_REPEATED, "if it keeps happening, make the online logs larger or raise `call_timeout`")
            }
            Self::LogMissing => (Code::LOG_GAP, "restore or register the missing archived log"),
            Self::LogUnreadable => (Code::LOG_UNAVAILABLE, "restore the archived log with RMAN"),
            Self::LogCorrupt => (Code::CORRUPTION, "restore a sound copy of the log with RMAN"),
            Self::OtherHistory => (codes::OTHER_DATABASE, "point the pipeline at the database that it began on"),
            Self::DictionaryIncomplete | Self::TableChanged | Self::BadCredentials | Self::Refused => {
                (codes::SET_UP, "run `orefine check`, which tests the login and prints the missing grants")
            }
            Self::TooOld | Self::Other => (codes::UNEXPECTED, "look the ORA- number up, and see the alert log"),
        }
    }
}

fn wrapped(outer: i32, message: &str) -> Option<i32> {
    let mut numbers = message.split("ORA-").skip(1).filter_map(|rest| rest.get(..5)?.parse().ok());
    numbers.find(|&number| number != outer && number != 604 && number != 12801)
}

impl OracleFault {
    pub fn new(class: Class, cause: impl Into<String>) -> Self {
        let (code, remedy) = class.code_and_remedy();
        Self { class, error: Error::new(code, cause).with_remedy(remedy) }
    }

    /// Whether a table could not be read as of an SCN, and may be as of a later one.
    pub fn is_out_of_reach(&self) -> bool {
        matches!(self.class, Class::TooOld | Class::TableChanged)
    }

    /// Whether the table is gone, or the user may not select from it.
    pub fn is_missing_table(&self) -> bool {
        self.error.cause().contains("ORA-00942")
    }

    #[must_use]
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { error: self.error.at(place), ..self }
    }

    /// For a login to a database that has let us in before. Unless the credentials are bad, the cause is likely to be
    /// maintenance or the network, which have more error numbers than can be listed.
    #[must_use]
    pub fn on_reconnecting(self) -> Self {
        let is_from_oracle = self.error.code().is_some();
        if is_from_oracle && self.class != Class::BadCredentials {
            return self.with_class(Class::Unreachable);
        }
        self
    }

    /// For a query that is not as of an SCN. If its undo was overwritten, it only has to run again.
    #[must_use]
    pub fn of_current_read(self) -> Self {
        if self.class == Class::TooOld { self.with_class(Class::Raced) } else { self }
    }

    fn with_class(self, class: Class) -> Self {
        let fault = Self::new(class, self.error.cause());
        match self.error.place() {
            Some(place) => fault.at(place),
            None => fault,
        }
    }

    /// Keeps only the number of an unknown error, whose text can quote a row's value.
    #[must_use]
    pub fn without_values(self) -> Self {
        match self.error.cause().split_once(':') {
            Some((number, _)) if self.class == Class::Other && number.starts_with("ORA-") => {
                Self::new(Class::Other, format!("the database refused a query with {number}"))
            }
            _ => self,
        }
    }
}

impl From<oracle::Error> for OracleFault {
    fn from(error: oracle::Error) -> Self {
        let message = error.db_error().map_or_else(|| error.to_string(), |error| error.message().to_owned());
        let lines: Vec<&str> = message.lines().filter(|line| !line.starts_with("Help:")).take(4).collect();
        let class = match (error.oci_code(), error.dpi_code()) {
            (_, Some(1047 | 1072)) => return no_client(lines.first().unwrap_or(&"")).into(),
            (_, Some(1010 | 1080)) => Class::Unreachable,
            (_, Some(1067)) => Class::TimedOut,
            (Some(number), _) => Class::of(number, &message),
            _ => Class::Other,
        };
        Self::new(class, lines.join("; "))
    }
}

fn no_client(detail: &str) -> Error {
    Error::new(codes::NO_CLIENT, format!("Oracle's client library cannot be loaded ({detail})")).with_remedy(
        "download Oracle Instant Client (Basic, 19 or later; free) from \
         https://www.oracle.com/database/technologies/instant-client.html, unpack it, and add its folder to \
         LD_LIBRARY_PATH or name it as `client_dir` in [source.oracle]",
    )
}

impl From<Error> for OracleFault {
    fn from(error: Error) -> Self {
        Self { class: Class::Other, error }
    }
}

impl From<OracleFault> for Error {
    fn from(fault: OracleFault) -> Self {
        fault.error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapping_error_counts_as_the_one_inside() {
        assert_eq!(Class::of(604, "ORA-00604: recursive\nORA-01089: shutdown"), Class::Unreachable);
        assert_eq!(Class::of(604, "ORA-00604: recursive\nORA-12801: parallel\nORA-01555: old"), Class::TooOld);
        assert_eq!(Class::of(604, "ORA-00604: recursive"), Class::Other);
    }

    #[test]
    fn only_known_internal_errors_pass() {
        assert_eq!(Class::of(600, "ORA-00600: arguments: [krvrdccs10]"), Class::Raced);
        assert!(!OracleFault::new(Class::of(600, "ORA-00600: arguments: [kdli_iread]"), "").error.is_transient());
    }

    #[test]
    fn an_unknown_errors_text_can_be_dropped() {
        let fault = OracleFault::new(Class::Other, "ORA-01722: cannot convert '4111-1111'").without_values();
        assert_eq!(fault.error.cause(), "the database refused a query with ORA-01722");
    }
}
