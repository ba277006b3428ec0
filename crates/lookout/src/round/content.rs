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

use lookout_check::Cancel;
use nix::fcntl::OFlag;

/// Two writes this close together may get the same time stamp.
pub(super) const CLOCK_TICK: Duration = Duration::from_millis(12);
/// The same, on a file system that keeps no fractions of a second.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Deadline<'a> {
    at: Instant,
    cancel: Option<&'a Cancel>,
}

impl<'a> Deadline<'a> {
    pub(super) fn after(time: Duration) -> Self {
        Self { at: Instant::now() + time, cancel: None }
    }

    pub(super) fn or_when(self, cancel: &'a Cancel) -> Self {
        Self { cancel: Some(cancel), ..self }
    }

    pub(super) fn passed(&self) -> bool {
        Instant::now() >= self.at || self.cancel.is_some_and(Cancel::is_cancelled)
    }
}

/// What `stat` says of a file. It includes the change time, which a program cannot set back.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub(super) value: u64,
    /// The file is old enough for any later write to change the value.
    settled: bool,
}

impl Signature {
    /// Equal to no signature.
    pub(super) const UNKNOWN: u64 = 0;

    /// `now` was read before `stat`.
    pub(super) fn of(stat: &Metadata, now: u64) -> Self {
        let times = [stat.mtime(), stat.mtime_nsec(), stat.ctime(), stat.ctime_nsec()].map(i64::cast_unsigned);
        let value = [stat.ino(), stat.size(), stat.mode().into()].into_iter().chain(times).fold(0, mix) | 1;
        let tick = if stat.ctime_nsec() == 0 { COARSE_CLOCK_TICK } else { CLOCK_TICK };
        Self { value, settled: Duration::from_nanos(now.abs_diff(changed_at(stat))) > tick }
    }

    /// What to store beside a hash, so that a match later proves that the hash still holds.
    pub(super) fn to_remember(self) -> u64 {
        if self.settled { self.value } else { Self::UNKNOWN }
    }
}

/// Nanoseconds since the Unix epoch.
pub(super) fn nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

/// When the file or its attributes last changed, as in [`nanos`].
pub(super) fn changed_at(stat: &Metadata) -> u64 {
    stat.ctime().saturating_mul(1_000_000_000).saturating_add(stat.ctime_nsec()).cast_unsigned()
}

/// A fast hash step, the same in every build. It tells accidents apart, and nothing that is protected rests on it.
pub(super) fn mix(state: u64, word: u64) -> u64 {
    let product = u128::from(state.rotate_left(23) ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// Stands for a path in the index.
pub(super) fn key(path: &[u8]) -> u64 {
    let (words, rest) = path.as_chunks::<8>();
    let rest = rest.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    words.iter().map(|word| u64::from_le_bytes(*word)).chain([rest]).fold(path.len() as u64, mix)
}

/// The contents of a regular file of at most `limit` bytes.
pub(super) fn read(path: &Path, limit: u64) -> Option<Vec<u8>> {
    let (file, size) = open(path, limit)?;
    let mut contents = Vec::with_capacity(size as usize + 1);
    file.take(limit).read_to_end(&mut contents).ok()?;
    Some(contents)
}

/// The hash of a regular file of at most `limit` bytes, or of where a link points.
pub(super) fn hash(path: &Path, limit: u64) -> Option<blake3::Hash> {
    let Some((file, size)) = open(path, limit) else {
        let target = fs::read_link(path).ok()?.into_os_string().into_vec();
        return Some(blake3::derive_key("lookout link target", &target).into());
    };
    // One byte more, so that a file that has grown since is not taken for the same.
    Some(blake3::Hasher::new().update_reader(file.take(size + 1)).ok()?.finalize())
}

fn open(path: &Path, limit: u64) -> Option<(File, u64)> {
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags.bits()).open(path).ok()?;
    let stat = file.metadata().ok()?;
    (stat.is_file() && stat.len() <= limit).then_some((file, stat.len()))
}
