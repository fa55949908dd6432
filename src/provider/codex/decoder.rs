//! The events of `codex exec --json`.

use itertools::Itertools;
use serde_json::Value;

use crate::model::{FailureKind, Usage};
use crate::provider::stream::{DecodeFailure, StreamDecoder, StreamState, TerminalEvent};

/// The prefixes of the errors that Codex's sandbox programs print.
const SANDBOX_ERROR_PREFIXES: [&str; 2] = ["bwrap: ", "sandbox-exec: "];

#[derive(Default)]
pub(super) struct CodexDecoder {
    /// Whether the response has the phase `final_answer`.
    is_response_final: bool,
    sandbox_error: Option<String>,
    any_command_succeeded: bool,
}

impl StreamDecoder for CodexDecoder {
    fn decode_event(&mut self, state: &mut StreamState, event: &Value) -> Option<String> {
        match event["type"].as_str().unwrap_or_default() {
            "item.started" => {
                let action = describe_started_item(&event["item"])?;
                self.discard_interim_response(state);
                return Some(action);
            }
            "item.completed" => return self.decode_completed_item(state, &event["item"]),
            "item.updated" => {}
            "turn.started" => state.has_started = true,
            "turn.completed" => {
                state.has_started = true;
                state.usage = parse_usage(&event["usage"]);
                state.set_terminal_event(TerminalEvent::Completed);
            }
            "turn.failed" => {
                let (message, fields) = parse_error(&event["error"]);
                let action = format!("failed: {message}");
                state.usage = parse_usage(&event["usage"]).or(state.usage);
                state.has_model_output |= is_interrupted_response(&message);
                state.set_terminal_event(TerminalEvent::Failed { message, fields });
                return Some(action);
            }
            // Not fatal. A reconnection discards the interrupted attempt's response.
            "error" => {
                let message = event["message"].as_str()?;
                state.has_model_output |= is_interrupted_response(message);
                if message.starts_with("Reconnecting") {
                    state.response = None;
                }
                state.last_warning = Some(message.to_owned());
                return state.last_warning.clone();
            }
            // The start event's name and shape have changed before, so it is identified by its id.
            _ => {
                if state.thread.is_none() {
                    state.thread = find_thread_id(event).map(str::to_owned);
                }
            }
        }
        None
    }

    /// An earlier message must not become the response when a later one cannot be parsed.
    fn decode_malformed_line(&mut self, state: &mut StreamState, line: &str) {
        if line.starts_with('{') && line.contains("\"agent_message\"") {
            state.response = None;
        }
    }

    fn is_thread_lost(&self, stderr: &str) -> bool {
        stderr.contains("no rollout found")
    }

    fn find_completion_failure(&self) -> Option<DecodeFailure> {
        if self.any_command_succeeded {
            return None;
        }
        let error = self.sandbox_error.as_ref()?;
        let detail = format!("its sandbox could not run any command: {error}");
        Some(DecodeFailure::new(FailureKind::Sandbox, detail))
    }
}

impl CodexDecoder {
    fn decode_completed_item(&mut self, state: &mut StreamState, item: &Value) -> Option<String> {
        let text = item["text"].as_str().map(str::to_owned);
        state.has_model_output |= item["type"] != "error";
        match item["type"].as_str()? {
            "agent_message" if item["phase"] == "commentary" => {
                self.discard_interim_response(state);
            }
            "agent_message" => {
                state.response.clone_from(&text);
                self.is_response_final = item["phase"] == "final_answer";
            }
            "command_execution" if item["exit_code"] == 0 => self.any_command_succeeded = true,
            "command_execution" => {
                let mut lines = item["aggregated_output"].as_str()?.lines();
                let error = lines.find(|line| {
                    SANDBOX_ERROR_PREFIXES
                        .iter()
                        .any(|prefix| line.starts_with(prefix))
                })?;
                self.sandbox_error = Some(error.to_owned());
            }
            "error" => {
                let message = item["message"].as_str()?;
                state.fatal_error = find_fatal_error(message);
                return Some(format!("warning: {message}"));
            }
            _ => {}
        }
        text
    }

    /// Some servers give messages no phase. Such a message is not the response if more work
    /// follows.
    fn discard_interim_response(&self, state: &mut StreamState) {
        if !self.is_response_final {
            state.response = None;
        }
    }
}

fn find_thread_id(event: &Value) -> Option<&str> {
    let flat_ids =
        ["thread_id", "threadId", "session_id", "conversation_id"].map(|key| &event[key]);
    let nested_ids = ["thread", "session", "conversation"].map(|key| &event[key]["id"]);
    flat_ids
        .into_iter()
        .chain(nested_ids)
        .find_map(Value::as_str)
        .or_else(|| event.as_object()?.values().find_map(find_thread_id))
}

fn describe_started_item(item: &Value) -> Option<String> {
    match item["type"].as_str()? {
        "command_execution" => {
            let command = item["command"].as_str()?;
            Some(match shlex::split(command).as_deref() {
                Some([_, flag, script]) if flag == "-lc" => format!("$ {script}"),
                _ => format!("$ {command}"),
            })
        }
        "file_change" => {
            let changes = item["changes"].as_array()?;
            let mut paths = changes.iter().filter_map(|change| change["path"].as_str());
            Some(format!("editing {}", paths.join(", ")))
        }
        "web_search" => Some("searching the web".into()),
        _ => None,
    }
}

/// Returns the message and the structured fields of `error`. For some failures, the message is the
/// API's whole JSON body.
fn parse_error(error: &Value) -> (String, Value) {
    let message = error["message"]
        .as_str()
        .or(error.as_str())
        .unwrap_or("the turn failed, with no reason given");
    let body: Value = serde_json::from_str(message).unwrap_or_default();
    match body["error"]["message"].as_str() {
        Some(body_message) => (body_message.to_owned(), body["error"].clone()),
        None => (
            message.to_owned(),
            body.get("error").unwrap_or(error).clone(),
        ),
    }
}

/// Codex continues with another model or sandbox after only a warning.
fn find_fatal_error(warning: &str) -> Option<DecodeFailure> {
    if let Some(route) = warning.strip_prefix("model rerouted: ") {
        let models = route.rsplit_once(" (").map_or(route, |(models, _)| models);
        if models
            .split_once(" -> ")
            .is_some_and(|(requested, used)| is_same_model(requested, used))
        {
            return None;
        }
        return Some(DecodeFailure::new(
            FailureKind::ModelChanged,
            format!("the server changed the model: {models}"),
        ));
    }
    let is_replaced = [
        "`permission_profile` is disallowed",
        "`sandbox_mode` is disallowed",
    ]
    .iter()
    .any(|phrase| warning.contains(phrase));
    is_replaced.then(|| {
        DecodeFailure::new(
            FailureKind::Policy,
            format!("its managed requirements replaced the sandbox: {warning}"),
        )
    })
}

/// Whether `used` is `requested`, or its snapshot of some date, such as `gpt-5.5-2026-04-23`.
pub(super) fn is_same_model(requested: &str, used: &str) -> bool {
    let used = used.to_lowercase();
    used.strip_prefix(&requested.to_lowercase())
        .is_some_and(|suffix| {
            suffix.is_empty()
                || suffix
                    .strip_prefix('-')
                    .is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok())
        })
}

/// Whether the error `message` is about a request that the server accepted, and may have billed.
fn is_interrupted_response(message: &str) -> bool {
    let was_never_sent = message.contains("error sending request");
    let phrases = [
        "stream disconnected",
        "timed out",
        "idle timeout",
        "reading the server response",
    ];
    !was_never_sent && phrases.iter().any(|phrase| message.contains(phrase))
}

/// Codex prints zeros if the server reported no usage, so those are unknown.
pub(super) fn parse_usage(usage: &Value) -> Option<Usage> {
    let usage = Usage {
        input: usage["input_tokens"].as_u64()?,
        cached: usage["cached_input_tokens"].as_u64().unwrap_or(0),
        output: usage["output_tokens"].as_u64()?,
    };
    (usage != Usage::default()).then_some(usage)
}
