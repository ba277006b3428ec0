//! `wait`, `logs` and `events`: the commands that stay with goals, through restarts of the service.

use std::{
    fs::File,
    io::{IsTerminal, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use lookout_core::{Status, text, units};
use lookout_protocol::{
    Client, Error, Result,
    client::Answers,
    request::Command,
    turn::TurnName,
    view::{EventView, GoalView},
};
use lookout_ui::{
    page,
    style::{CAUTION, FAINT, PLAIN, STRONG, local, of_status, paint},
};
use serde_json::json;

use super::{Printer, has_reader};

const TICK: Duration = Duration::from_millis(200);
const FIRST_ANSWER_WITHIN: Duration = Duration::from_secs(120);
const EXIT_TIMED_OUT: u8 = 124;
/// Clears the live line. Wrapping is off while it is drawn, so it is one line however narrow the terminal.
const CLEAR_LINE: &str = "\r\x1b[2K";

/// A goal as the service last told of it.
struct Watch<'a> {
    client: &'a Client,
    goal: GoalView,
    answers: Option<Answers>,
}

impl<'a> Watch<'a> {
    fn start(client: &'a Client, goal: String) -> Result<Self> {
        let mut answers = client.open(Command::Watch { goal, only_new_turns: true })?;
        let goal = answers
            .next(Some(FIRST_ANSWER_WITHIN))?
            .ok_or_else(|| Error::Unavailable("the service does not answer".into()))?;
        Ok(Self { client, goal, answers: Some(answers) })
    }

    /// Waits at most a tick for a change. A service that is away is looked for again.
    fn tick(&mut self) -> Result<()> {
        let watch_again = || self.client.open(Command::Watch { goal: self.goal.id.to_string(), only_new_turns: true });
        let answers = self.answers.take().map_or_else(watch_again, Ok);
        match answers.and_then(|mut answers| Ok((answers.next::<GoalView>(Some(TICK))?, answers))) {
            Ok((goal, answers)) => {
                self.answers = Some(answers);
                if let Some(mut goal) = goal {
                    goal.add_earlier_turns(&mut self.goal);
                    self.goal = goal;
                }
            }
            Err(Error::Unavailable(_)) => std::thread::sleep(TICK),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Returns the exit code. `duplicate` is that of the `set` before it.
pub(super) fn wait(
    client: &Client,
    goal: String,
    timeout: Option<Duration>,
    printer: Printer,
    duplicate: Option<bool>,
) -> Result<u8> {
    let began = Instant::now();
    let mut watch = Watch::start(client, goal)?;
    let mut progress = (!printer.json).then(|| Progress::new(&watch.goal));
    while watch.goal.status.is_open() && timeout.is_none_or(|timeout| began.elapsed() < timeout) {
        watch.tick()?;
        progress.iter_mut().for_each(|progress| progress.draw(&watch, began.elapsed()));
    }
    drop(progress);
    let goal = GoalView { duplicate, ..watch.goal };
    printer.print(&goal, page::outcome);
    Ok(exit_code(goal.status))
}

pub(crate) fn exit_code(status: Status) -> u8 {
    match status {
        Status::Met => 0,
        Status::Blocked => 3,
        Status::Stuck => 4,
        Status::Limited => 5,
        Status::Broken => 6,
        Status::Cleared => 7,
        Status::Active | Status::Waiting | Status::Paused => EXIT_TIMED_OUT,
    }
}

/// A line for each checked turn and, on a terminal, one under them that is redrawn.
struct Progress {
    turns_shown: usize,
    is_live: bool,
}

impl Progress {
    fn new(goal: &GoalView) -> Self {
        Self { turns_shown: goal.turn_log.as_ref().map_or(0, Vec::len), is_live: std::io::stderr().is_terminal() }
    }

    fn draw(&mut self, watch: &Watch<'_>, waited: Duration) {
        let goal = &watch.goal;
        let lines: String =
            page::turn_lines(goal, &mut self.turns_shown).iter().map(|line| format!("{line}\n")).collect();
        if !self.is_live {
            let _ = write!(std::io::stderr(), "{lines}");
            return;
        }
        let state = match watch.answers {
            Some(_) => format!("{}: {}", paint(of_status(goal.status), goal.status), paint(PLAIN, &goal.reason)),
            None => paint(CAUTION, "the service is not running; the goal carries on when it does"),
        };
        let clock = paint(FAINT, format!("[{}]", units::duration(Duration::from_secs(waited.as_secs()))));
        let _ = write!(std::io::stderr(), "{CLEAR_LINE}{lines}\x1b[?7l");
        let _ = write!(anstream::stderr(), "  {clock} {state}");
        let _ = write!(std::io::stderr(), "\x1b[?7h");
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_live {
            let _ = write!(std::io::stderr(), "{CLEAR_LINE}");
        }
    }
}

pub(super) fn logs(client: &Client, goal: String, follow: bool, printer: Printer) -> Result<()> {
    let mut watch = Watch::start(client, goal)?;
    let folder = client.home.goal_folder(watch.goal.id);
    let mut open: Option<(PathBuf, File)> = None;
    loop {
        let is_last_look = !follow || !watch.goal.status.is_open();
        let latest =
            lookout_evidence::latest_log(&folder).filter(|latest| open.as_ref().is_none_or(|(path, _)| path != latest));
        let mut reader_is_there = open.as_mut().is_none_or(|(path, file)| print_new(&watch.goal, path, file, printer));
        if let Some(path) = latest {
            let file = File::open(&path).map_err(Error::cannot(format_args!("read {}", path.display())))?;
            let (path, file) = open.insert((path, file));
            reader_is_there &= print_new(&watch.goal, path, file, printer);
        }
        if is_last_look || !reader_is_there {
            break;
        }
        watch.tick()?;
    }
    if open.is_none() {
        printer.print(&json!({"goal": watch.goal.id, "log": null, "output": ""}), |_| {
            format!("{} has no check output yet.", watch.goal.id)
        });
    }
    Ok(())
}

pub(super) fn log_of_turn(client: &Client, goal: String, turn: TurnName, printer: Printer) -> Result<()> {
    let goal: GoalView = client.ask(Command::Show { goal })?;
    let (id, turns) = (goal.id, goal.turn_log.as_deref().unwrap_or_default());
    let number = match turn {
        TurnName::Number(number) => Some(number),
        TurnName::Best => goal.best_turn,
        TurnName::Last => Some(turns.iter().rfind(|turn| turn.check.is_some()).map_or(0, |turn| turn.number)),
    };
    let check = match number {
        Some(0) => goal.start_check.as_ref(),
        _ => turns.iter().find(|turn| Some(turn.number) == number).and_then(|turn| turn.check.as_ref()),
    };
    let no_check = || Error::Failed(format!("{id} has no check for {turn}; `lookout show {id}` lists its turns"));
    print_log(&goal, &check.ok_or_else(no_check)?.log, &turn.to_string(), printer)
}

pub(super) fn hidden_log(client: &Client, goal: String, printer: Printer) -> Result<()> {
    let goal: GoalView = client.ask(Command::Show { goal })?;
    let path = client.home.hidden_log(goal.id);
    if goal.hidden_checks.is_empty() || (goal.last_hidden_check.is_none() && !path.exists()) {
        return Err(Error::Failed(format!("no hidden check of {} that you may read has run", goal.id)));
    }
    print_log(&goal, &path, "its hidden checks", printer)
}

fn print_log(goal: &GoalView, path: &Path, whose: &str, printer: Printer) -> Result<()> {
    let mut file = File::open(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Error::Failed(format!(
            "the log of {whose} is no longer kept; a goal keeps its newest 100, for as long as `[logs]` in the config says"
        )),
        _ => Error::cannot(format_args!("read {}", path.display()))(error),
    })?;
    print_new(goal, path, &mut file, printer);
    Ok(())
}

/// A program's output without the escape sequences and control characters that a terminal would act on.
pub(super) fn plain_text(bytes: &[u8]) -> String {
    text::printable(&String::from_utf8_lossy(&anstream::adapter::strip_bytes(bytes).into_vec()))
}

/// Prints what a log has gained, and says whether anyone still reads it.
fn print_new(goal: &GoalView, path: &Path, file: &mut File, printer: Printer) -> bool {
    let mut bytes = Vec::new();
    if file.read_to_end(&mut bytes).is_err() || bytes.is_empty() {
        return true;
    }
    let output = plain_text(&bytes);
    let text =
        if printer.json { format!("{}\n", json!({"goal": goal.id, "log": path, "output": output})) } else { output };
    has_reader(std::io::stdout().write_all(text.as_bytes()).and_then(|()| std::io::stdout().flush()))
}

/// With `--json`, one object to a line, so that following prints the same form.
pub(super) fn events(client: &Client, follow: bool, printer: Printer) -> Result<()> {
    const MAX_NAME_BYTES: usize = 60;
    let (mut after, mut wait) = (0, false);
    let mut has_answered = false;
    loop {
        let events: Vec<EventView> = match client.ask(Command::Events { after, wait }) {
            Err(Error::Unavailable(_)) if follow && has_answered => {
                std::thread::sleep(TICK);
                continue;
            }
            events => events?,
        };
        has_answered = true;
        for event in &events {
            let who = event.name.as_deref().or(event.agent.as_ref().map(lookout_core::AgentId::as_str)).unwrap_or("-");
            let written = match printer.json {
                true => writeln!(std::io::stdout(), "{}", json!(event)),
                false => writeln!(
                    anstream::stdout(),
                    "{}  {}  {}  {}: {}",
                    paint(FAINT, local(event.at, "%Y-%m-%d %H:%M:%S")),
                    paint(STRONG, format!("{:4}", event.goal)),
                    paint(of_status(event.status), format!("{:11}", event.event)),
                    text::one_line(who, MAX_NAME_BYTES),
                    paint(PLAIN, &event.reason),
                ),
            };
            if !has_reader(written) {
                return Ok(());
            }
            after = event.sequence;
        }
        if events.is_empty() && !follow {
            return Ok(());
        }
        wait |= events.is_empty();
    }
}
