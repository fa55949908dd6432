//! The gates. Each is a function of the lane and an observation, and refuses without evidence.

use super::{
    Approval, DiffKey, FindingId, FindingStatus, Gate, Lane, MARKER_CHECK_NAME, Observation, Phase,
    PlanHash, Refusal, RefusalReason, Reviewer, Subject, TreeState, Work, WorktreeState,
};

type Result<T> = std::result::Result<T, Refusal>;

impl Lane {
    /// Returns a refusal for this lane.
    pub fn refuse<T>(&self, reason: RefusalReason) -> Result<T> {
        Err(Refusal {
            lane: self.name.clone(),
            reason,
        })
    }

    /// Refuses a closed lane.
    pub fn ensure_open(&self) -> Result<()> {
        match &self.close_reason {
            Some(reason) => self.refuse(RefusalReason::Closed(reason.clone())),
            None => Ok(()),
        }
    }

    fn get_plan_hash(&self, observation: &Observation) -> Result<PlanHash> {
        match (&self.plan, &observation.plan) {
            (None, _) => self.refuse(RefusalReason::NoPlan),
            (Some(_), None) => self.refuse(RefusalReason::PlanMissing),
            (Some(_), Some(hash)) => Ok(hash.clone()),
        }
    }

    /// Gate 1: returns the hash of the plan file if that hash was approved.
    pub fn get_approved_plan(&self, observation: &Observation) -> Result<PlanHash> {
        let actual = self.get_plan_hash(observation)?;
        match self.plan.as_ref().and_then(|plan| plan.approval.as_ref()) {
            Some((approved, _)) if *approved == actual => Ok(actual),
            Some(_) => self.refuse(RefusalReason::Changed(Gate::Plan)),
            None => self.refuse(RefusalReason::Unapproved(Gate::Plan)),
        }
    }

    fn get_work(&self) -> Result<&Work> {
        match &self.work {
            Some(work) => Ok(work),
            None => self.refuse(RefusalReason::NotImplemented),
        }
    }

    /// Returns the `TreeState`. Refuses if a writer is active, the lane is not checked out, a
    /// rebase is incomplete, a path cannot be hashed or a turn's changes are not recorded yet.
    pub fn get_tree_state<'a>(&self, observation: &'a Observation) -> Result<&'a TreeState> {
        let work = self.get_work()?;
        if let Some(writer) = &observation.writer {
            return self.refuse(RefusalReason::WriterRunning(writer.clone()));
        }
        let state = self.get_scanned_state(observation)?;
        if work.pending_scan.is_some() {
            return self.refuse(RefusalReason::Busy);
        }
        Ok(state)
    }

    fn get_scanned_state<'a>(&self, observation: &'a Observation) -> Result<&'a TreeState> {
        if let WorktreeState::NotCheckedOut(action) = &observation.worktree {
            return self.refuse(RefusalReason::NotCheckedOut(action.clone()));
        }
        if self.get_work()?.rebase.is_some() {
            return self.refuse(RefusalReason::Rebasing);
        }
        match &observation.worktree {
            WorktreeState::CheckedOut(state) => Ok(state),
            WorktreeState::Unhashable(paths) => {
                self.refuse(RefusalReason::Unhashable(paths.clone()))
            }
            _ => self.refuse(RefusalReason::Busy),
        }
    }

    /// Returns the diff that gate 2 would review now.
    pub fn get_diff_key(&self, observation: &Observation) -> Result<DiffKey> {
        self.build_diff_key(observation, self.get_tree_state(observation))
    }

    fn build_diff_key(
        &self,
        observation: &Observation,
        state: Result<&TreeState>,
    ) -> Result<DiffKey> {
        self.ensure_open()?;
        let base = self.get_work()?.base.tree.clone();
        let plan = self.get_approved_plan(observation)?;
        let state = state?;
        if state.tree == base {
            return self.refuse(RefusalReason::NothingToReview);
        }
        Ok(DiffKey {
            plan,
            base,
            tree: state.tree.clone(),
            rules: state.rules.clone(),
        })
    }

    /// Returns what `gate` would review now.
    pub fn get_subject(&self, observation: &Observation, gate: Gate) -> Result<Subject> {
        self.ensure_open()?;
        match gate {
            Gate::Plan => self.get_plan_hash(observation).map(Subject::Plan),
            Gate::Review => self.get_diff_key(observation).map(Subject::Diff),
        }
    }

    /// Returns the pending gate's subject even while a writer modifies the tree. Only an advisory
    /// review may use it.
    pub fn get_concurrent_subject(&self, observation: &Observation) -> Result<Subject> {
        match self.get_pending_gate(observation) {
            Gate::Plan => self.get_subject(observation, Gate::Plan),
            Gate::Review => self
                .build_diff_key(observation, self.get_scanned_state(observation))
                .map(Subject::Diff),
        }
    }

    /// Returns gate 1 until the plan is approved, and then gate 2.
    pub fn get_pending_gate(&self, observation: &Observation) -> Gate {
        match self.get_approved_plan(observation) {
            Ok(_) => Gate::Review,
            Err(_) => Gate::Plan,
        }
    }

    /// Returns the approved plan if a writing turn of `phase` may start with `request`.
    pub fn check_can_write(
        &self,
        observation: &Observation,
        phase: Phase,
        request: Option<&str>,
    ) -> Result<PlanHash> {
        if phase != Phase::Prompt {
            self.ensure_open()?;
        }
        let plan = self.get_approved_plan(observation)?;
        if phase != Phase::Impl {
            self.get_work()?;
        }
        if let Some(work) = self.get_open_work() {
            self.get_tree_state(observation)?;
            if phase == Phase::Revise && request.is_none() && !work.has_turn_due() {
                self.ensure_revisable(Gate::Review)?;
            }
        }
        Ok(plan)
    }

    /// Refuses if `gate` has no open finding and no unanswered request.
    pub(super) fn ensure_revisable(&self, gate: Gate) -> Result<()> {
        if self.list_open_findings(gate).is_empty() && !self.has_unanswered_request(gate) {
            return self.refuse(RefusalReason::NothingToRevise);
        }
        Ok(())
    }

    /// Returns what `reviewer` would approve at `gate`, and the findings that this would close.
    ///
    /// At gate 2 the caller runs the checks first, so that a failing one is an open finding.
    pub fn check_can_approve(
        &self,
        observation: &Observation,
        gate: Gate,
        reviewer: &Reviewer,
    ) -> Result<(Subject, Vec<FindingId>)> {
        let subject = self.get_shown_subject(observation, gate)?;
        self.ensure_checks_passed(gate)?;
        let findings = self.list_open_findings(gate);
        if let Some(finding) = findings
            .iter()
            .find(|finding| !finding.shown_to.contains(reviewer))
        {
            return self.refuse(RefusalReason::FindingNotShown(gate, finding.id));
        }
        Ok((subject, findings.iter().map(|finding| finding.id).collect()))
    }

    /// Refuses while a check's finding is open at `gate`.
    pub fn ensure_checks_passed(&self, gate: Gate) -> Result<()> {
        let findings = self.list_open_findings(gate);
        match findings.iter().find(|finding| finding.is_check()) {
            Some(finding) => self.refuse(RefusalReason::CheckFails(
                finding.reviewer.clone(),
                finding.id,
            )),
            None => Ok(()),
        }
    }

    /// Returns what `gate` would review now, if exactly that was displayed.
    pub fn get_shown_subject(&self, observation: &Observation, gate: Gate) -> Result<Subject> {
        let subject = self.get_subject(observation, gate)?;
        match self.shown.get(&gate) {
            Some(shown) if *shown == subject => Ok(subject),
            Some(_) => self.refuse(RefusalReason::ShownDiffers(gate)),
            None => self.refuse(RefusalReason::NotShown(gate)),
        }
    }

    /// Refuses unless the finding `id` is open, and is not for a conflict marker.
    pub fn check_can_waive(&self, id: FindingId) -> Result<()> {
        self.ensure_open()?;
        let mut findings = self.findings.iter();
        let Some(finding) =
            findings.find(|finding| finding.id == id && finding.status == FindingStatus::Open)
        else {
            return self.refuse(RefusalReason::NoSuchFinding(id));
        };
        if finding.reviewer == Reviewer::Check(MARKER_CHECK_NAME.to_owned()) {
            return self.refuse(RefusalReason::CheckFails(finding.reviewer.clone(), id));
        }
        Ok(())
    }

    /// Returns the approval that says which file versions may be published, whatever the worktree
    /// contains now.
    pub fn get_valid_approval(&self, observation: &Observation) -> Result<&Approval> {
        let plan = self.get_approved_plan(observation)?;
        match &self.get_work()?.approval {
            Some(approval) if approval.diff.plan == plan => Ok(approval),
            Some(_) => self.refuse(RefusalReason::OtherPlan),
            None => self.refuse(RefusalReason::Unapproved(Gate::Review)),
        }
    }

    /// Gate 2: returns the approval if it is for the current diff.
    pub fn get_diff_approval(&self, observation: &Observation) -> Result<&Approval> {
        let diff = self.get_diff_key(observation)?;
        let approval = self.get_valid_approval(observation)?;
        if approval.diff == diff {
            Ok(approval)
        } else if approval.diff.tree == diff.tree {
            self.refuse(RefusalReason::RulesChanged)
        } else {
            self.refuse(RefusalReason::Changed(Gate::Review))
        }
    }

    /// Returns the approval if both gates pass and no unpushed commit has other content.
    pub fn check_can_release(&self, observation: &Observation) -> Result<&Approval> {
        let approval = self.get_diff_approval(observation)?;
        let state = self.get_tree_state(observation)?;
        let Some(commit) = &state.unapproved_commit else {
            return Ok(approval);
        };
        if state.newer_base.is_some() {
            // A squash would make the pulled commits part of the lane's own commit.
            return self.refuse(RefusalReason::NewerBase);
        }
        self.refuse(RefusalReason::UnapprovedCommit(commit.clone()))
    }

    /// Whether the lane is open and has work that both approvals do not cover.
    pub fn is_pending(&self, observation: &Observation) -> bool {
        let approval = if observation.worktree.is_not_checked_out() {
            self.get_valid_approval(observation)
        } else {
            self.check_can_release(observation)
        };
        self.get_open_work().is_some() && approval.is_err()
    }
}
