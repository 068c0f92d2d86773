//! `policy`: lets out only the columns that its rules list, each in the form that they give.
//!
//! | Module | Job |
//! |---|---|
//! | `config` | the settings, checked |
//! | `rules` | which rules decide each column |
//! | `method` | what a rule does to text, and to a value in a document |
//! | `column` | what it does to a column of each type, so that the result fits |
//! | `token`, `truncate`, `scrub`, `document` | the methods that need more than a few lines |

mod column;
mod config;
mod document;
mod method;
mod rules;
mod scrub;
mod token;
mod truncate;

use orefine_sdk::{Batch, ColumnInfo, DataType, Manifest, Plan, Result, RowTransform, Setup, bail};

use crate::column::Rewrite;
use crate::config::{Config, Unlisted};
use crate::method::Method;
use crate::rules::Rule;

struct Policy(Vec<Rewrite>);

impl RowTransform for Policy {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .required(
                "rules",
                "What leaves: [{ columns = [\"TABLE.COLUMN\"], method = \"clear\" }]; the first match wins",
            )
            .optional("unlisted", "drop (the default) leaves out what no rule lists; stop stops the pipeline at it")
            .optional("key", "For hash and token: the secret")
            .optional("user", "drop (the default) or clear: whether records name the database user")
            .deterministic();
    }

    fn start(config: &Config, setup: &mut Setup) -> Result<()> {
        config.rules()?;
        let recipe = config.key.as_deref().map(|key| masking::Hasher::new(key).recipe()).transpose()?;
        setup.set_key_recipe(&recipe.unwrap_or_default());
        Ok(())
    }

    fn plan(config: &Config, table: &mut Plan) -> Result<Self> {
        let columns = table.columns().to_vec();
        let rulings = config.rules()?.rulings(table);
        let values = columns.iter().zip(&rulings).filter(|(column, _)| column.data_type != DataType::Record);
        let unlisted: Vec<_> = values.clone().filter(|(_, ruling)| ruling.is_empty()).map(|(it, _)| it).collect();
        if config.unlisted == Unlisted::Stop && !unlisted.is_empty() {
            let names: Vec<_> = unlisted.iter().map(|column| column.name.as_str()).collect();
            bail!("no rule lists {} of {}; add a rule, or exclude the table", names.join(", "), table.name());
        }
        let kept: Vec<_> = values.filter(|(_, ruling)| !is_dropped(ruling)).collect();
        let mut is_kept = vec![false; columns.len()];
        for (column, _) in &kept {
            ancestry(column, &columns).for_each(|place| is_kept[place] = true);
        }
        for (column, _) in columns.iter().zip(is_kept).filter(|(_, is_kept)| !is_kept) {
            table.remove(column)?;
        }
        // Drop the whole key if any of it is unlisted, or different rows would share a key. With no column left, no row
        // is sent.
        if kept.is_empty() || unlisted.iter().any(|column| column.is_key) {
            table.set_key(&[]);
        }
        let mut rewrites = Vec::new();
        for (column, ruling) in kept {
            let rewrite = Rewrite::plan(column, ruling, table).map_err(|error| {
                error.context(format_args!("rule {} on {} of {}", ruling[0].number, column.name, table.name()))
            });
            rewrites.extend(rewrite?);
        }
        if rewrites.is_empty() {
            table.skip();
        }
        Ok(Self(rewrites))
    }

    fn batch(&mut self, batch: &mut Batch<'_>) -> Result<()> {
        self.0.iter().try_for_each(|rewrite| rewrite.apply(batch))
    }
}

fn is_dropped(ruling: &[&Rule]) -> bool {
    ruling.first().is_none_or(|rule| rule.paths.is_empty() && matches!(*rule.method, Method::Drop))
}

/// The places in `columns` of a column, of its record, and so on up.
fn ancestry(column: &ColumnInfo, columns: &[ColumnInfo]) -> impl Iterator<Item = usize> {
    let place = move |id| columns.binary_search_by_key(&id, |column| column.id).ok();
    std::iter::successors(place(column.id), move |&child| columns[child].parent.and_then(place))
}

orefine_sdk::export!(rows = Policy);
