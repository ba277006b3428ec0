//! Follows one log through rotation and truncation, also those that happened while lookout was down.
//!
//! Paths and inodes get reused, so a cursor knows its file by content: its first bytes, and those before the offset.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::stored::TailRecord;
use crate::lines::Line;

const MARK_BYTES: u64 = 1024;
/// How many files beside the log are looked at to find where it went.
const MAX_NEIGHBOURS: usize = 10_000;

/// Reads a log that may be rotated, truncated or replaced at any time.
pub(super) struct Tail {
    path: PathBuf,
    cursor: TailRecord,
    open: Option<(PathBuf, File)>,
}

/// `None` if the file is shorter than `offset`.
fn mark(file: &File, offset: u64) -> Option<String> {
    let length = offset.min(MARK_BYTES);
    let mut hasher = blake3::Hasher::new();
    let mut bytes = vec![0; length as usize];
    for start in [0, offset - length] {
        file.read_exact_at(&mut bytes, start).ok()?;
        hasher.update(&bytes);
    }
    Some(hasher.finalize().to_hex()[..32].into())
}

/// Opening a pipe would wait for its writer.
fn open_regular(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() { File::open(path) } else { Err(io::Error::other("it is not a regular file")) }
}

/// A rotated file's name without its number or date.
fn shape(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().replace(|c: char| c.is_ascii_digit(), "")
}

impl TailRecord {
    fn points_into(&self, file: &File) -> bool {
        match self.position.offset {
            0 => file.metadata().is_ok_and(|file| self.inode.is_none_or(|inode| inode == file.ino())),
            offset => mark(file, offset).is_some_and(|mark| mark == self.mark),
        }
    }
}

impl Tail {
    pub(super) fn new(path: PathBuf, cursor: TailRecord) -> Self {
        Self { path, cursor, open: None }
    }

    pub(super) fn cursor(&self) -> &TailRecord {
        &self.cursor
    }

    /// Gives the next lines to `each`, and says whether more can be read at once.
    pub(super) fn read(&mut self, mut each: impl FnMut(&Path, Line<'_>)) -> io::Result<bool> {
        self.open.take_if(|(_, file)| !self.cursor.points_into(file));
        if self.open.is_none() {
            self.find()?;
        }
        let Some((name, file)) = &self.open else { return Ok(false) };
        let own = file.metadata()?;
        // A daemon writes to its old file until it has reopened its log, which shows in the new one's first byte.
        let finished = fs::metadata(&self.path).is_ok_and(|now| now.ino() != own.ino() && now.len() > 0);
        let before = self.cursor.position;
        let more = self.cursor.position.read(file, finished, |line| each(name, line))?;
        if self.cursor.position != before {
            self.cursor.mark = mark(file, self.cursor.position.offset).unwrap_or_default();
        }
        if finished && !more {
            self.move_on(&own)?;
        }
        Ok(more || finished)
    }

    /// Opens the file that the cursor points into, wherever it is now, or else starts the log afresh.
    fn find(&mut self) -> io::Result<()> {
        let current = match open_regular(&self.path) {
            Ok(file) => Some(file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        if current.as_ref().is_some_and(|file| self.cursor.points_into(file)) {
            return current.map_or(Ok(()), |file| self.continue_in(self.path.clone(), file));
        }
        if self.cursor.inode.is_none() {
            return Ok(());
        }
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let holders = self.neighbours().into_iter().filter_map(|(path, metadata)| {
            let may_be_it = self.cursor.position.offset > 0 || shape(&path).starts_with(&stem);
            if !may_be_it {
                return None;
            }
            let file = open_regular(&path).ok().filter(|file| self.cursor.points_into(file))?;
            Some((metadata.len(), path, file))
        });
        match (holders.max_by_key(|(length, ..)| *length), current) {
            (Some((_, path, file)), _) => self.continue_in(path, file),
            (None, Some(file)) => {
                if self.cursor.position.offset > 0 {
                    tracing::info!("{} was truncated or replaced, and is read from its start", self.path.display());
                }
                self.cursor = TailRecord::default();
                self.continue_in(self.path.clone(), file)
            }
            (None, None) => Ok(()),
        }
    }

    /// Goes from a finished file to the one written after it: another rotated one, or the log itself.
    fn move_on(&mut self, finished: &Metadata) -> io::Result<()> {
        let written = |file: &Metadata| (file.mtime(), file.mtime_nsec());
        let neighbours = self.neighbours();
        let own_shape = neighbours.iter().find(|(_, file)| file.ino() == finished.ino()).map(|(path, _)| shape(path));
        let later = neighbours.into_iter().filter(|(path, file)| {
            written(file) > written(finished) && file.ino() != finished.ino() && own_shape == Some(shape(path))
        });
        let path = later.min_by_key(|(_, file)| written(file)).map_or_else(|| self.path.clone(), |(path, _)| path);
        let file = open_regular(&path)?;
        // An editor saves by writing a copy and renaming it, after which the cursor still holds.
        if !self.cursor.points_into(&file) {
            self.cursor = TailRecord::default();
        }
        self.continue_in(path, file)
    }

    fn continue_in(&mut self, path: PathBuf, file: File) -> io::Result<()> {
        self.cursor.inode = Some(file.metadata()?.ino());
        self.open = Some((path, file));
        Ok(())
    }

    fn neighbours(&self) -> Vec<(PathBuf, Metadata)> {
        let entries = self.path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let files = entries.take(MAX_NEIGHBOURS).filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
        files.filter(|(path, file)| file.is_file() && *path != self.path).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::Write,
        time::{Duration, SystemTime},
    };

    use super::*;
    use crate::lines::MAX_LINE_BYTES;

    fn drain(tail: &mut Tail) -> Vec<String> {
        let mut lines = Vec::new();
        let mut keep = |_: &Path, line: Line<'_>| {
            lines.push(
                line.bytes.map_or(format!("long:{}", line.number), |bytes| String::from_utf8_lossy(bytes).into()),
            );
        };
        while tail.read(&mut keep).unwrap() {}
        lines
    }

    fn append(path: &Path, text: &str) -> File {
        let mut file = File::options().append(true).create(true).open(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    }

    #[test]
    fn the_mark_that_stored_cursors_hold_keeps_its_value() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("events.jsonl");
        append(&log, "a\nb\n");
        assert_eq!(mark(&File::open(log).unwrap(), 2).unwrap(), blake3::hash(b"a\na\n").to_hex()[..32]);
    }

    #[test]
    fn a_line_over_the_limit_is_skipped_once_even_across_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("events.jsonl");
        append(&log, &format!("\u{feff}a\r\n\r\n{}", "x".repeat(MAX_LINE_BYTES + 10)));
        let mut tail = Tail::new(log.clone(), TailRecord::default());
        assert_eq!(drain(&mut tail), ["a", "long:3"]);
        append(&log, "xx\nb\n");
        assert_eq!(drain(&mut Tail::new(log, tail.cursor().clone())), ["b"]);
    }

    /// Random appends, half lines, rotations, truncations and restarts must give every line once, in order.
    #[test]
    fn every_line_arrives_once_whatever_happens_to_the_file() {
        for seed in 1..=300_u64 {
            let mut random = fastrand::Rng::with_seed(seed);
            let folder = tempfile::tempdir().unwrap();
            let log = folder.path().join("events.jsonl");
            let (mut written, mut read) = (vec!["first".to_owned()], Vec::new());
            append(&log, "first\n").set_modified(SystemTime::UNIX_EPOCH).unwrap();
            let mut tail = Tail::new(log.clone(), TailRecord::default());
            read.extend(drain(&mut tail));
            for step in 1..40 {
                let rotated = folder.path().join(format!("events.jsonl.{step}"));
                let stamp =
                    |file: File, step| file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(step)).unwrap();
                match random.u8(..8) {
                    0 => fs::rename(&log, &rotated).unwrap(),
                    1 => {
                        fs::copy(&log, &rotated).unwrap();
                        stamp(append(&rotated, ""), step - 1);
                        File::create(&log).unwrap();
                    }
                    2 => {
                        read.extend(drain(&mut tail));
                        File::create(&log).unwrap();
                    }
                    3 => tail = Tail::new(log.clone(), tail.cursor().clone()),
                    _ => {}
                }
                append(&log, "line ");
                append(&log, &format!("{step}\nhalf "));
                if random.u8(..3) == 0 {
                    read.extend(drain(&mut tail));
                }
                stamp(append(&log, &format!("{step}\n")), step);
                written.extend([format!("line {step}"), format!("half {step}")]);
                // A file that is emptied and moved before any of it was read cannot be told from a stranger's.
                if fs::read_to_string(&log).unwrap().lines().count() == 2 && !rotated.exists() {
                    read.extend(drain(&mut tail));
                }
            }
            read.extend(drain(&mut tail));
            assert_eq!(read, written, "seed {seed}");
        }
    }
}
