//! The commands that read goals, and the simple ones that change them.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use futures_util::future::join_all;
use lookout_core::{
    Access, Agent, AgentId, AgentSandbox, Caller, Engine, Goal, GoalId, Refusal, Status, environment::Environment,
};
use lookout_hosts::{Follow, Link};
use lookout_protocol::{
    Result,
    view::{Counts, EventView, GoalView, HostView, StatusView},
};
use tokio::time::{Instant, timeout, timeout_at};

use crate::state::Service;

/// `resume` waits no longer than this for a restore that is under way.
const RESTORE_ENDS_WITHIN: Duration = Duration::from_secs(60);
const EVENTS_PER_PAGE: u32 = 1000;
const EVENT_COMES_WITHIN: Duration = Duration::from_secs(30);
const LINK_ANSWERS_WITHIN: Duration = Duration::from_secs(1);

pub(crate) fn may_read(caller: &Caller, goal: &Goal) -> bool {
    Engine::access(caller, goal) != Access::Nothing
}

pub(crate) fn require_readable(caller: &Caller, goal: Goal) -> Result<Goal> {
    if may_read(caller, &goal) { Ok(goal) } else { Err(Refusal::NotYoursToRead(goal.id).into()) }
}

impl Service {
    /// As much of a goal as the caller may read.
    pub(crate) fn view(&self, caller: &Caller, goal: Goal) -> Result<GoalView> {
        let describe = |agent: &Agent| (agent.takes_input(), self.describe_sandbox(&goal.host, agent));
        let described = goal.agent.as_ref().map(|agent| self.read_agent(agent, describe)).transpose()?;
        let (is_wakeable, agent_sandbox) = described.flatten().unwrap_or_default();
        let access = Engine::access(caller, &goal);
        Ok(GoalView { agent_sandbox, ..GoalView::new(goal, self.engine(Engine::work_clock), is_wakeable, access) })
    }

    fn describe_sandbox(&self, host: &str, agent: &Agent) -> Option<String> {
        match &agent.sandbox {
            AgentSandbox::Unknown => None,
            AgentSandbox::None => Some("none".into()),
            AgentSandbox::Host(state) => Some(self.config().hosts.get(host)?.describe_sandbox(state)),
        }
    }

    /// A goal as it is saved, with its turns.
    pub(crate) fn show(&self, caller: &Caller, id: GoalId) -> Result<GoalView> {
        self.show_from_turn(caller, id, 0)
    }

    pub(crate) fn show_from_turn(&self, caller: &Caller, id: GoalId, first_turn: u32) -> Result<GoalView> {
        let goal = self.store.goal(id)?.ok_or(Refusal::UnknownGoal(id))?;
        self.view_with_turns(caller, require_readable(caller, goal)?, first_turn)
    }

    pub(crate) fn view_with_turns(&self, caller: &Caller, goal: Goal, first_turn: u32) -> Result<GoalView> {
        Ok(GoalView {
            turn_log: Some(self.store.turns_from(goal.id, first_turn)?.into_iter().map(Into::into).collect()),
            ..self.view(caller, goal)?
        })
    }

    /// The agent's open goal, or else the one that it was given last.
    pub(crate) fn current_goal(&self, agent: &AgentId) -> Result<Option<Goal>> {
        Ok(match self.engine(|engine| engine.agent(agent)?.open_goal()) {
            Some(id) => self.store.goal(id)?,
            None => self.store.newest_goal(agent)?,
        })
    }

    /// The next page that has an event for the caller. An empty one is the end of the history.
    pub(crate) async fn events(&self, caller: &Caller, mut after: i64, wait: bool) -> Result<Vec<EventView>> {
        let mut changes = self.changes.subscribe();
        let give_up_at = Instant::now() + if wait { EVENT_COMES_WITHIN } else { Duration::ZERO };
        loop {
            let mut page = self.store.history(after, EVENTS_PER_PAGE)?;
            let Some((last, _)) = page.last() else {
                if timeout_at(give_up_at, changes.recv()).await.is_err() || Instant::now() >= give_up_at {
                    return Ok(Vec::new());
                }
                continue;
            };
            after = *last;
            if caller.agent().is_some() {
                let mut readable = BTreeSet::new();
                for id in page.iter().map(|(_, entry)| entry.goal).collect::<BTreeSet<_>>() {
                    readable.extend(self.store.goal(id)?.filter(|goal| may_read(caller, goal)).map(|goal| goal.id));
                }
                page.retain(|(_, entry)| readable.contains(&entry.goal));
            }
            if !page.is_empty() {
                return Ok(page.into_iter().map(Into::into).collect());
            }
            tokio::task::yield_now().await;
        }
    }

    pub(crate) async fn status(&self) -> Result<StatusView> {
        let config = self.config();
        let hosts = config.hosts.iter().map(|(name, config)| async {
            let link = match self.host(name) {
                Some(host) => timeout(LINK_ANSWERS_WITHIN, host.link()).await.ok().flatten(),
                None => None,
            };
            let Link { reachable, detail } =
                link.unwrap_or(Link { reachable: false, detail: "it is not being read".into() });
            HostView { name: name.clone(), kind: config.kind().into(), reachable, detail }
        });
        let hosts = join_all(hosts).await;
        let counts = self.counts()?;
        let count =
            |wanted| counts.iter().find(|(status, _)| *status == wanted).map_or(0, |(_, goals)| *goals as usize);
        Ok(StatusView {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: self.started_at.timestamp(),
            store: self.home.store(),
            fault: self.fault(),
            config_error: self.config_error.borrow().clone(),
            hosts,
            goals: Counts {
                active: count(Status::Active),
                waiting: count(Status::Waiting),
                paused: count(Status::Paused),
                ended: counts.iter().filter(|(status, _)| !status.is_open()).map(|(_, goals)| goals).sum(),
            },
            checks_running: config.max_parallel.saturating_sub(self.queues.checks.free_slots()),
            outbox: self.engine(Engine::outbox_len),
        })
    }

    /// `offered` is the caller's environment, which the goal gets if `refresh_env` asks for that, or if it needs one.
    pub(crate) async fn resume(
        self: &Rc<Self>,
        caller: &Caller,
        goal: &Goal,
        reset_budget: bool,
        offered: Option<Environment>,
        refresh_env: bool,
    ) -> Result<GoalView> {
        // The log of an agent whose goal had ended may no longer be followed.
        if let Some(agent) = &goal.agent {
            self.follow(agent, Follow::default()).await?;
            if !goal.status().is_final() {
                self.require_run(agent)?;
            }
        }
        // Its first round must not see a folder that is half restored.
        let _no_restore = timeout(RESTORE_ENDS_WITHIN, self.restoring.lock()).await;
        // Only after those waits, in which a sweep may have erased the stored one.
        let environment = self.environment_at_resume(caller, goal, offered, refresh_env)?;
        self.control(caller, goal.id, |engine, extras| {
            engine.resume(caller, goal.id, reset_budget)?;
            if let Some(environment) = environment {
                engine.environment_changed(goal.id, environment.withheld.clone());
                extras.environment = Some((goal.id, environment));
            }
            Ok(())
        })
    }

    /// Runs a command of the core's on a goal, which may have ended.
    pub(crate) fn control(
        self: &Rc<Self>,
        caller: &Caller,
        id: GoalId,
        command: impl FnOnce(&mut Engine, &mut crate::store::Extras) -> Result<(), Refusal>,
    ) -> Result<GoalView> {
        let goal = self.store.goal(id)?.ok_or(Refusal::UnknownGoal(id))?;
        goal.agent.iter().chain(&goal.lead).try_for_each(|agent| self.recall(agent))?;
        self.step(|engine, extras| {
            engine.admit(goal);
            command(engine, extras)
        })??;
        self.show(caller, id)
    }
}
