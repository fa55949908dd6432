//! `verify --batch`.

use serde_json::{Value, json};

use crate::fixture::{CommandOutput, Expectation, Fault, Fixture, Signal};

fn build_request_line(prompt: &str) -> String {
    format!(
        "{}\n",
        json!({"prompt": prompt, "schema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}, "label": prompt})
    )
}

fn build_response(number: u32) -> Expectation {
    Expectation::answer(json!({"n": number}))
}

fn parse_json_lines(output: &CommandOutput) -> Vec<Value> {
    output
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn failed_request_does_not_affect_other_requests() {
    let fixture = Fixture::new();
    fixture.expect_codex(build_response(1).when_prompt_contains("ask-1"));
    fixture.expect_codex(
        build_response(2)
            .when_prompt_contains("ask-2")
            .fail_with(Fault::Api(500, "down".into())),
    );
    fixture.expect_codex(build_response(3).when_prompt_contains("ask-3"));
    let text = [
        &build_request_line("ask-1"),
        "\n{\"prompt\": \n",
        &build_request_line("ask-2"),
        "\u{0}\n",
        &build_request_line("ask-3"),
    ]
    .concat();
    fixture.write_file("b.jsonl", text);
    snap!(
        fixture
            .run_twogate("verify --batch b.jsonl --jobs 2")
            .assert_exit_code(4)
    );
    assert_eq!(fixture.list_called_programs(), ["codex"; 3]);
}

#[test]
fn results_stream_in_order_within_jobs_limit() {
    let fixture = Fixture::new();
    for number in 1..=3 {
        fixture.expect_codex(
            build_response(number)
                .when_prompt_contains(&format!("ask-{number}"))
                .pause_at(&format!("p{number}")),
        );
    }
    fixture.write_file(
        "b.jsonl",
        ["ask-1", "ask-2", "ask-3"].map(build_request_line).concat(),
    );
    let child = fixture.spawn_twogate("verify --batch b.jsonl --jobs 2");
    fixture.wait_for_pause("p1");
    fixture.wait_for_pause("p2");
    assert_eq!(fixture.list_calls().len(), 2);
    fixture.resume_stub("p2");
    fixture.wait_for_pause("p3");
    fixture.resume_stub("p1");
    child.wait_for_output("\"ask-2\"");
    fixture.resume_stub("p3");
    let results: Vec<_> = parse_json_lines(&child.wait().assert_success())
        .iter()
        .map(|line| line["result"]["n"].clone())
        .collect();
    assert_eq!(results, [1, 2, 3]);
}

#[test]
fn signal_terminates_batch_with_open_stdin() {
    let fixture = Fixture::new();
    fixture.expect_codex(build_response(1).fork_child().hang().times(2));
    let mut child = fixture
        .build_twogate("verify --batch - --jobs 2")
        .open_stdin()
        .spawn();
    child.write_stdin(&build_request_line("ask").repeat(3));
    crate::fixture::wait_until("two providers", || {
        (fixture.list_paused_stubs("hang").len() == 2).then_some(())
    });
    child.send_signal(Signal::TERM);
    child.wait().assert_exit_code(143);
    assert_eq!(
        (fixture.list_running_stubs(), fixture.list_calls().len()),
        (vec![], 2)
    );
    assert_eq!(fixture.list_temp_files(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn batch_decodes_identically_in_every_encoding() {
    let fixture = Fixture::new();
    fixture.expect_codex(build_response(1).always());
    let text = ["é", "\u{a0a}"].map(build_request_line).concat();
    let windows_text = format!("\u{feff}{}", text.replace('\n', "\r\n").trim_end());
    let utf16 = windows_text
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let run_batch = |bytes: Vec<u8>| {
        fixture
            .build_twogate("verify --batch -")
            .stdin(bytes)
            .run()
            .assert_success()
            .stdout
            .clone()
    };
    let expected = run_batch(text.into());
    assert_eq!(expected.lines().count(), 2);
    assert_eq!(
        [run_batch(windows_text.into()), run_batch(utf16)],
        [expected.clone(), expected]
    );
}

#[test]
fn invalid_batch_is_refused() {
    let fixture = Fixture::new();
    fixture.write_file("empty.jsonl", "\n \n");
    fixture
        .run_twogate("verify --batch empty.jsonl")
        .assert_refused("holds no request");
    fixture
        .run_twogate("verify --batch missing.jsonl")
        .assert_refused("could not read missing.jsonl");
    fixture
        .run_twogate("verify --batch .")
        .assert_refused("could not read .");
    fixture
        .run_twogate("verify --batch empty.jsonl --jobs 0")
        .assert_refused("--jobs");
    fixture
        .run_twogate("verify --batch /dev/zero")
        .assert_exit_code(2)
        .assert_stdout_contains("line 1 is larger than 4 MiB");
    assert_eq!(fixture.list_called_programs(), [""; 0]);
}

#[test]
#[ignore = "slow: starts 4,000 processes"]
fn thousand_requests_leak_no_process_or_file() {
    let fixture = Fixture::new();
    fixture.expect_codex(build_response(1).always());
    fixture.write_file("b.jsonl", build_request_line("ask").repeat(1000));
    let results = parse_json_lines(
        &fixture
            .run_twogate("verify --batch b.jsonl --jobs 8")
            .assert_success(),
    );
    assert!(
        results
            .iter()
            .map(|line| line["line"].as_u64().unwrap())
            .eq(1..=1000)
    );
    assert!(fixture.list_running_stubs().is_empty() && fixture.list_temp_files().is_empty());
}
