//! A goal's folder as it was at the start and as it is in this round, side by side.

use std::path::{Path, PathBuf};

use lookout_workspace::{
    content,
    scratch::Edit,
    snapshot::{Change, Entry, Error, Snapshot, Snapshots},
};

/// A larger file is not read as a script, a manifest or source.
const MAX_TEXT_BYTES: u64 = 2 << 20;
const EXECUTABLE: u16 = 0o100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Start,
    Now,
}

pub(crate) struct Comparison<'a> {
    pub root: PathBuf,
    pub snapshots: &'a Snapshots,
    start: Option<Snapshot>,
    /// In the order of their paths.
    pub changes: Vec<Change>,
    /// Why nothing is known of the start. There are no changes then.
    pub fault: Option<String>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn new(root: &Path, snapshots: &'a Snapshots, start: Option<&str>, now: Option<&Snapshot>) -> Self {
        let compared = match (start, now) {
            (None, _) => Err("the start has no snapshot".into()),
            (_, None) => Err("this turn has no snapshot".into()),
            (Some(start), Some(now)) => snapshots
                .open(start)
                .and_then(|start| Ok((snapshots.compare(&start, now)?, start)))
                .map_err(|error| error.to_string()),
        };
        let (changes, start, fault) = match compared {
            Ok((changes, start)) => (changes, Some(start), None),
            Err(why) => (Vec::new(), None, Some(why)),
        };
        Self { root: root.into(), snapshots, start, changes, fault }
    }

    pub(crate) fn change(&self, path: &str) -> Option<&Change> {
        self.changes.get(self.changes.binary_search_by(|change| change.path.as_path().cmp(Path::new(path))).ok()?)
    }

    pub(crate) fn paths_at_start(&self) -> Result<Vec<String>, Error> {
        let Some(start) = &self.start else { return Ok(Vec::new()) };
        Ok(self.snapshots.files(start)?.into_keys().map(|path| path.to_string_lossy().into()).collect())
    }

    /// `None` for a file that is missing, is not text, or was not recorded.
    pub(crate) fn text(&self, side: Side, path: &str) -> Option<String> {
        let bytes = match self.change(path) {
            Some(change) => self.contents(if side == Side::Start { change.old? } else { change.new? })?,
            None => content::read(&self.root.join(path), MAX_TEXT_BYTES)?,
        };
        let is_text = bytes.len() as u64 <= MAX_TEXT_BYTES && !bytes.contains(&0);
        is_text.then(|| String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
    }

    fn contents(&self, entry: Entry) -> Option<Vec<u8>> {
        if !entry.is_recorded {
            return None;
        }
        let contents = self.snapshots.contents(&entry);
        contents.inspect_err(|error| tracing::warn!("a recorded file cannot be read: {error}")).ok()
    }

    /// What makes the file at `path` like `entry`. `None` if its contents were not recorded.
    pub(crate) fn edit(&self, path: &Path, entry: Option<Entry>) -> Option<Edit> {
        use std::os::unix::ffi::OsStringExt;

        let path = path.to_owned();
        let Some(entry) = entry else { return Some(Edit::Remove { path }) };
        let contents = self.contents(entry)?;
        Some(if entry.is_link {
            Edit::Link { path, target: std::ffi::OsString::from_vec(contents).into() }
        } else {
            Edit::Write { path, contents, is_executable: entry.mode & EXECUTABLE != 0 }
        })
    }
}
