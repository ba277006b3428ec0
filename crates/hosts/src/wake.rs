//! Wakes a reader when a file may have changed. That is only a hint: a slow poll finds whatever it misses.

use std::{
    cell::RefCell,
    ffi::OsString,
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
}

impl Wake {
    /// For a watch on a folder that the file shares with others. Its rotated copies count as it does.
    pub(crate) fn for_file(path: &Path) -> Self {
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

    pub(crate) async fn wait(&self, at_most: Duration) {
        let _ = tokio::time::timeout(at_most, self.hint.notified()).await;
    }
}
