//! Reads the few facts that lookout needs from a git repository's own files.
//!
//! Running git would run whatever its config names, such as `core.fsmonitor`, and an agent can write that config.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use crate::{
    content, shortage,
    walk::{as_path, prefix_length},
};

/// For the files that hold one path or one name, and for the config.
const MAX_SMALL_FILE_BYTES: u64 = 256 << 10;
/// For the index and the packed references. A larger one is passed over.
const MAX_LARGE_FILE_BYTES: u64 = 256 << 20;
/// The paths of an index are compressed, so a small one could otherwise ask for any amount of memory.
const MAX_TRACKED_BYTES: usize = 256 << 20;
const MAX_SHARED_INDEXES: usize = 4;
/// An entry of the index begins with ten numbers from `stat`.
const STAT_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;

/// A checkout: a repository's own, a linked worktree or a submodule.
pub(crate) struct Repository {
    pub top: PathBuf,
    /// Holds this checkout's `HEAD` and index.
    git_dir: PathBuf,
    /// Holds what all worktrees of the repository share.
    common_dir: PathBuf,
    /// Sorted, and from `top`. Most walks of a small folder never ask.
    tracked: OnceLock<Vec<Vec<u8>>>,
}

impl Repository {
    /// The checkout whose top is `folder`.
    pub(crate) fn at(folder: &Path) -> Option<Self> {
        let dot_git = folder.join(".git");
        let git_dir = if shortage::ok(fs::metadata(&dot_git)).is_some_and(|stat| stat.is_dir()) {
            dot_git
        } else {
            folder.join(as_path(read_line(&dot_git)?.strip_prefix(b"gitdir: ")?))
        };
        let common_dir = match read_line(&git_dir.join("commondir")) {
            Some(path) => git_dir.join(as_path(&path)),
            None => git_dir.clone(),
        };
        Some(Self { top: folder.into(), git_dir, common_dir, tracked: OnceLock::new() })
    }

    pub(crate) fn is_linked_worktree(&self) -> bool {
        self.git_dir != self.common_dir
    }

    pub(crate) fn exclude_file(&self) -> PathBuf {
        self.common_dir.join("info/exclude")
    }

    /// The id of the commit that is checked out, if there is one and its reference can be read.
    pub(crate) fn head(&self) -> Option<String> {
        let head = read_line(&self.git_dir.join("HEAD"))?;
        let id = match head.strip_prefix(b"ref: ") {
            Some(name) => read_line(&self.common_dir.join(as_path(name))).or_else(|| self.packed_reference(name))?,
            None => head,
        };
        let is_id = matches!(id.len(), 40 | 64) && id.iter().all(u8::is_ascii_hexdigit);
        is_id.then(|| String::from_utf8_lossy(&id).into())
    }

    fn packed_reference(&self, name: &[u8]) -> Option<Vec<u8>> {
        let packed = content::read(&self.common_dir.join("packed-refs"), MAX_LARGE_FILE_BYTES)?;
        let mut lines = packed.split(|&byte| byte == b'\n');
        lines.find_map(|line| line.strip_suffix(name)?.strip_suffix(b" ")).map(Vec::from)
    }

    /// Whether git tracks the file at this absolute path, or anything in the folder there.
    pub(crate) fn tracks(&self, path: &[u8]) -> bool {
        let tracked = self.tracked.get_or_init(|| self.read_tracked());
        let path = &path[prefix_length(&self.top)..];
        let first_from = |start: &[u8]| tracked.get(tracked.partition_point(|other| other.as_slice() < start));
        let as_folder = [path, b"/"].concat();
        first_from(path).is_some_and(|first| first == path)
            || first_from(&as_folder).is_some_and(|first| first.starts_with(&as_folder))
    }

    fn read_tracked(&self) -> Vec<Vec<u8>> {
        let config = content::read(&self.common_dir.join("config"), MAX_SMALL_FILE_BYTES).unwrap_or_default();
        let uses_sha256 = String::from_utf8_lossy(&config).to_lowercase().contains("objectformat = sha256");
        let id_bytes = if uses_sha256 { 32 } else { 20 };
        // With `core.splitIndex`, most entries are in a second file.
        let files = content::entries(&self.git_dir);
        let shared = files.filter(|file| file.file_name().as_bytes().starts_with(b"sharedindex."));
        let mut tracked = Vec::new();
        for path in shared.take(MAX_SHARED_INDEXES).map(|file| file.path()).chain([self.git_dir.join("index")]) {
            let index = content::read(&path, MAX_LARGE_FILE_BYTES);
            tracked.extend(index.and_then(|index| paths_in_index(&index, id_bytes)).unwrap_or_default());
        }
        tracked.sort();
        tracked
    }
}

fn read_line(path: &Path) -> Option<Vec<u8>> {
    Some(content::read(path, MAX_SMALL_FILE_BYTES)?.trim_ascii_end().into())
}

/// Reads versions 2 to 4 of the format that `man gitformat-index` describes.
fn paths_in_index(index: &[u8], id_bytes: usize) -> Option<Vec<Vec<u8>>> {
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let is_compressed = u32::from_be_bytes(*version) == 4;
    let mut paths: Vec<Vec<u8>> = Vec::new();
    let mut bytes_left = MAX_TRACKED_BYTES;
    for _ in 0..u32::from_be_bytes(*count) {
        let entry = rest;
        let flags = u16::from_be_bytes(*entry.get(STAT_BYTES + id_bytes..)?.first_chunk()?);
        let name_at = STAT_BYTES + id_bytes + if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        rest = entry.get(name_at..)?;
        let mut path = Vec::new();
        if is_compressed {
            // The path is the one before it, less some bytes at its end, and then what follows here.
            let previous = paths.last().map(Vec::as_slice).unwrap_or_default();
            path.extend_from_slice(&previous[..previous.len().checked_sub(take_number(&mut rest)?)?]);
        }
        let length = rest.iter().position(|&byte| byte == 0)?;
        path.extend_from_slice(&rest[..length]);
        rest = if is_compressed {
            &rest[length + 1..]
        } else {
            entry.get((name_at + length + 1).next_multiple_of(8)..)?
        };
        bytes_left = bytes_left.checked_sub(path.len())?;
        paths.push(path);
    }
    Some(paths)
}

/// Takes one of git's numbers of variable length, which have seven bits in each byte.
fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number: usize = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        number = number.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_index_causes_a_panic() {
        let entry = |name: &[u8]| [&[0; STAT_BYTES + 22][..], name].concat();
        let plain = [b"DIRC\0\0\0\x02\0\0\0\x02".to_vec(), entry(b"a\0"), entry(b"lib/b.py\0\0")].concat();
        let compressed = [b"DIRC\0\0\0\x04\0\0\0\x02".to_vec(), entry(b"\0lib/a\0"), entry(b"\x01b\0")].concat();
        assert_eq!(paths_in_index(&plain, 20).unwrap(), [&b"a"[..], b"lib/b.py"]);
        assert_eq!(paths_in_index(&compressed, 20).unwrap(), [b"lib/a", b"lib/b"]);
        let samples = [&plain, &compressed].map(|index| str::from_utf8(index).unwrap());
        lookout_fuzz::bytes(&samples, |index| paths_in_index(index, 20).is_some());
    }
}
