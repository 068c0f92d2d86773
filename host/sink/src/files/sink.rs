//! Which file each record goes to, and when files are published.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use orefine_model::settings::{Size, Span};
use orefine_model::{Batch, Error, Result, Sink, StateRecord, Stop, StoredState};

use super::names_in;
use super::part::{Lane, Part};
use super::store::{Staged, Store};
use crate::avro::Schema;
use crate::config::FilesConfig;
use crate::state::{self, Committed};
use crate::{Encoder, SinkContext, codes, lock, notices, topic};

/// How often files are looked at while nothing is delivered.
const ROLL_CHECK: Duration = Duration::from_millis(200);

pub struct FilesSink {
    config: FilesConfig,
    context: SinkContext,
    encoder: Encoder,
    /// Parallel to the encoder's streams.
    lanes: Vec<(Lane, Arc<Schema>)>,
    committed: Committed,
    /// `None` before recovery, and after a commit that is in doubt: the next start settles that.
    folder: Arc<Mutex<Option<Folder>>>,
    roller: Option<(Stop, JoinHandle<()>)>,
}

struct Folder {
    config: FilesConfig,
    prefix: String,
    store: Store,
    /// Oldest first.
    parts: Vec<Part>,
    /// Indexes into `parts`, of those that take records.
    current: HashMap<Lane, usize>,
    /// Topics whose folders were searched for files of an earlier state.
    searched: HashSet<String>,
}

impl FilesSink {
    pub fn new(config: &FilesConfig, context: &SinkContext, encoder: Encoder) -> Self {
        let (config, context, committed) = (config.clone(), context.clone(), Committed::default());
        Self { config, context, encoder, lanes: Vec::new(), committed, folder: Arc::default(), roller: None }
    }

    fn prepare(&mut self, batches: &[Batch]) -> Result<()> {
        batches.iter().try_for_each(|batch| self.encoder.route(batch).map(drop))?;
        if self.committed.expects_empty_topics {
            for topic in self.encoder.table_topics() {
                if names_in(&self.config.dir.join(topic))?.iter().any(|name| name.ends_with(".avro")) {
                    return Err(state::checkpoint_missing(topic));
                }
            }
            self.committed.expects_empty_topics = self.encoder.table_topics().next().is_none();
        }
        for stream in &mut self.encoder.streams[self.lanes.len()..] {
            stream.value_frame.clear();
            stream.limit = self.config.max_record_size.unwrap_or(Size::mib(64)).0 as usize;
            let lane = Lane { topic: stream.topic.clone(), table: stream.table().map(|table| table.id) };
            self.lanes.push((lane, stream.value_schema.clone()));
        }
        Ok(())
    }

    fn write(&mut self, folder: &mut Folder, batches: &[Batch]) -> Result<()> {
        let mut parts_of_streams: Vec<Option<usize>> = vec![None; self.lanes.len()];
        for batch in batches {
            self.encoder.encode(batch, &mut |record| {
                let Some(value) = record.value else { return Ok(()) };
                let part = match parts_of_streams[record.stream] {
                    Some(part) if !folder.parts[part].is_sealed => part,
                    _ => {
                        let (lane, schema) = &self.lanes[record.stream];
                        *parts_of_streams[record.stream].insert(folder.part_for(lane, Some(schema))?)
                    }
                };
                folder.parts[part].append(value)
            })?;
            for (own, mut notice) in notices::of_batch(&self.context.pipeline, batch) {
                let part = folder.part_for(&Lane { topic: own.name(&self.context.pipeline), table: None }, None)?;
                notice.push(b'\n');
                folder.parts[part].append(&notice)?;
            }
        }
        folder.parts.iter_mut().try_for_each(Part::sync)
    }

    fn start_roller(&mut self) {
        let (end, folder) = (Stop::default(), self.folder.clone());
        let ended = end.clone();
        let thread = std::thread::spawn(move || {
            while !ended.wait(ROLL_CHECK) {
                // The next delivery meets the same fault, and reports it.
                let _ = lock(&folder).as_mut().map(Folder::publish_due);
            }
        });
        self.roller = Some((end, thread));
    }
}

impl Folder {
    fn part_for(&mut self, lane: &Lane, schema: Option<&Arc<Schema>>) -> Result<usize> {
        if let Some(&index) = self.current.get(lane) {
            if self.parts[index].schema.as_ref() == schema {
                return Ok(index);
            }
            self.parts[index].is_sealed = true;
        }
        let mut least = 1;
        if self.searched.insert(lane.topic.clone()) {
            let number = |name: &String| name.strip_prefix(&self.prefix)?.split('.').next()?.parse::<u32>().ok();
            least += names_in(&self.config.dir.join(&lane.topic))?.iter().filter_map(number).max().map_or(0, u64::from);
        }
        let extension = if schema.is_some() { "avro" } else { "jsonl" };
        let name = format!("{}{:012}.{extension}", self.prefix, self.store.next_file(least));
        let path = self.store.staging_path(&name);
        self.parts.push(Part::new(lane.clone(), schema.cloned(), name, path, self.config.compression));
        self.current.insert(lane.clone(), self.parts.len() - 1);
        Ok(self.parts.len() - 1)
    }

    fn commit(&mut self, records: &[StateRecord]) -> Result<()> {
        let staged = self.parts.iter().map(|part| Staged { length: part.written, ..part.staged.clone() });
        self.store.commit(records, staged.collect())?;
        self.parts.iter_mut().for_each(|part| part.staged.length = part.written);
        Ok(())
    }

    fn publish_due(&mut self) -> Result<()> {
        let size = self.config.roll_size.unwrap_or(Size::mib(128)).0;
        let age = self.config.roll_after.unwrap_or(Span::seconds(10)).0;
        self.publish(|part| part.is_sealed || part.staged.length >= size || part.created.elapsed() >= age)
    }

    /// Only committed records are published.
    fn publish(&mut self, is_due: impl Fn(&Part) -> bool) -> Result<()> {
        let (mut outcome, count) = (Ok(()), self.parts.len());
        self.parts.retain(|part| {
            if outcome.is_err() || part.staged.length == 0 || !is_due(part) {
                return true;
            }
            outcome = self.store.publish(&part.staged);
            outcome.is_err()
        });
        if self.parts.len() < count {
            self.current = self.parts.iter().enumerate().map(|(index, part)| (part.lane.clone(), index)).collect();
        }
        outcome
    }
}

impl Sink for FilesSink {
    fn recover(&mut self, _: &Stop) -> Result<StoredState> {
        self.close()?;
        let (store, state) = Store::open(&self.config, &self.context.pipeline)?;
        self.encoder.resume(&state)?;
        self.committed = Committed::new(&state, &self.context);
        *lock(&self.folder) = Some(Folder {
            config: self.config.clone(),
            prefix: topic::made_legal(&self.context.pipeline) + "-",
            store,
            parts: Vec::new(),
            current: HashMap::new(),
            searched: HashSet::new(),
        });
        self.start_roller();
        Ok(state)
    }

    fn deliver(&mut self, batches: &[Batch], _: &Stop) -> Result<()> {
        self.prepare(batches)?;
        if self.committed.covers(batches) && !self.encoder.is_heartbeat_due() {
            return Ok(());
        }
        let shared = self.folder.clone();
        let mut slot = lock(&shared);
        let mut folder = slot.take().ok_or_else(|| Error::new(codes::FILES_FAILED, "the sink has stopped"))?;
        let progress = self.encoder.progress.clone();
        if let Err(error) = self.write(&mut folder, batches) {
            // What cannot be published now is published by the next start.
            let _ = folder.publish(|_| true);
            return Err(error);
        }
        let mut records = self.committed.records_for(batches);
        records.extend(self.encoder.state_since(&progress));
        folder.commit(&records)?;
        self.committed.note(&records);
        slot.insert(folder).publish_due()
    }

    fn close(&mut self) -> Result<()> {
        if let Some((end, thread)) = self.roller.take() {
            end.request();
            let _ = thread.join();
        }
        lock(&self.folder).take().map_or(Ok(()), |mut folder| folder.publish(|_| true))
    }
}

impl Drop for FilesSink {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!("committed files stay hidden until the next start: {}", error.cause());
        }
    }
}
