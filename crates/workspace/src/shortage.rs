//! Remembers that a read failed for a reason that will pass.
//!
//! A file that cannot be read counts as missing or changed, since an agent can make any file unreadable. When the
//! machine is out of descriptors, that would be false evidence. So each reader notes such an error for its thread, and
//! whoever asked for the work calls [`take`] before believing the result.

use std::{cell::RefCell, fmt::Display, io};

use lookout_check::Shortage;

/// The first passing error that a piece of work met.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{why}")]
pub struct Noted {
    pub shortage: Shortage,
    why: String,
}

thread_local! {
    static NOTED: RefCell<Option<Noted>> = const { RefCell::new(None) };
}

/// What this thread has noted since the last call.
pub fn take() -> Option<Noted> {
    NOTED.take()
}

/// As [`take`], but it stays noted.
pub fn peek() -> Option<Noted> {
    NOTED.with_borrow(Clone::clone)
}

/// As `Result::ok`, but a passing error is noted.
pub fn ok<T>(result: io::Result<T>) -> Option<T> {
    result.inspect_err(note_error).ok()
}

pub fn note_error(error: &io::Error) {
    if let Some(shortage) = Shortage::of(error) {
        note(shortage, error);
    }
}

/// For an error of which only the words are left.
pub fn note_complaint(complaint: &str) {
    if let Some(shortage) = Shortage::named_in(complaint) {
        note(shortage, complaint);
    }
}

pub(crate) fn note(shortage: Shortage, why: impl Display) {
    NOTED.with_borrow_mut(|noted| {
        noted.get_or_insert_with(|| Noted { shortage, why: why.to_string() });
    });
}
