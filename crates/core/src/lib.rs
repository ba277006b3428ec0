//! The goal rules. Inputs and the time go into an [`Engine`]; what to store and what to do come out as a [`Step`].
//!
//! Nothing here performs I/O, reads a clock, or knows a host, a test runner or a file by name.

mod agent;
mod budget;
mod continuation;
mod denial;
mod engine;
pub mod environment;
mod event;
mod goal;
mod id;
mod judge;
mod measures;
mod message;
pub mod naming;
mod news;
mod phase;
mod plan;
mod progress;
mod reason;
mod refusal;
mod report;
mod results;
mod round;
mod score;
mod spec;
pub mod text;
pub mod units;
mod verify;

pub use agent::{Agent, AgentState};
pub use budget::Usage;
pub use continuation::brief;
pub use engine::{
    Access, Actor, Caller, Effect, Engine, Meta, Reading, RestoreFailure, Set, Step, Stop, StoredState, Target,
};
pub use event::{AgentSandbox, Capabilities, Event, Failure, Outcome, Profile, Spend, TurnEnding, TurnId};
pub use goal::{Goal, HistoryEntry, Note, TurnRow};
pub use id::{AgentId, GoalId};
pub use judge::{JudgeAnswer, JudgeFault, JudgePrompt, JudgeVerdict};
pub use measures::Best;
pub use message::{Body, Delivery, MESSAGE_MARK, Message, News, Notice, NoticeKind};
pub use phase::{Decider, Status};
pub use plan::{CheckSandbox, Plan, Purpose, Stage, Start};
pub use refusal::Refusal;
pub use report::ReportKind;
pub use results::{Problem, RunResult, TestCounts, TestResults};
pub use round::{
    Changes, CheckEnd, CheckRun, CheckSummary, Diff, Files, FinishedRound, LineCounts, Output, Round, RoundError,
    RoundFault, RoundNumber, Runs, SnapshotId, SnapshotResult, StageResult,
};
pub use score::{Aim, Measure, Score, Scoring};
pub use spec::{Keep, Limits, MAX_TEXT_BYTES, Options, SandboxChoice, Spec, Verify};
pub use units::{Money, Time, Tokens};
pub use verify::{CommandEvidence, CommandTraits, ExtraRun, Role, Tampering, Verification, View};

/// The inner parts of goals and agents. They are public only so that the store can save and load them.
pub mod state {
    pub use crate::{
        agent::{Halt, Hold, LastAnswer, Turn},
        continuation::Shown,
        denial::Denial,
        goal::{FailureStreak, FirstCheck, LastTurn, Ledger, OwnJob, RuleState},
        measures::{Findings, Measures},
        phase::{AfterRestore, Delay, DelayCause, Ending, PausedBy, Phase, SendState, Wait},
        progress::Progress,
        verify::{Refuted, Remarks},
    };
}
