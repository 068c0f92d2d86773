//! Kinds of value that several parts of the config share.

use std::fmt;
use std::time::Duration;

use regex_automata::meta::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::TableName;
use crate::internal_tables::internal_table_prefix;

/// A password, token or key. It never prints.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(secret: impl Into<String>) -> Self {
        Self(secret.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// A number of bytes with its unit, such as `"64MiB"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Size(pub u64);

impl Size {
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let size = text.trim().parse::<bytesize::ByteSize>();
        size.map(|size| Self(size.0)).map_err(|_| format!("`{text}` is not a size; write it like \"64MiB\""))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).display().iec().fmt(f)
    }
}

/// A length of time with its unit, such as `"30s"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    pub const fn millis(count: u64) -> Self {
        Self(Duration::from_millis(count))
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse = || {
            let span = text.trim().parse::<jiff::Span>().ok()?;
            Duration::try_from(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?).ok()
        };
        parse().map(Self).ok_or_else(|| format!("`{text}` is not a length of time; write it like \"30s\" or \"5m\""))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

/// A glob over names, with `*`, `?`, `[a-z]` and `{A,B}`. It ignores case, as unquoted SQL does.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Pattern {
    text: String,
    regex: Regex,
    /// Matches the alternatives that name a container, as `PDB.OWNER.TABLE` does.
    with_container: Option<Regex>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let compiled = || {
            let text = text.trim().to_owned();
            let regex = crate::glob::compile(std::slice::from_ref(&text))?;
            let mut qualified = crate::glob::alternatives(&text)?;
            qualified.retain(|glob| glob.matches('.').count() >= 2);
            let with_container = if qualified.is_empty() { None } else { Some(crate::glob::compile(&qualified)?) };
            Ok(Self { text, regex, with_container })
        };
        compiled().map_err(|cause: String| format!("`{text}` is not a glob: {cause}"))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(&name.to_uppercase())
    }

    /// Matches `OWNER.TABLE` in any container, or `PDB.OWNER.TABLE` if the pattern has three parts.
    pub fn matches_table(&self, name: &TableName) -> bool {
        if let (Some(_), Some(regex)) = (&name.container, &self.with_container)
            && regex.is_match(&name.to_string().to_uppercase())
        {
            return true;
        }
        self.matches(&TableName::new(&name.owner, &name.table).to_string())
    }

    /// Whether the pattern can match a table in this container. When unsure, it says yes.
    pub fn may_match_container(&self, container: &str) -> bool {
        match self.parts()[..] {
            [part, _, _] => part_may_match(part, container),
            _ => true,
        }
    }

    /// Whether the pattern can match a table of this owner. When unsure, it says yes.
    fn may_match_owner(&self, owner: &str) -> bool {
        match self.parts()[..] {
            _ if owner.contains('.') => true,
            [part, _] => part_may_match(part, owner),
            // The second dot may be part of a table's name.
            [first, second, _] => part_may_match(first, owner) || part_may_match(second, owner),
            _ => true,
        }
    }

    fn parts(&self) -> Vec<&str> {
        self.as_str().split('.').collect()
    }
}

/// A part that is not a valid glob comes from splitting at a dot inside braces, as in `{A.X,B.Y}`. It may match any
/// name.
fn part_may_match(part: &str, name: &str) -> bool {
    Pattern::new(part).map_or(true, |pattern| pattern.matches(name))
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::new(&text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The tables that match one of `include`, or any if it is empty, and none of `exclude`.
///
/// One of Oracle's internal tables matches only a pattern that spells out its prefix: `SHOP.MLOG$*` does, and `SHOP.*`
/// does not.
#[derive(Clone, Debug, Default)]
pub struct TableFilter {
    pub include: Vec<Pattern>,
    pub exclude: Vec<Pattern>,
}

impl TableFilter {
    pub fn matches(&self, name: &TableName) -> bool {
        let mut matching = self.include.iter().filter(|pattern| pattern.matches_table(name));
        let is_included = match internal_table_prefix(&name.table) {
            Some(prefix) => matching.any(|pattern| pattern.as_str().to_uppercase().contains(prefix)),
            None => self.include.is_empty() || matching.next().is_some(),
        };
        is_included && !self.excludes(name)
    }

    pub fn excludes(&self, name: &TableName) -> bool {
        self.exclude.iter().any(|pattern| pattern.matches_table(name))
    }

    pub fn may_match_container(&self, container: &str) -> bool {
        self.include.is_empty() || self.include.iter().any(|pattern| pattern.may_match_container(container))
    }

    pub fn may_match_owner(&self, owner: &str) -> bool {
        self.include.is_empty() || self.include.iter().any(|pattern| pattern.may_match_owner(owner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_of_two_parts_never_reads_the_container_as_the_owner() {
        let name = TableName { container: Some("SHOP".into()), ..TableName::new("HR", "STAFF") };
        let matches = |text| Pattern::new(text).unwrap().matches_table(&name);
        assert!(matches("hr.*") && matches("SHOP.HR.*") && matches("*"));
        assert!(!matches("SHOP.*") && !matches("OTHER.HR.*"));
    }

    fn filter(pattern: &str) -> TableFilter {
        TableFilter { include: vec![Pattern::new(pattern).unwrap()], exclude: Vec::new() }
    }

    #[test]
    fn only_owners_that_no_pattern_can_match_are_ruled_out() {
        for pattern in ["shop.*", "*.ORDERS", "S*", "PDB.SHOP.T", "{HR,SHOP}.T", "{HR.A,SHOP.B}", "{HR.A,X.B,SHOP.C}"] {
            assert!(filter(pattern).may_match_owner("SHOP"), "{pattern}");
        }
        for pattern in ["HR.*", "PDB.HR.*", "{HR,SHOPS}.T"] {
            assert!(!filter(pattern).may_match_owner("SHOP"), "{pattern}");
        }
    }

    #[test]
    fn oracles_own_tables_match_only_when_they_are_asked_for() {
        let log = TableName::new("SHOP", "MLOG$_ORDERS");
        assert!(!filter("SHOP.*").matches(&log) && !filter("*.*ORDERS").matches(&log));
        assert!(!TableFilter::default().matches(&log));
        assert!(filter("shop.mlog$_*").matches(&log) && filter("SHOP.MLOG$_ORDERS").matches(&log));
    }

    #[test]
    fn sizes_and_spans_need_sense() {
        assert_eq!(Size::try_from("64MiB".to_owned()), Ok(Size::mib(64)));
        assert_eq!(Span::try_from("2d".to_owned()), Ok(Span::seconds(172_800)));
        assert!(Size::try_from("lots".to_owned()).is_err());
        assert!(Span::try_from("-5s".to_owned()).is_err() && Span::try_from("5".to_owned()).is_err());
    }
}
