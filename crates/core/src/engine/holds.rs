//! Stops that a host asks about before it lets a turn end. The answer is the continuation, or news, or nothing.

use std::time::Duration;

use super::{Effect, Engine};
use crate::{
    AgentId, Body, GoalId, Message, Outcome, TurnId,
    agent::{Hold, LastAnswer, Turn},
    phase::Phase,
};

/// A hook retries for two minutes. One that has not called again by then is gone.
pub(super) const RECLAIM_WITHIN: Duration = Duration::from_secs(130);
/// Hosts cut a hook's answer at about 10 kB.
const MAX_NEWS_BYTES_PER_STOP: usize = 9000;

/// A hook's question: may this turn end?
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    /// The same in every retry of one stop.
    pub id: String,
    /// `None` where the hook is not told: the stop then ends the turn that the log shows.
    pub turn: Option<TurnId>,
    pub reply: Option<String>,
}

impl Engine {
    /// Whether the stop with this id can matter. If not, its hook need not wait for the service.
    ///
    /// The agent may be too new to be known, so `may_be_its_lead` says which agents could have created it.
    pub fn stop_matters(&self, id: &AgentId, stop: &str, may_be_its_lead: impl Fn(&AgentId) -> bool) -> bool {
        let mut upcoming = self.upcoming.iter().filter_map(|goal| self.open_goal(*goal));
        if upcoming.any(|goal| goal.host == id.host() && goal.lead.as_ref().is_some_and(&may_be_its_lead)) {
            return true;
        }
        let Some(agent) = self.agent(id) else { return false };
        let is_held = agent.hold.as_ref().is_some_and(|hold| hold.stop == stop);
        let missed_its_text =
            agent.answered.as_ref().is_some_and(|answer| answer.stop == stop && answer.text.is_some());
        // An agent that takes no input gets its news in the answer to a stop.
        let awaits_news = !agent.takes_input
            && self.outbox.iter().any(|message| message.agent == *id && matches!(message.body, Body::News(_)));
        agent.goal.is_some() || is_held || missed_its_text || awaits_news
    }

    /// An agent is about to stop. An [`Effect::Answer`] follows, in this step or a later one.
    pub fn stop(&mut self, id: &AgentId, stop: Stop) {
        let agent = self.agent_mut(id);
        let logged_turn = agent.turn_id().map(TurnId::from).or_else(|| agent.counted_turn.clone());
        let Some(turn_id) = stop.turn.or(logged_turn) else {
            return self.step.effects.push(Effect::Answer { stop: stop.id, text: None });
        };
        self.agents_to_review.insert(id.clone());
        let agent = self.agent_mut(id);
        let hold = Hold { stop: stop.id.clone(), turn: turn_id.clone(), attached: true };
        if let Some(held) = agent.hold.as_mut().filter(|held| held.stop == stop.id) {
            held.attached = true;
            return;
        }
        let has_ended = agent.has_ended(&turn_id);
        if let Some(answered) = agent.answered.take_if(|answered| answered.stop == stop.id && !has_ended) {
            return self.repeat_answer(id, answered, hold);
        }
        // An agent that can be woken, and that reports to no lead, is followed: its user sees ordinary turns.
        if (agent.takes_input && agent.lead.is_none()) || has_ended {
            return self.step.effects.push(Effect::Answer { stop: stop.id, text: None });
        }
        self.release_hold(id);
        let agent = self.agent_mut(id);
        let turn = agent.turn.take().unwrap_or_default();
        agent.counted_turn = Some(turn_id.clone());
        agent.hold = Some(hold);
        if turn.cut_short {
            self.call_off_interrupt(id);
        }
        self.stopped(id, Turn { id: turn_id, ..turn }, Outcome::Completed, stop.reply);
    }

    /// The hook asks again, so it never got the answer. A continuation is not repeated after a pause or a clear.
    fn repeat_answer(&mut self, id: &AgentId, answered: LastAnswer, hold: Hold) {
        let still_wanted = |goal| self.open_goal(goal).is_some_and(|goal| matches!(goal.phase, Phase::Working));
        if answered.goal.is_none_or(still_wanted) {
            self.step.effects.push(Effect::Answer { stop: answered.stop.clone(), text: answered.text.clone() });
            self.agent_mut(id).answered = Some(answered);
            return;
        }
        let agent = self.agent_mut(id);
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
            self.release_hold(id);
        }
    }

    pub(super) fn drop_orphaned_holds(&mut self) {
        let orphaned = self.agents.iter().filter(|(_, agent)| agent.hold.as_ref().is_some_and(|hold| !hold.attached));
        for id in orphaned.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.release_hold(&id);
        }
    }

    /// Lets the agent's held turn end, if it has one.
    pub(super) fn release_hold(&mut self, id: &AgentId) {
        let agent = self.agent_mut(id);
        let Some(hold) = agent.hold.take() else { return };
        agent.answered = Some(LastAnswer { stop: hold.stop.clone(), text: None, goal: None });
        self.step.effects.push(Effect::Answer { stop: hold.stop, text: None });
    }

    /// Has the agent's held turn go on with this text. `goal` is the goal that it continues; news has none.
    pub(super) fn continue_hold(&mut self, id: &AgentId, text: String, goal: Option<GoalId>) {
        let agent = self.agent_mut(id);
        let Some(hold) = agent.hold.take() else { return };
        agent.counted_turn = None;
        agent.turn = Some(Turn { id: hold.turn, asked: goal.is_some(), ..Turn::default() });
        agent.answered = Some(LastAnswer { stop: hold.stop.clone(), text: Some(text.clone()), goal });
        self.step.effects.push(Effect::Answer { stop: hold.stop, text: Some(text) });
    }

    /// Lets go of a held agent that has nothing to be held for, and gives it any news that waited for this stop.
    pub(super) fn release_if_idle(&mut self, id: &AgentId) {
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
            && agent.halt.is_none()
            && let Some(news) = self.take_news(id)
        {
            self.continue_hold(id, news, None);
            return self.with_goal_of(id, Self::turn_started);
        }
        // A lead that takes no input gets news only at its own stop, which may be waiting for this very task.
        let is_about_it = |message: &Message| {
            matches!(&message.body, Body::News(news) if news.about.as_ref() == Some(id))
                && self.agent(&message.agent).is_none_or(|lead| lead.can_be_woken())
        };
        let news_goes_first = self.host(id.host()).can.news_before_release && self.outbox.iter().any(is_about_it);
        if paused || !(has_goal || news_goes_first) {
            self.release_hold(id);
        }
    }

    /// The lead's news may no longer be on its way, and tasks may be held for it.
    pub(super) fn review_tasks(&mut self, lead: &AgentId) {
        self.agents_to_review.extend(self.tasks.get(lead).into_iter().flatten().cloned());
    }

    pub(super) fn release_for_news(&mut self, task: &AgentId) {
        if self.agent(task).is_some_and(|task| task.goal.is_none() && task.hold.is_some()) {
            self.release_hold(task);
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
