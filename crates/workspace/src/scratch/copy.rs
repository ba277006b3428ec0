//! Copies a folder, so that the copy shares nothing with it and does not lead back to it.

use std::{
    ffi::OsStr,
    fs::{self, File, Metadata, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use nix::fcntl::OFlag;

use super::{failed_to, make_folder, paths::Moved};
use crate::Deadline;

/// A folder with more is not copied.
const MAX_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: u64 = 1_000_000;
/// The deadline is looked at after each piece of this size.
const PIECE_BYTES: u64 = 16 << 20;
/// A larger file is copied as it is.
const MAX_REWRITTEN_BYTES: u64 = 4 << 20;
/// In any of these, tools write the absolute path of the project.
const NAMES_WITH_PATHS: [&str; 3] = ["pyvenv.cfg", ".git", "gitdir"];
const ENDINGS_WITH_PATHS: [&str; 2] = [".pth", ".egg-link"];

pub(super) fn copy_folder(moved: &Moved, skip: &[PathBuf], deadline: Deadline) -> io::Result<()> {
    let top = Folder { path: PathBuf::new(), is_generated: false };
    let mut copier = Copier { moved, skip, deadline, waiting: vec![top], bytes: 0, entries: 0 };
    make_folder(&moved.copy, fs::metadata(&moved.real)?.mode()).map_err(failed_to("make", &moved.copy))?;
    while let Some(folder) = copier.waiting.pop() {
        copier.copy_entries(&folder)?;
    }
    Ok(())
}

struct Folder {
    /// Relative to the root.
    path: PathBuf,
    /// Any text file in it may name the real folder.
    is_generated: bool,
}

struct Copier<'a> {
    moved: &'a Moved,
    skip: &'a [PathBuf],
    deadline: Deadline<'a>,
    /// Folders that are made but still empty. [`MAX_ENTRIES`] bounds them.
    waiting: Vec<Folder>,
    bytes: u64,
    entries: u64,
}

impl Copier<'_> {
    fn copy_entries(&mut self, folder: &Folder) -> io::Result<()> {
        let source = self.moved.real.join(&folder.path);
        let Some(entries) = if_readable(fs::read_dir(&source)).map_err(failed_to("list", &source))? else {
            return Ok(());
        };
        // CMake's makefiles would build in the real folder, and a virtual environment's scripts would activate it.
        let is_generated = folder.is_generated
            || source.join("CMakeCache.txt").exists()
            || source.ends_with("node_modules/.bin")
            || (source.ends_with("bin") && source.parent().is_some_and(is_virtual_environment));
        for entry in entries {
            let entry = entry.map_err(failed_to("list", &source))?;
            self.entries += 1;
            self.check_bounds()?;
            let path = folder.path.join(entry.file_name());
            self.copy_entry(path, is_generated).map_err(failed_to("copy", &entry.path()))?;
        }
        Ok(())
    }

    /// Sockets, pipes and devices are left out.
    fn copy_entry(&mut self, path: PathBuf, is_generated: bool) -> io::Result<()> {
        let (source, copy) = (self.moved.real.join(&path), self.moved.copy.join(&path));
        if self.skip.contains(&source) {
            return Ok(());
        }
        let Some(stat) = if_readable(fs::symlink_metadata(&source))? else { return Ok(()) };
        if stat.is_dir() && !is_build_cache(&source) {
            make_folder(&copy, stat.mode())?;
            self.waiting.push(Folder { path, is_generated });
        } else if stat.is_file() {
            self.copy_file(&source, &copy, is_generated)?;
        } else if stat.is_symlink()
            && let Some(target) = if_readable(fs::read_link(&source))?
        {
            symlink(self.moved.link(&path, &target), copy)?;
        }
        Ok(())
    }

    fn copy_file(&mut self, source: &Path, copy: &Path, is_generated: bool) -> io::Result<()> {
        // The agent may have put a link or a pipe here since it was listed.
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let Some(from) = if_readable(File::options().read(true).custom_flags(flags.bits()).open(source))? else {
            return Ok(());
        };
        let stat = from.metadata()?;
        if !stat.is_file() {
            return Ok(());
        }
        self.bytes = self.bytes.saturating_add(stat.len());
        self.check_bounds()?;

        // No more than was counted, even if the file grows.
        let mut from = from.take(stat.len());
        let mut to = File::create_new(copy)?;
        let holds_paths = is_generated || source.file_name().is_some_and(is_known_to_hold_paths);
        if stat.len() <= MAX_REWRITTEN_BYTES && (holds_paths || is_executable(&stat)) {
            let mut contents = Vec::new();
            from.read_to_end(&mut contents)?;
            let is_text = !contents.contains(&0);
            if is_text && (holds_paths || contents.starts_with(b"#!")) {
                contents = self.moved.bytes(&contents);
            }
            to.write_all(&contents)?;
        } else {
            while io::copy(&mut from.by_ref().take(PIECE_BYTES), &mut to)? == PIECE_BYTES {
                self.check_bounds()?;
            }
        }
        to.set_permissions(Permissions::from_mode(stat.mode() & 0o777))?;
        // Build tools then see the same files as up to date.
        to.set_modified(stat.modified()?)
    }

    fn check_bounds(&self) -> io::Result<()> {
        if self.deadline.passed() {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "the time for copying the folder is up"));
        }
        if self.bytes > MAX_BYTES || self.entries > MAX_ENTRIES {
            let why = format!("the folder holds more than {} GiB or {MAX_ENTRIES} files", MAX_BYTES >> 30);
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, why));
        }
        Ok(())
    }
}

/// `None` for what has gone meanwhile or is forbidden. A check could not read that in the real folder either.
fn if_readable<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Some tools tag a virtual environment as a cache too, but a check cannot make it again.
fn is_build_cache(folder: &Path) -> bool {
    folder.join("CACHEDIR.TAG").is_file() && !is_virtual_environment(folder)
}

fn is_virtual_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

fn is_known_to_hold_paths(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    NAMES_WITH_PATHS.contains(&&*name)
        || ENDINGS_WITH_PATHS.iter().any(|ending| name.ends_with(ending))
        || name.starts_with("__editable__")
        || name.starts_with("_editable_")
}

fn is_executable(stat: &Metadata) -> bool {
    stat.mode() & 0o111 != 0
}
