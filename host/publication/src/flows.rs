//! The ways by which a column's values leave, and how much of them each way shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Treatment;
use crate::treatment::{note_pseudonym_keys, shows_no_more};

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
    /// Whether a plugin makes it only of values that are masked by then, or that are in other rows. The flows of those
    /// columns then say what it shows.
    #[serde(skip)]
    pub is_derived: bool,
    /// What each plugin does with it, in the order of the chain.
    #[serde(skip)]
    pub decisions: Vec<Decision>,
}

/// What a plugin does with a column, for an audit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Decision {
    pub plugin: String,
    /// The rule's place in a policy, from 1.
    pub rule: Option<usize>,
    /// A method such as `hash`, or a use such as `filter`.
    pub action: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flow {
    pub way: Way,
    /// What is done to a value before it leaves, in order. With nothing, it leaves in the clear.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub form: Vec<Treatment>,
    /// Whether a plugin copies the value, and a later one hides the original. The operator has acknowledged that
    /// order, which accepts this one copy: the column itself still counts as hidden.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_early_copy: bool,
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

impl Flow {
    pub fn new(way: Way, form: Vec<Treatment>) -> Self {
        Self { way, form, is_early_copy: false }
    }

    /// Whether all that `new` shows was already out by this flow. What is in the column's own field is out for
    /// everyone. An early copy in another field may hold only some rows' values, so it covers only such a copy.
    fn covers(&self, new: &Self) -> bool {
        let covers_way = match self.way {
            Way::Field => !self.is_early_copy || (new.is_early_copy && new.way == Way::Field),
            _ => self.way == new.way,
        };
        covers_way && shows_no_more(&new.form, &self.form)
    }
}

impl ColumnFlows {
    pub(crate) fn covers(&self, new: &Flow) -> bool {
        self.flows.iter().any(|flow| flow.covers(new))
    }

    /// Whether it is a column of the source, and not something that a plugin made.
    pub(crate) fn is_of_source(&self) -> bool {
        self.id.parse::<u32>().is_ok()
    }

    pub(crate) fn is_clear_in(&self, way: Way) -> bool {
        self.flows.contains(&Flow::new(way, Vec::new()))
    }

    /// A LOB that is moved to a store is not in the records, but nor is it hidden.
    pub(crate) fn is_hidden(&self) -> bool {
        !self.is_clear_in(Way::Field) && !self.is_clear_in(Way::Store)
    }

    /// Whether `new` makes pseudonyms of the column, but not those that were sent.
    pub(crate) fn has_other_pseudonyms_than(&self, new: &Self) -> bool {
        let after = new.pseudonym_keys();
        self.pseudonym_keys().iter().any(|(path, keys)| after.get(path).is_some_and(|others| others != keys))
    }

    /// By the path in a document, which is empty for a whole value.
    fn pseudonym_keys(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut keys = BTreeMap::new();
        let fields = self.flows.iter().filter(|flow| flow.way == Way::Field);
        fields.for_each(|flow| note_pseudonym_keys("", &flow.form, &mut keys));
        keys
    }
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field => f.write_str("in a field"),
            Self::Key => f.write_str("in the key"),
            Self::Header => f.write_str("in a header"),
            Self::Topic => f.write_str("in a topic's name"),
            Self::Store => f.write_str("to a store"),
            Self::Http(host) => write!(f, "to {host}"),
        }
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", self.way, Treatment::describe(&self.form))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flow_covers_only_those_that_show_no_more() {
        let flow = |way, form: &[Treatment]| Flow::new(way, form.to_vec());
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
