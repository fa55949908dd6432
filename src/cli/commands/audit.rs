//! `twogate audit`.

use itertools::Itertools;
use twogate::lane::Lanes;
use twogate::model::format_path_list;
use twogate::receipt::{self, AuditReport, CoveredRange, UncoveredCommit};
use twogate::{Progress, Result, text};

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::render::layout::format_count;

const DISCLAIMER: &str =
    "A receipt shows that review was not skipped by accident. Whoever can push can forge one.";

#[derive(clap::Args)]
#[command(after_help = format!("{DISCLAIMER}

Examples:
  twogate audit origin/main..HEAD
  twogate audit v1.2..main --author @example.com"))]
pub struct Args {
    /// Check BASE..TIP, or all the history of one commit
    range: String,
    /// Require receipts only of authors who match PATTERN, as in `git log`, and count the rest
    #[arg(long, value_name = "PATTERN")]
    author: Vec<String>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let context = console.create_context()?;
    let mut audit = receipt::audit(&context, &args.range, &args.author)?;
    // An audit needs no lane state, so a failure to read it is ignored.
    let close_pushed_lanes = || Lanes::open(&context)?.close_pushed_lanes();
    if !audit.passed && close_pushed_lanes().unwrap_or_default() {
        audit = receipt::audit(&context, &args.range, &args.author)?;
    }
    for unreadable_receipt in &audit.unreadable_refs {
        context.report(Progress::Warning(format!("ignored {unreadable_receipt}")));
    }
    if audit.commit_count > 0 && audit.other_author_count == audit.commit_count {
        context.report(Progress::Warning(
            "no commit in the range matches --author".to_owned(),
        ));
    }
    console.print_result(&audit, render_audit)?;
    Ok(Exit::from_passed(audit.passed))
}

fn render_audit(audit: &AuditReport) -> String {
    let mut lines: Vec<_> = audit.covered.iter().map(render_covered).collect();
    lines.extend(audit.uncovered.iter().map(render_uncovered));
    let total = format_count(audit.commit_count, "commit");
    lines.push(if audit.commit_count == 0 {
        "The range has no commits.".to_owned()
    } else if audit.uncovered.is_empty() {
        format!("Passed: nothing is uncovered in {total}.")
    } else {
        format!(
            "Failed: no receipt covers {} of {total}.",
            audit.uncovered.len()
        )
    });
    if audit.other_author_count > 0 {
        let exempt_commits = format_count(audit.other_author_count, "commit");
        lines.push(format!("{exempt_commits} by other authors needed none."));
    }
    if let Some(fetch_command) = &audit.fetch_command {
        let prefix = if audit.receipt_count == 0 {
            "This clone has no receipts. "
        } else {
            ""
        };
        lines.push(format!(
            "{prefix}Git sends and fetches receipts only when asked: `{fetch_command}`"
        ));
        lines.push(
            "`twogate release LANE` or `twogate validate --receipt` writes one, and prints the command that pushes it.".to_owned(),
        );
    }
    lines.push(DISCLAIMER.to_owned());
    lines.join("\n")
}

fn render_covered(covered: &CoveredRange) -> String {
    let commit_range = match covered.commits.as_slice() {
        [] => String::new(),
        [commit] => format!("{commit:.12}"),
        [first, .., last] => format!(
            "{first:.12} to {last:.12} ({} commits)",
            covered.commits.len()
        ),
    };
    let reviewers = text::collapse_whitespace(&covered.diff_reviewers.iter().join(" and "));
    let authorship = if covered.authors.is_empty() {
        String::new()
    } else {
        format!("written by {}, ", covered.authors.iter().join(" and "))
    };
    let mut details = vec![format!(
        "lane {}, {authorship}approved by {reviewers}",
        covered.lane
    )];
    if covered.waiver_count > 0 {
        details.push(format!(
            "{} waived",
            format_count(covered.waiver_count, "finding")
        ));
    }
    if covered.has_other_base {
        details.push("landed on another base than it was checked on".to_owned());
    }
    format!("covered    {commit_range} {}", details.join("; "))
}

fn render_uncovered(uncovered: &UncoveredCommit) -> String {
    let merge_note = uncovered
        .merged_by
        .as_ref()
        .map_or_default(|merge| format!(" (merged by {merge:.12})"));
    let mut lines = vec![format!(
        "UNCOVERED  {:.12} {}{merge_note}",
        uncovered.commit, uncovered.subject
    )];
    lines.extend(uncovered.paths.iter().map(ToString::to_string));
    if let Some((lane, paths)) = &uncovered.nearest {
        let paths = format_path_list(paths);
        lines.push(format!(
            "(differs from the receipt of lane {lane} in {paths})"
        ));
    }
    lines.join("\n             ")
}
