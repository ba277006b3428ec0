//! Codex. Its rollout files are the log; its daemon's socket gives hints and takes commands.

mod daemon;
pub mod hook;
mod listing;
mod locate;
mod record;
mod rpc;
mod sandbox;
mod send;
pub mod setup;
mod thread;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use lookout_check::Wrapper;
use lookout_core::{Capabilities, Event, Reading, naming::Candidate};
use tokio::sync::{Mutex, Notify};

use self::{daemon::Daemon, thread::Thread};
use crate::{
    Cursors, Follow, Link,
    driver::{Attempt, FOLLOWED_AT_LEAST, Host, Undelivered},
    port::Port,
    wake::{SLOW_POLL, Wake},
};

pub(crate) const CAPABILITIES: Capabilities = Capabilities {
    tokens: true,
    cost: false,
    interrupts: true,
    withdraws: true,
    takes_input: true,
    sandboxes: true,
    news_before_release: false,
    task_updates: false,
};
pub(crate) const TESTED_VERSION: &str = "0.177.3";
pub const CALLER_VARIABLE: &str = "CODEX_THREAD_ID";

/// A sub-agent's log appears a moment after its lead's log names it.
const SPAWN_SHOWS_WITHIN: Duration = Duration::from_secs(1);
const SPAWN_POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub home: PathBuf,
    /// The binary, for its sandbox. Without it, the running daemon's own is used, or `codex` on the PATH.
    pub program: Option<PathBuf>,
}

pub(crate) struct Codex {
    config: Config,
    port: Port,
    /// Thread ids begin with their time of creation, so a lead is always read before its tasks.
    threads: RefCell<BTreeMap<String, Thread>>,
    daemon: Daemon,
    wake: Wake,
    /// Told after every reading of the logs.
    progress: Notify,
    /// Held while a batch is on its way, which keeps batches in order.
    reporting: Mutex<()>,
    reported_current: Cell<bool>,
    sends: send::Sends,
}

impl Codex {
    pub(crate) fn new(config: Config, cursors: &Cursors, port: Port) -> Self {
        let threads = cursors.iter().filter_map(|(id, stored)| Some((id.clone(), Thread::restored(id, stored)?)));
        Self {
            config,
            port,
            threads: RefCell::new(threads.collect()),
            daemon: Daemon::default(),
            wake: Wake::default(),
            progress: Notify::new(),
            reporting: Mutex::new(()),
            reported_current: Cell::new(false),
            sends: send::Sends::default(),
        }
    }

    fn with_thread<T>(&self, id: &str, use_it: impl FnOnce(&mut Thread) -> T) -> Option<T> {
        self.threads.borrow_mut().get_mut(id).map(use_it)
    }

    /// Reads every followed log to its end, and reports what is new.
    async fn read_logs(&self) {
        let _in_order = self.reporting.lock().await;
        loop {
            let (mut events, mut cursors, mut more) = (Vec::new(), Vec::new(), false);
            let ids: Vec<String> = self.threads.borrow().keys().cloned().collect();
            for id in ids {
                let mut threads = self.threads.borrow_mut();
                let Some(thread) = threads.get_mut(&id) else { continue };
                more |= thread.read(&self.config.home, &self.wake, &self.port);
                let (agent, since, deleted) = (self.port.agent(&id), thread.since(), thread.is_deleted());
                events.extend(thread.take_events().into_iter().map(|event| (agent.clone(), event)));
                cursors.extend(thread.take_cursor().map(|cursor| (id.clone(), Some(cursor).filter(|_| !deleted))));
                for task in thread.take_tasks() {
                    if !threads.contains_key(&task.id) {
                        threads.insert(task.id.clone(), Thread::task(&task, &agent, since));
                        more = true;
                    }
                }
                if deleted {
                    threads.remove(&id);
                }
            }
            // Unread logs are never passed off as read, and a batch with nothing in it is not worth a transaction.
            if !events.is_empty() || !cursors.is_empty() || self.reported_current.get() == more {
                self.reported_current.set(!more);
                self.port.batch(events, cursors, if more { Reading::Behind } else { Reading::Current }).await;
            }
            if !more {
                return self.progress.notify_waiters();
            }
        }
    }

    /// Waits until `condition` holds of the logs as read so far, and says whether it came to that.
    async fn until(&self, at_most: Duration, condition: impl Fn() -> bool) -> bool {
        let deadline = tokio::time::Instant::now() + at_most;
        while !condition() {
            if tokio::time::timeout_at(deadline, self.progress.notified()).await.is_err() {
                return false;
            }
        }
        true
    }

    fn expects_a_task(&self) -> bool {
        self.threads.borrow().values().any(|thread| thread.is_starting(SPAWN_SHOWS_WITHIN))
    }

    /// Starts to follow a thread, if there is one of that id.
    async fn adopt(self: &Rc<Self>, id: &str, log: Option<PathBuf>) {
        self.sync().await;
        if self.with_thread(id, |thread| thread.wanted_at = Instant::now()).is_some()
            || locate::created_at(id).is_none()
        {
            return;
        }
        let log = log
            .filter(|log| log.starts_with(&self.config.home) || log.exists())
            .or_else(|| locate::log_of(&self.config.home, id));
        if log.is_none() && !matches!(self.describe(id).await, Ok(Some(thread)) if thread["ephemeral"] != true) {
            return;
        }
        // A task whose hook is heard before its lead's log names it belongs to that lead's goal from its first record.
        let lead = log.as_deref().and_then(locate::header).and_then(|header| header.parent_thread_id);
        let since = lead.and_then(|lead| self.with_thread(&lead, |lead| lead.since()));
        let since = since.unwrap_or_else(crate::now);
        self.threads.borrow_mut().entry(id.into()).or_insert_with(|| Thread::new(id, log, since));
        self.read_logs().await;
    }

    fn emit(&self, id: &str, event: Event) {
        self.with_thread(id, |thread| thread.emit(event));
        self.wake.hint();
    }
}

impl Host for Codex {
    async fn run(self: Rc<Self>) {
        tokio::task::spawn_local(self.clone().watch_daemon());
        loop {
            self.read_logs().await;
            let poll = match (self.threads.borrow().is_empty(), self.expects_a_task()) {
                (true, _) => FOLLOWED_AT_LEAST,
                (_, true) => SPAWN_POLL,
                _ => SLOW_POLL,
            };
            self.wake.wait(poll).await;
        }
    }

    async fn sync(self: &Rc<Self>) {
        self.read_logs().await;
        if self.expects_a_task() {
            self.wake.hint();
            self.until(SPAWN_SHOWS_WITHIN, || !self.expects_a_task()).await;
        }
    }

    async fn follow(self: &Rc<Self>, follow: Follow) {
        self.adopt(&follow.agent, follow.log).await;
        if self.with_thread(&follow.agent, |_| ()).is_none() {
            return;
        }
        if follow.stopping {
            self.learn_who_runs(&follow.agent).await;
        } else {
            self.reconcile(&follow.agent).await;
        }
        self.wake.hint();
        self.read_logs().await;
    }

    async fn keep(self: &Rc<Self>, mut wanted: HashSet<String>) {
        let _in_order = self.reporting.lock().await;
        let mut forgotten = Vec::new();
        self.threads.borrow_mut().retain(|id, thread| {
            let is_task_of_wanted = thread.lead().is_some_and(|lead| wanted.contains(lead));
            let keep = wanted.contains(id) || is_task_of_wanted || thread.wanted_at.elapsed() < FOLLOWED_AT_LEAST;
            if keep {
                wanted.insert(id.clone());
            } else {
                thread.unwatch(&self.wake);
                forgotten.push((id.clone(), None));
            }
            keep
        });
        if !forgotten.is_empty() {
            self.reported_current.set(false);
            self.port.batch(Vec::new(), forgotten, Reading::Behind).await;
            self.wake.hint();
        }
        if self.threads.borrow().is_empty() {
            self.daemon.hang_up();
        }
    }

    async fn list(self: &Rc<Self>) -> Vec<Candidate> {
        self.recent_threads().await
    }

    async fn send(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered> {
        self.deliver(attempt).await
    }

    async fn link(self: &Rc<Self>) -> Link {
        let home = self.config.home.display();
        match rpc::dial(&self.config.home).await {
            Ok(_) => Link { reachable: true, detail: format!("its daemon is running in {home}") },
            Err(_) => Link {
                reachable: false,
                detail: format!("no daemon in {home}; lookout attaches when `codex` starts one"),
            },
        }
    }

    fn wrapper(&self, sandbox: &str, folder: &str) -> Result<Wrapper, String> {
        sandbox::wrapper(&self.config, self.daemon.program(), sandbox, folder)
    }

    async fn reconnected(&self) {
        self.daemon.connected.notified().await;
    }
}
