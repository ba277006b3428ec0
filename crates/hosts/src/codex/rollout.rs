//! Opens a rollout file, which Codex may have compressed since it was last written.
//!
//! A log is always named by its plain path, and a position in it counts plain bytes. So a cursor holds when Codex
//! compresses the file, and when a resume unpacks it again.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::record::{Header, Record};
use crate::lines::{Line, Position};

const MAX_HEADER_BYTES: u64 = 1024 * 1024;
/// A compressed log that is larger than this when unpacked cannot be read.
const MAX_UNPACKED_BYTES: u64 = 4 * 1024 * 1024 * 1024;

/// Reads one thread's log. It unpacks a compressed one only once.
#[derive(Default)]
pub(super) struct Reader(Option<Unpacked>);

struct Unpacked {
    /// The path of the compressed file, its size and its time of change.
    source: (PathBuf, u64, SystemTime),
    /// A temporary file, which is dropped once it has been read to its end.
    copy: Option<File>,
}

impl Reader {
    /// Gives the next lines to `each`, and says whether there are more. `NotFound`: the log is there in neither form.
    pub(super) fn read(&mut self, log: &Path, position: &mut Position, each: impl FnMut(Line<'_>)) -> io::Result<bool> {
        match File::open(log) {
            Ok(file) => {
                self.0 = None;
                return position.read(&file, false, each);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let path = compressed(log);
        let metadata = fs::metadata(&path)?;
        let source = (path, metadata.len(), metadata.modified()?);
        let unpacked = match self.0.take() {
            Some(known) if known.source == source => self.0.insert(known),
            _ => self.0.insert(Unpacked { copy: Some(unpack(&source.0)?), source }),
        };
        let Some(copy) = &unpacked.copy else { return Ok(false) };
        let more = position.read(copy, false, each)?;
        if !more {
            unpacked.copy = None;
        }
        Ok(more)
    }
}

fn compressed(log: &Path) -> PathBuf {
    log.with_added_extension("zst")
}

fn unpack(path: &Path) -> io::Result<File> {
    let plain = zstd::Decoder::new(File::open(path)?)?;
    // A missing temporary folder must not be taken for a missing log.
    let mut copy = tempfile::tempfile().map_err(io::Error::other)?;
    if io::copy(&mut plain.take(MAX_UNPACKED_BYTES + 1), &mut copy)? > MAX_UNPACKED_BYTES {
        return Err(ErrorKind::FileTooLarge.into());
    }
    Ok(copy)
}

/// The first record of a log.
pub(super) fn header(log: &Path) -> Option<Header> {
    // Opening a named pipe would block.
    let text: Box<dyn Read> = if log.is_file() {
        Box::new(File::open(log).ok()?)
    } else if compressed(log).is_file() {
        Box::new(zstd::Decoder::new(File::open(compressed(log)).ok()?).ok()?)
    } else {
        return None;
    };
    let mut line = Vec::new();
    BufReader::new(text.take(MAX_HEADER_BYTES)).read_until(b'\n', &mut line).ok()?;
    if let Record::Header(header) = Record::parse(&line).ok()??.record { Some(header) } else { None }
}
