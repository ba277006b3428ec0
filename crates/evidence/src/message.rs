//! Collects the few lines that say what went wrong in one test or diagnostic.

use std::collections::VecDeque;

use lookout_core::{Problem, text};

use crate::volatile;

/// With its place, a message has one line more.
const MAX_LINES: usize = 7;
const MAX_MESSAGE_BYTES: usize = 600;
const MAX_PLACE_BYTES: usize = 150;
const MAX_NAME_BYTES: usize = 400;
/// This much of a line counts towards the fingerprint.
const MAX_KEPT_LINE_BYTES: usize = 500;
/// One long line must leave room for the next, which often has the other value of a comparison.
const MAX_SHOWN_LINE_BYTES: usize = 220;

/// A message that is being read.
#[derive(Clone, Default)]
pub(crate) struct Message {
    lines: VecDeque<String>,
    place: Option<String>,
    /// The lines begin where the failure does, and not in what the test printed before it.
    found_start: bool,
    closed: bool,
}

impl Message {
    pub(crate) fn of(line: &str) -> Self {
        let mut message = Self::default();
        message.push(line);
        message
    }

    /// Adds a line, unless it is blank or the message is full or closed.
    pub(crate) fn push(&mut self, line: &str) {
        if !self.closed && !self.is_full() && !line.trim().is_empty() {
            self.lines.push_back(text::clip(line.trim_end(), MAX_KEPT_LINE_BYTES).into_owned());
        }
    }

    /// Adds a line of all that a test printed. The message is what follows the first line that starts a failure,
    /// or else the last lines.
    pub(crate) fn push_output(&mut self, line: &str, starts_failure: bool) {
        if !self.closed && !self.found_start && !line.trim().is_empty() {
            if starts_failure {
                self.lines.clear();
                self.found_start = true;
            } else if self.is_full() {
                self.lines.pop_front();
            }
        }
        self.push(line);
    }

    /// Says where the failure happened. The first place stays.
    pub(crate) fn set_place(&mut self, place: &str) {
        if self.place.is_none() {
            self.place = Some(text::clip_middle(place, MAX_PLACE_BYTES).replace('\n', ""));
        }
    }

    pub(crate) fn place(&self) -> Option<&str> {
        self.place.as_deref()
    }

    /// Takes no more lines, as when the stack begins. The place can still be set.
    pub(crate) fn close(&mut self) {
        self.closed = true;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.lines.len() >= MAX_LINES
    }

    pub(crate) fn into_problem(self, name: &str) -> Problem {
        let name = clean_name(name);
        let place = self.place.map(|place| format!("\nat {place}")).unwrap_or_default();
        let mut steady = name.clone();
        for line in self.lines.iter().chain([&place]) {
            steady.push('\n');
            steady.push_str(&String::from_utf8_lossy(&volatile::remove(line.trim())));
        }
        let margin = self.lines.iter().map(|line| indent(line)).min().unwrap_or(0);
        let lines: Vec<_> = self.lines.iter().map(|line| text::clip(&line[margin..], MAX_SHOWN_LINE_BYTES)).collect();
        let shown = text::clip(&lines.join("\n"), MAX_MESSAGE_BYTES - place.len()).into_owned() + &place;
        let message = text::printable(shown.trim_start());
        Problem { name, message, fingerprint: text::fingerprint(&steady) }
    }
}

/// A name as one printable line of bounded length.
pub(crate) fn clean_name(name: &str) -> String {
    text::one_line(name, MAX_NAME_BYTES)
}

/// How many spaces and tabs the line starts with.
pub(crate) fn indent(line: &str) -> usize {
    line.bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}
