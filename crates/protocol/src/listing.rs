//! How a client asks for many goals or agents at once. No answer holds more than a page of them.

use std::collections::HashSet;

use lookout_core::{AgentId, GoalId, Status};
use serde::{Deserialize, Serialize};

use crate::{
    Client, Result,
    request::Command,
    view::{AgentView, GoalView},
};

/// The goals that follow a given one, oldest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub goals: Vec<GoalView>,
    /// Where the next page begins, if there may be one.
    pub after: Option<GoalId>,
}

/// Idle agents, the latest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct AgentPage {
    pub agents: Vec<AgentView>,
    /// Where the next page begins, if there may be one.
    pub before: Option<(i64, String)>,
}

/// Which rows of `lookout top` are on the screen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    /// Only goals that have all of these words in their id, agent, status, folder or text.
    pub filter: String,
    pub first_row: usize,
    pub rows: usize,
}

/// What `lookout top` shows.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    /// Of all goals in the store.
    pub counts: Vec<(Status, u32)>,
    /// Every row. Those that need a person come first.
    pub order: Vec<GoalId>,
    /// How many of the rows need a person.
    pub needing_person: usize,
    /// The rows in the window, each with its latest turns.
    pub goals: Vec<GoalView>,
}

impl Client {
    /// Gives the goals that have these statuses to `take`, a page at a time, until it returns false.
    pub fn each_page(&self, statuses: &[Status], mut take: impl FnMut(Vec<GoalView>) -> bool) -> Result<()> {
        let mut next = Some(GoalId(0));
        while let Some(after) = next {
            let page: Page = self.ask(Command::Page { statuses: statuses.into(), after })?;
            next = if take(page.goals) { page.after } else { None };
        }
        Ok(())
    }

    /// Gives all agents to `take`, a page at a time, until it returns false.
    pub fn each_page_of_agents(&self, mut take: impl FnMut(Vec<AgentView>) -> bool) -> Result<()> {
        let recent: Vec<AgentView> = self.ask(Command::Agents)?;
        // A host may list an agent that the service has put away.
        let listed: HashSet<AgentId> = recent.iter().map(|agent| agent.id.clone()).collect();
        let (mut wants_more, mut before) = (take(recent), None);
        while wants_more {
            let mut page: AgentPage = self.ask(Command::IdleAgents { before })?;
            page.agents.retain(|agent| !listed.contains(&agent.id));
            wants_more = take(page.agents) && page.before.is_some();
            before = page.before;
        }
        Ok(())
    }
}

impl GoalView {
    /// Only the latest turn still changes, as when its check ends.
    pub fn first_turn_that_may_change(&self) -> u32 {
        self.turn_log.iter().flatten().next_back().map_or(0, |turn| turn.number)
    }

    /// Completes a view that has only the new turns, with the turns that it takes from the view before it.
    pub fn add_earlier_turns(&mut self, earlier: &mut Self) {
        let (mut turns, new) = (earlier.turn_log.take().unwrap_or_default(), self.turn_log.take().unwrap_or_default());
        if let Some(first) = new.first() {
            turns.truncate(turns.partition_point(|turn| turn.number < first.number));
        }
        turns.extend(new);
        self.turn_log = Some(turns);
    }
}
