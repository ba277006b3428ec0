//! The parts of a continuation on what stands in the way of a pass besides a failing command.

use super::{Continuation, MIN_PART_BYTES, Objection};
use crate::text::{self, fenced_within};

const MAX_DETAIL_BYTES: usize = 600;
const MAX_REFUTATION_BYTES: usize = 2400;

const REFUTED: &str = "\nlookout does not accept that pass. Put this right: fix the code, and leave tests, settings \
and scripts as strict as they were. If the change is intended, keep it and explain why in your reply; the goal then \
stops for a person to decide. What lookout found:\n";

const HOW_TO_WAIT: &str = "\nIf you can only wait for a long job that you started, end your reply with the line \
`GOAL WAITING: for what`. You then get no turn until there may be news.\n";

/// Words of lookout's own, and a detail to fence under them.
pub(super) struct Aside {
    heading: &'static str,
    detail: String,
    max_detail_bytes: usize,
}

impl Aside {
    fn new(heading: &'static str, detail: String) -> Self {
        Self { heading, detail, max_detail_bytes: MAX_DETAIL_BYTES }
    }

    pub(super) fn fingerprint(&self) -> u64 {
        text::fingerprint(if self.detail.is_empty() { self.heading } else { &self.detail })
    }

    /// The heading is given even where there is no room for it.
    pub(super) fn text_within(&self, room: usize) -> String {
        let bytes = room.saturating_sub(self.heading.len()).min(self.max_detail_bytes);
        if self.detail.is_empty() || bytes < MIN_PART_BYTES {
            return self.heading.into();
        }
        format!("{}{}", self.heading, fenced_within(&self.detail, bytes))
    }
}

pub(super) fn objections(continuation: &Continuation) -> Vec<Aside> {
    let (goal, round) = (continuation.goal, continuation.round);
    let mut found = Vec::new();
    let violated = round.violated();
    if !violated.is_empty() {
        let heading = "\nThese protected files changed or are missing. Nothing passes until you restore them:\n";
        found.push(Aside::new(heading, text::some_of(&violated)));
    }
    match continuation.objection {
        Some(Objection::Judge(why)) => found.push(Aside::new("\nThe judge is not satisfied:\n", why.into())),
        Some(Objection::Refuted(doubt)) => {
            let detail = format!("{}\n{}", doubt.describe(), doubt.detail);
            found.push(Aside { max_detail_bytes: MAX_REFUTATION_BYTES, ..Aside::new(REFUTED, detail) });
        }
        None => {}
    }
    if round.hidden_check_failed() {
        let heading = "\nA further check failed, which you are not shown. Solve the goal in general, and not only \
                       for the cases that you can see.\n";
        found.push(Aside::new(heading, String::new()));
    }
    if !goal.rules.missed_variables.is_empty() {
        let heading = "\nlookout withheld these variables from the check, because they look secret. Do not work round \
                       that. If the check needs one, give up and say so: only a person can pass it, with --env.\n";
        found.push(Aside::new(heading, text::some_of(&goal.rules.missed_variables)));
    }
    found
}

/// The gates that have not run yet, the tests that may change, and how to wait, in at most `room` bytes.
pub(super) fn further_terms(continuation: &Continuation, mut room: usize) -> String {
    let (spec, round) = (&continuation.goal.spec, continuation.round);
    let gates = if round.check().is_some() && round.gate().is_none() { spec.gates.as_slice() } else { &[] };
    let terms = [
        Aside::new("\nThese must pass too:\n", gates.join("\n")),
        Aside::new("\nYou may change the tests and settings that these patterns match:\n", spec.may_change.join("\n")),
    ];
    let mut part = String::new();
    for aside in terms {
        if !aside.detail.is_empty() && room >= aside.heading.len() + MIN_PART_BYTES {
            let text = aside.text_within(room);
            room -= text.len();
            part += &text;
        }
    }
    if room >= HOW_TO_WAIT.len() {
        part += HOW_TO_WAIT;
    }
    part
}
