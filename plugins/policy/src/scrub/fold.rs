//! Text as the built-in finders see it: word processors' blanks and dashes, other scripts' digits and JSON's escapes
//! are put in their plain forms.

use std::ops::Range;

pub struct Folded {
    pub text: String,
    /// The end of each character that was replaced: here, and in the original.
    ends: Vec<(usize, usize)>,
}

impl Folded {
    /// `None` if the text is plain already.
    pub fn of(original: &str) -> Option<Self> {
        if original.is_ascii() && !original.contains("\\u") {
            return None;
        }
        let (mut folded, mut copied) = (Self { text: String::new(), ends: Vec::new() }, 0);
        for (start, found) in original.match_indices(|it: char| it == '\\' || !it.is_ascii()) {
            let (character, length) = match unescaped(&original[start..]) {
                Some(character) => (plain(character).unwrap_or(character), 6),
                None => match found.chars().find_map(plain) {
                    Some(character) => (character, found.len()),
                    None => continue,
                },
            };
            folded.text.push_str(&original[copied..start]);
            folded.text.push(character);
            copied = start + length;
            folded.ends.push((folded.text.len(), copied));
        }
        if folded.ends.is_empty() {
            return None;
        }
        folded.text.push_str(&original[copied..]);
        Some(folded)
    }

    pub fn in_original(&self, range: Range<usize>) -> Range<usize> {
        let place = |place: usize| match self.ends[..self.ends.partition_point(|&(end, _)| end <= place)].last() {
            Some(&(here, there)) => there + (place - here),
            None => place,
        };
        place(range.start)..place(range.end)
    }
}

/// The character that a `\uXXXX` at the start of `text` stands for.
fn unescaped(text: &str) -> Option<char> {
    let digits = text.strip_prefix("\\u")?.get(..4).filter(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit()))?;
    char::from_u32(u32::from_str_radix(digits, 16).ok()?)
}

fn plain(character: char) -> Option<char> {
    let shifted = |from: char, to: char| char::from_u32(character as u32 - from as u32 + to as u32);
    match character {
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => Some(' '),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        // The full-width forms of ASCII, and then the Arabic, Persian and Devanagari digits.
        '\u{ff01}'..='\u{ff5e}' => shifted('\u{ff01}', '!'),
        '\u{660}'..='\u{669}' => shifted('\u{660}', '0'),
        '\u{6f0}'..='\u{6f9}' => shifted('\u{6f0}', '0'),
        '\u{966}'..='\u{96f}' => shifted('\u{966}', '0'),
        _ => None,
    }
}
