//! Renders a report as one HTML page, which runs no script and loads no resource.

use maud::{DOCTYPE, Html, html};
use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::{FileChange, GateSummary, LaneReport, format_finding_status};
use crate::model::Finding;
use crate::report::format::{USAGE_COLUMNS, format_usage_row};
use crate::report::timeline::EventStatus;
use crate::text::escape_control_codes;

/// Defense in depth: all untrusted text is already escaped.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

impl LaneReport {
    /// Renders a self-contained HTML page.
    pub fn render_html(&self) -> String {
        let sections = self.render_sections();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.lane) " · twogate" }
                    style { (Html::from_already_escaped_const(include_str!("page.css"))) }
                }
                body {
                    header {
                        h1 { (self.lane) " " span.badge { (self.state.to_string()) } }
                        .gates {
                            @for gate in self.summarize_gates() { (render_gate(&gate)) }
                            .card { b { "Change" } (self.format_diffstat()) }
                            @if let Some(authors) = self.format_authors() {
                                .card { b { "Written" } "by " (authors) }
                            }
                            @if let Some(cause) = &self.stop_cause {
                                .card.failure { b { "Stopped" } (escape_control_codes(cause)) }
                            }
                        }
                        nav { @for (title, _) in &sections { a href={ "#" (title) } { (title) } } }
                    }
                    main {
                        @for (title, body) in &sections {
                            section id=(title) { h2 { (title) } (body) }
                        }
                    }
                }
            }
        };
        page.into_string()
    }

    /// Returns the title and body of each section that has content.
    fn render_sections(&self) -> Vec<(&'static str, Html)> {
        let mut sections = Vec::new();
        if !self.timeline.is_empty() {
            sections.push(("Timeline", self.render_timeline()));
        }
        if let Some(plan) = &self.plan {
            let body = html! { .card.prose { (render_untrusted_markdown(plan)) } };
            sections.push((self.get_plan_title(), body));
        }
        if !self.findings.is_empty() {
            let body = html! { @for finding in &self.findings { (render_finding(finding)) } };
            sections.push(("Findings", body));
        }
        if !self.nits.is_empty() {
            let body = html! { @for nit in &self.nits { p.text { (escape_control_codes(nit)) } } };
            sections.push(("Nits", body));
        }
        if let Some(message) = &self.last_message {
            let body = html! { .card.prose { (render_untrusted_markdown(message)) } };
            sections.push(("Reply", body));
        }
        if !self.checks.is_empty() {
            sections.push(("Checks", self.render_checks()));
        }
        if !self.usage.is_empty() {
            sections.push(("Usage", self.render_usage()));
        }
        sections.push(("Diff", self.render_diff()));
        sections
    }

    fn render_timeline(&self) -> Html {
        html! {
            ol.timeline {
                @for entry in &self.timeline {
                    @let is_success = entry.status == EventStatus::Success;
                    @let is_failure = entry.status == EventStatus::Failure;
                    li.success[is_success].failure[is_failure] {
                        time datetime=(entry.timestamp) {
                            (entry.timestamp.strftime("%b %-d, %R UTC"))
                        }
                        (entry.description)
                        @if let Some(actor) = &entry.actor {
                            " " b { (escape_control_codes(actor)) }
                        }
                        @if let Some(detail) = &entry.detail {
                            p.note { (escape_control_codes(detail)) }
                        }
                    }
                }
            }
        }
    }

    fn render_checks(&self) -> Html {
        html! {
            @for check in &self.checks {
                p.success[check.passed && check.is_current].failure[!check.passed] {
                    span.badge { (escape_control_codes(&check.name)) } " " (check.format_outcome())
                }
            }
        }
    }

    fn render_usage(&self) -> Html {
        html! {
            .card.usage {
                table {
                    tr { @for column in USAGE_COLUMNS { th { (column) } } }
                    @for summary in &self.usage {
                        tr { @for cell in format_usage_row(summary) { td { (cell) } } }
                    }
                }
            }
        }
    }

    fn render_diff(&self) -> Html {
        let diff = self.diff.as_deref().unwrap_or_default();
        let mut file_diffs = split_diff_by_file(diff).into_iter();
        html! {
            @if let Some(reason) = self.no_diff_reason { p { (reason) } }
            @if let Some(legend) = self.get_escape_legend() { p { (legend) } }
            @for line in &self.rename_lines { p { code { (line) } } }
            @for file in self.list_edited_files() { (render_file(file, &file_diffs.next().unwrap_or_default())) }
        }
    }
}

fn render_gate(gate: &GateSummary) -> Html {
    html! {
        .card.(if gate.reviewers.is_some() { "success" } else { "failure" }) {
            @if let Some(reviewers) = &gate.reviewers {
                b { (gate.title) " approved" } "by " (escape_control_codes(reviewers))
            } @else {
                b { (gate.title) " not approved" }
            }
            @if gate.approval_transferred { ", on an earlier base" }
        }
    }
}

fn render_finding(finding: &Finding) -> Html {
    let status = format_finding_status(&finding.status);
    let issue = &finding.issue;
    let raised_by = escape_control_codes(&finding.reviewer.to_string());
    let description = escape_control_codes(&issue.description);
    html! {
        .card.finding.(status.label) {
            p {
                b { (finding.id) } " "
                span.badge {
                    (status.label)
                    @if let Some(reviewers) = &status.reviewers {
                        " by " (escape_control_codes(reviewers))
                    }
                } " "
                small { "raised on the " (finding.gate.subject_name()) " by " (raised_by) }
            }
            @if !issue.location.is_empty() {
                p { code { (escape_control_codes(&issue.location)) } }
            }
            @if finding.is_check() { pre { (description) } } @else { p.text { (description) } }
            @if !issue.fix.is_empty() {
                p.note { b { "Fix: " } (escape_control_codes(&issue.fix)) }
            }
            @if let Some(reason) = status.waiver_reason {
                p.note { b { "Waiver reason: " } (escape_control_codes(reason)) }
            }
        }
    }
}

/// Keeps the layout of `markdown`, and renders its links, images and raw HTML as text.
fn render_untrusted_markdown(markdown: &str) -> Html {
    let markdown = escape_control_codes(markdown);
    let mut link_urls = Vec::new();
    // The page itself uses `h1` and `h2`.
    let demote = |level| HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6);
    let events = Parser::new_ext(&markdown, Options::ENABLE_TABLES).map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            link_urls.push(dest_url);
            Event::Text("[".into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            let url = link_urls
                .pop()
                .map_or_default(|url| escape_control_codes(&url));
            Event::Text(format!("]({url})").into())
        }
        Event::Start(Tag::Heading {
            level,
            id,
            classes,
            attrs,
        }) => Event::Start(Tag::Heading {
            level: demote(level),
            id,
            classes,
            attrs,
        }),
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(demote(level))),
        // An entity can decode to a control character that the source did not contain.
        Event::Text(text) => Event::Text(escape_control_codes(&text).into()),
        event => event,
    });
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events);
    Html::from_already_escaped(rendered)
}

/// Groups the lines of a rendered diff by file. A file that changes type has two consecutive
/// sections with the same header, which form one group.
fn split_diff_by_file(diff: &str) -> Vec<Vec<&str>> {
    let mut file_diffs: Vec<Vec<&str>> = Vec::new();
    let mut previous_header = "";
    for line in diff.split_terminator('\n') {
        if line.starts_with("diff --git ") && line != previous_header {
            previous_header = line;
            file_diffs.push(Vec::new());
        }
        if let Some(file_diff) = file_diffs.last_mut() {
            file_diff.push(line);
        }
    }
    file_diffs
}

fn render_file(file: &FileChange, diff_lines: &[&str]) -> Html {
    let mut position = None;
    let rows = diff_lines
        .iter()
        .filter_map(|line| render_diff_line(line, &mut position));
    html! {
        details.card.file open {
            summary { code { (file.format_paths()) } " " small { (file.format_diffstat()) } }
            .lines { @for row in rows { (row) } }
        }
    }
}

/// The number of the next line on each side of a hunk.
struct HunkPosition {
    old_line: u64,
    new_line: u64,
}

impl HunkPosition {
    fn from_hunk_header(header: &str) -> Option<Self> {
        let parse_start = |sign: char| {
            let (_, range) = header.split_once(sign)?;
            range.split([',', ' ']).next()?.parse().ok()
        };
        Some(Self {
            old_line: parse_start('-')?,
            new_line: parse_start('+')?,
        })
    }

    /// Consumes a line that starts with `sign`, and returns its CSS class and line number.
    fn advance(&mut self, sign: u8) -> (&'static str, u64) {
        let row = match sign {
            b'+' => ("add", self.new_line),
            b'-' => ("del", self.old_line),
            _ => ("same", self.new_line),
        };
        self.old_line += u64::from(sign != b'+');
        self.new_line += u64::from(sign != b'-');
        row
    }
}

/// Returns `None` for a file header. `position` is `None` outside a hunk.
fn render_diff_line(line: &str, position: &mut Option<HunkPosition>) -> Option<Html> {
    const HEADER_PREFIXES: [&str; 4] = ["diff ", "index ", "--- ", "+++ "];
    if let Some(hunk) = position
        && let Some(&sign @ (b'+' | b'-' | b' ')) = line.as_bytes().first()
    {
        let (class, number) = hunk.advance(sign);
        return Some(html! { div class=(class) data-n=(number) { (escape_control_codes(line)) } });
    }
    if line.starts_with('@') {
        *position = HunkPosition::from_hunk_header(line);
    } else if line.starts_with("diff --submodule ") {
        *position = None;
    } else if line.starts_with("index ") && line.ends_with(" 120000") {
        return Some(html! { div class="hunk" { "symbolic link" } });
    } else if HEADER_PREFIXES
        .iter()
        .any(|prefix| line.starts_with(prefix))
    {
        *position = None;
        return None;
    }
    Some(html! { div class="hunk" { (escape_control_codes(line)) } })
}
