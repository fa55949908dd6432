//! Parses a brief's file name and front matter.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::lane::options::Brief;
use crate::model::LaneName;
use crate::{Error, Result, provider, text};

const FRONT_MATTER_HINT: &str =
    "front matter is a line `---`, a line `after: [NAME, ...]`, and another line `---`";

/// A file for [`Lanes::queue`](crate::lane::Lanes::queue).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BriefFile {
    /// Its file name, without the extension, is the name of the lane.
    pub path: PathBuf,
    /// Its content, with the front matter.
    pub text: String,
}

impl BriefFile {
    /// Reads and decodes the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let text = text::read_file(path).map_err(|error| match error {
            Error::Input { cause, .. } if !path.is_file() => Error::input(
                cause,
                "give one file for each brief, as in `twogate queue briefs/*.md`",
            ),
            error => error,
        })?;
        Ok(Self {
            path: path.to_owned(),
            text,
        })
    }
}

/// A parsed [`BriefFile`].
pub(in crate::lane) struct QueuedBrief {
    pub name: LaneName,
    pub path: PathBuf,
    /// The lanes that must land first, without duplicates.
    pub dependencies: Vec<LaneName>,
    /// The text after the front matter, so that an edit to `after` does not make a new brief.
    pub brief: Brief,
}

/// An unknown key is an error, because a misspelled `after` would start a brief too early.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FrontMatter<T> {
    after: Option<T>,
}

impl QueuedBrief {
    pub fn parse(file: &BriefFile) -> Result<Self> {
        parse_file(file).map_err(|error| add_file_name(&file.path, error))
    }

    /// Returns an input error that names this brief's file.
    pub fn build_error(&self, cause: impl Into<String>, hint: impl Into<String>) -> Error {
        add_file_name(&self.path, Error::input(cause, hint))
    }
}

fn add_file_name(path: &Path, error: Error) -> Error {
    match error {
        Error::Input { cause, hint } => Error::input(format!("{}: {cause}", path.display()), hint),
        error => error,
    }
}

fn parse_file(file: &BriefFile) -> Result<QueuedBrief> {
    let stem = file.path.file_stem().unwrap_or_default().to_string_lossy();
    let name = stem.parse::<LaneName>().map_err(|error| {
        Error::input(
            error.to_string(),
            "rename the file: its name, without the extension, is the lane's name",
        )
    })?;
    let (yaml, body) = split_front_matter(&file.text)?;
    let dependencies = parse_dependencies(yaml)?;
    if body.trim().is_empty() {
        return Err(Error::input(
            "the brief is empty",
            "describe the task in it, or omit the file",
        ));
    }
    provider::check_prompt(body)?;
    Ok(QueuedBrief {
        name,
        path: file.path.clone(),
        dependencies,
        brief: Brief {
            text: body.to_owned(),
            file: Some(file.path.clone()),
        },
    })
}

/// Returns the text up to the closing fence, and the text after it. The first includes the opening
/// fence, so that the line numbers in errors are those of the file.
fn split_front_matter(text: &str) -> Result<(&str, &str)> {
    let content = text.trim_start();
    let mut lines = content.split_inclusive('\n');
    let first_line = lines.next().unwrap_or_default();
    if first_line.trim_end() != "---" {
        let next_line = lines.find(|line| !line.trim().is_empty());
        let has_invalid_fence = !first_line.contains(char::is_alphanumeric)
            && next_line.is_some_and(|line| line.trim_start().starts_with("after"));
        if first_line.starts_with("after:") || has_invalid_fence {
            return Err(Error::input(
                "the front matter has no opening `---`",
                FRONT_MATTER_HINT,
            ));
        }
        return Ok(("", text));
    }
    let mut offset = text.len() - content.len() + first_line.len();
    for line in lines {
        if matches!(line.trim(), "---" | "...") {
            return Ok((&text[..offset], &text[offset + line.len()..]));
        }
        offset += line.len();
    }
    Err(Error::input(
        "the front matter has no closing `---`",
        FRONT_MATTER_HINT,
    ))
}

/// Parses `after`, which is a list or a comma-separated string. An untagged enum would convert a
/// name such as `010` to a number.
fn parse_dependencies(front_matter: &str) -> Result<Vec<LaneName>> {
    let yaml = front_matter.replacen("---", "", 1);
    let names = match serde_saphyr::from_str::<Option<FrontMatter<Vec<String>>>>(&yaml) {
        Ok(parsed) => parsed.and_then(|parsed| parsed.after).unwrap_or_default(),
        Err(list_error) => {
            let parsed = serde_saphyr::from_str::<FrontMatter<String>>(&yaml).map_err(|_| {
                let cause = text::collapse_whitespace(&list_error.without_snippet().to_string());
                Error::input(format!("invalid front matter: {cause}"), FRONT_MATTER_HINT)
            })?;
            parsed
                .after
                .map_or_default(|line| line.split(',').map(str::to_owned).collect())
        }
    };
    let parse_name = |name: &str| {
        name.parse::<LaneName>().map_err(|error| {
            Error::input(
                format!("in `after`, {error}"),
                "give each brief's file name, without its directory and extension",
            )
        })
    };
    let names = names.iter().map(|name| name.trim());
    names.unique().map(parse_name).collect()
}
