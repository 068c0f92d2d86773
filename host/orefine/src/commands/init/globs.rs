//! Globs over single names, and what can be told of them without the database.

use indexmap::IndexSet;
use orefine_model::settings::Pattern;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TableGlob {
    pub owner: String,
    pub table: String,
}

impl TableGlob {
    pub fn all() -> Self {
        Self::from(["*".to_owned(), "*".to_owned()])
    }

    pub fn is_literal(&self) -> bool {
        is_literal(&self.owner) && is_literal(&self.table)
    }

    /// Whether a table can match both. In doubt it can.
    pub fn may_overlap(&self, other: &Self) -> bool {
        may_overlap(&self.owner, &other.owner) && may_overlap(&self.table, &other.table)
    }

    /// Whether it matches every table that `other` matches. In doubt it does not.
    pub fn covers(&self, other: &Self) -> bool {
        covers(&self.owner, &other.owner) && covers(&self.table, &other.table)
    }
}

impl From<[String; 2]> for TableGlob {
    fn from([owner, table]: [String; 2]) -> Self {
        Self { owner, table }
    }
}

pub fn is_literal(glob: &str) -> bool {
    !glob.contains(['*', '?', '[', '{', '\\'])
}

pub fn covers(glob: &str, other: &str) -> bool {
    let matches = || !is_literal(glob) && Pattern::new(glob).is_ok_and(|pattern| pattern.matches(other));
    glob == "*" || glob.eq_ignore_ascii_case(other) || (is_literal(other) && matches())
}

pub fn may_overlap(left: &str, right: &str) -> bool {
    (!is_literal(left) && !is_literal(right)) || covers(left, right) || covers(right, left)
}

pub fn escaped(name: &str) -> String {
    let escape = |character| match character {
        '*' | '?' | '[' | ']' | '{' | '}' | '\\' | ',' => format!("\\{character}"),
        // A glob is trimmed.
        ' ' => "[ ]".to_owned(),
        _ => character.to_string(),
    };
    name.chars().map(escape).collect()
}

/// One glob for all of `globs`. Each entry of a config's list must match something, and an alternative need not.
pub fn any_of(globs: impl IntoIterator<Item = String>) -> String {
    match &Vec::from_iter(globs.into_iter().collect::<IndexSet<_>>())[..] {
        [only] => only.clone(),
        several => format!("{{{}}}", several.join(",")),
    }
}

/// The same, over `OWNER.TABLE`.
pub fn any_table_of(globs: &[TableGlob]) -> String {
    match globs {
        [first, others @ ..] if others.iter().all(|other| other.owner == first.owner) => {
            format!("{}.{}", first.owner, any_of(globs.iter().map(|glob| glob.table.clone())))
        }
        _ => any_of(globs.iter().map(|glob| format!("{}.{}", glob.owner, glob.table))),
    }
}
