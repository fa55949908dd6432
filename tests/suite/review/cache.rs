//! When a stored response replaces a call.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use serde_json::json;

use super::{PATHS, build_pass, build_resolution, create_lane, run_and_list_calls};
use crate::fixture::{Expectation, Fault, Fixture};

const VALIDATE: &str = "validate --skip review";

fn create_change() -> Fixture {
    let fixture = Fixture::new();
    fixture.write_file("a.txt", "new\n");
    fixture
}

fn expect_pass(fixture: &Fixture) {
    fixture.expect_codex(Expectation::answer(build_pass(&["a.txt"])));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3,
        max_shrink_iters: 8,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each response has a unique text, so the output shows which request it was given for.
    #[test]
    fn cache_answers_only_for_same_tree_base_intent_policy_model_and_effort(
        toggles in Just([0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5]).prop_shuffle(),
    ) {
        let fixture = Fixture::new();
        let bases = ["first", "second"].map(|text| fixture.write_file("b.txt", text).commit_all(text));
        let mut inputs = [0_usize; 6];
        let mut responses = BTreeMap::new();
        for toggle in toggles.map(Some).into_iter().chain([None]) {
            let [tree, base, intent, policy, model, effort] = inputs;
            let deny_rules = json!({"permissions": {"deny": [format!("Read(./secret{policy})")]}});
            fixture
                .write_file("a.txt", format!("tree {tree}\n"))
                .write_file(fixture.home().join(".claude/settings.json"), deny_rules.to_string())
                .set_env("CL_REVIEW_MODEL", format!("model-{model}"))
                .set_env("CL_REVIEW_EFFORT", ["low", "high"][effort]);
            let response_count = responses.len();
            let expected = responses.entry(inputs).or_insert_with(|| {
                let mut response = build_pass(&["a.txt", "b.txt"]);
                response["detail"] = json!(format!("Response {response_count}."));
                fixture.expect_codex(Expectation::answer(response.clone()));
                response["detail"].take()
            });
            let command = format!("{VALIDATE} --json --base {} -m intent{intent}", bases[base]);
            let report = fixture.run_twogate(command.as_str()).assert_success().parse_json();
            prop_assert_eq!(&report["stages"][0]["detail"], &*expected);
            if let Some(index) = toggle {
                inputs[index] ^= 1;
            }
        }
        prop_assert_eq!(fixture.list_calls().len(), responses.len());
    }
}

#[test]
fn cached_rejection_is_replayed_without_provider_or_patch() {
    let fixture = create_change();
    let mut rejection = build_pass(&["a.txt"]);
    rejection["pass"] = json!(false);
    fixture.expect_codex(Expectation::answer(rejection));
    run_and_list_calls(&fixture, VALIDATE, 1);

    let probe_count = fixture.list_probes().len();
    let git = fixture.root().join("bin/git");
    let log = fixture.root().join("git.log");
    let script = format!(
        "echo \"$@\" >> '{}'; exec '{}' \"$@\"",
        log.display(),
        git.canonicalize().unwrap().display()
    );
    fixture.uninstall_program("git");
    fixture.write_script(git, &script);
    assert!(run_and_list_calls(&fixture, VALIDATE, 1).is_empty());
    assert_eq!(fixture.list_probes().len(), probe_count);
    assert!(!fixture.read_file(log).contains("--patch"));
}

#[test]
fn provider_failure_is_not_cached() {
    let fixture = create_change();
    fixture
        .expect_claude(Expectation::answer(build_pass(&["a.txt"])))
        .expect_codex(Expectation::answer(json!({})).fail_with(Fault::NoAnswer));
    assert_eq!(
        fixture.run_twogate("validate --json").parse_json()["pass"],
        false
    );
    expect_pass(&fixture);
    assert_eq!(run_and_list_calls(&fixture, "validate", 0).len(), 1);
}

#[test]
fn no_cache_asks_for_whole_review_and_replaces_entry() {
    let fixture = create_change();
    expect_pass(&fixture);
    run_and_list_calls(&fixture, VALIDATE, 0);
    let mut rejection = build_pass(&["a.txt"]);
    rejection["pass"] = json!(false);
    fixture.expect_codex(Expectation::answer(rejection).when_prompt_contains("+new"));
    run_and_list_calls(&fixture, &format!("{VALIDATE} --no-cache"), 1);
    assert!(run_and_list_calls(&fixture, VALIDATE, 1).is_empty());
}

#[test]
fn concurrent_validate_waits_and_reuses_response() {
    let fixture = create_change();
    fixture.expect_codex(Expectation::answer(build_pass(&["a.txt"])).pause_at("review"));
    let first = fixture.spawn_twogate(VALIDATE);
    fixture.wait_for_pause("review");
    let second = fixture.spawn_twogate(VALIDATE);
    second.wait_for_output("waiting for another review");
    fixture.resume_stub("review");
    first.wait().assert_success();
    second.wait().assert_success();
}

#[test]
fn recorded_rejection_is_not_replayed_as_new_verdict() {
    let fixture = create_lane();
    fixture.expect_claude(Expectation::revise(&PATHS, &["Wrong."]));
    run_and_list_calls(&fixture, "gate auth", 1);
    fixture
        .run_twogate("waive auth F1 'It is right.'")
        .assert_success();
    fixture.expect_claude(build_resolution(&[], &[]).when_prompt_contains("Nothing has changed"));
    run_and_list_calls(&fixture, "gate auth", 0);
}

#[test]
fn damaged_cache_and_thread_files_cause_new_review() {
    let fixture = create_change();
    expect_pass(&fixture);
    run_and_list_calls(&fixture, VALIDATE, 0);
    fixture
        .run_shell(
            "cd .git/twogate/reviews; for f in cache/* threads/*/*.json; do echo { > $f; done",
        )
        .assert_success();
    expect_pass(&fixture);
    assert_eq!(run_and_list_calls(&fixture, VALIDATE, 0).len(), 1);
}

#[test]
fn prune_removes_expired_entry_and_threads_of_deleted_branch() {
    let fixture = create_change();
    fixture.run_git("switch -qc topic");
    expect_pass(&fixture);
    run_and_list_calls(&fixture, VALIDATE, 0);
    let prune = |command| fixture.run_twogate(command).parse_json()["reviews"].take();
    let nothing = json!({"response_count": 0, "thread_count": 0});
    assert_eq!(prune("prune --json"), nothing);

    for entry in fixture
        .path(".git/twogate/reviews/cache")
        .read_dir()
        .unwrap()
    {
        let file = File::open(entry.unwrap().path()).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(31 * 24))
            .unwrap();
    }
    fixture.run_git("switch -q main");
    fixture.run_git("branch -qD topic");
    let expected = json!({"response_count": 1, "thread_count": 1});
    assert_eq!(prune("prune --json --dry-run"), expected);
    assert_eq!(prune("prune --json"), expected);
    assert_eq!(prune("prune --json"), nothing);
}

#[test]
fn cached_review_creates_no_checkout_and_keeps_its_locations() {
    let fixture = Fixture::new();
    let deny_rules = json!({"permissions": {"deny": ["Read(./secret)"]}});
    fixture
        .write_file(".claude/settings.json", deny_rules.to_string())
        .write_file("twogate.toml", "[[check]]\nname = 'unit'\nrun = 'true'\n")
        .commit_all("Configure");
    fixture.run_git("switch -qc topic");
    fixture.write_file("a.txt", "new\n").commit_all("Add a");
    let mut response = build_pass(&["a.txt"]);
    response["findings"] = json!([{
        "file": fixture.root().join("repo.twogate-review-1/a.txt"),
        "line": 1,
        "severity": "PLAUSIBLE P3 style",
        "summary": "Vague.",
    }]);
    fixture
        .expect_codex(Expectation::answer(response))
        .run_twogate(VALIDATE)
        .assert_success();
    let trace_path = fixture.path("../trace");
    for options in ["", "--skip unit", "topic", "--staged --base main"] {
        let command = fixture.build_twogate(&*format!("{VALIDATE} --json {options}"));
        let report = command
            .env("GIT_TRACE", &trace_path)
            .run()
            .assert_success()
            .parse_json();
        assert_eq!(report["cached"], true, "{options}");
        let finding = &report["stages"][0]["findings"][0];
        assert_eq!(finding["file"], "a.txt", "{options}");
        assert_eq!(finding["location_exists"], true, "{options}");
    }
    let trace = fixture.read_file(trace_path);
    assert!(
        trace.contains("rev-parse") && !trace.contains("--reset -u"),
        "{trace}"
    );
}
