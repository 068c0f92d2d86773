//! Joins the pieces of a statement that is longer than one row (`CSF = 1`).

use foldhash::HashMap;
use orefine_model::settings::Size;
use orefine_model::{Error, RedoRow, TransactionId};

use crate::codes::TOO_LARGE;
use crate::sql::Flaw;
use crate::transaction::Pins;

/// A thousand columns of 4,000 bytes, in hex and in both images, take a quarter of this.
const LARGEST_STATEMENT: Size = Size::mib(64);

#[derive(Default)]
pub struct Pieces(HashMap<TransactionId, Joined>);

/// A statement's first row, with the text of all its rows. Pieces are bytes: one can end inside a character.
pub struct Joined {
    first: RedoRow<'static>,
    names: [String; 5],
    sql: Vec<u8>,
    pins: Pins,
    /// Why the text is not whole.
    pub fault: Option<Error>,
}

impl Pieces {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a row is a whole statement, and no piece waits for it.
    #[inline]
    pub fn is_whole(&self, row: &RedoRow<'_>) -> bool {
        !row.continues
            && row.sql.len() as u64 <= LARGEST_STATEMENT.0
            && (self.is_empty() || !self.0.contains_key(&row.transaction))
    }

    /// The statement that this row shows to have broken off.
    pub fn take_broken(&mut self, row: &RedoRow<'_>) -> Option<Joined> {
        self.0.get(&row.transaction).filter(|joined| joined.first.operation != row.operation)?;
        let fault = Flaw::new("its text is marked as continued, and the next row does not continue it").into();
        self.0.remove(&row.transaction).map(|joined| Joined { fault: Some(fault), ..joined })
    }

    /// Returns the statement once its last piece has come.
    pub fn add(&mut self, row: &RedoRow<'_>) -> Option<Joined> {
        let joined = self.0.entry(row.transaction).or_insert_with(|| Joined::new(row));
        if (joined.sql.len() + row.sql.len()) as u64 > LARGEST_STATEMENT.0 {
            let error = Error::new(TOO_LARGE, format!("a statement is longer than {LARGEST_STATEMENT}"));
            joined.fault = Some(error.with_remedy("check that CSF is 0 on each statement's last row"));
            joined.sql = Vec::new();
        } else if joined.fault.is_none() {
            joined.sql.extend_from_slice(row.sql);
        }
        if row.continues { None } else { self.0.remove(&row.transaction) }
    }

    pub fn pins(&self) -> impl Iterator<Item = &Pins> {
        self.0.values().map(|joined| &joined.pins)
    }
}

impl Joined {
    fn new(row: &RedoRow<'_>) -> Self {
        let names = [row.info, row.container_name, row.owner, row.table, row.user].map(str::to_owned);
        let first = RedoRow {
            info: "",
            container_name: "",
            owner: "",
            table: "",
            user: "",
            sql: &[],
            continues: false,
            ..*row
        };
        let mut pins = Pins::default();
        pins.add(row);
        Self { first, names, sql: Vec::new(), pins, fault: None }
    }

    pub fn row(&self) -> RedoRow<'_> {
        let [info, container_name, owner, table, user] = &self.names;
        RedoRow { info, container_name, owner, table, user, sql: &self.sql, ..self.first }
    }
}
