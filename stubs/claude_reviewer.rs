//! The session file of a read-only run with a schema.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::runtime::protocol::Call;
use crate::runtime::reviewer::check_reviewer_thread;
use crate::runtime::{Rejection, ensure};

/// Sets the thread of a resumed `call`, and appends its prompt to its session file.
pub fn open_session(state_dir: &Path, call: &mut Call) -> Result<(), Rejection> {
    if let Some(path) = get_resumed_path(call) {
        ensure(
            !call.has_arg("--no-session-persistence"),
            "a resumed review must record its turn",
        )?;
        let records = read_records(&path);
        let thread = records
            .first()
            .and_then(|record| record["sessionId"].as_str())
            .ok_or_else(|| Rejection::new("No conversation found in the file to resume"))?;
        call.thread = Some(thread.to_owned());
    }
    check_reviewer_thread(state_dir, call)?;
    let message = json!({"role": "user", "content": call.prompt});
    append_record(call, json!({"type": "user", "message": message}));
    Ok(())
}

/// Records the `cost` of `call`, and returns the session's cumulative cost.
pub fn record_cost(call: &Call, cost: f64) -> f64 {
    let records = get_session_path(call).map_or_default(|path| read_records(&path));
    let previous_cost = records
        .iter()
        .rev()
        .find_map(|record| record["totalCostUSD"].as_f64());
    let total = previous_cost.unwrap_or_default() + cost;
    append_record(call, json!({"type": "cost-state", "totalCostUSD": total}));
    total
}

fn get_resumed_path(call: &Call) -> Option<PathBuf> {
    let index = call.args.iter().position(|arg| arg == "--resume")?;
    Some(call.cwd.join(call.args.get(index + 1)?))
}

fn get_session_path(call: &Call) -> Option<PathBuf> {
    if !call.has_arg("--json-schema")
        || call.has_arg("--no-session-persistence")
        || call.env.contains_key("CLAUDE_CODE_SKIP_PROMPT_HISTORY")
    {
        return None;
    }
    if let Some(path) = get_resumed_path(call) {
        return Some(path);
    }
    let config_dir = match call.env.get("CLAUDE_CONFIG_DIR") {
        Some(directory) => PathBuf::from(directory),
        None => Path::new(call.env.get("HOME")?).join(".claude"),
    };
    let project = call
        .cwd
        .to_string_lossy()
        .replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    Some(config_dir.join(format!(
        "projects/{project}/{}.jsonl",
        call.thread.as_ref()?
    )))
}

fn read_records(path: &Path) -> Vec<Value> {
    let content = fs::read_to_string(path).unwrap_or_default();
    content.lines().flat_map(serde_json::from_str).collect()
}

fn append_record(call: &Call, mut record: Value) {
    let Some(path) = get_session_path(call) else {
        return;
    };
    record["sessionId"] = json!(call.thread);
    // An orphaned stub continues after twogate has removed the directory.
    let file = fs::create_dir_all(path.parent().expect("a file has a parent directory"))
        .and_then(|()| OpenOptions::new().create(true).append(true).open(path));
    let _ = file.and_then(|mut file| file.write_all(format!("{record}\n").as_bytes()));
}
