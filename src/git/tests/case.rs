//! Trees under `core.ignorecase`.

use super::TestRepo;

fn create_repository(ignorecase: bool) -> TestRepo {
    TestRepo::from_script(&format!(
        "git init -qb main; mkdir -p Lib/Sub; echo a >Lib/Sub/a.txt; git add -A; git commit -qm first
         git config core.ignorecase {ignorecase}
         mkdir -p lib/sub/New lib/SUB/new; echo m >lib/m.txt; echo n >lib/sub/New/n; echo o >lib/SUB/new/o"
    ))
}

#[test]
fn ignorecase_gives_new_files_the_directory_spelling_that_git_add_does() {
    let fixture = create_repository(true);
    assert_eq!(
        fixture.list_changed_paths(),
        ["Lib/Sub/new/n", "Lib/Sub/new/o", "Lib/m.txt"]
    );
    fixture.wait_for_clock_tick();
    fixture.snapshot_tree();
    fixture.run_shell("echo edited >lib/m.txt");
    assert_eq!(
        fixture.snapshot_tree().as_str(),
        fixture.run_shell("git add -A; git write-tree")
    );
}

#[test]
fn without_ignorecase_directory_spellings_stay_distinct() {
    let fixture = create_repository(false);
    assert_eq!(
        fixture.list_changed_paths(),
        ["lib/SUB/new/o", "lib/m.txt", "lib/sub/New/n"]
    );
}
