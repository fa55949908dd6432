//! Who wrote a change.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Provider, Reviewer};

/// Who wrote part of a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Author {
    /// The user, or any tool of theirs, outside a turn.
    #[serde(rename = "person")]
    User,
    /// Claude Code, as the host that runs twogate.
    #[serde(rename = "host")]
    HostAgent,
    /// A provider, in a writing turn.
    #[serde(untagged)]
    Model(Provider),
}

impl Author {
    /// Returns the author of a change that `caller`, who runs twogate, presents as their own.
    pub fn from_caller(caller: &Reviewer) -> Self {
        match caller {
            Reviewer::HostAgent => Self::HostAgent,
            _ => Self::User,
        }
    }
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => Reviewer::User.fmt(f),
            Self::HostAgent => Reviewer::HostAgent.fmt(f),
            Self::Model(provider) => provider.fmt(f),
        }
    }
}
