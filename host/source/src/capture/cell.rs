//! Numbers, flags and names from a row's text.

use orefine_model::{Error, RedoAddress, Result, RowId, Xid, operation};

use super::codes::bad;
use super::fields::{CaptureField, CaptureFields};
use super::lines::not_utf8;

const OPERATIONS: [(&str, u16); 24] = [
    ("INSERT", operation::INSERT),
    ("UPDATE", operation::UPDATE),
    ("DELETE", operation::DELETE),
    ("COMMIT", operation::COMMIT),
    ("START", operation::START),
    ("ROLLBACK", operation::ROLLBACK),
    ("INTERNAL", operation::INTERNAL),
    ("DDL", operation::DDL),
    ("DIRECT INSERT", operation::INSERT),
    ("SEL_LOB_LOCATOR", operation::LOB_LOCATOR),
    ("LOB_WRITE", operation::LOB_WRITE),
    ("LOB_TRIM", operation::LOB_TRIM),
    ("LOB_ERASE", operation::LOB_ERASE),
    ("LONG DATA", operation::LONG_DATA),
    ("SELECT_FOR_UPDATE", operation::SELECT_FOR_UPDATE),
    ("REPLICATION MARKER", operation::REPLICATION_MARKER),
    ("MISSING_SCN", operation::MISSING_SCN),
    ("XML DOC BEGIN", operation::XML_BEGIN),
    ("XML DOC WRITE", operation::XML_WRITE),
    ("XML DOC END", operation::XML_END),
    ("32K_BEGIN", operation::STRING_32K_BEGIN),
    ("32K_WRITE", operation::STRING_32K_WRITE),
    ("32K_END", operation::STRING_32K_END),
    ("UNSUPPORTED", operation::UNSUPPORTED),
];

pub fn operation_label(code: u16) -> Option<&'static str> {
    OPERATIONS.iter().find(|&&(_, known)| known == code).map(|&(label, _)| label)
}

/// The code counts for more than the label, which LogMiner sometimes gets wrong.
#[inline]
pub fn operation(fields: &CaptureFields) -> Result<u16> {
    if let Some(code) = number(fields, CaptureField::OperationCode)? {
        return Ok(code);
    }
    let label = fields.get(CaptureField::Operation).trim_ascii();
    let known = OPERATIONS.iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(label));
    known.map(|&(_, code)| code).ok_or_else(|| {
        let cause = if label.is_empty() {
            "the row has neither OPERATION nor OPERATION_CODE"
        } else {
            "OPERATION is not one that orefine knows"
        };
        bad(cause).with_remedy("export the OPERATION_CODE column of V$LOGMNR_CONTENTS")
    })
}

#[inline]
pub fn number<T: TryFrom<u64>>(fields: &CaptureFields, field: CaptureField) -> Result<Option<T>> {
    let text = fields.get(field);
    if text.is_empty() {
        return Ok(None);
    }
    let number = digits(text).or_else(|| formatted(text)).and_then(|number| T::try_from(number).ok());
    number.map(Some).ok_or_else(|| not_a_number(field))
}

#[cold]
fn not_a_number(field: CaptureField) -> Error {
    bad(format!("{} is not a whole number in its range, with all its digits", field.name()))
        .with_remedy("SET NUMWIDTH 20 in SQL*Plus; in a spreadsheet, import the column as text")
}

#[inline]
fn digits(text: &[u8]) -> Option<u64> {
    text.iter().try_fold(0u64, |number, &byte| {
        let digit = byte.wrapping_sub(b'0');
        number.checked_mul(10)?.checked_add(digit.into()).filter(|_| digit < 10)
    })
}

/// `12.0`, `1,445,212` and `1.25E+2`. `1.000` could be either of two numbers, and `1.4E+12` has lost digits.
#[cold]
fn formatted(text: &[u8]) -> Option<u64> {
    let text = str::from_utf8(text).ok()?.trim();
    if let Some((mantissa, exponent)) = text.split_once(['e', 'E']) {
        let (first, rest) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
        let (rest, fraction) = rest.split_at_checked(exponent.parse().ok()?)?;
        let is_whole = !first.is_empty() && fraction.bytes().all(|digit| digit == b'0');
        return digits([first, rest].concat().as_bytes()).filter(|_| is_whole);
    }
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, "0" | "00")) => whole,
        _ => text,
    };
    let groups: Vec<&str> = whole.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|group| group.len() == 3);
    let is_ambiguous = groups.len() == 2 && (whole.ends_with(".000") || whole.ends_with(",000"));
    let is_whole = !whole.is_empty() && (groups.len() == 1 || (is_grouped && !is_ambiguous));
    digits(groups.concat().as_bytes()).filter(|_| is_whole)
}

#[inline]
pub fn flag(fields: &CaptureFields, field: CaptureField) -> Result<bool> {
    match fields.get(field) {
        b"" | b"0" => Ok(false),
        b"1" => Ok(true),
        text if text.eq_ignore_ascii_case(b"false") || formatted(text) == Some(0) => Ok(false),
        text if text.eq_ignore_ascii_case(b"true") || formatted(text) == Some(1) => Ok(true),
        _ => {
            Err(bad(format!("{} is neither 0 nor 1", field.name()))
                .with_remedy("export the column as LogMiner gives it"))
        }
    }
}

#[inline]
pub fn text(fields: &CaptureFields, field: CaptureField) -> Result<&str> {
    match fields.get(field) {
        [] => Ok(""),
        bytes => str::from_utf8(bytes).map_err(|_| not_utf8()),
    }
}

/// The three numbers count for more than the raw form, whose byte order is the server's.
#[inline]
pub fn xid(fields: &CaptureFields) -> Result<Option<Xid>> {
    let parts = (
        number(fields, CaptureField::UndoSegment)?,
        number(fields, CaptureField::Slot)?,
        number(fields, CaptureField::Sequence)?,
    );
    match (parts, fields.get(CaptureField::Xid)) {
        ((Some(undo_segment), Some(slot), Some(sequence)), _) => Ok(Some(Xid { undo_segment, slot, sequence })),
        ((None, None, None), []) => Ok(None),
        (_, text) => raw_xid(text).map(Some).ok_or_else(|| {
            bad("the row has neither an XID of 16 hex digits nor all of XIDUSN, XIDSLT and XIDSQN")
                .with_remedy("export those three numbers; a spreadsheet alters an XID that looks like a number")
        }),
    }
}

#[inline]
fn raw_xid(text: &[u8]) -> Option<Xid> {
    const_hex::decode_to_array(text.trim_ascii()).ok().map(Xid::from_raw).or_else(|| {
        let mut parts = str::from_utf8(text).ok()?.trim().splitn(3, '.');
        let (undo_segment, slot) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Xid { undo_segment, slot, sequence: parts.next()?.parse().ok()? })
    })
}

#[inline]
pub fn address(fields: &CaptureFields) -> Result<Option<RedoAddress>> {
    match fields.get(CaptureField::RsId) {
        [] => Ok(None),
        text => RedoAddress::parse(text)
            .map(Some)
            .ok_or_else(|| bad("RS_ID is not a redo address").with_remedy("export the column whole, or leave it out")),
    }
}

/// One that was blanked out before the capture was shared counts as missing.
#[inline]
pub fn row_id(fields: &CaptureFields) -> Option<RowId> {
    match fields.get(CaptureField::RowId).trim_ascii() {
        // The logical ROWID of an index-organized table says nothing that its key does not.
        [b'*', ..] => Some(RowId::PLACEHOLDER),
        text => RowId::parse(text),
    }
}
