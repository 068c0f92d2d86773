//! Entry points for fuzzers. Each takes any bytes, and panics only on a bug.

use orefine_model::{Assembly, RedoId, RedoRow, RowId, operation};

pub use crate::layout::fuzz as ddl;
pub use crate::raw::fuzz as raw_values;
pub use crate::spill::fuzz as spill_frames;
use crate::{Assembler, BufferConfig, Options, Spill};

const TABLE: &str = "create table S.T (N number primary key, V varchar2(99), NV nvarchar2(9), R raw(9), D date,
    TS timestamp, TZ timestamp with time zone, LTZ timestamp with local time zone, YM interval year to month,
    DS interval day to second, F binary_float, C clob, NC nclob, B blob, X xmltype, E varchar2(9000))";

/// Reads the bytes as an INSERT, a DELETE and an UPDATE of a table that has every type.
pub fn sql_redo(data: &[u8]) {
    for code in [operation::INSERT, operation::DELETE, operation::UPDATE] {
        commit([RedoRow { operation: code, sql: data, ..RedoRow::default() }]);
    }
}

/// Reads the bytes as the rows of one transaction, split at each zero byte. A row's first byte
/// chooses its operation (low four bits), a real ROWID (16), undo (32) and continuation (128).
pub fn lob_blocks(data: &[u8]) {
    const CODES: [u16; 16] = [0, 1, 2, 3, 9, 10, 11, 29, 68, 70, 71, 91, 92, 93, 255, 10];
    commit(data.split(|&byte| byte == 0).filter_map(<[u8]>::split_first).map(|(&choice, sql)| RedoRow {
        operation: CODES[usize::from(choice & 15)],
        row_id: if choice & 16 == 0 { Some(RowId::PLACEHOLDER) } else { RowId::parse(b"AAAAABAABAAAAABAAB") },
        is_undo: choice & 32 != 0,
        continues: choice & 128 != 0,
        sql,
        ..RedoRow::default()
    }));
}

fn commit<'a>(rows: impl IntoIterator<Item = RedoRow<'a>>) {
    let spill = Spill::open(&BufferConfig::default(), "fuzzing", Default::default()).expect("a folder to spill to");
    let check = |batch: orefine_model::Batch| {
        let mut blocks = batch.blocks.iter();
        assert!(blocks.all(|block| block.columns.iter().all(|column| column.len() == block.images())));
        Ok(())
    };
    let mut assembler = Assembler::new(Options::new(spill), &Default::default(), Box::new(check)).expect("no state");
    assembler.define_by_script(TABLE, "the fuzzer's table").expect("a valid table");
    let rows = rows.into_iter().chain([RedoRow { operation: operation::COMMIT, ..RedoRow::default() }]);
    let placed = |(row, line)| RedoRow { place: RedoId::of_line(line), owner: "S", table: "T", ..row };
    // Most input is refused, as it should be.
    let _ = rows.zip(1..).map(placed).try_for_each(|row| assembler.row(&row));
    assembler.flush().expect("an output that cannot fail");
}
