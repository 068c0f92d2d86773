//! What one change does to one key, as bytes that sort by key.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;
use orefine_model::{Result, RowId};
use smallvec::SmallVec;

use super::KeyConstraint;
use crate::change::{ByteReader, CellsRef, ChangeKind, ChangeRecord, Item};
use crate::spill::{Sorted, Sorter};
use crate::sql::dml::ImageSide;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyAction {
    Insert,
    /// The two halves of a key change.
    Arrive,
    Leave,
    /// An update that keeps the key.
    Update,
    Delete,
}

impl KeyAction {
    pub const ALL: [Self; 5] = [Self::Insert, Self::Arrive, Self::Leave, Self::Update, Self::Delete];

    fn of(kind: ChangeKind, changes_key: bool) -> &'static [Self] {
        match kind {
            ChangeKind::Insert => &[Self::Insert],
            ChangeKind::Delete => &[Self::Delete],
            ChangeKind::Update if changes_key => &[Self::Leave, Self::Arrive],
            ChangeKind::Update => &[Self::Update],
            ChangeKind::Truncate | ChangeKind::Unsupported => &[],
        }
    }

    /// The change's images that have the key.
    pub fn sides(self) -> &'static [ImageSide] {
        match self {
            Self::Insert | Self::Arrive => &[ImageSide::After],
            Self::Leave | Self::Delete => &[ImageSide::Before],
            Self::Update => &[ImageSide::Before, ImageSide::After],
        }
    }
}

const CONSTRAINTS: [KeyConstraint; 3] = [KeyConstraint::Immediate, KeyConstraint::Deferrable, KeyConstraint::None];

/// A hash of each value in an image, by column. It is 0 where redo lacks the value.
pub type Fingerprint = [[u8; 4]];

pub struct KeyEvent<'a> {
    /// The table and the key's values.
    pub key: &'a [u8],
    /// The ROWID, in a table where that alone tells the rows apart. A key's events then sort by it.
    pub row: Option<RowId>,
    pub serial: u64,
    pub action: KeyAction,
    pub constraint: KeyConstraint,
    pub row_id: Option<RowId>,
    /// Both are empty if there is a `row`.
    pub before: &'a Fingerprint,
    pub after: &'a Fingerprint,
}

impl<'a> KeyEvent<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        let mut reader = ByteReader(bytes);
        let length = reader.u32() as usize;
        let (key, row, serial) =
            (reader.bytes(length), RowId::parse(reader.bytes(18)), u64::from_be_bytes(reader.array()));
        let [action, constraint] = reader.array();
        let (action, constraint) = (KeyAction::ALL[usize::from(action)], CONSTRAINTS[usize::from(constraint)]);
        let row_id = RowId::parse(reader.bytes(18));
        let (hashes, _) = reader.0.as_chunks();
        let (before, after) = hashes.split_at(hashes.len() / 2);
        Self { key, row, serial, action, constraint, row_id, before, after }
    }
}

pub struct EventWriter {
    sorter: Sorter,
    /// These are kept from change to change for their memory.
    keys: [Vec<u8>; 2],
    fingerprints: [Vec<[u8; 4]>; 2],
    bytes: Vec<u8>,
}

impl EventWriter {
    pub fn new(sorter: Sorter) -> Self {
        Self { sorter, keys: Default::default(), fingerprints: Default::default(), bytes: Vec::new() }
    }

    pub fn add(
        &mut self,
        change: &ChangeRecord<'_>,
        key: &[usize],
        constraint: KeyConstraint,
        goes_by_row_id: bool,
    ) -> Result<()> {
        let (header, cells) = (&change.header, change.cells());
        let values = key_values(cells, key);
        for (side, bytes) in self.keys.iter_mut().enumerate() {
            bytes.clear();
            bytes.extend_from_slice(&header.version.table.0.to_le_bytes());
            values.iter().for_each(|sides| write_item(sides[side], |piece| bytes.extend_from_slice(piece)));
        }
        self.take_fingerprints(if goes_by_row_id { CellsRef::default() } else { cells });
        let row_id = header.real_row_id().map_or([0; 18], |id| *id.as_bytes());
        for &action in KeyAction::of(header.kind, self.keys[0] != self.keys[1]) {
            let (values, bytes) = (&self.keys[usize::from(action.sides() == [ImageSide::After])], &mut self.bytes);
            bytes.clear();
            bytes.extend_from_slice(&(values.len() as u32).to_le_bytes());
            bytes.extend_from_slice(values);
            bytes.extend_from_slice(&if goes_by_row_id { row_id } else { [0; 18] });
            bytes.extend_from_slice(&header.serial.to_be_bytes());
            bytes.extend_from_slice(&[action as u8, constraint as u8]);
            bytes.extend_from_slice(&row_id);
            self.fingerprints.iter().for_each(|image| bytes.extend_from_slice(image.as_flattened()));
            self.sorter.push(bytes)?;
        }
        Ok(())
    }

    fn take_fingerprints(&mut self, cells: CellsRef<'_>) {
        let [before, after] = &mut self.fingerprints;
        let mut overlay = |side, image: &mut Vec<[u8; 4]>| {
            for entry in cells.on(side) {
                self.bytes.clear();
                write_item(entry.item, |piece| self.bytes.extend_from_slice(piece));
                // Redo has no before image of a LOB to compare one with.
                let is_known = !matches!(entry.item, Item::NotInRedo | Item::Lob(_) | Item::StoredLob);
                let hash = if is_known { (FixedState::default().hash_one(&self.bytes) as u32).max(1) } else { 0 };
                image[entry.column] = hash.to_le_bytes();
            }
        };
        before.clear();
        before.resize(cells.map(|entry| entry.column + 1).max().unwrap_or(0), [0; 4]);
        overlay(ImageSide::Before, before);
        after.clone_from(before);
        overlay(ImageSide::After, after);
    }

    pub fn sort(mut self) -> Result<Sorted> {
        self.sorter.sort()
    }
}

/// A hash of the key of each event, and whether its row leaves that key. Most transactions need no more than this.
#[derive(Default)]
pub struct KeyHashes(SmallVec<[(u64, bool); 32]>);

impl KeyHashes {
    pub fn add(&mut self, change: &ChangeRecord<'_>, key: &[usize]) {
        let values = key_values(change.cells(), key);
        for &action in KeyAction::of(change.header.kind, values.iter().any(|[before, after]| before != after)) {
            let side = usize::from(action.sides() == [ImageSide::After]);
            let mut hasher = FixedState::default().build_hasher();
            hasher.write_u32(change.header.version.table.0);
            values.iter().for_each(|sides| write_item(sides[side], |piece| hasher.write(piece)));
            self.0.push((hasher.finish(), matches!(action, KeyAction::Leave | KeyAction::Delete)));
        }
    }

    /// Whether a key that a row leaves may have another event too. If none does, no change has to move.
    pub fn has_reused_key(&mut self) -> bool {
        self.0.sort_unstable();
        self.0.array_windows().any(|[(hash, _), (next_hash, next_leaves)]| hash == next_hash && *next_leaves)
    }
}

/// For each column of the key, its values before and after the change.
fn key_values<'a>(cells: CellsRef<'a>, key: &[usize]) -> SmallVec<[[Item<'a>; 2]; 2]> {
    let values_of = |&column: &usize| {
        let (mut before, mut after) = (Item::NotInRedo, None);
        for entry in cells.filter(|entry| entry.column == column) {
            match entry.side {
                ImageSide::Before => before = entry.item,
                ImageSide::After => after = Some(entry.item),
            }
        }
        [before, after.unwrap_or(before)]
    };
    key.iter().map(values_of).collect()
}

/// Whether an update gives a column of the key another value.
#[inline]
pub fn changes_key(cells: CellsRef<'_>, key: &[usize]) -> bool {
    // SET comes before WHERE, and only LOBs are added after that.
    let mut set = cells.take_while(|entry| entry.side == ImageSide::After);
    set.any(|entry| key.contains(&entry.column) && cells.get(ImageSide::Before, entry.column) != Some(entry.item))
}

/// Writes bytes that are equal only for equal values of one column, and never the start of another's.
fn write_item(item: Item<'_>, mut out: impl FnMut(&[u8])) {
    let mut write = |tag: u8, bytes: &[u8]| {
        out(&(u64::from(tag) | (bytes.len() as u64) << 8).to_le_bytes()[..5]);
        out(bytes);
    };
    match item {
        Item::NotInRedo | Item::StoredLob => write(0, &[]),
        Item::Null => write(1, &[]),
        Item::Number(text) | Item::Text(text) => write(2, text.as_bytes()),
        Item::Bytes(bytes) | Item::Lob(bytes) => write(2, bytes),
        Item::Int(number) => write(2, &number.to_le_bytes()),
        Item::Float(bits) => write(2, &bits.to_le_bytes()),
        Item::Time(moment) => {
            write(2, &moment.total_nanos().to_le_bytes());
            write(2, &moment.offset.to_le_bytes());
        }
    }
}
