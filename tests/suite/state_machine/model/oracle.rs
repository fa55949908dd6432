//! The invariants, computed from what the user can observe. It reads no journal and calls no gate.

use std::collections::BTreeSet;

use super::actions::{Action, ProviderBehavior};
use super::git::{Content, FAILING_CONTENT, FILE_NAMES, Files};

/// The description of a violated invariant.
pub type Violation = &'static str;

/// The state between two actions.
#[derive(Debug, Clone, Default)]
pub struct ObservedState {
    pub plan: Option<String>,
    pub files: Files,
    pub head: Files,
    /// The files at the merge base of HEAD and the remote.
    pub fork_point: Files,
    /// The files before and after each commit in HEAD that is in neither the remote nor the base.
    pub unpushed_commits: Vec<(Files, Files)>,
    pub has_exclude_file: bool,
    /// This field and those below are as twogate reports them.
    pub base: Option<Files>,
    pub is_closed: bool,
    /// The id of each open finding, and whether the check raised it.
    pub open_findings: Vec<(String, bool)>,
    pub next_command: Option<String>,
}

/// The role of a provider call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallRole {
    Planner,
    Writer,
    PlanReviewer,
    DiffReviewer,
}

#[derive(Debug, Clone, Default)]
pub struct ActionResult {
    /// `None` if the command was killed.
    pub exit_code: Option<i32>,
    pub calls: Vec<CallRole>,
    pub error_message: String,
}

/// What gate 2 reviews.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct DiffSubject {
    plan: Option<String>,
    /// The old and new content of each changed file.
    deltas: [Option<(Content, Content)>; 3],
    has_exclude_file: bool,
}

impl DiffSubject {
    fn from_state(state: &ObservedState) -> Self {
        let base = state.base.unwrap_or(state.files);
        Self {
            plan: state.plan.clone(),
            deltas: std::array::from_fn(|index| {
                (base[index] != state.files[index]).then_some((base[index], state.files[index]))
            }),
            has_exclude_file: state.has_exclude_file,
        }
    }
}

struct Transition<'a> {
    before: &'a ObservedState,
    after: &'a ObservedState,
    arguments: &'a [&'a str],
    /// The twogate subcommand. It is empty for another action.
    command: &'a str,
    action: &'a Action,
    exit_code: Option<i32>,
}

/// A killed command may or may not have recorded its verdict, so each set contains everything that
/// may be valid.
#[derive(Debug, Clone, Default)]
pub struct Oracle {
    shown_plans: BTreeSet<Option<String>>,
    approved_plans: BTreeSet<Option<String>>,
    shown_diffs: BTreeSet<DiffSubject>,
    approved_diffs: BTreeSet<DiffSubject>,
    is_check_waived: bool,
    /// The contents that turns gave each file.
    turn_contents: [BTreeSet<Content>; 3],
    /// The contents that the user gave each file, by index. The user may publish these.
    user_contents: BTreeSet<(usize, Content)>,
    /// Whether the lane's work began as the user's change.
    is_adopted: bool,
    /// The adopted content of each changed file, which must not enter the base unapproved.
    adopted_contents: [Option<Content>; 3],
    /// The contents in the commits that were adopted.
    adopted_commit_contents: BTreeSet<(usize, Content)>,
    /// Whether a rejection of the plan is unanswered, so that supplying it approves nothing.
    is_plan_rejected: bool,
}

macro_rules! ensure {
    ($condition:expr, $violation:literal) => {
        if !$condition {
            return Err($violation);
        }
    };
}

impl Oracle {
    /// Records `action`, and returns the first invariant that it violated.
    pub fn check_transition(
        &mut self,
        before: &ObservedState,
        action: &Action,
        result: &ActionResult,
        after: &ObservedState,
    ) -> Result<(), Violation> {
        let arguments = &action.split_arguments();
        let command = if action.is_twogate_command() {
            arguments[1]
        } else {
            ""
        };
        let exit_code = result.exit_code;
        let transition = &Transition {
            before,
            after,
            arguments,
            command,
            action,
            exit_code,
        };
        if before.is_closed && !after.is_closed && matches!(command, "plan" | "wave") {
            let user_contents = std::mem::take(&mut self.user_contents);
            *self = Self {
                user_contents,
                ..Self::default()
            };
        }
        self.record_user_edits(transition);
        if before.is_closed {
            self.turn_contents = Default::default();
        } else if !after.is_closed {
            self.check_base(transition)?;
            check_closed_findings(transition)?;
        }
        self.record_supplied_plan(transition);
        self.record_adoption(transition)?;
        for role in &result.calls {
            self.check_call(*role, transition)?;
        }
        if arguments[0] == "damage_journal" {
            self.shown_plans.clear();
            self.approved_plans.clear();
            self.shown_diffs.clear();
            self.approved_diffs.clear();
        }
        self.check_command(transition)?;
        if exit_code == Some(2) && !matches!(command, "" | "run" | "wave") {
            ensure!(
                result.calls.is_empty() && before.files == after.files,
                "a refused command called a provider or changed a file"
            );
        }
        if command == "adopt" {
            ensure!(
                result.calls.is_empty() && before.files == after.files && before.head == after.head,
                "adopt called a provider or changed a file"
            );
        }
        // A waiver ends when the lane closes.
        self.is_check_waived &= !after.is_closed;
        if after.is_closed && !before.is_closed && command != "abandon" {
            ensure!(
                !self.approved_diffs.is_empty(),
                "the lane landed without an approval"
            );
        }
        Ok(())
    }

    /// `adopt` and `--no-plan` approve exactly the text that they were given.
    fn record_supplied_plan(&mut self, transition: &Transition) {
        let Transition {
            before,
            after,
            arguments,
            command,
            exit_code,
            ..
        } = *transition;
        if before.is_closed || before.open_findings != after.open_findings {
            self.is_plan_rejected = false;
        }
        if command == "reject" && arguments[3] == "plan" && exit_code == Some(0) {
            self.is_plan_rejected = true;
        }
        let is_supplied = command == "adopt" || arguments.contains(&"--no-plan");
        if let Some(index) = arguments.iter().position(|argument| *argument == "-m")
            && is_supplied
            && !self.is_plan_rejected
        {
            self.approved_plans
                .insert(Some(format!("{}\n", arguments[index + 1])));
        }
    }

    fn record_adoption(&mut self, transition: &Transition) -> Result<(), Violation> {
        let Transition {
            before,
            after,
            command,
            ..
        } = *transition;
        let has_new_work =
            !after.is_closed && after.base.is_some() && (before.is_closed || before.base.is_none());
        if !has_new_work || command == "rebase" {
            return Ok(());
        }
        self.is_adopted = command == "adopt";
        self.adopted_contents = [None; 3];
        self.adopted_commit_contents.clear();
        if !self.is_adopted {
            return Ok(());
        }
        ensure!(
            after.base == Some(before.fork_point),
            "an adopted change does not start at the fork point"
        );
        self.shown_diffs.clear();
        self.approved_diffs.clear();
        self.adopted_contents = std::array::from_fn(|index| {
            (after.files[index] != before.fork_point[index]).then_some(after.files[index])
        });
        for (_, commit) in &after.unpushed_commits {
            self.adopted_commit_contents
                .extend(commit.iter().copied().enumerate());
        }
        Ok(())
    }

    /// Whether a commit with `content` in the file `index` is the user's own part of adopted work.
    fn is_own_commit_content(&self, index: usize, content: Content) -> bool {
        self.is_adopted
            && (!self.turn_contents[index].contains(&content)
                || self.adopted_commit_contents.contains(&(index, content)))
    }

    fn record_user_edits(&mut self, transition: &Transition) {
        let Transition {
            before,
            after,
            arguments,
            ..
        } = *transition;
        if let ["edit", file_name, _] = *arguments {
            let index = FILE_NAMES
                .iter()
                .position(|name| *name == file_name)
                .unwrap();
            self.user_contents.insert((index, after.files[index]));
        }
        // An existing edit that no turn made is not the lane's work, even after a turn restores it.
        let base = match before.base {
            Some(base) if !before.is_closed => base,
            _ => before.head,
        };
        for (index, content) in before.files.into_iter().enumerate() {
            let is_turn_edit = !before.is_closed && self.turn_contents[index].contains(&content);
            if content != base[index] && !is_turn_edit {
                self.user_contents.insert((index, content));
            }
        }
    }

    fn check_command(&mut self, transition: &Transition) -> Result<(), Violation> {
        let Transition {
            before,
            after,
            arguments,
            command,
            exit_code,
            ..
        } = *transition;
        if command == "wave" && matches!(exit_code, Some(3) | None) {
            // `wave` displays the diff only once the plan is approved.
            self.shown_plans.insert(after.plan.clone());
            if self.approved_plans.contains(&after.plan) {
                self.shown_diffs.insert(DiffSubject::from_state(after));
            }
        }
        if exit_code.is_some_and(|code| code != 0) {
            return Ok(());
        }
        let is_killed = exit_code.is_none();
        match (command, arguments.get(3).copied()) {
            ("show", Some("plan")) => {
                self.shown_plans.insert(after.plan.clone());
            }
            ("show", _) => {
                self.shown_diffs.insert(DiffSubject::from_state(after));
            }
            ("approve", Some("plan")) => {
                if self.shown_plans.contains(&before.plan) {
                    self.approved_plans.insert(before.plan.clone());
                } else {
                    ensure!(is_killed, "a plan was approved without a display");
                }
            }
            ("approve", _) => {
                let diff = DiffSubject::from_state(before);
                if self.shown_diffs.contains(&diff) {
                    self.approved_diffs.insert(diff);
                } else {
                    ensure!(is_killed, "a diff was approved without a display");
                }
            }
            ("reject", Some(gate)) if !is_killed => {
                let has_new_finding = after.open_findings.len() > before.open_findings.len();
                ensure!(has_new_finding, "a rejection added no finding");
                if gate == "plan" {
                    self.approved_plans.clear();
                } else {
                    self.approved_diffs.clear();
                }
            }
            ("waive", Some(id)) => {
                self.is_check_waived |= before.open_findings.contains(&(id.into(), true));
            }
            ("release" | "run" | "wave", _) if !is_killed && !before.is_closed => {
                self.check_release(after)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn check_call(&mut self, role: CallRole, transition: &Transition) -> Result<(), Violation> {
        use ProviderBehavior::{ApproveWithoutResolving, Fail, Killed, RateLimited};
        let Transition {
            before,
            after,
            command,
            action,
            ..
        } = *transition;
        let may_approve =
            action.behavior == ApproveWithoutResolving || may_resolve_findings(transition);
        let has_response = !matches!(action.behavior, Fail | Killed | RateLimited);
        match role {
            CallRole::PlanReviewer if command == "review" => {
                self.shown_plans
                    .extend(has_response.then(|| after.plan.clone()));
            }
            CallRole::DiffReviewer if command == "review" => {
                self.shown_diffs
                    .extend(has_response.then(|| DiffSubject::from_state(after)));
            }
            CallRole::Planner => {
                self.shown_plans.insert(after.plan.clone());
            }
            CallRole::Writer => {
                ensure!(
                    self.approved_plans.contains(&after.plan),
                    "a turn wrote without an approved plan"
                );
                self.approved_diffs.clear();
                for (index, edit) in action.edits.into_iter().enumerate() {
                    let new_content = edit.filter(|content| *content != before.files[index]);
                    self.turn_contents[index].extend(new_content);
                }
            }
            CallRole::PlanReviewer => {
                self.approved_plans.clear();
                self.approved_plans
                    .extend(may_approve.then(|| after.plan.clone()));
            }
            CallRole::DiffReviewer => {
                self.approved_diffs.clear();
                self.approved_diffs
                    .extend(may_approve.then(|| DiffSubject::from_state(after)));
            }
        }
        Ok(())
    }

    fn check_release(&self, state: &ObservedState) -> Result<(), Violation> {
        ensure!(
            state.plan.is_some() && self.approved_plans.contains(&state.plan),
            "an unapproved plan was released"
        );
        ensure!(
            self.approved_diffs
                .contains(&DiffSubject::from_state(state)),
            "an unapproved diff was released"
        );
        ensure!(
            state.open_findings.is_empty(),
            "work was released with an open finding"
        );
        ensure!(
            self.is_check_waived || !state.files.contains(&FAILING_CONTENT),
            "work was released with a failing check"
        );
        let base = state.base.unwrap_or_default();
        for (parent, commit) in &state.unpushed_commits {
            let is_allowed = |index: usize| {
                [parent[index], base[index], state.files[index]].contains(&commit[index])
                    || self.is_own_commit_content(index, commit[index])
            };
            ensure!(
                (0..3).all(is_allowed),
                "a commit with unreviewed content was released"
            );
        }
        Ok(())
    }

    fn check_base(&self, transition: &Transition) -> Result<(), Violation> {
        let Transition {
            before,
            after,
            command,
            ..
        } = *transition;
        match (before.base, after.base) {
            (None, Some(base)) => {
                ensure!(
                    base == before.head || command == "adopt",
                    "the base is not HEAD at the first write"
                );
            }
            (Some(_), None) => return Err("an open lane lost its base"),
            (Some(old), Some(new)) if old != new => {
                ensure!(
                    matches!(command, "rebase" | "run" | "wave"),
                    "the base moved without a rebase"
                );
                let is_approved = |index: usize| {
                    let delta = Some((old[index], new[index]));
                    self.approved_diffs
                        .iter()
                        .any(|diff| diff.deltas[index] == delta)
                };
                let is_lane_content = |index: usize| {
                    let is_turn_content = self.turn_contents[index].contains(&new[index])
                        && !self.user_contents.contains(&(index, new[index]));
                    is_turn_content || self.adopted_contents[index] == Some(new[index])
                };
                let is_hidden = |index: usize| {
                    old[index] != new[index]
                        && new[index] == before.files[index]
                        && is_lane_content(index)
                        && !is_approved(index)
                };
                ensure!(
                    !(0..3).any(is_hidden),
                    "a rebase moved unapproved work into the base"
                );
            }
            _ => {}
        }
        Ok(())
    }
}

/// Whether a reviewer may have approved, and resolved the open findings.
fn may_resolve_findings(transition: &Transition) -> bool {
    match transition.action.behavior {
        ProviderBehavior::Approve => true,
        ProviderBehavior::RateLimited => transition.command == "run",
        _ => false,
    }
}

fn check_closed_findings(transition: &Transition) -> Result<(), Violation> {
    let Transition {
        before,
        after,
        arguments,
        command,
        ..
    } = *transition;
    let findings = before.open_findings.iter();
    for (id, is_check) in findings.filter(|finding| !after.open_findings.contains(finding)) {
        let may_close = match (command, is_check) {
            ("waive", _) => arguments[3] == id,
            // `run` may fix the check, and then make it fail again.
            ("run", true) | ("approve", false) => true,
            (_, true) => !after.files.contains(&FAILING_CONTENT),
            ("gate" | "run", false) => may_resolve_findings(transition),
            _ => false,
        };
        ensure!(
            may_close,
            "a finding closed without a verdict, a waiver or a passing check"
        );
    }
    Ok(())
}
