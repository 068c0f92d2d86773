//! Avro's binary encoding, written straight into a buffer and read straight from one.

pub trait AvroWrite {
    /// An `int`, a `long`, a length or a union's branch.
    fn long(&mut self, value: i64);

    /// `bytes` or a `string`.
    fn bytes(&mut self, value: &[u8]);

    /// A value of `["null", "long"]`.
    fn optional_long(&mut self, value: Option<i64>) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            self.long(value);
        }
    }

    /// A value of `["null", "string"]`.
    fn optional_bytes(&mut self, value: Option<&[u8]>) {
        self.long(value.is_some().into());
        if let Some(value) = value {
            self.bytes(value);
        }
    }
}

impl AvroWrite for Vec<u8> {
    #[inline]
    fn long(&mut self, value: i64) {
        let mut rest = ((value << 1) ^ (value >> 63)) as u64;
        while rest >= 0x80 {
            self.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.push(rest as u8);
    }

    #[inline]
    fn bytes(&mut self, value: &[u8]) {
        self.long(value.len() as i64);
        self.extend_from_slice(value);
    }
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
