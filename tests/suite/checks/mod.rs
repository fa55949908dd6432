//! Execution of repository checks, through `doctor --checks`. The stub's sandbox enforces nothing.

use serde_json::Value;

use crate::fixture::{Expectation, Fixture, Signal, wait_until};

/// Configures `command` as the only check, runs it, and returns its diagnostic.
fn run_check(fixture: &Fixture, command: &str, timeout_seconds: u32) -> Value {
    fixture.write_file(
        "twogate.toml",
        format!("[[check]]\nname = 'unit'\ntimeout = {timeout_seconds}\nrun = '''{command}'''"),
    );
    let mut report = fixture
        .build_twogate("doctor --checks --json")
        .env("CL_PROVIDER", "codex")
        .run()
        .parse_json();
    let diagnostic = report["findings"].as_array_mut().unwrap().pop().unwrap();
    assert_eq!(diagnostic["check"], "check unit");
    diagnostic
}

pub fn get_check_detail(fixture: &Fixture, command: &str) -> String {
    run_check(fixture, command, 600)["detail"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn get_sandbox_args(fixture: &Fixture) -> String {
    let probes = fixture.list_probes();
    let check = probes
        .iter()
        .rfind(|probe| probe.has_arg("sh"))
        .expect("no sandbox probe ran `sh`");
    fixture.redact(&check.args.join("\n"))
}

#[test]
fn check_runs_in_repo_root_with_private_network_and_temp_dir() {
    let fixture = Fixture::new();
    assert_eq!(
        get_check_detail(&fixture, r#"test -f README.md && touch "$TMPDIR/litter""#),
        "passed"
    );
    assert_eq!(fixture.list_temp_files(), [] as [std::path::PathBuf; 0]);
    snap!(get_sandbox_args(&fixture));
}

#[test]
fn failure_reports_exit_code_and_tail_of_interleaved_output() {
    let fixture = Fixture::new();
    let message = get_check_detail(
        &fixture,
        r"i=0; while [ $((i += 1)) -le 5000 ]; do echo $i; done; printf '\033[31mred\n' >&2; printf last; exit 101",
    );
    assert!(
        message.starts_with("exit 101\n")
            && message.ends_with("5000\nred\nlast")
            && message.len() < 9000,
        "{message}"
    );
}

#[test]
fn check_is_terminated_on_timeout() {
    let diagnostic = run_check(&Fixture::new(), "sleep 600", 1);
    assert_eq!(
        [&diagnostic["health"], &diagnostic["detail"]],
        ["failed", "timed out after 1 s"]
    );
}

#[test]
fn background_process_of_check_is_terminated() {
    let fixture = Fixture::new();
    assert_eq!(
        get_check_detail(&fixture, "sleep 600 & echo $! > ../pid"),
        "passed"
    );
    let ps_output = std::process::Command::new("ps")
        .args(["-o", "stat=", "-p", fixture.read_file("../pid").trim()])
        .output()
        .unwrap();
    std::assert_matches!(
        ps_output.stdout.trim_ascii().first(),
        None | Some(b'Z'),
        "{ps_output:?}"
    );
}

#[test]
fn missing_program_is_distinguished_from_check_failure() {
    let fixture = Fixture::new();
    assert_eq!(
        get_check_detail(&fixture, "true && pytest -q"),
        "the check \"unit\" could not run: `pytest` is not on PATH"
    );
    // The change under review may have deleted a script, or added the missing command to one.
    assert!(
        get_check_detail(&fixture, "./test.sh").starts_with("exit 127, a command was not found")
    );
    fixture.write_script("test.sh", "pytest");
    assert!(
        get_check_detail(&fixture, "./test.sh").starts_with("exit 127, a command was not found")
    );
}

#[test]
fn sandbox_startup_error_is_neither_failure_nor_pass() {
    for exit_code in [0, 1] {
        let fixture = Fixture::new();
        fixture.expect_codex(
            Expectation::probe("sandbox")
                .write_stderr("bwrap: no namespaces")
                .exit_with(exit_code)
                .always(),
        );
        let message = get_check_detail(&fixture, "touch ran");
        assert!(
            message.starts_with("its sandbox cannot start")
                && message.contains("bwrap: no namespaces"),
            "{message}"
        );
        assert!(!fixture.path_exists("ran"));
    }
}

#[test]
fn user_environment_widens_check_sandbox() {
    let fixture = Fixture::new();
    fixture
        .write_file("../my cache/keep", "")
        .write_file("../other/keep", "");
    fixture
        .set_env("CL_NET", "1")
        .set_env("CL_WRITABLE_ROOTS", "../my cache:../other");
    assert_eq!(get_check_detail(&fixture, "true"), "passed");
    let args = get_sandbox_args(&fixture);
    assert!(
        args.contains(r#""[ROOT]/my cache"="write","[ROOT]/other"="write""#)
            && !args.contains("network_proxy")
    );

    fixture
        .set_env("CL_CHECK_SANDBOX", "danger-full-access")
        .uninstall_program("codex");
    assert_eq!(get_check_detail(&fixture, "true"), "passed");
}

#[test]
fn writable_root_overlapping_git_dir_is_refused() {
    let fixture = Fixture::new();
    fixture.add_remote();
    std::os::unix::fs::symlink(fixture.path(".git"), fixture.path("../link")).unwrap();
    for root in [
        ".git",
        ".git/hooks",
        "..",
        "/",
        "../link",
        "../origin.git/refs",
    ] {
        fixture
            .write_file(".git/hooks/keep", "")
            .set_env("CL_WRITABLE_ROOTS", root);
        assert!(
            get_check_detail(&fixture, "touch ran")
                .ends_with("would let a turn write to a git directory"),
            "{root}"
        );
    }
    assert!(!fixture.path_exists("ran"));
}

#[test]
fn next_command_removes_mount_points_of_killed_check() {
    for next_command in ["status", "validate --skip review --skip codex"] {
        let fixture = Fixture::new();
        let check =
            "[[check]]\nname = 'unit'\nrun = 'test -e started || { touch started; sleep 60; }'";
        fixture
            .write_file("twogate.toml", check)
            .commit_all("Add a check");
        fixture.run_git("config include.path ../config/local.gitconfig");
        fixture
            .write_file(".git/info/exclude", ".mcp.json\nCLAUDE.local.md\nstarted\n")
            .write_file("a.txt", "change\n");
        let mut process = fixture.spawn_twogate("validate --skip review --skip codex");
        wait_until("the check to start", || {
            fixture.path_exists("started").then_some(())
        });
        let mount_points = ["config", ".mcp.json"];
        fixture.run_twogate("status");
        assert_eq!(
            mount_points.map(|path| fixture.path_exists(path)),
            [true; 2]
        );
        process.send_signal(Signal::KILL);
        process.wait();
        fixture.write_file("CLAUDE.local.md", "The user's file\n");

        fixture.run_twogate(next_command).assert_success();
        assert_eq!(
            mount_points.map(|path| fixture.path_exists(path)),
            [false; 2]
        );
        assert!(fixture.path_exists("CLAUDE.local.md"));
    }
}
