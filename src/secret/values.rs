//! Heuristics for the values that can be redacted without corrupting ordinary text.

/// A shorter value is redacted only as a whole word, and only under a credential's name.
pub(super) const MIN_UNAMBIGUOUS_LENGTH: usize = 12;

/// Whether `token` has a long run with no separator that mixes two of digits, upper case and lower
/// case.
pub(super) fn looks_random(token: &str) -> bool {
    token.split(['-', '_']).any(|run| {
        let classes = [
            u8::is_ascii_digit,
            u8::is_ascii_uppercase,
            u8::is_ascii_lowercase,
        ];
        run.len() >= 16
            && classes
                .iter()
                .filter(|class| run.as_bytes().iter().any(class))
                .count()
                >= 2
    })
}

/// Whether `value` is unlikely to occur in text by chance, as `postgres`, `true` and `123456` do.
pub(super) fn is_distinctive(value: &str) -> bool {
    let has_digit = value.contains(|character: char| character.is_ascii_digit());
    let is_word = value.chars().enumerate().all(|(index, character)| {
        character.is_lowercase() || (index == 0 && character.is_uppercase())
    });
    let min_length = if is_word || value.bytes().all(|byte| byte.is_ascii_digit()) {
        12
    } else if has_digit {
        6
    } else {
        8
    };
    value.chars().count() >= min_length
}

/// Whether `value` is long, and is not a sentence, a path, a host, an address or a list.
pub(super) fn is_opaque(value: &str) -> bool {
    let is_token_part =
        |character: char| character.is_ascii_alphanumeric() || "-_+/=".contains(character);
    let is_path = value.starts_with('/') || (value.contains('/') && value.len() < 32);
    value.len() >= MIN_UNAMBIGUOUS_LENGTH && value.chars().all(is_token_part) && !is_path
}
