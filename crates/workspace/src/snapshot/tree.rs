//! The stored form of a snapshot's root and of its parts. A change here is a new format of the snapshot store.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use blake3::Hash;
use serde::{Deserialize, Serialize};

use crate::walk::as_path;

const IS_LINK: u16 = 1 << 14;
const IS_RECORDED: u16 = 1 << 15;
const PERMISSIONS: u16 = 0o777;

/// One snapshot, without its files. [`Snapshots`](super::Snapshots) reads those.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Where it was taken.
    pub folder: PathBuf,
    /// The commit that was checked out.
    pub head: Option<String>,
    /// A sentence on the files whose contents are not in the store, if there are any.
    pub unrecorded: Option<String>,
    pub(super) parts: Vec<Hash>,
}

/// One file of a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub(super) hash: Hash,
    /// The permission bits. A link has none.
    pub mode: u16,
    pub is_link: bool,
    /// Its contents are in the store, and not only their hash.
    pub is_recorded: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Root {
    folder: Vec<u8>,
    head: Option<String>,
    unrecorded: Option<String>,
    parts: Vec<String>,
}

impl Snapshot {
    pub(super) fn encode(&self) -> Vec<u8> {
        let root = Root {
            folder: self.folder.as_os_str().as_bytes().into(),
            head: self.head.clone(),
            unrecorded: self.unrecorded.clone(),
            parts: self.parts.iter().map(Hash::to_string).collect(),
        };
        serde_json::to_vec(&root).expect("strings and numbers can be written as JSON")
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let Root { folder, head, unrecorded, parts } = serde_json::from_slice(bytes).ok()?;
        let parts = parts.iter().map(|part| part.parse().ok()).collect::<Option<_>>()?;
        Some(Self { folder: as_path(&folder).into(), head, unrecorded, parts })
    }
}

/// Appends one file to a part: its hash, its flags and mode, its path, and a zero.
pub(super) fn encode_entry(part: &mut Vec<u8>, path: &Path, entry: Entry) {
    let flags = entry.mode | if entry.is_link { IS_LINK } else { 0 } | if entry.is_recorded { IS_RECORDED } else { 0 };
    part.extend_from_slice(entry.hash.as_bytes());
    part.extend_from_slice(&flags.to_le_bytes());
    part.extend_from_slice(path.as_os_str().as_bytes());
    part.push(0);
}

pub(super) fn decode_part(mut part: &[u8]) -> Option<Vec<(PathBuf, Entry)>> {
    let mut files = Vec::new();
    while !part.is_empty() {
        let (hash, rest) = part.split_first_chunk()?;
        let (flags, rest) = rest.split_first_chunk()?;
        let length = rest.iter().position(|&byte| byte == 0)?;
        let (path, flags) = (as_path(&rest[..length]), u16::from_le_bytes(*flags));
        // A restore writes to these paths.
        if length == 0 || !path.components().all(|name| matches!(name, Component::Normal(name) if name != ".git")) {
            return None;
        }
        let entry = Entry {
            hash: Hash::from_bytes(*hash),
            mode: flags & PERMISSIONS,
            is_link: flags & IS_LINK != 0,
            is_recorded: flags & IS_RECORDED != 0,
        };
        files.push((path.into(), entry));
        part = &rest[length + 1..];
    }
    Some(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part_with(path: &str) -> Vec<u8> {
        let entry = Entry { hash: Hash::from_bytes([7; 32]), mode: 0o755, is_link: false, is_recorded: true };
        let mut part = Vec::new();
        encode_entry(&mut part, Path::new(path), entry);
        part
    }

    #[test]
    fn the_stored_forms_are_those_of_format_1() {
        assert_eq!(part_with("a/b"), [&[7; 32][..], b"\xed\x81a/b\0"].concat());
        let root = format!(r#"{{"folder":[47],"head":"f0","unrecorded":null,"parts":["{}"]}}"#, "07".repeat(32));
        assert_eq!(Snapshot::decode(root.as_bytes()).unwrap().encode(), root.as_bytes());
    }

    #[test]
    fn a_path_that_leaves_the_folder_or_enters_git_is_damage() {
        assert!(decode_part(&part_with("a/.gitignore")).is_some());
        for path in ["", "/etc/a", "../a", "a/../../b", ".git/config", "a/.git/hooks/x"] {
            assert!(decode_part(&part_with(path)).is_none(), "{path}");
        }
    }
}
