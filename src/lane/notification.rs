//! Runs the user's `CL_NOTIFY` command, which is outside every sandbox.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::containment::load_redactor;
use crate::git::Repo;
use crate::secret::{Redactor, is_credential_variable};
use crate::sys::process::{LineAction, NEUTRAL_DIR, ProcessBuilder, ProcessOptions, SHELL};
use crate::sys::program::ProgramResolver;
use crate::{CancellationToken, Context, Env, Progress};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs the `CL_NOTIFY` command, if there is one, with `json` as one line on its standard input.
///
/// The command runs even if `context` is cancelled. Its failure or timeout is only a warning.
pub fn notify(context: &Context, json: &Value) {
    let Some(command) = context.get_setting("CL_NOTIFY") else {
        return;
    };
    let mut context = context.clone();
    context.cancellation = CancellationToken::default();
    let redactor = Repo::discover(&context)
        .and_then(|repo| load_redactor(&context, repo.root()))
        .unwrap_or_else(|_| Redactor::new(&context.env, &[]));
    let mut json = json.clone();
    redact_strings(&mut json, &redactor);
    if let Err(cause) = run_command(&context, &command.to_string_lossy(), &format!("{json}\n")) {
        let cause = redactor.redact(&cause);
        context.report(Progress::Warning(format!("CL_NOTIFY failed: {cause}")));
    }
}

fn run_command(context: &Context, command: &str, input: &str) -> Result<(), String> {
    let resolver = ProgramResolver::new(context);
    let env = resolver.build_env().without(is_credential_variable);
    let mut paths = list_input_paths(command, &env).into_iter();
    if let Some(path) = paths.find(|path| path.is_file() && resolver.is_untrusted(path)) {
        return Err(format!(
            "it names {}, which a turn can write; move that file out of the repository, or list \
             its directory in CL_TRUSTED_PATHS",
            path.display()
        ));
    }
    let options = ProcessOptions::new(NOTIFY_TIMEOUT);
    let output = ProcessBuilder::with_env(SHELL.as_ref(), NEUTRAL_DIR.as_ref(), env)
        .args(["-c", command])
        .stdin(input)
        .run(context, &options, Instant::now(), &mut |_| {
            Ok(LineAction::Continue)
        })
        .map_err(|error| error.to_string())?;
    if output.termination.code() == Some(0) {
        return Ok(());
    }
    Err(output.describe_termination())
}

/// Returns the words of `command` as absolute paths, except the targets of output redirections.
fn list_input_paths(command: &str, env: &Env) -> Vec<PathBuf> {
    let words = shlex::split(command).unwrap_or_default();
    let mut paths = Vec::new();
    let mut is_redirected = false;
    for word in &words {
        let operands = word.split([';', '|', '&', '(', ')', '<', '`', '=']);
        for operand in operands.skip(usize::from(is_redirected)) {
            let (input, _) = operand.split_once('>').unwrap_or((operand, ""));
            paths.push(Path::new(NEUTRAL_DIR).join(expand_prefix(input, env)));
        }
        is_redirected = word.ends_with('>');
    }
    paths
}

/// Expands a first component of `word` that is `~`, `$NAME` or `${NAME}`.
fn expand_prefix(word: &str, env: &Env) -> PathBuf {
    let mut components = Path::new(word).iter();
    let first = components.next().unwrap_or_default().to_string_lossy();
    let value = match first.strip_prefix('$') {
        Some(name) => env.get(name.trim_matches(['{', '}'])),
        None if first == "~" => env.get("HOME"),
        None => None,
    };
    let Some(value) = value else {
        return word.into();
    };
    let mut path = PathBuf::from(value);
    path.extend(components);
    path
}

/// Redacts each string by itself, because a secret may contain characters that JSON escapes.
fn redact_strings(value: &mut Value, redactor: &Redactor) {
    match value {
        Value::String(text) => *text = redactor.redact(text).into_owned(),
        Value::Array(elements) => {
            for element in elements {
                redact_strings(element, redactor);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                redact_strings(field, redactor);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_paths_are_expanded_and_omit_redirection_targets() {
        let env = Env::default().with("HOME", "/home").with("TOOL", "/t/run");
        let command = "~/a '/b c' >/out;${HOME}/d >> /log; $TOOL<e";
        let mut paths = list_input_paths(command, &env);
        paths.retain(|path| path != Path::new("/"));
        let expected = ["/home/a", "/b c", "/home/d", "/t/run", "/e"];
        assert_eq!(paths, expected.map(PathBuf::from));
    }
}
