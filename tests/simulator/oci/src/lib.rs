//! A stand-in for `libclntsh.so`, so that the shipped binary, the `oracle` crate and ODPI-C run unchanged in tests.
//!
//! It knows no SQL. It passes statements and binds to the simulator's server on loopback, and writes the rows that
//! come back into the caller's buffers in OCI's formats.
//!
//! # Safety
//!
//! Each exported function has the contract of the OCI function of that name: handles come from this library and
//! are not yet freed, and buffers are as long as the caller says and outlive the calls that use them.

#![allow(non_snake_case, reason = "the exported names are Oracle's")]

mod attribute;
mod buffer;
mod descriptor;
mod environment;
mod link;
pub mod number;
mod session;
mod statement;
pub mod wire;

use std::ffi::c_void;

use wire::OraError;

type Handle = *mut c_void;

const SUCCESS: i32 = 0;
const NO_DATA: i32 = 100;
const ERROR: i32 = -1;

fn allocate<T>(value: T) -> Handle {
    Box::into_raw(Box::new(value)).cast()
}

/// # Safety
/// `handle` must come from [`allocate`] with a `T`, and not be used again.
unsafe fn free<T>(handle: Handle) {
    // SAFETY: as required above.
    drop(unsafe { Box::from_raw(handle.cast::<T>()) });
}

/// # Safety
/// `handle` must be a live `T` that no other thread is changing.
unsafe fn borrow<'a, T>(handle: Handle) -> &'a mut T {
    // SAFETY: as required above.
    unsafe { &mut *handle.cast::<T>() }
}

/// Writes an output argument, which OCI lets the caller leave null.
///
/// # Safety
/// `target` must be null or writable.
unsafe fn put<T>(target: *mut T, value: T) {
    if !target.is_null() {
        // SAFETY: as required above.
        unsafe { target.write_unaligned(value) };
    }
}

/// # Safety
/// `start` must be null or point at `length` bytes.
unsafe fn bytes<'a>(start: *const u8, length: usize) -> &'a [u8] {
    // SAFETY: as required above.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}

/// # Safety
/// As [`bytes`].
unsafe fn text(start: *const u8, length: usize) -> String {
    // SAFETY: as required above.
    String::from_utf8_lossy(unsafe { bytes(start, length) }).into_owned()
}

/// Turns a result into OCI's status, leaving a failure in the error handle.
///
/// # Safety
/// `errors` must be a live error handle.
unsafe fn report(errors: Handle, result: Result<i32, OraError>) -> i32 {
    result.unwrap_or_else(|error| {
        // SAFETY: as required above.
        *unsafe { borrow::<OraError>(errors) } = error;
        ERROR
    })
}
