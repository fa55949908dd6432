//! Briefs and plans as user files: their encodings, and their exclusion from the diff.

use serde_json::json;

use super::{CHANGED_PATHS, LaneFixture, PLAN, build_write_turn};
use crate::fixture::Expectation;

/// Returns `text` in each encoding and line-ending style that editors write.
fn encode_variants(text: &str) -> Vec<Vec<u8>> {
    let windows_text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        windows_text
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        windows_text
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect(),
        text.trim_end().into(),
    ]
}

fn plan_and_approve_from_file(fixture: &LaneFixture, lane: &str, file: &str) {
    fixture
        .expect_codex(Expectation::plan(PLAN))
        .run_twogate(["plan", lane, file])
        .assert_success();
    fixture
        .run_twogate(["approve", lane, "plan"])
        .assert_success();
}

#[test]
fn brief_decodes_identically_in_every_encoding() {
    let fixture = LaneFixture::new();
    let brief = "# Café\n\nAdd a login.\n";
    fixture
        .expect_codex(Expectation::plan(PLAN))
        .build_twogate("wave auth -")
        .stdin(brief)
        .run()
        .assert_exit_code(3);
    let expected = fixture.get_last_call().prompt;
    for bytes in encode_variants(brief) {
        // The decoded brief equals the stored one, so `wave` calls no provider.
        fixture
            .write_file("../brief.md", bytes)
            .run_twogate("wave auth ../brief.md")
            .assert_exit_code(3);
        fixture
            .expect_codex(Expectation::plan(PLAN))
            .run_twogate("plan other ../brief.md")
            .assert_success();
        assert_eq!(fixture.get_last_call().prompt, expected);
    }
}

#[test]
fn edited_plan_decodes_identically_in_every_encoding() {
    let fixture = LaneFixture::new().with_planned_lane();
    let plan = "# Café\n\nAdd auth.rs.\n\nREADY: yes\n";
    for bytes in encode_variants(plan) {
        fixture.write_file(fixture.get_plan_path(), bytes);
        let display = fixture
            .run_twogate("show auth plan --full --json")
            .assert_success()
            .parse_json();
        assert_eq!(
            (
                display["text"].as_str().unwrap().trim_end(),
                &display["ready"]
            ),
            (plan.trim_end(), &json!(true))
        );
        fixture.run_twogate("approve auth plan").assert_success();
        fixture
            .expect_codex(build_write_turn().when_prompt_contains(&format!("=====\n{plan}=====")))
            .run_twogate("impl auth")
            .assert_success();
    }
}

#[test]
fn blank_plan_is_refused_in_every_encoding() {
    let fixture = LaneFixture::new().with_planned_lane();
    for bytes in encode_variants(" \n") {
        fixture.write_file(fixture.get_plan_path(), bytes);
        fixture.assert_refused("show auth plan", "missing or empty");
    }
}

#[test]
fn invalid_utf8_plan_is_reported_without_failing_status() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture.write_file(fixture.get_plan_path(), b"# Login\n\nCaf\xe9\n");
    fixture.assert_refused("show auth plan", "plan.md, line 3: not UTF-8");
    fixture.assert_refused("gate auth", "plan.md, line 3: not UTF-8");
    fixture.run_twogate("status").assert_success();
}

#[test]
fn revise_and_prompt_decode_utf16_input() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture.write_file("../note.md", &encode_variants("Café\nau lait\n")[3]);
    for command in [
        "revise auth - < ../note.md",
        "revise auth --file ../note.md",
        "prompt auth --file ../note.md",
    ] {
        fixture
            .expect_codex(Expectation::implement().when_prompt_contains(":\nCafé\nau lait\n"))
            .run_shell(&format!("twogate {command}"))
            .assert_success();
    }
}

#[test]
fn unreadable_brief_creates_no_lane() {
    let fixture = LaneFixture::new();
    fixture
        .write_file("../latin.md", b"Add a login.\nCaf\xe9\n")
        .write_file("../blank.md", "\u{feff}\r\n");
    fixture.assert_refused("plan auth ../latin.md", "latin.md, line 2: not UTF-8");
    fixture.assert_refused("plan auth ../blank.md", "the brief is empty");
    fixture.assert_refused("plan auth ..", "could not read");
    fixture
        .assert_refused("plan auth 'Add a login'", "could not read")
        .assert_stderr_contains("-m");
    assert!(!fixture.path_exists(".git/twogate"));
}

#[test]
fn untracked_brief_is_excluded_from_review_and_commit() {
    let fixture = LaneFixture::new();
    fixture
        .write_file("brief.md", "Add a login\n")
        .write_file("notes/idea.txt", "private\n");
    plan_and_approve_from_file(&fixture, "auth", "brief.md");
    fixture
        .expect_codex(build_write_turn())
        .run_twogate("impl auth")
        .assert_success();
    assert_eq!(
        fixture.get_diff()["outside"],
        json!(["brief.md", "notes/idea.txt"])
    );
    fixture
        .expect_claude(Expectation::approve(&CHANGED_PATHS))
        .run_twogate("gate auth")
        .assert_success();
    fixture.assert_prompt_excludes("private");
    fixture
        .write_file("brief.md", "Reworded\n")
        .run_twogate("release auth --commit")
        .assert_success();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
    assert_eq!(
        fixture.run_git("status --porcelain"),
        "?? brief.md\n?? notes/"
    );
}

#[test]
fn excluded_file_enters_diff_when_edited_by_turn_or_staged() {
    let fixture = LaneFixture::new();
    fixture
        .write_file("brief.md", "Add a login\n")
        .write_file("draft.rs", "\n");
    plan_and_approve_from_file(&fixture, "auth", "brief.md");
    fixture
        .expect_codex(build_write_turn().write_file("draft.rs", "fn draft() {}\n"))
        .run_twogate("impl auth")
        .assert_success();
    assert_eq!(
        fixture.list_diff_paths(),
        ["app.txt", "auth.rs", "draft.rs"]
    );
    fixture.run_twogate("approve auth review").assert_success();
    fixture.run_git("add -A");
    fixture.assert_refused("release auth", "changed after it was approved");
    fixture.run_git("restore --staged brief.md");
    fixture.run_twogate("release auth").assert_success();
}

#[test]
fn brief_and_note_files_do_not_enter_open_lane_diff() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture.write_file("next.md", "Add a logout\n");
    plan_and_approve_from_file(&fixture, "next", "next.md");
    fixture.assert_state("approved", 0);
    fixture
        .write_file("notes.md", "Hash it\n")
        .expect_codex(Expectation::implement())
        .run_twogate("revise auth --file notes.md")
        .assert_success();
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn generated_file_used_as_brief_stays_in_diff() {
    let fixture = LaneFixture::new().with_implemented_lane();
    plan_and_approve_from_file(&fixture, "next", "auth.rs");
    assert_eq!(fixture.list_diff_paths(), CHANGED_PATHS);
}

#[test]
fn turn_deleting_excluded_file_is_reported() {
    let fixture = LaneFixture::new();
    fixture.write_file("notes.txt", "mine\n");
    fixture.pass_plan_gate("auth");
    fixture
        .expect_codex(build_write_turn().delete_file("notes.txt"))
        .run_twogate("impl auth")
        .assert_success()
        .assert_stderr_contains("your uncommitted content")
        .assert_stderr_contains("notes.txt");
}
