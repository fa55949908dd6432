//! The messages of `claude --print` with `stream-json` input and output.

use serde_json::{Value, json};

use super::settings::strip_context_suffix;
use crate::model::{FailureKind, Usage};
use crate::provider::stream::{
    COMPACTION_DETAIL, DecodeFailure, StreamDecoder, StreamState, TerminalEvent,
};

/// Returns the standard input that queries the applied model and effort, and then sends `prompt`.
pub(super) fn encode_input(prompt: &str) -> String {
    let query = json!({
        "type": "control_request",
        "request_id": "settings",
        "request": {"subtype": "get_settings"},
    });
    let message = json!({"type": "user", "message": {"role": "user", "content": prompt}});
    format!("{query}\n{message}\n")
}

#[derive(Default)]
pub(super) struct ClaudeDecoder {
    /// The content of the last `rate_limit_event`.
    rate_limit_info: Value,
}

impl StreamDecoder for ClaudeDecoder {
    fn decode_event(&mut self, state: &mut StreamState, event: &Value) -> Option<String> {
        let subtype = event["subtype"].as_str().unwrap_or_default();
        match event["type"].as_str()? {
            "control_response" => {
                let effort = event.pointer("/response/response/applied/effort")?;
                state.effort = Some(match effort {
                    // The model has no effort parameter.
                    Value::Null => "none".to_owned(),
                    Value::String(level) => level.clone(),
                    other => other.to_string(),
                });
            }
            "system" => return decode_system_event(state, subtype, event),
            "rate_limit_event" => self.rate_limit_info = event["rate_limit_info"].clone(),
            "assistant" => {
                let blocks = event["message"]["content"].as_array()?;
                return blocks.iter().rev().find_map(describe_block);
            }
            "result" => {
                let terminal_event = self.decode_result(state, subtype, event);
                state.set_terminal_event(terminal_event);
            }
            _ => {}
        }
        None
    }

    /// The response to [`encode_input`]'s query quotes the settings, including login helpers.
    fn is_confidential(&self, line: &str) -> bool {
        line.contains("control_response")
            && serde_json::from_str::<Value>(line)
                .is_ok_and(|event| event["type"] == "control_response")
    }
}

impl ClaudeDecoder {
    fn decode_result(
        &self,
        state: &mut StreamState,
        subtype: &str,
        event: &Value,
    ) -> TerminalEvent {
        state.usage = parse_usage(&event["usage"]);
        state.cost = event["total_cost_usd"].as_f64();
        let text = event["result"]
            .as_str()
            .or(event["errors"][0].as_str())
            .filter(|text| !text.is_empty());
        let message = text.map_or_else(
            || format!("it reported an error ({subtype})"),
            str::to_owned,
        );
        if subtype == "error_max_structured_output_retries" {
            return TerminalEvent::SchemaMismatch { message };
        }
        // An API error also has the subtype "success".
        if subtype != "success" || event["is_error"] != false {
            // A limit is also "rejected" while paid overage covers the call, so that status alone
            // is not a failure.
            let is_rejected = self.rate_limit_info["status"] == "rejected";
            let fields = json!({
                "status": event["api_error_status"],
                "code": event["api_error"],
                "resets_at": is_rejected.then_some(&self.rate_limit_info["resetsAt"]),
            });
            return TerminalEvent::Failed { message, fields };
        }
        // A response with zero tokens comes from a server that reports no usage.
        state.usage.take_if(|usage| *usage == Usage::default());
        if let Some(requested) = &state.model
            && let Some(used_models) = event["modelUsage"].as_object()
            && let Some(actual) = used_models.keys().next()
            && used_models
                .keys()
                .all(|model| strip_context_suffix(model) != strip_context_suffix(requested))
        {
            let detail = format!("it answered with {actual}, not {requested}");
            state.fatal_error = Some(DecodeFailure::new(FailureKind::ModelChanged, detail));
        }
        let structured_output = &event["structured_output"];
        state.response = (!structured_output.is_null()).then(|| structured_output.to_string());
        state.last_warning = text.map(|text| format!("{text:.300}"));
        TerminalEvent::Completed
    }
}

fn decode_system_event(state: &mut StreamState, subtype: &str, event: &Value) -> Option<String> {
    if subtype == "init" {
        state.has_started = true;
        state.thread = event["session_id"].as_str().map(str::to_owned);
        state.model = event["model"].as_str().map(str::to_owned);
    } else if subtype == "compact_boundary" || event["status"] == "compacting" {
        state.fatal_error = Some(DecodeFailure::new(
            FailureKind::ContextOverflow,
            COMPACTION_DETAIL,
        ));
    } else if matches!(subtype, "model_fallback" | "model_refusal_fallback") {
        let reason = event["content"]
            .as_str()
            .or(event["fallback_model"].as_str())
            .unwrap_or("no reason given");
        let detail = format!("it changed to another model: {reason}");
        state.fatal_error = Some(DecodeFailure::new(FailureKind::ModelChanged, detail));
    } else if subtype == "api_retry" {
        let error = event["error"].as_str().unwrap_or("unknown");
        state.last_warning = Some(format!("retrying after an error ({error})"));
        return state.last_warning.clone();
    }
    None
}

fn describe_block(block: &Value) -> Option<String> {
    let get_input = |key: &str| block["input"][key].as_str();
    match block["name"].as_str() {
        Some("Bash") => Some(format!("$ {}", get_input("command")?)),
        Some("Read") => Some(format!("reading {}", get_input("file_path")?)),
        Some("Edit" | "Write") => Some(format!("editing {}", get_input("file_path")?)),
        Some("Grep" | "Glob") => Some(format!("searching for {}", get_input("pattern")?)),
        Some("StructuredOutput") => Some("answering".into()),
        other => other.or(block["text"].as_str()).map(str::to_owned),
    }
}

fn parse_usage(usage: &Value) -> Option<Usage> {
    let get_count = |key: &str| usage[key].as_u64().unwrap_or(0);
    let cached = get_count("cache_read_input_tokens");
    let input = usage["input_tokens"]
        .as_u64()?
        .saturating_add(cached)
        .saturating_add(get_count("cache_creation_input_tokens"));
    Some(Usage {
        input,
        cached,
        output: usage["output_tokens"].as_u64()?,
    })
}
