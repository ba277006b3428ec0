//! `edit`, `pause`, `resume`, `clear` and `report`. A refused command changes nothing.

use super::{Caller, Engine};
use crate::{
    Actor, AgentState, Goal, GoalId, MAX_TEXT_BYTES, Options, Refusal, ReportKind, Status, Target,
    goal::FirstCheck,
    phase::{Ending, PausedBy, Phase, SendState, Wait},
};

impl Engine {
    /// Runs a command on a goal that the caller may change. `change` must refuse before it changes anything.
    pub(super) fn control(
        &mut self,
        caller: &Caller,
        id: GoalId,
        change: impl FnOnce(&mut Self, &mut Goal, &Actor) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let changed = self.with_goal(id, |engine, goal| {
            let caller = &engine.identify(caller)?;
            Self::may_change(caller, goal)?;
            change(engine, goal, caller)
        });
        changed.unwrap_or(Err(Refusal::UnknownGoal(id)))
    }

    /// A goal's environment has been recorded anew, without these variables.
    pub fn environment_changed(&mut self, id: GoalId, withheld: Vec<String>) {
        self.with_goal(id, |_, goal| goal.withhold(withheld));
    }

    /// `withheld` is given where the check's environment is recorded anew.
    pub fn edit(
        &mut self,
        caller: &Caller,
        id: GoalId,
        options: &Options,
        withheld: Option<Vec<String>>,
    ) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, caller| {
            if goal.status().is_final() {
                return Err(Refusal::Final(id, goal.status()));
            }
            let spec = goal.spec.clone().with(options);
            spec.validate()?;
            Self::may_use(caller, options)?;
            options.require_time_left(engine.now)?;
            engine.validate_spec(&goal.host, &spec)?;
            if let Some(agent) = goal.agent.clone()
                && (spec.keep != goal.spec.keep || spec.folder != goal.spec.folder)
            {
                engine.validate_keep(&Target::Agent(agent), &spec)?;
            }
            if let Some(withheld) = withheld {
                goal.withhold(withheld);
            }
            if spec == goal.spec {
                return Ok(());
            }
            if !spec.same_terms(&goal.spec) {
                // The terms are now the editor's: an agent must not rewrite a check that a person has unsandboxed.
                goal.set_by = caller.clone();
                goal.rules.approved = false;
                goal.rules.report.take_if(|report| *report == ReportKind::Done);
                goal.rules.progress.reset_counts();
            }
            if !spec.measures_the_same(&goal.spec) {
                goal.measures.forget_results();
                goal.rules.refuted = None;
                engine.stop_measuring_start(id);
            }
            if spec.sandbox != goal.spec.sandbox {
                goal.rules.denial = None;
            }
            goal.folder = spec.folder.clone().or(goal.folder.take());
            goal.spec = spec;
            goal.updated_at = engine.now;
            match goal.phase {
                Phase::Working => engine.enforce_budget(goal),
                Phase::Checking { .. }
                | Phase::Judging { .. }
                | Phase::Sent {
                    state: SendState::Queued | SendState::Retrying { .. } | SendState::Stalled(_), ..
                }
                | Phase::Waiting(Wait::Pending { .. } | Wait::OwnJob { .. } | Wait::Tasks | Wait::NextTurn) => {
                    goal.rules.wait_ends = None;
                    engine.enter(goal, Phase::Due);
                }
                _ => {}
            }
            engine.record(goal, "edited");
            Ok(())
        })
    }

    pub fn pause(&mut self, caller: &Caller, id: GoalId) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, caller| {
            match goal.status() {
                status if status.is_final() => return Err(Refusal::Final(id, status)),
                status if !status.is_open() => return Err(Refusal::NotOpen(id, status)),
                _ if goal.agent.is_none() => {
                    return Err(Refusal::Invalid(format!(
                        "the task of {id} does not exist yet; clear the goal instead"
                    )));
                }
                _ => {}
            }
            let (by, reason) = match caller {
                Actor::Person => (PausedBy::Person, "a person paused it"),
                Actor::Agent(_) => (PausedBy::Agent, "an agent paused it"),
            };
            match &mut goal.phase {
                // A person takes over an agent's pause, so that no agent can end it.
                Phase::Paused { by: earlier @ PausedBy::Agent, .. } => *earlier = by,
                Phase::Paused { .. } => {}
                _ => engine.enter(goal, Phase::Paused { reason: reason.into(), by }),
            }
            Ok(())
        })
    }

    pub fn resume(&mut self, caller: &Caller, id: GoalId, reset_budget: bool) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, caller| {
            let status = goal.status();
            if status.is_final() {
                return Err(Refusal::Final(id, status));
            }
            let clock = engine.meta.work_clock;
            let stalled = matches!(goal.phase, Phase::Sent { state: SendState::Ignored, .. });
            if matches!(status, Status::Active | Status::Waiting) && !stalled {
                if reset_budget && caller.agent() != goal.agent.as_ref() {
                    goal.ledger.granted_at = goal.usage(clock);
                }
                return Ok(());
            }
            Self::may_restart(caller, goal)?;
            engine.may_start_work(caller)?;
            let Some(agent) = goal.agent.clone() else { return Err(Refusal::Final(id, status)) };
            // A host that starts again with a new store hands out the old ids again.
            if engine.agent(&agent).is_some_and(|agent| agent.first_goal.is_none_or(|first| first > id)) {
                return Err(Refusal::AgentReplaced(id));
            }
            if let Some(newer) = engine.validate_agent(caller, &agent)?.filter(|open| open.id != id) {
                return Err(Refusal::NewerGoal { goal: id, newer: newer.id });
            }
            if goal.spec.limits.until.is_some_and(|until| until <= engine.now) {
                return Err(Refusal::DeadlinePassed(id));
            }
            if reset_budget {
                engine.agent_mut(&agent).own_goals_in_a_row += u32::from(caller.is(&agent));
                goal.ledger.granted_at = goal.usage(clock);
            } else if let Some(budget) = goal.usage_of_budget(clock).spent(&goal.spec.limits) {
                return Err(Refusal::BudgetSpent { goal: id, spent: budget.reason(), flag: budget.flag() });
            }
            engine.lift_halt(&agent, caller);
            let rules = &mut goal.rules;
            // Only the next turn can show whether the plan's window has been reset.
            rules.quota = None;
            rules.progress.reset_counts();
            // A person may have changed the files since the turn that was last measured.
            rules.row_is_closed |= rules.row.as_ref().is_some_and(|row| row.measure.snapshot.is_some());
            rules.errors_in_a_row = 0;
            rules.usage_limit = None;
            rules.outage = None;
            rules.judge_outage = None;
            rules.own_job = None;
            rules.judge_faults_in_a_row = 0;
            rules.approved |= caller.is_person();
            // The judge would read the same reply, and find it blocked again before the agent had a turn.
            if status == Status::Blocked
                && let Some(turn) = &mut rules.last_turn
            {
                turn.reply = None;
            }
            if rules.first_check == FirstCheck::PassedAlready {
                rules.first_check = FirstCheck::Done;
            }
            engine.carry_on(goal);
            Ok(())
        })
    }

    pub fn clear(&mut self, caller: &Caller, id: GoalId) -> Result<(), Refusal> {
        self.control(caller, id, |engine, goal, caller| {
            let reason = if caller.is_person() { "a person cleared it" } else { "an agent cleared it" }.into();
            match goal.status() {
                Status::Cleared => {}
                Status::Met => return Err(Refusal::Final(id, Status::Met)),
                status if !status.is_open() => engine.end_without_news(goal, Ending::Cleared, reason),
                _ if goal.lead.as_ref().is_some_and(|lead| caller.is(lead)) => {
                    engine.end_without_news(goal, Ending::Cleared, reason);
                    engine.notify(goal);
                }
                _ => {
                    Self::may_restart(caller, goal)?;
                    engine.end(goal, Ending::Cleared, reason);
                }
            }
            Ok(())
        })
    }

    pub fn report(&mut self, caller: &Caller, kind: ReportKind, note: &str) -> Result<GoalId, Refusal> {
        let Actor::Agent(id) = &self.identify(caller)? else { return Err(Refusal::AgentOnly("report on a goal")) };
        if note.len() > MAX_TEXT_BYTES {
            return Err(Refusal::Invalid("the note is over 16 KiB; shorten it".into()));
        }
        if kind != ReportKind::Done && note.trim().is_empty() {
            return Err(Refusal::Invalid(
                "the note is empty; say what you did, what you wait for, or what blocks you".into(),
            ));
        }
        let agent = self.agent(id).ok_or_else(|| Refusal::UnknownCaller(id.clone()))?;
        let idle = matches!(agent.state(), AgentState::Idle | AgentState::Held | AgentState::Closed);
        let goal = agent.goal.ok_or_else(|| Refusal::NoOpenGoal(id.clone()))?;
        self.with_goal(goal, |engine, goal| {
            engine.take_report(goal, kind, note);
            match kind {
                ReportKind::Blocked if idle => engine.give_up(goal),
                ReportKind::Done if idle && goal.spec.decided_by_report() && !goal.is_paused() => {
                    engine.enter(goal, Phase::Due);
                }
                _ => {}
            }
        });
        Ok(goal)
    }
}
