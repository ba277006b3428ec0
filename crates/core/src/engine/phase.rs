//! The one way in which a goal changes phase, so that whatever the old phase had started always stops.

use super::{Effect, Engine};
use crate::{
    AgentState, Body, Goal, HistoryEntry, News, Notice, NoticeKind, Status, news,
    phase::{Ending, PausedBy, Phase, SendState, Wait},
    text,
};

const MAX_QUOTE_BYTES: usize = 300;

impl Engine {
    pub(super) fn enter(&mut self, goal: &mut Goal, phase: Phase) {
        self.change_status(goal, |engine, goal| engine.replace_phase(goal, phase));
    }

    /// Makes a change that may alter a goal's status. The working clock, the history and the person all follow it.
    pub(super) fn change_status(&mut self, goal: &mut Goal, change: impl FnOnce(&mut Self, &mut Goal)) {
        let (was, needed_person) = (goal.status(), goal.needs_person());
        change(self, goal);
        goal.delay = self.delay_of(goal);

        let status = goal.status();
        goal.ledger.total = goal.usage(self.meta.work_clock);
        goal.ledger.working_since = (status == Status::Active).then_some(self.meta.work_clock);
        goal.updated_at = self.now;
        self.agents_to_review.extend(goal.agent.clone());
        let newly_needs_person = goal.needs_person() && !needed_person;
        if status != was || newly_needs_person {
            self.record(goal, &status.to_string());
        }
        if newly_needs_person {
            self.notify(goal);
        }
    }

    fn replace_phase(&mut self, goal: &mut Goal, phase: Phase) {
        goal.rules.silent_since = None;
        self.queued.remove(&goal.id);
        let old = std::mem::replace(&mut goal.phase, phase);
        match (&old, &goal.phase) {
            (Phase::Checking { .. } | Phase::Judging { .. } | Phase::Restoring { .. }, _) => {
                self.judged_rounds.remove(&goal.id);
                self.step.effects.push(Effect::StopRound(goal.id));
            }
            (Phase::Sent { message: old, .. }, Phase::Sent { message, .. }) if old == message => {}
            (Phase::Sent { message, .. }, _) => self.withdraw(goal, message),
            _ => {}
        }
        if let (Phase::Paused { .. } | Phase::Ended { ending: Ending::Cleared, .. }, Some(agent)) =
            (&goal.phase, &goal.agent)
            && self
                .outbox
                .iter()
                .any(|message| message.goal == Some(goal.id) && matches!(message.body, Body::Interrupt { .. }))
        {
            self.call_off_interrupt(agent);
        }
        if matches!(goal.phase, Phase::Paused { .. } | Phase::Ended { .. }) {
            self.stop_measuring_start(goal.id);
        }
        // A wait keeps its limit through the rounds that it runs, or it would start afresh for ever.
        let in_round = matches!(goal.phase, Phase::Due | Phase::Checking { .. } | Phase::Judging { .. });
        let is_part_of_wait = matches!(
            goal.phase,
            Phase::Waiting(Wait::Pending { .. } | Wait::OwnJob { .. } | Wait::Tasks | Wait::Shortage { .. })
        );
        if !in_round && !is_part_of_wait {
            goal.rules.wait_ends = None;
        }
        goal.rules.polling = match (&old, &goal.phase) {
            (Phase::Waiting(Wait::Pending { .. } | Wait::OwnJob { .. }), Phase::Due) => goal.rules.wait_ends.is_some(),
            (_, Phase::Due | Phase::Checking { .. }) => goal.rules.polling && goal.rules.wait_ends.is_some(),
            _ => false,
        };
    }

    /// The phase of an open goal that has nothing else to wait for.
    pub(super) fn carry_on(&mut self, goal: &mut Goal) {
        let phase = match self.agent_of(goal).map(crate::Agent::state) {
            Some(AgentState::Busy) => Phase::Working,
            Some(AgentState::Approval) => Phase::Waiting(Wait::Approval),
            _ => Phase::Due,
        };
        self.enter(goal, phase);
    }

    pub(super) fn pause_for_person(&mut self, goal: &mut Goal, reason: String) {
        if !goal.is_paused() {
            self.enter(goal, Phase::Paused { reason, by: PausedBy::Lookout });
        }
    }

    pub(super) fn sent(&mut self, goal: &mut Goal, state: SendState) {
        if let Phase::Sent { message, .. } = &goal.phase {
            let message = message.clone();
            self.enter(goal, Phase::Sent { message, state });
        }
    }

    pub(super) fn end_without_news(&mut self, goal: &mut Goal, ending: Ending, reason: String) {
        goal.rules.report = None;
        self.enter(goal, Phase::Ended { ending, reason, at: self.now });
    }

    /// Ends a goal, and tells its agent's lead and the person.
    pub(super) fn end(&mut self, goal: &mut Goal, ending: Ending, mut reason: String) {
        let has_failed = ending.status().has_failed();
        if has_failed && let Some(denial) = goal.rules.denial {
            reason += &format!("; {}", denial.advice(goal.id));
        }
        if has_failed && !goal.rules.missed_variables.is_empty() {
            let names = text::some_of(&goal.rules.missed_variables);
            reason += &format!("; its check's output mentions {names}, which lookout withheld (--env NAME passes one)");
        }
        self.end_without_news(goal, ending, reason);
        self.notify(goal);
        let Some(lead) = goal.lead.clone() else { return };
        let last_turn = if ending == Ending::Cleared { None } else { goal.rules.last_turn.as_ref() };
        let news = News {
            about: goal.agent.clone(),
            status: ending.status().to_string(),
            line: news::ending_line(goal),
            reply: last_turn.and_then(|turn| turn.reply.clone()),
            released_turn: self.agent_of(goal).and_then(|agent| Some(agent.hold.as_ref()?.turn.to_string())),
        };
        self.tell(&lead, Some(goal.id), news);
    }

    pub(super) fn record(&mut self, goal: &Goal, event: &str) {
        self.record_with_reason(goal, event, goal.reason());
    }

    pub(super) fn record_with_reason(&mut self, goal: &Goal, event: &str, reason: String) {
        self.step.history.push(HistoryEntry {
            at: self.now,
            goal: goal.id,
            agent: goal.agent.clone(),
            name: goal.name.clone(),
            event: event.into(),
            status: goal.status(),
            reason,
        });
    }

    /// Tells the person that the goal has ended, or needs them.
    pub(super) fn notify(&mut self, goal: &Goal) {
        let kind = if goal.status().is_open() { NoticeKind::NeedsPerson } else { NoticeKind::Ended };
        self.post_notice(goal, kind, goal.reason());
    }

    /// Tells the person of something that does not stop the goal.
    pub(super) fn ask_attention(&mut self, goal: &Goal, reason: String) {
        self.record_with_reason(goal, "attention", reason.clone());
        self.post_notice(goal, NoticeKind::Attention, reason);
    }

    fn post_notice(&mut self, goal: &Goal, kind: NoticeKind, reason: String) {
        if !self.notifies || !self.outbox.has_room_for_notice() {
            return;
        }
        let Some(agent) = goal.agent.as_ref().or(goal.lead.as_ref()) else { return };
        let (status, label) = (goal.status(), news::label(goal.name.as_deref(), goal.agent.as_ref()));
        let state =
            if kind == NoticeKind::Attention { "goes on, but may need a look".into() } else { format!("is {status}") };
        let mut text = format!("{} ({label}) {state}: {reason}.", goal.id);
        // What a person has to do is in the agent's words, or the host's.
        match (status, &goal.note, &goal.last_error) {
            (Status::Blocked, Some(note), _) => {
                text += &format!(" Its note: {}", text::one_line(note, MAX_QUOTE_BYTES))
            }
            (Status::Broken | Status::Paused | Status::Waiting, _, Some(error)) => {
                text += &format!(" The error: {}", text::one_line(error, MAX_QUOTE_BYTES));
            }
            _ => {}
        }
        let notice = Notice {
            kind,
            text,
            name: goal.name.clone(),
            status,
            reason,
            done_when: goal.spec.text.clone(),
            warnings: goal.warnings.clone(),
            note: goal.note.clone(),
            folder: goal.folder.clone(),
        };
        self.post(agent, Some(goal.id), Body::Notice(notice));
    }
}
