//! `twogate mcp`: the router and `validate` as tools on standard input and output, so that an agent
//! needs no shell.

mod checksum;
mod tools;
mod validate;

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::model::Signal;
use crate::{CancellationToken, Context, Error, Result};

/// Claude Code abandons a call that reports no progress for 30 minutes.
const HEARTBEAT_INTERVAL: Duration = Duration::from_mins(1);
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Serves until the client disconnects or `context` is cancelled, and returns once every provider
/// has ended. `timeout` limits each provider call.
pub fn serve(context: &Context, timeout: Duration) -> Result<()> {
    let build_error = |error: &dyn std::error::Error| {
        Error::input(
            format!("could not serve MCP: {error}"),
            "let a client start it: `claude mcp add twogate twogate mcp`",
        )
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| build_error(&error))?;
    let (active_call_sender, active_call_receiver) = mpsc::channel();
    let server = Server {
        context: context.clone(),
        timeout,
        active_call_sender,
    };
    let serve_future = async {
        match server.serve(rmcp::transport::stdio()).await {
            Ok(service) => service
                .waiting()
                .await
                .map(|_quit_reason| ())
                .map_err(|error| build_error(&error)),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(build_error(&error)),
        }
    };
    let result = runtime.block_on(async {
        tokio::pin!(serve_future);
        loop {
            context.cancellation.check()?;
            if let Ok(result) =
                tokio::time::timeout(CANCELLATION_POLL_INTERVAL, &mut serve_future).await
            {
                return result;
            }
        }
    });
    // This drops the calls, which cancels them. Dropping the runtime would also wait for the read
    // of standard input.
    runtime.shutdown_background();
    // Nothing is sent, so this returns when the last call has dropped its sender.
    let _ = active_call_receiver.recv();
    result
}

struct Server {
    context: Context,
    timeout: Duration,
    /// Each call holds a clone for as long as it has processes. Nothing is sent.
    active_call_sender: mpsc::Sender<()>,
}

struct CancelOnDrop(CancellationToken);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.request(Signal::Terminate);
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("twogate", env!("CARGO_PKG_VERSION")))
    }

    /// Later versions do not let a server ask for the roots.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::V_2025_11_25).into()
    }

    fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> impl Future<Output = Result<ListToolsResult, ErrorData>> {
        std::future::ready(Ok(ListToolsResult::with_all_items(tools::list_tools())))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        request: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let handler = tools::find_handler(&call.name)
            .ok_or_else(|| ErrorData::invalid_params(format!("no tool {}", call.name), None))?;
        let build_cancelled_error = || ErrorData::internal_error("cancelled", None);
        let root = request
            .ct
            .run_until_cancelled(query_client_root(&request))
            .await
            .ok_or_else(build_cancelled_error)?;
        let mut context = self.context.clone();
        context.cancellation = CancellationToken::default();
        let _cancel_guard = CancelOnDrop(context.cancellation.clone());
        let timeout = self.timeout;
        let active_call_sender = self.active_call_sender.clone();
        let mut task = tokio::task::spawn_blocking(move || {
            let _active_call_sender = active_call_sender;
            tools::run_in_envelope(call.arguments.unwrap_or_default(), |arguments| {
                context.cwd = root?.unwrap_or_else(|| context.cwd.clone());
                handler(&context, arguments, timeout)
            })
        });
        let mut heartbeat_count = 0.0;
        let envelope = loop {
            let wait_result = request
                .ct
                .run_until_cancelled(tokio::time::timeout(HEARTBEAT_INTERVAL, &mut task))
                .await;
            if let Ok(join_result) = wait_result.ok_or_else(build_cancelled_error)? {
                break join_result
                    .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
            }
            heartbeat_count += 1.0;
            if let Some(token) = request.meta.get_progress_token() {
                // An error is ignored: a disconnected client is reported as a cancellation.
                let notification = ProgressNotificationParam::new(token, heartbeat_count);
                let _ = request.peer.notify_progress(notification).await;
            }
        };
        let blocks = vec![ContentBlock::text(envelope.to_string())];
        let is_error = envelope["outcome"].get("error").is_some();
        let result = if is_error {
            CallToolResult::error(blocks)
        } else {
            CallToolResult::success(blocks)
        };
        Ok(result.into())
    }
}

/// Returns the client's current directory. Claude Code changes worktree without a notification, and
/// without moving the server. Returns `None` for a client that has no roots.
#[expect(
    deprecated,
    reason = "roots are the only way to learn Claude Code's worktree"
)]
async fn query_client_root(request: &RequestContext<RoleServer>) -> Result<Option<PathBuf>> {
    if request
        .client_capabilities()
        .is_none_or(|client| client.roots.is_none())
    {
        return Ok(None);
    }
    let build_error = |reason: String| {
        Error::input(
            format!("could not learn which worktree to use: {reason}"),
            "run `twogate verify` there instead",
        )
    };
    let response = request
        .peer
        .list_roots()
        .await
        .map_err(|error| build_error(error.to_string()))?;
    let Some(root) = response.roots.first() else {
        return Ok(None);
    };
    let path = root
        .uri
        .strip_prefix("file://")
        .filter(|path| path.starts_with('/'));
    let path = path.ok_or_else(|| build_error(format!("{} is not a local directory", root.uri)))?;
    Ok(Some(
        OsString::from_vec(percent_encoding::percent_decode_str(path).collect()).into(),
    ))
}
