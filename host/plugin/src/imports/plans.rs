//! `table`, `row-plan` and `lob-plan`: three views of one [`PlanDraft`].

use orefine_model::{DataType, Result};
use wasmtime::component::Resource;

use super::{ENTRY_SIZE, HostResult, types};
use crate::plan::{DeclaredForm, DeclaredTarget, Interface, Node, PlanDraft};
use crate::plugin::broken;
use crate::sandbox::wit::lob_host::{HostLobPlan, LobPlan};
use crate::sandbox::wit::row_host::{FlowForm, FlowTarget, HostRowPlan, RowPlan};
use crate::sandbox::wit::schema::{Column, HostTable, Table, TableName, WatchedTable};
use crate::sandbox::wit::types::DataType as WitType;
use crate::sandbox::{CallSubject, InstanceState};

pub(super) const LONGEST_PATTERN: usize = 4096;

impl InstanceState {
    fn draft<R: 'static>(&mut self, handle: &Resource<R>) -> Result<&mut PlanDraft> {
        self.subject(handle, |subject| if let CallSubject::Plan(it) = subject { Some(&mut **it) } else { None })
    }

    fn plan_to_read<R: 'static>(&mut self, handle: &Resource<R>, column: u32) -> HostResult {
        let environment = self.environment.clone();
        Ok(self.draft(handle)?.read(column, environment.readable.as_deref())?)
    }

    fn plan_to_replace_lob(&mut self, handle: &Resource<LobPlan>, column: u32, data_type: DataType) -> Result<usize> {
        let environment = self.environment.clone();
        self.draft(handle)?.replace_lob(column, data_type, environment.readable.as_deref())
    }
}

fn name_of(draft: &PlanDraft) -> TableName {
    let name = draft.input.name.clone();
    TableName { container: name.container, owner: name.owner, name: name.table }
}

fn inputs_of(draft: &PlanDraft) -> impl Iterator<Item = (&Node, &orefine_model::Column)> {
    let inputs = draft.nodes.iter().enumerate().take_while(|(_, node)| !node.is_added());
    inputs.map(|(number, node)| (node, draft.input_column(number)))
}

fn columns_of(draft: &PlanDraft) -> Vec<Column> {
    let columns = inputs_of(draft).map(|(node, column)| Column {
        name: column.name.clone(),
        data_type: types::to_wit(&column.data_type),
        declared_type: column.data_type.to_string(),
        nullable: column.nullable,
        parent: node.parent.map(|parent| parent as u32),
    });
    columns.collect()
}

fn column_identities_of(draft: &PlanDraft) -> Vec<u32> {
    (0..inputs_of(draft).count()).map(|node| draft.column_identity(node)).collect()
}

fn key_of(draft: &PlanDraft) -> Vec<u32> {
    draft.input.key.iter().map(|&column| column as u32).collect()
}

impl HostTable for InstanceState {
    fn name(&mut self, handle: Resource<Table>) -> HostResult<TableName> {
        Ok(name_of(self.draft(&handle)?))
    }

    fn columns(&mut self, handle: Resource<Table>) -> HostResult<Vec<Column>> {
        Ok(columns_of(self.draft(&handle)?))
    }

    fn key(&mut self, handle: Resource<Table>) -> HostResult<Vec<u32>> {
        Ok(key_of(self.draft(&handle)?))
    }

    fn identity(&mut self, handle: Resource<Table>) -> HostResult<u32> {
        Ok(self.draft(&handle)?.input.id.0)
    }

    fn column_identities(&mut self, handle: Resource<Table>) -> HostResult<Vec<u32>> {
        Ok(column_identities_of(self.draft(&handle)?))
    }

    fn is_listed(&mut self, handle: Resource<Table>) -> HostResult<bool> {
        Ok(self.draft(&handle)?.role.is_listed)
    }

    fn is_watched(&mut self, handle: Resource<Table>) -> HostResult<bool> {
        Ok(self.draft(&handle)?.role.is_watched)
    }

    fn watched(&mut self, handle: Resource<Table>) -> HostResult<Vec<WatchedTable>> {
        let role = &self.draft(&handle)?.role;
        let drafts = role.watched.iter().map(|table| PlanDraft::new(Interface::Rows, table.clone(), 0, role.clone()));
        let tables = drafts.map(|draft| WatchedTable {
            identity: draft.input.id.0,
            name: name_of(&draft),
            columns: columns_of(&draft),
            column_identities: column_identities_of(&draft),
            key: key_of(&draft),
        });
        Ok(tables.collect())
    }

    fn select(&mut self, handle: Resource<Table>, pattern: String) -> HostResult<Vec<u32>> {
        if pattern.len() > LONGEST_PATTERN {
            return Err(broken(format_args!("a column pattern has over {LONGEST_PATTERN} bytes")).into());
        }
        Ok(self.draft(&handle)?.select(pattern)?)
    }

    fn drop(&mut self, _: Resource<Table>) -> HostResult {
        Ok(())
    }
}

impl HostRowPlan for InstanceState {
    fn skip(&mut self, handle: Resource<RowPlan>) -> HostResult {
        self.draft(&handle)?.skips = true;
        Ok(())
    }

    fn read(&mut self, handle: Resource<RowPlan>, column: u32) -> HostResult {
        self.plan_to_read(&handle, column)
    }

    fn replace(
        &mut self,
        handle: Resource<RowPlan>,
        column: u32,
        data_type: Option<WitType>,
        nullable: bool,
    ) -> HostResult {
        Ok(self.draft(&handle)?.replace(column, data_type.map(types::from_wit).transpose()?, nullable)?)
    }

    fn converts(&mut self, handle: Resource<RowPlan>, column: u32) -> HostResult {
        self.draft(&handle)?.edit(column)?.converts = true;
        Ok(())
    }

    fn keeps_distinct(&mut self, handle: Resource<RowPlan>, column: u32) -> HostResult {
        self.draft(&handle)?.edit(column)?.keeps_distinct = true;
        Ok(())
    }

    fn add(
        &mut self,
        handle: Resource<RowPlan>,
        name: String,
        data_type: WitType,
        nullable: bool,
        parent: Option<u32>,
    ) -> HostResult<u32> {
        Ok(self.draft(&handle)?.add(name, types::from_wit(data_type)?, nullable, parent)?)
    }

    fn rename(&mut self, handle: Resource<RowPlan>, column: u32, name: String) -> HostResult {
        Ok(self.draft(&handle)?.rename(column, name)?)
    }

    fn remove(&mut self, handle: Resource<RowPlan>, column: u32) -> HostResult {
        Ok(self.draft(&handle)?.remove(column)?)
    }

    fn set_key(&mut self, handle: Resource<RowPlan>, columns: Vec<u32>) -> HostResult {
        Ok(self.draft(&handle)?.set_key(&columns)?)
    }

    fn add_header(&mut self, handle: Resource<RowPlan>, name: String) -> HostResult<u32> {
        Ok(self.draft(&handle)?.add_header(name)?)
    }

    fn routes(&mut self, handle: Resource<RowPlan>) -> HostResult {
        self.draft(&handle)?.routes = true;
        Ok(())
    }

    fn remember(&mut self, handle: Resource<RowPlan>) -> HostResult {
        Ok(self.draft(&handle)?.remember()?)
    }

    fn add_output(&mut self, handle: Resource<RowPlan>, name: String) -> HostResult<u32> {
        Ok(self.draft(&handle)?.add_output(name)?)
    }

    fn add_output_column(
        &mut self,
        handle: Resource<RowPlan>,
        output: u32,
        name: String,
        data_type: WitType,
        nullable: bool,
    ) -> HostResult<u32> {
        Ok(self.draft(&handle)?.add_output_column(output, name, types::from_wit(data_type)?, nullable)?)
    }

    fn set_output_key(&mut self, handle: Resource<RowPlan>, output: u32, columns: Vec<u32>) -> HostResult {
        Ok(self.draft(&handle)?.set_output_key(output, &columns)?)
    }

    fn flow(&mut self, handle: Resource<RowPlan>, target: FlowTarget, sources: Vec<u32>, form: FlowForm) -> HostResult {
        self.charge(ENTRY_SIZE + size_of::<usize>() * sources.len())?;
        let target = match target {
            FlowTarget::Column(column) => DeclaredTarget::Column(column as usize),
            FlowTarget::OutputColumn((output, column)) => {
                DeclaredTarget::OutputColumn(output as usize, column as usize)
            }
            FlowTarget::Header(header) => DeclaredTarget::Header(header as usize),
            FlowTarget::Topic => DeclaredTarget::Topic,
            FlowTarget::Verdict => DeclaredTarget::Verdict,
            FlowTarget::OtherRows => DeclaredTarget::OtherRows,
        };
        let form = match form {
            FlowForm::Same => DeclaredForm::Same,
            FlowForm::Part(part) => DeclaredForm::Part(part),
            FlowForm::Pseudonym => DeclaredForm::Pseudonym,
            FlowForm::Other => DeclaredForm::Other,
        };
        Ok(self.draft(&handle)?.add_flow(target, &sources, form)?)
    }

    fn drop(&mut self, _: Resource<RowPlan>) -> HostResult {
        Ok(())
    }
}

impl HostLobPlan for InstanceState {
    fn remove(&mut self, handle: Resource<LobPlan>, column: u32) -> HostResult {
        let draft = self.draft(&handle)?;
        draft.lob_node(column)?;
        Ok(draft.remove(column)?)
    }

    fn rewrite(&mut self, handle: Resource<LobPlan>, column: u32, data_type: WitType) -> HostResult {
        let data_type @ DataType::Lob(_) = types::from_wit(data_type)? else {
            return Err(broken("a LOB can be rewritten only as `blob`, `clob` or `xml`").into());
        };
        self.plan_to_replace_lob(&handle, column, data_type)?;
        Ok(())
    }

    fn add_field(
        &mut self,
        handle: Resource<LobPlan>,
        column: u32,
        name: String,
        data_type: WitType,
        nullable: bool,
    ) -> HostResult<u32> {
        if matches!(data_type, WitType::Nested) {
            return Err(broken("a field of a LOB's record cannot be a record").into());
        }
        let record = self.plan_to_replace_lob(&handle, column, DataType::Record(Vec::new()))?;
        let draft = self.draft(&handle)?;
        draft.add(name, types::from_wit(data_type)?, nullable, Some(column))?;
        Ok(draft.nodes[record].children.len() as u32 - 1)
    }

    fn converts(&mut self, handle: Resource<LobPlan>, column: u32) -> HostResult {
        self.draft(&handle)?.edit(column)?.converts = true;
        Ok(())
    }

    fn read(&mut self, handle: Resource<LobPlan>, column: u32) -> HostResult {
        self.plan_to_read(&handle, column)
    }

    fn drop(&mut self, _: Resource<LobPlan>) -> HostResult {
        Ok(())
    }
}
