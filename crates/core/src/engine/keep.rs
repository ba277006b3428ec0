//! When files are put back: by lookout itself under `--keep`, or by a person's `restore`.

use super::{Caller, Effect, Engine};
use crate::{
    Best, Goal, GoalId, Keep, Refusal, RoundNumber, SnapshotId, Spec, Target, TurnEnding,
    phase::{AfterRestore, Ending, Phase},
    text, units,
};

const MAX_DETAIL_BYTES: usize = 400;

/// Why the files that `--keep` asked for were not put back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RestoreFailure {
    /// Someone else is at work in the folder.
    Skipped(String),
    Failed(String),
}

impl Engine {
    /// Another open goal in this folder. `--keep` would undo its work.
    fn neighbour(&self, folder: Option<&str>, is_own: impl Fn(&Goal) -> bool) -> Option<GoalId> {
        let shares_it = |goal: &&Goal| {
            let lead_folder = || self.agent(goal.lead.as_ref()?)?.folder();
            folder.is_some() && goal.folder.as_deref().or_else(lead_folder) == folder
        };
        self.open_goals().filter(shares_it).find(|goal| !is_own(goal)).map(|goal| goal.id)
    }

    pub(super) fn validate_keep(&self, target: &Target, spec: &Spec) -> Result<(), Refusal> {
        // Only a person may choose `--keep`, and only an agent may set a goal on an upcoming task.
        let Target::Agent(agent) = target else { return Ok(()) };
        if spec.keep == Keep::Last {
            return Ok(());
        }
        let folder = spec.folder.as_deref().or_else(|| self.agent(agent)?.folder());
        match self.neighbour(folder, |goal| goal.agent.as_ref() == Some(agent)) {
            Some(other) => Err(Refusal::SharedFolder(other)),
            None => Ok(()),
        }
    }

    /// Ends a goal as `limited` or `stuck`, after putting its best turn back if that was asked for.
    pub(super) fn end_short(&mut self, goal: &mut Goal, ending: Ending, reason: String) {
        let best = match goal.spec.keep {
            Keep::Last => None,
            Keep::Best => goal.measures.better_than_last(&goal.spec).cloned(),
            Keep::Improvements => {
                Self::best_to_go_back_to(goal).or(goal.measures.better_than_last(&goal.spec).cloned())
            }
        };
        match best {
            Some(best) => self.begin_restore(goal, best, AfterRestore::End { ending, reason }),
            None => self.end(goal, ending, reason),
        }
    }

    /// Under `--keep improvements`, the best turn, if the turn that has just completed was no better.
    pub(super) fn best_to_go_back_to(goal: &Goal) -> Option<Best> {
        let row = goal.rules.row.as_ref()?;
        let best = goal.measures.best.as_ref()?;
        let is_due =
            goal.spec.keep == Keep::Improvements && row.ending == TurnEnding::Completed && !goal.rules.row_is_closed;
        let has_other_files = best.turn != row.number && best.measure.snapshot != goal.measures.files;
        (is_due && has_other_files).then(|| best.clone())
    }

    pub(super) fn begin_restore(&mut self, goal: &mut Goal, best: Best, then: AfterRestore) {
        goal.rules.row_is_closed = true;
        let round = goal.next_round();
        self.enter(goal, Phase::Restoring { round, best, then });
        self.restores_to_start.insert(goal.id);
    }

    /// A restore waits until the log has been read to its end, which may show that a turn has begun.
    pub(super) fn start_restores(&mut self) {
        for id in self.restores_to_start.clone() {
            let Some(goal @ Goal { phase: Phase::Restoring { round, best, .. }, .. }) = self.open_goal(id) else {
                self.restores_to_start.remove(&id);
                continue;
            };
            if !self.is_current(&goal.host) {
                continue;
            }
            let round = *round;
            match (self.neighbour(goal.folder.as_deref(), |other| other.id == id), best.measure.snapshot.clone()) {
                (Some(other), _) => {
                    self.restore_ended(
                        id,
                        round,
                        Err(RestoreFailure::Skipped(format!("{other} is open in the same folder"))),
                    );
                }
                (None, None) => {
                    self.restore_ended(id, round, Err(RestoreFailure::Failed("they were not recorded".into())))
                }
                (None, Some(snapshot)) => self.step.effects.push(Effect::Restore { goal: id, round, snapshot }),
            }
            self.restores_to_start.remove(&id);
        }
    }

    /// What came of an [`Effect::Restore`]: the files that it left alone, or why it did nothing.
    pub fn restore_ended(&mut self, id: GoalId, number: RoundNumber, result: Result<Vec<String>, RestoreFailure>) {
        let Some(Phase::Restoring { round, best, then }) = self.open_goal(id).map(|goal| goal.phase.clone()) else {
            return;
        };
        if round != number {
            return;
        }
        let turn = units::turn(best.turn);
        self.with_goal(id, |engine, goal| match result {
            Ok(left_alone) => {
                goal.measures.files = best.measure.snapshot;
                if !left_alone.is_empty() {
                    goal.warn(format!("--keep could not put back: {}", text::some_of(&left_alone)));
                }
                match then {
                    AfterRestore::End { ending, reason } => {
                        engine.end(goal, ending, format!("{reason}; the files of {turn}, its best, were put back"));
                    }
                    AfterRestore::Continue { text } => engine.send_continuation(goal, text),
                }
            }
            Err(failure) => {
                let (RestoreFailure::Skipped(why) | RestoreFailure::Failed(why)) = &failure;
                let trouble =
                    format!("the files of {turn} were not put back: {}", text::one_line(why, MAX_DETAIL_BYTES));
                match (then, &failure) {
                    (AfterRestore::End { ending, reason }, _) => {
                        goal.warn(trouble);
                        engine.end(goal, ending, reason);
                    }
                    (AfterRestore::Continue { .. }, RestoreFailure::Failed(_)) => {
                        engine.pause_for_person(goal, trouble)
                    }
                    // The continuation tells of a restore, so a new round has to write another.
                    (AfterRestore::Continue { .. }, RestoreFailure::Skipped(_)) => {
                        engine.ask_attention(goal, trouble);
                        engine.enter(goal, Phase::Due);
                    }
                }
            }
        });
    }

    /// Refuses a `restore` that the caller may not make now. The service knows which agents are in the folder.
    pub fn may_restore(&self, caller: &Caller, goal: &Goal) -> Result<(), Refusal> {
        if !self.identify(caller)?.is_person() {
            Err(Refusal::RestoreByAgent)
        } else if goal.status().is_open() && !goal.is_paused() {
            Err(Refusal::RestoreWhileOpen(goal.id))
        } else {
            Ok(())
        }
    }

    /// A person has put the goal's folder back to this snapshot.
    pub fn restored(&mut self, id: GoalId, snapshot: SnapshotId) {
        self.with_goal(id, |engine, goal| {
            goal.measures.files = Some(snapshot);
            goal.rules.row_is_closed = true;
            goal.updated_at = engine.now;
            engine.record(goal, "restored");
        });
    }
}
