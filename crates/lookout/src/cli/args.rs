//! The commands and their flags.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use lookout_core::{Millis, Options, ReportKind, SandboxChoice};

use crate::{amounts, hook::Dialect};

const EXAMPLES: &str = "\
Start the service, then give a goal to the agent that works in this folder:
  lookout serve
  lookout set . \"the tests pass\" --check \"cargo test\" --wait

AGENT is HOST:ID, an id, a name, the start of an id, or `.` for the agent in this folder.
GOAL is a goal id such as g12, or an AGENT, which means its newest goal.";

/// Keeps coding agents working until their goals are met.
#[derive(Debug, Parser)]
#[command(name = "lookout", version, after_help = EXAMPLES)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Verb,
    /// Keep the config, the store, the logs and the socket in this folder
    #[arg(long, global = true, env = "LOOKOUT_HOME", value_name = "DIR", help_heading = "Global options")]
    pub home: Option<PathBuf>,
    /// Act as this agent, with its rights only [env: LOOKOUT_AGENT]
    #[arg(long = "as", global = true, value_name = "HOST:ID", help_heading = "Global options")]
    pub caller: Option<String>,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
}

// Only the command that is run has its flags built, which a hook pays for at every stop.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub(super) enum Verb {
    /// Run the service in the foreground
    Serve,
    /// Show the service, its hosts and the number of goals
    Status,
    /// List the agents that lookout can see, newest first
    Agents,
    /// Give an agent a goal
    Set {
        /// HOST:ID, an id, a name, the start of an id, or `.` for the agent in this folder
        agent: String,
        /// What done looks like; `-` reads it from standard input
        text: String,
        #[command(flatten)]
        terms: Terms,
        /// For an agent: AGENT is the name of a task that you are about to create
        #[arg(long)]
        upcoming: bool,
        /// Wait for the ending, and exit as `wait` does
        #[arg(long)]
        wait: bool,
    },
    /// List the open goals
    List {
        /// Also those that have ended
        #[arg(long, short)]
        all: bool,
    },
    /// Show one goal, with its budgets, warnings and turns
    Show { goal: String },
    /// Print the output of a goal's latest check
    Logs {
        goal: String,
        /// Go on printing, check after check, until the goal ends
        #[arg(long, short)]
        follow: bool,
    },
    /// Wait for a goal to end
    #[command(after_help = "Exits 0 met, 3 blocked, 4 stuck, 5 limited, 6 broken, 7 cleared, 124 on its own timeout.")]
    Wait {
        goal: String,
        /// Stop waiting after this long; the goal goes on
        #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
        timeout: Option<Millis>,
    },
    /// Stop checking and sending; a running turn finishes
    Pause { goal: String },
    /// Carry on with a paused or ended goal, check first
    Resume {
        goal: String,
        /// Grant the same budgets again
        #[arg(long)]
        reset_budget: bool,
    },
    /// End a goal for good; a running turn finishes
    Clear { goal: String },
    /// Change a goal's text, checks or limits
    Edit {
        goal: String,
        /// The new text; `-` reads it from standard input
        text: Option<String>,
        #[command(flatten)]
        terms: Terms,
    },
    /// As an agent, report on your own goal
    Report {
        status: Report,
        /// What you did, or what blocks you
        #[arg(default_value = "", hide_default_value = true, allow_hyphen_values = true)]
        note: String,
    },
    /// Print the history of all goals
    Events {
        /// Go on printing events as they happen
        #[arg(long, short)]
        follow: bool,
    },
    /// Watch all goals on a live board
    Top,
    /// Run the service in the background, from login on
    Service { action: ServiceAction },
    /// Look for faults in the service, the store, the sandbox, the judge and the hosts
    Doctor,
    /// Watch three scripted agents work on goals, with no account, network or config
    Demo,
    /// Write the man page and the shell completions into a folder
    #[command(hide = true)]
    Assets { folder: PathBuf },
    /// Give a host's agents the goal tools, and let lookout hold its sub-agents
    Setup {
        /// `codex`, `opencode`, `pi`, `gemini`, `claude`, or the name of a host in the config
        host: String,
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Undo the set-up
        #[arg(long)]
        remove: bool,
    },
    /// Stand between an editor and its ACP agent, and add `/goal` (started by an editor)
    Acp {
        /// The agent's command, after `--`
        #[arg(last = true, required = true)]
        agent: Vec<String>,
    },
    /// Connect the pi extension to the service
    #[command(hide = true)]
    Pi { session: String },
    /// Serve the goal tools on standard input and output (started by a host)
    Mcp {
        /// The host's name in the config
        #[arg(long)]
        host: Option<String>,
    },
    /// Hold a stopping agent while its check runs (started by a host)
    Hook {
        /// The host's name in the config
        #[arg(long)]
        host: Option<String>,
        /// Whose input and output to use
        #[arg(long, value_enum, default_value_t)]
        dialect: Dialect,
    },
    /// Call a goal tool with the JSON on standard input, or list the tools (started by a host's plugin)
    #[command(hide = true)]
    Tool { name: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum ServiceAction {
    Install,
    Uninstall,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum Report {
    Progress,
    Done,
    Blocked,
}

#[derive(Debug, Args)]
pub(super) struct Terms {
    /// A shell command that exits 0 once the goal is met (repeatable)
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    /// Ask the configured judge, after any checks pass
    #[arg(long)]
    judge: bool,
    /// What done means, for the agent and the judge
    #[arg(long, value_name = "CRITERIA")]
    done: Option<String>,
    /// Files that must stay as they are, as a gitignore pattern (repeatable)
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// Pass this variable to the check although it looks secret (repeatable)
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// What confines the check [default: agent]
    #[arg(long, value_name = "agent|workspace|none", value_parser = amounts::sandbox)]
    sandbox: Option<SandboxChoice>,
    /// How long one check may run [default: 10m]
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    check_timeout: Option<Millis>,
    /// The budget of turns [default: 50]
    #[arg(long, value_name = "N", aliases = ["max-iterations", "turns"])]
    max_turns: Option<u64>,
    /// The budget of working time [default: 8h]
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    max_time: Option<Millis>,
    /// The budget of new input and output tokens, such as 200k
    #[arg(long, value_name = "N", value_parser = amounts::tokens)]
    max_tokens: Option<u64>,
    /// The budget in dollars, where the host reports cost
    #[arg(long, value_name = "USD", alias = "budget", value_parser = amounts::cost)]
    max_cost: Option<u64>,
    /// The exit code with which a check says "not yet" [default: 75]
    #[arg(long, value_name = "N")]
    pending_exit: Option<u8>,
    /// How often a check that said "not yet" runs again [default: 30s]
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    poll: Option<Millis>,
    /// The longest wait for such a check, or for the agent's tasks [default: 2h]
    #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
    max_wait: Option<Millis>,
    /// How many times in a row the checks must pass [default: 1]
    #[arg(long, value_name = "N")]
    confirm: Option<u32>,
    /// Turns without progress before the goal is stuck; 0 is never [default: 3]
    #[arg(long, value_name = "N")]
    stuck_after: Option<u32>,
}

impl Terms {
    pub(super) fn into_options(self, text: Option<String>) -> Options {
        let given = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
        Options {
            text,
            checks: given(self.check),
            judge: self.judge.then_some(true),
            criteria: self.done,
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
        }
    }
}

impl From<Report> for ReportKind {
    fn from(report: Report) -> Self {
        match report {
            Report::Progress => Self::Progress,
            Report::Done => Self::Done,
            Report::Blocked => Self::Blocked,
        }
    }
}
