//! One module for each command. To add a command, add a module with `Args` and `run`, a variant of
//! [`Command`] whose doc comment is the help summary, and an arm in [`run_command`].

mod abandon;
mod adopt;
mod approve;
mod audit;
mod cancel;
mod completions;
mod doctor;
mod gate;
mod guard;
mod implement;
mod init;
mod land;
mod log;
mod man;
mod mcp;
mod plan;
mod prompt;
mod prune;
mod queue;
mod rebase;
mod recover;
mod reject;
mod release;
mod report;
mod review;
mod revise;
mod run;
mod selfreview;
mod shell_init;
mod show;
mod status;
mod undo;
mod validate;
mod verify;
mod wait;
mod waive;
mod wave;

use twogate::Result;

use super::console::Console;
use super::exit::Exit;

// With `defer`, clap builds the arguments of only the command that is run.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Ask a read-only verifier, and print its answer as JSON that fits a schema
    Verify(verify::Args),
    /// Review the current branch and working tree with both providers, and run the configured
    /// checks
    Validate(validate::Args),
    /// Serve verify and validate as MCP tools on standard input and output
    Mcp(mcp::Args),
    /// Have the writer plan a brief on a new thread, and print the plan
    Plan(plan::Args),
    /// Open a lane at gate 2 on the change that you have already written
    Adopt(adopt::Args),
    /// Print what a gate is about to judge; after an approval, what changed since
    Show(show::Args),
    /// Approve the plan or the diff that was last shown
    Approve(approve::Args),
    /// Reject the plan or the diff, with a note that becomes a finding
    Reject(reject::Args),
    /// Have the plan's thread implement the approved plan
    Impl(implement::Args),
    /// Print a model's findings on the waiting gate, and record no verdict
    Review(review::Args),
    /// Let a model judge the waiting gate, and record its verdict
    Gate(gate::Args),
    /// Send the open findings, and any items of yours, back to the thread
    Revise(revise::Args),
    /// Follow up on an implemented lane, and print the answer; a closed lane opens again
    Prompt(prompt::Args),
    /// Close a finding without a fix
    Waive(waive::Args),
    /// Confirm that both gates approve the tree as it is now, and write the receipt
    Release(release::Args),
    /// Close a lane, and leave its edits where they are
    Abandon(abandon::Args),
    /// Take the next steps, and stop at a gate showing what to judge
    Wave(wave::Args),
    /// Take a lane from brief to release unattended, within limits
    Run(run::Args),
    /// Run several briefs unattended, each in its own worktree, and land them on one branch
    Queue(queue::Args),
    /// Print the state and the next command of each open lane
    Status(status::Args),
    /// Print a lane's events and usage
    Log(log::Args),
    /// Wait for a lane's command; for a detached one, give its output and exit code
    Wait(wait::Args),
    /// Stop the command that is running on a lane; the lane can be continued
    Cancel(cancel::Args),
    /// Move a lane to a new base; an approval remains valid if the change is identical
    Rebase(rebase::Args),
    /// Rebase approved lanes onto a branch, check and commit each, and fast-forward the branch
    Land(land::Args),
    /// Restore the worktree to its state before the last writing turn
    Undo(undo::Args),
    /// Record an interrupted turn, restore a lost plan file or worktree, or repair a damaged
    /// journal
    Recover(recover::Args),
    /// Summarize a lane as Markdown for a pull request, or as one web page
    Report(report::Args),
    /// Check that receipts cover a range of commits, and name those that they do not
    Audit(audit::Args),
    /// Remove the worktrees, branches and logs of closed lanes, and no uncommitted or unmerged work
    Prune(prune::Args),
    /// Keep a lane's unreviewed work from being committed, pushed, tagged or merged
    ///
    /// Reads a Claude Code `PreToolUse` event on standard input. Prints nothing to allow the
    /// command, and JSON to deny it. CL_GIT_GUARD=0 disables the guard.
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    Guard(guard::Args),
    /// Check git, both providers, their logins and sandboxes, and this repository's files
    Doctor(doctor::Args),
    /// Write a starter role, adapter and twogate.toml, overwriting nothing
    Init(init::Args),
    /// Have a provider review twogate's own gate rules and prompts
    Selfreview(selfreview::Args),
    /// Print the bash loop's `cl_*` functions, for bash or zsh
    ShellInit(shell_init::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Print the manual page
    Man(man::Args),
}

pub fn run_command(command: Command, console: &Console) -> Result<Exit> {
    match command {
        Command::Verify(args) => verify::run(args, console),
        Command::Validate(args) => validate::run(args, console),
        Command::Mcp(args) => mcp::run(&args, console),
        Command::Plan(args) => plan::run(args, console),
        Command::Adopt(args) => adopt::run(args, console),
        Command::Show(args) => show::run(&args, console),
        Command::Approve(args) => approve::run(&args, console),
        Command::Reject(args) => reject::run(&args, console),
        Command::Impl(args) => implement::run(args, console),
        Command::Review(args) => review::run(&args, console),
        Command::Gate(args) => gate::run(&args, console),
        Command::Revise(args) => revise::run(args, console),
        Command::Prompt(args) => prompt::run(args, console),
        Command::Waive(args) => waive::run(&args, console),
        Command::Release(args) => release::run(&args, console),
        Command::Abandon(args) => abandon::run(&args, console),
        Command::Wave(args) => wave::run(args, console),
        Command::Run(args) => Ok(run::run(args, console)),
        Command::Queue(args) => Ok(queue::run(args, console)),
        Command::Status(args) => status::run(&args, console),
        Command::Log(args) => log::run(&args, console),
        Command::Wait(args) => wait::run(&args, console),
        Command::Cancel(args) => cancel::run(&args, console),
        Command::Rebase(args) => rebase::run(&args, console),
        Command::Land(args) => land::run(&args, console),
        Command::Undo(args) => undo::run(args, console),
        Command::Recover(args) => recover::run(&args, console),
        Command::Report(args) => report::run(&args, console),
        Command::Audit(args) => audit::run(&args, console),
        Command::Prune(args) => prune::run(&args, console),
        Command::Guard(args) => guard::run(&args, console),
        Command::Doctor(args) => doctor::run(&args, console),
        Command::Init(args) => init::run(&args, console),
        Command::Selfreview(args) => selfreview::run(&args, console),
        Command::ShellInit(args) => shell_init::run(&args, console),
        Command::Completions(args) => completions::run(&args, console),
        Command::Man(args) => man::run(&args, console),
    }
}
