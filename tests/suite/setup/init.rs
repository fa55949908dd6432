//! `init` and `init --uninstall`.

use serde_json::json;

use crate::fixture::{Expectation, Fixture};
use crate::router::build_schema;

const ROLE: &str = ".claude/agents/code-verifier.md";

#[test]
fn init_creates_valid_files_that_match_defaults() {
    let fixture = Fixture::new();
    let request =
        json!({"prompt": "Well?", "schema": build_schema(), "provider": "claude"}).to_string();
    let capture_verifier_settings = || {
        fixture
            .expect_claude(Expectation::answer(json!({"pass": true})))
            .build_twogate("verify --request -")
            .stdin(request.clone())
            .run()
            .assert_success();
        let call = fixture.get_last_call();
        [call.model, call.effort, call.instructions]
    };
    let default_settings = capture_verifier_settings();
    snap!(fixture.run_twogate("init").assert_success());
    assert_eq!(capture_verifier_settings(), default_settings);

    let examples = fixture.read_file("twogate.toml").replace("# [[", "[[");
    let lines = examples.lines().map(|line| {
        if line.contains(" = ") {
            &line[2..]
        } else {
            line
        }
    });
    fixture
        .write_file("twogate.toml", lines.collect::<Vec<_>>().join("\n"))
        .commit_all("Configure");
    fixture
        .run_twogate("doctor")
        .assert_success()
        .assert_stdout_contains("checks: unit");
}

#[test]
fn init_suggests_tools_of_each_project_kind_as_comments() {
    let fixture = Fixture::new();
    let package = json!({
        "scripts": {"test": "echo 'no test specified'", "lint": "eslint", "format": "prettier --check ."},
        "devDependencies": {"prettier": "3"},
    });
    fixture
        .write_file("Cargo.toml", "[package]\n")
        .write_file("package.json", format!("\u{feff}{package}"))
        .write_file("pnpm-lock.yaml", "")
        .write_file(
            "pyproject.toml",
            "# black\n[tool.ruff]\n[tool.pytest.ini_options]\n",
        );
    fixture.run_twogate("init").assert_success();
    let settings = fixture.read_file("twogate.toml");
    assert!(
        settings
            .lines()
            .all(|line| line.is_empty() || line.starts_with('#'))
    );
    snap!(settings[settings.find("# Checks").unwrap()..]);
    fixture.run_twogate("init --uninstall").assert_success();
    assert!(!fixture.path_exists("twogate.toml"));
}

#[test]
fn init_neither_overwrites_files_nor_follows_symlinks() {
    let fixture = Fixture::new();
    fixture.write_file(ROLE, "Mine.");
    std::os::unix::fs::symlink("../elsewhere", fixture.path("twogate.toml")).unwrap();
    fixture
        .run_twogate("init")
        .assert_success()
        .assert_stdout_contains(&format!("kept {ROLE}"))
        .assert_stdout_contains("kept twogate.toml");
    assert!(fixture.read_file(ROLE) == "Mine." && !fixture.path_exists("../elsewhere"));
    fixture
        .build_twogate("init")
        .current_dir("..")
        .run()
        .assert_refused("repository");
}

#[test]
fn uninstall_removes_everything_that_init_created() {
    let fixture = Fixture::new();
    fixture.run_twogate("init").assert_success();
    fixture
        .run_twogate("init --hooks --skills")
        .assert_success();
    assert!(
        fixture.path_exists(".git/hooks/pre-push")
            && fixture.path_exists(".claude/skills/twogate-wave/SKILL.md")
    );
    fixture.write_file(
        "twogate.toml",
        fixture.read_file("twogate.toml").replace('\n', "\r\n"),
    );
    fixture.run_twogate("init --uninstall").assert_success();
    assert!(
        [".claude", ".codex", "twogate.toml", ".git/hooks/pre-push"]
            .iter()
            .all(|path| !fixture.path_exists(path))
    );
    fixture
        .run_twogate("init --uninstall")
        .assert_success()
        .assert_stdout_contains("nothing to remove");
}

#[test]
fn uninstall_keeps_edited_and_foreign_files() {
    let fixture = Fixture::new();
    fixture
        .write_file("twogate.toml", "")
        .write_file(".codex/config.toml", "")
        .run_twogate("init")
        .assert_success();
    fixture.write_file(ROLE, fixture.read_file(ROLE).replace("opus", "sonnet"));
    snap!(fixture.run_twogate("init --uninstall").assert_success());
    assert!(
        [ROLE, "twogate.toml", ".codex/config.toml"]
            .iter()
            .all(|path| fixture.path_exists(path))
    );
}

#[test]
fn init_installs_every_skill_in_given_directory_and_runs_doctor() {
    let fixture = Fixture::new();
    fixture
        .run_twogate("init --skills ../skills")
        .assert_success()
        .assert_stdout_contains("No model turn was taken");
    for skill in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/plugin/skills")).unwrap() {
        let text = fixture.read_file(format!(
            "../skills/twogate-{}/SKILL.md",
            skill.unwrap().file_name().display()
        ));
        assert!(
            text.starts_with("---\n")
                && !text.contains("/twogate:")
                && !text.contains("CLAUDE_PLUGIN_ROOT")
        );
    }
    assert!(!fixture.path_exists("twogate.toml"));
    fixture
        .run_twogate("init --uninstall --skills ../skills")
        .assert_success();
    assert_eq!(
        std::fs::read_dir(fixture.path("../skills"))
            .unwrap()
            .count(),
        0
    );
}
