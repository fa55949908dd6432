//! The plan or diff that a gate is about to review.

use std::collections::{BTreeMap, BTreeSet};

use anstyle::{AnsiColor, Style};
use twogate::lane::{ReviewMaterial, format_undo_command};
use twogate::model::{Gate, format_path_list};
use twogate::{Unquoted, text};

use super::findings::render_open_findings;
use super::layout::{BOLD, FAILURE, SUCCESS, apply_style, render_bullets, render_section};

pub fn render_review_material(material: &ReviewMaterial) -> String {
    let mut header = list_summary_lines(material);
    header.extend(list_side_effect_lines(material));
    let mut output = header.join("\n");
    if !header.is_empty() {
        output += "\n\n";
    }
    let is_diff = material.gate == Gate::Review || material.is_incremental;
    for line in text::escape_control_codes(&material.text).lines() {
        let style = if is_diff {
            get_diff_line_style(line)
        } else {
            Style::new()
        };
        output += &apply_style(style, line);
        output += "\n";
    }
    output += &render_section(
        "Asked for since the brief",
        &render_bullets(&material.requests),
    );
    output + &render_open_findings(&material.findings)
}

fn get_diff_line_style(line: &str) -> Style {
    match line.as_bytes().first() {
        Some(b'+') => SUCCESS,
        Some(b'-') => FAILURE,
        Some(b'@') => AnsiColor::Cyan.on_default(),
        Some(b'd') => BOLD,
        _ => Style::new(),
    }
}

/// Lists the changed files, and what the text omits or escapes.
fn list_summary_lines(material: &ReviewMaterial) -> Vec<String> {
    let mut lines = Vec::new();
    if material.is_incremental {
        let note = "Only what changed since the last approval; `--full` prints all of it.";
        lines.push(apply_style(BOLD, note));
    }
    // The text starts with a summary of the pure renames.
    let (renames, files): (Vec<_>, Vec<_>) =
        material.files.iter().partition(|file| file.is_pure_rename);
    for file in files {
        let manual_edit_note = if file.has_manual_edits {
            apply_style(BOLD, "; holds edits that no turn of this lane made")
        } else {
            String::new()
        };
        lines.push(format!(
            " {} ({}{manual_edit_note})",
            file.path, file.description
        ));
    }
    let manual_renames = renames.iter().filter(|file| file.has_manual_edits);
    let paths = format_path_list(manual_renames.map(|file| &file.path));
    if !paths.is_empty() {
        lines.push(apply_style(
            BOLD,
            format!("Renamed by no turn of this lane: {paths}"),
        ));
    }
    if !material.excluded_paths.is_empty() {
        let paths = format_path_list(&material.excluded_paths);
        lines.push(format!("Untracked, and outside the change: {paths}"));
    }
    if !material.overlapping_paths.is_empty() {
        let paths = format_path_list(&material.overlapping_paths);
        lines.push(format!("Changed by the new base too: {paths}"));
    }
    if !material.unquoted.is_empty() {
        let paths = Unquoted::format_list(&material.unquoted);
        lines.push(format!("Changed, and not quoted below: {paths}"));
        if material
            .unquoted
            .iter()
            .any(|unquoted| unquoted.reason.is_abridgement())
        {
            lines.push(
                "`--full` quotes lockfiles, generated and deleted files, and embedded data."
                    .to_owned(),
            );
        }
    }
    if material.gate == Gate::Review && text::has_escapes(&material.text) {
        lines.push(text::ESCAPE_LEGEND.to_owned());
    }
    lines
}

/// Lists what turns changed outside the diff.
fn list_side_effect_lines(material: &ReviewMaterial) -> Vec<String> {
    let mut lines = Vec::new();
    if !material.ignored_changes.is_empty() {
        lines.push("Ignored files that a turn changed, which no approval covers:".to_owned());
        lines.extend(
            material
                .ignored_changes
                .iter()
                .map(|change| format!("  {change}")),
        );
    }
    let mut paths_by_checkpoint = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, checkpoint) in &material.lost_paths {
        paths_by_checkpoint
            .entry(checkpoint)
            .or_default()
            .insert(path.clone());
    }
    for (checkpoint, paths) in paths_by_checkpoint {
        let path_list = format_path_list(&paths);
        let warning = format!("Uncommitted content that a turn deleted or overwrote: {path_list}");
        lines.push(apply_style(FAILURE, warning));
        lines.push(match checkpoint {
            Some(id) => {
                let undo_command = format_undo_command(&material.status.name, id, &paths);
                format!("  restore it: {undo_command}")
            }
            None => "  no checkpoint stores it".to_owned(),
        });
    }
    lines
}
