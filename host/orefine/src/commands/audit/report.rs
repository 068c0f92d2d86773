//! The audit's content. Its JSON is a stable format: fields may be added, but never renamed or removed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orefine_model::DataType;
use orefine_plugin::PluginSummary;
use orefine_publication::{ColumnFlows, Cut, Decision, Flow, Outline, PathForm, Selector, Treatment, Way};
use serde::Serialize;
use serde_json::{Value, json};

use super::personal;

#[derive(Default, Serialize)]
pub struct AuditReport {
    pub version: u32,
    pub pipeline: String,
    /// The columns that leave in the clear and look personal by name.
    pub attention: Vec<Attention>,
    /// What the config would reveal that is hidden so far. The pipeline does not run until that is acknowledged.
    pub awaits_acknowledgement: Option<String>,
    /// Whether records name the database user who made the change.
    pub user_name_leaves: bool,
    /// If the source is topics: the patterns of the input's headers that never leave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_headers: Option<Vec<String>>,
    pub tables: Vec<TableAudit>,
    pub excluded_tables: Vec<String>,
    pub plugins: Vec<PluginSummary>,
}

#[derive(Serialize)]
pub struct Attention {
    pub table: String,
    pub column: String,
    pub looks_like: &'static str,
}

#[derive(Serialize)]
pub struct TableAudit {
    pub name: String,
    /// For a table that a plugin puts out, the source table.
    pub made_from: Option<String>,
    pub rows: RowsSent,
    pub filtered_by: Vec<String>,
    pub topic: Option<String>,
    pub routed_by: Vec<String>,
    /// The acknowledged orders of plugins by which more leaves than their rules suggest.
    pub exceptions: Vec<String>,
    pub columns: Vec<ColumnAudit>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowsSent {
    All,
    Filtered,
    None,
}

#[derive(Serialize)]
pub struct ColumnAudit {
    pub name: String,
    /// `None` for a column or field that a plugin makes.
    #[serde(rename = "type")]
    pub data_type: Option<String>,
    pub exposure: ExposureLevel,
    pub looks_like: Option<&'static str>,
    pub leaves: Vec<Exit>,
    pub decisions: Vec<Decision>,
}

/// How much of a column is revealed by the flow that reveals the most. The variants go from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ExposureLevel {
    Clear,
    Rewritten,
    Partial,
    Pseudonym,
    Derived,
    Hidden,
}

#[derive(Serialize)]
pub struct Exit {
    pub way: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// What is done to a value before it leaves, in order.
    pub form: Vec<Value>,
    #[serde(skip)]
    pub flow: Flow,
}

impl AuditReport {
    pub fn of_tables(pipeline: &str, outlines: &[Arc<Outline>]) -> Self {
        let mut tables = Vec::new();
        // The outlines of output tables follow that of their source.
        for family in outlines.chunk_by(|_, next| next.table.id.is_output()) {
            let made_from = |outline: &Outline| outline.table.id.is_output().then(|| family[0].table.name.to_string());
            tables.extend(family.iter().map(|outline| TableAudit::new(outline, made_from(outline))));
        }
        tables.sort_by(|left, right| left.name.cmp(&right.name));
        let mut attention = Vec::new();
        for table in &tables {
            for column in table.columns.iter().filter(|column| column.exposure == ExposureLevel::Clear) {
                let note =
                    |looks_like| Attention { table: table.name.clone(), column: column.name.clone(), looks_like };
                attention.extend(column.looks_like.map(note));
            }
        }
        Self { version: 1, pipeline: pipeline.to_owned(), attention, tables, ..Self::default() }
    }

    /// How many source columns have this exposure.
    pub fn count(&self, exposure: ExposureLevel) -> usize {
        self.source_tables().map(|table| table.count(exposure)).sum()
    }

    fn source_tables(&self) -> impl Iterator<Item = &TableAudit> {
        self.tables.iter().filter(|table| table.made_from.is_none())
    }

    pub fn tables_text(&self) -> String {
        match self.source_tables().count() {
            1 => "1 source table".into(),
            count => format!("{count} source tables"),
        }
    }

    /// What leaves beside the columns.
    pub fn metadata_text(&self) -> String {
        let user = match self.user_name_leaves {
            true => "Each record names the database user who made the change.",
            false => "Records do not name the database user who made the change.",
        };
        let Some(dropped) = &self.dropped_headers else { return user.to_owned() };
        let named = if dropped.is_empty() { String::new() } else { format!(" and those named {}", dropped.join(", ")) };
        format!(
            "{user} The input's headers leave too, except those that repeat a hidden value or its column's name{named}. \
             The input topics hold all values in the clear."
        )
    }
}

impl TableAudit {
    fn new(outline: &Outline, made_from: Option<String>) -> Self {
        let plugins = |is_wanted: fn(&&Selector) -> bool| -> Vec<_> {
            outline.selectors.iter().filter(is_wanted).map(|step| step.plugin.clone()).collect()
        };
        let filtered_by = plugins(|step| step.filters);
        let column = |(index, flows): (usize, &ColumnFlows)| ColumnAudit {
            name: flows.name.clone(),
            data_type: outline.table.columns.get(index).map(|column| column.data_type.to_string()),
            exposure: ExposureLevel::of_column(flows, outline.table.columns.get(index).map(|column| &column.data_type)),
            looks_like: personal::looks_like(&flows.name),
            leaves: Exit::all_of(flows),
            decisions: flows.decisions.clone(),
        };
        Self {
            name: outline.table.name.to_string(),
            made_from,
            rows: match outline.is_withheld {
                true => RowsSent::None,
                false if filtered_by.is_empty() => RowsSent::All,
                false => RowsSent::Filtered,
            },
            filtered_by,
            topic: outline.identity.as_ref().map(|identity| identity.address.topic.clone()),
            routed_by: plugins(|step| step.routes),
            exceptions: outline.contradictions.clone(),
            columns: outline.columns.iter().enumerate().map(column).collect(),
        }
    }

    pub fn count(&self, exposure: ExposureLevel) -> usize {
        self.columns.iter().filter(|column| column.data_type.is_some() && column.exposure == exposure).count()
    }

    /// Which rows leave, and for where.
    pub fn rows_text(&self) -> String {
        let filters = self.filtered_by.join("” and “");
        let mut text =
            String::from_iter(self.made_from.iter().map(|table| format!("A plugin makes this of {table}. ")));
        match self.rows {
            RowsSent::None => return format!("{text}No row leaves: the plugin “{filters}” withholds the table."),
            RowsSent::All => text += "All rows leave",
            RowsSent::Filtered => text += &format!("The rows that “{filters}” lets pass leave"),
        }
        text.extend(self.topic.iter().map(|topic| format!(" for the topic {topic}")));
        if !self.routed_by.is_empty() {
            text += &format!(", or for the topics that “{}” chooses", self.routed_by.join("” and “"));
        }
        text + "."
    }
}

impl ColumnAudit {
    /// A phrase for each form, with the ways that it takes. The parts of one form are named together.
    pub fn leaves_text(&self) -> Vec<String> {
        let mut forms = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
        for Exit { flow, .. } in &self.leaves {
            let (part, whole) = match flow.form.split_last() {
                Some((Treatment::Part(part), whole)) => (Some(part.as_str()), whole),
                _ => (None, &flow.form[..]),
            };
            // A part says nothing new where the whole leaves by the same way.
            if part.is_none() || !self.leaves.iter().any(|it| it.flow.way == flow.way && it.flow.form == whole) {
                let (parts, ways) = forms.entry((whole, part.is_some())).or_default();
                parts.extend(part);
                ways.insert(&flow.way);
            }
        }
        let describe = |whole: &[Treatment], parts: BTreeSet<&str>, ways: BTreeSet<&Way>| {
            let (parts, ways) =
                (Vec::from_iter(parts).join(", "), Vec::from_iter(ways.iter().map(ToString::to_string)));
            let form = match (whole, parts.is_empty()) {
                ([], true) if self.exposure == ExposureLevel::Derived => "as the plugin makes it".into(),
                (_, true) => Treatment::describe(whole),
                ([], false) => format!("only its {parts}"),
                (_, false) => format!("{}, and of that only its {parts}", Treatment::describe(whole)),
            };
            format!("{form}: {}", ways.join(", "))
        };
        forms.into_iter().map(|((whole, _), (parts, ways))| describe(whole, parts, ways)).collect()
    }

    pub fn decisions_text(&self) -> Vec<String> {
        let describe = |Decision { plugin, rule, action }: &Decision| match (rule, action.as_str()) {
            (Some(rule), _) => format!("{plugin}, rule {rule}: {action}"),
            (None, "unlisted") => format!("{plugin}: no rule lists it"),
            (None, "filter") => format!("{plugin}: chooses rows by it"),
            (None, "route") => format!("{plugin}: makes topics or headers of it"),
            (None, "offload") => format!("{plugin}: moves it to a store"),
            (None, "read" | "add") => format!("{plugin}: {action}s it"),
            (None, _) => format!("{plugin}: {action}"),
        };
        self.decisions.iter().map(describe).collect()
    }
}

impl ExposureLevel {
    /// Those that a source column can have.
    pub const OF_SOURCES: [Self; 5] = [Self::Clear, Self::Rewritten, Self::Partial, Self::Pseudonym, Self::Hidden];

    fn of_column(column: &ColumnFlows, data_type: Option<&DataType>) -> Self {
        match column.flows.iter().map(|flow| Self::of(&flow.form, data_type)).min() {
            Some(Self::Clear) if column.is_derived => Self::Derived,
            exposure => exposure.unwrap_or(Self::Hidden),
        }
    }

    /// The strictest step decides, since no later step can bring back what it removed.
    fn of(form: &[Treatment], data_type: Option<&DataType>) -> Self {
        let step = |treatment: &Treatment| match treatment {
            Treatment::Truncated(cut) if data_type.is_some_and(|it| cuts_nothing(cut, it)) => Self::Clear,
            Treatment::Rewritten { .. } => Self::Rewritten,
            Treatment::Pseudonym { .. } | Treatment::Token { .. } => Self::Pseudonym,
            _ => Self::Partial,
        };
        form.iter().map(step).max().unwrap_or(Self::Clear)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Clear => "clear",
            Self::Rewritten => "rewritten",
            Self::Partial => "partial",
            Self::Pseudonym => "pseudonym",
            Self::Derived => "derived",
            Self::Hidden => "hidden",
        }
    }
}

/// Whether truncation leaves values as they were. Cutting a DATE to its day counts, since most dates have no time of
/// day.
fn cuts_nothing(cut: &Cut, data_type: &DataType) -> bool {
    match (cut, data_type) {
        (Cut::Length(kept), DataType::Text { length: Some(length), .. }) => *kept >= u64::from(*length),
        (Cut::Step(step), DataType::Number { scale: Some(scale), .. }) => {
            step.parse::<f64>().is_ok_and(|step| step * 10_f64.powi((*scale).into()) < 1.5)
        }
        _ => (cut, data_type) == (&Cut::Day, &DataType::Date),
    }
}

impl Exit {
    /// An early copy that leaves in the same way and form as the column itself is listed once.
    fn all_of(column: &ColumnFlows) -> Vec<Self> {
        let mut flows: Vec<_> = column.flows.iter().collect();
        flows.dedup_by(|next, last| (&next.way, &next.form) == (&last.way, &last.form));
        flows.into_iter().map(Self::new).collect()
    }

    fn new(flow: &Flow) -> Self {
        let (way, host) = match &flow.way {
            Way::Field => ("field", None),
            Way::Key => ("key", None),
            Way::Header => ("header", None),
            Way::Topic => ("topic_name", None),
            Way::Store => ("store", None),
            Way::Http(host) => ("http", Some(host.clone())),
        };
        Self { way, host, form: steps(&flow.form), flow: flow.clone() }
    }
}

/// The digests of secrets and patterns are left out: they would let guesses be tested, and differ between sites.
fn steps(form: &[Treatment]) -> Vec<Value> {
    let step = |treatment: &Treatment| match treatment {
        Treatment::Partial { first, last } => json!({"method": "partial", "first": first, "last": last}),
        Treatment::Pseudonym { .. } => json!({"method": "hash"}),
        Treatment::Token { .. } => json!({"method": "token"}),
        Treatment::Truncated(Cut::Length(length)) => json!({"method": "truncate", "to": length.to_string()}),
        Treatment::Truncated(Cut::Step(to) | Cut::LengthOrStep(to)) => json!({"method": "truncate", "to": to}),
        Treatment::Truncated(unit) => json!({"method": "truncate", "to": unit}),
        Treatment::Scrubbed(kinds) => {
            json!({"method": "scrub", "find": kinds.iter().filter_map(|kind| kind.split(' ').next()).collect::<Value>()})
        }
        Treatment::Document(paths) => {
            let path = |PathForm { path, form }: &PathForm| json!({"path": path, "form": form.as_deref().map(steps)});
            json!({"method": "paths", "paths": paths.iter().map(path).collect::<Value>()})
        }
        Treatment::Part(part) => json!({"method": "part", "part": part}),
        Treatment::Rewritten { plugin, .. } => json!({"method": "rewrite", "plugin": plugin}),
    };
    form.iter().map(step).collect()
}
