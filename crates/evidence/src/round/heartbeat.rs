//! Lets another thread see that a round is stuck in a system call, as on a dead mount.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// Far longer than lookout's own work goes without a beat. The longest is hashing 1 GiB of protected files.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

/// When the round last showed that it runs, and how long it may be silent from then on.
pub struct Heartbeat(Mutex<(Instant, Duration)>);

impl Default for Heartbeat {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), LONGEST_SILENCE)))
    }
}

impl Heartbeat {
    pub(super) fn beat(&self) {
        self.beat_and_allow(Duration::ZERO);
    }

    /// Before a wait that has a deadline of its own.
    pub(super) fn beat_and_allow(&self, wait: Duration) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = (Instant::now(), LONGEST_SILENCE.saturating_add(wait));
    }

    pub fn has_stopped(&self) -> bool {
        let (last, allowed) = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.elapsed() > allowed
    }
}
