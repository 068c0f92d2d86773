//! How each container stores text and local times.

use std::sync::Arc;

use foldhash::HashMap;
use orefine_model::CharacterSets;

use crate::raw::RawDecoder;

#[derive(Default)]
pub struct Decoders {
    /// For the containers that have none of their own.
    common: Arc<RawDecoder>,
    by_container: HashMap<u32, Arc<RawDecoder>>,
}

impl Decoders {
    pub fn set(&mut self, container: Option<u32>, sets: &CharacterSets) {
        let decoder = Arc::new(RawDecoder::new(sets));
        match container {
            Some(container) => drop(self.by_container.insert(container, decoder)),
            None => self.common = decoder,
        }
    }

    pub fn of(&self, container: u32) -> &Arc<RawDecoder> {
        self.by_container.get(&container).unwrap_or(&self.common)
    }
}
