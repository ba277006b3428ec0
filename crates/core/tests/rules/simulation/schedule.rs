//! One schedule: a stretch of random steps, and then fair ones until everything has come to rest.

use lookout_fuzz::Dice;

use super::{
    auditor::{Auditor, Job, Kind},
    host::Host,
};
use crate::{
    service::{HOST, Service},
    world::*,
};

const RANDOM_STEPS: usize = 120;
const MAX_SETTLING_ROUNDS: usize = 2000;
const MAX_AGENTS: usize = 5;
const CRASH_ONE_STEP_IN: usize = 40;

pub(super) struct Schedule {
    pub story: Vec<String>,
    dice: Dice,
    service: Service,
    host: Host,
    auditor: Auditor,
    lead: AgentId,
    /// Messages that the service is trying to deliver.
    sending: Vec<Message>,
    /// Every job so far. Any of them may report late, or twice.
    past_jobs: Vec<Job>,
    /// Hooks that lost their connection in a crash.
    cut_off: Vec<AgentId>,
    settling: bool,
}

impl Schedule {
    pub(super) fn new(seed: u64) -> Self {
        let mut dice = Dice(seed);
        let (interrupts, withdraws, news_before_release) = (!dice.one_in(4), dice.one_in(2), dice.one_in(2));
        let mut host = Host::default();
        let lead = host.create(None, true);
        host.create(Some(lead.clone()), dice.one_in(2));
        Self {
            story: Vec::new(),
            dice,
            service: Service::new(Capabilities { interrupts, withdraws, news_before_release, ..CAN_DO_ALL }),
            host,
            auditor: Auditor::default(),
            lead,
            sending: Vec::new(),
            past_jobs: Vec::new(),
            cut_off: Vec::new(),
            settling: false,
        }
    }

    pub(super) fn run(&mut self) {
        for _ in 0..RANDOM_STEPS {
            let agent = self.dice.pick(&Vec::from_iter(self.host.bots.keys().cloned()));
            match self.dice.below(100) {
                0..6 => self.set(&agent),
                6..14 => self.control(),
                14..44 => self.act(&agent),
                44..48 => self.mishap(&agent),
                48..60 => self.catch_up(),
                60..63 => {
                    let count = self.dice.below(self.host.unread.len() + 1);
                    self.read(count);
                }
                63..78 => self.finish_job(),
                78..81 if !self.past_jobs.is_empty() => {
                    let job = self.dice.pick(&self.past_jobs);
                    self.result(&job);
                }
                81..92 => self.deliver(),
                92..94 => {
                    let events = self.host.replay(&agent);
                    self.step(format!("replay of {agent}"), |engine, _| {
                        events.into_iter().for_each(|event| engine.observe(&agent, event));
                    });
                }
                94..96 => self.retry_hooks(),
                96 => self.host_is_away(),
                _ => self.pass_time(),
            }
        }
        if self.dice.one_in(3) {
            self.stand_still();
        }
        self.settle();
    }

    pub(super) fn final_statuses(&self) -> impl Iterator<Item = String> {
        self.service.goals.values().map(|goal| goal.status().to_string())
    }

    /// A crash before the commit is the same as one after the step before, so crashes come only after it.
    fn step(&mut self, what: String, input: impl FnOnce(&mut Engine, &mut Auditor)) {
        self.story.push(what);
        let ((), step) = self.service.step(|engine| input(engine, &mut self.auditor));
        self.story
            .extend(step.goals.iter().map(|goal| format!("    {} {}: {}", goal.id, goal.status(), goal.reason())));
        self.past_jobs.extend(self.auditor.step(&self.service, &step));
        self.sending.retain(|message| !step.dropped.contains(&message.id));
        let mut effects = step.effects;
        let crashes = !self.settling && self.dice.one_in(CRASH_ONE_STEP_IN);
        if crashes {
            effects.truncate(self.dice.below(effects.len() + 1));
        }
        for effect in effects {
            match effect {
                Effect::Send(message) => self.sending.push(message),
                Effect::Answer { stop, text } if !self.is_cut_off(&stop) => self.host.answer(&stop, text.is_some()),
                _ => {}
            }
        }
        if crashes {
            self.story.push("crash".into());
            self.service.restart();
            self.sending.clear();
            self.auditor.jobs.clear();
            self.cut_off =
                self.host.bots.iter().filter(|(_, bot)| bot.hook.is_some()).map(|(id, _)| id.clone()).collect();
        }
    }

    fn is_cut_off(&self, stop: &str) -> bool {
        self.cut_off.iter().any(|agent| {
            self.host.bots.get(agent).and_then(|bot| bot.hook.as_ref()).is_some_and(|hook| hook.id == stop)
        })
    }

    /// One event to a step, so that the books know which goals are open for each. Only the last ends the log.
    fn read(&mut self, count: usize) {
        for left in (0..count.max(1)).rev() {
            let event = self.host.read(count.min(1)).pop();
            let reading = if left == 0 && self.host.unread.is_empty() { Reading::Current } else { Reading::Behind };
            let now = self.service.now;
            self.step(format!("read {event:?}, {reading:?}"), |engine, auditor| {
                if let Some((agent, event)) = event {
                    auditor.event(&agent, &event, now);
                    engine.observe(&agent, event);
                }
                engine.set_reading(HOST, reading);
            });
        }
    }

    fn catch_up(&mut self) {
        self.read(self.host.unread.len());
    }

    fn caller(&mut self, agent: Option<&AgentId>) -> Caller {
        let agent = agent.map_or(Person, |agent| Caller::Agent(agent.clone()));
        self.dice.pick(&[Person, Person, Caller::Agent(self.lead.clone()), agent])
    }

    fn set(&mut self, agent: &AgentId) {
        self.catch_up();
        let options = Options {
            judge: Some(self.dice.one_in(5)),
            max_turns: Some(self.dice.pick(&[2, 6])),
            max_tokens: self.dice.pick(&[None, None, Some(Tokens(150))]),
            max_time: Some(self.dice.pick(&[MINUTE, 10 * MINUTE])),
            max_wait: Some(2 * MINUTE),
            keep: self.dice.pick(&[None, None, None, None, Some(Keep::Best), Some(Keep::Improvements)]),
            ..checked()
        };
        let (caller, target) = if self.dice.one_in(6) {
            (Caller::Agent(self.lead.clone()), Target::Upcoming(None))
        } else {
            (self.caller(Some(agent)), Target::Agent(agent.clone()))
        };
        self.step(format!("{caller:?} sets on {target:?}"), |engine, auditor| {
            let spec = engine.spec_for(HOST, &Options::default(), &options);
            let replaced = engine.validate_set(&caller, &target, &options, &spec).ok().flatten();
            auditor.untold = replaced.filter(|open| !open.duplicate).map(|open| open.goal);
            if let (Ok(set), Target::Agent(agent)) = (engine.set(&caller, &target, &options, spec, Vec::new()), &target)
                && !set.duplicate
            {
                auditor.books.started(&caller, set.goal, agent);
            }
        });
    }

    fn control(&mut self) {
        self.catch_up();
        let latest: Vec<GoalId> = self.service.goals.keys().rev().take(3).copied().collect();
        if latest.is_empty() {
            return;
        }
        let goal = self.service.stored(self.dice.pick(&latest));
        let (id, agent, caller) = (goal.id, goal.agent.clone(), self.caller(goal.agent.as_ref()));
        let command = self
            .dice
            .pick(&["pause", "pause", "resume", "resume", "resume", "reset", "edit", "clear", "give up", "accept"]);
        let edit = Options { text: Some(format!("goal {}", self.host.next_id())), ..Options::default() };
        self.step(format!("{caller:?}: {command} {id}"), |engine, auditor| {
            let (by_lead, was_open) =
                (caller.agent().is_some() && caller.agent() == goal.lead.as_ref(), goal.status().is_open());
            let was_at_rest = !matches!(goal.status(), Active | Waiting);
            if command != "give up" {
                engine.admit(goal);
            }
            let done = match command {
                "pause" => engine.pause(&caller, id),
                "edit" => engine.edit(&caller, id, &edit, None),
                "clear" => engine.clear(&caller, id).inspect(|()| auditor.untold = by_lead.then_some(id)),
                "accept" => engine.accept(&caller, id).inspect(|()| auditor.accepted(&caller, id)),
                "give up" => return drop(engine.report(&caller, ReportKind::Blocked, "no key")),
                _ => {
                    if engine.resume(&caller, id, command == "reset").is_ok() && was_at_rest {
                        auditor.books.started(&caller, id, agent.as_ref().unwrap());
                    }
                    return;
                }
            };
            if let Some(agent) = agent.filter(|_| done.is_ok() && was_open) {
                auditor.upset(&agent);
            }
        });
    }

    /// The agent's next ordinary move.
    fn act(&mut self, agent: &AgentId) {
        let bot = self.host.bot(agent);
        let Some(turn) = bot.turn.clone() else {
            let message = bot.queue.pop_front();
            if message.is_some() || (!self.settling && self.dice.one_in(2)) {
                self.host.start(agent, message);
            }
            return;
        };
        if bot.hook.is_some() {
            return;
        }
        if std::mem::take(&mut bot.at_approval) {
            return self.host.log(agent, Event::Approval(false));
        }
        if self.dice.one_in(2) {
            self.host.log(agent, Event::ToolCalled { turn: turn.as_str().into(), tool: "shell".into() });
            return self.host.log(agent, Event::Usage { turn: turn.into(), spend: Spend::new(50, 0, 0, None) });
        }
        let reply = Some(match self.dice.below(20) {
            0 => "GOAL BLOCKED: no key".to_owned(),
            1 => "GOAL WAITING: a job".to_owned(),
            _ => "Fixed.".to_owned(),
        });
        if *agent == self.lead {
            return self.host.end(agent, Outcome::Completed, reply);
        }
        self.catch_up();
        let stop = Stop { id: self.host.next_id(), turn: Some(turn.into()), reply };
        self.host.bot(agent).hook = Some(stop.clone());
        self.cut_off.retain(|other| other != agent);
        self.step(format!("{agent} stops: {stop:?}"), |engine, auditor| {
            auditor.held(agent, stop.turn.as_ref().unwrap());
            engine.stop(agent, stop);
        });
    }

    fn mishap(&mut self, agent: &AgentId) {
        let bot = self.host.bot(agent);
        let (running, hook) = (bot.turn.is_some(), bot.hook.clone());
        match self.dice.below(10) {
            0..3 if self.host.bots.len() < MAX_AGENTS => {
                let task = self.host.create(Some(self.lead.clone()), self.dice.one_in(2));
                self.host.start(&task, None);
            }
            3 if *agent != self.lead => {
                self.host.bots.remove(agent);
                self.host.log(agent, Event::Deleted);
            }
            4 if running && hook.is_none() => {
                self.host.bot(agent).at_approval = true;
                self.host.log(agent, Event::Approval(true));
            }
            _ => {
                let limit = Failure::UsageLimit { retry_at: Some(self.service.now + 2 * MINUTE) };
                let outcomes = [
                    Outcome::Interrupted,
                    Outcome::died(),
                    failure(Failure::Outage { retry_at: None }),
                    failure(limit),
                    failure(Failure::Permanent),
                    failure(Failure::Safety),
                ];
                self.host.end(agent, self.dice.pick(&outcomes), None);
                if let Some(hook) = hook.filter(|_| !self.cut_off.contains(agent)) {
                    self.step(format!("the hook of {agent} is killed"), |engine, _| {
                        engine.stop_abandoned(agent, &hook.id)
                    });
                }
            }
        }
    }

    fn retry_hooks(&mut self) {
        while !self.cut_off.is_empty() {
            self.catch_up();
            let Some(agent) = self.cut_off.pop() else { return };
            if let Some(stop) = self.host.bots.get(&agent).and_then(|bot| bot.hook.clone()) {
                self.step(format!("{agent} asks again"), |engine, _| engine.stop(&agent, stop));
            }
        }
    }

    fn finish_job(&mut self) {
        if !self.auditor.jobs.is_empty() {
            let job = self.dice.pick(&self.auditor.jobs);
            self.result(&job);
        }
    }

    fn result(&mut self, job: &Job) {
        let code = self.dice.pick(&[0, 0, 1, 1, 1, 1, 1, 75]);
        let files = self.dice.below(2) as u64;
        let verdict = self.dice.pick(&["done", "done", "continue", "blocked", "perhaps", "busy"]);
        let faults = [RoundFault::NoProcess, RoundFault::OwnFiles, RoundFault::FolderHangs, RoundFault::FolderGone];
        let (fault, now) = (self.dice.one_in(8).then(|| self.dice.pick(&faults)), self.service.now);
        let mut round = evidence(code, "", files);
        if code == 1 && self.dice.one_in(2) {
            round = failing(1 + self.dice.below(3) as u64, files);
        }
        let is_refuted = code == 0 && self.dice.one_in(3);
        if is_refuted {
            round = refuted(self.dice.pick(&["a.sh", "a.sh", "b.sh"]), files);
        }
        let failures = [RestoreFailure::Skipped("it is in use".into()), RestoreFailure::Failed("no room".into())];
        let restored = if self.dice.one_in(3) { Err(self.dice.pick(&failures)) } else { Ok(Vec::new()) };
        self.step(format!("{job:?} says {fault:?}, {code}, {verdict} or {restored:?}"), |engine, auditor| {
            let wanted = auditor.finish(job);
            match job.kind {
                Kind::Judge => {
                    auditor.passed = (wanted && verdict == "done").then_some(job.goal);
                    auditor.books.charge(job.goal, u64::from(wanted));
                    let mut text = Ok(format!(r#"{{"verdict":"{verdict}"}}"#));
                    if verdict == "busy" {
                        auditor.books.outage(job.goal, now);
                        text = Err(JudgeFault::Outage { why: "busy".into(), retry_after: None });
                    }
                    engine.judge_answered(job.goal, job.run, JudgeAnswer { text, spend: Spend::new(1, 0, 0, None) });
                }
                Kind::Round(_) if let Some(fault) = fault => {
                    auditor.books.has_lasting_fault = fault == RoundFault::FolderGone;
                    engine.round_ended(job.goal, job.run, Err(fault.because("it cannot start")));
                }
                Kind::Round(purpose) => {
                    let exits_0 = wanted && code == 0 && purpose == Purpose::Verdict;
                    auditor.passed = (exits_0 && !is_refuted).then_some(job.goal);
                    auditor.refuted.extend((exits_0 && is_refuted).then_some(job.goal));
                    engine.round_ended(job.goal, job.run, Ok(round.with(StageResult::Unchanged(true))));
                }
                Kind::Restore => engine.restore_ended(job.goal, job.run, restored),
            }
        });
    }

    fn deliver(&mut self) {
        let Some(message) = self.dice.take(&mut self.sending) else { return };
        let is_refusable =
            matches!(message.body, Body::Continue { .. }) && !self.host.received.contains_key(&message.id);
        if is_refusable && !self.settling && self.dice.one_in(15) {
            return self.step(format!("{} is refused", message.id), |engine, auditor| {
                auditor.books.has_lasting_fault = true;
                engine.delivered(&message.id, Delivery::Refused("archived".into()));
            });
        }
        let (arrives, acknowledged) = match self.dice.below(6) {
            0 if !self.settling => (false, false),
            1 if !self.settling => (true, false),
            _ => (true, true),
        };
        if arrives {
            self.host.receive(&message);
        }
        let delivery = if acknowledged { Delivery::Taken } else { Delivery::Deferred("no answer".into()) };
        self.sending.extend((!acknowledged).then(|| message.clone()));
        self.step(format!("{} arrives: {arrives}, {delivery:?}", message.id), |engine, _| {
            engine.delivered(&message.id, delivery)
        });
    }

    fn pass_time(&mut self) {
        self.retry_hooks();
        self.wake_at_next_deadline();
    }

    /// Says whether there was one.
    fn wake_at_next_deadline(&mut self) -> bool {
        let deadline = self.service.engine.next_deadline();
        self.service.now = deadline.unwrap_or(self.service.now + MINUTE).max(self.service.now);
        self.step("time passes".into(), |_, _| ());
        deadline.is_some()
    }

    /// The host's log cannot be read for a while.
    fn host_is_away(&mut self) {
        self.retry_hooks();
        self.step("the host is away".into(), |engine, _| engine.set_reading(HOST, Reading::Behind));
        for _ in 0..self.dice.below(15) {
            self.wake_at_next_deadline();
        }
    }

    /// No agent does anything more, and no message arrives. The host may stay away too.
    fn stand_still(&mut self) {
        self.retry_hooks();
        self.settling = true;
        let reading = if self.dice.one_in(2) { Reading::Behind } else { Reading::Current };
        self.catch_up();
        self.step(format!("all stands still, {reading:?}"), |engine, _| engine.set_reading(HOST, reading));
        let rests = (0..MAX_SETTLING_ROUNDS).any(|_| {
            self.finish_job();
            self.auditor.jobs.is_empty() && !self.wake_at_next_deadline()
        });
        assert!(rests, "the schedule never came to rest");
        self.auditor.books.at_rest();
    }

    fn settle(&mut self) {
        self.story.push("settling".into());
        self.settling = true;
        let rests = (0..MAX_SETTLING_ROUNDS).any(|_| {
            self.retry_hooks();
            Vec::from_iter(self.host.bots.keys().cloned()).iter().for_each(|agent| self.act(agent));
            self.catch_up();
            self.finish_job();
            self.deliver();
            let moves = |bot: &super::host::Bot| bot.hook.is_none() && (bot.turn.is_some() || !bot.queue.is_empty());
            let busy = self.host.bots.values().any(moves) || !self.host.unread.is_empty();
            if busy || !self.sending.is_empty() || !self.auditor.jobs.is_empty() {
                return false;
            }
            if self.wake_at_next_deadline() {
                return false;
            }
            // News waits for a lead that must not be woken, until a person gives it a turn.
            let has_news = !self.service.outbox.is_empty();
            if has_news {
                self.host.start(&self.lead, None);
            }
            !has_news
        });
        assert!(rests, "the schedule never came to rest");
        self.auditor.books.at_rest();
        for goal in self.service.engine.open_goals() {
            let waits_for_a_turn = goal.status() == Waiting && goal.reason().contains("can start one");
            assert!(goal.status() == Paused || waits_for_a_turn, "{} hangs: {}", goal.id, goal.reason());
        }
        for (agent, _) in self.host.bots.iter().filter(|(_, bot)| bot.hook.is_some()) {
            let is_paused = |goal: &Goal| goal.agent.as_ref() == Some(agent) && goal.status() == Paused;
            assert!(self.service.engine.open_goals().any(is_paused), "{agent} is held for nothing");
        }
        assert!(self.auditor.news.iter().all(|news| self.host.received.contains_key(news)), "news was lost");
        assert!(self.service.outbox.is_empty(), "{:?} was never sent", self.service.outbox);
    }
}
