//! The commands and their flags.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use lookout_core::{ReportKind, Status};
use lookout_hosts::hook::Dialect;
use lookout_protocol::turn::{RestorePoint, TurnName};
use lookout_ui::{amounts, terms::Terms};

use super::completions;
use crate::run::RunArgs;

const GOAL_HELP: &str = "A goal's id such as g1, its agent, or `.` for the agent in this folder";

const EXAMPLES: &str = "\
Start an agent in this folder, and keep it working until the tests pass:
  lookout run \"the tests pass\" --check \"cargo test\"

Or give that goal to an agent that is already open here:
  lookout serve    # in another terminal
  lookout set . \"the tests pass\" --check \"cargo test\" --wait

AGENT is HOST:ID, an id, a name, the start of an id, or `.` for the agent in this folder.
GOAL is a goal id such as g12, or an AGENT, which means its newest goal.
TURN is a turn's number, start, best or last.
DUR is a duration such as 90s, 10m or 1h30m. A bare number is in seconds.";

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
    /// Start an agent for a goal or a backlog, and stay until it ends
    #[command(after_help = "Exits 0 met, 3 blocked, 4 stuck, 5 limited, 6 broken, 7 cleared, 130 on Ctrl-C.")]
    Run {
        /// What done looks like; `-` reads it from standard input
        #[arg(required_unless_present_any = ["goal", "backlog"])]
        text: Option<String>,
        /// A goal that lookout.toml names
        #[arg(long, value_name = "NAME")]
        goal: Option<String>,
        #[command(flatten)]
        args: RunArgs,
        #[command(flatten, next_help_heading = "The goal")]
        terms: Terms,
    },
    /// Run the service in the foreground
    Serve {
        /// Stop once nothing needs the service (started by `run`)
        #[arg(long, hide = true)]
        until_idle: bool,
    },
    /// Show the service, its hosts and the number of goals
    Status,
    /// List the agents that lookout can see, newest first
    Agents,
    /// Give an agent a goal
    Set {
        /// HOST:ID, an id, a name, the start of an id, or `.` for the agent in this folder
        agent: String,
        /// What done looks like; `-` reads it from standard input
        #[arg(required_unless_present = "goal")]
        text: Option<String>,
        /// A goal that lookout.toml names
        #[arg(long, value_name = "NAME")]
        goal: Option<String>,
        #[command(flatten)]
        terms: Terms,
        /// For an agent: AGENT is the name of a task that you are about to create
        #[arg(long)]
        upcoming: bool,
        /// Wait for the ending, and exit as `wait` does
        #[arg(long)]
        wait: bool,
    },
    /// List the open goals, and the recent endings that need you
    List {
        /// Also those that have ended
        #[arg(long, short)]
        all: bool,
        /// Only goals that have this status, such as stuck (repeatable)
        #[arg(long, value_name = "STATUS", value_delimiter = ',', add = completions::statuses())]
        status: Vec<Status>,
        /// Only goals in this folder, inside it or above it
        #[arg(long)]
        here: bool,
    },
    /// Show one goal, with its budgets, warnings and turns
    Show {
        #[arg(help = GOAL_HELP, add = completions::goals())]
        goal: String,
    },
    /// Print the output of a goal's latest check
    Logs {
        #[arg(help = GOAL_HELP, add = completions::goals())]
        goal: String,
        /// Go on printing, check after check, until the goal ends
        #[arg(long, short)]
        follow: bool,
        /// The check of this turn: a number, start, best or last
        #[arg(long, value_name = "TURN", conflicts_with = "follow")]
        turn: Option<TurnName>,
        /// The latest run of its hidden checks
        #[arg(long, conflicts_with_all = ["follow", "turn"])]
        hidden: bool,
    },
    /// Print what a goal's turns changed, as a diff that `git apply` accepts
    #[command(after_help = "TURN is a turn's number, start, best or last.")]
    Diff {
        #[arg(help = GOAL_HELP, add = completions::goals())]
        goal: String,
        /// The older side
        #[arg(long, value_name = "TURN", default_value = "start")]
        from: TurnName,
        /// The newer side
        #[arg(long, value_name = "TURN", default_value = "last")]
        to: TurnName,
        /// What this one turn changed
        #[arg(long, value_name = "TURN", conflicts_with_all = ["from", "to"])]
        turn: Option<TurnName>,
        /// Only count the lines of each file
        #[arg(long)]
        stat: bool,
    },
    /// Put a goal's folder back as it was after one of its turns
    Restore {
        #[arg(help = GOAL_HELP, add = completions::goals())]
        goal: String,
        /// A turn's number, start, best or last; undo for the state before the latest restore, undo:2 for the one before
        #[arg(value_name = "TURN|undo")]
        to: RestorePoint,
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Sum up recent goals in one page of Markdown, with what needs you first
    Summary {
        /// Only these goals
        #[arg(value_name = "GOAL", add = completions::goals())]
        goals: Vec<String>,
        /// How far back to look
        #[arg(long, value_name = "DUR", default_value = "24h", value_parser = amounts::duration, conflicts_with = "goals")]
        since: Duration,
    },
    /// Wait for a goal to end
    #[command(after_help = "Exits 0 met, 3 blocked, 4 stuck, 5 limited, 6 broken, 7 cleared, 124 on its own timeout.")]
    Wait {
        #[arg(help = GOAL_HELP, add = completions::goals())]
        goal: String,
        /// Stop waiting after this long; the goal goes on
        #[arg(long, value_name = "DUR", value_parser = amounts::duration)]
        timeout: Option<Duration>,
    },
    /// Pause a goal; a running turn finishes
    Pause {
        #[arg(value_name = "GOAL", help = GOAL_HELP, required_unless_present = "all", add = completions::goals())]
        goals: Vec<String>,
        /// Every open goal
        #[arg(long, short, conflicts_with = "goals")]
        all: bool,
    },
    /// Resume a paused or ended goal; its check runs first
    Resume {
        #[arg(value_name = "GOAL", help = GOAL_HELP, required = true, add = completions::goals())]
        goals: Vec<String>,
        /// Grant the same budgets again
        #[arg(long)]
        reset_budget: bool,
        /// Run the checks in this shell's environment from now on; a broken goal gets it anyway
        #[arg(long)]
        refresh_env: bool,
    },
    /// End a goal for good; a running turn finishes
    Clear {
        #[arg(value_name = "GOAL", help = GOAL_HELP, required = true, add = completions::goals())]
        goals: Vec<String>,
    },
    /// Accept a refuted pass, and end the goal as met
    Accept {
        #[arg(help = GOAL_HELP, add = completions::goals())]
        goal: String,
    },
    /// Change a goal's text, checks or limits
    #[command(after_help = "An option that you leave out keeps its value. The defaults are those of a new goal.")]
    Edit {
        #[arg(help = GOAL_HELP, add = completions::goals())]
        goal: String,
        /// The new text; `-` reads it from standard input
        text: Option<String>,
        /// Run the checks in this shell's environment from now on
        #[arg(long)]
        refresh_env: bool,
        #[command(flatten)]
        terms: Terms,
    },
    /// As an agent, report on your own goal
    Report {
        status: ReportArg,
        /// What you did, what you wait for, or what blocks you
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
    /// Install or uninstall the background service
    Service { action: ServiceAction },
    /// Look for faults in the service, the store, the sandbox, the judge and the hosts
    Doctor,
    /// Watch three scripted agents work on goals, with no account, network or config
    Demo,
    /// Print a script that makes your shell complete commands, options and goal ids
    #[command(after_help = "In ~/.bashrc or ~/.zshrc:  eval \"$(lookout completions bash)\"   (or zsh)\n\
                            In config.fish:            lookout completions fish | source")]
    Completions { shell: Shell },
    /// Write the man page and the shell completions into a folder
    #[command(hide = true)]
    Assets { folder: PathBuf },
    /// Install lookout's tools and hooks in a host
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

impl Verb {
    /// Whether it reads or changes goals, and so has use for a service that is started just for it.
    pub(super) fn is_about_goals(&self) -> bool {
        use Verb::*;
        matches!(self, Agents | Set { .. } | List { .. } | Show { .. } | Logs { .. } | Diff { .. } | Restore { .. })
            || matches!(self, Summary { .. } | Wait { .. } | Pause { .. } | Resume { .. } | Clear { .. })
            || matches!(self, Accept { .. } | Edit { .. } | Events { .. } | Top)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum ServiceAction {
    Install,
    Uninstall,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum ReportArg {
    Progress,
    Done,
    Blocked,
    Waiting,
}

impl From<ReportArg> for ReportKind {
    fn from(report: ReportArg) -> Self {
        match report {
            ReportArg::Progress => Self::Progress,
            ReportArg::Done => Self::Done,
            ReportArg::Blocked => Self::Blocked,
            ReportArg::Waiting => Self::Waiting,
        }
    }
}
