//! Turns the lines of one reading into events. Parsing is most of a replay's work, so two threads share a long reading.

use std::{panic::resume_unwind, path::Path, thread};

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
    /// The first few faults, each with the number of its line.
    faults: Vec<(u64, Fault)>,
    bad_lines: usize,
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
            let rest = match helper {
                Ok(helper) => helper.join().unwrap_or_else(|panic| resume_unwind(panic)),
                // The system has no thread to give.
                Err(_) => Parsed::of(helper_lines, &mut self.ids),
            };
            parsed.events.extend(rest.events);
            parsed.faults.extend(rest.faults);
            parsed.faults.truncate(MAX_WARNINGS);
            parsed.bad_lines += rest.bad_lines;
            parsed
        })
    }
}

impl Parsed {
    fn of(lines: &[Line<'_>], ids: &mut AgentIds) -> Self {
        let mut parsed = Self { events: Vec::with_capacity(lines.len()), faults: Vec::new(), bad_lines: 0 };
        for line in lines {
            if let Err(fault) = wire::events(ids, line.bytes, |agent, event| parsed.events.push((agent, event))) {
                parsed.bad_lines += 1;
                if parsed.faults.len() < MAX_WARNINGS {
                    parsed.faults.push((line.number, fault));
                }
            }
        }
        parsed
    }

    pub(super) fn warn_of_faults(&self, log: &Path) {
        let log = log.display();
        for (number, fault) in &self.faults {
            match fault {
                Fault::Line(why) => tracing::warn!("skipped line {number} of {log}: {why}"),
                Fault::Number(field) => {
                    tracing::warn!("ignored `{field}` in line {number} of {log}: it is not a number of 0 or more");
                }
            }
        }
        if self.bad_lines > MAX_WARNINGS {
            tracing::warn!("{log} has {} more bad lines", self.bad_lines - MAX_WARNINGS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lines::Position;

    #[test]
    fn a_reading_of_any_length_gives_its_events_and_first_faults_in_order() {
        let is_bad = |number: &u64| number.is_multiple_of(40);
        let text = |number| {
            if is_bad(&number) {
                "not JSON".to_owned()
            } else {
                format!(r#"{{"event":"agent_deleted","agent":{number}}}"#)
            }
        };
        for count in [0, 1, 511, 512, 1000, 5000] {
            let texts: Vec<String> = (1..=count).map(text).collect();
            let lines: Vec<Line<'_>> = (1..)
                .zip(&texts)
                .map(|(number, text)| Line { number, bytes: Some(text.as_bytes()), end: Position::default() })
                .collect();
            let parsed = Parser::new("team").parse(&lines);

            let (bad, good): (Vec<u64>, Vec<u64>) = (1..=count).partition(is_bad);
            let agents: Vec<u64> = parsed.events.iter().map(|(agent, _)| agent.local().parse().unwrap()).collect();
            let warned: Vec<u64> = parsed.faults.iter().map(|(number, _)| *number).collect();
            assert_eq!(agents, good);
            assert_eq!(warned, bad[..bad.len().min(20)]);
            assert_eq!(parsed.bad_lines, bad.len());
        }
    }
}
