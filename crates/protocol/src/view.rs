//! The JSON that commands print. These names are public: add to them, and rename none.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use lookout_core::{
    AgentId, AgentState, CheckEnd, CheckSummary, Decider, Goal, GoalId, HistoryEntry, Money, Note, SandboxChoice,
    Status, Time, Tokens, TurnEnding, TurnRow, naming::Candidate, units::as_millis,
};
use serde::{Deserialize, Serialize};

/// A goal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoalView {
    pub id: GoalId,
    pub agent: Option<AgentId>,
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    pub done_when: String,
    pub checks: Vec<String>,
    pub status: Status,
    pub reason: String,
    pub note: Option<String>,
    pub decided_by: Option<Decider>,
    pub warnings: Vec<String>,
    pub turns: u64,
    pub tokens: Tokens,
    pub cached_tokens: Tokens,
    pub cost_usd: Option<f64>,
    #[serde(rename = "working_ms", with = "as_millis")]
    pub working: Duration,
    pub criteria: Option<String>,
    pub judge: bool,
    pub protect: Vec<String>,
    pub sandbox: SandboxChoice,
    pub folder: Option<String>,
    /// Null is a person.
    pub set_by: Option<AgentId>,
    pub env: Vec<String>,
    pub withheld: Vec<String>,
    pub limits: LimitsView,
    /// Less than the totals after `resume --reset-budget`.
    pub budget_used: UsedView,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub waiting_until: Option<Timestamp>,
    pub needs_person: bool,
    /// Whether lookout can start a turn of this agent when it is idle.
    pub wakeable: bool,
    pub notes: Vec<Note>,
    pub last_check: Option<CheckView>,
    pub last_error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_log: Option<Vec<TurnView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate: Option<bool>,
}

/// A goal's budgets and other limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitsView {
    pub max_turns: u64,
    #[serde(rename = "max_time_ms", with = "as_millis")]
    pub max_time: Duration,
    pub max_tokens: Option<Tokens>,
    pub max_cost_usd: Option<f64>,
    #[serde(rename = "check_timeout_ms", with = "as_millis")]
    pub check_timeout: Duration,
    pub pending_exit: u8,
    #[serde(rename = "poll_ms", with = "as_millis")]
    pub poll: Duration,
    #[serde(rename = "max_wait_ms", with = "as_millis")]
    pub max_wait: Duration,
    pub confirm: u32,
    pub stuck_after: u32,
}

/// How much of its budgets a goal has used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsedView {
    pub turns: u64,
    #[serde(rename = "working_ms", with = "as_millis")]
    pub working: Duration,
    pub tokens: Tokens,
    pub cost_usd: Option<f64>,
}

/// One run of a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckView {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub timed_out: bool,
    #[serde(rename = "took_ms", with = "as_millis")]
    pub took: Duration,
    pub log: PathBuf,
}

/// A row of a goal's `turn_log`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnView {
    pub number: u32,
    pub turn: String,
    pub status: TurnEnding,
    pub asked_by_goal: bool,
    pub ended_at: Timestamp,
    pub tokens: Tokens,
    pub cost_usd: Option<f64>,
    pub check: Option<CheckView>,
    pub files_changed: Option<u64>,
}

/// A row of `lookout agents`.
#[derive(Debug, Serialize, Deserialize)]
pub struct AgentView {
    pub id: AgentId,
    pub name: Option<String>,
    pub lead: Option<AgentId>,
    pub folder: Option<String>,
    pub state: AgentState,
    pub goal: Option<GoalId>,
    pub active_at: Timestamp,
}

/// A line of `lookout events`.
#[derive(Debug, Serialize, Deserialize)]
pub struct EventView {
    pub sequence: i64,
    pub at: Timestamp,
    pub goal: GoalId,
    pub agent: Option<AgentId>,
    pub name: Option<String>,
    pub event: String,
    pub status: Status,
    pub reason: String,
}

/// The answer to `lookout status`.
#[derive(Debug, Serialize, Deserialize)]
pub struct StatusView {
    pub version: String,
    pub pid: u32,
    pub started_at: Timestamp,
    pub store: PathBuf,
    /// Why nothing can be saved, while that is so.
    pub fault: Option<String>,
    pub hosts: Vec<HostView>,
    pub goals: Counts,
    pub checks_running: usize,
    pub outbox: usize,
}

/// A configured host, and whether it can be reached.
#[derive(Debug, Serialize, Deserialize)]
pub struct HostView {
    pub name: String,
    pub kind: String,
    pub reachable: bool,
    pub detail: String,
}

/// How many goals have each status.
#[derive(Debug, Serialize, Deserialize)]
pub struct Counts {
    pub active: usize,
    pub waiting: usize,
    pub paused: usize,
    pub ended: u32,
}

impl GoalView {
    pub fn new(goal: Goal, work_clock: Duration, wakeable: bool) -> Self {
        let (total, used, limits) = (goal.usage(work_clock), goal.usage_of_budget(work_clock), &goal.spec.limits);
        Self {
            status: goal.status(),
            reason: goal.reason(),
            decided_by: goal.decided_by(),
            ended_at: goal.ended_at().map(Time::timestamp),
            waiting_until: goal.waiting_until().map(Time::timestamp),
            needs_person: goal.needs_person(),
            limits: LimitsView {
                max_turns: limits.max_turns,
                max_time: limits.max_time,
                max_tokens: limits.max_tokens,
                max_cost_usd: limits.max_cost.map(Money::dollars),
                check_timeout: limits.check_timeout,
                pending_exit: limits.pending_exit,
                poll: limits.poll,
                max_wait: limits.max_wait,
                confirm: limits.confirm,
                stuck_after: limits.stuck_after,
            },
            budget_used: UsedView {
                turns: used.turns,
                working: used.time,
                tokens: used.tokens,
                cost_usd: used.cost.map(Money::dollars),
            },
            id: goal.id,
            agent: goal.agent,
            name: goal.name,
            lead: goal.lead,
            done_when: goal.spec.text,
            checks: goal.spec.checks,
            note: goal.note,
            warnings: goal.warnings,
            turns: total.turns,
            tokens: total.tokens,
            cached_tokens: total.cached_tokens,
            cost_usd: total.cost.map(Money::dollars),
            working: total.time,
            criteria: goal.spec.criteria,
            judge: goal.spec.judge,
            protect: goal.spec.protect,
            sandbox: goal.spec.sandbox,
            folder: goal.folder,
            set_by: goal.set_by.agent().cloned(),
            env: goal.spec.env,
            withheld: goal.withheld,
            created_at: goal.created_at.timestamp(),
            updated_at: goal.updated_at.timestamp(),
            wakeable,
            notes: goal.notes.into(),
            last_check: goal.last_check.map(Into::into),
            last_error: goal.last_error,
            turn_log: None,
            duplicate: None,
        }
    }
}

impl From<CheckSummary> for CheckView {
    fn from(check: CheckSummary) -> Self {
        Self {
            exit_code: if let CheckEnd::Exited(code) = check.end { Some(code) } else { None },
            signal: if let CheckEnd::Signalled(signal) = check.end { Some(signal) } else { None },
            timed_out: check.end == CheckEnd::TimedOut,
            took: check.took,
            log: check.log.into(),
        }
    }
}

impl From<TurnRow> for TurnView {
    fn from(row: TurnRow) -> Self {
        Self {
            number: row.number,
            turn: row.turn,
            status: row.ending,
            asked_by_goal: row.asked,
            ended_at: row.ended_at.timestamp(),
            tokens: row.tokens,
            cost_usd: row.cost.map(Money::dollars),
            check: row.check.map(Into::into),
            files_changed: row.files_changed,
        }
    }
}

impl From<Candidate> for AgentView {
    fn from(agent: Candidate) -> Self {
        let Candidate { id, name, lead, folder, state, goal, activity, .. } = agent;
        Self { id, name, lead, folder, state, goal, active_at: Time::from_millis(activity / 1000).timestamp() }
    }
}

impl From<(i64, HistoryEntry)> for EventView {
    fn from((sequence, HistoryEntry { at, goal, agent, name, event, status, reason }): (i64, HistoryEntry)) -> Self {
        Self { sequence, at: at.timestamp(), goal, agent, name, event, status, reason }
    }
}
