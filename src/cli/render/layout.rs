//! Styles, indentation, sections and lists.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use twogate::text;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const SUCCESS: Style = AnsiColor::Green.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();
pub const FAILURE: Style = AnsiColor::Red.on_default();

pub fn apply_style(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Strips control codes from `text` and indents it, so that no line of untrusted text can be
/// mistaken for twogate's own output.
pub fn indent_untrusted(indent: &str, text: &str) -> String {
    text::strip_control_codes(text)
        .trim()
        .lines()
        .map(|line| format!("{indent}{line}").trim_end().to_owned() + "\n")
        .collect()
}

/// Returns an empty string if `body` is empty.
pub fn render_section(title: &str, body: &str) -> String {
    if body.is_empty() {
        return String::new();
    }
    format!("\n{}\n{body}", apply_style(BOLD, title))
}

pub fn render_bullets(items: &[String]) -> String {
    items
        .iter()
        .map(|item| format!("  - {}\n", indent_untrusted("    ", item).trim()))
        .join("")
}

/// Formats `count` with `noun`, which must have a regular plural.
pub fn format_count(count: usize, noun: &str) -> String {
    let suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}
