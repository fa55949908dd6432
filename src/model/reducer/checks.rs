//! The results of the repository's checks, and the scope of a check's waiver.
//!
//! A waiver ends when the lane closes or the check's definition changes. Until then the check still
//! runs on each tree, and its failure blocks nothing.

use crate::model::{
    CheckFailure, ContentHash, DiffKey, Finding, FindingId, FindingStatus, Gate, Issue, Lane,
    Reviewer, Subject,
};

impl Lane {
    /// Whether the check `name` needs no run on `diff`: it passed there, or failed under a waiver.
    pub fn is_checked(&self, name: &str, diff: &DiffKey) -> bool {
        let key = (name.to_owned(), diff.base.clone(), diff.tree.clone());
        self.work
            .as_ref()
            .is_some_and(|work| work.checks.passed.contains(&key))
            || self.list_waived_failures(diff).contains(&key.0)
    }

    /// Returns the checks that failed on `diff` under a waiver.
    pub fn list_waived_failures(&self, diff: &DiffKey) -> Vec<String> {
        let failures = self.work.iter().flat_map(|work| &work.checks.failed);
        failures
            .filter(|(_, failure)| {
                failure.is_waived && failure.base == diff.base && failure.tree == diff.tree
            })
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Whether `finding` was waived, and if a check raised it, whether that waiver still applies.
    pub fn is_waiver_active(&self, finding: &Finding) -> bool {
        let applies = match &finding.reviewer {
            Reviewer::Check(name) => self
                .work
                .as_ref()
                .is_some_and(|work| work.checks.waived.contains_key(name)),
            _ => true,
        };
        applies && matches!(finding.status, FindingStatus::Waived { .. })
    }

    pub(super) fn apply_check_result(
        &mut self,
        name: &str,
        definition: Option<&ContentHash>,
        diff: &DiffKey,
        failure: Option<&String>,
    ) {
        let is_waived = self.has_waiver(name, definition);
        if let Some(work) = &mut self.work {
            let checks = &mut work.checks;
            let base = diff.base.clone();
            let tree = diff.tree.clone();
            if !is_waived {
                checks.waived.remove(name);
            }
            if failure.is_some() {
                // Only a later pass closes the finding, so no earlier pass may prevent a run.
                checks
                    .passed
                    .retain(|(passed_name, ..)| passed_name != name);
                let definition = definition.cloned();
                let failure = CheckFailure {
                    definition,
                    base,
                    tree,
                    is_waived,
                };
                checks.failed.insert(name.to_owned(), failure);
            } else {
                checks.passed.insert((name.to_owned(), base, tree));
                checks.failed.remove(name);
            }
        }
        let check = Reviewer::Check(name.to_owned());
        let open_finding = self
            .findings
            .iter_mut()
            .find(|finding| finding.reviewer == check && finding.status == FindingStatus::Open);
        let Some(output) = failure else {
            if let Some(finding) = open_finding {
                finding.status = FindingStatus::Resolved(vec![check]);
            }
            return;
        };
        if is_waived {
            return;
        }
        let issue = Issue::from_description(output);
        match open_finding {
            Some(finding) => finding.issue = issue,
            None => self.add_finding(Gate::Review, &check, issue),
        }
        self.usage.count_rejection(Subject::Diff(diff.clone()));
        self.reject(Subject::Diff(diff.clone()));
    }

    /// Starts the waiver of the check that raised the finding `id`, if a check did.
    pub(super) fn waive_check(&mut self, id: FindingId, reviewer: &Reviewer) {
        let finding = self.findings.iter().find(|finding| finding.id == id);
        // A check that a new base lacks closes its own finding, which accepts no failure.
        if let Some(Reviewer::Check(name)) = finding.map(|finding| &finding.reviewer)
            && reviewer.can_approve()
            && let Some(work) = &mut self.work
            && let Some(failure) = work.checks.failed.get_mut(name)
        {
            failure.is_waived = true;
            work.checks
                .waived
                .insert(name.clone(), failure.definition.clone());
        }
    }

    fn has_waiver(&self, name: &str, definition: Option<&ContentHash>) -> bool {
        let waiver = self
            .work
            .as_ref()
            .and_then(|work| work.checks.waived.get(name));
        waiver.is_some_and(|waived| waived.is_none() || waived.as_ref() == definition)
    }
}
