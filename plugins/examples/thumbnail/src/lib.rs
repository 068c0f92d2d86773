//! Replaces each picture by a small one, with the `image` crate. The row's MIME type says which LOBs are pictures.

use std::io::Cursor;

use image::{ImageFormat, ImageReader};
use orefine_sdk::{
    Cell, Column, ColumnInfo, DataType, Lob, LobPlan, LobTransform, LobValue, Manifest, Outcome, Result, Table, Text,
};
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    column: String,
    mime_column: String,
    pixels: Option<std::num::NonZeroU32>,
}

struct Thumbnail {
    mime_type: Column<Text>,
    pixels: u32,
}

impl LobTransform for Thumbnail {
    type Config = Config;

    fn describe(manifest: &mut Manifest) {
        manifest
            .required("column", "The BLOB that may hold a PNG or JPEG picture")
            .required("mime_column", "The column that holds its MIME type")
            .optional("pixels", "The most that a picture may measure each way; 128 by default")
            .deterministic();
    }

    fn columns(config: &Config, table: &Table) -> Result<Vec<ColumnInfo>> {
        Ok(table.select_lobs(&[&config.column]))
    }

    fn plan(config: &Config, column: &mut LobPlan<'_>) -> Result<Self> {
        column.rewrite(DataType::Blob);
        Ok(Self { mime_type: column.read(&config.mime_column)?, pixels: config.pixels.map_or(128, Into::into) })
    }

    fn lob(&mut self, lob: &LobValue) -> Result<Outcome> {
        let format = match lob.get(self.mime_type) {
            Cell::Value(mime_type) => ImageFormat::from_mime_type(mime_type),
            Cell::Null => None,
            // An update of the picture alone may not log its type, so look at the content.
            Cell::NotInRedo => ImageReader::new(lob.reader()).with_guessed_format()?.format(),
        };
        let Some(format) = format.filter(|format| format.reading_enabled() && lob.content().size() > 0) else {
            return Ok(Outcome::Keep);
        };
        let picture = ImageReader::with_format(lob.reader(), format).decode()?;
        if picture.width().max(picture.height()) <= self.pixels {
            return Ok(Outcome::Keep);
        }
        // The format stays, so that the row's MIME type stays true.
        let mut small = Cursor::new(Vec::new());
        picture.thumbnail(self.pixels, self.pixels).write_to(&mut small, format)?;
        Ok(Outcome::Replace(Lob::from_bytes(small.into_inner())))
    }
}

orefine_sdk::export!(lobs = Thumbnail);

#[cfg(test)]
mod tests;
