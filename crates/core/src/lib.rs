//! The goal rules. Inputs and the time go into an [`Engine`]; what to store and what to do come out as a [`Step`].
//!
//! Nothing here performs I/O, reads a clock or knows a host by name.

mod agent;
mod budget;
mod continuation;
mod engine;
pub mod environment;
mod event;
mod goal;
mod id;
mod judge;
mod message;
pub mod naming;
mod news;
mod output;
mod progress;
mod reason;
mod refusal;
mod report;
mod round;
mod spec;
mod tally;
pub mod text;
pub mod trust;
pub mod units;

pub use agent::{Agent, AgentState};
pub use budget::Usage;
pub use continuation::brief;
pub use engine::{Caller, Effect, Engine, Meta, Reading, Set, Snapshot, Step, Stop, Target};
pub use event::{Capabilities, Confinement, Event, Failure, Outcome, Profile, Spend, Word};
pub use goal::{Decider, Goal, Happening, Note, Status, TurnRow};
pub use id::{AgentId, GoalId};
pub use judge::{JudgeAnswer, JudgePrompt};
pub use message::{Body, Delivery, MESSAGE_MARK, Message, News, Notice};
pub use output::{Output, OutputDigest};
pub use refusal::Refusal;
pub use report::ReportKind;
pub use round::{CheckEnd, CheckRun, CheckSummary, Evidence, Files, Jail, Plan, RoundResult, Run};
pub use spec::{Limits, MAX_TEXT_BYTES, Options, SandboxChoice, Spec};

/// A time in milliseconds since the Unix epoch, or a length of time in milliseconds.
pub type Millis = u64;
