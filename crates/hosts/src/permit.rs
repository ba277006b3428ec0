//! Closes the race between a pause and a send that is already on its way.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use tokio::sync::Notify;

/// How long a revocation waits for a write that has begun. A write to a local file or socket takes microseconds.
const WRITE_ENDS_WITHIN: Duration = Duration::from_millis(10);

/// Permission to send one message. Once [`Permit::revoke`] has returned, no write of that message begins.
#[derive(Clone, Debug, Default)]
pub struct Permit(Arc<State>);

#[derive(Debug, Default)]
struct State {
    revoked: AtomicBool,
    writing: AtomicBool,
    on_revoke: Notify,
}

/// Held around the write itself.
pub(crate) struct Writing<'a>(&'a Permit);

impl Permit {
    pub fn revoke(&self) {
        self.0.revoked.store(true, Ordering::SeqCst);
        self.0.on_revoke.notify_one();
        let began = Instant::now();
        while self.0.writing.load(Ordering::SeqCst) && began.elapsed() < WRITE_ENDS_WITHIN {
            std::thread::yield_now();
        }
    }

    pub(crate) fn begin_write(&self) -> Option<Writing<'_>> {
        self.0.writing.store(true, Ordering::SeqCst);
        let writing = Writing(self);
        if self.is_revoked() { None } else { Some(writing) }
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.0.revoked.load(Ordering::SeqCst)
    }

    pub async fn revoked(&self) {
        while !self.is_revoked() {
            self.0.on_revoke.notified().await;
        }
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.0.writing.store(false, Ordering::SeqCst);
    }
}
