//! Starts rounds of checks, and decides what follows from their evidence.

use super::{Effect, Engine};
use crate::{
    Agent, AgentId, Body, Confinement, Decider, Evidence, Goal, GoalId, Jail, JudgeAnswer, Plan, ReportKind,
    RoundResult, Run, SandboxChoice, Status,
    continuation::{self, Continuation},
    goal::{Opening, Phase, Sending, Wait},
    judge::{self, Verdict},
    text, trust, units,
};

const MAX_JUDGE_FAULTS_IN_A_ROW: u32 = 3;
const MAX_DETAIL_BYTES: usize = 500;
const PASSED_ALREADY: &str = "its check passed before any work was done, so it cannot tell whether the work was done";

/// What confines the goal's checks, or `None` while the agent's own sandbox is not known.
fn jail(goal: &Goal, agent: &Agent) -> Option<Jail> {
    // lookout's sandbox can write where a read-only agent cannot, so only a person's choice of it replaces the agent's.
    match (goal.spec.sandbox, goal.set_by.is_none(), &agent.sandbox) {
        (SandboxChoice::None, true, _) => Some(Jail::None),
        (SandboxChoice::Workspace, true, _) | (SandboxChoice::Workspace, _, Confinement::None) => Some(Jail::Workspace),
        (_, _, Confinement::Host(state)) => Some(Jail::Host(state.clone())),
        (_, _, Confinement::None) => Some(Jail::None),
        (_, _, Confinement::Unknown) => None,
    }
}

impl Engine {
    pub(super) fn start_due_rounds(&mut self) {
        let is_ready = |goal: &Goal| {
            let hook_is_away =
                self.agent_of(goal).and_then(|agent| agent.hold.as_ref()).is_some_and(|hold| !hold.attached);
            self.is_current(goal.host()) && !hook_is_away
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
        let (folder, jail) = (agent.folder().map(String::from), jail(goal, agent));
        let mut checks = goal.spec.checks.clone();
        if !checks.is_empty() && (folder.is_none() || jail.is_none()) {
            if goal.ledger.total.turns > 0 {
                let reason =
                    "its check cannot start: the host has not said in which folder and sandbox the agent works";
                return self.end(goal, Status::Broken, reason.into(), None);
            }
            // The first turn will tell both.
            checks.clear();
        }
        let run = goal.next_number();
        self.enter(goal, Phase::Checking { run, puts_off_checks: checks.len() < goal.spec.checks.len() });
        self.step.effects.push(Effect::StartRound(Plan {
            goal: goal.id,
            run,
            agent: id,
            folder,
            jail: jail.filter(|_| !checks.is_empty()).unwrap_or(Jail::None),
            checks,
            repeats: goal.spec.limits.confirm,
            timeout: goal.spec.limits.check_timeout,
            document: continuation::needs_document(&goal.spec).then(|| goal.spec.document()),
        }));
    }

    /// The result of a round. An error's first line is the reason, in lookout's words, and the rest is detail.
    pub fn round_ended(&mut self, id: GoalId, run: Run, result: RoundResult) {
        if !self.open_goal(id).is_some_and(|goal| matches!(goal.phase, Phase::Checking { run: now, .. } if now == run))
        {
            return;
        }
        self.with_goal(id, |engine, goal| match result {
            // A newer turn may be in the part of the log that is still unread.
            _ if !engine.is_current(goal.host()) => engine.enter(goal, Phase::Due),
            Ok(evidence) => engine.weigh(goal, evidence),
            Err(error) => {
                let (reason, detail) = error.split_once('\n').unwrap_or((&error, ""));
                goal.last_error = Some(text::one_line(detail, MAX_DETAIL_BYTES)).filter(|detail| !detail.is_empty());
                engine.end(goal, Status::Broken, reason.into(), None);
            }
        });
    }

    fn weigh(&mut self, goal: &mut Goal, evidence: Evidence) {
        self.note_evidence(goal, &evidence);
        // The last check of an overrunning turn may come before the stop that this report waits for.
        if goal.memory.report == Some(ReportKind::Blocked) {
            return self.give_up(goal);
        }
        let has_checks = !goal.spec.checks.is_empty();
        let passed = evidence.passed() && has_checks == evidence.check.is_some();
        let said_done = goal.memory.report.take() == Some(ReportKind::Done);
        if goal.memory.opening == Opening::Unchecked {
            goal.memory.opening = Opening::Over;
            if passed && has_checks {
                goal.warn(PASSED_ALREADY.into());
                // A task that has finished, and cannot be woken, is judged on what it left.
                if self
                    .agent_of(goal)
                    .is_some_and(|agent| agent.takes_input || agent.hold.is_some() || agent.lead.is_none())
                {
                    goal.memory.opening = Opening::PassedAlready;
                }
            }
        }
        let reply = goal.memory.last_turn.as_ref().and_then(|turn| turn.reply.clone());
        if !passed || goal.memory.opening == Opening::PassedAlready {
            self.fall_short(goal, &evidence, None);
        } else if let (true, Some(reply)) = (goal.spec.judge, reply) {
            let (run, prompt) = (goal.next_number(), judge::prompt(goal, &evidence, &reply));
            self.enter(goal, Phase::Judging { run, evidence: Box::new(evidence) });
            self.step.effects.push(Effect::AskJudge { goal: goal.id, run, prompt });
        } else if has_checks && !goal.spec.judge {
            let reason = if goal.spec.checks.len() == 1 { "its check exits 0" } else { "its checks exit 0" };
            self.met(goal, &evidence, reason, Decider::Check);
        } else if said_done && goal.spec.decided_by_report() {
            self.met(goal, &evidence, "it reported that it is done, which no check verified", Decider::Report);
        } else {
            self.fall_short(goal, &evidence, None);
        }
    }

    fn note_evidence(&mut self, goal: &mut Goal, evidence: &Evidence) {
        goal.memory.progress.weigh(evidence);
        let summary = evidence.check.as_ref().map(|check| check.summary.clone());
        if let Some(row) = &mut goal.memory.row {
            row.check.clone_from(&summary);
            if let Some(files) = &evidence.files {
                row.files_changed = Some(row.files_changed.unwrap_or(0) + files.changed);
            }
            self.step.rows.push((goal.id, row.clone()));
        }
        goal.last_check = summary.or(goal.last_check.take());
    }

    pub fn judge_answered(&mut self, id: GoalId, run: Run, answer: JudgeAnswer) {
        let evidence = match self.open_goal(id).map(|goal| &goal.phase) {
            Some(Phase::Judging { run: now, evidence }) if *now == run => evidence.clone(),
            _ => return,
        };
        self.with_goal(id, |engine, goal| {
            goal.ledger.total.add(answer.spend);
            // A newer turn may be in the part of the log that is still unread.
            if !engine.is_current(goal.host()) {
                return engine.enter(goal, Phase::Due);
            }
            let unusable = |text: &str| format!("no verdict in its answer: {}", text::one_line(text, MAX_DETAIL_BYTES));
            let verdict = answer.text.and_then(|text| judge::read(&text).ok_or_else(|| unusable(&text)));
            goal.memory.judge_faults_in_a_row = if verdict.is_ok() { 0 } else { goal.memory.judge_faults_in_a_row + 1 };
            match verdict {
                Ok((Verdict::Continue, why)) => engine.fall_short(goal, &evidence, Some(&why)),
                Ok((verdict, why)) => {
                    goal.note = Some(why).filter(|why| !why.is_empty());
                    if verdict == Verdict::Done {
                        engine.met(goal, &evidence, "the judge found it done", Decider::Judge);
                    } else {
                        engine.end(goal, Status::Blocked, "the judge found it blocked".into(), Some(Decider::Judge));
                    }
                }
                Err(error) => {
                    goal.last_error = Some(format!("the judge failed: {}", text::one_line(&error, MAX_DETAIL_BYTES)));
                    if goal.memory.judge_faults_in_a_row >= MAX_JUDGE_FAULTS_IN_A_ROW {
                        engine.pause_for_person(goal, "the judge gave no usable answer three times in a row".into());
                    } else {
                        engine.fall_short(goal, &evidence, None);
                    }
                }
            }
        });
    }

    fn met(&mut self, goal: &mut Goal, evidence: &Evidence, reason: &str, decided_by: Decider) {
        trust::warnings(evidence).into_iter().for_each(|warning| goal.warn(warning));
        self.end(goal, Status::Met, reason.into(), Some(decided_by));
    }

    /// Everything that can follow a round that did not meet the goal, in the order of precedence.
    fn fall_short(&mut self, goal: &mut Goal, evidence: &Evidence, objection: Option<&str>) {
        let limits = goal.spec.limits.clone();
        let Some(id) = goal.agent.clone() else { return };
        let still_running = self.agent(&id).is_some_and(|agent| agent.turn.is_some());
        if evidence.pending(limits.pending_exit) && !still_running {
            let ends = *goal.memory.wait_ends.get_or_insert(self.now.saturating_add(limits.max_wait));
            if self.now < ends {
                let next = self.now.saturating_add(limits.poll).min(ends);
                return self.enter(goal, Phase::Waiting(Wait::Pending { next }));
            }
            let reason = format!("its check still said \"not yet\" after {}", units::duration(limits.max_wait));
            return self.end(goal, Status::Limited, reason, None);
        }
        if let Some(budget) = goal.usage_of_budget(self.meta.work_clock).spent(&limits) {
            return self.end(goal, Status::Limited, budget.reason(), None);
        }
        if still_running {
            // The budget was raised while the turn was being stopped.
            return self.carry_on(goal);
        }
        if self.has_running_tasks(&id)
            && self.now < *goal.memory.wait_ends.get_or_insert(self.now.saturating_add(limits.max_wait))
        {
            return self.enter(goal, Phase::Waiting(Wait::Tasks));
        }
        if let Some(reason) = goal.memory.progress.stuck(limits.stuck_after) {
            return self.end(goal, Status::Stuck, reason, None);
        }
        let Some(agent) = self.agent(&id) else { return };
        let (held, takes_input, jail) = (agent.hold.is_some(), agent.takes_input, jail(goal, agent));
        let text = Continuation { goal, evidence, jail: jail.as_ref(), objection, clock: self.meta.work_clock }.text();
        if held {
            self.answer(&id, Some(text), Some(goal.id));
            self.enter(goal, Phase::Working);
        } else if takes_input {
            let message = self.post(&id, Some(goal.id), Body::Continue { text });
            goal.memory.last_sent = Some(message.clone());
            self.enter(goal, Phase::Sent { message, state: Sending::Untaken });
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
