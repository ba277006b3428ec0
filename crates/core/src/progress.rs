//! Decides whether a goal is stuck, by comparing each round's files and output with those of earlier rounds.

use std::collections::VecDeque;

use crate::{Round, text, units};

/// An agent that cycles through more states than this is left to its budgets.
const REMEMBERED_STATES: usize = 64;
const MAX_TURNS_WITHOUT_TOOL: u32 = 2;

/// What the rules on being stuck remember of earlier turns.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub turns_without_tool: u32,
    /// Fingerprints of files and output together, newest first.
    pub seen: VecDeque<u64>,
    pub turns_in_seen_state: u32,
    pub note_of_running_turn: Option<u64>,
    pub note_of_last_turn: Option<u64>,
    pub note_repeated: bool,
    pub said_the_same_and_changed_nothing: bool,
    /// A turn has completed since the last round. Polls and retries are not turns.
    pub turn_awaits_round: bool,
}

impl Progress {
    pub(crate) fn noted(&mut self, note: &str) {
        self.note_of_running_turn = Some(text::fingerprint(&text::one_line(note, usize::MAX).to_lowercase()));
    }

    pub(crate) fn turn_completed(&mut self, asked: bool, used_tool: bool) {
        self.turns_without_tool = if asked && !used_tool { self.turns_without_tool + 1 } else { 0 };
        let note = self.note_of_running_turn.take();
        self.note_repeated = note.is_some() && note == self.note_of_last_turn;
        self.note_of_last_turn = note;
        self.turn_awaits_round = true;
    }

    pub(crate) fn round_ended(&mut self, round: &Round) {
        // A workspace that could not be read in time proves nothing, and so counts as a new state.
        let state = round.files().zip(round.check());
        let state = state.map(|(files, check)| files.state ^ check.output.fingerprint.rotate_left(1));
        let seen_before = state.is_some_and(|state| self.seen.contains(&state));
        if let Some(state) = state
            && !seen_before
        {
            self.seen.truncate(REMEMBERED_STATES - 1);
            self.seen.push_front(state);
        }
        let unchanged = round.changes().is_some_and(|changes| changes.changed == 0);
        if std::mem::take(&mut self.turn_awaits_round) {
            self.turns_in_seen_state = if seen_before { self.turns_in_seen_state + 1 } else { 0 };
            self.said_the_same_and_changed_nothing = self.note_repeated && unchanged;
        } else {
            // Progress between turns, by the agent's tasks or by a turn that failed, is progress too.
            self.turns_in_seen_state = if seen_before { self.turns_in_seen_state } else { 0 };
            self.said_the_same_and_changed_nothing &= unchanged;
        }
    }

    /// Why the goal is stuck, if it is.
    pub(crate) fn stuck(&self, stuck_after: u32) -> Option<String> {
        if stuck_after == 0 {
            None
        } else if self.turns_without_tool >= MAX_TURNS_WITHOUT_TOOL {
            Some("it made no progress: two turns in a row called no tool".into())
        } else if self.turns_in_seen_state >= stuck_after {
            Some(format!(
                "it made no progress: {} in a row left its files and its check's output in a state already seen",
                units::count(stuck_after.into(), "turn")
            ))
        } else if self.said_the_same_and_changed_nothing {
            Some("it made no progress: two turns gave the same progress note, and no file changed".into())
        } else {
            None
        }
    }

    pub(crate) fn reset_counts(&mut self) {
        *self = Self { seen: std::mem::take(&mut self.seen), ..Self::default() };
    }
}
