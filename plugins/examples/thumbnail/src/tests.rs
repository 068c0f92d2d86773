use std::io::Cursor;

use image::{GenericImageView, ImageFormat, RgbImage};
use orefine_sdk::Result;
use orefine_sdk::testing::{self, Json, Table, bytes, hex, json};

fn picture(format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    RgbImage::new(64, 32).write_to(&mut file, format).unwrap();
    file.into_inner()
}

fn thumbnail(row: Json) -> Result<Vec<u8>> {
    let table = Table::new("SHOP.FILES").key("ID", "number").column("MIME", "text").column("DATA", "blob");
    let config = json!({"column": "DATA", "mime_column": "MIME", "pixels": 16});
    Ok(bytes(
        &testing::lobs::<super::Thumbnail>(config, &table, json!([{"op": "c", "after": row}]))?[0]["after"]["DATA"],
    ))
}

#[test]
fn a_picture_shrinks_and_keeps_its_shape_and_format() {
    let jpeg = json!({"MIME": "image/jpeg", "DATA": hex(picture(ImageFormat::Jpeg))});
    let png_of_unlogged_type = json!({"DATA": hex(picture(ImageFormat::Png))});
    for (row, format) in [(jpeg, ImageFormat::Jpeg), (png_of_unlogged_type, ImageFormat::Png)] {
        let small = image::load_from_memory_with_format(&thumbnail(row).unwrap(), format).unwrap();
        assert_eq!(small.dimensions(), (16, 8));
    }
}

#[test]
fn the_mime_type_decides_what_is_a_picture() {
    assert_eq!(thumbnail(json!({"MIME": "application/pdf", "DATA": hex("%PDF")})).unwrap(), b"%PDF");
    assert!(thumbnail(json!({"MIME": "image/png", "DATA": hex("%PDF")})).is_err());
}
