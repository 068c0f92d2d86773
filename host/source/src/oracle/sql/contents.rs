//! The query of `V$LOGMNR_CONTENTS`.

use std::collections::{BTreeMap, BTreeSet};

use orefine_model::{RedoAddress, Scn, Xid};

use super::Query;

/// Oracle's limit for one IN list.
pub const LONGEST_LIST: usize = 1000;
/// Past this many objects in a container, ranges stand in for lists, to keep the statement small.
const MOST_LISTED: usize = 5000;
const MOST_RANGES: usize = 200;
/// Past this many transactions, a query returns those of all, and the caller chooses.
const MOST_XIDS: usize = 4096;
/// An undo slot and a whole XID, each as one number.
const SLOT: &str = "xidusn * 65536 + xidslt";
const XID: &str = "(xidusn * 65536 + xidslt) * 4294967296 + xidsqn";

/// Only a NUMBER of up to 17 digits is fetched as an integer, hence the casts.
const SELECT: &str = "SELECT scn, timestamp, CAST(thread# AS NUMBER(10)), rs_id, CAST(ssn AS NUMBER(10)), \
    CAST(xidusn AS NUMBER(10)), CAST(xidslt AS NUMBER(10)), CAST(xidsqn AS NUMBER(10)), \
    CAST(operation_code AS NUMBER(10)), CAST(rollback AS NUMBER(10)), CAST(csf AS NUMBER(10)), \
    CAST(status AS NUMBER(10)), CAST(data_obj# AS NUMBER(10)), CAST(data_objv# AS NUMBER(10)), \
    CAST(src_con_id AS NUMBER(10)), CAST(src_con_uid AS NUMBER(10)), \
    row_id, info, seg_owner, table_name, username, sql_redo FROM v$logmnr_contents";

/// Where each column is in the result.
pub mod column {
    pub const SCN: usize = 0;
    pub const TIMESTAMP: usize = 1;
    pub const THREAD: usize = 2;
    pub const RS_ID: usize = 3;
    pub const SSN: usize = 4;
    pub const XIDUSN: usize = 5;
    pub const XIDSLT: usize = 6;
    pub const XIDSQN: usize = 7;
    pub const OPERATION_CODE: usize = 8;
    pub const ROLLBACK: usize = 9;
    pub const CSF: usize = 10;
    pub const STATUS: usize = 11;
    pub const DATA_OBJ: usize = 12;
    pub const DATA_OBJV: usize = 13;
    pub const SRC_CON_ID: usize = 14;
    pub const SRC_CON_UID: usize = 15;
    pub const ROW_ID: usize = 16;
    pub const INFO: usize = 17;
    pub const SEG_OWNER: usize = 18;
    pub const TABLE_NAME: usize = 19;
    pub const USERNAME: usize = 20;
    pub const SQL_REDO: usize = 21;
}

/// The objects whose rows the database returns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ObjectFilter {
    /// Whether rows of several containers arrive, as they do in a CDB's root.
    pub by_container: bool,
    pub containers: BTreeMap<u32, ContainerObjects>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerObjects {
    /// `CON_UID`, which names a row's container when there is no dictionary.
    pub uid: u64,
    pub captured: BTreeSet<u64>,
    /// Every later object passes too, since it may be a new partition or table.
    pub known_through: u64,
}

impl ObjectFilter {
    /// Whether the object's rows are sure to be returned.
    pub fn passes(&self, container: u32, object: u64) -> bool {
        self.containers.get(&container).is_none_or(|of| object > of.known_through || of.captured.contains(&object))
    }
}

/// The rows up to `bound`. Those below a thread's floor in the floor's own log come only for the transactions `xids`.
///
/// The floors only save traffic, so they are written to leave in whatever they are unsure of.
pub fn contents(filter: &ObjectFilter, floors: &[(u16, RedoAddress)], xids: &[Xid], bound: Scn) -> Query {
    let mut query = Query::default();
    query.push(SELECT).push(" WHERE operation_code = 34 OR (scn <= ").bind(bound.0).push(" AND ((1 = 1");
    for &(thread, floor) in floors {
        query.push(" AND (NVL(thread#, 0) <> ").bind(u64::from(thread));
        query.push(" OR NVL(rs_id, ' ') < ").bind(&*format!(" {} ", RedoAddress::start_of_log(floor.sequence)));
        query.push(" OR rs_id >= ").bind(&*format!(" {floor} ")).push(")");
    }
    push_transactions(query.push(") OR "), xids).push(")");
    push_filter(&mut query, filter).push(")");
    query
}

/// The rows of some transactions, in all of the range that LogMiner was started on.
pub fn contents_of(filter: &ObjectFilter, xids: &[Xid]) -> Query {
    let mut query = Query::default();
    push_transactions(query.push(SELECT).push(" WHERE operation_code = 34 OR ("), xids);
    push_filter(&mut query, filter).push(")");
    query
}

/// The START, COMMIT and ROLLBACK rows in the undo slots of some transactions.
pub fn slot_history(xids: &[Xid]) -> Query {
    let mut query = Query::default();
    query.push(SELECT).push(" WHERE operation_code = 34 OR (operation_code IN (6, 7, 36) AND ");
    push_any_of(&mut query, SLOT, xids.iter().map(slot_number).collect()).push(")");
    query
}

fn slot_number(xid: &Xid) -> u64 {
    u64::from(xid.undo_segment) << 16 | u64::from(xid.slot)
}

/// An undo row can have the highest sequence in place of its own.
fn push_transactions<'q>(query: &'q mut Query, xids: &[Xid]) -> &'q mut Query {
    let forms = |xid: &Xid| [xid.sequence, u32::MAX].map(|sequence| slot_number(xid) << 32 | u64::from(sequence));
    push_any_of(query, XID, xids.iter().flat_map(forms).collect())
}

fn push_any_of<'q>(query: &'q mut Query, expression: &str, mut values: Vec<u64>) -> &'q mut Query {
    let Some(&last) = values.last() else { return query.push("1 = 0") };
    if values.len() > 2 * MOST_XIDS {
        return query.push("1 = 1");
    }
    // The database parses and caches each distinct text, so lists come in only a few lengths.
    values.resize(values.len().next_power_of_two().max(16), last);
    query.push("(").join(" OR ", values.chunks(LONGEST_LIST), |query, list| {
        query.push(expression).push(" IN (").join(", ", list, |query, &value| query.bind(value)).push(")")
    });
    query.push(")")
}

fn push_filter<'q>(query: &'q mut Query, filter: &ObjectFilter) -> &'q mut Query {
    query.push(" AND (operation_code IN (5, 6, 7, 36) OR (operation_code NOT IN (25, 27) AND (");
    query.join(" OR ", &filter.containers, |query, (&id, objects)| {
        if filter.by_container {
            query.push("((src_con_id = ").bind(u64::from(id)).push(" OR src_con_uid = ").bind(objects.uid);
            push_objects(query.push(") AND ("), objects).push("))")
        } else {
            push_objects(query, objects)
        }
    });
    if filter.by_container {
        // A container that was plugged in since the dictionary was read.
        query.push(" OR (NVL(src_con_id, 0) NOT IN (");
        query.join(", ", filter.containers.keys(), |query, &id| query.bind(u64::from(id)));
        query.push(") AND NVL(src_con_uid, 0) NOT IN (");
        query.join(", ", filter.containers.values(), |query, objects| query.bind(objects.uid)).push("))");
    }
    query.push(")))")
}

fn push_objects<'q>(query: &'q mut Query, objects: &ContainerObjects) -> &'q mut Query {
    query.push("data_obj# > ").bind(objects.known_through);
    let ids: Vec<u64> = objects.captured.range(..=objects.known_through).copied().collect();
    if ids.len() > MOST_LISTED {
        for (first, last) in covering_ranges(&ids, MOST_RANGES) {
            query.push(" OR data_obj# BETWEEN ").bind(first).push(" AND ").bind(last);
        }
        return query;
    }
    for list in ids.chunks(LONGEST_LIST) {
        query.push(" OR data_obj# IN (").join(", ", list, |query, &id| query.bind(id)).push(")");
    }
    query
}

/// At most `most` ranges that hold all of the sorted `ids`, split at the widest gaps.
pub(super) fn covering_ranges(ids: &[u64], most: usize) -> Vec<(u64, u64)> {
    let mut cuts: Vec<usize> = (1..ids.len()).collect();
    cuts.sort_by_key(|&at| std::cmp::Reverse(ids[at] - ids[at - 1]));
    cuts.truncate(most - 1);
    cuts.extend([0, ids.len()]);
    cuts.sort_unstable();
    cuts.windows(2).map(|ends| (ids[ends[0]], ids[ends[1] - 1])).collect()
}
