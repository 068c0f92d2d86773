//! Reads from a table what redo lacks, as of each row's commit, many rows to a query.

use std::collections::{BTreeMap, BTreeSet};

use orefine_model::{
    Block, Cell, Column, ColumnData, Error, IncompleteRow, Reselect, Result, RowId, Scn, Stop, Table, Unavailable,
};

use super::catalog::name_binds;
use super::codes;
use super::fault::{Attempt, Class, OracleFault};
use super::mine::MinerContext;
use super::session::{Interrupt, Session};
use super::site::ReadSession;
use super::sql::{RowLocator, rows};
use super::values::{ValueReader, is_selected, selected_columns};
use super::visibility::{advice, read_unrestricted};
use super::zone::Clock;

/// Each `AS OF` query is parsed anew, so fewer and larger ones cost the database less. A key has at most 32
/// columns and each value is bound twice, which stays far below Oracle's 65,535 binds.
pub(super) const ROWS_PER_QUERY: usize = 100;

/// A row as of an SCN.
type Lookup = (Scn, RowLocator);

pub struct Reselector {
    context: MinerContext,
    reader: ReadSession,
    stop: Stop,
}

/// The values that were read for one block.
struct Found<'a> {
    table: &'a Table,
    wanted: Vec<usize>,
    /// Parallel to `wanted`.
    values: Vec<ColumnData>,
    /// Where each row's cells are in `values`, and its ROWID.
    images: BTreeMap<&'a Lookup, (usize, Option<RowId>)>,
    has_row_ids: bool,
}

impl Reselector {
    pub fn new(context: &MinerContext, stop: Stop) -> Self {
        Self { context: context.clone(), reader: ReadSession::new(context.site.clone(), Interrupt::default()), stop }
    }

    /// Reads `lookups`, which rise by SCN. Gives those that the database cannot show as they were, and why.
    fn read_as_of_commits<'a>(
        &mut self,
        mut lookups: &'a [Lookup],
        found: &mut Found<'a>,
    ) -> Attempt<Option<(&'a [Lookup], OracleFault)>> {
        let has_long = found.wanted.iter().any(|&index| rows::is_long(&found.table.columns[index]));
        let mut most = ROWS_PER_QUERY;
        // The newest go first, since once an SCN is out of reach, so are all before it.
        while let Some((newest, _)) = lookups.last() {
            let candidates = lookups.iter().rev().take(most);
            let count = candidates.take_while(|(scn, _)| !has_long || scn == newest).count();
            let (older, group) = lookups.split_at(lookups.len() - count);
            match self.read(group, false, found) {
                Ok(_) => lookups = older,
                Err(fault) if !fault.is_out_of_reach() => return Err(fault),
                Err(fault) if group[0].0 == *newest => return Ok(Some((lookups, fault))),
                Err(_) => most = count / 2,
            }
        }
        Ok(None)
    }

    /// A row that has not changed since its commit is as good as the row as of then, and one that is gone needs no
    /// value, since its delete follows. Gives the SCNs of the others.
    fn read_unchanged<'a>(&mut self, lookups: &'a [Lookup], found: &mut Found<'a>) -> Attempt<BTreeSet<Scn>> {
        // A query can name a row only once, and only its newest commit can have left it as it is.
        let newest: BTreeMap<&RowLocator, &Lookup> = lookups.iter().map(|lookup| (&lookup.1, lookup)).collect();
        let mut still_there = BTreeSet::new();
        for group in Vec::from_iter(newest.into_values()).chunks(ROWS_PER_QUERY) {
            let rows = match self.read(group.iter().copied(), true, found) {
                Err(fault) if fault.is_out_of_reach() => group.to_vec(),
                rows => rows?,
            };
            still_there.extend(rows.into_iter().map(|(_, row)| row));
        }
        let is_lost = |lookup: &&Lookup| still_there.contains(&lookup.1) && !found.images.contains_key(*lookup);
        Ok(lookups.iter().filter(is_lost).map(|(scn, _)| *scn).collect())
    }

    /// Makes one query, for the rows as of their SCNs or as they are now. Gives the rows that exist.
    fn read<'a>(
        &mut self,
        group: impl IntoIterator<Item = &'a Lookup>,
        is_current: bool,
        found: &mut Found<'a>,
    ) -> Attempt<Vec<&'a Lookup>> {
        let group: Vec<_> = group.into_iter().collect();
        let Found { table, wanted, values, images, has_row_ids } = found;
        let write = if is_current { rows::current_rows } else { rows::reselection };
        let query = write(table, wanted, &group.iter().copied().cloned().collect::<Vec<_>>(), *has_row_ids);
        let (MinerContext { site, spool, .. }, start) = (&self.context, values[0].len());
        let mut scan = |session: &Session| {
            let (mut reader, mut read) = (ValueReader::new(&**spool), Vec::new());
            // An attempt that failed may have left rows behind.
            values.iter_mut().for_each(|column| column.truncate(start));
            session.scan(&query, ROWS_PER_QUERY as u32, |fields| {
                reader.read_row(fields, wanted.iter().map(|&index| &table.columns[index]), values)?;
                let changed = if is_current { fields.scn(wanted.len() + 2)? } else { Scn(0) };
                let row_id = RowId::parse(fields.bytes(wanted.len() + 1)?);
                read.push((group[fields.number::<usize>(wanted.len())?], changed, row_id));
                Ok(true)
            })?;
            Ok(read)
        };
        let outcome = self.reader.run_for(&table.name, &self.stop, |session| {
            read_unrestricted(site, session, table, wanted, || scan(session))
        });
        let read = outcome.inspect_err(|_| values.iter_mut().for_each(|column| column.truncate(start)))?;
        for (image, &(lookup, changed, row_id)) in (start..).zip(&read) {
            if changed <= lookup.0 {
                images.insert(lookup, (image, row_id));
            }
        }
        Ok(read.into_iter().map(|(lookup, ..)| lookup).collect())
    }

    fn read_all<'a>(&mut self, lookups: &'a [Lookup], found: &mut Found<'a>) -> Attempt<Option<Unavailable>> {
        let Some((unread, fault)) = self.read_as_of_commits(lookups, found)? else { return Ok(None) };
        let name = &found.table.name;
        // ORA-00942 is also what a user gets who may not select from the table.
        let is_listed = |session: &Session| session.rows(rows::TABLE_STORAGE, &name_binds(name), |_| Ok(()));
        if fault.is_missing_table() && !self.reader.run_for(name, &self.stop, is_listed)?.is_empty() {
            return Err(OracleFault::new(Class::Refused, fault.error.cause()));
        }
        let commits = self.read_unchanged(unread, found)?;
        if commits.is_empty() {
            return Ok(None);
        }
        let now = self.reader.run(None, &self.stop, Clock::read)?.scn;
        Ok(Some(Unavailable { commits, cause: fault.error.cause().to_owned(), now }))
    }

    fn has_row_movement(&mut self, table: &Table) -> Result<bool> {
        let binds = name_binds(&table.name);
        let read = |session: &Session| session.rows(rows::TABLE_STORAGE, &binds, |row| Ok(row.text(1)? == "DISABLED"));
        Ok(self.reader.run_for(&table.name, &self.stop, read)? != [true])
    }

    fn explain(&self, fault: OracleFault, table: &Table) -> Error {
        let error = match fault.class {
            Class::Refused if fault.error.place().is_none() => {
                let grant = advice(&self.context.site).grant_table(&table.name).join(" ");
                Error::new(codes::SET_UP, fault.error.cause()).with_remedy(format!("have a DBA run `{grant}`"))
            }
            _ => fault.error,
        };
        error.at(format!("reselecting from {}", table.name))
    }
}

impl Reselect for Reselector {
    fn fills_every_row(&self) -> bool {
        self.context.site.config.reselect
    }

    fn can_read(&self, column: &Column) -> bool {
        is_selected(column, self.context.site.config.lobs)
    }

    fn fill(&mut self, block: &mut Block, rows: &[IncompleteRow]) -> Result<Option<Unavailable>> {
        let Block { table, columns } = block;
        let lacks = |row: &IncompleteRow, column: usize| columns[column].cell(row.image) == Cell::NotInRedo;
        let mut wanted = selected_columns(table, self.context.site.config.lobs);
        wanted.retain(|&column| rows.iter().any(|row| lacks(row, column)));
        let locate = |row: &IncompleteRow| {
            let locator = RowLocator::new(table, |column| columns[column].cell(row.image), row.row_id)?;
            Some((row.image, (row.commit_scn, locator)))
        };
        let incomplete = rows.iter().filter(|row| wanted.iter().any(|&column| lacks(row, column)));
        let mut by_image: BTreeMap<usize, Lookup> = incomplete.filter_map(locate).collect();
        if by_image.is_empty() {
            return Ok(None);
        }
        let lookups = Vec::from_iter(by_image.values().cloned().collect::<BTreeSet<_>>());

        let values = wanted.iter().map(|&column| ColumnData::new(&table.columns[column].data_type)).collect();
        let own_row_id = |row: &IncompleteRow| row.row_id.filter(|row_id| !row_id.is_placeholder());
        let has_row_ids = rows.iter().any(|row| own_row_id(row).is_some());
        let mut found = Found { table, wanted, values, images: BTreeMap::new(), has_row_ids };
        let mut unavailable = self.read_all(&lookups, &mut found).map_err(|fault| self.explain(fault, table))?;

        // The transaction may have passed a row's key on to another row. If the row is not at its ROWID either, it has
        // moved, and the key has found it.
        let has_lost_key = |row: &IncompleteRow| {
            let (own, holder) = (own_row_id(row)?, found.images.get(by_image.get(&row.image)?)?.1?);
            (own != holder).then(|| (row.image, (row.commit_scn, RowLocator::RowId(own.to_string()))))
        };
        let by_row_id: BTreeMap<usize, Lookup> = rows.iter().filter_map(has_lost_key).collect();
        let second_lookups = Vec::from_iter(by_row_id.values().cloned().collect::<BTreeSet<_>>());
        self.read_all(&second_lookups, &mut found).map_err(|fault| self.explain(fault, table))?;
        // If the transaction is sent in parts, a missing row may be deleted in a later part. That is certain unless
        // rows can move.
        let is_missing = |image| by_row_id.get(&image).is_some_and(|lookup| !found.images.contains_key(lookup));
        let in_doubt: Vec<_> = rows.iter().filter(|row| row.may_be_deleted && is_missing(row.image)).collect();
        let rows_can_move = !in_doubt.is_empty() && self.has_row_movement(table)?;
        for row in in_doubt {
            by_image.remove(&row.image);
            if rows_can_move {
                let cause = "the row has left its ROWID, and its key may be another row's".to_owned();
                let lost =
                    unavailable.get_or_insert(Unavailable { commits: BTreeSet::new(), cause, now: row.commit_scn });
                lost.commits.insert(row.commit_scn);
            }
        }
        for (&column, values) in found.wanted.iter().zip(&found.values) {
            let mut filled = ColumnData::new(&table.columns[column].data_type);
            for image in 0..columns[column].len() {
                let read = [&by_row_id, &by_image].into_iter().find_map(|it| found.images.get(it.get(&image)?));
                filled.push(match (columns[column].cell(image), read) {
                    (Cell::NotInRedo, Some(&(read, _))) => values.cell(read),
                    (cell, _) => cell,
                });
            }
            columns[column] = filled;
        }
        Ok(unavailable)
    }
}
