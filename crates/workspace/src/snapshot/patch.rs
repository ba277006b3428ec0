//! Writes a change as a unified diff that `git apply` accepts, and counts its lines.

use std::{
    fmt::Write,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::Path,
    time::{Duration, Instant},
};

use sha1::{Digest, Sha1};
use similar::{Algorithm, DiffOp, DiffTag};

use super::{Change, Entry, Error, Snapshots};

const CONTEXT_LINES: usize = 3;
/// After this long on one file, the diff is still right but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(500);
const BINARY_BYTES_PER_LINE: usize = 52;
const BASE_85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// How to write a file that is not text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Binary {
    /// One line that says that it differs.
    Named,
    /// With its new contents, in git's own encoding.
    InFull,
}

/// A change together with its contents.
pub struct FileDiff<'a> {
    change: &'a Change,
    old: Vec<u8>,
    new: Vec<u8>,
}

/// One side of a diff: a file's entry and its contents.
type Side<'a> = Option<(Entry, &'a [u8])>;

impl Snapshots {
    /// `None` if the contents of either side were not recorded.
    pub fn diff<'a>(&self, change: &'a Change) -> Result<Option<FileDiff<'a>>, Error> {
        if !change.is_recorded() {
            return Ok(None);
        }
        let contents = |entry: Option<Entry>| entry.map_or(Ok(Vec::new()), |entry| self.contents(&entry));
        Ok(Some(FileDiff { change, old: contents(change.old)?, new: contents(change.new)? }))
    }
}

impl FileDiff<'_> {
    pub fn is_binary(&self) -> bool {
        self.old.contains(&0) || self.new.contains(&0)
    }

    /// How many lines were added, and how many removed. A binary file has none.
    pub fn line_counts(&self) -> (u64, u64) {
        if self.is_binary() {
            return (0, 0);
        }
        let edits = edits(&lines(&self.old), &lines(&self.new));
        let changed = edits.iter().filter(|edit| edit.tag() != DiffTag::Equal);
        changed.fold((0, 0), |(added, removed), edit| {
            (added + edit.new_range().len() as u64, removed + edit.old_range().len() as u64)
        })
    }

    /// Empty if only permissions changed that git does not track.
    pub fn patch(&self, binary: Binary) -> Vec<u8> {
        let old = self.change.old.map(|entry| (entry, self.old.as_slice()));
        let new = self.change.new.map(|entry| (entry, self.new.as_slice()));
        let path = &self.change.path;
        match (old, new) {
            // Git has no single patch that makes a link of a file.
            (Some((before, _)), Some((after, _))) if before.is_link != after.is_link => {
                [one_patch(path, old, None, binary), one_patch(path, None, new, binary)].concat()
            }
            _ => one_patch(path, old, new, binary),
        }
    }
}

fn one_patch(path: &Path, old: Side, new: Side, binary: Binary) -> Vec<u8> {
    let [old_name, new_name] =
        ["a/", "b/"].map(|prefix| quoted(&[prefix.as_bytes(), path.as_os_str().as_bytes()].concat()));
    let [old_bytes, new_bytes] = [old, new].map(|side| side.map(|(_, bytes)| bytes).unwrap_or_default());
    let modes = match [old, new].map(|side| side.map(|(entry, _)| git_mode(entry))) {
        [None, Some(mode)] => format!("new file mode {mode}\n"),
        [Some(mode), None] => format!("deleted file mode {mode}\n"),
        [Some(before), Some(after)] if before != after => format!("old mode {before}\nnew mode {after}\n"),
        _ if old_bytes == new_bytes => return Vec::new(),
        _ => String::new(),
    };
    let mut patch = format!("diff --git {old_name} {new_name}\n{modes}").into_bytes();
    if old_bytes == new_bytes {
        return patch;
    }
    let old_name = if old.is_some() { &old_name } else { "/dev/null" };
    let new_name = if new.is_some() { &new_name } else { "/dev/null" };
    if !old_bytes.contains(&0) && !new_bytes.contains(&0) {
        patch.extend(format!("--- {old_name}\n+++ {new_name}\n").bytes());
        write_hunks(&mut patch, old_bytes, new_bytes);
    } else if binary == Binary::InFull {
        let (contents, before) = (binary_literal(new_bytes), binary_literal(old_bytes));
        patch.extend(format!("index {}..{}\nGIT binary patch\n{contents}{before}", git_id(old), git_id(new)).bytes());
    } else {
        patch.extend(format!("Binary files {old_name} and {new_name} differ\n").bytes());
    }
    patch
}

fn git_mode(entry: Entry) -> &'static str {
    if entry.is_link {
        "120000"
    } else if entry.mode & 0o100 != 0 {
        "100755"
    } else {
        "100644"
    }
}

/// A name as git writes it: in quotes and with octal escapes, unless it is plain.
fn quoted(name: &[u8]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || (c.is_ascii_graphic() && c != '"' && c != '\\');
    if let Ok(name) = str::from_utf8(name)
        && name.chars().all(is_plain)
    {
        return name.into();
    }
    let mut text = String::new();
    for &byte in name {
        if byte == b' ' || (byte.is_ascii() && is_plain(byte.into())) {
            text.push(byte.into());
        } else {
            let _ = write!(text, "\\{byte:03o}");
        }
    }
    format!("\"{text}\"")
}

/// Only a line feed ends a line, as in git.
fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}

fn edits(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + DIFF_TIME))
}

fn write_hunks(patch: &mut Vec<u8>, old: &[u8], new: &[u8]) {
    let (old, new) = (lines(old), lines(new));
    for hunk in similar::group_diff_ops(edits(&old, &new), CONTEXT_LINES) {
        let (before, after) = (span(hunk.iter().map(DiffOp::old_range)), span(hunk.iter().map(DiffOp::new_range)));
        patch.extend(format!("@@ -{before} +{after} @@\n").bytes());
        for edit in hunk {
            if edit.tag() == DiffTag::Equal {
                write_lines(patch, b' ', &old[edit.old_range()]);
            } else {
                write_lines(patch, b'-', &old[edit.old_range()]);
                write_lines(patch, b'+', &new[edit.new_range()]);
            }
        }
    }
}

/// The first line and the number of lines on one side of a hunk. Only an empty file has no lines there.
fn span(ranges: impl Iterator<Item = Range<usize>>) -> String {
    let ranges: Vec<Range<usize>> = ranges.filter(|range| !range.is_empty()).collect();
    let first = ranges.first().map_or(0, |range| range.start + 1);
    format!("{first},{}", ranges.iter().map(Range::len).sum::<usize>())
}

fn write_lines(patch: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        patch.push(sign);
        patch.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            patch.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}

/// Git applies a binary patch only to the very contents that this names.
fn git_id(side: Side) -> String {
    let Some((_, bytes)) = side else { return "0".repeat(40) };
    let digest = Sha1::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The bytes, deflated and in base 85. A letter at the start of each line gives its length.
fn binary_literal(bytes: &[u8]) -> String {
    let mut text = format!("literal {}\n", bytes.len());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(BINARY_BYTES_PER_LINE) {
        text.extend(('A'..='Z').chain('a'..='z').nth(line.len() - 1));
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(word);
            text.extend((0..5).rev().map(|place| char::from(BASE_85[(number / 85_u32.pow(place) % 85) as usize])));
        }
        text.push('\n');
    }
    text + "\n"
}
