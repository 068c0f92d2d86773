//! Moves each object id to the table that the dictionary shows for it, at the right place in the stream.
//!
//! The dictionary is ahead of redo, and an id does not stay with one table:
//!
//! | What happened | The id changes hands |
//! |---|---|
//! | A new object got the id of a dropped one | when the new object was created |
//! | Another table took a captured name | at its CREATE, RENAME or FLASHBACK |
//! | A partition was exchanged with a table | at the EXCHANGE |
//! | `DBMS_REDEFINITION` swapped two tables | at no place that redo shows, so the tables cannot go on |

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use orefine_model::{Error, ObjectId, Progress, RedoRow, Result, Scn, Stop, TableName, operation};
use orefine_redo::Assembler;

use super::lookahead::DdlAhead;
use super::{Tables, object_ids, own_id};
use crate::oracle::catalog::ListedTable;
use crate::oracle::codes::IDS_SWAPPED;
use crate::oracle::mine::MiningOrigin;

/// Redo is stamped from a clock that can lag behind the dictionary's, in milliseconds.
pub const CLOCK_MARGIN: i64 = 5000;

#[derive(Default)]
pub struct Ownership {
    /// How far the stream had come before the current step. Its floors are where to look ahead from.
    pub progress: Progress,
    /// The database's time there, or 0 if that is not known.
    pub time: i64,
    /// For each container, the highest id that had been given out there. Any id up to it may have had another owner.
    pub known_through: BTreeMap<u32, u64>,
    /// Later ids that redo has shown to be tables' own.
    created_as_tables: HashSet<ObjectId>,
    /// The table that the listing has for each id.
    listed: HashMap<ObjectId, TableName>,
    handovers: HashMap<ObjectId, Handover>,
    /// Up to the current listing.
    ahead: Option<DdlAhead>,
}

struct Handover {
    /// `None` for an object that is not captured.
    to: Option<TableName>,
    when: When,
}

#[derive(Clone, Copy)]
enum When {
    /// From this time on, in milliseconds since 1970.
    Since(i64),
    After(Scn),
}

/// An id that goes to or from a captured table, and when the object that has it now was made.
struct ObjectMove {
    id: ObjectId,
    to: Option<TableName>,
    created: i64,
}

impl Ownership {
    /// The listed table that has the id.
    pub fn listed_table(&self, id: ObjectId) -> Option<&TableName> {
        self.listed.get(&id)
    }

    /// The existing table that the stream has for the id, or is about to have.
    pub fn holder(&self, id: ObjectId, assembly: &Assembler) -> Option<TableName> {
        let coming = self.handovers.get(&id).filter(|handover| matches!(handover.when, When::Since(_)));
        assembly.table_of(id).or_else(|| coming?.to.as_ref()).cloned()
    }

    /// Hands over the row's object if that is due. Returns `false` for a row of an earlier owner that is not captured.
    #[inline]
    pub fn admits(&mut self, row: &RedoRow<'_>, assembly: &mut Assembler) -> bool {
        let id = id_of(row);
        let Some(handover) = self.handovers.get(&id) else { return true };
        let is_due = match handover.when {
            When::Since(time) => row.time >= time,
            When::After(scn) => row.scn > scn,
        };
        if is_due {
            assembly.move_object(id, handover.to.as_ref());
            self.handovers.remove(&id);
        }
        is_due || row.operation == operation::DDL || assembly.table_of(id).is_some()
    }

    pub fn note_created_table(&mut self, id: ObjectId) {
        self.created_as_tables.insert(id);
    }

    /// Whether the id may have had another owner since the stream's position.
    fn may_be_taken_over(&self, id: ObjectId, assembly: &Assembler) -> bool {
        let known_through = self.known_through.get(&id.container.unwrap_or(0)).copied().unwrap_or(0);
        id.object <= known_through || self.created_as_tables.contains(&id) || assembly.table_of(id).is_some()
    }

    fn existed_already(&self, created: i64) -> bool {
        created < self.time - CLOCK_MARGIN
    }
}

impl Tables {
    /// Plans the handovers that a new listing calls for. Returns the faults of tables that cannot go on.
    pub(super) fn plan_handovers(&mut self, assembly: &mut Assembler, stop: &Stop) -> Result<Vec<Error>> {
        let (ownership, tables) = (&mut self.ownership, &self.listing.tables);
        let entries = tables.iter().flat_map(|(name, table)| object_ids(table).map(move |id| (id, name.clone())));
        (ownership.listed, ownership.ahead) = (entries.collect(), None);
        // An id that is gone may have been given out again since it was looked up.
        ownership.handovers.retain(|_, handover| handover.to.is_some());
        let mut faults = Vec::new();
        for name in tables.keys().cloned().collect::<Vec<_>>() {
            faults.extend(self.review(&name, assembly, stop)?);
        }
        Ok(faults)
    }

    /// Once mining has passed the listing, every id is where the listing has it.
    pub(super) fn finish_handovers(&mut self, assembly: &mut Assembler) {
        let ownership = &mut self.ownership;
        for (id, Handover { to, .. }) in std::mem::take(&mut ownership.handovers) {
            assembly.move_object(id, to.as_ref().filter(|_| ownership.listed.contains_key(&id)));
        }
        for container in &self.listing.containers {
            if let Some(contents) = &container.contents {
                ownership.known_through.insert(container.id, contents.highest_object);
            }
        }
        let known_through = &ownership.known_through;
        let is_later = |id: &ObjectId| known_through.get(&id.container.unwrap_or(0)).is_some_and(|&at| id.object > at);
        ownership.created_as_tables.retain(is_later);
    }

    /// Compares a listed table's ids with the stream's. Returns the faults of tables that cannot go on.
    pub(super) fn review(&mut self, name: &TableName, assembly: &mut Assembler, stop: &Stop) -> Result<Vec<Error>> {
        let Some(listed) = self.listing.tables.get(name).cloned() else { return Ok(Vec::new()) };
        let holder = self.ownership.holder(own_id(&listed), assembly).filter(|holder| holder != name);
        if self.successors.remove(name) && assembly.objects_of(name).is_none() {
            match self.ddl_ahead(stop)?.naming_of(name, &listed).map(|naming| naming.scn) {
                Some(scn) => self.hand_over_after(scn, name, &listed),
                None => self.define(assembly, name, stop)?,
            }
        }
        let is_listed_here = |id: &ObjectId| self.ownership.listed_table(*id) == Some(name);
        let (is_same, is_new) = match assembly.objects_of(name) {
            Some(ids) => (ids.iter().any(is_listed_here), ids.is_empty()),
            // The table has this name only later in the stream.
            None => return holder.map_or(Ok(Vec::new()), |holder| self.follow(&holder, name, &listed, assembly, stop)),
        };
        if is_same || (is_new && holder.is_none()) {
            return self.follow(name, name, &listed, assembly, stop);
        }
        let complete = self.ownership.progress.complete_scn;
        let ahead = self.ddl_ahead(stop)?;
        let is_exchanged = ahead.exchanges_of(listed.container, name, complete).next().is_some();
        match (ahead.naming_of(name, &listed).map(|naming| (naming.scn, naming.name.is_created)), holder) {
            (Some((_, false)), Some(holder)) => self.follow(&holder, name, &listed, assembly, stop),
            (Some((scn, _)), _) => {
                self.hand_over_after(scn, name, &listed);
                Ok(Vec::new())
            }
            (None, _) if is_new || (is_exchanged && listed.objects.len() == 1) => {
                self.follow(name, name, &listed, assembly, stop)
            }
            (None, holder) => {
                let cause = format!("{name} has swapped places with another table, as DBMS_REDEFINITION makes it do");
                Ok([name].into_iter().chain(&holder).map(|table| swapped(table, &cause)).collect())
            }
        }
    }

    /// Plans the ids that one table gains and loses. The stream knows it as `table`, and the listing as `listed_as`.
    fn follow(
        &mut self,
        table: &TableName,
        listed_as: &TableName,
        listed: &ListedTable,
        assembly: &mut Assembler,
        stop: &Stop,
    ) -> Result<Vec<Error>> {
        let had = assembly.objects_of(table).unwrap_or_default().to_vec();
        let mut moves = Vec::new();
        for (id, &created) in object_ids(listed).zip(&listed.created) {
            let created = self.zone.instant(created);
            let (is_old, former) = (self.ownership.existed_already(created), assembly.table_of(id));
            if former == Some(table) {
                self.ownership.handovers.remove(&id);
            } else if had.is_empty() && former.is_none() {
                // A table that we have just defined has all the objects that it is listed with, from their creation.
                let is_sure = is_old || !self.ownership.may_be_taken_over(id, assembly);
                self.hand_over(id, table, Some(When::Since(created - CLOCK_MARGIN)).filter(|_| !is_sure), assembly);
            } else if is_old || self.ownership.may_be_taken_over(id, assembly) {
                moves.push(ObjectMove { id, to: Some(table.clone()), created });
            } else {
                self.hand_over(id, table, None, assembly);
            }
        }
        moves.extend(self.look_up_lost(&had, listed.container, stop)?);
        if moves.is_empty() {
            return Ok(Vec::new());
        }
        self.ddl_ahead(stop)?;
        Ok(self.place_moves(moves, [table, listed_as], listed.container).into_iter().collect())
    }

    fn hand_over_after(&mut self, scn: Scn, table: &TableName, listed: &ListedTable) {
        let handover = |id| (id, Handover { to: Some(table.clone()), when: When::After(scn) });
        self.ownership.handovers.extend(object_ids(listed).map(handover));
    }

    fn hand_over(&mut self, id: ObjectId, table: &TableName, when: Option<When>, assembly: &mut Assembler) {
        if let Some(when) = when {
            self.ownership.handovers.insert(id, Handover { to: Some(table.clone()), when });
        } else {
            self.ownership.handovers.remove(&id);
            assembly.move_object(id, Some(table));
        }
    }

    /// The ids among `had` that now belong to objects which are not captured. Those that nothing has are let go last.
    fn look_up_lost(&mut self, had: &[ObjectId], container: u32, stop: &Stop) -> Result<Vec<ObjectMove>> {
        let ownership = &mut self.ownership;
        let is_lost = |id: &&ObjectId| !ownership.listed.contains_key(id) && !ownership.handovers.contains_key(id);
        let lost: Vec<u64> = had.iter().filter(is_lost).map(|id| id.object).collect();
        let found = self.listing.look_up(&mut self.reader, container, &lost, stop)?;
        let id = |object| ObjectId { container: Some(container), object };
        let release = |object| (id(object), Handover { to: None, when: When::After(self.listing.ended) });
        ownership.handovers.extend(lost.into_iter().map(release));
        let moved =
            found.iter().map(|it| ObjectMove { id: id(it.id), to: None, created: self.zone.instant(it.created) });
        Ok(moved.collect())
    }

    /// Finds where each id changes hands: at an exchange if its object is older than that, or else at its creation.
    fn place_moves(&mut self, moves: Vec<ObjectMove>, names: [&TableName; 2], container: u32) -> Option<Error> {
        let (ownership, table) = (&self.ownership, names[0]);
        let ahead = ownership.ahead.as_ref()?;
        let exchanges_of = |name| ahead.exchanges_of(container, name, ownership.progress.complete_scn);
        let exchanges: BTreeMap<Scn, i64> =
            names.into_iter().flat_map(exchanges_of).map(|exchange| (exchange.scn, exchange.time)).collect();
        // An object that was made for its present owner has never been another's.
        let is_traded = |it: &ObjectMove| {
            let precedes_an_exchange = exchanges.values().any(|&time| it.created <= time);
            let was_a_table =
                ahead.creates_table(container, it.id.object) || ownership.created_as_tables.contains(&it.id);
            ownership.existed_already(it.created) || (precedes_an_exchange && (it.to.is_none() || was_a_table))
        };
        let trades = |is_gain: bool| moves.iter().any(|it| it.to.is_some() == is_gain && is_traded(it));
        let cause = match exchanges.len() {
            0 if trades(true) && trades(false) => {
                Some("a partition has swapped places with a table, by no DDL in redo")
            }
            2.. if trades(true) => {
                Some("its partitions were exchanged more than once, and redo does not say which ids")
            }
            _ => None,
        };
        let handover = |it: &ObjectMove| {
            let when = match exchanges.keys().next_back() {
                Some(&scn) if is_traded(it) => When::After(scn),
                _ => When::Since(it.created - CLOCK_MARGIN),
            };
            (it.id, Handover { to: it.to.clone(), when })
        };
        let handovers: Vec<_> = moves.iter().map(handover).collect();
        self.ownership.handovers.extend(handovers);
        cause.map(|cause| swapped(table, cause))
    }

    fn ddl_ahead(&mut self, stop: &Stop) -> Result<&DdlAhead> {
        let ahead = match self.ownership.ahead.take() {
            Some(ahead) => ahead,
            None => {
                let Progress { floors, complete_scn, .. } = self.ownership.progress.clone();
                let origin = MiningOrigin { floors, surveyed: complete_scn, ..MiningOrigin::default() };
                DdlAhead::read(&self.context, origin, &self.listing, &self.zone, stop)?
            }
        };
        Ok(self.ownership.ahead.insert(ahead))
    }
}

pub fn id_of(row: &RedoRow<'_>) -> ObjectId {
    ObjectId { container: Some(row.transaction.container), object: row.object }
}

fn swapped(table: &TableName, cause: &str) -> Error {
    Error::new(IDS_SWAPPED, format!("{cause}, so the table's rows cannot be told from the other's"))
        .in_table(table)
        .with_remedy(
            "set `on_table_fault = \"quarantine\"` and, once the pipeline has caught up, run `orefine snapshot` for the \
             table; or run `orefine offsets set --now`, then `orefine verify --repair`",
        )
}
