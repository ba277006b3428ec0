//! Keeps text from agents, checks and users as text: bounded, free of control codes, and unable to leave its fence.

use std::{borrow::Cow, hash::Hasher};

const ELLIPSIS: &str = "…";

/// The start of `text`, in at most `bytes` bytes.
pub fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes {
        return text.into();
    }
    let end = text.floor_char_boundary(bytes.saturating_sub(ELLIPSIS.len()));
    [&text[..end], ELLIPSIS].concat().into()
}

/// The start and the end of `text`, in at most `bytes` bytes.
pub fn clip_middle(text: &str, bytes: usize) -> Cow<'_, str> {
    const GAP: &str = "\n[…]\n";
    if text.len() <= bytes {
        return text.into();
    }
    let half = bytes.saturating_sub(GAP.len()) / 2;
    [&text[..text.floor_char_boundary(half)], GAP, &text[text.ceil_char_boundary(text.len() - half)..]].concat().into()
}

/// Control codes, and the marks that break a line or reorder it on a screen.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with its lines and tabs, and with nothing that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.chars().filter(|&c| c == '\n' || c == '\t' || !is_unsafe(c)).collect()
}

/// `text` as one printable line of at most `bytes` bytes.
pub fn one_line(text: &str, bytes: usize) -> String {
    let words: Vec<&str> = text.split(|c: char| c.is_whitespace() || is_unsafe(c)).filter(|w| !w.is_empty()).collect();
    clip(&words.join(" "), bytes).into_owned()
}

/// The line, counted from 1, that has the byte at this offset.
pub fn line_number(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// Whether `word` is in `text`, and not only as a piece of a longer name.
pub fn has_word(text: &str, word: &str) -> bool {
    text.contains(word) && text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|found| found == word)
}

/// A name as one word, which cannot pass for a sentence of lookout's.
pub(crate) fn safe_name(name: &str) -> String {
    const MAX_NAME_CHARS: usize = 64;
    let keep = |c: char| if c.is_alphanumeric() || "._-/@".contains(c) { c } else { '_' };
    name.chars().take(MAX_NAME_CHARS).map(keep).collect()
}

/// `text` between fences that are longer than any in it.
pub fn fenced(text: &str) -> String {
    // Control codes go first: dropping one could join two runs of backticks.
    let text = printable(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

/// `text`, fenced in at most `bytes` bytes.
pub(crate) fn fenced_within(text: &str, bytes: usize) -> String {
    let whole = fenced(&clip(text, bytes.saturating_sub(10)));
    // Text of nothing but backticks needs two fences as long as itself.
    if whole.len() <= bytes { whole } else { fenced(&clip(text, bytes.saturating_sub(10) / 3)) }
}

/// The first few of `names` on one line, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    const MAX_BYTES_EACH: usize = 120;
    let names: Vec<String> = names.iter().map(|name| one_line(name.as_ref(), MAX_BYTES_EACH)).collect();
    first_few(&names, SHOWN)
}

/// `a, b and 3 more`.
pub(crate) fn first_few(items: &[String], most: usize) -> String {
    let shown = items[..most.min(items.len())].join(", ");
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// FNV-1a. Its values are stored, so it must not change between versions as the standard hasher may.
pub fn fingerprint(text: &str) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(text.as_bytes());
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_close_its_fence() {
        assert_eq!(fenced("a\n````\nb"), "`````\na\n````\nb\n`````\n");
        assert_eq!(fenced("``\u{1b}`"), "````\n```\n````\n");
    }

    #[test]
    fn a_bounded_fence_stays_in_bounds_whatever_the_text() {
        for text in ["`".repeat(5000), "é".repeat(5000), "x".repeat(990)] {
            assert!(fenced_within(&text, 1000).len() <= 1000);
        }
    }

    #[test]
    fn a_fingerprint_is_the_one_that_stores_hold() {
        assert_eq!(fingerprint("a"), 0xaf63_dc4c_8601_ec8c);
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip("ééééé", 8), "éé…");
        assert_eq!(clip_middle(&"é".repeat(50), 17), "éé\n[…]\néé");
    }

    #[test]
    fn names_and_lines_lose_what_could_forge_another_line() {
        assert_eq!(safe_name("a\n- b: met its goal"), "a_-_b__met_its_goal");
        assert_eq!(one_line("a\r\n\u{1b}[2Jb\u{202e}c", 80), "a [2Jb c");
    }
}
