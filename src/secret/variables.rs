//! Classifies variables as credentials, by their name and their value.

use std::ffi::OsStr;

use super::patterns::find_credentials;
use super::values::{is_distinctive, looks_random};

/// Words that mark a credential at any position in a name.
const CREDENTIAL_WORDS: &[&str] = &[
    "AUTH",
    "AUTHORIZATION",
    "BEARER",
    "COOKIE",
    "CREDS",
    "DSN",
    "JWT",
    "KEY",
    "KEYS",
    "PASS",
    "PAT",
    "PW",
    "WEBHOOK",
];

/// Endings that mark a credential even where no separator precedes them, as in `PGPASSWORD`.
const CREDENTIAL_SUFFIXES: &[&str] = &[
    "ACCESSKEY",
    "APIKEY",
    "CREDENTIAL",
    "CREDENTIALS",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "SECRETS",
    "SSHPASS",
    "TOKEN",
];

/// Last words of names whose value describes a credential or a service, and is not secret itself.
const DESCRIPTOR_WORDS: &[&str] = &[
    "ALGORITHM",
    "AUDIENCE",
    "BUCKET",
    "DATABASE",
    "DB",
    "DIR",
    "DOMAIN",
    "DRIVER",
    "EMAIL",
    "ENABLED",
    "ENCODING",
    "ENDPOINT",
    "ENV",
    "FILE",
    "HEADER",
    "HOST",
    "ISSUER",
    "LEVEL",
    "LOCALE",
    "METHOD",
    "MODE",
    "MODEL",
    "MODULE",
    "NAME",
    "PATH",
    "PORT",
    "PREFIX",
    "PROJECT",
    "PROVIDER",
    "REGION",
    "SOCK",
    "STORAGE",
    "TIMEZONE",
    "TTL",
    "TYPE",
    "URI",
    "URL",
    "USER",
    "USERNAME",
    "VERSION",
];

/// Whether commands of turns, reviewers and checks must not get this variable.
pub(crate) fn is_credential_variable(name: &OsStr, value: &OsStr) -> bool {
    is_credential_name(&name.to_string_lossy())
        || !list_embedded_credentials(&value.to_string_lossy()).is_empty()
}

/// Lists the tokens in `value`, and the credentials in it if it is a URL or a connection string.
pub(super) fn list_embedded_credentials(value: &str) -> Vec<&str> {
    let mut credentials = Vec::new();
    let authority = value
        .split_once("://")
        .and_then(|(_, rest)| rest.split(['/', ' ']).next());
    if let Some((user_info, _)) = authority.and_then(|authority| authority.rsplit_once('@')) {
        match user_info.split_once(':') {
            Some((_, password)) => credentials.push(password),
            None if looks_random(user_info) => credentials.push(user_info),
            None => {}
        }
    }
    for (name, parameter) in value
        .split(['?', '&', ';', ' '])
        .filter_map(|pair| pair.split_once('='))
    {
        let is_credential =
            is_credential_name(name) || name.eq_ignore_ascii_case("pwd") || name == "sig";
        if is_credential && !is_descriptor_name(name) && !is_identifier_setting(name, parameter) {
            credentials.push(parameter.trim_matches(['"', '\'']));
        }
    }
    credentials
        .retain(|credential| is_distinctive(credential) && !credential.starts_with(['$', '/']));
    credentials.extend(
        find_credentials(value)
            .into_iter()
            .map(|credential| &value[credential.range]),
    );
    credentials
}

pub(super) fn is_credential_name(name: &str) -> bool {
    // Git's own variables name settings, and twogate's name other variables or files.
    if name.starts_with("GIT_CONFIG_KEY_") || name.starts_with("CL_PASS_") {
        return false;
    }
    let name = name.to_ascii_uppercase();
    split_words(&name).any(|word| CREDENTIAL_WORDS.contains(&word) || has_credential_suffix(word))
        || name.ends_with("_PWD")
        || name == "BW_SESSION"
        || name.starts_with("OP_SESSION_")
}

/// Whether the value of `name` is a path, a host, a mode or the like. A webhook's URL is its
/// credential.
pub(super) fn is_descriptor_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    !name.contains("WEBHOOK")
        && split_words(&name)
            .next_back()
            .is_some_and(|word| DESCRIPTOR_WORDS.contains(&word))
}

/// Whether `value` is an identifier of one or two words, and `name` at most mentions a credential,
/// as in `JWT_HASH=sha256`. Code is full of such values. A placeholder is never a secret either.
pub(super) fn is_identifier_setting(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_credential_itself = split_words(&name)
        .any(|word| has_credential_suffix(word) || word == "PWD")
        || split_words(&name)
            .next_back()
            .is_some_and(|word| word != "COOKIE" && CREDENTIAL_WORDS.contains(&word));
    let parts = value.split(['-', '_', '.', '/']).flat_map(|part| {
        part.as_bytes()
            .chunk_by(|_, next| !next.is_ascii_uppercase())
    });
    let words: Vec<_> = parts.collect();
    let is_word = |word: &&[u8]| {
        let digit_count = word
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_digit())
            .count();
        let letters = &word[..word.len() - digit_count];
        digit_count <= 4 && letters.len() <= 14 && letters.iter().all(u8::is_ascii_alphabetic)
    };
    let is_placeholder = words.first().is_some_and(|word| word == b"your") || value == "change-me";
    words.iter().all(is_word) && (is_placeholder || (words.len() <= 2 && !is_credential_itself))
}

fn has_credential_suffix(word: &str) -> bool {
    CREDENTIAL_SUFFIXES
        .iter()
        .any(|suffix| word.ends_with(suffix))
}

fn split_words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|character: char| !character.is_ascii_alphabetic())
        .filter(|word| !word.is_empty())
}
