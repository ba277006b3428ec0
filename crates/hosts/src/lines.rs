//! Reads whole lines in bounded memory: from a stream, or from a position in a growing file.

use std::{fs::File, io, os::unix::fs::FileExt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

pub(crate) const MAX_LINE_BYTES: usize = 16 * 1024 * 1024;
/// How much one call reads, unless a single line is longer.
const CHUNK_BYTES: usize = 256 * 1024;
const STREAM_BUFFER_BYTES: usize = 64 * 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The lines of a stream, as bytes. A line that is too long is an error, and a cancelled read loses no part of one.
pub(crate) fn of_stream<R: AsyncRead>(stream: R, max_bytes: usize) -> FramedRead<R, AnyDelimiterCodec> {
    FramedRead::with_capacity(
        stream,
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), max_bytes),
        STREAM_BUFFER_BYTES,
    )
}

/// A place in a file. It is a part of stored cursors, and so of the store's format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Position {
    pub offset: u64,
    /// How many lines lie before the offset.
    pub line: u64,
    /// The offset is inside a line that is too long.
    skipping: bool,
}

/// One line of a file, without the space around it.
pub(crate) struct Line<'a> {
    pub number: u64,
    /// `None` for a line over [`MAX_LINE_BYTES`].
    pub bytes: Option<&'a [u8]>,
    /// The place just past what has been read of it.
    pub end: Position,
}

impl Position {
    /// Gives the next lines that are not blank to `each`, and says whether more can be read at once.
    /// Half a line waits for its end, unless the file is `finished`.
    pub(crate) fn read(&mut self, file: &File, finished: bool, each: impl FnMut(Line<'_>)) -> io::Result<bool> {
        self.read_into(&mut Vec::new(), file, finished, each)
    }

    /// The same, for a caller that keeps the lines. They lie in `buffer`, which must be empty.
    pub(crate) fn read_into<'a>(
        &mut self,
        buffer: &'a mut Vec<u8>,
        file: &File,
        finished: bool,
        mut each: impl FnMut(Line<'a>),
    ) -> io::Result<bool> {
        let unread = usize::try_from(file.metadata()?.len().saturating_sub(self.offset)).unwrap_or(usize::MAX);
        let mut complete = None;
        while complete.is_none() && buffer.len() < unread && buffer.len() <= MAX_LINE_BYTES + 1 {
            let had = buffer.len();
            buffer.resize(had + CHUNK_BYTES.min(unread - had), 0);
            let got = file.read_at(&mut buffer[had..], self.offset + had as u64)?;
            buffer.truncate(had + got);
            if got == 0 {
                return Ok(false);
            }
            complete = memchr::memrchr(b'\n', &buffer[had..]).map(|at| had + at + 1);
        }
        let more = buffer.len() < unread;
        if finished && !more && !buffer.is_empty() {
            complete = Some(buffer.len());
        }
        let Some(complete) = complete else {
            if self.skipping || buffer.len() > MAX_LINE_BYTES + 1 {
                self.offset += buffer.len() as u64;
                if !std::mem::replace(&mut self.skipping, true) {
                    each(Line { number: self.line + 1, bytes: None, end: *self });
                }
            }
            return Ok(more);
        };
        let mut start = 0;
        let unterminated = (buffer[complete - 1] != b'\n').then_some(complete);
        for end in memchr::memchr_iter(b'\n', &buffer[..complete]).chain(unterminated) {
            let line = &buffer[start..end];
            let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
            self.line += 1;
            if !std::mem::take(&mut self.skipping) && !line.is_empty() {
                let end = Self { offset: self.offset + complete.min(end + 1) as u64, ..*self };
                each(Line { number: self.line, bytes: (line.len() <= MAX_LINE_BYTES).then_some(line), end });
            }
            start = end + 1;
        }
        self.offset += complete as u64;
        Ok(more)
    }
}
