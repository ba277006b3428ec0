//! Follows the state of the work from turn to turn: at the start, at its best, and now.

use crate::{CheckSummary, Measure, Round, RunResult, SnapshotId, Spec, text};

/// With more failing tests than this, a continuation compares their numbers and not their names.
const MAX_REMEMBERED_NAMES: usize = 100;
const MAX_NAME_BYTES: usize = 120;

/// What a goal's rounds have measured.
#[derive(Clone, Debug, Default)]
pub struct Measures {
    pub start: Measure,
    /// The check that measured the start.
    pub start_check: Option<CheckSummary>,
    /// What each check and gate showed on the start's files, as far as they have run there.
    pub start_runs: Vec<RunResult>,
    pub best: Option<Best>,
    /// Of the latest round.
    pub last: Findings,
    /// Of the last round before the latest turn, to tell what that turn changed.
    pub before: Findings,
    /// The files as lookout last saw or left them.
    pub files: Option<SnapshotId>,
    /// What the latest snapshot could not hold, or why there is none.
    pub unrecorded: Option<String>,
}

/// The best state so far. Turn 0 is the start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Best {
    pub turn: u32,
    pub measure: Measure,
}

/// A measure, with the names of the tests that failed.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub measure: Measure,
    /// `None` unless it would name them all.
    pub failing: Option<Vec<String>>,
    /// The round was refuted or changed a protected file, so its results prove nothing.
    pub is_void: bool,
}

impl Findings {
    pub(crate) fn of(round: &Round) -> Self {
        let tests = round.tests();
        let named = tests.filter(|tests| tests.complete && tests.failing.len() <= MAX_REMEMBERED_NAMES);
        Self {
            measure: Measure {
                snapshot: round.snapshot().and_then(|snapshot| snapshot.id.clone()),
                tests: tests.map(|tests| tests.counts),
                score: round.score().filter(|_| !round.hidden_check_failed()),
            },
            failing: named
                .map(|tests| tests.failing.iter().map(|test| text::one_line(&test.name, MAX_NAME_BYTES)).collect()),
            is_void: !round.violated().is_empty(),
        }
    }
}

impl Measures {
    /// Takes in a round that followed this turn, and says whether it is the new best.
    pub(crate) fn record(&mut self, round: &Round, turn: u32, is_refuted: bool, spec: &Spec) -> bool {
        self.last = Findings::of(round);
        self.last.is_void |= is_refuted;
        let commands = round.verification().into_iter().flat_map(|found| &found.commands);
        self.remember_start_runs(commands.filter_map(|command| command.known_start()));
        if turn == 0 && self.start.snapshot.is_some() && self.start.snapshot == self.last.measure.snapshot {
            self.remember_start_runs(round.results());
        }
        if let Some(snapshot) = round.snapshot() {
            self.files.clone_from(&snapshot.id);
            self.unrecorded.clone_from(&snapshot.unrecorded);
        }
        if turn == 0 {
            // The snapshot that `set` took is the start, whatever a check has written since.
            let snapshot = self.start.snapshot.take().or(self.last.measure.snapshot.clone());
            self.start = Measure { snapshot, ..self.last.measure.clone() };
            self.start_check = round.last_run().map(|run| run.summary.clone());
        }
        !self.last.is_void && self.offer(turn, self.last.measure.clone(), spec)
    }

    /// Takes in a run of the checks on the start's files, which ended while the first turn was under way.
    pub(crate) fn record_start(&mut self, round: &Round, spec: &Spec) {
        self.before = Findings::of(round);
        self.before.measure.snapshot.clone_from(&self.start.snapshot);
        self.start = self.before.measure.clone();
        self.start_check = round.last_run().map(|run| run.summary.clone());
        self.remember_start_runs(round.results());
        self.last = self.before.clone();
        self.offer(0, self.start.clone(), spec);
    }

    fn remember_start_runs<'a>(&mut self, runs: impl Iterator<Item = &'a RunResult>) {
        for run in runs {
            if !self.start_runs.iter().any(|known| known.command == run.command) {
                self.start_runs.push(run.without_text());
            }
        }
    }

    /// A tie goes to the earlier turn.
    fn offer(&mut self, turn: u32, measure: Measure, spec: &Spec) -> bool {
        let is_best = measure.has_results()
            && self.best.as_ref().is_none_or(|best| measure.is_better_than(&best.measure, spec.aim()));
        if is_best {
            self.best = Some(Best { turn, measure });
        }
        is_best
    }

    /// The best turn, if it is strictly better than the last.
    pub fn better_than_last(&self, spec: &Spec) -> Option<&Best> {
        let nothing = Measure::default();
        let last = if self.last.is_void { &nothing } else { &self.last.measure };
        self.best.as_ref().filter(|best| best.measure.is_better_than(last, spec.aim()))
    }

    /// A turn has ended.
    pub(crate) fn next_turn(&mut self) {
        self.before = self.last.clone();
        // After a restore, the turn began with other files than the last round saw.
        if self.files != self.last.measure.snapshot {
            let known = self.best.iter().map(|best| &best.measure).chain([&self.start]);
            let measure = known.into_iter().find(|measure| measure.snapshot == self.files).cloned().unwrap_or_default();
            self.before = Findings { measure, ..Findings::default() };
        }
    }

    /// Results of other checks cannot be compared with those to come.
    pub(crate) fn forget_results(&mut self) {
        self.start_runs.clear();
        self.best = None;
        self.before = Findings::default();
        self.last = Findings {
            measure: Measure { snapshot: self.last.measure.snapshot.take(), ..Measure::default() },
            ..Findings::default()
        };
        self.start = Measure { snapshot: self.start.snapshot.take(), ..Measure::default() };
    }
}
