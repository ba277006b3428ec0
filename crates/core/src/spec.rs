//! What a goal asks for: its text, its checks and its limits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Aim, Money, Refusal, Score, Scoring, Time, Tokens,
    units::{HOUR, MINUTE, SECOND},
};

/// The longest text, criteria, check or note.
pub const MAX_TEXT_BYTES: usize = 16 * 1024;
/// The most of any option that can be repeated.
const MAX_LIST_ITEMS: usize = 64;
const MAX_CONFIRM: u32 = 100;
const DEFAULT_PLATEAU_WITH_SCORE: u32 = 8;

/// The terms of a goal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    pub text: String,
    pub checks: Vec<String>,
    /// Commands that must pass too, but do not meet the goal by passing.
    pub gates: Vec<String>,
    /// Checks that the agent is not shown.
    pub hidden_checks: Vec<String>,
    pub judge: bool,
    pub criteria: Option<String>,
    /// What the agent should know when it begins, such as the earlier items of a backlog. No judge sees it.
    pub background: Option<String>,
    pub protect: Vec<String>,
    /// Patterns of the tests and settings that the agent is meant to change.
    pub may_change: Vec<String>,
    pub verify: Verify,
    /// Variables that reach the check although they look secret.
    pub env: Vec<String>,
    pub sandbox: SandboxChoice,
    /// Where its checks run, if not in the agent's own folder. It is absolute.
    pub folder: Option<String>,
    /// A glob of the JUnit files that the checks write.
    pub junit: Option<String>,
    pub scoring: Option<Scoring>,
    /// The score that meets the goal.
    pub target: Option<Score>,
    pub keep: Keep,
    pub limits: Limits,
}

/// The value of `--keep`: when lookout itself puts the best turn's files back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    /// Never.
    #[default]
    Last,
    /// When the goal ends `limited` or `stuck`.
    Best,
    /// After every turn that is no better.
    Improvements,
}

/// The value of `--verify`: what the evidence can do to a pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verify {
    /// It only warns, and nothing extra is run.
    Off,
    #[default]
    Normal,
    /// Every warning refutes.
    Strict,
}

/// The value of `--sandbox`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxChoice {
    #[default]
    Agent,
    Workspace,
    None,
}

/// A goal's budgets, and the numbers that tune its rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    pub check_timeout: Duration,
    pub max_turns: u64,
    pub max_time: Duration,
    pub max_tokens: Option<Tokens>,
    pub max_cost: Option<Money>,
    pub pending_exit: u8,
    pub poll: Duration,
    pub max_wait: Duration,
    pub confirm: u32,
    pub stuck_after: u32,
    /// `None` leaves it to [`Spec::plateau`].
    pub plateau: Option<u32>,
    /// A deadline by the clock.
    pub until: Option<Time>,
    /// In percent of any of the plan's windows.
    pub max_quota: Option<u8>,
    /// A turn that shows no sign of life for so long is interrupted.
    pub max_silence: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            check_timeout: 10 * MINUTE,
            max_turns: 50,
            max_time: 8 * HOUR,
            max_tokens: None,
            max_cost: None,
            pending_exit: 75,
            poll: 30 * SECOND,
            max_wait: 2 * HOUR,
            confirm: 1,
            stuck_after: 3,
            plateau: None,
            until: None,
            max_quota: None,
            max_silence: None,
        }
    }
}

/// The parts of a [`Spec`] that a `set`, an `edit` or the configured defaults name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    pub text: Option<String>,
    pub checks: Option<Vec<String>>,
    pub judge: Option<bool>,
    pub criteria: Option<String>,
    pub background: Option<String>,
    pub protect: Option<Vec<String>>,
    pub env: Option<Vec<String>>,
    pub sandbox: Option<SandboxChoice>,
    #[serde(with = "crate::units::as_optional_millis")]
    pub check_timeout: Option<Duration>,
    pub max_turns: Option<u64>,
    #[serde(with = "crate::units::as_optional_millis")]
    pub max_time: Option<Duration>,
    pub max_tokens: Option<Tokens>,
    pub max_cost: Option<Money>,
    pub pending_exit: Option<u8>,
    #[serde(with = "crate::units::as_optional_millis")]
    pub poll: Option<Duration>,
    #[serde(with = "crate::units::as_optional_millis")]
    pub max_wait: Option<Duration>,
    pub confirm: Option<u32>,
    pub stuck_after: Option<u32>,
    pub folder: Option<String>,
    pub junit: Option<String>,
    pub minimize: Option<String>,
    pub maximize: Option<String>,
    pub target: Option<Score>,
    pub plateau: Option<u32>,
    pub keep: Option<Keep>,
    pub gates: Option<Vec<String>>,
    pub hidden_checks: Option<Vec<String>>,
    pub may_change: Option<Vec<String>>,
    pub verify: Option<Verify>,
    pub until: Option<Time>,
    pub max_quota: Option<u8>,
    #[serde(with = "crate::units::as_optional_millis")]
    pub max_silence: Option<Duration>,
}

impl Options {
    pub fn require_time_left(&self, now: Time) -> Result<(), Refusal> {
        match self.until {
            Some(until) if until <= now => {
                Err(Refusal::Invalid(format!("--until {until} has passed already; give a time that is still to come")))
            }
            _ => Ok(()),
        }
    }
}

impl Spec {
    /// This spec with `options` laid over it.
    #[must_use]
    pub fn with(self, options: &Options) -> Self {
        let (options, limits) = (options.clone(), self.limits);
        let minimize = options.minimize.map(|command| Scoring { command, aim: Aim::Minimize });
        let maximize = options.maximize.map(|command| Scoring { command, aim: Aim::Maximize });
        Self {
            text: options.text.map_or(self.text, |text| tidy(&text)),
            checks: options.checks.unwrap_or(self.checks),
            gates: options.gates.unwrap_or(self.gates),
            hidden_checks: options.hidden_checks.unwrap_or(self.hidden_checks),
            may_change: options.may_change.unwrap_or(self.may_change),
            verify: options.verify.unwrap_or(self.verify),
            judge: options.judge.unwrap_or(self.judge),
            criteria: options.criteria.map(|text| tidy(&text)).or(self.criteria).filter(|text| !text.is_empty()),
            background: options.background.or(self.background),
            protect: options.protect.unwrap_or(self.protect),
            env: options.env.unwrap_or(self.env),
            sandbox: options.sandbox.unwrap_or(self.sandbox),
            folder: options.folder.or(self.folder),
            junit: options.junit.or(self.junit),
            scoring: minimize.or(maximize).or(self.scoring),
            target: options.target.or(self.target),
            keep: options.keep.unwrap_or(self.keep),
            limits: Limits {
                check_timeout: options.check_timeout.unwrap_or(limits.check_timeout),
                max_turns: options.max_turns.unwrap_or(limits.max_turns),
                max_time: options.max_time.unwrap_or(limits.max_time),
                max_tokens: options.max_tokens.or(limits.max_tokens),
                max_cost: options.max_cost.or(limits.max_cost),
                pending_exit: options.pending_exit.unwrap_or(limits.pending_exit),
                poll: options.poll.unwrap_or(limits.poll),
                max_wait: options.max_wait.unwrap_or(limits.max_wait),
                confirm: options.confirm.unwrap_or(limits.confirm),
                stuck_after: options.stuck_after.unwrap_or(limits.stuck_after),
                plateau: options.plateau.or(limits.plateau),
                until: options.until.or(limits.until),
                max_quota: options.max_quota.or(limits.max_quota),
                max_silence: options.max_silence.or(limits.max_silence),
            },
        }
    }

    /// Every shell command that a round may run.
    pub fn commands(&self) -> impl Iterator<Item = &String> {
        self.visible_commands().chain(&self.hidden_checks)
    }

    /// Those of them that the agent may see.
    pub(crate) fn visible_commands(&self) -> impl Iterator<Item = &String> {
        self.checks.iter().chain(&self.gates).chain(self.scoring.iter().map(|scoring| &scoring.command))
    }

    pub(crate) fn runs_commands(&self) -> bool {
        self.commands().next().is_some()
    }

    /// Whether it has a command that meets the goal by passing, as a gate does not.
    pub(crate) fn has_checks(&self) -> bool {
        !self.checks.is_empty() || !self.hidden_checks.is_empty() || self.scoring.is_some()
    }

    pub(crate) fn without_commands(self) -> Self {
        Self { checks: Vec::new(), gates: Vec::new(), hidden_checks: Vec::new(), scoring: None, ..self }
    }

    /// No check, score or judge decides, so the agent's own word does.
    pub fn decided_by_report(&self) -> bool {
        !self.has_checks() && !self.judge
    }

    /// Whether a round with this score can meet the goal.
    pub(crate) fn is_good_enough(&self, score: Option<Score>) -> bool {
        match (self.aim(), score, self.target) {
            (None, ..) => true,
            (Some(aim), Some(score), Some(target)) => !aim.prefers(target, score),
            // With no target, only a judge can say that a score is good enough.
            (Some(_), score, None) => score.is_some() && self.judge,
            (Some(_), None, Some(_)) => false,
        }
    }

    pub(crate) fn aim(&self) -> Option<Aim> {
        self.scoring.as_ref().map(|scoring| scoring.aim)
    }

    /// After this many turns with no new best, the goal is stuck. 0 is never.
    pub fn plateau(&self) -> u32 {
        self.limits.plateau.unwrap_or(if self.scoring.is_some() { DEFAULT_PLATEAU_WITH_SCORE } else { 0 })
    }

    /// Whether the results of rounds under the two can be compared.
    pub(crate) fn measures_the_same(&self, other: &Self) -> bool {
        self.checks == other.checks
            && self.gates == other.gates
            && self.scoring == other.scoring
            && self.junit == other.junit
            && self.folder == other.folder
    }

    /// Whether the two differ in nothing but limits.
    pub(crate) fn same_terms(&self, other: &Self) -> bool {
        *self == Self { limits: self.limits.clone(), ..other.clone() }
    }

    /// The whole goal as a file, for an agent whose continuation cannot hold it.
    pub(crate) fn document(&self) -> String {
        let criteria = self.criteria.iter().map(|criteria| format!("\n# Done means\n{criteria}\n"));
        let checks = self.checks.iter().map(|check| format!("\n# Check\n{check}\n"));
        let gates = self.gates.iter().map(|gate| format!("\n# Must pass too\n{gate}\n"));
        let score = self.scoring.iter().map(|scoring| format!("\n# Score\n{}\n", scoring.command));
        std::iter::once(format!("# Goal\n{}\n", self.text))
            .chain(criteria)
            .chain(checks)
            .chain(gates)
            .chain(score)
            .collect()
    }

    pub fn validate(&self) -> Result<(), Refusal> {
        if self.text.is_empty() {
            return invalid("the goal's text is empty; say what done looks like");
        }
        let texts = [("the goal's text", &self.text)].into_iter();
        let texts = texts.chain(self.criteria.iter().map(|text| ("the text of --done", text)));
        let texts = texts.chain(self.checks.iter().chain(&self.hidden_checks).map(|text| ("a check", text)));
        let texts = texts.chain(self.background.iter().map(|text| ("the background", text)));
        let texts = texts.chain(self.gates.iter().map(|text| ("a gate", text)));
        let texts = texts.chain(self.may_change.iter().map(|text| ("a --may-change pattern", text)));
        let texts = texts.chain(self.scoring.iter().map(|scoring| ("the score's command", &scoring.command)));
        let texts = texts.chain(self.folder.iter().map(|text| ("the value of --folder", text)));
        let texts = texts.chain(self.junit.iter().map(|text| ("the value of --junit", text)));
        for (what, text) in texts.chain(self.protect.iter().map(|text| ("a --protect pattern", text))) {
            if text.len() > MAX_TEXT_BYTES {
                return invalid(&format!("{what} is over 16 KiB; put the details in a file and name that file"));
            }
            if text.trim().is_empty() || text.contains('\0') {
                return invalid(&format!("{what} is blank or holds a NUL byte; correct it or leave it out"));
            }
        }
        let lists = [
            ("--check", &self.checks),
            ("--gate", &self.gates),
            ("--hidden-check", &self.hidden_checks),
            ("--protect", &self.protect),
            ("--may-change", &self.may_change),
            ("--env", &self.env),
        ];
        if let Some((flag, _)) = lists.iter().find(|(_, list)| list.len() > MAX_LIST_ITEMS) {
            return invalid(&format!("{flag} may be given {MAX_LIST_ITEMS} times at most"));
        }
        if self.target.is_some() && self.scoring.is_none() {
            return invalid("--target needs a score; add --minimize CMD or --maximize CMD");
        }
        if self.junit.is_some() && self.checks.is_empty() && self.gates.is_empty() {
            return invalid("--junit reads the files that a check writes; add --check CMD");
        }
        if self.keep != Keep::Last && self.visible_commands().next().is_none() {
            return invalid("--keep needs a way to tell the best turn; add a --check that runs tests, or a score");
        }
        self.limits.validate()
    }
}

impl Limits {
    pub fn validate(&self) -> Result<(), Refusal> {
        let zeros = [
            ("check-timeout", self.check_timeout.is_zero()),
            ("max-turns", self.max_turns == 0),
            ("max-time", self.max_time.is_zero()),
            ("max-tokens", self.max_tokens == Some(Tokens(0))),
            ("max-cost", self.max_cost == Some(Money::ZERO)),
            ("poll", self.poll.is_zero()),
            ("max-wait", self.max_wait.is_zero()),
            ("max-silence", self.max_silence == Some(Duration::ZERO)),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            return invalid(&format!("{name} must be more than 0; every goal has finite limits, so give a large one"));
        }
        if self.max_quota.is_some_and(|percent| !(1..=100).contains(&percent)) {
            return invalid("max-quota must be from 1 to 100 percent");
        }
        if self.pending_exit == 0 {
            return invalid("pending-exit cannot be 0, which means a pass; give a code from 1 to 255");
        }
        if !(1..=MAX_CONFIRM).contains(&self.confirm) {
            return invalid(&format!("confirm must be from 1 to {MAX_CONFIRM}"));
        }
        Ok(())
    }
}

fn invalid(why: &str) -> Result<(), Refusal> {
    Err(Refusal::Invalid(why.into()))
}

/// Text piped in from a file is the same goal however the file was saved.
fn tidy(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().into()
}
