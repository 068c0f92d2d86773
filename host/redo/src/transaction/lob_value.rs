//! What redo has shown of one LOB's value.

use orefine_model::settings::Size;
use orefine_model::{DataType, Error, LobKind, Result};

use crate::Spill;
use crate::codes::TOO_LARGE;
use crate::raw::RawDecoder;
use crate::spill::LobContent;
use crate::sql::lob::DbmsLobCall;
use crate::sql::{self, Literal, SqlError};

/// The most blanks that a write past the end may add. It keeps one bad offset from filling the disk.
const LARGEST_GAP: Size = Size::mib(64);

#[derive(Clone)]
pub struct LobValue {
    /// `None` for an extended string or RAW, and for a type that is not published.
    kind: Option<LobKind>,
    is_text: bool,
    /// The value's start, as far as it is known.
    pub known: LobContent,
    /// The value's length, if that is known.
    length: Option<u64>,
    /// `false` when the value is not published: its rows are still folded, but nothing is stored.
    is_kept: bool,
    /// Characters beyond the BMP, which some of Oracle's offsets count twice.
    wide_characters: u64,
    /// The start of a character whose other bytes are in the next piece.
    carry: Vec<u8>,
    pub has_writes: bool,
    pub is_null: bool,
}

impl LobValue {
    pub fn unknown(data_type: &DataType, spill: &Spill, keeps_lobs: bool) -> Self {
        let kind = if let DataType::Lob(kind) = data_type { Some(*kind) } else { None };
        let is_text = kind.map_or(matches!(data_type, DataType::Text { .. }), LobKind::is_text);
        Self {
            kind,
            is_text,
            known: LobContent::new(spill.clone(), is_text),
            length: None,
            is_kept: if kind.is_some() { keeps_lobs } else { !matches!(data_type, DataType::Unsupported(_)) },
            wide_characters: 0,
            carry: Vec::new(),
            has_writes: false,
            is_null: false,
        }
    }

    #[must_use]
    pub fn emptied(self) -> Self {
        Self { length: Some(0), ..self }
    }

    /// This value as the base of another statement.
    pub fn continued(&self) -> Self {
        Self { has_writes: false, ..self.clone() }
    }

    pub fn kind(&self) -> Option<LobKind> {
        self.kind
    }

    pub fn is_whole(&self) -> bool {
        self.is_kept && self.length == Some(self.known.units()) && self.carry.is_empty()
    }

    pub fn apply(&mut self, call: &DbmsLobCall<'_>, decoder: &RawDecoder) -> Result<()> {
        self.has_writes |= matches!(call, DbmsLobCall::Write { .. } | DbmsLobCall::Append { .. });
        if !self.is_kept {
            return Ok(());
        }
        match *call {
            DbmsLobCall::Write { amount, offset, data } => {
                let (mut bytes, mut text) = Default::default();
                let (data, stored_length) = self.content_of(data, decoder, &mut bytes, &mut text)?;
                self.write(offset - 1, self.first_units(data, amount, stored_length)?)
            }
            DbmsLobCall::Append { data } => {
                let (mut bytes, mut text) = Default::default();
                self.append(self.content_of(data, decoder, &mut bytes, &mut text)?.0)
            }
            DbmsLobCall::Trim { length } => self.trim(length),
            DbmsLobCall::Erase { .. } if self.wide_characters > 0 => self.lose(),
            DbmsLobCall::Erase { amount, offset } => {
                self.known.blank(offset - 1..self.known.units().min(offset - 1 + amount))
            }
        }
    }

    /// The data as it is stored here, and its length as Oracle stores it.
    fn content_of<'a>(
        &self,
        data: Literal<'a>,
        decoder: &RawDecoder,
        bytes: &'a mut Vec<u8>,
        text: &'a mut String,
    ) -> sql::SqlResult<(&'a [u8], usize)> {
        match data {
            Literal::Text(data) if self.is_text => Ok((data.as_bytes(), data.len())),
            Literal::Hex(digits) => {
                sql::decode_hex(digits, bytes)?;
                if !self.is_text {
                    return Ok((bytes, bytes.len()));
                }
                decoder.lob_text(self.kind.unwrap_or(LobKind::Long), bytes, text)?;
                Ok((text.as_bytes(), bytes.len()))
            }
            _ => Err(SqlError::new("a LOB write holds data of another type than its column")),
        }
    }

    /// A write takes `amount` units of its buffer.
    fn first_units<'a>(&self, data: &'a [u8], amount: u64, stored_length: usize) -> sql::SqlResult<&'a [u8]> {
        let units = self.known.count(data);
        if amount < units {
            Ok(&data[..self.known.place_of(amount, data)])
        } else if amount == units || amount == units + self.count_wide(data) || amount == stored_length as u64 {
            Ok(data)
        } else {
            Err(SqlError::new(format!("a LOB write of length {amount} holds only {units}")))
        }
    }

    fn count_wide(&self, data: &[u8]) -> u64 {
        if self.is_text { data.iter().filter(|&&byte| byte >= 0xf0).count() as u64 } else { 0 }
    }

    fn write(&mut self, start: u64, data: &[u8]) -> Result<()> {
        let (known, wide) = (self.known.units(), self.count_wide(data));
        if start != known && self.wide_characters > 0 || start < known && wide > 0 {
            return self.lose();
        }
        if start > known && self.is_whole() {
            if start - known > LARGEST_GAP.0 {
                return Err(Error::new(
                    TOO_LARGE,
                    format!("a LOB write starts more than {LARGEST_GAP} past the LOB's end"),
                )
                .with_remedy("set `lobs = false`, or quarantine the table and take a new snapshot of it"));
            }
            self.known.blank(known..start)?;
        }
        self.length = self.length.map(|length| length.max(start + self.known.count(data)));
        if start > self.known.units() {
            return Ok(());
        }
        self.wide_characters += wide;
        self.known.write(start, data)
    }

    pub fn append(&mut self, data: &[u8]) -> Result<()> {
        self.has_writes = true;
        match self.length {
            Some(length) if self.is_kept => self.write(length, data),
            _ => Ok(()),
        }
    }

    /// Appends XML in the database's character set, which can be cut inside a character.
    pub fn append_stored_xml(&mut self, digits: &str, decoder: &RawDecoder) -> Result<()> {
        let mut piece = Vec::new();
        sql::decode_hex(digits, &mut piece)?;
        let mut bytes = std::mem::take(&mut self.carry);
        bytes.append(&mut piece);
        // A character of Oracle's UTF8 has up to six bytes.
        for length in (bytes.len().saturating_sub(5)..=bytes.len()).rev() {
            let mut text = String::new();
            if decoder.lob_text(LobKind::Xml, &bytes[..length], &mut text).is_ok() {
                self.append(text.as_bytes())?;
                self.carry = bytes.split_off(length);
                return Ok(());
            }
        }
        Err(SqlError::new("a piece of XML is not in the database's character set").into())
    }

    pub fn check_ended(&self) -> sql::SqlResult<()> {
        if self.carry.is_empty() { Ok(()) } else { Err(SqlError::new("XML is not in the database's character set")) }
    }

    fn trim(&mut self, length: u64) -> Result<()> {
        let known = self.known.units();
        if self.wide_characters > 0 && length != known && length > 0 {
            return self.lose();
        }
        if length == 0 {
            self.wide_characters = 0;
        }
        self.length = Some(length);
        self.known.truncate(length)
    }

    /// Gives up on the value, since an offset could mean either of two places.
    fn lose(&mut self) -> Result<()> {
        (self.length, self.wide_characters) = (None, 0);
        self.known.truncate(0)
    }
}
