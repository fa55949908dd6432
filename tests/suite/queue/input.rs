//! Invalid input is refused before anything is created or called.

use super::{
    create_fixture, expect_successful_calls, format_command, list_outcomes, write_brief,
    write_briefs,
};
use crate::fixture::{Expectation, Fault, LaneFixture};

#[track_caller]
fn assert_refused_without_changes(fixture: &LaneFixture, command: &str, reason: &str) {
    fixture.assert_refused(command, reason);
    assert_eq!(fixture.run_git("branch --format=%(refname:short)"), "main");
    assert!(!fixture.path_exists(".git/twogate/lanes"));
}

#[test]
fn invalid_brief_is_refused_with_its_file_name() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a", "schema"]);
    for (text, reason) in [
        (
            "---\nafter: [shema]\n---\nX",
            "`after` names `shema`, which is not in this queue",
        ),
        (
            "---\nafter: [b]\n---\nX",
            "`after` forms a cycle: b after b",
        ),
        (
            "---\nafter: [a]\nX",
            "the front matter has no closing `---`",
        ),
        (
            "after: [a]\n---\nX",
            "the front matter has no opening `---`",
        ),
        (
            "\u{2014}\nafter: [a]\n\u{2014}\nX",
            "the front matter has no opening `---`",
        ),
        ("---\nafter: [a\n---\nX", "invalid front matter"),
        (
            "---\nafer: [a]\n---\nX",
            "invalid front matter: unknown field `afer`",
        ),
        (
            "---\nafter: [a]\nafter: [schema]\n---\nX",
            "invalid front matter",
        ),
        ("---\nafter: {a: 1}\n---\nX", "invalid front matter"),
        (
            "---\nafter: [../a]\n---\nX",
            "in `after`, \"../a\" is not a lane name",
        ),
        ("---\nafter: [a]\n---\n\n", "the brief is empty"),
    ] {
        fixture.write_file("../briefs/b.md", text);
        for flags in ["", "--detach"] {
            let reason = format!("../briefs/b.md: {reason}");
            assert_refused_without_changes(&fixture, &format_command("a schema b", flags), &reason);
        }
    }
}

#[test]
fn cycle_error_lists_only_members_of_cycle() {
    let fixture = create_fixture();
    write_brief(&fixture, "a", &["b"]);
    write_brief(&fixture, "b", &["e", "c"]);
    write_brief(&fixture, "c", &["d"]);
    write_brief(&fixture, "d", &["b"]);
    write_briefs(&fixture, &["e"]);
    let reason = "../briefs/b.md: `after` forms a cycle: b after c after d after b\n";
    assert_refused_without_changes(&fixture, &format_command("a b c d e", ""), reason);
}

#[test]
fn invalid_file_or_branch_name_is_refused() {
    let fixture = create_fixture();
    fixture.add_remote();
    write_briefs(&fixture, &["a", "my brief"]);
    fixture
        .write_file("../other/A.txt", "X")
        .write_file("../other/binary.md", b"\xff\x00\xfe");
    for (arguments, reason) in [
        (
            "../other/A.txt",
            "../other/A.txt: the lane name `A` is also that of ../briefs/a.md",
        ),
        (
            "'../briefs/my brief.md'",
            "my brief.md: \"my brief\" is not a lane name",
        ),
        ("../other/binary.md", "../other/binary.md"),
        ("missing.md", "could not read missing.md"),
        ("../briefs", "briefs/*.md"),
        ("--into 'a b'", "git does not accept it"),
        ("--into twogate/a", "the branches of lanes use that name"),
        ("--into origin/main", "it is not a local branch"),
    ] {
        assert_refused_without_changes(&fixture, &format_command("a", arguments), reason);
    }
}

#[test]
fn brief_named_after_lane_in_checkout_is_refused() {
    let fixture = LaneFixture::new().with_implemented_lane();
    write_briefs(&fixture, &["auth"]);
    fixture.assert_refused(
        &format_command("auth", ""),
        "auth.md: the lane `auth` is open",
    );
}

#[test]
fn missing_reviewer_fails_queue_before_any_lane_opens() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a"]);
    fixture.uninstall_program(fixture.get_reviewer());
    fixture
        .run_twogate(&format_command("a", ""))
        .assert_exit_code(4);
    assert!(!fixture.path_exists(".git/twogate/lanes"));
}

#[test]
fn each_form_of_front_matter_gives_same_dependency() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["010"]);
    let utf16 = "\u{feff}---\r\nafter: [010]\r\n---\r\nX".encode_utf16();
    let variants: [Vec<u8>; 6] = [
        "\u{feff}---\r\nafter: [010]\r\n---\r\nX".into(),
        utf16.flat_map(u16::to_le_bytes).collect(),
        "\n--- \nafter:\n  - '010'\n  - 010\n...\nX\n---\nY".into(),
        "---\nafter: 010\n---\nX".into(),
        "---\n# First the schema\nafter: 010, 010\n---\nX".into(),
        "---\rafter: [010]\r---\rX".into(),
    ];
    for (index, bytes) in variants.iter().enumerate() {
        fixture.write_file(format!("../briefs/b{index}.md"), bytes);
    }
    fixture.expect_writer(Expectation::implement().fail_with(Fault::Api(400, "No.".into())));
    let command = format_command("010 b0 b1 b2 b3 b4 b5", "--no-plan --json");
    let result = fixture
        .run_twogate(&command)
        .assert_exit_code(3)
        .parse_json();
    assert_eq!(list_outcomes(&result)[1..], ["blocked"; 6]);
    for brief in &result["briefs"].as_array().unwrap()[1..] {
        assert_eq!(brief["after"], serde_json::json!(["010"]));
    }
}

#[test]
fn edit_to_front_matter_of_landed_brief_makes_no_call() {
    let fixture = create_fixture();
    write_briefs(&fixture, &["a"]);
    expect_successful_calls(&fixture);
    for header in [
        "",
        "---\n---\n",
        "---\nafter:\n---\n",
        "---\nafter: []\n---\n\n",
    ] {
        fixture.write_file("../briefs/a.md", format!("{header}Do TASK-a\n"));
        fixture
            .run_twogate(&format_command("a", "--no-plan"))
            .assert_success();
        assert_eq!(fixture.list_calls().len(), 2);
    }
}
