//! Finds orders of plugins in which one undoes the purpose of another, such as copying a column before it is masked.

use std::collections::BTreeSet;

use orefine_model::Result;
use orefine_publication::{Way, acknowledge_line};

use crate::plan::refused;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Contradiction {
    /// The `acknowledge` entry that accepts this order. It names no table, so one entry covers all tables.
    text: String,
    pub cause: String,
    fix: String,
}

impl Contradiction {
    pub fn hidden_late(copier: &str, way: &Way, column: &str, hider: &str) -> Self {
        let done = match way {
            Way::Field | Way::Key => "copied into another field".into(),
            Way::Header => "put in a header".into(),
            Way::Topic => "put in a topic's name".into(),
            Way::Store => "stored".into(),
            Way::Http(host) => format!("sent to {host}"),
        };
        Self {
            text: format!("order:{copier}:{hider}:{column}"),
            cause: format!("plugin `{hider}` hides {column}, which plugin `{copier}` may already have {done}"),
            fix: format!("put `{hider}` before `{copier}`, or have `{copier}` leave {column} out"),
        }
    }

    pub fn filtered_late(sender: &str, way: &Way, filter: &str) -> Self {
        let done = if let Way::Http(host) = way { format!("sent to {host}") } else { "stored".into() };
        Self {
            text: format!("order:{sender}:{filter}"),
            cause: format!("plugin `{filter}` withholds rows whose values plugin `{sender}` has already {done}"),
            fix: format!("put `{filter}` before `{sender}`"),
        }
    }

    pub fn shared_early(sharer: &str, filter: &str) -> Self {
        Self {
            text: format!("order:{sharer}:{filter}"),
            cause: format!("plugin `{filter}` withholds rows whose values plugin `{sharer}` has put into other rows"),
            fix: format!("put `{filter}` before `{sharer}`"),
        }
    }

    pub fn masked_early(mask: &str, column: &str, filter: &str) -> Self {
        Self {
            text: format!("order:{mask}:{filter}:{column}"),
            cause: format!(
                "plugin `{filter}` tests {column} after `{mask}` has masked it, so it never sees its values"
            ),
            fix: format!("put `{filter}` before `{mask}`"),
        }
    }
}

pub(super) fn refuse_unless_acknowledged(
    contradictions: &BTreeSet<Contradiction>,
    acknowledged: &[String],
) -> Result<()> {
    let refused_ones: Vec<_> = contradictions.iter().filter(|it| !acknowledged.contains(&it.text)).collect();
    let Some(Contradiction { cause, fix, text }) = refused_ones.first() else { return Ok(()) };
    // Suggest only the entry for the problem that the message describes, so that no other is accepted unseen.
    let line = acknowledge_line(&[std::slice::from_ref(text), acknowledged].concat());
    Err(refused(
        cause.clone(),
        &format!("{fix}; or, if this is meant, keep at the top of the config:\n          {line}"),
    ))
}
