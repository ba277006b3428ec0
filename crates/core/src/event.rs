//! What a host tells the core, in words that every host shares.

use serde::{Deserialize, Serialize};

use crate::{AgentId, Millis};

/// Text that is usually short, and then needs no allocation. Replaying a log makes millions of these.
pub type Word = compact_str::CompactString;

/// What a kind of host can do. The rules ask for these, and never for a host's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub tokens: bool,
    pub cost: bool,
    pub interrupts: bool,
    /// It can take back a message that it has accepted and not yet run.
    pub withdraws: bool,
    /// Its agents take messages, unless an [`Event::TakesInput`] says otherwise.
    pub takes_input: bool,
    /// Its agents may have a sandbox, so a check waits for an [`Event::Rights`].
    pub sandboxes: bool,
    /// A lead gets news together with its task's answer only if the news is there before the task is released.
    pub news_before_release: bool,
    /// Leads are also told of the turns of tasks that have no goal.
    pub task_updates: bool,
}

/// One thing that happened to one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The agent exists. It may be repeated, and an absent field changes nothing.
    Seen(Box<Profile>),
    /// `asks_first`: it could not run a shell command without a person's approval.
    Rights {
        sandbox: Confinement,
        asks_first: bool,
    },
    TakesInput(bool),
    /// Why lookout must not drive this agent now, worded to follow "because".
    Barred(Option<String>),
    /// Whether the running turn waits for a person.
    Approval(bool),
    /// Until when the host itself holds the running turn back for a usage limit. `None`: it runs again.
    Paced(Option<Millis>),
    TurnStarted {
        turn: Word,
        message: Option<String>,
        folder: Option<String>,
    },
    /// The running turn took in lookout's message of this id.
    MessageSeen(String),
    ToolCalled {
        turn: Word,
        tool: Word,
    },
    Usage {
        turn: Word,
        spend: Spend,
    },
    TurnEnded {
        turn: Word,
        outcome: Outcome,
        reply: Option<String>,
    },
    /// No turn runs. One that was thought to be running died with its host.
    Idle,
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    pub folder: Option<String>,
    pub created_at: Option<Millis>,
    /// The host made the name up, so the lead could not have announced the task by it.
    pub random_name: bool,
}

/// The sandbox that a host puts around an agent's commands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    #[default]
    Unknown,
    None,
    /// Only the host understands the text.
    Host(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Interrupted,
    Failed { failure: Failure, message: String },
}

impl Outcome {
    pub(crate) fn word(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Interrupted => "interrupted",
            Self::Failed { .. } => "failed",
        }
    }

    /// The end of a turn whose host stopped under it.
    pub fn died() -> Self {
        Self::Failed { failure: Failure::Transient, message: "the turn died with its host".into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    UsageLimit { retry_at: Option<Millis> },
    Transient,
    Permanent,
}

/// What model calls used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    /// New input plus output.
    pub tokens: u64,
    pub cached_tokens: u64,
    /// In billionths of a dollar, so that sums are exact.
    pub cost: Option<u64>,
}

impl Spend {
    /// `input` includes `cached`.
    pub fn new(input: u64, cached: u64, output: u64, usd: Option<f64>) -> Self {
        Self {
            tokens: input.saturating_sub(cached).saturating_add(output),
            cached_tokens: cached,
            cost: usd.map(crate::units::nanodollars),
        }
    }
}
