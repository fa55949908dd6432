//! Reads and writes refs and the blobs that they point to, and reads remote configuration.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::{Repo, parse_id};
use crate::model::CommitId;
use crate::{Error, Result, text};

const FSYNC_SETTING: &str = "core.fsync=loose-object,reference";

/// Selects one of a branch's two remotes.
#[derive(Clone, Copy)]
pub enum RemoteDirection {
    /// The remote of `@{upstream}`.
    Fetch,
    /// The remote of `@{push}`.
    Push,
}

/// The `remote.*`, `branch.*` and `push.*` settings, as `git config -z` prints them.
pub struct PushConfig(String);

impl PushConfig {
    /// Returns every value of `key`, in git's order.
    pub fn list_values(&self, key: &str) -> impl DoubleEndedIterator<Item = &str> {
        self.iter()
            .filter(move |(entry_key, _)| *entry_key == key)
            .map(|(_, value)| value)
    }

    /// Returns the last value of `key`, which is the effective one.
    pub fn get_value(&self, key: &str) -> Option<&str> {
        let (_, value) = self.iter().rfind(|(entry_key, _)| *entry_key == key)?;
        Some(value)
    }

    /// Whether `key` is set to a value that git does not read as false.
    pub fn is_enabled(&self, key: &str) -> bool {
        self.get_value(key).is_some_and(|value| {
            !["false", "no", "off", "0", ""].contains(&value.to_lowercase().as_str())
        })
    }

    /// Returns the names of the remotes that have a URL.
    pub fn list_remotes(&self) -> impl Iterator<Item = &str> {
        self.iter()
            .filter_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".url"))
    }

    fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.0
            .split('\0')
            .map(|entry| entry.split_once('\n').unwrap_or((entry, "true")))
    }
}

impl Repo {
    /// Writes `content` to the real object store with fsync, and returns the blob's ID.
    pub fn write_durable_blob(&self, content: String) -> Result<String> {
        self.git(["hash-object", "-w", "--stdin"])
            .config(FSYNC_SETTING)
            .stdin(content)
            .run_to_string()
    }

    /// Points `ref_name` at `object_id`, with fsync.
    pub fn write_durable_ref(&self, ref_name: &str, object_id: &str) -> Result<()> {
        self.git(["update-ref", ref_name, object_id])
            .config(FSYNC_SETTING)
            .run()?;
        Ok(())
    }

    /// Deletes `ref_name`, whatever its value.
    pub fn delete_ref(&self, ref_name: &[u8]) -> Result<()> {
        self.git(["update-ref", "-d"])
            .arg(OsStr::from_bytes(ref_name))
            .run()?;
        Ok(())
    }

    /// Calls `visit` with the name and raw object content of each ref that matches one of
    /// `patterns`.
    pub fn visit_ref_contents(
        &self,
        patterns: &[String],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let format = "--format=%(refname) %(raw:size) %(raw)";
        let stdout = self.git(["for-each-ref", format]).args(patterns).run()?;
        let mut remaining = stdout.as_slice();
        while let Some((ref_name, content)) = take_ref_record(&mut remaining) {
            visit(ref_name, content)?;
        }
        Ok(())
    }

    /// Returns the name and commit of each ref that satisfies `predicate` and peels to a commit.
    ///
    /// Unless `merged_into` is empty, a ref must also be reachable from one of its commits.
    pub fn list_ref_commits<'a>(
        &self,
        merged_into: impl IntoIterator<Item = &'a CommitId>,
        predicate: impl Fn(&str) -> bool,
    ) -> Result<Vec<(String, CommitId)>> {
        let merged_options = merged_into
            .into_iter()
            .map(|commit| format!("--merged={commit}"));
        let stdout = self
            .git(["for-each-ref", "--format=%(objectname) %(refname)"])
            .args(merged_options)
            .read_private_store()
            .run_to_string()?;
        let (object_ids, ref_names): (Vec<_>, Vec<_>) = stdout
            .lines()
            .filter_map(|line| line.split_once(' '))
            .filter(|(_, ref_name)| predicate(ref_name))
            .unzip();
        let commits = self.peel_to_commits(object_ids)?;
        Ok(ref_names
            .into_iter()
            .zip(commits)
            .filter_map(|(ref_name, commit)| Some((ref_name.to_owned(), commit?)))
            .collect())
    }

    /// Returns the first of `items` for each commit that no remote-tracking ref contains.
    pub fn filter_unpushed<'a, T>(
        &self,
        items: &'a [T],
        get_commit: impl Fn(&T) -> &CommitId,
    ) -> Result<Vec<&'a T>> {
        let input: String = items
            .iter()
            .flat_map(|item| [get_commit(item).as_str(), "\n"])
            .collect();
        let stdout = self
            .git(["rev-list", "--stdin", "--not", "--remotes"])
            .stdin(input)
            .read_private_store()
            .run_to_string()?;
        let mut unpushed: BTreeSet<_> = stdout.lines().collect();
        Ok(items
            .iter()
            .filter(|item| unpushed.remove(get_commit(item).as_str()))
            .collect())
    }

    /// Returns the subject of each commit in `base..tip`.
    ///
    /// Unless `author_patterns` is empty, the author must match one, as for `git log --author`.
    pub fn list_commit_subjects(
        &self,
        base: Option<&CommitId>,
        tip: &CommitId,
        author_patterns: &[String],
    ) -> Result<HashMap<CommitId, String>> {
        let author_options = author_patterns
            .iter()
            .map(|pattern| format!("--author={pattern}"));
        let output = self
            .git(["rev-list", "--no-commit-header", "--encoding=UTF-8"])
            .args(["--format=%H %s", tip.as_str()])
            .args(base.map(|base| format!("^{base}")))
            .args(author_options)
            .arg("--")
            .output()?;
        if !output.status.success() {
            let stderr = text::collapse_whitespace(&String::from_utf8_lossy(&output.stderr));
            return Err(Error::input(
                format!("git cannot list the range: {stderr}"),
                "`--author` takes a pattern as `git log --author` does; write `[` as `\\[`",
            ));
        }
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(commit, subject)| Ok((parse_id(commit)?, subject.to_owned())))
            .collect()
    }

    /// Returns the current branch's remote for `direction`. Falls back to `origin` if that exists,
    /// then to the first remote, then to `origin`.
    pub fn select_remote(&self, direction: RemoteDirection) -> Result<String> {
        let atom = match direction {
            RemoteDirection::Fetch => "upstream",
            RemoteDirection::Push => "push",
        };
        let format = format!("--format=%(if)%(HEAD)%(then)%({atom}:remotename)%(end)");
        let branch_remote = self
            .git(["for-each-ref", &format, "refs/heads"])
            .run_to_string()?;
        let remotes = self.git(["remote"]).run_to_string()?;
        let remote = [branch_remote.as_str(), "origin"]
            .into_iter()
            .find(|name| remotes.lines().any(|remote| remote == *name))
            .or(remotes.lines().next());
        Ok(remote.unwrap_or("origin").to_owned())
    }

    /// Reads the settings that determine which refs `git push` sends.
    pub fn load_push_config(&self) -> Result<PushConfig> {
        let stdout = self
            .git(["config", "-z", "--get-regexp", r"^(remote|branch|push)\."])
            .run_query()?
            .unwrap_or_default();
        Ok(PushConfig(String::from_utf8_lossy(&stdout).into_owned()))
    }
}

/// Removes one `NAME SIZE CONTENT` record and its line feed from the start of `remaining`.
fn take_ref_record<'a>(remaining: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut fields = remaining.splitn(3, |&byte| byte == b' ');
    let ref_name = fields.next()?;
    let size = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
    let (content, rest) = fields.next()?.split_at_checked(size)?;
    *remaining = rest.get(1..)?;
    Some((ref_name, content))
}
