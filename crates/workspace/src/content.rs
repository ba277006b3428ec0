//! Reads and hashes files that an agent may have made into anything: a FIFO, a link, a terabyte of holes.

use std::{
    fs::{self, File, Metadata},
    io::Read,
    os::unix::{
        ffi::OsStringExt,
        fs::{MetadataExt, OpenOptionsExt},
    },
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use nix::fcntl::OFlag;

use crate::shortage;

/// Two writes this close together may get the same time stamp.
pub const CLOCK_TICK: Duration = Duration::from_millis(12);
/// The same, on a file system that keeps no fractions of a second.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// When long work gives up: at a time, or as soon as its caller has cancelled it.
#[derive(Clone, Copy)]
pub struct Deadline<'a> {
    at: Instant,
    is_cancelled: Option<&'a (dyn Fn() -> bool + Sync)>,
}

impl<'a> Deadline<'a> {
    pub fn after(time: Duration) -> Self {
        Self { at: Instant::now() + time, is_cancelled: None }
    }

    pub fn or_when(self, is_cancelled: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { is_cancelled: Some(is_cancelled), ..self }
    }

    /// This deadline, or the end of `time` from now if that comes first.
    pub(crate) fn at_most(self, time: Duration) -> Self {
        Self { at: self.at.min(Instant::now() + time), ..self }
    }

    pub fn passed(&self) -> bool {
        Instant::now() >= self.at || self.is_cancelled.is_some_and(|is_cancelled| is_cancelled())
    }
}

/// What `stat` says of a file. It includes the change time, which a program cannot set back.
#[derive(Clone, Copy)]
pub struct Signature {
    pub value: u64,
    /// The file is old enough for any later write to change the value.
    settled: bool,
}

impl Signature {
    /// Equal to no signature.
    pub const UNKNOWN: u64 = 0;

    /// `now` was read before `stat`.
    pub fn of(stat: &Metadata, now: u64) -> Self {
        let times = [stat.mtime(), stat.mtime_nsec(), stat.ctime(), stat.ctime_nsec()].map(i64::cast_unsigned);
        let facts = [stat.ino(), stat.size(), stat.mode().into(), times[0], times[1], times[2], times[3]];
        let value = short_hash(facts.map(u64::to_le_bytes).as_flattened()) | 1;
        let tick = if stat.ctime_nsec() == 0 { COARSE_CLOCK_TICK } else { CLOCK_TICK };
        Self { value, settled: Duration::from_nanos(now.abs_diff(changed_at(stat))) > tick }
    }

    /// What to store beside a hash, so that a match later proves that the hash still holds.
    pub fn to_remember(self) -> u64 {
        if self.settled { self.value } else { Self::UNKNOWN }
    }
}

/// Nanoseconds since the Unix epoch.
pub fn nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

/// When the file or its attributes last changed, as in [`nanos`].
pub fn changed_at(stat: &Metadata) -> u64 {
    stat.ctime().saturating_mul(1_000_000_000).saturating_add(stat.ctime_nsec()).cast_unsigned()
}

/// The start of a BLAKE3 hash. It tells accidents apart, and nothing that is protected rests on it.
pub fn short_hash(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(blake3::hash(bytes).as_bytes().as_chunks().0[0])
}

/// One short hash for two numbers.
pub(crate) fn combine(first: u64, second: u64) -> u64 {
    short_hash([first, second].map(u64::to_le_bytes).as_flattened())
}

/// The contents of a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let (file, size) = open(path, limit)?;
    let mut contents = Vec::with_capacity(size as usize + 1);
    shortage::ok(file.take(limit).read_to_end(&mut contents))?;
    Some(contents)
}

/// Where a symbolic link points.
pub(crate) fn link_target(path: &Path) -> Option<Vec<u8>> {
    Some(shortage::ok(fs::read_link(path))?.into_os_string().into_vec())
}

/// The hash of a regular file of at most `limit` bytes, or of where a link points. No file has the hash of a link.
pub fn hash(path: &Path, limit: u64) -> Option<blake3::Hash> {
    hash_file(path, limit).or_else(|| Some(blake3::derive_key("lookout link target", &link_target(path)?).into()))
}

/// The hash of a regular file of at most `limit` bytes.
pub(crate) fn hash_file(path: &Path, limit: u64) -> Option<blake3::Hash> {
    let (file, size) = open(path, limit)?;
    // One byte more, so that a file that has grown since is not taken for the same.
    Some(shortage::ok(blake3::Hasher::new().update_reader(file.take(size + 1)))?.finalize())
}

/// What is in a folder, as far as it can be read.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    shortage::ok(fs::read_dir(folder)).into_iter().flatten().map_while(shortage::ok)
}

fn open(path: &Path, limit: u64) -> Option<(File, u64)> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = shortage::ok(File::options().read(true).custom_flags(flags.bits()).open(path))?;
    let stat = shortage::ok(file.metadata())?;
    (stat.is_file() && stat.len() <= limit).then_some((file, stat.len()))
}
