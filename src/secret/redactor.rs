//! The one function that removes secrets from text before it is stored or sent.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use aho_corasick::AhoCorasick;
use serde_json::Value;

use super::assignments::{list_line_starts, parse_assignment};
use super::files::{has_secret_name, read_text};
use super::patterns::{PRIVATE_KEY_LABEL, find_credentials};
use super::values::{MIN_UNAMBIGUOUS_LENGTH, is_distinctive, is_opaque, looks_random};
use super::variables::{
    is_credential_name, is_descriptor_name, is_identifier_setting, list_embedded_credentials,
};
use crate::Env;

/// The secrets of one environment and worktree.
#[derive(Default)]
pub(crate) struct Redactor {
    /// `None` when no value is known.
    matcher: Option<AhoCorasick>,
    /// For each pattern of `matcher`.
    secrets: Vec<KnownSecret>,
    home: Option<String>,
}

struct KnownSecret {
    label: String,
    /// The length of the name at the start of the pattern, which is not redacted.
    prefix_length: usize,
}

/// The known secrets, by the pattern that matches each.
#[derive(Default)]
struct SecretTable(BTreeMap<String, KnownSecret>);

impl Redactor {
    /// Creates a redactor for the values of the credential variables in `env`, and the values in
    /// `secret_files`.
    pub fn new(env: &Env, secret_files: &[PathBuf]) -> Self {
        let mut table = SecretTable::default();
        for (name, value) in env.iter() {
            table.add_assignment(&name.to_string_lossy(), &value.to_string_lossy(), false);
        }
        for path in secret_files {
            table.add_file(path);
        }
        let matcher = if table.0.is_empty() {
            None
        } else {
            AhoCorasick::new(table.0.keys()).ok()
        };
        let home = env
            .get("HOME")
            .map(|home| home.to_string_lossy().trim_end_matches('/').to_owned());
        Self {
            matcher,
            secrets: table.0.into_values().collect(),
            home: home.filter(|home| home.len() > 1),
        }
    }

    /// Replaces each known value, and each credential that has a recognisable form, with
    /// `[REDACTED:LABEL]`.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let credentials = find_credentials(text);
        let mut spans = self.find_known_values(text);
        spans.extend(
            credentials
                .iter()
                .map(|credential| (credential.range.clone(), credential.label.as_str())),
        );
        if spans.is_empty() {
            return text.into();
        }
        spans.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        let mut redacted = String::with_capacity(text.len());
        let mut copied_length = 0;
        for (range, label) in spans {
            // A span that overlaps the previous one extends it.
            if range.start >= copied_length {
                redacted.extend([&text[copied_length..range.start], "[REDACTED:", label, "]"]);
            }
            copied_length = copied_length.max(range.end);
        }
        (redacted + &text[copied_length..]).into()
    }

    /// [`Self::redact`] for text that may be published: the home directory becomes `~` too.
    pub fn redact_for_publication(&self, text: &str) -> String {
        let text = self.redact(text);
        let Some(home) = &self.home else {
            return text.into_owned();
        };
        let is_name_part =
            |character: char| character.is_alphanumeric() || "-_".contains(character);
        let mut published = String::with_capacity(text.len());
        let mut copied_length = 0;
        for (start, _) in text.match_indices(home) {
            let before = &text[..start];
            let after = &text[start + home.len()..];
            let follows_escape = before.ends_with("\\n") || before.ends_with("\\t");
            let follows_diff_marker = before.ends_with("\n-");
            if (!before.ends_with(is_name_part) || follows_escape || follows_diff_marker)
                && !after.starts_with(is_name_part)
            {
                published.extend([&text[copied_length..start], "~"]);
                copied_length = start + home.len();
            }
        }
        published + &text[copied_length..]
    }

    /// [`Self::redact`] on one line of a provider's stream. JSON stays valid, since only its
    /// strings change.
    pub fn redact_json_line<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let redacted = self.redact(line);
        if matches!(redacted, Cow::Borrowed(_)) {
            return redacted;
        }
        let Ok(mut event) = serde_json::from_str(line) else {
            return redacted;
        };
        map_strings(&mut event, &|text| self.redact(text).into_owned());
        event.to_string().into()
    }

    /// Whether any variable or file gave a value to redact.
    pub fn has_known_values(&self) -> bool {
        self.matcher.is_some()
    }

    /// Lists the label and the value of each known secret in `text`, other than a common word
    /// beside its name.
    pub fn list_known_secrets<'a>(&self, text: &'a str) -> Vec<(&str, &'a str)> {
        let secrets = self
            .find_known_values(text)
            .into_iter()
            .map(|(range, label)| (label, &text[range]));
        secrets
            .filter(|(label, value)| is_distinctive(value) && !is_identifier_setting(label, value))
            .collect()
    }

    fn find_known_values(&self, text: &str) -> Vec<(Range<usize>, &str)> {
        let occurrences = self
            .matcher
            .iter()
            .flat_map(|matcher| matcher.find_overlapping_iter(text));
        let mut spans = Vec::new();
        for occurrence in occurrences {
            let secret = &self.secrets[occurrence.pattern()];
            let before = &text[..occurrence.start()];
            let starts_word = !before.ends_with(char::is_alphanumeric) || before.ends_with("\\n");
            let is_word =
                starts_word && !text[occurrence.end()..].starts_with(char::is_alphanumeric);
            if is_word || occurrence.len() - secret.prefix_length >= MIN_UNAMBIGUOUS_LENGTH {
                spans.push((
                    occurrence.start() + secret.prefix_length..occurrence.end(),
                    secret.label.as_str(),
                ));
            }
        }
        spans
    }
}

impl SecretTable {
    fn add_file(&mut self, path: &Path) {
        let Some(text) = read_text(path) else { return };
        // A source file with one token in it also has many assignments that are not secret.
        let is_all_secret =
            has_secret_name(path.file_name().unwrap_or_default().as_encoded_bytes());
        for credential in find_credentials(&text)
            .iter()
            .filter(|credential| credential.label == PRIVATE_KEY_LABEL)
        {
            self.add_value(PRIVATE_KEY_LABEL, &text[credential.range.clone()]);
        }
        if let Ok(json @ Value::Object(_)) = serde_json::from_str(&text) {
            self.add_json("", &json, is_all_secret);
            return;
        }
        for rest in list_line_starts(&text) {
            let line = rest.split(['\n', '\r']).next().unwrap_or_default().trim();
            if let Some((name, values)) = parse_assignment(rest)
                && values
                    .iter()
                    .any(|value| !value.trim_matches('=').is_empty())
            {
                for value in values {
                    self.add_assignment(name, value, is_all_secret);
                }
            } else if is_all_secret && is_opaque(line.trim_end_matches('=')) {
                // A key file has one value and no name.
                self.add_value("SECRET_FILE", line);
            }
            // The `.netrc` format separates names and values with spaces.
            if let Some(password) = line
                .split_whitespace()
                .skip_while(|word| *word != "password")
                .nth(1)
                && is_all_secret
            {
                self.add_assignment("password", password, true);
            }
        }
    }

    fn add_json(&mut self, name: &str, json: &Value, is_all_secret: bool) {
        match json {
            Value::String(value) => self.add_assignment(name, value, is_all_secret),
            Value::Array(items) => {
                for item in items {
                    self.add_json(name, item, is_all_secret);
                }
            }
            Value::Object(members) => {
                for (name, member) in members {
                    self.add_json(name, member, is_all_secret);
                }
            }
            _ => {}
        }
    }

    fn add_assignment(&mut self, name: &str, value: &str, is_in_secret_file: bool) {
        let is_reference = value.starts_with("${")
            || value.starts_with("$(")
            || (value.starts_with('/') && Path::new(value).exists());
        // The password of a connection string is printed alone as often as inside it.
        for credential in list_embedded_credentials(value) {
            self.add_value(name, credential);
        }
        // Some services put the key in the path of a URL.
        if is_in_secret_file && value.contains("://") {
            for segment in value
                .split(['/', '?', '&', '='])
                .skip(3)
                .filter(|segment| looks_random(segment))
            {
                self.add_value(name, segment);
            }
        }
        if value.is_empty() || is_reference || is_descriptor_name(name) {
            return;
        }
        let is_identifier = is_identifier_setting(name, value);
        if !is_credential_name(name) {
            if is_in_secret_file && is_opaque(value) && !is_identifier {
                self.add_value(name, value);
            }
        } else if is_distinctive(value) && !is_identifier {
            self.add_value(name, value);
        } else if value.len() >= 4
            && !["true", "false", "none", "null"].contains(&value.to_lowercase().as_str())
        {
            // A value such as `postgres` is a secret only beside its name.
            for separator in ["=", "=\"", "='", ": "] {
                let secret = KnownSecret {
                    label: build_label(name),
                    prefix_length: name.len() + separator.len(),
                };
                self.0.insert(format!("{name}{separator}{value}"), secret);
            }
        }
    }

    fn add_value(&mut self, name: &str, value: &str) {
        // A double-quoted value in a dotenv file may have escapes.
        if let Ok(unescaped) = serde_json::from_str::<String>(&format!("\"{value}\""))
            && unescaped != value
        {
            self.add_value(name, &unescaped);
        }
        let escape = |text: &str| {
            let quoted = Value::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        // Output is redacted line by line, and an answer is JSON inside a JSON string.
        for line in value
            .lines()
            .map(str::trim)
            .filter(|line| is_distinctive(line) && !line.starts_with("-----"))
        {
            for pattern in [escape(&escape(line)), escape(line), line.to_owned()] {
                self.0.entry(pattern).or_insert_with(|| KnownSecret {
                    label: build_label(name),
                    prefix_length: 0,
                });
            }
        }
    }
}

/// A label needs no escaping in JSON, Markdown or HTML.
fn build_label(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_ascii_alphanumeric() || *character == '_')
        .take(64)
        .collect()
}

fn map_strings(json: &mut Value, transform: &dyn Fn(&str) -> String) {
    match json {
        Value::String(text) => *text = transform(text),
        Value::Array(items) => {
            for item in items {
                map_strings(item, transform);
            }
        }
        Value::Object(members) => {
            for (name, mut member) in std::mem::take(members) {
                map_strings(&mut member, transform);
                members.insert(transform(&name), member);
            }
        }
        _ => {}
    }
}
