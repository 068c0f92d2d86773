//! Row triggers that insert into other tables, and the sequences that they draw from.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Database, Op, Row, RowId, TableId, Tx, Value};

/// An `AFTER INSERT OR UPDATE OR DELETE … FOR EACH ROW` trigger. It follows its table through renames.
#[derive(Clone)]
pub struct Trigger {
    pub name: String,
    pub table: TableId,
    pub is_enabled: bool,
    /// The PL/SQL as it was written.
    pub body: String,
    pub inserts: Vec<GuardedInsert>,
    pub(crate) object: u32,
    pub(crate) last_ddl_time: i64,
}

/// `IF condition THEN INSERT INTO table VALUES (values); END IF;`
#[derive(Clone)]
pub struct GuardedInsert {
    pub condition: Condition,
    pub table: TableId,
    pub values: Vec<Operand>,
}

#[derive(Clone)]
pub enum Condition {
    /// `INSERTING`, `UPDATING` or `DELETING`.
    Doing(Op),
    Differ(Operand, Operand),
    IsNull(Operand),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

#[derive(Clone)]
pub enum Operand {
    /// `:OLD` or `:NEW`, and a column's name or `ROWID`.
    Field { is_new: bool, name: String },
    /// `NEXTVAL`, of the sequence with this object id.
    Next(u32),
}

/// Each instance caches numbers of its own, so they are not drawn in order, and a crash leaves gaps.
pub struct Sequence {
    pub owner: String,
    pub name: String,
    pub(crate) container: u32,
    pub(crate) object: u32,
    cache_size: i64,
    next: i64,
    caches: BTreeMap<u32, Range<i64>>,
}

/// What a trigger sees of one change.
struct Firing<'a> {
    op: Op,
    row: RowId,
    old: Option<&'a Arc<Row>>,
    new: Option<&'a Arc<Row>>,
}

impl Database {
    /// Returns its object id.
    pub fn create_sequence(&mut self, container: u32, owner: &str, name: &str, cache_size: i64) -> u32 {
        let (object, caches) = (self.new_segment().object, BTreeMap::new());
        let (owner, name) = (owner.to_owned(), name.to_owned());
        self.sequences.push(Sequence { owner, name, container, object, cache_size, next: 1, caches });
        object
    }

    /// As a crash or a flush of the shared pool does.
    pub fn lose_sequence_caches(&mut self) {
        self.sequences.iter_mut().for_each(|sequence| sequence.caches.clear());
    }

    /// It does not wait for open transactions, whose earlier changes it never sees.
    pub fn create_trigger(&mut self, name: &str, table: TableId, body: &str, inserts: Vec<GuardedInsert>) {
        let (object, last_ddl_time) = (self.new_segment().object, self.now());
        let (name, body) = (name.to_owned(), body.to_owned());
        self.triggers.push(Trigger { name, table, is_enabled: true, body, inserts, object, last_ddl_time });
    }

    pub fn enable_triggers(&mut self, table: TableId, is_enabled: bool) {
        let now = self.now();
        for trigger in self.triggers.iter_mut().filter(|trigger| trigger.table == table) {
            (trigger.is_enabled, trigger.last_ddl_time) = (is_enabled, now);
        }
    }

    pub fn has_trigger(&self, table: TableId) -> bool {
        self.triggers.iter().any(|trigger| trigger.table == table)
    }

    /// Runs `work` as a direct-path load does: no trigger fires, and the dictionary shows nothing of it.
    pub fn bypass_triggers<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let triggers = std::mem::take(&mut self.triggers);
        let result = work(self);
        self.triggers = triggers;
        result
    }

    /// For the change that `tx` has just made. The inserts are part of the transaction, and are undone with it.
    pub(super) fn fire_triggers(&mut self, tx: Tx) {
        let step = self.open[&tx].steps.last().expect("a change was made");
        let (op, row, old) = (step.change.op, step.row, step.old.clone());
        let new = self.table(row.table).slots[row.slot].current.clone();
        let firing = Firing { op, row, old: old.as_ref(), new: new.as_ref() };
        let fired = self.triggers.iter().filter(|trigger| trigger.table == row.table && trigger.is_enabled);
        for insert in fired.flat_map(|trigger| trigger.inserts.clone()).collect::<Vec<_>>() {
            if self.holds(&insert.condition, tx, &firing) == Some(true) {
                let values: Vec<_> = insert.values.iter().map(|operand| self.evaluate(operand, tx, &firing)).collect();
                assert!(!self.table(insert.table).dropped, "ORA-04098: the application's write fails");
                self.insert(tx, insert.table, values);
            }
        }
    }

    /// `None` is SQL's unknown.
    fn holds(&mut self, condition: &Condition, tx: Tx, firing: &Firing) -> Option<bool> {
        match condition {
            Condition::Doing(op) => Some(*op == firing.op),
            Condition::Differ(left, right) => {
                let [left, right] = [left, right].map(|operand| self.evaluate(operand, tx, firing));
                (!left.is_null() && !right.is_null()).then(|| left != right)
            }
            Condition::IsNull(operand) => Some(self.evaluate(operand, tx, firing).is_null()),
            Condition::Not(inner) => self.holds(inner, tx, firing).map(|holds| !holds),
            Condition::All(parts) | Condition::Any(parts) => {
                let deciding = matches!(condition, Condition::Any(_));
                let parts: Vec<_> = parts.iter().map(|part| self.holds(part, tx, firing)).collect();
                if parts.contains(&Some(deciding)) {
                    Some(deciding)
                } else {
                    (!parts.contains(&None)).then_some(!deciding)
                }
            }
        }
    }

    fn evaluate(&mut self, operand: &Operand, tx: Tx, firing: &Firing) -> Value {
        match operand {
            Operand::Field { is_new, name } => {
                let table = self.table(firing.row.table);
                match if *is_new { firing.new } else { firing.old } {
                    None => Value::Null,
                    Some(_) if name == "ROWID" => table.rowid(firing.row.slot).into(),
                    Some(row) => row.get(table.layout.named(name).id).clone(),
                }
            }
            Operand::Next(object) => {
                let thread = self.open[&tx].thread;
                let sequence = self.sequences.iter_mut().find(|sequence| sequence.object == *object);
                let Sequence { caches, next, cache_size, .. } = sequence.expect("ORA-04098: the sequence is dropped");
                let cache = caches.entry(thread).or_default();
                if cache.start == cache.end {
                    (*cache, *next) = (*next..*next + *cache_size, *next + *cache_size);
                }
                cache.next().map_or(Value::Null, Value::from)
            }
        }
    }
}
