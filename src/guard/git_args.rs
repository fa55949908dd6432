//! Determines the operation of one git invocation from its arguments and environment.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::git_options::{GitOptions, split_attached_value};
use super::keywords::mentions_publishing;
use super::shell::{GitCall, Word, contains_word};

/// Subcommands that modify no file, ref or index.
const READ_ONLY_COMMANDS: &str = "annotate blame cat-file check-attr check-ignore \
    check-ref-format cherry count-objects describe diff diff-files diff-index diff-tree \
    for-each-ref fsck grep help log ls-files ls-remote ls-tree merge-base name-rev range-diff \
    rev-list rev-parse shortlog show show-branch show-ref status var verify-commit verify-tag \
    version whatchanged";

/// The other common subcommands. An alias cannot shadow them, so they need no alias lookup.
const MUTATING_COMMANDS: &str = "am apply archive bisect branch bundle checkout cherry-pick clean \
    clone config fetch format-patch gc mv notes pull rebase reflog remote reset restore revert rm \
    sparse-checkout stash submodule switch symbolic-ref update-index update-ref worktree";

/// Prefixes of the `-c` settings that do not affect what is committed or pushed.
const IGNORED_SETTING_PREFIXES: &str = "advice. alias. author. color. commit. committer. \
    core.askpass core.editor core.hookspath core.pager core.quotepath core.sshcommand credential. \
    gc. gpg. http. maintenance. pack. pager. protocol. push.autosetupremote safe. tag. user.";

/// Prefixes, after `GIT_`, of the variables that do not affect what is committed or pushed.
const IGNORED_VARIABLE_PREFIXES: &str = "ASKPASS AUTHOR_ COMMITTER_ CURL_ EDITOR LFS_ MERGE_ \
    OPTIONAL_LOCKS PAGER SEQUENCE_EDITOR SSH SSL_ TERMINAL_PROMPT TRACE";

// Specifications for `GitOptions::parse`.
const ADD_OPTIONS: &str = "A|all u|update f|force v|verbose n|dry-run N|intent-to-add sparse \
    renormalize ignore-removal ignore-errors chmod=";
const COMMIT_OPTIONS: &str = "a|all amend i|include o|only m|message= F|file= C|reuse-message= \
    c|reedit-message= fixup= squash= author= date= reset-author trailer= s|signoff t|template= \
    e|edit cleanup= status S|gpg-sign? n|no-verify verify q|quiet v|verbose allow-empty \
    allow-empty-message post-rewrite u|untracked-files? dry-run short porcelain long branch z|null";
const INIT_OPTIONS: &str = "q|quiet b|initial-branch= bare object-format=";
const MERGE_OPTIONS: &str = "abort quit continue ff ff-only commit squash e|edit m|message= \
    F|file= log? n|no-stat stat summary signoff S|gpg-sign? verify verify-signatures q|quiet \
    v|verbose progress autostash cleanup= into-name= allow-unrelated-histories rerere-autoupdate \
    overwrite-ignore s|strategy= X|strategy-option= r|rebase?";
const PUSH_OPTIONS: &str = "all branches mirror tags follow-tags d|delete n|dry-run porcelain \
    f|force force-with-lease? force-if-includes u|set-upstream q|quiet v|verbose progress prune \
    verify atomic signed? thin o|push-option= repo= recurse-submodules= receive-pack= exec= \
    4|ipv4 6|ipv6";
const RM_CACHED_OPTIONS: &str = "cached r|r f|force q|quiet ignore-unmatch";
const SWITCH_OPTIONS: &str = "b|b= B|B= c|create= C|force-create= q|quiet";
const TAG_OPTIONS: &str = "a|annotate m|message= F|file= s|sign u|local-user= f|force e|edit \
    cleanup= trailer= create-reflog d|delete v|verify l|list n|lines? contains? merged? \
    points-at? sort= format= column? color? i|ignore-case omit-empty";

/// The options with which `git tag` creates no tag.
const TAG_NON_CREATING_OPTIONS: &str =
    "delete verify list lines contains no-contains merged no-merged points-at";

/// The options with which `git branch` lists or deletes branches, whatever its operands are.
const BRANCH_NON_CREATING_OPTIONS: &str =
    "-d -D -l --contains --delete --list --merged --no-contains --no-merged --points-at";

/// Replaces an argument whose value is known only at run time. No real argument contains NUL.
pub const UNKNOWN_ARG: &str = "\0";

/// `GIT_DIR` and `GIT_WORK_TREE`, from the environment or from options.
pub type RepoEnv = BTreeMap<&'static str, String>;

pub struct GitInvocation {
    /// The working directory after every `-C`. `None` if it, or a value of `repo_env`, is unknown.
    pub directory: Option<PathBuf>,
    pub repo_env: RepoEnv,
    /// Whether an option or a variable selects the repository with a value that is unknown.
    pub is_repo_computed: bool,
    /// The aliases that `-c` defines.
    pub aliases: BTreeMap<String, String>,
    /// Describes an option, setting or variable that is not simulated and may affect the result.
    pub unsupported_input: Option<String>,
    pub subcommand_index: usize,
    pub operation: GitOperation,
}

pub enum GitOperation {
    /// Publishes nothing, and modifies nothing that a later command could publish.
    NoEffect,
    PrintToplevel,
    PrintBranch,
    /// Creates a repository in this directory.
    Init(String),
    /// Publishes nothing, and modifies the repository in a way that is not simulated.
    Unsimulated,
    /// This subcommand is not a common builtin.
    PossibleAlias(String),
    /// May publish. The text describes the part that cannot be analyzed.
    Unanalyzable(String),
    /// Modifies only the index. The arguments include the subcommand.
    Stage(Vec<String>),
    /// Stages paths that are known only at run time.
    StageComputed,
    Switch(GitOptions),
    SoftReset(String),
    Commit(GitOptions),
    Push(GitOptions),
    Tag(GitOptions),
    Merge(GitOptions),
}

impl GitOperation {
    pub fn may_publish(&self) -> bool {
        matches!(
            self,
            Self::Commit(_) | Self::Push(_) | Self::Tag(_) | Self::Merge(_) | Self::Unanalyzable(_)
        )
    }

    pub fn reads_worktree(&self) -> bool {
        match self {
            Self::Commit(options) => options.contains_any("all") || !options.operands.is_empty(),
            Self::Stage(_) | Self::StageComputed => true,
            _ => false,
        }
    }
}

impl GitInvocation {
    pub fn parse(call: &GitCall) -> Self {
        let mut invocation = Self {
            directory: call.directory.clone(),
            repo_env: RepoEnv::new(),
            is_repo_computed: false,
            aliases: BTreeMap::new(),
            unsupported_input: None,
            subcommand_index: 0,
            operation: GitOperation::NoEffect,
        };
        for (name, value) in &call.env {
            invocation.apply_variable(name, value.clone());
        }
        let mut args = call.args.iter();
        while let Some(arg) = args.next() {
            let Some(arg) = arg else {
                let description = "a git subcommand that the shell computes".to_owned();
                invocation.operation = GitOperation::Unanalyzable(description);
                break;
            };
            if !arg.starts_with('-') {
                invocation.subcommand_index = call.args.len() - args.len() - 1;
                invocation.operation = parse_operation(arg, args.as_slice());
                break;
            }
            let (option, attached_value) = split_attached_value(arg);
            let mut take_value = || match attached_value {
                Some(value) => Some(value.to_owned()),
                None => args.next()?.clone(),
            };
            match option {
                "-C" => invocation.change_directory(take_value()),
                "-c" => invocation.apply_setting(&take_value().unwrap_or_default()),
                "--git-dir" => invocation.apply_variable("GIT_DIR", take_value()),
                "--work-tree" => invocation.apply_variable("GIT_WORK_TREE", take_value()),
                "--namespace" | "--config-env" | "--attr-source" => {
                    take_value();
                    invocation.unsupported_input = Some(format!("the option `{option}`"));
                }
                "-p"
                | "-P"
                | "--paginate"
                | "--no-pager"
                | "--no-optional-locks"
                | "--no-advice" => {}
                "-h" | "--help" | "-v" | "--version" => break,
                _ => invocation.unsupported_input = Some(format!("the option `{option}`")),
            }
        }
        invocation
    }

    fn change_directory(&mut self, target: Word) {
        self.directory = match target.map(PathBuf::from) {
            Some(target) if target.is_absolute() => Some(target),
            Some(target) => self.directory.take().map(|current| current.join(target)),
            None => None,
        };
        self.is_repo_computed |= self.directory.is_none();
    }

    fn apply_variable(&mut self, name: &str, value: Word) {
        let repo_variable = ["GIT_DIR", "GIT_WORK_TREE"]
            .into_iter()
            .find(|candidate| *candidate == name);
        if let Some(repo_variable) = repo_variable {
            if let Some(value) = value {
                self.repo_env.insert(repo_variable, value);
            } else {
                self.directory = None;
                self.is_repo_computed = true;
            }
        } else if let Some(suffix) = name.strip_prefix("GIT_")
            && !starts_with_any(suffix, IGNORED_VARIABLE_PREFIXES)
        {
            self.unsupported_input = Some(format!("the variable {name}"));
        }
    }

    fn apply_setting(&mut self, setting: &str) {
        let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
        let key = key.to_lowercase();
        if let Some(alias) = key.strip_prefix("alias.") {
            self.aliases.insert(alias.to_owned(), value.to_owned());
        }
        if !starts_with_any(&key, IGNORED_SETTING_PREFIXES) {
            self.unsupported_input = Some(format!("the setting `-c {key}`"));
        }
    }
}

fn parse_operation(subcommand: &str, args: &[Word]) -> GitOperation {
    let literal_args: Vec<_> = args
        .iter()
        .map(|arg| arg.as_deref().unwrap_or(UNKNOWN_ARG))
        .collect();
    if has_no_effect(subcommand, &literal_args) {
        return GitOperation::NoEffect;
    }
    let parse_staging = |spec| match GitOptions::parse(spec, args) {
        Ok(_) => {
            let full_args = std::iter::once(subcommand).chain(literal_args.iter().copied());
            GitOperation::Stage(full_args.map(str::to_owned).collect())
        }
        Err(_) => GitOperation::Unsimulated,
    };
    match (subcommand, literal_args.as_slice()) {
        ("rev-parse", ["--show-toplevel"]) => GitOperation::PrintToplevel,
        ("rev-parse", ["--abbrev-ref", "HEAD"])
        | ("branch", ["--show-current"])
        | ("symbolic-ref", ["--short", "HEAD"]) => GitOperation::PrintBranch,
        ("init", _) => match GitOptions::parse(INIT_OPTIONS, args) {
            Ok(mut options) => GitOperation::Init(options.operands.pop().unwrap_or_default()),
            Err(_) => GitOperation::Unsimulated,
        },
        ("add" | "stage", rest) if rest.contains(&UNKNOWN_ARG) => {
            match GitOptions::parse(ADD_OPTIONS, &substitute_unknown_args(args)) {
                Ok(options) if !options.contains_any("force chmod renormalize sparse") => {
                    GitOperation::StageComputed
                }
                _ => GitOperation::Unsimulated,
            }
        }
        ("add" | "stage", _) => parse_staging(ADD_OPTIONS),
        ("rm", rest) if rest.contains(&"--cached") && !rest.contains(&"--no-cached") => {
            parse_staging(RM_CACHED_OPTIONS)
        }
        (
            "reset",
            ["--soft", revision] | ["-q", "--soft", revision] | ["--soft", "-q", revision],
        ) => GitOperation::SoftReset((*revision).to_owned()),
        ("checkout" | "switch", rest) if !rest.contains(&"--") => {
            GitOptions::parse(SWITCH_OPTIONS, args)
                .map_or(GitOperation::Unsimulated, GitOperation::Switch)
        }
        ("commit", _) => parse_commit(args).unwrap_or_else(GitOperation::Unanalyzable),
        ("push", _) => parse_push(args).unwrap_or_else(GitOperation::Unanalyzable),
        ("tag", _) => parse_tag(args).unwrap_or_else(GitOperation::Unanalyzable),
        ("merge", ["--continue"]) => GitOperation::Commit(GitOptions::default()),
        ("merge", _) => parse_merge(args).unwrap_or_else(GitOperation::Unanalyzable),
        // Only a pull from the same repository can add commits that no remote contains.
        ("pull", rest) if rest.contains(&".") => {
            parse_local_pull(args).unwrap_or_else(GitOperation::Unanalyzable)
        }
        ("send-pack" | "http-push", _) => GitOperation::Unanalyzable(format!("`git {subcommand}`")),
        ("submodule" | "subtree" | "rebase" | "bisect" | "for-each-repo", rest)
            if rest
                .iter()
                .any(|arg| *arg == "push" || mentions_publishing(arg)) =>
        {
            GitOperation::Unanalyzable(format!("what `git {subcommand}` runs"))
        }
        _ => classify_other_subcommand(subcommand, &literal_args),
    }
}

/// Recognizes help requests, and the forms of mutating subcommands that cannot affect a
/// publication.
fn has_no_effect(subcommand: &str, args: &[&str]) -> bool {
    match (subcommand, args) {
        (_, ["-h" | "--help", ..])
        | ("push", ["-d" | "--delete", ..] | [_, "-d" | "--delete", ..])
        | (
            "remote",
            [] | ["-v" | "add" | "get-url" | "set-url" | "show" | "update", ..] | ["prune", _],
        )
        | ("reflog", [] | ["show", ..])
        | ("submodule", [] | ["status" | "summary", ..])
        | ("lfs", ["env" | "ls-files" | "status", ..])
        | ("clean", ["-n" | "-nd" | "--dry-run"])
        | ("symbolic-ref", ["HEAD"] | ["-q" | "--short", _])
        | ("stash" | "worktree", ["list" | "show", ..])
        | ("config", [_, "user.name" | "user.email", ..]) => true,
        ("config", ["--global" | "--local", rest @ ..]) => has_no_effect(subcommand, rest),
        ("config", [key]) if key.contains('.') => true,
        ("config", [first, ..]) => contains_word(
            "--get --get-all --get-regexp get list -l --list user.name user.email",
            first,
        ),
        ("reflog", [first, ..]) => first.starts_with('-'),
        ("tag", [first, ..]) => contains_word("-l --list --contains --merged --points-at", first),
        ("branch", _) => {
            let is_display_option = |arg: &&str| {
                contains_word("-a -r -v -vv -av -avv --all --remotes", arg)
                    || starts_with_any(arg, "--format= --sort=")
            };
            let mut other_args = args.iter().filter(|arg| !is_display_option(arg));
            other_args
                .next()
                .is_none_or(|arg| contains_word(BRANCH_NON_CREATING_OPTIONS, arg))
        }
        ("fetch", _) => !args
            .iter()
            .any(|arg| arg.contains(':') || arg.contains(UNKNOWN_ARG) || arg.starts_with('.')),
        _ => false,
    }
}

fn classify_other_subcommand(subcommand: &str, args: &[&str]) -> GitOperation {
    if contains_word(READ_ONLY_COMMANDS, subcommand) {
        if args.iter().any(|arg| arg.starts_with("--output")) {
            GitOperation::Unsimulated
        } else {
            GitOperation::NoEffect
        }
    } else if contains_word(MUTATING_COMMANDS, subcommand) {
        GitOperation::Unsimulated
    } else {
        GitOperation::PossibleAlias(subcommand.to_owned())
    }
}

fn parse_commit(args: &[Word]) -> Result<GitOperation, String> {
    let options = GitOptions::parse(COMMIT_OPTIONS, args)?;
    if options.contains_any("dry-run short porcelain long") {
        return Ok(GitOperation::NoEffect);
    }
    Ok(GitOperation::Commit(options))
}

fn parse_push(args: &[Word]) -> Result<GitOperation, String> {
    let options = GitOptions::parse(PUSH_OPTIONS, args)?;
    if options.contains_any("dry-run delete") {
        return Ok(GitOperation::NoEffect);
    }
    Ok(GitOperation::Push(options))
}

fn parse_tag(args: &[Word]) -> Result<GitOperation, String> {
    // The name of a tag does not affect what it publishes.
    let options = GitOptions::parse(TAG_OPTIONS, &substitute_unknown_args(args))?;
    if options.contains_any(TAG_NON_CREATING_OPTIONS) || options.operands.is_empty() {
        return Ok(GitOperation::NoEffect);
    }
    if options.operands.len() > 1 && options.operands.iter().any(|arg| arg == UNKNOWN_ARG) {
        // With a second operand, either one may be the target.
        return Err("an argument that the shell computes".to_owned());
    }
    Ok(GitOperation::Tag(options))
}

fn substitute_unknown_args(args: &[Word]) -> Vec<Word> {
    let substitute = |arg: &Word| Some(arg.as_deref().unwrap_or(UNKNOWN_ARG).to_owned());
    args.iter().map(substitute).collect()
}

fn parse_merge(args: &[Word]) -> Result<GitOperation, String> {
    let options = GitOptions::parse(MERGE_OPTIONS, args)?;
    if options.contains_any("abort quit") {
        return Ok(GitOperation::Unsimulated);
    }
    Ok(GitOperation::Merge(options))
}

fn parse_local_pull(args: &[Word]) -> Result<GitOperation, String> {
    let mut options = GitOptions::parse(MERGE_OPTIONS, args)?;
    if options.contains_any("abort") {
        return Ok(GitOperation::NoEffect);
    }
    options.operands.retain(|operand| operand != ".");
    // The configuration may make a pull rebase, so its result is not simulated.
    options.set_flag("rebase");
    Ok(GitOperation::Merge(options))
}

fn starts_with_any(text: &str, space_separated_prefixes: &str) -> bool {
    space_separated_prefixes
        .split(' ')
        .any(|prefix| text.starts_with(prefix))
}
