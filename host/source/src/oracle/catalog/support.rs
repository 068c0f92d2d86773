//! The tables that LogMiner ignores. Their changes are missing from its output, with no row to say so.

use orefine_model::{Error, Result, TableDefinition};

use crate::oracle::codes::TABLE_IGNORED;

/// LogMiner ignores a table whose name, or a column's, has more bytes.
pub const LONGEST_NAME: usize = 30;

/// Fails if LogMiner is documented to ignore the whole table.
pub fn require_support(table: &TableDefinition) -> Result<()> {
    let columns = || table.columns.iter().filter(|column| !column.is_system);
    let cause = if table.name.table.len() > LONGEST_NAME {
        format!("its name has over {LONGEST_NAME} bytes")
    } else if let Some(column) = columns().find(|column| column.name.len() > LONGEST_NAME) {
        format!("the name of its column {} has over {LONGEST_NAME} bytes", column.name)
    } else if let Some(column) = columns().find(|column| column.type_text == "BFILE") {
        format!("its column {} is a BFILE", column.name)
    } else {
        return Ok(());
    };
    Err(Error::new(TABLE_IGNORED, format!("LogMiner would show none of the table's changes, since {cause}"))
        .in_table(&table.name)
        .with_remedy("change that, or add the table to `exclude` in [source]"))
}
