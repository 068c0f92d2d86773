//! What happened to a row.

use crate::host;

/// What a change did, and so which images of the row it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Has an after image.
    Insert,
    /// Has a before image and an after image.
    Update,
    /// Has a before image.
    Delete,
    /// Has no image.
    Truncate,
    /// A snapshot row. Has an after image.
    Read,
    /// One that a later engine adds. Has no image.
    Other,
}

impl Operation {
    /// `insert`, `update`, `delete`, `truncate`, `read` or `other`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Truncate => "truncate",
            Self::Read => "read",
            Self::Other => "other",
        }
    }

    #[inline]
    pub(crate) fn has_before(self) -> bool {
        matches!(self, Self::Update | Self::Delete)
    }

    #[inline]
    pub(crate) fn has_after(self) -> bool {
        matches!(self, Self::Insert | Self::Update | Self::Read)
    }

    #[inline]
    pub(crate) fn from_wit(operation: host::Operation) -> Self {
        match operation {
            host::Operation::Insert => Self::Insert,
            host::Operation::Update => Self::Update,
            host::Operation::Delete => Self::Delete,
            host::Operation::Truncate => Self::Truncate,
            host::Operation::Read => Self::Read,
            host::Operation::Other => Self::Other,
        }
    }

    pub(crate) fn to_wit(self) -> host::Operation {
        match self {
            Self::Insert => host::Operation::Insert,
            Self::Update => host::Operation::Update,
            Self::Delete => host::Operation::Delete,
            Self::Truncate => host::Operation::Truncate,
            Self::Read => host::Operation::Read,
            Self::Other => host::Operation::Other,
        }
    }
}
