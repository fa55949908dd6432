//! Decodes text from the user's files, and sanitizes text for terminals, prompts and shells.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use itertools::Itertools;
use textwrap::{WordSeparator, WordSplitter, WrapAlgorithm};

pub use super::escape::{ESCAPE_LEGEND, escape_bytes, escape_control_codes, has_escapes};
pub use crate::hint::quote_for_shell;
use crate::{Error, Result};

/// The maximum size of one brief, plan, prompt, schema, request, role or settings file.
pub const MAX_INPUT_BYTES: u64 = 4 << 20;

/// Reads the user's file at `path` with [`read_from`].
pub fn read_file(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    read_from(
        File::open(path).map_err(|error| build_read_error(&name, &error))?,
        &name,
    )
}

/// Reads at most [`MAX_INPUT_BYTES`] and [`decode`]s them. `name` identifies `source` in errors.
pub fn read_from(source: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(MAX_INPUT_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| build_read_error(name, &error))?;
    decode(&bytes, name)
}

fn build_read_error(name: &str, error: &std::io::Error) -> Error {
    Error::input(
        format!("could not read {name}: {error}"),
        "check the path, or pass `-` to read standard input",
    )
}

/// Decodes UTF-8, or UTF-16 with a byte-order mark, and converts line endings to line feeds.
pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    decode_from_line(bytes, name, 1)
}

/// Like [`decode`], for `bytes` that start at the line `first_line` of their source.
pub(crate) fn decode_from_line(bytes: &[u8], name: &str, first_line: usize) -> Result<String> {
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        return Err(Error::input(
            format!("{name} is larger than {} MiB", MAX_INPUT_BYTES >> 20),
            "shorten it: a provider can open files in the repository by name",
        ));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let invalid_index = text.find(|character| {
        character == '\0' || (is_malformed && character == char::REPLACEMENT_CHARACTER)
    });
    if let Some(index) = invalid_index {
        let line = text[..index].matches('\n').count() + first_line;
        return Err(Error::input(
            format!("{name}, line {line}: not UTF-8 text"),
            "save it as UTF-8",
        ));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Removes terminal control codes from `text`, except for line feeds and tabs.
pub fn strip_control_codes(text: &str) -> String {
    let printable = anstream::adapter::strip_str(text).flat_map(str::chars);
    printable
        .filter(|character| !character.is_control() || matches!(character, '\n' | '\t'))
        .collect()
}

/// Applies [`strip_control_codes`], and joins the words of `text` with single spaces.
pub fn collapse_whitespace(text: &str) -> String {
    strip_control_codes(text).split_whitespace().join(" ")
}

/// Indents `text` and wraps it at `width` columns. It breaks lines only at spaces, so that a path
/// or an identifier stays intact.
pub fn wrap_lines(text: &str, indent: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .initial_indent(indent)
        .subsequent_indent(indent)
        .break_words(false)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation)
        .wrap_algorithm(WrapAlgorithm::FirstFit);
    text.trim()
        .lines()
        .flat_map(|line| textwrap::wrap(line, &options))
        .map(String::from)
        .collect()
}

/// Quotes `bytes`, which need not be UTF-8, as one word of a POSIX shell.
pub(crate) fn quote_bytes_for_shell(bytes: &[u8]) -> Vec<u8> {
    let quoter = shlex::bytes::Quoter::new().allow_nul(true);
    let quoted = quoter.quote(bytes).expect("only a NUL cannot be quoted");
    quoted.into_owned()
}
