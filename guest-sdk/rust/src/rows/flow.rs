//! What a plan says that its outputs are made from.

use crate::{Column, ColumnId, Header, OutputField, host};

/// Something that a plan puts out, for [`Plan::flow`](crate::Plan::flow). A column, an output's field and a header
/// convert into one.
#[derive(Clone, Copy, Debug)]
pub struct Target(pub(super) host::FlowTarget);

impl Target {
    /// The topic that [`Row::route`](crate::Row::route) names.
    pub const TOPIC: Self = Self(host::FlowTarget::Topic);
    /// Whether a change is dropped, or gets another operation. With no sources, none ever is.
    pub const VERDICT: Self = Self(host::FlowTarget::Verdict);
    /// All that the plugin makes of other rows, of any table, from what it remembers of this one.
    pub const OTHER_ROWS: Self = Self(host::FlowTarget::OtherRows);
}

impl<K> From<Column<K>> for Target {
    fn from(column: Column<K>) -> Self {
        column.id().into()
    }
}

impl From<ColumnId> for Target {
    fn from(column: ColumnId) -> Self {
        Self(host::FlowTarget::Column(column.0))
    }
}

impl<K> From<OutputField<K>> for Target {
    fn from(field: OutputField<K>) -> Self {
        Self(host::FlowTarget::OutputColumn((field.output.0, field.number)))
    }
}

impl From<Header> for Target {
    fn from(header: Header) -> Self {
        Self(host::FlowTarget::Header(header.0))
    }
}

/// How much of a source column shows in a [`Target`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form<'a> {
    /// The value itself, maybe as another type.
    Same,
    /// Only this part of it, such as a path in a document.
    Part(&'a str),
    /// A pseudonym: equal values give equal results for as long as the [key recipe](crate::Setup::set_key_recipe) stays
    /// the same.
    Pseudonym,
    /// Anything else.
    Other,
}

impl Form<'_> {
    pub(super) fn to_wit(self) -> host::FlowForm {
        match self {
            Self::Same => host::FlowForm::Same,
            Self::Part(part) => host::FlowForm::Part(part.to_owned()),
            Self::Pseudonym => host::FlowForm::Pseudonym,
            Self::Other => host::FlowForm::Other,
        }
    }
}
