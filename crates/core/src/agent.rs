//! What the core remembers of one agent.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{AgentId, AgentSandbox, GoalId, Time, TurnId, text};

/// How many ended turns of an agent with a goal are recognised when a log repeats them.
const REMEMBERED_TURNS: usize = 64;
/// The same for an agent with no goal, of which there may be very many.
const REMEMBERED_TURNS_WITHOUT_GOAL: usize = 4;

/// An agent, as its host's events have described it.
#[derive(Clone, Debug, Default)]
pub struct Agent {
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    /// When it was last active, in microseconds. No two agents share a value.
    pub activity: u64,
    pub own_folder: Option<String>,
    pub turn_folder: Option<String>,
    pub sandbox: AgentSandbox,
    /// It needs a person's approval to run a shell command.
    pub asks_first: bool,
    /// A message can start a turn of it.
    pub takes_input: bool,
    /// Why lookout must not drive it now.
    pub barred: Option<String>,
    pub turn: Option<Turn>,
    pub hold: Option<Hold>,
    /// The turn whose stop was held, and so must not count again when it ends in the log.
    pub counted_turn: Option<TurnId>,
    pub answered: Option<LastAnswer>,
    /// Fingerprints of their ids, newest first.
    pub ended_turns: VecDeque<u64>,
    /// The log is repeating turns that have ended already.
    pub repeating: bool,
    /// How many model calls of its latest turn have been charged.
    pub calls: u32,
    /// How many of those the log has still to repeat.
    pub calls_to_repeat: u32,
    /// Goals that it has set on itself since someone else last started one of its turns.
    pub own_goals_in_a_row: u32,
    /// Its oldest goal. An older one under the same id was given to an agent that has been deleted.
    pub first_goal: Option<GoalId>,
    /// Deleted, and remembered only so that its tasks send it no news.
    pub gone: bool,
    /// Its session has ended, and it has not been heard from since.
    pub closed: bool,
    pub halt: Option<Halt>,
    /// The turn that was taken for dead, until another begins.
    pub presumed_dead: Option<Turn>,
    /// Why its host cannot be asked about it. The host says so again after a restart, so it is not stored.
    pub away: Option<String>,
    /// The work clock's reading at its latest sign of life. It is not stored.
    pub heard_at: Duration,
    /// Its open goal. The engine derives it, so it is not stored.
    pub goal: Option<GoalId>,
    /// A command may still need it in memory. This is not stored.
    pub kept_until: Time,
    /// It has changed in the step that is under way.
    pub unsaved: bool,
}

/// Why lookout must start no turn of an agent, not even with news. It holds until someone else starts one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    SafetyStop,
    /// Its own goal's, or that of a lead above it.
    BudgetSpent {
        at: Time,
    },
}

/// A turn that is running.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub id: TurnId,
    /// A continuation started it.
    pub asked: bool,
    pub used_tool: bool,
    /// The model answered at least once.
    pub was_charged: bool,
    pub awaits_approval: bool,
    /// lookout asked for its interruption, which is then no reason to pause.
    pub cut_short: bool,
}

/// A stop whose host is waiting for an answer.
#[derive(Clone, Debug)]
pub struct Hold {
    pub stop: String,
    pub turn: TurnId,
    /// False from a restart until the hook has called again.
    pub attached: bool,
}

/// The last answer to a stop, for a hook that missed it and asks again.
#[derive(Clone, Debug)]
pub struct LastAnswer {
    pub stop: String,
    pub text: Option<String>,
    /// The goal that the text continues. News has none.
    pub goal: Option<GoalId>,
}

/// What an agent is doing, as `lookout agents` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Idle,
    Busy,
    Held,
    Approval,
    /// No program has it open.
    Closed,
}

impl Agent {
    /// The folder that its latest turn worked in.
    pub fn folder(&self) -> Option<&str> {
        self.turn_folder.as_deref().or(self.own_folder.as_deref())
    }

    /// `None` if nothing is known of its activity.
    pub fn active_at(&self) -> Option<Time> {
        (self.activity > 0).then(|| Time::from_millis(self.activity / 1000))
    }

    pub fn state(&self) -> AgentState {
        match (&self.turn, &self.hold) {
            (Some(turn), _) if turn.awaits_approval => AgentState::Approval,
            (Some(_), _) => AgentState::Busy,
            (None, Some(_)) => AgentState::Held,
            (None, None) if self.closed => AgentState::Closed,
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

    /// Whether lookout may start a turn of it with news.
    pub(crate) fn can_be_woken(&self) -> bool {
        self.takes_input && self.halt.is_none()
    }

    pub(crate) fn was_taken_for_dead(&self, turn: &str) -> bool {
        self.presumed_dead.as_ref().is_some_and(|dead| dead.id == turn)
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
