//! Interprets one stage of a pipeline: its redirections, prefix assignments and function call.

use tree_sitter::Node;

use super::action::{ActionHandler, Word};
use super::commands::CommandContext;
use super::interpreter::Interpreter;
use super::state::{InputState, OutputStates, ShellState};
use super::syntax::{Stage, list_children, list_field};

/// The parts of a command that remain after its redirections are evaluated.
#[derive(Default)]
struct CommandParts<'tree> {
    assignments: Vec<Node<'tree>>,
    words: Vec<Node<'tree>>,
    stdin: Word,
    redirects_stdout: bool,
}

impl<H: ActionHandler> Interpreter<'_, H> {
    pub fn eval_stage(
        &mut self,
        stage: &Stage,
        source: &str,
        pipeline_text: &str,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let text = &source[stage.start_byte..stage.end_byte];
        let simple_command = stage.body.filter(|body| body.kind() == "command");
        let children = simple_command.map_or_default(list_children);
        let mut parts = CommandParts::default();
        for &node in children.iter().chain(&stage.redirects) {
            match node.kind() {
                "variable_assignment" => parts.assignments.push(node),
                "subshell" => state = self.eval_statement(node, source, state).into_joined(),
                "file_redirect" | "herestring_redirect" => {
                    state = self.eval_redirect(node, source, text, &mut parts, state);
                }
                _ => parts.words.push(node),
            }
        }
        if simple_command.is_none()
            && let Some(body) = stage.body
        {
            return self.eval_statement(body, source, state).with_stdout(None);
        }

        let words = self.expand_words(&parts.words, source, &mut state);
        let outer_shell = state.shell.clone();
        let mut assigned_names = Vec::new();
        for node in parts.assignments {
            assigned_names.push(self.eval_assignment(node, source, &mut state));
        }
        let exported_names = &mut state.shell.exported_names;
        exported_names.extend(assigned_names.iter().cloned());
        let function = words
            .first()
            .and_then(|name| state.shell.functions.get(name.as_ref()?))
            .cloned();
        let context = CommandContext {
            text,
            pipeline_text,
            stdin: parts.stdin,
        };
        let mut branches = match function {
            Some(Some(body)) => self.call_function(&body, &words[1..], state),
            Some(None) => self.emit_unanalyzable(source, state),
            None => self.eval_command(&words, &context, state),
        };
        // An assignment before a command applies only to that command.
        if !words.is_empty() {
            for name in &assigned_names {
                restore_variable(&mut branches.success.shell, &outer_shell, name);
                restore_variable(&mut branches.failure.shell, &outer_shell, name);
            }
        }
        if parts.redirects_stdout {
            branches.stdout = None;
        }
        branches
    }

    fn eval_redirect<'tree>(
        &mut self,
        node: Node<'tree>,
        source: &str,
        command_text: &str,
        parts: &mut CommandParts<'tree>,
        mut state: InputState<H>,
    ) -> InputState<H> {
        let children = list_children(node);
        let operator = children
            .iter()
            .find(|child| !child.is_named())
            .map_or("", |child| child.kind());
        let mut destinations = if operator == "<<<" {
            children[children.len() - 1..].to_vec()
        } else {
            list_field(node, "destination")
        };
        // The grammar parses the arguments after a redirection as further destinations. An operator
        // that closes a descriptor has no destination of its own.
        if operator.ends_with('-') || destinations.is_empty() {
            parts.words.extend(destinations);
            return state;
        }
        let target = self.expand_value(destinations.remove(0), source, &mut state);
        parts.words.extend(destinations);
        let is_stderr = &source[children[0].byte_range()] == "2";
        parts.redirects_stdout |= operator.contains('>') && !is_stderr;
        let is_descriptor = target
            .as_ref()
            .is_some_and(|target| target.parse::<u8>().is_ok());
        match operator {
            "<<<" | "<&" => parts.stdin = target,
            "<" => {}
            ">&" if is_descriptor => {}
            _ => return self.emit_write(target.as_deref(), command_text, state),
        }
        state
    }

    fn call_function(
        &mut self,
        body: &str,
        args: &[Word],
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let outer_args = state.shell.args.replace(args.to_vec());
        let mut branches = self.eval_script(body, state);
        branches.success.shell.args.clone_from(&outer_args);
        branches.failure.shell.args = outer_args;
        branches
    }
}

fn restore_variable(shell: &mut ShellState, outer_shell: &ShellState, name: &str) {
    shell.variables.remove(name);
    if let Some(value) = outer_shell.variables.get(name) {
        shell.set_variable(name, value.clone());
    }
    if !outer_shell.exported_names.contains(name) {
        shell.exported_names.remove(name);
    }
}
