//! Runs a round on a thread of its own, and gives it up if its folder stops answering.

use std::{
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use lookout_check::{Cancel, Sandbox, Shortage, on_thread};
use lookout_core::{AgentId, CheckSandbox, Plan, RoundError, RoundFault};
use lookout_evidence::round::{self, Done, Heartbeat, Setting};
use lookout_hosts::registry;
use tokio::{
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

use crate::{
    StoreError, catch_up::HOST_ANSWERS_WITHIN, crash, effects::CancelOnDrop, folders::NoAnswer, slots::Slot,
    state::Service,
};

/// How often a running round's folder is asked whether it still answers.
const ASK_FOLDER_EVERY: Duration = Duration::from_secs(5);
/// A running round is given up only after this much silence, since a busy disk can be slow too.
const FOLDER_SILENT_FOR: Duration = Duration::from_secs(30);
/// A cancelled round keeps its slot until it has really stopped, or for this long. A keeper needs 7 s at most.
const STOPS_WITHIN: Duration = Duration::from_secs(10);
const LOOK_FOR_CANCEL_EVERY: Duration = Duration::from_secs(1);
pub(crate) const AGENT_LOCK_DIGITS: usize = 32;

impl From<NoAnswer> for RoundError {
    fn from(error: NoAnswer) -> Self {
        match error {
            NoAnswer::Hangs(_) => RoundFault::FolderHangs.because(error),
            NoAnswer::NoThread(_) => RoundFault::NoProcess.because(error),
        }
    }
}

fn cannot_read(error: StoreError) -> RoundError {
    let fault = if error.is_about_access() { RoundFault::OwnFiles } else { RoundFault::UnreadableRecord };
    fault.because(error)
}

impl Service {
    /// A check's lock goes by its agent, so that a replaced goal's check has stopped before the new goal's starts.
    pub(crate) fn lock_of(&self, agent: &AgentId) -> PathBuf {
        self.home.lock(&blake3::hash(agent.as_str().as_bytes()).to_hex()[..AGENT_LOCK_DIGITS])
    }

    pub(crate) async fn check(self: Rc<Self>, plan: Plan) {
        let done = self
            .run_round(plan.clone())
            .await
            .unwrap_or_else(|error| Some(Done { result: Err(error), snapshot: None, log_bytes: 0 }));
        let Some(done) = done else { return };
        crash::point("after-check");
        // A turn that began during the check makes its verdict void, even if the host's hint of it is still on its way.
        self.catch_up_with(plan.agent.host()).await;
        // A failure to save is logged by the step, and the round runs again afterwards.
        let _ = self.step(|engine, extras| {
            extras.snapshot = done.snapshot.as_ref().map(|snapshot| (plan.goal, snapshot.id.to_string()));
            engine.set_has_tools(plan.agent.host(), self.has_tools(plan.agent.host()));
            engine.round_ended(plan.goal, plan.round, done.result);
        });
        self.note_growth(done.log_bytes);
    }

    /// Whether the host's agents have the goal tools: through lookout's own client, or from `lookout setup`.
    fn has_tools(&self, host: &str) -> bool {
        let brings_them =
            self.is_attached(host) && registry::thin_kind(host).is_some_and(|kind| kind.brings_report_tool());
        brings_them || self.home.recorded_environment(host).exists()
    }

    /// `folder` is the agent's own, whatever folder the check runs in. `None` if the host is no longer configured.
    pub(crate) async fn sandbox_for(
        &self,
        agent: &AgentId,
        sandbox: &CheckSandbox,
        folder: Option<String>,
    ) -> Result<Option<Sandbox>, RoundError> {
        let (state, host) = match (sandbox, self.host(agent.host())) {
            (CheckSandbox::None, _) => return Ok(Some(Sandbox::None)),
            (CheckSandbox::Workspace, _) => return Ok(Some(Sandbox::Workspace)),
            (CheckSandbox::Host(_), None) => return Ok(None),
            (CheckSandbox::Host(state), Some(host)) => (state, host),
        };
        match timeout(HOST_ANSWERS_WITHIN, host.wrapper(state.clone(), folder.unwrap_or_default())).await {
            Ok(Some(Ok(wrapper))) => Ok(Some(Sandbox::Wrapper(wrapper))),
            Ok(Some(Err(why))) if Shortage::named_in(&why).is_some() => Err(RoundFault::NoProcess.because(why)),
            Ok(Some(Err(why))) => Err(RoundFault::HostSandboxUnavailable.because(why)),
            Ok(None) | Err(_) => Err(RoundFault::NoProcess.because("its host has not said how to start its sandbox")),
        }
    }

    async fn run_round(self: &Rc<Self>, plan: Plan) -> Result<Option<Done>, RoundError> {
        // Before the queue, so that the retries of a goal on a dead mount take no slots.
        if let Some(folder) = &plan.folder {
            self.folders.require_answer(Path::new(folder)).await?;
        }
        let queue = if plan.spec.commands().next().is_some() { &self.queues.checks } else { &self.queues.snapshots };
        let slot = self.wait_in(queue, plan.goal, plan.round).await;
        let Some(sandbox) = self.sandbox_for(&plan.agent, &plan.sandbox, plan.agent_folder.clone()).await? else {
            return Ok(None);
        };
        let setting = self.setting_for(&plan, sandbox)?;
        let guard = CancelOnDrop(Cancel::new().map_err(|error| RoundFault::NoProcess.because(error))?);
        // A task of its own, which holds the slot and goes on watching when this one is stopped.
        let watched = spawn_local(self.clone().run_and_watch(plan, setting, guard.0.clone(), slot));
        watched.await.map_err(|error| RoundFault::NoProcess.because(error))?
    }

    fn setting_for(&self, plan: &Plan, sandbox: Sandbox) -> Result<Setting, RoundError> {
        let environment = self.store.environment(plan.goal).map_err(cannot_read)?;
        let baseline = self.store.baseline(plan.goal).map_err(cannot_read)?;
        if !plan.spec.protect.is_empty() && baseline.is_none() {
            return Err(RoundFault::UnreadableRecord.because("the hashes of its protected files are missing"));
        }
        Ok(Setting {
            goal_dir: self.home.goal_folder(plan.goal),
            hidden_log: self.home.hidden_log(plan.goal),
            lock: self.lock_of(&plan.agent),
            keepers: self.keepers.clone(),
            env: environment.unwrap_or_default().variables,
            baseline,
            sandbox,
            snapshots: self.snapshots.clone(),
            scratch: self.config().scratch,
            judge_sees_diff: self.config().judge_sees_diff,
            heartbeat: Arc::default(),
        })
    }

    async fn run_and_watch(
        self: Rc<Self>,
        plan: Plan,
        setting: Setting,
        cancel: Cancel,
        _slot: Slot,
    ) -> Result<Option<Done>, RoundError> {
        // A round with no folder touches only lookout's own files.
        let folder = plan.folder.as_ref().map_or_else(|| setting.goal_dir.clone(), PathBuf::from);
        let (heartbeat, its_cancel, alive) = (setting.heartbeat.clone(), cancel.clone(), Arc::new(()));
        let thread = Arc::downgrade(&alive);
        let goal = plan.goal;
        let round = on_thread(move || {
            let _alive = alive;
            round::run(&plan, &setting, &its_cancel)
        });
        tokio::select! {
            biased;
            done = round => return Ok(done.map_err(NoAnswer::NoThread)?),
            () = self.until_silent(&folder, &heartbeat) => {}
            () = until_overdue(&cancel) => {}
        }
        tracing::warn!("{goal}: a round in {} does not end, and is given up", folder.display());
        self.folders.note_stuck(&folder, thread);
        Err(NoAnswer::Hangs(folder).into())
    }

    /// The heartbeat covers a dead mount further inside the folder, which the folder's own answers do not show.
    async fn until_silent(&self, folder: &Path, heartbeat: &Heartbeat) {
        let mut answered_at = Instant::now();
        while !heartbeat.has_stopped() {
            sleep(ASK_FOLDER_EVERY).await;
            match self.folders.require_answer(folder).await {
                Err(NoAnswer::Hangs(_)) if answered_at.elapsed() > FOLDER_SILENT_FOR => return,
                Err(_) => {}
                Ok(()) => answered_at = Instant::now(),
            }
        }
    }
}

/// Returns when the round has been cancelled, and should have stopped.
async fn until_overdue(cancel: &Cancel) {
    while !cancel.is_cancelled() {
        sleep(LOOK_FOR_CANCEL_EVERY).await;
    }
    sleep(STOPS_WITHIN).await;
}
