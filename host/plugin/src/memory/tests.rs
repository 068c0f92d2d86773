use orefine_model::settings::Secret;

use super::*;

const CAUSE: Cause = (0, 1);

fn memory() -> PluginMemory {
    let cipher = Cipher::new(7, &Secret::new("s".repeat(64))).unwrap();
    PluginMemory::new(cipher, Arc::new(Mutex::new(Cache::new(std::env::temp_dir()))))
}

/// Ends a batch, and returns what the sink would get.
fn settle(memory: &mut PluginMemory) -> Vec<StateEntry> {
    let mut entries = memory.take_writes();
    lock(&memory.cache).apply(&mut entries, |_, _| {}).unwrap();
    entries
}

fn put(memory: &mut PluginMemory, parent: &str, child: &str, value: Option<&str>) {
    memory.set(CAUSE, "map", parent.as_bytes(), child.as_bytes(), value.map(str::as_bytes)).unwrap();
}

fn listed(memory: &PluginMemory, parent: &str) -> String {
    let children = memory.list("map", parent.as_bytes(), |_| Ok(())).unwrap();
    let texts = children.into_iter().map(|(child, value)| String::from_utf8([child, value].join(&b'=')).unwrap());
    texts.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_read_sees_the_batch_on_top_of_the_cache_and_an_undo_takes_writes_back() {
    let mut memory = memory();
    for (parent, child) in [("p", ""), ("p", "a"), ("p", "b"), ("pa", "")] {
        put(&mut memory, parent, child, Some("old"));
    }
    settle(&mut memory);
    put(&mut memory, "p", "a", None);
    put(&mut memory, "p", "c", Some("new"));
    let savepoint = memory.savepoint();
    put(&mut memory, "p", "c", Some("newer"));
    assert_eq!(listed(&memory, "p"), "=old b=old c=newer");
    memory.clear(CAUSE, "map");
    put(&mut memory, "p", "d", Some("only"));
    assert_eq!(listed(&memory, "p"), "d=only");

    memory.undo(savepoint).unwrap();
    assert_eq!(listed(&memory, "p"), "=old b=old c=new");
    memory.undo_batch().unwrap();
    assert_eq!(listed(&memory, "p"), "=old a=old b=old");
}

#[test]
fn a_value_that_was_read_before_follows_writes_undos_and_clears() {
    let mut memory = memory();
    let read = |memory: &mut PluginMemory| {
        let value = memory.get("map", [(&b"p"[..], &b""[..])].into_iter(), |_| Ok(())).unwrap().remove(0);
        value.map(|value| String::from_utf8(value).unwrap()).unwrap_or_default()
    };
    for (value, expected) in [(Some("1"), "1"), (Some("2"), "2"), (None, ""), (Some("3"), "3")] {
        put(&mut memory, "p", "", value);
        assert_eq!(read(&mut memory), expected);
        settle(&mut memory);
        assert_eq!([read(&mut memory), read(&mut memory)], [expected; 2]);
        put(&mut memory, "p", "", Some("undone"));
        assert_eq!(read(&mut memory), "undone");
        memory.undo_batch().unwrap();
        assert_eq!(read(&mut memory), expected);
    }
    memory.clear(CAUSE, "map");
    put(&mut memory, "q", "", Some("other"));
    assert_eq!(read(&mut memory), "");
}

#[test]
fn a_cleared_map_becomes_garbage_and_nothing_stored_shows_a_key_or_a_value() {
    let mut memory = memory();
    put(&mut memory, "customer", "address", Some("Linzer Gasse"));
    let stored: Vec<_> = settle(&mut memory).into_iter().flat_map(|it| [it.key, it.value.unwrap()]).flatten().collect();
    let shows = |text: &str| stored.windows(text.len()).any(|window| window == text.as_bytes());
    assert!(!shows("customer") && !shows("address") && !shows("Linzer"));

    let garbage = |memory: &PluginMemory| {
        let live: Vec<_> = memory.live_maps().collect();
        lock(&memory.cache).garbage(|map| live.contains(map), 10).unwrap().len()
    };
    assert_eq!(garbage(&memory), 0);
    memory.clear(CAUSE, "map");
    settle(&mut memory);
    assert_eq!((garbage(&memory), memory.usage().entries), (1, 1));
}

#[test]
fn a_load_counts_the_entries_that_are_missing() {
    let mut memory = memory();
    ["a", "b", "c"].into_iter().for_each(|parent| put(&mut memory, parent, "", Some("1")));
    put(&mut memory, "b", "", None);
    let entries = settle(&mut memory);
    let missing = |stored: &[StateEntry]| {
        let loaded = Cache::new(std::env::temp_dir()).load(|take| {
            stored.iter().try_for_each(|entry| take(&entry.key, entry.value.as_deref()))?;
            Ok(entries[entries.len() - 1].live_after)
        });
        loaded.unwrap()
    };
    assert_eq!((missing(&entries), missing(&entries[2..])), (0, 2));
}
