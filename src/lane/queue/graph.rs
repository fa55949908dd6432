//! The dependencies between the briefs of a queue.

use std::collections::HashMap;

use itertools::Itertools;

use super::brief::QueuedBrief;
use crate::model::LaneName;
use crate::{Error, Result};

/// An acyclic graph whose nodes are the indices of `briefs`.
pub(in crate::lane) struct DependencyGraph {
    pub briefs: Vec<QueuedBrief>,
    /// For each brief, the briefs that must land before it starts.
    pub dependencies: Vec<Vec<usize>>,
    /// For each brief, the briefs that depend on it.
    pub dependents: Vec<Vec<usize>>,
}

impl DependencyGraph {
    /// Refuses a duplicate name, a cycle, and a dependency outside `briefs` for which `has_landed`
    /// returns `false`.
    pub fn build(
        briefs: Vec<QueuedBrief>,
        has_landed: impl Fn(&LaneName) -> Result<bool>,
    ) -> Result<Self> {
        ensure_unique_names(&briefs)?;
        let indices: HashMap<_, _> = briefs.iter().map(|brief| &brief.name).zip(0..).collect();
        let mut dependencies = vec![Vec::new(); briefs.len()];
        let mut dependents = dependencies.clone();
        for (index, brief) in briefs.iter().enumerate() {
            for name in &brief.dependencies {
                if let Some(&dependency) = indices.get(name) {
                    dependencies[index].push(dependency);
                    dependents[dependency].push(index);
                } else if !has_landed(name)? {
                    return Err(build_unknown_dependency_error(&briefs, brief, name));
                }
            }
        }
        let graph = Self {
            briefs,
            dependencies,
            dependents,
        };
        graph.ensure_acyclic()?;
        Ok(graph)
    }

    pub fn count_dependencies(&self) -> Vec<usize> {
        self.dependencies.iter().map(Vec::len).collect()
    }

    fn ensure_acyclic(&self) -> Result<()> {
        let mut pending_counts = self.count_dependencies();
        let mut ready: Vec<_> = pending_counts
            .iter()
            .positions(|count| *count == 0)
            .collect();
        while let Some(index) = ready.pop() {
            for &dependent in &self.dependents[index] {
                pending_counts[dependent] -= 1;
                if pending_counts[dependent] == 0 {
                    ready.push(dependent);
                }
            }
        }
        // Each remaining brief has a remaining dependency, so a walk over them enters a cycle.
        let is_remaining = |index: &usize| pending_counts[*index] > 0;
        let find_next =
            |index: &usize| self.dependencies[*index].iter().copied().find(is_remaining);
        let first = (0..self.briefs.len()).find(is_remaining);
        let Some(start) = std::iter::successors(first, find_next).duplicates().next() else {
            return Ok(());
        };
        let cycle = std::iter::successors(find_next(&start), find_next)
            .take_while_inclusive(|index| *index != start)
            .map(|index| &self.briefs[index].name)
            .join(" after ");
        let brief = &self.briefs[start];
        Err(brief.build_error(
            format!("`after` forms a cycle: {} after {cycle}", brief.name),
            "remove one of these dependencies",
        ))
    }
}

/// On a case-insensitive file system, two names that differ only in case would share a journal.
fn ensure_unique_names(briefs: &[QueuedBrief]) -> Result<()> {
    let mut briefs_by_name = HashMap::new();
    for brief in briefs {
        let key = brief.name.as_str().to_ascii_lowercase();
        if let Some(other) = briefs_by_name.insert(key, brief) {
            return Err(brief.build_error(
                format!(
                    "the lane name `{}` is also that of {}",
                    brief.name,
                    other.path.display()
                ),
                "rename or omit one of the files",
            ));
        }
    }
    Ok(())
}

fn build_unknown_dependency_error(
    briefs: &[QueuedBrief],
    brief: &QueuedBrief,
    name: &LaneName,
) -> Error {
    let max_distance = name.as_str().len().div_ceil(2);
    let nearest = briefs
        .iter()
        .filter(|other| other.name != brief.name)
        .map(|other| {
            let distance = strsim::damerau_levenshtein(other.name.as_str(), name.as_str());
            (distance, &other.name)
        })
        .min();
    let hint = match nearest {
        Some((distance, other)) if distance <= max_distance => {
            format!("did you mean `{other}`? A name is a brief's file name without the extension")
        }
        _ => "add that brief to the command, or remove the name from `after`".to_owned(),
    };
    brief.build_error(
        format!(
            "`after` names `{name}`, which is not in this queue and has not landed on its branch"
        ),
        hint,
    )
}
