//! The header of a LOB that is stored in its row: a locator, an inode, then the content.

const LOCATOR: usize = 20;
const BASIC_FILE_INODE: usize = 16;
/// Flags in the inode's third byte.
const DATA_IN_ROW: u8 = 0x08;
const SECURE_FILE: u8 = 0x40;
/// In a SecureFile's fourth byte: the content is neither compressed, encrypted nor deduplicated.
const STORED_PLAIN: u8 = 0x90;

/// An extended string's bytes. It is stored as a LOB, unless its column grew past the old limit by `MODIFY`.
pub fn extended_string(cell: &[u8]) -> Option<&[u8]> {
    let is_locator = cell.len() >= LOCATOR && matches!(cell, [0, _, 0, 1 | 2, ..]);
    if is_locator { content(cell) } else { Some(cell) }
}

/// The content, if the header says that all of it follows and its lengths agree with the cell's.
pub fn content(cell: &[u8]) -> Option<&[u8]> {
    let inode = cell.get(LOCATOR..)?;
    let (&[high, low, flags, form], _) = inode.split_first_chunk()?;
    if usize::from(u16::from_be_bytes([high, low])) != inode.len() || flags & DATA_IN_ROW == 0 {
        return None;
    }
    if flags & SECURE_FILE == 0 {
        return inode.get(BASIC_FILE_INODE..);
    }
    let (length, content) = match inode.get(6..)? {
        [0, _, length, _, content @ ..] => (u16::from(*length), content),
        [1, _, high, low, _, content @ ..] => (u16::from_be_bytes([*high, *low]), content),
        _ => return None,
    };
    (form == STORED_PLAIN && usize::from(length) == content.len()).then_some(content)
}
