//! Carries out what a saved step asks for, and brings each result back as an input.

use std::{rc::Rc, time::Duration};

use lookout_check::{Cancel, Sandbox};
use lookout_core::{
    AgentId, Body, CheckSandbox, Delivery, Effect, GoalId, JudgeAnswer, JudgeFault, JudgePrompt, Message, Notice, Plan,
    RoundError, RoundFault, RoundNumber, Spend,
};
use lookout_evidence::round::{self, Done, Setting};
use lookout_hosts::{Backoff, Permit, registry};
use serde_json::json;
use tokio::task::{spawn_blocking, spawn_local};

use crate::{
    crash,
    state::{Service, Task},
};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_NOTIFY_RETRY: Duration = Duration::from_secs(1);
const LONGEST_NOTIFY_RETRY: Duration = Duration::from_secs(600);

/// Stops a blocking command when the task that waits for it is dropped.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(crate) async fn cancellable<T: Send + 'static>(
    work: impl FnOnce(&Cancel) -> T + Send + 'static,
) -> Result<T, String> {
    let guard = CancelOnDrop(Cancel::new().map_err(|error| error.to_string())?);
    let cancel = guard.0.clone();
    spawn_blocking(move || work(&cancel)).await.map_err(|error| error.to_string())
}

impl Service {
    pub(crate) fn act(self: &Rc<Self>, effect: Effect) {
        let mut work = self.work.borrow_mut();
        match effect {
            Effect::StartRound(plan) => {
                work.rounds.insert(plan.goal, Task(spawn_local(self.clone().check(*plan)).abort_handle()));
            }
            Effect::AskJudge { goal, round, prompt } => {
                work.rounds.insert(goal, Task(spawn_local(self.clone().ask_judge(goal, round, prompt)).abort_handle()));
            }
            Effect::Restore { goal, round, snapshot } => {
                work.rounds
                    .insert(goal, Task(spawn_local(self.clone().keep_best(goal, round, snapshot)).abort_handle()));
            }
            Effect::StopRound(goal) => drop(work.rounds.remove(&goal)),
            Effect::Answer { stop, text } => {
                // A hook that has gone asks again under the same id, if it can.
                work.holds.remove(&stop).map(|hook| hook.send(text));
            }
            Effect::Send(message) => {
                crash::point("before-send");
                let (permit, in_doubt) = (Permit::default(), work.in_doubt.remove(&message.id));
                work.permits.insert(message.id.clone(), permit.clone());
                if let Body::Notice(notice) = message.body.clone() {
                    spawn_local(self.clone().notify(message, notice, permit));
                } else if let Some(host) = work.hosts.get(message.agent.host()).cloned() {
                    spawn_local(async move { host.send(message, permit, in_doubt).await });
                }
            }
        }
    }

    /// The same for every run of the service on this store, so that a check is known for one after a restart too.
    pub(crate) fn check_tag(&self) -> String {
        self.home.store().to_string_lossy().into()
    }

    async fn check(self: Rc<Self>, plan: Plan) {
        let done = self
            .run_round(plan.clone())
            .await
            .unwrap_or_else(|error| Some(Done { result: Err(error), snapshot: None }));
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
        Ok(match (sandbox, self.host(agent.host())) {
            (CheckSandbox::None, _) => Some(Sandbox::None),
            (CheckSandbox::Workspace, _) => Some(Sandbox::Workspace),
            (CheckSandbox::Host(state), Some(host)) => {
                let wrapper = host.wrapper(state.clone(), folder.unwrap_or_default()).await;
                let wrapper = wrapper.unwrap_or_else(|| Err("its host has stopped".into()));
                Some(Sandbox::Wrapper(wrapper.map_err(|why| RoundFault::HostSandboxUnavailable.because(why))?))
            }
            (CheckSandbox::Host(_), None) => None,
        })
    }

    async fn run_round(&self, plan: Plan) -> Result<Option<Done>, RoundError> {
        let unreadable = |error| RoundFault::UnreadableRecord.because(error);
        let slot = self.check_slots.clone().acquire_owned().await;
        let Some(sandbox) = self.sandbox_for(&plan.agent, &plan.sandbox, plan.agent_folder.clone()).await? else {
            return Ok(None);
        };
        let environment = self.store.environment(plan.goal).map_err(unreadable)?;
        let baseline = self.store.baseline(plan.goal).map_err(unreadable)?;
        if !plan.spec.protect.is_empty() && baseline.is_none() {
            return Err(RoundFault::UnreadableRecord.because("the hashes of its protected files are missing"));
        }
        let setting = Setting {
            goal_dir: self.home.goal_folder(plan.goal),
            hidden_log: self.home.hidden_log(plan.goal),
            // By agent, so that a replaced goal's check has stopped before the new goal's starts.
            lock: self.home.lock(&blake3::hash(plan.agent.as_str().as_bytes()).to_hex()[..32]),
            tag: self.check_tag(),
            env: environment.unwrap_or_default().variables,
            baseline,
            sandbox,
            snapshots: self.snapshots.clone(),
            scratch: self.config().scratch,
            judge_sees_diff: self.config().judge_sees_diff,
        };
        let round = move |cancel: &Cancel| {
            // A cancelled check keeps its slot until it has really stopped.
            let _slot = slot;
            round::run(&plan, &setting, cancel)
        };
        cancellable(round).await.map_err(|why| RoundFault::NoProcess.because(why))
    }

    async fn ask_judge(self: Rc<Self>, goal: GoalId, round: RoundNumber, prompt: JudgePrompt) {
        let answer = match &self.config().judge {
            Some(judge) => {
                let _slot = self.check_slots.acquire().await;
                judge.ask(&prompt).await
            }
            None => JudgeAnswer {
                text: Err(JudgeFault::Unusable("no judge is configured any more".into())),
                spend: Spend::default(),
            },
        };
        if let Some(host) = self.engine(|engine| engine.open_goal(goal).map(|goal| goal.host.clone())) {
            self.catch_up_with(&host).await;
        }
        let _ = self.step(|engine, _| engine.judge_answered(goal, round, answer));
    }

    async fn notify(self: Rc<Self>, message: Message, notice: Notice, permit: Permit) {
        let object = json!({
            "id": message.id, "event": notice.kind,
            "goal": message.goal, "agent": message.agent, "name": notice.name, "status": notice.status,
            "reason": notice.reason, "done_when": notice.done_when, "warnings": notice.warnings, "text": notice.text,
            "note": notice.note, "folder": notice.folder,
        });
        let mut backoff = Backoff::new(FIRST_NOTIFY_RETRY, LONGEST_NOTIFY_RETRY);
        while let Some(command) = self.config().notify.clone() {
            let pause = backoff.next_pause();
            let line = format!("{object}\n").into_bytes();
            match cancellable(move |cancel| lookout_check::feed(&command, line, NOTIFY_TIMEOUT, cancel)).await.flatten()
            {
                Ok(_) => break,
                Err(why) => tracing::warn!("the notify command failed, and is tried again in {pause:?}: {why:?}"),
            }
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                () = permit.revoked() => return,
            }
        }
        let _ = self.step(|engine, _| engine.delivered(&message.id, Delivery::Taken));
    }
}
