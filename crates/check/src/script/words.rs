//! Reads words, with their quotes and expansions, and the space between them.

use std::mem;

use super::Reader;

pub(super) fn ends_word(byte: u8) -> bool {
    b" \t\n;&|()<>".contains(&byte)
}

impl Reader<'_> {
    /// Skips a comment too, but not the line break after it.
    pub(super) fn skip_blanks(&mut self) {
        loop {
            match self.rest() {
                [b' ' | b'\t', ..] => self.advance(1),
                [b'\\', b'\n', ..] => self.advance(2),
                rest @ [b'#', ..] => self.advance(memchr::memchr(b'\n', rest).unwrap_or(rest.len())),
                _ => return,
            }
        }
    }

    pub(super) fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.sees("\n") {
            self.advance(1);
            self.skip_here_documents();
            self.skip_blanks();
        }
    }

    /// The word that begins here, without its quotes.
    pub(super) fn read_word(&mut self) -> Option<String> {
        let start = self.at;
        let mut word = Vec::new();
        loop {
            let from = self.at;
            match self.rest() {
                [b'<' | b'>', b'(', ..] => {
                    self.read_substitution();
                    word.extend_from_slice(&self.text[from..self.at]);
                }
                // A pattern such as `@(a|b)`, or the elements of an array.
                [b'?' | b'*' | b'+' | b'@' | b'!' | b'=', b'(', ..] => {
                    self.advance(1);
                    self.nested(Self::read_group);
                    word.extend_from_slice(&self.text[from..self.at]);
                }
                [] => break,
                [byte, ..] if ends_word(*byte) => break,
                _ => self.read_part(&mut word),
            }
        }
        if self.at == start {
            return None;
        }
        self.token_end = self.at;
        Some(String::from_utf8_lossy(&word).into())
    }

    /// Reads one character, quotation or expansion that stands outside quotes.
    fn read_part(&mut self, word: &mut Vec<u8>) {
        match self.rest() {
            [b'\\'] => {
                self.found.is_odd = true;
                self.advance(1);
            }
            [b'\\', b'\n', ..] => self.advance(2),
            [b'\\', escaped, ..] => {
                word.push(*escaped);
                self.advance(2);
            }
            [b'\'', quoted @ ..] => {
                let length = memchr::memchr(b'\'', quoted).unwrap_or(quoted.len());
                word.extend_from_slice(&quoted[..length]);
                self.advance(1 + length);
                self.expect("'");
            }
            [b'$', b'\'', ..] => self.read_dollar_quoted(word),
            [b'$', b'"', ..] => self.advance(1),
            [b'"', ..] => self.read_double_quoted(word),
            _ => self.read_expansion_or_byte(word),
        }
    }

    fn read_dollar_quoted(&mut self, word: &mut Vec<u8>) {
        self.advance(2);
        loop {
            let (byte, length) = match self.rest() {
                [] | [b'\'', ..] => break,
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', escaped @ (b'\\' | b'\'' | b'"'), ..] => (*escaped, 2),
                [byte, ..] => (*byte, 1),
            };
            word.push(byte);
            self.advance(length);
        }
        self.expect("'");
    }

    fn read_double_quoted(&mut self, word: &mut Vec<u8>) {
        self.advance(1);
        loop {
            match self.rest() {
                [] | [b'"', ..] => break,
                [b'\\', b'\n', ..] => self.advance(2),
                [b'\\', escaped @ (b'$' | b'`' | b'"' | b'\\'), ..] => {
                    word.push(*escaped);
                    self.advance(2);
                }
                _ => self.read_expansion_or_byte(word),
            }
        }
        self.expect("\"");
    }

    /// An expansion is kept as it is written, since its value is unknown.
    fn read_expansion_or_byte(&mut self, word: &mut Vec<u8>) {
        let start = self.at;
        match self.rest() {
            [b'$', b'$', ..] => self.advance(2),
            [b'$', b'(', ..] => {
                self.advance(1);
                if !self.read_arithmetic() {
                    self.at = start;
                    self.read_substitution();
                }
            }
            [b'$', b'{', ..] => self.nested(|reader| reader.read_parts_until("}")),
            [b'$', b'[', ..] => self.nested(|reader| reader.read_parts_until("]")),
            [b'`', ..] => self.nested(Self::read_backquoted),
            _ => self.advance(1),
        }
        word.extend_from_slice(&self.text[start..self.at]);
    }

    /// Begins at an opening of two bytes, such as `${`.
    fn read_parts_until(&mut self, closing: &str) {
        self.advance(2);
        while self.peek().is_some() && !self.sees(closing) {
            self.read_part(&mut Vec::new());
        }
        self.expect(closing);
    }

    /// Reads words between parentheses.
    fn read_group(&mut self) {
        self.advance(1);
        loop {
            match self.rest() {
                [] | [b')', ..] => break,
                [b'(', ..] => self.nested(Self::read_group),
                [b' ' | b'\t' | b'\n', ..] => self.skip_lines(),
                _ => self.read_part(&mut Vec::new()),
            }
        }
        self.expect(")");
    }

    /// False if no `((...))` begins here. `((a); b)` is two subshells.
    pub(super) fn read_arithmetic(&mut self) -> bool {
        let Some(inside) = self.rest().strip_prefix(b"((") else { return false };
        let Some(length) = closing_parenthesis(inside) else { return false };
        if !inside[length..].starts_with(b"))") {
            return false;
        }
        self.advance(2);
        let end = self.at + length;
        self.nested(|reader| {
            while reader.at < end {
                reader.read_expansion_or_byte(&mut Vec::new());
            }
        });
        self.expect("))");
        true
    }

    /// Reads `$(...)`, `<(...)` or `>(...)`.
    fn read_substitution(&mut self) {
        let (commands, pipelines) = (self.found.commands.len(), self.found.pipelines.len());
        // A line break inside does not begin the here-documents of the line outside.
        let waiting = mem::take(&mut self.here_documents);
        self.advance(2);
        self.nested(Self::read_list);
        self.expect(")");
        self.found.is_odd |= !self.here_documents.is_empty();
        self.here_documents = waiting;
        self.found.pipelines.truncate(pipelines);
        self.mark_captured(commands);
    }

    fn read_backquoted(&mut self) {
        self.advance(1);
        let mut script = Vec::new();
        loop {
            let (byte, length) = match self.rest() {
                [] | [b'`', ..] => break,
                [b'\\', escaped @ (b'$' | b'`' | b'\\'), ..] => (*escaped, 2),
                [byte, ..] => (*byte, 1),
            };
            script.push(byte);
            self.advance(length);
        }
        self.expect("`");
        let first = self.found.commands.len();
        self.found.commands.extend(Reader::new(&script, self.depth).read_script().commands);
        self.mark_captured(first);
    }

    fn mark_captured(&mut self, first: usize) {
        self.examine(self.commands_since(first));
        self.silence(self.commands_since(first));
    }
}

/// Where the parenthesis closes that was opened just before `text`.
fn closing_parenthesis(text: &[u8]) -> Option<usize> {
    /// Longer arithmetic is read as commands. Without a bound, text full of `((` would take quadratic time.
    const MAX_ARITHMETIC_BYTES: usize = 1024;
    let mut open = 0_usize;
    for (index, byte) in text.iter().take(MAX_ARITHMETIC_BYTES).enumerate() {
        match byte {
            b'(' => open += 1,
            b')' if open == 0 => return Some(index),
            b')' => open -= 1,
            _ => {}
        }
    }
    None
}
