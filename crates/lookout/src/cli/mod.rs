//! The command line: turns arguments into requests, and answers into text or JSON.

mod args;
mod assets;
mod completions;
mod control;
mod demo;
mod diff;
mod doctor;
mod dot;
mod follow;
mod list;
mod summary;
mod tables;
mod top;

use std::{
    io::{self, Read, Write},
    process::ExitCode,
    time::Duration,
};

use clap::Parser;
use lookout_core::{MAX_TEXT_BYTES, Options, Spec, text};
use lookout_hosts::{Offline, acp, caller, hook, pi};
use lookout_protocol::{
    Client, Error, Home, Result,
    client::Answers,
    request::{Command, SetTarget},
    turn::Span,
    view::{GoalView, StatusView},
};
use lookout_service::{Config, Lifetime};
use lookout_ui::{
    page, style,
    terms::{Terms, environment},
    tools,
};
use serde::Serialize;
use serde_json::json;

use self::args::{Cli, ServiceAction, Verb};
pub(crate) use self::{follow::exit_code, summary::files_changed};
use crate::{goal_file, install, mcp, setup};

const OFFLINE: Offline =
    Offline { start_service: lookout_service::start_detached, stop_matters: lookout_service::stop_matters };

pub(crate) fn main() -> ExitCode {
    completions::answer_shell();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // To a host, exit 2 from a hook means "go on", so a usage error would trap its agent in a loop.
        Err(error) if error.use_stderr() && is_hook() => return hook::let_go(&error.to_string()),
        Err(error) => error.exit(),
    };
    ExitCode::from(run(cli).unwrap_or_else(|error| print_error(&error)))
}

/// Returns the error's exit code.
fn print_error(error: &Error) -> u8 {
    let label = style::paint(style::BAD, "error:");
    let _ = writeln!(anstream::stderr(), "{label} {}", text::printable(&error.to_string()));
    error.exit_code()
}

fn is_hook() -> bool {
    let matches = <Cli as clap::CommandFactory>::command().ignore_errors(true).try_get_matches();
    matches.is_ok_and(|matches| matches.subcommand_name() == Some("hook"))
}

/// Prints for a person or for a script.
#[derive(Clone, Copy)]
struct Printer {
    json: bool,
}

impl Printer {
    fn print<T: Serialize>(self, value: &T, for_people: impl FnOnce(&T) -> String) {
        let written = if self.json {
            let text = serde_json::to_string(value).map_err(io::Error::from);
            text.and_then(|text| writeln!(io::stdout(), "{text}"))
        } else {
            writeln!(anstream::stdout(), "{}", for_people(value).trim_end())
        };
        has_reader(written);
    }
}

/// Takes the result of a write to standard output. A reader that has had enough, as `head` has, is no failure. Any
/// other error ends the command, since a script must not take a cut-off answer for a whole one.
fn has_reader(written: io::Result<()>) -> bool {
    match written {
        Ok(()) => true,
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => false,
        Err(error) => std::process::exit(print_error(&Error::cannot("write to standard output")(error)).into()),
    }
}

fn run(cli: Cli) -> Result<u8> {
    let home = Home::new(cli.home.as_deref());
    if let Verb::Hook { host, dialect } = &cli.command {
        hook::run(home, OFFLINE, host.as_deref(), *dialect);
        return Ok(0);
    }
    let home = home?;
    let claim = caller::claim(cli.caller, &home);
    let client = Client::new(home, claim);
    let printer = Printer { json: cli.json };
    let _service = if cli.command.is_about_goals() { keep_service_running(&client)? } else { None };
    match cli.command {
        Verb::Hook { .. } => {}
        Verb::Run { text, goal, args, terms } => {
            let options = with_goal_file(&client, goal.as_deref(), options(terms, text)?)?;
            let finished = crate::run::run(&client, &args, goal.as_deref(), *options)?;
            summary::of_run(&client, &finished.goals, args.backlog.is_some(), printer);
            return finished.exit_code;
        }
        Verb::Serve { until_idle } => {
            lookout_service::serve(client.home, if until_idle { Lifetime::UntilIdle } else { Lifetime::UntilStopped })?
        }
        Verb::Acp { agent } => return acp::run(client.home, OFFLINE, &agent),
        Verb::Pi { session } => pi::run(client.home, OFFLINE, &session),
        Verb::Mcp { host } => mcp::serve(client, host)?,
        Verb::Tool { name } => mcp::once(&client, name.as_deref())?,
        Verb::Setup { host, dry_run, remove } => {
            let changes = setup::run(&client, &host, dry_run, remove)?;
            printer.print(&json!({"host": host, "dry_run": dry_run, "changes": changes}), |_| {
                text::printable(&changes.join("\n"))
            });
        }
        Verb::Service { action } => {
            let changes = install::run(&client, action == ServiceAction::Install)?;
            printer.print(&json!({"changes": changes}), |_| text::printable(&changes.join("\n")));
        }
        Verb::Doctor => return Ok(doctor::run(&client, printer)),
        Verb::Demo => demo::run(printer)?,
        Verb::Assets { folder } => {
            assets::write(&folder).map_err(Error::cannot(format_args!("write to {}", folder.display())))?
        }
        Verb::Top => top::run(&client, printer)?,
        Verb::Events { follow } => follow::events(&client, follow, printer)?,
        Verb::Status => printer.print::<StatusView>(&client.ask(Command::Status)?, tables::status),
        Verb::Agents => list::agents(&client, printer)?,
        Verb::List { all, status, here } => list::run(&client, &list::Choice { all, statuses: status, here }, printer)?,
        Verb::Completions { shell } => completions::write_script(shell, &mut std::io::stdout())?,
        Verb::Show { goal } => printer.print(&client.ask(Command::Show { goal })?, page::whole),
        Verb::Logs { goal, hidden: true, .. } => follow::hidden_log(&client, goal, printer)?,
        Verb::Logs { goal, turn: Some(turn), .. } => follow::log_of_turn(&client, goal, turn, printer)?,
        Verb::Logs { goal, follow, .. } => follow::logs(&client, goal, follow, printer)?,
        Verb::Diff { goal, from, to, turn, stat } => {
            diff::run(&client, goal, turn.map_or(Span::Between { from, to }, Span::Turn), stat, printer)?;
        }
        Verb::Restore { goal, to, dry_run } => {
            // However long a large restore takes, its answer is waited for.
            let restored = client.open(Command::Restore { goal, to, dry_run })?.next(None)?;
            printer.print(
                &restored.ok_or_else(|| Error::Unavailable("the service does not answer".into()))?,
                page::restored,
            );
        }
        Verb::Summary { goals, since } => summary::run(&client, goals, since, printer)?,
        Verb::Wait { goal, timeout } => {
            return follow::wait(&client, goal, timeout, printer, None);
        }
        Verb::Pause { all: true, .. } => return control::pause_all(&client, printer),
        Verb::Pause { goals, .. } => return control::each(goals, printer, |goal| client.ask(Command::Pause { goal })),
        Verb::Clear { goals } => return control::each(goals, printer, |goal| client.ask(Command::Clear { goal })),
        Verb::Resume { goals, reset_budget, refresh_env } => {
            return control::each(goals, printer, |goal| control::resume(&client, goal, reset_budget, refresh_env));
        }
        Verb::Accept { goal } => printer.print(&client.ask(Command::Accept { goal })?, page::outcome),
        Verb::Report { status, note } => {
            let kind = status.into();
            printer.print(&client.ask(Command::Report { kind, note })?, |goal| tools::reported(goal, kind));
        }
        Verb::Edit { goal, text, refresh_env, terms } => {
            let options = options(terms, text)?;
            if *options == Options::default() && !refresh_env {
                return Err(Error::Usage(
                    "nothing to change; give a new text or an option, as `lookout edit --help` lists".into(),
                ));
            }
            let environment = if options.env.is_some() {
                Some(environment(&options)?)
            } else if refresh_env {
                Some(control::environment_for(&client, &goal)?)
            } else {
                None
            };
            printer.print(&client.ask(Command::Edit { goal, options, environment })?, page::just_edited);
        }
        Verb::Set { agent, text, goal, terms, upcoming, wait } => {
            let options = with_goal_file(&client, goal.as_deref(), options(terms, text)?)?;
            Spec::default().with(&options).validate()?;
            let environment = environment(&options)?;
            let whom = if upcoming {
                SetTarget::Upcoming(Some(agent))
            } else if agent == "." && client.identity.claim.is_none() {
                SetTarget::Agent(dot::choose(&client, !printer.json)?)
            } else {
                SetTarget::Agent(agent)
            };
            let goal: GoalView = client.ask(Command::Set { whom, options, environment })?;
            if !(wait && printer.json) {
                printer.print(&goal, |goal| page::just_set(goal, wait));
            }
            if wait {
                return follow::wait(&client, goal.id.to_string(), None, printer, goal.duplicate);
            }
        }
    }
    Ok(0)
}

/// Starts the service if it is one that runs on demand, and keeps it running for as long as the result is kept.
fn keep_service_running(client: &Client) -> Result<Option<Answers>> {
    if !lookout_service::is_on_demand(&client.home) {
        return Ok(None);
    }
    lookout_service::keep_running(client, Duration::ZERO).map(Some)
}

/// On the command line, `--folder` is relative to the shell's folder.
fn options(terms: Terms, text: Option<String>) -> Result<Box<Options>> {
    let mut options = terms.into_options(text.map(read_text).transpose()?);
    if let Some(folder) = &mut options.folder {
        let absolute = std::path::absolute(&folder).map_err(|error| Error::Usage(format!("bad --folder: {error}")))?;
        *folder = absolute.to_string_lossy().into();
    }
    Ok(Box::new(options))
}

fn with_goal_file(client: &Client, goal: Option<&str>, given: Box<Options>) -> Result<Box<Options>> {
    let Some(name) = goal else { return Ok(given) };
    Ok(Box::new(goal_file::load(name, *given, &Config::load(&client.home.config)?.defaults)?))
}

fn read_text(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    // Twice the limit, because line endings may still be halved.
    let (mut bytes, most) = (Vec::new(), 2 * MAX_TEXT_BYTES + 4);
    std::io::stdin().take(most as u64).read_to_end(&mut bytes).map_err(Error::cannot("read standard input"))?;
    if bytes.len() == most {
        return Err(Error::Usage(
            "the goal's text is over 16 KiB; put the details in a file and name that file".into(),
        ));
    }
    String::from_utf8(bytes)
        .map_err(|_| Error::Usage("standard input is not UTF-8 text; save the goal as UTF-8".into()))
}
