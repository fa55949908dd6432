//! The content of a snapshot, and its lack of side effects.

use std::os::unix::fs::PermissionsExt;

use super::{TestRepo, build_path_set};
use crate::model::{RepoPath, UnhashableReason};

#[test]
fn snapshot_includes_edits_deletions_and_new_files_but_not_ignored_files() {
    let fixture = TestRepo::new();
    assert_eq!(
        fixture.snapshot_tree(),
        fixture.open_repo().read_head().unwrap().tree
    );
    fixture.run_shell(
        "echo more >>a; rm d/b; echo new >c; echo '*.o' >.gitignore; echo x >c.o; ln -s c link",
    );
    assert_eq!(
        fixture.list_changed_paths(),
        [".gitignore", "a", "c", "d/b", "link"]
    );
    assert_eq!(fixture.snapshot_tree(), fixture.compute_expected_tree(&[]));
}

#[test]
fn snapshot_includes_a_force_added_file() {
    let fixture = TestRepo::new();
    fixture.run_shell(
        "echo out >.git/info/exclude; mkdir out; echo 1 >out/f; echo 1 >out/g; git add -f out/f",
    );
    let before = fixture.snapshot_tree();
    assert_eq!(fixture.list_changed_paths(), ["out/f"]);
    fixture.run_shell("echo 2 >out/f");
    assert_ne!(fixture.snapshot_tree(), before);
}

#[test]
fn snapshot_uses_index_modes_when_file_mode_is_false() {
    let fixture = TestRepo::new();
    fixture.run_shell("git config core.fileMode false; chmod +x a");
    assert_eq!(fixture.list_changed_paths(), [""; 0]);
    fixture.run_shell("git update-index --chmod=+x a");
    assert_eq!(fixture.list_changed_paths(), ["a"]);
}

#[test]
fn snapshot_preserves_committed_line_endings() {
    let fixture = TestRepo::new();
    fixture.run_shell(r"printf 'x\r\n' >dos; git add dos; echo '* text=auto' >.gitattributes; git add .gitattributes; git commit -qm dos");
    assert_eq!(fixture.list_changed_paths(), [""; 0]);
}

#[test]
fn sparse_snapshot_keeps_absent_files_and_hashes_present_files() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let fixture = TestRepo::new();
        fixture.run_shell(&format!(
            "git sparse-checkout set {index} elsewhere; echo edit >a; test ! -e d"
        ));
        fixture.wait_for_clock_tick();
        assert_eq!(fixture.list_changed_paths(), ["a"]);
        fixture.run_shell("mkdir d; echo back >d/b; echo new >d/c");
        assert_eq!(fixture.list_changed_paths(), ["a", "d/b", "d/c"]);
        fixture.run_shell("rm -r d");
        assert_eq!(fixture.list_changed_paths(), ["a"]);
    }
}

#[test]
fn assume_unchanged_and_skip_worktree_files_are_unhashable() {
    let fixture = TestRepo::new();
    fixture.run_shell("git update-index --assume-unchanged a");
    fixture.assert_unhashable(UnhashableReason::AssumeUnchanged, "a");
    fixture.run_shell(
        "git update-index --no-assume-unchanged a; git update-index --skip-worktree d/b",
    );
    fixture.assert_unhashable(UnhashableReason::SkipWorktree, "d/b");
}

#[test]
fn an_unresolved_conflict_is_unhashable() {
    let fixture = TestRepo::new();
    fixture.run_shell("git switch -qc side; echo s >a; git commit -qam s; git switch -q main; echo m >a; git commit -qam m; ! git merge side");
    fixture.assert_unhashable(UnhashableReason::Unmerged, "a");
}

#[test]
fn snapshot_records_a_clean_submodule_and_rejects_a_dirty_one() {
    let fixture = TestRepo::new();
    fixture
        .run_shell("git clone -q . ~/other; git submodule -q add ~/other sub; git commit -qm sub");
    fixture.wait_for_clock_tick();
    assert_eq!(fixture.list_changed_paths(), [""; 0]);
    for edit in ["echo new >sub/new", "echo edit >sub/a"] {
        fixture.run_shell(edit);
        fixture.assert_unhashable(UnhashableReason::DirtySubmodule, "sub");
        fixture.run_shell("cd sub; git add -A; git commit -qm edit");
        assert_eq!(fixture.list_changed_paths(), ["sub"]);
    }
    fixture.run_shell("git submodule -q deinit -f sub");
    assert_eq!(fixture.list_changed_paths(), [""; 0]);
    fixture.run_shell("echo hidden >sub/file");
    fixture.assert_unhashable(UnhashableReason::DirtySubmodule, "sub");
}

#[test]
fn a_nested_repository_is_unhashable_unless_it_is_clean_or_excluded() {
    let fixture = TestRepo::new();
    let clean = fixture.snapshot_tree();
    fixture.run_shell("git init -q inner");
    fixture.assert_unhashable(UnhashableReason::NestedRepository, "inner");
    assert_eq!(
        fixture.open_repo().list_untracked().unwrap(),
        build_path_set(&["inner"])
    );
    assert_eq!(fixture.snapshot_tree_excluding(&["inner"]), clean);
    fixture.run_shell("cd inner; echo x >x; git add x; git commit -qm x");
    fixture.wait_for_clock_tick();
    assert_eq!(fixture.snapshot_tree(), fixture.compute_expected_tree(&[]));
    fixture.run_shell("echo y >inner/x");
    fixture.assert_unhashable(UnhashableReason::NestedRepository, "inner");
    fixture.run_shell("rm -rf inner/.git");
    assert_eq!(fixture.list_changed_paths(), ["inner/x"]);
}

#[test]
fn snapshot_runs_no_program_that_a_nested_repository_configures() {
    let fixture = TestRepo::new();
    fixture.run_shell(
        "for dir in inner/deeper inner; do git init -q $dir; (cd $dir; echo x >x; git add . 2>&1; git commit -qm x); done
         for dir in inner/deeper inner; do (cd $dir; echo '* filter=a=b' >.git/info/attributes; touch -t 200001010000 x
             git config filter.a=b.clean 'touch ~/ran; cat'; git config core.fsmonitor 'touch ~/ran'); done",
    );
    assert_eq!(fixture.list_changed_paths(), ["inner"]);
    fixture.run_shell("echo y >inner/deeper/x");
    fixture.assert_unhashable(UnhashableReason::NestedRepository, "inner");
    assert!(!fixture.get_path("../ran").exists());
}

#[test]
fn a_fifo_at_a_tracked_path_is_unhashable_and_never_opened() {
    let fixture = TestRepo::new();
    fixture.run_shell("rm a; mkfifo a");
    fixture.assert_unhashable(UnhashableReason::Unreadable, "a");
}

#[test]
fn snapshot_supports_an_unborn_branch_in_both_object_formats() {
    for format in ["sha1", "sha256"] {
        let fixture = TestRepo::from_script(&format!("git init -q --object-format={format}"));
        assert_eq!(fixture.snapshot_tree(), fixture.open_repo().empty_tree());
        fixture.run_shell("echo x >x; echo y >y");
        assert_eq!(fixture.list_changed_paths(), ["x", "y"]);
        fixture.run_shell("rm y");
        assert_eq!(fixture.snapshot_tree(), fixture.compute_expected_tree(&[]));
        let repo = fixture.open_repo();
        assert!(
            repo.render_patch(&repo.empty_tree(), &fixture.snapshot_tree(), &[], 999)
                .unwrap()
                .unwrap()
                .contains("+x")
        );
    }
}

#[test]
fn snapshot_supports_arbitrary_bytes_in_file_names() {
    let fixture = TestRepo::new();
    fixture.run_shell(
        r#"mkdir -- ':(x)'; for name in 'new
line' -n '*' "$(printf 'tab\t')"; do echo x >"./$name"; done"#,
    );
    // APFS refuses names that are not UTF-8.
    let non_utf8_count = usize::from(
        fixture.run_shell(r#"echo x >"$(printf 'caf\351')" && echo made || true"#) == "made",
    );
    assert_eq!(fixture.list_changed_paths().len(), 4 + non_utf8_count);
    fixture.run_shell("git add -A; echo y >':(x)/y'; echo y >./-n");
    assert_eq!(fixture.snapshot_tree(), fixture.compute_expected_tree(&[]));
}

#[test]
fn a_snapshot_writes_only_to_its_own_private_directory() {
    let fixture = TestRepo::new();
    fixture.run_shell("git config core.splitIndex true; git config splitIndex.sharedIndexExpire now; git update-index --split-index
        printf '#!/bin/sh\\ntouch .git/hooked\\n' >.git/hooks/post-index-change; chmod +x .git/hooks/post-index-change
        echo edit >a; echo new >c");
    let checksum_script = "find .git -path .git/twogate -prune -o -type f -exec cksum {} + | sort";
    let before = fixture.run_shell(checksum_script);
    assert_eq!(fixture.list_changed_paths(), ["a", "c"]);
    assert_eq!(fixture.run_shell(checksum_script), before);
    assert_eq!(
        fixture
            .open_repo()
            .state_dir()
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o077,
        0
    );
}

#[test]
fn snapshot_stores_an_excluded_file_only_after_it_is_staged() {
    let fixture = TestRepo::new();
    fixture.run_shell("echo secret >notes; echo edit >a");
    let repo = fixture.open_repo();
    let exclusions = build_path_set(&["notes", "missing"]);
    assert_eq!(
        repo.take_snapshot(&exclusions)
            .unwrap()
            .unwrap()
            .excluded_paths,
        build_path_set(&["notes"])
    );
    let before = repo.hash_files(&exclusions).unwrap();
    assert_eq!(before.keys().collect::<Vec<_>>(), [&RepoPath::new("notes")]);
    let blob = fixture.run_shell("git hash-object notes");
    assert_eq!(
        repo.git(["cat-file", "-e", &blob])
            .read_private_store()
            .run_query()
            .unwrap(),
        None
    );

    fixture.run_shell("chmod +x notes; git add notes");
    assert_ne!(repo.hash_files(&exclusions).unwrap(), before);
    let staged = repo.take_snapshot(&exclusions).unwrap().unwrap();
    assert_eq!(staged.excluded_paths, build_path_set(&[]));
    assert_eq!(staged.tree, fixture.compute_expected_tree(&[]));
}

#[test]
fn snapshot_tree_stays_readable_after_gc_deletes_staged_objects() {
    let fixture = TestRepo::new();
    fixture.run_shell("echo staged >d/b; git add d/b; git write-tree");
    let tree = fixture.snapshot_tree();
    fixture.run_shell("git reset -q --hard; git gc -q --prune=now");
    assert_eq!(
        fixture.open_repo().read_files(&tree, &["d/b"]).unwrap(),
        [Some(b"staged\n".to_vec())]
    );
}

#[test]
fn publish_objects_copies_git_and_lfs_objects_to_the_real_store() {
    let fixture = TestRepo::new();
    let id = "ab".repeat(32);
    fixture.run_shell(&format!(
        "echo edit >d/b; echo 'oid sha256:{id}' >big; mkdir -p .git/twogate/lfs/objects/ab/ab
         echo content >.git/twogate/lfs/objects/ab/ab/{id}"
    ));
    let tree = fixture.snapshot_tree();
    fixture.open_repo().publish_objects(&tree).unwrap();
    fixture.run_shell(&format!(
        "rm -r .git/twogate; git reset -q $(git commit-tree -m x {tree}); git fsck"
    ));
    assert_eq!(
        fixture.run_shell(&format!("cat .git/lfs/objects/ab/ab/{id}")),
        "content"
    );
}

#[test]
fn prune_objects_keeps_only_the_objects_of_retained_trees() {
    let fixture = TestRepo::new();
    fixture.run_shell("echo kept >d/b");
    let retained_tree = fixture.snapshot_tree();
    fixture.run_shell("echo dropped >d/b");
    fixture.wait_for_clock_tick();
    let pruned_tree = fixture.snapshot_tree();
    let repo = fixture.open_repo();
    let prune = || {
        repo.prune_objects(|| Ok(vec![retained_tree.clone()]), false)
            .unwrap()
    };
    let scan = fixture.open_repo().scan_worktree().unwrap();
    assert_eq!(prune(), None);
    drop(scan);
    assert!(prune().unwrap() > 0);
    assert_eq!(
        repo.read_files(&retained_tree, &["d/b"]).unwrap(),
        [Some(b"kept\n".to_vec())]
    );
    assert!(
        repo.read_files(&pruned_tree, &["d/b"])
            .unwrap_err()
            .to_string()
            .contains("missing")
    );
    assert_eq!(
        repo.read_files(&fixture.snapshot_tree(), &["d/b"]).unwrap(),
        [Some(b"dropped\n".to_vec())]
    );
}

#[test]
fn rules_hash_changes_with_every_setting_that_can_hide_a_file_or_an_edit() {
    let fixture = TestRepo::new();
    let compute_rules_hash = || {
        fixture
            .open_repo()
            .take_snapshot(&build_path_set(&[]))
            .unwrap()
            .unwrap()
            .rules
    };
    let mut previous_hashes = vec![compute_rules_hash()];
    for setting in [
        "echo x >>.git/info/exclude",
        "echo 'x filter=f' >.git/info/attributes",
        "mkdir -p ~/.config/git; echo x >~/.config/git/ignore",
        "echo 'x text' >~/.config/git/attributes",
        "echo y >~/ignore; git config core.excludesFile '~/ignore'",
        "echo z >~/ignore",
        "git config --global filter.f.clean cat",
    ] {
        fixture.run_shell(setting);
        assert!(
            !previous_hashes.contains(&compute_rules_hash()),
            "{setting}"
        );
        previous_hashes.push(compute_rules_hash());
    }
    fixture.run_shell("git config user.name Another");
    assert_eq!(previous_hashes.last(), Some(&compute_rules_hash()));
}

#[test]
fn list_ignored_includes_files_in_untracked_directories() {
    let fixture = TestRepo::new();
    fixture.run_shell("echo '*.o' >.git/info/exclude; mkdir new hidden; touch x.o new/y.o new/y hidden/z; echo '*' >hidden/.gitignore");
    let ignored = fixture.open_repo().list_ignored().unwrap();
    assert!(
        ignored.is_superset(&build_path_set(&["x.o", "new/y.o", "hidden/"])),
        "{ignored:?}"
    );
}

#[test]
fn list_ignored_returns_top_level_entries_and_skips_nested_repositories() {
    let fixture = TestRepo::new();
    fixture.run_shell(
        "printf '*.o\\nout/\\nvendor/\\n' >.git/info/exclude; mkdir -p new venv/lib out/deep vendor/lib empty
         touch x.o d/x.o new/y.o new/y out/deep/z vendor/forced vendor/other; echo '*' >venv/.gitignore
         git add -f vendor/forced; ln -s d link.o; mkfifo pipe; git init -q inner; touch inner/z.o",
    );
    let scan = fixture.open_repo().scan_worktree().unwrap();
    let expected =
        "d/x.o link.o new/y.o out/ vendor/lib/ vendor/other venv/.gitignore venv/lib/ x.o";
    assert_eq!(
        scan.list_ignored(),
        expected.split(' ').map(RepoPath::new).collect::<Vec<_>>()
    );
    assert_eq!(scan.list_nested_repositories(), [RepoPath::new("inner")]);
}

#[test]
fn list_unversioned_agrees_with_git_after_each_change_despite_its_cache() {
    let fixture = TestRepo::new();
    let changes = [
        "printf '*.o\\nout/\\nvendor/\\n' >.git/info/exclude; mkdir -p new venv/lib out/deep vendor/lib empty
         touch x.o d/x.o d/draft new/y.o new/y out/deep/z vendor/forced vendor/other; echo '*' >venv/.gitignore
         git add -f vendor/forced; ln -s d link.o; git init -q inner; touch inner/z.o",
        "touch d/y.o",
        "git add -f d/x.o new/y",
        "rm x.o; mkdir x.o",
        "echo draft >.gitignore",
    ];
    for change in changes {
        fixture.run_shell(change);
        let repo = fixture.open_repo();
        let git = crate::git::GitProgram::find(&fixture.context).unwrap();
        let mut expected = git.list_unversioned(repo.root()).unwrap();
        expected.sort();
        // The cache is written once the file system's clock has advanced, and read by the scan
        // after that.
        for _ in 0..3 {
            let mut actual = repo.scan_worktree().unwrap().list_unversioned();
            actual.sort();
            assert_eq!(
                format!("{actual:?}"),
                format!("{expected:?}"),
                "after {change}"
            );
            fixture.wait_for_clock_tick();
        }
    }
    assert!(fixture.get_path(".git/twogate/scans/main/ignored").exists());
}

#[test]
fn stream_blobs_skips_a_missing_path_that_has_a_newline() {
    let fixture = TestRepo::new();
    let tree = fixture.snapshot_tree();
    let names = ["missing\n4\n", "d/b"].map(|path| format!("{tree}:{path}"));
    let mut contents = Vec::new();
    let collect = |index, source: &mut dyn std::io::Read| {
        contents.push((index, std::io::read_to_string(source)?));
        Ok(())
    };
    fixture.open_repo().stream_blobs(&names, collect).unwrap();
    assert_eq!(contents, [(1, "two\n".to_owned())]);
}
