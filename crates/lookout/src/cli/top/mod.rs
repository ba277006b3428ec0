//! `lookout top`: the live board's loop and its keys.

mod draw;

use std::{
    fs::File,
    io::{IsTerminal, Read, Seek, SeekFrom},
    time::Duration,
};

use lookout_core::{GoalId, text};
use lookout_protocol::{Client, Error, Result, request::Command, view::GoalView};
use ratatui::{
    crossterm::event::{self, Event, KeyCode, KeyModifiers},
    widgets::TableState,
};

use super::{Printer, tables};

const REFRESH_EVERY: Duration = Duration::from_millis(500);
/// More than a screen holds of the end of a log.
const OUTPUT_BYTES: u64 = 32 * 1024;

#[derive(Default)]
struct Board {
    goals: Vec<GoalView>,
    /// By id, so that a key acts on the goal that was shown even if the rows have moved.
    selected: Option<GoalId>,
    table: TableState,
    output: String,
    /// The goal that a `c` has asked to clear.
    clearing: Option<GoalId>,
    /// What the last key came to.
    notice: Option<String>,
    service_is_away: bool,
}

pub(super) fn run(client: &Client, printer: Printer) -> Result<()> {
    let goals: Vec<GoalView> = client.ask(Command::Board)?;
    if printer.json || !std::io::stdout().is_terminal() {
        printer.print(&goals, |goals| tables::goals(goals, true));
        return Ok(());
    }
    let mut terminal = ratatui::try_init().map_err(Error::cannot("use the terminal"))?;
    let mut board = Board { goals, ..Board::default() };
    let mut show = || {
        loop {
            board.refresh(client);
            terminal.draw(|frame| draw::board(frame, &mut board))?;
            if event::poll(REFRESH_EVERY)?
                && let Event::Key(key) = event::read()?
            {
                let interrupts = key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL);
                if interrupts || !board.press(client, key.code) {
                    return std::io::Result::Ok(());
                }
            }
        }
    };
    let shown = show();
    ratatui::restore();
    shown.map_err(Error::cannot("use the terminal"))
}

impl Board {
    fn position(&self) -> usize {
        self.goals.iter().position(|goal| Some(goal.id) == self.selected).unwrap_or(0)
    }

    fn select(&mut self, position: usize) {
        self.selected = self.goals.get(position).or(self.goals.last()).map(|goal| goal.id);
    }

    fn refresh(&mut self, client: &Client) {
        self.service_is_away = client.ask(Command::Board).map(|goals| self.goals = goals).is_err();
        self.select(self.position());
        self.table.select(Some(self.position()));
        self.output = self.selected.and_then(|id| end_of_log(client, id)).unwrap_or_default();
    }

    /// Says whether to go on.
    fn press(&mut self, client: &Client, key: KeyCode) -> bool {
        self.notice = None;
        let goal = self.selected.map(|id| id.to_string()).unwrap_or_default();
        let command = match (self.clearing.take(), key) {
            (Some(id), KeyCode::Char('y')) => Command::Clear { goal: id.to_string() },
            (Some(_), _) => return true,
            (_, KeyCode::Char('q') | KeyCode::Esc) => return false,
            (_, KeyCode::Char('p')) => Command::Pause { goal },
            (_, KeyCode::Char('r')) => Command::Resume { goal, reset_budget: false },
            (_, key) => {
                match key {
                    KeyCode::Char('c') => self.clearing = self.selected,
                    KeyCode::Up | KeyCode::Char('k') => self.select(self.position().saturating_sub(1)),
                    KeyCode::Down | KeyCode::Char('j') => self.select(self.position() + 1),
                    _ => {}
                }
                return true;
            }
        };
        self.notice = self.selected.and_then(|_| client.ask::<GoalView>(command).err()).map(|error| error.to_string());
        true
    }
}

fn end_of_log(client: &Client, goal: GoalId) -> Option<String> {
    let mut log = File::open(lookout_evidence::latest_log(&client.home.goal_folder(goal))?).ok()?;
    log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(OUTPUT_BYTES))).ok()?;
    let mut bytes = Vec::new();
    log.take(OUTPUT_BYTES).read_to_end(&mut bytes).ok()?;
    Some(
        text::printable(&String::from_utf8_lossy(&anstream::adapter::strip_bytes(&bytes).into_vec()))
            .replace('\t', "    "),
    )
}
