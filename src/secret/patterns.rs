//! Credentials that are recognisable by their form.
//!
//! A match covers only the characters of a token or of base64, never arbitrary text between two
//! markers, so redaction cannot hide code from a reviewer.

use std::ops::Range;
use std::sync::LazyLock;

use leakguard::Kind;

use super::values::{is_distinctive, looks_random};

const DETECTED_KINDS: [Kind; 11] = [
    Kind::AwsAccessKey,
    Kind::AzureConnectionString,
    Kind::DiscordToken,
    Kind::GitHubToken,
    Kind::GoogleApiKey,
    Kind::Jwt,
    Kind::OpenAiKey,
    Kind::SlackToken,
    Kind::StripeKey,
    Kind::TelegramToken,
    Kind::UrlCredentials,
];

/// Tokens of developer services that `leakguard` does not know: the prefix, the shortest body, and
/// the label.
const TOKEN_PREFIXES: [(&str, usize, &str); 5] = [
    ("dckr_pat_", 27, "DOCKER_TOKEN"),
    ("glpat-", 20, "GITLAB_TOKEN"),
    ("hf_", 34, "HUGGING_FACE_TOKEN"),
    ("npm_", 36, "NPM_TOKEN"),
    ("pypi-AgE", 50, "PYPI_TOKEN"),
];

pub(super) const PRIVATE_KEY_LABEL: &str = "PRIVATE_KEY";
/// The shortest line of a PEM body that is taken for key material, other than the last.
const MIN_PEM_LINE_LENGTH: usize = 40;

static DETECTOR: LazyLock<leakguard::Redactor> =
    LazyLock::new(|| leakguard::Redactor::only(&DETECTED_KINDS));

/// One credential in a text.
pub(super) struct Credential {
    pub range: Range<usize>,
    pub label: String,
    /// Whether only a real account issues this form. Tests and examples are full of URL passwords
    /// and JWTs.
    pub is_conclusive: bool,
}

pub(super) fn find_credentials(text: &str) -> Vec<Credential> {
    // In JSON and in string literals, the `n` of `\n` would join the token that follows it.
    let text = text
        .replace("\\n", "\n ")
        .replace("\\r", "\r ")
        .replace("\\t", "\t ");
    let mut credentials = find_private_keys(&text);
    for detection in DETECTOR.find(&text) {
        let mut range = detection.start..detection.end;
        let token = &text[range.clone()];
        match detection.kind {
            // `sk-` also starts class names and identifiers.
            Kind::OpenAiKey if !looks_random(token) && !token.starts_with("sk-ant-") => continue,
            Kind::UrlCredentials => {
                let (user, password) = token.split_once(':').unwrap_or_default();
                let is_literal = |character: char| {
                    character.is_alphanumeric() || "-_.~%+=!*".contains(character)
                };
                if !is_distinctive(password) || !password.chars().all(is_literal) {
                    continue;
                }
                range.start += user.len() + 1;
            }
            _ => {}
        }
        let is_conclusive =
            !matches!(detection.kind, Kind::Jwt | Kind::UrlCredentials) && !is_placeholder(token);
        credentials.push(Credential {
            range,
            label: detection.kind.label().to_owned(),
            is_conclusive,
        });
    }
    for (prefix, min_length, label) in TOKEN_PREFIXES {
        for (start, _) in text.match_indices(prefix) {
            let body = take_prefix(&text[start + prefix.len()..], |byte| {
                byte.is_ascii_alphanumeric() || b"-_".contains(&byte)
            });
            let starts_word =
                !text[..start].ends_with(|character: char| character.is_ascii_alphanumeric());
            if starts_word && body.len() >= min_length && looks_random(body) {
                let range = start..start + prefix.len() + body.len();
                credentials.push(Credential {
                    range,
                    label: label.to_owned(),
                    is_conclusive: !is_placeholder(body),
                });
            }
        }
    }
    credentials
}

/// Finds the base64 lines after each PEM header, whatever quotes, indents or diff markers surround
/// them.
fn find_private_keys(text: &str) -> Vec<Credential> {
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    let mut credentials = Vec::new();
    for (header, _) in text.match_indices("PRIVATE KEY") {
        let rest = &text[header..];
        let is_header = text[..header]
            .rsplit("-----")
            .next()
            .is_some_and(|label| label.starts_with("BEGIN "));
        let Some(after_header) = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"]
            .iter()
            .find_map(|end| rest.strip_prefix(end))
        else {
            continue;
        };
        let mut offset = text.len() - after_header.len();
        let mut has_body = false;
        while is_header && offset < text.len() {
            offset += take_prefix(&text[offset..], |byte| b" \t\r\n\"',\\+-".contains(&byte)).len();
            let rest = &text[offset..];
            if ["Proc-Type:", "DEK-Info:", "Version:", "Comment:"]
                .iter()
                .any(|name| rest.starts_with(name))
            {
                offset += rest.find('\n').unwrap_or(rest.len());
                continue;
            }
            let line = take_prefix(rest, is_base64);
            let is_last = || {
                let after = &rest[line.len()..];
                let separator = take_prefix(after, |byte| b" \t\r\n\"',\\+-".contains(&byte));
                separator.ends_with("-----") && after[separator.len()..].starts_with("END ")
            };
            if line.is_empty() || (line.len() < MIN_PEM_LINE_LENGTH && !is_last()) {
                break;
            }
            has_body |= line.len() >= MIN_PEM_LINE_LENGTH;
            let range = offset..offset + line.len();
            credentials.push(Credential {
                range,
                label: PRIVATE_KEY_LABEL.to_owned(),
                is_conclusive: has_body,
            });
            offset += line.len();
        }
    }
    credentials
}

/// Returns the longest prefix of `text` whose bytes satisfy `predicate`, which accepts only ASCII.
fn take_prefix(text: &str, predicate: impl Fn(u8) -> bool) -> &str {
    &text[..text.bytes().take_while(|byte| predicate(*byte)).count()]
}

fn is_placeholder(token: &str) -> bool {
    let token = token.to_ascii_lowercase();
    ["example", "xxxxxxxx", "00000000"]
        .iter()
        .any(|marker| token.contains(marker))
}
