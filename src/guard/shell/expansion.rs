//! Word expansion (quotes, variables and substitutions) and variable assignment.

use tree_sitter::Node;

use super::action::{ActionHandler, Word};
use super::interpreter::Interpreter;
use super::state::{BranchStates, InputState, OutputStates, ShellState};
use super::syntax::{list_children, list_field, walk_descendants};

/// A longer value is unknown, so that repeated doubling of a variable cannot exhaust memory.
const MAX_VALUE_BYTES: usize = 1 << 20;

const GLOB_CHARACTERS: [char; 3] = ['*', '?', '['];

impl<H: ActionHandler> Interpreter<'_, H> {
    /// Returns the arguments that `nodes` expand to. Substitutions in them update `state`.
    pub fn expand_words(
        &mut self,
        nodes: &[Node],
        source: &str,
        state: &mut InputState<H>,
    ) -> Vec<Word> {
        // The grammar parses a line continuation as a separator, even inside a word.
        let is_same_word = |left: &Node, right: &Node| {
            matches!(&source[left.end_byte()..right.start_byte()], "" | "\\\n")
        };
        let mut words = Vec::new();
        for group in nodes.chunk_by(is_same_word) {
            let text = &source[group[0].start_byte()..group[group.len() - 1].end_byte()];
            if matches!(text, "\"$@\"" | "$@")
                && let Some(args) = &state.shell.args
            {
                words.extend(args.iter().cloned());
                continue;
            }
            let parts = flatten_word(group);
            let value = self.expand_parts(&parts, source, state);
            let unquoted_parts = parts
                .iter()
                .filter(|part| !part.kind().ends_with("string"))
                .map(|part| &source[part.byte_range()]);
            append_fields(&mut words, value, text, unquoted_parts);
        }
        words
    }

    /// Expands `node` without field splitting or pathname expansion.
    pub fn expand_value(&mut self, node: Node, source: &str, state: &mut InputState<H>) -> Word {
        self.expand_parts(&flatten_word(&[node]), source, state)
    }

    fn expand_parts(&mut self, parts: &[Node], source: &str, state: &mut InputState<H>) -> Word {
        let mut values: Vec<_> = parts
            .iter()
            .map(|part| self.expand_part(*part, source, state))
            .collect();
        if let Some(suffix) = source[parts[0].byte_range()].strip_prefix('~') {
            values[0] = expand_tilde(&state.shell, suffix);
        }
        let value: Word = values.into_iter().collect();
        value.filter(|value| value.len() <= MAX_VALUE_BYTES)
    }

    fn expand_part(&mut self, node: Node, source: &str, state: &mut InputState<H>) -> Word {
        let text = &source[node.byte_range()];
        match node.kind() {
            "word" | "number" | "variable_name" | "==" | "=~" if node.child_count() == 0 => {
                Some(remove_escapes(text, |_| true))
            }
            "word" => Some(text.to_owned()),
            "raw_string" => Some(text[1..text.len() - 1].to_owned()),
            "ansi_c_string" if !text.contains('\\') => Some(text[2..text.len() - 1].to_owned()),
            "string" => self.expand_double_quoted(node, source, state),
            "command_substitution" | "process_substitution" => {
                self.expand_substitution(node, source, state)
            }
            _ => {
                *state = self
                    .eval_substitutions(node, source, state.clone())
                    .into_joined();
                expand_parameter(&state.shell, text)
            }
        }
    }

    fn expand_double_quoted(
        &mut self,
        node: Node,
        source: &str,
        state: &mut InputState<H>,
    ) -> Word {
        let unescape = |text| remove_escapes(text, |character| "$`\"\\".contains(character));
        let mut values = Vec::new();
        let mut literal_start = node.start_byte() + 1;
        for child in list_children(node) {
            if !child.is_named() || child.kind() == "string_content" {
                continue;
            }
            // The grammar includes the whitespace before an expansion in its node.
            let literal_end = child.end_byte() - source[child.byte_range()].trim_start().len();
            values.push(Some(unescape(&source[literal_start..literal_end])));
            values.push(self.expand_part(child, source, state));
            literal_start = child.end_byte();
        }
        values.push(Some(unescape(&source[literal_start..node.end_byte() - 1])));
        values.into_iter().collect()
    }

    fn expand_substitution(&mut self, node: Node, source: &str, state: &mut InputState<H>) -> Word {
        let text = source[node.byte_range()].trim_start();
        let mut branches = self.eval_in_subshell(state.clone(), |interpreter, state| {
            let Some(backquoted) = text.strip_prefix('`') else {
                return interpreter.eval_sequence(&list_children(node)[1..], source, state);
            };
            // The shell removes one level of escapes from backquoted text before it parses it.
            let escaped_script = &backquoted[..backquoted.len() - 1];
            let script = remove_escapes(escaped_script, |character| "$`\\".contains(character));
            interpreter.eval_script(&script, state)
        });
        let stdout = branches.stdout.take();
        *state = branches.into_joined();
        match node.kind() {
            "command_substitution" => stdout,
            _ => None,
        }
    }

    /// Evaluates a test, arithmetic or similar `node`, in which only substitutions have effects.
    pub fn eval_substitutions(
        &mut self,
        node: Node,
        source: &str,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let is_substitution = |node: Node| node.kind().ends_with("_substitution");
        for descendant in walk_descendants(node, |node| !is_substitution(node)) {
            let text = &source[descendant.byte_range()];
            if is_substitution(descendant) {
                self.expand_substitution(descendant, source, &mut state);
            } else if matches!(descendant.kind(), "word" | "regex" | "extglob_pattern")
                && (text.contains("$(") || text.contains('`'))
            {
                let branches = self.emit_unanalyzable(&source[node.byte_range()], state);
                state = branches.into_joined();
            }
        }
        BranchStates::either(state)
    }

    /// Evaluates an assignment, or a builtin such as `export`, `local` or `unset`.
    pub fn eval_declaration(
        &mut self,
        node: Node,
        source: &str,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let parts = if node.kind() == "variable_assignment" {
            vec![node]
        } else {
            list_children(node)
        };
        let is_export = parts
            .iter()
            .any(|part| matches!(&source[part.byte_range()], "export" | "-x"));
        for part in parts.into_iter().filter(Node::is_named) {
            let operand = if part.kind() == "variable_assignment" {
                self.eval_assignment(part, source, &mut state)
            } else {
                self.expand_value(part, source, &mut state)
                    .unwrap_or_default()
            };
            let shell = &mut state.shell;
            if node.kind() == "unset_command" {
                shell.variables.remove(&operand);
                shell.functions.remove(&operand);
            } else if is_export && let Some((name, value)) = operand.split_once('=') {
                shell.set_variable(name, Some(value.to_owned()));
                shell.exported_names.insert(name.to_owned());
            } else if is_export {
                shell.exported_names.insert(operand);
            }
        }
        // The exit status of an assignment is that of its last substitution.
        if source[node.byte_range()].contains(['(', '`']) {
            BranchStates::either(state)
        } else {
            BranchStates::success(state)
        }
    }

    /// Returns the name of the assigned variable.
    pub fn eval_assignment(
        &mut self,
        node: Node,
        source: &str,
        state: &mut InputState<H>,
    ) -> String {
        let (name, _) = source[node.byte_range()]
            .split_once(['=', '+', '['])
            .unwrap_or_default();
        let value = match list_field(node, "value").first() {
            Some(value) if source[node.start_byte() + name.len()..].starts_with('=') => {
                self.expand_value(*value, source, state)
            }
            // An append, or an assignment to an array element.
            Some(_) => {
                *state = self
                    .eval_substitutions(node, source, state.clone())
                    .into_joined();
                None
            }
            None => Some(String::new()),
        };
        // An assignment to `PWD` does not change the working directory.
        if name != "PWD" {
            state.shell.set_variable(name, value);
        }
        name.to_owned()
    }
}

/// Applies field splitting to `value`, the expansion of the word `text`, and appends the result to
/// `words`. A word that is subject to pathname or brace expansion is unknown.
fn append_fields<'a>(
    words: &mut Vec<Word>,
    value: Word,
    text: &str,
    unquoted_parts: impl Iterator<Item = &'a str>,
) {
    let mut is_split = false;
    let mut has_pattern = false;
    for part in unquoted_parts {
        is_split |= part.starts_with(['$', '`']);
        has_pattern |= part.contains(GLOB_CHARACTERS) && !part.starts_with('$');
        has_pattern |= part == "{" && text.contains(',');
    }
    let Some(value) = value else {
        words.push(None);
        return;
    };
    if has_pattern || (is_split && value.contains(GLOB_CHARACTERS)) {
        words.push(None);
    } else if is_split && !text.contains(['"', '\'']) {
        let fields = value.split_ascii_whitespace();
        words.extend(fields.map(|field| Some(field.to_owned())));
    } else if is_split && value.contains(char::is_whitespace) {
        // In a partly quoted word, it is not known which whitespace splits.
        words.push(None);
    } else {
        words.push(Some(value));
    }
}

/// Expands `~SUFFIX`. The home directory of another user is unknown.
fn expand_tilde(shell: &ShellState, suffix: &str) -> Word {
    if !suffix.is_empty() && !suffix.starts_with('/') {
        return None;
    }
    Some(shell.get_variable("HOME")? + &remove_escapes(suffix, |_| true))
}

/// Expands `$NAME` or `${NAME}`. Any other `text` is unknown.
fn expand_parameter(shell: &ShellState, text: &str) -> Word {
    let name = text.trim_start().strip_prefix('$').unwrap_or_default();
    let name = name
        .strip_prefix('{')
        .and_then(|name| name.strip_suffix('}'))
        .unwrap_or(name);
    let Ok(position) = name.parse::<usize>() else {
        return shell.get_variable(name);
    };
    match shell.args.as_ref()?.get(position.checked_sub(1)?) {
        Some(arg) => arg.clone(),
        None => Some(String::new()),
    }
}

/// Returns the parts that are concatenated to form one word.
fn flatten_word<'tree>(nodes: &[Node<'tree>]) -> Vec<Node<'tree>> {
    let is_container = |node: Node| matches!(node.kind(), "concatenation" | "command_name");
    nodes
        .iter()
        .flat_map(|node| walk_descendants(*node, is_container))
        .filter(|node| !is_container(*node))
        .collect()
}

/// Removes line continuations, and the backslash before each character that `is_escapable`.
fn remove_escapes(text: &str, is_escapable: impl Fn(char) -> bool) -> String {
    let mut unescaped = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        if character != '\\' {
            unescaped.push(character);
            continue;
        }
        match characters.next_if(|&next| next == '\n' || is_escapable(next)) {
            Some('\n') => {}
            Some(escaped) => unescaped.push(escaped),
            None => unescaped.push('\\'),
        }
    }
    unescaped
}
