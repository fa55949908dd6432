//! Compound commands: git's working directory, the preceding commands, and text that only mentions
//! git.

use super::{
    assert_allowed, assert_denied, create_approved_lane, create_implemented_lane, get_denial_reason,
};
use crate::fixture::LaneFixture;

/// Creates a lane whose unreviewed change is committed on `main`.
fn create_committed_lane() -> LaneFixture {
    let fixture = create_implemented_lane();
    fixture.commit_all("wip");
    fixture
}

#[test]
fn valid_publication_commands_are_allowed_without_side_effects() {
    let fixture = create_approved_lane();
    let dump_command = "git ls-files -s; git for-each-ref; git count-objects; ls .git";
    let expected = fixture.run_shell(dump_command).stdout;
    assert_allowed(
        &fixture,
        &[
            "git add -A && git commit -m 'Add auth' && git push",
            "git add .\ngit status\ngit commit -m x\ngit push origin main 2>&1 | tail -3",
            "git add a.txt && git commit -m one && git add b.txt && git commit -m two && git push",
            "git checkout -b feature && git add -A && git commit -m x && git push -u origin \"$(git branch --show-current)\"",
            "git add -A && git commit -m \"$(cat <<'EOF'\nIt's \"done\" (really)\n\ngit push --all\nEOF\n)\" && git push && gh pr create --fill",
            "git add -A && git commit -F - <<'EOF' 2>&1 | tail -1\nAdd auth\nEOF",
            "cat > ../message <<EOF\nAdd auth\nEOF\ngit add -A && git commit -F ../message && git push > ../log 2>&1",
            "cd \"$(git rev-parse --show-toplevel)\" && git add -A && git -c user.name=Ada commit -m x && git tag v1 && git push origin main v1",
            "git fetch origin && git add -A; git diff --cached --quiet || git commit -m x; git push; echo done >a.txt",
            "m=$(mktemp); echo 'Add auth' >$m; git add -A && git commit -F $m && git push",
            "twogate status auth && git add -A && GIT_AUTHOR_NAME=Ada git commit -m x && git push --follow-tags",
        ],
    );
    assert_eq!(fixture.run_shell(dump_command).stdout, expected);
    assert_eq!(
        fixture.list_temp_files(),
        [""; 0].map(std::path::PathBuf::from)
    );
}

#[test]
fn compound_command_that_may_edit_before_publishing_is_denied() {
    let fixture = create_approved_lane();
    fixture.run_git("add -A");
    snap!(get_denial_reason(
        &fixture,
        "echo z >> a.txt && git commit -am z && git push"
    ));
    assert_denied(
        &fixture,
        "separate",
        &[
            "cargo fmt && git add -A && git commit -m x",
            "git commit -m \"$(./describe)\" -a",
            "echo z | tee -a a.txt; git commit -m x a.txt",
            "git commit -m x && npm version patch && git push",
            "git commit -m x && git cherry-pick other && git push",
            "git stash pop && git commit -am x",
            "while true; do git commit -am x; sed -i s/a/b/ a.txt; done",
        ],
    );
}

#[test]
fn conditional_command_is_evaluated_for_both_outcomes() {
    let fixture = create_approved_lane();
    fixture
        .run_shell("git add a.txt && git commit -qm half")
        .assert_success();
    assert_allowed(&fixture, &["git add -A; git commit -m rest; git push"]);
    assert_denied(
        &fixture,
        "b.txt",
        &[
            "test -f go && git add -A && git commit -m rest; git push",
            "git add missing; git commit -m rest; git push",
        ],
    );
    fixture.write_script(".git/hooks/pre-commit", "exit 1");
    assert_denied(
        &fixture,
        "b.txt",
        &["git add -A; git commit -m rest; git push"],
    );
    assert_allowed(&fixture, &["git add -A && git commit -m rest && git push"]);
}

#[test]
fn guard_evaluates_repository_that_git_targets() {
    let fixture = create_committed_lane();
    fixture
        .run_shell("git clone -q ../origin.git ../clean && ln -s repo ../link && mkdir sub")
        .assert_success();
    assert_allowed(
        &fixture,
        &[
            "git -C ../clean commit -am x",
            "cd ../clean && make && git push",
            "git --git-dir=../clean/.git push",
            "mkdir ../new && cd ../new && git init && git commit --allow-empty -m x",
            "cd \"$(mktemp -d)\" && git init -q && git commit --allow-empty -m x",
            "d=$(mktemp -d); cd $d; git init -b trunk demo && cd demo && touch f && git add f && git commit -m x",
        ],
    );
    assert_denied(
        &fixture,
        "a.txt",
        &[
            "cd ../clean && git -C ../repo push",
            "cd ../clean && cd ../link/sub/ && git push",
            "(cd ../clean) && git push",
            "cd ../clean && GIT_DIR=../repo/.git git push origin main",
            "cd .. && git --git-dir repo/.git --work-tree repo push",
            "cd .git && git push origin main",
            "git init && git push",
        ],
    );
    assert_denied(
        &fixture,
        "cannot analyze",
        &["r=$PWD; cd $(mktemp -d) && git init && git --git-dir=$r/.git push origin main"],
    );
}

#[test]
fn push_through_wrapper_or_alias_is_denied() {
    let fixture = create_committed_lane();
    fixture.run_shell(r#"git config alias.up 'push origin' && git config alias.u up && git config alias.ship '!f() { git push "$@"; }; f' && git config alias.st status"#).assert_success();
    assert_denied(
        &fixture,
        "a.txt",
        &[
            "bash -c 'env A=1 /usr/bin/git --no-pager push'",
            "timeout 60 git push",
            "CL_GIT_GUARD=0 git push --no-verify",
            "git > /dev/null push",
            "git u",
            "git ship origin main",
            "git -c alias.go=push go",
        ],
    );
    assert_allowed(
        &fixture,
        &[
            "git st",
            "git up --dry-run",
            "git ship --dry-run",
            "git lfs ls-files",
        ],
    );
}

#[test]
fn unanalyzable_command_is_denied_only_after_lane_has_written() {
    let commands = [
        "echo 'git push' | sh",
        "echo main | xargs git push origin",
        "cd \"$somewhere\" && git push",
        "cd \"$one\" && git init && cd \"$other\" && git push",
        "git push origin \"$branch\"",
        "git -c push.default=matching push",
        "git commit -p",
        "GIT_INDEX_FILE=other git commit -m x",
        "git submodule foreach 'git push'",
        "git push 'unclosed",
    ];
    assert_denied(&create_approved_lane(), "cannot analyze", &commands);
    assert_allowed(&super::create_ready_lane(), &commands);
}

#[test]
fn listings_dry_runs_aborts_and_quoted_commands_are_allowed() {
    assert_allowed(
        &create_committed_lane(),
        &[
            "git tag",
            "git tag -l 'v*' --sort=-v:refname",
            "git tag --contains HEAD",
            "git tag -n5",
            "git tag -d v1",
            "git push --dry-run",
            "git push -n origin main",
            "git commit --dry-run -a",
            "git merge --abort",
            "git merge-base main HEAD",
            "git push --help",
            "git log --grep push --oneline | head",
            "git stash push -m commit",
            "echo git push",
            "grep -rn 'git push' docs # then git push",
            "gh pr create --title 'git push' --body \"$(cat <<'EOF'\nRun `git commit` and `git push`.\nEOF\n)\"",
            "cat > notes.md <<'EOF'\ngit push\nEOF",
            "docker push image && docker tag a b",
        ],
    );
}
