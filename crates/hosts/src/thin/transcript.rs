//! Reads from transcripts what hooks do not report: usage, and interrupts.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use lookout_core::Spend;
use lookout_protocol::request::TranscriptEnd;
use serde::de::DeserializeOwned;

/// Of the files and folders that hold sub-agents' transcripts. Any beyond this are not counted.
const MAX_ENTRIES: usize = 10_000;
/// An interrupt is among the last things that a turn writes.
const MAX_TAIL_BYTES: u64 = 256 * 1024;

/// What a session has used so far, with its sub-agents, whose transcripts are anywhere below the folder `sub_agents`.
/// `response` gives the id and the usage of the model response on a line, if any.
///
/// A host writes one response as several lines, and into several files, so each id counts once, with its highest usage.
pub(crate) fn totals<Line: DeserializeOwned>(
    transcript: &Path,
    sub_agents: &Path,
    response: fn(Line) -> Option<(String, Spend)>,
) -> io::Result<Spend> {
    let mut files = transcripts_below(sub_agents)?;
    files.push(transcript.into());
    let mut responses: HashMap<String, Spend> = HashMap::new();
    let mut line = Vec::new();
    for path in files {
        let Some(file) = if_present(File::open(path))? else { continue };
        let mut reader = BufReader::new(file);
        while reader.by_ref().take(super::MAX_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            if let Some((id, spend)) = serde_json::from_slice(&line).ok().and_then(response) {
                let highest = responses.entry(id).or_default();
                *highest = std::cmp::max_by_key(*highest, spend, |spend| spend.tokens);
            }
            line.clear();
        }
    }
    Ok(responses.values().fold(Spend::default(), |all, one| Spend {
        tokens: all.tokens + one.tokens,
        cached_tokens: all.cached_tokens + one.cached_tokens,
        cost: None,
    }))
}

/// The last whole lines that were written after `end`, as far as they have this shape.
pub(crate) fn tail<Line: DeserializeOwned>(end: &TranscriptEnd) -> io::Result<Vec<Line>> {
    // Opening a named pipe would block.
    let length = if_present(end.path.metadata())?.filter(fs::Metadata::is_file).map_or(0, |file| file.len());
    if length <= end.offset {
        return Ok(Vec::new());
    }
    let mut file = File::open(&end.path)?;
    file.seek(SeekFrom::Start(end.offset.max(length.saturating_sub(MAX_TAIL_BYTES))))?;
    let mut text = Vec::new();
    file.take(MAX_TAIL_BYTES).read_to_end(&mut text)?;
    Ok(text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

fn transcripts_below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut folders = vec![folder.to_owned()];
    let mut entries_left = MAX_ENTRIES;
    while let Some(folder) = folders.pop() {
        let Some(entries) = if_present(fs::read_dir(folder))? else { continue };
        for entry in entries.take(entries_left) {
            entries_left -= 1;
            let entry = entry?;
            let (kind, path) = (entry.file_type()?, entry.path());
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() && path.extension().is_some_and(|extension| extension == "jsonl") {
                files.push(path);
            }
        }
    }
    Ok(files)
}

/// A host makes its files and folders only when it first has something to write.
fn if_present<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error),
    }
}
