//! Turns the lines of one reading into events. Parsing is most of a replay's work, so two threads share a long reading.

use std::{path::Path, thread};

use lookout_core::{AgentId, Event};

use super::{
    ids::AgentIds,
    wire::{self, Fault},
};
use crate::lines::Line;

/// Fewer lines take less time to parse than a thread takes to start.
const MIN_SHARED_LINES: usize = 512;
/// Of the bad lines in one reading, so that a file of nothing else cannot flood the service's log.
const MAX_WARNINGS: usize = 20;

/// Parses the log of one host.
pub(super) struct Parser {
    ids: AgentIds,
    helper_ids: AgentIds,
}

/// What some lines held, in their order.
pub(super) struct Parsed {
    pub events: Vec<(AgentId, Event)>,
    /// Each with the number of its line.
    faults: Vec<(u64, Fault)>,
}

impl Parser {
    pub(super) fn new(host: &str) -> Self {
        Self { ids: AgentIds::new(host), helper_ids: AgentIds::new(host) }
    }

    pub(super) fn parse(&mut self, lines: &[Line<'_>]) -> Parsed {
        if lines.len() < MIN_SHARED_LINES {
            return Parsed::of(lines, &mut self.ids);
        }
        // On two cores, the helper shares one with the thread that applies the events, so it takes the smaller part.
        let (own_lines, helper_lines) = lines.split_at(lines.len() * 2 / 3);
        thread::scope(|scope| {
            let helper = thread::Builder::new().spawn_scoped(scope, || Parsed::of(helper_lines, &mut self.helper_ids));
            let mut parsed = Parsed::of(own_lines, &mut self.ids);
            let rest = match helper.map(thread::ScopedJoinHandle::join) {
                Ok(Ok(rest)) => rest,
                // The system has no thread to give.
                _ => Parsed::of(helper_lines, &mut self.ids),
            };
            parsed.events.extend(rest.events);
            parsed.faults.extend(rest.faults);
            parsed
        })
    }
}

impl Parsed {
    fn of(lines: &[Line<'_>], ids: &mut AgentIds) -> Self {
        let (mut events, mut faults) = (Vec::with_capacity(lines.len()), Vec::new());
        for line in lines {
            if let Err(fault) = wire::events(ids, line.bytes, |agent, event| events.push((agent, event))) {
                faults.push((line.number, fault));
            }
        }
        Self { events, faults }
    }

    pub(super) fn warn_of_faults(&self, log: &Path) {
        let log = log.display();
        for (number, fault) in self.faults.iter().take(MAX_WARNINGS) {
            match fault {
                Fault::Line(why) => tracing::warn!("skipped line {number} of {log}: {why}"),
                Fault::Number(field) => {
                    tracing::warn!("ignored `{field}` in line {number} of {log}: it is not a number of 0 or more");
                }
            }
        }
        if self.faults.len() > MAX_WARNINGS {
            tracing::warn!("{log} has {} more bad lines", self.faults.len() - MAX_WARNINGS);
        }
    }
}
