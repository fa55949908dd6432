//! Interprets control flow: lists, pipelines, subshells, conditionals, loops and definitions.

use std::collections::BTreeMap;

use tree_sitter::Node;

use super::action::{Action, ActionHandler, Outcome, Word};
use super::state::{
    AbstractState, BranchStates, InputState, OutputStates, ShellState, extend_unique,
};
use super::syntax::{self, Stage, list_children, list_field};

/// Deeper nesting is unanalyzable. This bounds the stack.
pub const MAX_DEPTH: usize = 40;

/// Later statements are unanalyzable. Loops and functions multiply the number of statements.
const MAX_STATEMENT_COUNT: usize = 10_000;

pub struct Interpreter<'a, H: ActionHandler> {
    pub handler: &'a mut H,
    pub depth: usize,
    pub remaining_statements: usize,
    /// The handler states in which the current shell has run `exit`.
    pub exited_states: Vec<H::State>,
}

/// Interprets `script` as a new shell would run it. `env` contains `PWD`, and `args` are the
/// positional parameters.
pub fn interpret_script<H: ActionHandler>(
    handler: &mut H,
    script: &str,
    env: BTreeMap<String, Word>,
    args: Vec<Word>,
    handler_state: H::State,
) -> Outcome<H::State> {
    let state = AbstractState {
        shell: ShellState {
            exported_names: env.keys().cloned().collect(),
            variables: env,
            functions: BTreeMap::new(),
            args: Some(args),
        },
        handler_states: vec![handler_state],
    };
    let mut interpreter = Interpreter {
        handler,
        depth: 0,
        remaining_statements: MAX_STATEMENT_COUNT,
        exited_states: Vec::new(),
    };
    let branches = interpreter.eval_in_subshell(state, |interpreter, state| {
        interpreter.eval_script(script, state)
    });
    Outcome {
        success_states: branches.success.handler_states,
        failure_states: branches.failure.handler_states,
        stdout: None,
    }
}

impl<H: ActionHandler> Interpreter<'_, H> {
    /// Passes `action` to the handler once for each handler state.
    pub fn emit_action(
        &mut self,
        action: &Action,
        text: &str,
        state: InputState<H>,
    ) -> OutputStates<H> {
        let mut success_states = Vec::new();
        let mut failure_states = Vec::new();
        let mut distinct_outputs = Vec::new();
        for handler_state in &state.handler_states {
            let outcome = self.handler.handle_action(handler_state, action, text);
            extend_unique(&mut success_states, outcome.success_states);
            extend_unique(&mut failure_states, outcome.failure_states);
            extend_unique(&mut distinct_outputs, [outcome.stdout]);
        }
        let stdout = match distinct_outputs.as_mut_slice() {
            [stdout] => stdout.take(),
            _ => None,
        };
        BranchStates {
            success: AbstractState {
                shell: state.shell.clone(),
                handler_states: success_states,
            },
            failure: AbstractState {
                shell: state.shell,
                handler_states: failure_states,
            },
            stdout,
        }
    }

    /// Reports `text` as unanalyzable. It may assign any variable, so all become unknown.
    pub fn emit_unanalyzable(&mut self, text: &str, mut state: InputState<H>) -> OutputStates<H> {
        for value in state.shell.variables.values_mut() {
            *value = None;
        }
        self.emit_action(&Action::Unanalyzable, text, state)
    }

    /// Evaluates `body` so that its variables and its `exit` do not affect the current shell.
    pub fn eval_in_subshell(
        &mut self,
        state: InputState<H>,
        body: impl FnOnce(&mut Self, InputState<H>) -> OutputStates<H>,
    ) -> OutputStates<H> {
        let outer_shell = state.shell.clone();
        let outer_exited_states = std::mem::take(&mut self.exited_states);
        let mut branches = body(self, state);
        let exited_states = std::mem::replace(&mut self.exited_states, outer_exited_states);
        for branch in [&mut branches.success, &mut branches.failure] {
            extend_unique(&mut branch.handler_states, exited_states.iter().cloned());
            branch.shell = outer_shell.clone();
        }
        branches
    }

    pub fn eval_script(&mut self, script: &str, state: InputState<H>) -> OutputStates<H> {
        match syntax::parse_script(script) {
            Some((tree, source)) => self.eval_statement(tree.root_node(), &source, state),
            None => self.emit_unanalyzable(script, state),
        }
    }

    pub fn eval_sequence(
        &mut self,
        nodes: &[Node],
        source: &str,
        state: InputState<H>,
    ) -> OutputStates<H> {
        let mut branches = BranchStates::success(state);
        for (index, &node) in nodes.iter().enumerate() {
            if !node.is_named() {
                continue;
            }
            let state = branches.into_joined();
            let is_background = nodes.get(index + 1).is_some_and(|next| next.kind() == "&");
            branches = if is_background {
                let job = self.eval_in_subshell(state, |interpreter, state| {
                    interpreter.eval_statement(node, source, state)
                });
                BranchStates::success(job.into_joined())
            } else {
                self.eval_statement(node, source, state)
            };
            // An earlier statement may also have printed.
            if index > 0 {
                branches.stdout = None;
            }
        }
        branches
    }

    pub fn eval_statement(
        &mut self,
        node: Node,
        source: &str,
        state: InputState<H>,
    ) -> OutputStates<H> {
        if state.is_unreachable() {
            return BranchStates::success(state);
        }
        if self.depth > MAX_DEPTH || self.remaining_statements == 0 {
            return self.emit_unanalyzable(&source[node.byte_range()], state);
        }
        self.remaining_statements -= 1;
        self.depth += 1;
        let branches = self.dispatch_statement(node, source, state);
        self.depth -= 1;
        branches
    }

    fn dispatch_statement(
        &mut self,
        node: Node,
        source: &str,
        state: InputState<H>,
    ) -> OutputStates<H> {
        let children = list_children(node);
        match node.kind() {
            "list" | "pipeline" | "redirected_statement" | "negated_command" | "command" => {
                self.eval_list(node, source, state)
            }
            "compound_statement" if children[0].kind() == "((" => {
                self.eval_substitutions(node, source, state)
            }
            "program"
            | "compound_statement"
            | "do_group"
            | "else_clause"
            | "variable_assignments" => self.eval_sequence(&children, source, state),
            "subshell" => self.eval_in_subshell(state, |interpreter, state| {
                interpreter.eval_sequence(&children, source, state)
            }),
            "if_statement" => self.eval_if(&children, source, state),
            "for_statement" | "while_statement" | "c_style_for_statement" => {
                self.eval_loop(node, source, state)
            }
            "case_statement" => self.eval_case(&children, source, state),
            "function_definition" => BranchStates::success(define_function(node, source, state)),
            "variable_assignment" | "declaration_command" | "unset_command" => {
                self.eval_declaration(node, source, state)
            }
            _ => self.eval_substitutions(node, source, state),
        }
    }

    /// Evaluates pipelines that are joined by `&&` and `||`.
    fn eval_list(&mut self, node: Node, source: &str, state: InputState<H>) -> OutputStates<H> {
        let mut branches = BranchStates::success(state);
        let pipelines = syntax::flatten_list(node);
        for pipeline in &pipelines {
            let (state, skipped) = if pipeline.runs_on_failure {
                (branches.failure, BranchStates::success(branches.success))
            } else {
                (branches.success, BranchStates::failure(branches.failure))
            };
            let mut executed = self.eval_pipeline(&pipeline.stages, source, state);
            if pipeline.is_negated {
                std::mem::swap(&mut executed.success, &mut executed.failure);
            }
            let stdout = executed.stdout.take();
            branches = executed.join(skipped);
            if pipelines.len() == 1 {
                branches.stdout = stdout;
            }
        }
        branches
    }

    fn eval_pipeline(
        &mut self,
        stages: &[Stage],
        source: &str,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let pipeline_text = &source[stages[0].start_byte..stages[stages.len() - 1].end_byte];
        if let [stage] = stages {
            return self.eval_stage(stage, source, pipeline_text, state);
        }
        for stage in stages {
            let branches = self.eval_in_subshell(state, |interpreter, state| {
                interpreter.eval_stage(stage, source, pipeline_text, state)
            });
            state = branches.into_joined();
        }
        BranchStates::either(state)
    }

    /// `children` is the `if` clause, followed by one node for each `elif` and `else` clause.
    fn eval_if(
        &mut self,
        children: &[Node],
        source: &str,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let if_clause_length = children
            .iter()
            .position(|child| child.kind().ends_with("_clause"))
            .unwrap_or(children.len());
        let (if_clause, other_clauses) = children.split_at(if_clause_length);
        let clauses = std::iter::once(if_clause.to_vec())
            .chain(other_clauses.iter().copied().map(list_children))
            .filter(|clause| !clause.is_empty());
        let mut branches = BranchStates::success(AbstractState::unreachable());
        for clause in clauses {
            let then_index = clause.iter().position(|node| node.kind() == "then");
            let (condition, body) = clause.split_at(then_index.unwrap_or(0));
            let condition_branches = self.eval_sequence(condition, source, state);
            branches = branches.join(self.eval_sequence(body, source, condition_branches.success));
            state = condition_branches.failure;
        }
        branches.join(BranchStates::success(state))
    }

    fn eval_case(
        &mut self,
        children: &[Node],
        source: &str,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        for &child in children.iter().filter(|child| child.kind() != "case_item") {
            state = self.eval_substitutions(child, source, state).into_joined();
        }
        // Each item may or may not run, which also covers fall-through.
        for &item in children.iter().filter(|child| child.kind() == "case_item") {
            let executed = self.eval_sequence(&list_children(item), source, state.clone());
            state = state.join(executed.into_joined());
        }
        BranchStates::either(state)
    }

    fn eval_loop(&mut self, node: Node, source: &str, mut state: InputState<H>) -> OutputStates<H> {
        let variable = get_field_text(node, "variable", source);
        let mut values = self.expand_words(&list_field(node, "value"), source, &mut state);
        let mut body = list_children(node);
        let has_known_values =
            body[0].kind() == "for" && !values.is_empty() && !values.contains(&None);
        if !has_known_values {
            // Two iterations, so that the second sees the effects of the first.
            values = vec![None, None];
        }
        if variable.is_some() {
            body.retain(|child| child.kind() == "do_group");
        }
        for value in values {
            let skipped = if has_known_values {
                AbstractState::unreachable()
            } else {
                state.clone()
            };
            if let Some(variable) = variable {
                state.shell.set_variable(variable, value);
            }
            let executed = self.eval_sequence(&body, source, state);
            state = executed.into_joined().join(skipped);
        }
        BranchStates::either(state)
    }
}

fn define_function<S>(node: Node, source: &str, mut state: AbstractState<S>) -> AbstractState<S> {
    let name = get_field_text(node, "name", source).unwrap_or_default();
    let redirect = get_field_text(node, "redirect", source).unwrap_or_default();
    let body = get_field_text(node, "body", source).map(|body| format!("{body} {redirect}"));
    state.shell.functions.insert(name.to_owned(), body);
    state
}

fn get_field_text<'a>(node: Node, field_name: &str, source: &'a str) -> Option<&'a str> {
    Some(&source[list_field(node, field_name).first()?.byte_range()])
}
