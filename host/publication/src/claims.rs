//! The topics that a plugin may send rows to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use orefine_model::Result;

use crate::Target;

/// The topic names that are in use, shared by all plugin instances.
///
/// Kafka refuses a topic whose name differs from another's only in `.` and `_`, such as `a.b` and `a_b`. So whichever
/// of the two is used first rules out the other.
#[derive(Default)]
pub struct TopicClaims {
    target: Option<Arc<dyn Target>>,
    names: Mutex<ClaimedNames>,
}

#[derive(Default)]
struct ClaimedNames {
    /// The names, grouped by their spelling with `.` replaced by `_`. A group has several names only in a folder that
    /// an older release wrote.
    taken: HashMap<String, Vec<String>>,
    /// Whether the sink's existing topics have been listed. That is put off until a plugin first routes a row.
    has_listed: bool,
}

impl ClaimedNames {
    fn add(&mut self, topic: &str) {
        let holders = self.taken.entry(topic.replace('.', "_")).or_default();
        if !holders.iter().any(|holder| holder == topic) {
            holders.push(topic.to_owned());
        }
    }
}

impl TopicClaims {
    pub(crate) fn new(target: Option<Arc<dyn Target>>) -> Self {
        Self { target, names: Mutex::default() }
    }

    /// Reserves `topic` and returns `None` if rows may go to it. Otherwise returns the reason, worded to follow "a
    /// topic whose name …".
    pub fn claim(&self, topic: &str) -> Result<Option<&'static str>> {
        let Some(target) = &self.target else { return Ok(None) };
        if let Some(objection) = target.objection(topic) {
            return Ok(Some(objection));
        }
        let mut names = self.names();
        if !names.has_listed {
            target.topics()?.iter().for_each(|name| names.add(name));
            names.has_listed = true;
        }
        let holders = names.taken.entry(topic.replace('.', "_")).or_insert_with(|| vec![topic.to_owned()]);
        let is_free = holders.iter().any(|holder| holder == topic);
        Ok((!is_free).then_some("differs from another topic's only in `.` and `_`"))
    }

    /// Takes the name of a table's own topic, which may not exist yet.
    pub(crate) fn reserve(&self, topic: &str) {
        self.names().add(topic);
    }

    fn names(&self) -> MutexGuard<'_, ClaimedNames> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
