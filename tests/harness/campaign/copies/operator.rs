//! An operator who does what each stop says, and who knows which stops were called for.

use std::collections::BTreeSet;

use orefine_simulator::Workload;

const ACKNOWLEDGE: &str = "acknowledge = [";
/// A value that redo lacks cannot be read as of its commit, and its row has changed since.
const VALUE_IS_GONE: &str = "CDC-4131";
/// A table that took another's name was altered again before the engine had read its columns.
const LAYOUT_IS_GONE: &str = "CDC-6051";
const QUARANTINE: &str = "on_table_fault = \"quarantine\"";
const REPAIR: &str = "orefine verify --repair";

#[derive(Default)]
pub(super) struct Operator {
    /// The config's `acknowledge`.
    pub acknowledged: Vec<String>,
    /// Whether the config has faults set their tables aside, which it does until the repair.
    pub quarantines: bool,
    /// The stems of the tables whose stops asked for a repair, which is run once the pipeline has caught up.
    pub to_repair: BTreeSet<&'static str>,
    /// The stem of a table's name, once for each change that put its copy at risk and has not led to a stop.
    risks: Vec<&'static str>,
    /// The stems of the tables with LOBs that DDL has changed, which bars reading them as of an earlier commit.
    without_flashback: BTreeSet<&'static str>,
    /// The stems of the tables whose names others have taken.
    taken_over: BTreeSet<&'static str>,
}

impl Operator {
    /// Allows one stop for the table.
    pub fn note_risk(&mut self, stem: &'static str) {
        self.risks.push(stem);
    }

    /// Allows the stops for values that can no longer be read.
    pub fn note_loss_of_flashback(&mut self, stem: &'static str) {
        self.without_flashback.insert(stem);
    }

    /// Allows a stop for columns that the dictionary no longer shows.
    pub fn note_takeover(&mut self, stem: &'static str) {
        self.taken_over.insert(stem);
    }

    /// The pipeline has passed every change so far, so none of them can excuse a later stop.
    pub fn forget_risks(&mut self) {
        self.risks.clear();
        self.without_flashback.clear();
        self.taken_over.clear();
    }

    /// Takes the remedy of the error that an engine stopped with, and returns the stems of the tables that it names.
    pub fn attend(&mut self, error: &str) -> Result<Vec<&'static str>, String> {
        let list = error.split(ACKNOWLEDGE).skip(1).filter_map(|rest| rest.split(']').next());
        let texts = list.flat_map(|list| list.split('"').skip(1).step_by(2)).map(str::to_owned);
        let new: Vec<String> = texts.filter(|text| !self.acknowledged.contains(text)).collect();
        let begins_quarantine = error.starts_with(LAYOUT_IS_GONE) && error.contains(QUARANTINE) && !self.quarantines;
        if new.is_empty() && !begins_quarantine {
            return Err(format!("the engine stopped, and printed nothing new to acknowledge: {error}"));
        }
        // The line to acknowledge also repeats the texts of earlier stops.
        let prose = || error.lines().filter(|line| !line.contains(ACKNOWLEDGE));
        let is_named = |stem: &&str| prose().any(|line| line.contains(&format!("{}.{stem}", Workload::OWNER)));
        let stems: Vec<&'static str> = Workload::STEMS.into_iter().filter(is_named).collect();
        if stems.is_empty() {
            return Err(format!("the engine stopped, and named no captured table: {error}"));
        }
        for stem in &stems {
            let is_called_for = match error.split(':').next() {
                Some(VALUE_IS_GONE) => self.without_flashback.contains(stem),
                Some(LAYOUT_IS_GONE) => self.taken_over.contains(stem),
                _ => self.risks.iter().position(|risk| risk == stem).map(|at| self.risks.remove(at)).is_some(),
            };
            if !is_called_for {
                return Err(format!("nothing called for this stop for {stem}: {error}"));
            }
        }
        self.acknowledged.extend(new);
        self.quarantines |= begins_quarantine;
        if error.contains(REPAIR) {
            self.to_repair.extend(&stems);
        }
        Ok(stems)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stop(text: &str) -> String {
        format!(
            "CDC-0000: rows went\n  table: APP.ORDERS_2\n  help: add \
             acknowledge = [\"{text}\"], then run `orefine verify --repair APP.ORDERS_2`\n"
        )
    }

    #[test]
    fn takes_the_remedy_of_one_stop_for_each_risk_and_of_no_other() {
        let mut operator = Operator::default();
        ["ORDERS", "ITEMS"].into_iter().for_each(|stem| operator.note_risk(stem));
        assert_eq!(operator.attend(&stop("a")), Ok(vec!["ORDERS"]));
        assert_eq!(operator.acknowledged, ["a"]);
        assert_eq!(operator.to_repair, BTreeSet::from(["ORDERS"]));
        assert!(operator.attend(&stop("b")).unwrap_err().starts_with("nothing called for"));

        operator.note_risk("ORDERS");
        assert!(operator.attend(&stop("a")).unwrap_err().contains("nothing new to acknowledge"));
        operator.forget_risks();
        assert!(operator.attend(&stop("b")).unwrap_err().starts_with("nothing called for"));
    }
}
