//! Reviewers and writers get the base's instructions for the changed paths.

use super::renames::assert_contains_all;
use crate::fixture::{Expectation, Fixture, LaneFixture};
use crate::validate::build_review;

/// Runs `validate`, and returns the reviewer's system prompt and the warnings.
#[track_caller]
fn capture_instructions(fixture: &Fixture, paths: &[&str]) -> (String, String) {
    fixture.expect_claude(Expectation::answer(build_review(paths, &[])));
    let output = fixture
        .run_twogate("validate --skip codex --json")
        .assert_success();
    let warnings = output.parse_json()["warnings"].to_string();
    (fixture.get_last_call().instructions.unwrap(), warnings)
}

fn commit_files(fixture: &Fixture, files: &[(&str, &str)]) {
    for (path, text) in files {
        fixture.write_file(path, text);
    }
    fixture.commit_all("Add instructions");
}

#[test]
fn reviewer_gets_each_applicable_instruction_once() {
    let fixture = Fixture::new();
    fixture.write_file(fixture.home().join("memory.md"), "EXCLUDED");
    fixture.run_shell("mkdir -p api/v1 .claude/rules; ln -s AGENTS.md api/CLAUDE.md; ln -s ../../shared .claude/rules/shared").assert_success();
    let root_text = "ROOT-1. See @docs/style.md, `@docs/code.md`, @~/memory.md @../home/memory.md \
        @CLAUDE.local.md @.env @someone\n\n```\n@docs/code.md\n```\n";
    commit_files(
        &fixture,
        &[
            ("CLAUDE.md", root_text),
            ("CLAUDE.local.md", "EXCLUDED"),
            (".env", "EXCLUDED"),
            ("REVIEW.md", "REVIEW-2"),
            ("docs/style.md", "IMPORT-3 @more_rules.md @../CLAUDE.md"),
            ("docs/more_rules.md", "IMPORT-4 @style.md"),
            ("docs/code.md", "EXCLUDED"),
            ("api/AGENTS.md", "NESTED-5"),
            ("api/v1/CLAUDE.md", "\u{feff}NESTED-6\r\n"),
            ("web/AGENTS.md", "EXCLUDED"),
            ("web/.claude/rules/all.md", "EXCLUDED"),
            (".claude/rules/all.md", "RULE-7"),
            (
                ".claude/rules/a/list.md",
                "---\r\npaths:\r\n  - \"api/**/*.{rs,ts}\"\r\n---\r\nRULE-8",
            ),
            (
                ".claude/rules/line.md",
                "---\npaths: web/**, api/v1\n---\nRULE-9",
            ),
            (
                ".claude/rules/web.md",
                "---\npaths: [\"web/**\", \"*.css\"]\n---\nEXCLUDED",
            ),
            (
                "api/.claude/rules/v1.md",
                "---\npaths: v1/*.rs\n---\nRULE-10",
            ),
            ("shared/linked.md", "RULE-11"),
        ],
    );
    fixture.write_file("api/v1/main.rs", "new\n");
    let (instructions, warnings) = capture_instructions(&fixture, &["api/v1/main.rs"]);
    for marker in
        "ROOT-1 REVIEW-2 IMPORT-3 IMPORT-4 NESTED-5 NESTED-6 RULE-7 RULE-8 RULE-9 RULE-10 RULE-11"
            .split(' ')
    {
        assert_eq!(
            instructions.matches(marker).count(),
            1,
            "{marker} in {instructions}"
        );
    }
    assert!(!instructions.contains("EXCLUDED"), "{instructions}");
    assert_eq!(warnings, "[]");
}

#[test]
fn instruction_that_is_not_loaded_causes_a_warning() {
    let fixture = Fixture::new();
    fixture.write_file("logo.png", b"\x89PNG\0\xff");
    commit_files(
        &fixture,
        &[
            (
                ".claude/settings.json",
                r#"{"permissions": {"deny": ["Read(./private.md)"]}}"#,
            ),
            (".gitignore", "ignored.md\n"),
            (".claude/rules/ignored.md", "EXCLUDED"),
            ("CLAUDE.md", "@private.md @logo.png @long.md @last.md"),
            ("private.md", "EXCLUDED"),
            ("long.md", &"Be brief. ".repeat(7000)),
            ("last.md", "EXCLUDED"),
            ("api/AGENTS.md", "ORIGINAL"),
        ],
    );
    fixture
        .write_file("api/AGENTS.md", "EXCLUDED")
        .write_file("api/CLAUDE.md", "EXCLUDED");
    let (instructions, warnings) =
        capture_instructions(&fixture, &["api/AGENTS.md", "api/CLAUDE.md"]);
    assert!(instructions.contains("ORIGINAL") && !instructions.contains("EXCLUDED"));
    assert!(instructions.len() < 70_000);
    assert_contains_all(
        &warnings,
        &[
            "the working copy of api/AGENTS.md differs",
            "api/CLAUDE.md was not loaded, because the base does not have it",
            ".claude/rules/ignored.md was not loaded, because git ignores it",
            "private.md was not loaded, because a deny rule",
            "logo.png was not loaded, because it is not text",
            "long.md was truncated",
            "last.md was not loaded, because the instructions total over 64 KiB",
        ],
    );
}

#[test]
fn lane_turns_and_gates_get_the_instructions_for_their_paths() {
    let fixture = LaneFixture::named("x");
    commit_files(
        &fixture,
        &[
            ("CLAUDE.md", "ROOT-RULE"),
            ("api/AGENTS.md", "API-RULE"),
            ("web/AGENTS.md", "WEB-RULE"),
            ("other/AGENTS.md", "OTHER-RULE"),
        ],
    );
    let list_rules = || {
        let call = fixture.get_last_call();
        let request = format!("{} {:?} {:?}", call.prompt, call.instructions, call.args);
        let mut rules = vec!["ROOT", "API", "WEB", "OTHER"];
        rules.retain(|name| request.contains(&format!("{name}-RULE")));
        rules
    };
    fixture.pass_plan_gate_in(".", "x", "-m Edit", "Add `api/new.rs`.");
    assert_eq!(list_rules(), ["ROOT"]);
    fixture.implement_lane(
        "x",
        Expectation::implement().write_file("web/new.rs", "new\n"),
    );
    assert_eq!(list_rules(), ["ROOT", "API"]);
    fixture.expect_claude(Expectation::revise(&["web/new.rs"], &["It is wrong."]));
    fixture.run_twogate("gate x").assert_exit_code(1);
    assert_eq!(list_rules(), ["ROOT", "WEB"]);
    fixture.expect_codex(Expectation::implement().write_file("web/new.rs", "fixed\n"));
    fixture.run_twogate("revise x").assert_success();
    assert_eq!(list_rules(), ["ROOT", "WEB"]);
}
