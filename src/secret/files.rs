//! Classifies files as credentials, by their name and their content.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::assignments::parse_assignment;
use super::patterns::find_credentials;

/// A larger file is data or build output, and is classified by its name alone.
const MAX_SECRET_FILE_BYTES: u64 = 256 << 10;

const SECRET_FILE_NAMES: &[&str] = &[
    ".dev.vars",
    ".envrc",
    ".git-credentials",
    ".htpasswd",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".secrets",
    "credentials",
    "credentials.json",
    "credentials.toml",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
];

/// `.pem` is absent, since most such files are certificates. One with a private key is found by its
/// content.
const SECRET_EXTENSIONS: &[&str] = &["jks", "kdbx", "key", "keystore", "p12", "pfx", "tfstate"];

/// Parts of a name that make a dotenv file a template, or a source file.
const PUBLIC_NAME_PARTS: &[&str] = &[
    "cjs", "defaults", "dist", "example", "js", "md", "mjs", "py", "sample", "schema", "template",
    "tpl", "ts",
];

/// Whether a file called `name` contains credentials by convention.
pub(crate) fn has_secret_name(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_dotenv = extension == "env"
        || [".env.", ".env-", ".env_"]
            .iter()
            .any(|prefix| name.starts_with(prefix));
    if is_dotenv {
        return !name
            .split(['.', '-', '_'])
            .any(|part| PUBLIC_NAME_PARTS.contains(&part));
    }
    SECRET_FILE_NAMES.contains(&name.as_str()) || SECRET_EXTENSIONS.contains(&extension)
}

/// Whether `path` is a regular file that contains a private key, a service's token or a registry
/// login.
pub(crate) fn has_secret_content(path: &Path) -> bool {
    if path.is_symlink() {
        return false;
    }
    let Some(text) = read_text(path) else {
        return false;
    };
    find_credentials(&text)
        .iter()
        .any(|credential| credential.is_conclusive)
        || (path.ends_with(".npmrc") && text.lines().any(is_registry_login))
}

fn is_registry_login(line: &str) -> bool {
    let Some((name, values)) = parse_assignment(line) else {
        return false;
    };
    let is_login_key = ["_authToken", "_auth", "_password"]
        .iter()
        .any(|key| name.ends_with(key));
    is_login_key && !values[0].starts_with('$')
}

/// Reads a small regular file. A FIFO, which some secret managers put at `.env`, would block the
/// read.
pub(super) fn read_text(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_SECRET_FILE_BYTES {
        return None;
    }
    let mut bytes = Vec::new();
    File::open(path)
        .ok()?
        .take(MAX_SECRET_FILE_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
