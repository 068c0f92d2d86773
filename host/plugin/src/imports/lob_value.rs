//! `lob-value`: one data call of a LOB plugin.

use orefine_model::{Cell, ColumnData, DataType, Lob, Op, Result, Value};
use wasmtime::component::Resource;

use super::{HostResult, LobResource, cells, types};
use crate::plugin::broken;
use crate::sandbox::wit::content::Lob as WitLob;
use crate::sandbox::wit::lob_host::{HostLobValue, LobValue};
use crate::sandbox::wit::types::{Cells, Operation};
use crate::sandbox::{CallSubject, InstanceState};
use crate::step::Slice;

pub(crate) struct LobCall {
    /// Of one change.
    pub slice: Slice,
    pub node: usize,
    image: usize,
    content: Lob,
    outcome: LobOutcome,
}

enum LobOutcome {
    Unsettled,
    Null,
    Lob(Lob),
    /// One cell for each field that was set.
    Fields(Vec<Option<ColumnData>>),
}

impl LobCall {
    /// `None` if the cell is not a value, and so needs no call.
    pub fn new(slice: &Slice, node: usize, image: usize) -> Option<Self> {
        let Cell::Value(value) = slice.column(node).cell(image) else { return None };
        Some(Self { slice: slice.clone(), node, image, content: cells::as_lob(value)?, outcome: LobOutcome::Unsettled })
    }

    /// Pushes one cell for the column, and one for each of its fields.
    pub fn finish(self, mut push: impl FnMut(usize, Cell<'_>)) -> Result<()> {
        let draft = &self.slice.plan.draft;
        let (own, set) = match &self.outcome {
            LobOutcome::Unsettled => {
                return Err(broken(format_args!("it did not say what becomes of {}", draft.name(self.node))));
            }
            LobOutcome::Null => (Cell::Null, &[][..]),
            LobOutcome::Lob(lob) => (Cell::Value(Value::Lob(lob)), &[][..]),
            LobOutcome::Fields(set) => (Cell::Value(Value::Record(&[], 0)), &set[..]),
        };
        push(self.node, own);
        for (field, &node) in draft.nodes[self.node].children.iter().enumerate() {
            push(node, set.get(field).and_then(Option::as_ref).map_or(Cell::Null, |cell| cell.cell(0)));
        }
        Ok(())
    }

    /// A field's type and name.
    fn field(&self, field: u32) -> Result<(DataType, String)> {
        let draft = &self.slice.plan.draft;
        let unplanned = || broken(format_args!("it set a field that {} does not have", draft.name(self.node)));
        let &node = draft.nodes[self.node].children.get(field as usize).ok_or_else(unplanned)?;
        Ok((draft.nodes[node].column.data_type.clone(), draft.name(node)))
    }

    fn set_field(&mut self, field: u32, cell: ColumnData) {
        let mut set = match std::mem::replace(&mut self.outcome, LobOutcome::Unsettled) {
            LobOutcome::Fields(set) => set,
            _ => vec![None; self.slice.plan.draft.nodes[self.node].children.len()],
        };
        set[field as usize] = Some(cell);
        self.outcome = LobOutcome::Fields(set);
    }
}

type LobValueHandle = Resource<LobValue>;

impl InstanceState {
    fn lob_call(&mut self, handle: &LobValueHandle) -> Result<&mut LobCall> {
        self.subject(handle, |subject| if let CallSubject::Lob(it) = subject { Some(&mut **it) } else { None })
    }

    fn rewrite_as(&mut self, handle: &LobValueHandle, lob: Lob) -> HostResult {
        let call = self.lob_call(handle)?;
        let (plan, node) = (call.slice.plan.clone(), call.node);
        self.check_content(&lob, &plan.draft.nodes[node].column.data_type, &plan.draft.name(node))?;
        self.lob_call(handle)?.outcome = LobOutcome::Lob(lob);
        Ok(())
    }
}

impl HostLobValue for InstanceState {
    fn content(&mut self, handle: LobValueHandle) -> HostResult<Resource<WitLob>> {
        let lob = self.lob_call(&handle)?.content.clone();
        self.hand_over(LobResource::Lob(lob))
    }

    fn operation(&mut self, handle: LobValueHandle) -> HostResult<Operation> {
        Ok(types::operation_to_wit(self.lob_call(&handle)?.slice.rows()[0].op))
    }

    fn is_before(&mut self, handle: LobValueHandle) -> HostResult<bool> {
        let LobCall { slice, image, .. } = self.lob_call(&handle)?;
        Ok(matches!(slice.rows()[0].op, Op::Update | Op::Delete) && *image == slice.images().start)
    }

    fn scn(&mut self, handle: LobValueHandle) -> HostResult<u64> {
        let slice = &self.lob_call(&handle)?.slice;
        Ok(slice.log.entry(&slice.rows()[0]).0.scn.0)
    }

    fn commit_scn(&mut self, handle: LobValueHandle) -> HostResult<u64> {
        let slice = &self.lob_call(&handle)?.slice;
        Ok(slice.log.entry(&slice.rows()[0]).1.commit_scn.0)
    }

    fn cell(&mut self, handle: LobValueHandle, column: u32) -> HostResult<Cells> {
        let LobCall { slice, image, .. } = self.lob_call(&handle)?;
        Ok(cells::to_wit(slice.column(slice.plan.draft.read_node(column)?), *image..*image + 1))
    }

    fn keep(&mut self, handle: LobValueHandle) -> HostResult {
        let lob = self.lob_call(&handle)?.content.clone();
        self.rewrite_as(&handle, lob)
    }

    fn set_null(&mut self, handle: LobValueHandle) -> HostResult {
        self.lob_call(&handle)?.outcome = LobOutcome::Null;
        Ok(())
    }

    fn set_lob(&mut self, handle: LobValueHandle, lob: Resource<WitLob>) -> HostResult {
        let lob = self.lob_behind(&lob)?;
        self.rewrite_as(&handle, lob)
    }

    fn set_field(&mut self, handle: LobValueHandle, field: u32, cell: Cells) -> HostResult {
        self.charge(cells::size(&cell))?;
        let call = self.lob_call(&handle)?;
        let (data_type, name) = call.field(field)?;
        let checked = if cell.states.len() == 1 { cells::from_wit(&data_type, cell) } else { Err("it takes one cell") };
        call.set_field(field, checked.map_err(|wrong| broken(format_args!("{name}: {wrong}")))?);
        Ok(())
    }

    fn set_field_lob(&mut self, handle: LobValueHandle, field: u32, lob: Resource<WitLob>) -> HostResult {
        let lob = self.lob_behind(&lob)?;
        let (data_type, name) = self.lob_call(&handle)?.field(field)?;
        self.check_content(&lob, &data_type, &name)?;
        let mut cell = ColumnData::new(&data_type);
        cell.push_value(Value::Lob(&lob));
        self.lob_call(&handle)?.set_field(field, cell);
        Ok(())
    }

    fn drop(&mut self, _: LobValueHandle) -> HostResult {
        Ok(())
    }
}
