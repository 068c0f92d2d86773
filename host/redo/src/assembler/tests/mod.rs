//! Tests of the whole assembler, on rows written in a shorthand.

mod added_defaults;
mod faults;
mod journal;
mod keys;
mod lobs;
mod restart;
mod rows;
mod stand_ins;
mod undo;

use std::sync::{Arc, Mutex};

use orefine_model::operation::*;
use orefine_model::settings::Size;
use orefine_model::*;
use orefine_outlet::{Outlet, OutletOptions};

use crate::{Assembler, BufferConfig, Checkpoint, Options, Spill};

const SCHEMA: &str = "
    create table S.T (K number primary key, V varchar2(100));
    create table S.U (K number primary key, V varchar2(100));
    create table S.L (K number primary key, V varchar2(100), C clob, B blob);
    create table S.N (K number, V varchar2(100), C clob, B blob);
    create table S.X (K number primary key, D xmltype, E varchar2(9000));
    create table S.E (K number primary key, V varchar2(4000 byte), C varchar2(1500 char), N nvarchar2(3000));
    create table S.G (K number primary key, V varchar2(100), G long);
    create table S.J (K number primary key, J json, F binary_float, D binary_double);
    create table S.M of xmltype;
    create table S.D (K number primary key deferrable initially deferred, V varchar2(100));
    create table S.C (K number, V varchar2(100));
    create table S.I (K number primary key, V varchar2(100), C clob) organization index;";

/// A LogMiner row. Its address and SCN are its place among the rows, unless it has an SCN of its own.
#[derive(Clone, Default)]
struct Row {
    operation: u16,
    table: &'static str,
    sql: Vec<u8>,
    /// 0 is a placeholder.
    row_id: u32,
    xid: Xid,
    thread: u16,
    scn: Option<u64>,
    user: &'static str,
    is_undo: bool,
    continues: bool,
}

/// Names in the text are written in backticks.
fn row(operation: u16, table: &'static str, row_id: u32, sql: &str) -> Row {
    Row { operation, table, row_id, sql: sql.replace('`', "\"").into(), thread: 1, ..Row::default() }.by(1)
}

fn insert(table: &'static str, key: u32, value: &str) -> Row {
    row(INSERT, table, key, &format!("insert into `S`.`{table}`(`K`,`V`) values ('{key}','{value}')"))
}

fn update(table: &'static str, key: u32, set: &str) -> Row {
    row(UPDATE, table, key, &format!("update `S`.`{table}` set {set} where `K` = '{key}'"))
}

fn delete(table: &'static str, key: u32) -> Row {
    row(DELETE, table, key, &format!("delete from `S`.`{table}` where `K` = '{key}'"))
}

fn commit() -> Row {
    row(COMMIT, "", 0, "commit")
}

fn rollback() -> Row {
    row(ROLLBACK, "", 0, "rollback")
}

impl Row {
    fn by(self, transaction: u32) -> Self {
        Self { xid: Xid { undo_segment: (transaction >> 16) as u16, slot: transaction as u16, sequence: 7 }, ..self }
    }

    fn undo(self) -> Self {
        Self { is_undo: true, ..self }
    }

    fn partial(self) -> Self {
        Self { xid: Xid { sequence: u32::MAX, ..self.xid }, ..self }
    }

    fn placeholder(self) -> Self {
        Self { row_id: 0, ..self }
    }

    fn as_redo(&self, index: usize) -> RedoRow<'_> {
        let row_id = RowId::parse(format!("AAAAAB{:012}", self.row_id).as_bytes());
        RedoRow {
            // A database's ordinals use every bit.
            place: RedoId { thread: self.thread, address: address(index), ssn: 0, ordinal: 0x9e37_79b1 },
            rs_id: Some(address(index)),
            scn: Scn(self.scn.unwrap_or(index as u64 + 1)),
            time: index as i64 * 1000,
            transaction: TransactionId { container: 0, xid: self.xid },
            operation: self.operation,
            is_undo: self.is_undo,
            continues: self.continues,
            owner: "S",
            table: self.table,
            row_id: if self.row_id == 0 { Some(RowId::PLACEHOLDER) } else { row_id },
            user: self.user,
            sql: &self.sql,
            ..RedoRow::default()
        }
    }
}

fn address(index: usize) -> RedoAddress {
    RedoAddress { sequence: 1, block: index as u32, byte: 16 }
}

/// An assembler, and the batches that it has sent.
struct Run {
    assembler: Assembler,
    outlet: Outlet,
    sent: Arc<Mutex<Vec<Batch>>>,
    pushed: usize,
}

impl Run {
    fn new(configure: impl FnOnce(&mut Options)) -> Self {
        Self::from(&StoredState::default(), configure).unwrap()
    }

    fn with_outlet(configure: impl FnOnce(&mut OutletOptions)) -> Self {
        Self::open(&StoredState::default(), |_| {}, configure).unwrap()
    }

    fn from(state: &StoredState, configure: impl FnOnce(&mut Options)) -> Result<Self> {
        Self::open(state, configure, |_| {})
    }

    fn open(
        state: &StoredState,
        configure: impl FnOnce(&mut Options),
        configure_outlet: impl FnOnce(&mut OutletOptions),
    ) -> Result<Self> {
        let mut options = Options::new(Spill::open(&BufferConfig::default(), "tests", Arc::default())?);
        options.database.rows_are_ordered = false;
        configure(&mut options);
        let sent = Arc::<Mutex<Vec<Batch>>>::default();
        let batches = sent.clone();
        let output = move |batch| {
            batches.lock().unwrap().push(batch);
            Ok(())
        };
        let mut outlet_options = OutletOptions { lobs: options.lobs, ..options.buffer.outlet_options() };
        configure_outlet(&mut outlet_options);
        let mut outlet = Outlet::new(outlet_options, state, Box::new(output))?;
        let mut assembler = Assembler::new(options, state, &mut outlet)?;
        assembler.define_by_script(SCHEMA, "the schema")?;
        assembler.progress(
            &Progress { floors: vec![(1, address(0)), (2, address(0))], ..Progress::default() },
            &mut outlet,
        )?;
        Ok(Self { assembler, outlet, sent, pushed: 0 })
    }

    fn push(&mut self, rows: &[Row]) -> Result<()> {
        rows.iter().try_for_each(|row| {
            self.pushed += 1;
            self.assembler.row(&row.as_redo(self.pushed - 1), &mut self.outlet)
        })
    }

    /// Raises the floor past all rows pushed.
    fn pass(&mut self) {
        let scn = Scn(self.pushed as u64);
        self.assembler
            .progress(
                &Progress { floors: vec![(1, address(self.pushed))], floor_scn: scn, complete_scn: scn },
                &mut self.outlet,
            )
            .unwrap();
    }

    fn batches(&mut self) -> Vec<Batch> {
        self.assembler.flush(&mut self.outlet).unwrap();
        self.sent.lock().unwrap().clone()
    }

    fn changes(&mut self) -> Vec<String> {
        self.batches().iter().flat_map(lines).collect()
    }

    fn state(&mut self) -> StoredState {
        let mut state = StoredState::default();
        self.batches().iter().for_each(|batch| store(&mut state, batch));
        state
    }
}

fn store(state: &mut StoredState, batch: &Batch) {
    batch.state.iter().cloned().chain([batch.mark.to_record()]).for_each(|record| state.apply(record));
}

fn checkpoint(batch: &Batch) -> Checkpoint {
    let mut state = StoredState::default();
    state.apply(batch.mark.to_record());
    Checkpoint::read(&state).unwrap().unwrap()
}

/// Each change as its operation, table and newest image, where `?` is not in redo.
fn lines(batch: &Batch) -> Vec<String> {
    let line = |change: &Change| {
        let block = &batch.blocks[change.block as usize];
        let image = change.after.or(change.before).into_iter();
        let cells = image.flat_map(|image| block.columns.iter().map(move |column| text(column.cell(image as usize))));
        [change.op.letter().to_owned(), block.table.name.table.clone()]
            .into_iter()
            .chain(cells)
            .collect::<Vec<_>>()
            .join(" ")
    };
    batch.changes.iter().map(line).collect()
}

fn text(cell: Cell<'_>) -> String {
    match cell {
        Cell::Null => "NULL".into(),
        Cell::NotInRedo => "?".into(),
        Cell::Value(Value::Number(text) | Value::Text(text)) => text.into(),
        Cell::Value(Value::Time(moment)) => moment.to_zoned_text().unwrap(),
        Cell::Value(Value::Lob(lob)) => format!("<{}>", std::io::read_to_string(lob.reader()).unwrap()),
        Cell::Value(other) => format!("{other:?}"),
    }
}

/// The changes of these rows and a commit, which must be the same whether or not all is spilled.
fn committed(rows: &[Row]) -> Vec<String> {
    let [in_memory, spilled] = [Size::mib(256), Size(0)].map(|memory| {
        let mut run = Run::new(|options| options.buffer.memory = memory);
        run.push(rows).and_then(|()| run.push(&[commit()])).unwrap();
        run.changes()
    });
    assert!(in_memory == spilled, "spilling changes the outcome");
    in_memory
}

fn fault(rows: &[Row]) -> Error {
    let mut run = Run::new(|_| {});
    run.push(rows).unwrap();
    run.push(&[commit()]).unwrap_err()
}
