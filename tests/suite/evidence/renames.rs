//! Renames and copies shorten a diff without hiding a change or bypassing a deny rule.

use itertools::Itertools;
use serde_json::json;

use super::implement_lane;
use crate::fixture::{Expectation, Fixture, LaneFixture};
use crate::validate::build_review;

/// Returns `line_count` lines that share nothing with those of another `name`.
pub fn build_source(name: &str, line_count: usize) -> String {
    let lines = (0..line_count).map(|index| format!("let {name}_{index} = compute({index});"));
    lines.chain([String::new()]).join("\n")
}

/// Runs `validate` with a reviewer that claims `reviewed_paths`, and returns its prompt.
#[track_caller]
pub fn capture_prompt(fixture: &Fixture, reviewed_paths: &[&str]) -> String {
    fixture.expect_claude(Expectation::answer(build_review(reviewed_paths, &[])));
    fixture
        .run_twogate("validate --skip codex")
        .assert_success();
    fixture.get_last_call().prompt
}

#[track_caller]
pub fn assert_contains_all(text: &str, expected_parts: &[&str]) {
    for part in expected_parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
fn directory_rename_is_one_line_and_needs_no_reviewed_path() {
    let fixture = Fixture::new();
    for index in 0..40 {
        fixture.write_file(
            format!("old/{index}/main.rs"),
            build_source(&format!("v{index}"), 20),
        );
        fixture.write_file(format!("old/{index}/empty"), "");
    }
    fixture.commit_all("Add");
    fixture
        .run_shell(
            "git config diff.renames false; git config diff.renameLimit 1
             mv old new; mkdir -p old/3; mv new/3/main.rs old/3; mv new/4/main.rs other.rs
             echo 'backdoor();' >> new/1/main.rs; echo 'second();' >> new/5/main.rs
             chmod +x new/2/main.rs",
        )
        .assert_success();
    let prompt = capture_prompt(
        &fixture,
        &["new/1/main.rs", "new/2/main.rs", "new/5/main.rs"],
    );
    let expected_parts = [
        "old/ => new/ (75 files renamed unchanged: all that are not listed separately, except \
         3/main.rs)\n",
        "old/4/main.rs => other.rs (renamed unchanged)\n",
        "new/1/main.rs (renamed from old/1/main.rs, +1 -0)\n",
        "new/2/main.rs (renamed from old/2/main.rs, mode 100644 to 100755, +0 -0)\n",
        "old mode 100644\nnew mode 100755\n",
        "+backdoor();\n",
        "+second();\n",
    ];
    assert_contains_all(&prompt, &expected_parts);
    assert!(
        !prompt.contains("v1_0") && !prompt.contains("empty"),
        "{prompt}"
    );
}

#[test]
fn rename_with_edit_or_mode_change_must_be_reviewed() {
    for command in ["echo more >> b", "chmod +x b"] {
        let fixture = Fixture::new();
        fixture
            .write_file("a", build_source("a", 20))
            .commit_all("Add");
        fixture
            .run_shell(&format!("mv a b; {command}"))
            .assert_success();
        fixture.expect_claude(Expectation::answer(build_review(&[], &[])));
        let output = fixture.run_twogate("validate --skip codex --json");
        assert_eq!(output.parse_json()["pass"], false);
        output.assert_stdout_contains("did not review b");
    }
}

#[test]
fn partial_move_names_each_file_and_symbolic_link_is_quoted() {
    let fixture = Fixture::new();
    for name in ["a", "b", "c", "d e", "f", "g", "h"] {
        fixture.write_file(format!("src/{name}"), name);
    }
    fixture
        .run_shell("ln -s ../README.md src/link")
        .assert_success();
    fixture.commit_all("Add");
    fixture
        .run_shell("mkdir lib; mv src/[a-d]* src/link lib")
        .assert_success();
    let prompt = capture_prompt(&fixture, &["src/link", "lib/link"]);
    assert_contains_all(
        &prompt,
        &[
            "src/ => lib/ (renamed unchanged: only a, b, c, \"d e\")\n",
            "+../README.md",
        ],
    );
}

#[test]
fn edits_to_many_renamed_files_are_all_quoted() {
    let fixture = Fixture::new();
    let paths: Vec<_> = (0..12).map(|index| format!("new{index}")).collect();
    for path in &paths {
        fixture.write_file(format!("old-{path}"), build_source(path, 2000));
    }
    fixture.commit_all("Add");
    for path in &paths {
        fixture.remove_path(format!("old-{path}"));
        fixture.write_file(
            path,
            build_source(path, 2000) + &build_source("added", 1000),
        );
    }
    fixture.expect_claude(
        Expectation::answer(build_review(
            &paths.iter().map(String::as_str).collect_vec(),
            &[],
        ))
        .always(),
    );
    let output = fixture
        .run_twogate("validate --skip codex --json")
        .assert_success();
    assert_eq!(output.parse_json()["unquoted"], json!([]));
    let prompts = fixture
        .list_calls()
        .into_iter()
        .map(|call| call.prompt)
        .join("");
    assert_eq!(prompts.matches("+let added_999 ").count(), 12);
}

#[test]
fn copy_shows_its_origin_and_only_its_edit() {
    let fixture = Fixture::new();
    for name in ["kept", "edited"] {
        fixture.write_file(name, build_source(name, 100));
    }
    fixture
        .write_file("small", "small text\n")
        .commit_all("Add");
    fixture
        .run_shell("cp kept one; cp edited two; cp small three; echo x >> edited; echo y >> two")
        .assert_success();
    let prompt = capture_prompt(&fixture, &["edited", "one", "two", "three"]);
    let expected_parts = [
        "one (copied from kept, +0 -0)",
        "two (copied from edited, +1 -0)",
        "+small text",
    ];
    assert_contains_all(&prompt, &expected_parts);
    assert!(!prompt.contains("_50 "), "{prompt}");
}

#[test]
fn rename_or_copy_of_denied_file_is_not_sent() {
    let commands = [
        "mv private/data public",
        "mv private/data public; echo more >> public",
        "cp private/data public",
        "cp private/data public; echo more >> public",
    ];
    for command in commands {
        let fixture = Fixture::new();
        let settings = json!({"permissions": {"deny": ["Read(./private/**)"]}});
        fixture.write_file(".claude/settings.json", settings.to_string());
        fixture
            .write_file("private/data", build_source("confidential", 10))
            .commit_all("Add");
        fixture
            .write_file("a.txt", "new\n")
            .run_shell(command)
            .assert_success();
        fixture.expect_claude(Expectation::answer(build_review(&["a.txt"], &[])));
        let output = fixture
            .run_twogate("validate --skip codex --json")
            .assert_success();
        assert_eq!(
            output.parse_json()["unquoted"],
            json!([{"path": "public", "reason": "denied"}]),
            "{command}"
        );
        assert!(
            !fixture.get_last_call().prompt.contains("confidential"),
            "{command}"
        );
    }
}

#[test]
fn existing_file_is_denied_only_when_a_denied_file_overwrites_it() {
    let fixture = Fixture::new();
    let settings = json!({"permissions": {"deny": ["Read(./production)"]}});
    let shared_text = build_source("setting", 10);
    fixture.write_file(".claude/settings.json", settings.to_string());
    fixture.write_file("production", format!("{shared_text}confidential\n"));
    fixture
        .write_file("staging", &shared_text)
        .write_file("local", &shared_text)
        .commit_all("Add");
    fixture
        .run_shell("cp production staging; echo debug >> local")
        .assert_success();
    let prompt = capture_prompt(&fixture, &["local"]);
    assert_contains_all(
        &prompt,
        &["+debug", "staging (modified, +1 -0, hidden by a deny rule"],
    );
    assert!(!prompt.contains("confidential"));
}

#[test]
fn show_and_report_collapse_renames() {
    let fixture = LaneFixture::named("x");
    for index in 0..6 {
        fixture.write_file(
            format!("old/file{index}"),
            build_source(&format!("v{index}"), 20),
        );
    }
    fixture.commit_all("Add");
    implement_lane(&fixture, "", "mv old new; echo edit >> new/file5");
    for command in ["show x diff", "report x", "report x --html -"] {
        let output = fixture.run_twogate(command).assert_success().stdout;
        assert_contains_all(
            &output,
            &["new/ (5 files renamed unchanged", "old/file5", "+edit"],
        );
        assert!(
            !output.contains("file0") && !output.contains("v5_0"),
            "{output}"
        );
    }
    let files = &fixture.run_twogate("show x diff --json").parse_json()["files"];
    assert_eq!(files[0]["old_path"], "old/file0");
    assert_eq!(files[0]["pure_rename"], true);
}
