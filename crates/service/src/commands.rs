//! The commands that read goals, and the simple ones that change them.

use std::{collections::BTreeSet, rc::Rc, time::Duration};

use futures_util::future::join_all;
use lookout_core::{Access, AgentId, Caller, Engine, Goal, GoalId, Refusal, Status};
use lookout_hosts::{Follow, Link, now};
use lookout_protocol::{
    Result,
    view::{Counts, EventView, GoalView, HostView, StatusView},
};
use tokio::time::{Instant, timeout, timeout_at};

use crate::state::Service;

const GOALS_ON_BOARD: u32 = 200;
const MAX_RECENT_GOALS: u32 = 1000;
/// `resume` waits no longer than this for a restore that is under way.
const RESTORE_ENDS_WITHIN: Duration = Duration::from_secs(60);
const EVENTS_PER_PAGE: u32 = 1000;
const EVENT_COMES_WITHIN: Duration = Duration::from_secs(30);
const LINK_ANSWERS_WITHIN: Duration = Duration::from_secs(1);

fn may_read(caller: &Caller, goal: &Goal) -> bool {
    Engine::access(caller, goal) != Access::Nothing
}

pub(crate) fn require_readable(caller: &Caller, goal: Goal) -> Result<Goal> {
    if may_read(caller, &goal) { Ok(goal) } else { Err(Refusal::NotYoursToRead(goal.id).into()) }
}

impl Service {
    /// As much of a goal as the caller may read.
    pub(crate) fn view(&self, caller: &Caller, goal: Goal) -> GoalView {
        self.engine(|engine| {
            let wakeable =
                goal.agent.as_ref().and_then(|agent| engine.agent(agent)).is_some_and(|agent| agent.takes_input());
            let access = Engine::access(caller, &goal);
            GoalView::new(goal, engine.work_clock(), wakeable, access)
        })
    }

    /// A goal as it is saved, with its turns.
    pub(crate) fn show(&self, caller: &Caller, id: GoalId) -> Result<GoalView> {
        let goal = self.store.goal(id)?.ok_or(Refusal::UnknownGoal(id))?;
        self.view_with_turns(caller, require_readable(caller, goal)?)
    }

    fn view_with_turns(&self, caller: &Caller, goal: Goal) -> Result<GoalView> {
        Ok(GoalView {
            turn_log: Some(self.store.turns(goal.id)?.into_iter().map(Into::into).collect()),
            ..self.view(caller, goal)
        })
    }

    /// The agent's open goal, or else the one that it was given last.
    pub(crate) fn current_goal(&self, agent: &AgentId) -> Result<Option<Goal>> {
        Ok(match self.engine(|engine| engine.agent(agent)?.open_goal()) {
            Some(id) => self.store.goal(id)?,
            None => self.store.newest_goal(agent)?,
        })
    }

    pub(crate) fn list(&self, caller: &Caller, all: bool) -> Result<Vec<GoalView>> {
        let goals = self.store.goals(all)?.into_iter().filter(|goal| may_read(caller, goal));
        Ok(goals.map(|goal| self.view(caller, goal)).collect())
    }

    pub(crate) fn board(&self, caller: &Caller) -> Result<Vec<GoalView>> {
        let goals = self.store.foremost_goals(GOALS_ON_BOARD)?.into_iter();
        goals.filter(|goal| may_read(caller, goal)).map(|goal| self.view_with_turns(caller, goal)).collect()
    }

    pub(crate) fn recent(&self, caller: &Caller, since: Duration) -> Result<Vec<GoalView>> {
        let goals = self.store.recent_goals(now() - since, MAX_RECENT_GOALS)?.into_iter();
        goals.filter(|goal| may_read(caller, goal)).map(|goal| self.view_with_turns(caller, goal)).collect()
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
        let count = |status| self.engine(|engine| engine.open_goals().filter(|goal| goal.status() == status).count());
        Ok(StatusView {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            started_at: self.started_at.timestamp(),
            store: self.home.store(),
            fault: self.fault(),
            hosts,
            goals: Counts {
                active: count(Status::Active),
                waiting: count(Status::Waiting),
                paused: count(Status::Paused),
                ended: self.store.count_ended_goals()?,
            },
            checks_running: config.max_parallel.saturating_sub(self.queues.checks.free_slots()),
            outbox: self.engine(Engine::outbox_len),
        })
    }

    pub(crate) async fn resume(self: &Rc<Self>, caller: &Caller, goal: &Goal, reset_budget: bool) -> Result<GoalView> {
        // The log of an agent whose goal had ended may no longer be followed.
        if let Some(agent) = &goal.agent {
            self.follow(agent, Follow::default()).await;
        }
        // Its first round must not see a folder that is half restored.
        let _no_restore = timeout(RESTORE_ENDS_WITHIN, self.restoring.lock()).await;
        self.control(caller, goal.id, |engine, _| engine.resume(caller, goal.id, reset_budget))
    }

    /// Runs a command of the core's on a goal, which may have ended.
    pub(crate) fn control(
        self: &Rc<Self>,
        caller: &Caller,
        id: GoalId,
        command: impl FnOnce(&mut Engine, &mut crate::store::Extras) -> Result<(), Refusal>,
    ) -> Result<GoalView> {
        let goal = self.store.goal(id)?.ok_or(Refusal::UnknownGoal(id))?;
        self.step(|engine, extras| {
            engine.admit(goal);
            command(engine, extras)
        })??;
        self.show(caller, id)
    }
}
