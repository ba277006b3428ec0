//! Completion in shells. The script only calls lookout again, so it knows the goals and never goes out of date.

use std::{io::Write, path::PathBuf, time::Duration};

use clap::CommandFactory;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell, env::Shells};
use lookout_core::{Status, text};
use lookout_hosts::caller;
use lookout_protocol::{
    Client, Error, Home, Result,
    listing::{Overview, Window},
    request::Command,
    view::GoalView,
};

use super::args::Cli;

/// The script sets it to the shell's name.
const VARIABLE: &str = "LOOKOUT_COMPLETE";
const MAX_GOALS: usize = 100;
const MAX_HELP_BYTES: usize = 60;
/// The person's shell waits meanwhile.
const ANSWERS_WITHIN: Duration = Duration::from_secs(1);

/// If a shell is asking for completions, prints them and exits.
pub(super) fn answer_shell() {
    CompleteEnv::with_factory(Cli::command).var(VARIABLE).complete();
}

pub(super) fn write_script(shell: Shell, out: &mut dyn Write) -> Result<()> {
    let shells = Shells::builtins();
    let completer = shells.completer(&shell.to_string());
    let completer = completer.ok_or_else(|| Error::Usage(format!("there are no completions for {shell}")))?;
    let written = completer.write_registration(VARIABLE, "lookout", "lookout", "lookout", out);
    written.map_err(Error::cannot("write the script"))
}

pub(super) fn statuses() -> ArgValueCandidates {
    ArgValueCandidates::new(|| Status::ALL.map(|status| CompletionCandidate::new(status.to_string())).into())
}

/// The goals that `top` shows first. With no service there are none, and an error would only spoil the prompt.
pub(super) fn goals() -> ArgValueCandidates {
    let candidate = |goal: GoalView| {
        let help = format!("{}: {}", goal.status, text::one_line(&goal.done_when, MAX_HELP_BYTES));
        CompletionCandidate::new(goal.id.to_string()).help(Some(help.into()))
    };
    ArgValueCandidates::new(move || ask_for_goals().unwrap_or_default().into_iter().map(candidate).collect())
}

fn ask_for_goals() -> Result<Vec<GoalView>> {
    // The line is not complete, so it cannot be parsed as a whole.
    let after_flag = std::env::args_os().skip_while(|word| word != "--home").nth(1);
    let given = after_flag.or_else(|| std::env::var_os("LOOKOUT_HOME")).map(PathBuf::from);
    let home = Home::new(given.as_deref())?;
    let client = Client::new(home.clone(), caller::claim(None, &home));
    let _service = super::keep_service_running(&client)?;
    let window = Window { filter: String::new(), first_row: 0, rows: MAX_GOALS };
    let overview: Option<Overview> = client.open(Command::Overview(window))?.next(Some(ANSWERS_WITHIN))?;
    Ok(overview.unwrap_or_default().goals)
}
