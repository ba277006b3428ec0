//! Touches agents' folders from other threads, because a call on a dead mount never returns.
//!
//! Such a thread cannot be stopped. While it is stuck, its folder is taken to hang, so retries add no more threads.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use lookout_check::on_thread;
use tokio::time::{Instant, timeout};

/// A folder that takes longer to answer one question hangs.
const ANSWERS_WITHIN: Duration = Duration::from_secs(10);
/// A new mount may have replaced the dead one. So one more thread may try after this long, doubled for each stuck one.
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// A command that looks at all agents' folders waits no longer for each.
const REAL_PATH_WITHIN: Duration = Duration::from_secs(1);
const REAL_PATHS_AT_ONCE: usize = 16;

/// Why a folder gave no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoAnswer {
    #[error("{} does not answer; its disk or mount may be down", .0.display())]
    Hangs(PathBuf),
    #[error("cannot start a thread: {0}")]
    NoThread(io::Error),
}

/// A thread at work in a folder.
struct Visit {
    /// The thread holds the other end.
    thread: Weak<()>,
    stuck_from: Instant,
}

#[derive(Default)]
pub(crate) struct Folders {
    visits: RefCell<HashMap<PathBuf, Vec<Visit>>>,
}

impl Folders {
    /// Runs a call that takes a moment on a healthy folder.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        folder: &Path,
        question: impl FnOnce(&Path) -> T + Send + 'static,
    ) -> Result<T, NoAnswer> {
        if self.hangs(folder) {
            return Err(NoAnswer::Hangs(folder.into()));
        }
        let (alive, path) = (Arc::new(()), folder.to_owned());
        self.record(folder, Visit { thread: Arc::downgrade(&alive), stuck_from: Instant::now() + ANSWERS_WITHIN });
        let answer = on_thread(move || {
            let _alive = alive;
            question(&path)
        });
        match timeout(ANSWERS_WITHIN, answer).await {
            Ok(answer) => answer.map_err(NoAnswer::NoThread),
            Err(_) => Err(NoAnswer::Hangs(folder.into())),
        }
    }

    /// Succeeds on any answer, even that there is no such folder.
    pub(crate) async fn require_answer(&self, folder: &Path) -> Result<(), NoAnswer> {
        // The system may answer `stat` from its cache, but asks the mount for its free space.
        self.ask(folder, |path| nix::sys::statvfs::statvfs(path).is_ok()).await.map(drop)
    }

    /// Each folder without its symbolic links. One that is gone or gives no answer keeps its name.
    pub(crate) async fn real_paths(&self, folders: BTreeSet<PathBuf>) -> HashMap<PathBuf, PathBuf> {
        let resolve =
            async |folder: PathBuf| match timeout(REAL_PATH_WITHIN, self.ask(&folder, Path::canonicalize)).await {
                Ok(Ok(Ok(real))) => (folder, real),
                _ => (folder.clone(), folder),
            };
        stream::iter(folders).map(resolve).buffer_unordered(REAL_PATHS_AT_ONCE).collect().await
    }

    /// Takes the folder to hang until the thread that holds the other end of `thread` has ended.
    pub(crate) fn note_stuck(&self, folder: &Path, thread: Weak<()>) {
        self.record(folder, Visit { thread, stuck_from: Instant::now() });
    }

    /// Forgets the threads that have ended.
    pub(crate) fn tidy(&self) {
        self.visits.borrow_mut().retain(|_, visits| {
            visits.retain(Visit::goes_on);
            !visits.is_empty()
        });
    }

    fn record(&self, folder: &Path, visit: Visit) {
        let mut all = self.visits.borrow_mut();
        let visits = all.entry(folder.into()).or_default();
        visits.retain(Visit::goes_on);
        visits.push(visit);
    }

    fn hangs(&self, folder: &Path) -> bool {
        let (visits, now) = (self.visits.borrow(), Instant::now());
        let is_stuck = |visit: &&Visit| visit.goes_on() && visit.stuck_from <= now;
        let stuck: Vec<Instant> =
            visits.get(folder).into_iter().flatten().filter(is_stuck).map(|it| it.stuck_from).collect();
        let Some(latest) = stuck.iter().max() else { return false };
        let pause = TRY_AGAIN_AFTER.saturating_mul(2_u32.saturating_pow(stuck.len() as u32 - 1));
        now - *latest < pause.min(LONGEST_PAUSE)
    }
}

impl Visit {
    fn goes_on(&self) -> bool {
        self.thread.strong_count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_folder_gets_no_new_thread_until_its_stuck_one_has_ended() {
        let (folders, thread) = (Folders::default(), Arc::new(()));
        let (dead, healthy) = (Path::new("/dead"), Path::new("/"));
        folders.note_stuck(dead, Arc::downgrade(&thread));
        assert!(matches!(folders.ask(dead, |_| ()).await, Err(NoAnswer::Hangs(_))));
        folders.require_answer(healthy).await.unwrap();
        assert_eq!(folders.real_paths([dead.into()].into()).await[dead], dead);
        drop(thread);
        folders.require_answer(dead).await.unwrap();
    }
}
