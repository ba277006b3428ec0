//! What each key does on the board.

use std::ops::ControlFlow;

use lookout_protocol::{Client, Result, request::Command, view::GoalView};
use ratatui::crossterm::event::KeyCode;

use super::{Board, Mode};
use crate::cli::control;

const MAX_FILTER_BYTES: usize = 200;
const LINES_PER_SCROLL: isize = 5;

pub(super) const IN_BRIEF: &str = "p pause  r resume  c clear  d diff  / filter  ? help  q quit";
pub(super) const HELP: &str = "\
↑ ↓ or k j     select a goal
PgUp PgDn      the previous or next page; Space is the next too
Home End       the first or last goal
/              filter by words of the id, agent, status, folder or text
Esc            drop the filter, or quit if there is none
d              show the goal's diff, or its check's output again
K J            scroll the diff or the output up and down
p  r           pause or resume the goal
c              clear the goal for good, after a question
q              quit; the goals go on

A goal marked * needs you, and ! means that it has warnings.
The board has the open goals, those that failed in the last week, and the
200 that ended last. `lookout list --all` has every one.

Press any key to go back.";

impl Board {
    /// Breaks if the person wants to quit.
    pub(super) fn press(&mut self, client: &Client, key: KeyCode) -> ControlFlow<()> {
        self.notice = None;
        match std::mem::take(&mut self.mode) {
            Mode::Browsing => return self.browse(client, key),
            Mode::TypingFilter => self.type_filter(key),
            Mode::Clearing(id) if key == KeyCode::Char('y') => {
                self.tell_of(client.ask(Command::Clear { goal: id.to_string() }));
            }
            Mode::Clearing(_) | Mode::ShowingHelp => {}
        }
        ControlFlow::Continue(())
    }

    fn browse(&mut self, client: &Client, key: KeyCode) -> ControlFlow<()> {
        let position = self.position();
        match (key, self.selected) {
            (KeyCode::Esc, _) if !self.filter.is_empty() => self.filter.clear(),
            (KeyCode::Char('q') | KeyCode::Esc, _) => return ControlFlow::Break(()),
            (KeyCode::Up | KeyCode::Char('k'), _) => self.select(position.saturating_sub(1)),
            (KeyCode::Down | KeyCode::Char('j'), _) => self.select(position + 1),
            (KeyCode::PageUp, _) => self.select(position.saturating_sub(self.rows_per_page)),
            (KeyCode::PageDown | KeyCode::Char(' '), _) => self.select(position + self.rows_per_page),
            (KeyCode::Home, _) => self.select(0),
            (KeyCode::End, _) => self.select(usize::MAX),
            (KeyCode::Char('/'), _) => self.mode = Mode::TypingFilter,
            (KeyCode::Char('?' | 'h'), _) => self.mode = Mode::ShowingHelp,
            (KeyCode::Char('d'), _) => self.detail.switch(),
            (KeyCode::Char('K'), _) => self.detail.scroll(-LINES_PER_SCROLL),
            (KeyCode::Char('J'), _) => self.detail.scroll(LINES_PER_SCROLL),
            (KeyCode::Char('c'), Some(id)) => self.mode = Mode::Clearing(id),
            (KeyCode::Char('p'), Some(id)) => self.tell_of(client.ask(Command::Pause { goal: id.to_string() })),
            (KeyCode::Char('r'), Some(id)) => self.tell_of(control::resume(client, id.to_string(), false, false)),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn type_filter(&mut self, key: KeyCode) {
        match key {
            KeyCode::Enter => return,
            KeyCode::Esc => return self.filter.clear(),
            KeyCode::Backspace => drop(self.filter.pop()),
            KeyCode::Char(typed) if self.filter.len() < MAX_FILTER_BYTES => self.filter.push(typed),
            _ => {}
        }
        self.mode = Mode::TypingFilter;
    }

    fn tell_of(&mut self, result: Result<GoalView>) {
        self.notice = result.err().map(|error| error.to_string());
    }
}
