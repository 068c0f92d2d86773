//! The ways by which a column's values leave, and how much of them each way shows.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A source column, or a column or field that a plugin made, and every way out that it has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnFlows {
    /// It survives renames: `3` is a column's id, `3.city` a field made of it, and `+TOTAL` an added column.
    pub id: String,
    pub name: String,
    /// It is empty for a column that is dropped or redacted.
    pub flows: BTreeSet<Flow>,
    /// For what a plugin made in a way that it does not declare: each column that it read, and in what form.
    #[serde(skip)]
    pub ingredients: Vec<(String, Vec<Treatment>)>,
    /// Whether an allow-list does not name it, and lets it pass only because it is in the key.
    #[serde(skip)]
    pub is_unlisted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    pub way: Way,
    /// What is done to a value before it leaves, in order. With nothing, it leaves in the clear.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub form: Vec<Treatment>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Way {
    /// This includes the field's default in the schema, which a plugin that writes the column removes.
    Field,
    Key,
    Header,
    Topic,
    Store,
    /// A scheme, host and port.
    Http(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Treatment {
    /// Only so many characters show at each end.
    Partial { first: u64, last: u64 },
    /// Equal values stay equal for as long as this digest of the secret does.
    Pseudonym { key: String },
    /// Only the named part of a document, or fact about a LOB, shows.
    Part(String),
    /// The named plugin writes something of its own, which may show any amount. If that is a pseudonym, the key
    /// is as above.
    Rewritten { plugin: String, key: Option<String> },
}

impl Treatment {
    fn pseudonym_key(&self) -> Option<&str> {
        match self {
            Self::Pseudonym { key } | Self::Rewritten { key: Some(key), .. } => Some(key),
            _ => None,
        }
    }

    fn shows_no_more_than(&self, old: &Self) -> bool {
        match (self, old) {
            (Self::Partial { first, last }, Self::Partial { first: old_first, last: old_last }) => {
                first <= old_first && last <= old_last
            }
            (Self::Pseudonym { .. }, Self::Pseudonym { .. }) => true,
            (Self::Rewritten { plugin, .. }, Self::Rewritten { plugin: old_plugin, .. }) => plugin == old_plugin,
            _ => self == old,
        }
    }
}

impl Flow {
    /// Whether all that `new` shows was already out by this flow. What is in a field is out for everyone.
    fn covers(&self, new: &Self) -> bool {
        let mut applied = new.form.iter();
        (self.way == Way::Field || self.way == new.way)
            && self.form.iter().all(|old| applied.any(|treatment| treatment.shows_no_more_than(old)))
    }
}

impl ColumnFlows {
    pub(crate) fn covers(&self, new: &Flow) -> bool {
        self.flows.iter().any(|flow| flow.covers(new))
    }

    pub(crate) fn is_clear_in(&self, way: Way) -> bool {
        self.flows.contains(&Flow { way, form: Vec::new() })
    }

    /// A LOB that is moved to a store is not in the records, but nor is it hidden.
    pub(crate) fn is_hidden(&self) -> bool {
        !self.is_clear_in(Way::Field) && !self.is_clear_in(Way::Store)
    }

    /// Whether `new` makes pseudonyms of the column, but not those that were sent.
    pub(crate) fn has_other_pseudonyms_than(&self, new: &Self) -> bool {
        let (before, after) = (self.pseudonym_keys(), new.pseudonym_keys());
        !before.is_empty() && !after.is_empty() && before != after
    }

    fn pseudonym_keys(&self) -> BTreeSet<&str> {
        let treatments = self.flows.iter().filter(|flow| flow.way == Way::Field).flat_map(|flow| &flow.form);
        treatments.filter_map(Treatment::pseudonym_key).collect()
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.way {
            Way::Field => f.write_str("in a field"),
            Way::Key => f.write_str("in the key"),
            Way::Header => f.write_str("in a header"),
            Way::Topic => f.write_str("in a topic's name"),
            Way::Store => f.write_str("to a store"),
            Way::Http(host) => write!(f, "to {host}"),
        }?;
        if self.form.is_empty() {
            return f.write_str(", in the clear");
        }
        self.form.iter().try_for_each(|treatment| match treatment {
            Treatment::Partial { first, last } => write!(f, ", its first {first} and last {last} characters"),
            Treatment::Pseudonym { .. } => f.write_str(", as a pseudonym"),
            Treatment::Part(part) => write!(f, ", its {part}"),
            Treatment::Rewritten { plugin, .. } => write!(f, ", as `{plugin}` rewrites it"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flow_covers_only_those_that_show_no_more() {
        let flow = |way, form: &[Treatment]| Flow { way, form: form.to_vec() };
        let partial = |last| Treatment::Partial { first: 0, last };
        let hash = |key: &str| Treatment::Pseudonym { key: key.into() };
        let old = flow(Way::Field, &[partial(4)]);
        assert!(old.covers(&flow(Way::Field, &[partial(2)])));
        assert!(old.covers(&flow(Way::Topic, &[partial(4), hash("a")])));
        assert!(!old.covers(&flow(Way::Field, &[partial(6)])));
        assert!(!old.covers(&flow(Way::Field, &[hash("a")])));
        assert!(!old.covers(&flow(Way::Store, &[])));
        assert!(!flow(Way::Store, &[]).covers(&flow(Way::Field, &[])));
        assert!(!flow(Way::Http("https://a".into()), &[]).covers(&flow(Way::Http("https://b".into()), &[])));
    }
}
