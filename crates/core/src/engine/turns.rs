//! What it means for a goal that its agent stopped or reported.

use super::Engine;
use crate::{
    AgentId, Decider, Failure, Goal, Measure, Note, Outcome, ReportKind, TurnEnding, TurnRow,
    agent::Turn,
    goal::{FirstCheck, LastTurn},
    news::MAX_REPLY_BYTES,
    phase::{Ending, Phase},
    report, text,
};

const KEPT_NOTES: usize = 40;
const MAX_NOTE_BYTES: usize = 2000;
const MAX_TURN_ID_BYTES: usize = 500;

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
            if turn.asked && !engine.host(&goal.host).can.forgets {
                goal.rules.shown.confirm();
            }
            if outcome == Outcome::Completed {
                goal.rules.first_check = FirstCheck::Done;
            }
            if !goal.is_paused() {
                engine.count(goal, &turn, &outcome);
            }
            if let Outcome::Failed { message, .. } = &outcome {
                goal.note_error(message);
            }
            if matches!(outcome, Outcome::Failed { failure: Failure::Safety, .. }) {
                return engine.safety_stop(goal);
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
            let was_stopped =
                turn.cut_short || matches!(goal.phase, Phase::Stopping { .. }) || engine.overrun(goal).is_some();
            match outcome {
                Outcome::Interrupted if !was_stopped => {
                    engine.pause_for_person(goal, "its turn was interrupted".into())
                }
                Outcome::Failed { failure, .. } if !was_stopped => engine.turn_failed(goal, failure, &turn),
                _ => engine.enter(goal, Phase::Due),
            }
        });
    }

    fn count(&mut self, goal: &mut Goal, turn: &Turn, outcome: &Outcome) {
        if *outcome == Outcome::Completed {
            goal.ledger.total.turns += 1;
            goal.last_error = None;
            goal.rules
                .progress
                .turn_completed(turn.asked, turn.used_tool || self.host(&goal.host).can.hides_tool_calls);
            let rules = &mut goal.rules;
            rules.errors_in_a_row = 0;
            rules.usage_limit = None;
            rules.outage = None;
            if rules.report != Some(ReportKind::Waiting) {
                rules.own_job = None;
            }
        }
        let total = goal.ledger.total;
        let used = total.since(std::mem::replace(&mut goal.ledger.at_last_turn, total));
        let mut row = TurnRow {
            number: goal.turn_number() + 1,
            turn: text::one_line(&turn.id, MAX_TURN_ID_BYTES),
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
        match goal.rules.row.take().filter(|earlier| earlier.turn == row.turn && earlier.ending == TurnEnding::Failed) {
            // This turn had been taken for dead, and its real end corrects that row.
            Some(earlier) => {
                let cost = earlier.cost.into_iter().chain(row.cost).reduce(|sum, cost| sum + cost);
                row = TurnRow {
                    number: earlier.number,
                    tokens: earlier.tokens + row.tokens,
                    cost,
                    base: earlier.base,
                    ..row
                };
            }
            None => goal.measures.next_turn(),
        }
        goal.rules.row_is_closed = false;
        self.step.rows.push((goal.id, row.clone()));
        goal.rules.row = Some(row);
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
}
