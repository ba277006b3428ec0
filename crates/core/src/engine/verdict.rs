//! Starts rounds of checks, and decides what follows from their evidence.

use super::{Effect, Engine};
use crate::{
    Agent, AgentId, AgentSandbox, Body, CheckSandbox, Decider, FinishedRound, Goal, GoalId, JudgeAnswer, Plan,
    ReportKind, Round, RoundError, RoundNumber, SandboxChoice, StageResult,
    continuation::{self, Continuation},
    goal::FirstCheck,
    judge::{self, JudgeVerdict},
    phase::{Ending, Phase, SendState, Wait},
    text, trust, units,
};

const MAX_JUDGE_FAULTS_IN_A_ROW: u32 = 3;
const MAX_DETAIL_BYTES: usize = 500;
const PASSED_ALREADY: &str = "its check passed before any work was done, so it cannot tell whether the work was done";

/// What confines the goal's checks, or `None` while the agent's own sandbox is not known.
fn check_sandbox(goal: &Goal, agent: &Agent) -> Option<CheckSandbox> {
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

impl Engine {
    pub(super) fn start_due_rounds(&mut self) {
        let is_ready = |goal: &Goal| {
            let hook_is_away =
                self.agent_of(goal).and_then(|agent| agent.hold.as_ref()).is_some_and(|hold| !hold.attached);
            self.is_current(&goal.host) && !hook_is_away
        };
        let ready = self.due.iter().copied().filter(|id| self.open_goal(*id).is_some_and(is_ready));
        for id in ready.collect::<Vec<_>>() {
            self.with_goal(id, Self::start_round);
        }
    }

    fn start_round(&mut self, goal: &mut Goal) {
        if self.needs_approval(goal) {
            return self.ask_approval(goal);
        }
        let (Some(id), Some(agent)) = (goal.agent.clone(), self.agent_of(goal)) else { return };
        let (folder, sandbox) = (agent.folder().map(String::from), check_sandbox(goal, agent));
        let mut checks = goal.spec.checks.clone();
        if !checks.is_empty() && (folder.is_none() || sandbox.is_none()) {
            if goal.ledger.total.turns > 0 {
                let reason =
                    "its check cannot start: the host has not said in which folder and sandbox the agent works";
                return self.end(goal, Ending::Broken, reason.into());
            }
            // The first turn will tell both.
            checks.clear();
        }
        let round = goal.next_round();
        self.enter(goal, Phase::Checking { round, puts_off_checks: checks.len() < goal.spec.checks.len() });
        self.step.effects.push(Effect::StartRound(Plan {
            goal: goal.id,
            round,
            agent: id,
            folder,
            sandbox: if checks.is_empty() { CheckSandbox::None } else { sandbox.unwrap_or(CheckSandbox::None) },
            checks,
            repeats: goal.spec.limits.confirm,
            timeout: goal.spec.limits.check_timeout,
            document: continuation::needs_document(&goal.spec).then(|| goal.spec.document()),
        }));
    }

    /// The result of a round. It is ignored unless the goal still waits for that round.
    pub fn round_ended(&mut self, id: GoalId, number: RoundNumber, result: Result<Round, RoundError>) {
        let is_awaited = |goal: &Goal| matches!(goal.phase, Phase::Checking { round, .. } if round == number);
        if !self.open_goal(id).is_some_and(is_awaited) {
            return;
        }
        self.with_goal(id, |engine, goal| match result {
            // A newer turn may be in the part of the log that is still unread.
            _ if !engine.is_current(&goal.host) => engine.enter(goal, Phase::Due),
            Ok(round) => {
                engine.step.rounds.push(FinishedRound { goal: id, number, round: round.clone() });
                engine.decide(goal, number, round);
            }
            Err(RoundError { fault, detail }) => {
                goal.last_error = Some(text::one_line(&detail, MAX_DETAIL_BYTES));
                engine.end(goal, Ending::Broken, fault.to_string());
            }
        });
    }

    fn decide(&mut self, goal: &mut Goal, number: RoundNumber, round: Round) {
        self.record_round(goal, &round);
        // The last check of an overrunning turn may come before the stop that this report waits for.
        if goal.rules.report == Some(ReportKind::Blocked) {
            return self.give_up(goal);
        }
        let has_checks = !goal.spec.checks.is_empty();
        let passed = round.passed() && has_checks == round.check().is_some();
        let said_done = goal.rules.report.take() == Some(ReportKind::Done);
        if goal.rules.first_check == FirstCheck::NotRun {
            goal.rules.first_check = FirstCheck::Done;
            if passed && has_checks {
                goal.warn(PASSED_ALREADY.into());
                // A task that has finished, and cannot be woken, is judged on what it left.
                if self
                    .agent_of(goal)
                    .is_some_and(|agent| agent.takes_input || agent.hold.is_some() || agent.lead.is_none())
                {
                    goal.rules.first_check = FirstCheck::PassedAlready;
                }
            }
        }
        let reply = goal.rules.last_turn.as_ref().and_then(|turn| turn.reply.clone());
        if !passed || goal.rules.first_check == FirstCheck::PassedAlready {
            self.after_unmet_round(goal, &round, None);
        } else if goal.spec.judge
            && let Some(reply) = reply
        {
            let prompt = judge::prompt(goal, &round, &reply);
            self.enter(goal, Phase::Judging { round: number });
            self.judged_rounds.insert(goal.id, round);
            self.step.effects.push(Effect::AskJudge { goal: goal.id, round: number, prompt });
        } else if has_checks && !goal.spec.judge {
            let reason = if goal.spec.checks.len() == 1 { "its check exits 0" } else { "its checks exit 0" };
            self.met(goal, &round, reason, Decider::Check);
        } else if said_done && goal.spec.decided_by_report() {
            self.met(goal, &round, "it reported that it is done, which no check verified", Decider::Report);
        } else {
            self.after_unmet_round(goal, &round, None);
        }
    }

    fn record_round(&mut self, goal: &mut Goal, round: &Round) {
        goal.rules.progress.round_ended(round);
        let summary = round.check().map(|check| check.summary.clone());
        if let Some(row) = &mut goal.rules.row {
            row.check.clone_from(&summary);
            if let Some(files) = round.changes() {
                row.files_changed = Some(row.files_changed.unwrap_or(0) + files.changed);
            }
            self.step.rows.push((goal.id, row.clone()));
        }
        goal.last_check = summary.or(goal.last_check.take());
    }

    /// The judge's answer. It is ignored unless the goal still waits for it.
    pub fn judge_answered(&mut self, id: GoalId, number: RoundNumber, answer: JudgeAnswer) {
        let is_awaited = |goal: &Goal| matches!(goal.phase, Phase::Judging { round } if round == number);
        if !self.open_goal(id).is_some_and(is_awaited) {
            return;
        }
        let Some(mut round) = self.judged_rounds.remove(&id) else { return };
        self.with_goal(id, |engine, goal| {
            goal.ledger.total.add(answer.spend);
            // A newer turn may be in the part of the log that is still unread.
            if !engine.is_current(&goal.host) {
                return engine.enter(goal, Phase::Due);
            }
            let unusable = |text: &str| format!("no verdict in its answer: {}", text::one_line(text, MAX_DETAIL_BYTES));
            let verdict = answer.text.and_then(|text| judge::read(&text).ok_or_else(|| unusable(&text)));
            goal.rules.judge_faults_in_a_row = if verdict.is_ok() { 0 } else { goal.rules.judge_faults_in_a_row + 1 };
            round.stages.push(StageResult::Judge(verdict.as_ref().ok().map(|(verdict, _)| *verdict)));
            engine.step.rounds.push(FinishedRound { goal: id, number, round: round.clone() });
            match verdict {
                Ok((JudgeVerdict::Continue, why)) => engine.after_unmet_round(goal, &round, Some(&why)),
                Ok((verdict, why)) => {
                    goal.note = Some(why).filter(|why| !why.is_empty());
                    if verdict == JudgeVerdict::Done {
                        engine.met(goal, &round, "the judge found it done", Decider::Judge);
                    } else {
                        engine.end(goal, Ending::Blocked(Decider::Judge), "the judge found it blocked".into());
                    }
                }
                Err(error) => {
                    goal.last_error = Some(format!("the judge failed: {}", text::one_line(&error, MAX_DETAIL_BYTES)));
                    if goal.rules.judge_faults_in_a_row >= MAX_JUDGE_FAULTS_IN_A_ROW {
                        engine.pause_for_person(goal, "the judge gave no usable answer three times in a row".into());
                    } else {
                        engine.after_unmet_round(goal, &round, None);
                    }
                }
            }
        });
    }

    fn met(&mut self, goal: &mut Goal, round: &Round, reason: &str, decided_by: Decider) {
        trust::warnings(round).into_iter().for_each(|warning| goal.warn(warning));
        self.end(goal, Ending::Met(decided_by), reason.into());
    }

    /// Everything that can follow a round that did not meet the goal, in the order of precedence.
    fn after_unmet_round(&mut self, goal: &mut Goal, round: &Round, objection: Option<&str>) {
        let limits = goal.spec.limits.clone();
        let Some(id) = goal.agent.clone() else { return };
        let still_running = self.agent(&id).is_some_and(|agent| agent.turn.is_some());
        if round.is_pending(limits.pending_exit) && !still_running {
            let ends = *goal.rules.wait_ends.get_or_insert(self.now + limits.max_wait);
            if self.now < ends {
                let next = (self.now + limits.poll).min(ends);
                return self.enter(goal, Phase::Waiting(Wait::Pending { next }));
            }
            let reason = format!("its check still said \"not yet\" after {}", units::duration(limits.max_wait));
            return self.end(goal, Ending::Limited, reason);
        }
        if let Some(budget) = goal.usage_of_budget(self.meta.work_clock).spent(&limits) {
            return self.end(goal, Ending::Limited, budget.reason());
        }
        if still_running {
            // The budget was raised while the turn was being stopped.
            return self.carry_on(goal);
        }
        if self.has_running_tasks(&id) && self.now < *goal.rules.wait_ends.get_or_insert(self.now + limits.max_wait) {
            return self.enter(goal, Phase::Waiting(Wait::Tasks));
        }
        if let Some(reason) = goal.rules.progress.stuck(limits.stuck_after) {
            return self.end(goal, Ending::Stuck, reason);
        }
        let Some(agent) = self.agent(&id) else { return };
        let (held, takes_input, sandbox) = (agent.hold.is_some(), agent.takes_input, check_sandbox(goal, agent));
        let text =
            Continuation { goal, round, sandbox: sandbox.as_ref(), objection, clock: self.meta.work_clock }.text();
        if held {
            self.continue_hold(&id, text, Some(goal.id));
            self.enter(goal, Phase::Working);
        } else if takes_input {
            let message = self.post(&id, Some(goal.id), Body::Continue { text });
            goal.rules.last_sent = Some(message.clone());
            self.enter(goal, Phase::Sent { message, state: SendState::Queued });
        } else {
            self.enter(goal, Phase::Waiting(Wait::NextTurn));
        }
    }

    /// A task between two turns of its own goal is still running. One that needs its lead or a person is not.
    fn has_running_tasks(&self, lead: &AgentId) -> bool {
        let goes_on = |goal: &Goal| {
            !goal.is_paused() && !goal.needs_person() && !matches!(goal.phase, Phase::Waiting(Wait::NextTurn))
        };
        let mut tasks = self.tasks.get(lead).into_iter().flatten().filter_map(|task| self.agent(task));
        tasks.any(|task| task.turn.is_some() || task.goal.and_then(|goal| self.open_goal(goal)).is_some_and(goes_on))
    }

    pub(super) fn wake_waiting_lead(&mut self, task: &AgentId) {
        if let Some(lead) = self.agent(task).and_then(|task| task.lead.clone()) {
            self.end_wait_for_tasks(&lead);
        }
    }

    pub(super) fn end_wait_for_tasks(&mut self, lead: &AgentId) {
        let goal = self.agent(lead).and_then(|lead| self.open_goal(lead.goal?));
        if goal.is_some_and(|goal| matches!(goal.phase, Phase::Waiting(Wait::Tasks))) && !self.has_running_tasks(lead) {
            self.with_goal_of(lead, |engine, goal| engine.enter(goal, Phase::Due));
        }
    }
}
