//! An approval is bound to the tree that git would commit. A tree that cannot be hashed reliably is
//! refused.

use super::{CHANGED_PATHS, LaneFixture, build_app_text, build_write_turn};
use crate::fixture::Expectation;

#[test]
fn every_kind_of_edit_invalidates_approval() {
    let fixture = LaneFixture::new();
    fixture
        .write_file(".gitignore", "*.env\n")
        .write_file("odd\nname", "1\n")
        .run_shell("ln -s README.md link")
        .assert_success();
    fixture.commit_all("Oddities");
    let fixture = fixture.with_approved_lane();
    for (edit, undo) in [
        ("echo 2 > 'odd\nname'", "echo 1 > 'odd\nname'"),
        ("chmod +x auth.rs", "chmod -x auth.rs"),
        ("ln -sf app.txt link", "ln -sf README.md link"),
        ("echo new > new.rs", "rm new.rs"),
        ("mv README.md ..", "mv ../README.md ."),
        (
            "echo key > a.env && git add -f a.env",
            "git rm -q --cached a.env",
        ),
        (
            "cp -p auth.rs .. && echo 'fn logon() {}' > auth.rs && touch -r ../auth.rs auth.rs",
            "cp ../auth.rs .",
        ),
    ] {
        fixture.run_shell(edit).assert_success();
        fixture.assert_refused("release auth", "changed after it was approved");
        fixture.run_shell(undo).assert_success();
        fixture.assert_state("approved", 0);
    }
}

#[test]
fn index_only_mode_change_invalidates_approval() {
    let fixture = LaneFixture::new();
    fixture.run_git("config core.fileMode false");
    let fixture = fixture.with_approved_lane();
    fixture.run_git("update-index --chmod=+x README.md");
    fixture.assert_refused("release auth", "changed after it was approved");
}

#[test]
fn release_refuses_index_flags_and_hint_clears_them() {
    for index_flag in ["assume-unchanged", "skip-worktree"] {
        let fixture = LaneFixture::new().with_approved_lane();
        fixture.run_git(&format!("update-index --{index_flag} README.md"));
        fixture.write_file("README.md", "# Hidden\n");
        fixture.assert_state("blocked", 3);
        fixture.run_hint_commands(
            &fixture
                .assert_refused("release auth", index_flag)
                .assert_stderr_contains("README.md"),
        );
        assert_eq!(
            fixture.list_diff_paths(),
            ["README.md*", "app.txt", "auth.rs"]
        );
    }
}

#[test]
fn repair_hint_works_from_subdirectory() {
    let fixture = LaneFixture::new().with_approved_lane();
    fixture
        .run_shell("mkdir deep && git update-index --assume-unchanged README.md")
        .assert_success();
    let refusal = fixture
        .build_twogate("release auth")
        .current_dir("deep")
        .run()
        .assert_refused("assume-unchanged");
    fixture
        .run_shell(&format!(
            "cd deep && {}",
            crate::fixture::lane::parse_hint_commands(&refusal)[0]
        ))
        .assert_success();
    fixture.run_git("update-index --assume-unchanged README.md");
    let status = fixture
        .build_twogate("status --json")
        .current_dir("deep")
        .run()
        .parse_json();
    fixture
        .run_shell(&format!(
            "cd deep && {}",
            status["lanes"][0]["next"].as_str().unwrap()
        ))
        .assert_success();
    fixture.run_twogate("release auth").assert_success();
}

#[test]
fn release_refuses_dirty_or_moved_submodule() {
    let fixture = LaneFixture::new();
    fixture.run_shell(
        "git clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib",
    )
    .assert_success();
    fixture.commit_all("Add lib");
    let fixture = fixture.with_approved_lane();
    fixture.write_file("lib/extra.rs", "fn extra() {}\n");
    fixture.run_hint_commands(
        &fixture.assert_refused("release auth", "a submodule with uncommitted changes: lib"),
    );
    fixture.assert_state("approved", 0);
    fixture.run_git("-C lib commit -q --allow-empty -m Moved");
    fixture.assert_refused("release auth", "changed after it was approved");
}

#[test]
fn gate_refuses_nested_repository_until_git_dir_is_removed() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .expect_codex(
            build_write_turn()
                .run_shell("git init -q vendor")
                .write_file("vendor/lib.rs", "\n"),
        )
        .run_twogate("impl auth")
        .assert_success();
    fixture.assert_refused(
        "gate auth",
        "a nested repository with uncommitted work: vendor",
    );
    fixture.assert_state("blocked", 3);
    fixture.remove_path("vendor/.git");
    assert_eq!(
        fixture.list_diff_paths(),
        ["app.txt", "auth.rs", "vendor/lib.rs"]
    );
}

#[test]
fn unmerged_paths_block_review_and_release() {
    let fixture = LaneFixture::new();
    fixture.run_shell("git switch -qc side && echo side > README.md && git commit -qam Side && git switch -q main").assert_success();
    fixture.write_file("README.md", "main\n").commit_all("Main");
    fixture.pass_plan_gate("auth");
    fixture
        .expect_codex(build_write_turn().run_shell("! git merge side"))
        .run_twogate("impl auth")
        .assert_success();
    for command in [
        "show auth diff",
        "gate auth",
        "approve auth review",
        "release auth",
    ] {
        fixture.assert_refused(command, "unmerged: README.md");
    }
    fixture.write_file("README.md", "both\n");
    fixture.run_next_commands();
    assert_eq!(fixture.run_git("show HEAD:README.md"), "both");
}

#[test]
fn ignore_or_filter_rule_change_invalidates_approval() {
    let filter = "git config filter.hide.clean 'grep -v secret' && echo '*.rs filter=hide' > .git/info/attributes";
    for hide_command in [
        "echo hidden.rs >> .git/info/exclude && echo x > hidden.rs",
        "echo hidden.rs > ../ignore && git config core.excludesFile ../ignore && echo x > hidden.rs",
        &format!("{filter} && echo secret >> auth.rs"),
    ] {
        let fixture = LaneFixture::new().with_approved_lane();
        fixture.run_shell(hide_command).assert_success();
        fixture.run_hint_commands(&fixture.assert_refused(
            "release auth",
            "ignore, attribute or filter settings changed",
        ));
        fixture.run_twogate("release auth").assert_success();
    }
}

#[test]
fn review_lists_ignored_files_created_by_turn() {
    let fixture = LaneFixture::new();
    fixture
        .write_file(".gitignore", "*.env\n")
        .write_file("old.env", "")
        .commit_all("Ignore");
    fixture.pass_plan_gate("auth");
    fixture.expect_codex(
        build_write_turn()
            .write_file("new.env", "")
            .write_file("cache/.gitignore", "*\n")
            .write_file("cache/conftest.py", ""),
    );
    fixture.run_twogate("impl auth").assert_success();
    fixture
        .run_twogate("show auth diff")
        .assert_success()
        .assert_stdout_contains("new.env")
        .assert_stdout_contains("cache/");
    fixture
        .expect_claude(
            Expectation::approve(&CHANGED_PATHS)
                .when_prompt_contains("new.env")
                .when_prompt_contains("cache/"),
        )
        .run_twogate("gate auth")
        .assert_success();
    fixture.assert_prompt_excludes("old.env");
}

#[test]
fn release_accepts_sparse_checkout_and_autocrlf() {
    let fixture = LaneFixture::new();
    fixture
        .write_file("far/away.txt", "far\n")
        .commit_all("Far");
    fixture
        .run_shell("git sparse-checkout set near && git config core.autocrlf input")
        .assert_success();
    let fixture = fixture.with_approved_lane();
    fixture.write_file(
        "app.txt",
        build_app_text("login", "end").replace('\n', "\r\n"),
    );
    fixture
        .run_twogate("release auth --commit")
        .assert_success();
    assert_eq!(fixture.list_committed_paths(), CHANGED_PATHS);
}

#[test]
fn gates_do_not_write_repository_index_or_objects() {
    let fixture = LaneFixture::new();
    let read_git_state = |fixture: &LaneFixture| {
        (
            fixture.run_git("count-objects -v"),
            std::fs::read(fixture.path(".git/index")).unwrap(),
        )
    };
    let before = read_git_state(&fixture);
    fixture.write_file("notes.txt", "private\n");
    let fixture = fixture.with_approved_lane();
    assert_eq!(read_git_state(&fixture), before);
}

#[test]
fn repository_discovery_finds_same_lane_from_any_path() {
    let fixture = LaneFixture::new().with_implemented_lane();
    fixture
        .run_shell("mkdir deep && ln -s repo ../link && git init -q ../other")
        .assert_success();
    for command_prefix in [
        "cd deep && twogate",
        "cd / && CL_REPO=$OLDPWD/ twogate",
        "cd .. && CL_REPO=link twogate",
        "CL_REPO=deep twogate",
        "CL_REPO=. CL_STATE=/nowhere twogate",
        "cd deep && GIT_DIR=$OLDPWD/.git twogate",
        "GIT_DIR=../other/.git GIT_INDEX_FILE=../other/index twogate",
        "mv ../repo '../moved é' && cd '../moved é' && twogate",
    ] {
        fixture
            .run_shell(&format!("{command_prefix} show auth diff"))
            .assert_success()
            .assert_stdout_contains("+fn login() {}");
    }
}

#[test]
fn git_env_vars_affect_neither_base_nor_provider() {
    let fixture = LaneFixture::new().with_ready_lane();
    fixture
        .run_shell("git init -q ../other && git -C ../other commit -q --allow-empty -m Other")
        .assert_success();
    fixture
        .expect_codex(build_write_turn())
        .build_twogate("impl auth")
        .env("GIT_DIR", fixture.root().join("other/.git"))
        .run()
        .assert_success();
    assert_eq!(
        fixture.get_status_field("base"),
        fixture.run_git("rev-parse HEAD")
    );
    assert!(!fixture.get_last_call().env.contains_key("GIT_DIR"));
    fixture
        .run_shell("cp .git/index ../index && git update-index --assume-unchanged README.md")
        .assert_success();
    fixture
        .run_shell("GIT_INDEX_FILE=$PWD/../index twogate show auth diff")
        .assert_refused("assume-unchanged");
}
