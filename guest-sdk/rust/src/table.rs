//! A table as a plan sees it.

use std::fmt;

use crate::{DataType, Kind, Result, bail, host};

/// `[PDB.]OWNER.TABLE`, which is how it displays.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableName {
    /// The pluggable database, if any.
    pub container: Option<String>,
    /// The schema.
    pub owner: String,
    /// The table's own name.
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for prefix in self.container.iter().chain([&self.owner]).filter(|prefix| !prefix.is_empty()) {
            write!(f, "{prefix}.")?;
        }
        f.write_str(&self.name)
    }
}

/// A column's identity in one plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnId(pub(crate) u32);

/// What a table says of one column, or of one field of a record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnInfo {
    /// For the calls of a plan.
    pub id: ColumnId,
    /// Case-exact, without quotes.
    pub name: String,
    /// The type as plugins see it.
    pub data_type: DataType,
    /// The type as Oracle spells it: `VARCHAR2(40)`.
    pub declared_type: String,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// Whether it is part of the table's key.
    pub is_key: bool,
    /// For a field, its record.
    pub parent: Option<ColumnId>,
}

/// One version of a table, as the plugins before this one left it.
///
/// Look up names from the config with [`find`](Self::find) or the `select` calls, not by searching
/// [`columns`](Self::columns): that way the engine refuses a name that matches in no table.
pub struct Table {
    host: host::Table,
    name: TableName,
    columns: Vec<ColumnInfo>,
    key: Vec<ColumnId>,
}

/// A table that the plugin [watches](crate::Setup::watch), as the plugins before this one leave it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WatchedTable {
    /// See [`Table::identity`].
    pub identity: u32,
    /// The table's name.
    pub name: TableName,
    /// The columns in order, and then the fields of records. Their ids are for that table's plan.
    pub columns: Vec<ColumnInfo>,
    /// See [`Table::column_identity`]. Parallel to `columns`.
    pub column_identities: Vec<u32>,
    /// The key's columns in order.
    pub key: Vec<ColumnId>,
}

impl TableName {
    fn from_wit(host::TableName { container, owner, name }: host::TableName) -> Self {
        Self { container, owner, name }
    }
}

fn describe(columns: Vec<host::Column>, key: Vec<u32>) -> (Vec<ColumnInfo>, Vec<ColumnId>) {
    let key: Vec<_> = key.into_iter().map(ColumnId).collect();
    let describe = |(column, number): (host::Column, u32)| ColumnInfo {
        id: ColumnId(number),
        name: column.name,
        data_type: DataType::from_wit(column.data_type),
        declared_type: column.declared_type,
        nullable: column.nullable,
        is_key: key.contains(&ColumnId(number)),
        parent: column.parent.map(ColumnId),
    };
    (columns.into_iter().zip(0..).map(describe).collect(), key)
}

impl Table {
    pub(crate) fn new(host: host::Table) -> Self {
        let (columns, key) = describe(host.columns(), host.key());
        Self { name: TableName::from_wit(host.name()), host, columns, key }
    }

    /// Tells the table from all others, through renames and restarts.
    pub fn identity(&self) -> u32 {
        self.host.identity()
    }

    /// Tells a column from the table's others, through renames and restarts.
    pub fn column_identity(&self, column: impl ColumnRef) -> Result<u32> {
        Ok(self.host.column_identities()[column.resolve(self)?.id.0 as usize])
    }

    /// Whether the operator's `tables` has it. If not, it is only watched, and a plan may only read.
    pub fn is_listed(&self) -> bool {
        self.host.is_listed()
    }

    /// Whether the plugin [watches](crate::Setup::watch) it.
    pub fn is_watched(&self) -> bool {
        self.host.is_watched()
    }

    /// The watched tables in this one's pluggable database. After a DDL on one, every table is planned again.
    pub fn watched(&self) -> Vec<WatchedTable> {
        let convert = |host::WatchedTable { identity, name, columns, column_identities, key }| {
            let (columns, key) = describe(columns, key);
            WatchedTable { identity, name: TableName::from_wit(name), columns, column_identities, key }
        };
        self.host.watched().into_iter().map(convert).collect()
    }

    /// The table's name.
    pub fn name(&self) -> &TableName {
        &self.name
    }

    /// The columns in order, and then the fields of records.
    pub fn columns(&self) -> &[ColumnInfo] {
        &self.columns
    }

    /// The key's columns in order. Empty for a keyless table.
    pub fn key(&self) -> &[ColumnId] {
        &self.key
    }

    /// The columns that a name or glob stands for, in any case of letters. `RECORD.FIELD` names a field.
    pub fn select(&self, pattern: &str) -> Vec<ColumnInfo> {
        self.select_all(&[pattern])
    }

    /// The columns that any of the patterns stands for, each once, in the table's order.
    pub fn select_all(&self, patterns: &[impl AsRef<str>]) -> Vec<ColumnInfo> {
        self.infos(patterns.iter().flat_map(|pattern| self.host.select(pattern.as_ref())).collect())
    }

    /// As [`select_all`](Self::select_all), for a LOB plugin: a glob stands only for top-level LOBs.
    pub fn select_lobs(&self, patterns: &[impl AsRef<str>]) -> Vec<ColumnInfo> {
        let matches = patterns.iter().flat_map(|pattern| {
            let is_glob = pattern.as_ref().contains(['*', '?', '[', '{']);
            self.host.select(pattern.as_ref()).into_iter().filter(move |&number| {
                let column = &self.columns[number as usize];
                !is_glob || (column.data_type.is_lob() && column.parent.is_none())
            })
        });
        self.infos(matches.collect())
    }

    /// The one column that a name stands for. It is an error if the table has none.
    pub fn find(&self, name: &str) -> Result<ColumnInfo> {
        match self.try_find(name)? {
            Some(column) => Ok(column),
            None => bail!("{} has no column {name}; correct the name, or narrow the plugin's `tables`", self.name),
        }
    }

    /// The one column that a name stands for, if the table has one.
    pub fn try_find(&self, name: &str) -> Result<Option<ColumnInfo>> {
        let mut matches = self.select(name);
        if matches.len() > 1 {
            matches.retain(|column| column.name == name);
            if matches.len() != 1 {
                bail!("{name} stands for several columns of {}; name one exactly", self.name);
            }
        }
        Ok(matches.pop())
    }

    fn infos(&self, mut numbers: Vec<u32>) -> Vec<ColumnInfo> {
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|number| self.columns[number as usize].clone()).collect()
    }

    pub(crate) fn check_kind<K: Kind>(&self, name: &str, data_type: &DataType) -> Result<()> {
        if !K::covers(data_type) {
            bail!("column {name} of {} is {data_type}, but the plugin needs {}", self.name, K::NAME);
        }
        Ok(())
    }
}

/// A way to name a column of the table in a plan: its name, its [`ColumnInfo`] or its [`ColumnId`].
pub trait ColumnRef {
    /// What the table says of the column.
    fn resolve(&self, table: &Table) -> Result<ColumnInfo>;
}

impl ColumnRef for str {
    fn resolve(&self, table: &Table) -> Result<ColumnInfo> {
        table.find(self)
    }
}

impl ColumnRef for String {
    fn resolve(&self, table: &Table) -> Result<ColumnInfo> {
        table.find(self)
    }
}

impl ColumnRef for ColumnInfo {
    fn resolve(&self, table: &Table) -> Result<ColumnInfo> {
        self.id.resolve(table)
    }
}

impl ColumnRef for ColumnId {
    fn resolve(&self, table: &Table) -> Result<ColumnInfo> {
        Ok(table.columns.get(self.0 as usize).ok_or("the plan adds this column, so the table has none of it")?.clone())
    }
}

impl<T: ColumnRef + ?Sized> ColumnRef for &T {
    fn resolve(&self, table: &Table) -> Result<ColumnInfo> {
        T::resolve(self, table)
    }
}
