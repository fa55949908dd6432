//! Detects which of the flags that twogate passes an installed program supports.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::api::{find_program, get_spec};
use super::command::read_probe_output;
use super::spec::Capability;
use crate::model::{ContentHash, Provider};
use crate::sys::files;
use crate::sys::process::run_in_parallel;
use crate::{Context, Error, Progress, Result, text};

/// One installed program's version, and the flags and subcommands that its help lists.
#[derive(Serialize, Deserialize)]
pub(crate) struct Capabilities {
    provider: Provider,
    #[serde(rename = "identity")]
    fingerprint: String,
    pub version: String,
    #[serde(rename = "words")]
    help_entries: BTreeSet<String>,
}

impl Capabilities {
    /// Runs `program` with `--version` and with `--help`.
    pub(crate) fn probe(context: &Context, provider: Provider, program: &Path) -> Result<Self> {
        let spec = get_spec(provider);
        let read_output =
            |args: &[&str]| read_probe_output(context, spec, program, spec.program, args);
        let fingerprint = compute_fingerprint(program);
        let (version_output, help_output) = run_in_parallel(
            || read_output(&["--version"]),
            || read_output(&[spec.subcommand, &["--help"]].concat()),
        );
        Ok(Self {
            provider,
            fingerprint,
            version: parse_version(&text::strip_control_codes(&version_output?)).to_owned(),
            help_entries: parse_help_entries(&text::strip_control_codes(&help_output?)),
        })
    }

    /// Fails unless the program has `capabilities`. The error names each missing flag's command.
    pub(crate) fn ensure_supported(&self, capabilities: &[Capability]) -> Result<()> {
        let spec = get_spec(self.provider);
        let command = [&[spec.program], spec.subcommand].concat().join(" ");
        let missing_flags = spec
            .list_required_flags(capabilities)
            .into_iter()
            .filter(|flag| !self.help_entries.contains(*flag))
            .map(|flag| format!("`{command} {flag}`"))
            .join(", ");
        if missing_flags.is_empty() {
            return Ok(());
        }
        Err(Error::input(
            format!("{} {} lacks {missing_flags}", self.provider, self.version),
            format!(
                "install a version that has it: `{}`",
                spec.format_install_command()
            ),
        ))
    }

    /// Returns a warning, unless the program has the tested version.
    pub(crate) fn format_untested_warning(&self) -> Option<String> {
        let Self {
            provider, version, ..
        } = self;
        let tested_version = get_spec(*provider).tested_version;
        (version != tested_version).then(|| {
            format!("{provider} {version} is untested: twogate was tested with {tested_version}")
        })
    }
}

/// Fails, before any turn starts, if `provider` is not installed or lacks `capability`.
pub(crate) fn check_capability(
    context: &Context,
    provider: Provider,
    capability: Capability,
) -> Result<()> {
    let program = find_program(context, provider)?;
    let cache_path = get_cache_path(context, &program);
    let cached = cache_path.as_deref().and_then(read_cache);
    // Only a success is taken from the cache: an upgrade does not change a version manager's shim.
    if let Some(cached) = &cached
        && cached.fingerprint == compute_fingerprint(&program)
        && cached.ensure_supported(&[capability]).is_ok()
    {
        return Ok(());
    }
    let actual = Capabilities::probe(context, provider, &program)?;
    if cached.is_none_or(|cached| cached.version != actual.version)
        && let Some(warning) = actual.format_untested_warning()
    {
        context.report(Progress::Warning(warning));
    }
    if let Some(path) = cache_path {
        // If this fails, the next call probes again.
        let _ = write_cache(&path, &actual);
    }
    actual.ensure_supported(&[capability])
}

fn parse_version(output: &str) -> &str {
    output
        .split_whitespace()
        .find(|token| token.starts_with(|first: char| first.is_ascii_digit()))
        .unwrap_or("unknown")
}

/// An entry starts its line, with little indentation. Descriptions are skipped, because they
/// mention flags that a version may not have.
fn parse_help_entries(help: &str) -> BTreeSet<String> {
    let mut entries = BTreeSet::new();
    for line in help.lines().filter(|line| !line.starts_with("        ")) {
        let mut tokens = line
            .split([' ', ',', '=', '['])
            .filter(|token| !token.is_empty());
        entries.extend(tokens.next().map(str::to_owned));
        entries.extend(
            tokens
                .take_while(|token| token.starts_with('-'))
                .map(str::to_owned),
        );
    }
    entries
}

/// Returns a value that changes whenever `program` is replaced. It includes the ctime, because npm
/// gives every file the same mtime.
fn compute_fingerprint(program: &Path) -> String {
    let stat = program.metadata().ok().map(|metadata| {
        let times = [
            metadata.mtime(),
            metadata.mtime_nsec(),
            metadata.ctime(),
            metadata.ctime_nsec(),
        ];
        (metadata.len(), times)
    });
    format!(
        "{} {stat:?}",
        program.canonicalize().unwrap_or_default().display()
    )
}

fn get_cache_path(context: &Context, program: &Path) -> Option<PathBuf> {
    let get_absolute_path = |variable| {
        context
            .env
            .get(variable)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let home_subdirectory = if cfg!(target_os = "macos") {
        "Library/Caches"
    } else {
        ".cache"
    };
    let directory = get_absolute_path("XDG_CACHE_HOME")
        .or_else(|| Some(get_absolute_path("HOME")?.join(home_subdirectory)))?;
    let program_hash = ContentHash::compute(program.as_os_str().as_encoded_bytes());
    Some(directory.join(format!("twogate/{program_hash:.16}.json")))
}

fn read_cache(path: &Path) -> Option<Capabilities> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

fn write_cache(path: &Path, capabilities: &Capabilities) -> Result<()> {
    files::create_private_dir(path.parent().expect("the cache file is in a directory"))?;
    let json = serde_json::to_vec(capabilities).expect("capabilities are serializable");
    files::write_atomic(path, &json)
}
