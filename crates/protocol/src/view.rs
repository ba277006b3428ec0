//! The JSON that commands print. These names are public: add to them, and rename none.

use std::path::PathBuf;

use jiff::Timestamp;
use lookout_core::{
    AgentId, AgentState, CheckEnd, CheckSummary, Decider, Goal, GoalId, Happening, Millis, Note, SandboxChoice, Status,
    TurnRow,
    naming::Candidate,
    units::{dollars, timestamp},
};
use serde::{Deserialize, Serialize};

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
    pub tokens: u64,
    pub cached_tokens: u64,
    pub cost_usd: Option<f64>,
    pub working_ms: Millis,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitsView {
    pub max_turns: u64,
    pub max_time_ms: Millis,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub check_timeout_ms: Millis,
    pub pending_exit: u8,
    pub poll_ms: Millis,
    pub max_wait_ms: Millis,
    pub confirm: u32,
    pub stuck_after: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UsedView {
    pub turns: u64,
    pub working_ms: Millis,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckView {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub timed_out: bool,
    pub took_ms: Millis,
    pub log: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnView {
    pub number: u32,
    pub turn: String,
    pub status: String,
    pub asked_by_goal: bool,
    pub ended_at: Timestamp,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    pub check: Option<CheckView>,
    pub files_changed: Option<u64>,
}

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

#[derive(Debug, Serialize, Deserialize)]
pub struct HostView {
    pub name: String,
    pub kind: String,
    pub reachable: bool,
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Counts {
    pub active: usize,
    pub waiting: usize,
    pub paused: usize,
    pub ended: u32,
}

impl GoalView {
    pub fn new(goal: Goal, work_clock: Millis, wakeable: bool) -> Self {
        let (total, used, limits) = (goal.usage(work_clock), goal.usage_of_budget(work_clock), &goal.spec.limits);
        Self {
            status: goal.status(),
            reason: goal.reason(),
            decided_by: goal.decided_by(),
            ended_at: goal.ended_at().map(timestamp),
            waiting_until: goal.waiting_until().map(timestamp),
            needs_person: goal.needs_person(),
            limits: LimitsView {
                max_turns: limits.max_turns,
                max_time_ms: limits.max_time,
                max_tokens: limits.max_tokens,
                max_cost_usd: limits.max_cost.map(dollars),
                check_timeout_ms: limits.check_timeout,
                pending_exit: limits.pending_exit,
                poll_ms: limits.poll,
                max_wait_ms: limits.max_wait,
                confirm: limits.confirm,
                stuck_after: limits.stuck_after,
            },
            budget_used: UsedView {
                turns: used.turns,
                working_ms: used.time,
                tokens: used.tokens,
                cost_usd: used.cost.map(dollars),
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
            cost_usd: total.cost.map(dollars),
            working_ms: total.time,
            criteria: goal.spec.criteria,
            judge: goal.spec.judge,
            protect: goal.spec.protect,
            sandbox: goal.spec.sandbox,
            folder: goal.folder,
            set_by: goal.set_by,
            env: goal.spec.env,
            withheld: goal.withheld,
            created_at: timestamp(goal.created_at),
            updated_at: timestamp(goal.updated_at),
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
            took_ms: check.took,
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
            ended_at: timestamp(row.ended_at),
            tokens: row.tokens,
            cost_usd: row.cost.map(dollars),
            check: row.check.map(Into::into),
            files_changed: row.files_changed,
        }
    }
}

impl From<Candidate> for AgentView {
    fn from(agent: Candidate) -> Self {
        let Candidate { id, name, lead, folder, state, goal, activity, .. } = agent;
        Self { id, name, lead, folder, state, goal, active_at: timestamp(activity / 1000) }
    }
}

impl From<(i64, Happening)> for EventView {
    fn from((sequence, Happening { at, goal, agent, name, event, status, reason }): (i64, Happening)) -> Self {
        Self { sequence, at: timestamp(at), goal, agent, name, event, status, reason }
    }
}
