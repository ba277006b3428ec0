//! Applies a host's events to agents, once each however often the log repeats them.

use super::{Engine, Reading, outbox::MAX_MESSAGES_FOR_UPDATES};
use crate::{
    AgentId, Body, Event, Failure, Message, Money, News, Outcome, Profile, Spend, Time, Tokens, TurnId,
    agent::{Halt, Turn},
    goal::{FirstCheck, LastTurn},
    naming, news,
    phase::{Ending, Phase, Wait},
    report, text,
};

const MAX_NAME_BYTES: usize = 256;

impl Engine {
    /// Applies one event of one agent.
    pub fn observe(&mut self, id: &AgentId, event: Event) {
        // A replay with no goal open has millions of these.
        if !self.goals.is_empty()
            && matches!(
                event,
                Event::TurnStarted { .. }
                    | Event::ToolCalled { .. }
                    | Event::Usage { .. }
                    | Event::TurnEnded { .. }
                    | Event::Alive
            )
        {
            self.heard_from(id);
        }
        match event {
            Event::Alive => {}
            Event::Quota(percent) => self.quota_used(id, percent),
            Event::Away(why) => self.agent_away(id, why),
            Event::Seen(profile) => self.seen(id, *profile),
            Event::Rights { sandbox, asks_first } => {
                let agent = self.agent_mut(id);
                agent.sandbox = sandbox;
                agent.asks_first = asks_first;
            }
            Event::TakesInput(takes_input) => self.takes_input(id, takes_input),
            Event::Barred(why) => {
                self.agent_mut(id).barred.clone_from(&why);
                if let Some(why) = why {
                    self.with_goal_of(id, |engine, goal| engine.pause_for_person(goal, why));
                }
            }
            Event::Approval(awaited) => self.approval(id, awaited),
            Event::Paced(until) => self.paced(id, until),
            Event::TurnStarted { turn, message, folder } => {
                let agent = self.agent_mut(id);
                let repeating = agent.has_ended(&turn);
                let was_repeating = std::mem::replace(&mut agent.repeating, repeating);
                // A start alone may only be restated. After repeats of ended turns, it begins a repeat of this one.
                if was_repeating && !repeating {
                    agent.calls_to_repeat = agent.calls;
                }
                if !repeating && agent.counted_turn.as_ref() != Some(&turn) {
                    agent.turn_folder = folder;
                    self.turn_runs(id, turn, message);
                }
            }
            Event::MessageSeen(message) => self.message_seen(id, &message),
            Event::ToolCalled { turn, tool } => self.tool_called(id, turn, &tool),
            Event::Usage { turn, spend } => self.used(id, &turn, spend),
            Event::TurnEnded { turn, outcome, reply } => self.turn_ended(id, turn, outcome, reply),
            Event::Idle => {
                let agent = self.agent_mut(id);
                let open = agent.turn.as_ref().map(|turn| &turn.id).or(agent.hold.as_ref().map(|hold| &hold.turn));
                if let Some(turn) = open.cloned() {
                    let running = agent.turn.clone();
                    self.turn_ended(id, turn, Outcome::died(), None);
                    self.agent_mut(id).presumed_dead = running;
                }
            }
            Event::Closed => {
                self.observe(id, Event::Idle);
                self.agent_mut(id).closed = true;
            }
            Event::Deleted => self.deleted(id),
        }
    }

    fn mark_active(&mut self, id: &AgentId) -> &mut crate::Agent {
        self.last_activity = self.now.as_millis().saturating_mul(1000).max(self.last_activity + 1);
        let activity = self.last_activity;
        let agent = self.agent_mut(id);
        agent.activity = activity;
        agent
    }

    fn seen(&mut self, id: &AgentId, profile: Profile) {
        let agent = if self.agents.contains_key(id) { self.agent_mut(id) } else { self.mark_active(id) };
        agent.closed = false;
        if let Some(name) = profile.name.filter(|name| !name.is_empty()) {
            agent.name = Some(text::clip(&name, MAX_NAME_BYTES).into());
        }
        agent.own_folder = profile.folder.or(agent.own_folder.take());
        // The first lead that is reported stays, because authority depends on it.
        let lead = profile.lead.filter(|lead| agent.lead.is_none() && lead != id);
        agent.lead = agent.lead.take().or(lead.clone());
        let (name, has_goal) = (agent.name.clone(), agent.goal.is_some());
        self.with_goal_of(id, |engine, goal| {
            goal.name.clone_from(&name);
            goal.lead = engine.agent(id).and_then(|agent| agent.lead.clone());
        });
        let Some(lead) = lead else { return };
        self.tasks.entry(lead.clone()).or_default().insert(id.clone());

        let older = self.upcoming_of(&lead).filter(|goal| profile.created_at.is_none_or(|at| at >= goal.created_at));
        let fitting = older.filter_map(|goal| match &goal.name {
            Some(wanted) if naming::is_named(name.as_deref(), wanted) => Some((0, goal.id)),
            Some(_) if !profile.random_name => None,
            _ => Some((1, goal.id)),
        });
        let best_fit = fitting.min();
        if !has_goal && let Some((_, goal)) = best_fit {
            self.with_goal(goal, |engine, goal| engine.bind(goal, id, Self::task_appeared));
        }
        self.halt_late_task(id);
    }

    /// A new task has its lead's prompt, so a first turn is on its way, unless that was heard of before its lead was.
    fn task_appeared(&mut self, goal: &mut crate::Goal) {
        let has_run =
            |task: &crate::Agent| task.turn.is_some() || task.counted_turn.is_some() || !task.ended_turns.is_empty();
        if self.agent_of(goal).is_some_and(has_run) { self.carry_on(goal) } else { self.enter(goal, Phase::Working) }
    }

    fn takes_input(&mut self, id: &AgentId, takes_input: bool) {
        self.agent_mut(id).takes_input = takes_input;
        self.agents_to_review.insert(id.clone());
        self.review_tasks(id);
        self.with_goal_of(id, |engine, goal| match goal.phase {
            Phase::Waiting(Wait::NextTurn) if takes_input => engine.enter(goal, Phase::Due),
            Phase::Sent { .. } if !takes_input => engine.enter(goal, Phase::Waiting(Wait::NextTurn)),
            _ => {}
        });
    }

    fn approval(&mut self, id: &AgentId, awaited: bool) {
        let Some(turn) = self.agent_mut(id).turn.as_mut() else { return };
        turn.awaits_approval = awaited;
        self.with_goal_of(id, |engine, goal| {
            if matches!(goal.phase, Phase::Working | Phase::Waiting(Wait::Approval)) {
                engine.carry_on(goal);
                engine.enforce_budget(goal);
            }
        });
    }

    fn paced(&mut self, id: &AgentId, until: Option<Time>) {
        if self.agent(id).is_none_or(|agent| agent.turn.is_none()) {
            return;
        }
        self.with_goal_of(id, |engine, goal| match (&goal.phase, until) {
            (Phase::Working | Phase::Waiting(Wait::UsageLimit { .. }), Some(until)) => {
                engine.wait_for_usage_limit(goal, until);
            }
            (Phase::Waiting(Wait::UsageLimit { .. }), None) => engine.after_usage_limit(goal),
            _ => {}
        });
    }

    /// A turn that its host held back goes on, and is not checked before it ends.
    pub(super) fn after_usage_limit(&mut self, goal: &mut crate::Goal) {
        self.carry_on(goal);
        self.enforce_budget(goal);
    }

    /// The turn is running, whether or not its start was logged.
    fn turn_runs(&mut self, id: &AgentId, turn: TurnId, message: Option<String>) {
        let agent = self.mark_active(id);
        let is_known = agent.turn.as_ref().is_some_and(|running| running.id == turn)
            || agent.hold.as_ref().is_some_and(|hold| hold.turn == turn);
        if is_known {
            return;
        }
        agent.turn = Some(Turn { id: turn, ..Turn::default() });
        agent.closed = false;
        agent.counted_turn = None;
        agent.presumed_dead = None;
        agent.calls = 0;
        agent.calls_to_repeat = 0;
        // With no goal open this turn is no continuation, even on a host that does not say what started it.
        if agent.goal.is_none() {
            agent.own_goals_in_a_row = 0;
        }
        if agent.hold.is_some() {
            self.release_hold(id);
        }
        // A turn that lookout's own message started does not lift a budget's stop or a safety stop.
        let is_own = message.as_ref().is_some_and(|message| message.starts_with(Message::ID_PREFIX));
        if let Some(message) = message {
            self.message_seen(id, &message);
        }
        match self.agent(id).and_then(|agent| agent.halt) {
            Some(_) if is_own => self.interrupt(id, None),
            Some(_) if !self.halt_late_task(id) => self.agent_mut(id).halt = None,
            _ => {}
        }
        self.with_goal_of(id, Self::turn_started);
    }

    pub(super) fn turn_started(&mut self, goal: &mut crate::Goal) {
        if goal.rules.first_check == FirstCheck::NotRun {
            goal.rules.first_check = FirstCheck::Done;
        }
        if let Some(job) = &mut goal.rules.own_job {
            job.wake_at = None;
        }
        if !goal.is_paused() {
            self.enter(goal, Phase::Working);
            self.enforce_budget(goal);
        }
    }

    fn message_seen(&mut self, id: &AgentId, message: &str) {
        let goal = self.agent(id).and_then(|agent| self.open_goal(agent.goal?));
        // A continuation that was thought to have been overtaken has a withdrawal on its way, which is now needless.
        let withdraws_it = |other: &Message| matches!(&other.body, Body::Withdraw { message: it } if it == message);
        let asked =
            goal.is_some_and(|goal| Self::awaits(goal, message) || goal.rules.last_sent.as_deref() == Some(message));
        self.take_messages(withdraws_it);
        let agent = self.agent_mut(id);
        if asked
            && !agent.repeating
            && let Some(turn) = &mut agent.turn
        {
            turn.asked = true;
            self.drop_message(message);
        } else {
            self.delivered(message, crate::Delivery::Taken);
        }
    }

    /// The turn has shown that it was not dead, so whatever followed from its end is called off.
    fn revive(&mut self, id: &AgentId) {
        let agent = self.agent_mut(id);
        agent.turn = agent.presumed_dead.take();
        agent.ended_turns.pop_front();
        self.with_goal_of(id, Self::turn_started);
    }

    fn tool_called(&mut self, id: &AgentId, turn: TurnId, tool: &str) {
        let agent = self.agent_mut(id);
        if agent.was_taken_for_dead(&turn) && !agent.repeating {
            self.revive(id);
            return self.tool_called(id, turn, tool);
        }
        let has_stopped = agent.has_ended(&turn) || agent.counted_turn.as_ref() == Some(&turn);
        if agent.turn.is_none() && agent.hold.is_none() && !has_stopped {
            self.turn_runs(id, turn.clone(), None);
            return self.tool_called(id, turn, tool);
        }
        if let Some(running) = agent.turn.as_mut().filter(|running| running.id == turn && !running.used_tool) {
            running.used_tool = !report::is_own_tool(tool);
        }
    }

    fn used(&mut self, id: &AgentId, turn: &str, spend: Spend) {
        let Some(agent) = self.agents.get(id) else { return };
        // A host may charge a turn just after its end. Anything else on an ended turn is a repeat.
        let is_latest = agent.ended_turns.front() == Some(&text::fingerprint(turn));
        if agent.has_ended(turn) && (agent.repeating || !is_latest) {
            return;
        }
        if !agent.has_ended(turn) {
            let agent = self.agent_mut(id);
            if agent.calls_to_repeat > 0 {
                agent.calls_to_repeat -= 1;
                return;
            }
            agent.calls = agent.calls.saturating_add(1);
            if let Some(running) = &mut agent.turn {
                running.was_charged |=
                    spend.tokens + spend.cached_tokens > Tokens(0) || spend.cost > Some(Money::default());
            }
        }
        for goal in self.goals_above(id) {
            self.with_goal(goal, |engine, goal| {
                if !goal.is_paused() {
                    goal.ledger.total.add(spend);
                    engine.enforce_budget(goal);
                }
            });
        }
    }

    fn turn_ended(&mut self, id: &AgentId, turn: TurnId, outcome: Outcome, reply: Option<String>) {
        let agent = self.mark_active(id);
        if agent.was_taken_for_dead(&turn) {
            self.revive(id);
            return self.turn_ended(id, turn, outcome, reply);
        }
        if agent.has_ended(&turn) {
            agent.repeating = true;
            return;
        }
        agent.repeating = false;
        agent.remember_ended(&turn);
        agent.presumed_dead = None;
        if matches!(outcome, Outcome::Failed { failure: Failure::Safety, .. }) {
            agent.halt = Some(Halt::SafetyStop);
        }
        let ran = agent.turn.take_if(|running| running.id == turn);
        let counted = agent.counted_turn.take_if(|counted| *counted == turn).is_some();
        let (was_held, lead, has_goal) = (agent.hold.is_some(), agent.lead.clone(), agent.goal.is_some());
        if was_held {
            self.release_hold(id);
        }
        if lead.is_some() {
            self.agents_to_review.insert(id.clone());
        }
        if ran.as_ref().is_some_and(|turn| turn.cut_short) {
            self.call_off_interrupt(id);
        }
        if !(counted && outcome == Outcome::Completed) {
            let ran = ran.unwrap_or(Turn { id: turn, ..Turn::default() });
            match lead {
                Some(lead) if !has_goal && !counted => self.tell_of_turn(id, &lead, ran, &outcome, reply),
                _ => self.stopped(id, ran, outcome, reply),
            }
        }
    }

    fn tell_of_turn(&mut self, id: &AgentId, lead: &AgentId, turn: Turn, outcome: &Outcome, reply: Option<String>) {
        let host = self.host(id.host());
        if !host.can.task_updates || host.reading == Reading::History || self.outbox_len() >= MAX_MESSAGES_FOR_UPDATES {
            return;
        }
        let turn = LastTurn::new(&turn, outcome, reply);
        let line = news::update_line(self.agent(id).and_then(|agent| agent.name.as_deref()), id, &turn);
        let news = News {
            about: Some(id.clone()),
            status: turn.ending.to_string(),
            line,
            reply: turn.reply,
            released_turn: None,
        };
        self.tell(lead, None, news);
    }

    fn deleted(&mut self, id: &AgentId) {
        let Some(lead) = self.agent(id).map(|agent| agent.lead.clone()) else { return };
        self.release_hold(id);
        self.with_goal_of(id, |engine, goal| engine.end(goal, Ending::Cleared, "the agent was deleted".into()));
        for goal in self.upcoming_of(id).map(|goal| goal.id).collect::<Vec<_>>() {
            self.with_goal(goal, |engine, goal| engine.end(goal, Ending::Cleared, "its lead was deleted".into()));
        }
        self.take_messages(|message| message.agent == *id && !matches!(message.body, Body::Notice(_)));
        self.review_tasks(id);
        self.step.deleted.insert(id.clone());
        *self.agent_mut(id) = crate::Agent { gone: true, unsaved: true, ..crate::Agent::default() };
        if let Some(lead) = &lead {
            if let Some(tasks) = self.tasks.get_mut(lead) {
                tasks.remove(id);
            }
            self.end_wait_for_tasks(lead);
        }
        for gone in [Some(id), lead.as_ref()].into_iter().flatten() {
            if self.agents.get(gone).is_some_and(|agent| agent.gone)
                && self.tasks.get(gone).is_none_or(|tasks| tasks.is_empty())
            {
                self.agent_mut(gone);
                self.agents.remove(gone);
                self.tasks.remove(gone);
            }
        }
    }
}
