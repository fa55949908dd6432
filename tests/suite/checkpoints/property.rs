//! Random destructive turns over random dirty worktrees. `PROPTEST_CASES` sets the number of cases.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::select;

use super::{create_repository, read_files};
use crate::fixture::{Expectation, LaneFixture, Signal, wait_until};

/// Tracked, untracked, ignored and nested paths. Several are both a file and a directory of
/// another.
const PATHS: &[&str] = &[
    "a.txt",
    "b.txt",
    "src/lib.txt",
    "src",
    "b.txt/below",
    "notes.txt",
    "docs",
    "docs/deep/my draft",
    "-dash",
    "app.local",
    "data",
    "data/db",
    "data/sub/ü",
    "inner/file",
    "inner/new",
];

/// Shell commands on the path `$p`. `$n` is a random number, and `clear` makes the path writable as
/// a file.
const USER_EDITS: &[&str] = &[
    r#"clear; printf "$n\r\nline\n" > "$p""#,
    r#"clear; printf "\0\377$n" > "$p"; chmod 600 "$p""#,
    r#"clear; echo $n > "$p"; chmod 751 "$p""#,
    r#"clear; : > "$p"; chmod 444 "$p""#,
    r#"clear; ln -s "target$n" "$p""#,
    r#"clear; mkdir -m 750 "$p""#,
    r#"clear; echo staged$n > "$p"; git add -f "$p"; echo $n > "$p""#,
    r#"clear; echo staged$n > "$p"; git add -f "$p"; rm "$p""#,
    "clear",
];

const TURN_EDITS: &[&str] = &[
    r#"clear; echo turn$n > "$p""#,
    r#"clear; ln -s "$PWD/../elsewhere" "$p""#,
    r#"clear; mkdir "$p"; echo $n > "$p/child""#,
    r#"test -f "$p" && ! test -L "$p" && cp -p "$p" ../old && chmod u+w "$p" && tr 0-9 1-90 < ../old > "$p" && touch -r ../old "$p""#,
    r#"test -f "$p" && ! test -L "$p" && chmod +x "$p""#,
    r#"test -d "${p%/*}" && ! test -L "${p%/*}" && mv "$p" moved$n"#,
    r#"clear; git init -q "$p""#,
    "clear",
    "git clean -qffdx",
    "git reset -q --hard",
    "git add -A",
    "rm .gitignore",
    "echo '*' > .gitignore",
    "echo '* text eol=crlf' > .gitattributes",
];

const CLEAR_FUNCTION: &str = r#"set +e
clear() {
    for parent in "${p%/*/*}" "${p%/*}"; do
        [ "$parent" = "$p" ] || [ "$parent" = . ] || { [ -d "$parent" ] && [ ! -L "$parent" ]; } ||
            { rm -f "$parent"; mkdir "$parent"; }
    done
    rm -rf "$p"
}"#;

/// When twogate gets a SIGKILL.
#[derive(Debug, Clone, Copy)]
enum Kill {
    Never,
    /// While the turn is between two edits.
    InTurn,
    /// This many microseconds after `undo` has journalled its start.
    InUndo(u64),
    /// When `undo` starts the git process with this index.
    AtGitCall(u32),
}

fn generate_script(edits: &'static [&'static str]) -> impl Strategy<Value = String> {
    let command = (select(PATHS), any::<u16>(), select(edits))
        .prop_map(|(path, number, edit)| format!("p='./{path}'; n={number}; {edit}"));
    prop::collection::vec(command, 2..9)
        .prop_map(|commands| format!("{}\ntrue", commands.join("\n")))
}

fn generate_kill() -> impl Strategy<Value = Kill> {
    prop_oneof![
        Just(Kill::Never),
        Just(Kill::InTurn),
        (0..8000_u64).prop_map(Kill::InUndo),
        (0..24_u32).prop_map(Kill::AtGitCall)
    ]
}

fn create_dirty_repository(user_script: &str) -> LaneFixture {
    let fixture = create_repository();
    fixture
        .write_file(".gitattributes", "*.txt text\n")
        .write_file("src/lib.txt", "lib\n")
        .commit_all("Add source");
    fixture.write_file("../elsewhere/db", "untouched\n");
    fixture.run_shell("git init -q --template= inner && cd inner && echo 1 > file && git add file && git commit -qm Inner").assert_success();
    fixture.expect_codex(Expectation::plan("Edit."));
    fixture
        .run_shell(&format!(
            "twogate plan x -m Brief && twogate approve x plan\n{CLEAR_FUNCTION}\n{user_script}"
        ))
        .assert_success();
    fixture
}

fn run_destructive_turn(fixture: &LaneFixture, turn_script: &str, kill: Kill) {
    let turn = Expectation::implement().run_shell(&format!("{CLEAR_FUNCTION}\n{turn_script}"));
    if matches!(kill, Kill::InTurn) {
        let mut process = fixture
            .expect_codex(turn.pause_at("between edits").write_file("never", ""))
            .spawn_twogate("impl x");
        fixture.wait_for_pause("between edits");
        process.send_signal(Signal::KILL);
        fixture.run_twogate("cancel x").assert_success();
    } else {
        fixture
            .expect_codex(turn)
            .run_twogate("impl x")
            .assert_success();
    }
}

fn run_killed_undo(fixture: &LaneFixture, kill: Kill) {
    match kill {
        Kill::Never | Kill::InTurn => {}
        Kill::InUndo(delay) => {
            let mut process = fixture.spawn_twogate("undo x");
            let has_started = || {
                fixture
                    .read_file(fixture.get_journal_path("x"))
                    .contains("undo_started")
            };
            wait_until("the start of undo", || {
                (has_started() || !process.is_running()).then_some(())
            });
            std::thread::sleep(Duration::from_micros(delay));
            process.send_signal(Signal::KILL);
            process.wait();
            wait_until("git to unlock the index", || {
                (!fixture.path_exists(".git/index.lock")).then_some(())
            });
        }
        Kill::AtGitCall(index) => {
            let root = fixture.root().display();
            let count = format!("echo >> {root}/calls; [ $(wc -l < {root}/calls) -le {index} ]");
            let git = which::which("git").unwrap();
            fixture.write_script(
                "../wrapper/git",
                &format!(
                    "{count} || {{ kill -9 $PPID; exit 1; }}; exec {} \"$@\"",
                    git.display()
                ),
            );
            fixture
                .build_twogate("undo x")
                .env("PATH", format!("{root}/wrapper:{root}/bin"))
                .run();
        }
    }
}

/// Returns one line for each file, directory and index entry.
fn read_state(fixture: &LaneFixture) -> BTreeSet<String> {
    let files = read_files(&fixture.repo()).into_iter();
    let mut lines: BTreeSet<_> = files
        .map(|(path, (mode, content))| format!("{} {mode} {content}", path.display()))
        .collect();
    lines.extend(
        fixture
            .run_git("ls-files --stage")
            .lines()
            .map(str::to_owned),
    );
    lines
}

fn list_differences(expected: &BTreeSet<String>, actual: &BTreeSet<String>) -> String {
    let missing = expected
        .difference(actual)
        .map(|line| format!("missing: {line:.100}"));
    let unexpected = actual
        .difference(expected)
        .map(|line| format!("unexpected: {line:.100}"));
    missing
        .take(5)
        .chain(unexpected.take(5))
        .collect::<Vec<_>>()
        .join("; ")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { ProptestConfig::default().cases } else { 24 },
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    })]

    #[test]
    fn undo_restores_every_byte_and_mode_and_redo_command_reverts_it(
        user_script in generate_script(USER_EDITS),
        turn_script in generate_script(TURN_EDITS),
        kill in generate_kill(),
    ) {
        let fixture = create_dirty_repository(&user_script);
        let before_turn = read_state(&fixture);
        run_destructive_turn(&fixture, &turn_script, kill);
        let after_turn = read_state(&fixture);
        let elsewhere = read_files(&fixture.path("../elsewhere"));

        run_killed_undo(&fixture, kill);
        fixture.run_twogate("undo x").assert_success();
        prop_assert_eq!(list_differences(&before_turn, &read_state(&fixture)), "", "after undo");

        let log = fixture.run_twogate("log x").assert_success().stdout;
        let redo = log.lines().find_map(|line| line.trim().strip_prefix("To restore the replaced content: "));
        if let Some(redo) = redo {
            fixture.run_shell(redo).assert_success();
        }
        prop_assert_eq!(list_differences(&after_turn, &read_state(&fixture)), "", "after redo");
        prop_assert_eq!(read_files(&fixture.path("../elsewhere")), elsewhere);
    }
}
