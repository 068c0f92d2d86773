//! `scrub`: the same text, with what `find` names replaced. The text never grows, so it still fits its column.

mod find;
mod fold;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::io::{Read, Write};
use std::ops::Range;

use orefine_sdk::{Result, bail};
use regex_lite::Regex;

use self::fold::Folded;

/// How much of a stream is searched at a time.
const CHUNK: usize = 128 << 10;
/// How much text a search sees on either side of a chunk. No built-in finder needs as much.
const CONTEXT: usize = 4096;

/// Calls its second argument for each find.
type Search = fn(&str, &mut dyn FnMut(Range<usize>));

enum Finder {
    BuiltIn(Search, &'static str),
    Pattern(Regex),
}

pub struct Scrubber(Vec<Finder>);

impl Scrubber {
    pub fn new(names: &[String]) -> Result<Self> {
        const KINDS: &str = "email, card, iban, phone, or a regular expression";
        if names.is_empty() {
            bail!("`find` must list what to replace: {KINDS}");
        }
        let finder = |(name, number): (&String, usize)| {
            Ok(match name.as_str() {
                "email" => Finder::BuiltIn(find::emails, "[email]"),
                "card" => Finder::BuiltIn(find::cards, "[card]"),
                "iban" => Finder::BuiltIn(find::ibans, "[iban]"),
                "phone" => Finder::BuiltIn(find::phones, "[phone]"),
                // A misspelt kind would be a pattern that finds nothing.
                word if word.chars().all(|it| it.is_alphabetic() || it == '_') => {
                    bail!("entry {number} of `find` is not {KINDS}; to find one word, write it as \"(word)\"")
                }
                pattern => match Regex::new(pattern) {
                    Ok(regex) => Finder::Pattern(regex),
                    Err(error) => bail!("entry {number} of `find` is no regular expression: {error}"),
                },
            })
        };
        names.iter().zip(1..).map(finder).collect::<Result<_>>().map(Self)
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let finds = self.finds(text);
        if finds.is_empty() { text.into() } else { replaced(text, 0..text.len(), &finds).into() }
    }

    pub fn stream(&self, mut input: impl Read, output: &mut impl Write) -> Result<()> {
        // `written` bytes at the buffer's start are there only as context.
        let (mut buffer, mut written) = (Vec::new(), 0);
        loop {
            // A find that fills the buffer doubles it, so that the cost stays linear.
            let wanted = CHUNK.max(buffer.len());
            let is_last = input.by_ref().take(wanted as u64).read_to_end(&mut buffer)? < wanted;
            let text = match std::str::from_utf8(&buffer) {
                Ok(text) => text,
                Err(cut) if cut.error_len().is_none() && !is_last => std::str::from_utf8(&buffer[..cut.valid_up_to()])?,
                Err(_) => bail!("the text is not UTF-8"),
            };
            let finds = self.finds(text);
            let mut end = if is_last { text.len() } else { text.floor_char_boundary(text.len() - CONTEXT) };
            if let Some((find, _)) = finds.iter().find(|(find, _)| find.start < end && end < find.end) {
                end = find.start.max(written);
            }
            output.write_all(replaced(text, written..end, &finds).as_bytes())?;
            if is_last {
                return Ok(());
            }
            let context = text.floor_char_boundary(end.saturating_sub(CONTEXT));
            buffer.drain(..context);
            written = end - context;
        }
    }

    /// In order, each with its marker. Those that overlap are joined.
    fn finds(&self, text: &str) -> Vec<(Range<usize>, &'static str)> {
        let (mut finds, folded) = (Vec::new(), Folded::of(text));
        for finder in &self.0 {
            match (finder, &folded) {
                (Finder::BuiltIn(search, marker), None) => search(text, &mut |find| finds.push((find, *marker))),
                (Finder::BuiltIn(search, marker), Some(folded)) => {
                    search(&folded.text, &mut |find| finds.push((folded.in_original(find), *marker)));
                }
                (Finder::Pattern(regex), _) => {
                    finds.extend(regex.find_iter(text).filter(|find| !find.is_empty()).map(|it| (it.range(), "***")));
                }
            }
        }
        finds.sort_by_key(|(find, _)| (find.start, std::cmp::Reverse(find.end)));
        finds.dedup_by(|(next, _), (find, _)| {
            let overlaps = next.start < find.end;
            if overlaps {
                find.end = find.end.max(next.end);
            }
            overlaps
        });
        finds
    }
}

/// A part of `text`, with a marker for each find, or with stars where the marker would be longer.
fn replaced(text: &str, part: Range<usize>, finds: &[(Range<usize>, &str)]) -> String {
    let (mut output, mut next) = (String::with_capacity(part.len()), part.start);
    for (find, marker) in finds.iter().filter(|(find, _)| part.start < find.end && find.start < part.end) {
        output.push_str(&text[next..find.start.max(next)]);
        let length = text[find.clone()].chars().take(marker.len()).count();
        output.push_str(if length == marker.len() { marker } else { &"*******"[..length] });
        next = find.end.min(part.end);
    }
    output + &text[next..part.end]
}
