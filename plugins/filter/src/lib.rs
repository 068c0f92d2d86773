//! `filter`: keeps the rows that meet a SQL condition, and the changes of some operations.

mod compile;
mod condition;

use orefine_sdk::{Manifest, Operation, Plan, Result, Row, RowTransform, Setup, Verdict, bail};
use serde::Deserialize;

use crate::condition::Condition;

const OPERATIONS: [Operation; 5] =
    [Operation::Insert, Operation::Update, Operation::Delete, Operation::Truncate, Operation::Read];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    #[serde(rename = "where")]
    condition: Option<String>,
    operations: Option<Vec<String>>,
}

struct Filter {
    condition: Option<Condition>,
    operations: Option<Vec<Operation>>,
}

impl RowTransform for Filter {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .optional("where", "The SQL condition that rows must meet: \"STATUS <> 'DRAFT' AND TOTAL >= 100\"")
            .optional("operations", "Which of insert, update, delete, truncate and read to keep; all by default")
            .deterministic();
    }

    fn start(config: &Config, _: &mut Setup) -> Result<()> {
        if config.condition.is_none() && config.operations.is_none() {
            bail!("there is nothing to filter by; set `where` or `operations`");
        }
        config.condition.as_deref().map(compile::parse).transpose()?;
        config.operations.as_deref().map(operations).transpose().map(drop)
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let compile = |sql| compile::condition(&compile::parse(sql)?, table);
        Ok(Self {
            condition: config
                .condition
                .as_deref()
                .map(compile)
                .transpose()
                .map_err(|error| error.context("`where`"))?,
            operations: config.operations.as_deref().map(operations).transpose()?,
        })
    }

    fn row(&mut self, row: &mut Row<'_>) -> Result<Verdict> {
        if let Some(condition) = &self.condition {
            let is_met = |image| condition.is_met(row, image);
            // Consumers hold only the rows that meet the condition. So an update into it becomes an insert, and one out
            // of it a delete.
            match (row.before().map(is_met).transpose()?, row.after().map(is_met).transpose()?) {
                (Some(false), Some(true)) => row.set_operation(Operation::Insert),
                (Some(true), Some(false)) => row.set_operation(Operation::Delete),
                (Some(false), _) | (_, Some(false)) => return Ok(Verdict::Drop),
                _ => {}
            }
        }
        let is_wanted = self.operations.as_ref().is_none_or(|wanted| wanted.contains(&row.operation()));
        Ok(if is_wanted { Verdict::Keep } else { Verdict::Drop })
    }
}

fn operations(names: &[String]) -> Result<Vec<Operation>> {
    if names.is_empty() {
        bail!("`operations` is empty, so every change would be dropped");
    }
    let find = |name: &String| match OPERATIONS.into_iter().find(|known| known.name().eq_ignore_ascii_case(name)) {
        Some(operation) => Ok(operation),
        None => bail!("`{name}` is not one of the operations: {}", OPERATIONS.map(Operation::name).join(", ")),
    };
    names.iter().map(find).collect()
}

orefine_sdk::export!(rows = Filter);

#[cfg(test)]
mod tests;
