//! NUMBER, the binary floats and ROWID.

use orefine_model::number::push_digits;

use super::RawError;

const NOT_A_NUMBER: RawError = "the bytes are not a NUMBER";
const MOST_PAIRS: usize = 20;
/// Ends a negative number of fewer than twenty digit pairs, so that the bytes sort.
const NEGATIVE_END: u8 = 0x66;

/// Appends the plain form of an exponent byte and base-100 digits.
pub fn push_decimal(bytes: &[u8], out: &mut String) -> Result<(), RawError> {
    let (negative, exponent, pairs) = match bytes {
        [0x80] => {
            out.push('0');
            return Ok(());
        }
        [0x00] | [0xff, 0x65] => return Err("the NUMBER is infinite, which no decimal can hold"),
        [first @ 0x80..=0xff, pairs @ ..] => (false, i64::from(*first) - 193, pairs),
        [first, pairs @ .., NEGATIVE_END] => (true, 62 - i64::from(*first), pairs),
        [first, pairs @ ..] if pairs.len() == MOST_PAIRS => (true, 62 - i64::from(*first), pairs),
        _ => return Err(NOT_A_NUMBER),
    };
    if pairs.is_empty() || pairs.len() > MOST_PAIRS {
        return Err(NOT_A_NUMBER);
    }
    let mut digits = [0; 2 * MOST_PAIRS];
    for (index, &byte) in pairs.iter().enumerate() {
        let pair = if negative { 101u8.wrapping_sub(byte) } else { byte.wrapping_sub(1) };
        if pair > 99 || (pair == 0 && (index == 0 || index + 1 == pairs.len())) {
            return Err(NOT_A_NUMBER);
        }
        digits[2 * index] = b'0' + pair / 10;
        digits[2 * index + 1] = b'0' + pair % 10;
    }
    let all = str::from_utf8(&digits[..2 * pairs.len()]).map_err(|_| NOT_A_NUMBER)?;
    let point = 2 * (exponent + 1) - i64::from(all.starts_with('0'));
    if negative {
        out.push('-');
    }
    push_digits(all.trim_matches('0'), point, out);
    Ok(())
}

/// The IEEE 754 bytes of a float that Oracle has stored so that its bytes sort.
pub fn ieee<const N: usize>(bytes: &[u8]) -> Result<[u8; N], RawError> {
    let mut bits: [u8; N] = bytes.try_into().map_err(|_| "the bytes are not a binary float of the column's width")?;
    if bits[0] & 0x80 == 0 {
        return Ok(bits.map(|byte| !byte));
    }
    bits[0] &= 0x7f;
    Ok(bits)
}

/// Appends the 18 characters of an extended ROWID: 32 bits of object, 10 of file, 22 of block, 16 of slot.
pub fn push_row_id(bytes: &[u8], out: &mut String) -> Result<(), RawError> {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    if bytes.len() != 10 {
        return Err("the bytes are not a ROWID");
    }
    let bits = bytes.iter().fold(0u128, |bits, &byte| bits << 8 | u128::from(byte));
    for (field, width) in [(bits >> 48, 6), (bits >> 38 & 0x3ff, 3), (bits >> 16 & 0x3f_ffff, 6), (bits & 0xffff, 3)] {
        out.extend((0..width).rev().map(|place| char::from(ALPHABET[(field >> (6 * place) & 63) as usize])));
    }
    Ok(())
}
