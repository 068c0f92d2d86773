//! What an operator can ask of a running pipeline: the body of a signal.

use std::sync::Arc;

use orefine_model::settings::Pattern;
use orefine_model::{ColumnId, Error, Result, Table};
use serde::{Deserialize, Serialize};

use super::Condition;
use crate::oracle::config::SnapshotConfig;

const FORMAT: u32 = 1;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Request {
    /// Read tables again.
    Snapshot {
        /// Globs over `[PDB.]OWNER.TABLE`.
        tables: Vec<String>,
        #[serde(rename = "where", default, skip_serializing_if = "Option::is_none")]
        condition: Option<String>,
    },
    Pause {},
    Resume {},
    /// A sealed [`super::RepairOrder`]. Its outcome is stored under the sender's `id`.
    Repair {
        id: u64,
        order: String,
    },
}

impl Request {
    /// Fails if a pattern or the condition is malformed.
    pub fn to_body(&self) -> Result<Vec<u8>> {
        self.patterns().map_err(Error::usage)?;
        let mut body = serde_json::to_value(self).expect("a request is plain data");
        body["version"] = FORMAT.into();
        Ok(body.to_string().into_bytes())
    }

    pub(super) fn from_body(body: &[u8]) -> Result<Self, String> {
        let mut fields: serde_json::Map<_, _> = serde_json::from_slice(body).map_err(|_| "it is not a JSON object")?;
        if fields.remove("version") != Some(FORMAT.into()) {
            return Err(format!("its `version` is not {FORMAT}"));
        }
        serde_json::from_value(fields.into()).map_err(|_| "its `action` or another field is not known".into())
    }

    /// Those of the captured `tables` that the request is for, or why it is refused as a whole.
    pub fn select(&self, mut tables: Vec<Arc<Table>>, config: &SnapshotConfig) -> Result<Vec<Arc<Table>>, String> {
        let Self::Snapshot { condition, .. } = self else { return Ok(Vec::new()) };
        let patterns = self.patterns()?;
        tables.retain(|table| patterns.iter().any(|pattern| pattern.matches_table(&table.name)));
        if let Some(idle) =
            patterns.iter().find(|pattern| !tables.iter().any(|table| pattern.matches_table(&table.name)))
        {
            return Err(format!("no captured table matches `{idle}`"));
        }
        for table in &tables {
            if let Some(text) = condition.as_deref().or(config.condition(&table.name)) {
                Condition::parse(text, table).map_err(|why| format!("the `where` is refused: {why}"))?;
            }
        }
        Ok(tables)
    }

    /// Refuses a `where` on a hidden column, since the rows that come back would tell its values to whoever can
    /// send a signal. The config's own `where` is the operator's word, and may test any column.
    pub fn check_exposure(
        &self,
        table: &Table,
        config: &SnapshotConfig,
        is_hidden: impl Fn(ColumnId) -> bool,
    ) -> Result<(), String> {
        let Self::Snapshot { condition: Some(text), .. } = self else { return Ok(()) };
        let condition = Condition::parse(text, table)?;
        match condition.columns().into_iter().find(|column| is_hidden(column.id)) {
            Some(column) if config.condition(&table.name) != Some(text.as_str()) => Err(format!(
                "the `where` is refused: it tests {}.{}, which a plugin hides; only the `where` of a \
                 [[source.snapshot.table]] may do that",
                table.name, column.name
            )),
            _ => Ok(()),
        }
    }

    fn patterns(&self) -> Result<Vec<Pattern>, String> {
        let Self::Snapshot { tables, condition } = self else { return Ok(Vec::new()) };
        if let Some(text) = condition {
            Condition::check(text).map_err(|why| format!("the `where` is refused: {why}"))?;
        }
        tables.iter().map(|text| Pattern::new(text)).collect()
    }
}
