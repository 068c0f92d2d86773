//! Reads a log's thread and sequence from its file name.

use serde::{Deserialize, Serialize};

/// Oracle's default `LOG_ARCHIVE_FORMAT`, as is and in `$ORACLE_HOME/dbs`; a common variant; and the recovery area's.
pub const USUAL_FORMATS: [&str; 4] = ["%t_%s_%r.dbf", "arch%t_%s_%r.dbf", "%t_%s_%r.arc", "o1_mf_%t_%s_*_.arc"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogId {
    pub thread: u16,
    pub sequence: u32,
}

/// A `LOG_ARCHIVE_FORMAT`, in which `*` also stands for any text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct LogFormat {
    text: String,
    parts: Vec<FormatPart>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum FormatPart {
    Literal(u8),
    Thread,
    Sequence,
    /// The resetlogs, activation or database id.
    OtherId,
    AnyText,
}

impl LogFormat {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut bytes = text.bytes();
        while let Some(byte) = bytes.next() {
            parts.push(match byte {
                b'*' => FormatPart::AnyText,
                b'%' => match bytes.next().map(|letter| letter.to_ascii_lowercase()) {
                    Some(b't') => FormatPart::Thread,
                    Some(b's') => FormatPart::Sequence,
                    Some(b'r' | b'a' | b'd') => FormatPart::OtherId,
                    _ => return Err("only %t, %s, %r, %a and %d may follow a %".into()),
                },
                _ => FormatPart::Literal(byte),
            });
        }
        let count = |wanted| parts.iter().filter(|&&part| part == wanted).count();
        if count(FormatPart::Thread) != 1 || count(FormatPart::Sequence) != 1 || count(FormatPart::AnyText) > 1 {
            return Err("a format holds %t once, %s once, and * at most once".into());
        }
        let is_variable = |part: &FormatPart| !matches!(part, FormatPart::Literal(_));
        if parts.windows(2).any(|pair| pair.iter().all(is_variable)) {
            return Err("two variables need some text between them".into());
        }
        Ok(Self { text: text.to_owned(), parts })
    }
}

impl TryFrom<String> for LogFormat {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl From<LogFormat> for String {
    fn from(format: LogFormat) -> Self {
        format.text
    }
}

/// The thread and sequence in a file name. `None` if it fits no format, or could lead out of a folder, as `../x` does.
pub fn identify(formats: &[LogFormat], name: &str) -> Option<LogId> {
    let is_plain = name.len() <= 255
        && !name.starts_with('.')
        && !name.contains(|character: char| character.is_control() || "/\\:".contains(character));
    is_plain.then(|| formats.iter().find_map(|format| match_parts(&format.parts, name.as_bytes())))?
}

fn match_parts(parts: &[FormatPart], name: &[u8]) -> Option<LogId> {
    let Some((&part, rest)) = parts.split_first() else {
        return name.is_empty().then(LogId::default);
    };
    let run_of = |fits: fn(&u8) -> bool| name.iter().take_while(|byte| fits(byte)).count();
    let lengths = match part {
        FormatPart::Literal(byte) => return match_parts(rest, name.strip_prefix(&[byte])?),
        FormatPart::AnyText => 0..=name.len(),
        FormatPart::OtherId => 1..=run_of(u8::is_ascii_hexdigit),
        FormatPart::Thread | FormatPart::Sequence => 1..=run_of(u8::is_ascii_digit),
    };
    lengths.into_iter().find_map(|length| {
        let id = match_parts(rest, &name[length..])?;
        let digits = || String::from_utf8_lossy(&name[..length]);
        Some(match part {
            FormatPart::Thread => LogId { thread: digits().parse().ok()?, ..id },
            FormatPart::Sequence => LogId { sequence: digits().parse().ok()?, ..id },
            _ => id,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_names_give_thread_and_sequence() {
        let formats = USUAL_FORMATS.map(|text| LogFormat::parse(text).unwrap());
        for name in ["2_417_1180000000.dbf", "arch2_417_1180000000.dbf", "o1_mf_2_417_m4_k9x2c_.arc"] {
            assert_eq!(identify(&formats, name), Some(LogId { thread: 2, sequence: 417 }), "{name}");
        }
        for name in ["system01.dbf", "2_417_1.dbf.gz", "70000_1_1.dbf", "o1_mf_2_417_/../../x_.arc", ""] {
            assert_eq!(identify(&formats, name), None, "{name}");
        }
    }

    #[test]
    fn padded_numbers_read_in_any_order() {
        let formats = [LogFormat::parse("ARC%S_%R.%T").unwrap()];
        assert_eq!(identify(&formats, "ARC0000000031_1180000000.0002"), Some(LogId { thread: 2, sequence: 31 }));
    }

    #[test]
    fn a_format_that_could_be_read_two_ways_is_refused() {
        for text in ["%t%s.arc", "*%t_%s", "%s_%r.arc", "%t_%s_%s", "%t_%s_%x", "%t_%s_%"] {
            assert!(LogFormat::parse(text).is_err(), "{text}");
        }
    }
}
