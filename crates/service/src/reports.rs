//! Takes in what the hosts report, in order.

use std::{rc::Rc, time::Duration};

use lookout_core::{Delivery, Engine, Event, Reading};
use lookout_hosts::Report;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use crate::{crash, state::Service, store::Extras};

/// Hosts wait while this many reports do.
pub(crate) const QUEUED_REPORTS: usize = 8;
/// What nobody waits for is saved this often, and not after each batch. A crash in between only has it read again.
const SAVE_ROUTINE_EVERY: Duration = Duration::from_millis(100);

impl Service {
    pub(crate) async fn read_reports(self: Rc<Self>, mut inbox: mpsc::Receiver<Report>) {
        let (mut reports, mut save_by) = (Vec::new(), None);
        loop {
            if let Some(deadline) = save_by {
                let _ = timeout_at(deadline, inbox.recv_many(&mut reports, QUEUED_REPORTS)).await;
            } else if inbox.recv_many(&mut reports, QUEUED_REPORTS).await == 0 {
                return;
            }
            let can_wait = !reports.is_empty() && reports.iter().all(|report| self.is_routine(report));
            let (barriers, inputs): (Vec<_>, Vec<_>) =
                reports.drain(..).partition(|report| matches!(report, Report::Barrier(_)));
            if can_wait && *save_by.get_or_insert_with(|| Instant::now() + SAVE_ROUTINE_EVERY) > Instant::now() {
                self.begin_step(|engine, extras| self.apply(inputs, engine, extras));
            } else if (save_by.take().is_some() || !inputs.is_empty())
                && self.step(|engine, extras| self.apply(inputs, engine, extras)).is_err()
            {
                return;
            }
            for barrier in barriers {
                if let Report::Barrier(reached) = barrier {
                    let _ = reached.send(());
                }
            }
            // A host with a long backlog must leave room for commands.
            tokio::task::yield_now().await;
        }
    }

    /// Part of a backlog, or the middle of a turn.
    fn is_routine(&self, report: &Report) -> bool {
        let Report::Batch(batch) = report else { return false };
        let is_mid_turn =
            |event: &Event| matches!(event, Event::Usage { .. } | Event::ToolCalled { .. } | Event::Alive);
        batch.reading != Reading::Current
            || (self.engine(|engine| engine.is_current(&batch.host))
                && batch.events.iter().all(|(_, event)| is_mid_turn(event)))
    }

    fn apply(&self, reports: Vec<Report>, engine: &mut Engine, extras: &mut Extras) {
        for report in reports {
            match report {
                Report::Batch(batch) => {
                    if batch.events.iter().any(|(_, event)| {
                        matches!(event, Event::MessageSeen(_) | Event::TurnStarted { message: Some(_), .. })
                    }) {
                        crash::point("after-send");
                    }
                    // Events are taken in the light of how far the log had been read before them.
                    if batch.reading == Reading::History {
                        engine.set_reading(&batch.host, batch.reading);
                    }
                    for (agent, event) in batch.events {
                        self.overseen.note(&agent, &event);
                        self.observe(engine, extras, &agent, event);
                    }
                    engine.set_reading(&batch.host, batch.reading);
                    extras
                        .cursors
                        .extend(batch.cursors.into_iter().map(|(key, value)| (batch.host.clone(), key, value)));
                    self.backlog_read.set(self.backlog_read.get() + u64::from(batch.reading != Reading::Current));
                }
                Report::Delivery { message, delivery } => {
                    if delivery == Delivery::Taken {
                        crash::point("after-send");
                    }
                    engine.delivered(&message, delivery);
                }
                Report::Barrier(_) => {}
            }
        }
    }
}
