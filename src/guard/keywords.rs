//! A keyword search, as the fallback for text that the shell interpreter cannot analyze.

/// Whether `text` contains the word `git` and a subcommand that publishes.
pub fn mentions_publishing(text: &str) -> bool {
    mentions_subcommand(text, "git", &["commit", "push", "tag", "merge"])
}

/// Whether `text` contains `program` and one of `subcommands` as words, in any order.
pub fn mentions_subcommand(text: &str, program: &str, subcommands: &[&str]) -> bool {
    let unquoted = text
        .replace("\\\n", "")
        .replace(['"', '\''], "")
        .to_lowercase();
    // An escape may be inside a word, as in `pu\sh`, or separate two words, as in `\ngit`.
    let without_backslashes = unquoted.replace('\\', "");
    let without_newline_escapes = unquoted.replace("\\n", " ");
    let haystack = format!("{without_backslashes} {without_newline_escapes}");
    let split_words = || haystack.split(|character: char| !character.is_alphanumeric());
    split_words().any(|word| word == program)
        && split_words().any(|word| subcommands.contains(&word))
}
