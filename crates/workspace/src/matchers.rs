//! Compiles the text of an ignore file, and remembers the result.
//!
//! Every round reads the same ignore files, and compiling them takes longer than walking a small folder does.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// When the remembered texts would pass either bound, they are all forgotten. A matcher is many times its text's size.
const MAX_REMEMBERED_BYTES: usize = 32 << 10;
const MAX_REMEMBERED_FILES: usize = 64;

pub(crate) static MATCHERS: Matchers = Matchers::new();

/// The key is a file's whole text, so an edited file never gets the matcher of its old one.
pub(crate) struct Matchers(Mutex<BTreeMap<Vec<u8>, Arc<Gitignore>>>);

impl Matchers {
    const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// `None` if the text has no pattern, or cannot be compiled.
    pub(crate) fn of(&self, text: &[u8]) -> Option<Arc<Gitignore>> {
        if let Some(matcher) = self.remembered().get(text) {
            return Some(matcher.clone());
        }
        let matcher = Arc::new(compile(text)?);
        if text.len() <= MAX_REMEMBERED_BYTES {
            let mut remembered = self.remembered();
            let bytes: usize = remembered.keys().map(Vec::len).sum();
            if bytes + text.len() > MAX_REMEMBERED_BYTES || remembered.len() == MAX_REMEMBERED_FILES {
                remembered.clear();
            }
            remembered.insert(text.to_vec(), matcher.clone());
        }
        Some(matcher)
    }

    fn remembered(&self) -> MutexGuard<'_, BTreeMap<Vec<u8>, Arc<Gitignore>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn compile(text: &[u8]) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new(".");
    for line in String::from_utf8_lossy(text).trim_start_matches('\u{feff}').lines() {
        // Git too passes over a line that it cannot read.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().filter(|matcher| !matcher.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_compiled_once_and_an_edited_one_anew() {
        let matchers = Matchers::new();
        let first = matchers.of(b"*.log\n").unwrap();
        let edited = matchers.of(b"*.tmp\n").unwrap();

        assert!(Arc::ptr_eq(&first, &matchers.of(b"*.log\n").unwrap()));
        assert!(first.matched("a.log", false).is_ignore());
        assert!(edited.matched("a.log", false).is_none());
        assert!(edited.matched("a.tmp", false).is_ignore());
    }

    #[test]
    fn texts_of_any_number_and_size_match_and_stay_within_the_bounds() {
        for padding in [0, 5000, MAX_REMEMBERED_BYTES] {
            let matchers = Matchers::new();
            for number in 0..100 {
                let text = format!("file-{number}\n#{}\n", "x".repeat(padding));
                assert!(matchers.of(text.as_bytes()).unwrap().matched(format!("file-{number}"), false).is_ignore());
                let remembered = matchers.remembered();
                assert!(remembered.len() <= MAX_REMEMBERED_FILES);
                assert!(remembered.keys().map(Vec::len).sum::<usize>() <= MAX_REMEMBERED_BYTES);
            }
        }
    }
}
