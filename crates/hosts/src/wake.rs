//! Wakes a reader when a file may have changed. That is only a hint: a slow poll finds whatever it misses.

use std::{cell::RefCell, path::Path, sync::Arc, time::Duration};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

pub(crate) const SLOW_POLL: Duration = Duration::from_secs(1);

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
            let hint = self.hint.clone();
            // The default mask reports our own opening of a file, with which a reader would wake itself for ever.
            let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
            *watcher = RecommendedWatcher::new(move |_| hint.notify_one(), config).ok();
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
