//! The guard's entry points: Claude Code's `PreToolUse` hook and git's pre-push hook.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::classify::{PublishRisk, classify_command};
use super::decision::{Decision, Denial};
use super::evaluate::evaluate_script;
use super::policy::{PublicationPolicy, PublishAction};
use super::self_approval::may_approve_own_change;
use super::simulate::Tip;
use crate::git::Repo;
use crate::lane::CONFIRMATION_VARIABLE;
use crate::{Context, Error, Result};

/// The default timeout for [`evaluate_command`]. Claude Code runs the command if its hook times
/// out, so this is well below the 60 seconds that the plugin configures.
pub const TIMEOUT: Duration = Duration::from_secs(30);

const WORKER_STACK_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
struct ToolUseEvent {
    tool_name: Option<String>,
    tool_input: Value,
    cwd: Option<PathBuf>,
}

/// The local side of one ref update in a push.
struct PushedRef<'a> {
    name: &'a str,
    revision: &'a str,
}

/// Whether `CL_GIT_GUARD=0` disables the guard.
pub fn is_disabled(context: &Context) -> bool {
    context
        .env
        .get("CL_GIT_GUARD")
        .is_some_and(|value| value == "0")
}

/// Applies [`evaluate_command`] to `input`, the JSON that Claude Code sends to a `PreToolUse` hook.
pub fn evaluate_tool_use(context: &Context, input: &str, timeout: Duration) -> Decision {
    if is_disabled(context) {
        return Decision::Allow;
    }
    let event: ToolUseEvent = match serde_json::from_str(input) {
        Ok(event) => event,
        Err(error) => return deny_malformed_event(&error.to_string()),
    };
    // `Monitor` runs a shell command too, unless it watches a WebSocket.
    let runs_command = match event.tool_name.as_deref() {
        None | Some("Bash") => true,
        Some("Monitor") => event.tool_input["command"].is_string(),
        Some(_) => false,
    };
    if !runs_command {
        return Decision::Allow;
    }
    let Some(command) = event.tool_input["command"].as_str() else {
        return deny_malformed_event("it has no `tool_input.command`");
    };
    let mut context = context.clone();
    context.cwd = context.cwd.join(event.cwd.unwrap_or_default());
    evaluate_command(&context, command, timeout)
}

/// Returns the hook's response to `input`. A command that the user is asked to confirm is prefixed
/// with the variable that tells twogate of the confirmation.
pub fn build_hook_output(decision: &Decision, input: &str) -> Option<Value> {
    let mut output = decision.to_hook_output()?;
    if matches!(decision, Decision::Ask | Decision::AskSelfApproval)
        && let Ok(ToolUseEvent { mut tool_input, .. }) = serde_json::from_str(input)
        && let Some(command) = tool_input["command"].as_str()
    {
        tool_input["command"] = format!("export {CONFIRMATION_VARIABLE}=1; {command}").into();
        output["hookSpecificOutput"]["updatedInput"] = tool_input;
    }
    Some(output)
}

fn deny_malformed_event(reason: &str) -> Decision {
    Decision::Deny(Denial {
        cause: format!("the hook's input is not a PreToolUse event: {reason}"),
        hint: "check the hook configuration of `twogate guard`: `twogate doctor`".to_owned(),
    })
}

/// Evaluates a shell `command` that is about to run in `context.cwd`.
///
/// A command that may publish is denied if it cannot be analyzed, or if the analysis fails, panics
/// or exceeds `timeout`.
pub fn evaluate_command(context: &Context, command: &str, timeout: Duration) -> Decision {
    if is_disabled(context) {
        return Decision::Allow;
    }
    let (temp_dir_sender, temp_dir_receiver) = mpsc::channel();
    let mut context = disable_lazy_fetch(context);
    context.temp_dir_sender = Some(temp_dir_sender);
    let command = command.to_owned();
    let result = run_with_timeout(timeout, move || compute_decision(&context, &command));
    // A worker that timed out has not removed its temporary directories; any other already has.
    for path in temp_dir_receiver.try_iter() {
        let _ = std::fs::remove_dir_all(path);
    }
    result.unwrap_or_else(|message| Decision::Deny(Error::state(message, "").into()))
}

fn compute_decision(context: &Context, command: &str) -> Decision {
    let mut classification = classify_command(command);
    if classification.reach != PublishRisk::Harmless {
        classification = match evaluate_script(context, command) {
            Ok(classification) => classification,
            Err(denial) => return Decision::Deny(denial),
        };
    }
    if classification.bypasses_review {
        Decision::Ask
    } else if classification.may_approve && may_approve_own_change(context, command) {
        Decision::AskSelfApproval
    } else {
        Decision::Allow
    }
}

/// Runs `task` on a worker thread. Fails if it panics or `timeout` expires.
fn run_with_timeout<T: Send + 'static>(
    timeout: Duration,
    task: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new()
        .stack_size(WORKER_STACK_BYTES)
        .spawn(move || {
            // After a timeout there is no receiver.
            let _ = sender.send(task());
        })
        .map_err(|error| format!("the analysis thread could not start: {error}"))?;
    receiver.recv_timeout(timeout).map_err(|error| match error {
        RecvTimeoutError::Timeout => {
            format!("the analysis timed out after {} s", timeout.as_secs_f64())
        }
        RecvTimeoutError::Disconnected => "the analysis panicked".to_owned(),
    })
}

/// Evaluates a push. `input` is what git writes to the standard input of its pre-push hook.
pub fn evaluate_pre_push(context: &Context, input: &str) -> Result<(), Denial> {
    if is_disabled(context) {
        return Ok(());
    }
    let context = disable_lazy_fetch(context);
    // In a hook, `GIT_DIR` comes from git and identifies the repository that is pushing.
    let repo_env = context.env.get("GIT_DIR").map(|value| ("GIT_DIR", value));
    let Some(repo) = Repo::discover_with_env(&context, &context.cwd, repo_env)? else {
        return Ok(());
    };
    let repo = repo.with_query_cache();
    let Some(policy) = PublicationPolicy::load(&context, &repo)? else {
        return Ok(());
    };
    let mut pushed_refs = input
        .lines()
        .filter(|line| !line.is_empty())
        .map(parse_ref_update)
        .collect::<Result<Vec<_>>>()?;
    if pushed_refs.is_empty() {
        pushed_refs.extend(read_pre_commit_ref(&context));
    }
    let commits = repo.peel_to_commits(pushed_refs.iter().map(|pushed| pushed.revision))?;
    let tips: Vec<_> = pushed_refs
        .iter()
        .zip(commits)
        .filter_map(|(pushed, commit)| {
            Some(Tip {
                commit: commit?,
                name: pushed.name.to_owned(),
            })
        })
        .collect();
    policy.check_publication(&repo, PublishAction::Push, &tips, None)?;
    // A failure must not stop a valid push. The receipt is written again when the lane closes.
    let _ = policy.write_receipts(&repo, &tips);
    Ok(())
}

fn parse_ref_update(line: &str) -> Result<PushedRef<'_>> {
    // The local name is the text that the user typed, so it may contain spaces.
    let [_, _, revision, name] = line.rsplitn(4, ' ').collect::<Vec<_>>()[..] else {
        let cause = format!("{line:?} is not a line of a pre-push hook's input");
        return Err(Error::input(cause, ""));
    };
    Ok(PushedRef { name, revision })
}

/// The pre-commit framework consumes the hook's input and exports one ref. It omits the object ID
/// when the push sends a whole history.
fn read_pre_commit_ref(context: &Context) -> Option<PushedRef<'_>> {
    let get_variable = |name| context.env.get(name).and_then(|value| value.to_str());
    let branch = get_variable("PRE_COMMIT_LOCAL_BRANCH");
    let object_id = get_variable("PRE_COMMIT_TO_REF");
    Some(PushedRef {
        name: branch.or(object_id)?,
        revision: object_id.or(branch)?,
    })
}

/// Prevents a partial clone from fetching missing objects, in git 2.39.4 and later.
fn disable_lazy_fetch(context: &Context) -> Context {
    let mut context = context.clone();
    context.env = context.env.with("GIT_NO_LAZY_FETCH", "1");
    context
}

#[cfg(test)]
mod tests {
    use super::{TIMEOUT, run_with_timeout};

    #[test]
    fn run_with_timeout_converts_panic_to_error() {
        assert_eq!(
            run_with_timeout::<()>(TIMEOUT, || panic!("injected panic")),
            Err("the analysis panicked".to_owned())
        );
    }
}
