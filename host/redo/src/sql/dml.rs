//! `insert`, `update` and `delete`, as LogMiner writes them.

use super::cursor::Cursor;
use super::{Literal, Parsed};

/// The image that a value belongs to: `WHERE` gives the one before, `VALUES` and `SET` the one after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// The one column of a table `OF XMLTYPE`, which its inserts do not name.
pub const XML_TABLE_COLUMN: &str = "SYS_NC_ROWINFO$";

/// Takes a statement's values as they are read, so that none need be kept.
pub trait Receiver {
    type Column: Copy;

    fn column(&mut self, name: &str) -> Parsed<Self::Column>;

    fn value(&mut self, side: Side, column: Self::Column, literal: Literal<'_>) -> Parsed<()>;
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
) -> Parsed<()> {
    let mut cursor = Cursor::new(sql);
    if list.text.is_empty() || !cursor.eat_exactly(&list.text) {
        insert_head(&mut cursor, receiver, list)?;
    }
    for (index, &column) in list.columns.iter().enumerate() {
        if index > 0 {
            cursor.expect(b',')?;
        }
        receiver.value(Side::After, column, cursor.literal(scratch)?)?;
    }
    cursor.expect(b')')?;
    cursor.expect_end()
}

fn insert_head<R: Receiver>(cursor: &mut Cursor<'_>, receiver: &mut R, list: &mut ColumnList<R::Column>) -> Parsed<()> {
    let start = *cursor;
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
    Ok(())
}

pub fn update(sql: &str, receiver: &mut impl Receiver, scratch: &mut String) -> Parsed<()> {
    let cursor = &mut Cursor::new(sql);
    cursor.expect_word("update")?;
    table(cursor)?;
    cursor.expect_word("set")?;
    loop {
        let column = receiver.column(column_name(cursor)?)?;
        cursor.expect(b'=')?;
        receiver.value(Side::After, column, cursor.literal(scratch)?)?;
        if !cursor.eat(b',') {
            break;
        }
    }
    conditions(cursor, receiver, scratch)?;
    cursor.expect_end()
}

pub fn delete(sql: &str, receiver: &mut impl Receiver, scratch: &mut String) -> Parsed<()> {
    let cursor = &mut Cursor::new(sql);
    cursor.expect_word("delete")?;
    cursor.expect_word("from")?;
    table(cursor)?;
    conditions(cursor, receiver, scratch)?;
    cursor.expect_end()
}

/// Passes over a table's name and alias. The row's own columns say which table it is.
pub(super) fn table(cursor: &mut Cursor<'_>) -> Parsed<()> {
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
pub(super) fn column_name<'a>(cursor: &mut Cursor<'a>) -> Parsed<&'a str> {
    skip_alias(cursor);
    cursor.quoted_name()
}

#[inline(always)]
fn skip_alias(cursor: &mut Cursor<'_>) {
    if cursor.peek() != Some(b'"') {
        let mut ahead = *cursor;
        if !ahead.word().is_empty() && ahead.eat(b'.') {
            *cursor = ahead;
        }
    }
}

/// A `WHERE` clause, if there is one.
pub(super) fn conditions(cursor: &mut Cursor<'_>, receiver: &mut impl Receiver, scratch: &mut String) -> Parsed<()> {
    if !cursor.eat_word("where") {
        return Ok(());
    }
    loop {
        skip_alias(cursor);
        if cursor.peek() != Some(b'"') && cursor.eat_word("rowid") {
            cursor.expect(b'=')?;
            cursor.string()?;
        } else {
            let column = receiver.column(cursor.quoted_name()?)?;
            receiver.value(Side::Before, column, compared_value(cursor, scratch)?)?;
        }
        if !cursor.eat_exactly(" and ") && !cursor.eat_word("and") {
            return Ok(());
        }
    }
}

#[inline(always)]
fn compared_value<'a: 's, 's>(cursor: &mut Cursor<'a>, scratch: &'s mut String) -> Parsed<Literal<'s>> {
    if cursor.eat_exactly(" = ") || cursor.eat(b'=') {
        return cursor.literal(scratch);
    }
    cursor.expect_word("is")?;
    cursor.expect_word("null")?;
    Ok(Literal::Null)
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

        fn column(&mut self, name: &str) -> Parsed<usize> {
            self.names.push(name.to_owned());
            Ok(self.names.len() - 1)
        }

        fn value(&mut self, side: Side, column: usize, literal: Literal<'_>) -> Parsed<()> {
            self.values.push(format!("{side:?} {} {literal:?}", self.names[column]));
            Ok(())
        }
    }

    fn updated(sql: &str) -> Parsed<Vec<String>> {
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
