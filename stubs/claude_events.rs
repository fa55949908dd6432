//! The events of `claude --output-format stream-json`.

use serde_json::{Value, json};

use crate::claude_reviewer::record_cost;
use crate::runtime::protocol::{Call, Fault, Step, TokenUsage};
use crate::runtime::stdio::write_stdout;

const FALLBACK_MODEL: &str = "claude-opus-5-5";
const COST_USD: f64 = 0.25;

pub fn emit_start_events(call: &Call, session_id: &str) {
    let model = resolve_model(call);
    if call.has_arg("--input-format") {
        let effort = match (model.as_str(), call.effort.as_deref()) {
            ("claude-opus-4-6", Some("xhigh")) => Some("high"),
            (_, requested_effort) => requested_effort,
        };
        let settings = json!({
            "effective": call.config, "sources": crate::claude_writer::list_settings_sources(call),
            "applied": {"model": model, "effort": effort},
        });
        let response = json!({"subtype": "success", "response": settings});
        write_stdout(&json!({"type": "control_response", "response": response}));
    }
    let permission_mode = call
        .args
        .iter()
        .skip_while(|arg| *arg != "--permission-mode")
        .nth(1);
    write_stdout(&json!({
        "type": "system", "subtype": "init", "cwd": call.cwd, "session_id": session_id,
        "mcp_servers": [], "model": model, "permissionMode": permission_mode,
    }));
}

pub fn emit_step_events(call: &Call, step: &Step) {
    match step {
        Step::Shell(script) => {
            emit_tool_use(&resolve_model(call), "Bash", &json!({"command": script}));
        }
        Step::Write(path, content) => {
            let input = json!({"file_path": call.cwd.join(path), "content": content});
            emit_tool_use(&resolve_model(call), "Write", &input);
        }
        Step::Compact => write_stdout(&json!({"type": "system", "subtype": "compact_boundary"})),
        _ => {}
    }
}

pub fn emit_final_events(
    call: &Call,
    response: Result<&str, &Fault>,
    usage: Option<TokenUsage>,
) -> u8 {
    let mut model = resolve_model(call);
    let fields = match response {
        Ok(text) => emit_answer(&model, text),
        Err(Fault::NoAnswer) => emit_answer(&model, ""),
        Err(Fault::ModelFallback(answer)) => {
            write_stdout(&json!({
                "type": "system", "subtype": "model_fallback",
                "original_model": model, "fallback_model": FALLBACK_MODEL,
            }));
            FALLBACK_MODEL.clone_into(&mut model);
            emit_answer(&model, &answer.to_string())
        }
        Err(fault) => emit_fault(fault),
    };
    let mut result = json!({
        "type": "result", "subtype": "success", "is_error": false, "terminal_reason": "completed",
        "session_id": call.thread, "modelUsage": {}, "permission_denials": [],
    });
    if fields["terminal_reason"] == "api_error" && response != Err(&Fault::StreamTruncated) {
        result["usage"] = json!({"input_tokens": 0, "output_tokens": 0});
    } else if let Some(usage) = usage {
        insert_usage(&mut result, &model, usage);
        result["total_cost_usd"] = record_cost(call, COST_USD).into();
    }
    for (name, value) in fields.as_object().into_iter().flatten() {
        result[name] = value.clone();
    }
    write_stdout(&result);
    // An aborted run reports an error, but exits 0.
    u8::from(result["is_error"] == true && response != Err(&Fault::Aborted))
}

/// Prints `text` as structured output if it is JSON, and returns the fields of the `result` event.
fn emit_answer(model: &str, text: &str) -> Value {
    let Ok(answer) = serde_json::from_str::<Value>(text) else {
        return json!({"result": text});
    };
    emit_tool_use(model, "StructuredOutput", &answer);
    json!({"result": text, "structured_output": answer})
}

/// Prints any events that precede the `result` event for `fault`, and returns that event's fields.
fn emit_fault(fault: &Fault) -> Value {
    match fault {
        Fault::Api(status, text) => {
            build_api_error(Some(*status), None, &format!("API Error: {status} {text}"))
        }
        Fault::NotLoggedIn => build_api_error(
            None,
            Some("no_credential"),
            "Not logged in · Please run /login",
        ),
        Fault::ContextOverflow => {
            build_api_error(Some(400), Some("prompt_too_long"), "Prompt is too long")
        }
        Fault::StreamTruncated => build_api_error(
            None,
            Some("connection_failed"),
            "API Error: Connection closed",
        ),
        Fault::UsageLimit => {
            let limit = json!({"status": "rejected", "resetsAt": 1_899_087_840, "rateLimitType": "five_hour"});
            write_stdout(&json!({"type": "rate_limit_event", "rate_limit_info": limit}));
            let message = "You've hit your 5-hour limit · resets Mar 7, 2030, 4:24am (UTC)";
            build_api_error(Some(429), Some("usage_limit_reached"), message)
        }
        Fault::SchemaRetries => build_execution_error(
            "error_max_structured_output_retries",
            "structured_output_retry_exhausted",
            "Failed to provide valid structured output after 5 attempts",
        ),
        Fault::Aborted => build_execution_error(
            "error_during_execution",
            "aborted_tools",
            "Request was aborted",
        ),
        _ => unreachable!("Claude Code does not fail with {fault:?}"),
    }
}

fn build_api_error(status: Option<u16>, error_name: Option<&str>, message: &str) -> Value {
    json!({
        "is_error": true, "terminal_reason": "api_error", "api_error_status": status,
        "api_error": error_name, "result": message,
    })
}

fn build_execution_error(subtype: &str, reason: &str, message: &str) -> Value {
    json!({"is_error": true, "subtype": subtype, "terminal_reason": reason, "errors": [message]})
}

fn insert_usage(result: &mut Value, model: &str, usage: TokenUsage) {
    // Unlike Codex, Claude excludes cached tokens from the input count.
    let uncached_input = usage.input - usage.cached_input;
    result["usage"] = json!({
        "input_tokens": uncached_input, "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": usage.cached_input, "output_tokens": usage.output,
    });
    result["modelUsage"][model] = json!({
        "inputTokens": uncached_input, "cacheCreationInputTokens": 0,
        "cacheReadInputTokens": usage.cached_input, "outputTokens": usage.output,
        "costUSD": COST_USD,
    });
    result["model_usage_since_last_result"] = result["modelUsage"].clone();
}

fn resolve_model(call: &Call) -> String {
    match call.model.as_deref().expect("--model is required") {
        alias @ ("opus" | "sonnet" | "haiku") => format!("claude-{alias}-5-6"),
        model_id => model_id.to_owned(),
    }
}

fn emit_tool_use(model: &str, tool_name: &str, input: &Value) {
    let block = json!({"type": "tool_use", "name": tool_name, "input": input});
    let message = json!({"role": "assistant", "model": model, "content": [block]});
    write_stdout(&json!({"type": "assistant", "message": message}));
}
