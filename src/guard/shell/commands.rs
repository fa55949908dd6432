//! Interprets a command by its name: builtins, nested shells, wrappers and other programs.

use std::path::{Component, Path, PathBuf};

use super::action::{Action, ActionHandler, GitCall, Word};
use super::interpreter::{Interpreter, MAX_DEPTH};
use super::programs::{is_read_only, is_release_command};
use super::state::{
    AbstractState, BranchStates, InputState, OutputStates, ShellState, extend_unique,
};

/// A placeholder for the parent of the paths that `mktemp` prints. No real directory has this path.
const MKTEMP_DIRECTORY: &str = "/dev/null/mktemp";

/// A pseudo-variable for the top of the directory stack, which is the only entry that is tracked.
/// It is not a valid variable name.
const DIRECTORY_STACK_TOP: &str = "directory stack top";

const SHELLS: &[&str] = &["bash", "dash", "ksh", "sh", "zsh"];

const WRAPPERS: &[Wrapper] = &[
    Wrapper::new("builtin", &[], 0),
    Wrapper::new("caffeinate", &["-t", "-w"], 0),
    Wrapper::new("command", &[], 0),
    Wrapper::new("env", &["-u", "--unset"], 0),
    Wrapper::new("exec", &["-a"], 0),
    Wrapper::new("nice", &["-n", "--adjustment"], 0),
    Wrapper::new("nohup", &[], 0),
    Wrapper::new("setsid", &[], 0),
    Wrapper::new("stdbuf", &["-i", "-o", "-e"], 0),
    Wrapper::new("sudo", &["-u", "-g"], 0),
    Wrapper::new("time", &["-f"], 0),
    Wrapper::new("timeout", &["-k", "-s", "--kill-after", "--signal"], 1),
];

/// A program that runs its remaining arguments as a command.
struct Wrapper {
    name: &'static str,
    options_with_value: &'static [&'static str],
    /// The number of operands before the command.
    operand_count: usize,
}

impl Wrapper {
    const fn new(
        name: &'static str,
        options_with_value: &'static [&'static str],
        operand_count: usize,
    ) -> Self {
        Self {
            name,
            options_with_value,
            operand_count,
        }
    }
}

pub struct CommandContext<'a> {
    pub text: &'a str,
    /// The whole pipeline, which includes any text that is piped to the command.
    pub pipeline_text: &'a str,
    /// The content of a here-document or here-string.
    pub stdin: Word,
}

impl<H: ActionHandler> Interpreter<'_, H> {
    /// A write to an unknown `target` may modify any file.
    pub fn emit_write(
        &mut self,
        target: Option<&str>,
        text: &str,
        state: InputState<H>,
    ) -> InputState<H> {
        let path = state.shell.resolve_path(target);
        let action = path.map_or(Action::Program, Action::Write);
        self.emit_action(&action, text, state).into_joined()
    }

    pub fn eval_command(
        &mut self,
        words: &[Word],
        context: &CommandContext,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let Some((program, args)) = words.split_first() else {
            return BranchStates::success(state);
        };
        if !matches!(program.as_deref(), Some("cd" | "pushd" | "popd")) {
            let directory = state.shell.get_variable("PWD").map(PathBuf::from);
            self.handler.observe_command(directory.as_deref(), args);
        }
        let Some(program) = program.as_deref() else {
            return self.emit_unanalyzable(context.text, state);
        };
        let first_arg = args.first().and_then(Option::as_deref);
        match get_basename(program) {
            "git" => {
                let call = build_git_call(&state.shell, args);
                self.emit_action(&Action::Git(call), context.text, state)
            }
            "twogate" => {
                let action = Action::Twogate {
                    directory: state.shell.get_variable("PWD").map(PathBuf::from),
                    args: args.to_vec(),
                };
                self.emit_action(&action, context.text, state)
            }
            builtin @ ("cd" | "pushd" | "popd") => self.change_directory(builtin, args, state),
            "pwd" => {
                let stdout = state.shell.get_variable("PWD");
                BranchStates::success(state).with_stdout(stdout)
            }
            "mktemp" if args.iter().all(|arg| arg.as_deref() == Some("-d")) => {
                // The statement counter makes each path unique.
                let path = format!("{MKTEMP_DIRECTORY}/{}", self.remaining_statements);
                BranchStates::success(state).with_stdout(Some(path))
            }
            "echo" | "true" | ":" => BranchStates::success(state),
            "printf" if first_arg != Some("-v") => BranchStates::success(state),
            "command" if matches!(first_arg, Some("-v" | "-V")) => BranchStates::either(state),
            "exit" => {
                extend_unique(&mut self.exited_states, state.handler_states);
                BranchStates::success(AbstractState::unreachable())
            }
            "shift" => {
                state.shell.args = None;
                BranchStates::either(state)
            }
            "read" | "mapfile" | "readarray" | "getopts" | "printf" => {
                for name in args.iter().flatten().filter(|name| *name != "PWD") {
                    state.shell.set_variable(name, None);
                }
                BranchStates::either(state)
            }
            "tee" | "rm" | "touch" => {
                for file in args.iter().filter(|arg| !is_option(arg.as_deref())) {
                    state = self.emit_write(file.as_deref(), context.text, state);
                }
                BranchStates::either(state)
            }
            "eval" => match args.iter().cloned().collect::<Option<Vec<_>>>() {
                Some(args) => self.eval_script(&args.join(" "), state),
                None => self.emit_unanalyzable(context.text, state),
            },
            "trap" | "alias" | "source" | "." | "watch" | "parallel" => {
                self.emit_action(&Action::Unanalyzable, context.text, state)
            }
            name if is_read_only(name, args) => BranchStates::either(state),
            name if is_release_command(name, args) => {
                self.emit_action(&Action::ReleaseProgram, context.text, state)
            }
            name if SHELLS.contains(&name) => self.eval_in_subshell(state, |interpreter, state| {
                interpreter.eval_nested_shell(args, context, state)
            }),
            name => match WRAPPERS.iter().find(|wrapper| wrapper.name == name) {
                Some(wrapper) => self.eval_wrapper(wrapper, args, context, state),
                None => self.emit_action(&classify_unknown_program(args), context.text, state),
            },
        }
    }

    fn change_directory(
        &mut self,
        builtin: &str,
        args: &[Word],
        state: InputState<H>,
    ) -> OutputStates<H> {
        let shell = &state.shell;
        let mut new_state = state.clone();
        let operand = if builtin == "popd" {
            let variables = &mut new_state.shell.variables;
            variables.remove(DIRECTORY_STACK_TOP).flatten()
        } else {
            match args.iter().find(|arg| !is_option(arg.as_deref())) {
                Some(Some(operand)) if operand == "-" => shell.get_variable("OLDPWD"),
                Some(operand) => operand.clone(),
                None if builtin == "cd" => shell.get_variable("HOME"),
                None => None,
            }
        };
        let target = shell
            .resolve_path(operand.as_deref())
            .map(|path| normalize_logical_path(&path));
        if target.is_none() {
            self.handler.enter_unknown_directory();
        }
        let is_certain = target.as_ref().is_some_and(|target| {
            target.parent() == Some(MKTEMP_DIRECTORY.as_ref())
                || self.handler.enter_directory(target)
        });
        let new_shell = &mut new_state.shell;
        new_shell.set_variable("OLDPWD", shell.get_variable("PWD"));
        if builtin == "pushd" {
            new_shell.set_variable(DIRECTORY_STACK_TOP, shell.get_variable("PWD"));
        }
        new_shell.set_working_directory(target.as_deref());
        if is_certain {
            BranchStates::success(new_state)
        } else {
            BranchStates::new(new_state, state)
        }
    }

    /// Evaluates `sh -c SCRIPT`, or a shell that reads a script from standard input.
    fn eval_nested_shell(
        &mut self,
        mut args: &[Word],
        context: &CommandContext,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let mut has_inline_script = false;
        while let [Some(option), rest @ ..] = args
            && option.starts_with(['-', '+'])
        {
            let is_short = !option.starts_with("--");
            has_inline_script |= is_short && option.contains('c');
            let takes_value = is_short && option.ends_with(['o', 'O']);
            args = rest.get(usize::from(takes_value)..).unwrap_or_default();
        }
        let shell = &mut state.shell;
        shell
            .variables
            .retain(|name, _| shell.exported_names.contains(name));
        shell.functions.clear();
        shell.args = Some(args.get(2..).unwrap_or_default().to_vec());
        match (args.first(), &context.stdin) {
            (Some(Some(script)), _) if has_inline_script => self.eval_script(script, state),
            (None, Some(script)) => self.eval_script(script, state),
            _ => self.emit_unanalyzable(context.pipeline_text, state),
        }
    }

    fn eval_wrapper(
        &mut self,
        wrapper: &Wrapper,
        args: &[Word],
        context: &CommandContext,
        mut state: InputState<H>,
    ) -> OutputStates<H> {
        let outer_shell = state.shell.clone();
        let Some(command) = apply_wrapper_args(wrapper, args, &mut state.shell) else {
            return self.emit_unanalyzable(context.text, state);
        };
        if self.depth > MAX_DEPTH {
            return self.emit_unanalyzable(context.text, state);
        }
        self.depth += 1;
        let mut branches = self.eval_command(command, context, state);
        self.depth -= 1;
        let runs_in_current_shell = matches!(wrapper.name, "builtin" | "command" | "time");
        if !runs_in_current_shell {
            branches.success.shell = outer_shell.clone();
            branches.failure.shell = outer_shell;
        }
        branches
    }
}

/// Applies the directory changes and assignments in `args` to `shell`, and returns the wrapped
/// command. Returns `None` for an option that cannot be analyzed.
fn apply_wrapper_args<'a>(
    wrapper: &Wrapper,
    mut args: &'a [Word],
    shell: &mut ShellState,
) -> Option<&'a [Word]> {
    let mut remaining_operands = wrapper.operand_count;
    while let [Some(arg), rest @ ..] = args {
        let is_chdir_option = matches!(
            (wrapper.name, arg.as_str()),
            ("env", "-C" | "--chdir") | ("sudo", "-D" | "--chdir")
        );
        let directory = if is_chdir_option {
            Some(rest.first()?.as_deref()?)
        } else {
            arg.strip_prefix("--chdir=")
        };
        if directory.is_some() {
            let directory = shell.resolve_path(directory);
            shell.set_working_directory(directory.as_deref());
        } else if arg.starts_with('-') {
            let mut unsupported_prefixes = ["-S", "-C", "--split"].iter();
            if wrapper.name == "env" && unsupported_prefixes.any(|prefix| arg.starts_with(prefix)) {
                return None;
            }
        } else if let Some((name, value)) = arg.split_once('=') {
            shell.set_variable(name, Some(value.to_owned()));
            shell.exported_names.insert(name.to_owned());
        } else if remaining_operands == 0 {
            break;
        } else {
            remaining_operands -= 1;
        }
        let takes_value = is_chdir_option || wrapper.options_with_value.contains(&arg.as_str());
        args = rest.get(usize::from(takes_value)..).unwrap_or_default();
    }
    Some(args)
}

fn build_git_call(shell: &ShellState, args: &[Word]) -> GitCall {
    let mut env = shell.variables.clone();
    env.retain(|name, _| shell.exported_names.contains(name));
    GitCall {
        directory: shell.get_variable("PWD").map(PathBuf::from),
        env,
        args: args.to_vec(),
    }
}

/// An argument may be a program to run, as in `xargs git push`, `find -exec sh -c` and wrappers
/// that are not in `WRAPPERS`.
fn classify_unknown_program(args: &[Word]) -> Action {
    let mut names = args.iter().flatten().map(|arg| get_basename(arg));
    if names.any(|name| matches!(name, "git" | "twogate") || SHELLS.contains(&name)) {
        Action::Unanalyzable
    } else {
        Action::Program
    }
}

/// Removes `..` lexically, as `cd` does, without resolving symbolic links.
fn normalize_logical_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    normalized
}

fn get_basename(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn is_option(word: Option<&str>) -> bool {
    word.is_some_and(|word| word.starts_with('-') && word != "-")
}
