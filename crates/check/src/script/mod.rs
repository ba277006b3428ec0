//! Reads a shell script without running it.
//!
//! The reader knows bash's grammar well enough to find commands and pipelines. It accepts any text, and where the text
//! makes no sense it notes that and reads on. Only the shell itself is trusted to say that a script is wrong.

mod grammar;
mod redirections;
mod roles;
mod syntax;
mod words;

use std::ops::Range;

pub(crate) use roles::Role;
pub use syntax::syntax_error;

/// The rest of a longer script is not read.
const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// Reading stops at anything that is nested deeper.
const MAX_DEPTH: usize = 48;

/// A program, builtin or function, with its arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Simple {
    /// Without quotes, redirections and leading assignments, and never empty. `$NAME` and `$(...)` stay as written.
    pub words: Vec<String>,
    /// Its failure is not plainly the script's: it is under `!`, or in a condition.
    pub is_negated: bool,
    /// Something else decides by its output: it is in `$(...)`, or piped into a program such as `grep`.
    pub output_is_examined: bool,
    /// Its standard output does not reach the script's whole: it is redirected, captured, or piped into anything but
    /// `tee` and `cat`.
    pub is_silenced: bool,
}

/// Every simple command of a script, in the order in which they begin.
pub fn commands(script: &str) -> Vec<Simple> {
    outline(script).commands
}

#[derive(Default)]
pub(crate) struct Outline {
    pub(crate) commands: Vec<Simple>,
    /// Those of two stages or more, outside `$(...)` and its like.
    pub(crate) pipelines: Vec<Pipeline>,
    /// Part of the text was not understood, so the rest may have been misread.
    pub(crate) is_odd: bool,
}

pub(crate) struct Pipeline {
    pub(crate) stages: Vec<Stage>,
}

pub(crate) struct Stage {
    /// Where it stands in the script, in bytes, with its redirections.
    pub(crate) span: Range<usize>,
    pub(crate) role: Role,
}

impl Pipeline {
    /// Which stage gives the verdict: the last one that does more than show its input.
    pub(crate) fn decider(&self) -> usize {
        self.stages.iter().rposition(|stage| !stage.role.only_shows()).unwrap_or(0)
    }

    pub(crate) fn ends_in_viewer(&self) -> bool {
        self.decider() + 1 < self.stages.len()
    }
}

pub(crate) fn outline(script: &str) -> Outline {
    let end = script.floor_char_boundary(MAX_SCRIPT_BYTES);
    let mut outline = Reader::new(&script.as_bytes()[..end], 0).read_script();
    outline.commands.retain(|command| !command.words.is_empty());
    outline.is_odd |= end < script.len();
    outline
}

/// A place in a script, and what was found before it. The modules beside this one each read one part of the language.
struct Reader<'a> {
    text: &'a [u8],
    /// Never beyond the end of the text.
    at: usize,
    /// Where the last word or bracket ended. Blanks and a comment may lie between that and `at`.
    token_end: usize,
    depth: usize,
    /// Those whose text begins after the next line break.
    here_documents: Vec<redirections::HereDocument>,
    found: Outline,
}

impl<'a> Reader<'a> {
    fn new(text: &'a [u8], depth: usize) -> Self {
        Self { text, at: 0, token_end: 0, depth, here_documents: Vec::new(), found: Outline::default() }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    fn sees(&self, text: &str) -> bool {
        self.rest().starts_with(text.as_bytes())
    }

    fn advance(&mut self, bytes: usize) {
        self.at = (self.at + bytes).min(self.text.len());
    }

    fn take(&mut self, text: &str) -> bool {
        let is_there = self.sees(text);
        if is_there {
            self.advance(text.len());
            self.token_end = self.at;
        }
        is_there
    }

    fn expect(&mut self, text: &str) {
        if !self.take(text) {
            self.found.is_odd = true;
        }
    }

    /// Every recursion goes through here, which bounds the stack.
    fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth >= MAX_DEPTH {
            self.found.is_odd = true;
            self.at = self.text.len();
            return;
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }

    fn negate(&mut self, commands: Range<usize>) {
        for command in &mut self.found.commands[commands] {
            command.is_negated = true;
        }
    }

    fn examine(&mut self, commands: Range<usize>) {
        for command in &mut self.found.commands[commands] {
            command.output_is_examined = true;
        }
    }

    fn silence(&mut self, commands: Range<usize>) {
        for command in &mut self.found.commands[commands] {
            command.is_silenced = true;
        }
    }

    /// The commands that were found after the first `count`.
    fn commands_since(&self, count: usize) -> Range<usize> {
        count..self.found.commands.len()
    }
}
