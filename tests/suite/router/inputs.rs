//! Parsing of requests, schemas, role files and settings, in the formats that editors save.

use std::fmt::Write as _;

use serde_json::json;

use super::{
    ADAPTER, ROLE, VERIFY, build_pass, build_schema, create_fixture, format_verify_command,
};

fn list_encodings(text: &str) -> [Vec<u8>; 5] {
    let windows_text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.trim_end().into(),
        format!("\n\n{text}\n\n").into(),
        windows_text
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        windows_text
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect(),
        windows_text.into(),
    ]
}

#[test]
fn verify_accepts_every_encoding_and_line_ending() {
    let request = format!(
        "{:#}\n",
        json!({"prompt": "Café?", "schema": build_schema(), "label": "menu"})
    );
    let files = [
        ("../request.json", request.as_str()),
        (ROLE, "---\nmodel: sonnet\n---\nBe naïve.\nThen doubt.\n"),
        (ADAPTER, "model = \"sol\"\n"),
        ("twogate.toml", "provider = \"both\"\n"),
    ];
    let fixture = create_fixture();
    for encoding_index in 0..5 {
        for (path, text) in files {
            fixture.write_file(path, &list_encodings(text)[encoding_index]);
        }
        fixture
            .expect_codex(
                build_pass()
                    .when_prompt_contains("Be naïve.\nThen doubt.\n")
                    .when_prompt_contains("Café?"),
            )
            .expect_claude(build_pass().when_prompt_contains("Café?"));
        fixture
            .run_twogate("verify --request ../request.json")
            .assert_success()
            .assert_stderr_contains("menu")
            .assert_stderr_contains("codex (sol,")
            .assert_stderr_contains("claude (claude-sonnet-5-6,");
    }
}

#[test]
fn verify_reads_prompt_schema_or_request_from_stdin() {
    let fixture = create_fixture();
    fixture.expect_codex(build_pass().when_prompt_contains("Well?").times(4));
    for (args, stdin) in [
        ("verify --schema ../schema.json", "Well?".into()),
        ("verify - --schema ../schema.json", "Well?".into()),
        ("verify Well? --schema -", build_schema().to_string()),
        (
            "verify --request -",
            json!({"prompt": "Well?", "schema": build_schema(), "provider": null}).to_string(),
        ),
    ] {
        fixture
            .build_twogate(args)
            .stdin(stdin)
            .run()
            .assert_success();
    }
}

#[test]
fn verify_accepts_every_role_that_claude_code_accepts() {
    let fixture = create_fixture();
    fixture.write_file(
        fixture.home().join(".claude/settings.json"),
        r#"{"model": "fable"}"#,
    );
    for (role, model) in [
        (
            "---\ndescription: Use when: a change is done. Example: user: \"check\"\nmodel: haiku\n---\nBody",
            "haiku",
        ),
        (
            "---\ndescription: [fast] *careful* checks\ntools: [Read, Grep]\nmodel: 'haiku' # cheap\n---  \nBody",
            "haiku",
        ),
        (
            "---\ndescription: |\n  model: haiku\ntools:\n\t- Read\n---\nBody",
            "opus",
        ),
        ("---\nmodel: inherit\neffort: High\n---\nBody", "fable"),
        ("---\nmodel:\n---\nBody", "opus"),
        ("---\n---\nBody", "opus"),
        (
            "---\nmodel: opus\nmodel: haiku\neffort: 50\n---\nBody",
            "haiku",
        ),
        ("---\rmodel: haiku\r---\rBody", "haiku"),
        ("Body", "opus"),
    ] {
        fixture
            .write_file(ROLE, role)
            .expect_claude(build_pass())
            .run_twogate(&format_verify_command("claude"))
            .assert_success();
        let call = fixture.get_last_call();
        assert_eq!(
            [call.model, call.instructions].map(Option::unwrap),
            [model, "Body"],
            "{role}"
        );
    }
}

#[test]
fn verify_refuses_invalid_file_with_line_and_cause() {
    let fixture = create_fixture();
    let mut table = String::new();
    let check = "[[check]]\nname = 'unit'\nrun = 'true'\n";
    for (path, content) in [
        (ROLE, "\n"),
        (ROLE, "---\nmodel: opus\nBody"),
        (ROLE, "---\nname: x\neffort: extreme\n---\nBody"),
        (
            ROLE,
            "\n---\nmodel: --dangerously-skip-permissions\n---\nBody",
        ),
        (ROLE, "---\nname: x\nmodel: [a, b]\n---\nBody"),
        (ROLE, "---\nname: x\nmodel:haiku\ntools: Read\n---\nBody"),
        (ADAPTER, "name = 'x'\nmodel = sol"),
        (ADAPTER, "name = 'x'\nmodel = 5"),
        ("twogate.toml", "\nprovider = 'gemini'"),
        ("twogate.toml", "[[checks]]\nname = 'unit'"),
        ("twogate.toml", &format!("{check}timeout = 'soon'")),
        ("twogate.toml", &check.repeat(2)),
        ("twogate.toml", "review_sandbox = 'workspace-write'"),
        ("twogate.toml", "sandbox = 'danger-full-access'"),
        ("twogate.toml", "net = true"),
        ("twogate.toml", "writable_roots = ['/']"),
        (
            "../home/.claude/settings.json",
            "{\n\"env\": {\"KEY\": \"secret\",}}",
        ),
    ] {
        let output = fixture
            .write_file(path, content)
            .run_twogate(&format_verify_command("both"))
            .assert_exit_code(2);
        writeln!(table, "{content:?}\n{}", fixture.redact(&output.stderr)).unwrap();
        fixture.remove_path(path);
    }
    assert!(fixture.list_called_programs().is_empty() && fixture.list_probes().is_empty());
    snap!(table);
}

#[test]
fn verify_refuses_invalid_request_before_starting_any_process() {
    let fixture = create_fixture();
    let oversized_schema = json!({"type": "string", "description": "x".repeat(600_000)});
    for (request, reason) in [
        (
            json!({"prompt": " \n", "schema": build_schema()}),
            "the prompt is empty",
        ),
        (json!({"prompt": "x"}), "missing field `schema`"),
        (
            json!({"prompt": "x", "schema": build_schema(), "provider": "gemini"}),
            "unknown variant `gemini`",
        ),
        (
            json!({"prompt": "x", "schema": build_schema(), "model": "mini"}),
            "unknown field `model`",
        ),
        (json!({"prompt": "x", "schema": {"type": "objekt"}}), "type"),
        (
            json!({"prompt": "x", "schema": oversized_schema, "provider": "both"}),
            "the schema is larger than",
        ),
        (
            json!({"prompt": "x".repeat(1 << 20), "schema": build_schema(), "provider": "both"}),
            "characters",
        ),
        (json!("x"), "an object with a prompt and a schema"),
    ] {
        fixture
            .build_twogate("verify --request -")
            .stdin(request.to_string())
            .run()
            .assert_refused(reason);
    }
    fixture
        .run_twogate("verify x --schema absent.json")
        .assert_refused("could not read absent.json");
    fixture
        .run_twogate("verify --schema -")
        .assert_refused("cannot both come from standard input");
    fixture
        .run_twogate(&format!("{VERIFY} --timeout soon"))
        .assert_refused("not a number of seconds");
    fixture
        .build_twogate(VERIFY)
        .env("CL_PROVIDER", "gemini")
        .run()
        .assert_refused("CL_PROVIDER: provider must be");
    assert!(fixture.list_called_programs().is_empty() && fixture.list_probes().is_empty());
}
