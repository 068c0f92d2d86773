//! The `state-` methods of `changes`.

use orefine_model::Result;
use wasmtime::component::Resource;

use super::ENTRY_SIZE;
use crate::memory::{Cause, SharedMemory};
use crate::plugin::broken;
use crate::sandbox::InstanceState;
use crate::sandbox::wit::row_host::{Changes, StateEntry, StateKey};

type ChangesResource = Resource<Changes>;

impl InstanceState {
    fn memory(&mut self, handle: &ChangesResource) -> Result<SharedMemory> {
        self.changes(handle)?.slice.memory.clone().ok_or_else(|| broken("it used state, and has not asked to keep any"))
    }

    /// What a write for the change commits with.
    fn cause_of_write(&mut self, handle: &ChangesResource, change: u32) -> Result<Cause> {
        let call = self.changes(handle)?;
        if !call.slice.plan.draft.feeds_state() {
            return Err(broken("it wrote to its state, and its plan does not say `remember`"));
        }
        if change < std::mem::replace(&mut call.last_writer, change) {
            return Err(broken("it wrote to its state for a change after it had for a later one"));
        }
        let (change, _) = call.slice.log.entry(call.row(change)?);
        Ok((change.transaction, change.sequence))
    }

    pub(super) fn get_entries(
        &mut self,
        handle: &ChangesResource,
        map: &str,
        keys: &[StateKey],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let memory = self.memory(handle)?;
        let keys = keys.iter().map(|key| (&key.parent[..], &key.child[..]));
        memory.lock().get(map, keys, |size| self.charge(ENTRY_SIZE + size))
    }

    pub(super) fn list_entries(
        &mut self,
        handle: &ChangesResource,
        map: &str,
        parent: &[u8],
    ) -> Result<Vec<StateEntry>> {
        let memory = self.memory(handle)?;
        let children = memory.lock().list(map, parent, |size| self.charge(ENTRY_SIZE + size))?;
        Ok(children.into_iter().map(|(child, value)| StateEntry { child, value }).collect())
    }

    pub(super) fn set_entry(
        &mut self,
        handle: &ChangesResource,
        change: u32,
        map: &str,
        StateKey { parent, child }: &StateKey,
        value: Option<&[u8]>,
    ) -> Result<()> {
        self.charge(ENTRY_SIZE + parent.len() + child.len() + value.map_or(0, <[u8]>::len))?;
        let (memory, cause) = (self.memory(handle)?, self.cause_of_write(handle, change)?);
        let written = memory.lock().set(cause, map, parent, child, value)?;
        self.charge(written)
    }

    pub(super) fn clear_entries(&mut self, handle: &ChangesResource, change: u32, map: &str) -> Result<()> {
        let (memory, cause) = (self.memory(handle)?, self.cause_of_write(handle, change)?);
        let written = memory.lock().clear(cause, map);
        self.charge(written)
    }
}
