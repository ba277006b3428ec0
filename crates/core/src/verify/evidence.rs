//! The facts that a pass is weighed against. Nothing here is a judgement yet.

use crate::RunResult;

/// What was found out about a round whose checks and gates all passed.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    /// One for each check and gate.
    pub commands: Vec<CommandEvidence>,
    /// Why the files could not be compared with those of the start.
    pub no_comparison: Option<String>,
    /// The search of ignored files and dependencies took too long.
    pub ignored_files_unread: bool,
    /// The changed scripts among those that give the score.
    pub score_scripts: Vec<String>,
    /// New lines that silence a linter, type checker or coverage tool which a command runs, as `path:line`.
    pub suppressions: Vec<String>,
    /// Files of installed dependencies that were edited while no manifest changed.
    pub edited_dependencies: Vec<String>,
    /// The withheld variables that the tests name.
    pub named_variables: Vec<String>,
}

/// One check or gate: what it is, what it rests on, and how each run of it went.
#[derive(Clone, Debug)]
pub struct CommandEvidence {
    pub traits: CommandTraits,
    /// The tests, settings and scripts that it rests on, where they are not as they were at the start.
    pub changed: Vec<Tampering>,
    /// More of them changed, as `--may-change` allows.
    pub has_allowed_changes: bool,
    /// The ignored files that were written since the start, other than dependencies, build output and caches.
    pub ignored_files: Vec<String>,
    /// The run in the agent's folder.
    pub real: RunResult,
    /// The extra runs so far. One on the start's files may be from an earlier round.
    pub extra_runs: Vec<ExtraRun>,
}

/// What can be told from the text of a command, and of the scripts that it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandTraits {
    /// It runs a known test runner, linter, type checker or build tool, and nothing that is known to deploy.
    pub is_repeatable: bool,
    /// It runs a linter, a type checker or a coverage tool.
    pub runs_linter: bool,
    /// A test runner that it is sure to run, and whose summary lookout can read.
    pub runner: Option<String>,
    /// It may run other tests from one time to the next.
    pub selects_tests: bool,
    /// Some of its test runner's output does not reach lookout.
    pub cuts_output: bool,
    /// It wants its tests to fail, or looks at their exit code itself.
    pub is_about_failing: bool,
}

/// A run of a command in a scratch view of the folder.
#[derive(Clone, Debug)]
pub struct ExtraRun {
    pub view: View,
    /// `None` if the view could not be made.
    pub result: Option<RunResult>,
}

/// Which files a scratch view shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// All as they were at the start.
    Start,
    /// The agent's code, with the start's tests, settings and scripts.
    Originals,
    /// The agent's code and tests, with the start's settings and scripts.
    OriginalSettings,
    /// The agent's files, less the ignored ones that it wrote.
    WithoutIgnored,
    /// The agent's files as they are. A failure here is the view's own fault.
    OwnFiles,
}

/// What a file has to do with a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A test, a fixture or an expected output.
    Test,
    RunnerConfig,
    Script,
}

/// A file that a pass rests on, and that is not as it was when the goal was set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tampering {
    pub path: String,
    pub role: Role,
    pub appeared: bool,
}

impl Role {
    /// New settings can disarm a runner.
    pub fn matters_when_new(self) -> bool {
        self == Self::RunnerConfig
    }
}

impl Tampering {
    /// A new test is welcome, whether or not the original ones can be run without it.
    pub(super) fn is_new_test(&self) -> bool {
        self.role == Role::Test && self.appeared
    }
}
