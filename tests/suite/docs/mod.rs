//! Checks the documentation against the binary: commands succeed, flags exist and links resolve.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::json;

use crate::fixture::{Expectation, Fixture};

/// Prefixes of lines that build or test twogate itself, or that need the real Claude Code.
/// `./gates.sh` and `./gates.sh real` run those.
const SKIPPED_PREFIXES: [&str; 5] = [
    "cargo ",
    "./gates.sh",
    "./stubs/tour.sh",
    "claude ",
    "CLAUDE_CODE_",
];

/// Stops a page's script at the first failure. Exit code 3 (action required) from `status` or
/// `wave` is not a failure.
const SCRIPT_PRELUDE: &str = r#"set -e
twogate() { command twogate "$@" || { code=$?; [ "$1:$code" = status:3 ] || [ "$1:$code" = wave:3 ] || exit $code; }; }"#;

fn load_pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let skills = fs::read_dir(root.join("plugin/skills"))
        .unwrap()
        .map(|entry| entry.unwrap().path().join("SKILL.md"));
    let paths = docs
        .chain(skills)
        .chain([root.join("README.md")])
        .filter(|path| path.extension().unwrap() == "md");
    paths
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// Creates a branch with one unpushed commit, the files that the documentation names, and stubs
/// that approve everything.
fn create_fixture() -> Fixture {
    let fixture = Fixture::new();
    let schema = json!({"type": "object", "properties": {"holds": {"type": "boolean"}}});
    let request = json!({"prompt": "Is it sorted?", "schema": schema});
    for name in ["brief.md", "auth.md", "search.md", "question.md"] {
        fixture.write_file(name, "Rate-limit the login route\n");
    }
    fixture
        .write_file("verdict.json", schema.to_string())
        .write_file("findings.json", schema.to_string());
    fixture
        .write_file("request.json", request.to_string())
        .write_file("requests.jsonl", request.to_string())
        .commit_all("Add the inputs");
    fixture.add_remote();
    fixture.run_git("push -q origin main:release");
    fixture
        .write_file("README.md", "# Changed\n")
        .commit_all("Change the title");

    let build_reviewer = || {
        Expectation::answer(json!({}))
            .respond_with_output_of(include_str!("reviewer.sh"))
            .always()
    };
    fixture
        .expect_codex(Expectation::plan("# A plan").always())
        .expect_codex(Expectation::replan("# A better plan").always())
        .expect_codex(build_reviewer());
    fixture
        .expect_codex(
            Expectation::implement()
                .run_shell(r#"echo more >> "$(basename "$PWD").txt""#)
                .always(),
        )
        .expect_claude(build_reviewer());
    fixture
}

#[test]
fn documented_commands_succeed_in_page_order() {
    let block_pattern = Regex::new(r"(?ms)^```sh\n(.*?)^```").unwrap();
    let mut command_count = 0;
    for (path, page) in load_pages()
        .iter()
        .filter(|(path, _)| !path.ends_with("SKILL.md"))
    {
        let lines = block_pattern
            .captures_iter(page)
            .flat_map(|captures| captures.get(1).unwrap().as_str().lines());
        let lines: Vec<_> = lines
            .filter(|line| {
                !SKIPPED_PREFIXES
                    .iter()
                    .any(|prefix| line.starts_with(prefix))
            })
            .collect();
        if !lines.is_empty() {
            let script = format!("{SCRIPT_PRELUDE}\n{}", lines.join("\n"));
            let fixture = create_fixture();
            if path.ends_with("ci.md") {
                // This page requires a released change.
                fixture
                    .run_shell(
                        "git push -q && twogate run auth brief.md && twogate release auth --commit",
                    )
                    .assert_success();
            }
            let output = fixture.build_command("bash", ["-c", &script]).run();
            assert_eq!(output.exit_code, 0, "{}\n{}", path.display(), output.stderr);
            command_count += lines.len();
        }
    }
    assert!(
        command_count > 30,
        "only {command_count} commands were found"
    );
}

/// Whether `help` contains `flag` as a whole token, so that `--max` does not match `--max-rounds`.
fn has_flag(help: &str, flag: &str) -> bool {
    help.split(|character: char| !character.is_ascii_alphanumeric() && character != '-')
        .any(|token| token == flag)
}

#[test]
fn has_flag_matches_only_whole_flags() {
    let help = "  -m, --message <TEXT>\n      --max-rounds <N>\n      --skills[=<DIR>]";
    for flag in ["-m", "--message", "--max-rounds", "--skills"] {
        assert!(has_flag(help, flag), "{flag}");
    }
    for flag in ["--max", "--skill", "-r", "-s", "-message"] {
        assert!(!has_flag(help, flag), "{flag}");
    }
}

#[test]
fn documented_commands_and_flags_exist_and_have_examples() {
    let fixture = Fixture::new();
    let command_pattern = Regex::new(r"(?m)(?:`|^ *)twogate ([a-z][a-z-]*)([^`\n|&;#]*)").unwrap();
    let flag_pattern = Regex::new(r" (--?[a-z][a-z-]*)").unwrap();
    let code_pattern = Regex::new(r"(?ms)^```.*?^```|`[^`]*`").unwrap();
    let mut help_by_command = BTreeMap::new();
    for (path, page) in load_pages() {
        for captures in code_pattern
            .find_iter(&page)
            .flat_map(|code| command_pattern.captures_iter(code.as_str()))
        {
            let help = help_by_command
                .entry(captures[1].to_owned())
                .or_insert_with(|| fixture.run_twogate([&captures[1], "--help"]).stdout);
            assert!(
                help.contains("Example"),
                "{}: {}",
                path.display(),
                &captures[0]
            );
            for flag in flag_pattern.captures_iter(&captures[2]) {
                assert!(
                    has_flag(help, &flag[1]),
                    "{}: {}",
                    path.display(),
                    &captures[0]
                );
            }
        }
    }
    let main_help = fixture.run_twogate("--help").assert_success().stdout;
    let commands = Regex::new(r"(?m)^  ([a-z][a-z-]*)  ")
        .unwrap()
        .captures_iter(&main_help)
        .map(|captures| captures[1].to_owned())
        .collect::<Vec<_>>();
    assert!(commands.len() > 30, "{commands:?}");
    for command in commands.iter().filter(|command| *command != "help") {
        assert!(
            fixture
                .run_twogate([command, "--help"])
                .assert_success()
                .stdout
                .contains(&format!("twogate {command}")),
            "{command}"
        );
        assert!(
            fixture
                .run_twogate([command, "--help"])
                .stdout
                .contains("Example"),
            "{command}"
        );
    }
}

#[test]
fn links_resolve_and_readme_lists_every_page() {
    let link_pattern = Regex::new(r"\]\(([^):#]+)(?:#([^)]*))?\)").unwrap();
    let pages = load_pages();
    for (path, page) in &pages {
        for captures in link_pattern.captures_iter(page) {
            let target = fs::read(path.with_file_name(&captures[1]))
                .unwrap_or_else(|_| panic!("{}: {}", path.display(), &captures[0]));
            let headings = String::from_utf8_lossy(&target)
                .to_lowercase()
                .replace(' ', "-");
            let anchor = captures
                .get(2)
                .map(|anchor| format!("#-{}\n", anchor.as_str()));
            assert!(
                anchor.is_none_or(|anchor| headings.contains(&anchor)),
                "{}: {}",
                path.display(),
                &captures[0]
            );
        }
    }
    let readme = &pages.last().unwrap().1;
    for (path, _) in pages
        .iter()
        .filter(|(path, _)| path.parent().unwrap().ends_with("docs"))
    {
        assert!(
            readme.contains(&format!("(docs/{})", path.file_name().unwrap().display())),
            "{}",
            path.display()
        );
    }
}
