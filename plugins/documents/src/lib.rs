//! Reads JSON and XML as Oracle stores them, for the plugins that look inside documents.
//!
//! A document is read as a stream, so it may be larger than a plugin's memory. [`json`] and [`xml`] find the values at
//! given paths, or the elements of a list, and [`field`] converts the text that they find to a column's type.

mod encoding;
pub mod json;
mod lax_json;
pub mod xml;

use orefine_sdk::{DataType, Result, Value};
use quick_xml::events::BytesStart;

pub use crate::encoding::open;
pub use crate::lax_json::StrictJson;

/// The value that a document's text gives a field of this type.
pub fn field<'a>(text: &'a str, data_type: &DataType) -> Result<Option<Value<'a>>> {
    // Documents lay out numbers and dates with blanks around them, and leave them empty for "none".
    let text = if data_type.is_text() { Some(text) } else { Some(text.trim()).filter(|text| !text.is_empty()) };
    text.map(|text| Value::parse(text, data_type)).transpose()
}

/// Whether the element has `xsi:nil="true"`, which is XML's null, under any prefix.
pub fn is_nil(element: &BytesStart<'_>) -> bool {
    element.attributes().flatten().any(|attribute| {
        let is_prefixed = attribute.key.prefix().is_some() && attribute.key.as_namespace_binding().is_none();
        is_prefixed && attribute.key.local_name().as_ref() == "nil" && matches!(attribute.value.trim(), "true" | "1")
    })
}
