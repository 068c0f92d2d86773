//! Which of an input record's headers leave with it.
//!
//! A header can repeat a row's values: Debezium names the other key of a key change in one, and a transform may copy
//! any column into another. What the plugins hide must not leave that way.

use std::collections::HashMap;

use orefine_model::settings::Pattern;
use serde_json::value::RawValue;

use super::column::contains;
use super::envelope::RecordView;
use super::input_table::InputTable;
use super::records::KafkaHeader;

pub const NEW_KEY: &[u8] = b"__debezium.newkey";
pub const OLD_KEY: &[u8] = b"__debezium.oldkey";
/// The beginnings of the names of headers that say only who made a record.
const HARMLESS: [&[u8]; 2] = [b"__debezium.context.", b"orefine.plugin."];
/// A shorter value turns up inside other texts by chance, so it counts only as a word of its own.
const SHORTEST_TELLING_VALUE: usize = 6;

/// The key that a header names as the other side of a key change, encoded. `None` also if it cannot be read.
pub fn other_key<'a>(mut headers: impl Iterator<Item = KafkaHeader<'a>>, table: &InputTable) -> Option<Vec<u8>> {
    let text = headers.find(|(name, _)| [NEW_KEY, OLD_KEY].contains(name))?.1?;
    let mut members: HashMap<String, &RawValue> = serde_json::from_slice(text).ok()?;
    // Kafka Connect's JSON converter can put the schema beside the key.
    if let (Some(_), Some(payload), 2) = (members.get("schema"), members.get("payload"), members.len()) {
        members = serde_json::from_str(payload.get()).ok()?;
    }
    let fields =
        table.columns.key.iter().map(|column| column.encode_header_value(members.get(&column.field.name)?.get()));
    fields.collect::<Option<Vec<_>>>().map(|fields| fields.concat())
}

pub struct HeaderRules<'a> {
    pub table: &'a InputTable,
    pub view: &'a RecordView<'a>,
    pub dropped: &'a [Pattern],
    /// The other key of a key change, as the plugins have rewritten it.
    pub other_key: Option<&'a [u8]>,
}

impl<'a> HeaderRules<'a> {
    /// The header as it may leave.
    pub fn apply(&self, (name, value): KafkaHeader<'a>) -> Option<KafkaHeader<'a>> {
        if self.dropped.iter().any(|pattern| pattern.matches(&String::from_utf8_lossy(name))) {
            return None;
        }
        let usage = &self.table.usage;
        if [NEW_KEY, OLD_KEY].contains(&name) {
            // Under a filter, the other key may be that of a row which is withheld.
            let other_key = if self.table.keeps_key() { value } else { self.other_key };
            return other_key.filter(|_| !usage.is_filtered).map(|key| (name, Some(key)));
        }
        let is_harmless =
            usage.hidden.is_empty() && !usage.hides_user || HARMLESS.iter().any(|it| name.starts_with(it));
        (is_harmless || !self.shows_what_is_hidden(name, value.unwrap_or_default())).then_some((name, value))
    }

    /// Whether the header is named like a hidden column, or holds one of its values or a part of one.
    fn shows_what_is_hidden(&self, name: &[u8], value: &[u8]) -> bool {
        let (table, view) = (self.table, self.view);
        let last_word = name.rsplit(|&byte| byte == b'.').next().unwrap_or(name);
        let shows_column = |&index: &usize| {
            let images = [view.before, view.after].into_iter().flatten().filter(|_| index < table.columns.row.len());
            let in_row = images.map(|image| table.column(index).text(image.get(index)));
            let in_key = table.key_places[index].map(|place| table.columns.key[place].text(view.key.get(place)));
            last_word.eq_ignore_ascii_case(table.column(index).field.name.as_bytes())
                || in_row.chain(in_key).flatten().any(|hidden| overlap(value, &hidden))
        };
        table.usage.hidden.iter().any(shows_column)
            || view.user().is_some_and(|user| table.usage.hides_user && overlap(value, user.as_bytes()))
    }
}

fn overlap(header: &[u8], hidden: &[u8]) -> bool {
    let hidden = hidden.trim_ascii();
    let (short, long) = if header.len() < hidden.len() { (header, hidden) } else { (hidden, header) };
    let is_boundary = |byte: Option<&u8>| byte.is_none_or(|byte| !byte.is_ascii_alphanumeric() && *byte != b'-');
    let is_word = |start: usize| is_boundary(long[..start].last()) && is_boundary(long.get(start + short.len()));
    match short.len() {
        0 => false,
        SHORTEST_TELLING_VALUE.. => contains(long, short),
        _ => memchr::memmem::find_iter(long, short).any(is_word),
    }
}
