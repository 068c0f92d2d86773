//! The stops that ask the operator, and the texts in `acknowledge` that answer them.
//!
//! Each text depends on how many changes of its kind the table has had, so one that is left in the
//! config accepts nothing later.

use orefine_model::{Error, Result, TableId, TableName};

use crate::selection::Reach;
use crate::{codes, fingerprint};

/// How many tables or columns a message names before it counts the rest.
const MOST_NAMED: usize = 5;

/// A column, or a table's rows, of which more would leave than before.
pub(crate) struct Disclosure {
    pub table: TableId,
    pub name: TableName,
    /// The column's id and name, or `None` for rows that were withheld.
    pub column: Option<(String, String)>,
    /// How many disclosures of it were acknowledged before.
    pub earlier: u32,
    pub cause: String,
    /// How to keep it hidden.
    pub mend: &'static str,
}

/// A change after which a table's rows that were sent would no longer be updated or deleted.
pub(crate) struct Stranding {
    pub table: TableId,
    pub name: TableName,
    pub cause: String,
    pub reach: Reach,
    /// Tells this change from every other, earlier or later.
    pub digest: String,
    /// What the operator must do once the pipeline has gone on.
    pub sequel: Sequel,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sequel {
    Repair,
    RepairAndLeaveOldTopic,
    LeaveTopic,
}

/// The config's `acknowledge`.
#[derive(Clone, Default)]
pub(crate) struct Consent {
    pub given: Vec<String>,
    /// The texts that this run has relied on. A stop repeats them, as their effect may not be stored yet.
    used: Vec<String>,
}

/// The line to put in the config.
pub fn acknowledge_line(texts: &[String]) -> String {
    let quoted: Vec<_> = texts.iter().map(|text| serde_json::Value::from(text.as_str()).to_string()).collect();
    format!("acknowledge = [{}]", quoted.join(", "))
}

impl Disclosure {
    fn text(&self) -> String {
        let column = self.column.as_ref().map(|(_, name)| format!(".{name}")).unwrap_or_default();
        let count = if self.earlier == 0 { String::new() } else { format!(":{}", self.earlier + 1) };
        format!("reveal:{}{column}{count}", self.name)
    }
}

impl Consent {
    pub fn accepts(&mut self, text: &str) -> bool {
        let is_given = self.given.iter().any(|given| given == text);
        if is_given && !self.used.iter().any(|used| used == text) {
            self.used.push(text.to_owned());
        }
        is_given
    }

    /// The line that has `texts` and all that the config must still have, so it can replace the old line.
    pub fn line_with(&self, texts: &[String]) -> String {
        let is_spent = |text: &String| ["reveal:", "rekey:", "bulk:"].iter().any(|kind| text.starts_with(kind));
        let kept = self.given.iter().filter(|text| !is_spent(text) || self.used.contains(text));
        acknowledge_line(&texts.iter().chain(kept).cloned().collect::<Vec<_>>())
    }

    pub fn allow_disclosures(&mut self, disclosures: &[Disclosure]) -> Result<()> {
        let refused: Vec<_> = disclosures.iter().filter(|it| !self.accepts(&it.text())).collect();
        let Some(first) = refused.first() else { return Ok(()) };
        let mut texts: Vec<_> = refused.iter().map(|it| it.text()).collect();
        texts.dedup();
        let sequel = match refused.iter().any(|it| it.column.is_none()) {
            true => "\n        and then run `orefine verify --repair`, which sends the rows that were withheld",
            false => "",
        };
        let remedy = format!(
            "{}; or, to publish it, put this at the top of the config:\n          {}{sequel}",
            first.mend,
            self.line_with(&texts)
        );
        let cause = listed(refused.iter().map(|it| it.cause.clone()).collect());
        Err(Error::new(codes::WOULD_REVEAL, cause).in_table(&first.name).with_remedy(remedy))
    }

    /// One text accepts all of `strandings`, so a change to the format is acknowledged once, not for each table.
    /// It is asked for only if one of them concerns a topic that `has_rows`.
    pub fn allow_strandings(
        &mut self,
        strandings: &[Stranding],
        has_rows: impl Fn(&Stranding) -> Result<bool>,
    ) -> Result<()> {
        let digests: Vec<_> = strandings.iter().map(|it| &it.digest).collect();
        let text = format!("rekey:{}", &fingerprint(&digests)[..12]);
        if strandings.is_empty() || self.accepts(&text) {
            return Ok(());
        }
        // Asking the sink takes time, so the tables after the first that has rows are not asked about.
        for (index, first) in strandings.iter().enumerate() {
            if has_rows(first)? {
                return Err(self.refusal(&strandings[index..], text));
            }
        }
        Ok(())
    }

    fn refusal(&self, strandings: &[Stranding], text: String) -> Error {
        let needs = |sequel| strandings.iter().any(|it| it.sequel == sequel);
        let mut remedy = format!(
            "undo the change; or, to go on, put this at the top of the config:\n          {}",
            self.line_with(&[text])
        );
        if needs(Sequel::Repair) || needs(Sequel::RepairAndLeaveOldTopic) {
            remedy +=
                "\n        and then run `orefine verify --repair`, which deletes stranded rows and sends missing ones";
        }
        if needs(Sequel::RepairAndLeaveOldTopic) || needs(Sequel::LeaveTopic) {
            remedy += "\n        the old topic is no longer kept up to date, so take its consumers off it";
        }
        let causes = listed(strandings.iter().map(|it| format!("{}: {}", it.name, it.cause)).collect());
        let cause = format!("rows that were sent would be stranded. {causes}");
        Error::new(codes::WOULD_STRAND, cause).in_table(&strandings[0].name).with_remedy(remedy)
    }
}

fn listed(mut causes: Vec<String>) -> String {
    let more = causes.len().saturating_sub(MOST_NAMED);
    causes.truncate(MOST_NAMED);
    causes.extend((more > 0).then(|| format!("and {more} more")));
    causes.join("; ")
}
