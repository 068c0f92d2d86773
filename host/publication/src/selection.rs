//! Filters and routes: the steps that decide whether a row is sent, and to which topic.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Way, digest};

/// A step that may drop or route a table's rows.
///
/// A plan does not say whether its plugin drops or routes rows. So `filters` and `routes` start from what the host
/// knows about the plugin, and become true when it is first seen to do so.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    /// The plugin's own name, which stays when its config or its place in the chain changes.
    pub plugin: String,
    /// A digest that changes whenever the step might drop or route different rows.
    pub recipe: String,
    pub filters: bool,
    pub routes: bool,
    /// Whether it has dropped a change.
    pub has_withheld: bool,
    /// Whether rows were sent before the step had this recipe. It might now drop or route some of those rows.
    pub is_newer_than_rows: bool,
    pub map: Option<RouteMap>,
    /// The ways by which earlier plugins let out the values of rows that it then drops, in an order that the operator
    /// has acknowledged. Format 1 did not record them.
    #[serde(default)]
    pub bypasses: Option<BTreeSet<Way>>,
}

/// What a step was seen to do to a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Filtered,
    Routed,
}

/// A route that goes by the value of one column.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteMap {
    /// A digest of the column and of what earlier plugins do to it.
    input: String,
    /// The topics of particular values, by the values' digests, since the column may be hidden.
    listed: BTreeMap<String, String>,
    /// The topic for values that are not listed, with `{value}` as a placeholder.
    template: Option<String>,
    /// The listed values in the clear. They are never stored, so only the current config has them.
    #[serde(skip)]
    values: Vec<String>,
}

/// The topics that a change of the publication affects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum AffectedTopics {
    All,
    /// `None` is the table's own topic.
    Topics(Vec<Option<String>>),
}

impl RouteMap {
    pub fn new(input: String, listed: BTreeMap<String, String>, template: Option<String>) -> Self {
        let values = listed.keys().cloned().collect();
        let listed = listed.into_iter().map(|(value, topic)| (digest(&[value]), topic)).collect();
        Self { input, listed, template, values }
    }

    fn topic_of(&self, value: &str) -> Option<String> {
        let by_template = || self.template.as_ref().map(|template| template.replace("{value}", value));
        self.listed.get(&digest(&[value])).cloned().or_else(by_template)
    }

    /// The topics that would lose some value's rows if `new` replaced this map.
    fn vacated_by(&self, new: &Self) -> AffectedTopics {
        if self.input != new.input || self.template != new.template {
            return AffectedTopics::All;
        }
        let moved = new.values.iter().filter(|value| self.topic_of(value) != new.topic_of(value));
        let unlisted = self.listed.iter().filter(|(value, _)| !new.listed.contains_key(*value));
        let topics = moved.map(|value| self.topic_of(value)).chain(unlisted.map(|(_, topic)| Some(topic.clone())));
        AffectedTopics::Topics(topics.collect())
    }
}

/// Pairs the filters and routes on record with those of a new outline.
pub(crate) struct SelectorComparison<'a> {
    old: &'a [Selector],
    new: &'a [Selector],
    /// For each new step, the index of the old step with the same recipe, or else of an unpaired old step of the same
    /// plugin.
    predecessors: Vec<Option<usize>>,
}

impl<'a> SelectorComparison<'a> {
    pub fn new(old: &'a [Selector], new: &'a [Selector]) -> Self {
        let mut predecessors = vec![None; new.len()];
        let tests: [fn(&Selector, &Selector) -> bool; 2] =
            [|old, new| old.recipe == new.recipe, |old, new| old.plugin == new.plugin];
        for is_alike in tests {
            for (place, step) in new.iter().enumerate() {
                let is_free = |index: &usize| !predecessors.contains(&Some(*index));
                let found = (0..old.len()).filter(is_free).find(|&index| is_alike(&old[index], step));
                predecessors[place] = predecessors[place].or(found);
            }
        }
        Self { old, new, predecessors }
    }

    fn pairs(&self) -> impl Iterator<Item = (Option<&'a Selector>, &'a Selector)> {
        self.predecessors.iter().map(|index| index.map(|index| &self.old[index])).zip(self.new)
    }

    pub fn removed_filters(&self) -> impl Iterator<Item = &'a Selector> {
        let gone = self.old.iter().enumerate().filter(|(index, _)| !self.predecessors.contains(&Some(*index)));
        gone.map(|(_, step)| step).filter(|step| step.filters)
    }

    /// The old filters whose recipe has changed. The host cannot tell whether they now pass more rows or fewer.
    pub fn changed_filters(&self) -> impl Iterator<Item = &'a Selector> {
        self.pairs().filter_map(|(old, new)| old.filter(|old| old.filters && old.recipe != new.recipe))
    }

    /// The old filters whose withheld rows would now leave by a way that comes before the filter, each with that way.
    pub fn bypassed_filters(&self) -> impl Iterator<Item = (&'a Selector, &'a Way)> {
        self.pairs().filter_map(|(old, new)| {
            let old = old.filter(|old| old.filters)?;
            Some((old, new.bypasses.as_ref()?.difference(old.bypasses.as_ref()?).next()?))
        })
    }

    pub fn added_filters(&self) -> impl Iterator<Item = &'a Selector> {
        let is_added = |old: Option<&Selector>, new: &Selector| new.filters && old.is_none_or(|old| !old.filters);
        self.pairs().filter(move |(old, new)| is_added(*old, new)).map(|(_, new)| new)
    }

    /// The topics whose rows might now be sent elsewhere. A later route overrides an earlier one, so order counts.
    pub fn rerouted(&self) -> Option<AffectedTopics> {
        let before: Vec<_> = self.old.iter().filter(|step| step.routes).collect();
        let routing = self.pairs().filter(|(old, new)| new.routes || old.is_some_and(|old| old.routes));
        let after: Vec<_> = routing.map(|(_, new)| new).collect();
        if before.iter().map(|step| &step.recipe).eq(after.iter().map(|step| &step.recipe)) {
            return None;
        }
        Some(match (&before[..], &after[..]) {
            ([Selector { map: Some(old), .. }], [Selector { map: Some(new), .. }]) => old.vacated_by(new),
            _ => AffectedTopics::All,
        })
    }

    /// The new steps, with what has been seen of their predecessors.
    pub fn merged(&self, has_sent: bool) -> Vec<Selector> {
        let merge = |(old, new): (Option<&Selector>, &Selector)| match old {
            Some(old) => Selector {
                filters: new.filters || old.filters,
                routes: new.routes || old.routes,
                has_withheld: new.has_withheld || old.has_withheld,
                is_newer_than_rows: if old.recipe == new.recipe { old.is_newer_than_rows } else { has_sent },
                ..new.clone()
            },
            None => Selector { is_newer_than_rows: has_sent, ..new.clone() },
        };
        self.pairs().map(merge).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(listed: &[(&str, &str)], template: Option<&str>) -> RouteMap {
        let listed = listed.iter().map(|&(value, topic)| (value.to_owned(), topic.to_owned())).collect();
        RouteMap::new("LAND".into(), listed, template.map(str::to_owned))
    }

    #[test]
    fn a_changed_map_concerns_only_the_topics_that_lose_a_value() {
        let topics =
            |names: &[Option<&str>]| AffectedTopics::Topics(names.iter().map(|it| it.map(str::to_owned)).collect());
        let old = map(&[("GB", "eu")], None);
        assert_eq!(old.vacated_by(&map(&[("GB", "uk")], None)), topics(&[Some("eu")]));
        assert_eq!(old.vacated_by(&map(&[("GB", "eu"), ("FR", "eu")], None)), topics(&[None]));
        assert_eq!(old.vacated_by(&map(&[("FR", "eu")], None)), topics(&[None, Some("eu")]));
        assert_eq!(old.vacated_by(&map(&[("GB", "eu")], Some("rest"))), AffectedTopics::All);

        let old = map(&[], Some("o.{value}"));
        assert_eq!(old.vacated_by(&map(&[("AT", "o.AT")], Some("o.{value}"))), topics(&[]));
        assert_eq!(old.vacated_by(&map(&[("AT", "alps")], Some("o.{value}"))), topics(&[Some("o.AT")]));
    }

    #[test]
    fn listed_values_are_not_stored() {
        assert!(!serde_json::to_string(&map(&[("SECRET", "eu")], None)).unwrap().contains("SECRET"));
    }
}
