//! A transform that renames topics by a regular expression, as a template for `sink.topic`.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

use super::globs::{self, TableGlob};

/// A short and a long name that stand for all those of a glob. No expression spells their characters.
const ANY_OWNER: [&str; 2] = ["\u{1}", "\u{1}\u{2}\u{3}"];
const ANY_TABLE: [&str; 2] = ["\u{4}", "\u{4}\u{5}\u{6}"];

/// The template that gives each of `tables` the topic that the transform makes of the one from `template`.
pub fn routed(template: &str, name: &str, tables: &[TableGlob], (regex, replacement): (&str, &str)) -> Option<String> {
    let knows_all = tables.iter().all(TableGlob::is_literal);
    let is_certain = knows_all || treats_names_alike(regex);
    if !is_certain || regex.is_empty() || name.contains("${") || template.contains("{database}") {
        return None;
    }
    let regex = Regex::builder().syntax(syntax::Config::new().unicode(false).utf8(false)).build(regex).ok()?;
    let fill = |template: &str, (owner, table): &(String, String)| {
        template.replace("{name}", name).replace("{schema}", owner).replace("{table}", table)
    };
    let samples: Vec<_> = tables.iter().flat_map(samples).collect();
    // A topic that the expression does not match keeps its name. But it may match others than the samples.
    let topics = samples.iter().map(|sample| match fill(template, sample) {
        topic if regex.is_match(&topic) => replace(&regex, &topic, replacement),
        topic => knows_all.then_some(topic),
    });
    let topics = topics.collect::<Option<Vec<_>>>()?;

    let (owner, table) = samples.first()?;
    let (before, after) = topics[0].rsplit_once(table.as_str())?;
    let candidates = [before.replace(owner.as_str(), "{schema}"), before.to_owned()];
    candidates.into_iter().map(|before| format!("{before}{{table}}{after}")).find(|candidate| {
        let is_legal = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        fill(candidate, &Default::default()).chars().all(is_legal)
            && samples.iter().zip(&topics).all(|(sample, topic)| fill(candidate, sample) == *topic)
    })
}

/// Whether the expression is fixed text and then only whole names, so that all names fare as the samples do.
fn treats_names_alike(regex: &str) -> bool {
    let shape = r"^\^?(?:[A-Za-z0-9_.()-]|\\\.)*(?:(?:\.|\[\^\\?\.\])[*+]\)*(?:\\\.\(*)?)+\$?$";
    Regex::new(shape).expect("it is valid").is_match(regex)
}

/// Names as they stand in a topic's.
fn samples(glob: &TableGlob) -> Vec<(String, String)> {
    let names = |glob: &str, any: [&str; 2]| match globs::is_literal(glob) {
        true => vec![glob.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "_")],
        false => any.map(str::to_owned).to_vec(),
    };
    let tables = names(&glob.table, ANY_TABLE);
    let with_each_table = |owner: String| tables.iter().map(move |table| (owner.clone(), table.clone()));
    names(&glob.owner, ANY_OWNER).into_iter().flat_map(with_each_table).collect()
}

/// `None` unless the expression matches the whole topic.
fn replace(regex: &Regex, topic: &str, replacement: &str) -> Option<String> {
    let mut groups = regex.create_captures();
    regex.captures(topic, &mut groups);
    let found = groups.get_match()?;
    let mut pieces = replacement.split('$');
    let mut routed = pieces.next().filter(|_| found.len() == topic.len())?.to_owned();
    for piece in pieces {
        let (number, rest) = piece.split_at_checked(1)?;
        routed.extend([topic.get(groups.get_group(number.parse().ok()?)?.range())?, rest]);
    }
    Some(routed)
}
