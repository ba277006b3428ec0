//! The stage for a story: a host whose agents do as the test says, and checks that end when it says.
//!
//! It starts with three idle agents: `solo`, `lead`, and that lead's `task`.

use std::collections::BTreeMap;
pub(crate) use std::time::Duration;

pub(crate) use lookout_core::{
    Caller::Person,
    Status::*,
    units::{HOUR, MINUTE, SECOND},
    *,
};

use crate::service::{HOST, Service};
pub(crate) use crate::{
    rounds::*,
    service::{CAN_DO_ALL, START, id},
};

pub(crate) const MILLISECOND: Duration = Duration::from_millis(1);

pub(crate) fn agent(name: &str) -> Caller {
    Caller::Agent(id(name))
}

/// A goal that `make test` decides.
pub(crate) fn checked() -> Options {
    Options { checks: Some(vec!["make test".into()]), ..unchecked() }
}

pub(crate) fn unchecked() -> Options {
    Options { text: Some("the tests pass".into()), ..Options::default() }
}

pub(crate) fn failure(failure: Failure) -> Outcome {
    Outcome::Failed { failure, message: "the model is away".into() }
}

pub(crate) struct World {
    pub service: Service,
    /// How the host answers a message. With `None` it hangs.
    pub delivery: Option<Delivery>,
    /// Every attempt to send, in order.
    pub sent: Vec<Message>,
    pub rounds: BTreeMap<GoalId, Plan>,
    pub rounds_started: usize,
    pub judging: BTreeMap<GoalId, (RoundNumber, JudgePrompt)>,
    pub restores: BTreeMap<GoalId, (RoundNumber, SnapshotId)>,
    answers: BTreeMap<String, Option<String>>,
    turns: BTreeMap<String, u32>,
    serial: u64,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::on(CAN_DO_ALL)
    }

    pub(crate) fn on(can: Capabilities) -> Self {
        let mut world = Self {
            service: Service::new(can),
            delivery: Some(Delivery::Taken),
            sent: Vec::new(),
            rounds: BTreeMap::new(),
            rounds_started: 0,
            judging: BTreeMap::new(),
            restores: BTreeMap::new(),
            answers: BTreeMap::new(),
            turns: BTreeMap::new(),
            serial: 1000,
        };
        world.reading(Reading::Current);
        for (name, lead) in [("solo", None), ("lead", None), ("task", Some("lead"))] {
            world.create(name, lead);
        }
        world
    }

    pub(crate) fn step<T>(&mut self, input: impl FnOnce(&mut Engine) -> T) -> T {
        let (result, step) = self.service.step(input);
        self.act_on(step);
        result
    }

    fn act_on(&mut self, step: Step) {
        let already_sent = self.sent.len();
        for effect in step.effects {
            match effect {
                Effect::StartRound(plan) => {
                    assert!(self.rounds.values().all(|other| other.agent != plan.agent), "two checks of one agent");
                    self.rounds_started += 1;
                    self.rounds.insert(plan.goal, *plan);
                }
                Effect::AskJudge { goal, round: run, prompt } => drop(self.judging.insert(goal, (run, prompt))),
                Effect::Restore { goal, round, snapshot } => drop(self.restores.insert(goal, (round, snapshot))),
                Effect::StopRound(goal) => {
                    self.rounds.remove(&goal);
                    self.judging.remove(&goal);
                    self.restores.remove(&goal);
                }
                Effect::Send(message) => self.sent.push(message),
                Effect::Answer { stop, text } => drop(self.answers.insert(stop, text)),
            }
        }
        let fresh: Vec<String> = self.sent[already_sent..].iter().map(|message| message.id.clone()).collect();
        if let Some(delivery) = self.delivery.clone().filter(|_| !fresh.is_empty()) {
            self.step(|engine| fresh.iter().for_each(|message| engine.delivered(message, delivery.clone())));
        }
    }

    // Time and restarts.

    pub(crate) fn now(&self) -> Time {
        self.service.now
    }

    /// Jumps from one deadline to the next.
    pub(crate) fn wait(&mut self, time: Duration) {
        let end = self.now() + time;
        self.step(|_| ());
        while let Some(deadline) = self.service.engine.next_deadline().filter(|&deadline| deadline < end) {
            assert!(deadline > self.now(), "a deadline in the past would make the service spin");
            self.service.now = deadline;
            self.step(|_| ());
        }
        self.service.now = end;
        self.step(|_| ());
    }

    /// Leaves lookout with the host's log unread.
    pub(crate) fn crash_for(&mut self, downtime: Duration) {
        self.service.now = self.service.now + downtime;
        self.rounds.clear();
        self.judging.clear();
        self.restores.clear();
        self.answers.clear();
        self.service.restart();
    }

    pub(crate) fn restart(&mut self) {
        self.crash_for(Duration::ZERO);
        self.reading(Reading::Current);
    }

    pub(crate) fn reading(&mut self, reading: Reading) {
        self.step(|engine| engine.set_reading(HOST, reading));
    }

    // What the host logs.

    pub(crate) fn log(&mut self, name: &str, event: Event) {
        self.step(|engine| engine.observe(&id(name), event));
    }

    pub(crate) fn create(&mut self, name: &str, lead: Option<&str>) {
        let profile =
            Profile { name: Some(name.into()), lead: lead.map(id), folder: Some("/shop".into()), ..Profile::default() };
        self.log(name, Event::Seen(Box::new(profile)));
    }

    /// The id of the agent's latest turn. They count from 1.
    pub(crate) fn turn(&self, name: &str) -> String {
        self.turns[name].to_string()
    }

    fn start(&mut self, name: &str, message: Option<String>) {
        *self.turns.entry(name.into()).or_default() += 1;
        self.log(name, Event::TurnStarted { turn: self.turn(name).into(), message, folder: None });
    }

    /// A turn that lookout did not ask for begins.
    pub(crate) fn prompt(&mut self, name: &str) {
        self.start(name, None);
    }

    /// The latest continuation begins a turn.
    pub(crate) fn take_up(&mut self, name: &str) {
        let is_it = |message: &&Message| message.agent == id(name) && matches!(message.body, Body::Continue { .. });
        let message = self.sent.iter().rfind(is_it).expect("a continuation").id.clone();
        self.start(name, Some(message));
    }

    pub(crate) fn call(&mut self, name: &str, tool: &str) {
        self.log(name, Event::ToolCalled { turn: self.turn(name).into(), tool: tool.into() });
    }

    pub(crate) fn spend(&mut self, name: &str, tokens: u64) {
        self.log(name, Event::Usage { turn: self.turn(name).into(), spend: Spend::new(tokens, 0, 0, None) });
    }

    pub(crate) fn end(&mut self, name: &str, outcome: Outcome) {
        self.log(name, Event::TurnEnded { turn: self.turn(name).into(), outcome, reply: None });
    }

    pub(crate) fn reply(&mut self, name: &str, reply: &str) {
        self.log(
            name,
            Event::TurnEnded { turn: self.turn(name).into(), outcome: Outcome::Completed, reply: Some(reply.into()) },
        );
    }

    /// The running turn calls a tool and completes.
    pub(crate) fn finish(&mut self, name: &str) {
        self.call(name, "shell");
        self.reply(name, "Fixed.");
    }

    /// A whole turn on the latest continuation.
    pub(crate) fn work(&mut self, name: &str) {
        self.take_up(name);
        self.finish(name);
    }

    // Hooks.

    /// The agent's hook asks whether its turn may end.
    pub(crate) fn stop(&mut self, name: &str) -> Stop {
        self.serial += 1;
        let stop =
            Stop { id: format!("s{}", self.serial), turn: Some(self.turn(name).into()), reply: Some("Fixed.".into()) };
        self.ask_again(name, &stop);
        stop
    }

    pub(crate) fn ask_again(&mut self, name: &str, stop: &Stop) {
        self.step(|engine| engine.stop(&id(name), stop.clone()));
    }

    pub(crate) fn is_held(&self, stop: &Stop) -> bool {
        !self.answers.contains_key(&stop.id)
    }

    pub(crate) fn is_released(&self, stop: &Stop) -> bool {
        self.answers.get(&stop.id) == Some(&None)
    }

    #[track_caller]
    pub(crate) fn answer(&self, stop: &Stop) -> String {
        self.answers.get(&stop.id).expect("an answer").clone().expect("a text")
    }

    // Commands.

    pub(crate) fn try_set(&mut self, caller: &Caller, target: Target, options: &Options) -> Result<Set, Refusal> {
        self.step(|engine| {
            let spec = engine.spec_for(HOST, &Options::default(), options);
            engine.set(caller, &target, options, spec, Vec::new())
        })
    }

    pub(crate) fn set_as(&mut self, caller: &Caller, name: &str, options: Options) -> Result<GoalId, Refusal> {
        self.try_set(caller, Target::Agent(id(name)), &options).map(|set| set.goal)
    }

    pub(crate) fn set(&mut self, name: &str, options: Options) -> GoalId {
        self.set_as(&Person, name, options).unwrap()
    }

    /// A person prompts the agent, and sets a goal while it works.
    pub(crate) fn working(&mut self, name: &str, options: Options) -> GoalId {
        self.prompt(name);
        self.set(name, options)
    }

    /// The same, and that turn has completed.
    pub(crate) fn checking(&mut self, name: &str, options: Options) -> GoalId {
        let goal = self.working(name, options);
        self.finish(name);
        goal
    }

    fn control<T>(&mut self, goal: GoalId, command: impl FnOnce(&mut Engine) -> T) -> T {
        let stored = self.service.stored(goal);
        self.step(|engine| {
            engine.admit(stored);
            command(engine)
        })
    }

    pub(crate) fn pause(&mut self, caller: &Caller, goal: GoalId) -> Result<(), Refusal> {
        self.control(goal, |engine| engine.pause(caller, goal))
    }

    pub(crate) fn resume(&mut self, caller: &Caller, goal: GoalId) -> Result<(), Refusal> {
        self.control(goal, |engine| engine.resume(caller, goal, false))
    }

    pub(crate) fn reset_budget(&mut self, caller: &Caller, goal: GoalId) -> Result<(), Refusal> {
        self.control(goal, |engine| engine.resume(caller, goal, true))
    }

    pub(crate) fn clear(&mut self, caller: &Caller, goal: GoalId) -> Result<(), Refusal> {
        self.control(goal, |engine| engine.clear(caller, goal))
    }

    pub(crate) fn accept(&mut self, caller: &Caller, goal: GoalId) -> Result<(), Refusal> {
        self.control(goal, |engine| engine.accept(caller, goal))
    }

    pub(crate) fn edit(&mut self, caller: &Caller, goal: GoalId, options: Options) -> Result<(), Refusal> {
        self.control(goal, |engine| engine.edit(caller, goal, &options, None))
    }

    pub(crate) fn report(&mut self, name: &str, kind: ReportKind, note: &str) {
        self.step(|engine| engine.report(&agent(name), kind, note)).unwrap();
    }

    // Checks and the judge.

    #[track_caller]
    pub(crate) fn round_ends(&mut self, goal: GoalId, evidence: Round) {
        let plan = self.rounds.remove(&goal).expect("a running round");
        self.step(|engine| engine.round_ended(goal, plan.round, Ok(evidence)));
    }

    /// The check exits, in a workspace that has not been seen before.
    #[track_caller]
    pub(crate) fn exits(&mut self, goal: GoalId, code: i32) {
        self.serial += 1;
        self.round_ends(goal, evidence(code, "test tax ... FAILED", self.serial));
    }

    /// The restore that the engine asked for ends. Gives the snapshot that it was of.
    #[track_caller]
    pub(crate) fn restore_ends(&mut self, goal: GoalId, result: Result<Vec<String>, RestoreFailure>) -> SnapshotId {
        let (round, snapshot) = self.restores.remove(&goal).expect("a restore");
        self.step(|engine| engine.restore_ended(goal, round, result));
        snapshot
    }

    #[track_caller]
    pub(crate) fn judge_says(&mut self, goal: GoalId, text: Result<&str, &str>) {
        let (run, _) = self.judging.remove(&goal).expect("a question to the judge");
        let answer = JudgeAnswer {
            text: text.map(Into::into).map_err(|why| JudgeFault::Unusable(why.into())),
            spend: Spend::new(90, 0, 10, None),
        };
        self.step(|engine| engine.judge_answered(goal, run, answer));
    }

    // What can be seen.

    pub(crate) fn goal(&self, goal: GoalId) -> &Goal {
        &self.service.goals[&goal]
    }

    pub(crate) fn usage(&self, goal: GoalId) -> Usage {
        self.goal(goal).usage(self.service.engine.work_clock())
    }

    #[track_caller]
    pub(crate) fn expect(&self, goal: GoalId, status: Status, reason: &str) {
        let found = (self.goal(goal).status(), self.goal(goal).reason());
        assert!(found.0 == status && found.1.contains(reason), "expected {status} ({reason}), found {found:?}");
    }

    /// The different messages of one kind that were sent. A host drops an id that it has seen.
    fn distinct<T>(&self, pick: impl Fn(&Body) -> Option<T>) -> Vec<T> {
        let first = self.sent.iter().enumerate().filter(|(at, message)| !self.sent[..*at].contains(message));
        first.filter_map(|(_, message)| pick(&message.body)).collect()
    }

    pub(crate) fn continuations(&self) -> Vec<String> {
        self.distinct(|body| if let Body::Continue { text } = body { Some(text.clone()) } else { None })
    }

    #[track_caller]
    pub(crate) fn continuation(&self) -> String {
        self.continuations().pop().expect("a continuation")
    }

    pub(crate) fn news(&self) -> Vec<News> {
        self.distinct(|body| if let Body::News(news) = body { Some(news.clone()) } else { None })
    }

    pub(crate) fn notices(&self) -> Vec<Status> {
        self.distinct(|body| if let Body::Notice(notice) = body { Some(notice.status) } else { None })
    }

    pub(crate) fn interrupts(&self) -> Vec<String> {
        self.distinct(|body| if let Body::Interrupt { turn } = body { Some(turn.clone()) } else { None })
    }

    pub(crate) fn withdrawals(&self) -> Vec<String> {
        self.distinct(|body| if let Body::Withdraw { message } = body { Some(message.clone()) } else { None })
    }

    /// Whether the outbox still holds something that would start or stop a turn.
    pub(crate) fn would_steer(&self) -> bool {
        self.service.outbox.iter().any(|message| matches!(message.body, Body::Continue { .. } | Body::Interrupt { .. }))
    }
}
