//! Maps each provider to its backend.

use super::backend::Backend;
use super::claude::ClaudeBackend;
use super::codex::CodexBackend;
use crate::model::Provider;

/// The only match on `Provider` in this module.
pub(super) fn get_backend(provider: Provider) -> &'static dyn Backend {
    match provider {
        Provider::Codex => &CodexBackend,
        Provider::Claude => &ClaudeBackend,
    }
}
