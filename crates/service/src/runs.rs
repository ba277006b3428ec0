//! The service's side of `lookout run`. The run's connection is what shows that someone still watches its agent.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use lookout_core::{AgentId, AgentState, Caller, Event, GoalId, Refusal};
use lookout_protocol::{
    Error, Result,
    request::{Identity, SetTarget},
    run::{Daemon, EXEC_HOST, NewGoal, RunCommand, RunState, RunUpdate, Stage},
};
use tokio::{
    task::spawn_local,
    time::{Instant, sleep},
};

use crate::{connection::Connection, state::Service};

/// Tool calls change no goal, so they are looked for.
const LOOK_AT_AGENT_EVERY: Duration = Duration::from_millis(250);
/// A continuation that was on its way when a run stopped has started its turn by then.
const LATE_TURN_WITHIN: Duration = Duration::from_secs(3);
/// A killed run's `set` has ended by then.
const KILLED_RUN_ENDS_WITHIN: Duration = Duration::from_secs(60);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);
/// A daemon that someone else is restarting gets this long to come back.
const DAEMON_RETURNS_WITHIN: Duration = Duration::from_secs(5);

/// The agents that a run is connected for, each with the tool that it called last.
#[derive(Default)]
pub(crate) struct Overseen(RefCell<HashMap<AgentId, Option<String>>>);

impl Overseen {
    pub(crate) fn note(&self, agent: &AgentId, event: &Event) {
        let tool = match event {
            Event::ToolCalled { tool, .. } => Some(tool),
            Event::TurnEnded { .. } => None,
            _ => return,
        };
        if let Some(last) = self.0.borrow_mut().get_mut(agent) {
            *last = tool.map(ToString::to_string);
        }
    }

    fn has(&self, agent: &AgentId) -> bool {
        self.0.borrow().contains_key(agent)
    }
}

impl Connection {
    pub(crate) async fn serve_run(&mut self, caller: &Caller, identity: &Identity, command: RunCommand) -> Result<()> {
        // A new agent has the user's own rights, which the caller may lack.
        if *caller != Caller::Person {
            return Err(Refusal::PersonOnly("`lookout run`").into());
        }
        let service = self.service.clone();
        match command {
            RunCommand::NeedDaemon { host, daemon } => {
                let kept = self.keep_daemon(&host, daemon.as_ref()).await;
                spawn_local(service.stop_daemon_when_unneeded(host));
                kept
            }
            RunCommand::Load { key } => self.answer(service.load_run(&key).await?).await,
            RunCommand::Save { key, state } => {
                self.answer(service.step(|_, extras| extras.run = Some((key, state)))?).await
            }
            RunCommand::Stop { agent } => self.answer(service.step(|engine, _| engine.stop_run(&agent))?).await,
            RunCommand::NobodyApproves { goal } => {
                self.answer(service.control(caller, goal, |engine, _| engine.nobody_approves(caller, goal))?).await
            }
            RunCommand::Oversee { agent, new_goal } => {
                service.overseen.0.borrow_mut().insert(agent.clone(), None);
                let followed = self.oversee(identity, &agent, new_goal).await;
                service.overseen.0.borrow_mut().remove(&agent);
                service.stop_unwatched(&agent).await.and(followed)
            }
        }
    }

    async fn keep_daemon(&mut self, host: &str, daemon: Option<&Daemon>) -> Result<()> {
        let service = self.service.clone();
        let _in_use = service.daemons.use_host(host);
        service.start_daemon(host, daemon).await?;
        self.answer(()).await?;
        let mut was_away = false;
        loop {
            tokio::select! {
                () = sleep(DAEMON_RETURNS_WITHIN) => {}
                () = self.hung_up() => return Ok(()),
            }
            let is_away = !service.can_reach(host).await;
            if is_away
                && was_away
                && let Err(error) = service.start_daemon(host, daemon).await
            {
                tracing::warn!("{error}");
            }
            was_away = is_away;
        }
    }

    /// Returns when the run has gone.
    async fn oversee(&mut self, identity: &Identity, agent: &AgentId, new_goal: Option<NewGoal>) -> Result<()> {
        let service = self.service.clone();
        let mut changes = service.changes.subscribe();
        service.recall(agent)?;
        let id = match new_goal {
            Some(NewGoal { options, environment }) => {
                let whom = SetTarget::Agent(agent.to_string());
                service.set(&Caller::Person, identity, whom, *options, environment).await?.id
            }
            None => service.current_goal(agent)?.ok_or_else(|| Error::Failed(format!("{agent} has no goal")))?.id,
        };
        let mut update = service.run_update(agent, id, 0)?;
        self.answer(&update).await?;
        loop {
            let goal_changed = tokio::select! {
                () = async { while changes.recv().await.is_ok_and(|changed| changed != id) {} } => true,
                () = sleep(LOOK_AT_AGENT_EVERY) => false,
                () = self.hung_up() => return Ok(()),
            };
            if goal_changed || service.doing(agent) != (update.is_at_work, update.tool.clone()) {
                update = service.run_update(agent, id, update.goal.first_turn_that_may_change())?;
                self.answer(&update).await?;
            }
        }
    }
}

impl Service {
    /// Whether this is an agent of `run --exec` whose run has ended. Nothing but that run can give it a turn.
    pub(crate) fn has_lost_its_run(&self, agent: &AgentId) -> bool {
        let has_run = self.overseen.has(agent) || self.clients.is_connected(agent);
        agent.host() == EXEC_HOST && self.is_attached(EXEC_HOST) && !has_run
    }

    pub(crate) fn require_run(&self, agent: &AgentId) -> Result<()> {
        if self.has_lost_its_run(agent) {
            return Err(Error::Failed(format!(
                "{agent} works only under its `lookout run --exec`, which has stopped; give that command again"
            )));
        }
        Ok(())
    }

    /// Whether the agent is at work, and its latest tool.
    fn doing(&self, agent: &AgentId) -> (bool, Option<String>) {
        (self.engine(|engine| engine.is_at_work(agent)), self.overseen.0.borrow().get(agent).cloned().flatten())
    }

    fn run_update(&self, agent: &AgentId, goal: GoalId, first_turn: u32) -> Result<RunUpdate> {
        let (is_at_work, tool) = self.doing(agent);
        let awaits_approval =
            self.engine(|engine| engine.agent(agent).is_some_and(|agent| agent.state() == AgentState::Approval));
        Ok(RunUpdate {
            goal: self.show_from_turn(&Caller::Person, goal, first_turn)?,
            is_at_work,
            awaits_approval,
            tool,
        })
    }

    /// A continuation that was on its way may yet start a turn, which is interrupted too.
    async fn stop_unwatched(self: &Rc<Self>, agent: &AgentId) -> Result<()> {
        let has_goal = || self.engine(|engine| engine.agent(agent).is_some_and(|agent| agent.open_goal().is_some()));
        self.step(|engine, _| engine.stop_run(agent))?;
        let stop_looking_at = Instant::now() + LATE_TURN_WITHIN;
        while has_goal() && Instant::now() < stop_looking_at {
            sleep(LOOK_AGAIN_AFTER).await;
            let is_paused = self.current_goal(agent)?.is_some_and(|goal| goal.status() == lookout_core::Status::Paused);
            if self.overseen.has(agent) || !is_paused {
                break;
            }
            if self.engine(|engine| engine.is_at_work(agent)) {
                self.step(|engine, _| engine.stop_run(agent))?;
            }
        }
        Ok(())
    }

    /// Waits until the service has noticed that an earlier run was killed, so that it pauses nothing later.
    async fn load_run(&self, key: &str) -> Result<Option<RunState>> {
        let Some(state) = self.store.run(key)? else { return Ok(None) };
        let is_overseen = |stage: &Stage| matches!(stage, Stage::Started(agent) if self.overseen.has(agent));
        let give_up_at = Instant::now() + KILLED_RUN_ENDS_WITHIN;
        while state.items.iter().any(|item| is_overseen(&item.stage)) {
            if Instant::now() > give_up_at {
                return Err(Error::Failed("the service is still busy with the earlier run; try again".into()));
            }
            sleep(LOOK_AGAIN_AFTER).await;
        }
        Ok(Some(state))
    }
}
