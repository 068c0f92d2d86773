//! What a row plugin decided for each change of a call, and the rows that follow from that.

use std::sync::Arc;

use orefine_model::{Cell, ColumnData, ImageOrigins, Op, Result, Routing, Side, Value};

use super::{CallOutput, Effects, HeaderBefore, Slice, StepRow, sides};
use crate::plugin::broken;

/// Images are numbered as the guest knows them.
#[derive(Clone)]
struct ChangeVerdict {
    /// The row of the slice that it is, or follows.
    source: usize,
    op: Op,
    before: Option<u32>,
    after: Option<u32>,
    is_discarded: bool,
    old_topic: Option<String>,
    new_topic: Option<String>,
    headers: Vec<(String, Vec<u8>)>,
}

impl ChangeVerdict {
    fn new(source: usize, op: Op, before: Option<u32>, after: Option<u32>) -> Self {
        Self { source, op, before, after, is_discarded: false, old_topic: None, new_topic: None, headers: Vec::new() }
    }

    /// One of the rows that follow from it. Its headers never show an image that it does not have.
    fn row(&self, slice: &Slice, op: Op, topic: &Option<String>) -> StepRow {
        let row = &slice.rows()[self.source];
        let mut routing = routing(row, topic, &self.headers);
        let is_own = |name: &String| self.headers.iter().any(|(own, _)| own == name);
        let earlier = row.headers_before.iter().flat_map(|headers| headers.iter());
        let mut headers_before: Vec<_> = earlier.filter(|(name, _)| !is_own(name)).cloned().collect();
        // A plugin that itself makes a delete of an update has set its headers for that delete.
        if self.op == Op::Update {
            headers_before.extend(self.headers_before(slice));
        }
        if op == Op::Delete && !headers_before.is_empty() {
            let headers = &mut Arc::make_mut(routing.get_or_insert_default()).headers;
            for (name, value) in headers_before.drain(..) {
                headers.retain(|(other, _)| *other != name);
                headers.extend(value.map(|value| (name, value)));
            }
        }
        let headers_before = (op == Op::Update && !headers_before.is_empty()).then(|| headers_before.into());
        StepRow { headers_before, ..StepRow::new(row.source, op, routing) }
    }

    /// The plugin's headers that may be made from a column which the update changes.
    fn headers_before(&self, slice: &Slice) -> Vec<HeaderBefore> {
        let (plan, before) = (&slice.plan, slice.all.starts[slice.range.start + self.source] as usize);
        let is_changed = |node: usize| slice.column(node).cell(before) != slice.column(node).cell(before + 1);
        let header = |(name, column): (&String, &Option<usize>)| match *column {
            Some(node) => is_changed(node).then(|| match slice.column(node).cell(before) {
                Cell::Value(Value::Text(text) | Value::Number(text)) => (name.clone(), Some(text.into())),
                _ => (name.clone(), None),
            }),
            None => {
                let is_set = self.headers.iter().any(|(own, _)| own == name);
                (is_set && plan.read.iter().any(|&node| is_changed(node))).then(|| (name.clone(), None))
            }
        };
        plan.draft.headers.iter().zip(&plan.header_columns).filter_map(header).collect()
    }
}

pub(crate) struct ChangeVerdicts {
    /// The changes that came in, then those added.
    list: Vec<ChangeVerdict>,
    came_in: usize,
    /// For each image, the one that came in of which it is a copy.
    originals: Vec<u32>,
}

impl ChangeVerdicts {
    pub fn new(slice: &Slice) -> Self {
        let mut images = 0..;
        let mut image = |is_present: bool| if is_present { images.next() } else { None };
        let verdict = |(source, row): (usize, &StepRow)| {
            let (before, after) = sides(row.op);
            ChangeVerdict::new(source, row.op, image(before), image(after))
        };
        let list: Vec<_> = slice.rows().iter().enumerate().map(verdict).collect();
        Self { came_in: list.len(), list, originals: (0..slice.images().len() as u32).collect() }
    }

    pub fn image_count(&self) -> usize {
        self.originals.len()
    }

    fn get(&mut self, change: u32) -> Result<&mut ChangeVerdict> {
        self.list.get_mut(change as usize).ok_or_else(|| broken("it named a change that does not exist"))
    }

    pub fn discard(&mut self, change: u32) -> Result<()> {
        self.get(change).map(|verdict| verdict.is_discarded = true)
    }

    pub fn set_operation(&mut self, change: u32, op: Op) -> Result<()> {
        let verdict = self.get(change)?;
        let images = verdict.before.iter().chain(&verdict.after).count();
        let is_possible = match op {
            Op::Update => images == 2,
            Op::Truncate => images == 0,
            Op::Insert | Op::Read | Op::Delete => images > 0,
        };
        if !is_possible {
            return Err(broken(format_args!("a change with {images} images cannot become {op:?}")));
        }
        verdict.op = op;
        Ok(())
    }

    pub fn add(&mut self, source: u32, op: Op, before: Option<u32>, after: Option<u32>) -> Result<u32> {
        let Some(of) = self.list[..self.came_in].get(source as usize) else {
            return Err(broken("an added change must follow one that came in"));
        };
        let is_own = |image: Option<u32>| image.is_none() || image == of.before || image == of.after;
        if sides(op) != (before.is_some(), after.is_some()) || !is_own(before) || !is_own(after) {
            return Err(broken("an added change must have the images that its operation needs, from its source"));
        }
        if op == Op::Truncate && of.op != Op::Truncate {
            return Err(broken("a truncate can be made only of a truncate"));
        }
        let mut copy = |image: u32| {
            self.originals.push(image);
            self.originals.len() as u32 - 1
        };
        let (before, after) = (before.map(&mut copy), after.map(&mut copy));
        self.list.push(ChangeVerdict::new(source as usize, op, before, after));
        Ok(self.list.len() as u32 - 1)
    }

    pub fn route(&mut self, change: u32, before: Option<String>, after: Option<String>) -> Result<()> {
        if !before.iter().chain(&after).all(|topic| is_topic_name(topic)) {
            return Err(broken("a topic's name must be 1 to 249 ASCII letters, digits, `.`, `_` or `-`"));
        }
        let verdict = self.get(change)?;
        (verdict.old_topic, verdict.new_topic) = (before, after);
        Ok(())
    }

    pub fn set_header(&mut self, change: u32, name: String, value: Vec<u8>) -> Result<()> {
        self.get(change).map(|verdict| set_header(&mut verdict.headers, name, value))
    }

    /// The image of the source's change from which one of the images of the slice's `row` stems.
    fn origin(&self, slice: &Slice, row: usize, image: Option<u32>) -> Side {
        let first_image = slice.all.starts[slice.range.start + row] - slice.images().start as u32;
        let StepRow { op, origins, .. } = slice.rows()[row];
        let is_before = sides(op).0 && image.is_some_and(|image| self.originals[image as usize] == first_image);
        if is_before { origins.before } else { origins.after }
    }

    /// `written` has a cell for each image that the guest knows.
    pub fn into_piece(mut self, slice: &Slice, written: Vec<ColumnData>) -> Result<CallOutput> {
        self.list.sort_by_key(|verdict| verdict.source);
        let mut rows = Vec::with_capacity(self.list.len());
        let mut images = Vec::with_capacity(self.originals.len());
        let mut effects = Effects::default();
        for verdict in &self.list {
            let row = &slice.rows()[verdict.source];
            if verdict.is_discarded || verdict.op != row.op {
                effects.filtered.get_or_insert(row.source);
            }
            if verdict.is_discarded {
                continue;
            }
            if verdict.old_topic.is_some() || verdict.new_topic.is_some() {
                effects.routed.get_or_insert(row.source);
            }
            let mut emit = |op, topic: &Option<String>, own: &[Option<u32>]| {
                let origin = |image: Option<&Option<u32>>| self.origin(slice, verdict.source, image.copied().flatten());
                let origins = ImageOrigins { before: origin(own.first()), after: origin(own.last()) };
                rows.push(StepRow { origins, ..verdict.row(slice, op, topic) });
                images.extend(own.iter().flatten().map(|&image| image as usize));
            };
            let ChangeVerdict { op, before, after, ref old_topic, ref new_topic, .. } = *verdict;
            let current = row.routing.as_ref().and_then(|routing| routing.topic.as_ref());
            match op {
                Op::Update if old_topic.as_ref().or(current) != new_topic.as_ref().or(current) => {
                    emit(Op::Delete, old_topic, &[before]);
                    emit(Op::Insert, new_topic, &[after]);
                }
                Op::Update => emit(op, new_topic, &[before, after]),
                Op::Delete => emit(op, old_topic, &[before.or(after)]),
                Op::Insert | Op::Read | Op::Truncate => emit(op, new_topic, &[after.or(before)]),
            }
        }

        let draft = &slice.plan.draft;
        let is_in_order = images.iter().copied().eq(0..self.originals.len());
        let reorder = |(column, &node): (ColumnData, &usize)| match is_in_order {
            true => column,
            false => column.take(&draft.nodes[node].column.data_type, images.iter().copied()),
        };
        let written = written.into_iter().zip(&draft.written).map(reorder).collect();
        let first = slice.images().start as u32;
        let originals = images.iter().map(|&image| first + self.originals[image]).collect();
        CallOutput::reshaped(slice, rows, originals, written, effects)
    }
}

fn routing(row: &StepRow, topic: &Option<String>, headers: &[(String, Vec<u8>)]) -> Option<Arc<Routing>> {
    if topic.is_none() && headers.is_empty() {
        return row.routing.clone();
    }
    let mut routing = row.routing.as_deref().cloned().unwrap_or_default();
    routing.topic = topic.clone().or(routing.topic);
    headers.iter().cloned().for_each(|(name, value)| set_header(&mut routing.headers, name, value));
    Some(Arc::new(routing))
}

fn set_header(headers: &mut Vec<(String, Vec<u8>)>, name: String, value: Vec<u8>) {
    headers.retain(|(other, _)| *other != name);
    headers.push((name, value));
}

/// Kafka's rule. It is checked here so that a bad name is the fault of one change, and is never printed.
fn is_topic_name(name: &str) -> bool {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=249).contains(&name.len()) && name.bytes().all(is_legal) && name != "." && name != ".."
}
