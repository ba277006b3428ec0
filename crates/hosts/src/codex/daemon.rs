//! What only the daemon can tell: approvals, Codex's own goals, and whether a turn without an end is still running.
//!
//! lookout connects only while it needs to. The first client of a daemon gives it its name, and every client keeps
//! each new sub-agent loaded.

use std::{
    cell::RefCell,
    fs::{File, TryLockError},
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use lookout_core::{Event, Outcome, Profile};
use serde_json::{Value, json};
use tokio::{
    sync::{Mutex, Notify},
    time::timeout,
};

use super::{
    Codex, listing,
    rpc::{Error, Rpc},
};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How long a command or a hook waits for the daemon's word before it goes by the logs alone.
const ANSWERS_WITHIN: Duration = Duration::from_secs(2);
/// The daemon's status and its log can disagree for a moment around the start and the end of a turn.
const SETTLES_WITHIN: Duration = Duration::from_millis(500);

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

    pub(super) fn hang_up(&self) {
        self.live().inspect(|rpc| rpc.close());
    }
}

impl Codex {
    pub(super) async fn rpc(self: &Rc<Self>) -> Result<Rc<Rpc>, Error> {
        let _one_at_a_time = self.daemon.connecting.lock().await;
        if let Some(rpc) = self.daemon.live() {
            return Ok(rpc);
        }
        let codex = self.clone();
        let rpc = Rpc::connect(&self.config.home, move |method, parameters| codex.heard(method, parameters)).await?;
        tracing::info!(host = self.port.name(), "connected to Codex's daemon");
        self.daemon.rpc.replace(Some(rpc.clone()));
        self.daemon.connected.notify_waiters();
        Ok(rpc)
    }

    fn heard(self: &Rc<Self>, method: &str, parameters: &Value) {
        let id = parameters["threadId"].as_str().unwrap_or_default();
        match method {
            "" => self
                .threads
                .borrow_mut()
                .values_mut()
                .for_each(|thread| (thread.status, thread.reconciled) = (None, false)),
            "thread/status/changed" => self.note_status(id, &parameters["status"]),
            "thread/goal/updated" | "thread/goal/cleared" => self.note_own_goal(id, &parameters["goal"]),
            "thread/reverted" | "thread/archived" | "thread/unarchived" => {
                self.with_thread(id, super::Thread::look_for_log);
            }
            "thread/deleted" => drop(self.with_thread(id, super::Thread::delete)),
            // Only subscribers hear this, and a subscriber keeps a thread loaded for ever.
            "turn/completed" => {
                if let Some(rpc) = self.daemon.live() {
                    let thread = json!({"threadId": id});
                    tokio::task::spawn_local(async move { rpc.call("thread/unsubscribe", thread).await });
                }
            }
            _ => {}
        }
        self.wake.hint();
    }

    fn note_status(self: &Rc<Self>, id: &str, status: &Value) {
        if self.with_thread(id, |thread| thread.status = status["type"].as_str().map(Into::into)).is_none() {
            return;
        }
        let mut flags = status["activeFlags"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let awaited = flags.any(|flag| flag.starts_with("waitingOn"));
        if self.with_thread(id, |thread| std::mem::replace(&mut thread.state.awaits_person, awaited)) != Some(awaited) {
            // The turn that waits must be known first.
            let (codex, id) = (self.clone(), id.to_owned());
            tokio::task::spawn_local(async move {
                codex.read_logs().await;
                codex.emit(&id, Event::Approval(awaited));
            });
        }
    }

    fn note_own_goal(&self, id: &str, goal: &Value) {
        self.with_thread(id, |thread| thread.state.has_own_goal = goal["status"] == "active");
    }

    /// The daemon's view of a thread, or `None` if it has no such thread.
    pub(super) async fn describe(self: &Rc<Self>, id: &str) -> Result<Option<Value>, Error> {
        match self.ask("thread/read", json!({"threadId": id})).await {
            Ok(mut answer) => Ok(Some(answer["thread"].take())),
            Err(error) if error.says("thread not loaded") || error.says("not found") => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The kind of a thread's status. The daemon lists what it has loaded from memory, and describes from disk.
    pub(super) async fn status(self: &Rc<Self>, id: &str) -> Result<Option<Value>, Error> {
        let looks_idle = || self.with_thread(id, |thread| thread.state.running.is_none()) == Some(true);
        if looks_idle() {
            let loaded = self.ask("thread/loaded/list", json!({"limit": listing::LISTED_THREADS})).await?;
            // A turn may have begun while the daemon was asked.
            if loaded["data"].as_array().is_some_and(|loaded| loaded.iter().any(|thread| thread == id)) && looks_idle()
            {
                return Ok(Some("idle".into()));
            }
        }
        Ok(self.describe(id).await?.map(|mut thread| thread["status"]["type"].take()))
    }

    async fn ask(self: &Rc<Self>, method: &str, parameters: Value) -> Result<Value, Error> {
        let asked = timeout(ANSWERS_WITHIN, async { self.rpc().await?.call(method, parameters).await });
        asked.await.unwrap_or_else(|_| Err(Error::Unreachable("Codex's daemon does not answer".into())))
    }

    /// Catches up with whatever notifications about a thread were missed.
    pub(super) async fn reconcile(self: &Rc<Self>, id: &str) {
        let Ok(described) = self.describe(id).await else { return };
        let Some(described) = described else {
            // A thread that has had no turn has no log, and is lost when the daemon unloads it.
            self.with_thread(id, |thread| {
                thread.reconciled = true;
                if thread.state.log.as_ref().is_none_or(|log| !log.exists()) && thread.lead().is_none() {
                    thread.look_for_log();
                    thread.state.unknown_to_daemon = true;
                }
            });
            return self.wake.hint();
        };
        self.note_status(id, &described["status"]);
        self.with_thread(id, |thread| {
            thread.reconciled = true;
            if thread.state.log.as_deref().and_then(|log| log.to_str()) != described["path"].as_str() {
                thread.look_for_log();
            }
            let has_settings = thread.state.settings.is_some();
            if !has_settings && thread.lead().is_none() {
                thread.announce(&self.port);
            }
            thread.emit(Event::Seen(Box::new(Profile {
                name: listing::given_name(&described).filter(|_| thread.lead().is_none()).map(Into::into),
                folder: described["cwd"].as_str().filter(|_| !has_settings).map(Into::into),
                ..Profile::default()
            })));
        });
        if let Some(rpc) = self.daemon.live()
            && let Ok(Ok(answer)) = timeout(ANSWERS_WITHIN, rpc.call("thread/goal/get", json!({"threadId": id}))).await
        {
            self.note_own_goal(id, &answer["goal"]);
        }
        self.wake.hint();
    }

    async fn runs_on_daemon(self: &Rc<Self>, id: &str) -> Result<bool, Error> {
        if self.with_thread(id, |thread| thread.status.as_deref() == Some("active")) == Some(true) {
            return Ok(true);
        }
        Ok(self.describe(id).await?.is_some_and(|thread| thread["status"]["type"] == "active"))
    }

    /// A thread that stops outside the daemon, as under `codex exec`, can be continued only through its hook.
    pub(super) async fn learn_who_runs(self: &Rc<Self>, id: &str) {
        let is_top_level = self.with_thread(id, |thread| thread.lead().is_none() && !thread.state.elsewhere);
        if is_top_level == Some(true) && !self.runs_on_daemon(id).await.unwrap_or(false) {
            self.with_thread(id, |thread| {
                thread.state.elsewhere = true;
                thread.emit(Event::TakesInput(false));
            });
        }
    }

    /// Whether some Codex process has the thread open. One that keeps no such locks is given the benefit of the doubt.
    pub(super) fn has_writer(&self, id: &str) -> bool {
        let locks = self.config.home.join("thread-writer-locks");
        let lock = File::open(locks.join(format!("{id}.lock")));
        !locks.is_dir() || lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// A turn whose process was killed never gets an end record.
    async fn end_if_dead(self: &Rc<Self>, id: &str) {
        let silent_turn = || {
            let silent = |thread: &mut super::Thread| {
                thread.status.as_deref() != Some("active") && thread.grew_at.elapsed() > SETTLES_WITHIN
            };
            self.with_thread(id, |thread| silent(thread).then(|| thread.state.running.clone())).flatten().flatten()
        };
        let Some(turn) = silent_turn() else { return };
        let status = self.describe(id).await.ok().flatten().map(|thread| thread["status"]["type"].clone());
        let is_dead = match status.as_ref().and_then(Value::as_str) {
            Some("active") => false,
            Some("idle" | "systemError") => true,
            _ => !self.has_writer(id),
        };
        if is_dead {
            tokio::time::sleep(SETTLES_WITHIN).await;
            self.read_logs().await;
            if self.with_thread(id, |thread| thread.state.running.as_ref() == Some(&turn)) == Some(true) {
                self.with_thread(id, |thread| thread.end_turn(turn, Outcome::died(), None));
                self.wake.hint();
            }
        }
    }

    pub(super) async fn watch_daemon(self: Rc<Self>) {
        loop {
            let threads: Vec<(String, bool)> =
                self.threads.borrow().iter().map(|(id, thread)| (id.clone(), thread.reconciled)).collect();
            if threads.is_empty() {
                self.progress.notified().await;
                continue;
            }
            let connected = self.rpc().await.is_ok();
            for (id, reconciled) in threads {
                if connected && !reconciled {
                    self.reconcile(&id).await;
                }
                self.end_if_dead(&id).await;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
