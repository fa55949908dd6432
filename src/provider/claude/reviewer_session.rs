//! Moves a reviewer's session out of the user's history, and prepares it for `--resume`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::model::ThreadId;
use crate::provider::request::ReviewerThread;
use crate::provider::thread_store::SessionFile;
use crate::sys::temp_dir;
use crate::{Context, Result, config};

/// Where one verifier call's session is recorded.
pub(super) enum ReviewerSession {
    Unrecorded,
    /// Claude Code creates the file in the user's history. No flag selects another directory.
    New,
    /// Claude Code appends to the file at `path`.
    Resumed {
        path: PathBuf,
        /// The length of the file before the call.
        start_offset: usize,
        _directory: TempDir,
    },
}

impl ReviewerSession {
    pub(super) fn new(
        context: &Context,
        thread: ReviewerThread,
        imported: Option<&SessionFile>,
    ) -> Result<Self> {
        if thread == ReviewerThread::Discard {
            return Ok(Self::Unrecorded);
        }
        let Some(session) = imported else {
            return Ok(Self::New);
        };
        let directory = temp_dir::create(context)?;
        let file_name = session.path.to_string_lossy();
        Ok(Self::Resumed {
            path: temp_dir::write_file(&directory, &file_name, &session.content)?,
            start_offset: session.content.len(),
            _directory: directory,
        })
    }

    pub(super) fn build_args(&self) -> Vec<OsString> {
        match self {
            Self::Unrecorded => vec!["--no-session-persistence".into()],
            Self::New => Vec::new(),
            Self::Resumed { path, .. } => vec!["--resume".into(), path.into()],
        }
    }

    /// Removes the session from the user's history. Returns it if it recorded `prompt`, which it
    /// does not if the user's environment disables persistence.
    pub(super) fn export_session(
        &self,
        context: &Context,
        reported_thread: Option<&ThreadId>,
        prompt: &str,
    ) -> Option<SessionFile> {
        let (file_name, content, start_offset) = match self {
            Self::Unrecorded => return None,
            Self::New => {
                let file_name = PathBuf::from(format!("{}.jsonl", reported_thread?));
                let content = take_from_history(context, &file_name)?;
                (file_name, content, 0)
            }
            Self::Resumed {
                path, start_offset, ..
            } => {
                let file_name = PathBuf::from(path.file_name()?);
                take_from_history(context, &file_name);
                (file_name, fs::read_to_string(path).ok()?, *start_offset)
            }
        };
        let mut new_records = content.get(start_offset..)?.lines().map(parse_record);
        if !new_records.any(|record| is_prompt_record(&record, prompt)) {
            return None;
        }
        // With these records, a resumed call would report the cost and the models of every call.
        let lines = content
            .split_inclusive('\n')
            .filter(|line| parse_record(line)["type"] != "cost-state");
        Some(SessionFile {
            path: file_name,
            content: lines.collect(),
        })
    }
}

/// Deletes the session `file_name` and its directory of tool results, and returns its content.
fn take_from_history(context: &Context, file_name: &Path) -> Option<String> {
    let projects = config::get_claude_config_dir(context)?.join("projects");
    let mut content = None;
    for project in projects.read_dir().ok()?.flatten() {
        let path = project.path().join(file_name);
        content = content.or_else(|| fs::read_to_string(&path).ok());
        let had_file = fs::remove_file(&path).is_ok();
        let had_directory = fs::remove_dir_all(path.with_extension("")).is_ok();
        if had_file || had_directory {
            break;
        }
    }
    content
}

fn parse_record(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_default()
}

fn is_prompt_record(record: &Value, prompt: &str) -> bool {
    let text = record["message"]["content"].as_str();
    record["type"] == "user" && text.is_some_and(|text| text.trim() == prompt.trim())
}
