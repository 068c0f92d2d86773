//! A row's table, for captures that lack `SEG_OWNER` and `TABLE_NAME`.

use foldhash::HashMap;
use orefine_model::{Result, TransactionId, operation as op};

use super::codes::bad;

/// The table that each open transaction last named, which the later pieces of a statement belong to.
#[derive(Default)]
pub struct LastTableNames(HashMap<TransactionId, (String, String)>);

impl LastTableNames {
    /// Owner and table, both empty for a row that is about no table.
    pub fn of(
        &mut self,
        transaction: TransactionId,
        operation: u16,
        sql: &[u8],
        is_continued: bool,
    ) -> Result<(&str, &str)> {
        let names_its_table = match operation {
            op::INSERT | op::UPDATE | op::DELETE | op::XML_BEGIN | op::STRING_32K_BEGIN => true,
            op::LOB_LOCATOR => !sql.trim_ascii().is_empty(),
            op::LOB_WRITE | op::LOB_TRIM | op::LOB_ERASE | op::LOB_ERASE_AS_DOCUMENTED => {
                sql.trim_ascii_start().starts_with(b"DECLARE")
            }
            op::XML_WRITE | op::XML_END | op::STRING_32K_WRITE | op::STRING_32K_END | op::LONG_DATA => false,
            op::UNSUPPORTED => true,
            _ => return Ok(("", "")),
        };
        // The rows of a temporary table are only a comment.
        if !is_continued && sql.trim_ascii_start().starts_with(b"/* No SQL_REDO") {
            return Ok(("", ""));
        }
        let known = self.0.entry(transaction).or_default();
        if names_its_table && !is_continued {
            let (owner, table) = qualified_name(sql).ok_or_else(|| {
                bad("the row does not say which table it changes")
                    .with_remedy("export the SEG_OWNER and TABLE_NAME columns too")
            })?;
            owner.clone_into(&mut known.0);
            table.clone_into(&mut known.1);
        }
        Ok((&known.0, &known.1))
    }

    #[inline]
    pub fn end(&mut self, transaction: TransactionId) {
        if !self.0.is_empty() {
            self.0.remove(&transaction);
        }
    }
}

/// The names as the statement has them, if the columns differ only by case or padding, as after a spreadsheet.
#[inline]
pub fn respelled<'a>(owner: &str, table: &str, sql: &'a [u8]) -> Option<(&'a str, &'a str)> {
    let parts: [&[u8]; 5] = [b"\"", owner.as_bytes(), b"\".\"", table.as_bytes(), b"\""];
    if parts.into_iter().try_fold(&sql[memchr::memchr(b'"', sql)?..], <[u8]>::strip_prefix).is_some() {
        return None;
    }
    let is_alike = |column: &str, named: &str| column.trim().eq_ignore_ascii_case(named.trim());
    qualified_name(sql).filter(|named| is_alike(owner, named.0) && is_alike(table, named.1))
}

/// The first `"OWNER"."TABLE"`. A LOB's locator names its column before it.
fn qualified_name(sql: &[u8]) -> Option<(&str, &str)> {
    let mut parts = sql.split(|&byte| byte == b'"').skip(1);
    loop {
        let (owner, between) = (parts.next()?, parts.next()?);
        if between == b"." {
            return Some((str::from_utf8(owner).ok()?, str::from_utf8(parts.next()?).ok()?));
        }
    }
}
