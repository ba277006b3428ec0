//! What a host tells the core, in words that every host shares.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{AgentId, Limits, Money, Refusal, Time, Tokens};

/// A host's id for one turn. A short one needs no allocation, and replaying a log makes millions of them.
pub type TurnId = compact_str::CompactString;

/// What a kind of host can do. The rules ask for these, and never for a host's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub tokens: bool,
    pub cost: bool,
    /// It can say how much of a plan's quota has been used.
    pub quota: bool,
    /// It reports no tool calls, so a turn without one proves nothing.
    pub hides_tool_calls: bool,
    /// Its agents remember nothing from one turn to the next, so each continuation must be whole.
    pub forgets: bool,
    pub interrupts: bool,
    /// It can take back a message that it has accepted and not yet run.
    pub withdraws: bool,
    /// Its agents take messages, unless an [`Event::TakesInput`] says otherwise.
    pub takes_input: bool,
    /// lookout can only hold a stop, and never start a turn. So it cannot retry one that failed.
    pub only_holds: bool,
    /// Its agents may have a sandbox, so a check waits for an [`Event::Rights`].
    pub sandboxes: bool,
    /// A lead gets news together with its task's answer only if the news is there before the task is released.
    pub news_before_release: bool,
    /// Leads are also told of the turns of tasks that have no goal.
    pub task_updates: bool,
}

impl Capabilities {
    /// Refuses a limit that this host could not keep to.
    pub fn require_measurable(self, host: &str, limits: &Limits) -> Result<(), Refusal> {
        let unmeasurable = |what| Err(Refusal::Unmeasurable { host: host.into(), what });
        if limits.max_tokens.is_some() && !self.tokens {
            unmeasurable("tokens")
        } else if limits.max_cost.is_some() && !self.cost {
            unmeasurable("cost")
        } else if limits.max_quota.is_some() && !self.quota {
            unmeasurable("a plan's quota")
        } else if limits.max_silence.is_some() && !self.interrupts {
            Err(Refusal::Invalid(format!("the host `{host}` cannot interrupt a turn, so leave out --max-silence")))
        } else {
            Ok(())
        }
    }
}

/// One thing that happened to one agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The agent exists. It may be repeated, and an absent field changes nothing.
    Seen(Box<Profile>),
    /// `asks_first`: it could not run a shell command without a person's approval.
    Rights {
        sandbox: AgentSandbox,
        asks_first: bool,
    },
    TakesInput(bool),
    /// Why lookout must not drive this agent now, worded to follow "because".
    Barred(Option<String>),
    /// Whether the running turn waits for a person.
    Approval(bool),
    /// Until when the host itself holds the running turn back for a usage limit. `None`: it runs again.
    Paced(Option<Time>),
    TurnStarted {
        turn: TurnId,
        message: Option<String>,
        folder: Option<String>,
    },
    /// The running turn took in lookout's message of this id.
    MessageSeen(String),
    ToolCalled {
        turn: TurnId,
        tool: compact_str::CompactString,
    },
    Usage {
        turn: TurnId,
        spend: Spend,
    },
    TurnEnded {
        turn: TurnId,
        outcome: Outcome,
        reply: Option<String>,
    },
    /// The running turn has shown a sign of life that no other event tells of.
    Alive,
    /// The fullest of the plan's windows is used to this many percent, rounded down.
    Quota(u8),
    /// Why the host cannot be asked about this agent for now. `None`: it can again.
    Away(Option<String>),
    /// No turn runs. One that was thought to be running died with its host, unless a later event of it shows otherwise.
    Idle,
    /// Its session has ended, and with it any turn. It is open again once it is seen or starts a turn.
    Closed,
    Deleted,
}

/// What a host says about an agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    pub folder: Option<String>,
    pub created_at: Option<Time>,
    /// The host made the name up, so the lead could not have announced the task by it.
    pub random_name: bool,
}

/// The sandbox that a host puts around an agent's commands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentSandbox {
    #[default]
    Unknown,
    None,
    /// Only the host understands the text.
    Host(String),
}

/// How a turn ended, with the cause of a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Interrupted,
    Failed { failure: Failure, message: String },
}

impl Outcome {
    pub(crate) fn ending(&self) -> TurnEnding {
        match self {
            Self::Completed => TurnEnding::Completed,
            Self::Interrupted => TurnEnding::Interrupted,
            Self::Failed { .. } => TurnEnding::Failed,
        }
    }

    /// The end of a turn whose host stopped under it.
    pub fn died() -> Self {
        Self::Failed { failure: Failure::Outage { retry_at: None }, message: "the turn died with its host".into() }
    }
}

/// An [`Outcome`] without its details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnEnding {
    Completed,
    Interrupted,
    Failed,
}

impl fmt::Display for TurnEnding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The class of a turn's error, which decides whether and when the turn is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// A plan's limit.
    UsageLimit {
        retry_at: Option<Time>,
    },
    /// A server's error, a model at capacity, a rate limit or a network that is down.
    Outage {
        retry_at: Option<Time>,
    },
    /// The work itself failed, as when the context is full.
    FailedWork,
    /// The host gave no cause that lookout knows. What the turn did shows whether it was an outage or failed work.
    #[serde(rename = "transient")]
    Unnamed,
    /// A policy or content stop, or a refusal.
    Safety,
    // Only a person can mend the rest.
    NoCredit,
    SpendCap,
    Login,
    UnknownModel,
    Permanent,
}

impl Failure {
    /// The class of an error of which only the provider's HTTP status is known.
    pub fn of_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Login,
            402 => Self::NoCredit,
            408 | 429 | 500..=599 => Self::Outage { retry_at: None },
            _ => Self::Unnamed,
        }
    }
}

/// What model calls used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    /// New input plus output.
    pub tokens: Tokens,
    pub cached_tokens: Tokens,
    pub cost: Option<Money>,
}

impl Spend {
    /// `input` includes `cached`.
    pub fn new(input: u64, cached: u64, output: u64, usd: Option<f64>) -> Self {
        Self {
            tokens: Tokens(input) - Tokens(cached) + Tokens(output),
            cached_tokens: Tokens(cached),
            cost: usd.map(Money::from_dollars),
        }
    }
}
