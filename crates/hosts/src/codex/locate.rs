//! Finds rollout files by their names alone, so that no work grows with the number of old logs.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use lookout_core::{Time, units};

use super::record::{Header, Record};

pub(super) const ARCHIVE: &str = "archived_sessions";
const ID_LENGTH: usize = 36;
/// `rollout-2026-12-25T19-19-53-` stands before the id.
const ID_START: usize = 28;
const MAX_HEADER_BYTES: u64 = 1024 * 1024;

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

fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_unstable_by(|a, b| b.cmp(a));
    paths
}

fn days_newest_first(home: &Path) -> impl Iterator<Item = PathBuf> {
    let below = |folder: PathBuf| newest_first(&folder);
    below(home.join("sessions")).into_iter().flat_map(below).flat_map(below)
}

pub(super) fn newest_logs(home: &Path) -> impl Iterator<Item = PathBuf> {
    days_newest_first(home).flat_map(|day| newest_first(&day)).filter(|log| thread_of(log).is_some())
}

/// A thread's present log: after a revert, the newest of its files. A compressed one is named as it will be unpacked.
pub(super) fn log_of(home: &Path, id: &str) -> Option<PathBuf> {
    // Folders are named by the local date, which is within a day of the id's.
    let day_before = (created_at(id)? - 24 * units::HOUR).timestamp();
    let earliest = home.join("sessions").join(day_before.strftime("%Y/%m/%d").to_string());
    let days = days_newest_first(home).take_while(|day| *day >= earliest);
    // A revert adds `_` and a newer id to the name, which then sorts later even within one second.
    let in_folder = |folder: PathBuf| newest_first(&folder).into_iter().find(|log| thread_of(log) == Some(id));
    let log = days.filter_map(in_folder).next().or_else(|| in_folder(home.join(ARCHIVE)))?;
    Some(if log.extension().is_some_and(|extension| extension == "zst") { log.with_extension("") } else { log })
}

/// The first record of a log.
pub(super) fn header(log: &Path) -> Option<Header> {
    let mut line = Vec::new();
    fs::metadata(log).ok().filter(fs::Metadata::is_file)?;
    BufReader::new(File::open(log).ok()?.take(MAX_HEADER_BYTES)).read_until(b'\n', &mut line).ok()?;
    if let Record::Header(header) = Record::parse(&line).ok()??.record { Some(header) } else { None }
}
