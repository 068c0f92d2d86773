//! Debezium's regular expressions as our globs.

use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

const MOST_ALTERNATIVES: usize = 1000;

/// The globs for a comma-separated list of expressions, or `None` if globs cannot say the same.
///
/// A lone `.` is taken for the dot between two names, which is what people mean by it.
pub fn globs(list: &str) -> Option<Vec<String>> {
    let expressions = list.replace("\\,", "\\x2c");
    let parse =
        |expression| regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(expression).ok();
    let each = super::draft::items(&expressions).map(|expression| expand(&parse(expression)?));
    Some(each.collect::<Option<Vec<_>>>()?.concat())
}

fn expand(expression: &Hir) -> Option<Vec<String>> {
    let alternatives = match expression.kind() {
        HirKind::Empty | HirKind::Look(Look::Start | Look::End) => vec![String::new()],
        HirKind::Look(_) => return None,
        HirKind::Literal(literal) => vec![escaped(str::from_utf8(&literal.0).ok()?)],
        HirKind::Class(class) if members(class)?.len() == 255 && members(class)?.contains(&b'.') => vec![".".into()],
        HirKind::Class(class) => {
            let members = String::from_utf8(members(class)?).ok()?;
            members
                .chars()
                .all(|member| member.is_ascii_alphanumeric() || member == '_')
                .then(|| vec![format!("[{members}]")])?
        }
        HirKind::Capture(group) => expand(&group.sub)?,
        HirKind::Repetition(repetition) => repeated(repetition)?,
        HirKind::Alternation(choices) => choices.iter().map(expand).collect::<Option<Vec<_>>>()?.concat(),
        HirKind::Concat(parts) => parts.iter().try_fold(vec![String::new()], |starts, part| {
            let ends = expand(part).filter(|ends| starts.len() * ends.len() <= MOST_ALTERNATIVES)?;
            Some(starts.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect())
        })?,
    };
    Some(alternatives)
}

fn repeated(repetition: &Repetition) -> Option<Vec<String>> {
    let mut repeated = repetition.sub.as_ref();
    while let HirKind::Capture(group) = repeated.kind() {
        repeated = &group.sub;
    }
    // `.` and `[^.]`.
    let is_anything = matches!(repeated.kind(), HirKind::Class(class) if members(class)?.len() == 255);
    match (repetition.min, repetition.max) {
        (0, None) if is_anything => Some(vec!["*".into()]),
        (1, None) if is_anything => Some(vec!["?*".into()]),
        (0, Some(1)) if is_anything => Some(vec![String::new(), "?".into()]),
        (0, Some(1)) => Some([vec![String::new()], expand(repeated)?].concat()),
        _ => None,
    }
}

fn members(class: &Class) -> Option<Vec<u8>> {
    let bytes = match class {
        Class::Bytes(bytes) => bytes.clone(),
        Class::Unicode(characters) => characters.to_byte_class()?,
    };
    Some(bytes.iter().flat_map(|range| range.start()..=range.end()).collect())
}

pub fn escaped(name: &str) -> String {
    name.chars()
        .flat_map(|character| "*?[]{}\\".contains(character).then_some('\\').into_iter().chain([character]))
        .collect()
}

/// A glob over `OWNER.TABLE.COLUMN` as one over tables and one over columns, if it is clear where they part.
pub fn table_and_column(glob: &str) -> Option<(String, String)> {
    let (table, column) = match (glob.matches('.').count(), glob.rsplit_once('.'), glob.split_once('*')) {
        (2.., Some(parts), _) => parts,
        (1, Some((table, column)), _) if table.contains('*') && !column.contains('*') => (table, column),
        // The only star stands for the dots that are missing.
        (_, _, Some((start, end))) if !end.contains(['*', '.']) => {
            return Some((format!("{start}*"), format!("*{end}")));
        }
        _ => return None,
    };
    Some((table.to_owned(), column.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_become_globs_that_say_the_same() {
        for (list, expected) in [
            (r"LIB.BOOK, ^LIB\.LOAN_.*$", &["LIB.BOOK", "LIB.LOAN_*"][..]),
            (r"C##LIB\.(BOOK|FINE)S?", &["C##LIB.BOOK", "C##LIB.BOOKS", "C##LIB.FINE", "C##LIB.FINES"]),
            (r"[^.]+\.Y[0-2]\$\*", &[r"?*.Y[012]$\*"]),
        ] {
            assert_eq!(globs(list).unwrap(), expected);
        }
        for list in [r"LIB\.T\d+", r"LIB\.(?!TMP).*", "LIB.(", r"A\b"] {
            assert_eq!(globs(list), None, "{list}");
        }
    }

    #[test]
    fn a_column_parts_from_its_table_only_where_that_is_certain() {
        let parted = |glob| table_and_column(glob).map(|(table, column)| format!("{table} {column}"));
        assert_eq!(parted("LIB.B*.PIN*").unwrap(), "LIB.B* PIN*");
        assert_eq!(parted("*.PIN").unwrap(), "* PIN");
        assert_eq!(parted("LIB.*PIN").unwrap(), "LIB.* *PIN");
        assert_eq!([parted("*PIN*"), parted("*.PIN*"), parted("BOOK.PIN")], [None, None, None]);
    }
}
