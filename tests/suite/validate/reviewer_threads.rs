//! How a reviewer's thread is stored, resumed and lost, on both providers.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::build_review;
use crate::fixture::{CommandOutput, Expectation, Fault, Fixture};

const PROVIDERS: [&str; 2] = ["codex", "claude"];
const OTHER_THREAD: &str = "00000000-0000-7000-8000-000000000000";

fn build_answer() -> Expectation {
    Expectation::answer(build_review(&["a.txt"], &[]))
}

/// Changes one line of a long file, and validates it.
fn validate_edit(fixture: &Fixture, provider: &str, expectation: Expectation) -> CommandOutput {
    let call_count = fixture.list_calls().len();
    let text = format!("{}version {call_count}\n", "unchanged line\n".repeat(200));
    fixture
        .write_file("a.txt", text)
        .expect_call(provider, expectation)
        .run_twogate(["validate", "--provider", provider])
}

fn create_fixture_with_thread(provider: &str) -> Fixture {
    let fixture = Fixture::new();
    validate_edit(&fixture, provider, build_answer().on_new_thread()).assert_success();
    fixture
}

/// Lists the session files in both providers' histories.
pub fn list_history_files(fixture: &Fixture) -> Vec<PathBuf> {
    let directories = [".codex/sessions", ".claude/projects"].map(|path| fixture.home().join(path));
    directories
        .iter()
        .flat_map(|path| list_files(path))
        .collect()
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(directory).into_iter().flatten();
    entries
        .map(walkdir::DirEntry::into_path)
        .filter(|path| path.is_file())
        .collect()
}

#[test]
fn thread_is_resumed_and_stays_out_of_provider_history() {
    for provider in PROVIDERS {
        let fixture = create_fixture_with_thread(provider);
        let first_call = fixture.get_last_call();
        for personal_instructions in ["", "Be brief.", ""] {
            fixture.write_file("../home/.codex/AGENTS.md", personal_instructions);
            let expectation = build_answer().on_resumed_thread().on_thread_of(&first_call);
            validate_edit(&fixture, provider, expectation).assert_success();
            assert_eq!(list_history_files(&fixture), [] as [PathBuf; 0]);
            assert_eq!(fixture.list_temp_files(), [] as [PathBuf; 0]);
        }
    }
}

#[test]
fn truncated_session_is_not_resumed() {
    for provider in PROVIDERS {
        let fixture = create_fixture_with_thread(provider);
        let [path] = list_files(&fixture.path(".git/twogate/reviewers"))
            .try_into()
            .unwrap();
        let content = std::fs::read(&path).unwrap();
        fixture.write_file(path, &content[..content.len() - 40]);
        validate_edit(&fixture, provider, build_answer().on_new_thread()).assert_success();
    }
}

#[test]
fn thread_that_provider_cannot_load_starts_new_review() {
    for provider in PROVIDERS {
        let fixture = create_fixture_with_thread(provider);
        let lost = build_answer().fail_with(Fault::ThreadLost);
        fixture.expect_call(provider, lost.on_resumed_thread());
        validate_edit(&fixture, provider, build_answer().on_new_thread()).assert_success();
        assert_eq!(list_history_files(&fixture), [] as [PathBuf; 0]);
    }
}

#[test]
fn thread_survives_rate_limit_and_not_rejected_request() {
    for provider in PROVIDERS {
        let fixture = create_fixture_with_thread(provider);
        for fault in [Fault::UsageLimit, Fault::Api(400, "invalid history".into())] {
            let expectation = build_answer().fail_with(fault).on_resumed_thread();
            validate_edit(&fixture, provider, expectation).assert_exit_code(4);
        }
        validate_edit(&fixture, provider, build_answer().on_new_thread()).assert_success();
    }
}

#[test]
fn answer_from_another_thread_is_failure_and_deletes_no_other_thread() {
    for provider in PROVIDERS {
        let fixture = create_fixture_with_thread(provider);
        let other_sessions = [
            format!(
                "../home/.codex/sessions/2030/01/01/rollout-2030-01-01T00-00-00-{OTHER_THREAD}.jsonl"
            ),
            format!("../home/.claude/projects/other/{OTHER_THREAD}.jsonl"),
        ];
        for path in &other_sessions {
            fixture.write_file(path, "");
        }
        let expectation = build_answer().emit_start_as(OTHER_THREAD);
        let output = validate_edit(&fixture, provider, expectation).assert_exit_code(4);
        assert!(output.to_string().contains("asked to resume"), "{output}");
        assert_eq!(list_history_files(&fixture).len(), other_sessions.len());
        assert!(other_sessions.iter().all(|path| fixture.path_exists(path)));
    }
}

#[test]
fn thread_is_dropped_if_claude_does_not_record_resumed_turn() {
    let fixture = create_fixture_with_thread("claude");
    fixture.set_env("CLAUDE_CODE_SKIP_PROMPT_HISTORY", "1");
    validate_edit(&fixture, "claude", build_answer().on_resumed_thread()).assert_success();
    validate_edit(&fixture, "claude", build_answer().on_new_thread()).assert_success();
}

#[test]
fn session_that_contains_secret_is_not_stored() {
    let fixture = Fixture::new();
    let secret = "f9Qz81LmXw4TtY27";
    fixture
        .set_env("DEPLOY_TOKEN", secret)
        .write_file("../output.jsonl", format!("{{\"output\":\"{secret}\"}}\n"));
    let expectation = build_answer().run_shell(
        r#"for file in ~/.codex/sessions/*/*/*/*; do cat ../output.jsonl >> "$file"; done"#,
    );
    validate_edit(&fixture, "codex", expectation).assert_success();
    fixture
        .run_shell(&format!("grep -r {secret} .git"))
        .assert_exit_code(1);
    validate_edit(&fixture, "codex", build_answer().on_new_thread()).assert_success();
}

#[test]
fn model_change_in_provider_configuration_invalidates_response_and_thread() {
    let claude_settings = r#"{"modelOverrides": {"claude-opus-5-6": "other"}}"#;
    for (provider, path, text) in [
        ("codex", "../home/.codex/config.toml", "model = 'other'"),
        ("claude", "../home/.claude/settings.json", claude_settings),
    ] {
        let fixture = create_fixture_with_thread(provider);
        let args = ["validate", "--provider", provider];
        fixture.run_twogate(args).assert_success();
        fixture
            .write_file(path, text)
            .expect_call(provider, build_answer().on_new_thread())
            .run_twogate(args)
            .assert_success();
    }
}
