//! The user's settings file.

use serde_json::json;

use crate::fixture::lane::build_write_turn;
use crate::fixture::{Call, Expectation, Fixture, LaneFixture};
use crate::validate::build_review;

const USER_FILE: &str = "../home/.config/twogate/config.toml";
const ROLE_FILE: &str = ".claude/agents/code-verifier.md";

/// Validates a change that no earlier call has seen, and returns Codex's call and Claude's.
fn run_validate(fixture: &Fixture) -> [Call; 2] {
    let call_count = fixture.list_calls().len();
    let review = Expectation::answer(build_review(&["a.txt"], &[]));
    fixture
        .write_file("a.txt", format!("{call_count}\n"))
        .expect_codex(review.clone())
        .expect_claude(review)
        .run_twogate("validate")
        .assert_success();
    fixture.remove_path("a.txt");
    let mut calls = fixture.list_calls().split_off(call_count);
    calls.sort_by_key(|call| call.program != "codex");
    calls.try_into().unwrap()
}

/// Returns the value and the source that `doctor` reports for `key`.
fn get_effective_setting(fixture: &Fixture, key: &str) -> String {
    let report = fixture.run_twogate("doctor --json").parse_json();
    let settings = report["settings"].as_array().unwrap();
    let setting = settings.iter().find(|entry| entry["key"] == key).unwrap();
    let [value, source] = ["value", "source"].map(|name| setting[name].as_str().unwrap());
    format!("{value} from {}", source.rsplit('/').next().unwrap())
}

#[test]
fn reviewer_model_and_effort_follow_precedence_order() {
    let fixture = Fixture::new();
    let assert_claude_uses = |model: &str, effort: &str, source: &str| {
        let [codex, claude] = run_validate(&fixture);
        assert_eq!(claude.model.as_deref(), Some(model));
        assert_eq!(claude.effort.as_deref(), Some(effort));
        assert_eq!(
            get_effective_setting(&fixture, "claude_model"),
            format!("{model} from {source}")
        );
        assert_eq!(
            get_effective_setting(&fixture, "review_effort (claude)"),
            format!(
                "{effort} from {}",
                source.replace("CLAUDE_MODEL", "REVIEW_EFFORT")
            )
        );
        codex
    };
    assert_claude_uses("opus", "xhigh", "default");

    fixture.write_file(
        USER_FILE,
        "claude_model = 'personal'\nreview_model = 'critic'\nreview_effort = 'low'\n",
    );
    let codex = assert_claude_uses("personal", "low", "config.toml");
    assert_eq!(codex.model.as_deref(), Some("critic"));

    fixture
        .write_file(ROLE_FILE, "---\nmodel: role\neffort: medium\n---\n")
        .commit_all("Role");
    let codex = assert_claude_uses("role", "medium", "code-verifier.md");
    assert_eq!(codex.effort.as_deref(), Some("low"));

    fixture
        .write_file(
            "twogate.toml",
            "claude_model = 'team'\nreview_effort = 'high'\n",
        )
        .commit_all("Settings");
    assert_claude_uses("team", "high", "twogate.toml");

    fixture
        .set_env("CL_CLAUDE_MODEL", "variable")
        .set_env("CL_REVIEW_EFFORT", "max");
    let codex = assert_claude_uses("variable", "max", "CL_CLAUDE_MODEL");
    assert_eq!(codex.effort.as_deref(), Some("max"));
}

#[test]
fn verify_ignores_review_models_and_effort_but_uses_provider() {
    let fixture = Fixture::new();
    fixture
        .write_file(
            USER_FILE,
            "provider = 'claude'\nclaude_model = 'personal'\n",
        )
        .write_file("../schema.json", r#"{"type": "object"}"#)
        .set_env("CL_REVIEW_EFFORT", "low")
        .expect_claude(Expectation::answer(json!({})))
        .run_twogate("verify Question --schema ../schema.json")
        .assert_success();
    let call = fixture.get_last_call();
    assert_eq!(call.model.as_deref(), Some("opus"));
    assert_eq!(call.effort.as_deref(), Some("xhigh"));
    fixture
        .expect_codex(Expectation::answer(json!({})).respond_with("no"))
        .run_twogate("verify Question --schema ../schema.json --provider codex")
        .assert_exit_code(4);
}

#[test]
fn repository_file_narrows_user_sandbox_and_never_widens_it() {
    for (user_mode, repository_mode, source) in [
        ("read-only", "workspace-write", "config.toml"),
        ("danger-full-access", "read-only", "twogate.toml"),
    ] {
        let fixture = LaneFixture::new();
        fixture
            .write_file(USER_FILE, format!("sandbox = '{user_mode}'\n"))
            .write_file("twogate.toml", format!("sandbox = '{repository_mode}'\n"))
            .commit_all("Settings");
        let fixture = fixture.with_ready_lane();
        fixture
            .expect_codex(Expectation::implement().in_sandbox("read-only"))
            .run_twogate("impl auth")
            .assert_success();
        assert_eq!(
            get_effective_setting(&fixture, "sandbox"),
            format!("read-only from {source}")
        );
    }
}

#[test]
fn user_file_widens_write_turn_and_stays_read_only() {
    let fixture = LaneFixture::new().with_ready_lane();
    let settings = format!(
        "writable_roots = '~/.config'\npass_env = ['NPM_TOKEN']\n\
         trusted_paths = ['~/.config/tools', '{}']\n",
        env!("CARGO_MANIFEST_DIR")
    );
    fixture
        .write_file(USER_FILE, settings)
        .write_file("../home/.config/tools/program", "")
        .set_env("CL_TRUSTED_PATHS", "")
        .set_env("NPM_TOKEN", "first")
        .set_env("OTHER_TOKEN", "second");
    let turn = build_write_turn().run_shell("test \"$NPM_TOKEN-$OTHER_TOKEN\" = first-");
    fixture.implement_lane("auth", turn).assert_success();
    let call = fixture.get_last_call();
    let profile = &call.config["permissions.twogate"]["filesystem"];
    let get_access = |path| &profile[fixture.home().join(path).to_str().unwrap()];
    assert_eq!(get_access(".config"), "write", "{profile}");
    assert_eq!(get_access(".config/twogate"), "read", "{profile}");
    assert_eq!(get_access(".config/tools"), "read", "{profile}");
    assert!(!call.env.contains_key("CL_WRITABLE_ROOTS"));
}

#[test]
fn turn_is_refused_if_it_could_replace_link_to_user_file() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .run_shell("mkdir ../elsewhere && ln -s ../elsewhere config")
        .assert_success();
    fixture.set_env("XDG_CONFIG_HOME", fixture.path("config"));
    fixture
        .run_twogate("impl auth")
        .assert_exit_code(2)
        .assert_stderr_contains("a turn could replace the link");
}

#[test]
fn absolute_xdg_config_home_selects_user_file() {
    let fixture = Fixture::new();
    fixture
        .write_file(USER_FILE, "max_rounds = 2\n")
        .write_file("xdg/twogate/config.toml", "max_rounds = 3\n");
    for (directory, expected) in [("xdg".into(), 2), (fixture.path("xdg"), 3)] {
        fixture.set_env("XDG_CONFIG_HOME", directory);
        assert_eq!(
            get_effective_setting(&fixture, "max_rounds"),
            format!("{expected} from config.toml")
        );
    }
}

#[test]
fn user_file_in_utf16_with_crlf_is_read() {
    let fixture = Fixture::new();
    let units = "\u{feff}# Mine\r\nwriter = \"claude\"\r\n".encode_utf16();
    let bytes: Vec<_> = units.flat_map(u16::to_le_bytes).collect();
    fixture.write_file(USER_FILE, bytes);
    assert_eq!(
        get_effective_setting(&fixture, "writer"),
        "claude from config.toml"
    );
}

#[test]
fn invalid_user_file_is_refused_with_line_and_cause() {
    let fixture = Fixture::new();
    fixture.write_file("a.txt", "new\n");
    for (line, cause) in [
        ("colour = true", "unknown key `colour`, expected one of"),
        ("CL_NET = 1", "unknown key `CL_NET`, expected `net`"),
        ("git_guard = false", "`git_guard` is read only from the"),
        ("[[check]]", "`check` belongs in the repository's"),
        ("net = [true]", "net: expected one value, found array"),
        ("review_effort = 'hihg'", "review_effort: effort must be"),
        ("claude_model = '--help'", "claude_model: \"--help\" is not"),
        ("max_rounds = 0", "max_rounds: \"0\" is not a positive"),
        ("pass_files = ['.env']", "pass_files: \".env\" must start"),
        (
            "writable_roots = '/a:/b'",
            "writable_roots: \"/a:/b\" contains",
        ),
        ("pass_env = ['KEY=value']", "pass_env: entry 1 is not a"),
    ] {
        fixture
            .write_file(USER_FILE, format!("# Mine\n{line}\n"))
            .run_twogate("validate")
            .assert_refused(&format!("twogate/config.toml, line 2: {cause}"));
    }
    fixture
        .run_twogate("doctor")
        .assert_exit_code(1)
        .assert_stdout_contains("config.toml, line 2");
}

#[test]
fn every_documented_setting_has_user_file_key() {
    let documentation = include_str!("../../../docs/settings.md");
    let fixture = Fixture::new();
    let report = fixture.run_twogate("doctor").assert_success().stdout;
    let variables = documentation
        .lines()
        .filter_map(|line| line.strip_prefix("| `CL_")?.split('`').next());
    let missing: Vec<_> = variables
        .filter(|name| !report.contains(&format!("{} ", name.to_lowercase())))
        .filter(|name| *name != "REPO")
        .collect();
    assert_eq!(missing, ["GIT_GUARD"]);
}
