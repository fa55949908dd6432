//! The part of a reviewer's prompt that is not the diff, and what a resumed thread lacks of it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::input::delimit_section;
use crate::model::{ContentHash, FindingId};

/// What a reviewer is asked, apart from the diff.
#[derive(Serialize)]
pub(crate) struct ReviewPrompt {
    /// The start of a new thread's prompt.
    pub instructions: &'static str,
    /// The start of a resumed thread's prompt.
    pub resume_instructions: &'static str,
    pub sections: Vec<Section>,
    /// Each is given to one shard, whose response alone can resolve it.
    pub open_findings: Vec<OpenFinding>,
}

/// How a change to a section affects the threads of an earlier round.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum SectionKind {
    /// The purpose of the change. Added text goes to the shards that are asked anyway. Any other
    /// edit starts new threads.
    Intent,
    /// Like `Intent`, but added text is a new requirement, so every shard is asked again.
    Requirement,
    /// Information. Its new version goes to the shards that are asked anyway.
    Context,
}

/// A paragraph, and optionally the delimited text that it introduces.
#[derive(Serialize)]
pub(crate) struct Section {
    pub kind: SectionKind,
    /// Identifies the section from one round to the next.
    pub introduction: String,
    pub label: String,
    /// Empty if the section is only a paragraph.
    pub content: String,
}

#[derive(Serialize)]
pub(crate) struct OpenFinding {
    pub id: FindingId,
    /// Free text, which usually has the form `path:line`.
    pub location: String,
    pub description: String,
    /// The finding as a prompt quotes it.
    pub text: String,
}

/// The sections that a thread has received, by introduction.
pub(super) type SentSections = BTreeMap<String, SentSection>;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct SentSection {
    kind: SectionKind,
    byte_count: usize,
    hash: ContentHash,
}

/// What a thread must be told so that it has the current sections.
#[derive(Default)]
pub(super) struct SectionUpdate {
    pub paragraphs: Vec<String>,
    pub has_new_requirement: bool,
}

impl Section {
    pub fn format(&self) -> String {
        self.format_with(&self.introduction, &self.content)
    }

    fn format_with(&self, introduction: &str, content: &str) -> String {
        if content.is_empty() {
            return introduction.to_owned();
        }
        format!("{introduction}\n{}", delimit_section(&self.label, content))
    }

    /// Returns the lines that were added before or after the `sent` content. `None` if that content
    /// was edited.
    fn find_addition(&self, sent: &SentSection) -> Option<&str> {
        let content = self.content.trim_end();
        let is_sent = |text: &str| ContentHash::compute(text) == sent.hash;
        if let Some((start, rest)) = content.split_at_checked(sent.byte_count)
            && is_sent(start)
            && (rest.is_empty() || rest.starts_with('\n'))
        {
            return Some(rest.trim_start_matches('\n'));
        }
        let (rest, end) = content.split_at_checked(content.len().checked_sub(sent.byte_count)?)?;
        (is_sent(end) && rest.ends_with('\n')).then(|| rest.trim_end())
    }
}

impl ReviewPrompt {
    /// Returns the first paragraphs of a new thread's prompt.
    pub(super) fn list_paragraphs(&self) -> Vec<String> {
        let mut paragraphs = vec![self.instructions.trim_end().to_owned()];
        paragraphs.extend(self.sections.iter().map(Section::format));
        paragraphs
    }

    /// Returns the section with the findings in `ids`, unless there is none.
    pub(super) fn format_findings(&self, ids: &[FindingId]) -> Option<String> {
        let findings = self.open_findings.iter();
        let content = findings
            .filter(|finding| ids.contains(&finding.id))
            .map(|finding| &finding.text)
            .join("\n\n");
        let section = delimit_section("FINDINGS", &content);
        (!content.is_empty()).then(|| format!("These findings are open:\n{section}"))
    }

    pub(super) fn to_sent_sections(&self) -> SentSections {
        let to_entry = |section: &Section| {
            let content = section.content.trim_end();
            let sent = SentSection {
                kind: section.kind,
                byte_count: content.len(),
                hash: ContentHash::compute(content),
            };
            (section.introduction.clone(), sent)
        };
        self.sections.iter().map(to_entry).collect()
    }

    /// Returns `None` if the thread that received `sent_sections` has an intent that is obsolete.
    pub(super) fn build_update(&self, sent_sections: &SentSections) -> Option<SectionUpdate> {
        let mut update = SectionUpdate::default();
        for (introduction, sent) in sent_sections {
            let mut sections = self.sections.iter();
            if sections.any(|section| section.introduction == *introduction) {
                continue;
            }
            if sent.kind != SectionKind::Context {
                return None;
            }
            let introduction = introduction.trim_end_matches(':');
            update
                .paragraphs
                .push(format!("No longer applicable: \"{introduction}\""));
        }
        for section in &self.sections {
            let sent = sent_sections.get(&section.introduction);
            let paragraph = match sent.map(|sent| section.find_addition(sent)) {
                Some(Some("")) => continue,
                Some(None) if section.kind != SectionKind::Context => return None,
                Some(Some(addition)) if section.kind != SectionKind::Context => {
                    let introduction = format!("{} (in addition)", section.introduction);
                    section.format_with(&introduction, addition)
                }
                _ => section.format(),
            };
            update.paragraphs.push(paragraph);
            update.has_new_requirement |= section.kind == SectionKind::Requirement;
        }
        Some(update)
    }
}

pub(super) fn join_paragraphs(paragraphs: &[String]) -> String {
    paragraphs.join("\n\n") + "\n"
}
