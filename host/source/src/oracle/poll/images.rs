//! Reads the rows before and after a batch of one table's steps.

use std::collections::{BTreeMap, BTreeSet};

use orefine_model::{Cell, ColumnData, RowId, Scn, Table};

use super::keys;
use super::roster::Watch;
use super::steps::{KeyStep, Phase};
use crate::oracle::fault::{Attempt, Class, OracleFault};
use crate::oracle::mine::MinerContext;
use crate::oracle::session::Session;
use crate::oracle::sql::{RowLocator, rows};
use crate::oracle::values::{ValueReader, selected_columns};
use crate::oracle::visibility::read_unrestricted;

/// One table's rows around its steps. As in redo, a before image has no LOBs.
pub struct Images {
    pub before: Rows,
    pub after: Rows,
}

/// One side of each step.
pub struct Rows {
    wanted: Vec<usize>,
    /// Parallel to `wanted`.
    values: Vec<ColumnData>,
    /// By the step's index among those that were read, the rows that exist.
    found: BTreeMap<usize, (usize, Option<RowId>)>,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    rows: &'a Rows,
    image: usize,
    pub row_id: Option<RowId>,
}

impl Images {
    /// Each step comes with the index under which its rows are then found.
    pub fn read(
        session: &Session,
        context: &MinerContext,
        watch: &Watch,
        steps: &[(usize, &KeyStep)],
        has_before: bool,
    ) -> Attempt<Self> {
        let table = &*watch.table;
        let has_lobs = context.site.config.lobs && steps.iter().any(|(_, step)| step.phase != Phase::Leaving);
        let (all, plain) = (selected_columns(table, has_lobs), selected_columns(table, false));
        let read =
            |wanted: &[usize], steps, scn: fn(&KeyStep) -> Scn| Rows::read(session, context, watch, wanted, steps, scn);
        read_unrestricted(&context.site, session, table, &all, || {
            let earlier = if has_before { steps } else { &[] };
            let before = match read(&plain, earlier, |step| step.before) {
                // No query reaches back past a DDL. Just before its commit, a row is as the step found it too.
                Err(fault) if fault.class == Class::TableChanged && steps.iter().all(|(_, step)| is_dated(step)) => {
                    read(&plain, earlier, |step| Scn(step.commit.scn.0 - 1))
                }
                before => before,
            };
            Ok(Self { before: before?, after: read(&all, steps, |step| step.after)? })
        })
    }
}

fn is_dated(step: &KeyStep) -> bool {
    step.commit.transaction != Default::default()
}

impl Rows {
    fn read(
        session: &Session,
        context: &MinerContext,
        watch: &Watch,
        wanted: &[usize],
        steps: &[(usize, &KeyStep)],
        scn: fn(&KeyStep) -> Scn,
    ) -> Attempt<Self> {
        let table: &Table = &watch.table;
        // A query must select some column, even of a table that has only LOBs.
        let wanted = if wanted.is_empty() { vec![0] } else { wanted.to_vec() };
        let columns = || wanted.iter().map(|&index| &table.columns[index]);
        let lookup = |step: &KeyStep| (scn(step), keys::locator(table, &step.key));
        let lookups = Vec::from_iter(steps.iter().map(|(_, step)| lookup(step)).collect::<BTreeSet<_>>());
        let mut values: Vec<_> = columns().map(|column| ColumnData::new(&column.data_type)).collect();
        let (mut reader, has_long) = (ValueReader::new(&*context.spool), columns().any(rows::is_long));
        reader.reads_lobs = context.site.config.lobs;
        let mut by_lookup: BTreeMap<&(Scn, RowLocator), _> = BTreeMap::new();
        for group in lookups.chunk_by(|one, next| !has_long || one.0 == next.0) {
            let query = rows::reselection(table, &wanted, group, watch.has_row_ids);
            session.scan(&query, group.len() as u32 + 1, |fields| {
                reader.read_row(fields, columns(), &mut values)?;
                let row = (values[0].len() - 1, RowId::parse(fields.bytes(wanted.len() + 1)?));
                match by_lookup.insert(&group[fields.number::<usize>(wanted.len())?], row) {
                    None => Ok(true),
                    Some(_) => Err(OracleFault::new(Class::TableChanged, "two rows have one key")),
                }
            })?;
        }
        let found = steps.iter().filter_map(|&(index, step)| Some((index, *by_lookup.get(&lookup(step))?))).collect();
        Ok(Self { wanted, values, found })
    }

    pub fn get(&self, step: usize) -> Option<Row<'_>> {
        self.found.get(&step).map(|&(image, row_id)| Row { rows: self, image, row_id })
    }
}

impl<'a> Row<'a> {
    pub fn cell(self, column: usize) -> Cell<'a> {
        self.rows.wanted.binary_search(&column).map_or(Cell::NotInRedo, |at| self.rows.values[at].cell(self.image))
    }

    /// Appends the image to the table's columns, and returns about how many bytes it holds.
    pub fn write(self, columns: &mut [ColumnData]) -> u64 {
        columns.iter_mut().enumerate().for_each(|(index, column)| column.push(self.cell(index)));
        self.rows.values.iter().map(|column| column.cell_size_as_sent(self.image)).sum()
    }
}
