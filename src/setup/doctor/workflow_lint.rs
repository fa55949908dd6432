//! Finds workflows that call a provider directly, and so bypass the router's rules.

use std::path::Path;

use super::diagnostic::Diagnostic;
use crate::{Error, Result, text};

const HINT: &str = "call `workflow('twogate:code-verify', {prompt, schema})` there instead";

/// The workflows that may dispatch one of [`RESTRICTED_AGENTS`].
const ROUTER_WORKFLOWS: [&str; 2] = ["code-verify", "validate"];
const RESTRICTED_AGENTS: [&str; 4] = [
    "code-verifier",
    "codex-code-verifier",
    "twogate:bridge",
    "twogate:validate-bridge",
];
const COMMENT_PREFIXES: [&str; 3] = ["//", "/*", "* "];

/// The number of tokens after a program's name that are examined as its arguments.
const MAX_ARGUMENT_TOKENS: usize = 8;
/// The number of tokens before an agent's name that are searched for a dispatch.
const MAX_LOOKBEHIND_TOKENS: usize = 4;

#[derive(Debug, PartialEq)]
struct Violation {
    line_number: usize,
    message: String,
}

struct Token<'a> {
    line_number: usize,
    text: &'a str,
}

/// Lints the workflows of the project at `root`.
pub(super) fn lint_workflows(root: &Path) -> Result<Diagnostic> {
    let messages = lint_directory(root, Path::new(".claude/workflows"))?;
    if messages.is_empty() {
        return Ok(Diagnostic::ok("none bypasses the router"));
    }
    Ok(Diagnostic::failed(messages.join("\n")).with_hint(HINT))
}

/// Returns one `FILE:LINE: MESSAGE` for each violation. Subdirectories are skipped: they contain
/// tests and helpers, which Claude Code does not load.
fn lint_directory(root: &Path, directory: &Path) -> Result<Vec<String>> {
    let absolute_directory = root.join(directory);
    if !absolute_directory.is_dir() {
        return Ok(Vec::new());
    }
    let mut files: Vec<_> = std::fs::read_dir(&absolute_directory)
        .and_then(|entries| {
            entries
                .map(|entry| Ok(directory.join(entry?.file_name())))
                .collect()
        })
        .map_err(Error::io("list", &absolute_directory))?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "js"));
    files.sort();
    let mut messages = Vec::new();
    for file in files {
        let stem = file.file_stem().unwrap_or_default();
        let is_router = ROUTER_WORKFLOWS.iter().any(|name| stem == *name);
        let source = text::read_file(&root.join(&file))?;
        for Violation {
            line_number,
            message,
        } in find_violations(&source, is_router)
        {
            messages.push(format!("{}:{line_number}: {message}", file.display()));
        }
    }
    Ok(messages)
}

fn find_violations(source: &str, is_router: bool) -> Vec<Violation> {
    let tokens = tokenize(source);
    let mut violations = Vec::new();
    for (index, &Token { line_number, text }) in tokens.iter().enumerate() {
        if is_provider_command(text, &tokens[index + 1..]) {
            let message = format!("copies {text}'s command line");
            violations.push(Violation {
                line_number,
                message,
            });
        }
        if !is_router && RESTRICTED_AGENTS.contains(&text) && is_dispatch(&tokens[..index]) {
            let message = format!("dispatches `{text}` itself");
            violations.push(Violation {
                line_number,
                message,
            });
        }
    }
    violations
}

/// Splits the lines of `source` that are not comments into identifiers, flags and agent names.
fn tokenize(source: &str) -> Vec<Token<'_>> {
    let is_separator =
        |character: char| !character.is_alphanumeric() && !"-_:$".contains(character);
    let mut tokens = Vec::new();
    for (line, line_number) in source.lines().zip(1..) {
        if COMMENT_PREFIXES
            .iter()
            .any(|prefix| line.trim_start().starts_with(prefix))
        {
            continue;
        }
        tokens.extend(
            line.split(is_separator)
                .map(|text| text.trim_matches(':'))
                .filter(|text| !text.is_empty())
                .map(|text| Token { line_number, text }),
        );
    }
    tokens
}

/// Whether `program` and the `following` tokens form a command line that runs a provider.
fn is_provider_command(program: &str, following: &[Token]) -> bool {
    let args: Vec<_> = following
        .iter()
        .take(MAX_ARGUMENT_TOKENS)
        .map(|token| token.text)
        .collect();
    let starts_with_flag = args.first().is_some_and(|arg| arg.starts_with('-'));
    match (program, args.as_slice()) {
        ("codex", ["exec", ..]) => true,
        ("codex", ["review", flag, ..]) => flag.starts_with('-'),
        ("codex", _) => starts_with_flag && args.contains(&"exec"),
        ("claude", _) => {
            starts_with_flag && args.iter().any(|arg| matches!(*arg, "-p" | "--print"))
        }
        _ => false,
    }
}

/// Whether the agent name after the `preceding` tokens is the value of `agentType`, or initializes
/// a variable that may become that value.
fn is_dispatch(preceding: &[Token]) -> bool {
    preceding
        .iter()
        .rev()
        .take(MAX_LOOKBEHIND_TOKENS)
        .take_while(|token| token.text != "label")
        .enumerate()
        .any(|(distance, token)| {
            token.text == "agentType"
                || (distance == 1 && matches!(token.text, "const" | "let" | "var"))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plugin_workflows_have_no_violations() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        assert!(root.join("plugin/workflows/deep-review.js").is_file());
        let messages = lint_directory(root, Path::new("plugin/workflows")).unwrap();
        assert_eq!(messages, Vec::<String>::new());
    }

    #[test]
    fn restricted_agent_dispatch_is_reported_outside_router_workflows() {
        for source in [
            "agent(p, { agentType: 'code-verifier' })",
            "agent(p, {\"agentType\":\n  \"twogate:bridge\"})",
            "agent(p, {agentType:`codex-code-verifier`})",
            "agent(p, { agentType: deep ? 'code-verifier' : 'builder' })",
            "const ROLE = 'code-verifier'\nagent(p, { agentType: ROLE })",
        ] {
            assert_eq!(find_violations(source, false).len(), 1, "{source}");
            assert_eq!(find_violations(source, true), [], "{source}");
        }
    }

    #[test]
    fn provider_command_line_is_reported_in_any_workflow() {
        for source in [
            "`codex exec -s read-only`",
            "['codex', '-C', root, 'exec']",
            "'codex review --base main'",
            "'claude --model opus -p'",
        ] {
            assert_eq!(find_violations(source, true).len(), 1, "{source}");
        }
    }

    #[test]
    fn labels_comments_and_prose_are_not_reported() {
        let source = "// agentType: 'code-verifier' and codex exec\n\
                      agent(p, { agentType: 'builder', label: 'code-verifier' })\n\
                      log('the codex review failed; ask claude about the code-verifier role')";
        assert_eq!(find_violations(source, false), []);
    }
}
