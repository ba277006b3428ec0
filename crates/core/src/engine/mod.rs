//! The state machine. Call [`Engine::advance`] with the time, give it inputs, and take the [`Step`] from
//! [`Engine::finish`]. Store all of a step in one transaction, and only then act on its effects.

mod authority;
mod budgets;
mod control;
mod delays;
mod events;
mod failures;
mod holds;
mod idle_agents;
mod keep;
mod outbox;
mod own_job;
mod phase;
mod refute;
mod rounds;
mod runs;
mod set;
mod timers;
mod turns;
mod verdict;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use hashbrown::HashMap;

use crate::{
    Agent, AgentId, Capabilities, FinishedRound, Goal, GoalId, HistoryEntry, JudgePrompt, Message, Plan, Round,
    RoundNumber, SnapshotId, Time, TurnRow,
    naming::Candidate,
    phase::{DelayCause, Phase, SendState},
};

pub use self::{
    authority::{Access, Actor, Caller},
    holds::Stop,
    keep::RestoreFailure,
    set::{Set, Target},
};

/// What the engine itself stores.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    /// Random, and part of every message id, so that a host never takes a new store's message for an old one.
    pub tag: String,
    pub last_goal: u32,
    pub last_message: u64,
    /// Runs only while lookout does, so that neither downtime nor a jump of the clock is working time.
    pub work_clock: Duration,
}

/// All that is stored, except goals that have ended and agents that were put away.
#[derive(Clone, Debug, Default)]
pub struct StoredState {
    pub meta: Meta,
    pub agents: Vec<(AgentId, Agent)>,
    pub goals: Vec<Goal>,
    /// Oldest first.
    pub outbox: Vec<Message>,
}

/// What one step changed, to be saved in one transaction, and the effects to carry out afterwards.
#[derive(Debug, Default)]
pub struct Step {
    pub meta: Meta,
    /// `None` is an agent that has left memory.
    pub agents: Vec<(AgentId, Option<Agent>)>,
    /// Idle agents that the store is to keep from now on, and those that it has given back.
    pub put_away: Vec<(AgentId, Agent)>,
    pub recalled: Vec<AgentId>,
    /// Agents that their host has deleted. None of their goals can resume.
    pub deleted: BTreeSet<AgentId>,
    pub goals: Vec<Goal>,
    pub rows: Vec<(GoalId, TurnRow)>,
    pub rounds: Vec<FinishedRound>,
    pub history: Vec<HistoryEntry>,
    pub posted: Vec<Message>,
    /// Messages that left the outbox. No attempt to send one may begin after this step.
    pub dropped: Vec<String>,
    pub effects: Vec<Effect>,
}

/// Work for the service. Each is safe to repeat, and is asked for again after a restart if it is still wanted.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    StartRound(Box<Plan>),
    AskJudge {
        goal: GoalId,
        round: RoundNumber,
        prompt: JudgePrompt,
    },
    /// Put the goal's folder back to this snapshot, and answer with [`Engine::restore_ended`].
    Restore {
        goal: GoalId,
        round: RoundNumber,
        snapshot: SnapshotId,
    },
    /// Stop this goal's checks, its judge or its restore.
    StopRound(GoalId),
    Send(Message),
    /// Answer a held stop: go on with this text, or with none let the turn end.
    Answer {
        stop: String,
        text: Option<String>,
    },
}

/// How far a host's log has been read. Nothing is checked or sent on the strength of half a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reading {
    /// What the host logged before lookout first attached to it.
    History,
    #[default]
    Behind,
    Current,
}

#[derive(Clone, Copy, Default)]
struct Host {
    can: Capabilities,
    reading: Reading,
    /// When its log was last read to the end.
    behind_since: Time,
    /// That is so long ago that its goals are waiting.
    is_away: bool,
    /// Its agents have been given the goal tools.
    has_tools: bool,
}

/// All open goals and their agents. The service gives it events and commands, and it answers with [`Step`]s.
#[derive(Default)]
pub struct Engine {
    meta: Meta,
    now: Time,
    last_activity: u64,
    has_judge: bool,
    notifies: bool,
    hosts: BTreeMap<String, Host>,
    agents: HashMap<AgentId, Box<Agent>>,
    /// How many of them could not be put away when that was last tried.
    agents_in_use: usize,
    tasks: HashMap<AgentId, BTreeSet<AgentId>>,
    /// The open goals, and until the end of a step those that it ended or is about to reopen.
    goals: BTreeMap<GoalId, Box<Goal>>,
    upcoming: BTreeSet<GoalId>,
    due: BTreeSet<GoalId>,
    /// Goals whose deadline passed while their host's log was not read to its end.
    overdue: BTreeSet<GoalId>,
    /// Goals whose round waits for those of others. After a restart it queues anew.
    queued: BTreeSet<GoalId>,
    /// Goals whose person has been told that their turn is silent.
    silent: BTreeSet<GoalId>,
    /// No step has been taken since the goals were loaded.
    was_restored: bool,
    /// The rounds that wait for the judge. A restart runs them again, so they are not stored.
    judged_rounds: BTreeMap<GoalId, Round>,
    /// Goals whose start is to be measured beside their first turn, and the rounds that are doing so. After a restart
    /// it would be too late, so neither is stored.
    starts_to_measure: BTreeSet<GoalId>,
    start_rounds: BTreeMap<GoalId, RoundNumber>,
    restores_to_start: BTreeSet<GoalId>,
    timers: timers::Timers,
    outbox: outbox::Outbox,
    /// Held stops that no hook has claimed since the restart are given up then.
    orphaned_holds_end: Option<Time>,
    unsaved_agents: Vec<AgentId>,
    unsaved_goals: BTreeSet<GoalId>,
    /// Agents whose hold, or whose lead's wait, may have to end in this step.
    agents_to_review: BTreeSet<AgentId>,
    step: Step,
}

impl Engine {
    /// An engine that carries on from what was stored.
    pub fn restore(stored: StoredState, now: Time) -> Self {
        let mut engine = Self { meta: stored.meta, now, was_restored: true, ..Self::default() };
        for (id, agent) in stored.agents {
            engine.take_in(id, agent);
        }
        stored.outbox.into_iter().for_each(|message| engine.outbox.insert(message));
        for mut goal in stored.goals {
            match &goal.phase {
                // A round that the restart cut short runs again, and is no failure.
                Phase::Checking { .. } | Phase::Judging { .. } => goal.phase = Phase::Due,
                Phase::Restoring { .. } => {
                    engine.restores_to_start.insert(goal.id);
                }
                // The continuation's record could not be read, so a new round has to write another.
                Phase::Sent {
                    message,
                    state: SendState::Queued | SendState::Retrying { .. } | SendState::Stalled(_),
                } if engine.outbox.get(message).is_none() => goal.phase = Phase::Due,
                _ => {}
            }
            // Its round queues anew.
            goal.delay.take_if(|delay| delay.cause == DelayCause::Queued);
            engine.index(&goal);
            engine.goals.insert(goal.id, Box::new(goal));
        }
        engine
    }

    /// Gives a stored agent what is not stored of it.
    fn take_in(&mut self, id: AgentId, mut agent: Agent) {
        agent.goal = None;
        agent.away = None;
        agent.unsaved = false;
        agent.heard_at = self.meta.work_clock;
        if let Some(lead) = &agent.lead
            && !agent.gone
        {
            self.tasks.entry(lead.clone()).or_default().insert(id.clone());
        }
        if let Some(hold) = &mut agent.hold {
            hold.attached = false;
            self.orphaned_holds_end = Some(self.now + holds::RECLAIM_WITHIN);
        }
        self.last_activity = self.last_activity.max(agent.activity);
        self.agents.insert(id, Box::new(agent));
    }

    pub fn configure(&mut self, has_judge: bool, notifies: bool) {
        (self.has_judge, self.notifies) = (has_judge, notifies);
    }

    pub fn attach_host(&mut self, name: &str, can: Capabilities) {
        self.hosts.insert(name.into(), Host { can, behind_since: self.now, ..Host::default() });
    }

    /// Says whether a host's agents have the goal tools. A continuation names a tool only if they do.
    pub fn set_has_tools(&mut self, host: &str, has_tools: bool) {
        if let Some(host) = self.hosts.get_mut(host) {
            host.has_tools = has_tools;
        }
    }

    /// Rebuilds from their goals the agents whose own records could not be read. Call it once the hosts are attached.
    pub fn rebuild_missing_agents(&mut self) {
        let is_missing = |goal: &&Goal| goal.agent.as_ref().is_some_and(|agent| !self.agents.contains_key(agent));
        for goal in self.open_goals().filter(is_missing).cloned().collect::<Vec<_>>() {
            let Some(id) = &goal.agent else { continue };
            let agent = self.agent_mut(id);
            agent.name = goal.name;
            agent.lead = goal.lead.clone();
            if goal.spec.folder.is_none() {
                agent.own_folder = goal.folder;
            }
            agent.first_goal = Some(goal.id);
            agent.goal = Some(goal.id);
            // Its rights are not known, so it gets the fewest until its host states them again.
            agent.asks_first = true;
            if let Some(lead) = goal.lead {
                self.tasks.entry(lead).or_default().insert(id.clone());
            }
        }
    }

    /// Hands over an ended goal from the store, for the command that follows in this step.
    pub fn admit(&mut self, goal: Goal) {
        self.goals.entry(goal.id).or_insert_with(|| Box::new(goal));
    }

    /// Draws the consequences of this step's inputs: last, so that of several turns only the last is checked.
    pub fn finish(&mut self) -> Step {
        self.notice_absent_hosts();
        self.fire_timers();
        // A round that cannot start ends or pauses its goal, which may in turn end a lead's wait.
        loop {
            while let Some(agent) = self.agents_to_review.pop_first() {
                self.wake_waiting_lead(&agent);
                self.release_if_idle(&agent);
            }
            self.start_restores();
            self.start_due_rounds();
            if self.agents_to_review.is_empty() {
                break;
            }
        }
        self.send_ready();
        self.put_away_surplus_agents();

        let mut step = std::mem::take(&mut self.step);
        step.meta = self.meta.clone();
        for id in self.unsaved_agents.drain(..) {
            let agent = self.agents.get_mut(&id).map(|agent| {
                agent.unsaved = false;
                Agent::clone(agent)
            });
            step.agents.push((id, agent));
        }
        for id in std::mem::take(&mut self.unsaved_goals) {
            let Some(goal) = self.goals.get(&id) else { continue };
            step.goals.push(Goal::clone(goal));
            if !goal.status().is_open() {
                self.goals.remove(&id);
            }
        }
        step
    }

    pub fn work_clock(&self) -> Duration {
        self.meta.work_clock
    }

    pub fn agent(&self, id: &AgentId) -> Option<&Agent> {
        self.agents.get(id).map(Box::as_ref).filter(|agent| !agent.gone)
    }

    pub fn open_goal(&self, id: GoalId) -> Option<&Goal> {
        self.goals.get(&id).map(Box::as_ref).filter(|goal| goal.status().is_open())
    }

    pub fn open_goals(&self) -> impl Iterator<Item = &Goal> {
        self.goals.values().map(Box::as_ref).filter(|goal| goal.status().is_open())
    }

    /// The agents that are in memory.
    pub fn agents(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.agents.iter().filter(|(_, agent)| !agent.gone).map(|(id, agent)| (id, agent.as_ref()))
    }

    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        self.agents().map(|(id, agent)| Candidate::new(id, agent))
    }

    /// The agents whose logs a goal or a message needs. Their tasks' logs are needed too.
    pub fn watched(&self) -> BTreeSet<AgentId> {
        let with_goals = self.open_goals().filter_map(|goal| goal.agent.as_ref().or(goal.lead.as_ref()));
        with_goals.chain(self.outbox.recipients()).cloned().collect()
    }

    fn host(&self, name: &str) -> Host {
        self.hosts.get(name).copied().unwrap_or_default()
    }

    pub fn is_current(&self, host: &str) -> bool {
        self.host(host).reading == Reading::Current
    }

    fn agent_of(&self, goal: &Goal) -> Option<&Agent> {
        self.agent(goal.agent.as_ref()?)
    }

    /// The agent, to be stored at the end of the step. One that was never announced exists from now on.
    fn agent_mut(&mut self, id: &AgentId) -> &mut Agent {
        let hosts = &self.hosts;
        let agent = self.agents.entry_ref(id).or_insert_with(|| {
            let can = hosts.get(id.host()).map(|host| host.can).unwrap_or_default();
            let sandbox = if can.sandboxes { crate::AgentSandbox::Unknown } else { crate::AgentSandbox::None };
            Box::new(Agent { takes_input: can.takes_input, sandbox, ..Agent::default() })
        });
        if !std::mem::replace(&mut agent.unsaved, true) {
            self.unsaved_agents.push(id.clone());
        }
        agent
    }

    /// Changes a goal. It is out of the map meanwhile, so that `change` can use the rest of the engine.
    fn with_goal<T>(&mut self, id: GoalId, change: impl FnOnce(&mut Self, &mut Goal) -> T) -> Option<T> {
        let mut goal = self.goals.remove(&id)?;
        let result = change(self, &mut goal);
        self.index(&goal);
        self.unsaved_goals.insert(id);
        self.goals.insert(id, goal);
        Some(result)
    }

    fn with_goal_of(&mut self, agent: &AgentId, change: impl FnOnce(&mut Self, &mut Goal)) {
        if let Some(id) = self.agents.get(agent).and_then(|agent| agent.goal) {
            self.with_goal(id, change);
        }
    }

    /// Brings everything that is derived from a goal's phase up to date.
    fn index(&mut self, goal: &Goal) {
        let mark = |set: &mut BTreeSet<GoalId>, member| if member { set.insert(goal.id) } else { set.remove(&goal.id) };
        mark(&mut self.due, matches!(goal.phase, Phase::Due));
        mark(&mut self.upcoming, matches!(goal.phase, Phase::Upcoming { .. }));
        mark(&mut self.silent, goal.rules.silent_since.is_some());
        self.schedule(goal);
        if let Some(agent) = goal.agent.as_ref().and_then(|agent| self.agents.get_mut(agent)) {
            if goal.status().is_open() {
                agent.goal = Some(goal.id);
            } else if agent.goal == Some(goal.id) {
                agent.goal = None;
            }
        }
    }
}
