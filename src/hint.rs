//! Formats a `Remedy` as a shell command, and a refusal's hint around it. No other code does.

use std::borrow::Cow;

use crate::model::{
    CloseReason, CommitId, Gate, GitDirectory, Lane, LaneCommand, LaneName, Refusal, RefusalReason,
    Remedy, RepoPath, RestoreAction, RunStop, StopKind, StopReason, SwitchTarget, UnapprovedCommit,
    UnhashablePaths, UnhashableReason,
};

/// Returns `text` as one word of a shell command.
pub fn quote_for_shell(text: &str) -> Cow<'_, str> {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.quote(text).expect("only a NUL cannot be quoted")
}

impl RepoPath {
    /// Returns the path as one word of a shell command.
    pub fn quote_for_shell(&self) -> String {
        match str::from_utf8(self.as_bytes()) {
            Ok(text) if !text.contains(char::is_control) => quote_for_shell(text).into_owned(),
            _ => format!("$'{}'", self.as_bytes().escape_ascii()),
        }
    }
}

impl GitDirectory {
    /// Returns `git` as the user must type it for it to run in this directory.
    pub fn format_git_command(&self) -> String {
        match &self.0 {
            None => "git".to_owned(),
            Some(root) => format!("git -C {}", quote_for_shell(root)),
        }
    }
}

impl Refusal {
    /// Returns what to do about the refusal, with the command that does it.
    pub fn hint(&self) -> String {
        use RefusalReason as Reason;
        let remedy = self.reason.get_remedy();
        let command = remedy.format_command(&self.lane);
        if let Remedy::Run(LaneCommand::Show(gate)) = remedy {
            let approve = LaneCommand::Approve(gate).format(&self.lane);
            return format!("read it with `{command}`, then `{approve}`");
        }
        let introduction = match &self.reason {
            Reason::Unhashable(paths) => return paths.format_hint(),
            Reason::UnapprovedCommit(_) => {
                let commit = LaneCommand::Commit.format(&self.lane);
                return format!("squash it, keeping your files: `{command}`, then `{commit}`");
            }
            Reason::Closed(CloseReason::Landed(_)) => {
                let adopt = LaneCommand::Adopt.format(&self.lane);
                return format!(
                    "follow it up with `{command}`, or gate a manual fix with `{adopt}`"
                );
            }
            Reason::Closed(CloseReason::Abandoned) => "start it again with",
            Reason::Busy | Reason::WriterRunning(_) => "let it finish:",
            Reason::OtherWriter(_) => "omit `--writer`, or keep the work and plan on a new thread:",
            Reason::NotAdoptable => "adopt the change under another name, or continue this lane:",
            Reason::OtherBase => "omit `--base`, or move the lane:",
            Reason::NoBrief => "give one:",
            Reason::NoPlan => "ask for one:",
            Reason::PlanMissing => "restore it:",
            Reason::NotImplemented => "implement it:",
            Reason::NothingToReview => "bring its edits back if you stashed them, or",
            Reason::NothingToRevise => "say what should change:",
            Reason::CheckFails(..) => "send it to the thread:",
            Reason::NotCheckedOut(_) => "go back to it:",
            Reason::NewerBase => "move it there:",
            Reason::Rebasing => "finish it:",
            Reason::IncompleteCommit(..) => "commit all of it:",
            Reason::UnapprovedTip(..) => "commit the approved versions:",
            Reason::BaseContainsUnapprovedChanges(..) => "choose a base from before that work:",
            _ => "see its state:",
        };
        format!("{introduction} `{command}`")
    }
}

impl Remedy {
    /// Returns the shell command that applies this remedy to `lane`.
    pub fn format_command(&self, lane: &LaneName) -> String {
        match self {
            Self::Run(command) => command.format(lane),
            Self::Restore(action) => format_restore_command(action, lane),
            Self::Squash(commit) => format_squash_command(commit),
            Self::Repair(paths) => format_repair_command(paths),
        }
    }
}

impl LaneCommand {
    /// Returns the command line for `lane`.
    pub fn format(self, lane: &LaneName) -> String {
        let arguments = match self {
            Self::Adopt => format!("adopt {lane}"),
            Self::Approve(gate) => format!("approve {lane} {gate}"),
            Self::Commit => format!("release {lane} --commit"),
            Self::Implement => format!("impl {lane}"),
            Self::Land => format!("land {lane}"),
            Self::Plan => format!("plan {lane}"),
            Self::PlanWithBrief => format!("plan {lane} BRIEF"),
            Self::PlanWithWriter(writer) => format!("plan {lane} --writer {writer}"),
            Self::PromptWithRequest => format!("prompt {lane} REQUEST"),
            Self::Rebase => format!("rebase {lane}"),
            Self::RebaseOntoRef => format!("rebase {lane} --onto REF"),
            Self::Recover => format!("recover {lane}"),
            Self::Release => format!("release {lane}"),
            Self::Revise => format!("revise {lane}"),
            Self::ReviseWithItems => format!("revise {lane} ITEMS"),
            Self::Show(gate) => format!("show {lane} {}", gate.subject_name()),
            Self::Status => format!("status {lane}"),
            Self::Wait => format!("wait {lane}"),
        };
        format!("twogate {arguments}")
    }
}

impl StopReason {
    /// Returns how to continue the run of `lane`, which has had `round_count` rejections.
    pub fn format_hint(&self, lane: &LaneName, round_count: u32) -> String {
        let run = format!("twogate run {lane}");
        let command = self.format_command(lane, round_count).unwrap_or_default();
        match self {
            Self::Rounds(_) | Self::Time(_) | Self::Tokens(_) => {
                format!("allow more with `{command}`")
            }
            Self::QueueTime(limit) => format!(
                "run the queue again with `--max-time {}`",
                limit.saturating_mul(2)
            ),
            Self::QueueTokens(limit) => format!(
                "run the queue again with `--max-tokens {}`",
                limit.saturating_mul(2)
            ),
            Self::UnknownUsage(_) => {
                format!("allow for that call with any other limit, such as `{command}`")
            }
            Self::OpenQuestions => format!(
                "read `{command}`, answer with `twogate revise {lane} ANSWERS`, then `{run}`"
            ),
            Self::NoProgress(_) => format!(
                "say more with `{command}`, or close a finding with \
                 `twogate waive {lane} FINDING REASON`, then `{run}`"
            ),
            Self::BaselineCheckFailed(_) => format!(
                "fix the check and `{run}`; if fixing it is the task, `twogate impl {lane}`, \
                 then `{run}`"
            ),
            Self::UserActionRequired => format!("take the next step, then `{run}`"),
        }
    }

    /// Returns the first command that continues the run. `None` is the lane's own next command.
    fn format_command(&self, lane: &LaneName, round_count: u32) -> Option<String> {
        let run = format!("twogate run {lane}");
        Some(match self {
            Self::Rounds(_) => format!("{run} --max-rounds {}", round_count + 2),
            Self::Time(limit) => format!("{run} --max-time {}", limit.saturating_mul(2)),
            Self::Tokens(limit) | Self::UnknownUsage(limit) => {
                format!("{run} --max-tokens {}", limit.saturating_mul(2))
            }
            Self::OpenQuestions => LaneCommand::Show(Gate::Plan).format(lane),
            Self::NoProgress(_) => LaneCommand::ReviseWithItems.format(lane),
            Self::QueueTime(_) | Self::QueueTokens(_) | Self::BaselineCheckFailed(_) => run,
            Self::UserActionRequired => return None,
        })
    }
}

impl RunStop {
    /// Returns the first command that continues the run. `None` is the lane's own next command.
    pub fn format_command(&self, lane: &Lane) -> Option<String> {
        let name = &lane.name;
        match self {
            _ if !lane.is_open() => None,
            Self::Reason(reason) => reason.format_command(name, lane.usage.round_count),
            Self::Error {
                kind: StopKind::RateLimit,
                ..
            } => Some(format!("twogate run {name} --wait-for-quota")),
            Self::Error { .. } => Some(format!("twogate run {name}")),
        }
    }
}

impl UnhashablePaths {
    /// Returns what to do about the paths, with the command that does it.
    pub fn format_hint(&self) -> String {
        let advice = match self.reason {
            UnhashableReason::AssumeUnchanged | UnhashableReason::SkipWorktree => "clear the mark",
            UnhashableReason::Unmerged => "resolve the conflicts, then",
            UnhashableReason::DirtySubmodule => "commit the changes there, or stash them",
            UnhashableReason::NestedRepository => {
                "commit its changes, ignore it, or remove its `.git`; look with"
            }
            UnhashableReason::Unreadable => "ignore them, or make them readable",
            UnhashableReason::SandboxMount => {
                "run twogate outside that sandbox; for Claude Code, add \"twogate *\" to \
                 sandbox.excludedCommands in its settings; list the masked paths with"
            }
        };
        format!("{advice}: `{}`", format_repair_command(self))
    }
}

fn format_restore_command(action: &RestoreAction, lane: &LaneName) -> String {
    let abbreviate = |commit: &Option<CommitId>| {
        commit
            .as_ref()
            .map_or_default(|commit| format!("{commit:.12}"))
    };
    let format_pop = |git: &str, index: &usize| format!("{git} stash pop stash@{{{index}}}");
    match action {
        RestoreAction::Recover => LaneCommand::Recover.format(lane),
        RestoreAction::RepairWorktree { path } => {
            format!("git worktree repair {}", quote_for_shell(path))
        }
        RestoreAction::AddWorktree { path, target } => {
            let path = quote_for_shell(path);
            let arguments = match target {
                SwitchTarget::Branch(branch) => format!("{path} {}", quote_for_shell(branch)),
                SwitchTarget::NewBranch(branch, start) => {
                    format!(
                        "-b {} {path} {}",
                        quote_for_shell(branch),
                        abbreviate(start)
                    )
                }
                SwitchTarget::Detached(commit) => format!("--detach {path} {}", abbreviate(commit)),
            };
            format!("git worktree add --force {arguments}")
        }
        RestoreAction::ContinueRebase { directory } => {
            format!("{} rebase --continue", directory.format_git_command())
        }
        RestoreAction::Switch {
            directory,
            target,
            stash_index,
        } => {
            let git = directory.format_git_command();
            let arguments = match target {
                SwitchTarget::Branch(branch) => quote_for_shell(branch).into_owned(),
                SwitchTarget::NewBranch(branch, None) => {
                    format!("--orphan {}", quote_for_shell(branch))
                }
                SwitchTarget::NewBranch(branch, start) => {
                    format!("-c {} {}", quote_for_shell(branch), abbreviate(start))
                }
                SwitchTarget::Detached(commit) => format!("--detach {}", abbreviate(commit)),
            };
            match stash_index {
                Some(index) => format!("{git} switch {arguments} && {}", format_pop(&git, index)),
                None => format!("{git} switch {arguments}"),
            }
        }
        RestoreAction::PopStash { directory, index } => {
            format_pop(&directory.format_git_command(), index)
        }
    }
}

fn format_squash_command(commit: &UnapprovedCommit) -> String {
    let git = commit.directory.format_git_command();
    let reset = match &commit.last_valid_commit {
        Some(target) => format!("{git} reset --soft {target:.12}"),
        None => format!("{git} update-ref -d HEAD"),
    };
    if commit.is_merging {
        format!("{git} merge --quit && {reset}")
    } else {
        reset
    }
}

fn format_repair_command(unhashable: &UnhashablePaths) -> String {
    let words: Vec<_> = unhashable
        .paths
        .iter()
        .map(RepoPath::quote_for_shell)
        .collect();
    let first_path = words.first().map_or(".", String::as_str);
    let paths = words.join(" ");
    let git = unhashable.directory.format_git_command();
    match unhashable.reason {
        UnhashableReason::AssumeUnchanged => {
            format!("{git} update-index --no-assume-unchanged -- {paths}")
        }
        UnhashableReason::SkipWorktree => {
            format!("{git} update-index --no-skip-worktree -- {paths}")
        }
        UnhashableReason::Unmerged => format!("{git} add -- {paths}"),
        UnhashableReason::DirtySubmodule => {
            format!("{git} -C {first_path} stash --include-untracked")
        }
        UnhashableReason::NestedRepository => format!("{git} -C {first_path} status"),
        UnhashableReason::Unreadable => match &unhashable.directory.0 {
            Some(root) => format!("(cd {} && chmod u+rX -- {paths})", quote_for_shell(root)),
            None => format!("chmod u+rX -- {paths}"),
        },
        UnhashableReason::SandboxMount => format!("{git} status --short -- {paths}"),
    }
}
