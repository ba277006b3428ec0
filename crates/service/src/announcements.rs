//! Has a host show the person that a goal has ended or paused. This is a courtesy beside the history and the notify
//! command, so none of it is stored, and a restart drops what has not been shown.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use lookout_core::{AgentId, Caller, GoalId, HistoryEntry, Status};
use lookout_hosts::{announce, announce::Shown, registry};
use tokio::{
    task::spawn_local,
    time::{Instant, sleep, timeout},
};

use crate::{
    catch_up::HOST_ANSWERS_WITHIN,
    state::{Service, Task},
};

/// A prompt that a person sends together with an interrupt starts its turn within this time, and must go first.
const FIRST_TRY_AFTER: Duration = Duration::from_secs(1);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(3);
/// An agent that is busy for longer has moved on to other work.
const WORTH_SHOWING_FOR: Duration = Duration::from_mins(30);

/// The latest pause or ending of each agent that has not been shown yet.
#[derive(Default)]
pub(crate) struct Announcements {
    /// A daemon is asked as soon as its agent is idle.
    for_daemons: RefCell<HashMap<AgentId, (GoalId, Task)>>,
    /// The others wait for the session's next hook.
    for_hooks: RefCell<HashMap<AgentId, GoalId>>,
}

impl Announcements {
    /// True once for each pause or ending.
    pub(crate) fn take(&self, agent: &AgentId, goal: GoalId) -> bool {
        self.for_hooks.borrow_mut().remove(agent) == Some(goal)
    }
}

impl Service {
    /// Takes each new entry of the history.
    pub(crate) fn announce(self: &Rc<Self>, entry: &HistoryEntry) {
        let Some(agent) = &entry.agent else { return };
        // These leave a goal as paused or as ended as it was.
        if matches!(entry.event.as_str(), "edited" | "restored") {
            return;
        }
        // Clearing an earlier goal says nothing of the agent's latest.
        let stays = |goal: &GoalId| entry.status == Status::Cleared && *goal != entry.goal;
        let announcements = &self.announcements;
        if !announcements.for_daemons.borrow().get(agent).is_some_and(|(goal, _)| stays(goal)) {
            announcements.for_daemons.borrow_mut().remove(agent);
        }
        if !announcements.for_hooks.borrow().get(agent).is_some_and(stays) {
            announcements.for_hooks.borrow_mut().remove(agent);
        }
        if matches!(entry.status, Status::Active | Status::Waiting | Status::Cleared) {
            return;
        }
        if self.config().hosts.get(agent.host()).is_some_and(|host| host.shows_endings()) {
            let task = spawn_local(self.clone().show_when_idle(agent.clone(), entry.goal));
            announcements.for_daemons.borrow_mut().insert(agent.clone(), (entry.goal, Task(task.abort_handle())));
        } else if registry::thin_kind(agent.host()).is_some_and(|kind| kind.capabilities().only_holds) {
            announcements.for_hooks.borrow_mut().insert(agent.clone(), entry.goal);
        }
    }

    async fn show_when_idle(self: Rc<Self>, agent: AgentId, goal: GoalId) {
        let began = Instant::now();
        sleep(FIRST_TRY_AFTER).await;
        while began.elapsed() < WORTH_SHOWING_FOR {
            match self.try_to_show(&agent, goal).await {
                Ok(Shown::Done) => break,
                Ok(Shown::Busy) => sleep(TRY_AGAIN_AFTER).await,
                Err(why) => {
                    tracing::info!(%goal, "{goal}: its host does not show that it has stopped: {why}");
                    break;
                }
            }
        }
        self.announcements.for_daemons.borrow_mut().remove(&agent);
    }

    async fn try_to_show(&self, agent: &AgentId, goal: GoalId) -> Result<Shown, String> {
        // The agent reads the text too. A task's ending is shown to its lead, as news.
        let goal = self.show(&Caller::Agent(agent.clone()), goal).map_err(|error| error.to_string())?;
        let (Some(host), None) = (self.host(agent.host()), &goal.lead) else { return Ok(Shown::Done) };
        let shown = timeout(HOST_ANSWERS_WITHIN, host.show(agent.local().into(), announce::line(&goal))).await;
        shown.ok().flatten().unwrap_or_else(|| Err("it does not answer".into()))
    }
}
