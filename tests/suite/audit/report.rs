//! `report`, as Markdown and as HTML.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use super::{build_add_file_turn, pass_both_gates};
use crate::fixture::{Expectation, LaneFixture, build_verdict};

/// Contains the marker EVIL throughout, so that a test can locate each fragment in the output.
const INJECTION_TEXT: &str = "EVIL @octocat closes #1 <script>alert(1)</script> | x \\\n\
    ``` EVIL\n```\n````\n~~~\n\n</details></style></pre><img src=x onerror=EVIL>\n\n\
    [EVIL](javascript:alert(1)) ![EVIL](https://example.invalid/a.png) <https://example.invalid/EVIL>\n\n\
    ```\"><b>EVIL\n```\n# EVIL \u{202e}desrever &#x202e; `\r- EVIL";

/// Creates a landed lane that was rejected once, with one resolved and one waived finding.
fn create_report_fixture(text: &str, path: &str) -> LaneFixture {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file("twogate.toml", "[[check]]\nname = 'unit'\nrun = 'true'\n")
        .commit_all("Check");
    fixture.expect_codex(Expectation::plan(text));
    fixture.expect_codex(Expectation::implement().write_file(path, "first\n"));
    fixture.expect_codex(
        Expectation::implement()
            .write_file(path, text)
            .without_usage(),
    );
    fixture.expect_claude(Expectation::revise(&[path], &[text, "Too slow"]));
    fixture.expect_claude(Expectation::answer(build_verdict(&[path], &[], &["F1"])));
    fixture.run_twogate("plan a -m BRIEF-TEXT").assert_success();
    fixture
        .run_twogate(["approve", "a", "plan", text])
        .assert_success();
    fixture.run_twogate("impl a").assert_success();
    fixture.run_twogate("gate a").assert_exit_code(1);
    fixture
        .run_twogate(["waive", "a", "F2", text])
        .assert_success();
    fixture.run_twogate(["revise", "a"]).assert_success();
    fixture.run_twogate("gate a").assert_success();
    fixture.run_twogate("release a --commit").assert_success();
    fixture
}

#[test]
fn report_renders_full_history_of_landed_lane() {
    let fixture = create_report_fixture("Say hello.\n", "a.txt");
    let time_pattern = Regex::new(r"\d{4}-\d\d-\d\d \d\d:\d\d|\d+\.\d s").unwrap();
    snap!(fixture.redact(&time_pattern.replace_all(
        &fixture.run_twogate("report a").assert_success().stdout,
        "[TIME]"
    )));
    assert_eq!(
        fixture
            .run_twogate("report a --json")
            .assert_success()
            .parse_json()["findings"][1]["fate"]["waived"]["by"],
        "person"
    );
}

#[test]
fn report_escapes_untrusted_text_in_markdown_and_html() {
    let fixture = create_report_fixture(INJECTION_TEXT, "EVIL <b>`@x`|.txt");
    let markdown = fixture.run_twogate("report a").assert_success().stdout;
    let mut in_code = false;
    let mut quoted_count = 0;
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if in_code => quoted_count += text.matches("@octocat").count(),
            Event::Code(text) => quoted_count += text.matches("@octocat").count(),
            event => assert!(
                !format!("{event:?}").contains("EVIL"),
                "{event:?} in {markdown}"
            ),
        }
    }
    assert!(
        quoted_count >= 5 && quoted_count == markdown.matches("@octocat").count(),
        "{markdown}"
    );

    fixture
        .run_twogate("report a --html ../page.html")
        .assert_success();
    let html = fixture.read_file("../page.html");
    for tag in Regex::new("<[^>]*>")
        .unwrap()
        .find_iter(&html)
        .map(|tag| tag.as_str())
    {
        let is_external_link = tag.starts_with("<a ") && !tag.starts_with("<a href=\"#");
        assert!(
            !is_external_link
                && !["EVIL", "<script", "<img", " src="]
                    .iter()
                    .any(|forbidden| tag.contains(forbidden)),
            "{tag}"
        );
    }
    assert!(html.matches("&lt;script&gt;alert(1)").count() >= 5);
    assert!(!(html + &markdown).contains(['\u{202e}', '\r']));
}

#[test]
fn report_marks_edited_diff_as_unapproved() {
    let fixture = LaneFixture::named("a");
    pass_both_gates(&fixture, "a", build_add_file_turn("a"));
    fixture
        .run_twogate("report a")
        .assert_success()
        .assert_stdout_contains("**Diff** approved by `the user`");
    fixture.write_file("a.txt", "edited\n");
    fixture
        .run_twogate("report a")
        .assert_success()
        .assert_stdout_contains("**Diff** not approved")
        .assert_stdout_contains("+edited");
    fixture.run_twogate("approve a review").assert_exit_code(2);
}

#[test]
fn long_diff_is_included_in_html_and_omitted_from_markdown() {
    let fixture = LaneFixture::named("a");
    let lines: Vec<_> = (1..=5000)
        .map(|line| format!("this is line {line}\n"))
        .collect();
    pass_both_gates(
        &fixture,
        "a",
        Expectation::implement()
            .write_file("long", &lines.concat())
            .run_shell("printf '\\0\\377' > bin"),
    );
    fixture
        .run_twogate("report a")
        .assert_success()
        .assert_stdout_contains("`bin` binary\n- `long` +5000 −0")
        .assert_stdout_contains("too long");
    fixture
        .run_twogate("report a --html -")
        .assert_success()
        .assert_stdout_contains("data-n=\"5000\">+this is line 5000<");
    fixture
        .run_twogate("report a --html no/such/page.html")
        .assert_refused("no/such/page.html");
}
