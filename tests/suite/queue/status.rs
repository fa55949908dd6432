//! What a queue shows while it runs, and what `status` shows afterwards.

use serde_json::json;

use super::{create_fixture, expect_successful_calls, format_command, write_briefs};

#[test]
fn status_lists_landed_lanes_until_queue_branch_is_merged() {
    for merge_script in [
        "git merge -q twogate-queue",
        "git merge -q --squash twogate-queue && git commit -qm Squash",
        "git switch -qc topic && git merge -q --squash twogate-queue && git commit -qm Squash",
        "git branch -qD twogate-queue",
    ] {
        let fixture = create_fixture();
        write_briefs(&fixture, &["a", "b"]);
        expect_successful_calls(&fixture);
        fixture
            .run_twogate(&format_command("a b", "--no-plan"))
            .assert_success();
        fixture.run_twogate("prune").assert_success();
        fixture.run_git("switch -q twogate-queue");
        let output = fixture.run_twogate("status").assert_success();
        let row_count = output.stdout.matches("git merge twogate-queue").count();
        assert_eq!(row_count, 2, "{output}");

        fixture.run_git("switch -q main");
        fixture.run_shell(merge_script).assert_success();
        let list = fixture.run_twogate("status --json").parse_json();
        assert_eq!(list, json!({"lanes": [], "closed": 2}), "{merge_script}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn live_line_is_truncated_to_terminal_width() {
    let fixture = create_fixture();
    for program in ["script", "stty"] {
        fixture.install_program(program, which::which(program).unwrap());
    }
    let name = "migrate-the-session-store-to-postgres";
    write_briefs(&fixture, &[name]);
    expect_successful_calls(&fixture);
    let command = format_command(name, "--no-plan");
    let script =
        format!("TERM=xterm script -qec 'stty cols 40 rows 24; twogate {command}' /dev/null");
    let output = fixture.run_shell(&script).assert_success();
    let live_line = regex::Regex::new(r"\d\d:\d\d:\d\d [^\r\n\x1b]*").unwrap();
    let lines = live_line.find_iter(&output.stdout);
    let max_length = lines.map(|line| line.as_str().trim_end().len()).max();
    // The spinner and a space precede each match.
    assert_eq!(max_length, Some(38), "{output}");
}
