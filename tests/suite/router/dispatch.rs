//! Which providers `verify` starts, and the input that each receives.

use proptest::prelude::*;
use serde_json::json;
use twogate::Error;
use twogate::model::Providers;
use twogate::router::{Request, verify};

use super::{
    ADAPTER, ROLE, VERIFY, build_pass, build_schema, create_fixture, format_verify_command,
};
use crate::fixture::{Expectation, Fault, Fixture};

fn format_last_call(fixture: &Fixture) -> String {
    let call = fixture.get_last_call();
    let instructions = call.instructions.unwrap_or_default();
    fixture.redact(&format!(
        "{}\n--- instructions\n{instructions}\n--- stdin\n{}",
        call.args.join("\n"),
        call.prompt
    ))
}

#[test]
fn verify_defaults_to_codex_with_built_in_role() {
    let fixture = create_fixture();
    fixture.expect_codex(build_pass());
    let output = fixture
        .run_twogate(VERIFY)
        .assert_success()
        .assert_stderr_contains("asking codex (gpt-6.3-astra, effort xhigh)");
    assert_eq!(output.stdout, "{\"pass\":true}\n");
    assert_eq!(fixture.list_called_programs(), ["codex"]);
    snap!(format_last_call(&fixture));
}

#[test]
fn verify_sends_repository_role_and_instructions_to_claude() {
    let fixture = create_fixture();
    fixture.write_file(ROLE, "---\nname: code-verifier\n---\nDoubt everything.\n");
    fixture
        .write_file("AGENTS.md", "No globals.\n")
        .write_file("CLAUDE.md", "No globals.\n");
    fixture.expect_claude(build_pass());
    fixture
        .run_twogate(&format_verify_command("claude"))
        .assert_success()
        .assert_stderr_contains("asking claude (claude-opus-5-6, effort xhigh)");
    assert_eq!(fixture.list_called_programs(), ["claude"]);
    snap!(format_last_call(&fixture));
}

#[test]
fn verify_rereads_role_and_adapter_on_every_call() {
    let fixture = create_fixture();
    for (role, effort) in [("Be strict.", "high"), ("Be stricter.", "low")] {
        fixture.write_file(
            ROLE,
            format!("---\nmodel: sonnet\neffort: {effort}\n---\n{role}"),
        );
        let adapter = "model = 'sol'\nsandbox_mode = 'danger-full-access'\ndeveloper_instructions = 'Load the role.'";
        fixture.write_file(
            ADAPTER,
            format!("{adapter}\nmodel_reasoning_effort = '{effort}'"),
        );
        fixture
            .expect_codex(
                build_pass()
                    .when_prompt_contains(role)
                    .when_prompt_contains("Load the role."),
            )
            .run_twogate(VERIFY)
            .assert_success();
        let codex = fixture.get_last_call();
        fixture
            .expect_claude(build_pass())
            .run_twogate(&format_verify_command("claude"))
            .assert_success();
        let claude = fixture.get_last_call();
        assert_eq!(
            [codex.model, codex.effort, codex.sandbox].map(Option::unwrap),
            ["sol", effort, "read-only"]
        );
        assert_eq!(
            [claude.model, claude.effort, claude.instructions].map(Option::unwrap),
            ["sonnet", effort, role]
        );
    }
}

#[test]
fn both_providers_run_concurrently_and_return_separate_answers() {
    let fixture = create_fixture();
    fixture
        .expect_codex(build_pass().pause_at("codex"))
        .expect_claude(Expectation::answer(json!({"pass": false})).pause_at("claude"));
    let child = fixture.spawn_twogate(&format_verify_command("both"));
    // Neither stub is resumed until both have started.
    assert_ne!(
        fixture.wait_for_pause("codex"),
        fixture.wait_for_pause("claude")
    );
    fixture.resume_stub("codex");
    fixture.resume_stub("claude");
    assert_eq!(
        child.wait().assert_success().parse_json(),
        json!({"codex": {"pass": true}, "claude": {"pass": false}})
    );
}

#[test]
fn provider_flag_overrides_environment_which_overrides_file() {
    let fixture = create_fixture();
    fixture.write_file("twogate.toml", "provider = 'claude'");
    fixture
        .expect_claude(build_pass())
        .run_twogate(VERIFY)
        .assert_success();
    fixture
        .set_env("CL_PROVIDER", "codex")
        .expect_codex(build_pass())
        .run_twogate(VERIFY)
        .assert_success();
    fixture
        .expect_claude(build_pass())
        .run_twogate(&format_verify_command("claude"))
        .assert_success();
    assert_eq!(
        fixture.list_called_programs(),
        ["claude", "codex", "claude"]
    );
}

#[test]
fn provider_runs_in_repository_root_or_current_directory() {
    let fixture = create_fixture();
    fixture
        .write_file("deep/file", "")
        .write_file("../plain/file", "");
    let args = [
        "verify",
        "Well?",
        "--schema",
        fixture.path("../schema.json").to_str().unwrap(),
    ]
    .map(str::to_owned);
    fixture.expect_codex(build_pass().times(3));
    fixture
        .build_twogate(args.to_vec())
        .current_dir("deep")
        .env("GIT_DIR", "/nowhere")
        .run()
        .assert_success();
    assert_eq!(
        (
            fixture.get_last_call().cwd,
            fixture.get_last_call().env.get("GIT_DIR")
        ),
        (fixture.repo(), None)
    );
    fixture
        .build_twogate(args.to_vec())
        .current_dir("../plain")
        .run()
        .assert_success();
    assert_eq!(fixture.get_last_call().cwd, fixture.root().join("plain"));
    fixture
        .build_twogate(args.to_vec())
        .current_dir("../plain")
        .env("CL_REPO", fixture.repo())
        .run()
        .assert_success();
    assert_eq!(fixture.get_last_call().cwd, fixture.repo());
}

#[test]
fn optional_field_is_adapted_for_codex_and_restored() {
    let fixture = create_fixture();
    fixture.write_file(
        "../schema.json",
        r#"{"type": "object", "properties": {"pass": {"type": "boolean"}}}"#,
    );
    fixture.expect_codex(Expectation::answer(json!({"pass": null})));
    assert_eq!(
        fixture.run_twogate(VERIFY).assert_success().parse_json(),
        json!({})
    );
}

/// Builds the stub behavior with the number `index`. Only 0 succeeds.
fn build_outcome(index: usize) -> Expectation {
    match index {
        0 => build_pass(),
        1 => build_pass().exit_with(3),
        2 => build_pass().fail_with(Fault::NoAnswer),
        3 => build_pass().respond_with("Looks fine."),
        4 => Expectation::answer(json!({"pass": "yes"})),
        5 => build_pass().fail_with(Fault::UsageLimit),
        _ => build_pass()
            .fail_with(Fault::Api(500, "down".into()))
            .emit_response()
            .exit_with(0),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn only_requested_providers_start_regardless_of_outcome(
        provider in prop::option::of(prop::sample::select(&[Providers::Codex, Providers::Claude, Providers::Both][..])),
        prompt in r"[-/@!a-z]\PC{0,40}(\n\PC{0,40})?",
        label in prop::option::of(r"\PC{0,10}"),
        outcomes in prop::array::uniform2(prop_oneof![Just(0), 1..7_usize]),
    ) {
        let fixture = Fixture::unborn();
        fixture.expect_codex(build_outcome(outcomes[0]).always()).expect_claude(build_outcome(outcomes[1]).always());
        let request = Request { prompt: prompt.clone(), schema: build_schema(), provider, label };
        let result = verify(&fixture.create_context(), &request, twogate::config::READ_TIMEOUT);

        let requested_providers = provider.unwrap_or(Providers::Codex).as_slice();
        let mut started_programs = fixture.list_called_programs();
        started_programs.sort_by_key(|name| name == "claude");
        prop_assert_eq!(started_programs, requested_providers.iter().map(ToString::to_string).collect::<Vec<_>>());
        prop_assert!(fixture.list_calls().iter().all(|call| call.prompt.ends_with(&prompt)));
        let failed_providers = match result {
            Ok(_) => Vec::new(),
            Err(Error::Provider(failures)) => failures.iter().map(|failure| failure.provider).collect(),
            Err(other) => panic!("{other}"),
        };
        prop_assert_eq!(failed_providers, requested_providers.iter().copied().filter(|&provider| outcomes[provider as usize] != 0).collect::<Vec<_>>());
        prop_assert!(fixture.list_temp_files().is_empty());
    }
}
