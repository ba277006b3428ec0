//! Stops that a host asks about before it lets a turn end. The answer is the continuation, or news, or nothing.

use serde::{Deserialize, Serialize};

use super::{Effect, Engine};
use crate::{
    AgentId, Body, GoalId, Message, Millis, Outcome, Word,
    agent::{Answered, Hold, Turn},
    goal::Phase,
    units::SECOND,
};

/// A hook retries for two minutes. One that has not called again by then is gone.
pub(super) const RECLAIM_WITHIN: Millis = 130 * SECOND;
/// Hosts cut a hook's answer at about 10 kB.
const MAX_NEWS_BYTES_PER_STOP: usize = 9000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// The same in every retry of one stop.
    pub id: String,
    /// Empty where the hook is not told: the stop then ends the turn that the log shows.
    pub turn: Word,
    pub reply: Option<String>,
}

impl Engine {
    /// Whether a stop of this agent can matter. `lead` is its lead, if the host says so.
    pub fn cares_about_stop(&self, id: &AgentId, lead: Option<&AgentId>) -> bool {
        let involved = self.agent(id).is_some_and(|agent| agent.goal.is_some() || agent.answered.is_some());
        let may_be_expected = |goal: &GoalId| {
            self.open_goal(*goal).is_some_and(|goal| {
                goal.host() == id.host() && lead.is_none_or(|lead| goal.lead.as_ref() == Some(lead))
            })
        };
        involved || self.upcoming.iter().any(may_be_expected) || self.outbox.recipients().any(|agent| agent == id)
    }

    /// An agent is about to stop. An [`Effect::Answer`] follows, in this step or a later one.
    pub fn stop(&mut self, id: &AgentId, mut stop: Stop) {
        if stop.turn.is_empty() {
            let agent = self.touch(id);
            let open = agent.turn.as_ref().map(|turn| &turn.id).or(agent.hold.as_ref().map(|hold| &hold.turn));
            let Some(turn) = open.or(agent.counted_turn.as_ref()) else {
                return self.step.effects.push(Effect::Answer { stop: stop.id, text: None });
            };
            stop.turn.clone_from(turn);
        }
        self.stirred.insert(id.clone());
        let agent = self.touch(id);
        let hold = Hold { stop: stop.id.clone(), turn: stop.turn.clone(), attached: true };
        if let Some(held) = agent.hold.as_mut().filter(|held| held.stop == stop.id) {
            held.attached = true;
            return;
        }
        let has_ended = agent.has_ended(&stop.turn);
        if let Some(answered) = agent.answered.take_if(|answered| answered.stop == stop.id && !has_ended) {
            return self.repeat_answer(id, answered, hold);
        }
        // An agent that can be woken, and that reports to no lead, is followed: its user sees ordinary turns.
        if (agent.takes_input && agent.lead.is_none()) || has_ended {
            return self.step.effects.push(Effect::Answer { stop: stop.id, text: None });
        }
        self.answer(id, None, None);
        let agent = self.touch(id);
        let turn = agent.turn.take().unwrap_or_default();
        agent.counted_turn = Some(stop.turn.clone());
        agent.hold = Some(hold);
        if turn.cut_short {
            self.call_off_interrupt(id);
        }
        self.stopped(id, Turn { id: stop.turn, ..turn }, Outcome::Completed, stop.reply);
    }

    /// The hook asks again, so it never got the answer. A continuation is not repeated after a pause or a clear.
    fn repeat_answer(&mut self, id: &AgentId, answered: Answered, hold: Hold) {
        let still_wanted = |goal| self.open_goal(goal).is_some_and(|goal| matches!(goal.phase, Phase::Working));
        if answered.goal.is_none_or(still_wanted) {
            self.step.effects.push(Effect::Answer { stop: answered.stop.clone(), text: answered.text.clone() });
            self.touch(id).answered = Some(answered);
            return;
        }
        let agent = self.touch(id);
        agent.turn = None;
        agent.counted_turn = Some(hold.turn.clone());
        agent.hold = Some(hold);
        self.with_goal_of(id, |engine, goal| {
            if !goal.is_paused() {
                engine.enter(goal, Phase::Due);
            }
        });
    }

    /// The hook of this stop has gone, so the turn ends whatever lookout says.
    pub fn stop_abandoned(&mut self, id: &AgentId, stop: &str) {
        if self.agent(id).and_then(|agent| agent.hold.as_ref()).is_some_and(|hold| hold.stop == stop) {
            self.answer(id, None, None);
        }
    }

    pub(super) fn drop_orphaned_holds(&mut self) {
        let orphaned = self.agents.iter().filter(|(_, agent)| agent.hold.as_ref().is_some_and(|hold| !hold.attached));
        for id in orphaned.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.answer(&id, None, None);
        }
    }

    /// Ends the agent's hold, if it has one. With a text its turn goes on, for `goal` if the text continues one.
    pub(super) fn answer(&mut self, id: &AgentId, text: Option<String>, goal: Option<GoalId>) {
        let agent = self.touch(id);
        let Some(hold) = agent.hold.take() else { return };
        if text.is_some() {
            agent.counted_turn = None;
            agent.turn = Some(Turn { id: hold.turn, asked: goal.is_some(), ..Turn::default() });
        }
        agent.answered = Some(Answered { stop: hold.stop.clone(), text: text.clone(), goal });
        self.step.effects.push(Effect::Answer { stop: hold.stop, text });
    }

    /// Lets go of a held agent that has nothing to be held for, and gives it any news that waited for this stop.
    pub(super) fn tend_hold(&mut self, id: &AgentId) {
        let Some(agent) = self.agent(id).filter(|agent| agent.hold.as_ref().is_some_and(|hold| hold.attached)) else {
            return;
        };
        let goal = agent.goal.and_then(|goal| self.open_goal(goal));
        let (paused, has_goal, is_task) =
            (goal.is_some_and(crate::Goal::is_paused), goal.is_some(), agent.lead.is_some());
        if paused && is_task {
            return;
        }
        if !agent.takes_input
            && let Some(news) = self.take_news(id)
        {
            self.answer(id, Some(news), None);
            return self.with_goal_of(id, Self::turn_started);
        }
        // A lead that takes no input gets news only at its own stop, which may be waiting for this very task.
        let is_about_it = |message: &Message| {
            matches!(&message.body, Body::News(news) if news.about.as_ref() == Some(id))
                && self.agent(&message.agent).is_none_or(|lead| lead.takes_input)
        };
        let news_goes_first = self.host(id.host()).can.news_before_release && self.outbox.iter().any(is_about_it);
        if paused || !(has_goal || news_goes_first) {
            self.answer(id, None, None);
        }
    }

    /// The lead's news may no longer be on its way, and tasks may be held for it.
    pub(super) fn stir_tasks(&mut self, lead: &AgentId) {
        self.stirred.extend(self.tasks.get(lead).into_iter().flatten().cloned());
    }

    pub(super) fn release_for_news(&mut self, task: &AgentId) {
        if self.agent(task).is_some_and(|task| task.goal.is_none() && task.hold.is_some()) {
            self.answer(task, None, None);
        }
    }

    /// As much of the lead's news as one answer holds. The rest waits for its next stop.
    fn take_news(&mut self, lead: &AgentId) -> Option<String> {
        let (mut text, mut taken) = (String::new(), Vec::new());
        for message in self.outbox.iter().filter(|message| message.agent == *lead) {
            let Body::News(news) = &message.body else { continue };
            let prompt = news.prompt(false);
            if !taken.is_empty() && text.len() + prompt.len() > MAX_NEWS_BYTES_PER_STOP {
                break;
            }
            text = text + &prompt + "\n";
            taken.push(message.id.clone());
        }
        taken.iter().for_each(|id| self.drop_message(id));
        (!taken.is_empty()).then_some(text)
    }
}
