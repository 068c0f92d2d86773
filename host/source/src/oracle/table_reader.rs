//! Reads whole tables for the plugins, on connections of its own.

use std::sync::Arc;

use orefine_model::{Result, Scn, SnapshotChunk, Stop, Table, TableReader};

use super::catalog::Listing;
use super::mine::MinerContext;
use super::session::Interrupt;
use super::site::ReadSession;
use super::zone::Clock;
use super::{OracleSource, snapshot};

struct WholeTables {
    context: MinerContext,
    chunk_size: u64,
    listing: Listing,
}

impl OracleSource {
    pub fn table_reader(&self) -> Box<dyn TableReader> {
        let (context, listing) = (self.context.clone(), self.tables.listing.clone());
        Box::new(WholeTables { context, chunk_size: self.snapshot.chunk_size.0, listing })
    }
}

impl TableReader for WholeTables {
    fn current_scn(&mut self, stop: &Stop) -> Result<Scn> {
        Ok(ReadSession::new(self.context.site.clone(), Interrupt::default()).run(None, stop, Clock::read)?.scn)
    }

    fn read(
        &mut self,
        table: &Arc<Table>,
        scn: Scn,
        stop: &Stop,
        take: &mut dyn FnMut(SnapshotChunk) -> Result<()>,
    ) -> Result<()> {
        snapshot::read_table(&self.context, self.chunk_size, &self.listing, table, scn, stop, take)
    }
}
