//! The text under the selected goal: the end of its check's output, or its diff.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
};

use lookout_core::{GoalId, text};
use lookout_protocol::{
    Client,
    turn::{Span, TurnName},
    view::{GoalView, TurnView},
};

use crate::cli::{diff::Diff, follow::plain_text};

const OUTPUT_BYTES: u64 = 32 * 1024;
const DIFF_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub(super) struct Detail {
    pub shows_diff: bool,
    text: String,
    /// In lines: from the start of a diff, or from the end of an output.
    scrolled: usize,
    goal: Option<GoalId>,
    /// The goal's latest turn when its diff was made. Comparing is too slow to do at every refresh.
    diff_made_at: Option<Option<TurnView>>,
}

impl Detail {
    pub(super) fn switch(&mut self) {
        *self = Self { shows_diff: !self.shows_diff, ..Self::default() };
    }

    pub(super) fn scroll(&mut self, lines_down: isize) {
        let change = if self.shows_diff { lines_down } else { -lines_down };
        self.scrolled = self.scrolled.saturating_add_signed(change).min(self.text.lines().count().saturating_sub(1));
    }

    pub(super) fn refresh(&mut self, client: &Client, goal: Option<&GoalView>) {
        if self.goal != goal.map(|goal| goal.id) {
            *self = Self { shows_diff: self.shows_diff, goal: goal.map(|goal| goal.id), ..Self::default() };
        }
        let Some(goal) = goal else { return };
        let latest_turn = Some(goal.turn_log.as_ref().and_then(|turns| turns.last()).cloned());
        if !self.shows_diff {
            self.text = for_screen(&end_of_log(client, goal.id).unwrap_or_default());
        } else if self.diff_made_at != latest_turn {
            let span = Span::Between { from: TurnName::START, to: TurnName::Last };
            self.text = match Diff::open(client, goal.id.to_string(), span).and_then(|diff| diff.start(DIFF_BYTES)) {
                Ok(patch) if patch.is_empty() => "No file has changed.".into(),
                Ok(patch) => for_screen(&patch),
                Err(error) => text::printable(&error.to_string()),
            };
            self.diff_made_at = latest_turn;
        }
    }

    /// The lines that a pane of this height shows.
    pub(super) fn visible(&self, height: usize) -> Vec<&str> {
        let lines: Vec<&str> = self.text.lines().collect();
        let first = if self.shows_diff { self.scrolled } else { lines.len().saturating_sub(height + self.scrolled) };
        lines.into_iter().skip(first).take(height).collect()
    }
}

fn for_screen(bytes: &[u8]) -> String {
    plain_text(bytes).replace('\t', "    ")
}

fn end_of_log(client: &Client, goal: GoalId) -> Option<Vec<u8>> {
    let mut log = File::open(lookout_evidence::latest_log(&client.home.goal_folder(goal))?).ok()?;
    log.seek(SeekFrom::Start(log.metadata().ok()?.len().saturating_sub(OUTPUT_BYTES))).ok()?;
    let mut bytes = Vec::new();
    log.take(OUTPUT_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
