//! Places in the redo stream. Each kind of number has its own type.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A system change number. Many changes can share one, so an SCN alone cannot say where to resume.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Scn(pub u64);

impl fmt::Display for Scn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A transaction's undo segment, slot and sequence. Unique only within one container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Xid {
    pub undo_segment: u16,
    pub slot: u16,
    pub sequence: u32,
}

impl Xid {
    /// Whether LogMiner could not resolve the sequence, as happens on undo and ROLLBACK rows.
    pub fn is_partial(self) -> bool {
        self.sequence == u32::MAX
    }

    /// The `XID` column as a little-endian server shows it.
    pub fn to_raw(self) -> [u8; 8] {
        (u64::from(self.undo_segment) | u64::from(self.slot) << 16 | u64::from(self.sequence) << 32).to_le_bytes()
    }

    pub fn from_raw(raw: [u8; 8]) -> Self {
        let packed = u64::from_le_bytes(raw);
        Self { undo_segment: packed as u16, slot: (packed >> 16) as u16, sequence: (packed >> 32) as u32 }
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.undo_segment, self.slot, self.sequence)
    }
}

/// A transaction's identity across all containers. The container is 0 outside a CDB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TransactionId {
    pub container: u32,
    pub xid: Xid,
}

impl fmt::Display for TransactionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.container {
            0 => self.xid.fmt(f),
            container => write!(f, "{} in container {container}", self.xid),
        }
    }
}

/// A redo record's address (`RS_ID`). Addresses compare only within one redo thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RedoAddress {
    pub sequence: u32,
    pub block: u32,
    pub byte: u16,
}

impl RedoAddress {
    /// What LogMiner reports for a row that has no address.
    pub const NONE: Self = Self { sequence: 0, block: 0, byte: 0 };

    pub fn start_of_log(sequence: u32) -> Self {
        Self { sequence, block: 0, byte: 0 }
    }

    /// Reads `0x0004d2.00001a40.0010`, with or without blanks around it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = text.trim_ascii();
        let digits = text.strip_prefix(b"0x").or_else(|| text.strip_prefix(b"0X"))?;
        // LogMiner's own widths need no search for the dots.
        if digits.len() == 20 && [digits[6], digits[15]] == *b".." {
            let (sequence, block, byte) = (&digits[..6], &digits[7..15], &digits[16..]);
            return Some(Self {
                sequence: hex_number(sequence)?,
                block: hex_number(block)?,
                byte: hex_number(byte)? as u16,
            });
        }
        let mut parts = digits.split(|&byte| byte == b'.').map(hex_number);
        let address = Self { sequence: parts.next()??, block: parts.next()??, byte: parts.next()??.try_into().ok()? };
        parts.next().is_none().then_some(address)
    }
}

/// It looks digits up in a table, since the processor cannot predict whether the next one is a letter.
#[inline(always)]
fn hex_number(digits: &[u8]) -> Option<u32> {
    const NOT_HEX: u8 = 0x80;
    static VALUES: [u8; 256] = {
        let (mut values, mut value) = ([NOT_HEX; 256], 0);
        while value < 16 {
            let digit = b"0123456789abcdef"[value as usize];
            (values[digit as usize], values[digit.to_ascii_uppercase() as usize]) = (value, value);
            value += 1;
        }
        values
    };
    if digits.is_empty() || digits.len() > 8 {
        return None;
    }
    let values = digits.iter().map(|&digit| VALUES[usize::from(digit)]);
    let (number, flags) = values.fold((0, 0), |(number, flags), value| (number << 4 | u32::from(value), flags | value));
    (flags & NOT_HEX == 0).then_some(number)
}

impl fmt::Display for RedoAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:06x}.{:08x}.{:04x}", self.sequence, self.block, self.byte)
    }
}

impl From<RedoAddress> for String {
    fn from(address: RedoAddress) -> Self {
        address.to_string()
    }
}

impl TryFrom<String> for RedoAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(text.as_bytes()).ok_or("not a redo address")
    }
}

/// Identifies one LogMiner row. Several rows can have the same `address` and `ssn`; `ordinal` numbers those rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RedoId {
    pub thread: u16,
    pub address: RedoAddress,
    pub ssn: u32,
    pub ordinal: u32,
}

impl RedoId {
    /// A made-up thread number for the rows of a capture, whose addresses are line numbers.
    const CAPTURE_THREAD: u16 = u16::MAX;
    /// A made-up thread number for records read from topics, whose addresses are offsets.
    const TOPIC_THREAD: u16 = u16::MAX - 1;
    /// The thread of entries in a trigger's log.
    const LOG_THREAD: u16 = u16::MAX - 2;

    /// Identifies a capture's row by its line number, which works whether or not the capture has redo addresses.
    pub fn of_line(line: u64) -> Self {
        let address = RedoAddress { sequence: (line >> 32) as u32, block: line as u32, byte: 0 };
        Self { thread: Self::CAPTURE_THREAD, address, ssn: 0, ordinal: 0 }
    }

    /// The identity of a record in a topic.
    pub fn of_record(partition: i32, offset: i64) -> Self {
        Self { thread: Self::TOPIC_THREAD, ssn: partition as u32, ..Self::of_line(offset as u64) }
    }

    /// The identity of a change that an entry in a table's log led to. It sorts by the arguments, in their order.
    pub fn of_log_entry(is_late: bool, entry: u64, table: u32) -> Self {
        let address = RedoAddress { sequence: is_late.into(), block: (entry >> 32) as u32, byte: 0 };
        Self { thread: Self::LOG_THREAD, address, ssn: entry as u32, ordinal: table }
    }

    /// The partition and the offset, if it is a record in a topic.
    pub fn record(self) -> Option<(i32, i64)> {
        (self.thread == Self::TOPIC_THREAD).then(|| (self.ssn as i32, self.number() as i64))
    }

    fn number(self) -> u64 {
        u64::from(self.address.sequence) << 32 | u64::from(self.address.block)
    }

    pub fn line(self) -> Option<u64> {
        (self.thread == Self::CAPTURE_THREAD).then(|| self.number())
    }
}

impl fmt::Display for RedoId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line(), self.record()) {
            (Some(line), _) => write!(f, "line {line}"),
            (_, Some((partition, offset))) => write!(f, "partition {partition}, offset {offset}"),
            _ if self.thread == Self::LOG_THREAD => {
                write!(f, "log entry {}", u64::from(self.address.block) << 32 | u64::from(self.ssn))
            }
            _ => write!(f, "thread {}, RS_ID {}, SSN {}", self.thread, self.address, self.ssn),
        }
    }
}

/// A physical ROWID in its 18 characters of base 64.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RowId([u8; 18]);

impl RowId {
    pub const PLACEHOLDER: Self = Self([b'A'; 18]);

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        let characters: [u8; 18] = text.try_into().ok()?;
        // With no early exit, the compiler checks the characters side by side.
        let is_valid =
            |byte: u8| ((byte | 0x20).wrapping_sub(b'a') < 26) | (byte.wrapping_sub(b'/') < 11) | (byte == b'+');
        characters.iter().fold(true, |all, &byte| all & is_valid(byte)).then_some(Self(characters))
    }

    /// Whether this stands in for a ROWID that LogMiner does not know. It identifies no row.
    #[inline]
    pub fn is_placeholder(&self) -> bool {
        self.0[6..] == [b'A'; 12]
    }

    pub fn as_bytes(&self) -> &[u8; 18] {
        &self.0
    }
}

impl fmt::Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_reads_as_logminer_prints_it() {
        let address = RedoAddress::parse(b" 0x0000ff.00000100.001c ").unwrap();
        assert_eq!(address, RedoAddress { sequence: 255, block: 256, byte: 28 });
        assert_eq!(address.to_string(), "0x0000ff.00000100.001c");
        for bad in ["", "0x1.2", "0x1.2.3.4", "0x1..3", "0x1.2.10000", "1.2.3", "0x0000fg.00000100.001c"] {
            assert_eq!(RedoAddress::parse(bad.as_bytes()), None, "{bad}");
        }
    }

    #[test]
    fn a_raw_xid_is_little_endian() {
        let xid = Xid { undo_segment: 1, slot: 0x0203, sequence: 0x0405_0607 };
        assert_eq!(xid.to_raw(), [1, 0, 3, 2, 7, 6, 5, 4]);
        assert_eq!(Xid::from_raw(xid.to_raw()), xid);
    }

    #[test]
    fn lines_keep_their_order_past_32_bits() {
        assert!(RedoId::of_line(u64::from(u32::MAX)) < RedoId::of_line(1 << 32));
        assert_eq!(RedoId::of_line((1 << 32) + 5).line(), Some((1 << 32) + 5));
    }

    #[test]
    fn a_rowid_has_only_the_characters_of_base_64() {
        for byte in 0..=u8::MAX {
            assert_eq!(RowId::parse(&[byte; 18]).is_some(), byte.is_ascii_alphanumeric() || b"+/".contains(&byte));
        }
    }

    #[test]
    fn a_rowid_with_only_an_object_is_a_placeholder() {
        assert!(RowId::parse(b"AAAQx1AAAAAAAAAAAA").unwrap().is_placeholder());
        assert!(!RowId::parse(b"AAAQx1AAEAAAACzAAA").unwrap().is_placeholder());
    }
}
