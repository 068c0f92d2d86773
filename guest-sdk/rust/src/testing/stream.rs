//! A row transform that is given changes of several tables, one call after another.

use super::scene::{Scene, State};
use super::{Json, Table, host, start};
use crate::rows::PlannedRows;
use crate::{Result, RowTransform};

/// Runs a row transform over many calls, and keeps its [state](crate::state) between them.
pub struct Stream<T: RowTransform> {
    config: T::Config,
    tables: Vec<Table>,
    watches: Vec<String>,
    state: State,
}

impl<T: RowTransform> Stream<T> {
    /// Starts the transform with `config`, for a pipeline that has these tables.
    pub fn start(config: Json, tables: &[&Table]) -> Result<Self> {
        let (config, watches) = start(&config, T::describe, T::start)?;
        let tables = tables.iter().copied().cloned().collect();
        Ok(Self { config, tables, watches, state: State::default() })
    }

    /// Passes an array of `changes` to one of the tables as one batch. What a call that fails has written is undone.
    ///
    /// # Panics
    ///
    /// If the stream was not started with a table of that name.
    #[track_caller]
    pub fn send(&mut self, table: &Table, changes: Json) -> Result<Json> {
        let place = self.tables.iter().position(|known| known.full_name() == table.full_name());
        let place = place.expect("the stream was started with the table");
        // A table with other columns stands for a DDL.
        self.tables[place] = table.clone();
        let (scene, shape) = (Scene::shared(table, &changes)?, host::Table::among(place, &self.tables, &self.watches));
        scene.borrow_mut().state = self.state.clone();
        scene.borrow_mut().remembers = shape.is_watched();
        let mut planned = PlannedRows::<T>::plan(&self.config, shape, host::RowPlan(scene.clone()))?;
        if !scene.borrow().skips {
            planned.transform(host::Changes(scene.clone()))?;
        }
        let output = scene.borrow().to_json()?;
        self.state = std::mem::take(&mut scene.borrow_mut().state);
        Ok(output)
    }

    /// How many entries the state has, in all its maps.
    pub fn entries(&self) -> usize {
        self.state.len()
    }
}
