//! Finds a sequence of whole receipts whose net change is a given change.
//!
//! The search starts at the change's new versions, and reverts one receipt at a time until every
//! path has its old version. A path outside the change must end at the version that it started at.
//! Two reductions make it linear for ordinary histories, and neither loses a solution: receipts
//! that share no path are tried in one order only, and a receipt is skipped if the versions of one
//! of its paths cannot lead to the goal.

use std::collections::{BTreeSet, HashMap, HashSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::history::{ChangeHasher, ChangeSum};
use crate::model::{Change, RepoPath};

/// The number of receipts that one search may examine. The general problem is NP-hard, and a change
/// whose search exceeds this is uncovered.
const MAX_EXAMINED_COUNT: usize = 500_000;

/// One path's transition between two versions. All three fields are indices.
#[derive(Clone, Copy)]
struct Transition {
    path: usize,
    old: usize,
    new: usize,
}

/// The change of one or more receipts.
struct Step {
    sum: ChangeSum,
    transitions: Vec<Transition>,
}

/// The file versions in receipts, and the receipts that lead from one to another.
pub struct VersionGraph<'a> {
    hasher: &'a ChangeHasher,
    path_indices: HashMap<&'a RepoPath, usize>,
    version_indices: HashMap<ChangeSum, usize>,
    steps: Vec<Step>,
    /// By version, the steps that result in it.
    producing_steps: Vec<Vec<usize>>,
    /// By path, the steps whose transition of that path is part of a cycle.
    cyclic_steps: Vec<Vec<usize>>,
    /// By version, the topological rank of its strongly connected component. No transition lowers
    /// the rank.
    ranks: Vec<usize>,
}

impl<'a> VersionGraph<'a> {
    pub fn new(
        changes: impl IntoIterator<Item = (ChangeSum, &'a Change)>,
        hasher: &'a ChangeHasher,
    ) -> Self {
        let mut path_indices = HashMap::new();
        let mut version_indices = HashMap::new();
        let mut graph = DiGraph::<(), ()>::new();
        let mut steps = Vec::new();
        for (sum, change) in changes {
            let mut transitions = Vec::new();
            for (path, delta) in &change.0 {
                let [old, new] = [&delta.old, &delta.new].map(|version| {
                    *version_indices
                        .entry(hasher.hash_version(path, version.as_ref()))
                        .or_insert_with(|| graph.add_node(()).index())
                });
                graph.add_edge(NodeIndex::new(old), NodeIndex::new(new), ());
                let path_count = path_indices.len();
                let path = *path_indices.entry(path).or_insert(path_count);
                transitions.push(Transition { path, old, new });
            }
            steps.push(Step { sum, transitions });
        }
        let mut ranks = vec![0; graph.node_count()];
        // The components are in reverse topological order.
        for (rank, component) in kosaraju_scc(&graph).iter().rev().enumerate() {
            for version in component {
                ranks[version.index()] = rank;
            }
        }
        let mut producing_steps = vec![Vec::new(); ranks.len()];
        let mut cyclic_steps = vec![Vec::new(); path_indices.len()];
        for (index, step) in steps.iter().enumerate() {
            for transition in &step.transitions {
                producing_steps[transition.new].push(index);
                if ranks[transition.old] == ranks[transition.new] {
                    cyclic_steps[transition.path].push(index);
                }
            }
        }
        Self {
            hasher,
            path_indices,
            version_indices,
            steps,
            producing_steps,
            cyclic_steps,
            ranks,
        }
    }

    /// Returns the changes that compose to `change`, in the order in which they apply.
    pub fn find_sequence(&self, change: &Change) -> Option<Vec<ChangeSum>> {
        let mut search = Search {
            graph: self,
            path_states: HashMap::new(),
            pending_paths: BTreeSet::new(),
            state_hash: ChangeSum::default(),
            examined_count: 0,
        };
        for (path, delta) in &change.0 {
            let [goal, current] = [&delta.old, &delta.new].map(|version| {
                let hash = self.hasher.hash_version(path, version.as_ref());
                self.version_indices.get(&hash).copied()
            });
            let state = PathState {
                current: current?,
                goal: goal?,
            };
            search.replace_state(*self.path_indices.get(path)?, Some(state));
        }
        search.find_steps()
    }
}

#[derive(Clone, Copy, Hash)]
struct PathState {
    current: usize,
    goal: usize,
}

struct Search<'a> {
    graph: &'a VersionGraph<'a>,
    /// A path that is absent has not been constrained yet, so it may have any version.
    path_states: HashMap<usize, PathState>,
    /// The paths that are not at their goal.
    pending_paths: BTreeSet<usize>,
    /// An additive hash of `path_states`.
    state_hash: ChangeSum,
    examined_count: usize,
}

/// A reverted step, and what backtracking over it needs.
struct Frame {
    step: usize,
    previous_states: Vec<(usize, Option<PathState>)>,
    alternatives: Vec<usize>,
}

impl Search<'_> {
    /// A depth-first search with an explicit stack, since a sequence may have thousands of steps.
    fn find_steps(&mut self) -> Option<Vec<ChangeSum>> {
        let mut visited_states = HashSet::new();
        let mut stack: Vec<Frame> = Vec::new();
        while let Some(&path) = self.pending_paths.first() {
            if self.examined_count > MAX_EXAMINED_COUNT {
                return None;
            }
            let mut alternatives = Vec::new();
            if visited_states.insert(self.state_hash) {
                alternatives = self.list_revertible_steps(path);
            }
            let step = loop {
                if let Some(step) = alternatives.pop() {
                    break step;
                }
                let frame = stack.pop()?;
                for (path, state) in frame.previous_states {
                    self.replace_state(path, state);
                }
                alternatives = frame.alternatives;
            };
            stack.push(Frame {
                step,
                previous_states: self.revert_step(step),
                alternatives,
            });
        }
        let steps = stack.iter().rev();
        Some(
            steps
                .map(|frame| self.graph.steps[frame.step].sum)
                .collect(),
        )
    }

    /// Returns the steps to try next: the revertible members of a strong stubborn set. If there is
    /// a solution, then there is one that starts with one of them.
    ///
    /// The set has each step that can be the next to change `pending_path`. It is closed over all
    /// paths of a revertible step, and over one path that blocks any other step.
    fn list_revertible_steps(&mut self, pending_path: usize) -> Vec<usize> {
        let graph = self.graph;
        let mut revertible_steps = BTreeSet::new();
        let mut visited_paths = BTreeSet::new();
        let mut unvisited_paths = vec![pending_path];
        while let Some(path) = unvisited_paths.pop() {
            if !visited_paths.insert(path) {
                continue;
            }
            let steps = match self.path_states.get(&path) {
                Some(state) => &graph.producing_steps[state.current],
                None => &graph.cyclic_steps[path],
            };
            self.examined_count += steps.len();
            for &step in steps {
                let transitions = &graph.steps[step].transitions;
                if revertible_steps.contains(&step)
                    || !transitions.iter().all(|&item| self.can_lead_to_goal(item))
                {
                    continue;
                }
                let blocked = transitions.iter().find(|transition| {
                    let state = self.path_states.get(&transition.path);
                    state.is_some_and(|state| state.current != transition.new)
                });
                if let Some(blocked) = blocked {
                    unvisited_paths.push(blocked.path);
                } else {
                    revertible_steps.insert(step);
                    unvisited_paths.extend(transitions.iter().map(|transition| transition.path));
                }
            }
        }
        revertible_steps.into_iter().collect()
    }

    /// Returns `false` only if no solution from the current state can contain `transition`.
    fn can_lead_to_goal(&self, transition: Transition) -> bool {
        let ranks = &self.graph.ranks;
        match self.path_states.get(&transition.path) {
            Some(state) => {
                ranks[state.goal] <= ranks[transition.old]
                    && ranks[transition.new] <= ranks[state.current]
            }
            None => ranks[transition.old] == ranks[transition.new],
        }
    }

    /// Returns the states that the step's paths had.
    fn revert_step(&mut self, step: usize) -> Vec<(usize, Option<PathState>)> {
        let mut previous_states = Vec::new();
        for &Transition { path, old, new } in &self.graph.steps[step].transitions {
            let previous = self.path_states.get(&path).copied();
            let goal = previous.map_or(new, |state| state.goal);
            self.replace_state(path, Some(PathState { current: old, goal }));
            previous_states.push((path, previous));
        }
        previous_states
    }

    fn replace_state(&mut self, path: usize, state: Option<PathState>) {
        self.pending_paths.remove(&path);
        if let Some(previous) = self.path_states.remove(&path) {
            self.state_hash -= self.graph.hasher.hash_value(previous);
        }
        if let Some(state) = state {
            self.path_states.insert(path, state);
            self.state_hash += self.graph.hasher.hash_value(state);
            if state.current != state.goal {
                self.pending_paths.insert(path);
            }
        }
    }
}
