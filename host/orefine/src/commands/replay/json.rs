//! Changes as lines of JSON. A LOB passes through in pieces, so a line can be longer than memory.

use std::io::{self, Read, Write};

use orefine_model::{Batch, Cell, Column, DataType, Lob, Result, Routing, Sink, Stop, StoredState, Value};

use super::{ChangeView, Shown, text};
use crate::output;

const LOB_PIECE: u64 = 64 << 10;

/// A sink that writes every change and remembers nothing.
pub struct JsonLines<W> {
    out: W,
}

impl<W: Write + Send> JsonLines<W> {
    pub fn new(out: W) -> Self {
        Self { out }
    }

    fn image(&mut self, shown: Shown<'_>, image: Option<u32>) -> io::Result<()> {
        if image.is_some() { self.object(&mut shown.image(image)) } else { self.out.write_all(b"null") }
    }

    fn object(&mut self, cells: &mut dyn Iterator<Item = (&Column, Cell<'_>)>) -> io::Result<()> {
        self.out.write_all(b"{")?;
        for (count, (column, cell)) in cells.filter(|(_, cell)| !matches!(cell, Cell::NotInRedo)).enumerate() {
            self.out.write_all(if count == 0 { b"" } else { b"," })?;
            self.string(&column.name)?;
            self.out.write_all(b":")?;
            match cell {
                Cell::Value(value) => self.value(&column.data_type, value)?,
                _ => self.out.write_all(b"null")?,
            }
        }
        self.out.write_all(b"}")
    }

    fn value(&mut self, data_type: &DataType, value: Value<'_>) -> io::Result<()> {
        match (value, data_type) {
            (Value::Lob(lob), _) => self.lob(lob, matches!(data_type, DataType::Lob(kind) if kind.is_text())),
            (Value::Record(cells, image), DataType::Record(fields)) => {
                self.object(&mut fields.iter().zip(cells.iter().map(|cells| cells.cell(image))))
            }
            (Value::Int(truth), DataType::Boolean) => write!(self.out, "{}", truth != 0),
            _ => self.string(&text::scalar(data_type, value).unwrap_or_default()),
        }
    }

    fn lob(&mut self, lob: &Lob, is_text: bool) -> io::Result<()> {
        let (mut reader, mut piece) = (lob.reader(), vec![0; lob.size().min(LOB_PIECE) as usize]);
        self.out.write_all(b"\"")?;
        while let count @ 1.. = reader.read(&mut piece)? {
            match is_text {
                true => self.escaped(&piece[..count])?,
                false => self.out.write_all(const_hex::encode(&piece[..count]).as_bytes())?,
            }
        }
        self.out.write_all(b"\"")
    }

    fn string(&mut self, text: &str) -> io::Result<()> {
        self.out.write_all(b"\"")?;
        self.escaped(text.as_bytes())?;
        self.out.write_all(b"\"")
    }

    /// Works on bytes, since a LOB's piece can end inside a character.
    fn escaped(&mut self, mut text: &[u8]) -> io::Result<()> {
        while let Some(at) = text.iter().position(|&byte| matches!(byte, 0..0x20 | b'"' | b'\\')) {
            self.out.write_all(&text[..at])?;
            match text[at] {
                b'\n' => self.out.write_all(b"\\n")?,
                b'\r' => self.out.write_all(b"\\r")?,
                b'\t' => self.out.write_all(b"\\t")?,
                byte @ (b'"' | b'\\') => self.out.write_all(&[b'\\', byte])?,
                control => write!(self.out, "\\u{control:04x}")?,
            }
            text = &text[at + 1..];
        }
        self.out.write_all(text)
    }

    fn routing(&mut self, routing: &Routing) -> io::Result<()> {
        if let Some(topic) = &routing.topic {
            self.out.write_all(b",\"topic\":")?;
            self.string(topic)?;
        }
        if !routing.headers.is_empty() {
            let headers =
                routing.headers.iter().map(|(name, value)| (name.clone(), String::from_utf8_lossy(value).into()));
            write!(self.out, ",\"headers\":{}", serde_json::Value::Object(headers.collect()))?;
        }
        Ok(())
    }
}

impl<W: Write + Send> ChangeView for JsonLines<W> {
    fn show(&mut self, shown: Shown<'_>) -> io::Result<()> {
        let Shown { change, block, transaction } = shown;
        write!(self.out, "{{\"op\":\"{}\",\"table\":", change.op.letter())?;
        self.string(&block.table.name.to_string())?;
        self.out.write_all(b",\"before\":")?;
        self.image(shown, change.before)?;
        self.out.write_all(b",\"after\":")?;
        self.image(shown, change.after)?;
        write!(self.out, ",\"scn\":{},\"commit_scn\":{},\"xid\":", change.scn, transaction.commit_scn)?;
        match transaction.id {
            Some(id) => write!(self.out, "\"{}\"", id.xid)?,
            None => self.out.write_all(b"null")?,
        }
        if let Some(routing) = &change.routing {
            self.routing(routing)?;
        }
        self.out.write_all(b"}\n")
    }

    fn finish(&mut self, _: bool) -> io::Result<()> {
        self.out.flush()
    }
}

impl<W: Write + Send> Sink for JsonLines<W> {
    fn recover(&mut self, _: &Stop) -> Result<StoredState> {
        Ok(StoredState::default())
    }

    fn deliver(&mut self, batches: &[Batch], _: &Stop) -> Result<()> {
        batches.iter().flat_map(Shown::all).try_for_each(|shown| self.show(shown)).map_err(output::failed)
    }

    fn close(&mut self) -> Result<()> {
        self.out.flush().map_err(output::failed)
    }
}
