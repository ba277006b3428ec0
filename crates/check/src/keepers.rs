//! Lends a keeper to each job. Starting one costs more than a quick check does, so a few are kept between jobs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{
    Cancel, Ending, Error, Finished,
    session::{Purpose, Session},
    wire::{Order, Refusal},
};

/// A keeper that finishes its job while this many are waiting is dismissed.
const MAX_IDLE_KEEPERS: usize = 4;

/// Runs jobs, from any number of threads. Each keeper has one job at a time. The idle ones end when this is dropped.
pub struct Keepers {
    tag: Option<String>,
    idle: Mutex<Vec<Session>>,
}

impl Keepers {
    /// The tag marks the jobs' processes for [`descends_from_check`](crate::descends_from_check). Every user can read it.
    pub fn new(tag: Option<&str>) -> Self {
        Self { tag: tag.map(String::from), idle: Mutex::default() }
    }

    /// Ends the keepers that have no job, without waiting for them.
    pub fn dismiss_idle(&self) {
        let idle = std::mem::take(&mut *self.idle());
        idle.into_iter().for_each(Session::dismiss);
    }

    pub(crate) fn carry_out(
        &self,
        order: &Order,
        cancel: &Cancel,
        on_output: &mut dyn FnMut(&[u8]),
    ) -> Result<Result<Finished, Refusal>, Error> {
        // A keeper that has shielded itself from a sandboxed job could no longer set up a namespace.
        let used = if order.isolation.is_none() { self.idle().pop() } else { None };
        let is_used = used.is_some();
        let mut session = match used {
            Some(session) => session,
            None => Session::start(self.tag.as_deref(), Purpose::Job)?,
        };
        let finished = match session.carry_out(order, cancel, on_output) {
            Ok(finished) => finished,
            // It may have been killed while it waited, which is no fault of this job.
            Err(_) if is_used && !session.has_started_command() => {
                drop(session);
                return self.carry_out(order, cancel, on_output);
            }
            Err(error) => return Err(error),
        };
        // No keeper can leave a namespace again, and a cancellation closes its socket.
        if order.isolation.is_none() && !cancel.is_cancelled() && finished.as_ref().is_ok_and(has_ended_cleanly) {
            self.keep(session);
        } else {
            session.dismiss();
        }
        Ok(finished)
    }

    fn keep(&self, session: Session) {
        let mut idle = self.idle();
        if idle.len() < MAX_IDLE_KEEPERS {
            idle.push(session);
        } else {
            session.dismiss();
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_ended_cleanly(finished: &Finished) -> bool {
    matches!(finished.ending, Ending::Exited(_)) && finished.stopped == 0 && finished.unkillable == 0
}
