//! Cuts a stream of bytes into lines of plain text, in bounded memory.

/// A longer line is given in pieces.
const MAX_LINE_BYTES: usize = 16 << 10;

/// A line ends at LF, CR or CRLF, and comes without escape sequences or control characters.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
    after_return: bool,
}

impl Lines {
    pub fn push(&mut self, mut bytes: &[u8], on_line: &mut dyn FnMut(&str)) {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            self.partial.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
            while self.partial.len() > MAX_LINE_BYTES {
                let starts_character = |&at: &usize| self.partial[at] & 0xc0 != 0x80;
                let cut = (MAX_LINE_BYTES - 3..=MAX_LINE_BYTES).rev().find(starts_character).unwrap_or(MAX_LINE_BYTES);
                emit(self.partial.drain(..cut).as_slice(), on_line);
            }
            let Some(end) = end else { return };
            emit(&self.partial, on_line);
            self.partial.clear();
            self.after_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
    }

    /// Gives the last line, if it had no ending.
    pub fn finish(self, on_line: &mut dyn FnMut(&str)) {
        if !self.partial.is_empty() {
            emit(&self.partial, on_line);
        }
    }
}

/// Each line is stripped by itself, so that an escape sequence that never ends cannot swallow the rest of the output.
fn emit(line: &[u8], on_line: &mut dyn FnMut(&str)) {
    let text = String::from_utf8_lossy(line);
    if line.iter().any(|&byte| byte.is_ascii_control() && byte != b'\t') {
        on_line(&anstream::adapter::strip_str(&text).to_string());
    } else {
        on_line(&text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(bytes: &[u8], chunk: usize) -> Vec<String> {
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        let mut keep = |line: &str| found.push(line.to_owned());
        bytes.chunks(chunk).for_each(|chunk| lines.push(chunk, &mut keep));
        lines.finish(&mut keep);
        found
    }

    #[test]
    fn lines_are_the_same_wherever_a_read_ends() {
        let bytes = b"\x1b[31mred\x1b[0m\r\n10%\r20%\n\n\xc3\xa9\xff\0\n\x1b]open\nlast";
        for chunk in 1..=bytes.len() {
            assert_eq!(split(bytes, chunk), ["red", "10%", "20%", "", "é\u{fffd}", "", "last"]);
        }
    }

    #[test]
    fn a_long_line_is_split_between_characters() {
        let line = "€".repeat(MAX_LINE_BYTES);
        let pieces = split(line.as_bytes(), 1000);
        assert!(pieces.iter().all(|piece| piece.len() <= MAX_LINE_BYTES));
        assert_eq!(pieces.concat(), line);
    }
}
