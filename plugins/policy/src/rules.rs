//! Which rules decide each column of a table.

use std::collections::BTreeMap;
use std::rc::Rc;

use orefine_sdk::Table;

use crate::document::Path;
use crate::method::Method;

pub struct Rule {
    /// Its place in the config, from 1.
    pub number: usize,
    pub patterns: Vec<String>,
    /// Empty if it is on whole columns.
    pub paths: Vec<Path>,
    pub method: Rc<Method>,
    /// Whether a value that the method cannot take is redacted, rather than failing its change.
    pub redacts_otherwise: bool,
}

/// A rule's index, and that of one of its patterns.
type PatternId = (usize, usize);

pub struct Rules {
    pub rules: Vec<Rule>,
    /// The patterns that spell out their table, under each name in them that may be it. A policy for hundreds of
    /// tables has thousands of patterns, and a table is asked only about its own.
    by_table: BTreeMap<String, Vec<PatternId>>,
    for_any_table: Vec<PatternId>,
}

impl Rules {
    pub fn new(rules: Vec<Rule>) -> Self {
        let (mut by_table, mut for_any_table) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (rule, Rule { patterns, .. }) in rules.iter().enumerate() {
            for (index, pattern) in patterns.iter().enumerate() {
                let qualifiers = pattern.trim().rsplit_once('.').map_or("", |(qualifiers, _)| qualifiers);
                if qualifiers.contains(['*', '?', '[', '{', '\\']) {
                    for_any_table.push((rule, index));
                } else {
                    qualifiers
                        .split('.')
                        .for_each(|it| by_table.entry(it.to_uppercase()).or_default().push((rule, index)));
                }
            }
        }
        Self { rules, by_table, for_any_table }
    }

    /// For each of the table's columns, the rules on paths in it, up to the first rule on the whole column.
    /// A rule on a record is on its fields. An unlisted column has none.
    pub fn rulings(&self, table: &Table) -> Vec<Vec<&Rule>> {
        let own = self.by_table.get(&table.name().name.to_uppercase()).into_iter().flatten();
        let mut candidates: Vec<_> = own.chain(&self.for_any_table).collect();
        candidates.sort_unstable();
        let columns = table.columns();
        let mut rulings = vec![Vec::<&Rule>::new(); columns.len()];
        for &(rule, pattern) in candidates {
            let rule = &self.rules[rule];
            let selected = table.select(&format!("table:{}", rule.patterns[pattern]));
            let mut matched: Vec<_> = selected.iter().map(|column| column.id).collect();
            // Fields come after their record, so one pass reaches the fields of fields.
            for (column, ruling) in columns.iter().zip(&mut rulings) {
                let is_inherited = column.parent.is_some_and(|parent| matched.contains(&parent));
                if !is_inherited && selected.binary_search_by_key(&column.id, |it| it.id).is_err() {
                    continue;
                }
                matched.extend(is_inherited.then_some(column.id));
                if ruling.last().is_none_or(|last| last.number != rule.number && !last.paths.is_empty()) {
                    ruling.push(rule);
                }
            }
        }
        rulings
    }
}
