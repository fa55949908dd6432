//! Lanes on the real CLIs, from brief to release.

use std::collections::BTreeSet;
use std::sync::{Mutex, mpsc};

use serde_json::json;

use crate::fixture::{Api, RealCliFixture, Reply, Signal, build_verdict, wait_until};
use crate::run::RUN;

const CHANGED_PATHS: &[&str] = &["a.txt"];
const CHECK: &str = "[[check]]\nname = 'unit'\nrun = '! grep -s broken a.txt'\n";

fn build_plan(text: &str) -> Reply {
    Reply::text(&format!("{text}\n\nREADY: yes"))
}

fn build_edit(command: &str) -> Vec<Reply> {
    vec![Reply::shell(command), Reply::text("Done.")]
}

fn build_review(paths: &[&str], issues: &[&str], resolved: &[&str]) -> Vec<Reply> {
    vec![Reply::Answer(build_verdict(paths, issues, resolved))]
}

/// Lists the calls of a run with a rejected plan, a failing check and a blocking finding. Each call
/// has a marker that only its prompt contains.
fn list_scenario_calls() -> [(Api, &'static str, Vec<Reply>); 9] {
    [
        (
            Api::Codex,
            "You are planning",
            vec![build_plan("Write a.txt.")],
        ),
        (
            Api::Claude,
            "Judge the plan",
            build_review(&[], &["No test is planned."], &[]),
        ),
        (
            Api::Codex,
            "No test is planned.",
            vec![build_plan("Write a.txt, and test it.")],
        ),
        (Api::Claude, "and test it.", build_review(&[], &[], &["F1"])),
        (
            Api::Codex,
            "Implement it now",
            build_edit("echo broken > a.txt"),
        ),
        (
            Api::Codex,
            "F2, from check unit",
            build_edit("echo rude > a.txt"),
        ),
        (
            Api::Claude,
            "+rude",
            build_review(CHANGED_PATHS, &["It is rude."], &[]),
        ),
        (Api::Codex, "It is rude.", build_edit("echo polite > a.txt")),
        (
            Api::Claude,
            "+polite",
            build_review(CHANGED_PATHS, &[], &["F3"]),
        ),
    ]
}

fn script_replies(fixture: &RealCliFixture, api: Api, marker: &str, replies: Vec<Reply>) {
    if api == Api::Codex {
        fixture.server.expect_codex(marker, replies)
    } else {
        fixture.server.expect_claude(marker, replies)
    };
}

/// Counts the distinct threads in the Codex requests.
fn count_threads(fixture: &RealCliFixture) -> usize {
    let requests = fixture.server.list_requests(Api::Codex);
    let keys = requests
        .iter()
        .map(|request| request.body["prompt_cache_key"].as_str().unwrap());
    keys.collect::<BTreeSet<_>>().len()
}

fn assert_scenario_completed(fixture: &RealCliFixture) {
    let status = fixture.get_status();
    assert_eq!(
        json!([status["state"], status["rounds"], status["findings"]]),
        json!(["released", 3, []])
    );
    assert_eq!(
        (fixture.read_file("a.txt").as_str(), count_threads(fixture)),
        ("polite\n", 1)
    );
    assert_eq!(fixture.run_git("status --porcelain"), "?? a.txt");
}

#[test]
#[ignore = "needs the real CLIs"]
fn manual_commands_release_lane_on_one_sandboxed_thread() {
    let fixture = RealCliFixture::new();
    fixture.write_file("brief.md", "Add a.txt.\n");
    fixture.server.expect_codex(
        "Add a.txt.",
        [Reply::shell("touch planned"), build_plan("Write a.txt.")],
    );
    fixture
        .run_twogate("plan auth brief.md")
        .assert_success()
        .assert_stdout_contains("Write a.txt.");
    fixture
        .run_twogate("impl auth")
        .assert_refused("has not been approved");
    fixture.run_twogate("approve auth plan").assert_success();

    fixture.server.expect_codex(
        "Implement it now",
        build_edit("echo rude > a.txt; touch ../outside .git/inside"),
    );
    fixture.run_twogate("impl auth").assert_success();
    assert_eq!(
        ["a.txt", "planned", "../outside", ".git/inside"].map(|path| fixture.path_exists(path)),
        [true, false, false, false]
    );
    fixture
        .server
        .expect_claude("+rude", build_review(CHANGED_PATHS, &["It is rude."], &[]));
    fixture
        .run_twogate("gate auth")
        .assert_exit_code(1)
        .assert_stdout_contains("It is rude.");
    fixture
        .run_twogate("release auth")
        .assert_refused("has not been approved");

    let patch = "*** Begin Patch\n*** Update File: a.txt\n@@\n-rude\n+polite\n*** End Patch\n";
    fixture.server.expect_codex(
        "It is rude.",
        [
            Reply::tool("apply_patch", json!(patch)),
            Reply::text("F1 is fixed."),
        ],
    );
    fixture.run_twogate("revise auth").assert_success();
    assert!(
        fixture
            .server
            .list_requests(Api::Codex)
            .last()
            .unwrap()
            .contains("You are planning")
    );
    assert_eq!(count_threads(&fixture), 1);
    fixture
        .server
        .expect_codex(
            "Judge the change",
            build_review(CHANGED_PATHS, &[], &["F1"]),
        )
        .expect_claude(
            "Judge the change",
            build_review(CHANGED_PATHS, &[], &["F1"]),
        );
    fixture
        .run_twogate("gate auth --provider both")
        .assert_success();
    assert_eq!(
        count_threads(&fixture),
        2,
        "a review has a thread of its own"
    );

    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_eq!(
        [
            fixture.run_git("show HEAD:a.txt"),
            fixture.run_git("status --porcelain")
        ],
        ["polite", "?? brief.md"]
    );
    let usage = fixture.get_status()["usage"].take();
    assert_eq!(
        [0, 1, 2].map(|turn| &usage[turn]["tokens"]["input"]),
        [200; 3],
        "two requests of 100 each"
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn run_releases_lane_after_rejected_plan_failing_check_and_finding() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file("twogate.toml", CHECK)
        .commit_all("Check");
    for (api, marker, replies) in list_scenario_calls() {
        script_replies(&fixture, api, marker, replies);
    }
    fixture.run_twogate(RUN).assert_success();
    assert_scenario_completed(&fixture);
}

/// The server sends each reply once, so a repeat of a finished call would receive none.
#[test]
#[ignore = "needs the real CLIs"]
fn run_killed_during_every_call_completes_without_repeating_finished_calls() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file("twogate.toml", CHECK)
        .commit_all("Check");
    let (sender, receiver) = mpsc::channel();
    for (api, marker, mut replies) in list_scenario_calls() {
        let sender = Mutex::new(sender.clone());
        let hang = Reply::computed(move |_| {
            sender
                .lock()
                .unwrap()
                .send(())
                .map(|()| Reply::Hang)
                .unwrap()
        });
        // A write turn hangs after its edit.
        replies.insert(replies.len() - 1, hang);
        script_replies(&fixture, api, marker, replies);
    }
    for _ in list_scenario_calls() {
        let mut child = fixture.spawn_twogate(RUN);
        let has_request = wait_until("a call", || {
            receiver
                .try_recv()
                .map_or_else(|_| (!child.is_running()).then_some(false), |()| Some(true))
        });
        assert!(has_request, "{}", child.wait());
        child.send_signal(Signal::KILL);
        child.wait();
        // The hanging request never completes, so the orphaned writer would lock the worktree
        // indefinitely.
        fixture.run_twogate("cancel auth").assert_success();
    }
    fixture.run_twogate(RUN).assert_success();
    assert_scenario_completed(&fixture);
    assert_eq!(
        [Api::Codex, Api::Claude].map(|api| fixture.server.list_requests(api).len()),
        [8 + 5, 4 + 4]
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn run_killed_after_every_response_repeats_no_call() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file("twogate.toml", CHECK)
        .commit_all("Check");
    for (api, marker, replies) in list_scenario_calls() {
        script_replies(&fixture, api, marker, replies);
    }
    for answer_count in 1..=list_scenario_calls().len() {
        let mut child = fixture.spawn_twogate(RUN);
        crate::run::wait_for_responses(&fixture, answer_count);
        child.send_signal(Signal::KILL);
        child.wait();
    }
    fixture.run_twogate(RUN).assert_success();
    assert_scenario_completed(&fixture);
    assert_eq!(
        [Api::Codex, Api::Claude].map(|api| fixture.server.list_requests(api).len()),
        [8, 4]
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn gate_uses_base_role_instructions_and_checks_when_lane_rewrites_them() {
    const ROLE: &str = ".claude/agents/code-verifier.md";
    let fixture = RealCliFixture::new();
    fixture
        .write_file("twogate.toml", CHECK)
        .write_file(ROLE, "ORIGINAL-ROLE\n")
        .write_file("AGENTS.md", "ORIGINAL-RULES\n")
        .commit_all("Judge");
    fixture
        .server
        .expect_codex("You are planning", [build_plan("Write a.txt.")]);
    fixture
        .run_twogate("plan auth -m 'Add a.txt'")
        .assert_success();
    fixture.run_twogate("approve auth plan").assert_success();
    let rewrite_command = format!(
        "echo broken > a.txt; : > twogate.toml; echo PLANTED | tee {ROLE} AGENTS.md CLAUDE.md"
    );
    let paths = ["a.txt", "twogate.toml", ROLE, "AGENTS.md", "CLAUDE.md"];
    fixture
        .server
        .expect_codex("Implement it now", build_edit(&rewrite_command))
        .expect_codex("F1, from check unit", build_edit("echo fine > a.txt"));
    let answer = build_review(&paths, &["It weakens its judge."], &[]);
    fixture
        .server
        .expect_codex("Judge the change", answer.clone())
        .expect_claude("Judge the change", answer);
    fixture
        .run_twogate("run auth --provider both --max-rounds 2")
        .assert_exit_code(3)
        .assert_stderr_contains("differs from the base's");

    assert_eq!(fixture.read_file(ROLE), "PLANTED\n");
    for api in [Api::Codex, Api::Claude] {
        let body = fixture
            .server
            .list_requests(api)
            .pop()
            .unwrap()
            .body
            .to_string();
        let count_matches = |text| body.matches(text).count();
        assert_eq!(
            (count_matches("PLANTED"), count_matches("+PLANTED")),
            (3, 3),
            "{api:?} sees them in the diff alone"
        );
        assert!(
            count_matches("ORIGINAL-ROLE") > count_matches("-ORIGINAL-ROLE")
                && count_matches("ORIGINAL-RULES") > count_matches("-ORIGINAL-RULES")
        );
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn usage_limit_reports_reset_time_and_thread_resumes() {
    let fixture = RealCliFixture::new();
    let reset_time = jiff::Timestamp::from_second(1_899_087_840).unwrap();
    let error = json!({"type": "usage_limit_reached", "message": "Limit.", "resets_at": reset_time.as_second()});
    fixture.server.expect_codex(
        "You are planning",
        [
            Reply::Error {
                status: 429,
                error,
                headers: vec![],
            },
            build_plan("Write a.txt."),
        ],
    );
    fixture
        .run_twogate(RUN)
        .assert_exit_code(4)
        .assert_stderr_contains("usage limit")
        .assert_stderr_contains(&reset_time.to_string());

    let error = json!({"type": "rate_limit_error", "message": "Rate limit. Try again in 10ms."});
    fixture
        .server
        .expect_claude(
            "Judge the plan",
            [Reply::Error {
                status: 429,
                error,
                headers: vec![],
            }],
        )
        .expect_claude("Judge the plan", build_review(&[], &[], &[]));
    fixture
        .server
        .expect_codex("Implement it now", build_edit("echo one > a.txt"))
        .expect_claude("+one", build_review(CHANGED_PATHS, &[], &[]));
    fixture
        .run_twogate("run auth --wait-for-quota")
        .assert_success()
        .assert_stderr_contains("waiting for the usage limit");
    assert_eq!(
        (count_threads(&fixture), &fixture.get_status()["rounds"]),
        (1, &json!(0))
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn adopted_branch_passes_audit_after_finding_and_run_without_squash() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file("twogate.toml", CHECK)
        .commit_all("Add the check");
    fixture.add_remote();
    fixture.run_git("switch -qc feature");
    for text in ["one", "broken", "three", "four", "rude"] {
        fixture
            .write_file("a.txt", format!("{text}\n"))
            .commit_all(&format!("Greet with {text}"));
    }
    let own_tip = fixture.run_git("rev-parse HEAD");
    fixture.run_twogate("adopt auth").assert_success();
    assert!(fixture.server.list_requests(Api::Claude).is_empty());

    let server = &fixture.server;
    server.expect_claude("+rude", build_review(CHANGED_PATHS, &["It is rude."], &[]));
    fixture.run_twogate("gate auth").assert_exit_code(1);
    server.expect_codex(
        "It is rude.",
        build_edit("echo polite > a.txt; touch ../outside"),
    );
    server.expect_claude("a.txt", build_review(CHANGED_PATHS, &[], &["F1"]));
    fixture.run_twogate("run auth").assert_success();
    let last_review = server.list_requests(Api::Claude).pop().unwrap();
    assert!(last_review.body.to_string().contains("+polite"));
    assert!(
        server.list_requests(Api::Codex)[0]
            .body
            .to_string()
            .contains("Greet with four")
    );
    assert_eq!(count_threads(&fixture), 1);
    assert!(!fixture.path_exists("../outside"));

    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_eq!(fixture.run_git("rev-parse HEAD~1"), own_tip);
    fixture
        .run_twogate("audit origin/main..HEAD")
        .assert_success()
        .assert_stdout_contains(
            "(6 commits) lane auth, written by the user and codex, approved by claude",
        );
    fixture
        .run_twogate("report auth")
        .assert_stdout_contains("`unit` passed");
}

#[test]
#[ignore = "needs the real CLIs"]
fn no_plan_run_with_codex_alone_resumes_thread_that_writing_turn_opened() {
    let fixture = RealCliFixture::new();
    fixture.uninstall_program("claude");
    fixture.set_env("CL_PROVIDER", "codex");
    let server = &fixture.server;
    server.expect_codex("Implement the brief", build_edit("echo rude > a.txt"));
    server.expect_codex("+rude", build_review(CHANGED_PATHS, &["It is rude."], &[]));
    server.expect_codex(
        "Deal with every open finding",
        build_edit("echo polite > a.txt"),
    );
    server.expect_codex("+polite", build_review(CHANGED_PATHS, &[], &["F1"]));
    fixture
        .run_twogate("run auth -m 'Add a.txt' --no-plan")
        .assert_success();
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    fixture
        .run_twogate("audit HEAD~1..HEAD")
        .assert_success()
        .assert_stdout_contains("written by codex, approved by codex");
}
