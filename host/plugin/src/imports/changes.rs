//! `changes`: one data call of a row plugin.

use orefine_model::{Cell, Change, ColumnData, Lob, Result, Transaction, Value};
use wasmtime::component::Resource;

use super::outputs::OutputCall;
use super::{ENTRY_SIZE, HostResult, LobResource, cells, types};
use crate::plan::no_such_output;
use crate::plugin::broken;
use crate::sandbox::wit::content::Lob as WitLob;
use crate::sandbox::wit::row_host::{Changes, HostChanges, StateEntry, StateKey};
use crate::sandbox::wit::types::{Cells, Operation};
use crate::sandbox::{CallSubject, InstanceState};
use crate::step::{CallOutput, ChangeVerdicts, Slice, StepRow};

pub(crate) struct ChangesCall {
    pub slice: Slice,
    /// Parallel to the plan's written nodes.
    written: Vec<Option<ColumnData>>,
    /// A slot, an image and its value.
    lobs: Vec<(usize, usize, Lob)>,
    verdicts: Option<ChangeVerdicts>,
    /// Parallel to the plan's outputs.
    outputs: Vec<OutputCall>,
    /// The changes of the log whose missing values the plugin needs.
    needs: Vec<u32>,
    /// The last change for which it has written to its state.
    pub(super) last_writer: u32,
}

impl ChangesCall {
    pub fn new(slice: Slice) -> Self {
        Self {
            written: vec![None; slice.plan.draft.written.len()],
            outputs: slice.plan.draft.declared.outputs.iter().map(OutputCall::empty).collect(),
            slice,
            lobs: Vec::new(),
            verdicts: None,
            needs: Vec::new(),
            last_writer: 0,
        }
    }

    /// Checks what the guest left against the plan.
    pub fn finish(mut self) -> Result<CallOutput> {
        let draft = &self.slice.plan.draft;
        let images = self.verdicts.as_ref().map_or(self.slice.images().len(), ChangeVerdicts::image_count);
        let mut written = Vec::new();
        for (slot, (column, &node)) in self.written.into_iter().zip(&draft.written).enumerate() {
            let mut column = column.ok_or_else(|| broken(format_args!("it did not write {}", draft.name(node))))?;
            if column.len() != images {
                let (name, count) = (draft.name(node), column.len());
                return Err(broken(format_args!("{name}: it wrote {count} cells for {images} images")));
            }
            let lobs: Vec<_> = self.lobs.extract_if(.., |(of, ..)| *of == slot).collect();
            if !lobs.is_empty() {
                let mut cells: Vec<_> = (0..images).map(|image| column.cell(image)).collect();
                for (_, image, lob) in &lobs {
                    *cells.get_mut(*image).ok_or_else(no_such_image)? = Cell::Value(Value::Lob(lob));
                }
                let mut merged = ColumnData::new(&draft.nodes[node].column.data_type);
                cells.into_iter().for_each(|cell| merged.push(cell));
                column = merged;
            }
            written.push(column);
        }
        let mut piece = match self.verdicts {
            None => CallOutput::kept(&self.slice, written),
            Some(verdicts) => verdicts.into_piece(&self.slice, written),
        }?;
        piece.outputs = self.outputs.into_iter().map(|output| output.finish(&self.slice)).collect();
        piece.needs = self.needs;
        Ok(piece)
    }

    pub(super) fn row(&self, change: u32) -> Result<&StepRow> {
        self.slice.rows().get(change as usize).ok_or_else(|| broken("it named a change that did not come in"))
    }

    /// For a verdict that drops a change, or gives it another operation.
    fn choices(&mut self) -> Result<&mut ChangeVerdicts> {
        if self.slice.plan.draft.never_drops() {
            return Err(broken("it dropped or altered a change, though its plan says that it never does"));
        }
        Ok(self.verdicts())
    }

    fn slot(&self, column: u32) -> Result<(usize, usize)> {
        let draft = &self.slice.plan.draft;
        let node = draft.node(column)?;
        let unplanned = || broken(format_args!("it wrote {}, which its plan does not write", draft.name(node)));
        Ok((node, draft.nodes[node].slot.ok_or_else(unplanned)?))
    }

    fn verdicts(&mut self) -> &mut ChangeVerdicts {
        self.verdicts.get_or_insert_with(|| ChangeVerdicts::new(&self.slice))
    }
}

fn no_such_image() -> orefine_model::Error {
    broken("it named an image that does not exist")
}

type ChangesHandle = Resource<Changes>;

impl InstanceState {
    pub(super) fn changes(&mut self, handle: &ChangesHandle) -> Result<&mut ChangesCall> {
        self.subject(handle, |subject| if let CallSubject::Changes(it) = subject { Some(&mut **it) } else { None })
    }

    fn for_each_change<T>(
        &mut self,
        handle: &ChangesHandle,
        fact: impl Fn(&Change, &Transaction) -> T,
    ) -> HostResult<Vec<T>> {
        let slice = &self.changes(handle)?.slice;
        let facts = slice.rows().iter().map(|row| slice.log.entry(row)).map(|(change, of)| fact(change, of));
        Ok(facts.collect())
    }
}

impl HostChanges for InstanceState {
    fn operations(&mut self, handle: ChangesHandle) -> HostResult<Vec<Operation>> {
        Ok(self.changes(&handle)?.slice.rows().iter().map(|row| types::operation_to_wit(row.op)).collect())
    }

    fn scns(&mut self, handle: ChangesHandle) -> HostResult<Vec<u64>> {
        self.for_each_change(&handle, |change, _| change.scn.0)
    }

    fn commit_scns(&mut self, handle: ChangesHandle) -> HostResult<Vec<u64>> {
        self.for_each_change(&handle, |_, transaction| transaction.commit_scn.0)
    }

    fn times(&mut self, handle: ChangesHandle) -> HostResult<Vec<i64>> {
        self.for_each_change(&handle, |change, _| change.time)
    }

    fn commit_times(&mut self, handle: ChangesHandle) -> HostResult<Vec<i64>> {
        self.for_each_change(&handle, |_, transaction| transaction.commit_time)
    }

    fn transactions(&mut self, handle: ChangesHandle) -> HostResult<Vec<Option<String>>> {
        self.for_each_change(&handle, |_, transaction| transaction.id.map(|id| id.xid.to_string()))
    }

    fn users(&mut self, handle: ChangesHandle) -> HostResult<Vec<Option<String>>> {
        self.for_each_change(&handle, |_, transaction| transaction.user.as_deref().map(str::to_owned))
    }

    fn cells(&mut self, handle: ChangesHandle, column: u32) -> HostResult<Cells> {
        let slice = &self.changes(&handle)?.slice;
        Ok(cells::to_wit(slice.column(slice.plan.draft.read_node(column)?), slice.images()))
    }

    fn lob(&mut self, handle: ChangesHandle, column: u32, image: u32) -> HostResult<Option<Resource<WitLob>>> {
        let slice = &self.changes(&handle)?.slice;
        let node = slice.plan.draft.read_node(column)?;
        let image = slice.images().nth(image as usize).ok_or_else(no_such_image)?;
        let lob = match slice.column(node).cell(image) {
            Cell::Value(Value::Lob(lob)) => lob.clone(),
            Cell::Value(_) => return Err(broken(format_args!("{} is no LOB", slice.plan.draft.name(node))).into()),
            Cell::Null | Cell::NotInRedo => return Ok(None),
        };
        self.hand_over(LobResource::Lob(lob)).map(Some)
    }

    fn set_cells(&mut self, handle: ChangesHandle, column: u32, cells: Cells) -> HostResult {
        self.charge(cells::size(&cells))?;
        let call = self.changes(&handle)?;
        let ((node, slot), draft) = (call.slot(column)?, &call.slice.plan.draft);
        let checked = cells::from_wit(&draft.nodes[node].column.data_type, cells);
        call.written[slot] = Some(checked.map_err(|wrong| broken(format_args!("{}: {wrong}", draft.name(node))))?);
        Ok(())
    }

    fn set_lob(&mut self, handle: ChangesHandle, column: u32, image: u32, lob: Resource<WitLob>) -> HostResult {
        self.charge(ENTRY_SIZE)?;
        let lob = self.lob_behind(&lob)?;
        let call = self.changes(&handle)?;
        let ((node, slot), plan) = (call.slot(column)?, call.slice.plan.clone());
        self.check_content(&lob, &plan.draft.nodes[node].column.data_type, &plan.draft.name(node))?;
        self.changes(&handle)?.lobs.push((slot, image as usize, lob));
        Ok(())
    }

    fn discard(&mut self, handle: ChangesHandle, changes: Vec<u32>) -> HostResult {
        let call = self.changes(&handle)?;
        Ok(changes.into_iter().try_for_each(|change| call.choices()?.discard(change))?)
    }

    fn set_operation(&mut self, handle: ChangesHandle, change: u32, operation: Operation) -> HostResult {
        Ok(self.changes(&handle)?.choices()?.set_operation(change, types::operation_from_wit(operation)?)?)
    }

    fn add_change(
        &mut self,
        handle: ChangesHandle,
        source: u32,
        operation: Operation,
        before: Option<u32>,
        after: Option<u32>,
    ) -> HostResult<u32> {
        let call = self.changes(&handle)?;
        if call.slice.plan.draft.new_key.is_none() {
            return Err(broken("it made several rows of one, and its plan declares no key for them").into());
        }
        let number = call.verdicts().add(source, types::operation_from_wit(operation)?, before, after)?;
        let copied: usize = [before, after].into_iter().flatten().map(|image| call.slice.image_size(image)).sum();
        self.charge(ENTRY_SIZE + copied)?;
        Ok(number)
    }

    fn route(
        &mut self,
        handle: ChangesHandle,
        change: u32,
        before: Option<String>,
        after: Option<String>,
    ) -> HostResult {
        self.charge(before.iter().chain(&after).map(String::len).sum())?;
        let call = self.changes(&handle)?;
        if !call.slice.plan.draft.routes {
            return Err(broken("it routed a change, and its plan does not say `routes`").into());
        }
        Ok(call.verdicts().route(change, before, after)?)
    }

    fn set_header(&mut self, handle: ChangesHandle, change: u32, header: u32, value: Vec<u8>) -> HostResult {
        self.charge(ENTRY_SIZE + value.len())?;
        let call = self.changes(&handle)?;
        let name = call.slice.plan.draft.headers.get(header as usize).cloned();
        let name = name.ok_or_else(|| broken("it set a header that its plan does not declare"))?;
        Ok(call.verdicts().set_header(change, name, value)?)
    }

    fn unknown_writes(&mut self, handle: ChangesHandle) -> HostResult<Vec<bool>> {
        self.for_each_change(&handle, |change, _| change.has_unknown_write)
    }

    fn need_values(&mut self, handle: ChangesHandle, change: u32) -> HostResult {
        self.charge(ENTRY_SIZE)?;
        let call = self.changes(&handle)?;
        call.needs.push(call.row(change)?.source);
        Ok(())
    }

    fn set_output(
        &mut self,
        handle: ChangesHandle,
        output: u32,
        sources: Vec<u32>,
        operations: Vec<Operation>,
        columns: Vec<Cells>,
    ) -> HostResult {
        self.charge(ENTRY_SIZE * sources.len() + columns.iter().map(cells::size).sum::<usize>())?;
        let call = self.changes(&handle)?;
        let table = call.slice.plan.draft.declared.outputs.get(output as usize).ok_or_else(no_such_output)?;
        call.outputs[output as usize] = OutputCall::new(&call.slice, table, &sources, operations, columns)?;
        Ok(())
    }

    fn state_get(
        &mut self,
        handle: ChangesHandle,
        name: String,
        keys: Vec<StateKey>,
    ) -> HostResult<Vec<Option<Vec<u8>>>> {
        Ok(self.get_entries(&handle, &name, &keys)?)
    }

    fn state_list(&mut self, handle: ChangesHandle, name: String, parent: Vec<u8>) -> HostResult<Vec<StateEntry>> {
        Ok(self.list_entries(&handle, &name, &parent)?)
    }

    fn state_put(
        &mut self,
        handle: ChangesHandle,
        change: u32,
        name: String,
        key: StateKey,
        value: Vec<u8>,
    ) -> HostResult {
        Ok(self.set_entry(&handle, change, &name, &key, Some(&value))?)
    }

    fn state_delete(&mut self, handle: ChangesHandle, change: u32, name: String, key: StateKey) -> HostResult {
        Ok(self.set_entry(&handle, change, &name, &key, None)?)
    }

    fn state_clear(&mut self, handle: ChangesHandle, change: u32, name: String) -> HostResult {
        Ok(self.clear_entries(&handle, change, &name)?)
    }

    fn drop(&mut self, _: ChangesHandle) -> HostResult {
        Ok(())
    }
}
