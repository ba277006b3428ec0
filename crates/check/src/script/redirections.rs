//! Reads redirections and here-documents, and follows where a command's output goes.

use std::mem;

use super::Reader;

/// Each comes before any that it begins with.
const OPERATORS: [&str; 12] = ["&>>", "&>", "<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">"];

pub(super) struct HereDocument {
    last_line: String,
    ignores_tabs: bool,
}

/// Which of a command's streams no longer lead to the script's output.
#[derive(Default)]
pub(super) struct Streams {
    pub(super) is_stdout_lost: bool,
    is_stderr_lost: bool,
}

impl Streams {
    fn redirect(&mut self, descriptor: &[u8], operator: &str, target: &str) {
        let is_lost = match (operator, target) {
            (">&", "1") | (_, "/dev/stdout" | "/dev/fd/1") => self.is_stdout_lost,
            (">&", "2") | (_, "/dev/stderr" | "/dev/fd/2") => self.is_stderr_lost,
            _ => true,
        };
        match descriptor {
            _ if operator.starts_with('&') => (self.is_stdout_lost, self.is_stderr_lost) = (is_lost, is_lost),
            b"" | b"1" => self.is_stdout_lost = is_lost,
            b"2" => self.is_stderr_lost = is_lost,
            _ => {}
        }
    }
}

impl Reader<'_> {
    /// Skips blanks. False if no redirection follows them.
    pub(super) fn read_redirection(&mut self, streams: &mut Streams) -> bool {
        self.skip_blanks();
        let digits = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (descriptor, rest) = self.rest().split_at(digits);
        let Some(operator) = OPERATORS.into_iter().find(|operator| rest.starts_with(operator.as_bytes())) else {
            return false;
        };
        let is_substitution = rest.starts_with(b"<(") || rest.starts_with(b">(");
        // In `sleep 1&>log` the number is a word.
        if is_substitution || (digits > 0 && operator.starts_with('&')) {
            return false;
        }
        self.advance(digits + operator.len());
        self.skip_blanks();
        match self.read_word() {
            None => self.found.is_odd = true,
            Some(last_line) if operator == "<<" || operator == "<<-" => {
                self.here_documents.push(HereDocument { last_line, ignores_tabs: operator == "<<-" });
            }
            Some(_) if operator.starts_with('<') => {}
            Some(target) => streams.redirect(descriptor, operator, &target),
        }
        true
    }

    /// Begins at the start of a line.
    pub(super) fn skip_here_documents(&mut self) {
        for document in mem::take(&mut self.here_documents) {
            while self.peek().is_some() {
                let rest = self.rest();
                let mut line = &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
                self.advance(line.len() + 1);
                while let (true, [b'\t', unindented @ ..]) = (document.ignores_tabs, line) {
                    line = unindented;
                }
                if line == document.last_line.as_bytes() {
                    break;
                }
            }
        }
    }
}
