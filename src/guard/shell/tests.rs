//! Compares the interpreter's actions with expected values and with a real run of bash.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::select;

use super::{Action, ActionHandler, Outcome, interpret_script};
use crate::guard::classify::{PublishRisk, classify_command};

/// The recorded form of `Action::Unanalyzable`.
const UNANALYZABLE: &str = "Unanalyzable";

/// Records a git call as `DIRECTORY: ARG|ARG`, with `?` for an unknown value. Every directory
/// except `missing` exists.
#[derive(Default)]
struct ActionRecorder(Vec<String>);

impl ActionHandler for ActionRecorder {
    type State = ();

    fn handle_action(&mut self, (): &(), action: &Action, _: &str) -> Outcome<()> {
        self.0.push(match action {
            Action::Git(call) => {
                let directory = call.directory.as_deref().unwrap_or(Path::new("?"));
                let mut args = call.args.iter().map(|arg| arg.as_deref().unwrap_or("?"));
                format!("{}: {}", directory.display(), args.join("|"))
            }
            Action::Write(path) => format!("write {}", path.display()),
            other => format!("{other:?}"),
        });
        Outcome::either(())
    }

    fn enter_directory(&mut self, directory: &Path) -> bool {
        !directory.ends_with("missing")
    }
}

fn record_actions(script: &str, directory: &str) -> Vec<String> {
    let mut recorder = ActionRecorder::default();
    let env = BTreeMap::from([
        ("PWD".to_owned(), Some(directory.to_owned())),
        ("HOME".to_owned(), Some("/home".to_owned())),
    ]);
    interpret_script(&mut recorder, script, env, Vec::new(), ());
    recorder.0
}

/// Each case is a script and its expected actions, joined by `; `.
#[track_caller]
fn assert_actions(cases: &[(&str, &str)]) {
    let mut mismatches = Vec::new();
    for (script, expected) in cases {
        let actual = record_actions(script, "/r").join("; ");
        if actual != *expected {
            mismatches.push(format!("{script:?}: expected {expected:?}, got {actual:?}"));
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn cd_changes_directory_within_its_subshell() {
    assert_actions(&[
        ("cd a && git push", "/r/a: push"),
        (
            "cd a; cd ../b; git push; cd -; git tag",
            "/r/b: push; /r/a: tag",
        ),
        ("(cd a; git push); git tag", "/r/a: push; /r: tag"),
        ("cd a | cat; cd b & git push", "/r: push"),
        (
            "cd a && git status 2>&1 | tail; git push",
            "/r/a: status; /r/a: push",
        ),
        ("cd missing && git push", "/r/missing: push"),
        ("cd missing || exit 1; git push", "/r/missing: push"),
        ("cd missing; git push", "?: push"),
        ("test -d a && cd a; git push", "?: push"),
        ("cd \"$elsewhere\" && git push", "?: push"),
        (
            "pushd ~/a >/dev/null; git push; popd; git tag",
            "write /dev/null; /home/a: push; /r: tag",
        ),
        (
            "for d in a b; do (cd $d && git push); done",
            "/r/a: push; /r/b: push",
        ),
        ("env -C a git push; git tag", "/r/a: push; /r: tag"),
        ("cd \"$(pwd)/a\" && git push", "/r/a: push"),
    ]);
}

#[test]
fn quotes_and_variables_expand_to_git_arguments() {
    assert_actions(&[
        (r#"\git "pu"'sh' a\ b"#, "/r: push|a b"),
        ("git pu\\\nsh \\\n origin", "/r: push|origin"),
        (
            "g=git v='push origin'; $g $v \"x $v\"",
            "/r: push|origin|x push origin",
        ),
        ("b=one git push $b", "/r: push|?"),
        ("b=one; read b; git push $b", "/r: push|?"),
        (
            "git add *.rs {a,b} '*.c' @{u} a^{tree}",
            "/r: add|?|?|*.c|@{u}|a^{tree}",
        ),
        ("git > log push origin", "write /r/log; /r: push|origin"),
        ("ls | cat | cat # x\ngit push 2>&1", "/r: push"),
        ("ls\n\\git push", "/r: push"),
        ("git push 2>&1 origin", "/r: push|origin"),
        (
            "git commit -m 'a' -m \"b\n\nc\" # git push",
            "/r: commit|-m|a|-m|b\n\nc",
        ),
    ]);
}

#[test]
fn wrapped_git_calls_are_detected() {
    for script in [
        "/usr/bin/git push",
        "env -u X A=1 git push",
        "command git push",
        "timeout -k 1 5 nice -n 3 git push",
        "time git push",
        "bash -euo pipefail -c 'git push'",
        "sh -c 'git \"$1\"' sh push",
        "eval git push",
        "bash <<'EOF'\ngit push\nEOF",
        "f() { git \"$@\"; }; f push",
        "if ! git push; then echo no; fi",
        "case $x in a) git push;; esac",
        "echo \"$(git push)\"",
        "x=`git push`",
        "[ -n \"$(git push)\" ]",
        "cat <(git push)",
        "echo ${x:-$(git push)}",
    ] {
        assert_actions(&[(script, "/r: push")]);
    }
}

#[test]
fn here_documents_yield_exactly_the_executed_commands() {
    assert_actions(&[
        (
            "git commit -m \"$(cat <<'EOF'\nIt's (done) \"x\ngit push)\nEOF\n)\" && git tag",
            "/r: commit|-m|?; /r: tag",
        ),
        (
            "cat <<'EOF' > f; git push\ngit tag\nEOF",
            "write /r/f; /r: push",
        ),
        (
            "git commit -F - <<'EOF' 2>&1 | tail\nx\nEOF\ngit push",
            "/r: commit|-F|-; /r: push",
        ),
        (
            "git commit -F - <<EOF && git push\nx\nEOF",
            "/r: commit|-F|-; /r: push",
        ),
        (
            "cat <<EOF\n\"`git push`\" $(git tag) git merge\nEOF",
            "/r: push; /r: tag",
        ),
        ("cat <<\\EOF\n`git push` $(git tag)\nEOF", ""),
        (
            "cat <<-A; cat <<B\n\tgit tag\n\tA\ngit tag\nB\ngit push",
            "/r: push",
        ),
        ("cat <<EOF>f\nEOF!\nEOF\ngit push", "write /r/f; /r: push"),
        ("echo $((1<<2)) '<<X'\ngit push", "/r: push"),
    ]);
}

#[test]
fn dynamic_or_malformed_scripts_are_unanalyzable() {
    for script in [
        "echo 'git push' | sh",
        "ls | xargs git push",
        "$GIT push",
        "eval \"$x\"",
        "git push 'oops",
        "trap 'git push' EXIT",
    ] {
        assert_actions(&[(script, UNANALYZABLE)]);
    }
}

#[test]
fn deep_or_repetitive_scripts_are_not_classified_as_harmless() {
    let doubling = "a=xxxxxxxx;".to_owned() + &"a=$a$a;".repeat(60);
    let scripts = [
        "(".repeat(5000) + " git push " + &") ".repeat(5000),
        "echo \"$(".repeat(2000) + "git push" + &")\"".repeat(2000),
        "env ".repeat(5000) + "git push",
        "true && ".repeat(5000) + "git push",
        "f() { f; f; git push; }; f".to_owned(),
        "cat <<A ".repeat(300) + "; git push\n" + &"A\n".repeat(300),
        format!("cat <<{0}\n{0}\ngit push", "A".repeat(3000)),
        doubling + "git push",
    ];
    for script in scripts {
        assert_ne!(
            classify_command(&script).reach,
            PublishRisk::Harmless,
            "{script:.40}"
        );
    }
}

const SIMPLE_COMMANDS: &[&str] = &[
    "git push",
    "git tag $v",
    "git commit -m 'a; b' 2>&1",
    "git >/dev/null merge \"$v\"",
    "g\\it push \\\n x",
    "cd a",
    "cd ..",
    "cd missing",
    "v=two",
    "export v=three",
    "true",
    "false",
    "! false",
    "exit",
    "echo git push # git tag\n:",
    "[ -n \"$v\" ]",
    "echo `git tag x`",
];

/// `@` and `%` are placeholders for scripts.
const COMPOUND_TEMPLATES: &[&str] = &[
    "@; %",
    "@\n%",
    "@ && %",
    "@ || %",
    "@ | %",
    "@ 2>/dev/null | cat && %",
    "( @ ) && %",
    "{ @; } >/dev/null; %",
    ": \"$( @ )\"; %",
    "if @; then %; fi",
    "if false; then :; elif @; then :; else %; fi",
    "for v in x y; do @; done; %",
    "while @; do %; break; done",
    "case $v in two) @;; *) %;; esac",
    "f() { @; }; f; %",
    "cat <<'E' >/dev/null && {\ngit push no\nE\n@; }; %",
    "cat <<E\n$( @ )\nE\n%",
];

fn fill_template(template: &str, first: &str, second: &str) -> String {
    template.replace('@', first).replace('%', second)
}

fn generate_script() -> impl Strategy<Value = String> {
    select(SIMPLE_COMMANDS)
        .prop_map(str::to_owned)
        .prop_recursive(3, 12, 2, |inner| {
            (select(COMPOUND_TEMPLATES), inner.clone(), inner)
                .prop_map(|(template, first, second)| fill_template(template, &first, &second))
        })
}

/// Runs `script` with `git` defined as a function that appends to `log_path`, and returns the log.
fn run_in_bash(script: &str, directory: &str, log_path: &Path) -> String {
    // Bash 5.2 can ignore a `break` that follows a here-document in a substitution, and then loops
    // forever.
    let prelude = format!(
        "ulimit -t 1; git() {{ local IFS='|'; echo \"$PWD: $*\" >>'{}'; }}",
        log_path.display()
    );
    Command::new("bash")
        .args(["-c", &format!("{prelude}; {script}")])
        .current_dir(directory)
        .env_remove("PWD")
        .output()
        .unwrap();
    fs::read_to_string(log_path).unwrap_or_default()
}

fn matches_prediction(actual_call: &str, prediction: &str) -> bool {
    let actual_fields = actual_call.split([':', '|']);
    let predicted_fields = prediction.split([':', '|']);
    actual_fields.clone().count() == predicted_fields.clone().count()
        && actual_fields
            .zip(predicted_fields)
            .all(|(actual, predicted)| predicted == "?" || predicted == actual)
}

/// Without this, the property test would skip a construct that the parser stopped supporting.
#[test]
fn every_generated_construct_is_analyzable() {
    let simple_scripts = SIMPLE_COMMANDS.iter().map(ToString::to_string);
    let compound_scripts = COMPOUND_TEMPLATES
        .iter()
        .map(|template| fill_template(template, "git push", "git tag"));
    for script in simple_scripts.chain(compound_scripts) {
        let actions = record_actions(&script, "/r");
        assert!(!actions.contains(&UNANALYZABLE.to_owned()), "{script}");
    }
}

/// Some nested templates are malformed or unsupported. Such a script does not count as a passing
/// case, and the test fails if more than two thirds of the scripts are rejected.
fn build_proptest_config() -> ProptestConfig {
    let mut config = crate::git::tests::cases(48);
    config.max_global_rejects = 2 * config.cases;
    config
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn interpreter_predicts_every_git_call_that_bash_makes(body in generate_script()) {
        let temp_dir = tempfile::tempdir().unwrap();
        let root = temp_dir.path().canonicalize().unwrap();
        // Deep enough that every `cd a` and `cd ..` succeeds, as `ActionRecorder` assumes.
        let directory = format!("{}{}", root.display(), "/a".repeat(30));
        let script = format!("v=one\n{body}");
        let predictions = record_actions(&script, &directory);
        prop_assume!(!predictions.contains(&UNANALYZABLE.to_owned()));

        fs::create_dir_all(format!("{directory}{}", "/a".repeat(30))).unwrap();
        for call in run_in_bash(&script, &directory, &root.join("log")).lines() {
            let is_predicted = predictions
                .iter()
                .any(|prediction| matches_prediction(call, prediction));
            prop_assert!(is_predicted, "{call} is not in {predictions:#?}");
        }
    }
}
