//! What really happens in the simulated host. lookout learns of it from the log, later.

use std::collections::{BTreeMap, VecDeque};

use crate::world::*;

/// An agent with no goal is only expected to recognise its last few turns.
const REPLAYED_TURNS: usize = 3;

#[derive(Default)]
pub(super) struct Bot {
    pub turn: Option<String>,
    /// Its hook, while that waits for an answer.
    pub hook: Option<Stop>,
    /// Continuations that it has not begun.
    pub queue: VecDeque<String>,
    pub at_approval: bool,
    /// The turns of its log that lookout has read.
    read: Vec<Vec<Event>>,
}

#[derive(Default)]
pub(super) struct Host {
    pub bots: BTreeMap<AgentId, Bot>,
    pub unread: VecDeque<(AgentId, Event)>,
    pub received: BTreeMap<String, Message>,
    serial: u64,
}

impl Host {
    pub(super) fn bot(&mut self, agent: &AgentId) -> &mut Bot {
        self.bots.get_mut(agent).unwrap()
    }

    pub(super) fn log(&mut self, agent: &AgentId, event: Event) {
        self.unread.push_back((agent.clone(), event));
    }

    pub(super) fn next_id(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }

    pub(super) fn create(&mut self, lead: Option<AgentId>, takes_input: bool) -> AgentId {
        let agent = id(&format!("a{}", self.next_id()));
        self.bots.insert(agent.clone(), Bot::default());
        self.log(&agent, Event::Seen(Box::new(Profile { lead, folder: Some("/shop".into()), ..Profile::default() })));
        self.log(&agent, Event::TakesInput(takes_input));
        agent
    }

    pub(super) fn start(&mut self, agent: &AgentId, message: Option<String>) {
        let turn = self.next_id();
        self.bot(agent).turn = Some(turn.clone());
        self.log(agent, Event::TurnStarted { turn: turn.into(), message, folder: None });
    }

    pub(super) fn end(&mut self, agent: &AgentId, outcome: Outcome, reply: Option<String>) {
        let bot = self.bot(agent);
        (bot.hook, bot.at_approval) = (None, false);
        if let Some(turn) = bot.turn.take() {
            self.log(agent, Event::TurnEnded { turn: turn.into(), outcome, reply });
        }
    }

    pub(super) fn answer(&mut self, stop: &str, goes_on: bool) {
        let asker = self.bots.iter().find(|(_, bot)| bot.hook.as_ref().is_some_and(|hook| hook.id == stop));
        let Some(agent) = asker.map(|(agent, _)| agent.clone()) else { return };
        let reply = self.bot(&agent).hook.take().and_then(|hook| hook.reply);
        if !goes_on {
            self.end(&agent, Outcome::Completed, reply);
        }
    }

    pub(super) fn receive(&mut self, message: &Message) {
        if let Some(earlier) = self.received.insert(message.id.clone(), message.clone()) {
            return assert_eq!(&earlier, message, "one id for two messages");
        }
        let Some(bot) = self.bots.get_mut(&message.agent) else { return };
        match &message.body {
            Body::Continue { .. } => bot.queue.push_back(message.id.clone()),
            Body::Withdraw { message } => bot.queue.retain(|queued| queued != message),
            Body::Interrupt { turn } if bot.turn.as_ref() == Some(turn) => {
                self.end(&message.agent, Outcome::Interrupted, None);
            }
            _ => {}
        }
    }

    pub(super) fn read(&mut self, count: usize) -> Vec<(AgentId, Event)> {
        let events: Vec<_> = self.unread.drain(..count).collect();
        for (agent, event) in &events {
            let Some(bot) = self.bots.get_mut(agent) else { continue };
            match event {
                Event::TurnStarted { .. } => bot.read.push(vec![event.clone()]),
                Event::ToolCalled { .. } | Event::Usage { .. } | Event::TurnEnded { .. } => {
                    bot.read.last_mut().unwrap().push(event.clone());
                }
                _ => {}
            }
        }
        events
    }

    /// The agent's last turns over again, beginning with one that has ended.
    pub(super) fn replay(&self, agent: &AgentId) -> Vec<Event> {
        let read = &self.bots[agent].read;
        let events = read[read.len().saturating_sub(REPLAYED_TURNS)..].concat();
        if events.iter().any(|event| matches!(event, Event::TurnEnded { .. })) { events } else { Vec::new() }
    }
}
