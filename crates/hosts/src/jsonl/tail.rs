//! Follows one log through rotation, truncation and trimming, also those that happened while lookout was down.
//!
//! Paths and inodes get reused, so a cursor knows its file by content: its first bytes, and those before the offset.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::{stored::TailRecord, trimmed};
use crate::lines::Line;

const MARK_BYTES: u64 = 1024;
/// How many files beside the log are looked at to find where it went.
const MAX_NEIGHBOURS: usize = 10_000;

/// Reads a log that may be rotated, truncated or replaced at any time.
pub(super) struct Tail {
    path: PathBuf,
    cursor: TailRecord,
    open: Option<(PathBuf, File)>,
    /// The cursor has moved, and an error kept its mark from being made.
    mark_is_stale: bool,
}

/// `None` if the file is shorter than `offset`. An error must not pass for that, or the log would be read again.
fn mark(file: &File, offset: u64) -> io::Result<Option<String>> {
    let length = offset.min(MARK_BYTES);
    let mut hasher = blake3::Hasher::new();
    let mut bytes = vec![0; length as usize];
    for start in [0, offset - length] {
        match file.read_exact_at(&mut bytes, start) {
            Ok(()) => hasher.update(&bytes),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
            Err(error) => return Err(error),
        };
    }
    Ok(Some(hasher.finalize().to_hex()[..32].into()))
}

fn not_regular() -> io::Error {
    io::Error::other("it is not a regular file")
}

/// For what lies beside the log, which may be another user's, or be gone by now. Any other error may hide the log.
fn if_accessible<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Opening a pipe would wait for its writer.
fn open_regular(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() { File::open(path) } else { Err(not_regular()) }
}

/// A rotated file's name without its number or date.
fn shape(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().replace(|c: char| c.is_ascii_digit(), "")
}

impl TailRecord {
    fn points_into(&self, file: &File) -> io::Result<bool> {
        if self.position.offset > 0 {
            return Ok(mark(file, self.position.offset)?.is_some_and(|mark| mark == self.mark));
        }
        let own = file.metadata()?.ino();
        Ok(self.inode.is_none_or(|inode| inode == own))
    }
}

impl Tail {
    pub(super) fn new(path: PathBuf, cursor: TailRecord) -> Self {
        Self { path, cursor, open: None, mark_is_stale: false }
    }

    pub(super) fn cursor(&self) -> &TailRecord {
        &self.cursor
    }

    /// Gives the next lines to `take`, and says whether more can be read at once.
    pub(super) fn read(&mut self, take: impl FnOnce(&Path, &[Line<'_>])) -> io::Result<bool> {
        self.renew_mark()?;
        if let Some((_, file)) = &self.open
            && !self.cursor.points_into(file)?
        {
            self.open = None;
        }
        if self.open.is_none() {
            self.find()?;
        }
        let Some((name, file)) = &self.open else { return Ok(false) };
        let own = file.metadata()?;
        // A daemon writes to its old file until it has reopened its log, which shows in the new one's first byte.
        let finished = self.log_now()?.is_some_and(|now| now.ino() != own.ino() && now.len() > 0);
        let before = self.cursor.position;
        let (mut buffer, mut lines) = (Vec::new(), Vec::new());
        let more = self.cursor.position.read_into(&mut buffer, file, finished, |line| lines.push(line))?;
        take(name, &lines);
        trimmed::remember(&lines, &mut self.cursor.last_lines);
        self.mark_is_stale = self.cursor.position != before;
        self.renew_mark()?;
        if finished && !more {
            self.move_on(&own)?;
        }
        Ok(more || finished)
    }

    fn renew_mark(&mut self) -> io::Result<()> {
        if self.mark_is_stale
            && let Some((_, file)) = &self.open
        {
            self.cursor.mark = mark(file, self.cursor.position.offset)?.unwrap_or_default();
            self.mark_is_stale = false;
        }
        Ok(())
    }

    /// The file that is at the log's path now. There is none before the daemon's first line, or during a rotation.
    fn log_now(&self) -> io::Result<Option<Metadata>> {
        match fs::metadata(&self.path) {
            Ok(now) if now.is_file() => Ok(Some(now)),
            Ok(_) => Err(not_regular()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            // No rotation takes the folder away.
            Err(error) if self.cursor.inode.is_some() && self.path.parent().is_some_and(|folder| !folder.exists()) => {
                Err(error)
            }
            Err(_) => Ok(None),
        }
    }

    /// Opens the file that the cursor points into, wherever it is now, or else the file that took its place.
    fn find(&mut self) -> io::Result<()> {
        let current = match self.log_now()? {
            Some(_) => Some(open_regular(&self.path)?),
            None => None,
        };
        let current = match current {
            Some(file) if self.cursor.points_into(&file)? => return self.continue_in(self.path.clone(), file),
            other => other,
        };
        if self.cursor.inode.is_none() {
            return Ok(());
        }
        if let Some((path, file)) = self.find_rotated()? {
            return self.continue_in(path, file);
        }
        let Some(file) = current else { return Ok(()) };
        let metadata = file.metadata()?;
        // A log that is trimmed in place is empty for a moment, and the cursor must outlast that.
        if metadata.len() == 0 && self.cursor.position.offset > 0 {
            return Ok(());
        }
        let took_its_place = self.cursor.inode != Some(metadata.ino());
        tracing::info!("{} was truncated or replaced, and is read from its first new line", self.path.display());
        self.start_in(self.path.clone(), file, took_its_place)
    }

    /// The longest file beside the log that the cursor points into.
    fn find_rotated(&self) -> io::Result<Option<(PathBuf, File)>> {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut neighbours = self.neighbours()?;
        neighbours.sort_by_key(|(_, metadata)| metadata.len());
        for (path, _) in neighbours.into_iter().rev() {
            let may_be_it = self.cursor.position.offset > 0 || shape(&path).starts_with(&stem);
            if may_be_it
                && let Some(file) = if_accessible(open_regular(&path))?
                && self.cursor.points_into(&file)?
            {
                return Ok(Some((path, file)));
            }
        }
        Ok(None)
    }

    /// Goes from a finished file to the one written after it: another rotated one, or the log itself.
    fn move_on(&mut self, finished: &Metadata) -> io::Result<()> {
        let written = |file: &Metadata| (file.mtime(), file.mtime_nsec());
        let neighbours = self.neighbours()?;
        let own_shape = neighbours.iter().find(|(_, file)| file.ino() == finished.ino()).map(|(path, _)| shape(path));
        let later = neighbours.into_iter().filter(|(path, file)| {
            written(file) > written(finished) && file.ino() != finished.ino() && own_shape == Some(shape(path))
        });
        let path = later.min_by_key(|(_, file)| written(file)).map_or_else(|| self.path.clone(), |(path, _)| path);
        let file = open_regular(&path)?;
        // An editor saves by writing a copy and renaming it, after which the cursor still holds.
        if self.cursor.points_into(&file)? {
            return self.continue_in(path, file);
        }
        self.start_in(path, file, finished.nlink() == 0)
    }

    /// Goes to the first line of another file that has not been read in the earlier one.
    fn start_in(&mut self, path: PathBuf, file: File, took_its_place: bool) -> io::Result<()> {
        let inode = Some(file.metadata()?.ino());
        self.cursor = match trimmed::find_place(&file, &self.cursor, took_its_place)? {
            Some(position) => TailRecord {
                position,
                mark: mark(&file, position.offset)?.unwrap_or_default(),
                inode,
                last_lines: std::mem::take(&mut self.cursor.last_lines),
            },
            None => TailRecord { inode, ..TailRecord::default() },
        };
        self.open = Some((path, file));
        Ok(())
    }

    fn continue_in(&mut self, path: PathBuf, file: File) -> io::Result<()> {
        self.cursor.inode = Some(file.metadata()?.ino());
        self.open = Some((path, file));
        Ok(())
    }

    fn neighbours(&self) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let mut files = Vec::new();
        let Some(folder) = self.path.parent() else { return Ok(files) };
        let Some(entries) = if_accessible(fs::read_dir(folder))? else { return Ok(files) };
        for entry in entries.take(MAX_NEIGHBOURS) {
            let entry = entry?;
            if let Some(metadata) = if_accessible(entry.metadata())?
                && metadata.is_file()
                && entry.path() != self.path
            {
                files.push((entry.path(), metadata));
            }
        }
        Ok(files)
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
        let mut keep = |_: &Path, read: &[Line<'_>]| {
            lines.extend(read.iter().map(|line| {
                line.bytes.map_or(format!("long:{}", line.number), |bytes| String::from_utf8_lossy(bytes).into())
            }));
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
        assert_eq!(mark(&File::open(log).unwrap(), 2).unwrap().unwrap(), blake3::hash(b"a\na\n").to_hex()[..32]);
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

    const CALL: &str = "{\"event\":\"usage\"}\n";

    fn turns(numbers: std::ops::Range<u32>) -> String {
        numbers.map(|turn| format!("{CALL}{{\"event\":\"turn_ended\",\"turn\":{turn}}}\n")).collect()
    }

    fn replace(log: &Path, text: &str) {
        fs::write(log.with_file_name("new"), text).unwrap();
        fs::rename(log.with_file_name("new"), log).unwrap();
    }

    #[test]
    fn a_trimmed_log_gives_only_its_new_lines() {
        for (first_kept, in_place, restart) in
            [(1, false, false), (1, true, true), (49, false, true), (49, true, false), (50, false, false)]
        {
            let folder = tempfile::tempdir().unwrap();
            let log = folder.path().join("events.jsonl");
            append(&log, &turns(0..50));
            let mut tail = Tail::new(log.clone(), TailRecord::default());
            drain(&mut tail);
            if in_place {
                File::create(&log).unwrap();
                drain(&mut tail);
                append(&log, &turns(first_kept..52));
            } else {
                replace(&log, &turns(first_kept..52));
            }
            if restart {
                tail = Tail::new(log.clone(), tail.cursor().clone());
            }
            assert_eq!(drain(&mut tail).join("\n") + "\n", turns(50..52), "from {first_kept}, in place: {in_place}");
        }
    }

    #[test]
    fn a_line_that_missed_the_trimmed_copy_causes_no_repeat() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("events.jsonl");
        append(&log, &turns(0..6));
        let mut tail = Tail::new(log.clone(), TailRecord::default());
        drain(&mut tail);
        replace(&log, &turns(2..5));
        assert_eq!(drain(&mut tail), [""; 0]);
    }

    #[test]
    fn an_equal_model_call_is_new_after_a_rotation_and_old_after_a_trim() {
        for (is_rotated, expected) in [(true, 1), (false, 0)] {
            let folder = tempfile::tempdir().unwrap();
            let log = folder.path().join("events.jsonl");
            append(&log, &(turns(0..2) + CALL));
            let mut tail = Tail::new(log.clone(), TailRecord::default());
            drain(&mut tail);
            if is_rotated {
                fs::rename(&log, log.with_extension("1")).unwrap();
            }
            replace(&log, CALL);
            assert_eq!(drain(&mut tail).len(), expected);
        }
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
