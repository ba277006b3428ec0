//! Thins out the signs of life of a running turn, which come many times a second.

use std::time::{Duration, Instant};

/// A `--max-silence` must be well over this to tell a silent turn from one that streams.
const REPORT_EVERY: Duration = Duration::from_secs(2);

/// Remembers when a sign of life was last reported.
#[derive(Default)]
pub(crate) struct Pulse {
    reported_at: Option<Instant>,
}

impl Pulse {
    /// Takes note of a sign of life, and says whether to report this one.
    pub(crate) fn beat(&mut self) -> bool {
        if self.reported_at.is_some_and(|at| at.elapsed() < REPORT_EVERY) {
            return false;
        }
        self.reported_at = Some(Instant::now());
        true
    }
}
