//! Finds e-mail addresses, card numbers, IBANs and phone numbers. Each search looks only a short way around a place.

use std::ops::Range;

type Found<'a> = &'a mut dyn FnMut(Range<usize>);

/// No part of an address is longer.
const LONGEST_PART: usize = 256;

pub fn emails(text: &str, found: Found<'_>) {
    let is_local = |it: &char| it.is_alphanumeric() || "._%+-'&#$!~^".contains(*it);
    let is_domain = |it: &char| it.is_alphanumeric() || ".-_".contains(*it);
    for (at, _) in text.match_indices('@') {
        let local: usize = text[..at].chars().rev().take(LONGEST_PART).take_while(is_local).map(char::len_utf8).sum();
        let length: usize = text[at + 1..].chars().take(LONGEST_PART).take_while(is_domain).map(char::len_utf8).sum();
        let local = text[at - local..at].trim_start_matches(['\'', '.']);
        let domain = text[at + 1..at + 1 + length].trim_end_matches(['.', '-', '_']);
        if !local.is_empty() && domain.contains('.') {
            found(at - local.len()..at + 1 + domain.len());
        }
    }
}

/// 13 to 19 digits that pass Luhn's check, in groups or not, and with no other digit touching them.
pub fn cards(text: &str, found: Found<'_>) {
    let bytes = text.as_bytes();
    for start in word_starts(bytes, u8::is_ascii_digit) {
        // The sums with the digits at even places doubled, and with those at odd places.
        let mut sums = [0; 2];
        for (count, (digit, end)) in grouped(text, start, u8::is_ascii_digit).take(19).enumerate() {
            let digit = u32::from(digit - b'0');
            sums[count % 2] += digit * 2 % 10 + digit / 5;
            sums[1 - count % 2] += digit;
            if count >= 12 && sums[1 - count % 2] % 10 == 0 && !bytes.get(end).is_some_and(u8::is_ascii_digit) {
                found(start..end);
            }
        }
    }
}

/// Two letters, two check digits and 11 to 30 more characters that pass the check of ISO 13616, in any case.
pub fn ibans(text: &str, found: Found<'_>) {
    let bytes = text.as_bytes();
    let append = |rest: u32, byte: u8| {
        let value = char::from(byte).to_digit(36).unwrap_or(0);
        (rest * if value < 10 { 10 } else { 100 } + value) % 97
    };
    for (start, head) in bytes.windows(4).enumerate() {
        if !head[2..].iter().all(u8::is_ascii_digit) || !head[..2].iter().all(u8::is_ascii_alphabetic) {
            continue;
        }
        let mut rest = 0;
        for (count, (byte, end)) in grouped(text, start, u8::is_ascii_alphanumeric).take(34).enumerate().skip(4) {
            rest = append(rest, byte);
            let is_at_end = count >= 14 && !bytes.get(end).is_some_and(u8::is_ascii_alphanumeric);
            if is_at_end && head.iter().copied().fold(rest, append) == 1 {
                found(start..end);
            }
        }
    }
}

/// 7 to 15 digits with a `+` or in groups, or 9 to 15 in one. Dates and amounts with a decimal point are left alone.
pub fn phones(text: &str, found: Found<'_>) {
    let bytes = text.as_bytes();
    let mut resume = 0;
    for first in word_starts(bytes, u8::is_ascii_digit) {
        if first < resume {
            continue;
        }
        if let Some(length) = date_length(&bytes[first..]) {
            resume = first + length;
            continue;
        }
        let start = first - bytes[..first].iter().rev().take(2).take_while(|it| b"+(".contains(it)).count();
        let (mut place, mut digits, mut longest) = (first, 0, None);
        loop {
            let group = bytes[place..].iter().take(16).take_while(|it| it.is_ascii_digit()).count();
            (place, digits) = (place + group, digits + group);
            if group == 0 || digits > 15 {
                break;
            }
            let mut marks = bytes[start..place].iter().filter(|it| !it.is_ascii_digit());
            let is_phone = match (marks.next(), marks.next()) {
                (None, _) => digits >= 9,
                (Some(b'.'), None) => false,
                _ => digits >= 7,
            };
            longest = is_phone.then_some(place).or(longest);
            place += bytes[place..].iter().take(3).take_while(|it| b" -./()".contains(it)).count();
        }
        // The search goes on from each later group, since two numbers can follow one another.
        if let Some(end) = longest {
            found(start..end);
        }
    }
}

/// The length of a date such as 2030-01-31 or 31.01.2030 at the start of `bytes`.
fn date_length(bytes: &[u8]) -> Option<usize> {
    let fits = |shape: &&[u8; 10]| {
        let is_like = |(byte, wanted): (&u8, &u8)| match wanted {
            b'-' => b"-./".contains(byte),
            highest => (b'0'..=*highest).contains(byte),
        };
        bytes.len() >= shape.len() && bytes.iter().zip(*shape).all(is_like)
    };
    let goes_on = matches!(bytes.get(10..), Some([b'0'..=b'9', ..] | [b'-' | b'.', b'0'..=b'9', ..]));
    [b"2999-19-39", b"39-39-2999"].into_iter().find(fits).filter(|_| !goes_on).map(|shape| shape.len())
}

fn word_starts(bytes: &[u8], is_of_word: impl Fn(&u8) -> bool) -> impl Iterator<Item = usize> {
    (0..bytes.len()).filter(move |&place| is_of_word(&bytes[place]) && (place == 0 || !is_of_word(&bytes[place - 1])))
}

/// The characters from `start` on, each with its end, for as long as at most one separator lies between two.
fn grouped(text: &str, start: usize, is_wanted: fn(&u8) -> bool) -> impl Iterator<Item = (u8, usize)> {
    let mut place = start;
    std::iter::from_fn(move || {
        let rest = &text[place..];
        let rest = rest.strip_prefix([' ', '-', '.']).unwrap_or(rest);
        let byte = rest.bytes().next().filter(is_wanted)?;
        place = text.len() - rest.len() + 1;
        Some((byte, place))
    })
}
