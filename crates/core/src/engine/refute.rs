//! What follows from a pass that the evidence refutes: another turn, then a person's decision.

use super::{Caller, Engine};
use crate::{
    Decider, Goal, GoalId, Refusal, Round, Spec, Status,
    continuation::Objection,
    phase::Ending,
    text,
    verify::{Refuted, Verdict},
};

const MAX_EXPLANATION_BYTES: usize = 2000;

/// What else would have had to happen for a refuted pass to meet the goal.
fn steps_left_out(spec: &Spec, round: &Round) -> Vec<&'static str> {
    let steps = [
        (!spec.is_good_enough(round.score()), "its score has not reached a target"),
        (!spec.hidden_checks.is_empty() && round.hidden_check().is_none(), "its hidden checks never ran"),
        (spec.judge, "the judge was never asked"),
        (spec.decided_by_report(), "no check decides it, and no report of the agent's was taken"),
    ];
    steps.into_iter().filter(|(is_left_out, _)| *is_left_out).map(|(_, step)| step).collect()
}

impl Engine {
    pub(super) fn refute(&mut self, goal: &mut Goal, round: &Round, verdict: &Verdict, earlier: Option<Refuted>) {
        let Some(doubt) = &verdict.refutation else { return };
        let (fingerprint, turns) = (doubt.fingerprint(), goal.ledger.total.turns);
        let mut remarks = verdict.remarks();
        for step in steps_left_out(&goal.spec, round) {
            remarks.unverified.push(step.into());
            remarks.warnings.push(step.into());
        }
        goal.rules.refuted = Some(Refuted { fingerprint, turns, reason: doubt.describe(), remarks });
        // Only a refutation after a new completed turn counts as the second, and not one after a resume or a restart.
        let insists = earlier.is_some_and(|earlier| earlier.fingerprint == fingerprint && earlier.turns < turns);
        if !insists {
            return self.after_unmet_round(goal, round, Some(Objection::Refuted(doubt)));
        }
        if let Some(reply) = goal.rules.last_turn.as_ref().and_then(|turn| turn.reply.as_ref()) {
            goal.note = Some(text::clip_middle(reply.trim(), MAX_EXPLANATION_BYTES).into());
        }
        let reason = format!("its pass was refuted twice in a row ({}), and a person has to decide", doubt.what);
        self.end(goal, Ending::Blocked(Decider::Check), reason);
    }

    /// A person ends as met a goal whose latest pass was refuted.
    pub fn accept(&mut self, caller: &Caller, id: GoalId) -> Result<(), Refusal> {
        if !self.identify(caller)?.is_person() {
            return Err(Refusal::AcceptByAgent);
        }
        self.control(caller, id, |engine, goal, _| {
            match goal.status() {
                Status::Met if goal.decided_by() == Some(Decider::Person) => return Ok(()),
                status if status.is_final() => return Err(Refusal::Final(id, status)),
                _ => {}
            }
            let refuted = goal.rules.refuted.take().ok_or(Refusal::NothingToAccept(id))?;
            goal.take_remarks(refuted.remarks);
            engine.end(goal, Ending::Met(Decider::Person), "a person accepted its pass, which was refuted".into());
            Ok(())
        })
    }
}
