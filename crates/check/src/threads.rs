//! Runs blocking work for an asynchronous caller.
//!
//! tokio's `spawn_blocking` panics when the system refuses its first thread, and later queues work behind threads that
//! may be stuck on a dead mount. Here each piece of work has its own thread, and a refusal is an error.

use std::{
    io,
    sync::{Condvar, Mutex, PoisonError},
    thread,
    time::Duration,
};

use tokio::sync::oneshot;

static RUNNING: Mutex<usize> = Mutex::new(0);
static ONE_ENDED: Condvar = Condvar::new();

/// Counts as one running thread until it is dropped.
struct Counted;

impl Counted {
    fn new() -> Self {
        *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        Self
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        ONE_ENDED.notify_all();
    }
}

/// The work runs to its end even if the future is dropped.
pub async fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let (sender, result) = oneshot::channel();
    let counted = Counted::new();
    thread::Builder::new().name("worker".into()).spawn(move || {
        let _counted = counted;
        // The caller may have stopped waiting.
        let _ = sender.send(work());
    })?;
    result.await.map_err(|_| io::Error::other("its thread panicked"))
}

/// Blocks until all the work of [`on_thread`] has ended, or for `patience` at most.
pub fn wait_for_threads(patience: Duration) {
    let running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    drop(ONE_ENDED.wait_timeout_while(running, patience, |running| *running > 0));
}

/// A runtime on one thread, which a shortage of threads cannot make panic.
pub fn start_runtime() -> io::Result<tokio::runtime::Runtime> {
    const FOR_EVER: Duration = Duration::from_hours(365 * 24);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(FOR_EVER).build()?;
    // HTTP clients look up names in tokio's pool, which panics if it is empty and can get no thread.
    runtime.spawn_blocking(|| ());
    Ok(runtime)
}
