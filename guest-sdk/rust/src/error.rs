//! How a plugin fails.

use std::fmt;

use crate::host::Failure;

/// What most calls return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. `?` makes one from text or from any [`std::error::Error`].
///
/// The operator sees the text of an error from `start` or `plan`, so keep secrets out of it. The text
/// of one from a row or a LOB may quote data, so production logs leave it out unless told otherwise.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    message: String,
    is_try_later: bool,
}

impl Error {
    /// Trying again would not help: the plugin's `on_error` setting decides what becomes of the change.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), is_try_later: false }
    }

    /// A transient fault, such as a service that is down. The engine pauses and repeats the call, and never skips its
    /// changes.
    pub fn try_later(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), is_try_later: true }
    }

    /// Whether the engine will repeat the call.
    pub fn is_try_later(&self) -> bool {
        self.is_try_later
    }

    /// Puts `context` and a colon before the message.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    pub(crate) fn from_failure(failure: Failure) -> Self {
        match failure {
            Failure::Failed(message) => Self::new(message),
            Failure::TryLater(message) => Self::try_later(message),
        }
    }

    pub(crate) fn into_failure(self) -> Failure {
        if self.is_try_later { Failure::TryLater(self.message) } else { Failure::Failed(self.message) }
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_try_later { "try later: " } else { "" }, self.message)
    }
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)+) => {
        return ::core::result::Result::Err($crate::Error::new(::core::format_args!($($message)+)))
    };
}
