//! The locations of findings, and the output formats.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use super::create_fixture_with_checks;
use crate::fixture::{Expectation, Fixture};

/// Syntax of Markdown, HTML, workflow commands and SARIF messages, with `MARK` in each construct.
const MARKUP: &str = "100% MARK\n::error::MARK\r##[error]MARK\n```\n# MARK @MARK <img src=MARK>\n\
                      [MARK](https://example.com) {0}";

fn build_finding(file: &str, line: u64, severity: &str, summary: &str) -> Value {
    json!({"file": file, "line": line, "severity": severity, "summary": summary})
}

fn build_review(findings: &[Value], detail: &str) -> Expectation {
    let paths = ["README.md", "a.txt", "b, c.txt"];
    let review =
        json!({"pass": true, "findings": findings, "detail": detail, "reviewed_paths": paths});
    Expectation::answer(review).always()
}

/// The change adds `a.txt` and `b, c.txt`, and deletes `README.md`.
fn create_fixture(check: &str) -> Fixture {
    let fixture = create_fixture_with_checks(&[("unit", check)]);
    fixture
        .write_file("b, c.txt", "one\ntwo")
        .remove_path("README.md");
    fixture
}

fn render_markup(format: &str) -> String {
    let fixture = create_fixture("echo ::error::MARK @MARK $HOME/file; false");
    let findings = [
        build_finding("b, c.txt", 2, "CONFIRMED P1 security", MARKUP),
        build_finding(MARKUP, 1, "PLAUSIBLE P3 style", "Unlocated."),
    ];
    fixture.expect_codex(build_review(
        &findings,
        &format!("{}/file {MARKUP}", fixture.home().display()),
    ));
    let output = fixture.run_twogate(["validate", "--provider", "codex", "--format", format]);
    let stdout = output.assert_exit_code(1).stdout;
    // Only the formats that are published hide the home directory.
    assert!(
        format == "text" || (stdout.contains("~/file") && !stdout.contains("home/file")),
        "{stdout}"
    );
    stdout
}

#[test]
fn location_is_normalized_and_checked_against_reviewed_tree() {
    let fixture = create_fixture("true");
    let absolute_path = fixture.repo().join("a.txt").display().to_string();
    let cases = [
        ("a.txt", 1, "a.txt", true),
        ("a.txt", 0, "a.txt", true),
        ("a.txt", 2, "a.txt", false),
        ("./a.txt", 1, "a.txt", true),
        ("b/a.txt", 1, "a.txt", true),
        (&absolute_path, 1, "a.txt", true),
        ("b, c.txt", 2, "b, c.txt", true),
        ("twogate.toml", 1, "twogate.toml", true),
        ("README.md", 0, "README.md", true),
        ("missing.txt", 0, "missing.txt", false),
        ("../../a.txt", 1, "../../a.txt", false),
        ("", 0, "", false),
    ];
    let findings =
        cases.map(|(file, line, ..)| build_finding(file, line, "CONFIRMED P1 safety", "Wrong."));
    fixture.expect_codex(build_review(&findings, ""));
    let output = fixture.run_twogate("validate --format json --provider codex --skip unit");
    let report = output.assert_exit_code(1).parse_json();
    for (index, (_, _, file, exists)) in cases.into_iter().enumerate() {
        let finding = &report["stages"][0]["findings"][index];
        let actual = json!([
            finding["file"],
            finding["location_exists"],
            finding["blocking"]
        ]);
        assert_eq!(actual, json!([file, exists, true]), "case {index}");
    }
}

#[test]
fn text_groups_findings_by_location_and_shows_usage() {
    let fixture = create_fixture("true");
    let codex_findings = [
        build_finding("a.txt", 9, "PLAUSIBLE P3 style", "Codex's nit."),
        build_finding("b, c.txt", 2, "CONFIRMED P1 safety", "Codex's defect."),
    ];
    fixture.expect_codex(build_review(&codex_findings, "Read it.").with_usage(12_000, 3000, 450));
    let finding = build_finding("./b, c.txt", 2, "PLAUSIBLE P1 safety", "Claude's doubt.");
    fixture.expect_claude(build_review(&[finding], "Read it too.").with_usage(900, 0, 70));
    snap!(
        fixture
            .run_twogate("validate --skip unit")
            .assert_exit_code(1)
            .stdout
    );
}

#[test]
fn markdown_has_untrusted_text_only_in_code() {
    let document = render_markup("markdown");
    let mut is_in_code_block = false;
    let mut code = String::new();
    for event in Parser::new(&document) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_code_block = true,
            Event::End(TagEnd::CodeBlock) => is_in_code_block = false,
            Event::Code(text) => code.push_str(&text),
            Event::Text(text) if is_in_code_block => code.push_str(&text),
            other => assert!(!format!("{other:?}").contains("MARK"), "{other:?}"),
        }
    }
    assert_eq!(code.matches("@MARK").count(), 4);
    snap!(document);
}

#[test]
fn github_has_one_escaped_command_for_each_finding_and_failed_stage() {
    let document = render_markup("github");
    let commands: Vec<_> = document
        .split_terminator(['\n', '\r'])
        .map(|line| line.split("::").nth(1).unwrap())
        .collect();
    let expected = [
        "error file=b%2C c.txt,line=2,title=codex%3A CONFIRMED P1 security",
        "warning title=codex%3A PLAUSIBLE P3 style",
        "error title=codex failed",
        "error title=unit failed",
        "notice title=twogate",
    ];
    assert_eq!(commands, expected);
    assert!(document.contains("::100%25 MARK%0A::error::MARK"));
}

#[test]
fn text_has_no_line_that_is_a_workflow_command() {
    let document = render_markup("text");
    assert!(document.contains("\\::error::MARK"), "{document}");
    let is_command = |line: &str| line.trim_start().starts_with("::") || line.contains("##[");
    assert!(!document.lines().any(is_command), "{document}");
}

#[test]
fn sarif_encodes_paths_and_escapes_links_and_placeholders() {
    let log: Value = serde_json::from_str(&render_markup("sarif")).unwrap();
    let run = &log["runs"][0];
    let [located, unlocated] = [0, 1].map(|index| &run["results"][index]);
    assert_eq!(
        located["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "b%2C%20c.txt"}, "region": {"startLine": 2}})
    );
    assert_eq!(
        [&located["ruleId"], &located["level"]],
        ["security", "error"]
    );
    let text = located["message"]["text"].as_str().unwrap();
    assert!(
        text.ends_with(r"\[MARK\](https://example.com) {{0}}"),
        "{text}"
    );
    assert_eq!(unlocated["properties"]["locationExists"], false);
    let notifications = &run["invocations"][0]["toolExecutionNotifications"];
    assert_eq!(notifications.as_array().unwrap().len(), 2);
}
