//! Plugins that transform changes.

mod batch;
mod call;
mod flow;
mod output_table;
mod plan;
mod row;
#[cfg(test)]
mod tests;

use serde::de::DeserializeOwned;

pub use self::batch::Batch;
pub use self::flow::{Form, Target};
pub use self::output_table::{Output, OutputField, OutputImage, OutputRow};
pub use self::plan::{Header, Plan};
pub use self::row::{Image, Row};
use crate::{Manifest, Result, Setup, Table, host};

/// Transforms the changes of one version of one table. Export it with `export!(rows = Type)`.
///
/// Write [`row`](Self::row) or, to handle many changes at once, [`batch`](Self::batch). Either may be
/// called again for the same changes after a failure or a crash, and the engine may run several
/// instances, so what is kept in `self` is good only as a cache. To remember rows, use [`state`](crate::state).
pub trait RowTransform: Sized + 'static {
    /// The operator's `config` table. [`NoConfig`](crate::NoConfig) if there are no settings.
    type Config: DeserializeOwned + 'static;

    /// Lists settings and rights for `orefine plugin inspect`.
    fn describe(_manifest: &mut Manifest) {}

    /// Checks the config, before any table.
    fn start(_config: &Self::Config, _setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    /// Declares what happens to a table, before any of its rows, and again after each DDL.
    /// The same config and table must give the same plan.
    fn plan(config: &Self::Config, table: &mut Plan) -> Result<Self>;

    /// Transforms one change.
    fn row(&mut self, _row: &mut Row<'_>) -> Result<Verdict> {
        Ok(Verdict::Keep)
    }

    /// Transforms some changes, in commit order. By default it calls [`row`](Self::row) for each.
    fn batch(&mut self, batch: &mut Batch<'_>) -> Result<()> {
        batch.each(|row| self.row(row))
    }
}

/// What becomes of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It goes on, with whatever was written to it.
    Keep,
    /// It goes no further. Changes that were added after it still do.
    Drop,
}

/// A transform and its plan for one table version.
pub(crate) struct PlannedRows<T> {
    transform: T,
    columns: plan::PlannedColumns,
}

impl<T: RowTransform> PlannedRows<T> {
    pub fn plan(config: &T::Config, table: host::Table, plan: host::RowPlan) -> Result<Self> {
        let mut plan = Plan::new(Table::new(table), plan);
        let transform = T::plan(config, &mut plan)?;
        Ok(Self { transform, columns: plan.finish() })
    }

    pub fn transform(&mut self, changes: host::Changes) -> Result<()> {
        let input = call::Input::fetch(changes, &self.columns);
        let mut output = call::Output::new(&input, &self.columns);
        self.transform.batch(&mut Batch::new(&input, &mut output))?;
        output.send(&input, &self.columns)
    }
}
