//! Finds rollout files by their names alone, so that no work grows with the number of old logs.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use jiff::{
    civil,
    tz::{Offset, TimeZone},
};
use lookout_core::{Time, units};

pub(super) const SESSIONS: &str = "sessions";
pub(super) const ARCHIVE: &str = "archived_sessions";
const ID_LENGTH: usize = 36;
/// `rollout-2026-12-25T19-19-53-` stands before the id.
const ID_START: usize = 28;
/// Every zone's offset is a multiple of this many seconds.
const ZONE_STEP: i64 = 15 * 60;
/// The time in a log's name is taken within this many seconds of that in its id.
const NAMED_WITHIN: i64 = 10;

/// The time in a thread's id, which is a version 7 UUID. `None` for any other text.
pub(super) fn created_at(id: &str) -> Option<Time> {
    let is_uuid = id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_uuid.then(|| u64::from_str_radix(&id[..13].replace('-', ""), 16).ok().map(Time::from_millis))?
}

pub(super) fn thread_of(log: &Path) -> Option<&str> {
    log.file_name()?
        .to_str()?
        .strip_prefix("rollout-")
        .and(log.file_name()?.to_str()?.get(ID_START..ID_START + ID_LENGTH))
}

/// What is in a folder, with the newest names first. A folder that does not exist is empty.
pub(super) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let listing = match fs::read_dir(folder) {
        Ok(listing) => listing,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        Err(error) => return Err(error),
    };
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_unstable_by(|a, b| b.cmp(a));
    Ok(paths)
}

/// For a listing, which leaves out what it cannot read.
pub(super) fn newest_logs(home: &Path) -> impl Iterator<Item = PathBuf> {
    let below = |folder: PathBuf| entries(&folder).unwrap_or_default();
    let days = below(home.join(SESSIONS)).into_iter().flat_map(below).flat_map(below);
    days.flat_map(below).filter(|log| thread_of(log).is_some())
}

/// A thread's present log: after a revert, the newest of its files. A compressed one is named as it will be unpacked.
/// `None` means that every folder which could hold it was read.
pub(super) fn log_of(home: &Path, id: &str) -> io::Result<Option<PathBuf>> {
    let Some(created_at) = created_at(id) else { return Ok(None) };
    // Folders are named by the local date, which is within a day of the id's.
    let day_before = (created_at - 24 * units::HOUR).timestamp();
    let earliest = home.join(SESSIONS).join(day_before.strftime("%Y/%m/%d").to_string());
    let mut folders = vec![home.join(SESSIONS)];
    for _level in ["year", "month", "day"] {
        let mut below = Vec::new();
        for folder in &folders {
            below.extend(entries(folder)?.into_iter().filter(|path| *path >= earliest || earliest.starts_with(path)));
        }
        folders = below;
    }
    folders.push(home.join(ARCHIVE));
    for folder in folders {
        // A revert adds `_` and a newer id to the name, which then sorts later even within one second.
        for file in entries(&folder)? {
            let log = if has_extension(&file, "zst") { file.with_extension("") } else { file };
            if thread_of(&log) == Some(id) && has_extension(&log, "jsonl") {
                return Ok(Some(log));
            }
        }
    }
    Ok(None)
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension == wanted)
}

/// The time zone of the Codex that began this log, which need not be the service's. The name of a log has the local
/// time, and the id in it has the same moment in UTC.
pub(super) fn zone_of(log: &Path) -> Option<TimeZone> {
    let began = created_at(thread_of(log)?)?.timestamp();
    let local = civil::DateTime::strptime("rollout-%Y-%m-%dT%H-%M-%S-", log.file_name()?.to_str()?.get(..ID_START)?);
    let ahead = Offset::UTC.to_timestamp(local.ok()?).ok()?.as_second() - began.as_second();
    let rounded = (ahead + ZONE_STEP / 2).div_euclid(ZONE_STEP) * ZONE_STEP;
    // The file that a revert begins is named by a later time.
    if (ahead - rounded).abs() > NAMED_WITHIN || log.file_name()?.to_str()?.contains('_') {
        return None;
    }
    let offset = Offset::from_seconds(rounded.try_into().ok()?).ok()?;
    // The service's zone is the better answer where it fits, because it knows of summer time.
    let own = TimeZone::system();
    Some(if own.to_offset(began) == offset { own } else { TimeZone::fixed(offset) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logs_name_gives_away_the_zone_of_its_codex() {
        // The id is of 11:12:29 UTC.
        let id = "01a2b733-b7a9-7060-8da3-6a7d1f9f7806";
        let offset = |time| {
            let zone = zone_of(Path::new(&format!("rollout-2026-12-27T{time}-{id}.jsonl")))?;
            Some(zone.to_offset(created_at(id)?.timestamp()).seconds())
        };
        assert_eq!(["20-12-30", "07-42-29", "11-19-00"].map(offset), [Some(9 * 3600), Some(-12_600), None]);
    }
}
