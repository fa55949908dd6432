//! Direct tests of writers, authors, supplied plans and adopted work.

use std::collections::BTreeSet;

use serde_json::json;
use twogate::model::command::{
    TurnReport, decide_brief_plan, decide_default_writer, decide_intent_update, decide_turn_end,
    decide_writer,
};
use twogate::model::{
    Author, Change, ContentHash, Event, FailureKind, Gate, Lane, ManagedWorktree, PlanSource,
    Provider, Providers, Refusal, RefusalReason, RepoPath, Reviewer, UnpushedCommit,
};

use super::builders::{
    build_call_record, build_failure, build_supplied_plan, build_thread_id, replay_events,
};
use super::git::{Files, INITIAL_FILES, build_commit_id, diff_files};
use super::scenarios::{
    ABANDON, ADOPT, APPROVE_DIFF, APPROVE_PLAN, IMPLEMENT, LAND, PLAN, REJECT_DIFF, run_scenario,
};

const CLAUDE_SELECTED: Event = Event::WriterSelected {
    writer: Provider::Claude,
};
const EDIT: &str = "edit a 2";

fn diff_from_initial(files: Files) -> Change {
    diff_files(INITIAL_FILES, files)
}

fn supply_plan(source: PlanSource, text: &str, supplier: Reviewer) -> Event {
    Event::PlanSupplied(build_supplied_plan(source, text, supplier))
}

fn start_planning() -> Event {
    Event::PlanStarted {
        brief: Some(ContentHash::compute("Brief")),
        notes: None,
    }
}

fn assign_thread(number: usize) -> Event {
    Event::ThreadAssigned {
        thread: Some(build_thread_id(number)),
    }
}

#[test]
fn author_has_stable_name_and_text() {
    for (author, name, text) in [
        (Author::User, "person", "the user"),
        (Author::HostAgent, "host", "Claude Code as host"),
        (Author::Model(Provider::Codex), "codex", "codex"),
        (Author::Model(Provider::Claude), "claude", "claude"),
    ] {
        assert_eq!(json!(author), name);
        assert_eq!(
            serde_json::from_value::<Author>(json!(name)).unwrap(),
            author
        );
        assert_eq!(author.to_string(), text);
    }
}

#[test]
fn provider_has_parsable_name_and_title() {
    assert_eq!("codex".parse(), Ok(Provider::Codex));
    assert_eq!("claude".parse(), Ok(Provider::Claude));
    assert_eq!(Provider::Codex.title(), "Codex");
    assert_eq!(Provider::Claude.title(), "Claude");
    let expected = r#"writer must be codex or claude, not "both""#;
    assert_eq!("both".parse::<Provider>(), Err(expected.to_owned()));
}

#[test]
fn setting_selects_writer_only_until_lane_has_one() {
    let configured = Some(Provider::Claude);
    let lane = replay_events(&[]);
    assert_eq!(decide_default_writer(&lane, None), None);
    assert_eq!(
        decide_default_writer(&lane, configured),
        Some(CLAUDE_SELECTED)
    );
    assert_eq!(lane.select_default_reviewer(None), Providers::Claude);
    assert_eq!(lane.select_default_reviewer(configured), Providers::Codex);

    let lane = run_scenario(&[PLAN]).lane;
    assert_eq!(decide_default_writer(&lane, configured), None);
    assert_eq!(lane.select_default_reviewer(configured), Providers::Claude);
}

#[test]
fn decide_writer_records_only_change_on_open_idle_lane() {
    let decide = |lane: &Lane| {
        decide_writer(lane, Provider::Claude, false).map_err(|refusal| refusal.reason)
    };
    assert_eq!(decide(&replay_events(&[])), Ok(Some(CLAUDE_SELECTED)));
    assert_eq!(decide(&replay_events(&[CLAUDE_SELECTED])), Ok(None));
    assert_eq!(decide(&run_scenario(&[PLAN, ABANDON]).lane), Ok(None));
    assert_eq!(
        decide(&replay_events(&[start_planning()])),
        Err(RefusalReason::Busy)
    );
}

#[test]
fn writer_selection_discards_threads_only_if_writer_changes() {
    let mut lane = run_scenario(&[PLAN]).lane;
    lane.apply(&start_planning());
    lane.apply(&assign_thread(7));
    let has_threads = |lane: &Lane| {
        let pending_plan = lane.pending_plan.as_ref().unwrap();
        [lane.get_thread().is_some(), pending_plan.thread.is_some()]
    };
    lane.apply(&Event::WriterSelected {
        writer: Provider::Codex,
    });
    assert_eq!(has_threads(&lane), [true, true]);
    lane.apply(&CLAUDE_SELECTED);
    assert_eq!(has_threads(&lane), [false, false]);
}

#[test]
fn thread_of_writing_turn_belongs_to_plan_despite_pending_plan() {
    let failed_plan = "twogate plan x -m Other !fail => failed | impl x | stream truncated";
    let mut lane = run_scenario(&[APPROVE_PLAN, failed_plan, IMPLEMENT]).lane;
    let pending_plan = lane.pending_plan.clone();
    lane.apply(&assign_thread(7));
    assert_eq!(lane.get_thread(), Some(&build_thread_id(7)));
    assert_eq!(lane.pending_plan, pending_plan);
}

#[test]
fn lost_thread_of_supplied_plan_is_discarded() {
    let mut lane = replay_events(&[supply_plan(PlanSource::Brief, "Quick", Reviewer::User)]);
    lane.apply(&Event::PlanStarted {
        brief: None,
        notes: None,
    });
    lane.apply(&assign_thread(1));
    assert!(lane.get_thread().is_some());
    let failure = build_failure(FailureKind::ThreadLost, "detail");
    let report = TurnReport {
        thread: None,
        call: Some(build_call_record(None)),
        response: Err(&failure),
    };
    for event in decide_turn_end(&lane, report) {
        lane.apply(&event);
    }
    assert_eq!(lane.get_thread(), None);
}

#[test]
fn authors_are_adopter_writers_that_changed_files_and_manual_editor() {
    let list_authors = |scripts: &[&str]| {
        let simulation = run_scenario(scripts);
        let change = diff_from_initial(simulation.git.files);
        Vec::from_iter(simulation.lane.list_authors(&change))
    };
    let codex = Author::Model(Provider::Codex);
    assert_eq!(list_authors(&[PLAN]), []);
    assert_eq!(list_authors(&[APPROVE_PLAN, IMPLEMENT]), [codex]);
    assert_eq!(
        list_authors(&[APPROVE_PLAN, IMPLEMENT, "edit b 2"]),
        [Author::User, codex]
    );
    assert_eq!(
        list_authors(&[EDIT, ADOPT, "twogate revise x More"]),
        [Author::User]
    );
    let claude_turn = "twogate wave x --writer claude a=4";
    assert_eq!(
        list_authors(&[EDIT, ADOPT, REJECT_DIFF, claude_turn]),
        [Author::User, Author::Model(Provider::Claude)]
    );
}

#[test]
fn change_that_host_adopts_is_its_own_and_goes_to_codex() {
    let simulation = run_scenario(&[EDIT, ADOPT]);
    let mut adoption = simulation.list_events().next().unwrap().clone();
    let Event::ChangeAdopted { intent, .. } = &mut adoption else {
        panic!("the last event is {adoption:?}");
    };
    intent.supplier = Reviewer::HostAgent;
    let lane = replay_events(&[adoption]);
    assert_eq!(
        lane.work.as_ref().unwrap().get_adopter(),
        Some(Author::HostAgent)
    );
    assert_eq!(lane.select_default_reviewer(None), Providers::Codex);
    let authors = lane.list_authors(&diff_from_initial([2, 2, 1]));
    assert_eq!(authors, BTreeSet::from([Author::HostAgent]));

    assert_eq!(
        simulation.lane.work.as_ref().unwrap().get_adopter(),
        Some(Author::User)
    );
    assert_eq!(
        simulation.lane.select_default_reviewer(None),
        Providers::Claude
    );
    let planned = run_scenario(&[APPROVE_PLAN, IMPLEMENT]).lane;
    assert_eq!(planned.work.unwrap().get_adopter(), None);
}

#[test]
fn intent_is_recorded_again_for_new_supplier_or_edited_file() {
    let is_recorded = |scripts: &[&str], supplier| {
        let simulation = run_scenario(scripts);
        let intent = build_supplied_plan(PlanSource::Intent, "Intent", supplier);
        let event = decide_intent_update(&simulation.lane, &simulation.observe_lane(), intent);
        event.unwrap().is_some()
    };
    assert!(!is_recorded(&[EDIT, ADOPT], Reviewer::User));
    assert!(is_recorded(&[EDIT, ADOPT], Reviewer::HostAgent));
    assert!(is_recorded(&[EDIT, ADOPT, "edit_plan 1"], Reviewer::User));
}

#[test]
fn supplied_plan_keeps_only_requests_on_diff() {
    let mut lane = run_scenario(&[EDIT, ADOPT, "twogate revise x More"]).lane;
    lane.apply(&Event::BriefSet {
        brief: ContentHash::compute("Other"),
    });
    lane.apply(&supply_plan(PlanSource::Intent, "Other", Reviewer::User));
    let gates: Vec<_> = lane.requests.iter().map(|request| request.gate).collect();
    assert_eq!(gates, [Gate::Review]);
}

#[test]
fn brief_replaces_only_unused_unrejected_supplied_brief() {
    let is_supplied = |lane: &Lane, text| {
        let plan = build_supplied_plan(PlanSource::Brief, text, Reviewer::User);
        decide_brief_plan(lane, plan).is_some()
    };
    let unused = "twogate wave x -m Quick --no-plan !unavailable => ready | impl x | did not start";
    assert!(is_supplied(&replay_events(&[]), "Other"));
    assert!(is_supplied(&run_scenario(&[unused]).lane, "Other"));
    assert!(!is_supplied(&run_scenario(&[unused]).lane, "Quick"));
    for last_step in [IMPLEMENT, ABANDON, "twogate reject x plan No"] {
        assert!(!is_supplied(
            &run_scenario(&[unused, last_step]).lane,
            "Other"
        ));
    }
    assert!(!is_supplied(&run_scenario(&[PLAN]).lane, "Other"));
}

#[test]
fn only_generated_plan_needs_ready_line() {
    let mut lane = replay_events(&[supply_plan(PlanSource::Brief, "Quick", Reviewer::User)]);
    assert!(lane.is_plan_ready("Quick"));
    let plan = lane.plan.as_ref().unwrap().generated_hash.clone();
    lane.apply(&Event::PlanGenerated { plan });
    assert!(!lane.is_plan_ready("Quick"));
    assert!(lane.is_plan_ready("READY: yes"));
}

#[test]
fn adoption_keeps_managed_worktree_only_if_change_is_there() {
    let simulation = run_scenario(&[EDIT, ADOPT]);
    for (worktree, is_kept) in [(Some("x"), true), (None, false)] {
        let mut adoption = simulation.list_events().next().unwrap().clone();
        if let Event::ChangeAdopted { change, .. } = &mut adoption {
            change.location.worktree = worktree.map(str::to_owned);
        }
        let creation = Event::WorktreeCreated(ManagedWorktree {
            worktree: "x".to_owned(),
            branch: "twogate/x".to_owned(),
            source_branch: None,
            setup: None,
        });
        assert_eq!(
            replay_events(&[creation, adoption])
                .managed_worktree
                .is_some(),
            is_kept
        );
    }
}

#[test]
fn reopening_adoption_clears_state_of_landed_change() {
    let lane = run_scenario(&[
        APPROVE_PLAN,
        IMPLEMENT,
        "twogate prompt x More",
        APPROVE_DIFF,
        LAND,
        "edit b 2",
        ADOPT,
    ])
    .lane;
    assert_eq!(lane.get_thread(), None);
    assert_eq!(lane.turn, None);
    assert!(lane.requests.is_empty() && lane.shown.is_empty());
    assert_eq!(lane.work.unwrap().approval, None);
}

#[test]
fn adopted_path_counts_as_written_only_after_turn() {
    let work = run_scenario(&[EDIT, ADOPT, "twogate revise x More b=2"])
        .lane
        .work
        .unwrap();
    assert!(!work.has_turn_written(&RepoPath::new("a")));
    assert!(work.has_turn_written(&RepoPath::new("b")));
    let work = run_scenario(&[APPROVE_PLAN, IMPLEMENT]).lane.work.unwrap();
    assert!(work.has_turn_written(&RepoPath::new("a")));
    assert!(!work.has_turn_written(&RepoPath::new("b")));
}

fn build_commit(files: Files) -> UnpushedCommit {
    UnpushedCommit {
        id: build_commit_id(9),
        parents: Vec::new(),
        introduced: diff_from_initial(files),
        is_on_branch: true,
        is_copy: false,
    }
}

#[test]
fn own_commit_is_exempt_from_squash_only_after_approval() {
    let work = run_scenario(&[EDIT, ADOPT]).lane.work.unwrap();
    let commit = build_commit([4, 1, 1]);
    let find_paths = |approved| work.find_paths_to_squash(&commit, &commit.introduced, &approved);
    assert_eq!(find_paths(Change::default()), [RepoPath::new("a")]);
    assert_eq!(find_paths(diff_from_initial([2, 1, 1])), []);
}

#[test]
fn rebased_version_belongs_to_turn_only_in_file_that_turn_wrote() {
    let work = run_scenario(&[
        EDIT,
        ADOPT,
        "twogate revise x More b=2",
        "edit a 4 \n edit b 4 \n pull c 10",
        "twogate rebase x",
    ])
    .lane
    .work
    .unwrap();
    let commit = build_commit([4, 4, 1]);
    let paths =
        work.find_paths_to_squash(&commit, &commit.introduced, &diff_from_initial([5, 5, 1]));
    assert_eq!(paths, [RepoPath::new("b")]);
}

#[test]
fn tip_is_refused_for_adopted_or_committed_version_and_not_for_upstream_version() {
    let work = run_scenario(&[EDIT, ADOPT]).lane.work.unwrap();
    let commit = build_commit([1, 4, 1]);
    let tip = diff_from_initial([2, 4, 10]);
    let paths = work.find_unapproved_tip_paths(&[&commit], &tip, &Change::default());
    assert_eq!(paths, [RepoPath::new("a"), RepoPath::new("b")]);
    let approved = diff_from_initial([2, 4, 1]);
    assert_eq!(
        work.find_unapproved_tip_paths(&[&commit], &tip, &approved),
        []
    );

    let refusal = Refusal {
        lane: "x".parse().unwrap(),
        reason: RefusalReason::UnapprovedTip(build_commit_id(1), paths),
    };
    assert_eq!(
        refusal.to_string(),
        "commit 000000000001 of `x` ends with unreviewed versions of a, b"
    );
    assert_eq!(
        refusal.hint(),
        "commit the approved versions: `twogate release x --commit`"
    );
}
