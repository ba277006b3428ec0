//! Starts rounds, and takes their results in. What follows from a result is in `verdict.rs`.

use super::{Effect, Engine};
use crate::{
    Agent, AgentId, AgentSandbox, CheckSandbox, FinishedRound, Goal, GoalId, Keep, Plan, Purpose, Round, RoundError,
    RoundNumber, SandboxChoice, SnapshotResult, Start, continuation,
    denial::Denial,
    phase::{Ending, Phase},
    verify::Verdict,
};

/// What confines the goal's checks, or `None` while the agent's own sandbox is not known.
pub(super) fn check_sandbox(goal: &Goal, agent: &Agent) -> Option<CheckSandbox> {
    // lookout's sandbox can write where a read-only agent cannot, so only a person's choice of it replaces the agent's.
    match (goal.spec.sandbox, goal.set_by.is_person(), &agent.sandbox) {
        (SandboxChoice::None, true, _) => Some(CheckSandbox::None),
        (SandboxChoice::Workspace, true, _) | (SandboxChoice::Workspace, _, AgentSandbox::None) => {
            Some(CheckSandbox::Workspace)
        }
        (_, _, AgentSandbox::Host(state)) => Some(CheckSandbox::Host(state.clone())),
        (_, _, AgentSandbox::None) => Some(CheckSandbox::None),
        (_, _, AgentSandbox::Unknown) => None,
    }
}

impl Goal {
    /// Where its checks run.
    pub(super) fn folder_for(&self, agent: &Agent) -> Option<String> {
        self.spec.folder.as_deref().or(agent.folder()).map(Into::into)
    }
}

impl Engine {
    /// Gives a goal that has just been set the snapshot of its start.
    pub fn starts_from(&mut self, id: GoalId, snapshot: SnapshotResult) {
        self.with_goal(id, |_, goal| {
            let measures = &mut goal.measures;
            measures.start.snapshot.clone_from(&snapshot.id);
            measures.last.measure.snapshot.clone_from(&snapshot.id);
            measures.files = snapshot.id;
            measures.unrecorded = snapshot.unrecorded;
        });
    }

    /// The sandbox that a folder must be writable in, if this agent's goal is to have it as its `--folder`.
    pub fn sandbox_of(&self, agent: &AgentId) -> Option<&str> {
        match &self.agent(agent)?.sandbox {
            AgentSandbox::Host(state) => Some(state),
            AgentSandbox::None | AgentSandbox::Unknown => None,
        }
    }

    /// A score and `--keep` are judged against the start, so it is measured although the agent has begun.
    pub(super) fn want_start_measured(&mut self, goal: &Goal) {
        if matches!(goal.phase, Phase::Working) && (goal.spec.scoring.is_some() || goal.spec.keep != Keep::Last) {
            self.starts_to_measure.insert(goal.id);
        }
    }

    pub(super) fn start_due_rounds(&mut self) {
        for id in self.starts_to_measure.clone() {
            self.measure_start(id);
        }
        let is_ready = |goal: &Goal| {
            let hook_is_away =
                self.agent_of(goal).and_then(|agent| agent.hold.as_ref()).is_some_and(|hold| !hold.attached);
            self.sees_agent(goal) && !hook_is_away && !self.start_rounds.contains_key(&goal.id)
        };
        let ready = self.due.iter().copied().filter(|id| self.open_goal(*id).is_some_and(is_ready));
        for id in ready.collect::<Vec<_>>() {
            self.with_goal(id, Self::start_round);
        }
    }

    fn measure_start(&mut self, id: GoalId) {
        let goal = self.open_goal(id).filter(|goal| matches!(goal.phase, Phase::Working) && goal.rules.row.is_none());
        let Some(goal) = goal.filter(|goal| !self.needs_approval(goal)) else {
            self.starts_to_measure.remove(&id);
            return;
        };
        // The turn's first events will tell the folder and the sandbox.
        if !self.is_current(&goal.host) || !self.can_run_commands(goal) {
            return;
        }
        self.starts_to_measure.remove(&id);
        self.with_goal(id, |engine, goal| {
            if let Some(plan) = engine.plan(goal, Purpose::Start) {
                engine.start_rounds.insert(id, plan.round);
                engine.step.effects.push(Effect::StartRound(plan.into()));
            }
        });
    }

    /// Otherwise a turn may be running unseen, and no verdict may be given.
    pub(super) fn sees_agent(&self, goal: &Goal) -> bool {
        self.is_current(&goal.host) && self.agent_of(goal).is_none_or(|agent| agent.away.is_none())
    }

    fn can_run_commands(&self, goal: &Goal) -> bool {
        self.agent_of(goal)
            .is_some_and(|agent| goal.folder_for(agent).is_some() && check_sandbox(goal, agent).is_some())
    }

    fn start_round(&mut self, goal: &mut Goal) {
        if self.needs_approval(goal) {
            return self.ask_approval(goal);
        }
        // The first turn will tell the folder and the sandbox.
        let puts_off_checks = goal.spec.runs_commands() && !self.can_run_commands(goal);
        let Some(mut plan) = self.plan(goal, Purpose::Verdict) else { return };
        if puts_off_checks {
            if goal.ledger.total.turns > 0 {
                let reason =
                    "its check cannot start: the host has not said in which folder and sandbox the agent works";
                return self.end(goal, Ending::Broken, reason.into());
            }
            plan.spec = plan.spec.without_commands();
        }
        if !plan.spec.runs_commands() && !plan.prove_access {
            plan.sandbox = CheckSandbox::None;
        }
        self.enter(goal, Phase::Checking { round: plan.round, puts_off_checks });
        self.step.effects.push(Effect::StartRound(plan.into()));
    }

    fn plan(&self, goal: &mut Goal, purpose: Purpose) -> Option<Plan> {
        let agent = self.agent_of(goal)?;
        let (folder, agent_folder) = (goal.folder_for(agent), agent.folder().map(String::from));
        let sandbox = check_sandbox(goal, agent).unwrap_or(CheckSandbox::None);
        let base = match &goal.rules.row {
            Some(row) => row.base.clone(),
            None => goal.measures.start.snapshot.clone(),
        };
        let round = goal.next_round();
        let spec = &goal.spec;
        Some(Plan {
            goal: goal.id,
            round,
            agent: goal.agent.clone()?,
            purpose,
            prove_access: !goal.set_by.is_person()
                && folder != agent_folder
                && matches!(sandbox, CheckSandbox::Host(_)),
            folder,
            agent_folder,
            base,
            sandbox,
            spec: spec.clone(),
            start: Start {
                at: goal.created_at,
                snapshot: goal.measures.start.snapshot.clone(),
                runs: goal.measures.start_runs.clone(),
            },
            has_said_not_yet: goal.rules.has_said_not_yet,
            withheld: goal.withheld.clone(),
            document: continuation::needs_document(spec).then(|| spec.document()),
        })
    }

    /// Stops measuring the start of a goal that has been paused, ended or edited.
    pub(super) fn stop_measuring_start(&mut self, id: GoalId) {
        if self.start_rounds.remove(&id).is_some() {
            self.step.effects.push(Effect::StopRound(id));
        }
    }

    /// The result of a round. It is ignored unless the goal still waits for that round.
    pub fn round_ended(&mut self, id: GoalId, number: RoundNumber, result: Result<Round, RoundError>) {
        if self.start_rounds.get(&id) == Some(&number) {
            return self.start_measured(id, number, result);
        }
        let is_awaited = |goal: &Goal| matches!(goal.phase, Phase::Checking { round, .. } if round == number);
        if !self.open_goal(id).is_some_and(is_awaited) {
            return;
        }
        self.with_goal(id, |engine, goal| match result {
            // A newer turn may be in the part of the log that is still unread.
            _ if !engine.sees_agent(goal) => engine.enter(goal, Phase::Due),
            Ok(round) => {
                if goal.rules.shortage.take().is_some() {
                    goal.last_error = None;
                }
                engine.step.rounds.push(FinishedRound { goal: id, number, round: round.clone() });
                let verdict = Self::weigh(goal, &round);
                engine.record_round(goal, &round, &verdict);
                engine.decide(goal, number, round, verdict);
            }
            Err(RoundError { fault, detail }) => {
                goal.note_error(&detail);
                if fault.is_shortage() {
                    engine.shortage(goal);
                } else {
                    engine.end(goal, Ending::Broken, fault.to_string());
                }
            }
        });
    }

    /// The start stays unknown if the agent changed its files meanwhile. An error is left for the next round to meet.
    fn start_measured(&mut self, id: GoalId, number: RoundNumber, result: Result<Round, RoundError>) {
        self.stop_measuring_start(id);
        let Ok(round) = result else { return };
        if round.files_stayed_the_same() {
            self.with_goal(id, |_, goal| goal.measures.record_start(&round, &goal.spec));
        }
        self.step.rounds.push(FinishedRound { goal: id, number, round });
    }

    fn record_round(&mut self, goal: &mut Goal, round: &Round, verdict: &Verdict) {
        let is_new_best = goal.measures.record(round, goal.turn_number(), verdict.refutation.is_some(), &goal.spec);
        goal.rules.progress.round_ended(round, is_new_best);
        let summary = round.last_run().map(|run| run.summary.clone());
        if let Some(row) = &mut goal.rules.row
            && !goal.rules.row_is_closed
        {
            row.check.clone_from(&summary);
            row.refuted = verdict.refutation.as_ref().map(|doubt| doubt.describe());
            row.hidden_check_failed = round.hidden_check_failed();
            row.measure = goal.measures.last.measure.clone();
            row.lines = round.snapshot().and_then(|snapshot| snapshot.lines);
            if let Some(files) = round.changes() {
                row.files_changed = Some(row.files_changed.unwrap_or(0) + files.changed);
            }
            self.step.rows.push((goal.id, row.clone()));
        }
        goal.last_check = summary.or(goal.last_check.take());
        if let Some(hidden) = round.hidden_check() {
            goal.last_hidden_check = Some(hidden.summary.clone());
        }
        goal.rules.has_said_not_yet |= round.is_pending(goal.spec.limits.pending_exit);
        let failed = round.last_run().filter(|run| !run.passed());
        let is_missed = |name: &&String| failed.is_some_and(|run| run.output.mentions(name));
        goal.rules.missed_variables = goal.withheld.iter().filter(is_missed).cloned().collect();
        let sandbox = self.agent_of(goal).and_then(|agent| check_sandbox(goal, agent));
        let is_confined = sandbox.is_some_and(|sandbox| sandbox != CheckSandbox::None);
        goal.rules.denial = if is_confined { failed.and_then(Denial::seen_in) } else { None };
    }
}
