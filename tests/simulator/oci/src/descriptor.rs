//! Values that OCI keeps behind a pointer: timestamps, intervals, ROWIDs and LOBs.

use crate::environment::htype;
use crate::session::link;
use crate::wire::{Request, sqlt};
use crate::{Handle, SUCCESS, allocate, borrow, free, put, report, text};

/// A value as it travels, and its type. A LOB's locator holds the whole LOB.
#[derive(Default)]
pub(crate) struct Descriptor(pub Vec<u8>, pub u16);

impl Descriptor {
    /// The bytes of each unit that LOB offsets count: one byte, or for text one character.
    /// Oracle counts UTF-16 units, so a character beyond them is followed by an empty unit.
    fn units(&self) -> Vec<&[u8]> {
        match std::str::from_utf8(&self.0) {
            Ok(text) if self.1 == sqlt::CLOB => (text.char_indices())
                .flat_map(|(at, c)| [&self.0[at..at + c.len_utf8()], &[]].into_iter().take(c.len_utf16()))
                .collect(),
            _ => self.0.chunks(1).collect(),
        }
    }
}

/// The first `N` numbers of a time or an interval, with zeros for those that it lacks.
pub(crate) fn fields<const N: usize>(value: &[u8]) -> [i32; N] {
    let text = String::from_utf8_lossy(value);
    let mut numbers = text.split(' ').map(|field| field.parse().unwrap_or(0));
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}

/// # Safety
/// `descriptor` must be live.
unsafe fn fields_of(descriptor: Handle) -> [i32; 8] {
    // SAFETY: as required above.
    fields(&unsafe { borrow::<Descriptor>(descriptor) }.0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIDescriptorAlloc(_: Handle, out: *mut Handle) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { put(out, allocate(Descriptor::default())) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIDescriptorFree(descriptor: Handle, kind: u32) -> i32 {
    if kind != htype::PARAMETER {
        // SAFETY: OCI's contract. A parameter is a column that its statement owns.
        unsafe { free::<Descriptor>(descriptor) };
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIArrayDescriptorAlloc(_: Handle, out: *mut Handle, _: u32, count: u32) -> i32 {
    let array: Box<[Descriptor]> = (0..count).map(|_| Descriptor::default()).collect();
    for (index, descriptor) in Box::leak(array).iter_mut().enumerate() {
        // SAFETY: OCI's contract; `out` holds `count` pointers.
        unsafe { put(out.add(index), std::ptr::from_mut(descriptor).cast()) };
    }
    SUCCESS
}

/// The call does not say how long the array is, so it is left to the end of the test's process.
#[unsafe(no_mangle)]
extern "C" fn OCIArrayDescriptorFree(_: *mut Handle, _: u32) -> i32 {
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIDateTimeConstruct(
    _: Handle,
    _: Handle,
    time: Handle,
    year: i16,
    month: u8,
    day: u8,
    hour: u8,
    minute: u8,
    second: u8,
    nanos: u32,
    zone: *const u8,
    zone_length: usize,
) -> i32 {
    // SAFETY: OCI's contract.
    let (zone, time) = unsafe { (text(zone, zone_length), borrow::<Descriptor>(time)) };
    let [hours, minutes] = fields(zone.replace(':', " ").as_bytes());
    let offset = (hours.abs() * 60 + minutes.abs()) * if zone.starts_with('-') { -1 } else { 1 };
    time.0 = format!("{year} {month} {day} {hour} {minute} {second} {nanos} {offset}").into_bytes();
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIDateTimeGetDate(
    _: Handle,
    _: Handle,
    time: Handle,
    year: *mut i16,
    month: *mut u8,
    day: *mut u8,
) -> i32 {
    // SAFETY: OCI's contract.
    unsafe {
        let fields = fields_of(time);
        put(year, fields[0] as i16);
        put(month, fields[1] as u8);
        put(day, fields[2] as u8);
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIDateTimeGetTime(
    _: Handle,
    _: Handle,
    time: Handle,
    hour: *mut u8,
    minute: *mut u8,
    second: *mut u8,
    nanos: *mut u32,
) -> i32 {
    // SAFETY: OCI's contract.
    unsafe {
        let fields = fields_of(time);
        put(hour, fields[3] as u8);
        put(minute, fields[4] as u8);
        put(second, fields[5] as u8);
        put(nanos, fields[6] as u32);
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIDateTimeGetTimeZoneOffset(
    _: Handle,
    _: Handle,
    time: Handle,
    hours: *mut i8,
    minutes: *mut i8,
) -> i32 {
    // SAFETY: OCI's contract.
    unsafe {
        let offset = fields_of(time)[7];
        put(hours, (offset / 60) as i8);
        put(minutes, (offset % 60) as i8);
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIIntervalGetYearMonth(
    _: Handle,
    _: Handle,
    years: *mut i32,
    months: *mut i32,
    interval: Handle,
) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { [years, months].into_iter().zip(fields_of(interval)).for_each(|(out, field)| put(out, field)) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIIntervalGetDaySecond(
    _: Handle,
    _: Handle,
    days: *mut i32,
    hours: *mut i32,
    minutes: *mut i32,
    seconds: *mut i32,
    nanos: *mut i32,
    interval: Handle,
) -> i32 {
    let outs = [days, hours, minutes, seconds, nanos];
    // SAFETY: OCI's contract.
    unsafe { outs.into_iter().zip(fields_of(interval)).for_each(|(out, field)| put(out, field)) };
    SUCCESS
}

/// Called first with no room, to learn the length.
#[unsafe(no_mangle)]
unsafe extern "C" fn OCIRowidToChar(rowid: Handle, out: *mut u8, length: *mut u16, _: Handle) -> i32 {
    // SAFETY: OCI's contract.
    unsafe {
        let text = &borrow::<Descriptor>(rowid).0;
        if usize::from(length.replace(text.len() as u16)) >= text.len() {
            out.copy_from(text.as_ptr(), text.len());
        }
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCILobIsTemporary(_: Handle, _: Handle, _: Handle, is_temporary: *mut i32) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { put(is_temporary, 0) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCILobGetChunkSize(_: Handle, _: Handle, _: Handle, size: *mut u32) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { put(size, 8132) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCILobGetLength2(_: Handle, _: Handle, lob: Handle, length: *mut u64) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { put(length, borrow::<Descriptor>(lob).units().len() as u64) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCILobRead2(
    context: Handle,
    errors: Handle,
    lob: Handle,
    byte_count: *mut u64,
    character_count: *mut u64,
    offset: u64,
    out: *mut u8,
    room: u64,
) -> i32 {
    // SAFETY: OCI's contract.
    unsafe {
        // The round trip fetches nothing, but lets the server fail the read.
        if let Err(error) = link(context).and_then(|link| link.call(&Request::ReadLob)) {
            return report(errors, Err(error));
        }
        let wanted = byte_count.read().max(character_count.read()) as usize;
        let (mut written, mut count) = (0, 0);
        for unit in borrow::<Descriptor>(lob).units().into_iter().skip(offset as usize - 1).take(wanted) {
            if written + unit.len() > room as usize {
                break;
            }
            out.add(written).copy_from(unit.as_ptr(), unit.len());
            written += unit.len();
            count += 1;
        }
        put(byte_count, written as u64);
        put(character_count, count);
    }
    SUCCESS
}
