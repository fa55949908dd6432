//! `twogate init`.

use std::path::{Path, PathBuf};

use serde::Serialize;
use twogate::setup::{self, DoctorOptions, DoctorReport, FileAction, FileResult, InitComponents};
use twogate::{Context, Result, text};

use crate::cli::console::Console;
use crate::cli::exit::Exit;
use crate::cli::render::diagnostics::render_doctor_report;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  twogate init
  twogate init --hooks
  twogate init --skills ~/.claude/skills
  twogate init --uninstall")]
pub struct Args {
    /// Install git's pre-push hook instead
    #[arg(long)]
    hooks: bool,
    /// Install the Claude Code skills in DIR instead, then run doctor [default: .claude/skills]
    #[arg(long, value_name = "DIR")]
    #[expect(
        clippy::option_option,
        reason = "clap's form of a flag with an optional value"
    )]
    skills: Option<Option<PathBuf>>,
    /// Remove what init installed and nobody edited; --hooks and --skills narrow it
    #[arg(long)]
    uninstall: bool,
}

#[derive(Serialize)]
struct InitResult {
    files: Vec<FileResult>,
    /// The paragraph that the user should add to `CLAUDE.md`.
    claude_md: Option<&'static str>,
    doctor: Option<DoctorReport>,
}

pub fn run(args: &Args, console: &Console) -> Result<Exit> {
    let context = console.create_supervised_context()?;
    let components = select_components(args);
    let result = if args.uninstall {
        let files = setup::uninstall(&context, &components)?;
        InitResult {
            files,
            claude_md: None,
            doctor: None,
        }
    } else {
        install_components(&context, &components)?
    };
    console.print_result(&result, |result| {
        render_init_result(result, &context.cwd, args)
    })?;
    Ok(Exit::from_passed(
        result.doctor.is_none_or(|report| report.is_healthy),
    ))
}

/// Without `--hooks` or `--skills`, `init` installs the starter files, and `--uninstall` removes
/// every component.
fn select_components(args: &Args) -> InitComponents {
    let is_default_selection = !args.hooks && args.skills.is_none();
    let select_all = is_default_selection && args.uninstall;
    InitComponents {
        starters: is_default_selection,
        hooks: args.hooks || select_all,
        skills: args.skills.is_some() || select_all,
        skills_dir: args.skills.clone().flatten(),
    }
}

fn install_components(context: &Context, components: &InitComponents) -> Result<InitResult> {
    let files = setup::install(context, components)?;
    let doctor = if components.skills {
        Some(setup::run_doctor(context, DoctorOptions::default())?)
    } else {
        None
    };
    let claude_md = components.starters.then_some(setup::CLAUDE_MD_PARAGRAPH);
    Ok(InitResult {
        files,
        claude_md,
        doctor,
    })
}

fn render_init_result(result: &InitResult, cwd: &Path, args: &Args) -> String {
    let mut lines: Vec<_> = result
        .files
        .iter()
        .map(|file| render_file_result(file, cwd, args))
        .collect();
    if result.files.is_empty() {
        lines.push("nothing to remove".to_owned());
    }
    if let Some(paragraph) = result.claude_md {
        lines.push(format!("\nAdd this to CLAUDE.md:\n\n{paragraph}"));
    }
    if let Some(report) = &result.doctor {
        lines.push(format!("\n{}", render_doctor_report(report)));
    }
    lines.join("\n")
}

fn render_file_result(file: &FileResult, cwd: &Path, args: &Args) -> String {
    let relative_path = file.path.strip_prefix(cwd).unwrap_or(&file.path);
    let path = text::collapse_whitespace(&relative_path.to_string_lossy());
    match file.action {
        FileAction::Created => format!("created {path}"),
        FileAction::Removed => format!("removed {path}"),
        FileAction::Kept if args.uninstall => {
            format!("kept {path}: it was edited, or init did not write it")
        }
        FileAction::Kept => format!("kept {path}: it is already there"),
    }
}
