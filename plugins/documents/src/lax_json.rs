//! Turns the lax JSON that Oracle's `IS JSON` accepts into strict JSON, as a stream.
//!
//! Strict JSON passes byte for byte. What is not JSON in either sense passes too, for the parser to refuse.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

/// A reader of strict JSON.
pub struct StrictJson<R> {
    input: R,
    rewriter: Rewriter,
}

impl<R: BufRead> StrictJson<R> {
    pub fn new(input: R) -> Self {
        Self { input, rewriter: Rewriter::default() }
    }
}

impl<R: BufRead> Read for StrictJson<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rewriter.output.is_empty() {
            let input = self.input.fill_buf()?;
            if input.is_empty() {
                self.rewriter.finish()?;
                break;
            }
            let length = input.len().min(buffer.len().max(1));
            input[..length].iter().for_each(|&byte| self.rewriter.take(byte));
            self.input.consume(length);
        }
        self.rewriter.output.read(buffer)
    }
}

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    BetweenTokens,
    /// In a number, a literal or a name without quotes.
    Word,
    /// In a string, which this quote ends.
    Text(u8),
    Escape(u8),
    AfterSlash,
    Comment,
    AfterStarInComment,
}

/// A token whose meaning depends on the next one.
#[derive(Default)]
enum Pending {
    #[default]
    Nothing,
    Comma,
    Word(String),
}

#[derive(Default)]
struct Rewriter {
    place: Place,
    word: Vec<u8>,
    pending: Pending,
    /// The blanks after the pending token.
    blanks: Vec<u8>,
    output: VecDeque<u8>,
}

impl Rewriter {
    fn take(&mut self, byte: u8) {
        self.place = match (self.place, byte) {
            (Place::Text(quote), b'\\') => Place::Escape(quote),
            (Place::Text(quote), _) if byte == quote => {
                self.output.push_back(b'"');
                Place::BetweenTokens
            }
            (Place::Escape(quote), b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' | b'u') => {
                self.output.extend([b'\\', byte]);
                Place::Text(quote)
            }
            // As in JavaScript, any other escaped character stands for itself.
            (Place::Text(quote) | Place::Escape(quote), _) => {
                match byte {
                    b'"' | ..b' ' => self.output.extend(format!("\\u{byte:04x}").bytes()),
                    _ => self.output.push_back(byte),
                }
                Place::Text(quote)
            }
            (Place::AfterSlash, b'*') => Place::Comment,
            (Place::AfterSlash, _) => {
                self.output.extend([b'/', byte]);
                Place::BetweenTokens
            }
            (Place::Comment | Place::AfterStarInComment, b'*') => Place::AfterStarInComment,
            (Place::AfterStarInComment, b'/') => self.take_outside_text(b' '),
            (Place::Comment | Place::AfterStarInComment, _) => Place::Comment,
            (Place::BetweenTokens | Place::Word, _) => self.take_outside_text(byte),
        };
    }

    fn take_outside_text(&mut self, byte: u8) -> Place {
        if !matches!(byte, 0..=b' ' | 0x7f | b'/' | b'"' | b'\'' | b',' | b':' | b'[' | b']' | b'{' | b'}') {
            self.word.push(byte);
            return Place::Word;
        }
        self.end_word();
        match byte {
            b'\t' | b'\n' | b'\r' => self.blanks.push(byte),
            ..=b' ' | 0x7f => self.blanks.push(b' '),
            b'/' => return Place::AfterSlash,
            b'"' | b'\'' => {
                self.settle(byte);
                self.output.push_back(b'"');
                return Place::Text(byte);
            }
            b',' => {
                self.settle(byte);
                self.pending = Pending::Comma;
            }
            _ => {
                self.settle(byte);
                self.output.push_back(byte);
            }
        }
        Place::BetweenTokens
    }

    fn end_word(&mut self) {
        // The blanks of Unicode have been taken for letters so far.
        let word = String::from_utf8_lossy(&self.word).trim().to_owned();
        self.word.clear();
        if let Some(first) = word.bytes().next() {
            self.settle(first);
            self.pending = Pending::Word(word);
        }
    }

    /// Writes the pending token, now that the next one is known to start with `next`.
    fn settle(&mut self, next: u8) {
        match std::mem::take(&mut self.pending) {
            Pending::Comma if !matches!(next, b']' | b'}') => self.output.push_back(b','),
            Pending::Nothing | Pending::Comma => {}
            Pending::Word(name) if next == b':' => self.output.extend(format!("\"{name}\"").bytes()),
            Pending::Word(word) => self.output.extend(strict_value(&word).unwrap_or(word).bytes()),
        }
        self.output.extend(self.blanks.drain(..));
    }

    fn finish(&mut self) -> io::Result<()> {
        if matches!(self.place, Place::AfterSlash | Place::Comment | Place::AfterStarInComment) {
            return Err(io::Error::other("it ends inside a comment"));
        }
        self.end_word();
        self.settle(b' ');
        Ok(())
    }
}

/// A literal in any case of letters, or a number such as `+007`, `.5` or `5.`, in its strict form.
fn strict_value(word: &str) -> Option<String> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    if unsigned.starts_with(|first: char| first.is_ascii_alphabetic()) {
        let is_float = ["nan", "inf", "infinity"].iter().any(|name| unsigned.eq_ignore_ascii_case(name));
        // Strict JSON has no such numbers. As strings they still fill a float field.
        return Some(if is_float { format!("\"{word}\"") } else { word.to_ascii_lowercase() });
    }
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
    if digits.peek().is_none() || !digits.all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let sign = if word.starts_with('-') { "-" } else { "" };
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let point = if fraction.is_empty() { "" } else { "." };
    Some([sign, whole, point, fraction, exponent].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The input comes a byte at a time, so every token spans reads.
    fn strict(lax: &str) -> String {
        io::read_to_string(StrictJson::new(io::BufReader::with_capacity(1, lax.as_bytes()))).unwrap()
    }

    #[test]
    fn strict_json_is_not_changed() {
        let json = "{\"a\" : [-0, 0.50, 1E+5 ,true],\r\n\t\"it's /* é */\": \"\\\"\\\\\\u00e9, ]\", \"n\": null }\n";
        assert_eq!(strict(json), json);
    }

    #[test]
    fn each_lax_form_becomes_the_strict_one() {
        for (lax, expected) in [
            ("{a:1, $b_2 :[1,2, ],}", r#"{"a":1, "$b_2" :[1,2 ]}"#),
            (r#"{'a':'it\'s "x"'}"#, r#"{"a":"it's \u0022x\u0022"}"#),
            ("[TRUE,False,nULL,-Inf]", r#"[true,false,null,"-Inf"]"#),
            ("[+1,007,-.5,5.,00.10e3]", "[1,7,-0.5,5,0.10e3]"),
            ("\"a\tb\"", r#""a\u0009b""#),
            ("{\u{a0}a\u{2003}:\u{c}1,/* no * more **/}", r#"{"a": 1 }"#),
            ("{true:1, 7:2}", r#"{"true":1, "7":2}"#),
        ] {
            assert_eq!(strict(lax), expected);
        }
    }
}
