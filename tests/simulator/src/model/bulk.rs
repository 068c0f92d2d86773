//! Partition DDL that makes rows come or go with no row in redo.

use std::sync::Arc;

use super::table::Slot;
use super::{Database, Row, TableId};

impl Database {
    pub fn partition_count(&self, table: TableId) -> usize {
        self.table(table).segments.len()
    }

    pub fn truncate_partition(&mut self, table: TableId, partition: usize) {
        let scn = self.alter_partition(table, &format!("truncate partition SYS_P{partition} update indexes"));
        self.take_rows(table, partition, scn);
        self.tables[table.0].segments[partition].data_object = self.new_segment().data_object;
    }

    /// Partitions are named by their place, so only the last can go without renaming the others.
    pub fn drop_last_partition(&mut self, table: TableId) {
        let partition = self.partition_count(table) - 1;
        assert!(partition > 0, "a table keeps one partition");
        let scn = self.alter_partition(table, &format!("drop partition SYS_P{partition} update global indexes"));
        self.take_rows(table, partition, scn);
        let table = &mut self.tables[table.0];
        table.segments.pop();
        table.slots.iter_mut().filter(|slot| slot.segment == partition).for_each(|slot| slot.segment = 0);
    }

    /// A partition with bounds starts empty. One without is a hash partition, which takes over rows of another.
    pub fn add_partition(&mut self, table: TableId, has_bounds: bool) {
        let (partition, segment) = (self.partition_count(table), self.new_segment());
        self.tables[table.0].segments.push(segment);
        let bounds = if has_bounds { format!(" values less than ({partition}000)") } else { String::new() };
        let scn = self.alter_partition(table, &format!("add partition SYS_P{partition}{bounds} update indexes"));
        if !has_bounds {
            let rows = self.take_rows(table, 0, scn);
            self.add_rows(table, partition, scn, table, &rows);
        }
    }

    /// Swaps the rows of a partition with those of `other`, a table with the same columns and no partitions.
    pub fn exchange_partition(&mut self, table: TableId, partition: usize, other: TableId) {
        let clause = format!("exchange partition SYS_P{partition} with table {}", self.layout(other).full_name());
        let scn = self.alter_partition(table, &format!("{clause} update global indexes"));
        let (leaving, arriving) = (self.take_rows(table, partition, scn), self.take_rows(other, 0, scn));
        self.add_rows(table, partition, scn, other, &arriving);
        self.add_rows(other, 0, scn, table, &leaving);
        let mut segment = self.new_segment();
        segment.data_object = self.table(other).segments[0].data_object;
        let former = std::mem::replace(&mut self.tables[table.0].segments[partition], segment);
        self.tables[other.0].segments[0].data_object = former.data_object;
    }

    /// Commits the statement, and returns its SCN.
    fn alter_partition(&mut self, table: TableId, clause: &str) -> u64 {
        assert!(!self.is_locked(table), "an open transaction holds the table");
        let layout = self.layout(table);
        let text = format!("alter table {} {clause}", layout.full_name());
        self.commit_ddl(table, layout, text)
    }

    fn take_rows(&mut self, table: TableId, segment: usize, scn: u64) -> Vec<Arc<Row>> {
        let table = &mut self.tables[table.0];
        table.full_below = 0;
        let take = |slot: &mut Slot| {
            slot.history.push((scn, None));
            slot.current.take()
        };
        table.slots.iter_mut().filter(|slot| slot.segment == segment).filter_map(take).collect()
    }

    /// Adds rows of the table `from`, whose columns have the same names but may have other ids.
    fn add_rows(&mut self, table: TableId, segment: usize, scn: u64, from: TableId, rows: &[Arc<Row>]) {
        let (layout, from) = (self.layout(table), self.layout(from));
        for row in rows {
            let mut added = Row::default();
            layout.writable().for_each(|column| added.set(column.id, row.get(from.named(&column.name).id).clone()));
            let current = Some(Arc::new(added));
            let slot = Slot { history: vec![(scn, current.clone())], current, segment, ..Slot::default() };
            self.tables[table.0].slots.push(slot);
        }
    }
}
