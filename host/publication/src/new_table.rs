//! Checks what a table would reveal when it is first seen. It may have been excluded until now, or be a copy of a table
//! with hidden columns.

use std::collections::BTreeSet;

use orefine_model::TableName;

use crate::consent::Disclosure;
use crate::record::{PublicationRecord, lifted_exclusion};
use crate::{ColumnFlows, Flow, Outline, Publication, Treatment, Way};

impl Publication {
    pub(crate) fn disclosures_of_new_table(&self, outline: &Outline) -> Vec<Disclosure> {
        if outline.is_withheld {
            return Vec::new();
        }
        let (blank, table) = (PublicationRecord::new(outline), &outline.table.name);
        let lifted = self.excluded_as(outline).map(|name| lifted_exclusion(table, name));
        let mut disclosures = Vec::from_iter(lifted.map(|(cause, fix)| blank.disclosure(table, None, cause, fix)));
        // Skip withheld tables: all their columns are hidden, which does not mean that columns with those names are
        // sensitive.
        let on_record = || self.records.values().filter(|record| !record.is_withheld).flat_map(|it| &it.columns);
        let hidden = on_record().filter(|column| column.is_hidden()).map(|column| column.name.as_str());
        let hidden = hidden.chain(self.entries.values().flat_map(|entry| entry.hidden_names()));
        let hidden: BTreeSet<_> = hidden.map(str::to_uppercase).collect();
        let is_familiar = |column: &ColumnFlows| on_record().any(|known| known.name == column.name);
        // `scrub` leaves in the clear whatever it does not recognise, unless its namesakes show that much already.
        let is_readable = |name: &str, flow: &Flow| {
            let mut namesakes = on_record().filter(|known| known.name.to_uppercase() == name.to_uppercase());
            let is_only_scrubbed = flow.form.iter().all(|step| matches!(step, Treatment::Scrubbed(_)));
            flow.form.is_empty() || (is_only_scrubbed && !namesakes.any(|known| known.covers(flow)))
        };
        for column in outline.columns.iter().filter(|it| it.flows.iter().any(|flow| is_readable(&it.name, flow))) {
            let name = &column.name;
            let (cause, fix) = if hidden.contains(&name.to_uppercase()) {
                let form =
                    if column.flows.iter().any(|it| it.form.is_empty()) { "in the clear" } else { "only scrubbed" };
                (
                    format!("{table} is new, and its {name} is {form}, though another table hides {name}"),
                    "add the table to the plugin's `tables` or rules, or to `exclude` in [source]",
                )
            } else if column.is_unlisted
                && column.is_clear_in(Way::Field)
                && !self.records.is_empty()
                && !is_familiar(column)
            {
                (
                    format!("{table} is new, and its {name}, which `keep` does not name, would leave in the key"),
                    "add it to `keep`, hash it, or add the table to `exclude` in [source]",
                )
            } else {
                continue;
            };
            disclosures.push(blank.disclosure(table, Some(column), cause, fix));
        }
        disclosures
    }

    /// The name under which an exclusion has withheld the table's rows.
    fn excluded_as<'a>(&self, outline: &'a Outline) -> Option<&'a TableName> {
        let was_excluded = |name: &&TableName| self.exclusions.iter().any(|pattern| pattern.matches_table(name));
        let former = || outline.former_names.iter().find(was_excluded).filter(|_| !self.is_replacement(outline));
        Some(&outline.table.name).filter(was_excluded).or_else(former)
    }

    /// Whether the table takes over the name of a published table and has no column that the other lacked, as when a
    /// staging table is swapped in.
    fn is_replacement(&self, Outline { table, .. }: &Outline) -> bool {
        let had_name =
            |record: &&PublicationRecord| record.name == table.name || record.former_names.contains(&table.name);
        let had_columns = |record: &PublicationRecord| {
            table.columns.iter().all(|column| record.columns.iter().any(|known| known.name == column.name))
        };
        self.records.values().filter(had_name).any(had_columns)
    }
}
