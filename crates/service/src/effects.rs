//! Carries out what a saved step asks for, and brings each result back as an input.

use std::rc::Rc;

use lookout_check::{Cancel, on_thread};
use lookout_core::{Body, Effect, GoalId, JudgeAnswer, JudgeFault, JudgePrompt, RoundNumber, Spend};
use lookout_hosts::Permit;
use tokio::task::spawn_local;

use crate::{
    crash,
    state::{Service, Task},
};

/// Stops a blocking command when the task that waits for it is dropped.
pub(crate) struct CancelOnDrop(pub Cancel);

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
    on_thread(move || work(&cancel)).await.map_err(|error| error.to_string())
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

    async fn ask_judge(self: Rc<Self>, goal: GoalId, round: RoundNumber, prompt: JudgePrompt) {
        let answer = match &self.config().judge {
            Some(judge) => {
                let _slot = self.wait_in(&self.queues.judges, goal, round).await;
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
}
