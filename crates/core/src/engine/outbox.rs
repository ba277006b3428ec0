//! Messages from the step that makes them until a host has them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Effect, Engine, delays::HOST_RETURNS_WITHIN};
use crate::{
    AgentId, Body, Delivery, Goal, GoalId, Message, News,
    phase::{Ending, Phase, SendState},
    text,
    units::MINUTE,
};

/// How long a host may sit on a continuation before a person is needed.
const TURN_STARTS_WITHIN: Duration = MINUTE;
/// New notices are dropped while this many wait for a notify command that keeps failing. The history has them all.
const MAX_NOTICES: usize = 1000;
const MAX_TROUBLE_BYTES: usize = 300;
/// Updates on tasks without goals are dropped while this many messages wait. News of an ending never is.
pub(super) const MAX_MESSAGES_FOR_UPDATES: usize = 10_000;

/// Keyed by the number at the end of a message's id, which gives their order.
#[derive(Default)]
pub(super) struct Outbox {
    messages: BTreeMap<u64, Message>,
    unsent: BTreeSet<u64>,
}

fn number(id: &str) -> u64 {
    id.rsplit('-').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

impl Outbox {
    pub(super) fn insert(&mut self, message: Message) {
        self.unsent.insert(number(&message.id));
        self.messages.insert(number(&message.id), message);
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &Message> {
        self.messages.values()
    }

    pub(super) fn recipients(&self) -> impl Iterator<Item = &AgentId> {
        self.iter().filter(|message| !matches!(message.body, Body::Notice(_))).map(|message| &message.agent)
    }

    pub(super) fn has_room_for_notice(&self) -> bool {
        self.messages.len() < MAX_NOTICES
            || self.iter().filter(|message| matches!(message.body, Body::Notice(_))).count() < MAX_NOTICES
    }

    pub(super) fn get(&self, id: &str) -> Option<&Message> {
        self.messages.get(&number(id)).filter(|message| message.id == id)
    }
}

impl Engine {
    /// What waits for an agent whose host fetches its messages.
    pub fn messages_for(&self, agent: &AgentId) -> Vec<Message> {
        self.outbox.iter().filter(|message| message.agent == *agent).cloned().collect()
    }

    pub fn outbox_len(&self) -> usize {
        self.outbox.messages.len()
    }

    /// What became of an attempt to send. A late word on a message that is no longer wanted changes nothing.
    pub fn delivered(&mut self, id: &str, delivery: Delivery) {
        let Some(message) = self.outbox.get(id).cloned() else { return };
        if !matches!(delivery, Delivery::Deferred(_)) {
            self.drop_message(id);
        }
        match (&message.body, message.goal) {
            (Body::Continue { .. }, Some(goal)) => {
                self.with_goal(goal, |engine, goal| engine.continuation_delivered(goal, delivery));
            }
            (Body::News(news), _) => {
                // A task is never kept for the sake of a lead that cannot be reached.
                if let Some(task) = &news.about {
                    self.release_for_news(task);
                }
            }
            _ => {}
        }
    }

    pub(super) fn continuation_delivered(&mut self, goal: &mut Goal, delivery: Delivery) {
        match delivery {
            Delivery::Taken => {
                // A host that cannot take a message back may not say which turn it starts, either.
                if !self.host(&goal.host).can.withdraws {
                    goal.rules.shown.confirm();
                }
                self.sent(goal, SendState::Taken { until: self.now + TURN_STARTS_WITHIN });
            }
            Delivery::Deferred(why) => {
                let why = text::one_line(&why, MAX_TROUBLE_BYTES);
                let state = match goal.phase {
                    Phase::Sent { state: SendState::Stalled(_), .. } => SendState::Stalled(why),
                    Phase::Sent { state: SendState::Retrying { until, .. }, .. } => SendState::Retrying { why, until },
                    _ => SendState::Retrying { why, until: self.now + HOST_RETURNS_WITHIN },
                };
                self.sent(goal, state);
            }
            Delivery::Refused(why) => {
                goal.last_error = Some(text::one_line(&why, MAX_TROUBLE_BYTES));
                self.end(goal, Ending::Broken, "its host refuses to give it another turn".into());
            }
        }
    }

    pub(super) fn post(&mut self, agent: &AgentId, goal: Option<GoalId>, body: Body) -> String {
        self.meta.last_message += 1;
        let id = format!("{}{}-{}", Message::ID_PREFIX, self.meta.tag, self.meta.last_message);
        let message = Message { id: id.clone(), agent: agent.clone(), goal, body };
        self.step.posted.push(message.clone());
        self.outbox.insert(message);
        id
    }

    pub(super) fn tell(&mut self, lead: &AgentId, goal: Option<GoalId>, news: News) {
        if !self.agents.get(lead).is_some_and(|lead| lead.gone) {
            self.post(lead, goal, Body::News(news));
            self.agents_to_review.insert(lead.clone());
        }
    }

    pub(super) fn drop_message(&mut self, id: &str) {
        if self.outbox.get(id).is_some() {
            self.outbox.messages.remove(&number(id));
            self.outbox.unsent.remove(&number(id));
            self.step.posted.retain(|message| message.id != id);
            self.step.dropped.push(id.into());
        }
    }

    /// Takes the messages that `wanted` picks out of the outbox.
    pub(super) fn take_messages(&mut self, wanted: impl Fn(&Message) -> bool) -> Vec<Message> {
        let taken: Vec<Message> = self.outbox.iter().filter(|message| wanted(message)).cloned().collect();
        taken.iter().for_each(|message| self.drop_message(&message.id));
        taken
    }

    /// Makes sure, as far as the host allows, that a continuation starts no turn.
    pub(super) fn withdraw(&mut self, goal: &Goal, id: &str) {
        let never_left = self.step.posted.iter().any(|message| message.id == id);
        self.drop_message(id);
        let Some(agent) = &goal.agent else { return };
        let has_run = self.agent(agent).and_then(|agent| agent.turn.as_ref()).is_some_and(|turn| turn.asked);
        if self.host(agent.host()).can.withdraws && !never_left && !has_run {
            self.post(agent, Some(goal.id), Body::Withdraw { message: id.into() });
        }
    }

    /// Drops the interruption of the agent's turn, if its host does not have it yet.
    pub(super) fn call_off_interrupt(&mut self, id: &AgentId) {
        let dropped =
            self.take_messages(|message| message.agent == *id && matches!(message.body, Body::Interrupt { .. }));
        if !dropped.is_empty()
            && let Some(turn) = &mut self.agent_mut(id).turn
        {
            turn.cut_short = false;
        }
    }

    pub(super) fn send_ready(&mut self) {
        let is_ready = |message: &Message| match message.body {
            Body::Notice(_) => true,
            Body::News(_) if self.agent(&message.agent).is_some_and(|lead| !lead.can_be_woken()) => false,
            _ => self.is_current(message.agent.host()),
        };
        let unsent = self.outbox.unsent.iter().filter_map(|number| self.outbox.messages.get(number));
        for message in unsent.filter(|message| is_ready(message)).cloned().collect::<Vec<_>>() {
            self.outbox.unsent.remove(&number(&message.id));
            self.step.effects.push(Effect::Send(message));
        }
    }

    /// Whether this message is the continuation that the goal is waiting to see.
    pub(super) fn awaits(goal: &Goal, id: &str) -> bool {
        matches!(&goal.phase, Phase::Sent { message, .. } if message == id)
    }
}
