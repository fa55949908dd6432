//! Names and hashes. Each is validated once, when it is parsed, and has its own type.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The text is not a valid id of the requested type.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseIdError {
    text: String,
    expected: &'static str,
}

// `Box<str>` keeps `Refusal`, which contains several ids, under Clippy's size limit for an error.
macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $valid:expr, $expected:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(Box<str>);

        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = ParseIdError;

            fn try_from(text: String) -> Result<Self, ParseIdError> {
                if $valid(&text) { Ok(Self(text.into())) } else { Err(ParseIdError { text, expected: $expected }) }
            }
        }

        impl FromStr for $name {
            type Err = ParseIdError;

            fn from_str(text: &str) -> Result<Self, ParseIdError> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            /// A precision shortens the id: `{id:.12}`.
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

macro_rules! digest {
    ($(#[$doc:meta])* $name:ident) => {
        id!($(#[$doc])* $name, is_sha256, "a SHA-256 hash");

        impl $name {
            /// The hash of `bytes`.
            pub fn compute(bytes: impl AsRef<[u8]>) -> Self {
                Self(hex::encode(Sha256::digest(bytes)).into())
            }
        }
    };
}

id!(
    /// A lane's name. It is safe as a file name, in a branch name and as a shell word.
    LaneName,
    is_lane_name,
    "a lane name: use up to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit, with no `..`, and no `.` or `.lock` at the end"
);
id!(
    /// A provider's thread. It is a UUID: given anything else, Codex silently starts a new thread.
    ThreadId,
    is_uuid,
    "a thread id"
);
id!(
    /// A git commit.
    CommitId,
    is_object_id,
    "a commit id"
);
id!(
    /// A git tree.
    TreeId,
    is_object_id,
    "a tree id"
);
id!(
    /// A git blob, or the commit that a submodule entry points to.
    BlobId,
    is_object_id,
    "a blob id"
);
id!(
    /// A stored copy of a worktree's uncommitted content.
    CheckpointId,
    is_checkpoint_id,
    "a checkpoint id: use the 12 hexadecimal digits that `twogate log LANE` prints"
);
digest!(
    /// The bytes of a plan file.
    PlanHash
);
digest!(
    /// A [`Change`](super::Change). It depends only on the paths, modes and blobs.
    ChangeId
);
digest!(
    /// The ignore, attribute and filter settings outside the tree that determine its content.
    GitRulesHash
);
digest!(
    /// Any content, such as a text in a lane's store.
    ContentHash
);
digest!(
    /// Marks the processes of one call, so that they can be found without trusting a pid.
    ProcessTag
);

/// A finding's number in its lane, written `F1`, `F2` and so on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FindingId(pub(in crate::model) usize);

impl FromStr for FindingId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        let number = text
            .strip_prefix(['F', 'f'])
            .and_then(|digits| digits.parse().ok());
        number.map(Self).ok_or_else(|| ParseIdError {
            text: text.to_owned(),
            expected: "a finding id, such as F1",
        })
    }
}

impl TryFrom<String> for FindingId {
    type Error = ParseIdError;

    fn try_from(text: String) -> Result<Self, ParseIdError> {
        text.parse()
    }
}

impl From<FindingId> for String {
    fn from(id: FindingId) -> Self {
        id.to_string()
    }
}

impl fmt::Display for FindingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "F{}", self.0)
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_sha256(text: &str) -> bool {
    text.len() == 64 && is_hex(text)
}

fn is_checkpoint_id(text: &str) -> bool {
    text.len() == 12 && is_hex(text)
}

fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && is_hex(text)
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.split('-').all(is_hex)
}

fn is_lane_name(text: &str) -> bool {
    // The rules about dots are git's, for the branch `twogate/LANE`.
    text.len() <= 64
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !text.contains("..")
        && !matches!(text.rsplit_once('.'), Some((_, "" | "lock")))
}
