//! Spreads work over threads that no other work shares, so that a folder on a dead mount holds up only itself.
//!
//! rayon's global pool would be shared, and it panics when the system refuses a thread.

use std::{
    num::NonZero,
    sync::{Mutex, OnceLock, PoisonError},
    thread,
};

use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use crate::shortage;

const MAX_THREADS: usize = 8;

/// One pool is kept for the next caller.
static IDLE: Mutex<Option<ThreadPool>> = Mutex::new(None);

/// Maps the items in order. Without threads, the caller's own does all the work.
pub(crate) fn map<T: Send, R: Send, C>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> C
where
    C: FromIterator<R> + FromParallelIterator<R> + Send,
{
    let pool = if items.len() > 1 { take_pool() } else { None };
    let Some(pool) = pool else { return items.into_iter().map(work).collect() };
    let first_noted = OnceLock::new();
    let work_and_note = |item| {
        let result = work(item);
        if let Some(noted) = shortage::take() {
            first_noted.get_or_init(|| noted);
        }
        result
    };
    let results = pool.install(|| items.into_par_iter().map(work_and_note).collect());
    if let Some(noted) = first_noted.get() {
        shortage::note(noted.shortage, noted);
    }
    *IDLE.lock().unwrap_or_else(PoisonError::into_inner) = Some(pool);
    results
}

fn take_pool() -> Option<ThreadPool> {
    if let Some(idle) = IDLE.lock().unwrap_or_else(PoisonError::into_inner).take() {
        return Some(idle);
    }
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
    ThreadPoolBuilder::new().num_threads(threads).build().ok()
}

#[cfg(test)]
mod tests {
    use std::sync::{RwLock, mpsc};

    use nix::errno::Errno;

    use super::*;

    #[test]
    fn work_that_hangs_holds_up_no_other() {
        let mount = RwLock::new(());
        let dead = mount.write().unwrap();
        let (begun, has_begun) = mpsc::channel();
        thread::scope(|scope| {
            let hang = |()| begun.send(()).is_ok() && mount.read().is_ok();
            scope.spawn(move || map::<_, _, Vec<bool>>(vec![(); 4 * MAX_THREADS], hang));
            has_begun.recv().unwrap();
            assert_eq!(map::<_, _, Vec<u8>>(vec![1, 2, 3], |number| number * 2), [2, 4, 6]);
            drop(dead);
        });
    }

    #[test]
    fn the_caller_hears_of_a_shortage_on_any_thread() {
        let read: Vec<Option<()>> = map(vec![Ok(()), Err(Errno::EMFILE.into())], shortage::ok);
        assert_eq!(read, [Some(()), None]);
        assert!(shortage::take().is_some());
    }
}
