//! The checks and fix commands that `init` suggests for a Cargo, npm or Python project.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use crate::text;

/// The `test` script that `npm init` writes always fails.
const NPM_PLACEHOLDER_TEST: &str = "no test specified";

/// The names and commands of the tables. No text of the project's files is part of one.
#[derive(Default)]
struct Suggestions {
    checks: Vec<(String, String)>,
    fixes: Vec<(String, String)>,
}

/// Returns the commented `[[check]]` and `[[fix]]` tables for the project at `root`. A kind for
/// which the project has no tool gets an example.
pub(super) fn format_suggestions(root: &Path) -> String {
    let mut suggestions = Suggestions::default();
    suggestions.detect_cargo(root);
    suggestions.detect_npm(root);
    suggestions.detect_python(root);
    if suggestions.checks.is_empty() {
        suggestions.add_check("unit", "make test");
    }
    if suggestions.fixes.is_empty() {
        suggestions.add_fix("format", "make format");
    }
    let format_tables = |key: &str, tables: &[(String, String)]| {
        tables
            .iter()
            .map(|(name, run)| format!("# [[{key}]]\n# name = \"{name}\"\n# run = \"{run}\"\n"))
            .join("#\n")
    };
    format!(
        "\n# Checks must pass before a diff is approved. Each is a shell command, run from the root.\n\
         {}# timeout = \"10m\"\n\n\
         # Fixes, such as formatters, run after each writing turn. Their edits are part of the diff.\n{}",
        format_tables("check", &suggestions.checks),
        format_tables("fix", &suggestions.fixes)
    )
}

impl Suggestions {
    fn add_check(&mut self, name: &str, run: &str) {
        self.checks.push((name.to_owned(), run.to_owned()));
    }

    fn add_fix(&mut self, name: &str, run: &str) {
        self.fixes.push((name.to_owned(), run.to_owned()));
    }

    fn detect_cargo(&mut self, root: &Path) {
        if root.join("Cargo.toml").is_file() {
            self.add_check("cargo-test", "cargo test --workspace");
            self.add_check(
                "clippy",
                "cargo clippy --workspace --all-targets -- -D warnings",
            );
            self.add_fix("rustfmt", "cargo fmt --all");
        }
    }

    fn detect_npm(&mut self, root: &Path) {
        let Ok(package) = serde_json::from_str::<Value>(&read_text(root, "package.json")) else {
            return;
        };
        let manager = detect_package_manager(root, &package);
        let get_script = |name: &str| package["scripts"][name].as_str();
        for name in ["test", "lint", "typecheck", "type-check"] {
            if get_script(name).is_some_and(|script| !script.contains(NPM_PLACEHOLDER_TEST)) {
                self.add_check(
                    &format!("{manager}-{name}"),
                    &format!("{manager} run {name}"),
                );
            }
        }
        // A script that only verifies the format fixes nothing.
        let is_formatter = |name: &&str| {
            get_script(name).is_some_and(|script| {
                !script.contains("--check") && !script.contains("--list-different")
            })
        };
        let has_dependency = |name: &str| {
            let mut tables = ["devDependencies", "dependencies"].into_iter();
            tables.any(|table| package[table].get(name).is_some())
        };
        let exec = match manager {
            "npm" => "npx --no-install",
            "bun" => "bun run",
            _ => &format!("{manager} exec"),
        };
        if let Some(name) = ["format", "fmt"].into_iter().find(is_formatter) {
            self.add_fix(
                &format!("{manager}-{name}"),
                &format!("{manager} run {name}"),
            );
        } else if has_dependency("prettier") {
            self.add_fix("prettier", &format!("{exec} prettier --write ."));
        } else if has_dependency("@biomejs/biome") {
            self.add_fix("biome", &format!("{exec} biome format --write ."));
        }
    }

    fn detect_python(&mut self, root: &Path) {
        let manifests = [
            "pyproject.toml",
            "setup.cfg",
            "setup.py",
            "tox.ini",
            "requirements.txt",
            "requirements-dev.txt",
        ];
        let manifest_text = manifests.map(|name| read_text(root, name)).join("\n");
        let words: Vec<_> = manifest_text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'))
            .flat_map(|line| line.split(|character: char| !character.is_alphanumeric()))
            .collect();
        let uses_tool = |tool: &str, config_files: &[&str]| {
            words.contains(&tool) || config_files.iter().any(|name| root.join(name).is_file())
        };
        // The sandbox has no network, and uv's own cache is read-only there.
        let prefix = if root.join("uv.lock").is_file() {
            "uv run --no-sync --no-cache "
        } else if root.join("poetry.lock").is_file() {
            "poetry run "
        } else {
            ""
        };
        let uses_ruff = uses_tool("ruff", &["ruff.toml", ".ruff.toml"]);
        if uses_tool(
            "pytest",
            &["pytest.ini", "conftest.py", "tests/conftest.py"],
        ) {
            self.add_check("pytest", &format!("{prefix}pytest"));
        }
        if uses_ruff {
            self.add_check("ruff", &format!("{prefix}ruff check"));
        }
        if uses_tool("mypy", &["mypy.ini", ".mypy.ini"]) {
            self.add_check("mypy", &format!("{prefix}mypy ."));
        }
        if uses_tool("black", &[]) {
            self.add_fix("black", &format!("{prefix}black ."));
        } else if uses_ruff {
            self.add_fix("ruff-format", &format!("{prefix}ruff format"));
        }
    }
}

fn detect_package_manager(root: &Path, package: &Value) -> &'static str {
    let declared = package["packageManager"].as_str().unwrap_or_default();
    let lock_files = [
        ("pnpm", "pnpm-lock.yaml"),
        ("yarn", "yarn.lock"),
        ("bun", "bun.lock"),
        ("bun", "bun.lockb"),
    ];
    lock_files
        .into_iter()
        .find(|(manager, file)| declared.starts_with(manager) || root.join(file).is_file())
        .map_or("npm", |(manager, _)| manager)
}

/// A file that cannot be read suggests nothing.
fn read_text(root: &Path, name: &str) -> String {
    text::read_file(&root.join(name)).unwrap_or_default()
}
