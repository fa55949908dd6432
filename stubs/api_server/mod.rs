//! A loopback API server that sends predefined replies to the real Codex and Claude Code.

#[path = "../strict_schema.rs"]
mod strict_schema;
mod wire;

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use serde_json::{Value, json};
pub use wire::{Api, Reply, Request};

struct ReplyQueue {
    api: Api,
    marker: String,
    replies: VecDeque<Reply>,
    is_repeating: bool,
}

#[derive(Default)]
struct State {
    queues: Vec<ReplyQueue>,
    requests: Vec<Request>,
    rejections: Vec<String>,
}

/// Dropping it fails the test if a request had no reply, or a reply had no request.
pub struct ApiServer {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl ApiServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
        let server = Self {
            address: listener.local_addr().expect("the listener is bound"),
            state: Arc::default(),
        };
        let state = Arc::downgrade(&server.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(state) = state.upgrade() else { break };
                thread::spawn(move || handle_connection(&state, &stream));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Queues one reply for each request from Codex whose prompt contains `marker`. The earliest
    /// matching queue is used first.
    pub fn expect_codex(&self, marker: &str, replies: impl IntoIterator<Item = Reply>) -> &Self {
        self.add_queue(Api::Codex, marker, replies, false)
    }

    /// Like [`Self::expect_codex`], for Claude Code. Each subagent has its own prompt.
    pub fn expect_claude(&self, marker: &str, replies: impl IntoIterator<Item = Reply>) -> &Self {
        self.add_queue(Api::Claude, marker, replies, false)
    }

    /// Sends `reply` to zero or more requests whose prompt contains `marker`.
    pub fn expect_repeatedly(&self, api: Api, marker: &str, reply: Reply) -> &Self {
        self.add_queue(api, marker, [reply], true)
    }

    pub fn list_requests(&self, api: Api) -> Vec<Request> {
        lock_state(&self.state)
            .requests
            .iter()
            .filter(|request| request.api == api)
            .cloned()
            .collect()
    }

    /// Removes and returns the descriptions of rejected requests, so that they do not fail the
    /// test.
    pub fn take_rejections(&self) -> Vec<String> {
        std::mem::take(&mut lock_state(&self.state).rejections)
    }

    fn add_queue(
        &self,
        api: Api,
        marker: &str,
        replies: impl IntoIterator<Item = Reply>,
        is_repeating: bool,
    ) -> &Self {
        let replies = replies.into_iter().collect();
        lock_state(&self.state).queues.push(ReplyQueue {
            api,
            marker: marker.to_owned(),
            replies,
            is_repeating,
        });
        self
    }
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        let State {
            queues,
            mut rejections,
            ..
        } = std::mem::take(&mut *lock_state(&self.state));
        // The connection wakes the listener thread, which exits when it cannot upgrade its
        // reference.
        self.state = Arc::default();
        let _ = TcpStream::connect(self.address);
        for queue in queues {
            if !queue.is_repeating && !queue.replies.is_empty() {
                let ReplyQueue {
                    api,
                    marker,
                    replies,
                    ..
                } = queue;
                rejections.push(format!(
                    "{} unused {api:?} replies for {marker:?}",
                    replies.len()
                ));
            }
        }
        assert!(
            rejections.is_empty() || thread::panicking(),
            "unmet expectations of the API server: {rejections:#?}"
        );
    }
}

fn lock_state(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Serves one request per connection, so closing the connection terminates the response body.
fn handle_connection(state: &Mutex<State>, mut stream: &TcpStream) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head_lines: Vec<_> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let headers: wire::Headers = head_lines
        .iter()
        .skip(1)
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        .collect();
    let content_length = headers
        .get("content-length")
        .and_then(|length| length.parse().ok());
    let mut body = vec![0; content_length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let api = match head_lines
        .first()
        .and_then(|line| line.split([' ', '?']).nth(1))
    {
        Some("/v1/responses") => Api::Codex,
        Some("/v1/messages") => Api::Claude,
        _ => return stream.write_all(wire::format_json_response(404, &[], "{}").as_bytes()),
    };
    let request = Request {
        api,
        headers,
        body: serde_json::from_slice(&body)?,
    };
    let reply = take_reply(&mut lock_state(state), &request);
    if let Some(response) = wire::render_response(&request, reply) {
        return stream.write_all(response.as_bytes());
    }
    // `Reply::Hang` keeps the connection open until the client closes it.
    io::copy(&mut reader, &mut io::sink())?;
    Ok(())
}

fn take_reply(state: &mut State, request: &Request) -> Reply {
    state.requests.push(request.clone());
    if request.api == Api::Codex
        && let Some(mut body) = request.get_schema().and_then(strict_schema::find_violation)
    {
        return reject_request(state, request, body["error"].take());
    }
    let queue = state.queues.iter_mut().find(|queue| {
        queue.api == request.api && request.has_marker(&queue.marker) && !queue.replies.is_empty()
    });
    let Some(queue) = queue else {
        let message = "no expectation matches this request";
        return reject_request(
            state,
            request,
            json!({"type": "invalid_request_error", "message": message}),
        );
    };
    if queue.is_repeating {
        queue.replies[0].clone()
    } else {
        queue.replies.pop_front().expect("the queue is not empty")
    }
}

fn reject_request(state: &mut State, request: &Request, error: Value) -> Reply {
    let prompt = request.get_prompt();
    state.rejections.push(format!(
        "{:?}: {}: {prompt:.300}",
        request.api, error["message"]
    ));
    Reply::Error {
        status: 400,
        error,
        headers: Vec::new(),
    }
}
