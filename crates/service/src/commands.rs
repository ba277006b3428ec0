//! The commands that are answered once.

use std::{path::PathBuf, rc::Rc, time::Duration};

use futures_util::future::join_all;
use lookout_core::{
    AgentId, Caller, Engine, Goal, GoalId, Options, Refusal, SandboxChoice, Spec, Status, Target,
    environment::Environment,
};
use lookout_evidence::Survey;
use lookout_hosts::{Follow, Link};
use lookout_protocol::{
    Error, Result,
    request::{Identity, SetTarget},
    view::{Counts, EventView, GoalView, HostView, StatusView},
};
use tokio::time::timeout;

use crate::state::Service;

const GOALS_ON_BOARD: u32 = 200;
const EVENTS_PER_PAGE: u32 = 1000;
const EVENT_COMES_WITHIN: Duration = Duration::from_secs(30);
const LINK_ANSWERS_WITHIN: Duration = Duration::from_secs(1);

fn require_sandbox(spec: &Spec) -> Result<()> {
    if spec.sandbox == SandboxChoice::Workspace {
        let unavailable = |why| Error::Failed(format!("--sandbox workspace cannot be enforced on this system: {why}"));
        lookout_check::workspace_sandbox_available().map_err(unavailable)?;
    }
    Ok(())
}

/// Reads a workspace off the service's loop. Nothing is known of one that the host has not named yet.
async fn survey(folder: Option<String>, spec: &Spec) -> Result<Option<Survey>> {
    let Some(folder) = folder.map(PathBuf::from).filter(|folder| folder.is_dir()) else {
        let unknown = || {
            Error::Failed("--protect needs the agent's folder, which is not known or does not exist yet; set the goal after its first turn".into())
        };
        return if spec.protect.is_empty() { Ok(None) } else { Err(unknown()) };
    };
    let spec = spec.clone();
    let surveyed = tokio::task::spawn_blocking(move || lookout_evidence::survey(&folder, &spec)).await;
    surveyed.map_err(Error::cannot("read the agent's folder"))?.map(Some).map_err(Error::Failed)
}

impl Service {
    pub(crate) fn view(&self, goal: Goal) -> GoalView {
        self.engine(|engine| {
            let wakeable =
                goal.agent.as_ref().and_then(|agent| engine.agent(agent)).is_some_and(|agent| agent.takes_input());
            GoalView::new(goal, engine.work_clock(), wakeable)
        })
    }

    /// A goal as it is saved, with its turns.
    pub(crate) fn show(&self, id: GoalId) -> Result<GoalView> {
        let goal = self.store.goal(id)?.ok_or(Refusal::UnknownGoal(id))?;
        self.view_with_turns(goal)
    }

    fn view_with_turns(&self, goal: Goal) -> Result<GoalView> {
        Ok(GoalView {
            turn_log: Some(self.store.turns(goal.id)?.into_iter().map(Into::into).collect()),
            ..self.view(goal)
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
        let goals = self.store.goals(all)?.into_iter().filter(|goal| Engine::may_list(caller, goal));
        Ok(goals.map(|goal| self.view(goal)).collect())
    }

    pub(crate) fn board(&self) -> Result<Vec<GoalView>> {
        self.store.foremost_goals(GOALS_ON_BOARD)?.into_iter().map(|goal| self.view_with_turns(goal)).collect()
    }

    pub(crate) async fn events(&self, after: i64, wait: bool) -> Result<Vec<EventView>> {
        let mut changes = self.changes.subscribe();
        if wait && self.store.history(after, 1)?.is_empty() {
            let _ = timeout(EVENT_COMES_WITHIN, changes.recv()).await;
        }
        Ok(self.store.history(after, EVENTS_PER_PAGE)?.into_iter().map(Into::into).collect())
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
            checks_running: config.max_parallel.saturating_sub(self.check_slots.available_permits()),
            outbox: self.engine(Engine::outbox_len),
        })
    }

    pub(crate) async fn set(
        self: &Rc<Self>,
        caller: &Caller,
        identity: &Identity,
        whom: SetTarget,
        options: &Options,
        environment: Environment,
    ) -> Result<GoalView> {
        // An upcoming task starts in its lead's folder, on its lead's host.
        let (target, model) = match whom {
            SetTarget::Agent(asked) => {
                let agent = self.find_agent(&asked, caller, identity).await?;
                (Target::Agent(agent.clone()), Some(agent))
            }
            SetTarget::Upcoming(name) => (Target::Upcoming(name), caller.agent().cloned()),
        };
        let host = model.as_ref().map_or("", |agent| agent.host());
        let spec = self.engine(|engine| engine.spec_for(host, &self.config().defaults, options));
        if let Some(open) =
            self.engine(|engine| engine.validate_set(caller, &target, options, &spec))?.filter(|open| open.duplicate)
        {
            return Ok(GoalView { duplicate: Some(true), ..self.show(open.goal)? });
        }
        let folder = self.engine(|engine| engine.agent(model.as_ref()?)?.folder().map(String::from));
        require_sandbox(&spec)?;
        let survey = survey(folder, &spec).await?;
        let environment = self.environment_for(caller, environment)?;
        // Turns that ended while the folder was read were not worked under this goal.
        self.catch_up_with(host).await;
        let set = self.step(|engine, extras| {
            let set = engine.set(caller, &target, options, spec, environment.withheld.clone())?;
            if !set.duplicate {
                extras.environment = Some((set.goal, environment));
                extras.baseline = survey.as_ref().map(|survey| (set.goal, survey.baseline.clone()));
            }
            Ok::<_, Refusal>(set)
        })??;
        if let Some(Err(error)) =
            survey.filter(|_| !set.duplicate).map(|survey| survey.keep_index(&self.home.goal_folder(set.goal)))
        {
            tracing::warn!(goal = %set.goal, "its first turn's changes will not be counted: {error}");
        }
        Ok(GoalView { duplicate: Some(set.duplicate), ..self.show(set.goal)? })
    }

    /// An agent's goal runs in the environment that `setup` recorded for its host, where there is one.
    fn environment_for(&self, caller: &Caller, own: Environment) -> Result<Environment> {
        let Some(agent) = caller.agent() else { return Ok(own) };
        let path = self.home.recorded_environment(agent.host());
        let Ok(recorded) = std::fs::read(&path) else { return Ok(own) };
        serde_json::from_slice(&recorded).map_err(|error| {
            Error::Failed(format!("{} is damaged ({error}); run `lookout setup` again", path.display()))
        })
    }

    pub(crate) async fn edit(
        self: &Rc<Self>,
        caller: &Caller,
        goal: Goal,
        options: &Options,
        environment: Option<Environment>,
    ) -> Result<GoalView> {
        let spec = goal.spec.clone().with(options);
        let update = goal.spec.baseline_update(&spec);
        let folder = goal
            .folder
            .clone()
            .or_else(|| self.engine(|engine| engine.agent(goal.lead.as_ref()?)?.folder().map(String::from)));
        // Files that are protected already keep the hashes that they had, and may be missing by now.
        let to_survey =
            Spec { protect: if update.protect_anew { spec.protect.clone() } else { Vec::new() }, ..spec.clone() };
        if spec.sandbox != goal.spec.sandbox {
            require_sandbox(&spec)?;
        }
        let fresh =
            if update.protect_anew || update.watch_new_scripts { survey(folder, &to_survey).await? } else { None };
        let old = self.store.baseline(goal.id)?;
        let baseline = fresh.map(|fresh| match old {
            Some(old) => old.edited(fresh.baseline, update),
            None => fresh.baseline,
        });
        self.control(goal.id, |engine, extras| {
            engine.edit(
                caller,
                goal.id,
                options,
                environment.as_ref().map(|environment| environment.withheld.clone()),
            )?;
            extras.environment = environment.map(|environment| (goal.id, environment));
            extras.baseline = baseline.map(|baseline| (goal.id, baseline));
            Ok(())
        })
    }

    pub(crate) async fn resume(self: &Rc<Self>, caller: &Caller, goal: &Goal, reset_budget: bool) -> Result<GoalView> {
        // The log of an agent whose goal had ended may no longer be followed.
        if let Some(agent) = &goal.agent {
            self.follow(agent, Follow::default()).await;
        }
        self.control(goal.id, |engine, _| engine.resume(caller, goal.id, reset_budget))
    }

    /// Runs a command of the core's on a goal, which may have ended.
    pub(crate) fn control(
        self: &Rc<Self>,
        id: GoalId,
        command: impl FnOnce(&mut Engine, &mut crate::store::Extras) -> Result<(), Refusal>,
    ) -> Result<GoalView> {
        let goal = self.store.goal(id)?.ok_or(Refusal::UnknownGoal(id))?;
        self.step(|engine, extras| {
            engine.admit(goal);
            command(engine, extras)
        })??;
        self.show(id)
    }
}
