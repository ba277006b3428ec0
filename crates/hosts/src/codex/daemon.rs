//! What only the daemon can tell: approvals, Codex's own goals, and whether a thread still exists.
//!
//! lookout connects only while it needs to. The first client of a daemon gives it its name, and every client keeps
//! each new sub-agent loaded.

use std::{cell::RefCell, path::PathBuf, rc::Rc, time::Duration};

use lookout_core::{Event, Profile};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, Notify},
    time::timeout,
};

use super::{
    Codex, listing,
    replies::{Change, Notification, OwnGoal, Page, Status, ThreadInfo, ThreadRead},
    rpc::{Error, Rpc},
    thread::Thread,
};
use crate::followed::AgentLog;

/// How long a command or a hook waits for the daemon's word before it goes by the logs alone.
const ANSWERS_WITHIN: Duration = Duration::from_secs(2);

/// The connection to the daemon, while there is one.
#[derive(Default)]
pub(super) struct Daemon {
    pub connected: Notify,
    connecting: Mutex<()>,
    rpc: RefCell<Option<Rc<Rpc>>>,
}

impl Daemon {
    pub(super) fn live(&self) -> Option<Rc<Rpc>> {
        self.rpc.borrow().clone().filter(|rpc| !rpc.is_closed())
    }

    pub(super) fn program(&self) -> Option<PathBuf> {
        self.rpc.borrow().as_ref()?.program.clone()
    }

    pub(super) fn too_old(&self) -> Option<String> {
        self.live()?.too_old.borrow().clone()
    }

    pub(super) fn hang_up(&self) {
        if let Some(rpc) = self.live() {
            rpc.close();
        }
    }
}

impl Codex {
    pub(super) async fn rpc(self: &Rc<Self>) -> Result<Rc<Rpc>, Error> {
        let _one_at_a_time = self.daemon.connecting.lock().await;
        if let Some(rpc) = self.daemon.live() {
            return Ok(rpc);
        }
        let codex = self.clone();
        let rpc = Rpc::connect(&self.config.home, move |notification| codex.notified(notification)).await?;
        tracing::info!(host = self.port.name(), "connected to Codex's daemon");
        self.daemon.rpc.replace(Some(rpc.clone()));
        self.daemon.connected.notify_waiters();
        Ok(rpc)
    }

    fn notified(self: &Rc<Self>, notification: Notification) {
        match notification {
            Notification::Thread { id, change } => self.note_change(&id, change),
            Notification::Missed => self.threads.for_each(|thread| {
                thread.status = None;
                thread.reconciled = false;
            }),
            Notification::Other => {}
        }
        self.wake.hint();
    }

    fn note_change(self: &Rc<Self>, id: &str, change: Change) {
        match change {
            Change::Status(status) => self.note_status(id, &status),
            Change::OwnGoal(goal) => self.note_own_goal(id, &goal),
            Change::LogMoved => {
                self.threads.with(id, Thread::look_for_log);
            }
            Change::Deleted => {
                self.threads.with(id, Thread::delete);
            }
            // Only subscribers hear this, and a subscriber keeps a thread loaded for ever.
            Change::TurnCompleted => {
                if let Some(rpc) = self.daemon.live() {
                    let thread = json!({"threadId": id});
                    tokio::task::spawn_local(async move { rpc.call::<IgnoredAny>("thread/unsubscribe", thread).await });
                }
            }
        }
    }

    fn note_status(self: &Rc<Self>, id: &str, status: &Status) {
        let awaited = status.awaits_person();
        let was_awaited = self.threads.with(id, |thread| {
            thread.status = Some(status.clone());
            std::mem::replace(&mut thread.state.awaits_person, awaited)
        });
        if was_awaited == Some(!awaited) {
            // The turn that waits must be known first.
            let (codex, id) = (self.clone(), id.to_owned());
            tokio::task::spawn_local(async move {
                codex.read_logs().await;
                codex.emit(&id, Event::Approval(awaited));
            });
        }
    }

    fn note_own_goal(&self, id: &str, goal: &OwnGoal) {
        self.threads.with(id, |thread| thread.state.has_own_goal = goal.is_active());
    }

    /// The daemon's view of a thread, or `None` if it has no such thread.
    pub(super) async fn describe(self: &Rc<Self>, id: &str) -> Result<Option<ThreadInfo>, Error> {
        match self.ask("thread/read", json!({"threadId": id})).await {
            Ok(ThreadRead { thread }) => Ok(Some(thread)),
            Err(error) if error.says("thread not loaded") || error.says("thread not found") => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The list of loaded threads is asked first: the daemon has that in memory, and describes a thread from disk.
    pub(super) async fn status(self: &Rc<Self>, id: &str) -> Result<Option<Status>, Error> {
        let looks_idle = || self.threads.is(id, |thread| thread.state.running.is_none());
        if looks_idle() {
            let loaded: Page<String> =
                self.ask("thread/loaded/list", json!({"limit": listing::LISTED_THREADS})).await?;
            // A turn may have begun while the daemon was asked.
            if loaded.data.iter().any(|thread| thread == id) && looks_idle() {
                return Ok(Some(Status::Idle));
            }
        }
        Ok(self.describe(id).await?.map(|thread| thread.status))
    }

    async fn ask<T: DeserializeOwned>(self: &Rc<Self>, method: &str, parameters: Value) -> Result<T, Error> {
        let asked = timeout(ANSWERS_WITHIN, async { self.rpc().await?.call(method, parameters).await });
        asked.await.unwrap_or(Err(Error::Silent))
    }

    /// Catches up with whatever notifications about a thread were missed.
    pub(super) async fn reconcile(self: &Rc<Self>, id: &str) {
        let Ok(described) = self.describe(id).await else { return };
        let Some(described) = described else {
            self.threads.with(id, |thread| {
                thread.reconciled = true;
                // A thread that has had no turn has no log, and is lost when the daemon unloads it. A task may be so
                // new that it has no log yet.
                if thread.has_had_log() || thread.lead().is_none() {
                    thread.look_for_log();
                    thread.state.unknown_to_daemon = true;
                }
            });
            return self.wake.hint();
        };
        self.note_status(id, &described.status);
        self.threads.with(id, |thread| {
            thread.reconciled = true;
            thread.state.unknown_to_daemon = false;
            if thread.state.log != described.path {
                thread.look_for_log();
            }
            let has_settings = thread.state.settings.is_some();
            if !has_settings && thread.lead().is_none() {
                thread.announce(&self.surroundings());
            }
            let mut profile = Profile::default();
            if thread.lead().is_none() {
                profile.name = described.given_name().map(Into::into);
            }
            if !has_settings {
                profile.folder = described.cwd;
            }
            thread.emit(Event::Seen(Box::new(profile)));
        });
        if let Some(rpc) = self.daemon.live()
            && let Ok(Ok(goal)) = timeout(ANSWERS_WITHIN, rpc.call("thread/goal/get", json!({"threadId": id}))).await
        {
            self.note_own_goal(id, &goal);
        }
        self.wake.hint();
    }

    async fn runs_on_daemon(self: &Rc<Self>, id: &str) -> Result<bool, Error> {
        if self.threads.is(id, Thread::is_active) {
            return Ok(true);
        }
        Ok(self.describe(id).await?.is_some_and(|thread| thread.status.is_active()))
    }

    /// A thread that stops outside the daemon, as under `codex exec`, can be continued only through its hook.
    pub(super) async fn learn_who_runs(self: &Rc<Self>, id: &str) {
        let is_top_level = self.threads.is(id, |thread| thread.lead().is_none() && !thread.state.elsewhere);
        if is_top_level && !self.runs_on_daemon(id).await.unwrap_or(false) {
            self.threads.with(id, |thread| {
                thread.state.elsewhere = true;
                thread.emit(Event::TakesInput(false));
            });
        }
    }
}
