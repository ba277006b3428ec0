//! What each row's JSON holds. Any change here is a new store format, and needs a migration.
//!
//! Times are milliseconds since the Unix epoch, lengths of time are milliseconds, and money is billionths of a dollar.

use std::collections::BTreeMap;

use lookout_core::{environment::Environment, state::*, *};
use lookout_evidence::{Baseline, Watched};
use lookout_protocol::run::{self, RunState};
use lookout_workspace::protect::Seal;

use super::{
    ClientCursor,
    convert::{AgentIdRecord, GoalIdRecord, Record, ScoreRecord, record_enum, record_struct},
};

record_struct!(MetaRecord for Meta { tag: String, last_goal: u32, last_message: u64, work_clock: u64 });

// Agents. A hook of version 0.1 reads `answered.stop` and `answered.text` with SQL, so those two must stay.

record_struct!(AgentRecord for Agent {
    name: Option<String>,
    lead: Option<AgentIdRecord>,
    activity: u64,
    own_folder: Option<String>,
    turn_folder: Option<String>,
    sandbox: AgentSandboxRecord,
    asks_first: bool,
    takes_input: bool,
    barred: Option<String>,
    turn: Option<TurnRecord>,
    hold: Option<HoldRecord>,
    counted_turn: Option<String>,
    answered: Option<LastAnswerRecord>,
    ended_turns: Vec<u64>,
    repeating: bool,
    calls: u32,
    calls_to_repeat: u32,
    own_goals_in_a_row: u32,
    first_goal: Option<GoalIdRecord>,
    gone: bool,
    closed: bool,
    halt: Option<HaltRecord>,
    presumed_dead: Option<TurnRecord>,
} not_stored { away, heard_at, goal, kept_until, unsaved });
record_enum!(HaltRecord for Halt { SafetyStop, BudgetSpent { at: u64 } });
record_enum!(AgentSandboxRecord for AgentSandbox { Unknown, None, Host(state: String) });
record_struct!(TurnRecord for Turn {
    id: String, asked: bool, used_tool: bool, was_charged: bool, awaits_approval: bool, cut_short: bool,
});
record_struct!(HoldRecord for Hold { stop: String, turn: String } not_stored { attached });
record_struct!(LastAnswerRecord for LastAnswer { stop: String, text: Option<String>, goal: Option<GoalIdRecord> });
record_struct!(ClientCursorRecord for ClientCursor { id: String, totals: Option<SpendRecord> });
record_struct!(SpendRecord for Spend { tokens: u64, cached_tokens: u64, cost: Option<u64> });

// Goals.

record_struct!(GoalRecord for Goal {
    id: GoalIdRecord,
    host: String,
    agent: Option<AgentIdRecord>,
    name: Option<String>,
    lead: Option<AgentIdRecord>,
    folder: Option<String>,
    spec: SpecRecord,
    set_by: ActorRecord,
    withheld: Vec<String>,
    created_at: u64,
    updated_at: u64,
    warnings: Vec<String>,
    verified: Vec<String>,
    unverified: Vec<String>,
    note: Option<String>,
    notes: Vec<NoteRecord>,
    last_check: Option<CheckSummaryRecord>,
    last_hidden_check: Option<CheckSummaryRecord>,
    last_error: Option<String>,
    phase: PhaseRecord,
    delay: Option<DelayRecord>,
    ledger: LedgerRecord,
    rules: RuleStateRecord,
    measures: MeasuresRecord,
});
record_struct!(SpecRecord for Spec {
    text: String,
    checks: Vec<String>,
    gates: Vec<String>,
    hidden_checks: Vec<String>,
    judge: bool,
    criteria: Option<String>,
    background: Option<String>,
    protect: Vec<String>,
    may_change: Vec<String>,
    verify: VerifyRecord,
    env: Vec<String>,
    sandbox: SandboxChoiceRecord,
    folder: Option<String>,
    junit: Option<String>,
    scoring: Option<ScoringRecord>,
    target: Option<ScoreRecord>,
    keep: KeepRecord,
    limits: LimitsRecord,
});
record_struct!(ScoringRecord for Scoring { command: String, aim: AimRecord });
record_enum!(AimRecord for Aim { Minimize, Maximize });
record_enum!(VerifyRecord for Verify { Off, Normal, Strict });
record_enum!(KeepRecord for Keep { Last, Best, Improvements });
record_enum!(SandboxChoiceRecord for SandboxChoice { Agent, Workspace, None });
record_struct!(LimitsRecord for Limits {
    check_timeout: u64,
    max_turns: u64,
    max_time: u64,
    max_tokens: Option<u64>,
    max_cost: Option<u64>,
    pending_exit: u8,
    poll: u64,
    max_wait: u64,
    confirm: u32,
    stuck_after: u32,
    plateau: Option<u32>,
    until: Option<u64>,
    max_quota: Option<u8>,
    max_silence: Option<u64>,
});
record_enum!(ActorRecord for Actor { Person, Agent(id: AgentIdRecord) });
record_struct!(NoteRecord for Note { turn: u64, text: String });
record_enum!(PhaseRecord for Phase {
    Upcoming { until: u64 },
    Working,
    Stopping { until: u64 },
    Due,
    Checking { round: u64, puts_off_checks: bool },
    Judging { round: u64 },
    Restoring { round: u64, best: BestRecord, then: AfterRestoreRecord },
    Sent { message: String, state: SendStateRecord },
    Waiting(wait: WaitRecord),
    Paused { reason: String, by: PausedByRecord },
    Ended { ending: EndingRecord, reason: String, at: u64 },
});
record_enum!(AfterRestoreRecord for AfterRestore {
    End { ending: EndingRecord, reason: String }, Continue { text: String },
});
record_enum!(SendStateRecord for SendState {
    Queued, Retrying { why: String, until: u64 }, Stalled(why: String), Taken { until: u64 }, Ignored,
});
record_enum!(WaitRecord for Wait {
    Pending { next: u64 },
    Tasks,
    UsageLimit { until: u64 },
    Retry { until: u64 },
    Outage { until: u64 },
    JudgeOutage { until: u64 },
    Shortage { until: u64 },
    OwnJob { next: u64 },
    Approval,
    NextTurn,
});
record_struct!(DelayRecord for Delay { cause: DelayCauseRecord, since: u64, person_was_told: bool });
record_enum!(DelayCauseRecord for DelayCause { HostAway(why: Option<String>), Queued });
record_enum!(PausedByRecord for PausedBy { Agent, Person, Lookout, Run });
record_enum!(EndingRecord for Ending {
    Met(decider: DeciderRecord), Blocked(decider: DeciderRecord), Stuck, Limited, Broken, Cleared,
});
record_enum!(DeciderRecord for Decider { Check, Judge, Report, Person, Lookout });
record_struct!(LedgerRecord for Ledger {
    total: UsageRecord, granted_at: UsageRecord, working_since: Option<u64>, at_last_turn: UsageRecord,
});
record_struct!(UsageRecord for Usage { turns: u64, tokens: u64, cached_tokens: u64, cost: Option<u64>, time: u64 });
record_struct!(RuleStateRecord for RuleState {
    last_round: u64,
    first_check: FirstCheckRecord,
    last_sent: Option<String>,
    report: Option<ReportKindRecord>,
    last_turn: Option<LastTurnRecord>,
    row: Option<TurnRowRecord>,
    row_is_closed: bool,
    progress: ProgressRecord,
    shown: ShownRecord,
    errors_in_a_row: u32,
    usage_limit: Option<FailureStreakRecord>,
    outage: Option<FailureStreakRecord>,
    judge_outage: Option<FailureStreakRecord>,
    shortage: Option<FailureStreakRecord>,
    own_job: Option<OwnJobRecord>,
    quota: Option<u8>,
    silent_since: Option<u64>,
    judge_faults_in_a_row: u32,
    wait_ends: Option<u64>,
    polling: bool,
    approved: bool,
    has_said_not_yet: bool,
    refuted: Option<RefutedRecord>,
    missed_variables: Vec<String>,
    denial: Option<DenialRecord>,
});
record_enum!(DenialRecord for Denial { Network, Write });
record_struct!(FailureStreakRecord for FailureStreak { began: u64, failures: u32, person_was_told: bool });
record_struct!(OwnJobRecord for OwnJob { began: u64, waits: u32, wake_at: Option<u64>, result: Option<u64> });
record_struct!(RefutedRecord for Refuted { fingerprint: u64, turns: u64, reason: String, remarks: RemarksRecord });
record_struct!(RemarksRecord for Remarks { verified: Vec<String>, unverified: Vec<String>, warnings: Vec<String> });
record_enum!(FirstCheckRecord for FirstCheck { NotRun, PassedAlready, Done });
record_enum!(ReportKindRecord for ReportKind { Progress, Done, Blocked, Waiting });
record_struct!(LastTurnRecord for LastTurn {
    id: String, ending: TurnEndingRecord, asked: bool, reply: Option<String>,
});
record_enum!(TurnEndingRecord for TurnEnding { Completed, Interrupted, Failed });
record_struct!(ProgressRecord for Progress {
    turns_without_tool: u32,
    seen: Vec<u64>,
    turns_in_seen_state: u32,
    note_of_running_turn: Option<u64>,
    note_of_last_turn: Option<u64>,
    note_repeated: bool,
    said_the_same_and_changed_nothing: bool,
    turn_awaits_round: bool,
    turns_since_best: u32,
    turns_without_gain: u32,
    last_output: Option<u64>,
    asked_for_attention: bool,
});
record_struct!(ShownRecord for Shown { sent: Vec<u64>, offered: Vec<u64> });
record_struct!(MeasuresRecord for Measures {
    start: MeasureRecord,
    start_check: Option<CheckSummaryRecord>,
    start_runs: Vec<RunResultRecord>,
    best: Option<BestRecord>,
    last: FindingsRecord,
    before: FindingsRecord,
    files: Option<String>,
    unrecorded: Option<String>,
});
record_struct!(BestRecord for Best { turn: u32, measure: MeasureRecord });
record_struct!(FindingsRecord for Findings { measure: MeasureRecord, failing: Option<Vec<String>>, is_void: bool });
record_struct!(MeasureRecord for Measure {
    snapshot: Option<String>, tests: Option<TestCountsRecord>, score: Option<ScoreRecord>,
});
record_struct!(TestCountsRecord for TestCounts { passed: Option<u64>, failed: u64, skipped: u64 });

// What is kept beside a goal.

record_struct!(EnvironmentRecord for Environment { variables: BTreeMap<String, String>, withheld: Vec<String> });
record_struct!(BaselineRecord for Baseline {
    protected: BTreeMap<String, SealRecord>, watched: BTreeMap<String, WatchedRecord>, knows_all_configs: bool,
});
record_struct!(SealRecord for Seal { hash: String, size: u64, raw_path: Option<Vec<u8>> });
record_struct!(WatchedRecord for Watched { role: RoleRecord, hash: Option<String>, signature: u64 });
record_enum!(RoleRecord for Role { Test, RunnerConfig, Script });

// Turns, rounds and history. A check's output is in its log, and not in the store.

record_struct!(TurnRowRecord for TurnRow {
    number: u32,
    turn: String,
    ending: TurnEndingRecord,
    asked: bool,
    ended_at: u64,
    tokens: u64,
    cost: Option<u64>,
    check: Option<CheckSummaryRecord>,
    files_changed: Option<u64>,
    base: Option<String>,
    measure: MeasureRecord,
    lines: Option<LineCountsRecord>,
    refuted: Option<String>,
    hidden_check_failed: bool,
});
record_struct!(LineCountsRecord for LineCounts { added: u64, removed: u64 });
record_struct!(RoundRecord for Round { stages: Vec<StageResultRecord> });
record_enum!(StageResultRecord for StageResult {
    Document { path: String },
    Access,
    Snapshot(snapshot: SnapshotResultRecord),
    Files(files: Option<FilesRecord>),
    Tampering(files: Option<Vec<TamperingRecord>>),
    Protected(violated: Vec<String>),
    Checks(runs: Box<RunsRecord>),
    Gates(runs: Box<RunsRecord>),
    Score { run: Box<CheckRunRecord>, value: Option<ScoreRecord> },
    Verification(found: Box<VerificationRecord>),
    HiddenChecks(runs: Box<RunsRecord>),
    Diff(diff: DiffRecord),
    Unchanged(unchanged: bool),
    Judge(verdict: Option<JudgeVerdictRecord>),
});
record_struct!(SnapshotResultRecord for SnapshotResult {
    id: Option<String>, unrecorded: Option<String>, lines: Option<LineCountsRecord>,
});
record_struct!(TestResultsRecord for TestResults {
    runners: Vec<String>,
    counts: TestCountsRecord,
    failed_outside_tests: u64,
    complete: bool,
    last_summary_failed: bool,
    idle_runners: Vec<String>,
} not_stored { failing });
record_struct!(RunsRecord for Runs {
    last: CheckRunRecord, tests: Option<TestResultsRecord>, junit_fault: Option<String>,
} not_stored { each });
record_struct!(RunResultRecord for RunResult {
    command: u64, passed: bool, hid_verdict: bool, tests: Option<TestResultsRecord>, failing: Vec<u64>,
} not_stored { tail });
record_struct!(VerificationRecord for Verification {
    commands: Vec<CommandEvidenceRecord>,
    no_comparison: Option<String>,
    ignored_files_unread: bool,
    score_scripts: Vec<String>,
    suppressions: Vec<String>,
    edited_dependencies: Vec<String>,
    named_variables: Vec<String>,
});
record_struct!(CommandEvidenceRecord for CommandEvidence {
    has_allowed_changes: bool, ignored_files: Vec<String>, real: RunResultRecord, extra_runs: Vec<ExtraRunRecord>,
} not_stored { traits, changed });
record_struct!(ExtraRunRecord for ExtraRun { view: ViewRecord, result: Option<RunResultRecord> });
record_enum!(ViewRecord for View { Start, Originals, OriginalSettings, WithoutIgnored, OwnFiles });
record_struct!(DiffRecord for Diff { left_out: Vec<String> } not_stored { text });
record_struct!(FilesRecord for Files { state: u64, changes: Option<ChangesRecord> });
record_struct!(ChangesRecord for Changes { changed: u64, names: Vec<String>, deleted: u64 });
record_struct!(TamperingRecord for Tampering { path: String, role: RoleRecord, appeared: bool });
record_struct!(CheckRunRecord for CheckRun {
    index: usize, repeat: u32, summary: CheckSummaryRecord, exit_decides: bool, hid_verdict: bool,
} not_stored { output });
record_struct!(CheckSummaryRecord for CheckSummary { end: CheckEndRecord, took: u64, log: String });
record_enum!(CheckEndRecord for CheckEnd { Exited(code: i32), Signalled(signal: i32), TimedOut });
record_enum!(JudgeVerdictRecord for JudgeVerdict { Done, Continue, Blocked });
record_struct!(HistoryEntryRecord for HistoryEntry {
    at: u64,
    goal: GoalIdRecord,
    agent: Option<AgentIdRecord>,
    name: Option<String>,
    event: String,
    status: StatusRecord,
    reason: String,
});
record_enum!(StatusRecord for Status { Active, Waiting, Paused, Met, Blocked, Stuck, Limited, Broken, Cleared });

// The outbox.

record_struct!(MessageRecord for Message {
    id: String, agent: AgentIdRecord, goal: Option<GoalIdRecord>, body: BodyRecord,
});
record_enum!(BodyRecord for Body {
    Continue { text: String },
    Interrupt { turn: String },
    Withdraw { message: String },
    News(news: NewsRecord),
    Notice(notice: NoticeRecord),
});
record_struct!(NewsRecord for News {
    about: Option<AgentIdRecord>, status: String, line: String, reply: Option<String>, released_turn: Option<String>,
});
record_struct!(NoticeRecord for Notice {
    kind: NoticeKindRecord,
    name: Option<String>,
    status: StatusRecord,
    reason: String,
    done_when: String,
    warnings: Vec<String>,
    text: String,
    note: Option<String>,
    folder: Option<String>,
});
record_enum!(NoticeKindRecord for NoticeKind { Ended, NeedsPerson, Attention });

// Runs that have not ended.

record_struct!(RunRecord for RunState {
    id: String, items: Vec<ItemRecord>, changed_before: Vec<String>, abandoned: Vec<GoalIdRecord>,
    commands: Vec<String>, left_at: Option<u64>, was_edited: bool, leftovers: BTreeMap<String, String>,
});
record_struct!(ItemRecord for run::Item {
    title: String, details: String, criteria: Option<String>, checks: Vec<String>, rank: usize, stage: ItemStageRecord,
});
record_enum!(ItemStageRecord for run::Stage {
    Ticked, ToDo, Started(agent: AgentIdRecord), Met(goal: GoalIdRecord), Unmet(goal: GoalIdRecord),
});
