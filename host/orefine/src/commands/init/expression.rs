//! Debezium's regular expressions as globs over each of the names in `OWNER.TABLE.COLUMN`.
//!
//! Debezium matches the whole dotted text and ignores case. A bare `.` is any character, so it may be the dot between
//! two names or a character of one, and there is a set of globs for each way in which the dots can fall.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassPerlKind, ClassSet, ClassSetItem, GroupKind, Repetition, RepetitionKind, RepetitionRange,
};

const MOST_ALTERNATIVES: usize = 2000;
/// Three names of 128 characters each, and the dots between them, are shorter.
const LONGEST: usize = 512;
/// The ways in which the dots can fall grow with the cube of this.
const MOST_WILDCARDS: usize = 16;

#[derive(Clone, PartialEq)]
enum Atom {
    Character(char),
    Class { is_negated: bool, members: BTreeSet<char> },
    Any,
    Star,
    Start,
    End,
}

/// An expression that globs can stand for, with its alternatives written out.
pub struct Expression(Vec<Vec<Atom>>);

/// The expressions of a comma-separated list, or `None` if globs cannot say the same as one of them.
pub fn parse_list(list: &str) -> Option<Vec<Expression>> {
    let list = list.replace("\\,", "\0");
    super::draft::items(&list).map(|text| Expression::parse(&text.replace('\0', ","))).collect()
}

impl Expression {
    fn parse(text: &str) -> Option<Self> {
        let ast = regex_syntax::ast::parse::Parser::new().parse(text.trim_start_matches("(?i)")).ok()?;
        let without_anchors = |atoms: Vec<Atom>| {
            let inner = atoms.strip_prefix(&[Atom::Start]).unwrap_or(&atoms);
            let inner = inner.strip_suffix(&[Atom::End]).unwrap_or(inner);
            let wildcards = inner.iter().filter(|atom| atom.may_be_dot()).count();
            let is_plain = !inner.contains(&Atom::Start) && !inner.contains(&Atom::End);
            (is_plain && wildcards <= MOST_WILDCARDS).then(|| inner.to_vec())
        };
        expand(&ast)?.into_iter().map(without_anchors).collect::<Option<_>>().map(Self)
    }

    /// Whether it spells out the dots of more than `count` names.
    pub fn has_more_names_than(&self, count: usize) -> bool {
        self.0.iter().any(|atoms| atoms.iter().filter(|&atom| *atom == Atom::Character('.')).count() >= count)
    }

    /// The expression matches `N` names that dots join exactly if they match one of these sets of globs.
    pub fn globs<const N: usize>(&self) -> Vec<[String; N]> {
        let ways = self.0.iter().flat_map(|atoms| split(atoms, N)).filter_map(|globs| globs.try_into().ok());
        ways.collect::<IndexSet<_>>().into_iter().collect()
    }
}

impl Atom {
    fn may_be_dot(&self) -> bool {
        matches!(self, Self::Character('.') | Self::Class { is_negated: true, .. } | Self::Any | Self::Star)
    }
}

fn expand(ast: &Ast) -> Option<Vec<Vec<Atom>>> {
    let atom = match ast {
        Ast::Empty(_) => return Some(vec![Vec::new()]),
        Ast::Literal(literal) => character(literal.c)?,
        Ast::Dot(_) => Atom::Any,
        Ast::Assertion(assertion) if assertion.kind == AssertionKind::StartLine => Atom::Start,
        Ast::Assertion(assertion) if assertion.kind == AssertionKind::EndLine => Atom::End,
        Ast::ClassPerl(perl) => class(false, &ClassSetItem::Perl((**perl).clone()))?,
        Ast::ClassBracketed(brackets) => match &brackets.kind {
            ClassSet::Item(item) => class(brackets.negated, item)?,
            ClassSet::BinaryOp(_) => return None,
        },
        Ast::Group(group) if matches!(&group.kind, GroupKind::NonCapturing(flags) if !flags.items.is_empty()) => {
            return None;
        }
        Ast::Group(group) => return expand(&group.ast),
        Ast::Repetition(repetition) => return repeated(repetition),
        Ast::Alternation(choices) => {
            return choices.asts.iter().try_fold(Vec::new(), |mut all, choice| {
                all.extend(expand(choice)?);
                (all.len() <= MOST_ALTERNATIVES).then_some(all)
            });
        }
        Ast::Concat(parts) => return parts.asts.iter().try_fold(vec![Vec::new()], |all, it| join(&all, &expand(it)?)),
        Ast::Assertion(_) | Ast::Flags(_) | Ast::ClassUnicode(_) => return None,
    };
    Some(vec![vec![atom]])
}

fn character(character: char) -> Option<Atom> {
    // Java ignores the case of ASCII letters only, so its `é` does not match the `É` that a glob's would.
    let folds_otherwise = !character.is_ascii() && character.is_lowercase();
    // No name holds a double quote, so quotes were meant for the file's format, which did not take them off.
    (!folds_otherwise && !"\"'".contains(character)).then_some(Atom::Character(character))
}

fn class(is_negated: bool, item: &ClassSetItem) -> Option<Atom> {
    let members: BTreeSet<char> = members(item)?.into_iter().map(|member| member.to_ascii_uppercase()).collect();
    if !is_negated && members.len() == 1 {
        return character(*members.first()?);
    }
    let is_plain = members.iter().all(|&member| member.is_ascii_alphanumeric() || "_$#".contains(member));
    is_plain.then_some(Atom::Class { is_negated, members })
}

/// Java reads `[:alpha:]`, `--` and `~~` otherwise than this parser does, so only the plainest items are taken.
fn members(item: &ClassSetItem) -> Option<Vec<char>> {
    match item {
        ClassSetItem::Literal(literal) => Some(vec![literal.c]),
        ClassSetItem::Range(range) if range.end.c.is_ascii() => Some((range.start.c..=range.end.c).collect()),
        ClassSetItem::Perl(perl) if !perl.negated => match perl.kind {
            ClassPerlKind::Digit => Some(('0'..='9').collect()),
            ClassPerlKind::Word => Some(('0'..='9').chain('A'..='Z').chain(['_']).collect()),
            ClassPerlKind::Space => None,
        },
        ClassSetItem::Union(union) => Some(union.items.iter().map(members).collect::<Option<Vec<_>>>()?.concat()),
        _ => None,
    }
}

fn repeated(repetition: &Repetition) -> Option<Vec<Vec<Atom>>> {
    // In Java a second quantifier makes the first possessive.
    if matches!(*repetition.ast, Ast::Repetition(_)) {
        return None;
    }
    let (least, most) = match repetition.op.kind {
        RepetitionKind::ZeroOrOne => (0, Some(1)),
        RepetitionKind::ZeroOrMore => (0, None),
        RepetitionKind::OneOrMore => (1, None),
        RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, Some(count)),
        RepetitionKind::Range(RepetitionRange::AtLeast(least)) => (least, None),
        RepetitionKind::Range(RepetitionRange::Bounded(least, most)) => (least, Some(most)),
    };
    let once = expand(&repetition.ast).filter(|_| most.unwrap_or(least) as usize <= LONGEST)?;
    let mut run = (0..least).try_fold(vec![Vec::new()], |run, _| join(&run, &once))?;
    let Some(most) = most else {
        return join(&run, &[vec![Atom::Star]]).filter(|_| once == [[Atom::Any]]);
    };
    let mut all = run.clone();
    for _ in least..most {
        run = join(&run, &once).filter(|run| all.len() + run.len() <= MOST_ALTERNATIVES)?;
        all.extend_from_slice(&run);
    }
    Some(all)
}

fn join(starts: &[Vec<Atom>], ends: &[Vec<Atom>]) -> Option<Vec<Vec<Atom>>> {
    if starts.len() * ends.len() > MOST_ALTERNATIVES {
        return None;
    }
    let pairs = starts.iter().flat_map(|start| ends.iter().map(move |end| [&start[..], &end[..]].concat()));
    pairs.map(|atoms| (atoms.len() <= LONGEST).then_some(atoms)).collect()
}

/// Each way to cut `atoms` into the globs of `count` names.
fn split(atoms: &[Atom], count: usize) -> Vec<Vec<String>> {
    if count == 1 {
        return name_glob(atoms).map(|glob| vec![glob]).into_iter().collect();
    }
    let mut ways = Vec::new();
    for (index, atom) in atoms.iter().enumerate().filter(|(_, atom)| atom.may_be_dot()) {
        // A star goes on matching on both sides of the dot.
        let shared = usize::from(*atom == Atom::Star);
        let Some(first) = name_glob(&atoms[..index + shared]) else { continue };
        let rests = split(&atoms[index + 1 - shared..], count - 1);
        ways.extend(rests.into_iter().map(|rest| [vec![first.clone()], rest].concat()));
    }
    ways
}

/// `None` if the atoms match no name.
fn name_glob(atoms: &[Atom]) -> Option<String> {
    let mut atoms = atoms.to_vec();
    atoms.dedup_by(|next, last| *next == Atom::Star && *last == Atom::Star);
    if atoms == [Atom::Any, Atom::Star] || atoms == [Atom::Star, Atom::Any] {
        return Some("*".into());
    }
    let text = |atom: &Atom| match atom {
        Atom::Character('.') | Atom::Start | Atom::End => None,
        Atom::Character(character) => Some(super::globs::escaped(&character.to_uppercase().to_string())),
        Atom::Class { is_negated, members } => {
            let members = String::from_iter(members).replace("0123456789", "0-9");
            let members = members.replace("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "A-Z");
            Some(format!("[{}{members}]", if *is_negated { "!" } else { "" }))
        }
        Atom::Any => Some("?".into()),
        Atom::Star => Some("*".into()),
    };
    atoms.iter().map(text).collect::<Option<String>>().filter(|glob| !glob.is_empty())
}
