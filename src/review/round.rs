//! Decides which of a provider's shards are asked in one round, and builds their prompts.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::cache::{ReviewKeys, ShardResponse};
use super::input::delimit_section;
use super::material::DiffMaterial;
use super::profile::{ReviewProfile, parse_response};
use super::prompt::{OpenFinding, ReviewPrompt, join_paragraphs};
use super::shard::{self, Boundary, Shard, ShardId, Slice};
use super::thread::{CtimeDigest, SentSlice, ShardInput, ShardState};
use crate::Result;
use crate::model::{ContentHash, FindingId, Provider, RepoPath, TreeId};

/// A thread is replaced after this many prompts, because its context also fills with tool output.
const MAX_THREAD_PROMPTS: usize = 10;
/// A thread is replaced when its prompts exceed both this and two shards.
const MAX_THREAD_BYTES: usize = 100_000;
/// An update of at most this size costs less than a new thread, however small the shard is.
const SMALL_UPDATE_BYTES: usize = 4_000;
/// A shard of at most this size is not what made a context window overflow.
const MIN_SPLIT_BYTES: usize = 20_000;

/// What the rounds of all providers share.
pub(super) struct RoundInput<'a> {
    pub prompt: &'a ReviewPrompt,
    pub tree: Option<&'a TreeId>,
    /// `None` for a plan.
    pub material: Option<&'a DiffMaterial<'a>>,
    pub shard_bytes: usize,
    pub ctimes: CtimeDigest,
}

/// One provider's review of the current subject.
pub(super) struct Round<'a> {
    input: &'a RoundInput<'a>,
    pub provider: Provider,
    pub keys: &'a ReviewKeys,
    pub tasks: Vec<ShardTask>,
}

pub(super) struct ShardTask {
    pub shard: Shard,
    slices: Vec<Slice>,
    sent_slices: BTreeMap<RepoPath, SentSlice>,
    /// The shard's state from an earlier call.
    pub previous: Option<ShardState>,
    pub action: Action,
    /// The open findings that this shard is asked about.
    pub finding_ids: Vec<FindingId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// `previous` answers this same request, in a command that failed or was killed.
    Replay,
    /// `previous` approves the same content, in an earlier round.
    CarryOver,
    Ask,
}

/// A prompt, and what its thread has after it.
pub(super) struct ShardPrompt {
    pub text: String,
    pub input: ShardInput,
}

impl<'a> Round<'a> {
    pub fn plan<P: ReviewProfile>(
        input: &'a RoundInput<'a>,
        provider: Provider,
        keys: &'a ReviewKeys,
        boundaries: &[Boundary],
        states: &BTreeMap<ShardId, ShardState>,
    ) -> Self {
        let files = input.get_files();
        let mut round = Self {
            input,
            provider,
            keys,
            tasks: Vec::new(),
        };
        for shard in shard::partition_diff(files, boundaries, input.shard_bytes) {
            let slices = shard.list_slices(files);
            let mut task = ShardTask {
                sent_slices: input
                    .material
                    .map_or_default(|material| material.describe_slices(&slices)),
                previous: states.get(&shard.id).cloned(),
                shard,
                slices,
                action: Action::Ask,
                finding_ids: Vec::new(),
            };
            task.action = round.select_action::<P>(&task);
            round.tasks.push(task);
        }
        for finding in &input.prompt.open_findings {
            round.assign_finding(finding);
        }
        // Something besides the shards differs from the last round, and a reviewer must judge it.
        let mut tasks = round.tasks.iter();
        if tasks.all(|task| task.action == Action::CarryOver) {
            round.tasks[0].action = Action::Ask;
        }
        round
    }

    fn select_action<P: ReviewProfile>(&self, task: &ShardTask) -> Action {
        let Some(previous) = &task.previous else {
            return Action::Ask;
        };
        let Ok(response) = parse_response::<P>(&previous.response.value) else {
            return Action::Ask;
        };
        let has_same_content = itertools::equal(
            list_hashes(&previous.input.slices),
            list_hashes(&task.sent_slices),
        );
        if !has_same_content || !self.find_omitted_paths::<P>(previous).is_empty() {
            return Action::Ask;
        }
        if previous.input.request_key == self.keys.request {
            return Action::Replay;
        }
        let update = self.input.prompt.build_update(&previous.input.sections);
        // A rejection is not carried over, because its fix may be in another shard.
        if response.is_unconditional_approval(self.provider)
            && update.is_some_and(|update| !update.has_new_requirement)
        {
            return Action::CarryOver;
        }
        Action::Ask
    }

    /// Returns the paths that the response of `state` had to list in `reviewed_paths`, and did not.
    pub fn find_omitted_paths<P: ReviewProfile>(&self, state: &ShardState) -> Vec<RepoPath> {
        let required_paths = &state.input.required_paths;
        match (
            self.input.material,
            parse_response::<P>(&state.response.value),
        ) {
            (Some(material), Ok(response)) => material
                .diff
                .find_omitted_among(required_paths, response.reviewed_paths()),
            _ => required_paths.clone(),
        }
    }

    /// Gives `finding` to the shard that has already answered for it, or else to the one that has
    /// its location, or raised it, or is asked anyway.
    fn assign_finding(&mut self, finding: &OpenFinding) {
        let has_answered = |task: &ShardTask| {
            let mut previous = task.previous.iter();
            task.action == Action::Replay
                && previous.any(|state| state.response.finding_ids.contains(&finding.id))
        };
        if let Some(task) = self.tasks.iter_mut().find(|task| has_answered(task)) {
            task.finding_ids.push(finding.id);
            return;
        }
        let location = match self.input.material {
            Some(material) if self.tasks.len() > 1 => material.locate(&finding.location),
            _ => None,
        };
        let has_location = |task: &ShardTask| {
            location.is_some_and(|(file_index, offset)| {
                task.slices.iter().any(|slice| {
                    slice.file_index == file_index
                        && (slice.range.is_empty() || slice.range.contains(&offset))
                })
            })
        };
        let description = serde_json::json!(finding.description).to_string();
        let has_raised = |task: &ShardTask| {
            let mut previous = task.previous.iter();
            previous.any(|state| state.response.value.to_string().contains(&description))
        };
        let tasks = || self.tasks.iter();
        let index = tasks()
            .position(has_location)
            .or_else(|| tasks().position(has_raised))
            .or_else(|| tasks().position(|task| task.action == Action::Ask))
            .unwrap_or(0);
        self.tasks[index].action = Action::Ask;
        self.tasks[index].finding_ids.push(finding.id);
    }

    /// Returns the boundaries for the next round, in which each of `overflowed_shards` is split.
    pub fn list_boundaries(&self, overflowed_shards: &[ShardId]) -> Vec<Boundary> {
        let files = self.input.get_files();
        let mut shards = Vec::new();
        for ShardTask { shard, .. } in &self.tasks {
            if overflowed_shards.contains(&shard.id) {
                shards.extend(shard.split(files, shard.count_bytes(files) * 3 / 5));
            } else {
                shards.push(shard.clone());
            }
        }
        shard::list_boundaries(files, &shards)
    }

    pub fn can_split(&self, task: &ShardTask) -> bool {
        task.shard.count_bytes(self.input.get_files()) > MIN_SPLIT_BYTES
    }

    /// Builds the prompt of a new thread for the task at `index`.
    pub fn build_full_prompt(&self, index: usize) -> ShardPrompt {
        let task = &self.tasks[index];
        let RoundInput {
            prompt, material, ..
        } = self.input;
        let mut paragraphs = prompt.list_paragraphs();
        paragraphs.extend(prompt.format_findings(&task.finding_ids));
        paragraphs.extend(
            material.map(|material| material.format_shard(&task.slices, index, self.tasks.len())),
        );
        let required_paths =
            material.map_or_default(|material| material.list_required_paths(&task.slices));
        let mut prompt = self.finish_prompt(task, &paragraphs, required_paths);
        prompt.input.has_numbered_paths = self.tasks.len() > 1;
        prompt
    }

    /// Builds the prompt that resumes the thread of `task`. `None` if it needs a new thread.
    pub fn build_resume_prompt<P: ReviewProfile>(
        &self,
        task: &ShardTask,
    ) -> Result<Option<ShardPrompt>> {
        let RoundInput {
            prompt, material, ..
        } = self.input;
        let (Some(previous), Some(material)) = (&task.previous, material) else {
            return Ok(None);
        };
        let sent = &previous.input;
        if previous.thread.is_none() || sent.prompt_count >= MAX_THREAD_PROMPTS {
            return Ok(None);
        }
        let Some(section_update) = prompt.build_update(&sent.sections) else {
            return Ok(None);
        };
        let Some(diff_update) = material.build_update(sent, &task.slices)? else {
            return Ok(None);
        };
        let shard_bytes = task.shard.count_bytes(&material.files);
        if diff_update.patch_bytes > SMALL_UPDATE_BYTES.max(shard_bytes / 2) {
            return Ok(None);
        }
        let omitted_paths = self.find_omitted_paths::<P>(previous);
        // A finding is resolved only by a reviewer who has read its file again.
        let findings = prompt.open_findings.iter();
        let finding_paths: Vec<_> = findings
            .filter(|finding| task.finding_ids.contains(&finding.id))
            .filter_map(|finding| material.locate(&finding.location))
            .map(|(file_index, _)| material.files[file_index].path)
            .collect();
        let mut required_paths = material.list_required_paths(&task.slices);
        required_paths.retain(|path| {
            diff_update.changed_paths.contains(path)
                || omitted_paths.contains(path)
                || finding_paths.contains(&path)
        });
        let mut paragraphs = vec![prompt.resume_instructions.trim_end().to_owned()];
        paragraphs.extend(section_update.paragraphs);
        paragraphs.extend(prompt.format_findings(&task.finding_ids));
        paragraphs.extend(diff_update.paragraphs);
        if !required_paths.is_empty() {
            paragraphs.push(format!(
                "Review these paths now, and list them by name in `reviewed_paths`. Open any whose \
                 change is not quoted:\n{}",
                delimit_section("PATHS", &required_paths.iter().join("\n"))
            ));
        }
        let mut resumed = self.finish_prompt(task, &paragraphs, required_paths);
        resumed.input.prompt_bytes += sent.prompt_bytes;
        resumed.input.prompt_count += sent.prompt_count;
        let is_too_long =
            resumed.input.prompt_bytes > MAX_THREAD_BYTES.max(self.input.shard_bytes * 2);
        Ok((!is_too_long).then_some(resumed))
    }

    fn finish_prompt(
        &self,
        task: &ShardTask,
        paragraphs: &[String],
        required_paths: Vec<RepoPath>,
    ) -> ShardPrompt {
        let text = join_paragraphs(paragraphs);
        let input = ShardInput {
            request_key: self.keys.request.clone(),
            base: self.input.material.map(|material| material.base.clone()),
            tree: self.input.tree.cloned(),
            slices: task.sent_slices.clone(),
            sections: self.input.prompt.to_sent_sections(),
            path_line_hashes: self
                .input
                .material
                .map_or_default(DiffMaterial::hash_path_lines),
            required_paths,
            has_numbered_paths: false,
            prompt_bytes: text.len(),
            prompt_count: 1,
            unverified_ctimes: Some(self.input.ctimes.clone()),
        };
        ShardPrompt { text, input }
    }
}

impl RoundInput<'_> {
    fn get_files(&self) -> &[shard::ShardFile<'_>] {
        self.material.map_or(&[], |material| &material.files)
    }
}

impl ShardTask {
    /// Returns the earlier response that stands for this shard, unless the shard is asked.
    pub fn get_reused_response(&self) -> Option<ShardResponse> {
        if self.action == Action::Ask {
            return None;
        }
        Some(ShardResponse {
            finding_ids: self.finding_ids.clone(),
            ..self.previous.as_ref()?.response.clone()
        })
    }
}

fn list_hashes(
    slices: &BTreeMap<RepoPath, SentSlice>,
) -> impl Iterator<Item = (&RepoPath, &ContentHash)> {
    slices.iter().map(|(path, slice)| (path, &slice.hash))
}
