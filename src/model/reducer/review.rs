//! The events of displays, verdicts and waivers.

use std::collections::BTreeSet;

use crate::model::{
    Approval, Decision, Finding, FindingId, FindingStatus, Gate, Issue, Lane, Rejection, Reviewer,
    Subject, Verdict,
};

impl Lane {
    pub(super) fn apply_display(
        &mut self,
        subject: &Subject,
        ids: &[FindingId],
        reviewer: &Reviewer,
    ) {
        self.shown.insert(subject.gate(), subject.clone());
        for finding in self
            .findings
            .iter_mut()
            .filter(|finding| ids.contains(&finding.id))
        {
            finding.shown_to.insert(reviewer.clone());
        }
    }

    pub(super) fn apply_verdict(&mut self, verdict: &Verdict) {
        let Verdict {
            subject, reviewers, ..
        } = verdict;
        self.verdict_count += 1;
        self.close_findings(
            &verdict.resolved,
            &FindingStatus::Resolved(reviewers.clone()),
        );
        for (reviewer, issue) in &verdict.new_findings {
            self.add_finding(subject.gate(), reviewer, issue.clone());
        }
        if verdict.decision == Decision::Revise {
            self.revoke_last_approval(subject);
            self.reject(subject.clone());
            return;
        }
        self.rejections.remove(&subject.gate());
        match (subject, &mut self.plan, &mut self.work) {
            (Subject::Plan(hash), Some(plan), _) => {
                plan.approval = Some((hash.clone(), reviewers.clone()));
                plan.last_approved = Some(hash.clone());
            }
            (Subject::Diff(diff), _, Some(work)) => work.approve(Approval {
                diff: diff.clone(),
                change: verdict.change.clone(),
                reviewers: reviewers.clone(),
                is_transferred: false,
                is_released: false,
            }),
            _ => {}
        }
    }

    pub(super) fn apply_waiver(&mut self, id: FindingId, reason: &str, reviewer: &Reviewer) {
        let status = FindingStatus::Waived {
            reviewer: reviewer.clone(),
            reason: reason.to_owned(),
        };
        self.close_findings(&[id], &status);
    }

    /// The next display must include what was approved and then `rejected`.
    fn revoke_last_approval(&mut self, rejected: &Subject) {
        match (rejected, &mut self.plan, &mut self.work) {
            (Subject::Plan(hash), Some(plan), _) => {
                plan.last_approved.take_if(|approved| approved == hash);
            }
            (Subject::Diff(diff), _, Some(work)) => {
                let last_approved = work.last_approved.as_ref();
                work.is_last_approval_revoked |=
                    last_approved.is_some_and(|approved| approved.tree == diff.tree);
            }
            _ => {}
        }
    }

    pub(super) fn reject(&mut self, subject: Subject) {
        let gate = subject.gate();
        self.revoke_approval(gate);
        self.rejections.insert(
            gate,
            Rejection {
                subject,
                is_answered: false,
            },
        );
    }

    pub(super) fn add_finding(&mut self, gate: Gate, reviewer: &Reviewer, issue: Issue) {
        self.findings.push(Finding {
            id: FindingId(self.findings.len() + 1),
            gate,
            reviewer: reviewer.clone(),
            issue,
            status: FindingStatus::Open,
            shown_to: BTreeSet::from([reviewer.clone()]),
        });
    }

    fn close_findings(&mut self, ids: &[FindingId], status: &FindingStatus) {
        for finding in &mut self.findings {
            if finding.status == FindingStatus::Open && ids.contains(&finding.id) {
                finding.status = status.clone();
            }
        }
    }
}
