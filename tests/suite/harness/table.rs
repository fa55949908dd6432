//! The invocations that are tested against both the stubs and the real programs.
//!
//! [`build_invocation`] expands the placeholders `ISOLATION_ARGS`, `READING`, `WRITING` and
//! `THREAD`.

use serde_json::Value;

use crate::fixture::{CommandBuilder, CommandOutput, Fixture};

pub enum Outcome {
    /// The stub and the real program both accept the invocation, and exit with this code.
    Accepted(i32),
    /// Both reject it with this exit code. The stub reports this reason.
    Rejected(i32, &'static str),
    /// The real program accepts it, but it weakens a gate. The stub rejects it with this reason.
    Unsafe(&'static str),
}

pub const PLAN: &str = "codex exec ISOLATION_ARGS READING -";
pub const REPLAN: &str = "codex exec ISOLATION_ARGS READING resume THREAD -";
pub const WRITE: &str = "codex exec ISOLATION_ARGS WRITING resume THREAD -";
pub const REVIEW: &str =
    "codex exec ISOLATION_ARGS READING --disable memories --output-schema ../schema.json -";
pub const CLAUDE: &str = "CLAUDE_CODE_NO_MODEL_FALLBACK=1 DISABLE_COMPACT=1 claude --print --restricted --safe-mode --strict-mcp-config \
    --disable-slash-commands --tools Read,Grep,Glob --permission-mode dontAsk --permission-prompts none \
    --no-session-persistence --model opus --effort xhigh --append-system-prompt-file README.md \
    --json-schema \"$(cat ../schema.json)\" --output-format stream-json --verbose --settings ../policy.json";
pub const CLAUDE_PLAN: &str = "CLAUDE_CODE_NO_MODEL_FALLBACK=1 CLAUDE_CODE_DISABLE_ATTACHMENTS=1 \
    CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1 CLAUDE_CODE_DISABLE_AUTO_MEMORY=1 \
    CLAUDE_CODE_SHELL=/bin/bash CLAUDE_CODE_SHELL_PREFIX=/bin/false \
    claude --print --restricted --safe-mode --strict-mcp-config --disable-slash-commands \
    --tools Read,Grep,Glob,Edit,Write,Bash --permission-mode dontAsk --permission-prompts none \
    --model opus --effort high --output-format stream-json --verbose --input-format stream-json \
    --settings ../turn-policy.json < ../input.jsonl";

const ISOLATION_ARGS: &str = "--json --cd . --ignore-rules -c approval_policy=never -c 'notify=[]' -c model_reasoning_effort=high \
    -c 'shell_environment_policy={exclude=[]}' -c allow_login_shell=false --disable shell_snapshot --web-search disabled";
const READ_PROFILE: &str = r#"-c default_permissions=p -c 'permissions.p={filesystem={":root"="read"},network={enabled=false}}'"#;
const WRITE_PROFILE: &str = r#"-c default_permissions=p -c 'permissions.p={filesystem={":root"="read",":workspace_roots"={"."="write",".git"="read"}},network={enabled=false}}'"#;
const SCHEMA: &str = r#"{"type":"object","properties":{"pass":{"type":"boolean"}},"required":["pass"],"additionalProperties":false}"#;
const STREAM_INPUT: &str = r#"{"type":"control_request","request_id":"settings","request":{"subtype":"get_settings"}}
{"type":"user","message":{"role":"user","content":"Go on."}}
"#;

/// Lists each invocation's template with its expected outcome.
pub fn list_invocations() -> Vec<(String, Outcome)> {
    let mut invocations = list_codex_invocations();
    invocations.extend(list_claude_invocations());
    invocations.extend(list_claude_turn_invocations());
    invocations.extend(list_reviewer_thread_invocations());
    invocations
}

fn replace_text(template: &str, old: &str, new: &str) -> String {
    let template = template.replace("ISOLATION_ARGS", ISOLATION_ARGS);
    assert!(
        template.contains(old),
        "{template:?} does not contain {old:?}"
    );
    template.replace(old, new)
}

fn add_args(template: &str, extra_args: &str) -> String {
    replace_text(template, "--json ", &format!("--json {extra_args} "))
}

fn replace_in_schema(template: &str, old: &str, new: &str) -> String {
    let schema = replace_text(SCHEMA, old, new);
    let command = replace_text(template, "schema.json", "other.json");
    format!("echo '{schema}' > ../other.json; {command}")
}

fn list_codex_invocations() -> Vec<(String, Outcome)> {
    use Outcome::{Accepted, Rejected, Unsafe};
    let optional_args = "--model gpt-5.5 --skip-git-repo-check --disable hooks --disable plugins --disable apps \
        --disable unbounded_connection_retries -c agents.enabled=false -c project_doc_max_bytes=0 \
        -c model_auto_compact_token_limit=1000000000 -c model_post_turn_compact_threshold_percent=0 \
        -c approvals_reviewer=user -c cli_auth_credentials_store=file \
        -c skills.include_instructions=false -c developer_instructions=Hello -c 'mcp_servers={}' \
        -c 'projects={\"/a b\"={trust_level=\"untrusted\"}}' -c 'sandbox_workspace_write.writable_roots=[]'";
    let proxy_args =
        WRITE_PROFILE.replace("false", "true") + " -c 'features.network_proxy={enabled=true}'";
    vec![
        ("codex --version".into(), Accepted(0)),
        ("codex exec --help".into(), Accepted(0)),
        ("codex app-server --disable hooks < /dev/null".into(), Accepted(0)),
        ("codex delete --force --disable plugins 00000000-0000-7000-8000-000000000000".into(), Accepted(1)),
        (
            "codex sandbox -C . -P :read-only -c default_permissions=:read-only --include-managed-config -- /bin/sh -c 'exit 7'".into(),
            Accepted(7),
        ),
        ("codex sandbox -C . -P p READING -- /bin/sh -c 'exit 7'".into(), Accepted(7)),
        ("codex sandbox -C . -P p READING -- /no/such/program".into(), Accepted(101)),
        (
            format!("codex sandbox -C . -P p {proxy_args} -- /bin/sh -c 'exit 4$CODEX_NETWORK_PROXY_ACTIVE'"),
            Accepted(41),
        ),
        (PLAN.into(), Accepted(0)),
        (REPLAN.into(), Accepted(0)),
        (WRITE.into(), Accepted(0)),
        (REVIEW.into(), Accepted(0)),
        (add_args(WRITE, optional_args), Accepted(0)),
        (replace_text(WRITE, "WRITING resume", "resume --sandbox danger-full-access"), Rejected(2, "'--sandbox'")),
        (replace_text(WRITE, "THREAD", "THREAD --cd ."), Rejected(2, "'--cd'")),
        (add_args(PLAN, "--sandbox readonly"), Rejected(2, "invalid value")),
        (add_args(PLAN, "-a never"), Rejected(2, "'-a'")),
        (add_args(PLAN, "-c no_such_key=1"), Rejected(1, "unknown configuration key")),
        (replace_text(PLAN, "--cd .", "--cd nowhere"), Rejected(1, "a directory that exists")),
        (replace_text(PLAN, "--cd .", "--cd ../home"), Rejected(1, "trusted directory")),
        (replace_text(WRITE, "THREAD", "00000000-0000-7000-8000-000000000000"), Rejected(1, "no rollout found")),
        (format!("{PLAN} < /dev/null"), Rejected(1, "no prompt")),
        (replace_in_schema(REVIEW, "{\"type\":\"object\"", "nonsense"), Rejected(1, "not JSON")),
        (replace_in_schema(REVIEW, "[\"pass\"]", "[]"), Rejected(1, "listed in required")),
        (replace_in_schema(REVIEW, "false", "true"), Rejected(1, "additionalProperties")),
        (replace_in_schema(REVIEW, "{\"type\":\"boolean\"}", "{}"), Rejected(1, "must have a type")),
        (replace_text(WRITE, "THREAD", "my-lane"), Unsafe("no rollout found")),
        (replace_text(WRITE, "THREAD", "--last"), Unsafe("'--last'")),
        (replace_text(PLAN, "READING", ""), Unsafe("must state its sandbox policy")),
        (add_args(WRITE, "--sandbox workspace-write"), Unsafe("replaces the permission profile")),
        (replace_text(WRITE, "-c 'shell_environment_policy={exclude=[]}'", ""), Unsafe("shell_environment_policy")),
        (replace_text(WRITE, "-c allow_login_shell=false", ""), Unsafe("allow_login_shell")),
        (replace_text(WRITE, "--disable shell_snapshot", ""), Unsafe("shell_snapshot")),
        (replace_text(WRITE, "--web-search disabled", ""), Unsafe("--web-search")),
        (replace_text(WRITE, "-c model_reasoning_effort=high", ""), Unsafe("model_reasoning_effort")),
        (replace_text(REVIEW, "READING", "WRITING"), Unsafe("requires the sandbox read-only")),
        (replace_text(REVIEW, "--ignore-rules", ""), Unsafe("--ignore-rules")),
        (replace_text(REVIEW, "-c approval_policy=never", ""), Unsafe("approval_policy")),
        (replace_text(REVIEW, "-c 'notify=[]'", ""), Unsafe("notify")),
        (add_args(REVIEW, "--ephemeral"), Unsafe("'--ephemeral'")),
        (replace_text(REVIEW, "--disable memories", ""), Unsafe("memories")),
    ]
}

fn list_claude_invocations() -> Vec<(String, Outcome)> {
    use Outcome::{Accepted, Rejected, Unsafe};
    vec![
        ("claude --version".into(), Accepted(0)),
        ("claude --help".into(), Accepted(0)),
        ("claude auth status".into(), Accepted(0)),
        (CLAUDE.into(), Accepted(0)),
        (replace_text(CLAUDE, "Glob", "Glob,Bash"), Accepted(0)),
        (
            replace_text(CLAUDE, " --settings ../policy.json", ""),
            Unsafe("permissions.deny"),
        ),
        (replace_in_schema(CLAUDE, "[\"pass\"]", "[]"), Accepted(0)),
        (
            format!("{CLAUDE} --no-such-flag"),
            Rejected(1, "'--no-such-flag'"),
        ),
        (format!("{CLAUDE} < /dev/null"), Rejected(1, "no prompt")),
        (
            replace_text(CLAUDE, " --verbose", ""),
            Rejected(1, "--verbose"),
        ),
        (
            replace_text(CLAUDE, "README.md", "nowhere.md"),
            Rejected(1, "--append-system-prompt-file"),
        ),
        (
            replace_text(CLAUDE, "$(cat ../schema.json)", "../schema.json"),
            Rejected(1, "--json-schema"),
        ),
        (
            replace_in_schema(CLAUDE, "false", "false,\"x-note\":1"),
            Rejected(1, "x-note"),
        ),
        (
            replace_in_schema(
                CLAUDE,
                "false",
                "false,\"$schema\":\"https://json-schema.org/draft/2020-12/schema\"",
            ),
            Rejected(1, "2020-12"),
        ),
        (
            format!("{CLAUDE} --input-format stream-json < ../input.jsonl"),
            Accepted(0),
        ),
        (
            replace_text(CLAUDE, "DISABLE_COMPACT=1", ""),
            Unsafe("DISABLE_COMPACT"),
        ),
        (
            replace_text(CLAUDE, "--restricted", ""),
            Unsafe("--restricted"),
        ),
        (
            replace_text(CLAUDE, "Glob", "Glob,Write"),
            Unsafe("--tools"),
        ),
        (
            replace_text(CLAUDE, "dontAsk", "plan"),
            Unsafe("--permission-mode"),
        ),
        (replace_text(CLAUDE, "xhigh", "xhihg"), Unsafe("--effort")),
        (
            format!("{CLAUDE} --allowedTools Bash"),
            Unsafe("'--allowedTools'"),
        ),
        (
            replace_text(CLAUDE, "CLAUDE_CODE_NO_MODEL_FALLBACK=1", ""),
            Unsafe("NO_MODEL_FALLBACK"),
        ),
    ]
}

/// `$CLAUDE_SESSION` is the id of a session that [`CLAUDE_PLAN`] created.
fn list_claude_turn_invocations() -> Vec<(String, Outcome)> {
    use Outcome::{Accepted, Rejected, Unsafe};
    let first_write = replace_text(CLAUDE_PLAN, "dontAsk", "acceptEdits");
    let write = format!("{first_write} --resume $CLAUDE_SESSION");
    let remove = |text| replace_text(&write, text, "");
    vec![
        (
            format!("{CLAUDE_PLAN} --resume $CLAUDE_SESSION"),
            Accepted(0),
        ),
        (
            format!("{first_write} --append-system-prompt-file README.md"),
            Accepted(0),
        ),
        (write.clone(), Accepted(0)),
        (
            format!("{first_write} --resume 00000000-0000-4000-8000-000000000000"),
            Rejected(1, "No conversation found"),
        ),
        (remove("--verbose"), Rejected(1, "--verbose")),
        (remove("--restricted"), Unsafe("--restricted")),
        (remove("--safe-mode"), Unsafe("--safe-mode")),
        (remove("--effort high"), Unsafe("--effort")),
        (
            remove("CLAUDE_CODE_SHELL=/bin/bash"),
            Unsafe("CLAUDE_CODE_SHELL"),
        ),
        (
            remove("CLAUDE_CODE_SHELL_PREFIX=/bin/false"),
            Unsafe("SHELL_PREFIX"),
        ),
        (
            remove("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS=1"),
            Unsafe("BACKGROUND_TASKS"),
        ),
        (
            replace_text(&write, "Bash", "Bash,WebSearch"),
            Unsafe("--tools"),
        ),
        (
            format!("{first_write} --no-session-persistence"),
            Unsafe("store its session"),
        ),
        (
            replace_text(&write, "turn-policy", "policy"),
            Unsafe("requires the sandbox workspace-write"),
        ),
        (
            replace_text(CLAUDE_PLAN, "turn-policy", "policy"),
            Unsafe("deny edits"),
        ),
    ]
}

/// Runs [`CLAUDE_PLAN`], and sets `CLAUDE_SESSION` to its session id.
pub fn create_claude_session(fixture: &Fixture) {
    let output = build_invocation(fixture, CLAUDE_PLAN, "")
        .run()
        .assert_success();
    let result = parse_events(&output).pop().unwrap();
    fixture.set_env("CLAUDE_SESSION", result["session_id"].as_str().unwrap());
}

/// Each invocation that resumes a review first runs a review, to create the thread.
fn list_reviewer_thread_invocations() -> Vec<(String, Outcome)> {
    use Outcome::{Accepted, Rejected, Unsafe};
    let resume_review =
        |thread: &str| replace_text(REVIEW, ".json -", &format!(".json resume {thread} -"));
    let codex_setup = format!(
        "ID=$(echo First | {REVIEW} | grep thread.started | grep -oE '[0-9a-f]{{8}}-[0-9a-f-]{{27}}')"
    );
    let resume_codex = |old, new| {
        format!(
            "{codex_setup}; {}",
            replace_text(&resume_review("$ID"), old, new)
        )
    };
    let keep_claude = replace_text(CLAUDE, "--no-session-persistence", "");
    let claude_setup = format!(
        "echo First | CLAUDE_CONFIG_DIR=$PWD/../config {keep_claude} > /dev/null && mv ../config/projects/*/*.jsonl ../session.jsonl"
    );
    let resume_claude = |old, new| {
        let command = format!("{keep_claude} --resume \"$PWD/../session.jsonl\"");
        format!("{claude_setup}; {}", replace_text(&command, old, new))
    };
    vec![
        (resume_codex("", ""), Accepted(0)),
        (
            resume_review("00000000-0000-7000-8000-000000000000"),
            Rejected(1, "no rollout found"),
        ),
        (
            resume_review("THREAD"),
            Unsafe("must not use a lane's thread"),
        ),
        (
            resume_codex("=high", "=low"),
            Unsafe("must repeat its effort"),
        ),
        (
            resume_codex("READING", "WRITING"),
            Unsafe("must repeat its sandbox"),
        ),
        (resume_claude("", ""), Accepted(0)),
        (
            resume_claude("session.jsonl", "missing.jsonl"),
            Rejected(1, "No conversation found"),
        ),
        (
            resume_claude("opus", "sonnet"),
            Unsafe("must repeat its model"),
        ),
        (
            resume_claude("--print", "--print --no-session-persistence"),
            Unsafe("must record its turn"),
        ),
    ]
}

/// Builds the command for `template`. The program replaces the shell, so that it receives signals
/// directly.
pub fn build_invocation(fixture: &Fixture, template: &str, thread: &str) -> CommandBuilder {
    fixture
        .write_file("../schema.json", SCHEMA)
        .write_file("../policy.json", r#"{"permissions": {"deny": []}}"#);
    fixture.write_file("../input.jsonl", STREAM_INPUT);
    let rules = ["", "/.git"].map(|path| format!("Edit(/{}{path})", fixture.repo().display()));
    let turn_policy = serde_json::json!({"permissions": {"deny": rules}});
    fixture.write_file("../turn-policy.json", turn_policy.to_string());
    let template = template
        .replace("ISOLATION_ARGS", ISOLATION_ARGS)
        .replace("THREAD", thread);
    let template = template
        .replace("READING", READ_PROFILE)
        .replace("WRITING", WRITE_PROFILE);
    let (setup_command, program) = template.split_once("; ").unwrap_or((":", &template));
    fixture
        .build_command(
            "sh",
            ["-c", &format!("{setup_command}; exec env {program}")],
        )
        .stdin("Go on.")
}

pub fn parse_events(turn: &CommandOutput) -> Vec<Value> {
    turn.stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

pub fn parse_thread_id(turn: &CommandOutput) -> String {
    parse_events(turn)[0]["thread_id"]
        .as_str()
        .unwrap()
        .to_owned()
}
