//! The checked output of one call, and how those of many calls become a table's rows again.

use std::ops::Range;

use orefine_model::{Cell, ColumnData, DataType, Result, State, Table};
use orefine_publication::Effect;

use super::{Slice, StepRow, TableRows};
use crate::plan::{CellOrigin, Plan, refused};
use crate::plugin::broken;

pub(crate) struct CallOutput {
    rows: PieceRows,
    /// For each image that goes out, the one that came in from which it has its untouched columns.
    originals: Vec<u32>,
    /// Parallel to the plan's `built`.
    built: Vec<ColumnData>,
    effects: Effects,
    /// Parallel to the plan's outputs: their rows, and the cells of those.
    pub outputs: Vec<(Vec<StepRow>, Vec<ColumnData>)>,
    /// The changes of the log whose missing values the plugin needs.
    pub needs: Vec<u32>,
}

/// The first change that a plugin dropped or gave another operation, and the first that it routed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effects {
    pub filtered: Option<u32>,
    pub routed: Option<u32>,
}

impl Effects {
    pub fn listed(self) -> impl Iterator<Item = (u32, Effect)> {
        [self.filtered.zip(Some(Effect::Filtered)), self.routed.zip(Some(Effect::Routed))].into_iter().flatten()
    }
}

/// A table's rows after one plan.
pub(crate) struct Stepped {
    pub rows: TableRows,
    /// Whether they differ from those that came in by more than their cells.
    pub is_reshaped: bool,
    pub effects: Effects,
    /// Parallel to the plan's outputs.
    pub outputs: Vec<TableRows>,
}

enum PieceRows {
    Kept(Range<usize>),
    Reshaped(Vec<StepRow>),
}

impl CallOutput {
    /// The slice's own rows. `written` is parallel to the plan's written nodes.
    pub fn kept(slice: &Slice, written: Vec<ColumnData>) -> Result<Self> {
        let originals = slice.images().map(|image| image as u32).collect();
        Self::new(slice, PieceRows::Kept(slice.range.clone()), originals, written)
    }

    /// None of the slice's rows.
    pub fn withheld(slice: &Slice) -> Result<Self> {
        let effects = Effects { filtered: slice.rows().first().map(|row| row.source), routed: None };
        Self::reshaped(slice, Vec::new(), Vec::new(), Vec::new(), effects)
    }

    pub fn reshaped(
        slice: &Slice,
        rows: Vec<StepRow>,
        originals: Vec<u32>,
        written: Vec<ColumnData>,
        effects: Effects,
    ) -> Result<Self> {
        Ok(Self { effects, ..Self::new(slice, PieceRows::Reshaped(rows), originals, written)? })
    }

    /// The topics of its rows, unless the plugin left all rows as they were.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        let rows = if let PieceRows::Reshaped(rows) = &self.rows { &rows[..] } else { &[] };
        rows.iter().filter_map(|row| row.routing.as_ref()?.topic.as_deref())
    }

    fn new(slice: &Slice, rows: PieceRows, originals: Vec<u32>, written: Vec<ColumnData>) -> Result<Self> {
        let plan = &slice.plan;
        let mut builder =
            ColumnBuilder { slice, originals: &originals, written: written.into_iter().map(Some).collect() };
        let types = plan.origins.iter().zip(&plan.output.columns).filter_map(|(origin, column)| match *origin {
            CellOrigin::Built(index) => Some((plan.built[index], &column.data_type)),
            CellOrigin::Input(_) => None,
        });
        let built = types.map(|(node, data_type)| builder.build(node, data_type, None)).collect::<Result<_>>()?;
        let piece =
            Self { rows, originals, built, effects: Effects::default(), outputs: Vec::new(), needs: Vec::new() };
        piece.check_new_key(slice).map(|()| piece)
    }

    /// A key that redo does not hold would send the change, or its deletion, to the wrong row.
    fn check_new_key(&self, slice: &Slice) -> Result<()> {
        let plan = &slice.plan;
        let is_missing = |&&column: &&usize| match plan.origins[column] {
            CellOrigin::Built(index) => self.built[index].states().contains(&(State::NotInRedo as u8)),
            CellOrigin::Input(index) => {
                self.originals.iter().any(|&image| slice.all.columns[index].state(image as usize) == State::NotInRedo)
            }
        };
        match plan.draft.new_key.as_ref().and_then(|_| plan.output.key.iter().find(is_missing)) {
            Some(&column) => Err(refused(
                format!("the new key's column {} is not in redo", plan.output.columns[column].name),
                "have all columns logged: ALTER TABLE … ADD SUPPLEMENTAL LOG DATA (ALL) COLUMNS",
            )),
            None => Ok(()),
        }
    }

    fn join_outputs(pieces: &mut [Self], plan: &Plan) -> Vec<TableRows> {
        let join = |(index, table): (usize, &Table)| {
            let mut columns: Vec<_> = table.columns.iter().map(|column| ColumnData::new(&column.data_type)).collect();
            let mut rows = Vec::new();
            for (more, cells) in pieces.iter_mut().map(|piece| std::mem::take(&mut piece.outputs[index])) {
                rows.extend(more);
                columns.iter_mut().zip(cells).for_each(|(column, cells)| column.append(cells));
            }
            TableRows::new(rows, columns)
        };
        plan.draft.declared.outputs.iter().enumerate().map(join).collect()
    }

    pub fn join(mut pieces: Vec<Self>, plan: &Plan, input: TableRows) -> Stepped {
        let outputs = Self::join_outputs(&mut pieces, plan);
        let effects = Effects {
            filtered: pieces.iter().find_map(|piece| piece.effects.filtered),
            routed: pieces.iter().find_map(|piece| piece.effects.routed),
        };
        let kept = |piece: &Self| if let PieceRows::Kept(range) = &piece.rows { Some(range.len()) } else { None };
        let is_same = pieces.iter().map(kept).sum::<Option<usize>>() == Some(input.rows.len());

        let mut built: Vec<Option<ColumnData>> = vec![None; plan.built.len()];
        let (mut rows, mut originals) = (Vec::new(), Vec::new());
        for piece in pieces {
            for (joined, column) in built.iter_mut().zip(piece.built) {
                match joined {
                    Some(joined) => joined.append(column),
                    None => *joined = Some(column),
                }
            }
            if !is_same {
                originals.extend(piece.originals.iter().map(|&image| image as usize));
                match piece.rows {
                    PieceRows::Kept(range) => rows.extend_from_slice(&input.rows[range]),
                    PieceRows::Reshaped(reshaped) => rows.extend(reshaped),
                }
            }
        }

        let images = input.starts[input.rows.len()] as usize;
        let has_same_images = is_same || originals.iter().copied().eq(0..images);
        let mut untouched: Vec<_> = input.columns.into_iter().map(Some).collect();
        let columns = plan.origins.iter().zip(&plan.output.columns).map(|(origin, column)| {
            let data = match *origin {
                CellOrigin::Built(index) => built[index].take(),
                CellOrigin::Input(index) if has_same_images => untouched[index].take(),
                CellOrigin::Input(index) => {
                    untouched[index].take().map(|data| data.take(&column.data_type, originals.iter().copied()))
                }
            };
            data.unwrap_or_else(|| ColumnData::new(&column.data_type))
        });
        let columns = columns.collect();
        let rows = if is_same {
            TableRows { rows: input.rows, starts: input.starts, columns }
        } else {
            TableRows::new(rows, columns)
        };
        Stepped { rows, is_reshaped: !is_same, effects, outputs }
    }
}

/// Puts columns and records together from what the guest wrote and what came in.
struct ColumnBuilder<'a> {
    slice: &'a Slice,
    originals: &'a [u32],
    written: Vec<Option<ColumnData>>,
}

impl ColumnBuilder<'_> {
    /// A field gets the states of its `record`.
    fn build(&mut self, number: usize, data_type: &DataType, record: Option<&[u8]>) -> Result<ColumnData> {
        let draft = &self.slice.plan.draft;
        let node = &draft.nodes[number];
        let images = self.originals.iter().map(|&image| image as usize);
        // A record is first built as its states alone.
        let own_type = if node.is_record() { &node.column.data_type } else { data_type };
        let mut column = match node.slot.and_then(|slot| self.written[slot].take()) {
            Some(written) => written,
            None if node.is_record() => {
                let states = images.map(|image| self.slice.column(number).states()[image]).collect();
                ColumnData::from_fields(states, Vec::new()).map_err(broken)?
            }
            None => self.slice.column(number).take(data_type, images),
        };
        if let Some(record) = record {
            column = share_absence(column, own_type, record);
        }
        if node.slot.is_some() && !node.column.nullable && has_own_null(&column, record) {
            return Err(broken(format_args!("it put NULL in {}, which it declared required", draft.name(number))));
        }

        let DataType::Record(fields) = data_type else { return Ok(column) };
        let children = node.children.iter().filter(|&&child| !draft.nodes[child].is_removed);
        let build = |(&child, field): (&usize, &orefine_model::Column)| {
            self.build(child, &field.data_type, Some(column.states()))
        };
        let fields = children.zip(fields).map(build).collect::<Result<_>>()?;
        ColumnData::from_fields(column.states().to_vec(), fields).map_err(broken)
    }
}

fn share_absence(field: ColumnData, data_type: &DataType, record: &[u8]) -> ColumnData {
    if field.states().iter().zip(record).all(|(&own, &shared)| shared == State::Value as u8 || own == shared) {
        return field;
    }
    let mut shared = ColumnData::new(data_type);
    for (image, &state) in record.iter().enumerate() {
        shared.push(match State::from_byte(state) {
            Some(State::Value) => field.cell(image),
            Some(State::Null) => Cell::Null,
            _ => Cell::NotInRedo,
        });
    }
    shared
}

fn has_own_null(column: &ColumnData, record: Option<&[u8]>) -> bool {
    let null = State::Null as u8;
    match record {
        None => column.states().contains(&null),
        Some(record) => column.states().iter().zip(record).any(|(&own, &shared)| own == null && shared != null),
    }
}
