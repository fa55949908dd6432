//! Parses the options of a git subcommand as git's option parser does.
//!
//! A specification is a space-separated list of `long` or `s|long`. The suffix `=` marks a required
//! value, and `?` marks a value that counts only if it is attached.

use std::collections::BTreeMap;
use std::slice;

use super::shell::Word;

#[derive(Clone, Default)]
pub struct GitOptions {
    /// Keyed by long name. `--no-x` removes `x`, and is stored as `no-x`.
    values: BTreeMap<String, Word>,
    pub operands: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ValueKind {
    None,
    Optional,
    Required,
}

struct OptionSpec<'a> {
    short_name: &'a str,
    long_name: &'a str,
    value_kind: ValueKind,
}

impl GitOptions {
    /// The error describes the argument that `spec` does not cover.
    pub fn parse(spec: &str, args: &[Word]) -> Result<Self, String> {
        let mut options = Self::default();
        let mut remaining_args = args.iter();
        let mut is_after_separator = false;
        while let Some(arg) = remaining_args.next() {
            let arg = arg
                .as_deref()
                .ok_or("an argument that the shell computes")?;
            if is_after_separator || arg == "-" || !arg.starts_with('-') {
                options.operands.push(arg.to_owned());
            } else if arg == "--" {
                is_after_separator = true;
            } else {
                let parsed = match arg.strip_prefix("--") {
                    Some(option) => options.parse_long_option(spec, option, &mut remaining_args),
                    None => options.parse_short_options(spec, &arg[1..], &mut remaining_args),
                };
                parsed.ok_or_else(|| format!("the option `{arg}`"))?;
            }
        }
        Ok(options)
    }

    /// Whether any of the space-separated long `names` is set.
    pub fn contains_any(&self, names: &str) -> bool {
        names.split(' ').any(|name| self.values.contains_key(name))
    }

    /// Returns the first known value among the space-separated long `names`.
    pub fn get_value(&self, names: &str) -> Option<&str> {
        names
            .split(' ')
            .find_map(|name| self.values.get(name)?.as_deref())
    }

    pub fn set_flag(&mut self, name: &str) {
        self.values.insert(name.to_owned(), None);
    }

    /// Returns `None` if `spec` does not contain `option`.
    fn parse_long_option(
        &mut self,
        spec: &str,
        option: &str,
        remaining_args: &mut slice::Iter<Word>,
    ) -> Option<()> {
        let (name, attached_value) = split_attached_value(option);
        let find_spec = |name: &str| parse_spec(spec).find(|entry| entry.long_name == name);
        let Some(option_spec) = find_spec(name) else {
            let negated_spec = find_spec(name.strip_prefix("no-")?)?;
            self.values.remove(negated_spec.long_name);
            self.set_flag(name);
            return Some(());
        };
        let value = if attached_value.is_none() && option_spec.value_kind == ValueKind::Required {
            remaining_args.next().cloned().flatten()
        } else {
            attached_value.map(str::to_owned)
        };
        self.values.remove(&format!("no-{name}"));
        self.values.insert(name.to_owned(), value);
        Some(())
    }

    /// Returns `None` if `spec` does not contain one of the letters in `cluster`.
    fn parse_short_options(
        &mut self,
        spec: &str,
        cluster: &str,
        remaining_args: &mut slice::Iter<Word>,
    ) -> Option<()> {
        for (index, character) in cluster.char_indices() {
            let (letter, rest) = cluster[index..].split_at(character.len_utf8());
            let option_spec = parse_spec(spec).find(|entry| entry.short_name == letter)?;
            let value = if option_spec.value_kind == ValueKind::Required && rest.is_empty() {
                remaining_args.next().cloned().flatten()
            } else {
                Some(rest.to_owned())
            };
            self.values.insert(option_spec.long_name.to_owned(), value);
            if option_spec.value_kind != ValueKind::None {
                break;
            }
        }
        Some(())
    }
}

fn parse_spec(spec: &str) -> impl Iterator<Item = OptionSpec<'_>> {
    spec.split(' ').map(|entry| {
        let (short_name, long_entry) = entry.split_once('|').unwrap_or(("", entry));
        let value_kind = match long_entry.as_bytes().last() {
            Some(b'=') => ValueKind::Required,
            Some(b'?') => ValueKind::Optional,
            _ => ValueKind::None,
        };
        OptionSpec {
            short_name,
            long_name: long_entry.trim_end_matches(['=', '?']),
            value_kind,
        }
    })
}

/// Splits `name=value`. An `option` without `=` has no value.
pub fn split_attached_value(option: &str) -> (&str, Option<&str>) {
    match option.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None => (option, None),
    }
}
