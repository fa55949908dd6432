//! The file-based protocol between a test and the stubs, in the directory that [`STATE_DIR_ENV`]
//! names.
//!
//! | Path | Writer | Content or meaning |
//! |---|---|---|
//! | `expectations/*.json`, `probes/*.json` | test | an [`Expectation`], until it is consumed |
//! | `unsupported/PROGRAM.FLAG` | test | the program simulates a version without that flag |
//! | `etc/codex/*.toml` | test | the files that the real program reads from `/etc/codex` |
//! | `resumed/NAME` | test | stubs may continue from that pause point |
//! | `calls/*.json` | stub | a [`Call`] |
//! | `rejected/PID.json` | stub | the reason for rejecting the call |
//! | `paused/NAME.PID` | stub | the process has reached that pause point |
//! | `running/PID` | stub or its child | locked until the process exits |

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The environment variable that contains the path of the state directory.
pub const STATE_DIR_ENV: &str = "STUB_STATE_DIR";

/// A call that a stub must receive, and the stub's behaviour for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    pub program: String,
    pub kind: CallKind,
    /// Substrings that the prompt must contain.
    #[serde(default)]
    pub prompt_contains: Vec<String>,
    /// Codex's sandbox mode, if it differs from the default for `kind`.
    pub sandbox: Option<String>,
    /// The thread that must be resumed. `None` accepts any thread that the stub created.
    pub thread: Option<String>,
    /// Whether the call must resume a thread, or must create one. `None` accepts both.
    pub is_resumed: Option<bool>,
    /// `None` allows any number of calls.
    pub remaining_calls: Option<usize>,
    #[serde(default)]
    pub steps: Vec<Step>,
    pub response: Response,
    /// The usage of this turn alone.
    pub usage: Option<TokenUsage>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenUsage {
    /// Includes `cached_input`.
    pub input: u64,
    pub cached_input: u64,
    pub output: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallKind {
    /// A read-only turn that creates a thread.
    Plan,
    /// A read-only turn on an existing thread.
    Replan,
    /// A write turn on an existing thread.
    Implement,
    /// A read-only turn with a schema, outside any lane's thread.
    Verify,
    /// A call that sends no request to a model, such as `login status`.
    Probe(String),
}

impl CallKind {
    pub fn is_probe(&self) -> bool {
        matches!(self, Self::Probe(_))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Prints the initial events, optionally with a false thread id. The implicit first step.
    Start(Option<String>),
    /// Prints the response. The implicit last step.
    Finish,
    /// Writes the text (second field) to the path (first field).
    Write(String, String),
    Delete(String),
    Shell(String),
    /// Reports that the context was compacted.
    Compact,
    /// Codex only: reports that the server responded with this model.
    Reroute(String),
    /// Codex only: records the usage of one completed API response.
    RecordUsage(TokenUsage),
    Stdout(String),
    Stderr(String),
    Pause(String),
    Hang,
    IgnoreSigterm,
    /// Spawns a child that ignores SIGTERM and keeps the stub's stdout and stderr open.
    Fork {
        setsid: bool,
    },
    Exit(u8),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    /// The final message. Claude returns it as structured output if it is JSON.
    Text(String),
    /// The final message is the stdout of this shell command, which reads the prompt on stdin.
    CommandOutput(String),
    Failure(Fault),
}

/// The failure modes of the real programs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The API responds with this HTTP status and message. Exit 1.
    Api(u16, String),
    /// The subscription's usage limit is reached. Exit 1.
    UsageLimit,
    /// Exit 1.
    NotLoggedIn,
    /// The request exceeds the context window. Exit 1.
    ContextOverflow,
    /// The stream fails after a partial message. Exit 1.
    StreamTruncated,
    /// The turn completes without a final message. Exit 0.
    NoAnswer,
    /// Codex only: the turn's only message is this progress note. Exit 0.
    Commentary(String),
    /// The thread no longer exists. No initial events, exit 1.
    ThreadLost,
    /// Claude only: five responses violated the schema. Exit 1.
    SchemaRetries,
    /// Claude only: a tool call was interrupted. Exit 0.
    Aborted,
    /// Claude only: an older model returns this response. Exit 0.
    ModelFallback(Value),
}

/// One invocation of a stub.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    pub program: String,
    pub kind: CallKind,
    pub pid: u32,
    /// The benchmark also reads the calls of the stub of release 0.1.0, which wrote `parent`.
    #[serde(alias = "parent")]
    pub parent_pid: u32,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub prompt: String,
    /// Codex's `developer_instructions`, or the text appended to Claude's system prompt.
    pub instructions: Option<String>,
    pub schema: Option<Value>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub sandbox: Option<String>,
    /// Codex's `-c` settings with the values parsed, or Claude's `--settings`.
    pub config: BTreeMap<String, Value>,
    /// The thread that was created or resumed.
    pub thread: Option<String>,
}

impl Call {
    pub fn has_arg(&self, expected: &str) -> bool {
        self.args.iter().any(|arg| arg == expected)
    }
}

/// Locks `expectations/` exclusively until the returned file is dropped.
pub fn lock_expectations(state_dir: &Path) -> File {
    let file = File::create(state_dir.join("lock")).expect("the state directory exists");
    file.lock()
        .expect("the state directory supports file locks");
    file
}

/// Writes `value` to `path` atomically.
pub fn write_json(path: &Path, value: &impl Serialize) {
    let temp_path = path.with_extension("tmp");
    let bytes = serde_json::to_vec(value).expect("protocol types serialize to JSON");
    fs::create_dir_all(path.parent().expect("a file has a parent directory"))
        .expect("the state directory is writable");
    fs::write(&temp_path, bytes).expect("the state directory is writable");
    fs::rename(temp_path, path).expect("the state directory is writable");
}

/// Parses the JSON files in `directory`, sorted by name.
pub fn read_json_files<T: DeserializeOwned>(
    directory: &Path,
) -> impl Iterator<Item = (PathBuf, T)> + use<T> {
    list_directory(directory)
        .into_iter()
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
        })
        .map(|path| {
            let bytes = fs::read(&path).expect("a listed file is readable");
            let value = serde_json::from_slice(&bytes)
                .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            (path, value)
        })
}

/// Lists the entries of `directory`, sorted by name. A missing directory has no entries.
pub fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}
