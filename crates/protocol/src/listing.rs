//! How a client asks for many goals at once. No answer holds more than a page of them.

use lookout_core::{GoalId, Status};
use serde::{Deserialize, Serialize};

use crate::{Client, Result, request::Command, view::GoalView};

/// The goals that follow a given one, oldest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    pub goals: Vec<GoalView>,
    /// Where the next page begins, if there may be one.
    pub after: Option<GoalId>,
}

/// Which rows of `lookout top` are on the screen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Window {
    /// Only goals that have all of these words in their id, agent, status, folder or text.
    pub filter: String,
    pub first_row: usize,
    pub rows: usize,
}

/// What `lookout top` shows.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    /// Of all goals in the store.
    pub counts: Vec<(Status, u32)>,
    /// Every row. Those that need a person come first.
    pub order: Vec<GoalId>,
    /// How many of the rows need a person.
    pub needing_person: usize,
    /// The rows in the window, each with its latest turns.
    pub goals: Vec<GoalView>,
}

impl Client {
    /// Gives the goals that have these statuses to `take`, a page at a time, until it returns false.
    pub fn each_page(&self, statuses: &[Status], mut take: impl FnMut(Vec<GoalView>) -> bool) -> Result<()> {
        let mut next = Some(GoalId(0));
        while let Some(after) = next {
            let page: Page = self.ask(Command::Page { statuses: statuses.into(), after })?;
            next = if take(page.goals) { page.after } else { None };
        }
        Ok(())
    }
}
