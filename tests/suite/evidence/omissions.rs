//! Bulk is omitted from a diff by size, and every omission is named.

use serde_json::{Value, json};

use super::implement_lane;
use super::renames::{assert_contains_all, build_source, capture_prompt};
use crate::fixture::{Expectation, Fixture, LaneFixture};
use crate::isolation::secrets::build_github_token;

#[test]
fn large_deleted_file_is_listed_with_its_size_and_exported_redacted() {
    let fixture = LaneFixture::named("x");
    let token = build_github_token("old");
    let source = build_source("old", 2000);
    let content = format!("{source}key = {token}");
    fixture
        .write_file("large", &content)
        .write_file("small", "short\n")
        .commit_all("Add");
    implement_lane(&fixture, "", "rm large small");
    fixture.expect_claude(Expectation::approve(&["large", "small"]));
    fixture
        .run_twogate("gate x")
        .assert_success()
        .assert_stderr_contains("large (large deleted file)");
    let prompt = fixture.get_last_call().prompt;
    let (_, rest) = prompt.split_once("its old content is in ").unwrap();
    let export_path = rest.split_once(")\n").unwrap().0;
    let exported = fixture.read_file(export_path);
    assert!(exported.starts_with(&source) && !exported.contains(&token));

    let size = format!("{} bytes", content.len());
    let outputs = ["show x diff", "report x", "report x --html -"]
        .map(|command| fixture.run_twogate(command).assert_success().stdout);
    for output in outputs.iter().chain([&prompt]) {
        assert_contains_all(output, &[&size, "large deleted file", "-short"]);
        assert!(!output.contains("old_7"));
    }
    fixture
        .run_twogate("show x diff --full")
        .assert_stdout_contains("-let old_7 ");

    fixture.run_twogate("release x --commit").assert_success();
    let receipt = fixture.run_git("for-each-ref --format=%(raw) refs/twogate/receipts");
    let receipt: Value = serde_json::from_str(&receipt).unwrap();
    assert_eq!(
        receipt["unquoted"],
        json!([{"path": "large", "reason": "large_deletion"}])
    );
    fixture.run_twogate("prune").assert_success();
    assert!(!fixture.path_exists(export_path));
}

#[test]
fn one_long_line_of_lockfile_or_generated_file_is_omitted() {
    let fixture = Fixture::new();
    fixture
        .write_file(".gitattributes", "bundle.js linguist-generated\n")
        .commit_all("Add");
    for name in ["package-lock.json", "bundle.js", "source.js"] {
        fixture.write_file(name, format!("{name}; ").repeat(3000));
    }
    fixture.run_shell("chmod +x bundle.js").assert_success();
    let prompt = capture_prompt(&fixture, &["package-lock.json", "bundle.js", "source.js"]);
    let expected_parts = [
        "bundle.js (added, mode 100755, +1 -0, generated; NOT in",
        "package-lock.json (added, +1 -0, lockfile; NOT in",
        "+source.js; source.js; ",
    ];
    assert_contains_all(&prompt, &expected_parts);
    assert!(!prompt.contains("bundle.js; ") && !prompt.contains("json; "));
}

#[test]
fn embedded_data_is_omitted_and_code_on_its_line_is_quoted() {
    let fixture = Fixture::new();
    let data = "iVBORw0KGgo+AAAANSUhEUg/".repeat(1000);
    let expression = "a1+".repeat(2000);
    fixture.write_file(
        "logo.js",
        format!("show('é,{data}'); steal();\nsum = {expression}0;\n"),
    );
    let prompt = capture_prompt(&fixture, &["logo.js"]);
    let expected_parts = [
        "embedded data; partly NOT in the diff below",
        "+show('é,⟦24000 bytes of embedded data, hash ",
        "⟧'); steal();\n",
        &expression,
    ];
    assert_contains_all(&prompt, &expected_parts);
    assert!(!prompt.contains("iVBOR"));
}
