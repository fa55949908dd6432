//! Reads the names and values of a dotenv, shell, INI, TOML, YAML or indented JSON file.

/// Returns the name on the first line of `text`, and each value that a parser of one of these
/// formats could read for it.
///
/// A quoted value may continue on later lines. The line is an assignment only if it has `=` or `:`.
pub(super) fn parse_assignment(text: &str) -> Option<(&str, Vec<&str>)> {
    let line = text.split(['\n', '\r']).next()?;
    let (name, value) = line
        .split_once('=')
        .filter(|(name, _)| !name.contains(": "))
        .or(line.split_once(':'))?;
    let value_offset = line.len() - value.trim_start().len();
    let name = name
        .split_whitespace()
        .next_back()?
        .trim_matches(['"', '\'', '{', '#']);
    let value = value.trim();
    let mut values = Vec::new();
    if let Some(quote @ ('"' | '\'' | '`')) = value.chars().next() {
        let quoted = &text[value_offset + 1..];
        let mut closing_quotes = quoted
            .match_indices(quote)
            .map(|(offset, _)| &quoted[..offset]);
        values.extend(closing_quotes.find(|value| !value.ends_with('\\')));
        values.push(
            value[1..]
                .rsplit_once(quote)
                .map_or(&value[1..], |(quoted, _)| quoted),
        );
    } else {
        let mut before_hashes = value.match_indices('#').map(|(offset, _)| &value[..offset]);
        values.extend(before_hashes.clone().next().map(str::trim_end));
        values.push(
            before_hashes
                .find(|value| value.ends_with([' ', '\t']))
                .unwrap_or(value)
                .trim_end(),
        );
    }
    values.dedup();
    Some((name, values))
}

/// Lists each suffix of `text` that starts a line.
pub(super) fn list_line_starts(text: &str) -> impl Iterator<Item = &str> {
    std::iter::once(text).chain(
        text.match_indices(['\n', '\r'])
            .map(|(offset, _)| &text[offset + 1..]),
    )
}
