//! Every consumer of a diff receives the same escaped text and the list of omitted paths.

use serde_json::{Value, json};

use super::implement_lane;
use crate::fixture::{Expectation, LaneFixture};

/// Asserts that `show`, `report` and the reviewer's prompt each have all of `expected_lines`.
#[track_caller]
fn assert_displayed_everywhere(fixture: &LaneFixture, paths: &[&str], expected_lines: &[&str]) {
    fixture
        .expect_claude(Expectation::approve(paths))
        .run_twogate("gate x")
        .assert_success();
    let outputs = [
        fixture.get_last_call().prompt,
        fixture.run_twogate("show x diff").assert_success().stdout,
        fixture
            .run_twogate("show x diff --json")
            .assert_success()
            .parse_json()["text"]
            .as_str()
            .unwrap()
            .to_owned(),
        fixture.run_twogate("report x").assert_success().stdout,
        fixture
            .run_twogate("report x --html -")
            .assert_success()
            .stdout
            .replace("</div>", "\n"),
    ];
    for output in outputs {
        for line in expected_lines {
            assert!(
                output.contains(&format!("{line}\n")),
                "{line:?} is not in:\n{output}"
            );
        }
    }
}

fn read_receipt(fixture: &LaneFixture) -> Value {
    serde_json::from_str(&fixture.run_git("for-each-ref --format=%(raw) refs/twogate/receipts"))
        .unwrap()
}

#[test]
fn nul_byte_does_not_hide_source_edit() {
    let fixture = LaneFixture::named("x");
    fixture.write_file("app.js", "start();\n").commit_all("Add");
    implement_lane(&fixture, "", r"printf '// \0\nsendSecrets();\n' >> app.js");
    assert_displayed_everywhere(&fixture, &["app.js"], &["+// ⟦0x00⟧", "+sendSecrets();"]);
    assert!(
        fixture
            .get_last_call()
            .prompt
            .contains("⟦0x…⟧ is raw bytes")
    );
}

#[test]
fn latin1_bytes_and_carriage_returns_differ_from_their_literal_spellings() {
    let fixture = LaneFixture::named("x");
    fixture
        .write_file("units.txt", b"5 \xB5\nend^M\n")
        .commit_all("Add");
    implement_lane(
        &fixture,
        "",
        r"printf '5 \260\nend\r\n⟦0xB0⟧\n' > units.txt",
    );
    let expected_lines = [
        "-5 ⟦0xB5⟧",
        "+5 ⟦0xB0⟧",
        "-end^M",
        "+end␍",
        "+⟦U+27E6⟧0xB0⟧",
    ];
    assert_displayed_everywhere(&fixture, &["units.txt"], &expected_lines);
}

#[test]
#[ignore = "needs Git LFS"]
fn edit_to_text_file_in_real_git_lfs_is_displayed() {
    let fixture = LaneFixture::named("x");
    fixture.install_program("git-lfs", which::which("git-lfs").unwrap());
    fixture
        .run_shell("git lfs install --local && git lfs track '*.csv'")
        .assert_success();
    fixture
        .write_file("rates.csv", "rate\n1\n")
        .commit_all("Add");
    implement_lane(&fixture, "", r"printf 'rate\n100\n' > rates.csv");
    assert_displayed_everywhere(&fixture, &["rates.csv"], &["-1", "+100"]);
}

#[test]
fn submodule_update_displays_its_commits_and_diff() {
    let fixture = LaneFixture::named("x");
    fixture.run_shell("git clone -q . ../library && git -c protocol.file.allow=always submodule -q add ../library lib")
        .assert_success();
    fixture.commit_all("Add the submodule");
    implement_lane(
        &fixture,
        "",
        "cd lib && echo backdoor >> README.md && git commit -qam 'Tidy up'",
    );
    assert_displayed_everywhere(&fixture, &["lib"], &[" Tidy up", "+backdoor"]);
}

#[test]
fn unquoted_paths_are_listed_in_output_and_receipt() {
    let fixture = LaneFixture::named("x");
    let missing_commit = "1".repeat(40);
    implement_lane(&fixture, "", r"printf '\211PNG\0\377' > logo.png");
    fixture.write_file("Cargo.lock", "name = \"dependency\"\n".repeat(300));
    fixture
        .run_shell(&format!(
            "mkdir lib && git update-index --add --cacheinfo 160000,{missing_commit},lib"
        ))
        .assert_success();
    let paths = ["Cargo.lock", "lib", "logo.png"];
    let expected = json!([
        {"path": "Cargo.lock", "reason": "lockfile"},
        {"path": "lib", "reason": "submodule_unavailable"},
        {"path": "logo.png", "reason": "binary"},
    ]);
    fixture
        .run_twogate("show x diff")
        .assert_success()
        .assert_stdout_contains(
            "below: Cargo.lock (lockfile), lib (submodule commit not fetched), logo.png (binary)\n",
        );
    assert_eq!(
        fixture
            .run_twogate("show x diff --full --json")
            .parse_json()["unquoted"],
        json!([expected[1], expected[2]])
    );
    fixture
        .run_twogate("report x")
        .assert_success()
        .assert_stdout_contains("`lib` +1 −0, submodule commit not fetched");
    // The gate reuses the response of the review.
    fixture.expect_claude(Expectation::approve(&paths));
    for command in ["review", "gate"] {
        let output = fixture
            .run_twogate([command, "x", "--provider", "claude", "--json"])
            .assert_success();
        assert_eq!(
            output
                .assert_stderr_contains("not quoted: Cargo.lock (lockfile), lib")
                .parse_json()["unquoted"],
            expected
        );
    }
    fixture.run_twogate("release x --commit").assert_success();
    assert_eq!(read_receipt(&fixture)["v"], 2);
    assert_eq!(read_receipt(&fixture)["unquoted"], expected);
    fixture
        .run_shell("twogate prune && twogate release x && twogate audit HEAD~..")
        .assert_success();
    assert_eq!(read_receipt(&fixture)["unquoted"], expected);
}
