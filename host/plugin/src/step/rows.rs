//! One table's share of a batch, as it passes from plugin to plugin.

use std::ops::Range;
use std::sync::Arc;

use orefine_model::{Change, ColumnData, ImageOrigins, Op, Routing, Transaction};
use orefine_publication::TopicClaims;

use crate::memory::SharedMemory;
use crate::plan::Plan;

/// The batch's changes as they came in, which hold all that plugins cannot alter.
#[derive(Clone)]
pub(crate) struct SourceChanges {
    pub changes: Vec<Change>,
    pub transactions: Vec<Transaction>,
    /// Says which topics they may be sent to.
    pub claims: Arc<TopicClaims>,
}

impl SourceChanges {
    pub fn entry(&self, row: &StepRow) -> (&Change, &Transaction) {
        let change = &self.changes[row.source as usize];
        (change, &self.transactions[change.transaction as usize])
    }
}

#[derive(Clone)]
pub(crate) struct StepRow {
    /// The change in the [`SourceChanges`] that it was made of.
    pub source: u32,
    pub op: Op,
    pub routing: Option<Arc<Routing>>,
    /// An update's headers describe its after image. These take their places if it becomes a delete.
    pub headers_before: Option<Arc<[HeaderBefore]>>,
    pub origins: ImageOrigins,
}

impl StepRow {
    pub fn new(source: u32, op: Op, routing: Option<Arc<Routing>>) -> Self {
        Self { source, op, routing, headers_before: None, origins: ImageOrigins::default() }
    }
}

/// A header's name, and its value for the before image. Where that is not known, the header is left out.
pub(crate) type HeaderBefore = (String, Option<Vec<u8>>);

/// Whether the operation has a before image, and an after image.
pub(crate) fn sides(op: Op) -> (bool, bool) {
    (matches!(op, Op::Update | Op::Delete), matches!(op, Op::Insert | Op::Update | Op::Read))
}

/// Rows whose images follow one another without a gap, a before image ahead of its after image.
#[derive(Clone, Default)]
pub(crate) struct TableRows {
    pub rows: Vec<StepRow>,
    /// Each row's first image, and then the number of images.
    pub starts: Vec<u32>,
    pub columns: Vec<ColumnData>,
}

impl TableRows {
    pub fn new(rows: Vec<StepRow>, columns: Vec<ColumnData>) -> Self {
        let mut starts = Vec::with_capacity(rows.len() + 1);
        let mut next = 0;
        starts.push(next);
        starts.extend(rows.iter().map(|row| {
            let (before, after) = sides(row.op);
            next += u32::from(before) + u32::from(after);
            next
        }));
        Self { rows, starts, columns }
    }
}

/// The rows of one call.
#[derive(Clone)]
pub(crate) struct Slice {
    pub plan: Arc<Plan>,
    pub log: Arc<SourceChanges>,
    pub all: Arc<TableRows>,
    pub range: Range<usize>,
    /// The plugin's state, if it keeps any.
    pub memory: Option<SharedMemory>,
}

impl Slice {
    pub fn narrowed(&self, range: Range<usize>) -> Self {
        Self { range, ..self.clone() }
    }

    pub fn rows(&self) -> &[StepRow] {
        &self.all.rows[self.range.clone()]
    }

    pub fn images(&self) -> Range<usize> {
        self.all.starts[self.range.start] as usize..self.all.starts[self.range.end] as usize
    }

    /// The cells of a node that came in, for all rows and not only the slice's.
    pub fn column(&self, node: usize) -> &ColumnData {
        let path = &self.plan.draft.nodes[node].path;
        path[1..].iter().fold(&self.all.columns[path[0]], |record, &field| {
            &record.as_fields().expect("only a record has fields")[field]
        })
    }

    /// About how many bytes the guest will be handed.
    pub fn size_read(&self) -> usize {
        self.plan.read.iter().map(|&node| size(self.column(node), self.images())).sum()
    }

    /// About how many bytes a copy of the slice's `image` takes.
    pub fn image_size(&self, image: u32) -> usize {
        let image = self.images().start + image as usize;
        self.all.columns.iter().map(|column| size(column, image..image + 1)).sum()
    }
}

fn size(column: &ColumnData, images: Range<usize>) -> usize {
    let heap = column.as_heap().map_or(0, |(offsets, _)| offsets[images.end] - offsets[images.start]);
    let fields = column.as_fields().unwrap_or_default().iter().map(|field| size(field, images.clone()));
    images.len() * 9 + heap as usize + fields.sum::<usize>()
}
