//! The caches avoid rereading files, and never change the resulting tree.

use super::TestRepo;
use crate::git::stat::FsTimestamp;

/// A repository whose clean filter logs each file that git reads.
fn create_logging_repo() -> TestRepo {
    let fixture = TestRepo::new();
    fixture
        .run_shell("echo '* filter=log' >.git/info/attributes; git config filter.log.clean 'echo %f >>~/read; cat'");
    fixture
}

fn list_files_read_by(fixture: &TestRepo, take_snapshot: impl FnOnce()) -> String {
    fixture.wait_for_clock_tick();
    fixture.run_shell(": >~/read");
    take_snapshot();
    fixture.run_shell("sort ~/read | xargs")
}

#[test]
fn snapshot_rereads_only_changed_files() {
    let fixture = create_logging_repo();
    let take_snapshot = || {
        fixture.snapshot_tree();
    };
    assert_eq!(list_files_read_by(&fixture, take_snapshot), "a d/b");
    assert_eq!(list_files_read_by(&fixture, take_snapshot), "");
    fixture.run_shell("echo edit >d/b; echo new >c");
    assert_eq!(list_files_read_by(&fixture, take_snapshot), "c d/b");
    fixture.run_shell("git add c; git commit -qm c");
    assert_eq!(list_files_read_by(&fixture, take_snapshot), "c");
}

#[test]
fn snapshots_with_different_exclusions_stay_cached() {
    let fixture = create_logging_repo();
    fixture.run_shell("echo 1 >one; echo 2 >two");
    let take_snapshot = || {
        assert_ne!(
            fixture.snapshot_tree_excluding(&["one"]),
            fixture.snapshot_tree_excluding(&["two"])
        );
    };
    assert_eq!(list_files_read_by(&fixture, take_snapshot), "a d/b one two");
    assert_eq!(list_files_read_by(&fixture, take_snapshot), "");
}

#[test]
fn snapshot_detects_an_edit_with_the_same_size_and_mtime() {
    let fixture = TestRepo::new();
    fixture.run_shell("git config core.trustctime false; git config core.checkStat minimal");
    let repo = fixture.open_repo();
    for byte in b'A'..=b'L' {
        fixture.edit_preserving_mtime("a", byte);
        assert_eq!(
            repo.read_files(&fixture.snapshot_tree(), &["a"]).unwrap()[0]
                .as_ref()
                .unwrap()[0],
            byte
        );
    }
}

#[test]
fn timestamp_is_not_newer_than_a_change_in_the_same_tick() {
    let directory = tempfile::tempdir().unwrap();
    let timestamp = FsTimestamp::read(&directory.path().join("timestamp")).unwrap();
    let mut stat = rustix::fs::stat(directory.path().join("timestamp")).unwrap();
    assert!(!timestamp.is_newer_than(&stat));
    stat.st_ctime -= 1;
    assert!(timestamp.is_newer_than(&stat));
    stat.st_dev += 1;
    assert!(
        !timestamp.is_newer_than(&stat),
        "another file system may count in whole seconds"
    );
}

#[test]
fn next_snapshot_detects_an_edit_made_while_git_reads() {
    let fixture = TestRepo::new();
    fixture.run_shell("echo 'd/b filter=modify' >.git/info/attributes; git config filter.modify.clean 'echo ONE >a; echo x >d/new; cat'");
    fixture.wait_for_clock_tick();
    fixture.snapshot_tree();
    assert_eq!(fixture.list_changed_paths(), ["a", "d/new"]);
}

#[test]
fn snapshot_detects_a_new_file_in_a_directory_without_listed_files() {
    let fixture = TestRepo::new();
    fixture.run_shell(r"mkdir -p empty/deep objects kept; touch objects/x.o; printf '*.o\nkept/*\n!kept/yes\n' >.git/info/exclude");
    for (change_count, file) in ["empty/deep/f", "objects/f", "kept/yes"]
        .into_iter()
        .enumerate()
    {
        fixture.wait_for_clock_tick();
        assert_eq!(fixture.list_changed_paths().len(), change_count);
        fixture.run_shell(&format!("echo x >{file}"));
        assert!(fixture.list_changed_paths().contains(&file.to_owned()));
    }
}

#[test]
fn snapshot_rebuilds_corrupt_caches() {
    let fixture = TestRepo::new();
    for corrupt_script in [
        "for f in *; do head -c 40 $f >~/cut; cat ~/cut >$f; done",
        "rm index-*",
        "echo junk >$(echo index-*)",
        "touch $(echo index-*).lock",
    ] {
        fixture.wait_for_clock_tick();
        fixture.snapshot_tree();
        fixture.run_shell(&format!(
            "echo more >>a; cd .git/twogate/scans/main; {corrupt_script}"
        ));
        assert_eq!(
            fixture.snapshot_tree(),
            fixture.compute_expected_tree(&[]),
            "{corrupt_script}"
        );
    }
}

#[test]
fn snapshot_recovers_from_a_killed_git_and_deletes_its_index() {
    let fixture = TestRepo::new();
    fixture.run_shell(
        "echo 'd/b filter=kill' >.git/info/attributes
        git config filter.kill.clean 'if [ -e ~/kill ]; then kill -9 $PPID; fi; cat'",
    );
    fixture.snapshot_tree();
    fixture.run_shell("touch ~/kill; echo edit >a; echo edit >d/b");
    assert!(
        fixture
            .open_repo()
            .take_snapshot(&super::build_path_set(&[]))
            .is_err()
    );
    fixture.run_shell("rm ~/kill");
    assert_eq!(fixture.list_changed_paths(), ["a", "d/b"]);
    assert_eq!(
        fixture.run_shell("ls -A .git/twogate/scans/main | grep -c index"),
        "1"
    );
}

#[test]
fn concurrent_snapshots_each_apply_their_own_exclusions() {
    let fixture = TestRepo::new();
    fixture.run_shell("for name in 0 1 2 3; do echo $name >$name; done");
    std::thread::scope(|scope| {
        let fixture = &fixture;
        let workers = ["0", "1", "2", "3"].map(|name| {
            (
                name,
                scope.spawn(move || fixture.snapshot_tree_excluding(&[name])),
            )
        });
        for (name, worker) in workers {
            assert_eq!(
                worker.join().unwrap(),
                fixture.compute_expected_tree(&[name])
            );
        }
    });
}

#[test]
fn parallel_read_produces_the_same_tree_as_git_add() {
    let fixture = TestRepo::new();
    for number in 0..2 * crate::git::parallel::MIN_FILES_PER_THREAD {
        std::fs::write(fixture.get_path(&format!("d/{number}")), "same\r\n").unwrap();
    }
    fixture
        .run_shell(r"git add -A; git commit -qm many; echo '* text=auto' >.gitattributes; printf 'new\r\n' >d/new
        chmod +x d/0; rm d/1 d/998 a; mkdir d/1; echo inside >d/1/f; ln -s b d/998; echo edit >d/999");
    assert_eq!(fixture.snapshot_tree(), fixture.compute_expected_tree(&[]));
    fixture.run_shell("echo again >d/999; git checkout -q d/0");
    assert_eq!(fixture.snapshot_tree(), fixture.compute_expected_tree(&[]));
}

#[test]
fn index_update_retains_the_ignored_paths_cache() {
    let fixture = TestRepo::new();
    fixture.snapshot_tree();
    fixture.run_shell("touch .git/twogate/scans/main/ignored; echo edit >a");
    fixture.snapshot_tree();
    assert!(fixture.get_path(".git/twogate/scans/main/ignored").exists());
}
