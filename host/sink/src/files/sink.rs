//! Which file each record goes to, and when files are published.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use orefine_model::settings::{Size, Span};
use orefine_model::{Batch, Error, Result, Sink, StateRecord, Stop, StoredState, Table};

use super::part::PartFile;
use super::report::ReportFile;
use super::store::{FileStore, StagedFile};
use super::{entry_file, file_number, file_prefix, home, names_in};
use crate::avro::Schema;
use crate::config::{FilesConfig, TopicTemplate};
use crate::entries::{EntryLog, Writes};
use crate::state::{self, Committed, PositionChange};
use crate::{Encoder, OwnTopic, SinkContext, codes, lock, notices, topic};

/// How often files are looked at while nothing is delivered.
const ROLL_CHECK: Duration = Duration::from_millis(200);
const CHECKS_PER_REPORT: u64 = 5;

pub struct FilesSink {
    config: FilesConfig,
    template: TopicTemplate,
    context: SinkContext,
    encoder: Encoder,
    /// Parallel to the encoder's streams.
    schemas: Vec<Arc<Schema>>,
    committed: Committed,
    entries: EntryLog,
    /// `None` before recovery, and after a commit that is in doubt: the next start settles that.
    folder: Arc<Mutex<Option<SinkFolder>>>,
    roller: Option<(Stop, JoinHandle<()>)>,
}

struct SinkFolder {
    config: FilesConfig,
    prefix: String,
    store: FileStore,
    /// Oldest first.
    parts: Vec<PartFile>,
    /// For each topic, the index of the one part that takes its records, so that its files sort in the order written.
    current: HashMap<String, usize>,
    /// Topics whose folders were searched for files of an earlier state.
    searched: HashSet<String>,
}

impl FilesSink {
    pub fn new(config: &FilesConfig, template: &TopicTemplate, context: &SinkContext, encoder: Encoder) -> Self {
        Self {
            config: config.clone(),
            template: template.clone(),
            context: context.clone(),
            encoder,
            schemas: Vec::new(),
            committed: Committed::default(),
            entries: EntryLog::default(),
            folder: Arc::default(),
            roller: None,
        }
    }

    fn prepare(&mut self, batches: &[Batch]) -> Result<()> {
        batches.iter().try_for_each(|batch| self.encoder.route(batch).map(drop))?;
        let new_streams = &self.encoder.streams[self.schemas.len()..];
        new_streams.iter().filter(|it| it.table().is_some()).try_for_each(|it| self.ensure_unused(&it.topic))?;
        for stream in &mut self.encoder.streams[self.schemas.len()..] {
            stream.value_frame.clear();
            stream.limit = self.config.max_record_size.unwrap_or(Size::mib(64)).0 as usize;
            self.schemas.push(stream.value_schema.clone());
        }
        Ok(())
    }

    /// On a first start, fails if something else has written to the topic's folder.
    fn ensure_unused(&self, topic: &str) -> Result<()> {
        let has_files =
            || Ok::<_, Error>(names_in(&self.config.dir.join(topic))?.iter().any(|it| it.ends_with(".avro")));
        if self.committed.expects_empty_topics && has_files()? { Err(state::checkpoint_missing(topic)) } else { Ok(()) }
    }

    fn commit(&mut self, batches: &[Batch]) -> Result<()> {
        let shared = self.folder.clone();
        let mut slot = lock(&shared);
        let mut folder = slot.take().ok_or_else(|| Error::new(codes::FILES_FAILED, "the sink has stopped"))?;
        let progress = self.encoder.progress.clone();
        let home = home(&self.config, &self.context.pipeline);
        let written = self.write(&mut folder, batches).and_then(|()| {
            Writes::of(batches).map(|writes| entry_file::append(&home, self.entries, &writes)).transpose()
        });
        let entries = match written {
            Ok(entries) => entries,
            Err(error) => {
                self.encoder.progress = progress;
                slot.insert(folder).roll_back();
                return Err(error);
            }
        };
        let mut records = self.committed.records_for(batches);
        records.extend(self.encoder.state_since(&progress));
        records.extend(entries.map(EntryLog::to_record));
        folder.commit(&records)?;
        self.committed.note(&records, batches.last());
        if let Some(entries) = entries
            && std::mem::replace(&mut self.entries, entries).generation != entries.generation
        {
            entry_file::remove_others(&home, entries)?;
        }
        slot.insert(folder).publish_due()
    }

    fn write(&mut self, folder: &mut SinkFolder, batches: &[Batch]) -> Result<()> {
        let mut parts_of_streams: Vec<Option<usize>> = vec![None; self.schemas.len()];
        for batch in batches {
            self.encoder.encode(batch, &mut |record| {
                let Some(value) = record.value else { return Ok(()) };
                let part = match parts_of_streams[record.stream] {
                    Some(part) if !folder.parts[part].is_sealed => part,
                    _ => {
                        let part = folder.part_for(record.topic, Some(&self.schemas[record.stream]))?;
                        *parts_of_streams[record.stream].insert(part)
                    }
                };
                folder.parts[part].append(value)
            })?;
            for (own, notice) in notices::of_batch(&self.context.pipeline, batch) {
                folder.append_line(&own.name(&self.context.pipeline), notice)?;
            }
        }
        folder.sync()
    }

    fn announce_own_stop(&mut self, error: &Error) {
        if notices::is_sinks_to_announce(error) {
            self.write_stop(error);
        }
    }

    fn write_stop(&mut self, error: &Error) {
        let pipeline = &self.context.pipeline;
        commit_notice(&self.folder, pipeline, notices::of_stop(pipeline, error, self.committed.mark.as_ref()));
    }

    fn start_roller(&mut self) {
        let (end, folder, context) = (Stop::default(), self.folder.clone(), self.context.clone());
        let (ended, report) = (end.clone(), ReportFile::new(&self.config, &context.pipeline));
        let post = move |folder: &Mutex<_>| {
            let (bulletin, pipeline) = (context.reporter.0(), &context.pipeline);
            report.post(&bulletin.report);
            bulletin.events.iter().for_each(|it| commit_notice(folder, pipeline, notices::of_event(pipeline, it)));
        };
        post(&folder);
        let thread = std::thread::spawn(move || {
            for check in (1..).take_while(|_| !ended.wait(ROLL_CHECK)) {
                if check % CHECKS_PER_REPORT == 0 {
                    post(&folder);
                }
                // The next delivery meets the same fault, and reports it.
                let _ = lock(&folder).as_mut().map(SinkFolder::publish_due);
            }
        });
        self.roller = Some((end, thread));
    }
}

/// Commits an ops event by itself, if the folder can still be written.
fn commit_notice(folder: &Mutex<Option<SinkFolder>>, pipeline: &str, notice: Vec<u8>) {
    let mut slot = lock(folder);
    let Some(mut folder) = slot.take() else { return };
    let written = folder.append_line(&OwnTopic::Ops.name(pipeline), notice);
    let written = written.and_then(|()| folder.sync());
    if written.is_err() {
        folder.roll_back();
    } else if folder.commit(&[]).is_err() {
        return;
    }
    *slot = Some(folder);
}

impl SinkFolder {
    /// A file has one schema, so a record of another one ends the topic's file.
    fn part_for(&mut self, topic: &str, schema: Option<&Arc<Schema>>) -> Result<usize> {
        if let Some(&index) = self.current.get(topic) {
            if self.parts[index].schema.as_ref() == schema {
                return Ok(index);
            }
            self.parts[index].is_sealed = true;
        }
        let mut least = 1;
        if self.searched.insert(topic.to_owned()) {
            let names = names_in(&self.config.dir.join(topic))?;
            least += names.iter().filter_map(|name| file_number(&self.prefix, name)).max().unwrap_or(0);
        }
        let extension = if schema.is_some() { "avro" } else { "jsonl" };
        let name = format!("{}{:012}.{extension}", self.prefix, self.store.next_file(least));
        let path = self.store.staging_path(&name);
        self.parts.push(PartFile::new(topic.to_owned(), schema.cloned(), name, path, self.config.compression));
        self.current.insert(topic.to_owned(), self.parts.len() - 1);
        Ok(self.parts.len() - 1)
    }

    fn append_line(&mut self, topic: &str, mut line: Vec<u8>) -> Result<()> {
        let part = self.part_for(topic, None)?;
        line.push(b'\n');
        self.parts[part].append(&line)
    }

    /// Makes all that was appended durable.
    fn sync(&mut self) -> Result<()> {
        let mut changed: Vec<_> = self.parts.iter_mut().filter(|part| part.has_new_records()).collect();
        if !self.store.disk.prefers_whole_sync(changed.len()) {
            return changed.into_iter().try_for_each(PartFile::sync);
        }
        changed.iter_mut().try_for_each(|part| part.flush().map(drop))?;
        self.store.disk.sync_whole()
    }

    /// Goes back to the last commit. The next start removes the files that were begun since.
    fn roll_back(&mut self) {
        self.parts.iter_mut().for_each(PartFile::roll_back);
        self.keep_parts(|part| part.staged.length > 0);
    }

    fn keep_parts(&mut self, is_kept: impl FnMut(&PartFile) -> bool) {
        self.parts.retain(is_kept);
        let open = self.parts.iter().enumerate().filter(|(_, part)| !part.is_sealed);
        self.current = open.map(|(index, part)| (part.staged.topic.clone(), index)).collect();
    }

    fn commit(&mut self, records: &[StateRecord]) -> Result<()> {
        let staged = self.parts.iter().map(|part| StagedFile { length: part.written, ..part.staged.clone() });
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
    fn publish(&mut self, is_due: impl Fn(&PartFile) -> bool) -> Result<()> {
        let due: HashSet<_> = self.parts.iter().filter(|part| is_due(part)).map(|it| it.staged.name.clone()).collect();
        if due.is_empty() {
            return Ok(());
        }
        let outcome = self.store.publish(&due);
        let staged: HashSet<_> = self.store.staged().iter().map(|staged| staged.name.clone()).collect();
        self.keep_parts(|part| staged.contains(&part.staged.name));
        outcome
    }
}

impl Sink for FilesSink {
    fn recover(&mut self, _: &Stop) -> Result<StoredState> {
        self.close()?;
        let (store, state) = FileStore::open(&self.config, &self.context, PositionChange::None)?;
        self.encoder.resume(&state)?;
        self.committed = Committed::new(&state, &self.context);
        self.entries = EntryLog::read(&state)?;
        *lock(&self.folder) = Some(SinkFolder {
            config: self.config.clone(),
            prefix: file_prefix(&self.context.pipeline),
            store,
            parts: Vec::new(),
            current: HashMap::new(),
            searched: HashSet::new(),
        });
        self.start_roller();
        Ok(state)
    }

    fn start(&mut self, tables: &[Arc<Table>], _: &Stop) -> Result<()> {
        let mut topics = tables.iter().map(|table| topic::of_table(&self.template, &self.context, &table.name));
        topics.try_for_each(|topic| self.ensure_unused(&topic)).inspect_err(|error| self.announce_own_stop(error))
    }

    fn deliver(&mut self, batches: &[Batch], _: &Stop) -> Result<()> {
        let outcome = self.prepare(batches).and_then(|()| {
            let is_idle = self.committed.covers(batches) && !self.encoder.is_heartbeat_due();
            if is_idle { Ok(()) } else { self.commit(batches) }
        });
        outcome.inspect_err(|error| self.announce_own_stop(error))
    }

    fn announce_stop(&mut self, error: &Error, _: &Stop) {
        self.write_stop(error);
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
