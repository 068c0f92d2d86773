//! Entry points for fuzzers. Each takes any input, and panics only on a bug.

use std::sync::{Arc, LazyLock, mpsc};

use orefine_model::{Batch, RedoId, RedoRow, RowId, Scn, StoredState, operation};
use orefine_outlet::Outlet;

pub use crate::layout::fuzz as ddl;
pub use crate::raw::fuzz as raw_values;
pub use crate::spill::fuzz as spill_frames;
use crate::{Assembler, BufferConfig, Checkpoint, Options, Spill};

const TABLE: &str = "create table S.T (N number primary key, V varchar2(99), NV nvarchar2(9), R raw(9), D date,
    TS timestamp, TZ timestamp with time zone, LTZ timestamp with local time zone, YM interval year to month,
    DS interval day to second, F binary_float, C clob, NC nclob, B blob, X xmltype, E varchar2(9000))";

static SPILL: LazyLock<Arc<Spill>> =
    LazyLock::new(|| Spill::open(&BufferConfig::default(), "fuzzing", Arc::default()).expect("a folder to spill to"));

/// Reads the bytes as an INSERT, a DELETE or an UPDATE of a table that has every type.
pub fn sql_redo(data: &[u8]) -> Vec<Batch> {
    let operation = match data.first() {
        Some(b'i') => operation::INSERT,
        Some(b'd') => operation::DELETE,
        _ => operation::UPDATE,
    };
    commit([RedoRow { operation, sql: data, ..RedoRow::default() }])
}

/// Reads the bytes as the rows of one transaction, split at each zero byte. A row's first byte
/// chooses its operation (low four bits), a real ROWID (16), undo (32) and continuation (128).
pub fn lob_blocks(data: &[u8]) -> Vec<Batch> {
    const CODES: [u16; 16] = [0, 1, 2, 3, 9, 10, 11, 29, 68, 70, 71, 91, 92, 93, 255, 10];
    commit(data.split(|&byte| byte == 0).filter_map(<[u8]>::split_first).map(|(&choice, sql)| RedoRow {
        operation: CODES[usize::from(choice & 15)],
        row_id: if choice & 16 == 0 { Some(RowId::PLACEHOLDER) } else { RowId::parse(b"AAAAABAABAAAAABAAB") },
        is_undo: choice & 32 != 0,
        continues: choice & 128 != 0,
        sql,
        ..RedoRow::default()
    }))
}

/// Starts from `state`, then changes the rows and the layout of `APP.USERS`.
pub fn restart(state: &StoredState) -> Vec<Batch> {
    let statements = [
        (operation::INSERT, r#"insert into "APP"."USERS"("ID","EMAIL") values ('1','e')"#),
        (operation::COMMIT, "commit"),
        (operation::UPDATE, r#"update "APP"."USERS" set "COL 2" = NULL where "COL 1" = HEXTORAW('c102')"#),
        (operation::COMMIT, "commit"),
        (operation::DDL, "alter table APP.USERS add (Z date default sysdate)"),
        (operation::DDL, "alter table APP.USERS drop column EMAIL"),
        (operation::DELETE, r#"delete from "APP"."USERS" where "ID" = '1'"#),
        (operation::COMMIT, "commit"),
    ];
    let rows = statements.into_iter().zip(10..).map(|((operation, sql), line)| {
        let (place, scn, sql) = (RedoId::of_line(line), Scn(1000 + line), sql.as_bytes());
        RedoRow { place, scn, operation, sql, owner: "APP", table: "USERS", ..RedoRow::default() }
    });
    assemble(state, "create table APP.USERS (ID number(9) primary key, EMAIL varchar2(80))", rows)
}

fn commit<'a>(rows: impl IntoIterator<Item = RedoRow<'a>>) -> Vec<Batch> {
    let rows = rows.into_iter().chain([RedoRow { operation: operation::COMMIT, ..RedoRow::default() }]);
    let placed = |(row, line)| RedoRow { place: RedoId::of_line(line), owner: "S", table: "T", ..row };
    assemble(&StoredState::default(), TABLE, rows.zip(1..).map(placed))
}

fn assemble<'a>(state: &StoredState, script: &str, mut rows: impl Iterator<Item = RedoRow<'a>>) -> Vec<Batch> {
    let mut options = Options::new(SPILL.clone());
    options.database.identity = Checkpoint::read(state).ok().flatten().unwrap_or_default().database;
    let (output, batches) = mpsc::channel();
    let keep = move |batch: Batch| {
        assert!(batch.blocks.iter().all(|block| block.columns.iter().all(|column| column.len() == block.images())));
        output.send(batch).expect("the receiver outlives the assembler");
        Ok(())
    };
    // Most input is refused, as it should be.
    if let Ok(outlet) = &mut Outlet::new(options.buffer.outlet_options(), state, Box::new(keep))
        && let Ok(mut assembler) = Assembler::new(options, state, outlet)
    {
        let defined = assembler.define_by_script(script, "fuzzing");
        let _ = defined.and_then(|()| rows.try_for_each(|row| assembler.row(&row, outlet)));
        assembler.flush(outlet).expect("an output that cannot fail");
    }
    batches.try_iter().collect()
}
