//! What `lookout run` asks of the service, and what it has the store keep.

use std::{collections::BTreeMap, path::PathBuf};

use lookout_core::{AgentId, GoalId, Options, Time, environment::Environment};
use serde::{Deserialize, Serialize};

use crate::view::GoalView;

/// The host of the agents that `run --exec` starts. Such an agent lives only while its run does.
pub const EXEC_HOST: &str = "exec";

/// Only a person may give these.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum RunCommand {
    /// Answered once the host's daemon is running. It is kept running for as long as the connection is open.
    NeedDaemon {
        host: String,
        daemon: Option<Daemon>,
    },
    /// Answered with the [`RunState`] of an unfinished run, or null.
    Load {
        key: String,
    },
    /// `None` forgets the run.
    Save {
        key: String,
        state: Option<RunState>,
    },
    /// Sets `new_goal`, if given. Answered with a [`RunUpdate`] now and at each change. If the connection closes before
    /// the agent's goal has ended, that goal is paused and the agent is interrupted.
    Oversee {
        agent: AgentId,
        new_goal: Option<NewGoal>,
    },
    /// Does at once what the closing of that connection would.
    Stop {
        agent: AgentId,
    },
    NobodyApproves {
        goal: GoalId,
    },
}

/// How to start a host's daemon, in the foreground.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Daemon {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// The person's own, secrets included. It is never stored.
    pub environment: BTreeMap<String, String>,
}

/// The arguments of a `set`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewGoal {
    pub options: Box<Options>,
    pub environment: Environment,
}

/// A run's goal, and what its agent is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunUpdate {
    pub goal: GoalView,
    /// The agent, or one of its tasks, is in a turn.
    pub is_at_work: bool,
    pub awaits_approval: bool,
    /// The tool that it called last in this turn.
    pub tool: Option<String>,
}

/// A run that has begun. A run of one goal has one item. Of one that has ended, only `leftovers` are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunState {
    /// Marks its commits, so that none is made twice.
    pub id: String,
    /// As they were first read, in the order of the file.
    pub items: Vec<Item>,
    /// The files that git showed as changed when the run began.
    pub changed_before: Vec<String>,
    /// Goals that could not be resumed. What they spent still counts.
    pub abandoned: Vec<GoalId>,
    /// The checks and gates that were given for all items.
    pub commands: Vec<String>,
    /// When it last stopped in good order, with its agent idle.
    pub left_at: Option<Time>,
    /// Someone has changed files while its present item was paused.
    pub was_edited: bool,
    /// The uncommitted work on an unmet item: each file's path and hash.
    pub leftovers: BTreeMap<String, String>,
}

/// One entry of a backlog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub title: String,
    pub details: String,
    pub criteria: Option<String>,
    pub checks: Vec<String>,
    /// Items with a lower rank run first.
    pub rank: usize,
    pub stage: Stage,
}

/// How far an item has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It was ticked before the run.
    Ticked,
    ToDo,
    /// It is saved before the agent has its goal, so that no goal is unknown to the run.
    Started(AgentId),
    /// Its goal is met, and its commit is made.
    Met(GoalId),
    Unmet(GoalId),
}
