//! The crate's error type. Its variants are the kinds of failure that callers distinguish.

use std::path::Path;

use crate::model::{Failure, Refusal, Signal};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. `Display` gives the cause, and [`Error::hint`] what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A gate refused. Nothing changed.
    #[error(transparent)]
    Refused(Box<Refusal>),
    /// An argument, a setting, a file or the repository cannot be used as it is. Nothing changed.
    #[error("{cause}")]
    Input {
        /// What is wrong, in one line.
        cause: String,
        /// What to do about it, with a command where there is one.
        hint: String,
    },
    /// One provider, or each of two, could not run or gave no usable answer. Never a verdict.
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Provider(Vec<Failure>),
    /// twogate could not read or write its own state, or git failed where it should not.
    #[error("{cause}")]
    State {
        /// What was being done, and how it failed.
        cause: String,
        /// What to do about it.
        hint: String,
    },
    /// The operation was asked to stop.
    #[error("interrupted")]
    Interrupted(Signal),
}

impl Error {
    /// An [`Error::Input`].
    pub fn input(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::Input {
            cause: cause.into(),
            hint: hint.into(),
        }
    }

    /// An [`Error::State`].
    pub fn state(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::State {
            cause: cause.into(),
            hint: hint.into(),
        }
    }

    /// For `map_err` on twogate's own files: `Error::io("write", &path)`.
    pub(crate) fn io<'a>(action: &'a str, path: &'a Path) -> impl Fn(std::io::Error) -> Self + 'a {
        move |source| {
            let hint = if source.kind() == std::io::ErrorKind::ReadOnlyFilesystem {
                "run the command where that file system is writable; `status`, `show`, `log` and \
                 `report` also work here"
            } else {
                "check the free space and the permissions there, then run the command again"
            };
            Self::state(
                format!("could not {action} {}: {source}", path.display()),
                hint,
            )
        }
    }

    /// Returns what the user can do about the error.
    pub fn hint(&self) -> Option<String> {
        match self {
            Self::Refused(refusal) => Some(refusal.hint()),
            Self::Input { hint, .. } | Self::State { hint, .. } => Some(hint.clone()),
            Self::Provider(failures) => failures.first().map(|failure| failure.hint.clone()),
            Self::Interrupted(_) => None,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Provider(vec![failure])
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(Box::new(refusal))
    }
}
