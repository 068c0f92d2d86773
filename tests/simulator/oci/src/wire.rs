//! What the library and the simulator's server say to each other: length-prefixed frames over TCP.

use std::io::{self, Read, Write};

/// Numbers travel as decimal text, and times and intervals as their fields with blanks between.
pub type Cell = Option<Vec<u8>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OraError {
    pub code: u32,
    pub text: String,
}

impl OraError {
    pub fn new(code: u32, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }
}

/// OCI's codes for data types.
pub mod sqlt {
    pub const VARCHAR: u16 = 1;
    pub const NUMBER: u16 = 2;
    pub const INT: u16 = 3;
    pub const VARNUM: u16 = 6;
    pub const LONG: u16 = 8;
    pub const DATE: u16 = 12;
    pub const NATIVE_FLOAT: u16 = 21;
    pub const NATIVE_DOUBLE: u16 = 22;
    pub const RAW: u16 = 23;
    pub const LONG_RAW: u16 = 24;
    pub const UNSIGNED: u16 = 68;
    pub const CHAR: u16 = 96;
    pub const BINARY_FLOAT: u16 = 100;
    pub const BINARY_DOUBLE: u16 = 101;
    pub const ROWID: u16 = 104;
    pub const CLOB: u16 = 112;
    pub const BLOB: u16 = 113;
    pub const OCI_DATE: u16 = 156;
    pub const TIMESTAMP: u16 = 187;
    pub const TIMESTAMP_TZ: u16 = 188;
    pub const INTERVAL_YM: u16 = 189;
    pub const INTERVAL_DS: u16 = 190;
    pub const TIMESTAMP_LTZ: u16 = 232;
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    pub name: String,
    pub sqlt: u16,
    pub size: u16,
    pub precision: i16,
    pub scale: i8,
    pub national: bool,
}

#[derive(Clone, Debug)]
pub struct Bind {
    pub sqlt: u16,
    pub value: Cell,
}

#[derive(Debug)]
pub enum Request {
    /// An empty user means external authentication.
    LogOn {
        service: String,
        user: String,
        password: String,
        sysdba: bool,
    },
    /// One bind for each placeholder in the text, repeats included.
    Execute {
        cursor: u64,
        sql: String,
        binds: Vec<Bind>,
    },
    Fetch {
        cursor: u64,
        rows: u64,
    },
    ReadLob,
    Ping,
}

#[derive(Debug)]
pub enum Reply {
    Done,
    Columns(Vec<Column>),
    Rows(Vec<Vec<Cell>>),
    Failed(OraError),
    /// The call never returns by itself: only a break or the call timeout ends it.
    Stall,
}

pub trait Wire: Sized {
    fn write(&self, frame: &mut Vec<u8>);
    fn read(frame: &mut &[u8]) -> Option<Self>;
}

pub fn send(stream: &mut impl Write, message: &impl Wire) -> io::Result<()> {
    let mut frame = vec![0; 4];
    message.write(&mut frame);
    let length = (frame.len() - 4) as u32;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    stream.write_all(&frame)
}

pub fn receive<T: Wire>(stream: &mut impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_le_bytes(length) as usize];
    stream.read_exact(&mut frame)?;
    T::read(&mut frame.as_slice()).ok_or_else(|| io::ErrorKind::InvalidData.into())
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Wire for $type {
            fn write(&self, frame: &mut Vec<u8>) {
                frame.extend_from_slice(&self.to_le_bytes());
            }
            fn read(frame: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(frame.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
integers!(i8, i16, u16, u32, u64);

macro_rules! records {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl Wire for $type {
            fn write(&self, frame: &mut Vec<u8>) {
                $(self.$field.write(frame);)*
            }
            fn read(frame: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::read(frame)?),* })
            }
        }
    )*};
}
records! {
    OraError { code, text }
    Column { name, sqlt, size, precision, scale, national }
    Bind { sqlt, value }
}

macro_rules! variants {
    ($type:ident: $($tag:literal $name:ident $({ $($field:ident),* })? $(($inner:ident))?),*) => {
        impl Wire for $type {
            fn write(&self, frame: &mut Vec<u8>) {
                match self {$(
                    Self::$name $({ $($field),* })? $(($inner))? => {
                        frame.push($tag);
                        $($($field.write(frame);)*)?
                        $($inner.write(frame);)?
                    }
                )*}
            }
            fn read(frame: &mut &[u8]) -> Option<Self> {
                match frame.split_off_first()? {
                    $($tag => {
                        $($(let $field = Wire::read(frame)?;)*)?
                        $(let $inner = Wire::read(frame)?;)?
                        Some(Self::$name $({ $($field),* })? $(($inner))?)
                    })*
                    _ => None,
                }
            }
        }
    };
}
variants!(Request: 0 LogOn { service, user, password, sysdba }, 1 Execute { cursor, sql, binds },
    2 Fetch { cursor, rows }, 3 ReadLob, 4 Ping);
variants!(Reply: 0 Done, 1 Columns(columns), 2 Rows(rows), 3 Failed(error), 4 Stall);

impl Wire for bool {
    fn write(&self, frame: &mut Vec<u8>) {
        frame.push(u8::from(*self));
    }
    fn read(frame: &mut &[u8]) -> Option<Self> {
        Some(*frame.split_off_first()? != 0)
    }
}

impl Wire for Cell {
    fn write(&self, frame: &mut Vec<u8>) {
        self.as_ref().map_or(u32::MAX, |bytes| bytes.len() as u32).write(frame);
        frame.extend_from_slice(self.as_deref().unwrap_or_default());
    }
    fn read(frame: &mut &[u8]) -> Option<Self> {
        match u32::read(frame)? {
            u32::MAX => Some(None),
            length => Some(Some(frame.split_off(..length as usize)?.to_vec())),
        }
    }
}

impl Wire for String {
    fn write(&self, frame: &mut Vec<u8>) {
        Some(self.clone().into_bytes()).write(frame);
    }
    fn read(frame: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Cell::read(frame)??).ok()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn write(&self, frame: &mut Vec<u8>) {
        (self.len() as u32).write(frame);
        self.iter().for_each(|item| item.write(frame));
    }
    fn read(frame: &mut &[u8]) -> Option<Self> {
        (0..u32::read(frame)?).map(|_| T::read(frame)).collect()
    }
}
