//! Explains a failed check from its output.

use std::path::Path;

use crate::Context;
use crate::sandbox::{Network, Sandbox, SandboxPolicy};
use crate::secret::{has_secret_content, has_secret_name};

const NETWORK_ERRORS: [&str; 7] = [
    "network is unreachable",
    "enetunreach",
    "resolve host",
    "name resolution",
    "eai_again",
    "403 forbidden",
    "response 403",
];

/// Returns the settings that would remove each restriction of `policy` that a failed check's
/// `output` points to.
pub(super) fn list_policy_hints(
    context: &Context,
    policy: &SandboxPolicy,
    output: &str,
) -> Vec<String> {
    let names = context.env.iter().filter_map(|(name, _)| name.to_str());
    let withheld =
        names.filter(|name| context.env.get(name).is_some() && policy.env.get(name).is_none());
    let tokens: Vec<_> = output
        .split(|character: char| !character.is_alphanumeric() && character != '_')
        .collect();
    let mentioned: Vec<_> = withheld.filter(|name| tokens.contains(name)).collect();
    let mut hints = Vec::new();
    if !mentioned.is_empty() {
        hints.push(format!(
            "checks get no credential variable; CL_PASS_ENV={} passes it",
            mentioned.join(",")
        ));
    }
    if policy.mode == Sandbox::DangerFullAccess {
        return hints;
    }
    let output = output.to_lowercase();
    if ["read-only file system", "erofs"]
        .iter()
        .any(|error| output.contains(error))
    {
        let protected = policy
            .protected_paths
            .iter()
            .filter_map(|path| path.strip_prefix(&policy.root).ok());
        let mut secret_files = protected.filter(|path| is_secret_file(&policy.root.join(path)));
        let is_named = |path: &&Path| {
            output.contains(
                &path
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .to_lowercase(),
            )
        };
        hints.push(match secret_files.find(is_named).map(Path::display) {
            Some(path) => format!(
                "{path} looks like a credential, so it is read-only; CL_PASS_FILES={path} lets \
                 checks write it"
            ),
            None => "checks can write only the worktree and TMPDIR; CL_WRITABLE_ROOTS=DIRECTORY \
                     opens another directory"
                .to_owned(),
        });
    }
    if policy.network != Network::Open && NETWORK_ERRORS.iter().any(|error| output.contains(error))
    {
        hints.push(
            "checks have no network; CL_NET=1 opens it, or fetch dependencies first, as with \
             `cargo fetch`"
                .to_owned(),
        );
    }
    hints
}

fn is_secret_file(path: &Path) -> bool {
    has_secret_name(path.file_name().unwrap_or_default().as_encoded_bytes())
        || has_secret_content(path)
}

/// Returns the program that the shell could not find, if the check itself names it. A path, or a
/// program that a script names, may be missing because of the change, and then the check has
/// failed.
pub(super) fn find_missing_program<'a>(command: &str, output: &'a str) -> Option<&'a str> {
    let last_line = output.lines().next_back()?;
    let prefix = last_line
        .strip_suffix(": command not found")
        .or(last_line.strip_suffix(": not found"))?;
    let program = prefix.rsplit(": ").next()?;
    let mut tokens = command
        .split(|character: char| character.is_whitespace() || ";&|()'\"".contains(character));
    (!program.contains('/') && tokens.any(|token| token == program)).then_some(program)
}
