//! Reads hosts' logs to their ends before a command or a verdict, so that neither acts on an old state.

use std::time::Duration;

use futures_util::future::join_all;
use lookout_core::{AgentId, GoalId};
use lookout_hosts::Follow;
use lookout_protocol::{
    Result,
    request::{Command, Identity, SetTarget},
};
use tokio::time::{Instant, timeout};

use crate::state::Service;

/// A host that has reported nothing for this long is not waited for.
const QUIET_FOR: Duration = Duration::from_millis(1500);
const CATCHES_UP_WITHIN: Duration = Duration::from_secs(60);
/// A host may have to ask its daemon, which has its own shorter deadline.
pub(crate) const HOST_ANSWERS_WITHIN: Duration = Duration::from_secs(8);

impl Service {
    /// Waits for `done` while hosts make headway, so that a long backlog is read but a hung host is not waited for.
    async fn while_reading(&self, done: impl Future<Output = ()>) {
        let (mut done, began) = (std::pin::pin!(done), Instant::now());
        loop {
            let read = self.backlog_read.get();
            if timeout(QUIET_FOR, &mut done).await.is_ok()
                || self.backlog_read.get() == read
                || began.elapsed() > CATCHES_UP_WITHIN
            {
                return;
            }
        }
    }

    /// Catches up with the hosts that a command can concern, so that one which hangs does not hold up the others'.
    pub(crate) async fn catch_up(&self, command: &Command, identity: &Identity) {
        let mut hosts = self.hosts();
        let callers = identity.claim.as_ref().and_then(|claim| self.claimants(claim).ok()).unwrap_or_default();
        let asked = match command {
            Command::Set { whom: SetTarget::Upcoming(_), .. } | Command::Report { .. } => Some("."),
            Command::Set { whom: SetTarget::Agent(asked), .. } => {
                Some(asked.as_str()).filter(|asked| asked.parse::<GoalId>().is_err())
            }
            Command::Show { goal }
            | Command::Watch { goal, .. }
            | Command::Diff { goal, .. }
            | Command::Edit { goal, .. }
            | Command::Pause { goal }
            | Command::Resume { goal, .. }
            | Command::Accept { goal }
            | Command::Clear { goal } => Some(goal.as_str()),
            Command::Board
            | Command::Recent { .. }
            // An agent of any host may be at work in the folder.
            | Command::Restore { .. }
            | Command::Events { .. }
            | Command::Tell(_)
            | Command::Attend { .. }
            | Command::Stay
            | Command::Run(_)
            | Command::Status
            | Command::Agents
            | Command::IdleAgents { .. }
            | Command::AgentHere
            | Command::Diagnose
            | Command::List { .. }
            | Command::Page { .. }
            | Command::OwnGoals { .. }
            | Command::Failed
            | Command::Overview(_)
            | Command::Stop { .. } => None,
        };
        let named = asked.and_then(|asked| match asked.parse::<GoalId>() {
            Ok(id) => Some(self.store.goal(id).ok()??.host),
            Err(_) if asked == "." => Some(callers.first()?.host().to_owned()),
            Err(_) => Some(AgentId::parse(asked)?.host().to_owned()),
        });
        if let Some(named) = named.filter(|named| hosts.contains_key(named)) {
            hosts.retain(|host, _| *host == named || callers.iter().any(|caller| caller.host() == host));
        }
        self.while_reading(async { drop(join_all(hosts.values().map(lookout_hosts::HostHandle::sync)).await) }).await;
    }

    pub(crate) async fn catch_up_with(&self, host: &str) {
        let Some(host) = self.host(host) else { return };
        self.while_reading(async { host.sync().await.unwrap_or_default() }).await;
    }

    /// Has the agent's host read its log, and says whether there is such an agent.
    pub(crate) async fn follow(&self, agent: &AgentId, how: Follow) -> Result<bool> {
        if let Some(host) = self.host(agent.host()) {
            let _ = timeout(HOST_ANSWERS_WITHIN, host.follow(Follow { agent: agent.local().into(), ..how })).await;
        }
        self.recall(agent)?;
        Ok(self.engine(|engine| engine.agent(agent).is_some()))
    }
}
