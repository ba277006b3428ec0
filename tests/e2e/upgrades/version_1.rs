//! What lookout 0.1 said and understood. It is released, so nothing here may change to suit a later version.
//!
//! `fixtures/wire-1.json` has lines that passed between the clients and the service of 0.1, by the name of the exchange.

use lookout_tests::Scratch;
use serde::Deserialize;
use serde_json::Value;

/// The query with which a hook decides whether to wait for a service that is away.
pub(super) const EXPECTS_STOP: &str = "
            SELECT 1 FROM goals WHERE open AND (substr(agent, instr(agent, ':') + 1) = ?1
                OR (agent IS NULL AND substr(lead, instr(lead, ':') + 1) = ?2))
            UNION ALL SELECT 1 FROM agents WHERE substr(id, instr(id, ':') + 1) = ?1
                AND json ->> '$.answered.stop' = ?3 AND json ->> '$.answered.text' IS NOT NULL
            LIMIT 1";

#[derive(Deserialize)]
pub(super) struct Exchange {
    pub request: String,
    pub answers: Vec<String>,
}

/// A recorded exchange, with this test's paths in it.
pub(super) fn recorded(scratch: &Scratch, name: &str) -> Exchange {
    let text = include_str!("../../fixtures/wire-1.json").replace("/scratch/", scratch.path("").to_str().unwrap());
    serde_json::from_value(serde_json::from_str::<Value>(&text).unwrap()[name].take()).unwrap()
}

/// The requests of hooks, as the service parsed them. Like it, these ignore unknown fields and refuse unknown variants.
#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Request {
    identity: Identity,
    command: Command,
}

impl Request {
    /// Takes out the id by which the service knows a retry. It is new in each run of a hook.
    pub(super) fn take_id(&mut self) -> String {
        let (Command::Tell { id, .. } | Command::Stop { stop: Stop { id, .. }, .. }) = &mut self.command;
        std::mem::take(id)
    }
}

#[derive(Debug, PartialEq, Deserialize)]
struct Identity {
    claim: Option<Claim>,
    folder: Option<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Claim {
    Id(String),
    Variable { name: String, value: String },
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    Tell { id: String, totals: Option<Spend>, events: Vec<Event>, takes_input: Option<bool> },
    Stop { stop: Stop, log: Option<String> },
}

#[derive(Debug, PartialEq, Deserialize)]
struct Stop {
    id: String,
    turn: String,
    reply: Option<String>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Spend {
    tokens: u64,
    cached_tokens: u64,
    cost: Option<u64>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Seen(Profile),
    Rights { sandbox: Confinement, asks_first: bool },
    TurnStarted { turn: String, message: Option<String>, folder: Option<String> },
    ToolCalled { turn: String, tool: String },
    TurnEnded { turn: String, outcome: Outcome, reply: Option<String> },
    Idle,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Profile {
    name: Option<String>,
    lead: Option<String>,
    folder: Option<String>,
    created_at: Option<u64>,
    random_name: bool,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Confinement {
    Unknown,
    None,
    Host(String),
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Completed,
    Interrupted,
    Failed { failure: Failure, message: String },
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Failure {
    UsageLimit { retry_at: Option<u64> },
    Transient,
    Permanent,
}
