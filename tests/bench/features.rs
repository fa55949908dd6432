//! Measures each feature on an input of typical size and on one ten times as large. The durations
//! include the stubs.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};
use twogate::lane::Lanes;
use twogate::router::Request;

use crate::fixture::{Expectation, Fixture, LaneFixture};
use crate::measure::{
    Job, add_setup, build_command, create_checked_job, create_guard_job, create_job,
    measure_duration, measure_medians, measure_resources,
};
use crate::repository::{
    build_new_file_turn, create_approved_lane, create_ready_lane, create_small_repository,
};
use crate::table::format_millis;

type NamedJobs<'a> = Vec<(&'static str, Job<'a>)>;

/// Prepares the fixture with an input of the typical size times a scale factor, and returns the
/// jobs.
type JobFactory = for<'a> fn(&'a LaneFixture, usize) -> NamedJobs<'a>;

pub fn measure_features() {
    println!("### Each feature\n");
    println!("| Usual input | Feature | Usual | Ten times | Growth | Peak MB | Git processes |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    let groups: [(&str, JobFactory); 8] = [
        ("prompt of 10 kB", create_prompt_jobs),
        ("batch of 20", create_batch_jobs),
        ("diff of 20 files, 1,000 lines", create_diff_jobs),
        ("provider log of 1,000 events", create_log_jobs),
        ("journal of 30 verdicts", create_journal_jobs),
        ("script of 20 lines", create_script_jobs),
        ("push of 10 commits", create_push_jobs),
        ("brief of 10 kB", create_brief_jobs),
    ];
    for (input_label, create_jobs) in groups {
        let typical_fixture = create_small_repository();
        let scaled_fixture = create_small_repository();
        let typical_jobs = create_jobs(&typical_fixture, 1);
        let scaled_jobs = create_jobs(&scaled_fixture, 10);
        for (index, (feature, typical_job)) in typical_jobs.iter().enumerate() {
            let input_label = if index == 0 { input_label } else { "" };
            print_feature_row(input_label, feature, typical_job, &scaled_jobs[index].1);
        }
    }
    println!();
}

fn print_feature_row(input_label: &str, feature: &str, typical_job: &Job, scaled_job: &Job) {
    let resource_cells = match measure_resources(typical_job).zip(measure_resources(scaled_job)) {
        Some((typical, scaled)) => format!(
            "{}, {} | {}, {}",
            typical.peak_megabytes,
            scaled.peak_megabytes,
            typical.git_process_count,
            scaled.git_process_count
        ),
        None => " | ".to_owned(),
    };
    let [typical_time, scaled_time] = measure_medians(5, [typical_job, scaled_job]);
    println!(
        "| {input_label} | {feature} | {} | {} | {:.1}× | {resource_cells} |",
        format_millis(typical_time),
        format_millis(scaled_time),
        scaled_time.div_duration_f64(typical_time)
    );
}

fn prepare_request(fixture: &Fixture, prompt: &str) -> Value {
    fixture.expect_codex(Expectation::answer(json!({"ok": true})).always());
    fixture.expect_claude(Expectation::answer(json!({"ok": true})).always());
    let schema = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}});
    json!({"prompt": prompt, "schema": schema})
}

fn create_prompt_jobs(fixture: &LaneFixture, scale: usize) -> NamedJobs<'_> {
    let request = prepare_request(fixture, &"Is it so? ".repeat(1000 * scale));
    fixture.write_file("../request.json", request.to_string());
    let parsed_request = Request::parse(&request.to_string(), "request").unwrap();
    let library_job = move || {
        measure_duration(|| {
            let context = fixture.create_context();
            twogate::router::verify(&context, &parsed_request, twogate::config::READ_TIMEOUT)
                .unwrap();
        })
    };
    vec![
        (
            "`verify`, Codex",
            create_job(fixture, "twogate verify --request ../request.json"),
        ),
        (
            "`verify`, Claude",
            create_job(
                fixture,
                "env CL_PROVIDER=claude twogate verify --request ../request.json",
            ),
        ),
        ("`verify`, library", Box::new(library_job)),
        (
            "`verify`, MCP",
            Box::new(move || measure_mcp_call(fixture, &request)),
        ),
    ]
}

/// Measures one tool call, excluding the startup of the server.
fn measure_mcp_call(fixture: &Fixture, request: &Value) -> std::time::Duration {
    let mut server = build_command(fixture, "twogate mcp")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut stdin = server.stdin.take().unwrap();
    let mut stdout_lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut send_message = |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        stdin.write_all(format!("{message}\n").as_bytes()).unwrap();
    };
    let client_info = json!({"name": "bench", "version": "1"});
    let params =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client_info});
    send_message(json!({"id": 0, "method": "initialize", "params": params}));
    stdout_lines.next();
    send_message(json!({"method": "notifications/initialized"}));
    let duration = measure_duration(|| {
        let params = json!({"name": "verify", "arguments": request});
        send_message(json!({"id": 1, "method": "tools/call", "params": params}));
        let response = stdout_lines.next().unwrap().unwrap();
        assert!(response.contains(r#""isError":false"#), "{response}");
    });
    // The server exits at EOF.
    drop(stdin);
    server.wait().unwrap();
    duration
}

fn create_batch_jobs(fixture: &LaneFixture, scale: usize) -> NamedJobs<'_> {
    fixture.write_file(
        "../batch.jsonl",
        format!("{}\n", prepare_request(fixture, "Is it so?")).repeat(20 * scale),
    );
    vec![(
        "`verify --batch`",
        create_job(fixture, "twogate verify --batch ../batch.jsonl --jobs 4"),
    )]
}

fn create_diff_jobs(fixture: &LaneFixture, scale: usize) -> NamedJobs<'_> {
    let paths: Vec<_> = (0..20 * scale)
        .map(|index| format!("new/{index}.rs"))
        .collect();
    let add_file = |turn: Expectation, path: &String| {
        turn.write_file(path, &format!("let line = \"of {path}\";\n").repeat(50))
    };
    create_approved_lane(
        fixture,
        paths.iter().fold(Expectation::implement(), add_file),
    );
    let answer =
        json!({"pass": true, "findings": [], "detail": "Read it all.", "reviewed_paths": paths});
    let paths: Vec<_> = paths.iter().map(String::as_str).collect();
    let create_review_job = move |expectation: Expectation, command_line: &str| {
        let reset_expectations = move || {
            fixture.clear_expectations();
            fixture.expect_codex(expectation.clone().always());
            fixture.expect_claude(expectation.clone().always());
        };
        add_setup(reset_expectations, create_job(fixture, command_line))
    };
    let reopen_lane = move || {
        if fixture.run_git("rev-parse HEAD") != fixture.run_git("rev-parse origin/main") {
            fixture.run_git("reset -q origin/main");
            fixture
                .run_shell("rm -rf .git/twogate/*/one && cp -R ../one .git/twogate/lanes")
                .assert_success();
        }
    };
    fixture
        .run_shell("cp -R .git/twogate/lanes/one ../one")
        .assert_success();
    vec![
        (
            "`show diff --full`",
            create_job(fixture, "twogate show one diff --full"),
        ),
        (
            "`validate`",
            create_review_job(Expectation::answer(answer), "twogate validate"),
        ),
        (
            "`review`",
            create_review_job(Expectation::approve(&paths), "twogate review one"),
        ),
        (
            "`gate`",
            create_review_job(Expectation::approve(&paths), "twogate gate one"),
        ),
        ("`wave`", create_job(fixture, "twogate wave one")),
        ("`report`", create_job(fixture, "twogate report one")),
        (
            "`report --html`",
            create_job(fixture, "twogate report one --html ../report.html"),
        ),
        (
            "`guard` on add, commit and push",
            create_guard_job(fixture, "git add -A && git commit -m x && git push", ""),
        ),
        (
            "`release --commit`",
            add_setup(
                reopen_lane,
                create_job(fixture, "twogate release one --commit"),
            ),
        ),
        (
            "`audit`",
            create_job(fixture, "twogate audit origin/main..main"),
        ),
    ]
}

fn create_log_jobs(fixture: &LaneFixture, scale: usize) -> NamedJobs<'_> {
    let item = json!({
        "id": "1", "type": "command_execution", "command": "make",
        "aggregated_output": "output\n".repeat(100), "exit_code": 0, "status": "completed",
    });
    let events =
        format!("{}\n", json!({"type": "item.completed", "item": item})).repeat(1000 * scale);
    create_approved_lane(fixture, build_new_file_turn());
    fixture.expect_codex(
        Expectation::implement()
            .write_stdout(events.trim_end())
            .always(),
    );
    vec![("`prompt`", create_job(fixture, "twogate prompt one Again"))]
}

fn create_journal_jobs(fixture: &LaneFixture, scale: usize) -> NamedJobs<'_> {
    create_approved_lane(fixture, build_new_file_turn());
    let lanes = Lanes::open(&fixture.create_context()).unwrap();
    let name = "one".parse().unwrap();
    for _ in 0..30 * scale {
        lanes
            .approve(&name, twogate::model::Gate::Review, &"A note. ".repeat(50))
            .unwrap();
    }
    vec![
        ("`status`", create_job(fixture, "twogate status")),
        (
            "`status`, library",
            Box::new(move || {
                measure_duration(|| {
                    lanes.get_status(&name).unwrap();
                })
            }),
        ),
        ("`log`", create_job(fixture, "twogate log one")),
        (
            "`approve`",
            create_job(fixture, "twogate approve one review"),
        ),
    ]
}

fn create_script_jobs(fixture: &LaneFixture, scale: usize) -> NamedJobs<'_> {
    create_approved_lane(fixture, build_new_file_turn());
    let read_only_script =
        "git log --oneline | grep -c \"$(date +%Y)\" && echo 'git push' >/dev/null\n"
            .repeat(20 * scale);
    let commit_script = format!("{read_only_script}git add -A && git commit -m x");
    let library_input = read_only_script.clone();
    let library_job = move || {
        measure_duration(|| {
            assert_eq!(
                twogate::guard::survey(&library_input).reach,
                twogate::guard::Reach::Harmless
            );
        })
    };
    vec![
        (
            "`guard`, publishing nothing",
            create_guard_job(fixture, &read_only_script, ""),
        ),
        (
            "`guard`, ending in a commit",
            create_guard_job(fixture, &commit_script, ""),
        ),
        ("`guard::survey`, library", Box::new(library_job)),
    ]
}

fn create_push_jobs(fixture: &LaneFixture, scale: usize) -> NamedJobs<'_> {
    let mut turn = Expectation::implement();
    let mut commit_script = String::new();
    for index in 0..10 * scale {
        turn = turn.write_file(&format!("{index}.txt"), "new\n");
        writeln!(
            commit_script,
            "git add {index}.txt && git commit -qm {index}"
        )
        .unwrap();
    }
    create_approved_lane(fixture, turn);
    fixture.run_shell(&commit_script).assert_success();
    let ref_update = format!(
        "refs/heads/main {} refs/heads/main {}",
        fixture.run_git("rev-parse main"),
        fixture.run_git("rev-parse origin/main")
    );
    vec![
        (
            "`guard pre-push`",
            create_checked_job(
                fixture,
                "twogate guard pre-push origin url",
                &ref_update,
                0,
                "",
            ),
        ),
        ("`status`", create_job(fixture, "twogate status")),
    ]
}

fn create_brief_jobs(fixture: &LaneFixture, scale: usize) -> NamedJobs<'_> {
    let text = "Do it so. ".repeat(1000 * scale);
    fixture.write_file("../brief.md", &text);
    create_ready_lane(fixture, "old");
    fixture.expect_codex(Expectation::plan(&text).always());
    let run_job: Job = Box::new(move || {
        let lane = format!("lane{}", fastrand::u32(..));
        fixture
            .expect_codex(Expectation::implement().write_file("new.txt", &lane))
            .expect_claude(Expectation::approve(&["new.txt"]).times(2));
        let duration = create_job(fixture, &format!("twogate run {lane} ../brief.md"))();
        fixture.run_twogate(&format!("abandon {lane}"));
        fixture
            .run_shell("git reset -q --hard origin/main && git clean -qf")
            .assert_success();
        duration
    });
    vec![
        (
            "`plan`",
            create_job(fixture, "twogate plan old ../brief.md"),
        ),
        ("`show plan`", create_job(fixture, "twogate show old plan")),
        ("`run`, four provider calls", run_job),
        ("`prune`", create_job(fixture, "twogate prune")),
        ("`doctor`", create_job(fixture, "twogate doctor")),
    ]
}
