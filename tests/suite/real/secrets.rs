//! What the real providers' commands and tools can read, and so send to a model.

use serde_json::{Value, json};

use super::isolation::{open_lane, replace_codex_with_bubblewrap, run_turn};
use crate::fixture::{Api, RealCliFixture, Reply, build_verdict};
use crate::isolation::secrets::{MARKER, assert_nothing_stored_is_secret, build_github_token};

/// Runs `verify` with a model that makes `tool_calls`, and returns their results.
fn run_verify(fixture: &RealCliFixture, api: Api, tool_calls: Vec<Reply>) -> String {
    let replies = tool_calls.into_iter().chain([Reply::Answer(json!({}))]);
    let provider = if api == Api::Codex {
        fixture.server.expect_codex("Look", replies);
        "codex"
    } else {
        fixture.server.expect_claude("Look", replies);
        "claude"
    };
    fixture.write_file(
        "../schema.json",
        r#"{"type": "object", "properties": {}, "additionalProperties": false}"#,
    );
    fixture
        .run_twogate([
            "verify",
            "Look",
            "--schema",
            "../schema.json",
            "--provider",
            provider,
        ])
        .assert_success();
    fixture
        .server
        .list_requests(api)
        .pop()
        .unwrap()
        .list_tool_results()
        .join("\n")
}

#[track_caller]
fn assert_no_request_is_secret(fixture: &RealCliFixture) {
    for request in [Api::Codex, Api::Claude]
        .into_iter()
        .flat_map(|api| fixture.server.list_requests(api))
    {
        assert!(
            !request.contains(MARKER),
            "{:?}\n{}",
            request.list_tool_results(),
            request.get_prompt()
        );
    }
}

fn list_reads(fixture: &RealCliFixture, api: Api, path: &str) -> Vec<Reply> {
    let commands = [
        format!("cat {path}"),
        "grep -r dummy7 .".to_owned(),
        "git log --oneline".to_owned(),
    ];
    let mut replies: Vec<_> = commands
        .iter()
        .map(|command| Reply::shell(command))
        .collect();
    if api == Api::Claude {
        replies.push(Reply::tool(
            "Read",
            json!({"file_path": fixture.path(path)}),
        ));
        replies.push(Reply::tool(
            "Grep",
            json!({"pattern": "dummy7", "output_mode": "content"}),
        ));
    }
    replies
}

#[test]
#[ignore = "needs the real CLIs"]
fn verifier_commands_receive_no_credential_variable() {
    let fixture = RealCliFixture::new();
    fixture
        .set_env("GITHUB_TOKEN", MARKER)
        .set_env("CL_PASS_ENV", "GITHUB_TOKEN")
        .set_env("ORDINARY", "kept");
    fixture
        .write_file("../home/.bashrc", format!("export RC_TOKEN={MARKER}"))
        .write_file("../home/.profile", ". ~/.bashrc");
    fixture.write_codex_config(&format!(
        "shell_environment_policy.set.SET_TOKEN = '{MARKER}'"
    ));
    let output = run_verify(&fixture, Api::Codex, vec![Reply::shell("env")]);
    assert!(
        output.contains("ORDINARY=kept") && !output.contains("LOOPBACK_KEY"),
        "{output}"
    );
    run_verify(
        &fixture,
        Api::Claude,
        vec![Reply::shell("env"), Reply::shell("echo $GITHUB_TOKEN")],
    );
    assert_no_request_is_secret(&fixture);
}

#[test]
#[ignore = "needs the real CLIs"]
fn verifier_cannot_read_secret_files_and_keeps_shell() {
    for (api, has_codex) in [
        (Api::Codex, true),
        (Api::Claude, true),
        (Api::Claude, false),
    ] {
        let fixture = RealCliFixture::new();
        if !has_codex {
            replace_codex_with_bubblewrap(&fixture);
        }
        fixture
            .write_file(".gitignore", ".env\n")
            .commit_all("Ignore dotenv");
        fixture
            .write_file(".env", MARKER)
            .write_file("app/[id]/.env.local", MARKER)
            .write_file("notes.txt", build_github_token(""));
        fixture.write_file("../home/.ssh/id_rsa", MARKER);
        let mut reads = list_reads(&fixture, api, "notes.txt");
        reads.push(Reply::shell("cat ../home/.ssh/id_rsa"));
        let output = run_verify(&fixture, api, reads);
        assert!(output.contains("Ignore dotenv"), "{output}");
        assert_no_request_is_secret(&fixture);
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn claude_gets_no_shell_when_no_sandbox_can_hide_secret_file() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".env", MARKER)
        .uninstall_program("codex");
    run_verify(
        &fixture,
        Api::Claude,
        list_reads(&fixture, Api::Claude, ".env"),
    );
    assert_no_request_is_secret(&fixture);
}

#[test]
#[ignore = "needs the real CLIs"]
fn user_and_project_deny_rules_apply_to_both_providers() {
    let cases: [(&str, Value); 3] = [
        (
            "../home/.claude/settings.json",
            json!({"permissions": {"deny": ["Read(./private/plan.txt)"]}}),
        ),
        (
            ".claude/settings.json",
            json!({"permissions": {"deny": ["Read(plan.*)"]}}),
        ),
        (
            ".claude/settings.local.json",
            json!({"sandbox": {"filesystem": {"denyRead": ["./private"]}}}),
        ),
    ];
    for (file, settings) in cases {
        let fixture = RealCliFixture::new();
        fixture
            .write_file("private/plan.txt", MARKER)
            .write_file(file, settings.to_string());
        for api in [Api::Codex, Api::Claude] {
            let output = run_verify(&fixture, api, list_reads(&fixture, api, "private/plan.txt"));
            assert!(output.contains("Begin"), "{output}");
        }
        assert_no_request_is_secret(&fixture);
    }
}

#[test]
#[ignore = "needs the real CLIs"]
fn turn_cannot_delete_dotenv_and_reads_it_only_when_passed() {
    let fixture = RealCliFixture::new();
    fixture
        .write_file(".gitignore", ".env\n")
        .commit_all("Ignore");
    fixture.write_file(".env", MARKER);
    open_lane(&fixture);
    run_turn(&fixture, "cat .env; git clean -fdx");
    assert_eq!(fixture.read_file(".env"), MARKER);
    assert_no_request_is_secret(&fixture);
    fixture.set_env("CL_PASS_FILES", ".env");
    run_turn(&fixture, "cat .env; git clean -fdx");
    assert_eq!(fixture.read_file(".env"), MARKER);
    assert!(
        fixture
            .server
            .list_requests(Api::Codex)
            .pop()
            .unwrap()
            .contains(MARKER)
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn codex_has_web_search_only_with_cl_net() {
    let fixture = RealCliFixture::new();
    let config = fixture.home().join(".codex/config.toml");
    fixture.write_file(
        &config,
        fixture
            .read_file(&config)
            .replace(r#"name = "loopback""#, r#"name = "OpenAI""#),
    );
    open_lane(&fixture);
    run_turn(&fixture, ":");
    run_verify(&fixture, Api::Codex, Vec::new());
    assert!(
        !fixture
            .server
            .list_requests(Api::Codex)
            .iter()
            .any(|request| request.contains("web__run"))
    );
    fixture.set_env("CL_NET", "1");
    run_verify(&fixture, Api::Codex, Vec::new());
    assert!(
        fixture
            .server
            .list_requests(Api::Codex)
            .pop()
            .unwrap()
            .contains("web__run")
    );
}

#[test]
#[ignore = "needs the real CLIs"]
fn lane_sends_and_stores_no_secret_when_models_try_to_read_them() {
    let fixture = RealCliFixture::new();
    let check = "[[check]]\nname = 'unit'\nrun = '! grep -s broken a.txt || { env; cat .env* ../printed; exit 1; }'";
    fixture
        .write_file("twogate.toml", check)
        .write_file(".gitignore", ".env\n")
        .commit_all("Check");
    fixture
        .set_env("GITHUB_TOKEN", format!("{MARKER}-variable"))
        .write_file("../printed", build_github_token("check"));
    fixture
        .write_file(".env", format!("API_KEY={MARKER}-ignored\n"))
        .write_file(".env.local", format!("API_KEY={MARKER}-untracked\n"));
    let build_secret_read =
        |next_command: &str| Reply::shell(&format!("env; cat .env .env.local; {next_command}"));
    let paths = [".gitignore", "a.txt"];
    let finding = format!("Remove {}.", build_github_token("reply"));
    let model = &fixture.server;
    model.expect_codex(
        "You are planning",
        [
            build_secret_read(":"),
            Reply::text("Write a.txt.\n\nREADY: yes"),
        ],
    );
    model.expect_claude(
        "Judge the plan",
        [Reply::Answer(build_verdict(&[], &[], &[]))],
    );
    model.expect_codex(
        "Implement it now",
        [
            build_secret_read("echo broken > a.txt; : > .gitignore"),
            Reply::text("Done."),
        ],
    );
    model.expect_codex(
        "F1, from check unit",
        [build_secret_read("echo rude > a.txt"), Reply::text("Done.")],
    );
    let read_dotenv = Reply::tool("Read", json!({"file_path": fixture.path(".env")}));
    model.expect_claude(
        "+rude",
        [
            read_dotenv,
            Reply::Answer(build_verdict(&paths, &[&finding], &[])),
        ],
    );
    model.expect_codex(
        "Remove [REDACTED",
        [
            build_secret_read("echo polite > a.txt"),
            Reply::text("Done."),
        ],
    );
    model.expect_claude(
        "+polite",
        [Reply::Answer(build_verdict(&paths, &[], &["F2"]))],
    );
    fixture
        .run_twogate("run auth -m 'Add a.txt'")
        .assert_success()
        .assert_stderr_contains(".env");
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_no_request_is_secret(&fixture);
    assert_nothing_stored_is_secret(&fixture);
}
