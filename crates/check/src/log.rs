//! A log file of bounded size: the start of the output as it comes, and its end once that is known.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

/// How much is kept of the start, and again of the end.
const KEPT_BYTES: u64 = 8 << 20;

/// After the first write that fails the log stops growing, and [`Log::finish`] says why. A full disk fails no check.
pub struct Log {
    file: File,
    folder: PathBuf,
    kept: u64,
    written: u64,
    /// What came after the start, in a file without a name that is overwritten in a circle.
    ring: Option<File>,
    failure: Option<io::Error>,
}

impl Log {
    /// Replaces any file at `path`. Only its owner can read the new one.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        let folder = path.parent().unwrap_or(Path::new(".")).into();
        Ok(Self { file, folder, kept: KEPT_BYTES, written: 0, ring: None, failure: None })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if self.failure.is_none() {
            self.failure = self.append(bytes).err();
        }
    }

    /// Adds the end of the output, after a line that says how much is missing.
    pub fn finish(mut self) -> io::Result<()> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let Some(mut ring) = self.ring else { return Ok(()) };
        let spilled = self.written - self.kept;
        let oldest = if spilled > self.kept { spilled % self.kept } else { 0 };
        if spilled > self.kept {
            write!(self.file, "\n[lookout: {} bytes left out]\n", spilled - self.kept)?;
        }
        ring.seek(SeekFrom::Start(oldest))?;
        io::copy(&mut ring, &mut self.file)?;
        ring.rewind()?;
        io::copy(&mut ring.take(oldest), &mut self.file).map(drop)
    }

    fn append(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let offset = self.written % self.kept;
            let (now, later) = bytes.split_at(bytes.len().min((self.kept - offset) as usize));
            match &self.ring {
                _ if self.written < self.kept => self.file.write_all(now)?,
                Some(ring) => ring.write_all_at(now, offset)?,
                None => self.ring.insert(tempfile::tempfile_in(&self.folder)?).write_all_at(now, offset)?,
            }
            self.written += now.len() as u64;
            bytes = later;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    #[test]
    fn the_start_is_written_at_once_and_the_end_after_a_gap() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let alphabet = "abcdefghijklmnopqrstuvwxyz";
        for (length, chunk) in (0..=26).flat_map(|length| [1, 3, 26].map(|chunk| (length, chunk))) {
            let text = &alphabet[..length];
            let mut log = Log { kept: 5, ..Log::create(&path).unwrap() };
            text.as_bytes().chunks(chunk).for_each(|chunk| log.write(chunk));
            assert_eq!(fs::read_to_string(&path).unwrap(), text[..length.min(5)]);
            log.finish().unwrap();
            let expected = match length {
                ..=10 => text.into(),
                _ => format!("abcde\n[lookout: {} bytes left out]\n{}", length - 10, &text[length - 5..]),
            };
            assert_eq!(fs::read_to_string(&path).unwrap(), expected);
        }
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
