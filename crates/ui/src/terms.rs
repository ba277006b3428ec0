//! The options of `set`, `edit` and `/goal`.

use std::time::Duration;

use clap::Args;
use lookout_core::{Keep, Money, Options, SandboxChoice, Score, Time, Tokens, Verify, environment::Environment};
use lookout_protocol::{Error, Result, client};

use crate::amounts;

#[derive(Debug, Args)]
pub struct Terms {
    /// A shell command that exits 0 once the goal is met (repeatable)
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    /// A command that must exit 0 too, but does not meet the goal by passing (repeatable)
    #[arg(long, value_name = "CMD")]
    gate: Vec<String>,
    /// A check that the agent is not shown; it runs once all else has passed (repeatable)
    #[arg(long, value_name = "CMD")]
    hidden_check: Vec<String>,
    /// Ask the configured judge, after any checks pass
    #[arg(long)]
    judge: bool,
    /// What done means, for the agent and the judge
    #[arg(long, value_name = "CRITERIA")]
    done: Option<String>,
    /// Files that must stay as they are, as a gitignore pattern (repeatable)
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// Tests or settings that the agent is meant to change, as a gitignore pattern (repeatable)
    #[arg(long, value_name = "GLOB")]
    may_change: Vec<String>,
    /// What the evidence can do to a pass: only warn, refute a shortcut, or refute on any warning [default: normal]
    #[arg(long, value_name = "off|normal|strict", value_parser = amounts::verify)]
    verify: Option<Verify>,
    /// Where the checks run and the files are recorded, such as a worktree [default: the agent's folder]
    #[arg(long, value_name = "DIR")]
    folder: Option<String>,
    /// JUnit XML files that the check writes, for a test runner that lookout does not know
    #[arg(long, value_name = "GLOB")]
    junit: Option<String>,
    /// A shell command that prints a number to bring down
    #[arg(long, value_name = "CMD", conflicts_with = "maximize")]
    minimize: Option<String>,
    /// A shell command that prints a number to bring up
    #[arg(long, value_name = "CMD")]
    maximize: Option<String>,
    /// The score that meets the goal
    #[arg(long, value_name = "X", allow_hyphen_values = true, value_parser = amounts::score)]
    target: Option<Score>,
    /// Turns with no new best before the goal is stuck; 0 is never [default: 8 with a score, else 0]
    #[arg(long, value_name = "N")]
    plateau: Option<u32>,
    /// Put the best turn's files back: never, if the goal falls short, or after each turn that is no better [default: last]
    #[arg(long, value_name = "last|best|improvements", value_parser = amounts::keep)]
    keep: Option<Keep>,
    /// Pass this variable to the check although it looks secret (repeatable)
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// What confines the check [default: agent]
    #[arg(long, value_name = "agent|workspace|none", value_parser = amounts::sandbox)]
    sandbox: Option<SandboxChoice>,
    /// How long one check may run [default: 10m]
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    check_timeout: Option<Duration>,
    /// The budget of turns [default: 50]
    #[arg(long, value_name = "N", aliases = ["max-iterations", "turns"])]
    max_turns: Option<u64>,
    /// The budget of working time [default: 8h]
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    max_time: Option<Duration>,
    /// The budget of new input and output tokens, such as 200k
    #[arg(long, value_name = "N", value_parser = amounts::tokens)]
    max_tokens: Option<Tokens>,
    /// The budget in dollars, where the host reports cost
    #[arg(long, value_name = "USD", alias = "budget", value_parser = amounts::cost)]
    max_cost: Option<Money>,
    /// A deadline by the clock: 07:00, a time in RFC 3339, or a duration from now
    #[arg(long, value_name = "TIME", value_parser = amounts::deadline)]
    until: Option<Time>,
    /// Stop once this much of the plan's quota is used, where the host reports that
    #[arg(long, value_name = "PERCENT", value_parser = amounts::percent)]
    max_quota: Option<u8>,
    /// Interrupt a turn that has shown no sign of work for this long, and carry on
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    max_silence: Option<Duration>,
    /// The exit code with which a check says "not yet" [default: 75]
    #[arg(long, value_name = "N")]
    pending_exit: Option<u8>,
    /// How often a check that said "not yet" runs again [default: 30s]
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    poll: Option<Duration>,
    /// The longest wait for such a check, the agent's tasks or own job, or the end of an outage [default: 2h]
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    max_wait: Option<Duration>,
    /// How many times in a row the checks must pass [default: 1]
    #[arg(long, value_name = "N")]
    confirm: Option<u32>,
    /// Turns without progress before the goal is stuck; 0 is never [default: 3]
    #[arg(long, value_name = "N")]
    stuck_after: Option<u32>,
}

impl Terms {
    pub fn into_options(self, text: Option<String>) -> Options {
        let given = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
        Options {
            text,
            checks: given(self.check),
            judge: self.judge.then_some(true),
            criteria: self.done,
            background: None,
            protect: given(self.protect),
            env: given(self.env),
            sandbox: self.sandbox,
            check_timeout: self.check_timeout,
            max_turns: self.max_turns,
            max_time: self.max_time,
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
            pending_exit: self.pending_exit,
            poll: self.poll,
            max_wait: self.max_wait,
            confirm: self.confirm,
            stuck_after: self.stuck_after,
            folder: self.folder,
            junit: self.junit,
            minimize: self.minimize,
            maximize: self.maximize,
            target: self.target,
            plateau: self.plateau,
            keep: self.keep,
            gates: given(self.gate),
            hidden_checks: given(self.hidden_check),
            may_change: given(self.may_change),
            verify: self.verify,
            until: self.until,
            max_quota: self.max_quota,
            max_silence: self.max_silence,
        }
    }
}

/// This process's environment for the goal's checks. Refuses an `--env` that names no variable.
pub fn environment(options: &Options) -> Result<Environment> {
    let allowed = options.env.as_deref().unwrap_or_default();
    let environment = client::environment(allowed);
    match allowed.iter().find(|name| !environment.variables.contains_key(*name)) {
        Some(name) => {
            let name = name.split('=').next().unwrap_or_default();
            Err(Error::Usage(format!(
                "--env takes the name of an exported variable; export {name}, and give `--env {name}`"
            )))
        }
        None => Ok(environment),
    }
}
