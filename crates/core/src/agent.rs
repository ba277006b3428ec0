//! What the core remembers of one agent.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{AgentId, Confinement, GoalId, Word, text};

/// How many ended turns of an agent with a goal are recognised when a log repeats them.
const REMEMBERED_TURNS: usize = 64;
/// The same for an agent with no goal, of which there may be very many.
const REMEMBERED_TURNS_WITHOUT_GOAL: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    /// When it was last active, in microseconds. No two agents share a value.
    pub activity: u64,
    pub(crate) own_folder: Option<String>,
    pub(crate) turn_folder: Option<String>,
    pub(crate) sandbox: Confinement,
    pub(crate) asks_first: bool,
    pub(crate) takes_input: bool,
    pub(crate) barred: Option<String>,
    pub(crate) turn: Option<Turn>,
    pub(crate) hold: Option<Hold>,
    /// The turn whose stop was held, and so must not count again when it ends in the log.
    pub(crate) counted_turn: Option<Word>,
    pub(crate) answered: Option<Answered>,
    pub(crate) ended_turns: VecDeque<u64>,
    /// The log is repeating turns that have ended already.
    pub(crate) repeating: bool,
    /// How many model calls of its latest turn have been charged.
    pub(crate) calls: u32,
    /// How many of those the log has still to repeat.
    pub(crate) calls_to_repeat: u32,
    /// Goals that it has set on itself since someone else last started one of its turns.
    pub(crate) own_goals_in_a_row: u32,
    /// Its oldest goal. An older one under the same id was given to an agent that has been deleted.
    pub(crate) first_goal: Option<GoalId>,
    /// Deleted, and remembered only so that its tasks send it no news.
    pub(crate) gone: bool,
    #[serde(skip)]
    pub(crate) goal: Option<GoalId>,
    #[serde(skip)]
    pub(crate) unsaved: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Turn {
    pub id: Word,
    /// A continuation started it.
    pub asked: bool,
    pub used_tool: bool,
    pub awaits_approval: bool,
    /// lookout asked for its interruption, which is then no reason to pause.
    pub cut_short: bool,
}

/// A stop whose host is waiting for an answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub stop: String,
    pub turn: Word,
    /// False from a restart until the hook has called again.
    #[serde(skip)]
    pub attached: bool,
}

/// The last answer to a stop, for a hook that missed it and asks again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answered {
    pub stop: String,
    pub text: Option<String>,
    /// The goal that the text continues. News has none.
    pub goal: Option<GoalId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Idle,
    Busy,
    Held,
    Approval,
    /// No program has it open. Only a host's listing says this.
    Closed,
}

impl Agent {
    /// The folder that its latest turn worked in.
    pub fn folder(&self) -> Option<&str> {
        self.turn_folder.as_deref().or(self.own_folder.as_deref())
    }

    pub fn state(&self) -> AgentState {
        match (&self.turn, &self.hold) {
            (Some(turn), _) if turn.awaits_approval => AgentState::Approval,
            (Some(_), _) => AgentState::Busy,
            (None, Some(_)) => AgentState::Held,
            (None, None) => AgentState::Idle,
        }
    }

    pub fn open_goal(&self) -> Option<GoalId> {
        self.goal
    }

    /// The turn that is running or being held.
    pub fn turn_id(&self) -> Option<&str> {
        self.turn.as_ref().map(|turn| turn.id.as_str()).or(self.hold.as_ref().map(|hold| hold.turn.as_str()))
    }

    pub fn takes_input(&self) -> bool {
        self.takes_input
    }

    pub(crate) fn has_ended(&self, turn: &str) -> bool {
        self.ended_turns.contains(&text::fingerprint(turn))
    }

    pub(crate) fn remember_ended(&mut self, turn: &str) {
        let bound = if self.goal.is_some() { REMEMBERED_TURNS } else { REMEMBERED_TURNS_WITHOUT_GOAL };
        self.ended_turns.truncate(bound - 1);
        self.ended_turns.push_front(text::fingerprint(turn));
    }
}
