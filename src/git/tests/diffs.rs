//! Changes, patches and history, under settings that alter git's output.

use super::{TestRepo, build_path_set};
use crate::git::RemoteCommits;
use crate::model::RepoPath;

const DIFF_SETTINGS_SCRIPT: &str = r"echo '* -diff' >.git/info/attributes; echo '* binary' >~/attributes
    for setting in core.attributesFile=~/attributes diff.external=true diff.default.binary=true diff.renames=copies \
        diff.ignoreSubmodules=all diff.orderFile=missing diff.noprefix=true color.ui=always core.bigFileThreshold=1 \
        log.showSignature=true log.showRoot=false log.decorate=full log.diffMerges=off i18n.logOutputEncoding=UTF-16
    do git config --global ${setting%%=*} ${setting#*=}; done";

#[test]
fn diff_output_ignores_settings_attributes_and_replace_refs() {
    let fixture = TestRepo::new();
    fixture.run_shell(r"echo '* -diff' >.gitattributes; echo evil >a; mv d/b c; printf '\0\377' >bin; git add -A; git commit -qm second");
    let read_diffs = || {
        let repo = fixture.open_repo();
        let (first, old) = repo.resolve_commit("HEAD~").unwrap().unwrap();
        let (second, new) = repo.resolve_commit("HEAD").unwrap().unwrap();
        let commits = repo
            .list_commits(&[second], &[], RemoteCommits::Include)
            .unwrap();
        assert_eq!(commits[0].id, first);
        assert_eq!(commits[0].change.0.len(), 2);
        assert_eq!(commits[1].change, repo.diff_trees(&old, &new).unwrap());
        (
            repo.render_patch(&old, &new, &[], 9999).unwrap().unwrap(),
            repo.list_file_stats(&old, &new).unwrap(),
            commits,
        )
    };
    let (patch, stats, commits) = read_diffs();
    assert!(patch.contains("-one\n+evil\n"), "{patch}");
    let lines: Vec<_> = stats.iter().map(|stat| stat.line_counts).collect();
    assert_eq!(lines, [Some((1, 0)), Some((1, 1)), None, Some((0, 0))]);
    fixture.run_shell("git replace HEAD:a HEAD~:a; git replace HEAD^{tree} HEAD~^{tree}");
    fixture.run_shell(DIFF_SETTINGS_SCRIPT);
    assert_eq!(read_diffs(), (patch, stats, commits));
}

#[test]
fn render_patch_omits_only_the_excluded_paths() {
    let fixture = TestRepo::new();
    fixture.run_shell("rm a; mkdir a; echo inside >a/file; rm d/b; ln -s target d/b; echo 'diff --git a/x b/x' >e; echo last >f");
    let repo = fixture.open_repo();
    let tree = fixture.snapshot_tree();
    let base = repo.read_head().unwrap().tree;
    let patch = repo
        .render_patch(&base, &tree, &["a", "e"].map(RepoPath::new), 9999)
        .unwrap()
        .unwrap();
    let content: Vec<_> = patch
        .lines()
        .filter(|line| line.starts_with(['+', '-']) && !line.contains('/'))
        .collect();
    assert_eq!(content, ["+inside", "-two", "+target", "+last"]);
    assert!(!patch.contains("a/x"));
    assert_eq!(
        repo.render_patch(&base, &tree, &[], patch.len()).unwrap(),
        None
    );
}

#[test]
fn filter_generated_uses_only_the_base_attributes() {
    let fixture = TestRepo::new();
    fixture.run_shell(r"printf 'b linguist-generated\nc linguist-generated=false\n' >d/.gitattributes; git add -A; git commit -qm mark
        echo '* linguist-generated' | tee .gitattributes >.git/info/attributes; git add -A");
    let repo = fixture.open_repo();
    let generated = repo.filter_generated(
        &repo.read_head().unwrap().tree,
        &["a", "d/b", "d/c"].map(RepoPath::new),
    );
    assert_eq!(generated.unwrap(), build_path_set(&["d/b"]));
}

#[test]
fn read_files_follows_only_symlinks_inside_the_tree() {
    let fixture = TestRepo::new();
    fixture.run_shell("ln -s d/b inside; ln -s /etc/passwd outside; ln -s gone dangling");
    let names = ["outside", "no such 1", "dangling", "d", "a/below", "inside"];
    let contents = fixture
        .open_repo()
        .read_files(&fixture.snapshot_tree(), &names)
        .unwrap();
    assert_eq!(
        contents,
        [None, None, None, None, None, Some(b"two\n".to_vec())]
    );
}

#[test]
fn list_commits_orders_parents_first_and_diffs_a_merge_against_its_first_parent() {
    let fixture = TestRepo::new();
    fixture.run_shell("git update-ref refs/remotes/origin/main HEAD; git switch -qc side; echo s >s; git add s; git commit -qm s
        git switch -q main; git commit -q --allow-empty -m empty; git merge -q --no-edit side");
    let repo = fixture.open_repo();
    let head = repo.read_head().unwrap().commit.unwrap();
    let commits = repo
        .list_commits(std::slice::from_ref(&head), &[], RemoteCommits::Exclude)
        .unwrap();
    assert_eq!(commits.len(), 3);
    assert_eq!(commits[2].id, head);
    assert_eq!(commits[2].parents.len(), 2);
    assert_eq!(
        commits[2].change.paths().collect::<Vec<_>>(),
        [&RepoPath::new("s")]
    );
}

#[test]
fn render_patch_fetches_missing_blobs_in_a_partial_clone() {
    let fixture = TestRepo::new();
    fixture.run_shell(
        "echo edit >a; git commit -qam edit; git config uploadpack.allowFilter true
        git clone -q --filter=blob:none file://$PWD ~/partial",
    );
    let repo = crate::git::Repo::discover_at(&fixture.context, "../partial".as_ref())
        .unwrap()
        .unwrap();
    let old = repo.resolve_commit("HEAD~").unwrap().unwrap().1;
    assert!(
        repo.render_patch(&old, &repo.read_head().unwrap().tree, &[], 999)
            .unwrap()
            .unwrap()
            .contains("-one")
    );
}
