//! The folder or S3 prefix that the operator grants with `grants.store`.

use crate::{Lob, host};

/// Stores `content` and returns the object's URL once it is durable.
///
/// `name` is relative to the grant, with `/` between its parts. The content never passes through the
/// plugin's memory. If the store is down, the engine ends the plugin's call and repeats it later, so
/// choose a name that is the same each time, such as the content's hash.
pub fn put(name: &str, content: &Lob, content_type: Option<&str>) -> String {
    host::put(name, content.handle(), content_type)
}
