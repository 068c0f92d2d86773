use std::fs;
use std::io::Read;

use super::*;

fn open(dir: &tempfile::TempDir, pipeline: &str, limit: Size) -> Arc<Spill> {
    let config = BufferConfig { spill_dir: Some(dir.path().into()), spill_limit: limit, ..BufferConfig::default() };
    Spill::open(&config, pipeline, Arc::default()).unwrap()
}

fn spilled(spill: &Spill, bytes: &[u8]) -> SpillChunk {
    let mut chunk = SpillChunk::new(0, bytes.to_vec());
    chunk.spill(spill).unwrap();
    chunk
}

#[test]
fn the_file_holds_no_clear_text_and_goes_with_its_last_user() {
    let dir = tempfile::tempdir().unwrap();
    let spill = open(&dir, "../a/b", Size::mib(1));
    let (chunk, path) = (spilled(&spill, &b"secret".repeat(100)), spill.path());
    assert_eq!(path.parent(), Some(dir.path()));
    assert!(memchr::memmem::find(&fs::read(&path).unwrap(), b"secret").is_none());
    assert_eq!(chunk.to_vec().unwrap(), b"secret".repeat(100));
    drop(chunk);
    assert_eq!(fs::metadata(&path).unwrap().len(), 0);
    drop(spill);
    assert!(!path.exists());
}

#[test]
fn a_damaged_swapped_or_short_file_is_corruption_and_is_named() {
    let harms: [fn(&mut Vec<u8>); 3] = [|file| file[9] ^= 1, |file| file.rotate_left(8), |file| file.truncate(15)];
    for harm in harms {
        let dir = tempfile::tempdir().unwrap();
        let spill = open(&dir, "p", Size::mib(1));
        let chunks = [spilled(&spill, b"12345678"), spilled(&spill, b"12345678")];
        let mut file = fs::read(spill.path()).unwrap();
        harm(&mut file);
        fs::write(spill.path(), file).unwrap();
        let error = chunks[1].to_vec().unwrap_err();
        assert_eq!((error.code(), error.place()), (Some(Code::CORRUPTION), spill.path().to_str()));
    }
}

#[test]
fn a_chunk_that_does_not_fit_stays_whole_in_memory() {
    let dir = tempfile::tempdir().unwrap();
    let mut chunk = SpillChunk::new(0, b"too long".to_vec());
    assert_eq!(chunk.spill(&open(&dir, "p", Size(7))).unwrap_err().code(), Some(SPILL_FULL));
    assert_eq!(chunk.to_vec().unwrap(), b"too long");
}

#[test]
fn only_the_files_of_this_pipelines_dead_processes_are_cleared() {
    let dir = tempfile::tempdir().unwrap();
    let live = open(&dir, "p", Size::mib(1));
    let _chunk = spilled(&live, b"x");
    let [dead, foreign] = ["p", "q"].map(|pipeline| open(&dir, pipeline, Size::mib(1)).path());
    fs::write(&dead, "x").and_then(|()| fs::write(&foreign, "x")).unwrap();
    open(&dir, "p", Size::mib(1));
    assert_eq!([live.path().exists(), dead.exists(), foreign.exists()], [true, false, true]);
}

#[test]
fn text_is_edited_by_character_across_chunks() {
    let dir = tempfile::tempdir().unwrap();
    let spill = open(&dir, "p", Size::mib(64));
    let mut random = fastrand::Rng::with_seed(7);
    let (mut content, mut model) = (LobContent::new(Spill::clone(&spill), true), Vec::<char>::new());
    for step in 0..24 {
        let start = if step % 3 == 0 { model.len() } else { random.usize(..=model.len()) };
        let mut text: Vec<_> =
            (0..random.usize(..150_000)).map(|_| ['a', 'é', '語', '🦀'][random.usize(..4)]).collect();
        if step % 8 == 7 {
            content.truncate(start as u64).unwrap();
            model.truncate(start);
            continue;
        } else if step % 8 == 4 {
            content.blank(start as u64..(start + text.len()) as u64).unwrap();
            text.fill(' ');
        } else {
            content.write(start as u64, String::from_iter(&text).as_bytes()).unwrap();
        }
        model.splice(start..model.len().min(start + text.len()), text);
        let mut found = String::new();
        Box::new(content.clone()).finish().unwrap().reader().read_to_string(&mut found).unwrap();
        assert!(found == String::from_iter(&model) && content.units() == model.len() as u64, "step {step}");
    }
}
