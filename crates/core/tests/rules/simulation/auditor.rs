//! The invariants. Each step is held against what was fed to the engine, and against the [`Books`].

use std::collections::{BTreeMap, BTreeSet};

use super::books::Books;
use crate::{service::Service, world::*};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Round(Purpose),
    Judge,
    Restore,
}

/// Work that the engine has asked for.
#[derive(Clone, Debug)]
pub(super) struct Job {
    pub goal: GoalId,
    pub run: RoundNumber,
    pub kind: Kind,
    agent: AgentId,
    /// The agent's count of upsets when the round began.
    upsets: u32,
}

#[derive(Default)]
pub(super) struct Auditor {
    pub jobs: Vec<Job>,
    pub news: Vec<String>,
    /// Turns, edits and pauses, each of which makes a running round worthless.
    upsets: BTreeMap<AgentId, u32>,
    statuses: BTreeMap<GoalId, Status>,
    pub books: Books,
    /// The goal whose current pass this step was given.
    pub passed: Option<GoalId>,
    /// The goals that have had a pass refuted.
    pub refuted: BTreeSet<GoalId>,
    /// The goal that this step's command ends without news.
    pub untold: Option<GoalId>,
}

impl Auditor {
    pub(super) fn upset(&mut self, agent: &AgentId) {
        *self.upsets.entry(agent.clone()).or_default() += 1;
    }

    /// Call before the engine sees an event for the first time.
    pub(super) fn event(&mut self, agent: &AgentId, event: &Event, now: Time) {
        if self.books.event(agent, event, now) || matches!(event, Event::TurnStarted { .. }) {
            self.upset(agent);
        }
    }

    pub(super) fn held(&mut self, agent: &AgentId, turn: &str) {
        self.books.held(agent, turn);
        self.upset(agent);
    }

    /// A goal is met against a refutation only in this way.
    pub(super) fn accepted(&mut self, caller: &Caller, goal: GoalId) {
        assert!(*caller == Person && self.refuted.contains(&goal), "{caller:?} accepted {goal}");
        self.passed = Some(goal);
    }

    /// Ends a job, and says whether it was still wanted.
    pub(super) fn finish(&mut self, job: &Job) -> bool {
        let running = self
            .jobs
            .extract_if(.., |other| (other.goal, other.run, other.kind) == (job.goal, job.run, job.kind))
            .count()
            > 0;
        // The start is measured while the agent works.
        let is_overtaken = job.kind != Kind::Round(Purpose::Start) && job.upsets != self.upsets_of(&job.agent);
        assert!(!running || !is_overtaken, "an overtaken round was not stopped");
        running
    }

    fn upsets_of(&self, agent: &AgentId) -> u32 {
        self.upsets.get(agent).copied().unwrap_or(0)
    }

    /// Returns the jobs that the step started.
    pub(super) fn step(&mut self, service: &Service, step: &Step) -> Vec<Job> {
        let (passed, untold) = (self.passed.take(), self.untold.take());
        self.books.step(step, service.now);
        let mut started = Vec::new();
        for effect in &step.effects {
            let (goal, run, kind) = match effect {
                Effect::StartRound(plan) => (plan.goal, plan.round, Kind::Round(plan.purpose)),
                Effect::AskJudge { goal, round: run, .. } => {
                    assert_eq!(passed, Some(*goal), "the judge was asked without a current pass");
                    (*goal, *run, Kind::Judge)
                }
                Effect::Restore { goal, round, .. } => {
                    assert_ne!(service.goals[goal].spec.keep, Keep::Last, "a restore that nobody asked for");
                    (*goal, *round, Kind::Restore)
                }
                Effect::StopRound(goal) => {
                    self.jobs.retain(|job| job.goal != *goal);
                    continue;
                }
                Effect::Send(message) => {
                    assert!(service.outbox.contains(message), "a message was sent that is not stored");
                    continue;
                }
                Effect::Answer { text, .. } => {
                    let continued = service
                        .goals
                        .values()
                        .find(|goal| text.as_ref().is_some_and(|text| text.contains(&format!("({})", goal.id))));
                    if text.is_some() {
                        assert!(continued.unwrap().status().is_open(), "a hold went on for a goal that has ended");
                        assert_ne!(continued.unwrap().status(), Paused, "a hold went on for a paused goal");
                        self.books.continued(continued.unwrap().id);
                    }
                    continue;
                }
            };
            let agent = service.goals[&goal].agent.clone().unwrap();
            assert!(self.jobs.iter().all(|job| job.agent != agent), "two checks of one agent");
            let job = Job { goal, run, kind, upsets: self.upsets_of(&agent), agent };
            started.push(job.clone());
            self.jobs.push(job);
        }
        for goal in &step.goals {
            let (was, status) = (self.statuses.insert(goal.id, goal.status()), goal.status());
            assert!(was.is_none_or(|was| !was.is_final() || was == status), "a final status changed");
            assert!(status != Met || was == Some(Met) || passed == Some(goal.id), "met without a current pass");

            let ended = was.is_none_or(Status::is_open) && !status.is_open();
            let is_its_news =
                |message: &&Message| message.goal == Some(goal.id) && matches!(message.body, Body::News(_));
            let news: Vec<String> = step.posted.iter().filter(is_its_news).map(|message| message.id.clone()).collect();
            // A goal that is resumed may end again within the step.
            let ended = ended || (was != Some(status) && !status.is_open() && status != Cleared);
            assert_eq!(
                news.len(),
                usize::from(ended && goal.lead.is_some() && untold != Some(goal.id)),
                "news of {}",
                goal.id
            );
            self.news.extend(news);
        }
        self.state(service);
        started
    }

    fn state(&self, service: &Service) {
        for job in &self.jobs {
            assert!(matches!(service.goals[&job.goal].status(), Active | Waiting), "a check outlived its goal");
        }
        for message in &service.outbox {
            let status = || service.goals[&message.goal.unwrap()].status();
            match message.body {
                Body::Continue { .. } => assert!(matches!(status(), Active | Waiting), "a stale continuation"),
                Body::Interrupt { .. } if message.goal.is_some() => {
                    assert!(!matches!(status(), Paused | Cleared), "a stale interrupt");
                }
                _ => {}
            }
        }
    }
}
