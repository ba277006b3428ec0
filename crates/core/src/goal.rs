//! A goal: what it asks for, where it stands, and what it has used.

use std::{collections::VecDeque, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Actor, AgentId, CheckSummary, Decider, GoalId, LineCounts, Measure, Money, RoundNumber, SnapshotId, Spec, Status,
    Time, Tokens, TurnEnding, Usage,
    continuation::Shown,
    denial::Denial,
    measures::Measures,
    phase::{Delay, DelayCause, Ending, PausedBy, Phase, SendState, Wait},
    progress::Progress,
    report::ReportKind,
    verify::{Refuted, Remarks},
};

/// One goal of one agent. Only the [`Engine`](crate::Engine) changes it.
#[derive(Clone, Debug)]
pub struct Goal {
    pub id: GoalId,
    /// The host that its agent lives on, or will.
    pub host: String,
    /// `None` until an upcoming task exists.
    pub agent: Option<AgentId>,
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    /// Where its checks run.
    pub folder: Option<String>,
    pub spec: Spec,
    pub set_by: Actor,
    /// The names of the variables kept from its check.
    pub withheld: Vec<String>,
    pub created_at: Time,
    pub updated_at: Time,
    pub warnings: Vec<String>,
    /// What its pass was verified against, and what could not be. Both are in lookout's words alone.
    pub verified: Vec<String>,
    pub unverified: Vec<String>,
    /// The agent's latest words on the goal, or the judge's.
    pub note: Option<String>,
    pub notes: VecDeque<Note>,
    pub last_check: Option<CheckSummary>,
    pub last_hidden_check: Option<CheckSummary>,
    /// What the host said of the last failed turn.
    pub last_error: Option<String>,
    pub phase: Phase,
    pub delay: Option<Delay>,
    pub ledger: Ledger,
    pub rules: RuleState,
    pub measures: Measures,
}

/// The counts that budgets are measured against.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub total: Usage,
    /// The totals when the budget was last granted.
    pub granted_at: Usage,
    /// The work clock's reading when the goal became active.
    pub working_since: Option<Duration>,
    /// The totals when the last turn ended.
    pub at_last_turn: Usage,
}

/// What the rules carry from one turn to the next.
#[derive(Clone, Debug, Default)]
pub struct RuleState {
    /// The number of its latest round.
    pub last_round: RoundNumber,
    pub first_check: FirstCheck,
    /// Its latest continuation. Some hosts log a turn's start before the message that started it.
    pub last_sent: Option<String>,
    /// A `done` or `blocked` that takes effect at the next stop.
    pub report: Option<ReportKind>,
    pub last_turn: Option<LastTurn>,
    pub row: Option<TurnRow>,
    /// The files are no longer those that the row's turn left, so no later round may change what it measured.
    pub row_is_closed: bool,
    pub progress: Progress,
    pub shown: Shown,
    pub errors_in_a_row: u32,
    pub usage_limit: Option<FailureStreak>,
    pub outage: Option<FailureStreak>,
    pub judge_outage: Option<FailureStreak>,
    pub shortage: Option<FailureStreak>,
    pub own_job: Option<OwnJob>,
    /// The percentage of the plan that its host last reported as used.
    pub quota: Option<u8>,
    /// The person has been told that nothing has happened since then.
    pub silent_since: Option<Time>,
    pub judge_faults_in_a_row: u32,
    /// When the present wait for a pending check, or for tasks, runs out.
    pub wait_ends: Option<Time>,
    /// The check that is due or running only repeats one that said "not yet".
    pub polling: bool,
    /// A person has agreed that a check which an agent wrote may run.
    pub approved: bool,
    pub has_said_not_yet: bool,
    /// The pass of the latest round, if it was refuted.
    pub refuted: Option<Refuted>,
    /// The withheld variables that the latest failing output mentions.
    pub missed_variables: Vec<String>,
    /// What the sandbox seems to have refused the latest failing check.
    pub denial: Option<Denial>,
}

/// Failures of one kind, with no success between them.
#[derive(Clone, Copy, Debug)]
pub struct FailureStreak {
    /// By the work clock, so that a night of sleep is not a night of failures.
    pub began: Duration,
    pub failures: u32,
    pub person_was_told: bool,
}

/// Turns in a row that ended with the agent waiting for a job of its own.
#[derive(Clone, Copy, Debug)]
pub struct OwnJob {
    pub began: Time,
    pub waits: u32,
    /// `None` once the agent has been woken.
    pub wake_at: Option<Time>,
    /// A fingerprint of what the checks showed when the wait began.
    pub result: Option<u64>,
}

/// How far a goal that was set on an idle agent has come with its first check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FirstCheck {
    NotRun,
    PassedAlready,
    #[default]
    Done,
}

/// The turn that ended last.
#[derive(Clone, Debug)]
pub struct LastTurn {
    pub id: String,
    pub ending: TurnEnding,
    pub asked: bool,
    pub reply: Option<String>,
}

/// A progress note of the agent's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub turn: u64,
    pub text: String,
}

/// One turn of a goal's history.
#[derive(Clone, Debug, PartialEq)]
pub struct TurnRow {
    /// Counts failed and interrupted turns too.
    pub number: u32,
    pub turn: String,
    pub ending: TurnEnding,
    pub asked: bool,
    pub ended_at: Time,
    pub tokens: Tokens,
    pub cost: Option<Money>,
    pub check: Option<CheckSummary>,
    pub files_changed: Option<u64>,
    /// The files when the turn began.
    pub base: Option<SnapshotId>,
    pub measure: Measure,
    pub lines: Option<LineCounts>,
    /// Why its pass did not stand.
    pub refuted: Option<String>,
    pub hidden_check_failed: bool,
}

/// One line of the history of all goals.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryEntry {
    pub at: Time,
    pub goal: GoalId,
    pub agent: Option<AgentId>,
    pub name: Option<String>,
    pub event: String,
    pub status: Status,
    pub reason: String,
}

impl Goal {
    pub fn status(&self) -> Status {
        match &self.phase {
            Phase::Due | Phase::Checking { .. } if self.rules.polling => Status::Waiting,
            Phase::Sent { state: SendState::Retrying { .. } | SendState::Stalled(_) | SendState::Ignored, .. }
            | Phase::Upcoming { .. }
            | Phase::Waiting(_) => Status::Waiting,
            Phase::Paused { .. } => Status::Paused,
            Phase::Ended { ending, .. } => ending.status(),
            _ if self.delay.is_some() => Status::Waiting,
            _ => Status::Active,
        }
    }

    pub fn decided_by(&self) -> Option<Decider> {
        match self.phase {
            Phase::Ended { ending: Ending::Met(decider) | Ending::Blocked(decider), .. } => Some(decider),
            _ => None,
        }
    }

    /// A goal whose task never appeared has no agent to resume with.
    pub fn can_never_resume(&self) -> bool {
        self.status().is_final() || (!self.status().is_open() && self.agent.is_none())
    }

    pub fn ended_at(&self) -> Option<Time> {
        if let Phase::Ended { at, .. } = self.phase { Some(at) } else { None }
    }

    /// When its wait ends by itself, if it does.
    pub fn waiting_until(&self) -> Option<Time> {
        match self.phase {
            _ if self.delay.is_some() => None,
            Phase::Upcoming { until }
            | Phase::Waiting(
                Wait::UsageLimit { until }
                | Wait::Retry { until }
                | Wait::Outage { until }
                | Wait::JudgeOutage { until }
                | Wait::Shortage { until },
            ) => Some(until),
            _ if self.status() == Status::Waiting => self.rules.wait_ends,
            _ => None,
        }
    }

    /// Nothing will happen until a person acts.
    pub fn needs_person(&self) -> bool {
        if let Some(Delay { cause: DelayCause::HostAway(_), person_was_told: true, .. }) = self.delay {
            return true;
        }
        match self.phase {
            Phase::Waiting(Wait::NextTurn) => self.lead.is_none(),
            Phase::Paused { by, .. } => by == PausedBy::Lookout,
            Phase::Waiting(Wait::Approval) | Phase::Sent { state: SendState::Stalled(_) | SendState::Ignored, .. } => {
                true
            }
            _ => false,
        }
    }

    /// All that it has used, when the work clock reads `clock`.
    pub fn usage(&self, clock: Duration) -> Usage {
        let running = self.ledger.working_since.map_or(Duration::ZERO, |since| clock.saturating_sub(since));
        Usage { time: self.ledger.total.time.saturating_add(running), ..self.ledger.total }
    }

    /// What it has used of the budget that was last granted.
    pub fn usage_of_budget(&self, clock: Duration) -> Usage {
        self.usage(clock).since(self.ledger.granted_at)
    }

    /// Whether its own agent set it, who may then also clear it.
    pub fn is_self_set(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| self.set_by.is(agent))
    }

    /// The number of its latest turn. The start is turn 0.
    pub fn turn_number(&self) -> u32 {
        self.rules.row.as_ref().map_or(0, |row| row.number)
    }

    pub(crate) fn is_paused(&self) -> bool {
        matches!(self.phase, Phase::Paused { .. })
    }

    pub(crate) fn next_round(&mut self) -> RoundNumber {
        self.rules.last_round += 1;
        self.rules.last_round
    }

    pub(crate) fn withhold(&mut self, names: Vec<String>) {
        self.rules.missed_variables.retain(|name| names.contains(name));
        self.withheld = names;
    }

    pub(crate) fn take_remarks(&mut self, remarks: Remarks) {
        self.verified = remarks.verified;
        self.unverified = remarks.unverified;
        remarks.warnings.into_iter().for_each(|warning| self.warn(warning));
    }

    pub(crate) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }
}
