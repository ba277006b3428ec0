//! Decides what follows from a round's evidence.

use super::{Effect, Engine, rounds::check_sandbox};
use crate::{
    AgentId, Body, Decider, FinishedRound, Goal, GoalId, JudgeAnswer, JudgeFault, ReportKind, Round, RoundNumber, Spec,
    StageResult,
    agent::Halt,
    continuation::{Continuation, Objection},
    goal::FirstCheck,
    judge::{self, JudgeVerdict},
    phase::{AfterRestore, Ending, Phase, SendState, Wait},
    text, units,
    verify::{self, Doubt, Verdict},
};

const MAX_JUDGE_FAULTS_IN_A_ROW: u32 = 3;
const MAX_DETAIL_BYTES: usize = 500;
const PASSED_ALREADY: &str = "its check passed before any work was done, so it cannot tell whether the work was done";

/// Whether the round's commands all ran, and found nothing that keeps the goal from being met.
fn passes(spec: &Spec, round: &Round) -> bool {
    let all_ran = spec.checks.is_empty() == round.check().is_none()
        && spec.gates.is_empty() == round.gate().is_none()
        && spec.hidden_checks.is_empty() == round.hidden_check().is_none();
    round.passed() && all_ran && spec.is_good_enough(round.score())
}

/// The reason of a goal that its commands have met.
fn why_met(spec: &Spec, round: &Round) -> String {
    let checks =
        if spec.checks.len() + spec.hidden_checks.len() == 1 { "its check exits 0" } else { "its checks exit 0" };
    match round.score().zip(spec.target) {
        Some((score, target)) if spec.checks.is_empty() => {
            format!("its score of {score} reaches the target of {target}")
        }
        Some((score, target)) => format!("{checks}, and its score of {score} reaches the target of {target}"),
        None => checks.into(),
    }
}

impl Engine {
    /// Weighs a round's pass against its evidence. A round that failed has no pass to refute.
    pub(super) fn weigh(goal: &Goal, round: &Round) -> Verdict {
        // Before any work there is nothing to put right, and the agent is told that the pass shows nothing.
        if !round.passed() || goal.rules.first_check == FirstCheck::PassedAlready {
            return Verdict::default();
        }
        let passed_already = goal.warnings.iter().filter(|warning| *warning == PASSED_ALREADY);
        verify::weigh(&goal.spec, round, passed_already.map(Doubt::warning).collect())
    }

    pub(super) fn decide(&mut self, goal: &mut Goal, number: RoundNumber, round: Round, mut verdict: Verdict) {
        let earlier_refutation = goal.rules.refuted.take();
        // The last check of an overrunning turn may come before the stop that this report waits for.
        if goal.rules.report == Some(ReportKind::Blocked) {
            return self.give_up(goal);
        }
        let has_checks = goal.spec.has_checks();
        let passed = passes(&goal.spec, &round);
        let report = goal.rules.report.take();
        if report == Some(ReportKind::Waiting) {
            self.begin_wait_for_own_job(goal, &round);
        }
        let said_done = report == Some(ReportKind::Done);
        // With no check to show that the job has ended, there is nothing new to judge.
        let has_nothing_to_judge = !has_checks && goal.rules.own_job.is_some_and(|job| job.wake_at.is_some());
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
                verdict = Self::weigh(goal, &round);
            }
        }
        let reply = goal.rules.last_turn.as_ref().and_then(|turn| turn.reply.clone());
        if verdict.refutation.is_some() {
            self.refute(goal, &round, &verdict, earlier_refutation);
        } else if !passed || has_nothing_to_judge || goal.rules.first_check == FirstCheck::PassedAlready {
            self.after_unmet_round(goal, &round, None);
        } else if goal.spec.judge
            && let Some(reply) = reply
        {
            let prompt = judge::prompt(goal, &round, &reply);
            self.enter(goal, Phase::Judging { round: number });
            self.judged_rounds.insert(goal.id, round);
            self.step.effects.push(Effect::AskJudge { goal: goal.id, round: number, prompt });
        } else if has_checks && !goal.spec.judge {
            self.met(goal, &round, &why_met(&goal.spec, &round), Decider::Check);
        } else if said_done && goal.spec.decided_by_report() {
            self.met(goal, &round, "it reported that it is done, which no check verified", Decider::Report);
        } else {
            self.after_unmet_round(goal, &round, None);
        }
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
            if !engine.sees_agent(goal) {
                return engine.enter(goal, Phase::Due);
            }
            let unusable = |text: &str| format!("no verdict in its answer: {}", text::one_line(text, MAX_DETAIL_BYTES));
            let verdict = match answer.text {
                Ok(text) => judge::read(&text).ok_or_else(|| unusable(&text)),
                Err(JudgeFault::Unusable(why)) => Err(why),
                Err(JudgeFault::Outage { why, retry_after }) => {
                    goal.note_error(&format!("the judge failed: {why}"));
                    return engine.judge_outage(goal, retry_after);
                }
            };
            goal.rules.judge_outage = None;
            goal.rules.judge_faults_in_a_row = if verdict.is_ok() { 0 } else { goal.rules.judge_faults_in_a_row + 1 };
            round.stages.push(StageResult::Judge(verdict.as_ref().ok().map(|(verdict, _)| *verdict)));
            engine.step.rounds.push(FinishedRound { goal: id, number, round: round.clone() });
            match verdict {
                Ok((JudgeVerdict::Continue, why)) => {
                    engine.after_unmet_round(goal, &round, Some(Objection::Judge(&why)))
                }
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
        goal.take_remarks(Self::weigh(goal, round).remarks());
        self.end(goal, Ending::Met(decided_by), reason.into());
    }

    /// Everything that can follow a round that did not meet the goal, in the order of precedence.
    pub(super) fn after_unmet_round(&mut self, goal: &mut Goal, round: &Round, objection: Option<Objection>) {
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
            return self.end_short(goal, Ending::Limited, reason);
        }
        if objection.is_none() && !still_running && self.wait_for_own_job(goal, round) {
            return;
        }
        if let Some(budget) = self.spent(goal) {
            return self.end_spent(goal, budget);
        }
        // The budget may have been raised since it was spent.
        self.agent_mut(&id).halt.take_if(|halt| *halt != Halt::SafetyStop);
        if still_running {
            return self.carry_on(goal);
        }
        if self.has_running_tasks(&id) && self.now < *goal.rules.wait_ends.get_or_insert(self.now + limits.max_wait) {
            return self.enter(goal, Phase::Waiting(Wait::Tasks));
        }
        if let Some(reason) = goal.rules.progress.stuck(&goal.spec) {
            return self.end_short(goal, Ending::Stuck, reason);
        }
        if let Some(turns) = goal.rules.progress.long_without_gain()
            && !std::mem::replace(&mut goal.rules.progress.asked_for_attention, true)
        {
            let what = if goal.measures.last.measure.has_results() { "no new best" } else { "the same output" };
            self.ask_attention(goal, format!("{turns} turns in a row brought {what}"));
        }
        let Some(agent) = self.agent(&id) else { return };
        let restored = Self::best_to_go_back_to(goal);
        let continuation = Continuation {
            goal,
            round,
            sandbox: check_sandbox(goal, agent).as_ref(),
            objection,
            restored: restored.as_ref(),
            has_report_tool: self.host(&goal.host).has_tools,
            agent_forgets: self.host(&goal.host).can.forgets,
            clock: self.meta.work_clock,
        }
        .prompt();
        goal.rules.shown.offered = continuation.shows;
        match restored {
            Some(best) => self.begin_restore(goal, best, AfterRestore::Continue { text: continuation.text }),
            None => self.send_continuation(goal, continuation.text),
        }
    }

    pub(super) fn send_continuation(&mut self, goal: &mut Goal, text: String) {
        let (Some(id), Some(agent)) = (goal.agent.clone(), self.agent_of(goal)) else { return };
        if agent.halt == Some(Halt::SafetyStop) {
            self.safety_stop(goal);
        } else if self.overrun(goal).is_some() {
            // Its tasks spent the rest while its files were being put back.
            self.enter(goal, Phase::Due);
        } else if agent.hold.as_ref().is_some_and(|hold| !hold.attached) {
            // Its hook has not called since a restart, and a round waits for that.
            self.enter(goal, Phase::Due);
        } else if agent.hold.is_some() {
            self.continue_hold(&id, text, Some(goal.id));
            self.enter(goal, Phase::Working);
        } else if agent.takes_input {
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
