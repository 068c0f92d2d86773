//! Tells the assembler of the tables and objects that the dictionary lists.

use foldhash::HashSet;
use orefine_model::{ObjectId, Result, Stop, TableDefinition, TableName};
use orefine_redo::Assembler;

use super::catalog::{self, ListedTable, Listing};
use super::mine::Sightings;
use super::site::Reader;
use super::zone::ServerZone;

pub struct Tables {
    pub reader: Reader,
    pub listing: Listing,
    pub zone: ServerZone,
    /// Tables that the dictionary shows under a name which mining has not reached yet.
    renamed_ahead: Vec<TableName>,
}

impl Tables {
    pub fn new(reader: Reader, listing: Listing, zone: ServerZone) -> Self {
        Self { reader, listing, zone, renamed_ahead: Vec::new() }
    }

    /// Defines the listed tables that are new. At a start, with no `sightings`, it offers the known ones too.
    pub fn adopt(&mut self, assembly: &mut Assembler, sightings: Option<&Sightings>, stop: &Stop) -> Result<()> {
        for container in &self.listing.containers {
            if let Some(contents) = &container.contents {
                assembly.set_character_sets(Some(container.id), &contents.character_sets)?;
            }
        }
        let names: HashSet<TableName> = assembly.tables().iter().map(|table| table.name.clone()).collect();
        let mapped: HashSet<ObjectId> = assembly.objects().into_iter().collect();
        self.renamed_ahead.clear();
        for name in self.listing.tables.keys().cloned().collect::<Vec<_>>() {
            let listed = &self.listing.tables[&name];
            let is_mapped = object_ids(listed).any(|id| mapped.contains(&id));
            // Defined under its new name, it would be another table to the plugins, with nothing hidden.
            if is_mapped && !names.contains(&name) {
                self.renamed_ahead.push(name);
                continue;
            }
            if sightings.is_none_or(|seen| !is_mapped && !listed.is_among(&seen.created_empty)) {
                self.define(assembly, &name, stop)?;
            }
            let mut unmapped = object_ids(&self.listing.tables[&name]).filter(|id| !mapped.contains(id));
            unmapped.try_for_each(|id| assembly.map_object(id, &name))?;
        }
        Ok(())
    }

    /// Maps the partitions of tables whose new name a DDL may just have brought.
    pub fn after_ddl(&mut self, assembly: &mut Assembler) -> Result<()> {
        if self.renamed_ahead.is_empty() {
            return Ok(());
        }
        for table in assembly.tables().iter().filter(|table| self.renamed_ahead.contains(&table.name)) {
            object_ids(&self.listing.tables[&table.name]).try_for_each(|id| assembly.map_object(id, &table.name))?;
        }
        Ok(())
    }

    pub fn define(&mut self, assembly: &mut Assembler, name: &TableName, stop: &Stop) -> Result<()> {
        self.definition(name, stop)?.map_or(Ok(()), |definition| assembly.define(definition))
    }

    pub fn definition(&mut self, name: &TableName, stop: &Stop) -> Result<Option<TableDefinition>> {
        let Some(listed) = self.listing.tables.get(name) else { return Ok(None) };
        let defined = self.reader.run_for(name, stop, |session| catalog::define(session, name, listed, &self.zone));
        Ok(defined.map_err(|fault| fault.at(format!("reading the definition of {name}")))?)
    }
}

pub fn object_ids(table: &ListedTable) -> impl Iterator<Item = ObjectId> {
    table.objects.iter().map(|&object| ObjectId { container: Some(table.container), object })
}
