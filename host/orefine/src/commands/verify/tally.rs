//! The verdict on each slot, and their counts.

use std::collections::BTreeSet;
use std::fmt;

use super::history::{HashedCell, HashedRow, Pair};

#[derive(Debug, PartialEq)]
pub enum SlotVerdict {
    Equal,
    Missing,
    Extra,
    Different(Vec<String>),
    /// Equal but for these columns, which have the marker.
    Unverified {
        columns: Vec<String>,
        /// Whether a consumer that has followed the topic holds the table's values in them, as far as those are known.
        is_kept: bool,
    },
}

impl SlotVerdict {
    /// The verdict, with the table that it concerns. `None` for an empty slot, and for another producer's row under a
    /// key that our tables do not use.
    pub fn on(pair: &Pair) -> Option<(usize, Self)> {
        match (&pair.in_table, &pair.on_topic) {
            (None, topic) => Some((topic.as_ref()?.table?, Self::Extra)),
            (Some(row), None) => Some((row.table, Self::Missing)),
            (Some(row), Some(record)) => Some((row.table, Self::on_columns(&row.row, &record.row))),
        }
    }

    fn on_columns(table: &HashedRow, topic: &HashedRow) -> Self {
        let (mut different, mut columns, mut is_kept) = (Vec::new(), Vec::new(), true);
        for name in table.keys().chain(topic.keys()).collect::<BTreeSet<_>>() {
            match (table.get(name).copied(), topic.get(name).copied()) {
                (Some(HashedCell::Unknown), _) => columns.push(name.clone()),
                // The marker is also sent after a partial LOB write, so the value in an earlier record may be out of
                // date.
                (due, Some(marker @ (HashedCell::Unknown | HashedCell::Kept(_)))) => {
                    is_kept &= matches!(marker, HashedCell::Kept(kept) if kept.map(HashedCell::Value) == due);
                    columns.push(name.clone());
                }
                (due, held) if due != held => different.push(name.clone()),
                _ => {}
            }
        }
        match (different.is_empty(), columns.is_empty()) {
            (false, _) => Self::Different(different),
            (true, false) => Self::Unverified { columns, is_kept },
            (true, true) => Self::Equal,
        }
    }

    /// Whether a repair must send the row.
    pub fn needs_row(&self) -> bool {
        matches!(self, Self::Missing | Self::Different(_) | Self::Unverified { is_kept: false, .. })
    }

    /// `None` if it is equal.
    pub fn describe(&self, key: &str) -> Option<String> {
        Some(match self {
            Self::Equal => return None,
            Self::Missing => format!("missing {key}"),
            Self::Extra => format!("extra {key}"),
            Self::Different(columns) => format!("different {key} in {}", columns.join(", ")),
            Self::Unverified { columns, .. } => format!("unverified {key} in {}", columns.join(", ")),
        })
    }
}

#[derive(Clone, Default)]
pub struct VerdictCounts {
    equal: u64,
    missing: u64,
    extra: u64,
    different: u64,
    unverified: u64,
    /// Rows whose records have no key. They are shown as unverified.
    pub keyless: u64,
    /// Rows in the table's own topic that are not the table's.
    pub foreign: u64,
}

impl VerdictCounts {
    pub fn count(&mut self, verdict: &SlotVerdict) {
        *match verdict {
            SlotVerdict::Equal => &mut self.equal,
            SlotVerdict::Missing => &mut self.missing,
            SlotVerdict::Extra => &mut self.extra,
            SlotVerdict::Different(_) => &mut self.different,
            SlotVerdict::Unverified { .. } => &mut self.unverified,
        } += 1;
    }

    pub fn has_differences(&self) -> bool {
        self.missing + self.extra + self.different > 0
    }
}

impl fmt::Display for VerdictCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { equal, missing, extra, different, unverified, keyless, foreign } = self;
        let unverified = unverified + keyless;
        write!(f, "{equal} equal, {missing} missing, {extra} extra, {different} different, {unverified} unverified")?;
        if *foreign > 0 { write!(f, "; keys of other tables or producers in its topic: {foreign}") } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::history::SlotHistory;
    use super::super::history::tests::{in_table, on_topic};
    use super::*;

    #[test]
    fn a_row_with_a_marker_is_sent_only_if_a_consumer_cannot_have_kept_its_value() {
        let needs_row = |due: Value, sent: Value| {
            let mut history = SlotHistory::default();
            history.apply(in_table(1, json!({ "BODY": due })));
            sent.as_array().unwrap().iter().for_each(|body| history.apply(on_topic(1, 0, json!({ "BODY": body }))));
            let (_, verdict) = SlotVerdict::on(history.0.values().next().unwrap()).unwrap();
            assert!(matches!(verdict, SlotVerdict::Unverified { .. }));
            verdict.needs_row()
        };
        assert!(!needs_row(json!("a"), json!(["a", "?", "?"])));
        assert!(!needs_row(json!(null), json!([null, "?"])));
        assert!(!needs_row(json!("?"), json!(["?"])));
        assert!(needs_row(json!("a"), json!(["?"])));
        assert!(needs_row(json!("a"), json!(["b", "?"])));
        assert!(needs_row(json!(null), json!(["?", "?"])));
    }
}
