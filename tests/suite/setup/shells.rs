//! Shell completions, shell functions and the man page.

use crate::fixture::Fixture;

fn list_commands(fixture: &Fixture) -> Vec<String> {
    let help = fixture.run_twogate("--help").assert_success().stdout;
    let command_lines = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let names: Vec<_> = command_lines
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(names.contains(&"verify"));
    names.into_iter().map(str::to_owned).collect()
}

#[test]
fn completions_and_man_page_cover_every_command() {
    let fixture = Fixture::new();
    let man_page = fixture.run_twogate("man").assert_success().stdout;
    let commands = list_commands(&fixture);
    for shell in ["bash", "zsh", "fish"] {
        let script = fixture
            .run_twogate(["completions", shell])
            .assert_success()
            .stdout;
        assert!(
            commands.iter().all(|name| script.contains(name)) && script.contains("schema"),
            "{shell}"
        );
    }
    assert!(
        commands
            .iter()
            .all(|name| man_page.contains(&format!(".SH \"TWOGATE {}\"", name.to_uppercase())))
    );
    assert!(man_page.contains(r"twogate verify \-\-request request.json"));
}

#[test]
fn shell_init_functions_forward_arguments_unchanged() {
    let fixture = Fixture::new();
    fixture
        .write_file(
            "../functions",
            fixture.run_twogate("shell-init").assert_success().stdout,
        )
        .uninstall_program("twogate");
    fixture.write_script("../bin/twogate", r#"printf '[%s]' "$@"; echo; exit 3"#);
    let script = r#"set -u; . ../functions
        cl_gate_plan auth; cl_record_verdict auth plan approve; cl_record_verdict auth review revise "- two words"
        cl_record_verdict auth plan maybe; echo $?; cl_codex_gate auth; cl_revise auth "- it's"; cl_status; echo $?"#;
    let expected = "[show][auth][plan]\n[approve][--][auth][plan]\n[reject][--][auth][review][- two words]\n2\n\
        [gate][--provider][codex][auth]\n[revise][--][auth][- it's]\n[status]\n3\n";
    for shell in [which::which("bash").unwrap()]
        .into_iter()
        .chain(which::which("zsh"))
    {
        assert_eq!(
            fixture
                .build_command(&shell, ["-c", script])
                .run()
                .assert_success()
                .stdout,
            expected,
            "{}",
            shell.display()
        );
    }
}
