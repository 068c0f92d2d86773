//! Compares each table's new outline with its stored record, and updates the record once the change is accepted.
//!
//! A change of the config is checked all at once, at start-up or reload. DDL is checked in two steps. What it would
//! reveal is checked immediately, before a plugin sees a row. What it would strand is checked at the first row after
//! it, because more DDL may undo it before then, as when a key is dropped and added again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use orefine_model::settings::{Pattern, TableFilter};
use orefine_model::{ColumnId, Error, Event, Namespace, Result, Scn, StateRecord, StoredState, TableId};
use serde::{Deserialize, Serialize};

use crate::consent::{Consent, Disclosure, FollowUp, Stranding};
use crate::record::PublicationRecord;
use crate::selection::{AffectedTopics, SelectorComparison};
use crate::topics::TopicRegister;
use crate::upgrade::{self, StoredEntry};
use crate::user::UserName;
use crate::{Effect, Outline, Repartitioned, TableReport, Target, TopicClaims};

/// Format 2 adds [`Flow::is_early_copy`](crate::Flow::is_early_copy) and [`Selector::bypasses`](crate::Selector::bypasses).
pub(crate) const TABLES: Namespace = Namespace { formats: 1..=2, ..Namespace::small("publication/table") };
pub(crate) const EXCLUSIONS: Namespace = Namespace::small("publication/exclusions");

/// The patterns in `[source] exclude`.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct ExcludePatterns(Vec<String>);

#[derive(Clone, Default)]
pub struct Publication {
    pub(crate) records: BTreeMap<TableId, PublicationRecord>,
    /// What version 0.1 stored for the tables that have no record yet.
    pub(crate) entries: BTreeMap<TableId, StoredEntry>,
    /// For each table, the outline that rows may flow under with no further comparison.
    adopted: HashMap<TableId, Arc<Outline>>,
    pub(crate) topics: TopicRegister,
    claims: Arc<TopicClaims>,
    pub(crate) consent: Consent,
    /// The exclusions of the last run and of this one.
    pub(crate) exclusions: Vec<Pattern>,
    changed: BTreeSet<TableId>,
    pub(crate) user: UserName,
    pub(crate) unsent: Vec<StateRecord>,
    pub(crate) events: Vec<Event>,
}

/// The source columns that did not leave in the clear when `state` was stored.
pub fn hidden_columns(state: &StoredState) -> Result<BTreeSet<(TableId, ColumnId)>> {
    let hidden = |PublicationRecord { table, columns, .. }: PublicationRecord| {
        let columns = columns.into_iter().filter(|column| column.is_hidden());
        columns.filter_map(move |column| Some((table, ColumnId(column.id.parse().ok()?))))
    };
    Ok(TABLES.read_all(state)?.flat_map(hidden).collect())
}

/// What a change of the config would do, over all tables.
#[derive(Default)]
struct ConfigFindings {
    disclosures: Vec<Disclosure>,
    strandings: Vec<Stranding>,
}

impl Publication {
    /// Reads the stored records, and checks the config against them. Without a `target`, rows are only displayed, so
    /// none can be stranded.
    pub fn start(
        state: &StoredState,
        outlines: &[Arc<Outline>],
        captured: &TableFilter,
        acknowledged: &[String],
        target: Option<Arc<dyn Target>>,
    ) -> Result<Self> {
        let records = TABLES.read_all::<PublicationRecord>(state)?;
        let before = EXCLUSIONS.read::<ExcludePatterns>(state)?.unwrap_or_default();
        let mut publication = Self {
            records: records.map(|record| (record.table, record)).collect(),
            entries: upgrade::read(state)?,
            claims: Arc::new(TopicClaims::new(target.clone())),
            topics: TopicRegister::read(state, target)?,
            exclusions: before.0.iter().filter_map(|text| Pattern::new(text).ok()).collect(),
            user: UserName::read(state)?,
            ..Self::default()
        };
        publication.consent.given = acknowledged.to_vec();
        publication.exclusions.extend(captured.exclude.iter().cloned());

        let mut findings =
            ConfigFindings { strandings: publication.repartitionings(state)?, ..ConfigFindings::default() };
        findings.strandings.extend(publication.leave_out(captured));
        publication.note_lifted_exclusions(outlines);
        publication.settle(outlines, findings)?;

        let now = ExcludePatterns(captured.exclude.iter().map(Pattern::to_string).collect());
        if now != before {
            publication.unsent.push(EXCLUSIONS.record(&now));
        }
        publication.exclusions.clone_from(&captured.exclude);
        Ok(publication)
    }

    /// The publication as it would be under other plugins. This one is left as it is.
    pub fn reloaded(&self, outlines: &[Arc<Outline>], acknowledged: &[String]) -> Result<Self> {
        let mut publication = self.clone();
        publication.consent.given = acknowledged.to_vec();
        publication.adopted.clear();
        publication.settle(outlines, ConfigFindings::default()).map(|()| publication)
    }

    /// Checks a new table, or a new version of one, and fails if it would reveal something without consent.
    pub fn introduce(&mut self, outline: &Arc<Outline>) -> Result<()> {
        let disclosures = self.disclosures(outline, false)?;
        self.consent.allow_disclosures(&disclosures)?;
        let strandings = Vec::from_iter(self.entries.get(&outline.table.id).and_then(|it| it.stranding(outline)));
        self.allow(&strandings, std::slice::from_ref(outline))?;
        self.widen(outline, &disclosures);
        let record = &self.records[&outline.table.id];
        if record.version <= outline.table.version && record.is_continued_by(outline) {
            self.adopt(outline);
        }
        Ok(())
    }

    /// Whether rows may flow under the outline without a call of [`Self::admit_rows`].
    pub fn is_adopted(&self, outline: &Arc<Outline>) -> bool {
        self.adopted.get(&outline.table.id).is_some_and(|adopted| Arc::ptr_eq(adopted, outline))
    }

    /// Call this before a row flows under an outline that was introduced. It fails if the outline would strand rows
    /// without consent.
    pub fn admit_rows(&mut self, outline: &Arc<Outline>) -> Result<()> {
        if self.is_adopted(outline) {
            return Ok(());
        }
        // Check disclosures again: rows of an older table version can follow those of a newer one, which may have
        // hidden more.
        self.introduce(outline)?;
        let record = &self.records[&outline.table.id];
        let strandings = if self.mirrors_topics() { Vec::new() } else { record.strandings(outline) };
        self.allow(&strandings, &[])?;
        self.adopt(outline);
        self.count(&strandings);
        Ok(())
    }

    /// Notes that a step has dropped or routed a change. A plan does not declare this, so it may be the first sign that
    /// a new or changed plugin strands the rows that were sent before it. In that case this fails without consent.
    pub fn observe(&mut self, table: TableId, recipe: &str, effect: Effect) -> Result<()> {
        let Some(record) = self.records.get(&table) else { return Ok(()) };
        let Some(place) = record.selectors.iter().position(|step| step.recipe == recipe) else { return Ok(()) };
        let mut step = record.selectors[place].clone();
        let (is_known, verb) = match effect {
            Effect::Filtered => (std::mem::replace(&mut step.filters, true), "drop"),
            Effect::Routed => (std::mem::replace(&mut step.routes, true), "route"),
        };
        step.has_withheld |= effect == Effect::Filtered;
        if step == record.selectors[place] {
            return Ok(());
        }
        if !is_known && step.is_newer_than_rows {
            let cause = format!("plugin `{}` is new or has changed, and has begun to {verb} changes", step.plugin);
            let strandings = [record.stranding(cause, recipe, AffectedTopics::All, FollowUp::Repair)];
            self.allow(&strandings, &[])?;
            self.count(&strandings);
        }
        self.edit(table, |record| record.selectors[place] = step);
        Ok(())
    }

    pub fn claims(&self) -> Arc<TopicClaims> {
        self.claims.clone()
    }

    /// Notes that a row goes to a topic that a plugin chose, or else to the table's own.
    pub fn note_row(&mut self, table: TableId, topic: Option<&str>) {
        let Some(record) = self.records.get(&table) else { return };
        let Some(topic) = topic.or(record.own_topic()).filter(|topic| !self.topics.is_fed(table, topic)) else {
            return;
        };
        self.unsent.extend(self.topics.feed(record, topic));
        self.edit(table, |record| record.has_sent = true);
    }

    /// The topics that a truncate of the table must reach besides its own.
    pub fn topics_to_truncate(&mut self, table: TableId, scn: Scn) -> Result<Vec<String>> {
        if !self.topics.target.as_ref().is_some_and(|target| target.sends_truncates()) {
            return Ok(Vec::new());
        }
        if let Some(record) = self.records.get(&table).filter(|record| record.has_unlisted_topics) {
            let cause = "a TRUNCATE cannot reach the topics that its rows were routed to before the upgrade".into();
            // The SCN already makes this acknowledgement unique, so the table's count of strandings stays as it is.
            self.allow(&[record.stranding(cause, &scn.to_string(), AffectedTopics::All, FollowUp::Repair)], &[])?;
        }
        let own = self.records.get(&table).and_then(PublicationRecord::own_topic);
        Ok(self.topics.routed(table).filter(|topic| Some(topic.as_str()) != own).cloned().collect())
    }

    /// Whether any topic has rows of the table, counting those that are still on their way to it.
    pub fn has_rows(&self, table: TableId) -> Result<bool> {
        self.records.get(&table).map_or(Ok(false), |record| self.topics.has_rows(record, &AffectedTopics::All))
    }

    /// Whether a row of the table has ever left the plugins.
    pub fn has_sent(&self, table: TableId) -> bool {
        self.records.get(&table).is_some_and(|record| record.has_sent)
    }

    /// The table's own topic, and then those that its rows have been routed to.
    pub fn topics_of(&self, table: TableId) -> Vec<String> {
        let own = self.records.get(&table).and_then(PublicationRecord::own_topic);
        let routed = self.topics.routed(table).map(String::as_str).filter(|&topic| Some(topic) != own);
        own.into_iter().chain(routed).map(str::to_owned).collect()
    }

    /// The error that the next row under an introduced outline would stop with, if any.
    pub fn pending_stop(&self, outline: &Arc<Outline>) -> Option<Error> {
        if self.is_adopted(outline) { None } else { self.clone().admit_rows(outline).err() }
    }

    pub fn report(&self, outline: &Outline) -> TableReport {
        let table = outline.table.id;
        TableReport::new(outline, self.records.get(&table), self.topics.routed(table).cloned().collect())
    }

    /// What must be stored and announced with the rows that were admitted since the last call.
    pub fn take_unsent(&mut self) -> (Vec<StateRecord>, Vec<Event>) {
        for table in std::mem::take(&mut self.changed) {
            self.unsent.push(TABLES.record_at(TABLES.key(table.0), &self.records[&table]));
        }
        (std::mem::take(&mut self.unsent), std::mem::take(&mut self.events))
    }
}

impl Publication {
    /// Checks and adopts a change of the config. A table that has had DDL since its last row is adopted only at its
    /// next row.
    fn settle(&mut self, outlines: &[Arc<Outline>], mut findings: ConfigFindings) -> Result<()> {
        let is_current = |outline: &&Arc<Outline>| {
            self.records.get(&outline.table.id).is_none_or(|it| it.version == outline.table.version || it.is_left_out)
        };
        let (current, waiting): (Vec<_>, Vec<_>) = outlines.iter().partition(is_current);
        for outline in &current {
            let table = outline.table.id;
            findings.disclosures.extend(self.disclosures(outline, true)?);
            findings.strandings.extend(self.records.get(&table).map(|it| it.strandings(outline)).unwrap_or_default());
            findings.strandings.extend(self.entries.get(&table).and_then(|entry| entry.stranding(outline)));
        }
        for outline in &waiting {
            findings.disclosures.extend(self.disclosures(outline, false)?);
        }
        self.consent.allow_disclosures(&findings.disclosures)?;
        self.allow(&findings.strandings, outlines)?;

        outlines.iter().for_each(|outline| self.widen(outline, &findings.disclosures));
        current.into_iter().for_each(|outline| self.adopt(outline));
        self.count(&findings.strandings);
        let planned: BTreeSet<_> = outlines.iter().map(|outline| outline.table.id).collect();
        let ended: Vec<_> = self.records.keys().copied().filter(|it| it.is_output() && !planned.contains(it)).collect();
        ended.into_iter().for_each(|output| self.edit(output, |record| record.is_left_out = true));
        Ok(())
    }

    /// What the outline would newly reveal. `with_strandings` says that the caller checks for stranded rows at the same
    /// time.
    fn disclosures(&self, outline: &Outline, with_strandings: bool) -> Result<Vec<Disclosure>> {
        let Some(record) = self.records.get(&outline.table.id) else {
            return Ok(match self.entries.get(&outline.table.id) {
                Some(entry) => entry.disclosures(outline),
                None => self.disclosures_of_new_table(outline),
            });
        };
        let mut disclosures = record.disclosed_columns(outline);
        // Change topics show a renamed column as a new column, so an unchanged filter would look changed in the next
        // table version.
        if self.mirrors_topics() && !with_strandings {
            return Ok(disclosures);
        }
        let steps = SelectorComparison::new(&record.selectors, &outline.selectors);
        disclosures.extend(steps.removed_filters().map(|step| record.disclosed_rows(outline, step, "is gone")));
        for (step, way) in steps.bypassed_filters() {
            disclosures.push(record.disclosed_rows(outline, step, &format!("now runs after values have gone {way}")));
        }
        // If the table has rows, it stops for stranding them, and that message mentions the revealed rows too. Do not
        // stop twice.
        if record.is_excluded
            && !outline.is_withheld
            && !(with_strandings && self.topics.has_rows(record, &AffectedTopics::All)?)
        {
            disclosures.push(record.disclosed_exclusion(outline, &self.exclusions));
        }
        for step in steps.changed_filters() {
            if !with_strandings || (step.has_withheld && !self.topics.has_rows(record, &AffectedTopics::All)?) {
                disclosures.push(record.disclosed_rows(outline, step, "has changed"));
            }
        }
        Ok(disclosures)
    }

    fn repartitionings(&self, state: &StoredState) -> Result<Vec<Stranding>> {
        let Some(target) = &self.topics.target else { return Ok(Vec::new()) };
        let mut strandings = Vec::new();
        for Repartitioned { topic, written_with, now } in target.repartitioned(state)? {
            // Records without a key all go to the first partition.
            let is_keyed =
                |record: &&PublicationRecord| record.identity.as_ref().is_some_and(|it| !it.address.key.is_empty());
            for record in self.records.values().filter(is_keyed).filter(|it| self.topics_of(it.table).contains(&topic))
            {
                let cause = format!("`{topic}` has gone from {written_with} to {now} partitions, which moves keys");
                strandings.push(record.stranding(
                    cause,
                    "",
                    AffectedTopics::Topics(vec![Some(topic.clone())]),
                    FollowUp::Repair,
                ));
            }
        }
        Ok(strandings)
    }

    /// Marks the tables that the config no longer captures. Taking a table off `tables` is clearly deliberate. A
    /// pattern in `exclude` may match more than was meant, so that needs consent.
    fn leave_out(&mut self, captured: &TableFilter) -> Vec<Stranding> {
        let mut strandings = Vec::new();
        let of_source = self.records.values_mut().filter(|it| !it.table.is_output());
        for record in of_source.filter(|it| !it.is_left_out && !captured.matches(&it.name)) {
            if let Some(pattern) = captured.exclude.iter().find(|pattern| pattern.matches_table(&record.name)) {
                let cause = format!("`{pattern}` in `exclude` now leaves it out");
                strandings.push(record.stranding(cause, "", AffectedTopics::All, FollowUp::LeaveTopic));
                record.is_excluded = true;
            }
            record.is_left_out = true;
            self.changed.insert(record.table);
        }
        strandings
    }

    /// Marks the tables that DDL had renamed into an exclusion which is now gone. Their records still have the old name.
    fn note_lifted_exclusions(&mut self, outlines: &[Arc<Outline>]) {
        for table in outlines.iter().map(|outline| &outline.table).filter(|table| !table.id.is_output()) {
            if self.exclusions.iter().any(|pattern| pattern.matches_table(&table.name)) {
                self.edit(table.id, |record| (record.is_left_out, record.is_excluded) = (true, true));
            }
        }
    }

    /// Fails if the strandings need consent and lack it. A table last run by version 0.1 has no record yet, so its
    /// outline is used instead.
    fn allow(&mut self, strandings: &[Stranding], outlines: &[Arc<Outline>]) -> Result<()> {
        let Self { consent, records, topics, .. } = self;
        consent.allow_strandings(strandings, |Stranding { table, reach, .. }| match records.get(table) {
            Some(record) => topics.has_rows(record, reach),
            None => match outlines.iter().find(|outline| outline.table.id == *table) {
                Some(outline) => topics.has_rows(&upgraded(outline), reach),
                None => Ok(false),
            },
        })
    }

    fn count(&mut self, strandings: &[Stranding]) {
        for Stranding { table, name, cause, .. } in strandings {
            self.edit(*table, |record| record.strandings += 1);
            if self.records.get(table).is_some_and(|record| record.has_sent) {
                self.events.push(Event::new("publication", Some(name), cause));
            }
        }
    }

    /// Makes sure that the table has a record, and adds to it what the outline reveals.
    pub(crate) fn widen(&mut self, outline: &Outline, disclosed: &[Disclosure]) {
        let table = outline.table.id;
        if !self.records.contains_key(&table) {
            let entry = self.entries.remove(&table);
            self.records
                .insert(table, if entry.is_some() { upgraded(outline) } else { PublicationRecord::new(outline) });
            self.unsent.extend(entry.map(|entry| entry.deletion()));
            self.changed.insert(table);
        }
        self.edit(table, |record| record.widen(outline, disclosed));
        if self.records[&table].left_out != outline.left_out && !self.is_superseded(outline) {
            self.edit(table, |record| record.left_out.clone_from(&outline.left_out));
            self.announce_left_out(outline);
        }
        if let Some(identity) = &outline.identity {
            self.claims.reserve(&identity.address.topic);
        }
        let own = disclosed.iter().filter(|it| it.table == table);
        self.events.extend(own.map(|it| Event::new("publication", Some(&it.name), &it.cause)));
    }

    fn announce_left_out(&mut self, Outline { table, left_out, is_withheld, .. }: &Outline) {
        if left_out.is_empty() {
            return;
        }
        let is_in_key = |name: &String| table.key.iter().any(|&column| table.columns[column].name == *name);
        let sequel = match is_withheld {
            true => "; none of the table's rows is sent",
            false if left_out.iter().any(is_in_key) => "; so is the table's key",
            false => "",
        };
        let detail = format!("left out, as no rule of the policy lists them: {}{sequel}", left_out.join(", "));
        tracing::info!(table = %table.name, "{detail}");
        self.events.push(Event::new("publication", Some(&table.name), detail));
    }

    fn adopt(&mut self, outline: &Arc<Outline>) {
        if !self.is_superseded(outline) {
            let keeps_gone_columns = self.mirrors_topics();
            self.edit(outline.table.id, |record| record.adopt(outline, keeps_gone_columns));
        }
        self.adopted.insert(outline.table.id, outline.clone());
    }

    fn mirrors_topics(&self) -> bool {
        self.topics.target.as_ref().is_some_and(|target| target.mirrors_topics())
    }

    /// Whether the record is of a newer table version than the outline. Workers read old and new versions side by side;
    /// the record keeps the newest, or they would keep overwriting each other.
    fn is_superseded(&self, Outline { table, .. }: &Outline) -> bool {
        self.mirrors_topics() && self.records.get(&table.id).is_some_and(|record| record.version > table.version)
    }

    pub(crate) fn edit(&mut self, table: TableId, edit: impl FnOnce(&mut PublicationRecord)) {
        let Some(record) = self.records.get_mut(&table) else { return };
        let before = record.clone();
        edit(record);
        if *record != before {
            self.changed.insert(table);
        }
    }
}

/// The first record of a table that version 0.1 may have sent rows of.
fn upgraded(outline: &Outline) -> PublicationRecord {
    PublicationRecord { has_sent: true, has_unlisted_topics: outline.may_route, ..PublicationRecord::new(outline) }
}
