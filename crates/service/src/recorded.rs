//! Finds the snapshot that a person means by `3`, `best` or `undo`, or says why there is none.

use lookout_core::{Goal, SnapshotId, TurnRow, units};
use lookout_protocol::{
    Error, Result,
    turn::{RestorePoint, Span, TurnName},
    view::SnapshotPair,
};

use crate::state::Service;

fn no_snapshot(goal: &Goal, number: u32) -> Error {
    let why = match &goal.measures.unrecorded {
        Some(why) if goal.measures.files.is_none() => why,
        _ if number == 0 => "the goal was set by lookout 0.1, or before its folder could be read",
        _ => "no check followed it, or it ended under lookout 0.1",
    };
    Error::Failed(format!(
        "{} of {} has no snapshot: {why}; `lookout show {1}` lists its turns",
        units::turn(number),
        goal.id
    ))
}

impl Service {
    fn row(&self, goal: &Goal, number: u32) -> Result<TurnRow> {
        let rows = self.store.turns(goal.id)?;
        let had = units::count(rows.len() as u64, "turn");
        let missing = || Error::Failed(format!("{} has no turn {number}; it has had {had}", goal.id));
        rows.into_iter().find(|row| row.number == number).ok_or_else(missing)
    }

    /// The turn's number, and its snapshot.
    fn turn_snapshot(&self, goal: &Goal, turn: TurnName) -> Result<(u32, SnapshotId)> {
        let measures = &goal.measures;
        let (number, snapshot) = match (turn, &measures.best) {
            (TurnName::START, _) => (0, measures.start.snapshot.clone()),
            (TurnName::Number(number), _) => (number, self.row(goal, number)?.measure.snapshot),
            (TurnName::Best, Some(best)) => (best.turn, best.measure.snapshot.clone()),
            (TurnName::Best, None) => {
                return Err(Error::Failed(format!(
                    "{} has no best turn, because no check of it gave test results or a score; give a turn's number",
                    goal.id
                )));
            }
            (TurnName::Last, _) => {
                let checked = self.store.turns(goal.id)?.into_iter().rfind(|row| row.measure.snapshot.is_some());
                let newest = goal.rules.row.as_ref().map_or(0, |row| row.number);
                (checked.map_or(newest, |row| row.number), measures.last.measure.snapshot.clone())
            }
        };
        Ok((number, snapshot.ok_or_else(|| no_snapshot(goal, number))?))
    }

    pub(crate) fn snapshots_of(&self, goal: &Goal, span: Span) -> Result<SnapshotPair> {
        let (from, to) = match span {
            Span::Between { from, to } => (self.turn_snapshot(goal, from)?.1, self.turn_snapshot(goal, to)?.1),
            Span::Turn(turn) => match self.turn_snapshot(goal, turn)? {
                (0, _) => return Err(Error::Failed("the start changed nothing; give a turn from 1 on".into())),
                (number, to) => (self.row(goal, number)?.base.ok_or_else(|| no_snapshot(goal, number - 1))?, to),
            },
        };
        Ok(SnapshotPair { goal: goal.id, from, to })
    }

    /// The turn's number, unless this is an undo, and the snapshot.
    pub(crate) fn restore_point(&self, goal: &Goal, point: RestorePoint) -> Result<(Option<u32>, SnapshotId)> {
        let restores = self.store.restores(goal.id)?;
        let position = match point {
            RestorePoint::Turn(turn) => return self.turn_snapshot(goal, turn).map(|(number, id)| (Some(number), id)),
            // A restore that follows one which was cut short only finishes it, so both are undone together.
            RestorePoint::Undo => restores.iter().skip(1).take_while(|earlier| !earlier.finished).count(),
            RestorePoint::UndoNumber(number) => (number as usize).saturating_sub(1),
        };
        let kept = units::count(restores.len() as u64, "restore");
        let missing = || Error::Failed(format!("there is nothing to undo: {} has {kept} on record", goal.id));
        Ok((None, restores.get(position).ok_or_else(missing)?.replaced.clone()))
    }
}
