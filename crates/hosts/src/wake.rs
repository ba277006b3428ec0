//! Wakes a reader when a file may have changed. That is only a hint: a slow poll finds whatever it misses.

use std::{
    cell::{Cell, RefCell},
    ffi::OsStr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

pub(crate) const SLOW_POLL: Duration = Duration::from_secs(1);
const COMINGS_AND_GOINGS: EventKindMask =
    EventKindMask::CREATE.union(EventKindMask::REMOVE).union(EventKindMask::MODIFY_NAME);

/// Watches files, and wakes the one reader that waits for them.
#[derive(Default)]
pub(crate) struct Wake {
    hint: Arc<Notify>,
    watcher: RefCell<Option<RecommendedWatcher>>,
}

impl Wake {
    /// Whether the watch is in place. A path that does not exist yet, or a system out of watches, leaves the poll.
    pub(crate) fn watch(&self, path: &Path) -> bool {
        let mut watcher = self.watcher.borrow_mut();
        if watcher.is_none() {
            // The default mask reports our own opening of a file, with which a reader would wake itself for ever.
            *watcher = self.new_watcher(EventKindMask::CORE, |_| true);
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

    pub(crate) async fn wait(&self, at_most: Duration) {
        let _ = tokio::time::timeout(at_most, self.hint.notified()).await;
    }

    fn new_watcher(
        &self,
        kinds: EventKindMask,
        matters: impl Fn(&Path) -> bool + Send + 'static,
    ) -> Option<RecommendedWatcher> {
        let hint = self.hint.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            let paths = event.map(|event| event.paths).unwrap_or_default();
            // An error or an overflow names no path, and may hide any change.
            if paths.is_empty() || paths.iter().any(|path| matters(path)) {
                hint.notify_one();
            }
        };
        RecommendedWatcher::new(on_event, notify::Config::default().with_event_kinds(kinds)).ok()
    }
}

/// Wakes the reader of one log, which may be replaced or not exist yet.
///
/// The folder is watched only for files that come and go. Otherwise each write to any file in it would cost a wake-up.
pub(crate) struct LogWake {
    log: PathBuf,
    wake: Wake,
    /// The inode of the log, while it is watched.
    watched_inode: Cell<Option<u64>>,
    /// The log came or went. Its watch may then have ended, even if its inode number is the same again.
    has_moved: Arc<AtomicBool>,
    folder_watcher: RefCell<Option<RecommendedWatcher>>,
}

impl LogWake {
    pub(crate) fn new(log: &Path) -> Self {
        Self {
            log: log.into(),
            wake: Wake::default(),
            watched_inode: Cell::default(),
            has_moved: Arc::default(),
            folder_watcher: None.into(),
        }
    }

    pub(crate) async fn wait(&self, at_most: Duration) {
        if self.folder_watcher.borrow().is_none() {
            self.folder_watcher.replace(self.watch_folder());
        }
        self.follow_log();
        self.wake.wait(at_most).await;
    }

    fn watch_folder(&self) -> Option<RecommendedWatcher> {
        let folder = self.log.parent().filter(|folder| folder.is_dir())?;
        let name = self.log.file_name().map(OsStr::to_owned);
        let has_moved = self.has_moved.clone();
        // On macOS, a folder's watch tells of no writes to its files, and does not say which file came or went.
        let kinds = if cfg!(target_os = "macos") { EventKindMask::CORE } else { COMINGS_AND_GOINGS };
        let mut watcher = self.wake.new_watcher(kinds, move |path| {
            let may_be_log = cfg!(target_os = "macos") || path.file_name() == name.as_deref();
            has_moved.fetch_or(may_be_log, Ordering::SeqCst);
            may_be_log
        })?;
        watcher.watch(folder, RecursiveMode::NonRecursive).ok()?;
        Some(watcher)
    }

    /// Moves the log's own watch to whatever file has its path now.
    fn follow_log(&self) {
        let has_moved = self.has_moved.swap(false, Ordering::SeqCst);
        let inode = self.log.metadata().ok().filter(|stat| stat.is_file()).map(|stat| stat.ino());
        if !has_moved && inode == self.watched_inode.get() {
            return;
        }
        self.wake.unwatch(&self.log);
        self.watched_inode.set(None);
        if inode.is_some() && self.wake.watch(&self.log) {
            self.watched_inode.set(inode);
            // It may have grown between the last read and the watch.
            self.wake.hint();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        fs::{self, File},
        io::Write,
    };

    use futures_util::FutureExt;

    use super::*;

    async fn woken(log: &LogWake) {
        tokio::time::timeout(Duration::from_secs(60), log.wake.hint.notified()).await.unwrap();
    }

    #[tokio::test]
    async fn a_log_wakes_its_reader_when_it_appears() {
        let folder = tempfile::tempdir().unwrap();
        let log = LogWake::new(&folder.path().join("events"));
        log.wait(Duration::ZERO).await;
        assert!(log.wake.hint.notified().now_or_never().is_none());
        File::create(&log.log).unwrap();
        woken(&log).await;
    }

    #[tokio::test]
    async fn a_log_is_watched_anew_after_another_file_took_its_path_and_perhaps_its_inode_number() {
        let folder = tempfile::tempdir().unwrap();
        let log = LogWake::new(&folder.path().join("events"));
        File::create(&log.log).unwrap();
        log.wait(Duration::ZERO).await;
        fs::remove_file(&log.log).unwrap();
        let mut file = File::create(&log.log).unwrap();
        while !log.has_moved.load(Ordering::SeqCst) {
            woken(&log).await;
        }
        // From here on, only the log's own watch can wake the reader.
        log.folder_watcher.take();
        log.follow_log();
        log.wake.wait(Duration::ZERO).await;
        file.write_all(b"line\n").unwrap();
        woken(&log).await;
    }

    /// The folder's watch tells of nothing, because the log is reached through a link.
    #[tokio::test]
    async fn a_write_wakes_the_reader_after_the_log_was_replaced() {
        let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let log = LogWake::new(&folder.path().join("events"));
        std::os::unix::fs::symlink(elsewhere.path().join("events"), &log.log).unwrap();
        let mut open_files = Vec::new();
        for _ in 0..2 {
            let mut file = File::create(elsewhere.path().join("new")).unwrap();
            fs::rename(elsewhere.path().join("new"), elsewhere.path().join("events")).unwrap();
            log.wait(Duration::ZERO).await;
            assert_eq!(log.watched_inode.get(), Some(file.metadata().unwrap().ino()));
            file.write_all(b"line\n").unwrap();
            woken(&log).await;
            open_files.push(file);
        }
    }
}
