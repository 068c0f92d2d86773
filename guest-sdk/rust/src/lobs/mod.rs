//! Plugins that transform LOBs.

mod plan;
mod value;

use serde::de::DeserializeOwned;

pub use self::plan::{Field, LobPlan};
pub use self::value::{LobValue, Outcome, Record};
use crate::{ColumnId, ColumnInfo, Manifest, Result, Setup, Table, host};

/// Transforms the values of one LOB column of one version of a table. Export it with `export!(lobs = Type)`.
///
/// [`lob`](Self::lob) may be called again for the same value after a failure or a crash, and the engine
/// may run several instances, so state kept in `self` is good only as a cache.
pub trait LobTransform: Sized + 'static {
    /// The operator's `config` table. [`NoConfig`](crate::NoConfig) if there are no settings.
    type Config: DeserializeOwned + 'static;

    /// Lists settings and rights for `orefine plugin inspect`.
    fn describe(_manifest: &mut Manifest) {}

    /// Checks the config, before any table.
    fn start(_config: &Self::Config, _setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    /// Chooses the columns to plan, usually by [`Table::select_lobs`]. The default is all LOB columns. A text or RAW
    /// column outside the key may be among them.
    fn columns(_config: &Self::Config, table: &Table) -> Result<Vec<ColumnInfo>> {
        let is_lob = |column: &&ColumnInfo| column.data_type.is_lob() && column.parent.is_none();
        Ok(table.columns().iter().filter(is_lob).cloned().collect())
    }

    /// Declares what happens to one of those columns, before any of its values, and again after each DDL.
    fn plan(config: &Self::Config, column: &mut LobPlan<'_>) -> Result<Self>;

    /// Transforms one value, which may be empty. A cell that is NULL or not in redo stays so, with no call.
    fn lob(&mut self, lob: &LobValue) -> Result<Outcome>;
}

/// A transform and its plan for each chosen column of one table version.
pub(crate) struct PlannedLobs<T>(Vec<(ColumnId, T, plan::PlannedColumn)>);

impl<T: LobTransform> PlannedLobs<T> {
    pub fn plan(config: &T::Config, table: host::Table, host: host::LobPlan) -> Result<Self> {
        let table = Table::new(table);
        let columns = T::columns(config, &table)?.into_iter().map(|column| {
            let mut plan = LobPlan::new(&table, &column, &host);
            Ok((column.id, T::plan(config, &mut plan)?, plan.finish()))
        });
        columns.collect::<Result<_>>().map(Self)
    }

    pub fn transform(&mut self, column: u32, value: host::LobValue) -> Result<()> {
        let (_, transform, planned) =
            self.0.iter_mut().find(|(id, ..)| id.0 == column).expect("the host calls only for planned columns");
        let value = LobValue::fetch(value, planned);
        value.settle(transform.lob(&value)?, planned)
    }
}
