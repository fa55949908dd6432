//! Enforces the dependency rules of `docs/architecture.md` on `src/`.

mod source_tree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use itertools::Itertools;
use source_tree::SourceTree;

/// The top-level modules, lowest layer first. A module may use only those of lower layers.
const LAYERS: &[&[&str]] = &[
    &["model"],
    &["hint"],
    &["error"],
    &["sys"],
    &["secret"],
    &["sandbox"],
    &["git"],
    &["store", "config"],
    &["checkpoint"],
    &["containment"],
    &["provider"],
    &["router", "check"],
    &["review"],
    &["receipt"],
    &["validate", "lane"],
    &["guard", "report", "setup"],
    &["mcp"],
    &["cli"],
];

/// The layers of `src/lane`. Its other modules only have to be free of cycles.
const LANE_LAYERS: &[&[&str]] = &[
    &["tracking"],
    &["observe"],
    &["session"],
    &["turn"],
    &["ops"],
    &["driver"],
    &["queue"],
    &["api"],
];

/// The modules of `std` that `src/model` must not use.
const IO_MODULES: &[&str] = &["fs", "io", "process", "env"];

/// The only files that may branch on a `Provider` variant.
const PROVIDER_DISPATCH_FILES: &[&str] = &["model/call.rs", "provider/registry.rs"];
const PROVIDER_VARIANTS: &[&str] = &["Codex", "Claude"];

static SOURCE_TREE: LazyLock<SourceTree> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let relative_path = path.strip_prefix(&root).unwrap().display().to_string();
            files.push((relative_path, std::fs::read_to_string(&path).unwrap()));
        }
    }
    SourceTree::parse(&files)
});

/// A use of one child module of a directory by another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edge {
    source: String,
    target: String,
    /// The file in `source` that has the use.
    file: String,
}

/// Lists the edges between sibling modules, by directory. An item that a `mod.rs` defines itself
/// belongs to none of its children, so it is the target of no edge.
fn list_edges(tree: &SourceTree) -> BTreeMap<String, BTreeSet<Edge>> {
    let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, module) in &tree.modules {
        for dependency in tree.list_dependencies(path) {
            let depth = path
                .iter()
                .zip(&dependency)
                .take_while(|(left, right)| left == right)
                .count();
            if let Some(source) = path.get(depth)
                && let Some(target) = dependency.get(depth)
            {
                edges
                    .entry(path[..depth].join("/"))
                    .or_default()
                    .insert(Edge {
                        source: source.clone(),
                        target: target.clone(),
                        file: module.file.clone(),
                    });
            }
        }
    }
    edges
}

fn find_layer(layers: &[&[&str]], module_name: &str) -> Option<usize> {
    layers.iter().position(|layer| layer.contains(&module_name))
}

fn find_modules_without_layer(tree: &SourceTree) -> Vec<String> {
    let top_level_names = tree.modules.keys().filter_map(|path| path.first()).dedup();
    top_level_names
        .filter(|name| find_layer(LAYERS, name).is_none())
        .cloned()
        .collect()
}

fn find_layer_violations(tree: &SourceTree, directory: &str, layers: &[&[&str]]) -> Vec<String> {
    let mut violations = Vec::new();
    for edge in list_edges(tree).remove(directory).unwrap_or_default() {
        if let Some(source_layer) = find_layer(layers, &edge.source)
            && let Some(target_layer) = find_layer(layers, &edge.target)
            && target_layer >= source_layer
        {
            violations.push(format!("{} uses {}", edge.file, edge.target));
        }
    }
    violations
}

/// Lists every edge that is part of a cycle.
fn find_cyclic_imports(tree: &SourceTree) -> Vec<String> {
    let mut violations = Vec::new();
    for edges in list_edges(tree).values() {
        for edge in edges {
            if is_reachable(edges, &edge.target, &edge.source) {
                violations.push(format!("{} uses {}", edge.file, edge.target));
            }
        }
    }
    violations
}

fn is_reachable(edges: &BTreeSet<Edge>, start: &str, goal: &str) -> bool {
    let mut visited = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(name) = pending.pop() {
        if visited.insert(name) {
            let outgoing_edges = edges.iter().filter(|edge| edge.source == name);
            pending.extend(outgoing_edges.map(|edge| edge.target.as_str()));
        }
    }
    visited.contains(goal)
}

fn find_io_in_model(tree: &SourceTree) -> Vec<String> {
    let mut violations = Vec::new();
    for module in tree
        .modules
        .values()
        .filter(|module| module.file.starts_with("model/"))
    {
        for path in &module.paths {
            if let [root, name, ..] = path.as_slice()
                && root == "std"
                && IO_MODULES.contains(&name.as_str())
            {
                violations.push(format!("{} uses {}", module.file, path.join("::")));
            }
        }
    }
    violations
}

/// Importing a variant counts as a match, because it would hide one from this check.
fn find_provider_matches(tree: &SourceTree) -> Vec<String> {
    let is_variant = |path: &[String]| matches!(path, [.., owner, name] if owner == "Provider" && PROVIDER_VARIANTS.contains(&name.as_str()));
    let mut files = Vec::new();
    for module in tree.modules.values() {
        let has_match = module
            .matched_paths
            .iter()
            .chain(module.imports.values())
            .any(|path| is_variant(path));
        let has_glob_import = module
            .glob_imports
            .iter()
            .any(|path| path.last().is_some_and(|name| name == "Provider"));
        if (has_match || has_glob_import)
            && !PROVIDER_DISPATCH_FILES.contains(&module.file.as_str())
        {
            files.push(module.file.clone());
        }
    }
    files
}

#[track_caller]
fn assert_no_violations(violations: &[String]) {
    assert!(
        violations.is_empty(),
        "violations in src/:\n{}",
        violations.join("\n")
    );
}

#[test]
fn every_top_level_module_has_a_layer() {
    assert_no_violations(&find_modules_without_layer(&SOURCE_TREE));
}

#[test]
fn top_level_modules_use_only_lower_layers() {
    assert_no_violations(&find_layer_violations(&SOURCE_TREE, "", LAYERS));
}

#[test]
fn lane_modules_use_only_lower_layers() {
    assert_no_violations(&find_layer_violations(&SOURCE_TREE, "lane", LANE_LAYERS));
}

/// A renamed module would otherwise be exempt from its rule without any failure.
#[test]
fn every_layer_names_existing_modules() {
    let top_level_paths = LAYERS
        .concat()
        .into_iter()
        .map(|name| vec![name.to_owned()]);
    let lane_paths = LANE_LAYERS
        .concat()
        .into_iter()
        .map(|name| vec!["lane".to_owned(), name.to_owned()]);
    let missing_modules: Vec<_> = top_level_paths
        .chain(lane_paths)
        .filter(|path| !SOURCE_TREE.modules.contains_key(path))
        .map(|path| format!("{} does not exist", path.join("/")))
        .collect();
    assert_no_violations(&missing_modules);
}

#[test]
fn sibling_modules_have_no_import_cycle() {
    assert_no_violations(&find_cyclic_imports(&SOURCE_TREE));
}

#[test]
fn model_performs_no_io() {
    assert_no_violations(&find_io_in_model(&SOURCE_TREE));
}

#[test]
fn provider_variants_are_matched_only_in_dispatch_files() {
    assert_no_violations(&find_provider_matches(&SOURCE_TREE));
}

/// Each rule must report a violation in a small source tree.
mod rules {
    use super::*;

    #[test]
    fn module_without_layer_is_reported() {
        let tree = SourceTree::parse(&[("lib.rs", ""), ("git/mod.rs", ""), ("utils.rs", "")]);
        assert_eq!(find_modules_without_layer(&tree), ["utils"]);
    }

    #[test]
    fn use_of_same_or_higher_layer_is_reported() {
        let tree = SourceTree::parse(&[
            ("lib.rs", "pub use error::{Error, Result};"),
            ("error.rs", "use crate::model::Id;"),
            ("model/mod.rs", ""),
            ("model/by_reexport.rs", "fn parse() -> crate::Result<()> {}"),
            (
                "model/in_macro.rs",
                r#"fn show() { format!("{}", crate::git::NAME); }"#,
            ),
            ("model/relative.rs", "use super::super::{git as vcs};"),
            ("git/mod.rs", "use crate::{Error, model};"),
            ("config.rs", ""),
            ("store.rs", "use crate::config::Settings;"),
        ]);
        let expected = [
            "model/by_reexport.rs uses error",
            "model/in_macro.rs uses git",
            "model/relative.rs uses git",
            "store.rs uses config",
        ];
        assert_eq!(find_layer_violations(&tree, "", LAYERS), expected);
    }

    #[test]
    fn tests_comments_and_strings_are_exempt() {
        let model_source = r#"
            /// See [`crate::git::Repo`].
            fn show() { format!("crate::git::Repo"); } // crate::git::Repo
            #[cfg(test)] mod tests;
            #[cfg(test)] mod inline_tests { use crate::git::Repo; }
        "#;
        let tree = SourceTree::parse(&[
            ("git.rs", ""),
            ("model/mod.rs", model_source),
            (
                "model/tests/helper.rs",
                "use crate::git::Repo; use std::fs;",
            ),
        ]);
        assert_no_violations(&find_layer_violations(&tree, "", LAYERS));
        assert_no_violations(&find_io_in_model(&tree));
    }

    #[test]
    fn use_of_higher_lane_layer_is_reported() {
        let tree = SourceTree::parse(&[
            ("lane/mod.rs", "pub use api::Lanes;"),
            ("lane/api.rs", "use super::ops::plan;"),
            ("lane/ops/mod.rs", ""),
            (
                "lane/ops/plan.rs",
                "use crate::lane; fn plan(lanes: &lane::Lanes) {}",
            ),
        ]);
        assert_eq!(
            find_layer_violations(&tree, "lane", LANE_LAYERS),
            ["lane/ops/plan.rs uses api"]
        );
    }

    #[test]
    fn cycle_through_reexports_is_reported() {
        let tree = SourceTree::parse(&[
            ("git/mod.rs", "pub use diff::Diff; pub use log::*;"),
            ("git/diff.rs", "use super::index::Index;"),
            ("git/index/mod.rs", ""),
            ("git/index/entry.rs", "use crate::git::Log;"),
            ("git/log.rs", "use super::Diff;"),
            ("git/refs.rs", "use super::Diff;"),
        ]);
        let expected = [
            "git/diff.rs uses index",
            "git/index/entry.rs uses log",
            "git/log.rs uses diff",
        ];
        assert_eq!(find_cyclic_imports(&tree), expected);
    }

    #[test]
    fn item_defined_in_parent_module_is_not_an_edge() {
        let tree = SourceTree::parse(&[
            ("git/mod.rs", "use diff::Diff; pub struct Repo(Diff);"),
            ("git/diff.rs", "use super::{Repo, log::Log};"),
            ("git/log.rs", "use super::Repo;"),
        ]);
        assert_no_violations(&find_cyclic_imports(&tree));
    }

    #[test]
    fn io_in_model_is_reported() {
        let tree = SourceTree::parse(&[
            (
                "model/id.rs",
                "use std::{fmt, fs::File}; fn exit() { std::process::abort() }",
            ),
            ("sys.rs", "use std::fs;"),
        ]);
        let expected = [
            "model/id.rs uses std::fs::File",
            "model/id.rs uses std::process::abort",
        ];
        assert_eq!(find_io_in_model(&tree), expected);
    }

    #[test]
    fn provider_match_outside_dispatch_files_is_reported() {
        let match_source = "fn f() { match provider { Provider::Codex => 1, _ => 2 }; }";
        let tree = SourceTree::parse(&[
            ("provider/registry.rs", match_source),
            ("constructs.rs", "fn f() { call(Provider::Codex); }"),
            ("by_arm.rs", match_source),
            (
                "by_comparison.rs",
                "fn f() { provider != model::Provider::Claude; }",
            ),
            ("by_glob.rs", "use crate::model::Provider::*;"),
            ("by_import.rs", "use crate::model::Provider::Codex;"),
            (
                "by_macro.rs",
                "fn f() { matches!(provider, Some(Provider::Claude)); }",
            ),
        ]);
        let expected = [
            "by_arm.rs",
            "by_comparison.rs",
            "by_glob.rs",
            "by_import.rs",
            "by_macro.rs",
        ];
        assert_eq!(find_provider_matches(&tree), expected);
    }
}
