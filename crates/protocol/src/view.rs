//! The JSON that commands print. These names are public: add to them, and rename none.

use std::{path::PathBuf, time::Duration};

use jiff::Timestamp;
use lookout_core::{
    Access, AgentId, AgentState, Aim, CheckEnd, CheckSummary, Decider, Goal, GoalId, HistoryEntry, Keep, Measure,
    Money, Note, SandboxChoice, Score, SnapshotId, Status, TestCounts, Time, Tokens, TurnEnding, TurnRow, Verify,
    naming::Candidate,
    units::{as_millis, as_optional_millis},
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
    // A service of version 0.1 sends none of these, and its answers must still be read.
    pub junit: Option<String>,
    pub minimize: Option<String>,
    pub maximize: Option<String>,
    pub target: Option<Score>,
    /// Null is off.
    pub plateau: Option<u32>,
    #[serde(default)]
    pub keep: Keep,
    #[serde(default)]
    pub start: ResultsView,
    pub start_check: Option<CheckView>,
    /// 0 is the start.
    pub best_turn: Option<u32>,
    pub best: Option<ResultsView>,
    /// Of the latest round.
    #[serde(default)]
    pub last: ResultsView,
    /// The best turn is better than the last, and its files have not been put back.
    #[serde(default)]
    pub best_is_lost: bool,
    /// What the latest snapshot does not hold, or why there is none.
    pub unrecorded: Option<String>,
    pub until: Option<Timestamp>,
    /// In percent.
    pub max_quota: Option<u8>,
    /// The percentage of the plan that its host last reported as used.
    pub quota_percent: Option<u8>,
    #[serde(default, rename = "max_silence_ms", with = "as_optional_millis")]
    pub max_silence: Option<Duration>,
    #[serde(default)]
    pub gates: Vec<String>,
    /// Empty for a caller who may not read them.
    #[serde(default)]
    pub hidden_checks: Vec<String>,
    #[serde(default)]
    pub hidden_check_count: usize,
    /// Null for such a caller too.
    pub last_hidden_check: Option<CheckView>,
    #[serde(default)]
    pub may_change: Vec<String>,
    #[serde(default)]
    pub verify: Verify,
    /// What its pass was verified against, besides an exit code.
    #[serde(default)]
    pub verified: Vec<String>,
    /// Its warnings of what could not be verified, without their names of tests and files.
    #[serde(default)]
    pub unverified: Vec<String>,
    /// Why its latest pass did not stand, while a person can accept that pass.
    pub refuted: Option<String>,
    /// The agent's own sandbox, in a few words, or `none`. Null while that is not known.
    pub agent_sandbox: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_log: Option<Vec<TurnView>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate: Option<bool>,
    /// The open goal that a `set` has cleared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<ReplacedView>,
}

/// A goal whose place a new one took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReplacedView {
    pub id: GoalId,
    pub done_when: String,
}

/// The agent that `.` means.
#[derive(Debug, Serialize, Deserialize)]
pub struct AgentHere {
    pub agent: AgentView,
    /// If not, it works in a folder above the caller's.
    pub is_in_this_folder: bool,
}

/// How good the work was at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResultsView {
    pub tests: Option<TestCounts>,
    pub score: Option<Score>,
}

/// The two snapshots that a `diff` compares.
#[derive(Debug, Serialize, Deserialize)]
pub struct SnapshotPair {
    pub goal: GoalId,
    pub from: SnapshotId,
    pub to: SnapshotId,
}

/// What a `restore` did, or with `dry_run` would do.
#[derive(Debug, Serialize, Deserialize)]
pub struct RestoreView {
    pub goal: GoalId,
    /// Null for an undo.
    pub turn: Option<u32>,
    pub folder: String,
    pub dry_run: bool,
    pub changed: Vec<String>,
    pub created: Vec<String>,
    pub removed: Vec<String>,
    pub left_alone: Vec<LeftAloneView>,
    pub warnings: Vec<String>,
}

/// A file that differs, and that a `restore` did not touch.
#[derive(Debug, Serialize, Deserialize)]
pub struct LeftAloneView {
    pub path: String,
    pub reason: String,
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
    pub tests: Option<TestCounts>,
    pub score: Option<Score>,
    pub lines_added: Option<u64>,
    pub lines_removed: Option<u64>,
    pub refuted: Option<String>,
    #[serde(default)]
    pub hidden_check_failed: bool,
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
    /// Why the latest reload of the config was refused, if it was.
    pub config_error: Option<String>,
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
    pub fn new(goal: Goal, work_clock: Duration, wakeable: bool, access: Access) -> Self {
        let (total, used, limits) = (goal.usage(work_clock), goal.usage_of_budget(work_clock), &goal.spec.limits);
        let measures = &goal.measures;
        let scoring =
            |aim| goal.spec.scoring.as_ref().filter(|scoring| scoring.aim == aim).map(|it| it.command.clone());
        let better = measures.better_than_last(&goal.spec).and_then(|best| best.measure.snapshot.as_ref());
        let shows_hidden = access == Access::Whole;
        let can_be_accepted = !goal.status().is_final();
        Self {
            until: limits.until.map(Time::timestamp),
            max_quota: limits.max_quota,
            quota_percent: goal.rules.quota,
            max_silence: limits.max_silence,
            gates: goal.spec.gates.clone(),
            hidden_checks: if shows_hidden { goal.spec.hidden_checks.clone() } else { Vec::new() },
            hidden_check_count: goal.spec.hidden_checks.len(),
            last_hidden_check: if shows_hidden { goal.last_hidden_check.clone().map(Into::into) } else { None },
            may_change: goal.spec.may_change.clone(),
            verify: goal.spec.verify,
            verified: goal.verified.clone(),
            unverified: goal.unverified.clone(),
            refuted: if can_be_accepted { goal.rules.refuted.as_ref().map(|it| it.reason.clone()) } else { None },
            minimize: scoring(Aim::Minimize),
            maximize: scoring(Aim::Maximize),
            target: goal.spec.target,
            plateau: Some(goal.spec.plateau()).filter(|&turns| turns > 0),
            keep: goal.spec.keep,
            start: (&measures.start).into(),
            start_check: measures.start_check.clone().map(Into::into),
            best_turn: measures.best.as_ref().map(|best| best.turn),
            best: measures.best.as_ref().map(|best| (&best.measure).into()),
            last: (&measures.last.measure).into(),
            best_is_lost: better.is_some_and(|best| measures.files.as_ref() != Some(best)),
            unrecorded: measures.unrecorded.clone(),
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
            junit: goal.spec.junit,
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
            replaced: None,
            agent_sandbox: None,
        }
    }

    /// The score's command, and which way is better.
    pub fn scoring(&self) -> Option<(&str, Aim)> {
        let minimize = self.minimize.as_deref().map(|command| (command, Aim::Minimize));
        minimize.or(self.maximize.as_deref().map(|command| (command, Aim::Maximize)))
    }

    /// Whether a check or a score can meet it. A gate cannot.
    pub fn has_checks(&self) -> bool {
        !self.checks.is_empty() || self.hidden_check_count > 0 || self.scoring().is_some()
    }

    pub fn runs_commands(&self) -> bool {
        self.has_checks() || !self.gates.is_empty()
    }
}

impl TurnView {
    pub fn results(&self) -> ResultsView {
        ResultsView { tests: self.tests, score: self.score }
    }
}

impl From<&Measure> for ResultsView {
    fn from(measure: &Measure) -> Self {
        Self { tests: measure.tests, score: measure.score }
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
            tests: row.measure.tests,
            score: row.measure.score,
            lines_added: row.lines.map(|lines| lines.added),
            lines_removed: row.lines.map(|lines| lines.removed),
            refuted: row.refuted,
            hidden_check_failed: row.hidden_check_failed,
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
