//! Regular expressions for lines of output, which are compiled when they are first used.

use std::{borrow::Cow, sync::OnceLock};

use regex::bytes::{Regex, RegexBuilder};

/// Classes such as `\w` are ASCII only, which keeps the Unicode tables out of the program.
pub(crate) struct Pattern {
    source: &'static str,
    regex: OnceLock<Regex>,
}

impl Pattern {
    pub(crate) const fn new(source: &'static str) -> Self {
        Self { source, regex: OnceLock::new() }
    }

    pub(crate) fn matches(&self, line: &str) -> bool {
        self.regex().is_match(line.as_bytes())
    }

    /// Where the first match starts.
    pub(crate) fn find(&self, line: &str) -> Option<usize> {
        self.regex().find(line.as_bytes()).map(|found| found.start())
    }

    /// The first `N` groups of the first match. A group that took no part in it is empty.
    pub(crate) fn groups<'a, const N: usize>(&self, line: &'a str) -> Option<[&'a str; N]> {
        // Most lines do not match, and this test tells so without allocating.
        if !self.matches(line) {
            return None;
        }
        let groups = self.regex().captures(line.as_bytes())?;
        Some(std::array::from_fn(|index| groups.get(index + 1).and_then(|group| line.get(group.range())).unwrap_or("")))
    }

    /// The line without any of the matches.
    pub(crate) fn remove_from<'a>(&self, line: &'a str) -> Cow<'a, [u8]> {
        self.regex().replace_all(line.as_bytes(), b"".as_slice())
    }

    fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| pattern(self.source))
    }
}

pub(crate) fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).build().expect("a literal pattern compiles")
}
