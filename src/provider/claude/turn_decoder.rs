//! The events of a turn. Unlike a verifier call, it responds in text and may compact its context.

use std::path::PathBuf;

use serde_json::Value;

use super::decoder::ClaudeDecoder;
use super::turn_shell::{PREFIX_VARIABLE, SHELL_VARIABLE};
use crate::model::FailureKind;
use crate::provider::stream::{DecodeFailure, StreamDecoder, StreamState};

/// The name of each token count in `usage`, and in the usage of one model.
const TOKEN_FIELDS: [(&str, &str); 4] = [
    ("input_tokens", "inputTokens"),
    ("cache_read_input_tokens", "cacheReadInputTokens"),
    ("cache_creation_input_tokens", "cacheCreationInputTokens"),
    ("output_tokens", "outputTokens"),
];

pub(super) struct TurnDecoder {
    inner: ClaudeDecoder,
    /// The requested `--permission-mode`.
    permission_mode: &'static str,
    is_resumed: bool,
    has_settings: bool,
}

impl TurnDecoder {
    pub(super) fn new(permission_mode: &'static str, is_resumed: bool) -> Self {
        Self {
            inner: ClaudeDecoder::default(),
            permission_mode,
            is_resumed,
            has_settings: false,
        }
    }

    fn decode_init(&self, state: &mut StreamState, event: &Value) {
        state.thread = event["session_id"].as_str().map(str::to_owned);
        let actual_mode = &event["permissionMode"];
        let server_count = event["mcp_servers"].as_array().map_or(0, Vec::len);
        if actual_mode != self.permission_mode {
            let expected_mode = self.permission_mode;
            let change = format!("the permission mode is {actual_mode}, not {expected_mode:?}");
            state.fatal_error = Some(build_policy_failure(&change));
        } else if server_count > 0 {
            state.fatal_error = Some(build_policy_failure("an MCP server runs outside it"));
        }
    }

    fn decode_result(&mut self, state: &mut StreamState, event: &Value) {
        if event["startup_failure_reason"] == "resume_target_not_found" {
            let detail = event["errors"][0].as_str().unwrap_or("no such session");
            state.fatal_error = Some(DecodeFailure::new(FailureKind::ThreadLost, detail));
            return;
        }
        let denials = event["permission_denials"].as_array().into_iter().flatten();
        state.denied_edit_paths = denials
            .filter(|denial| matches!(denial["tool_name"].as_str(), Some("Edit" | "Write")))
            .filter_map(|denial| denial["tool_input"]["file_path"].as_str())
            .map(PathBuf::from)
            .collect();
        // `modelUsage` and `total_cost_usd` cover the whole session.
        let mut event = event.clone();
        if let Value::Object(models) = event["model_usage_since_last_result"].take() {
            let costs = models.values().map(|usage| usage["costUSD"].as_f64());
            let cost = costs.reduce(|left, right| Some(left? + right?)).flatten();
            event["total_cost_usd"] = cost.into();
            // `usage` covers only the main loop, and not a compaction or a web search.
            for (name, model_name) in TOKEN_FIELDS {
                let counts = models
                    .values()
                    .filter_map(|usage| usage[model_name].as_u64());
                if let Some(total) = counts.reduce(u64::saturating_add)
                    && let Some(usage) = event["usage"].as_object_mut()
                {
                    usage.insert(name.to_owned(), total.into());
                }
            }
            event["modelUsage"] = models.into();
        } else if self.is_resumed {
            event["total_cost_usd"] = Value::Null;
        }
        self.inner.decode_event(state, &event);
        state.response = event["result"].as_str().map(str::to_owned);
    }
}

impl StreamDecoder for TurnDecoder {
    fn decode_event(&mut self, state: &mut StreamState, event: &Value) -> Option<String> {
        match (event["type"].as_str()?, event["subtype"].as_str()) {
            ("control_response", _) => {
                if let Some(sources) = event["response"]["response"]["sources"].as_array() {
                    self.has_settings = true;
                    let change = sources.iter().find_map(find_sandbox_override);
                    state.fatal_error = change.as_deref().map(build_policy_failure);
                }
            }
            ("system", Some("init")) => self.decode_init(state, event),
            ("system", Some("compact_boundary")) => return Some("compacted its context".into()),
            ("system", _) if event["status"] == "compacting" => return None,
            ("system", Some("permission_denied")) => {
                return Some(format!("denied: {}", event["tool_name"].as_str()?));
            }
            ("result", _) => {
                self.decode_result(state, event);
                return None;
            }
            _ => {}
        }
        self.inner.decode_event(state, event)
    }

    fn is_confidential(&self, line: &str) -> bool {
        self.inner.is_confidential(line)
    }

    fn find_completion_failure(&self) -> Option<DecodeFailure> {
        let detail = "it did not report its settings, so its sandbox cannot be verified";
        (!self.has_settings).then(|| DecodeFailure::new(FailureKind::Failed, detail))
    }
}

/// Describes the setting in `source` that changes the sandbox. Apart from `--settings`, only
/// managed settings are loaded.
fn find_sandbox_override(source: &Value) -> Option<String> {
    if source["source"] == "flagSettings" {
        return None;
    }
    let keys: [&[&str]; 7] = [
        &["env", SHELL_VARIABLE],
        &["env", PREFIX_VARIABLE],
        &["allowManagedPermissionRulesOnly"],
        &["permissions", "additionalDirectories"],
        &["sandbox", "enabled"],
        &["env", "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"],
        &["env", "CLAUDE_CODE_TMPDIR"],
    ];
    let key = keys.into_iter().find(|key| {
        match key
            .iter()
            .fold(&source["settings"], |value, name| &value[name])
        {
            Value::Null | Value::Bool(false) => false,
            Value::Array(items) => !items.is_empty(),
            _ => true,
        }
    })?;
    Some(format!("`{}` is set", key.join(".")))
}

fn build_policy_failure(change: &str) -> DecodeFailure {
    let detail = format!("its managed settings change the sandbox: {change}");
    DecodeFailure::new(FailureKind::Policy, detail)
}
