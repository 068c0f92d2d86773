//! The verdict on each key, and their counts.

use std::collections::BTreeSet;
use std::fmt;

use super::ledger::History;

#[derive(Default)]
pub struct Tally {
    equal: u64,
    missing: u64,
    extra: u64,
    different: u64,
    /// Rows that are equal but for a column that was not in redo, and rows with no key.
    unverified: u64,
}

impl Tally {
    /// Counts the key, and describes it unless it is equal.
    pub fn judge(&mut self, history: History) -> Option<String> {
        let (count, verdict, columns) = match (&history.in_table, &history.on_topic) {
            (None, None) => return None,
            (Some(_), None) => (&mut self.missing, "missing", Vec::new()),
            (None, Some(_)) => (&mut self.extra, "extra", Vec::new()),
            (Some(table), Some(topic)) => {
                let names: BTreeSet<&str> = table.keys().chain(topic.keys()).map(String::as_str).collect();
                let unequal = names.into_iter().filter(|&name| table.get(name) != topic.get(name));
                match unequal.partition::<Vec<_>, _>(|&name| topic.get(name) == Some(&None)) {
                    (_, different) if !different.is_empty() => (&mut self.different, "different", different),
                    (unknown, _) if !unknown.is_empty() => (&mut self.unverified, "unverified", unknown),
                    _ => {
                        self.equal += 1;
                        return None;
                    }
                }
            }
        };
        *count += 1;
        let columns = if columns.is_empty() { String::new() } else { format!(" in {}", columns.join(", ")) };
        Some(format!("{verdict} {}{columns}", history.key))
    }

    pub fn count_keyless(&mut self) {
        self.unverified += 1;
    }

    pub fn has_differences(&self) -> bool {
        self.missing + self.extra + self.different > 0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { equal, missing, extra, different, unverified } = self;
        write!(f, "{equal} equal, {missing} missing, {extra} extra, {different} different, {unverified} unverified")
    }
}
