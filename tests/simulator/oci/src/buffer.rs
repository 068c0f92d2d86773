//! The caller's bind and define buffers, and OCI's formats for the values in them.

use std::ptr::null_mut;
use std::str::FromStr;

use crate::descriptor::{Descriptor, fields};
use crate::wire::{Bind, OraError, sqlt};
use crate::{Handle, borrow, bytes, number, put};

/// Asks the caller for room for the next piece of a value of unknown length.
pub(crate) type Pieces = unsafe extern "C" fn(
    Handle,
    Handle,
    u32,
    *mut *mut u8,
    *mut *mut u32,
    *mut u8,
    *mut *mut i16,
    *mut *mut u16,
) -> i32;

#[derive(Clone, Copy)]
pub(crate) struct Buffer {
    pub values: *mut u8,
    pub size: usize,
    pub sqlt: u16,
    pub indicators: *mut i16,
    pub lengths: *mut u32,
    pub codes: *mut u16,
    pub pieces: Option<(Pieces, Handle)>,
}

impl Buffer {
    /// # Safety
    /// The buffer must be live and hold one value.
    pub unsafe fn read(&self) -> Result<Bind, OraError> {
        if self.values.is_null() {
            return Err(OraError::new(1461, "the stand-in cannot bind a LONG value"));
        }
        // SAFETY: as required above.
        let value = unsafe {
            let stored = bytes(self.values, self.lengths.as_ref().map_or(self.size, |&length| length as usize));
            match self.sqlt {
                _ if self.indicators.read() < 0 || stored.is_empty() => None,
                sqlt if is_descriptor(sqlt) => {
                    Some(borrow::<Descriptor>(self.values.cast::<Handle>().read()).0.clone())
                }
                sqlt => Some(from_native(sqlt, stored)),
            }
        };
        Ok(Bind { sqlt: self.sqlt, value })
    }

    /// # Safety
    /// The buffer must be live and hold more than `row` values.
    pub unsafe fn write(&self, row: usize, value: Option<&[u8]>) -> Result<(), OraError> {
        // SAFETY: as required above.
        unsafe {
            if let Some((callback, context)) = self.pieces {
                write_pieces(callback, context, row, value);
                return Ok(());
            }
            put(self.indicators.add(row), if value.is_some() { 0 } else { -1 });
            put(offset(self.codes, row), 0);
            let (Some(value), slot) = (value, self.values.add(row * self.size)) else { return Ok(()) };
            if is_descriptor(self.sqlt) {
                *borrow(slot.cast::<Handle>().read()) = Descriptor(value.to_vec(), self.sqlt);
                return Ok(());
            }
            let native = to_native(self.sqlt, value)?;
            if native.len() > self.size {
                return Err(OraError::new(1406, "fetched column value was truncated"));
            }
            slot.copy_from(native.as_ptr(), native.len());
            put(offset(self.lengths, row), native.len() as u32);
        }
        Ok(())
    }
}

/// The caller leaves out the arrays that it has no use for.
fn offset<T>(array: *mut T, index: usize) -> *mut T {
    if array.is_null() { array } else { array.wrapping_add(index) }
}

/// # Safety
/// The callback and its context must be those given to `OCIDefineDynamic`.
unsafe fn write_pieces(callback: Pieces, context: Handle, row: usize, value: Option<&[u8]>) {
    let mut rest = value.unwrap_or_default();
    loop {
        let (mut room, mut length, mut indicator, mut code) = (null_mut(), null_mut(), null_mut(), null_mut());
        // SAFETY: the callback points the four at live memory, with the size of the room in `length`.
        unsafe {
            callback(context, null_mut(), row as u32, &mut room, &mut length, &mut 0, &mut indicator, &mut code);
            let (piece, later) = rest.split_at(rest.len().min(length.read() as usize));
            room.copy_from(piece.as_ptr(), piece.len());
            put(length, piece.len() as u32);
            // Fetched without a locator, an empty LOB looks like NULL.
            put(indicator, if piece.is_empty() { -1 } else { 0 });
            put(code, 0);
            rest = later;
        }
        if rest.is_empty() {
            return;
        }
    }
}

fn is_descriptor(kind: u16) -> bool {
    matches!(kind, sqlt::ROWID | sqlt::CLOB | sqlt::BLOB | sqlt::TIMESTAMP..=sqlt::INTERVAL_DS | sqlt::TIMESTAMP_LTZ)
}

fn parse<T: FromStr>(value: &[u8]) -> Result<T, OraError> {
    String::from_utf8_lossy(value).parse().map_err(|_| OraError::new(1455, "converting column overflows its datatype"))
}

fn to_native(kind: u16, value: &[u8]) -> Result<Vec<u8>, OraError> {
    Ok(match kind {
        sqlt::VARNUM => {
            parse::<f64>(value)?;
            let stored = number::encode(&String::from_utf8_lossy(value));
            [&[stored.len() as u8], stored.as_slice()].concat()
        }
        sqlt::INT => parse::<i64>(value)?.to_ne_bytes().into(),
        sqlt::UNSIGNED => parse::<u64>(value)?.to_ne_bytes().into(),
        sqlt::NATIVE_FLOAT => parse::<f32>(value)?.to_ne_bytes().into(),
        sqlt::NATIVE_DOUBLE => parse::<f64>(value)?.to_ne_bytes().into(),
        sqlt::OCI_DATE => {
            let [year, rest @ ..] = fields::<6>(value);
            [&(year as i16).to_ne_bytes()[..], &rest.map(|field| field as u8)].concat()
        }
        _ => value.to_vec(),
    })
}

fn from_native(kind: u16, stored: &[u8]) -> Vec<u8> {
    fn first<const N: usize>(stored: &[u8]) -> [u8; N] {
        stored.first_chunk().copied().unwrap_or([0; N])
    }
    let text = match kind {
        sqlt::VARNUM => number::decode(&stored[1..=usize::from(stored[0])]),
        sqlt::INT => i64::from_ne_bytes(first(stored)).to_string(),
        sqlt::UNSIGNED => u64::from_ne_bytes(first(stored)).to_string(),
        sqlt::NATIVE_FLOAT => f32::from_ne_bytes(first(stored)).to_string(),
        sqlt::NATIVE_DOUBLE => f64::from_ne_bytes(first(stored)).to_string(),
        sqlt::OCI_DATE => {
            let [_, _, month, day, hour, minute, second] = first(stored);
            format!("{} {month} {day} {hour} {minute} {second}", i16::from_ne_bytes(first(stored)))
        }
        _ => return stored.to_vec(),
    };
    text.into_bytes()
}
