//! Classifies a command from its text, without a repository. Most commands need no other analysis.

use std::collections::BTreeMap;
use std::path::Path;

use super::git_args::{GitInvocation, GitOperation};
use super::keywords::{mentions_publishing, mentions_subcommand};
use super::shell::{Action, ActionHandler, Outcome, Word, interpret_script};

/// The twogate subcommands that close a lane or a finding without a review.
const BYPASS_SUBCOMMANDS: [&str; 2] = ["abandon", "waive"];

/// Whether a command may publish, according to its text alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PublishRisk {
    /// It publishes nothing.
    #[default]
    Harmless,
    /// It runs a possible git alias, or names git and a publishing subcommand in text that cannot
    /// be analyzed.
    Unsure,
    /// It may commit, push, tag or merge.
    Publishes,
}

/// The result of [`classify_command`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Classification {
    /// Whether the command may publish.
    pub reach: PublishRisk,
    /// Whether the command may run `twogate abandon` or `twogate waive`.
    pub bypasses_review: bool,
    /// Whether the command may run `twogate approve`.
    pub may_approve: bool,
}

/// Classifies a shell `command`. It starts no process and opens no file.
///
/// ```
/// use twogate::guard::{Reach, survey};
///
/// assert_eq!(survey("cd app && git -C web push").reach, Reach::Publishes);
/// assert_eq!(survey("gh pr create --body 'Run git push'").reach, Reach::Harmless);
/// ```
pub fn classify_command(command: &str) -> Classification {
    let mut classification = Classification::default();
    interpret_script(
        &mut classification,
        command,
        BTreeMap::new(),
        Vec::new(),
        (),
    );
    classification
}

impl Classification {
    pub(super) fn record_action(&mut self, action: &Action, source: &str) {
        let risk = match action {
            Action::Git(call) => match GitInvocation::parse(call).operation {
                operation if operation.may_publish() => PublishRisk::Publishes,
                GitOperation::PossibleAlias(_) => PublishRisk::Unsure,
                _ => PublishRisk::Harmless,
            },
            Action::ReleaseProgram => PublishRisk::Publishes,
            Action::Unanalyzable if mentions_publishing(source) => PublishRisk::Unsure,
            _ => PublishRisk::Harmless,
        };
        self.reach = self.reach.max(risk);
        self.may_approve |= may_run_subcommand(action, source, &["approve"]);
        self.bypasses_review |= may_run_subcommand(action, source, &BYPASS_SUBCOMMANDS);
    }
}

/// Whether `action`, whose text is `source`, may run one of twogate's `subcommands`.
pub(super) fn may_run_subcommand(action: &Action, source: &str, subcommands: &[&str]) -> bool {
    match action {
        Action::Twogate { args, .. } => {
            find_subcommand(args).is_none_or(|name| subcommands.contains(&name))
        }
        Action::Unanalyzable => mentions_subcommand(source, "twogate", subcommands),
        _ => false,
    }
}

impl ActionHandler for Classification {
    type State = ();

    fn handle_action(&mut self, (): &(), action: &Action, source: &str) -> Outcome<()> {
        self.record_action(action, source);
        Outcome::either(())
    }

    fn enter_directory(&mut self, _: &Path) -> bool {
        false
    }
}

/// Returns the subcommand in twogate's `args`: empty if there is none, and `None` if its value is
/// known only at run time.
pub(super) fn find_subcommand(args: &[Word]) -> Option<&str> {
    args.iter()
        .map(Option::as_deref)
        .find(|arg| arg.is_none_or(|arg| !arg.starts_with('-')))
        .unwrap_or(Some(""))
}
