//! What a run prints while it works: a line for each turn and, on a terminal, a live view below those.

use std::{
    io::{IsTerminal, Write},
    time::{Duration, Instant},
};

use lookout_core::{Status, text, units};
use lookout_protocol::{run::RunUpdate, view::GoalView};
use lookout_ui::{
    page, results,
    style::{FAINT, PLAIN, STRONG, of_status, paint},
};

const MAX_LIVE_BYTES: usize = 300;
/// With wrapping off, each line of the live view takes one row, however narrow the terminal.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// Prints a line for the person, on standard error. Nobody may be reading, which is no reason to stop.
pub(crate) fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::printable(line));
}

/// The progress of one goal.
pub(super) struct Progress {
    heading: String,
    began: Instant,
    turns_shown: usize,
    /// The waits and pauses that the log has been told of since the last turn, without their numbers.
    reasons_shown: Vec<String>,
    /// The rows of the live view that are on the screen.
    live: Vec<String>,
}

impl Progress {
    pub(super) fn new(heading: String, goal: &GoalView) -> Self {
        let turns_shown = goal.turn_log.as_ref().map_or(0, Vec::len);
        Self { heading, began: Instant::now(), turns_shown, reasons_shown: Vec::new(), live: Vec::new() }
    }

    /// `output` is the latest line that the agent has printed.
    pub(super) fn show(&mut self, update: &RunUpdate, output: Option<String>) {
        let goal = &update.goal;
        for line in page::turn_lines(goal, &mut self.turns_shown) {
            self.say(&line);
            self.reasons_shown.clear();
        }
        if std::io::stderr().is_terminal() {
            let view = self.live_view(update, output);
            if view != self.live {
                self.draw(view);
            }
        } else if matches!(goal.status, Status::Waiting | Status::Paused) {
            // A wait that polls names a new time whenever it has looked, and would fill the log.
            let words = goal.reason.replace(|c: char| c.is_ascii_digit(), "");
            if !self.reasons_shown.contains(&words) {
                self.say(&format!("  {}: {}", goal.status, goal.reason));
                self.reasons_shown.push(words);
            }
        }
    }

    pub(super) fn say(&mut self, line: &str) {
        self.draw(Vec::new());
        say(line);
    }

    fn live_view(&self, update: &RunUpdate, output: Option<String>) -> Vec<String> {
        let goal = &update.goal;
        let doing = match (output, &update.tool) {
            (Some(line), _) if update.is_at_work => format!(" ({})", text::one_line(&line, MAX_LIVE_BYTES)),
            (_, Some(tool)) if update.is_at_work => format!(" (last tool: {})", text::one_line(tool, MAX_LIVE_BYTES)),
            _ => String::new(),
        };
        let turn = self.turns_shown + usize::from(update.is_at_work);
        let turn = if turn == 0 { "Start".into() } else { format!("Turn {turn}") };
        let clock = units::duration(Duration::from_secs(self.began.elapsed().as_secs()));
        let reason = text::one_line(&goal.reason, MAX_LIVE_BYTES);
        let mut rows = vec![
            format!("{} {}", paint(FAINT, format!("[{clock}]")), paint(STRONG, &self.heading)),
            format!("  {turn}, {}: {}", paint(of_status(goal.status), goal.status), paint(PLAIN, reason + &doing)),
        ];
        if let Some(now) = results::words(goal.last).or_else(|| results::words(goal.start)) {
            let start = results::words(goal.start).map(|start| format!(" (at the start: {start})"));
            rows.push(format!("  So far: {now}{}", start.unwrap_or_default()));
        }
        rows.push(format!("  Left: {}", page::left(goal)));
        rows
    }

    fn draw(&mut self, view: Vec<String>) {
        if !self.live.is_empty() {
            let _ = write!(std::io::stderr(), "\r\x1b[{}A\x1b[J", self.live.len());
        }
        if !view.is_empty() {
            let _ = write!(std::io::stderr(), "{WRAP_OFF}");
            let _ = writeln!(anstream::stderr(), "{}", view.join("\n"));
            let _ = write!(std::io::stderr(), "{WRAP_ON}");
        }
        self.live = view;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.draw(Vec::new());
    }
}
