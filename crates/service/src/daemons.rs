//! The hosts' daemons that the service has started for `lookout run`. Each stops once nothing needs it.
//!
//! The service keeps them, and not the run, because several runs may share one.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use lookout_check::{Cancel, Kept, on_thread};
use lookout_core::{AgentState, Status};
use lookout_protocol::{Error, Result, run::Daemon};
use tokio::{
    sync::Mutex,
    task::{JoinHandle, spawn_local},
    time::{Instant, sleep, timeout},
};

use crate::{catch_up::HOST_ANSWERS_WITHIN, state::Service};

const STARTS_WITHIN: Duration = Duration::from_secs(60);
const ASK_IF_READY_EVERY: Duration = Duration::from_millis(25);
const ASK_IF_NEEDED_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(crate) struct Daemons {
    /// Each run holds a clone of its host's entry.
    users: RefCell<HashMap<String, Rc<()>>>,
    /// Locked while a daemon starts or stops, so that none is taken for ready while it shuts down.
    started: Mutex<HashMap<String, Started>>,
}

struct Started {
    cancel: Cancel,
    /// Gives the way in which it ended.
    ended: JoinHandle<String>,
}

impl Drop for Started {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

impl Started {
    fn new(daemon: &Daemon) -> Result<Self> {
        let cancel = Cancel::new().map_err(Error::cannot("start the daemon"))?;
        let (program, cancelled) = (daemon.program.to_string_lossy().into(), cancel.clone());
        let (arguments, env) = (daemon.arguments.clone(), daemon.environment.clone());
        let kept = Kept { program, arguments, folder: "/".into(), env, stdin: None, tag: None };
        let ended = spawn_local(async move {
            match on_thread(move || kept.run(&cancelled, &mut |_| {})).await {
                Ok(Ok(stopped)) => stopped.description,
                Ok(Err(error)) => format!("could not start: {error}"),
                Err(error) => format!("could not start: {error}"),
            }
        });
        Ok(Self { cancel, ended })
    }

    async fn stop(mut self) -> String {
        self.cancel.cancel();
        (&mut self.ended).await.unwrap_or_else(|error| error.to_string())
    }
}

impl Daemons {
    /// The host's daemon is needed for as long as the result is kept.
    pub(crate) fn use_host(&self, host: &str) -> Rc<()> {
        self.users.borrow_mut().entry(host.into()).or_default().clone()
    }

    pub(crate) fn are_all_stopped(&self) -> bool {
        self.started.try_lock().is_ok_and(|started| started.is_empty())
    }
}

impl Service {
    pub(crate) async fn can_reach(&self, host: &str) -> bool {
        let Some(host) = self.host(host) else { return false };
        matches!(timeout(HOST_ANSWERS_WITHIN, host.link()).await, Ok(Some(link)) if link.reachable)
    }

    /// Returns once the host can be reached.
    pub(crate) async fn start_daemon(&self, host: &str, daemon: Option<&Daemon>) -> Result<()> {
        if !self.config().hosts.contains_key(host) {
            return Err(Error::Failed(format!("the running service has no host `{host}`; restart the service")));
        }
        let mut started = self.daemons.started.lock().await;
        if self.can_reach(host).await {
            return Ok(());
        }
        let unreachable = || Error::Failed(format!("the host `{host}` cannot be reached; `lookout status` says why"));
        let daemon = daemon.ok_or_else(unreachable)?;
        if let Some(earlier) = started.remove(host) {
            tracing::warn!(host, "its daemon {}", earlier.stop().await);
        }
        let (new, give_up_at) = (Started::new(daemon)?, Instant::now() + STARTS_WITHIN);
        while !self.can_reach(host).await {
            if new.ended.is_finished() || Instant::now() > give_up_at {
                return Err(Error::Failed(format!(
                    "the host `{host}` did not come up; try `{} {}` by hand (it {})",
                    daemon.program.display(),
                    daemon.arguments.join(" "),
                    new.stop().await
                )));
            }
            sleep(ASK_IF_READY_EVERY).await;
        }
        tracing::info!(host, "started its daemon for `lookout run`");
        started.insert(host.into(), new);
        Ok(())
    }

    /// Returns once the daemon is stopped, or at once if the service did not start it.
    pub(crate) async fn stop_daemon_when_unneeded(self: Rc<Self>, host: String) {
        loop {
            let mut started = self.daemons.started.lock().await;
            let Some(daemon) = started.get(&host) else { return };
            if daemon.ended.is_finished() || !self.needs_daemon(&host).await {
                if let Some(daemon) = started.remove(&host) {
                    let has_died = daemon.ended.is_finished();
                    let ending = daemon.stop().await;
                    tracing::info!(host, "its daemon {}", if has_died { &ending } else { "is no longer needed" });
                }
                return;
            }
            drop(started);
            sleep(ASK_IF_NEEDED_EVERY).await;
        }
    }

    /// A person may have begun to work through that daemon too, so any turn counts, and any goal that is running.
    async fn needs_daemon(&self, host: &str) -> bool {
        let has_runs = self.daemons.users.borrow().get(host).is_some_and(|users| Rc::strong_count(users) > 1);
        let has_goals =
            self.engine(|engine| engine.open_goals().any(|goal| goal.host == host && goal.status() != Status::Paused));
        if has_runs || has_goals {
            return true;
        }
        let agents = self.agents().await;
        agents.iter().any(|agent| agent.id.host() == host && agent.state == AgentState::Busy)
    }
}
