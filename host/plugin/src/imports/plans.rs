//! `table`, `row-plan` and `lob-plan`: three views of one [`Draft`].

use orefine_model::{DataType, Result};
use wasmtime::component::Resource;

use super::{Reply, types};
use crate::plan::Draft;
use crate::plugin::broken;
use crate::sandbox::wit::lob_host::{HostLobPlan, LobPlan};
use crate::sandbox::wit::row_host::{HostRowPlan, RowPlan};
use crate::sandbox::wit::schema::{Column, HostTable, Table, TableName};
use crate::sandbox::wit::types::DataType as WitType;
use crate::sandbox::{State, Subject};

const LONGEST_PATTERN: usize = 4096;

impl State {
    fn draft<R: 'static>(&mut self, handle: &Resource<R>) -> Result<&mut Draft> {
        self.subject(handle, |subject| if let Subject::Plan(it) = subject { Some(&mut **it) } else { None })
    }

    fn plan_to_read<R: 'static>(&mut self, handle: &Resource<R>, column: u32) -> Reply {
        let environment = self.environment.clone();
        Ok(self.draft(handle)?.read(column, environment.readable.as_deref())?)
    }

    fn plan_to_replace_lob(&mut self, handle: &Resource<LobPlan>, column: u32, data_type: DataType) -> Result<usize> {
        let environment = self.environment.clone();
        self.draft(handle)?.replace_lob(column, data_type, environment.readable.as_deref())
    }
}

impl HostTable for State {
    fn name(&mut self, handle: Resource<Table>) -> Reply<TableName> {
        let name = self.draft(&handle)?.input.name.clone();
        Ok(TableName { container: name.container, owner: name.owner, name: name.table })
    }

    fn columns(&mut self, handle: Resource<Table>) -> Reply<Vec<Column>> {
        let draft = self.draft(&handle)?;
        let inputs = draft.nodes.iter().enumerate().take_while(|(_, node)| !node.is_added());
        let columns = inputs.map(|(number, node)| {
            let column = draft.input_column(number);
            Column {
                name: column.name.clone(),
                data_type: types::to_wit(&column.data_type),
                declared_type: column.data_type.to_string(),
                nullable: column.nullable,
                parent: node.parent.map(|parent| parent as u32),
            }
        });
        Ok(columns.collect())
    }

    fn key(&mut self, handle: Resource<Table>) -> Reply<Vec<u32>> {
        Ok(self.draft(&handle)?.input.key.iter().map(|&column| column as u32).collect())
    }

    fn select(&mut self, handle: Resource<Table>, pattern: String) -> Reply<Vec<u32>> {
        if pattern.len() > LONGEST_PATTERN {
            return Err(broken(format_args!("a column pattern has over {LONGEST_PATTERN} bytes")).into());
        }
        Ok(self.draft(&handle)?.select(pattern)?)
    }

    fn drop(&mut self, _: Resource<Table>) -> Reply {
        Ok(())
    }
}

impl HostRowPlan for State {
    fn skip(&mut self, handle: Resource<RowPlan>) -> Reply {
        self.draft(&handle)?.skips = true;
        Ok(())
    }

    fn read(&mut self, handle: Resource<RowPlan>, column: u32) -> Reply {
        self.plan_to_read(&handle, column)
    }

    fn replace(&mut self, handle: Resource<RowPlan>, column: u32, data_type: Option<WitType>, nullable: bool) -> Reply {
        Ok(self.draft(&handle)?.replace(column, data_type.map(types::from_wit).transpose()?, nullable)?)
    }

    fn converts(&mut self, handle: Resource<RowPlan>, column: u32) -> Reply {
        self.draft(&handle)?.edit(column)?.converts = true;
        Ok(())
    }

    fn keeps_distinct(&mut self, handle: Resource<RowPlan>, column: u32) -> Reply {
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
    ) -> Reply<u32> {
        Ok(self.draft(&handle)?.add(name, types::from_wit(data_type)?, nullable, parent)?)
    }

    fn rename(&mut self, handle: Resource<RowPlan>, column: u32, name: String) -> Reply {
        Ok(self.draft(&handle)?.rename(column, name)?)
    }

    fn remove(&mut self, handle: Resource<RowPlan>, column: u32) -> Reply {
        Ok(self.draft(&handle)?.remove(column)?)
    }

    fn set_key(&mut self, handle: Resource<RowPlan>, columns: Vec<u32>) -> Reply {
        Ok(self.draft(&handle)?.set_key(&columns)?)
    }

    fn add_header(&mut self, handle: Resource<RowPlan>, name: String) -> Reply<u32> {
        Ok(self.draft(&handle)?.add_header(name)?)
    }

    fn routes(&mut self, handle: Resource<RowPlan>) -> Reply {
        self.draft(&handle)?.routes = true;
        Ok(())
    }

    fn drop(&mut self, _: Resource<RowPlan>) -> Reply {
        Ok(())
    }
}

impl HostLobPlan for State {
    fn remove(&mut self, handle: Resource<LobPlan>, column: u32) -> Reply {
        let draft = self.draft(&handle)?;
        draft.lob_node(column)?;
        Ok(draft.remove(column)?)
    }

    fn rewrite(&mut self, handle: Resource<LobPlan>, column: u32, data_type: WitType) -> Reply {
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
    ) -> Reply<u32> {
        if matches!(data_type, WitType::Nested) {
            return Err(broken("a field of a LOB's record cannot be a record").into());
        }
        let record = self.plan_to_replace_lob(&handle, column, DataType::Record(Vec::new()))?;
        let draft = self.draft(&handle)?;
        draft.add(name, types::from_wit(data_type)?, nullable, Some(column))?;
        Ok(draft.nodes[record].children.len() as u32 - 1)
    }

    fn converts(&mut self, handle: Resource<LobPlan>, column: u32) -> Reply {
        self.draft(&handle)?.edit(column)?.converts = true;
        Ok(())
    }

    fn read(&mut self, handle: Resource<LobPlan>, column: u32) -> Reply {
        self.plan_to_read(&handle, column)
    }

    fn drop(&mut self, _: Resource<LobPlan>) -> Reply {
        Ok(())
    }
}
