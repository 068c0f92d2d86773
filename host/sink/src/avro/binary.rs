//! Avro's binary encoding, written straight into a buffer.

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

/// The low `N` hex digits of `value`, in lower case.
#[inline]
pub fn hex_digits<const N: usize>(value: u64) -> [u8; N] {
    std::array::from_fn(|place| b"0123456789abcdef"[(value >> (4 * (N - 1 - place))) as usize & 0xf])
}
