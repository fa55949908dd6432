//! Checks the commits that git is about to publish against each open lane, and formats denials.

use std::path::PathBuf;

use super::decision::Denial;
use super::simulate::{SimulatedWorktree, Tip};
use crate::git::Repo;
use crate::lane::{PublicationGate, PublishedTip, Violation};
use crate::model::{CommitId, LaneCommand, Refusal, RefusalReason, TreeId, format_path_list};
use crate::{Context, Result, text};

/// The maximum number of lanes that a denial describes.
const MAX_LISTED_LANES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PublishAction {
    Commit,
    Merge,
    Push,
    Tag,
}

/// Turns the refusals of a repository's open lanes into denials.
pub struct PublicationPolicy(PublicationGate);

impl PublicationPolicy {
    /// Returns `None` if no open lane has written.
    pub fn load(context: &Context, repo: &Repo) -> Result<Option<Self>> {
        Ok(PublicationGate::load(context, repo)?.map(Self))
    }

    /// Whether a lane's work is checked out in this worktree.
    pub fn has_checked_out_lane(&self, repo: &Repo) -> bool {
        self.0.is_active_in(repo)
    }

    /// Returns the canonical root of each worktree in which a lane's work is checked out.
    pub fn list_worktree_roots(&self) -> Result<Vec<PathBuf>> {
        self.0.list_worktree_roots()
    }

    /// Whether one of `commits` contains a lane's unpushed work, approved or not.
    pub fn contains_lane_work(&self, repo: &Repo, commits: &[CommitId]) -> Result<bool> {
        for commit in repo.filter_unpushed(commits, |commit| commit)? {
            if self.0.contains_work(repo, commit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes the receipt of each lane whose approved change is in `tips`, which passed as a push.
    pub fn write_receipts(&self, repo: &Repo, tips: &[Tip]) -> Result<()> {
        let tips = filter_unpublished(repo, tips)?;
        let commits: Vec<_> = tips.iter().map(|tip| &tip.commit).collect();
        self.0.write_receipts(repo, &commits)
    }

    /// Returns the tree of this whole worktree, if it equals a lane's tree.
    pub fn find_worktree_tree(&self, repo: &Repo) -> Result<Option<TreeId>> {
        self.0.find_full_tree(repo)
    }

    /// Denies unless every lane allows the publication of each of `tips`. `worktree` is the
    /// simulated state of the worktree in which git runs.
    pub fn check_publication(
        &self,
        repo: &Repo,
        action: PublishAction,
        tips: &[Tip],
        worktree: Option<&SimulatedWorktree>,
    ) -> Result<(), Denial> {
        if action == PublishAction::Commit {
            deny_refusals(&self.0.list_writer_refusals(repo))?;
        }
        let tips = filter_unpublished(repo, tips)?;
        let published: Vec<_> = tips
            .iter()
            .map(|tip| PublishedTip {
                commit: &tip.commit,
                must_be_complete: matches!(action, PublishAction::Push | PublishAction::Tag),
                head: worktree.map(|worktree| &worktree.head),
                is_worktree_replaced: worktree.is_some_and(|worktree| worktree.has_replaced_files),
            })
            .collect();
        let violations = self.0.check_publication(repo, &published)?.into_iter();
        combine_denials(
            violations
                .map(|violation| build_denial(tips[violation.tip_index], violation))
                .collect(),
        )
    }

    /// Checks a commit that git would refuse, for example because nothing is staged. If a lane's
    /// change awaits review, that is the more useful error.
    pub fn check_failing_commit(&self, repo: &Repo) -> Result<(), Denial> {
        deny_refusals(&self.0.list_unapproved_diffs(repo)?)
    }

    /// Denies the `publishing` command because the effect of the `earlier` one is unknown.
    pub fn deny_compound_command(&self, earlier: &str, publishing: &str) -> Denial {
        Denial {
            cause: format!(
                "{}, and {earlier} may change what {publishing} publishes",
                self.describe_open_lanes()
            ),
            hint: format!("run {publishing} as a separate command, after the ones before it"),
        }
    }

    /// Denies a command. `description` names the part that cannot be analyzed.
    pub fn deny_unanalyzable(&self, description: &str) -> Denial {
        Denial {
            cause: format!("{}, and the guard cannot analyze {description}", self.describe_open_lanes()),
            hint: "run git as a plain command of its own, with directories, refs and options written out"
                .to_owned(),
        }
    }

    /// Denies `command`, a program that commits or pushes edits of its own.
    pub fn deny_release_program(&self, command: &str) -> Denial {
        Denial {
            cause: format!(
                "{}, and {command} commits, tags or pushes by itself",
                self.describe_open_lanes()
            ),
            hint: format!(
                "land that work first, as `twogate status` shows, then run {command} as a separate command"
            ),
        }
    }

    fn describe_open_lanes(&self) -> String {
        let names = self.0.list_lane_names();
        let suffix = if names.len() > MAX_LISTED_LANES {
            " and others"
        } else {
            ""
        };
        let names: Vec<_> = names
            .take(MAX_LISTED_LANES)
            .map(|name| format!("`{name}`"))
            .collect();
        format!("there is open work in {}{suffix}", names.join(", "))
    }
}

fn build_denial(tip: &Tip, violation: Violation) -> Denial {
    let name = text::collapse_whitespace(&tip.name);
    let lane = &violation.refusal.lane;
    let mut cause = match &violation.refusal.reason {
        RefusalReason::UnapprovedCommit(unapproved) => {
            let commit = &unapproved.commit;
            let subject = if *commit == tip.commit {
                name
            } else {
                format!("{name} includes commit {commit:.12}, which")
            };
            let paths = format_path_list(&unapproved.paths);
            format!("{subject} contains work of `{lane}` with unreviewed versions of {paths}")
        }
        RefusalReason::UnapprovedTip(_, paths) => {
            let paths = format_path_list(paths);
            format!("{name} contains work of `{lane}` with unreviewed versions of {paths}")
        }
        RefusalReason::IncompleteCommit(_, paths) => {
            format!(
                "{name} lacks part of the approved change of `{lane}`: {}",
                format_path_list(paths)
            )
        }
        _ => violation.refusal.to_string(),
    };
    let hint = match violation.release_refusal {
        None => format!(
            "`{}` commits exactly what was approved; publish that commit",
            LaneCommand::Commit.format(lane)
        ),
        Some(_) if violation.needs_rebase => {
            format!(
                "HEAD contains a newer base, so move the lane onto it: `{}`",
                LaneCommand::Rebase.format(lane)
            )
        }
        Some(refusal) => {
            if !matches!(refusal.reason, RefusalReason::UnapprovedCommit(_)) {
                cause = format!("{cause} ({refusal})");
            }
            let hints: Vec<_> = [refusal.hint()]
                .into_iter()
                .chain(violation.close_hint)
                .collect();
            hints.join("; ")
        }
    };
    Denial { cause, hint }
}

fn deny_refusals(refusals: &[Refusal]) -> Result<(), Denial> {
    let denials = refusals.iter().map(|refusal| Denial {
        cause: refusal.to_string(),
        hint: refusal.hint(),
    });
    combine_denials(denials.collect())
}

/// Removes duplicates and the tips that a remote contains. A push of all tags may have thousands.
fn filter_unpublished<'a>(repo: &Repo, tips: &'a [Tip]) -> Result<Vec<&'a Tip>> {
    if tips.len() < 2 {
        return Ok(tips.iter().collect());
    }
    repo.filter_unpushed(tips, |tip| &tip.commit)
}

/// Fails with one denial that combines the first `MAX_LISTED_LANES` of `denials`, if there are any.
fn combine_denials(denials: Vec<Denial>) -> Result<(), Denial> {
    let concatenate = |combined: Denial, next: Denial| Denial {
        cause: format!("{}; {}", combined.cause, next.cause),
        hint: format!("{}; and {}", combined.hint, next.hint),
    };
    denials
        .into_iter()
        .take(MAX_LISTED_LANES)
        .reduce(concatenate)
        .map_or(Ok(()), Err)
}
