//! Oracle's NUMBER: an exponent byte and up to twenty digits in base 100.

/// The stored bytes of a plain decimal such as `-12.5`.
pub fn encode(decimal: &str) -> Vec<u8> {
    let negative = decimal.starts_with('-');
    let unsigned = decimal.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let padded = format!("{}{whole}{fraction}{}", "0".repeat(whole.len() % 2), "0".repeat(fraction.len() % 2));
    let pairs: Vec<u8> = padded.as_bytes().chunks(2).map(|pair| (pair[0] - b'0') * 10 + (pair[1] - b'0')).collect();
    let Some(first) = pairs.iter().position(|&pair| pair != 0) else { return vec![0x80] };
    let last = pairs.iter().rposition(|&pair| pair != 0).unwrap_or(first);
    let exponent = whole.len().div_ceil(2) as i32 - 1 - first as i32;
    let digits = pairs[first..=last].iter();
    if negative {
        let closing = (digits.len() < 20).then_some(102);
        [(62 - exponent) as u8].into_iter().chain(digits.map(|digit| 101 - digit)).chain(closing).collect()
    } else {
        [(193 + exponent) as u8].into_iter().chain(digits.map(|digit| digit + 1)).collect()
    }
}

/// The plain decimal that `stored` holds.
pub fn decode(stored: &[u8]) -> String {
    let [head, tail @ ..] = stored else { return "0".into() };
    let negative = *head < 0x80;
    let exponent = if negative { 62 - i32::from(*head) } else { i32::from(*head) - 193 };
    let digits: String = (tail.iter().filter(|&&byte| !(negative && byte == 102)))
        .map(|byte| format!("{:02}", if negative { 101 - byte } else { byte - 1 }))
        .collect();
    plain(negative, &digits, (exponent + 1) * 2)
}

/// The plain decimal with these digits, `point` of which stand before the decimal point.
pub fn plain(negative: bool, digits: &str, point: i32) -> String {
    let leading = "0".repeat((-point).max(0) as usize);
    let point = point.max(0) as usize;
    let all = format!("{leading}{digits:0<point$}");
    let (whole, fraction) = (all[..point].trim_start_matches('0'), all[point..].trim_end_matches('0'));
    let sign = if negative { "-" } else { "" };
    match (whole, fraction) {
        ("", "") => "0".into(),
        (whole, "") => format!("{sign}{whole}"),
        (whole, fraction) => format!("{sign}{whole:0>1}.{fraction}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_the_bytes_that_dump_shows() {
        let dumps: [(&str, &[u8]); 6] = [
            ("0", &[128]),
            ("1", &[193, 2]),
            ("1200", &[194, 13]),
            ("123.45", &[194, 2, 24, 46]),
            ("0.01", &[192, 2]),
            ("-123.45", &[61, 100, 78, 56, 102]),
        ];
        for (decimal, stored) in dumps {
            assert_eq!(encode(decimal), stored, "{decimal}");
            assert_eq!(decode(stored), decimal);
        }
    }
}
