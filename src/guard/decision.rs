//! The guard's result, and its encoding as the output of a Claude Code hook.

use std::fmt;

use serde_json::{Value, json};

use crate::Error;

const DEFAULT_HINT: &str = "run `twogate status`, fix what it reports, then run the command again";
const CONFIRMATION_REASON: &str = "twogate: this command closes a lane or a finding without a \
    review, so it requires your confirmation";
const SELF_APPROVAL_REASON: &str = "twogate: this command may approve an adopted change or edits \
    that no turn wrote. Claude may be their author, so it requires your confirmation. `twogate gate \
    LANE` has a separate reviewer judge it instead";

/// The guard's decision on a shell command.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// The command violates no rule.
    Allow,
    /// The command closes a lane or a finding without a review, so the user should confirm it.
    Ask,
    /// The command approves a change that the agent may have written, so the user should confirm it.
    AskSelfApproval,
    /// The command must not run.
    Deny(Denial),
}

/// The reason for which a publication is denied, and a hint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Denial {
    /// The lanes and paths that block the publication.
    pub cause: String,
    /// What to do next.
    pub hint: String,
}

impl From<Error> for Denial {
    fn from(error: Error) -> Self {
        let hint = error.hint().filter(|hint| !hint.is_empty());
        Self {
            cause: format!("the guard could not determine whether this is reviewed: {error}"),
            hint: hint.unwrap_or_else(|| DEFAULT_HINT.to_owned()),
        }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "twogate: {}\nNext: {}", self.cause, self.hint)
    }
}

impl Decision {
    /// Returns the JSON that a `PreToolUse` hook prints. `Allow` prints nothing, so that the user's
    /// own permission rules still apply.
    pub fn to_hook_output(&self) -> Option<Value> {
        let (decision, reason) = match self {
            Self::Allow => return None,
            Self::Ask => ("ask", CONFIRMATION_REASON.to_owned()),
            Self::AskSelfApproval => ("ask", SELF_APPROVAL_REASON.to_owned()),
            Self::Deny(denial) => ("deny", denial.to_string()),
        };
        Some(json!({
            "hookSpecificOutput": {
                "hookEventName": "PreToolUse",
                "permissionDecision": decision,
                "permissionDecisionReason": reason,
            }
        }))
    }
}
