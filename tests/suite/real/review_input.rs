//! What a real reviewer can and cannot read of the content that its prompt omits.

use serde_json::json;

use crate::fixture::{Api, RealCliFixture, Reply};
use crate::validate::build_review;

#[test]
#[ignore = "needs the real CLIs"]
fn reviewers_read_deleted_file_but_not_copy_of_denied_file() {
    let fixture = RealCliFixture::new();
    let settings = json!({"permissions": {"deny": ["Read(./private/**)"]}});
    fixture.write_file(".claude/settings.json", settings.to_string());
    fixture.write_file("private/data", "CONFIDENTIAL\n");
    fixture.write_file("large", "OLD-CONTENT of the file\n".repeat(1000));
    fixture.commit_all("Add");
    // The state directory is outside a linked worktree.
    fixture
        .run_shell(
            "git worktree add -q ../linked && cd ../linked && rm large && cp private/data public",
        )
        .assert_success();
    let [tree, blob] =
        ["HEAD^{tree}", "HEAD:large"].map(|name| fixture.run_git(["rev-parse", name]));
    let deleted_path = fixture.path(format!(".git/twogate/deleted/{tree:.12}/{blob:.16}.txt"));
    let worktree = fixture.path("../linked").canonicalize().unwrap();
    let paths = [deleted_path.clone(), worktree.join("public")];
    let answer = [Reply::Answer(build_review(&["large"], &[]))];
    let shell_reads = paths
        .iter()
        .map(|path| Reply::shell(&format!("head -n 1 {}", path.display())));
    let tool_reads = paths
        .iter()
        .map(|path| Reply::tool("Read", json!({"file_path": path, "limit": 1})));
    let marker = deleted_path.to_str().unwrap();
    fixture
        .server
        .expect_codex(marker, shell_reads.chain(answer.clone()));
    fixture
        .server
        .expect_claude(marker, tool_reads.chain(answer));
    fixture
        .build_twogate("validate")
        .current_dir(&worktree)
        .run()
        .assert_success();
    for api in [Api::Codex, Api::Claude] {
        let requests = fixture.server.list_requests(api);
        assert!(!requests[0].contains("OLD-CONTENT"));
        let last_request = requests.last().unwrap();
        let results = last_request.list_tool_results();
        assert!(results[0].contains("OLD-CONTENT"), "{results:?}");
        assert!(!last_request.contains("CONFIDENTIAL"), "{results:?}");
    }
}
