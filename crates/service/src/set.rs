//! `set` and `edit`: the commands that have to look at a folder before the core can take them.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use lookout_check::{Shortage, on_thread, script};
use lookout_core::{
    AgentId, Caller, CheckSandbox, Goal, GoalId, Options, Refusal, SandboxChoice, Spec, Target,
    environment::Environment, text,
};
use lookout_evidence::{Folder, access};
use lookout_protocol::{
    Error, Result,
    request::{Identity, SetTarget},
    view::{GoalView, ReplacedView},
};
use lookout_workspace::{glob::Glob, pattern::Patterns, shortage};
use tokio::{
    sync::oneshot,
    task::spawn_local,
    time::{sleep, timeout},
};

use crate::{effects::cancellable, state::Service};

const MAX_QUOTED_BYTES: usize = 120;
/// A client waits two minutes for its answer, and the look itself needs some of that.
const LOOK_BEGINS_WITHIN: Duration = Duration::from_secs(90);
/// A look that takes longer may be stuck on a dead mount, and must not hold up the others for ever.
const LOOK_KEEPS_ITS_SLOT_FOR: Duration = Duration::from_secs(60);

/// The folder that a goal's first look is at.
struct Place {
    path: String,
    /// It is the lead's, because the goal's own `--folder` does not exist yet.
    is_borrowed: bool,
}

fn require_sandbox(spec: &Spec) -> Result<()> {
    if spec.sandbox == SandboxChoice::Workspace {
        let unavailable = |why| Error::Failed(format!("--sandbox workspace cannot be enforced on this system: {why}"));
        lookout_check::workspace_sandbox_available().map_err(unavailable)?;
    }
    Ok(())
}

fn require_globs(options: &Options) -> Result<()> {
    Patterns::new(Path::new("/"), options.may_change.as_deref().unwrap_or_default())
        .map_err(|why| Error::Usage(format!("--may-change {why}")))?;
    match options.junit.as_deref().map(Glob::new) {
        Some(Err(error)) => Err(Error::Usage(format!("--junit is malformed: {error}"))),
        _ => Ok(()),
    }
}

/// A command that no shell can read would fail in every round, and no agent could mend it.
async fn require_syntax(options: &Options, environment: &Environment) -> Result<()> {
    let lists = [("--check", &options.checks), ("--gate", &options.gates), ("--hidden-check", &options.hidden_checks)];
    let scores = [("--minimize", &options.minimize), ("--maximize", &options.maximize)];
    let mut commands: Vec<(&str, String)> = Vec::new();
    for (flag, list) in lists {
        commands.extend(list.iter().flatten().map(|command| (flag, command.clone())));
    }
    commands.extend(scores.into_iter().filter_map(|(flag, command)| Some((flag, command.clone()?))));
    let variables = environment.variables.clone();
    let first_error = on_thread(move || {
        commands.iter().find_map(|(flag, command)| {
            let error = script::syntax_error(command, &variables, None)?;
            let command = text::one_line(command, MAX_QUOTED_BYTES);
            Some(format!("{flag} `{command}` has a syntax error ({error}); try it in a shell, and mind its quotes"))
        })
    });
    first_error.await.map_err(Error::cannot("check the commands' syntax"))?.map_or(Ok(()), |why| Err(Error::Usage(why)))
}

impl Service {
    fn folder_of(&self, agent: Option<&AgentId>) -> Option<String> {
        self.engine(|engine| engine.agent(agent?)?.folder().map(String::from))
    }

    /// Makes `--folder` absolute, and says whether it exists. Only an upcoming task's folder need not.
    async fn resolve_folder(&self, options: &mut Options, from: Option<&AgentId>, is_upcoming: bool) -> Result<bool> {
        let Some(given) = options.folder.clone().filter(|folder| !folder.trim().is_empty()) else { return Ok(true) };
        let path = PathBuf::from(self.folder_of(from).unwrap_or_default()).join(&given);
        if path.is_relative() {
            return Err(Error::Failed(format!(
                "the agent's folder is not known yet, so give --folder {given} in full"
            )));
        }
        let resolve = move |path: &Path| match path.canonicalize() {
            Ok(real) if real.is_dir() => Ok((real, true)),
            Err(error) if is_upcoming && error.kind() == ErrorKind::NotFound => Ok((path.into(), false)),
            Err(error) if Shortage::of(&error).is_some() => Err(Error::cannot("read --folder")(error)),
            _ => Err(Error::Failed(format!("--folder {} is not a folder; create it first", path.display()))),
        };
        let (path, exists) = self.folders.ask(&path, resolve).await.map_err(Error::cannot("read --folder"))??;
        let text = path
            .to_str()
            .ok_or_else(|| Error::Failed(format!("--folder {given} leads to a path that is not UTF-8")))?;
        options.folder = Some(text.into());
        Ok(exists)
    }

    /// Refuses an agent's `--folder` that `worker` could not write. Every round asks again.
    async fn require_access(&self, caller: &Caller, worker: Option<&AgentId>, folder: Option<&str>) -> Result<()> {
        let (Caller::Agent(_), Some(worker), Some(folder)) = (caller, worker, folder) else { return Ok(()) };
        let own_folder = self.folder_of(Some(worker));
        let Some(state) = self.engine(|engine| engine.sandbox_of(worker).map(String::from)) else { return Ok(()) };
        if own_folder.as_deref() == Some(folder) {
            return Ok(());
        }
        let refuse = |why: String| Error::Failed(format!("--folder cannot be used: {why}"));
        let sandbox = self.sandbox_for(worker, &CheckSandbox::Host(state), own_folder).await;
        let sandbox =
            sandbox.map_err(|error| refuse(error.detail))?.ok_or_else(|| refuse("its host has stopped".into()))?;
        let (folder, keepers) = (PathBuf::from(folder), self.keepers.clone());
        let proven =
            cancellable(move |cancel| access::prove(&folder, sandbox, &keepers, cancel)).await.map_err(refuse)?;
        proven.map_err(|error| refuse(error.detail))
    }

    /// Waits for a turn to list a folder. The turn lasts until the result is dropped.
    async fn take_turn_to_look(&self) -> Result<oneshot::Sender<()>> {
        let busy = |_| Error::Failed("the service is busy reading other agents' folders; try again".into());
        let slot = timeout(LOOK_BEGINS_WITHIN, self.queues.first_looks.take()).await.map_err(busy)?;
        let (turn, is_over) = oneshot::channel();
        spawn_local(async move {
            tokio::select! {
                _ = is_over => drop(slot),
                () = sleep(LOOK_KEEPS_ITS_SLOT_FOR) => drop(slot),
            }
        });
        Ok(turn)
    }

    /// Reads a workspace off the service's loop. Nothing is known of one that the host has not named yet.
    async fn look_at<T: Send + 'static>(
        &self,
        place: Option<Place>,
        spec: Spec,
        look: fn(&Folder<'_>, &Spec) -> Result<T, String>,
    ) -> Result<Option<T>> {
        // The goal may have no number yet, and only the folders above its own matter here.
        let (snapshots, goal_dir) = (self.snapshots.clone(), self.home.goal_folder(GoalId(0)));
        let cannot_read = "read the agent's folder";
        if let Some(place) = &place {
            self.folders.require_answer(Path::new(&place.path)).await.map_err(Error::cannot(cannot_read))?;
        }
        let exists = |place: &Place| shortage::ok(std::fs::metadata(&place.path)).is_some_and(|stat| stat.is_dir());
        let look = move || match place.filter(exists) {
            Some(Place { path, is_borrowed }) => {
                let folder = Folder::new(Path::new(&path), &goal_dir, &snapshots);
                look(&if is_borrowed { folder.borrowed() } else { folder }, &spec).map(Some)
            }
            None if spec.protect.is_empty() => Ok(None),
            None => Err("--protect needs the agent's folder, which is not known or does not exist yet; \
                         set the goal after its first turn"
                .into()),
        };
        let (looked, noted) =
            on_thread(move || (look(), shortage::take())).await.map_err(Error::cannot(cannot_read))?;
        // Every later turn would be compared with a start that lacks files.
        if let Some(noted) = noted {
            return Err(Error::Failed(format!("cannot store the state of the agent's folder for now: {noted}")));
        }
        looked.map_err(Error::Failed)
    }

    pub(crate) async fn set(
        self: &Rc<Self>,
        caller: &Caller,
        identity: &Identity,
        whom: SetTarget,
        mut options: Options,
        environment: Environment,
    ) -> Result<GoalView> {
        // An upcoming task starts in its lead's folder, on its lead's host.
        let (target, model) = match whom {
            SetTarget::Agent(asked) => {
                let agent = self.find_agent(&asked, caller, identity).await?;
                self.require_run(&agent)?;
                (Target::Agent(agent.clone()), Some(agent))
            }
            SetTarget::Upcoming(name) => (Target::Upcoming(name), caller.agent().cloned()),
        };
        let is_upcoming = matches!(target, Target::Upcoming(_));
        let folder_exists = self.resolve_folder(&mut options, caller.agent().or(model.as_ref()), is_upcoming).await?;
        let host = model.as_ref().map_or("", |agent| agent.host());
        let spec = self.engine(|engine| engine.spec_for(host, &self.config().defaults, &options));
        if let Some(open) =
            self.engine(|engine| engine.validate_set(caller, &target, &options, &spec))?.filter(|open| open.duplicate)
        {
            return Ok(GoalView { duplicate: Some(true), ..self.show(caller, open.goal)? });
        }
        require_sandbox(&spec)?;
        require_globs(&options)?;
        let environment = self.environment_for(caller, environment)?;
        require_syntax(&options, &environment).await?;
        let own_folder = if folder_exists { spec.folder.clone() } else { None };
        self.require_access(caller, model.as_ref(), own_folder.as_deref()).await?;
        let path = own_folder.or_else(|| self.folder_of(model.as_ref()));
        let place = path.map(|path| Place { path, is_borrowed: !folder_exists });
        let _turn = self.take_turn_to_look().await?;
        let survey = self.look_at(place, spec.clone(), |folder, spec| folder.survey(spec)).await?;
        // Turns that ended while the folder was read were not worked under this goal.
        self.catch_up_with(host).await;
        let (set, replaced) = self.step(|engine, extras| {
            let open = engine.validate_set(caller, &target, &options, &spec)?.filter(|open| !open.duplicate);
            let replaced = open.and_then(|open| engine.open_goal(open.goal));
            let replaced = replaced.map(|goal| ReplacedView { id: goal.id, done_when: goal.spec.text.clone() });
            let set = engine.set(caller, &target, &options, spec, environment.withheld.clone())?;
            if !set.duplicate {
                extras.environment = Some((set.goal, environment));
            }
            if let Some(survey) = survey.as_ref().filter(|_| !set.duplicate) {
                engine.starts_from(set.goal, survey.snapshot.clone());
                extras.baseline = Some((set.goal, survey.baseline.clone()));
                extras.snapshot = survey.snapshot.id.clone().map(|id| (set.goal, id));
            }
            Ok::<_, Refusal>((set, replaced))
        })??;
        if let Some(survey) = survey
            && !set.duplicate
        {
            survey.keep_index(&self.home.goal_folder(set.goal));
        }
        Ok(GoalView { duplicate: Some(set.duplicate), replaced, ..self.show(caller, set.goal)? })
    }

    pub(crate) async fn edit(
        self: &Rc<Self>,
        caller: &Caller,
        goal: Goal,
        mut options: Options,
        environment: Option<Environment>,
    ) -> Result<GoalView> {
        let worker = goal.agent.as_ref().or(goal.lead.as_ref());
        worker.map(|worker| self.recall(worker)).transpose()?;
        if self.resolve_folder(&mut options, caller.agent().or(worker), goal.agent.is_none()).await? {
            self.require_access(caller, worker, options.folder.as_deref()).await?;
        }
        let spec = goal.spec.clone().with(&options);
        if spec.sandbox != goal.spec.sandbox {
            require_sandbox(&spec)?;
        }
        require_globs(&options)?;
        let environment = match environment {
            Some(fresh) => Some(self.refreshed_environment(caller, &goal, &spec.env, fresh)?),
            None => None,
        };
        match &environment {
            Some(fresh) => require_syntax(&options, fresh).await?,
            None => require_syntax(&options, &self.store.environment(goal.id)?.unwrap_or_default()).await?,
        }
        let mut baseline = None;
        if spec.protect != goal.spec.protect {
            let place = match goal.agent {
                Some(_) => spec.folder.clone().or(goal.folder.clone()).map(|path| Place { path, is_borrowed: false }),
                None => self.folder_of(worker).map(|path| Place { path, is_borrowed: spec.folder.is_some() }),
            };
            let root = PathBuf::from(place.as_ref().map_or("/", |place| &place.path));
            let patterns =
                Patterns::new(&root, &spec.protect).map_err(|why| Error::Failed(format!("--protect {why}")))?;
            let _turn = self.take_turn_to_look().await?;
            let fresh = self.look_at(place, spec, |folder, spec| folder.baseline(spec)).await?;
            let old = self.store.baseline(goal.id)?.unwrap_or_default();
            baseline = fresh.map(|fresh| old.protecting(fresh, &patterns));
        }
        self.control(caller, goal.id, |engine, extras| {
            let withheld = environment.as_ref().map(|environment| environment.withheld.clone());
            engine.edit(caller, goal.id, &options, withheld)?;
            extras.environment = environment.map(|environment| (goal.id, environment));
            extras.baseline = baseline.map(|baseline| (goal.id, baseline));
            Ok(())
        })
    }
}
