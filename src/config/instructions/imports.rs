//! Finds the `@path` imports of an instruction file.

use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};

use crate::secret::has_secret_name;

/// Lists the paths, from the repository's root, that the file at `path` imports outside code spans
/// and code blocks. A mention such as `@user` is listed too, and is found not to exist.
pub(super) fn list_imports(path: &str, text: &str) -> Vec<String> {
    let mut imports = Vec::new();
    let mut is_in_code_block = false;
    for event in TextMergeStream::new(Parser::new(text)) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => is_in_code_block = true,
            Event::End(TagEnd::CodeBlock) => is_in_code_block = false,
            Event::Text(text) if !is_in_code_block => {
                let text = text.replace("\\ ", "\0");
                let targets = text.split_whitespace().filter_map(parse_import);
                imports.extend(targets.filter_map(|target| resolve_path(path, &target)));
            }
            _ => {}
        }
    }
    let is_secret =
        |path: &str| has_secret_name(path.rsplit('/').next().unwrap_or(path).as_bytes());
    imports.retain(|path| !is_secret(path) && !path.contains(char::is_control));
    imports
}

/// Parses `word`, in which a NUL stands for an escaped space.
fn parse_import(word: &str) -> Option<String> {
    let target = word.trim_start_matches('(').strip_prefix('@')?;
    let target = target.split('#').next()?;
    let target = target.trim_end_matches(['.', ',', ';', ':', ')', '!', '?']);
    (!target.is_empty()).then(|| target.replace('\0', " "))
}

/// Resolves `target` against the directory of `file_path`. `None` if it is outside the repository.
pub(super) fn resolve_path(file_path: &str, target: &str) -> Option<String> {
    if target.starts_with(['/', '~']) {
        return None;
    }
    let mut components: Vec<_> = file_path.split('/').collect();
    components.pop();
    for component in target.split('/') {
        match component {
            "" | "." => {}
            ".." => {
                components.pop()?;
            }
            _ => components.push(component),
        }
    }
    Some(components.join("/"))
}
