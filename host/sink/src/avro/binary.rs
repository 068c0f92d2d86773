//! Avro's binary encoding, written straight into a buffer and read straight from one.

pub trait AvroWrite {
    /// An `int`, a `long`, a length or a union's branch.
    fn long(&mut self, value: i64);

    /// `bytes` or a `string`.
    fn bytes(&mut self, value: &[u8]);

    /// A value of `["null", "long"]`.
    #[inline(always)]
    fn optional_long(&mut self, value: Option<i64>) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            self.long(value);
        }
    }

    /// A value of `["null", "string"]`.
    #[inline(always)]
    fn optional_bytes(&mut self, value: Option<&[u8]>) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            self.bytes(value);
        }
    }
}

impl AvroWrite for Vec<u8> {
    #[inline(always)]
    fn long(&mut self, value: i64) {
        match ((value << 1) ^ (value >> 63)) as u64 {
            zigzag @ ..0x80 => self.push(zigzag as u8),
            zigzag => push_varint(zigzag, self),
        }
    }

    #[inline(always)]
    fn bytes(&mut self, value: &[u8]) {
        self.long(value.len() as i64);
        self.extend_from_slice(value);
    }
}

/// Seven bits to a byte, lowest first, with the top bit set in all bytes but the last. It has no loop, since the
/// processor would often mispredict its end.
#[inline(always)]
fn push_varint(number: u64, out: &mut Vec<u8>) {
    let length = (number.ilog2() / 7 + 1) as usize;
    // Spreads the lowest 56 bits: over two groups of 28, then four of 14, then eight of 7.
    let mut low = number & 0x0fff_ffff | (number & 0x00ff_ffff_f000_0000) << 4;
    low = low & 0x0000_3fff_0000_3fff | (low & 0x0fff_c000_0fff_c000) << 2;
    low = low & 0x007f_007f_007f_007f | (low & 0x3f80_3f80_3f80_3f80) << 1;
    let high = number >> 56 & 0x7f | number >> 63 << 8;
    let top_bits = u128::from_ne_bytes([0x80; 16]) & ((1 << (8 * (length - 1))) - 1);
    push_first(length, (u128::from(low) | u128::from(high) << 64 | top_bits).to_le_bytes(), out);
}

/// Appends the first `length` bytes. To copy all and then shorten the buffer takes no call to `memcpy`.
#[inline(always)]
pub fn push_first(length: usize, bytes: [u8; 16], out: &mut Vec<u8>) {
    let end = out.len() + length;
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

/// Each method moves past what it reads, and gives `None` if the bytes end early or are invalid.
pub trait AvroRead<'a> {
    fn long(&mut self) -> Option<i64>;

    fn bytes(&mut self) -> Option<&'a [u8]>;
}

impl<'a> AvroRead<'a> for &'a [u8] {
    #[inline]
    fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0_u64;
        for shift in (0..64).step_by(7) {
            let byte = *self.split_off_first()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    #[inline]
    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.long()?).ok()?;
        self.split_off(..length)
    }
}

/// The low `N` hex digits of `value`, in lower case.
#[inline]
pub fn hex_digits<const N: usize>(value: u64) -> [u8; N] {
    std::array::from_fn(|place| b"0123456789abcdef"[(value >> (4 * (N - 1 - place))) as usize & 0xf])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_of_any_length_reads_back() {
        let patterns = [i64::MIN, i64::MAX, 0x5a3c_96e1_0f78_d2b4, -0x5a3c_96e1_0f78_d2b4, 1 << 62];
        for number in (0..64).flat_map(|shift| patterns.map(|pattern| pattern >> shift)) {
            let mut written = Vec::new();
            written.long(number);
            assert!(written.len() == 1 || written.last() != Some(&0), "{number} takes a byte too many");
            let mut rest = written.as_slice();
            assert_eq!((AvroRead::long(&mut rest), rest.len()), (Some(number), 0));
        }
    }
}
