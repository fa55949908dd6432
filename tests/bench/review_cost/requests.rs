//! Analyzes the requests that the CLIs sent.

use std::collections::HashMap;

use itertools::Itertools;
use serde_json::Value;

use crate::fixture::Request;

/// Returns the size of the part of `request` that follows its longest common prefix with one of
/// `earlier_requests`. A provider's prompt cache covers at most that prefix.
pub fn count_uncached_bytes(request: &Request, earlier_requests: &[&Request]) -> usize {
    let context = format_context(request);
    let prefix_lengths = earlier_requests.iter().map(|earlier| {
        let earlier_context = format_context(earlier);
        let pairs = std::iter::zip(context.bytes(), earlier_context.bytes());
        pairs.take_while(|(left, right)| left == right).count()
    });
    context.len() - prefix_lengths.max().unwrap_or(0)
}

/// Serializes what the model reads, in the order in which it reads it.
fn format_context(request: &Request) -> String {
    let keys = ["tools", "instructions", "system", "input", "messages"];
    let mut parts = keys.map(|key| request.body[key].clone());
    parts.iter_mut().for_each(remove_cache_markers);
    parts.iter().filter(|part| !part.is_null()).join("")
}

/// Claude Code moves its `cache_control` marker to the last message, and sends an unmarked text as
/// a plain string. Neither changes the model's input.
fn remove_cache_markers(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(remove_cache_markers);
            if let [block] = &items[..]
                && block["type"] == "text"
            {
                *value = block["text"].clone();
            }
        }
        Value::Object(members) => {
            members.shift_remove("cache_control");
            members.values_mut().for_each(remove_cache_markers);
        }
        _ => {}
    }
}

/// How the changed lines in some prompts compare with those of git's own diff.
pub struct Coverage {
    pub expected_total: usize,
    pub missing_count: usize,
    pub surplus_count: usize,
}

/// Compares the added and removed lines of `patch` with those in the DIFF sections of `requests`.
pub fn measure_coverage(patch: &str, requests: &[&Request]) -> Coverage {
    let mut balances = HashMap::<String, isize>::new();
    let mut expected_total = 0;
    for line in list_changed_lines(&twogate::text::escape_bytes(patch.as_bytes())) {
        expected_total += 1;
        *balances.entry(line.to_owned()).or_default() += 1;
    }
    for request in requests {
        let prompt = request.get_prompt();
        let (_, diff) = prompt
            .split_once("===== BEGIN DIFF")
            .expect("the prompt has a diff");
        for line in list_changed_lines(diff) {
            *balances.entry(line.to_owned()).or_default() -= 1;
        }
    }
    let sum_balances = |sign: isize| {
        balances
            .values()
            .map(|balance| (balance * sign).max(0).unsigned_abs())
            .sum()
    };
    Coverage {
        expected_total,
        missing_count: sum_balances(1),
        surplus_count: sum_balances(-1),
    }
}

fn list_changed_lines(patch: &str) -> impl Iterator<Item = &str> {
    let mut is_in_hunk = false;
    patch.lines().filter(move |line| {
        is_in_hunk = line.starts_with("@@") || (is_in_hunk && !line.starts_with("diff --"));
        is_in_hunk && line.starts_with(['+', '-'])
    })
}
