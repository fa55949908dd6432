//! Quotes untrusted text in Markdown, as code. Escaping is not sufficient: a forge detects
//! mentions, issue numbers and links in the rendered text, and skips only code.

use super::text::{self, escape_control_codes};

/// Returns at least `min_length` backticks, and more than any run of them in `content`.
fn build_fence(content: &str, min_length: usize) -> String {
    let longest_run = content
        .split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    "`".repeat(min_length.max(longest_run + 1))
}

pub fn format_code_span(content: &str) -> String {
    let content = text::collapse_whitespace(&escape_control_codes(content));
    let fence = build_fence(&content, 1);
    if content.contains('`') || content.is_empty() {
        format!("{fence} {content} {fence}")
    } else {
        format!("{fence}{content}{fence}")
    }
}

pub fn format_code_block(language: &str, content: &str) -> String {
    let fence = build_fence(content, 3);
    let content = escape_control_codes(content);
    let content = content.trim_end_matches('\n');
    format!("{fence}{language}\n{content}\n{fence}")
}
