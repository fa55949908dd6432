//! `validate` with the real CLIs, whose reviewers read a private checkout.

use serde_json::json;

use crate::fixture::{Api, RealCliFixture, Reply};
use crate::validate::build_review;

#[test]
#[ignore = "needs the real CLIs"]
fn five_manual_commits_with_check_pass_audit_after_validate_receipt() {
    let fixture = RealCliFixture::new();
    let settings = "[[check]]\nname = 'unit'\nrun = 'test -f e.txt'\n";
    fixture.write_file("twogate.toml", settings);
    fixture
        .write_file("context.txt", "unchanged context\n")
        .commit_all("Configure");
    fixture.run_git("switch -qc topic");
    let paths = ["a.txt", "b.txt", "c.txt", "d.txt", "e.txt"];
    for path in paths {
        fixture
            .write_file(path, "new\n")
            .commit_all(&format!("Add {path}"));
    }
    fixture.run_twogate("audit main..topic").assert_exit_code(1);
    let answer = || Reply::Answer(build_review(&paths, &[]));
    let script = "cat context.txt; git log -1 --format=subject:%s";
    fixture
        .server
        .expect_codex("Add c.txt", [Reply::shell(script), answer()]);
    let search = Reply::tool(
        "Grep",
        json!({"pattern": "unchanged", "output_mode": "content"}),
    );
    fixture
        .server
        .expect_claude("Add c.txt", [search, answer()]);

    let output = fixture.run_twogate("validate --receipt").assert_success();
    output.assert_stdout_contains("validate passed: review, codex, unit");
    let get_tool_output = |api| {
        let request = fixture.server.list_requests(api).pop().unwrap();
        request.list_tool_results().concat()
    };
    let codex_output = get_tool_output(Api::Codex);
    assert!(
        codex_output.contains("unchanged context\nsubject:Add e.txt"),
        "{codex_output}"
    );
    assert!(get_tool_output(Api::Claude).contains("unchanged context"));
    let audit = fixture
        .run_twogate("audit main..topic --json")
        .assert_success()
        .parse_json();
    assert_eq!(audit["covered"][0]["commits"].as_array().unwrap().len(), 5);
    assert_eq!(
        audit["covered"][0]["review_by"].as_array().unwrap().len(),
        2
    );
}
