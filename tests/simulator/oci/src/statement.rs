//! Preparing, binding, executing and fetching.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::buffer::{Buffer, Pieces};
use crate::link::Link;
use crate::session::link;
use crate::wire::{Column, OraError, Reply, Request};
use crate::{Handle, NO_DATA, SUCCESS, allocate, borrow, free, put, report, text};

const SELECT: u16 = 1;
const ALTER: u16 = 7;
const BEGIN: u16 = 8;

pub(crate) struct Statement {
    pub sql: String,
    pub kind: u16,
    pub columns: Vec<Column>,
    pub rows_fetched: u32,
    link: Arc<Link>,
    /// Every placeholder in the text, in order.
    placeholders: Vec<String>,
    /// By index into `placeholders`.
    binds: BTreeMap<usize, Buffer>,
    /// By column index. Boxed, since the caller keeps a pointer to each.
    defines: BTreeMap<usize, Box<Buffer>>,
}

impl Statement {
    fn new(sql: String, link: Arc<Link>) -> Self {
        let first_word = sql.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty()).unwrap_or_default();
        let kind = match first_word.to_uppercase().as_str() {
            "SELECT" | "WITH" => SELECT,
            "BEGIN" | "DECLARE" => BEGIN,
            _ => ALTER,
        };
        // DDL has no binds, whatever the body of a trigger looks like.
        let placeholders = if first_word.eq_ignore_ascii_case("CREATE") { vec![] } else { placeholders(&sql) };
        let (binds, defines) = Default::default();
        Self { sql, kind, columns: vec![], rows_fetched: 0, link, placeholders, binds, defines }
    }

    /// The placeholders that each bind position fills: in SQL each stands alone, in PL/SQL a name counts once.
    pub fn positions(&self) -> Vec<Vec<usize>> {
        let all = 0..self.placeholders.len();
        match self.kind {
            BEGIN => {
                all.filter(|&index| !self.is_repeat(index)).map(|index| self.named(&self.placeholders[index])).collect()
            }
            _ => all.map(|index| vec![index]).collect(),
        }
    }

    fn named(&self, name: &str) -> Vec<usize> {
        (0..self.placeholders.len()).filter(|&index| self.placeholders[index].eq_ignore_ascii_case(name)).collect()
    }

    fn is_repeat(&self, index: usize) -> bool {
        self.placeholders[..index].contains(&self.placeholders[index])
    }

    fn bind(&mut self, placeholders: Vec<usize>, buffer: Buffer) -> Result<i32, OraError> {
        if placeholders.is_empty() {
            return Err(OraError::new(1036, "illegal variable name/number"));
        }
        self.binds.extend(placeholders.into_iter().map(|index| (index, buffer)));
        Ok(SUCCESS)
    }

    /// An address is unique among live statements, and its reuse frees the old cursor on the server.
    fn cursor(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    /// # Safety
    /// The bound buffers must still be live.
    unsafe fn execute(&mut self) -> Result<i32, OraError> {
        if self.binds.len() < self.placeholders.len() {
            return Err(OraError::new(1008, "not all variables bound"));
        }
        // SAFETY: as required above.
        let binds = self.binds.values().map(|buffer| unsafe { buffer.read() }).collect::<Result<_, _>>()?;
        let request = Request::Execute { cursor: self.cursor(), sql: self.sql.clone(), binds };
        if let Reply::Columns(columns) = self.link.call(&request)? {
            self.columns = columns;
        }
        Ok(SUCCESS)
    }

    /// # Safety
    /// The defined buffers must still be live, and hold `wanted` rows.
    unsafe fn fetch(&mut self, wanted: u32) -> Result<i32, OraError> {
        let Reply::Rows(rows) = self.link.call(&Request::Fetch { cursor: self.cursor(), rows: wanted.into() })? else {
            return Err(OraError::new(1002, "fetch out of sequence"));
        };
        for (index, row) in rows.iter().enumerate() {
            for (&column, buffer) in &self.defines {
                // SAFETY: as required above.
                unsafe { buffer.write(index, row[column].as_deref()) }?;
            }
        }
        self.rows_fetched = rows.len() as u32;
        Ok(if self.rows_fetched < wanted { NO_DATA } else { SUCCESS })
    }
}

fn placeholders(sql: &str) -> Vec<String> {
    let (mut names, mut quote) = (vec![], None);
    for (at, character) in sql.char_indices() {
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, ':') => {
                let name = sql[at + 1..].split(|c: char| !c.is_alphanumeric() && c != '_').next();
                names.extend(name.filter(|name| !name.is_empty()).map(str::to_uppercase));
            }
            _ => {}
        }
    }
    names
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIStmtPrepare2(
    context: Handle,
    out: *mut Handle,
    errors: Handle,
    sql: *const u8,
    length: u32,
) -> i32 {
    // SAFETY: OCI's contract.
    unsafe {
        let prepared = link(context).map(|link| put(out, allocate(Statement::new(text(sql, length as usize), link))));
        report(errors, prepared.map(|()| SUCCESS))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIStmtRelease(statement: Handle) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { free::<Statement>(statement) };
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIStmtGetBindInfo(
    statement: Handle,
    _: Handle,
    size: u32,
    start: u32,
    found: *mut i32,
    names: *mut *const u8,
    lengths: *mut u8,
    _: Handle,
    _: Handle,
    repeats: *mut u8,
) -> i32 {
    // SAFETY: OCI's contract; the arrays hold `size` items.
    unsafe {
        let statement = borrow::<Statement>(statement);
        let positions = statement.positions();
        let rest = positions.get(start as usize - 1..).unwrap_or_default();
        for (slot, position) in rest.iter().take(size as usize).enumerate() {
            let name = &statement.placeholders[position[0]];
            put(names.add(slot), name.as_ptr());
            put(lengths.add(slot), name.len() as u8);
            put(repeats.add(slot), statement.is_repeat(position[0]).into());
        }
        put(found, positions.len() as i32 * if rest.len() > size as usize { -1 } else { 1 });
        if rest.is_empty() { NO_DATA } else { SUCCESS }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIBindByPos2(
    handle: Handle,
    out: *mut Handle,
    errors: Handle,
    position: u32,
    values: *mut u8,
    size: usize,
    sqlt: u16,
    indicators: *mut i16,
    lengths: *mut u32,
    codes: *mut u16,
) -> i32 {
    // SAFETY: OCI's contract. Nothing is ever asked of a bind handle, so the statement's serves.
    unsafe {
        put(out, handle);
        let statement = borrow::<Statement>(handle);
        let placeholders = statement.positions().into_iter().nth(position as usize - 1).unwrap_or_default();
        report(
            errors,
            statement.bind(placeholders, Buffer { values, size, sqlt, indicators, lengths, codes, pieces: None }),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIBindByName2(
    handle: Handle,
    out: *mut Handle,
    errors: Handle,
    name: *const u8,
    name_length: i32,
    values: *mut u8,
    size: usize,
    sqlt: u16,
    indicators: *mut i16,
    lengths: *mut u32,
    codes: *mut u16,
) -> i32 {
    // SAFETY: as in `OCIBindByPos2`.
    unsafe {
        put(out, handle);
        let statement = borrow::<Statement>(handle);
        let placeholders = statement.named(text(name, name_length as usize).trim_start_matches(':'));
        report(
            errors,
            statement.bind(placeholders, Buffer { values, size, sqlt, indicators, lengths, codes, pieces: None }),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIStmtExecute(_: Handle, statement: Handle, errors: Handle) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { report(errors, borrow::<Statement>(statement).execute()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIParamGet(statement: Handle, _: u32, errors: Handle, out: *mut Handle, position: u32) -> i32 {
    // SAFETY: OCI's contract.
    unsafe {
        let column = borrow::<Statement>(statement).columns.get_mut(position as usize - 1);
        let given = column.map(|column| put(out, std::ptr::from_mut(column).cast()));
        report(errors, given.map(|()| SUCCESS).ok_or_else(|| OraError::new(24334, "no descriptor for this position")))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIDefineByPos2(
    statement: Handle,
    out: *mut Handle,
    _: Handle,
    position: u32,
    values: *mut u8,
    size: usize,
    sqlt: u16,
    indicators: *mut i16,
    lengths: *mut u32,
    codes: *mut u16,
) -> i32 {
    let buffer = Box::new(Buffer { values, size, sqlt, indicators, lengths, codes, pieces: None });
    // SAFETY: OCI's contract.
    unsafe {
        let slot = borrow::<Statement>(statement).defines.entry(position as usize - 1).insert_entry(buffer);
        put(out, std::ptr::from_mut::<Buffer>(slot.into_mut()).cast());
    }
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIDefineDynamic(define: Handle, _: Handle, context: Handle, callback: Pieces) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { borrow::<Buffer>(define) }.pieces = Some((callback, context));
    SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OCIStmtFetch2(statement: Handle, errors: Handle, rows: u32) -> i32 {
    // SAFETY: OCI's contract.
    unsafe { report(errors, borrow::<Statement>(statement).fetch(rows)) }
}
