//! Wakes a reader when a file may have changed. That is only a hint: a slow poll finds whatever it misses.

use std::{
    cell::{Cell, RefCell},
    ffi::OsString,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

pub(crate) const SLOW_POLL: Duration = Duration::from_secs(1);

/// Watches files, and wakes the one reader that waits for them.
#[derive(Default)]
pub(crate) struct Wake {
    hint: Arc<Notify>,
    watcher: RefCell<Option<RecommendedWatcher>>,
    /// How the names of the files that matter begin, unless all matter.
    prefix: Option<OsString>,
    /// A file that needs a watch of its own, beside its folder's.
    file: Option<PathBuf>,
    /// The inode of that file, while it is watched.
    watched_inode: Cell<Option<u64>>,
}

impl Wake {
    /// For a watch on a folder that the file shares with others. Its rotated copies count as it does.
    pub(crate) fn for_file(path: &Path) -> Self {
        // There, a folder's watch tells of no writes to its files, and does not say which file came or went.
        if cfg!(target_os = "macos") {
            return Self { file: Some(path.into()), ..Self::default() };
        }
        // A link may lead to any of them.
        let prefix = if path.is_symlink() { None } else { path.file_name().map(Into::into) };
        Self { prefix, ..Self::default() }
    }

    /// Whether the watch is in place. A path that does not exist yet, or a system out of watches, leaves the poll.
    pub(crate) fn watch(&self, path: &Path) -> bool {
        let mut watcher = self.watcher.borrow_mut();
        if watcher.is_none() {
            let hint = self.hint.clone();
            let prefix = self.prefix.clone();
            let is_other = move |path: &PathBuf| match (path.file_name(), &prefix) {
                (Some(name), Some(prefix)) => !name.as_encoded_bytes().starts_with(prefix.as_encoded_bytes()),
                _ => false,
            };
            let on_event = move |event: notify::Result<notify::Event>| {
                if !event.is_ok_and(|event| !event.paths.is_empty() && event.paths.iter().all(&is_other)) {
                    hint.notify_one();
                }
            };
            // The default mask reports our own opening of a file, with which a reader would wake itself for ever.
            let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
            *watcher = RecommendedWatcher::new(on_event, config).ok();
        }
        watcher.as_mut().is_some_and(|watcher| watcher.watch(path, RecursiveMode::NonRecursive).is_ok())
    }

    pub(crate) fn unwatch(&self, path: &Path) {
        if let Some(watcher) = self.watcher.borrow_mut().as_mut() {
            // The watch of a file that is gone went with it.
            let _ = watcher.unwatch(path);
        }
    }

    pub(crate) fn hint(&self) {
        self.hint.notify_one();
    }

    /// Moves the file's own watch to whatever file has its path now.
    fn follow_file(&self) {
        let Some(file) = &self.file else { return };
        let inode = file.metadata().ok().filter(|stat| stat.is_file()).map(|stat| stat.ino());
        if inode == self.watched_inode.get() {
            return;
        }
        self.unwatch(file);
        self.watched_inode.set(None);
        if inode.is_some() && self.watch(file) {
            self.watched_inode.set(inode);
            // It may have grown between the last read and the watch.
            self.hint();
        }
    }

    pub(crate) async fn wait(&self, at_most: Duration) {
        self.follow_file();
        let _ = tokio::time::timeout(at_most, self.hint.notified()).await;
    }
}

#[cfg(test)]
mod tests {
    use std::{fs::File, io::Write};

    use super::*;

    /// With no watch on the folder, as good as on macOS.
    #[tokio::test]
    async fn a_file_with_a_watch_of_its_own_wakes_its_reader_after_it_was_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("events");
        let wake = Wake { file: Some(path.clone()), ..Wake::default() };
        let mut open_files = Vec::new();
        for _ in 0..2 {
            let mut file = File::create(folder.path().join("new")).unwrap();
            std::fs::rename(folder.path().join("new"), &path).unwrap();
            wake.wait(Duration::ZERO).await;
            assert_eq!(wake.watched_inode.get(), Some(file.metadata().unwrap().ino()));
            file.write_all(b"line\n").unwrap();
            tokio::time::timeout(Duration::from_secs(60), wake.hint.notified()).await.unwrap();
            open_files.push(file);
        }
    }
}
