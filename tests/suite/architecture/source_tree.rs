//! Parses source files, and resolves the paths in them to modules. `#[cfg(test)]` items, comments
//! and string literals are ignored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use syn::visit::{self, Visit};

/// The segments of a path. The crate root is the empty path.
pub type Segments = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// Relative to `src`.
    pub file: String,
    /// Every imported or qualified path, as written.
    pub paths: BTreeSet<Segments>,
    /// The paths that are patterns, or operands of `==` or `!=`.
    pub matched_paths: BTreeSet<Segments>,
    /// The path that each imported name stands for.
    pub imports: BTreeMap<String, Segments>,
    pub glob_imports: Vec<Segments>,
}

pub struct SourceTree {
    pub modules: BTreeMap<Segments, Module>,
}

impl SourceTree {
    /// Parses pairs of a path relative to `src` and the file's text. The library and the binary
    /// are one tree, in which `crate` and `twogate` both name the root.
    pub fn parse(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let mut modules = BTreeMap::new();
        let mut test_modules = Vec::new();
        for (file, text) in files {
            let file = file.as_ref();
            if file == "main.rs" {
                continue;
            }
            let syntax =
                syn::parse_file(text.as_ref()).unwrap_or_else(|error| panic!("{file}: {error}"));
            let module_path = get_module_path(file);
            let mut collector = PathCollector::default();
            collector.visit_file(&syntax);
            for name in collector.test_module_names {
                test_modules.push([module_path.as_slice(), &[name]].concat());
            }
            modules.insert(
                module_path,
                Module {
                    file: file.to_owned(),
                    ..collector.module
                },
            );
        }
        modules.retain(|path, _| !test_modules.iter().any(|prefix| path.starts_with(prefix)));
        Self { modules }
    }

    /// Lists every module that the paths in `module_path` pass through, following re-exports.
    pub fn list_dependencies(&self, module_path: &Segments) -> BTreeSet<Segments> {
        let mut dependencies = BTreeSet::new();
        for path in &self.modules[module_path].paths {
            self.resolve_path(
                module_path.clone(),
                path,
                &mut BTreeSet::new(),
                &mut dependencies,
            );
        }
        dependencies
    }

    fn resolve_path(
        &self,
        mut scope: Segments,
        path: &[String],
        visited: &mut BTreeSet<Segments>,
        dependencies: &mut BTreeSet<Segments>,
    ) {
        for (index, name) in path.iter().enumerate() {
            let item_path = [scope.as_slice(), std::slice::from_ref(name)].concat();
            if index == 0 && (name == "crate" || name == "twogate") {
                scope.clear();
            } else if name == "super" {
                scope.pop();
            } else if self.modules.contains_key(&item_path) {
                dependencies.insert(item_path.clone());
                scope = item_path;
            } else if name != "self" {
                // `visited` ends the recursion on an import such as `use which::which`.
                if let Some(module) = self.modules.get(&scope)
                    && visited.insert(item_path)
                {
                    for expanded in expand_import(module, &path[index..]) {
                        self.resolve_path(scope.clone(), &expanded, visited, dependencies);
                    }
                }
                return;
            }
        }
    }
}

/// Replaces the first segment of `path` with the path that `module` imports it from. Without an
/// explicit import, any glob import may be the source.
fn expand_import(module: &Module, path: &[String]) -> Vec<Segments> {
    match module.imports.get(&path[0]) {
        Some(source) => vec![[source, &path[1..]].concat()],
        None => module
            .glob_imports
            .iter()
            .map(|source| [source, path].concat())
            .collect(),
    }
}

fn get_module_path(file: &str) -> Segments {
    if file == "lib.rs" {
        return Vec::new();
    }
    let stem = file.trim_end_matches(".rs").trim_end_matches("/mod");
    stem.split('/').map(str::to_owned).collect()
}

#[derive(Default)]
struct PathCollector {
    module: Module,
    test_module_names: Vec<String>,
    is_in_match: bool,
}

impl PathCollector {
    fn add_path(&mut self, path: Segments) {
        if self.is_in_match {
            self.module.matched_paths.insert(path.clone());
        }
        self.module.paths.insert(path);
    }

    fn add_imports(&mut self, mut prefix: Segments, tree: &syn::UseTree) {
        let (name, alias) = match tree {
            syn::UseTree::Name(leaf) => (&leaf.ident, None),
            syn::UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            syn::UseTree::Path(branch) => {
                prefix.push(branch.ident.to_string());
                return self.add_imports(prefix, &branch.tree);
            }
            syn::UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.add_imports(prefix.clone(), item));
            }
            syn::UseTree::Glob(_) => {
                self.module.glob_imports.push(prefix.clone());
                return self.add_path(prefix);
            }
        };
        if name != "self" {
            prefix.push(name.to_string());
        }
        let local_name = alias.unwrap_or_else(|| prefix[prefix.len() - 1].clone());
        self.module.imports.insert(local_name, prefix.clone());
        self.add_path(prefix);
    }

    /// Adds the paths in the arguments of a macro or an attribute, which `syn` leaves unparsed.
    fn add_paths_in_tokens(&mut self, tokens: &str) {
        // The first two alternatives consume character and string literals.
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?s)'\\?.'|"(?:\\.|[^"\\])*"|(\w+(?:\s*::\s*\w+)+)"#).unwrap()
        });
        for path in TOKEN
            .captures_iter(tokens)
            .filter_map(|captures| captures.get(1))
        {
            self.add_path(
                path.as_str()
                    .split("::")
                    .map(|name| name.trim().to_owned())
                    .collect(),
            );
        }
    }

    fn visit_in_context(&mut self, is_in_match: bool, visit: impl FnOnce(&mut Self)) {
        let outer_context = std::mem::replace(&mut self.is_in_match, is_in_match);
        visit(self);
        self.is_in_match = outer_context;
    }
}

impl Visit<'_> for PathCollector {
    fn visit_item(&mut self, item: &syn::Item) {
        let attributes: &[_] = match item {
            syn::Item::Const(item) => &item.attrs,
            syn::Item::Enum(item) => &item.attrs,
            syn::Item::Fn(item) => &item.attrs,
            syn::Item::Impl(item) => &item.attrs,
            syn::Item::Mod(item) => &item.attrs,
            syn::Item::Struct(item) => &item.attrs,
            syn::Item::Use(item) => &item.attrs,
            _ => &[],
        };
        if !is_test_only(attributes) {
            visit::visit_item(self, item);
        } else if let syn::Item::Mod(module) = item {
            self.test_module_names.push(module.ident.to_string());
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test_only(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_imports(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.add_path(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }

    fn visit_pat(&mut self, pattern: &syn::Pat) {
        self.visit_in_context(true, |collector| visit::visit_pat(collector, pattern));
    }

    fn visit_expr_binary(&mut self, expression: &syn::ExprBinary) {
        let is_comparison = matches!(expression.op, syn::BinOp::Eq(_) | syn::BinOp::Ne(_));
        self.visit_in_context(is_comparison, |collector| {
            visit::visit_expr_binary(collector, expression);
        });
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        self.visit_path(&invocation.path);
        self.visit_in_context(invocation.path.is_ident("matches"), |collector| {
            collector.add_paths_in_tokens(&invocation.tokens.to_string());
        });
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.add_paths_in_tokens(&list.tokens.to_string());
    }
}

fn is_test_only(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        syn::Meta::List(list) if list.path.is_ident("cfg") => {
            let predicate = list.tokens.to_string().replace(' ', "");
            predicate == "test" || predicate.starts_with("all(test,")
        }
        _ => attribute.path().is_ident("test"),
    })
}
