//! What the core asks of a round: which stages to run, in which order, and when one is not worth running.

use crate::{AgentId, GoalId, Round, RoundNumber, RunResult, SnapshotId, Spec, Time, Verify, verify};

/// Everything that is needed to run one round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub goal: GoalId,
    pub round: RoundNumber,
    pub agent: AgentId,
    pub purpose: Purpose,
    /// The goal's terms. They have no commands if those must wait for a first turn.
    pub spec: Spec,
    /// Absent only where there are no commands to run.
    pub folder: Option<String>,
    /// The folder that the agent's sandbox was made for.
    pub agent_folder: Option<String>,
    /// An agent chose `folder`, so the round must prove that the sandbox may write there.
    pub prove_access: bool,
    pub sandbox: CheckSandbox,
    /// The files before the turn, from which changed lines are counted.
    pub base: Option<SnapshotId>,
    pub start: Start,
    /// A command has said "not yet", so it acts on the world outside and must not be repeated on old files.
    pub has_said_not_yet: bool,
    /// The names of the variables that the commands do not get.
    pub withheld: Vec<String>,
    /// The whole goal, to be written to a file because a continuation cannot hold it.
    pub document: Option<String>,
}

/// What is known of the goal's start. A pass is compared with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub at: Time,
    pub snapshot: Option<SnapshotId>,
    /// Of those commands that have run on the start's files.
    pub runs: Vec<RunResult>,
}

/// What a round is run for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To decide what follows a stop.
    Verdict,
    /// To measure the start of a goal whose agent is at work already.
    Start,
}

/// What confines a check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckSandbox {
    None,
    Workspace,
    /// The agent's own sandbox, in its host's words.
    Host(String),
}

/// One piece of work in a round. The judge is not among them: the engine asks it afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Writes [`Plan::document`] to a file.
    Document,
    /// Proves that the sandbox may write in the folder.
    Access,
    /// Records the files.
    Snapshot,
    /// Finds what the agent has changed.
    Files,
    /// Compares tests and settings with the hashes that version 0.1 kept in place of a snapshot.
    Tampering,
    /// Compares the protected files with their hashes.
    Protected,
    Checks,
    Gates,
    Score,
    /// Gathers the evidence that a pass is weighed against.
    Verification,
    HiddenChecks,
    /// Writes out what has changed since the start, for the judge.
    Diff,
    /// Makes sure that the files are still those of [`Plan::base`].
    Unchanged,
}

impl Plan {
    /// The stages in order. [`Plan::needs`] says which of them are skipped.
    pub fn stages(&self) -> Vec<Stage> {
        let spec = &self.spec;
        let is_verdict = self.purpose == Purpose::Verdict;
        let looks_at_files = is_verdict && self.folder.is_some();
        let weighs_a_pass = is_verdict && spec.runs_commands();
        let has_hidden_checks = is_verdict && !spec.hidden_checks.is_empty();
        let stages = [
            (Stage::Document, self.document.is_some()),
            (Stage::Access, self.prove_access),
            // These come before the checks, because a changed script could put itself back.
            (Stage::Snapshot, looks_at_files),
            (Stage::Files, looks_at_files),
            (Stage::Tampering, looks_at_files && self.start.snapshot.is_none()),
            (Stage::Protected, looks_at_files),
            (Stage::Checks, !spec.checks.is_empty()),
            (Stage::Gates, !spec.gates.is_empty()),
            (Stage::Score, spec.scoring.is_some()),
            // A check may itself change a protected file.
            (Stage::Protected, weighs_a_pass),
            (Stage::Verification, weighs_a_pass),
            (Stage::HiddenChecks, has_hidden_checks),
            (Stage::Protected, has_hidden_checks),
            (Stage::Diff, looks_at_files && spec.judge),
            (Stage::Unchanged, !is_verdict),
        ];
        stages.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(stage, _)| stage).collect()
    }

    /// Whether a stage is worth running, after the stages of `round`.
    pub fn needs(&self, stage: Stage, round: &Round) -> bool {
        match stage {
            Stage::Gates | Stage::Score | Stage::Verification => round.passed(),
            Stage::HiddenChecks | Stage::Diff => {
                round.passed()
                    && self.spec.is_good_enough(round.score())
                    && verify::weigh(&self.spec, round, Vec::new()).refutation.is_none()
            }
            _ => true,
        }
    }

    /// How many times in a row the checks and the gates must pass.
    pub fn repeats(&self) -> u32 {
        if self.purpose == Purpose::Start { 1 } else { self.spec.limits.confirm }
    }

    pub fn may_repeat_commands(&self) -> bool {
        self.spec.verify != Verify::Off && !self.has_said_not_yet
    }

    /// Whether the shell's own exit code is the verdict, whatever a pipe hides or a test runner reports.
    pub fn trusts_exit_codes(&self) -> bool {
        self.spec.verify == Verify::Off
    }
}
