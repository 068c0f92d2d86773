//! Exact decimals as text. Numbers never pass through a float.
//!
//! The *plain* form has an optional `-`, no exponent, no leading zero but a lone one before the
//! point, no trailing zero after it, and no `-0`: `0`, `-0.5`, `1200`, `731.25`.

/// Oracle's numbers lie between 1E-130 and 1E126 and have 40 digits, so all fit in this many places.
const MOST_PLACES: i64 = 200;

#[inline]
pub fn is_plain(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if whole == 0 || (whole > 1 && unsigned[0] == b'0') || whole as i64 > MOST_PLACES {
        return false;
    }
    match &unsigned[whole..] {
        [] => text != "-0",
        [b'.', fraction @ ..] => {
            fraction.last().is_some_and(|&last| last != b'0')
                && fraction.len() as i64 <= MOST_PLACES
                && fraction.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    }
}

/// Appends the plain form of a decimal such as `-.50` or `1.0E+125`. Returns `None`, and appends
/// nothing, if the text is no number or is far outside Oracle's range.
pub fn push_plain(text: &str, out: &mut String) -> Option<()> {
    if is_plain(text) {
        out.push_str(text);
        return Some(());
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, i64::from(exponent.parse::<i32>().ok()?)),
        None => (unsigned, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let from_first = all.trim_start_matches('0');
    let digits = from_first.trim_end_matches('0');
    if digits.is_empty() {
        out.push('0');
        return Some(());
    }
    let point = whole.len() as i64 - (all.len() - from_first.len()) as i64 + exponent;
    if point > MOST_PLACES || digits.len() as i64 - point > MOST_PLACES {
        return None;
    }
    if text.starts_with('-') {
        out.push('-');
    }
    push_digits(digits, point, out);
    Some(())
}

/// Appends `0.digits × 10^point`, where `digits` neither starts nor ends with a zero.
pub fn push_digits(digits: &str, point: i64, out: &mut String) {
    let zeros = |count: i64| std::iter::repeat_n('0', count as usize);
    let count = digits.len() as i64;
    if point <= 0 {
        out.push_str("0.");
        out.extend(zeros(-point));
        out.push_str(digits);
    } else if point >= count {
        out.push_str(digits);
        out.extend(zeros(point - count));
    } else {
        let (whole, fraction) = digits.split_at(point as usize);
        out.push_str(whole);
        out.push('.');
        out.push_str(fraction);
    }
}

pub fn to_plain(text: &str) -> Option<String> {
    let mut plain = String::new();
    push_plain(text, &mut plain).map(|()| plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_has_one_plain_form() {
        for (text, plain) in [
            ("-.50", "-0.5"),
            ("+007", "7"),
            ("-0.0", "0"),
            ("1200", "1200"),
            ("1.25E+3", "1250"),
            ("125e-5", "0.00125"),
            ("12.5e-1", "1.25"),
            ("3.", "3"),
        ] {
            assert_eq!(to_plain(text).as_deref(), Some(plain), "{text}");
            assert!(is_plain(plain));
        }
    }

    #[test]
    fn what_is_no_number_is_refused() {
        for text in ["", "-", ".", "1,5", "1e", "e5", "1.2.3", "--1", "1e999999999", "1e-999", "NaN"] {
            assert_eq!(to_plain(text), None, "{text}");
        }
    }
}
