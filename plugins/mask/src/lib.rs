//! `mask`: hides the values of columns, in the before image, the after image and the key.

mod config;

use orefine_sdk::{Any, Batch, Column, ColumnInfo, DataType, Manifest, Plan, Result, RowTransform, Setup, bail};

use crate::config::{Config, Method};

struct Mask {
    method: Method,
    /// Each column as it comes in and as it goes out.
    columns: Vec<(Column<Any>, Column<Any>)>,
}

impl RowTransform for Mask {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        config::describe(manifest);
        manifest.deterministic();
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        // Only a hash can make keys, and what it makes depends on nothing but its key.
        let recipe = match config.method()? {
            Method::Hash(hasher) => hasher.recipe()?,
            _ => String::new(),
        };
        setup.set_key_recipe(&recipe);
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let method = config.method()?;
        let chosen = with_fields(table.select_all(&config.columns), table.columns());
        if chosen.is_empty() {
            table.skip();
        }
        let columns = chosen.iter().map(|column| plan_column(&method, column, table)).collect::<Result<_>>()?;
        Ok(Self { method, columns })
    }

    fn batch(&mut self, batch: &mut Batch<'_>) -> Result<()> {
        self.columns.iter().try_for_each(|&(old, new)| match &self.method {
            Method::Redact(replacement) => batch.try_derive(old, new, |_| Ok(replacement)),
            Method::Null => batch.try_derive(old, new, |_| Ok(None::<&str>)),
            Method::Hash(hasher) => batch.try_derive(old, new, |value| hasher.hash(&value).map(const_hex::encode)),
            Method::Partial(partial) => batch.try_derive(old, new, |value| Ok(partial.apply(&value.to_text()?))),
        })
    }
}

/// Masking a record masks all its fields.
fn with_fields(chosen: Vec<ColumnInfo>, all: &[ColumnInfo]) -> Vec<ColumnInfo> {
    let mut ids: Vec<_> = chosen.iter().map(|column| column.id).collect();
    let mut columns = Vec::new();
    for column in all {
        if ids.contains(&column.id) || column.parent.is_some_and(|parent| ids.contains(&parent)) {
            match column.data_type {
                DataType::Record => ids.push(column.id),
                _ => columns.push(column.clone()),
            }
        }
    }
    columns
}

fn plan_column(method: &Method, column: &ColumnInfo, table: &mut Plan) -> Result<(Column<Any>, Column<Any>)> {
    let (name, is_hash) = (&column.name, matches!(method, Method::Hash(_)));
    if column.is_key && !is_hash {
        bail!(
            "{name} is in the key of {}, so it needs method = \"hash\": any other would give different rows one key",
            table.name()
        );
    }
    let new = match method {
        Method::Null => table.replace(column, column.data_type.clone(), true)?,
        Method::Partial(_) if column.data_type.is_lob() => {
            bail!("{name} of {} is a LOB, so it needs method = \"redact\", \"null\" or \"hash\"", table.name());
        }
        _ => table.replace(column, DataType::Text, column.nullable)?,
    };
    if is_hash {
        table.keeps_distinct(new);
    }
    Ok((table.read(column)?, new))
}

orefine_sdk::export!(rows = Mask);

#[cfg(test)]
mod tests;
