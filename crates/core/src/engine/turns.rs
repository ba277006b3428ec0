//! What it means for a goal that its agent stopped, reported, or ran over a budget.

use std::time::Duration;

use super::Engine;
use crate::{
    AgentId, Body, Decider, Failure, Goal, Measure, Note, Outcome, ReportKind, TurnRow,
    agent::Turn,
    goal::{FirstCheck, LastTurn},
    news::MAX_REPLY_BYTES,
    phase::{Ending, Phase, Wait},
    report, text,
    units::{MINUTE, SECOND},
};

const MAX_ERRORS_IN_A_ROW: u32 = 6;
const MAX_BACKOFF: Duration = Duration::from_mins(30);
/// How long an interrupted turn may take to stop before the last check runs anyway.
const STOPS_WITHIN: Duration = Duration::from_secs(10);
const KEPT_NOTES: usize = 40;
const MAX_NOTE_BYTES: usize = 2000;
const MAX_ERROR_BYTES: usize = 500;

impl LastTurn {
    pub(super) fn new(turn: &Turn, outcome: &Outcome, reply: Option<String>) -> Self {
        let reply = reply.filter(|reply| !reply.trim().is_empty());
        Self {
            id: turn.id.as_str().into(),
            ending: outcome.ending(),
            asked: turn.asked,
            reply: reply.map(|reply| text::clip_middle(&reply, MAX_REPLY_BYTES).into()),
        }
    }
}

/// `first`, doubled for each earlier time in a row.
fn backoff(first: Duration, in_a_row: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(in_a_row.saturating_sub(1))).min(MAX_BACKOFF)
}

impl Engine {
    /// The one input for a turn that ended in the log and for a stop that is held.
    pub(super) fn stopped(&mut self, id: &AgentId, turn: Turn, outcome: Outcome, reply: Option<String>) {
        if !turn.asked && self.agent(id).is_some_and(|agent| agent.own_goals_in_a_row > 0 && agent.goal.is_none()) {
            self.agent_mut(id).own_goals_in_a_row = 0;
        }
        self.with_goal_of(id, |engine, goal| {
            if outcome == Outcome::Completed
                && let Some((kind, note)) = reply.as_deref().and_then(report::in_last_line)
            {
                engine.take_report(goal, kind, note);
            }
            goal.rules.last_turn = Some(LastTurn::new(&turn, &outcome, reply));
            goal.folder = engine.agent(id).and_then(|agent| goal.folder_for(agent));
            if turn.asked {
                goal.rules.shown.confirm();
            }
            if outcome == Outcome::Completed {
                goal.rules.first_check = FirstCheck::Done;
            }
            if !goal.is_paused() {
                engine.count(goal, &turn, &outcome);
            }
            if goal.rules.report == Some(ReportKind::Blocked) {
                return engine.give_up(goal);
            }
            // A turn that ends after a later one has started leaves the verdict to that one.
            if goal.is_paused() || engine.agent(id).is_some_and(|agent| agent.turn.is_some()) {
                return;
            }
            goal.rules.wait_ends = None;
            // The interrupt may land on a stop that is held by then, so the budget is asked as well.
            let overran = turn.cut_short
                || matches!(goal.phase, Phase::Stopping { .. })
                || goal.usage_of_budget(engine.meta.work_clock).overrun(&goal.spec.limits).is_some();
            match outcome {
                Outcome::Interrupted if !overran => engine.pause_for_person(goal, "its turn was interrupted".into()),
                Outcome::Failed { failure, message } if !overran => engine.failed(goal, failure, &message),
                _ => engine.enter(goal, Phase::Due),
            }
        });
    }

    fn count(&mut self, goal: &mut Goal, turn: &Turn, outcome: &Outcome) {
        if *outcome == Outcome::Completed {
            goal.ledger.total.turns += 1;
            goal.last_error = None;
            let rules = &mut goal.rules;
            rules.progress.turn_completed(turn.asked, turn.used_tool);
            rules.errors_in_a_row = 0;
            rules.usage_limits_in_a_row = 0;
        }
        let total = goal.ledger.total;
        let used = total.since(std::mem::replace(&mut goal.ledger.at_last_turn, total));
        let row = TurnRow {
            number: goal.turn_number() + 1,
            turn: text::one_line(&turn.id, MAX_ERROR_BYTES),
            ending: outcome.ending(),
            asked: turn.asked,
            ended_at: self.now,
            tokens: used.tokens,
            cost: used.cost,
            check: None,
            files_changed: None,
            base: goal.measures.files.clone(),
            measure: Measure::default(),
            lines: None,
            refuted: None,
            hidden_check_failed: false,
        };
        goal.measures.next_turn();
        goal.rules.row_is_closed = false;
        self.step.rows.push((goal.id, row.clone()));
        goal.rules.row = Some(row);
    }

    fn failed(&mut self, goal: &mut Goal, failure: Failure, message: &str) {
        goal.last_error = Some(text::one_line(message, MAX_ERROR_BYTES)).filter(|error| !error.is_empty());
        let rules = &mut goal.rules;
        let wait = match failure {
            Failure::Permanent => {
                let reason = "its turn failed with an error that no retry can mend, such as a revoked login";
                return self.end(goal, Ending::Broken, reason.into());
            }
            Failure::UsageLimit { retry_at } => {
                rules.usage_limits_in_a_row += 1;
                // A reset time that keeps proving wrong must not become a tight loop.
                let at_least = backoff(if retry_at.is_some() { SECOND } else { MINUTE }, rules.usage_limits_in_a_row);
                Wait::UsageLimit { until: retry_at.unwrap_or_default().max(self.now + at_least) }
            }
            // It usually lifts within seconds. Like a usage limit, it never breaks a goal.
            Failure::RateLimit => {
                rules.usage_limits_in_a_row += 1;
                Wait::UsageLimit { until: self.now + backoff(SECOND, rules.usage_limits_in_a_row) }
            }
            Failure::Transient => {
                rules.errors_in_a_row += 1;
                if rules.errors_in_a_row >= MAX_ERRORS_IN_A_ROW {
                    return self.end(goal, Ending::Broken, format!("{MAX_ERRORS_IN_A_ROW} turns in a row failed"));
                }
                Wait::Retry { until: self.now + backoff(SECOND, rules.errors_in_a_row) }
            }
        };
        let spent = goal.usage_of_budget(self.meta.work_clock).spent(&goal.spec.limits).is_some();
        self.enter(goal, if spent { Phase::Due } else { Phase::Waiting(wait) });
    }

    pub(super) fn take_report(&mut self, goal: &mut Goal, kind: ReportKind, note: &str) {
        let note = text::clip(note.trim(), MAX_NOTE_BYTES).into_owned();
        let gave_up = goal.rules.report == Some(ReportKind::Blocked);
        if kind == ReportKind::Progress {
            goal.rules.progress.noted(&note);
            if goal.notes.len() >= KEPT_NOTES {
                goal.notes.pop_front();
            }
            goal.notes.push_back(Note { turn: goal.ledger.total.turns + 1, text: note.clone() });
        } else if !gave_up {
            goal.rules.report = Some(kind);
        }
        if !note.is_empty() && (!gave_up || kind == ReportKind::Blocked) {
            goal.note = Some(note);
        }
        goal.updated_at = self.now;
    }

    pub(super) fn give_up(&mut self, goal: &mut Goal) {
        self.end(goal, Ending::Blocked(Decider::Report), "it reported that it is blocked".into());
    }

    /// Stops a turn that has run over a budget, and ends a wait for tasks that have.
    pub(super) fn enforce_budget(&mut self, goal: &mut Goal) {
        if goal.usage_of_budget(self.meta.work_clock).overrun(&goal.spec.limits).is_none() {
            return;
        }
        match (&goal.phase, goal.agent.clone()) {
            (Phase::Working, Some(id)) => {
                let interrupts = self.host(id.host()).can.interrupts;
                if interrupts && let Some(turn) = &mut self.agent_mut(&id).turn {
                    turn.cut_short = true;
                    let turn = turn.id.clone();
                    self.post(&id, Some(goal.id), Body::Interrupt { turn: turn.into() });
                }
                self.enter(goal, Phase::Stopping { until: self.now + STOPS_WITHIN });
            }
            (Phase::Waiting(Wait::Tasks), _) => self.enter(goal, Phase::Due),
            _ => {}
        }
    }
}
