//! Waiting for a condition, and asserting on text.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

/// Long enough for a loaded machine. Only a failing test waits it out.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const TICK: Duration = Duration::from_millis(10);

/// Polls until `probe` gives a value. Its last error is the failure's message.
#[track_caller]
pub(crate) fn poll<T>(probe: impl FnMut() -> Result<T, String>) -> T {
    poll_within(PATIENCE, probe)
}

#[track_caller]
pub(crate) fn poll_within<T>(patience: Duration, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(state) if start.elapsed() > patience => panic!("timed out waiting for {state}"),
            Err(_) => sleep((start.elapsed() / 10).clamp(TICK / 5, TICK * 10)),
        }
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    poll(|| probe().ok_or_else(|| what.into()))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// For work that keeps a debug build busy for many seconds even on an idle machine.
#[track_caller]
pub fn wait_long_until(what: &str, mut holds: impl FnMut() -> bool) {
    poll_within(6 * PATIENCE, || holds().then_some(()).ok_or_else(|| what.into()));
}

/// Assertions that show the whole text when they fail.
pub trait Text {
    fn has(&self, part: &str) -> &Self;
    fn lacks(&self, part: &str) -> &Self;
    fn has_once(&self, part: &str) -> &Self;
}

impl Text for str {
    #[track_caller]
    fn has(&self, part: &str) -> &Self {
        assert!(self.contains(part), "expected {part:?} in:\n{self}");
        self
    }

    #[track_caller]
    fn lacks(&self, part: &str) -> &Self {
        assert!(!self.contains(part), "did not expect {part:?} in:\n{self}");
        self
    }

    #[track_caller]
    fn has_once(&self, part: &str) -> &Self {
        assert_eq!(self.matches(part).count(), 1, "expected {part:?} exactly once in:\n{self}");
        self
    }
}
