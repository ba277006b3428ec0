//! Finds the cursor's place in a log whose first lines were cut off, by the last lines that were read.

use std::{fs::File, io};

use super::{stored::TailRecord, wire};
use crate::lines::{Line, Position};

const REMEMBERED_LINES: usize = 32;
/// A long line is known by its length, and by this much of each of its ends.
const SAMPLE_BYTES: usize = 256;

/// Adds the lines of one reading. A replay has millions of lines, so only those that will be kept are hashed.
pub(super) fn remember(lines: &[Line<'_>], fingerprints: &mut Vec<u32>) {
    let newest_first: Vec<&[u8]> = lines.iter().rev().filter_map(|line| line.bytes).take(REMEMBERED_LINES).collect();
    fingerprints.extend(newest_first.into_iter().rev().map(fingerprint));
    fingerprints.drain(..fingerprints.len().saturating_sub(REMEMBERED_LINES));
}

fn fingerprint(line: &[u8]) -> u32 {
    let mut hasher = blake3::Hasher::new();
    if line.len() <= 2 * SAMPLE_BYTES {
        hasher.update(line);
    } else {
        hasher.update(&line[..SAMPLE_BYTES]);
        hasher.update(&line[line.len() - SAMPLE_BYTES..]);
        hasher.update(&(line.len() as u64).to_le_bytes());
    }
    let [a, b, c, d, ..] = *hasher.finalize().as_bytes();
    u32::from_le_bytes([a, b, c, d])
}

/// Lines in a row of the new file that equal remembered lines in a row.
#[derive(Clone, Copy, Default)]
struct Run {
    lines: usize,
    has_unique_line: bool,
}

/// The end of the part of `file` that has been read already, if it has such a part.
///
/// Two model calls can log the same line, so a few equal lines prove little. They count only at the start of a file
/// that `took_its_place`: the old one was neither kept, as in a rotation, nor emptied.
pub(super) fn find_place(file: &File, cursor: &TailRecord, took_its_place: bool) -> io::Result<Option<Position>> {
    let remembered = &cursor.last_lines;
    // `runs[n]` ends at the file's latest line, and at the nth remembered line, counted from 1.
    let mut runs = vec![Run::default(); remembered.len() + 1];
    let mut position = Position::default();
    let mut lines_seen = 0;
    let mut place = None;
    let mut has_more = !remembered.is_empty();
    // Trimming only ever moves a line towards the start.
    while has_more && position.offset < cursor.position.offset {
        has_more = position.read(file, false, |line| {
            let Some(bytes) = line.bytes else { return };
            if line.end.offset > cursor.position.offset {
                return;
            }
            lines_seen += 1;
            let print = fingerprint(bytes);
            let is_unique = remembered.contains(&print) && wire::is_logged_once(bytes);
            for (index, known) in remembered.iter().enumerate().rev() {
                let before = runs[index];
                runs[index + 1] = if *known == print {
                    Run { lines: before.lines + 1, has_unique_line: before.has_unique_line || is_unique }
                } else {
                    Run::default()
                };
            }
            // The run need not reach the last line read: that may have been logged after the copy was made.
            let is_certain = runs.iter().any(|run| run.has_unique_line);
            let to_the_end = runs[remembered.len()].lines;
            if is_certain || to_the_end == REMEMBERED_LINES || (took_its_place && to_the_end == lines_seen) {
                place = Some(line.end);
            }
        })?;
    }
    Ok(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fingerprints_that_stored_cursors_hold_keep_their_values() {
        let start_of_hash = |bytes: &[u8]| u32::from_le_bytes(*blake3::hash(bytes).as_bytes().first_chunk().unwrap());
        assert_eq!(fingerprint(&[b'a'; 512]), start_of_hash(&[b'a'; 512]));
        let long = [[b'a'; 256], [b'b'; 256], [b'c'; 256]].concat();
        let sample = [&[b'a'; 256][..], &[b'c'; 256], &768_u64.to_le_bytes()].concat();
        assert_eq!(fingerprint(&long), start_of_hash(&sample));
    }
}
