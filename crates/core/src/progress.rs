//! Decides whether a goal is stuck, by comparing each round's files and results with those of earlier rounds.

use std::collections::VecDeque;

use crate::{Round, Spec, text, units};

/// An agent that cycles through more states than this is left to its budgets.
const REMEMBERED_STATES: usize = 64;
const MAX_TURNS_WITHOUT_TOOL: u32 = 2;
/// After this many turns without a gain, the person is notified and the agent is told to try another approach.
const TURNS_BEFORE_ATTENTION: u32 = 10;

/// What the rules on being stuck remember of earlier turns.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub turns_without_tool: u32,
    /// Fingerprints of files and results together, newest first.
    pub seen: VecDeque<u64>,
    pub turns_in_seen_state: u32,
    pub note_of_running_turn: Option<u64>,
    pub note_of_last_turn: Option<u64>,
    pub note_repeated: bool,
    pub said_the_same_and_changed_nothing: bool,
    /// A turn has completed since the last round. Polls and retries are not turns.
    pub turn_awaits_round: bool,
    pub turns_since_best: u32,
    /// Turns in a row with no new best or, where there are no results, with the same output.
    pub turns_without_gain: u32,
    pub last_output: Option<u64>,
    /// The person has been told of the present run of such turns.
    pub asked_for_attention: bool,
}

/// What a round's checks showed. Test results stand in for the text, in which seeds and ports change at every run.
pub(crate) fn outcome(round: &Round) -> Option<u64> {
    let runs = round.hidden_checks().or(round.gates()).or(round.checks())?;
    // Where no test fails, the check fails for a reason that only its text shows.
    let Some(tests) = runs.tests.as_ref().filter(|tests| tests.counts.failed > 0) else {
        return Some(runs.last.output.fingerprint);
    };
    let names = tests.failing.iter().map(|test| text::fingerprint(&test.name));
    let counts = [tests.counts.passed.unwrap_or(0), tests.counts.failed, tests.counts.skipped];
    // A sum, because tests report in any order.
    Some(names.fold(text::fingerprint(&format!("{counts:?}")), u64::wrapping_add))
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

    pub(crate) fn round_ended(&mut self, round: &Round, is_new_best: bool) {
        let follows_turn = std::mem::take(&mut self.turn_awaits_round);
        self.count_states(round, follows_turn);
        self.count_gains(round, is_new_best, follows_turn);
    }

    fn count_states(&mut self, round: &Round, follows_turn: bool) {
        // A workspace that could not be read in time proves nothing, and so counts as a new state.
        let state = round.files().zip(outcome(round)).map(|(files, outcome)| files.state ^ outcome.rotate_left(1));
        let seen_before = state.is_some_and(|state| self.seen.contains(&state));
        if let Some(state) = state
            && !seen_before
        {
            self.seen.truncate(REMEMBERED_STATES - 1);
            self.seen.push_front(state);
        }
        let unchanged = round.changes().is_some_and(|changes| changes.changed == 0);
        if follows_turn {
            self.turns_in_seen_state = if seen_before { self.turns_in_seen_state + 1 } else { 0 };
            self.said_the_same_and_changed_nothing = self.note_repeated && unchanged;
        } else {
            // Progress between turns, by the agent's tasks or by a turn that failed, is progress too.
            self.turns_in_seen_state = if seen_before { self.turns_in_seen_state } else { 0 };
            self.said_the_same_and_changed_nothing &= unchanged;
        }
    }

    fn count_gains(&mut self, round: &Round, is_new_best: bool, follows_turn: bool) {
        self.turns_since_best = if is_new_best { 0 } else { self.turns_since_best + u32::from(follows_turn) };
        let output = round.last_run().map(|run| run.output.fingerprint);
        let earlier_output = std::mem::replace(&mut self.last_output, output);
        let has_results = round.tests().is_some() || round.score().is_some();
        let has_new_output = output.is_none() || (earlier_output.is_some() && output != earlier_output);
        if is_new_best || (!has_results && has_new_output) {
            self.turns_without_gain = 0;
            self.asked_for_attention = false;
        } else if follows_turn {
            self.turns_without_gain += 1;
        }
    }

    /// How many turns have brought no gain, if those are so many that something should change.
    pub(crate) fn long_without_gain(&self) -> Option<u32> {
        (self.turns_without_gain >= TURNS_BEFORE_ATTENTION).then_some(self.turns_without_gain)
    }

    /// Why the goal is stuck, if it is.
    pub(crate) fn stuck(&self, spec: &Spec) -> Option<String> {
        let (stuck_after, plateau) = (spec.limits.stuck_after, spec.plateau());
        // With a score, an experiment that was tried and taken back is honest work.
        let counts_states = spec.scoring.is_none();
        if plateau > 0 && self.turns_since_best >= plateau {
            Some(format!("it made no progress: {} in a row brought no new best", units::count(plateau.into(), "turn")))
        } else if stuck_after == 0 {
            None
        } else if self.turns_without_tool >= MAX_TURNS_WITHOUT_TOOL {
            Some("it made no progress: two turns in a row called no tool".into())
        } else if counts_states && self.turns_in_seen_state >= stuck_after {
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
