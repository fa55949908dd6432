//! The subset of the Responses and Messages APIs that Codex and Claude Code require.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

pub type Headers = BTreeMap<String, String>;

/// Codex uses the Responses API, and Claude Code uses the Messages API.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    Codex,
    Claude,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub api: Api,
    /// The names are in lower case.
    pub headers: Headers,
    pub body: Value,
}

impl Request {
    /// Returns the turn's prompt: Codex's last user message, or Claude's first.
    pub fn get_prompt(&self) -> String {
        let mut user_messages = self.iter_history().filter(|item| item["role"] == "user");
        let message = if self.api == Api::Codex {
            user_messages.next_back()
        } else {
            user_messages.next()
        };
        message.map_or_default(|message| extract_text(&message["content"]))
    }

    /// Whether the turn's prompt contains `marker`. In a resumed Claude session, that prompt follows
    /// the first one.
    pub fn has_marker(&self, marker: &str) -> bool {
        if self.api == Api::Codex {
            return self.get_prompt().contains(marker);
        }
        let mut user_messages = self.iter_history().filter(|item| item["role"] == "user");
        user_messages.any(|message| extract_text(&message["content"]).contains(marker))
    }

    /// Returns the output of each tool call in the conversation history.
    pub fn list_tool_results(&self) -> Vec<String> {
        let blocks = self
            .iter_history()
            .flat_map(|item| iter_array(&item["content"]));
        let claude_results = blocks
            .filter(|block| block["type"] == "tool_result")
            .map(|block| &block["content"]);
        self.iter_history()
            .filter_map(|item| item.get("output"))
            .chain(claude_results)
            .map(extract_text)
            .collect()
    }

    pub fn get_schema(&self) -> Option<&Value> {
        let tool = iter_array(&self.body["tools"]).find(|tool| tool["name"] == "StructuredOutput");
        tool.map(|tool| &tool["input_schema"])
            .or(self.body.pointer("/text/format/schema"))
    }

    /// Returns whether `text` occurs anywhere in the request body.
    pub fn contains(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }

    fn iter_history(&self) -> impl DoubleEndedIterator<Item = &Value> {
        let key = match self.api {
            Api::Codex => "input",
            Api::Claude => "messages",
        };
        iter_array(&self.body[key])
    }
}

/// The response to one request. By default it reports 100 input tokens, of which 40 are cached, and
/// 10 output tokens.
#[derive(Clone)]
pub enum Reply {
    /// Ends the turn with this text.
    Text(String),
    /// Ends the turn with this structured output.
    Answer(Value),
    /// Runs a command with the program's shell tool.
    Shell(String),
    /// Calls the named tool. For a string input, Codex gets a custom tool call, which `apply_patch`
    /// requires.
    Tool(String, Value),
    /// Raw output items or content blocks, and the stop fields of a Claude message.
    Raw(Vec<Value>, Value),
    Error {
        status: u16,
        error: Value,
        headers: Vec<(&'static str, String)>,
    },
    /// Ends the stream in the middle of a message.
    Truncated,
    /// Sends no response, and keeps the connection open.
    Hang,
    /// The inner reply, which reports this many input tokens.
    WithInputTokens(Box<Reply>, u64),
    /// The inner reply, with this response header.
    WithHeader(Box<Reply>, &'static str, String),
    Computed(Arc<dyn Fn(&Request) -> Reply + Send + Sync>),
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self::Text(text.to_owned())
    }

    pub fn shell(script: &str) -> Self {
        Self::Shell(script.to_owned())
    }

    pub fn tool(name: &str, input: Value) -> Self {
        Self::Tool(name.to_owned(), input)
    }

    pub fn http_error(status: u16) -> Self {
        Self::Error {
            status,
            error: json!({"type": "api_error", "message": "scripted failure"}),
            headers: Vec::new(),
        }
    }

    pub fn with_input_tokens(self, count: u64) -> Self {
        Self::WithInputTokens(Box::new(self), count)
    }

    pub fn with_header(self, name: &'static str, value: &str) -> Self {
        Self::WithHeader(Box::new(self), name, value.to_owned())
    }

    /// Computes the reply from the request. `reply` may block without delaying other requests.
    pub fn computed(reply: impl Fn(&Request) -> Self + Send + Sync + 'static) -> Self {
        Self::Computed(Arc::new(reply))
    }
}

/// Returns the complete HTTP response, or `None` for [`Reply::Hang`].
pub fn render_response(request: &Request, reply: Reply) -> Option<String> {
    render_with_usage(request, reply, 100)
}

fn render_with_usage(request: &Request, reply: Reply, input_tokens: u64) -> Option<String> {
    let id = format!("{:024x}", fastrand::u64(..));
    let wrap_item = |item| Reply::Raw(vec![item], Value::Null);
    let lowered_reply = match (reply, request.api) {
        (Reply::Hang, _) => return None,
        (Reply::WithInputTokens(reply, count), _) => {
            return render_with_usage(request, *reply, count);
        }
        (Reply::WithHeader(reply, name, value), _) => {
            let response = render_with_usage(request, *reply, input_tokens)?;
            return Some(response.replacen("\r\n", &format!("\r\n{name}: {value}\r\n"), 1));
        }
        (
            Reply::Error {
                status,
                error,
                headers,
            },
            _,
        ) => {
            return Some(format_json_response(
                status,
                &headers,
                &json!({"type": "error", "error": error}).to_string(),
            ));
        }
        (Reply::Raw(items, _), Api::Codex) => {
            return Some(format_event_stream(&build_responses_events(
                &id,
                items,
                input_tokens,
            )));
        }
        (Reply::Raw(blocks, stop_fields), Api::Claude) => {
            return Some(format_event_stream(&build_messages_events(
                &id,
                request,
                blocks,
                stop_fields,
                input_tokens,
            )));
        }
        (Reply::Truncated, _) => {
            let full_response = render_response(request, Reply::text("partial"))?;
            let end = full_response
                .find("event: content_block_stop")
                .or(full_response.find("event: response.completed"))?;
            return Some(full_response[..end].to_owned());
        }
        (Reply::Computed(compute), _) => compute(request),
        (Reply::Answer(value), Api::Codex) => Reply::Text(value.to_string()),
        (Reply::Answer(value), Api::Claude) => Reply::tool("StructuredOutput", value),
        (Reply::Shell(script), Api::Codex) => Reply::tool("exec_command", json!({"cmd": script})),
        (Reply::Shell(script), Api::Claude) => Reply::tool("Bash", json!({"command": script})),
        (Reply::Text(text), Api::Claude) => wrap_item(json!({"type": "text", "text": text})),
        (Reply::Text(text), Api::Codex) => wrap_item(json!({
            "type": "message", "role": "assistant", "id": format!("msg_{id}"),
            "content": [{"type": "output_text", "text": text}],
        })),
        (Reply::Tool(name, input), Api::Claude) => wrap_item(
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": input}),
        ),
        (Reply::Tool(name, Value::String(input)), Api::Codex) => wrap_item(
            json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input}),
        ),
        (Reply::Tool(name, input), Api::Codex) => wrap_item(
            json!({"type": "function_call", "call_id": id, "name": name, "arguments": input.to_string()}),
        ),
    };
    render_with_usage(request, lowered_reply, input_tokens)
}

fn build_responses_events(id: &str, items: Vec<Value>, input_tokens: u64) -> Vec<Value> {
    let usage = json!({
        "input_tokens": input_tokens, "input_tokens_details": {"cached_tokens": 40},
        "output_tokens": 10, "output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": input_tokens + 10,
    });
    let items = items
        .into_iter()
        .map(|item| json!({"type": "response.output_item.done", "item": item}));
    items
        .chain([json!({"type": "response.completed", "response": {"id": id, "usage": usage}})])
        .collect()
}

fn build_messages_events(
    id: &str,
    request: &Request,
    blocks: Vec<Value>,
    mut stop_fields: Value,
    input_tokens: u64,
) -> Vec<Value> {
    if stop_fields.is_null() {
        let has_tool_use = blocks.iter().any(|block| block["type"] == "tool_use");
        stop_fields = json!({"stop_reason": if has_tool_use { "tool_use" } else { "end_turn" }});
    }
    let mut events = vec![json!({"type": "message_start", "message": {
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": request.body["model"],
        "content": [], "stop_reason": null,
        "usage": {"input_tokens": input_tokens - 40, "cache_read_input_tokens": 40, "output_tokens": 0},
    }})];
    for (index, mut block) in blocks.into_iter().enumerate() {
        let delta = if let Some(input) = block.get_mut("input") {
            json!({"type": "input_json_delta", "partial_json": std::mem::replace(input, json!({})).to_string()})
        } else {
            json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))})
        };
        events.extend([
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]);
    }
    events.push(
        json!({"type": "message_delta", "delta": stop_fields, "usage": {"output_tokens": 10}}),
    );
    events.push(json!({"type": "message_stop"}));
    events
}

fn format_event_stream(events: &[Value]) -> String {
    let mut response =
        "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/event-stream\r\n\r\n"
            .to_owned();
    for event in events {
        write!(
            response,
            "event: {}\ndata: {event}\n\n",
            extract_text(&event["type"])
        )
        .expect("writing to a String cannot fail");
    }
    response
}

pub fn format_json_response(status: u16, headers: &[(&str, String)], json: &str) -> String {
    let mut head = format!(
        "HTTP/1.1 {status} Scripted\r\nconnection: close\r\ncontent-type: application/json\r\n"
    );
    for (name, value) in headers {
        write!(head, "{name}: {value}\r\n").expect("writing to a String cannot fail");
    }
    format!("{head}content-length: {}\r\n\r\n{json}", json.len())
}

fn iter_array(array: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// Returns the text of a string, or of an array of content blocks.
fn extract_text(content: &Value) -> String {
    let blocks = iter_array(content).filter_map(|block| block["text"].as_str());
    content
        .as_str()
        .into_iter()
        .chain(blocks)
        .collect::<Vec<_>>()
        .join("\n")
}
