//! Managed worktrees: creation, copying of ignored files, and the setup command.

use std::os::unix::fs::PermissionsExt;

use super::{WORKTREE, build_add_file_turn, land_lane, pass_both_gates};
use crate::fixture::{Expectation, LaneFixture};

#[test]
fn managed_lane_writes_in_own_worktree_and_is_controlled_from_any() {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file("README.md", "my own edit\n")
        .run_git("worktree add -q --detach ../other");
    fixture
        .expect_codex(Expectation::plan("Add it.").run_shell("touch ../planned-in-${PWD##*/}"))
        .expect_codex(build_add_file_turn("a"));
    fixture
        .build_twogate("plan a --worktree -m Add")
        .current_dir("../other")
        .run()
        .assert_success();
    fixture
        .build_twogate("approve a plan")
        .current_dir(WORKTREE)
        .run()
        .assert_success();
    fixture.run_twogate("impl a").assert_success();
    assert!(fixture.path_exists("../repo.lanes/planned-in-a"));
    assert_eq!(fixture.run_git("status --porcelain"), " M README.md");
    for directory in [".", "../other", WORKTREE] {
        let status = &fixture
            .build_twogate("status --json")
            .current_dir(directory)
            .run()
            .assert_exit_code(3)
            .parse_json()["lanes"][0];
        assert_eq!(
            status["worktree"],
            fixture.root().join("repo.lanes/a").to_str().unwrap()
        );
        assert_eq!(
            [&status["branch"], &status["waiting_on"]],
            ["twogate/a", "judge"]
        );
    }
    fixture.approve_diff("a");
    fixture
        .build_twogate("release a --commit")
        .current_dir("../other")
        .run()
        .assert_success();
    assert_eq!(fixture.run_git("diff --name-only main twogate/a"), "a.txt");
    assert_eq!(fixture.read_file("README.md"), "my own edit\n");
}

#[test]
fn writers_in_different_worktrees_run_concurrently() {
    let fixture = LaneFixture::named("a");
    let lanes = ["a", "b", "c"];
    fixture.expect_codex(Expectation::plan("Add it.").times(3));
    for plan in lanes.map(|lane| fixture.spawn_twogate(["plan", lane, "--worktree", "-m", "Add"])) {
        plan.wait().assert_success();
    }
    fixture.expect_codex(
        Expectation::implement()
            .run_shell("echo new > ${PWD##*/}.txt")
            .pause_at("writing")
            .times(3),
    );
    let turns = lanes.map(|lane| {
        fixture
            .run_twogate(["approve", lane, "plan"])
            .assert_success();
        fixture.spawn_twogate(["impl", lane])
    });
    crate::fixture::wait_until("all three writers", || {
        (fixture.list_paused_stubs("writing").len() == 3).then_some(())
    });
    fixture.resume_stub("writing");
    for (lane, turn) in lanes.into_iter().zip(turns) {
        turn.wait().assert_success();
        assert_eq!(
            fixture.run_git(&format!("-C ../repo.lanes/{lane} status --porcelain")),
            format!("?? {lane}.txt")
        );
    }
}

#[test]
fn worktreeinclude_copies_only_matching_ignored_files() {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file(".gitignore", "*.env\nkeys/\nbuild/\n")
        .commit_all("Ignore");
    let patterns = "\u{feff}# Secrets\r\n*.env\r\n!prod.env\r\nkeys/\r\nnotes.md\r\nREADME.md\r\n";
    fixture.write_file(
        ".worktreeinclude",
        patterns
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    for file in [
        ".env",
        "prod.env",
        "web/a b.env",
        ":(odd.env",
        "keys/deep/id",
        "build/out",
        "notes.md",
        "README.md",
    ] {
        fixture.write_file(file, "local\n");
    }
    fixture
        .run_shell("chmod 600 keys/deep/id && ln -s .env link.env")
        .assert_success();
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("a"));
    let copied = fixture.run_git(["-C", WORKTREE, "ls-files", "--others"]);
    assert_eq!(
        copied,
        ".env\n:(odd.env\na.txt\nkeys/deep/id\nlink.env\nweb/a b.env"
    );
    assert_eq!(
        fixture.read_file(format!("{WORKTREE}/README.md")),
        "# Demo\n"
    );
    assert!(fixture.path(WORKTREE).join("link.env").is_symlink());
    assert_eq!(
        fixture
            .path(WORKTREE)
            .join("keys/deep/id")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(fixture.run_git("diff --name-only main twogate/a"), "a.txt");
}

#[test]
fn setup_runs_once_unsandboxed_between_copy_and_first_turn() {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file(".gitignore", ".env\n")
        .write_file(".worktreeinclude", ".env\n")
        .write_file(".env", "KEY\n")
        .commit_all("Ignore");
    fixture.set_env("CL_SETUP", "false");
    fixture
        .expect_codex(Expectation::plan("Add it.").run_shell("test -e installed"))
        .expect_codex(build_add_file_turn("a"));
    fixture
        .run_twogate("plan a --worktree --setup 'cat .env >> installed' -m Add")
        .assert_success();
    fixture
        .run_shell("twogate approve a plan && twogate impl a")
        .assert_success();
    assert_eq!(fixture.read_file(format!("{WORKTREE}/installed")), "KEY\n");
    assert!(
        !fixture
            .list_probes()
            .iter()
            .any(|probe| probe.args.concat().contains("installed"))
    );
    assert_eq!(
        fixture
            .run_twogate("show a diff --json")
            .assert_success()
            .parse_json()["outside"],
        serde_json::json!(["installed"])
    );
}

#[test]
fn failed_setup_blocks_lane_until_it_succeeds() {
    let fixture = LaneFixture::named("a");
    let setup = "test -e ../fixed || { echo no registry; exit 7; }";
    let failure = fixture.run_twogate(["plan", "a", "--worktree", "--setup", setup, "-m", "Add"]);
    failure
        .assert_refused("exit 7")
        .assert_stderr_contains("no registry")
        .assert_stderr_contains("`twogate wave a`");
    fixture.run_twogate("wave a").assert_refused("exit 7");
    fixture.run_twogate("plan a").assert_refused("exit 7");
    fixture
        .run_twogate("wave a --setup no-such-installer")
        .assert_refused("setting up `a` failed")
        .assert_stderr_contains("no-such-installer");
    assert_eq!(fixture.list_called_programs(), [""; 0]);
    fixture
        .write_file("../repo.lanes/fixed", "")
        .expect_codex(Expectation::plan("Add it.").when_prompt_contains("Add"));
    fixture
        .run_twogate(["wave", "a", "--setup", setup])
        .assert_exit_code(3);
}

#[test]
fn setup_loads_from_committed_settings_only() {
    let fixture = LaneFixture::named("a");
    fixture
        .write_file("twogate.toml", "setup = 'touch ../committed'\n")
        .commit_all("Configure");
    fixture
        .write_file("twogate.toml", "setup = 'touch ../edited'\n")
        .expect_codex(Expectation::plan("Add it."));
    fixture
        .run_twogate("plan a --worktree -m Add")
        .assert_success();
    assert!(
        fixture.path_exists("../repo.lanes/committed")
            && !fixture.path_exists("../repo.lanes/edited")
    );
}

#[test]
fn worktree_creation_failure_preserves_files_and_calls_no_provider() {
    let fixture = LaneFixture::named("a");
    fixture.write_file(format!("{WORKTREE}/mine"), "mine\n");
    fixture
        .run_twogate("plan a --worktree -m Add")
        .assert_refused("could not create a worktree");
    assert_eq!(fixture.read_file(format!("{WORKTREE}/mine")), "mine\n");
    fixture.remove_path(WORKTREE);
    fixture.expect_codex(Expectation::plan("Add it."));
    fixture.run_twogate("plan a --worktree").assert_success();

    let unborn = LaneFixture::from_fixture(crate::fixture::Fixture::unborn(), "a");
    unborn
        .run_twogate("plan a --worktree -m Add")
        .assert_refused("needs a commit");
    assert!(!unborn.path_exists("../repo.lanes"));
}

#[test]
fn interrupted_checkout_is_completed_without_recording_deletions() {
    let fixture = LaneFixture::named("a");
    fixture.run_git([
        "worktree",
        "add",
        "-q",
        "--no-checkout",
        "--lock",
        "--reason=initializing",
        "-btwogate/a",
        WORKTREE,
    ]);
    land_lane(&fixture, "a");
    assert_eq!(fixture.run_git("diff --name-only main twogate/a"), "a.txt");
    fixture
        .run_shell("git merge -q twogate/a && twogate prune")
        .assert_success();
    assert!(!fixture.path_exists(WORKTREE));
}

#[test]
fn reused_lane_name_starts_from_head_unless_branch_is_unmerged() {
    let fixture = LaneFixture::named("a");
    land_lane(&fixture, "a");
    fixture
        .write_file("main.txt", "main\n")
        .commit_all("Main moves");
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("second"));
    fixture.run_twogate("release a --commit").assert_success();
    assert_eq!(
        fixture.run_git("diff --name-only main...twogate/a"),
        "a.txt\nsecond.txt"
    );
    fixture
        .run_shell("git merge -q --squash twogate/a && git commit -qm Squash")
        .assert_success();
    pass_both_gates(&fixture, "a --worktree", build_add_file_turn("third"));
    assert_eq!(
        fixture.run_git("rev-parse twogate/a"),
        fixture.run_git("rev-parse main")
    );
}

#[test]
fn worktree_deleted_before_first_turn_is_recreated() {
    let fixture = LaneFixture::named("a");
    fixture
        .expect_codex(Expectation::plan("Add it."))
        .expect_codex(build_add_file_turn("a").run_shell("test -e installed"));
    fixture
        .run_twogate("plan a --worktree --setup 'touch installed' -m Add")
        .assert_success();
    fixture.remove_path(WORKTREE);
    fixture
        .run_shell("twogate approve a plan && twogate impl a")
        .assert_success();
    assert!(fixture.path_exists(format!("{WORKTREE}/a.txt")) && !fixture.path_exists("a.txt"));
}
