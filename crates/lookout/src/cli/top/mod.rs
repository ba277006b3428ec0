//! `lookout top`: the live board's loop, and what it knows.

mod detail;
mod draw;
mod keys;

use std::{io::IsTerminal, time::Duration};

use lookout_core::GoalId;
use lookout_protocol::{
    Client, Error, Result,
    listing::{Overview, Window},
    request::Command,
    view::GoalView,
};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use self::detail::Detail;
use super::{Printer, tables};

const REFRESH_EVERY: Duration = Duration::from_millis(500);

/// What the next key means.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mode {
    #[default]
    Browsing,
    TypingFilter,
    ShowingHelp,
    /// `c` has asked whether to clear this goal.
    Clearing(GoalId),
}

#[derive(Default)]
struct Board {
    overview: Overview,
    /// By id, so that a key acts on the goal that was shown even if the rows have moved.
    selected: Option<GoalId>,
    first_row: usize,
    rows_per_page: usize,
    filter: String,
    mode: Mode,
    detail: Detail,
    /// What the last key came to.
    notice: Option<String>,
    /// Why the board is out of date, while it is.
    trouble: Option<Error>,
}

pub(super) fn run(client: &Client, printer: Printer) -> Result<()> {
    if printer.json || !std::io::stdout().is_terminal() {
        printer.print::<Vec<GoalView>>(&client.ask(Command::Board)?, |goals| tables::goals(goals));
        return Ok(());
    }
    let mut board = Board::default();
    board.fetch(client)?;
    let mut terminal = ratatui::try_init().map_err(Error::cannot("use the terminal"))?;
    let mut show = || {
        loop {
            board.rows_per_page = draw::rows_per_page(terminal.size()?.height);
            board.refresh(client);
            terminal.draw(|frame| draw::board(frame, &board))?;
            if event::poll(REFRESH_EVERY)?
                && let Event::Key(key) = event::read()?
            {
                let interrupts = key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL);
                if interrupts || board.press(client, key.code).is_break() {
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
        self.overview.order.iter().position(|goal| Some(*goal) == self.selected).unwrap_or(0)
    }

    fn select(&mut self, position: usize) {
        let order = &self.overview.order;
        self.selected = order.get(position).or(order.last()).copied();
    }

    fn selected_goal(&self) -> Option<&GoalView> {
        self.overview.goals.iter().find(|goal| Some(goal.id) == self.selected)
    }

    /// The first row of the page that has the selected goal.
    fn page_start(&self) -> usize {
        self.position() - self.position() % self.rows_per_page.max(1)
    }

    fn fetch(&mut self, client: &Client) -> Result<()> {
        self.first_row = self.page_start();
        let window = Window { filter: self.filter.clone(), first_row: self.first_row, rows: self.rows_per_page };
        self.overview = client.ask(Command::Overview(window))?;
        self.select(self.position());
        Ok(())
    }

    fn refresh(&mut self, client: &Client) {
        let mut fetched = self.fetch(client);
        // The selected goal has moved to another page.
        if fetched.is_ok() && self.first_row != self.page_start() {
            fetched = self.fetch(client);
        }
        self.trouble = fetched.err();
        let selected = self.overview.goals.iter().find(|goal| Some(goal.id) == self.selected);
        self.detail.refresh(client, selected);
    }
}
