//! The input and output formats of git's plumbing commands.

use std::path::Path;
use std::str::FromStr;

use crate::hint::quote_for_shell;
use crate::model::ParseIdError;
use crate::{Error, Result, text};

/// The mode of a directory in a tree.
pub(super) const TREE_MODE: u32 = 0o040_000;
/// The mode of a submodule's commit in a tree.
pub const GITLINK_MODE: u32 = 0o160_000;

/// Returns the non-empty records of `-z` output.
pub fn split_nul(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes
        .split(|&byte| byte == 0)
        .filter(|record| !record.is_empty())
}

/// Builds the input of a `-z --stdin` command.
pub fn join_nul(records: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records {
        bytes.extend(record.as_ref());
        bytes.push(0);
    }
    bytes
}

/// Parses an object id in git's `output`, ignoring surrounding whitespace.
pub fn parse_id<T: FromStr<Err = ParseIdError>>(output: impl AsRef<[u8]>) -> Result<T> {
    String::from_utf8_lossy(output.as_ref())
        .trim()
        .parse()
        .map_err(|_| build_output_error(output.as_ref()))
}

/// Splits `path` into its directory, which is empty at the root, and its file name.
pub(super) fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(index) => (&path[..index], &path[index + 1..]),
        None => (&[], path),
    }
}

/// Builds the error for `output` that does not have the expected format.
pub(super) fn build_output_error(output: &[u8]) -> Error {
    let escaped = output.escape_ascii().to_string();
    Error::state(
        format!("could not parse git's output: {escaped:.80}"),
        "run `twogate doctor`",
    )
}

/// Returns an error if git's `stderr` reports an existing lock file, such as `index.lock`.
pub(super) fn diagnose_lock_conflict(stderr: &[u8]) -> Option<Error> {
    let stderr = String::from_utf8_lossy(stderr);
    // Git translates the message, but the path always precedes a closing quote.
    let line = stderr.lines().find(|line| line.contains(".lock'"))?;
    let prefix = &line[..line.rfind(".lock'")? + ".lock".len()];
    let path = &prefix[prefix.find("'/")? + 1..];
    // A hook's output may name a file such as `Cargo.lock`, which is not in a git directory.
    let is_git_dir = |path: &Path| path.join("HEAD").is_file();
    if !Path::new(path).is_file() || !Path::new(path).ancestors().any(is_git_dir) {
        return None;
    }
    Some(Error::state(
        format!("git's lock file {path} exists, so git is running there or was killed"),
        format!(
            "if no git command is running, delete it with `rm {}`, then run the command again",
            quote_for_shell(path)
        ),
    ))
}

/// Returns git's `stderr` on one line, without hints and warnings.
pub(super) fn summarize_stderr(stderr: &[u8]) -> String {
    let stderr = String::from_utf8_lossy(stderr);
    let lines: Vec<_> = stderr
        .lines()
        .filter(|line| !line.starts_with("hint:") && !line.starts_with("warning:"))
        .map(|line| line.trim_start_matches("fatal: "))
        .collect();
    format!("{:.500}", text::collapse_whitespace(&lines.join(" ")))
}
