//! Follows excluded tables by their object ids, so that a rename cannot pass one off as a new table.

use std::collections::BTreeMap;

use orefine_model::{Namespace, Result, StateRecord, StoredState, TableName};
use orefine_outlet::Outlet;

use crate::oracle::catalog::Listing;

/// A container's id and a table's object id.
type Object = (u32, u64);

/// The name under which each table was last seen to be excluded.
#[derive(Default)]
pub struct Exclusions(BTreeMap<Object, TableName>);

impl Exclusions {
    pub const STATE: Namespace = Namespace::small("excluded");

    pub fn read(state: &StoredState) -> Result<Self> {
        Ok(Self(Self::STATE.read_all::<(Object, TableName)>(state)?.collect()))
    }

    /// `renamed` are excluded tables whose rename redo has shown. One may have lived only between two listings.
    pub fn follow(&mut self, listing: &Listing, renamed: &[(Object, TableName)], outlet: &mut Outlet) {
        let key = |(container, object): &Object| Self::STATE.key(format_args!("{container}/{object}"));
        for (object, name) in renamed.iter().chain(&listing.excluded) {
            if self.0.insert(*object, name.clone()).as_ref() != Some(name) {
                outlet.store(Self::STATE.record_at(key(object), &(object, name)));
            }
        }
        listing.excluded.iter().for_each(|(_, name)| outlet.names().note_excluded(name));
        for (name, table) in &listing.tables {
            if let Some(former) = self.0.get(&(table.container, table.id)) {
                outlet.names().note_former_name(name, former.clone());
            }
        }
        let was_listed = |id: u32| listing.containers.iter().any(|it| it.id == id && it.contents.is_some());
        let is_dropped = |object: &Object| was_listed(object.0) && !listing.existing.contains(object);
        for (object, _) in self.0.extract_if(.., |object, _| is_dropped(object)) {
            outlet.store(StateRecord::deletion(key(&object)));
        }
    }
}
