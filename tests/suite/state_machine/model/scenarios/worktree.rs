//! Commits, branches and rebases.

use super::{APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, run_scenario};

#[test]
fn release_requires_squash_of_unreviewed_commit() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "edit b 2 \n commit \n edit b 1 \n commit",
        APPROVE_DIFF,
        "
        twogate release x => blocked | git reset --soft 000000000000 | unreviewed versions of b
        git reset --soft 000000000000 => approved | release x
    ",
    ]);
}

#[test]
fn lane_follows_its_edits_and_is_parked_without_them() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "
        hotfix => parked | git switch main
        twogate prompt x More => parked | git switch main | is parked
        git switch main
        unstash => review | show x diff
    ",
    ]);
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "switch side => review | show x diff",
    ]);
}

#[test]
fn unhashable_tree_is_refused_until_repaired() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "
        git update-index --assume-unchanged a
        twogate release x => blocked | git update-index --no-assume-unchanged -- a | cannot be trusted
        git update-index --no-assume-unchanged -- a => approved | release x
    ",
    ]);
}

#[test]
fn rebase_transfers_approval_only_to_identical_change() {
    let simulation = run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "
        twogate release x
        pull c 10 => stale | rebase x
        twogate rebase x !crash_after_events=1 => stale | rebase x
        twogate release x => stale | rebase x | has not been approved
        twogate rebase x => approved | release x
    ",
    ]);
    assert!(
        simulation
            .lane
            .check_can_release(&simulation.observe_lane())
            .unwrap()
            .is_transferred
    );
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        APPROVE_DIFF,
        "pull c 10 \n edit b 2 \n twogate rebase x => review | show x diff",
    ]);
}

#[test]
fn incomplete_rebase_blocks_display() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "
        fetch c 10
        twogate rebase x !crash_after_events=1 => stale | rebase x
        twogate show x diff => stale | rebase x | did not finish
        twogate rebase x => review | show x diff
    ",
    ]);
}

#[test]
fn release_requires_rebase_before_squash_after_pull() {
    run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "commit \n edit a 5 \n pull c 10",
        APPROVE_DIFF,
        "twogate release x => stale | rebase x | has pulled a newer base",
    ]);
}
