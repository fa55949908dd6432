//! Escapes for content that a terminal, a browser or a prompt would hide or alter.
//!
//! The delimiters are rare non-ASCII characters, so backslashes and all other printable ASCII need
//! no escape.

use std::fmt::Write as _;

use unicode_general_category::{GeneralCategory, get_general_category};

/// Explains the escapes to the reader of a diff for which [`has_escapes`] is true.
pub const ESCAPE_LEGEND: &str = "In the diff, ␍ is a carriage return, ⟦0x…⟧ is raw bytes in \
    hexadecimal, and ⟦U+…⟧ is one Unicode character. The files contain those, not the \
    escapes.";

const CARRIAGE_RETURN_SYMBOL: char = '␍';
const EMOJI_PRESENTATION_SELECTOR: char = '\u{fe0f}';

/// Converts `bytes` to displayable text. The conversion is injective, and preserves line feeds and
/// tabs.
pub fn escape_bytes(bytes: &[u8]) -> String {
    escape(bytes, |character| {
        matches!(character, '⟦' | CARRIAGE_RETURN_SYMBOL)
            || is_invisible(character)
            || get_general_category(character) == GeneralCategory::SpaceSeparator
    })
}

/// Escapes the control and invisible characters of prose. It leaves the output of [`escape_bytes`]
/// unchanged.
pub fn escape_control_codes(text: &str) -> String {
    escape(text.as_bytes(), is_invisible)
}

/// Whether the output of [`escape_bytes`] contains an escape.
pub fn has_escapes(escaped: &str) -> bool {
    escaped.contains(['⟦', CARRIAGE_RETURN_SYMBOL])
}

/// `needs_escape` is called for non-ASCII characters only.
fn escape(bytes: &[u8], needs_escape: impl Fn(char) -> bool) -> String {
    let mut output = String::with_capacity(bytes.len());
    let mut raw_bytes = Vec::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_ascii_control() && !matches!(character, '\n' | '\t' | '\r') {
                raw_bytes.push(character as u8);
                continue;
            }
            flush_raw_bytes(&mut raw_bytes, &mut output);
            if character == '\r' {
                output.push(CARRIAGE_RETURN_SYMBOL);
            } else if character.is_ascii()
                || !needs_escape(character)
                || completes_emoji(&output, character)
            {
                output.push(character);
            } else {
                write!(output, "⟦U+{:04X}⟧", u32::from(character))
                    .expect("writing to a string cannot fail");
            }
        }
        raw_bytes.extend(chunk.invalid());
    }
    flush_raw_bytes(&mut raw_bytes, &mut output);
    output
}

/// Writes consecutive raw bytes as one escape, which bounds the size of text in a legacy encoding.
fn flush_raw_bytes(raw_bytes: &mut Vec<u8>, output: &mut String) {
    if raw_bytes.is_empty() {
        return;
    }
    output.push_str("⟦0x");
    for byte in raw_bytes.drain(..) {
        write!(output, "{byte:02X}").expect("writing to a string cannot fail");
    }
    output.push('⟧');
}

/// Whether `character` selects the emoji presentation of the symbol at the end of `output`.
fn completes_emoji(output: &str, character: char) -> bool {
    character == EMOJI_PRESENTATION_SELECTOR
        && output.ends_with(|last| {
            last != CARRIAGE_RETURN_SYMBOL
                && get_general_category(last) == GeneralCategory::OtherSymbol
        })
}

/// Whether `character` has no glyph, or changes the layout of the text around it.
fn is_invisible(character: char) -> bool {
    use GeneralCategory::{
        Control, Format, LineSeparator, ParagraphSeparator, PrivateUse, Unassigned,
    };
    let has_invisible_category = matches!(
        get_general_category(character),
        Control | Format | LineSeparator | ParagraphSeparator | PrivateUse | Unassigned
    );
    // The remaining default-ignorable code points, and the blank braille pattern.
    let is_ignorable = matches!(
        u32::from(character),
        0x34F | 0x115F | 0x1160 | 0x17B4 | 0x17B5 | 0x180B..=0x180F | 0x2800 | 0x3164
            | 0xFE00..=0xFE0F | 0xFFA0 | 0xE0100..=0xE01EF
    );
    has_invisible_category || is_ignorable
}
