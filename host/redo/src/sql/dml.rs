//! `insert`, `update` and `delete`, as LogMiner writes them.

use super::cursor::SqlCursor;
use super::{Literal, SqlResult};

/// The image that a value belongs to: `WHERE` gives the one before, `VALUES` and `SET` the one after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageSide {
    Before,
    After,
}

/// The one column of a table `OF XMLTYPE`, which its inserts do not name.
pub const XML_TABLE_COLUMN: &str = "SYS_NC_ROWINFO$";

/// Takes a statement's values as they are read, so that none need be kept.
pub trait Receiver {
    type Column: Copy;

    fn column(&mut self, name: &str) -> SqlResult<Self::Column>;

    fn value(&mut self, side: ImageSide, column: Self::Column, literal: Literal<'_>) -> SqlResult<()>;
}

/// The column list of an `insert`. A table's inserts all have the same, so it is read once.
pub struct ColumnList<C> {
    text: String,
    columns: Vec<C>,
}

impl<C> Default for ColumnList<C> {
    fn default() -> Self {
        Self { text: String::new(), columns: Vec::new() }
    }
}

impl<C> ColumnList<C> {
    /// Has the next `insert` read its list again.
    pub fn forget(&mut self) {
        self.text.clear();
    }
}

pub fn insert<R: Receiver>(
    sql: &str,
    receiver: &mut R,
    list: &mut ColumnList<R::Column>,
    scratch: &mut String,
) -> SqlResult<()> {
    let mut cursor = SqlCursor::new(sql);
    if list.text.is_empty() || !cursor.eat_exactly(&list.text) {
        cursor = insert_head(cursor, receiver, list)?;
    }
    for (index, &column) in list.columns.iter().enumerate() {
        if index > 0 {
            cursor.expect(b',')?;
        }
        value(&mut cursor, receiver, ImageSide::After, column, scratch)?;
    }
    cursor.expect(b')')?;
    cursor.expect_end()
}

/// Returns the place of the first value.
#[inline(never)]
fn insert_head<'a, R: Receiver>(
    start: SqlCursor<'a>,
    receiver: &mut R,
    list: &mut ColumnList<R::Column>,
) -> SqlResult<SqlCursor<'a>> {
    let cursor = &mut { start };
    list.text.clear();
    list.columns.clear();
    cursor.expect_word("insert")?;
    cursor.expect_word("into")?;
    table(cursor)?;
    if cursor.eat(b'(') {
        loop {
            list.columns.push(receiver.column(column_name(cursor)?)?);
            if !cursor.eat(b',') {
                break;
            }
        }
        cursor.expect(b')')?;
    } else {
        list.columns.push(receiver.column(XML_TABLE_COLUMN).map_err(|_| cursor.expected("a list of columns"))?);
    }
    cursor.expect_word("values")?;
    cursor.expect(b'(')?;
    list.text.push_str(cursor.since(&start));
    Ok(*cursor)
}

pub fn update(sql: &str, receiver: &mut impl Receiver, scratch: &mut String) -> SqlResult<()> {
    let cursor = &mut SqlCursor::new(sql);
    cursor.expect_word("update")?;
    table(cursor)?;
    cursor.expect_word("set")?;
    loop {
        let column = receiver.column(column_name(cursor)?)?;
        cursor.expect(b'=')?;
        value(cursor, receiver, ImageSide::After, column, scratch)?;
        if !cursor.eat(b',') {
            break;
        }
    }
    conditions(cursor, receiver, scratch)?;
    cursor.expect_end()
}

pub fn delete(sql: &str, receiver: &mut impl Receiver, scratch: &mut String) -> SqlResult<()> {
    let cursor = &mut SqlCursor::new(sql);
    cursor.expect_word("delete")?;
    cursor.expect_word("from")?;
    table(cursor)?;
    conditions(cursor, receiver, scratch)?;
    cursor.expect_end()
}

/// Passes over a table's name and alias. The row's own columns say which table it is.
pub(super) fn table(cursor: &mut SqlCursor<'_>) -> SqlResult<()> {
    cursor.quoted_name()?;
    while cursor.eat(b'.') {
        cursor.quoted_name()?;
    }
    let mut ahead = *cursor;
    let word = ahead.word();
    if !["set", "where", "for", "values"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword)) {
        *cursor = ahead;
    }
    Ok(())
}

#[inline]
pub(super) fn column_name<'a>(cursor: &mut SqlCursor<'a>) -> SqlResult<&'a str> {
    skip_alias(cursor);
    cursor.quoted_name()
}

#[inline(always)]
fn skip_alias(cursor: &mut SqlCursor<'_>) {
    if cursor.peek() != Some(b'"') {
        let mut ahead = *cursor;
        if !ahead.word().is_empty() && ahead.eat(b'.') {
            *cursor = ahead;
        }
    }
}

/// A `WHERE` clause, if there is one.
pub(super) fn conditions(
    start: &mut SqlCursor<'_>,
    receiver: &mut impl Receiver,
    scratch: &mut String,
) -> SqlResult<()> {
    // A copy can stay in the processor's registers.
    let cursor = &mut { *start };
    let mut has_more = cursor.eat_word("where");
    while has_more {
        skip_alias(cursor);
        if cursor.peek() != Some(b'"') && cursor.eat_word("rowid") {
            cursor.expect(b'=')?;
            *cursor = after_string(*cursor)?;
        } else {
            let column = receiver.column(cursor.quoted_name()?)?;
            if cursor.eat_exactly(" = ") || cursor.eat(b'=') {
                value(cursor, receiver, ImageSide::Before, column, scratch)?;
            } else {
                cursor.expect_word("is")?;
                cursor.expect_word("null")?;
                receiver.value(ImageSide::Before, column, Literal::Null)?;
            }
        }
        has_more = cursor.eat_exactly(" and ") || cursor.eat_word("and");
    }
    *start = *cursor;
    Ok(())
}

#[cold]
fn after_string(mut cursor: SqlCursor<'_>) -> SqlResult<SqlCursor<'_>> {
    cursor.string().map(|_| cursor)
}

/// Hands the next value to the receiver. Each common form has a call of its own, which is compiled for that form alone.
#[inline(always)]
fn value<R: Receiver>(
    cursor: &mut SqlCursor<'_>,
    receiver: &mut R,
    side: ImageSide,
    column: R::Column,
    scratch: &mut String,
) -> SqlResult<()> {
    if let Some(text) = cursor.plain_string() {
        return receiver.value(side, column, Literal::Text(text));
    }
    if let Some((text, mask)) = cursor.plain_time() {
        return receiver.value(side, column, Literal::Time { text, mask });
    }
    *cursor = any_value(*cursor, receiver, side, column, scratch)?;
    Ok(())
}

/// Returns the place after the value.
#[inline(never)]
fn any_value<'a, R: Receiver>(
    mut cursor: SqlCursor<'a>,
    receiver: &mut R,
    side: ImageSide,
    column: R::Column,
    scratch: &mut String,
) -> SqlResult<SqlCursor<'a>> {
    receiver.value(side, column, cursor.literal(scratch)?).map(|()| cursor)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Writes down what it receives.
    #[derive(Default)]
    pub struct Notes {
        pub names: Vec<String>,
        pub values: Vec<String>,
    }

    impl Receiver for Notes {
        type Column = usize;

        fn column(&mut self, name: &str) -> SqlResult<usize> {
            self.names.push(name.to_owned());
            Ok(self.names.len() - 1)
        }

        fn value(&mut self, side: ImageSide, column: usize, literal: Literal<'_>) -> SqlResult<()> {
            self.values.push(format!("{side:?} {} {literal:?}", self.names[column]));
            Ok(())
        }
    }

    fn updated(sql: &str) -> SqlResult<Vec<String>> {
        let mut notes = Notes::default();
        update(sql, &mut notes, &mut String::new()).map(|()| notes.values)
    }

    #[test]
    fn aliases_and_rowids_are_passed_over() {
        let sql = r#"UPDATE "A"."B" t SET t."x = " = 'y', t."IS"=NULL where t."ROWID" IS NULL and t.ROWID = 'z';"#;
        assert_eq!(updated(sql).unwrap(), [r#"After x =  Text("y")"#, "After IS Null", "Before ROWID Null"]);
    }

    #[test]
    fn a_lone_apostrophe_is_refused_without_quoting_the_row() {
        let error = orefine_model::Error::from(updated(r#"update "B" set "C" = 'rock'n secret'"#).unwrap_err());
        assert!(error.cause().ends_with("expected the end of the statement at byte 27 of SQL_REDO"), "{error}");
    }

    #[test]
    fn a_changed_column_list_is_read_again() {
        let (mut notes, mut list) = (Notes::default(), ColumnList::default());
        let mut read = |sql| insert(sql, &mut notes, &mut list, &mut String::new());
        read(r#"insert into "T"("A") values (1)"#).unwrap();
        read(r#"insert into "T"("A") values (2)"#).unwrap();
        read(r#"insert into "T"("B") values (3)"#).unwrap();
        assert!(read(r#"insert into "T"("B") values (4,5)"#).is_err());
        assert_eq!(notes.names, ["A", "B"]);
        assert_eq!(notes.values[1..3], [r#"After A Text("2")"#, r#"After B Text("3")"#]);
    }
}
