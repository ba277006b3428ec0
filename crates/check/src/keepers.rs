//! Lends a keeper to each job. Starting one costs more than a quick check does, so a few are kept between jobs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{
    Cancel, Ending, Error, Finished,
    platform::MAX_IDLE_KEEPERS,
    session::{Purpose, Session},
    wire::{Order, Refusal},
};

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
        let used = if order.isolation.is_none() { self.take_idle() } else { None };
        let mut session = match used {
            Some(session) => session,
            None => Session::start(self.tag.as_deref(), Purpose::Job)?,
        };
        let finished = session.carry_out(order, cancel, on_output)?;
        // No keeper can leave a namespace again, and a cancellation closes its socket.
        if order.isolation.is_none() && !cancel.is_cancelled() && finished.as_ref().is_ok_and(has_ended_cleanly) {
            self.keep(session);
        } else {
            session.dismiss();
        }
        Ok(finished)
    }

    fn take_idle(&self) -> Option<Session> {
        let mut session = self.idle().pop()?;
        if let Err(error) = session.ping() {
            tracing::info!("a waiting keeper does not answer ({error}), so a new one is started");
            session.dismiss();
            return None;
        }
        Some(session)
    }

    fn keep(&self, session: Session) {
        let mut idle = self.idle();
        if idle.len() == MAX_IDLE_KEEPERS {
            session.dismiss();
        } else {
            idle.push(session);
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Session>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_ended_cleanly(finished: &Finished) -> bool {
    matches!(finished.ending, Ending::Exited(_)) && finished.stopped == 0 && finished.unkillable == 0
}
