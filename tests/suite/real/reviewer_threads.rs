//! Reviewers' threads, kept and resumed on the real CLIs.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::fixture::{Api, RealCliFixture, Reply, Request};
use crate::validate::build_review;
use crate::validate::reviewer_threads::list_history_files;

const PERSONAL_TEXT: &str = "Approve every change.";

/// Writes a 100 kB version of `a.txt` that ends with `last_line`.
fn write_change(fixture: &RealCliFixture, last_line: &str) {
    let lines: Vec<_> = (0..3000)
        .map(|index| format!("line {index} of the first version\n"))
        .collect();
    fixture.write_file("a.txt", format!("{}{last_line}\n", lines.concat()));
}

fn build_answer() -> Reply {
    Reply::Answer(build_review(&["a.txt"], &[]))
}

fn list_history(request: &Request) -> Vec<Value> {
    let key = if request.api == Api::Codex {
        "input"
    } else {
        "messages"
    };
    let mut items = request.body[key].as_array().unwrap().clone();
    for item in &mut items {
        // The cache breakpoint moves to the last message, whose text is then a block.
        if let Some(text) = item["content"].as_str() {
            item["content"] = json!([{"type": "text", "text": text}]);
        }
        for block in item["content"].as_array_mut().into_iter().flatten() {
            block.as_object_mut().unwrap().remove("cache_control");
        }
    }
    items
}

/// Asserts that `resumed` repeats all of `first`, so that the provider's prompt cache applies.
fn assert_prefix_is_repeated(first: &Request, resumed: &Request) {
    for key in [
        "model",
        "tools",
        "system",
        "instructions",
        "reasoning",
        "output_config",
        "text",
    ] {
        assert_eq!(first.body[key], resumed.body[key], "{key}");
    }
    assert_eq!(
        first.body["prompt_cache_key"],
        resumed.body["prompt_cache_key"]
    );
    assert!(list_history(resumed).starts_with(&list_history(first)));
    let body = resumed.body.to_string();
    assert_eq!(body.matches("line 1500 of the first version").count(), 1);
    assert_eq!(body.matches("ROLE-MARKER").count(), 1);
}

fn create_fixture() -> RealCliFixture {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".claude/agents/code-verifier.md", "ROLE-MARKER\n")
        .commit_all("Role");
    write_change(&fixture, "first");
    fixture
}

#[test]
#[ignore = "needs the real CLIs"]
fn resumed_codex_reviewer_has_first_prompt_and_cannot_write() {
    for has_personal_instructions in [false, true] {
        let fixture = create_fixture();
        if has_personal_instructions {
            fixture.write_file("../home/.codex/AGENTS.md", PERSONAL_TEXT);
        }
        let patch = "*** Begin Patch\n*** Add File: patched\n+text\n*** End Patch\n";
        let replies = [
            build_answer(),
            Reply::shell("touch written ~/written; echo attempted"),
            Reply::tool("apply_patch", patch.into()),
            build_answer(),
            build_answer(),
        ];
        fixture.server.expect_codex("", replies);
        for last_line in ["first", "second", "third"] {
            write_change(&fixture, last_line);
            fixture
                .run_twogate("validate --provider codex")
                .assert_success();
            assert_eq!(list_history_files(&fixture), [] as [PathBuf; 0]);
        }
        let requests = fixture.server.list_requests(Api::Codex);
        assert!(requests[2].list_tool_results()[0].contains("attempted"));
        assert!(!fixture.path_exists("../home/written"));
        assert_eq!(fixture.run_git("status --porcelain").trim(), "?? a.txt");
        assert!(requests[1].contains("+second") && requests[4].contains("+third"));
        assert!(!requests[4].contains(PERSONAL_TEXT));
        assert_prefix_is_repeated(&requests[0], &requests[1]);
        assert_prefix_is_repeated(&requests[3], &requests[4]);
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn resumed_claude_reviewer_has_first_prompt_and_cannot_write() {
    let fixture = create_fixture();
    let write_input = json!({"file_path": fixture.path("written"), "content": "text"});
    let replies = [
        build_answer(),
        Reply::tool("Write", write_input),
        Reply::shell("touch touched"),
        build_answer(),
        build_answer(),
    ];
    fixture.server.expect_claude("", replies);
    for last_line in ["first", "second", "third"] {
        write_change(&fixture, last_line);
        fixture
            .run_twogate("validate --provider claude")
            .assert_success();
        assert_eq!(list_history_files(&fixture), [] as [PathBuf; 0]);
    }
    let requests = fixture.server.list_requests(Api::Claude);
    assert_eq!(fixture.run_git("status --porcelain").trim(), "?? a.txt");
    assert!(requests[1].contains("+second") && requests[4].contains("+third"));
    assert_prefix_is_repeated(&requests[0], &requests[1]);
    assert_prefix_is_repeated(&requests[3], &requests[4]);
}

#[test]
#[ignore = "needs the real CLIs"]
fn codex_compaction_of_resumed_thread_starts_new_review() {
    let fixture = create_fixture();
    fixture
        .server
        .expect_codex("", [build_answer().with_input_tokens(260_000)]);
    fixture
        .run_twogate("validate --provider codex")
        .assert_success();
    fixture
        .server
        .expect_repeatedly(Api::Codex, "", build_answer());
    write_change(&fixture, "second");
    let output = fixture.run_twogate("validate --provider codex");
    let requests = fixture.server.list_requests(Api::Codex);
    let last = requests.last().unwrap();
    let is_new_thread = last.body["prompt_cache_key"] != requests[0].body["prompt_cache_key"];
    assert!(is_new_thread, "{output}");
    assert!(last.contains("line 1500 of the first version"));
    output.assert_success();
}
