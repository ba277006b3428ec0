//! A goal's test results and scores, in words and as a small chart.

use lookout_core::{TestCounts, units};
use lookout_protocol::view::{GoalView, ResultsView, TurnView};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NO_VALUE: char = '·';

/// `4 failed, 57 passed`, `score 41.5`, or both.
pub fn words(results: ResultsView) -> Option<String> {
    let score = results.score.map(|score| format!("score {score}"));
    let parts: Vec<String> = score.into_iter().chain(results.tests.map(counts)).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn counts(tests: TestCounts) -> String {
    let all = [(tests.failed, "failed"), (tests.passed.unwrap_or(0), "passed"), (tests.skipped, "skipped")];
    let parts: Vec<String> =
        all.iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!("{count} {how}")).collect();
    if !parts.is_empty() {
        parts.join(", ")
    } else if tests.passed.is_none() {
        "none failed".into()
    } else {
        "no tests".into()
    }
}

/// The number that a goal's chart shows: its score if it has had one, and otherwise how many tests fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plotted {
    Score,
    FailingTests,
}

impl Plotted {
    /// `None` if the goal has no results at all.
    pub fn of(goal: &GoalView) -> Option<Self> {
        let best = goal.best?;
        Some(if best.score.is_some() { Self::Score } else { Self::FailingTests })
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Score => "Score",
            Self::FailingTests => "Failing",
        }
    }

    fn value(self, results: ResultsView) -> Option<f64> {
        match self {
            Self::Score => results.score.map(f64::from),
            Self::FailingTests => results.tests.map(|tests| tests.failed as f64),
        }
    }

    pub fn text(self, results: ResultsView) -> Option<String> {
        match self {
            Self::Score => results.score.map(|score| score.to_string()),
            Self::FailingTests => results.tests.map(|tests| tests.failed.to_string()),
        }
    }

    /// One bar for the start and one for each turn, or for the latest `most` of those.
    pub fn chart(self, goal: &GoalView, most: usize) -> String {
        let turns = goal.turn_log.iter().flatten().map(TurnView::results);
        let values: Vec<Option<f64>> =
            std::iter::once(goal.start).chain(turns).map(|results| self.value(results)).collect();
        let values = &values[values.len().saturating_sub(most)..];
        let known = || values.iter().flatten().copied();
        let lowest = if self == Self::FailingTests { 0.0 } else { known().fold(f64::INFINITY, f64::min) };
        let range = known().fold(f64::NEG_INFINITY, f64::max) - lowest;
        let bar = |value: f64| {
            let height = if range > 0.0 { (value - lowest) / range * (BARS.len() - 1) as f64 } else { 0.0 };
            BARS[(height.round() as usize).min(BARS.len() - 1)]
        };
        values.iter().map(|value| value.map_or(NO_VALUE, bar)).collect()
    }

    /// `53 at the start, 4 at best (turn 3), 61 in the last turn`.
    pub fn course(self, goal: &GoalView) -> String {
        let mut parts = Vec::new();
        match (self.text(goal.start), goal.best_turn) {
            (Some(start), Some(0)) if goal.turns > 0 => parts.push(format!("{start} at the start, which is the best")),
            (Some(start), _) => parts.push(format!("{start} at the start")),
            (None, _) => {}
        }
        if let Some((best, turn @ 1..)) = goal.best.and_then(|best| self.text(best)).zip(goal.best_turn) {
            parts.push(format!("{best} at best ({})", units::turn(turn)));
        }
        if goal.turns > 0 {
            let mut last = self.text(goal.last).unwrap_or_else(|| "unknown".into());
            if goal.refuted.is_some() {
                last = format!("a refuted {last}");
            }
            parts.push(format!(
                "{last} {}",
                if goal.status.is_open() { "in the latest turn" } else { "in the last turn" }
            ));
        }
        parts.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_say_only_what_is_known() {
        let of = |passed, failed, skipped| counts(TestCounts { passed, failed, skipped });
        assert_eq!(of(Some(57), 4, 0), "4 failed, 57 passed");
        assert_eq!(of(Some(0), 0, 9), "9 skipped");
        assert_eq!(of(Some(0), 0, 0), "no tests");
        assert_eq!(of(None, 0, 0), "none failed");
    }
}
