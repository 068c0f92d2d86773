//! `lob` and `lob-writer`.

use orefine_model::{DataType, Lob, Result, SpoolWriter};
use ring::digest::{Context, SHA256};
use wasmtime::component::Resource;

use super::{ENTRY_SIZE, HostResult};
use crate::plugin::broken;
use crate::sandbox::wit::content as wit;
use crate::sandbox::{InstanceState, stale_handle};

const LONGEST_READ: u64 = 1 << 20;
/// From this size on, a second thread reads and decrypts a LOB while the first hashes or checks it.
const READ_AHEAD_FROM: u64 = 16 << 20;
/// Each may buffer content in memory.
const MOST_OPEN_WRITERS: usize = 16;

pub(crate) enum LobResource {
    Lob(Lob),
    Writer(Box<dyn SpoolWriter>),
}

impl InstanceState {
    pub(super) fn hand_over<R: 'static>(&mut self, content: LobResource) -> HostResult<Resource<R>> {
        self.charge(ENTRY_SIZE)?;
        let handle = self.new_handle();
        self.call.contents.insert(handle, content);
        Ok(Resource::new_own(handle))
    }

    pub(super) fn lob_behind(&self, handle: &Resource<wit::Lob>) -> Result<Lob> {
        match self.call.contents.get(&handle.rep()) {
            Some(LobResource::Lob(lob)) => Ok(lob.clone()),
            _ => Err(stale_handle()),
        }
    }

    /// Refuses content that the column `name` cannot hold.
    pub(super) fn check_content(&self, lob: &Lob, data_type: &DataType, name: &str) -> Result<()> {
        let DataType::Lob(kind) = data_type else {
            return Err(broken(format_args!("it put a LOB in {name}, which is {data_type}")));
        };
        if !kind.is_text() {
            return Ok(());
        }
        let invalid = || broken(format_args!("{name}: the text is not valid UTF-8"));
        let mut unchecked = Vec::new();
        self.each_piece(lob, |piece| {
            unchecked.extend_from_slice(piece);
            let valid = match std::str::from_utf8(&unchecked) {
                Ok(text) => text.len(),
                Err(error) if error.error_len().is_none() => error.valid_up_to(),
                Err(_) => return Err(invalid()),
            };
            unchecked.drain(..valid);
            Ok(())
        })?;
        if unchecked.is_empty() { Ok(()) } else { Err(invalid()) }
    }

    fn each_piece(&self, lob: &Lob, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(content) = lob.as_inline() {
            return visit(content);
        }
        let pieces = (0..lob.size()).step_by(LONGEST_READ as usize).map(|offset| {
            let mut piece = vec![0; (lob.size() - offset).min(LONGEST_READ) as usize];
            lob.read_at(offset, &mut piece).map(|_| piece)
        });
        let take = |piece: Result<Vec<u8>>| self.check_time().and_then(|()| visit(&piece?));
        if lob.size() < READ_AHEAD_FROM {
            return pieces.into_iter().try_for_each(take);
        }
        std::thread::scope(|scope| {
            let (sender, read) = std::sync::mpsc::sync_channel(2);
            scope.spawn(move || pieces.into_iter().try_for_each(|piece| sender.send(piece)).is_ok());
            read.into_iter().try_for_each(take)
        })
    }

    fn take_writer(&mut self, handle: &Resource<wit::LobWriter>) -> Option<Box<dyn SpoolWriter>> {
        let LobResource::Writer(writer) = self.call.contents.remove(&handle.rep())? else { return None };
        self.call.open_writers -= 1;
        Some(writer)
    }
}

impl wit::HostLob for InstanceState {
    fn size(&mut self, handle: Resource<wit::Lob>) -> HostResult<u64> {
        Ok(self.lob_behind(&handle)?.size())
    }

    fn read(&mut self, handle: Resource<wit::Lob>, offset: u64, length: u32) -> HostResult<Vec<u8>> {
        let lob = self.lob_behind(&handle)?;
        let mut bytes = vec![0; lob.size().saturating_sub(offset).min(length.into()).min(LONGEST_READ) as usize];
        lob.read_at(offset, &mut bytes)?;
        Ok(bytes)
    }

    fn sha256(&mut self, handle: Resource<wit::Lob>) -> HostResult<Vec<u8>> {
        let mut hash = Context::new(&SHA256);
        self.each_piece(&self.lob_behind(&handle)?, |piece| {
            hash.update(piece);
            Ok(())
        })?;
        Ok(hash.finish().as_ref().to_vec())
    }

    fn drop(&mut self, handle: Resource<wit::Lob>) -> HostResult {
        self.call.contents.remove(&handle.rep());
        Ok(())
    }
}

impl wit::HostLobWriter for InstanceState {
    fn new(&mut self) -> HostResult<Resource<wit::LobWriter>> {
        let spool = self.environment.spool.as_ref().ok_or_else(|| broken("it made a LOB while describing itself"))?;
        if self.call.open_writers == MOST_OPEN_WRITERS {
            return Err(broken(format_args!("it has over {MOST_OPEN_WRITERS} unfinished LOB writers")).into());
        }
        let writer = spool.create()?;
        self.call.open_writers += 1;
        self.hand_over(LobResource::Writer(writer))
    }

    fn write(&mut self, handle: Resource<wit::LobWriter>, bytes: Vec<u8>) -> HostResult {
        self.charge_lob(bytes.len())?;
        match self.call.contents.get_mut(&handle.rep()) {
            Some(LobResource::Writer(writer)) => Ok(writer.append(&bytes)?),
            _ => Err(stale_handle().into()),
        }
    }

    fn finish(&mut self, handle: Resource<wit::LobWriter>) -> HostResult<Resource<wit::Lob>> {
        let lob = self.take_writer(&handle).ok_or_else(stale_handle)?.finish()?;
        self.charge(lob.as_inline().map_or(0, <[u8]>::len))?;
        self.hand_over(LobResource::Lob(lob))
    }

    fn drop(&mut self, handle: Resource<wit::LobWriter>) -> HostResult {
        self.take_writer(&handle);
        Ok(())
    }
}
