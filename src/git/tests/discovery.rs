//! Finding repositories, worktrees and revisions.

use super::TestRepo;
use crate::git::Repo;

#[test]
fn discover_returns_one_state_dir_for_equivalent_paths() {
    let fixture = TestRepo::new();
    fixture.run_shell("ln -s repo ~/link");
    for spelling in [".", "d", "d/../", "../link", "../link/d/"] {
        let mut context = fixture.context.clone();
        context.env = context.env.with("CL_REPO", spelling);
        assert_eq!(
            Repo::discover(&context).unwrap().state_dir(),
            fixture.get_path(".git/twogate")
        );
    }
    assert!(!fixture.get_path(".git/twogate").exists());
}

#[test]
fn snapshot_ignores_inherited_git_variables() {
    let mut fixture = TestRepo::new();
    fixture.run_shell("git init -q ~/other; echo edit >a");
    for (name, value) in [
        ("GIT_DIR", "../other/.git"),
        ("GIT_INDEX_FILE", "../index"),
        ("GIT_WORK_TREE", "d"),
    ] {
        fixture.context.env = fixture
            .context
            .env
            .clone()
            .with(name, fixture.get_path(value));
    }
    assert_eq!(fixture.list_changed_paths(), ["a"]);
}

#[test]
fn snapshot_supports_special_characters_in_the_repository_path() {
    let mut fixture = TestRepo::new();
    let new_root = fixture.context.cwd.with_file_name("a:\"b\\\nc ");
    std::fs::rename(&fixture.context.cwd, &new_root).unwrap();
    fixture.context.cwd = new_root;
    fixture.run_shell("echo edit >a");
    assert_eq!(fixture.list_changed_paths(), ["a"]);
}

#[test]
fn find_worktree_follows_a_move_and_returns_none_after_removal() {
    let fixture = TestRepo::new();
    fixture.run_shell("git worktree add -q ~/side; git worktree move ~/side ~/moved");
    let side = fixture
        .open_repo()
        .find_worktree(Some("side"))
        .unwrap()
        .unwrap();
    assert_eq!(side.read_head().unwrap().branch.as_deref(), Some("side"));
    assert_eq!(side.state_dir(), fixture.open_repo().state_dir());
    let worktrees = side.list_worktrees().unwrap();
    assert_eq!(
        worktrees
            .iter()
            .map(Repo::worktree_name)
            .collect::<Vec<_>>(),
        [None, Some("side")]
    );
    fixture.run_shell("rm -r ~/moved");
    assert!(
        fixture
            .open_repo()
            .find_worktree(Some("side"))
            .unwrap()
            .is_none()
    );
}

#[test]
fn resolve_commit_accepts_only_a_revision_for_one_commit() {
    let fixture = TestRepo::new();
    fixture.run_shell(
        "git tag -am v1 v1; git commit -q --allow-empty -m second; git switch -q --detach",
    );
    let repo = fixture.open_repo();
    assert_eq!(repo.read_head().unwrap().branch, None);
    let first = repo.resolve_commit("HEAD~").unwrap();
    assert!(first.is_some());
    for name in ["v1", ":/first"] {
        assert_eq!(repo.resolve_commit(name).unwrap(), first);
    }
    for name in ["--all", "", "a", "HEAD:a", "v1..main", "^main"] {
        assert_eq!(repo.resolve_commit(name).unwrap(), None, "{name}");
    }
}

#[test]
fn find_default_branch_prefers_origin_to_a_local_branch() {
    let fixture = TestRepo::new();
    assert_eq!(
        fixture
            .open_repo()
            .find_default_branch()
            .unwrap()
            .as_deref(),
        Some("main")
    );
    fixture.run_shell("git update-ref refs/remotes/origin/dev HEAD; git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/dev");
    assert_eq!(
        fixture
            .open_repo()
            .find_default_branch()
            .unwrap()
            .as_deref(),
        Some("origin/dev")
    );
    assert_eq!(crate::git::strip_origin("origin/dev"), "dev");
}

#[test]
fn read_head_detects_updates_to_loose_packed_and_symbolic_refs() {
    let fixture = TestRepo::new();
    let repo = fixture.open_repo();
    for step in [
        "git switch -qc side",
        "echo edit >a; git commit -qam second",
        "git pack-refs --all",
        "git reset -q --soft HEAD~",
        "git switch -q --detach; git commit -qm third",
        "git symbolic-ref refs/heads/alias refs/heads/side; git symbolic-ref HEAD refs/heads/alias",
        "git worktree add -q ~/other main; git -C ~/other commit -q --allow-empty -m fourth",
    ] {
        fixture.run_shell(step);
        let head = repo.read_head().unwrap();
        let (main_commit, main_tree) = repo.resolve_commit("refs/heads/main").unwrap().unwrap();
        let branch = head.branch.unwrap_or_else(|| "HEAD".to_owned());
        assert_eq!(
            format!(
                "{}\n{}\n{main_commit}\n{main_tree}\n{branch}",
                head.commit.unwrap(),
                head.tree
            ),
            fixture.run_shell("git rev-parse HEAD HEAD^{tree} main main^{tree} --abbrev-ref HEAD"),
            "{step}"
        );
    }
}
