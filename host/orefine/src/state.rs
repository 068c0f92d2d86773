//! All the namespaces of a pipeline's state, and what is done to them as a whole.

use std::sync::{Arc, OnceLock};

use orefine_model::{Code, Error, Lob, Namespace, OnOffsets, Result, Spool, SpoolWriter, StateRecord, StoredState};
use orefine_redo::{BufferConfig, Spill};
use orefine_sink::BulkState;

fn namespaces() -> impl Iterator<Item = &'static Namespace> {
    let of_crates = [
        orefine_source::NAMESPACES,
        orefine_redo::NAMESPACES,
        orefine_outlet::NAMESPACES,
        orefine_plugin::NAMESPACES,
        orefine_publication::NAMESPACES,
        orefine_sink::NAMESPACES,
    ];
    of_crates.into_iter().flatten().copied()
}

fn owner_of(key: &str) -> Option<&'static Namespace> {
    namespaces().find(|namespace| namespace.owns(key))
}

/// Fails on state that a later release wrote. This release would not update that state, and it would silently fall
/// behind the position.
pub fn ensure_known(state: &StoredState) -> Result<()> {
    for key in state.records.keys() {
        let Some(found) = state.format_of(key) else { continue };
        let cause = match owner_of(key) {
            None => "is of a kind that this release does not have".to_owned(),
            Some(owner) if found > owner.format() => {
                format!("has format {found}, and this release reads up to {}", owner.format())
            }
            Some(_) => continue,
        };
        return Err(Error::new(Code::CORRUPTION, format!("the stored state `{key}` {cause}"))
            .with_remedy("run the release that wrote it, or a later one"));
    }
    Ok(())
}

/// What `offsets set` stores besides the source's new position.
pub fn after_offsets_set(state: &StoredState) -> Result<Vec<StateRecord>> {
    treat(state, |namespace| namespace.on_offsets_set)
}

/// What `offsets reset` stores. It also deletes the records that have no owner.
pub fn after_offsets_reset(state: &StoredState) -> Result<Vec<StateRecord>> {
    let mut records = treat(state, |namespace| namespace.on_offsets_reset)?;
    records.extend(state.keys().filter(|key| owner_of(key).is_none()).map(StateRecord::deletion));
    Ok(records)
}

fn treat(state: &StoredState, treatment: fn(&Namespace) -> OnOffsets) -> Result<Vec<StateRecord>> {
    let mut records = Vec::new();
    for namespace in namespaces() {
        match treatment(namespace) {
            OnOffsets::Keep => {}
            OnOffsets::Delete => records.extend(namespace.keys(state).map(StateRecord::deletion)),
            OnOffsets::Rewrite(rewrite) => records.extend(rewrite(state)?),
        }
    }
    Ok(records)
}

/// Tells a sink which state is bulk, and has it keep those values in the spill folder.
pub fn bulk_state(buffer: &BufferConfig, pipeline: &str) -> BulkState {
    let spool = LazySpill { buffer: buffer.clone(), pipeline: pipeline.to_owned(), spill: OnceLock::new() };
    BulkState::new(namespaces().filter(|namespace| namespace.is_bulk).collect(), Arc::new(spool))
}

/// Most pipelines have no bulk state, and their commands then need no spill folder.
struct LazySpill {
    buffer: BufferConfig,
    pipeline: String,
    spill: OnceLock<Result<Arc<Spill>>>,
}

impl LazySpill {
    fn opened(&self) -> Result<Arc<Spill>> {
        self.spill.get_or_init(|| Spill::open(&self.buffer, &self.pipeline, Arc::default())).clone()
    }
}

impl Spool for LazySpill {
    fn create(&self) -> Result<Box<dyn SpoolWriter>> {
        self.opened()?.create()
    }

    fn put_aside(&self, content: &[u8]) -> Result<Lob> {
        self.opened()?.put_aside(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(keys: &[&str]) -> StoredState {
        keys.iter().map(|&key| StateRecord::json(key, 1, &0)).collect()
    }

    fn keys(records: Result<Vec<StateRecord>>) -> Vec<String> {
        let mut keys: Vec<_> = records.unwrap().into_iter().map(|record| record.key).collect();
        keys.sort();
        keys
    }

    #[test]
    fn no_key_has_two_owners() {
        for namespace in namespaces() {
            assert_eq!(namespaces().filter(|other| other.owns(namespace.name)).count(), 1, "{}", namespace.name);
        }
    }

    #[test]
    fn offsets_commands_treat_each_namespace_as_it_declares() {
        let all = ["journal/1/0", "oracle", "publication/table/1", "signal", "sink/offsets/t", "snapshot/1", "stray"];
        assert_eq!(keys(after_offsets_set(&state(&all))), ["journal/1/0", "oracle"]);
        let deleted = keys(after_offsets_reset(&state(&all)));
        assert_eq!(all.into_iter().filter(|&key| !deleted.contains(&key.into())).collect::<Vec<_>>(), all[3..5]);
    }

    #[test]
    fn state_of_a_later_release_stops_a_start_and_other_records_do_not() {
        let cause = |record| ensure_known(&[record].into_iter().collect()).err().map(|it| it.cause().to_owned());
        assert!(cause(StateRecord::json("future/1", 1, &0)).unwrap().contains("a kind that this release"));
        assert!(cause(StateRecord::json("quarantine/S.T", 9, &0)).unwrap().contains("has format 9"));
        assert_eq!(cause(StateRecord::json("layout/1", 1, &0)), None);
        assert_eq!(cause(StateRecord { key: String::new(), value: Some(b"a test message".into()) }), None);
    }

    #[test]
    fn the_values_of_bulk_state_are_kept_out_of_memory_however_small() {
        let (folder, mut state) = (tempfile::tempdir().unwrap(), StoredState::default());
        let buffer = BufferConfig { spill_dir: Some(folder.path().to_owned()), ..BufferConfig::default() };
        let record = StateRecord { key: "journal/1/0".into(), value: Some(b"sealed".into()) };
        bulk_state(&buffer, "p").apply(&mut state, record).unwrap();
        assert!(state.records.is_empty() && state.bulk["journal/1/0"].as_inline().is_none());
        assert_eq!(state.value("journal/1/0").unwrap().unwrap().as_ref(), b"sealed");
    }
}
