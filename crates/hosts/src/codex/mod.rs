//! Codex. Its rollout files are the log; its daemon's socket gives hints and takes commands.

mod daemon;
mod errors;
mod hook;
mod kind;
mod launch;
mod listing;
mod liveness;
mod locate;
mod new_thread;
mod record;
mod replies;
mod rights;
mod rollout;
mod rpc;
mod sandbox;
mod send;
mod setup;
mod show;
mod stored;
#[cfg(test)]
mod tests;
mod thread;
mod version;

use std::{collections::HashSet, path::PathBuf, rc::Rc, time::Duration};

use lookout_check::Wrapper;
use lookout_core::{Event, Reading, naming::Candidate};
use tokio::sync::Notify;

pub(crate) use self::kind::Kind;
use self::{
    daemon::Daemon,
    stored::ThreadRecord,
    thread::{Surroundings, Thread},
};
use crate::{
    Follow, Link,
    announce::Shown,
    cursor::Stored,
    driver::{Attempt, Host, Undelivered},
    followed::{FOLLOWED_AT_LEAST, Followed},
    port::{BatchWriter, Port},
    wake::{SLOW_POLL, Wake},
};

const CALLER_VARIABLE: &str = "CODEX_THREAD_ID";

/// A sub-agent's log appears a moment after its lead's log names it.
const SPAWN_SHOWS_WITHIN: Duration = Duration::from_secs(1);
const SPAWN_POLL: Duration = Duration::from_millis(10);

/// Where one installation of Codex is.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Config {
    home: PathBuf,
    /// The binary, for its sandbox. Without it, the running daemon's own is used, or `codex` on the PATH.
    program: Option<PathBuf>,
    shows_endings: bool,
}

/// Follows the rollout files of the threads that have goals, and sends to them through the daemon.
struct Codex {
    config: Config,
    port: Port,
    /// Thread ids begin with their time of creation, so a lead is always read before its tasks.
    threads: Followed<Thread>,
    daemon: Daemon,
    wake: Wake,
    /// Told after every reading of the logs.
    progress: Notify,
    sends: send::Sends,
}

impl Codex {
    fn new(config: Config, mut port: Port) -> Self {
        let threads = Followed::new();
        for id in port.cursor_keys() {
            let mut thread = Thread::new(&id, None, crate::now());
            // Without a cursor, the log is read as that of a thread first asked for now, so nothing counts twice.
            if let Stored::Found(record) = port.restore::<ThreadRecord>(&id) {
                thread.state = record.into();
            }
            thread.look_for_log();
            threads.add(&id, thread);
        }
        Self {
            config,
            port,
            threads,
            daemon: Daemon::default(),
            wake: Wake::default(),
            progress: Notify::new(),
            sends: send::Sends::default(),
        }
    }

    fn surroundings(&self) -> Surroundings<'_> {
        Surroundings { home: &self.config.home, wake: &self.wake, port: &self.port, too_old: self.daemon.too_old() }
    }

    /// Reads every followed log to its end, and reports what is new.
    async fn read_logs(&self) {
        let mut batch = self.port.begin_batch().await;
        loop {
            let mut more = false;
            for id in self.threads.ids() {
                more |= self.read_log(&id, &mut batch);
            }
            batch.send(if more { Reading::Behind } else { Reading::Current }).await;
            if !more {
                return self.progress.notify_waiters();
            }
        }
    }

    /// Reads the next part of one log, and says whether there is more: of that log, or that of a task which it names.
    fn read_log(&self, id: &str, batch: &mut BatchWriter<'_>) -> bool {
        let mut tasks = Vec::new();
        let read = self.threads.with(id, |thread| {
            let more = thread.read(&self.surroundings());
            let agent = self.port.agent(thread.agent_id());
            for event in thread.take_events() {
                batch.push(agent.clone(), event);
            }
            batch.save_cursor(id, &ThreadRecord::from(thread.state_to_store()));
            tasks = thread.take_tasks();
            more
        });
        let mut more = read.unwrap_or(false);
        for task in tasks {
            more |= self.threads.add(&task.id, Thread::task(&task, id, self.threads.since_for(Some(id))));
        }
        if self.threads.is(id, Thread::is_deleted) {
            self.threads.forget(id, batch);
        }
        more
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
        self.threads.any(|thread| thread.is_starting(SPAWN_SHOWS_WITHIN))
    }

    /// Starts to follow a thread, if there is one of that id.
    async fn adopt(self: &Rc<Self>, id: &str, log: Option<PathBuf>) {
        self.sync().await;
        if self.threads.renew(id) || locate::created_at(id).is_none() {
            return;
        }
        let log = match log.filter(|log| log.starts_with(&self.config.home) || log.exists()) {
            Some(log) => Some(log),
            None => locate::log_of(&self.config.home, id).unwrap_or_else(|error| {
                tracing::warn!(thread = id, "cannot look for its rollout file: {error}");
                None
            }),
        };
        if log.is_none() && !matches!(self.describe(id).await, Ok(Some(thread)) if !thread.ephemeral) {
            return;
        }
        let lead = log.as_deref().and_then(rollout::header).and_then(|header| header.parent_thread_id);
        self.threads.add(id, Thread::new(id, log, self.threads.since_for(lead.as_deref())));
        self.read_logs().await;
    }

    fn emit(&self, id: &str, event: Event) {
        self.threads.with(id, |thread| thread.emit(event));
        self.wake.hint();
    }
}

impl Host for Codex {
    fn port(&self) -> &Port {
        &self.port
    }

    async fn run(self: Rc<Self>) {
        tokio::task::spawn_local(self.clone().watch_daemon());
        loop {
            self.read_logs().await;
            let poll = match (self.threads.is_empty(), self.expects_a_task()) {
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
        if !self.threads.contains(&follow.agent) {
            return;
        }
        self.threads.with(&follow.agent, |thread| thread.update_rights(&self.config.home));
        if follow.stopping {
            self.learn_who_runs(&follow.agent).await;
        } else {
            self.reconcile(&follow.agent).await;
        }
        self.wake.hint();
        self.read_logs().await;
    }

    async fn keep(self: &Rc<Self>, wanted: HashSet<String>) {
        let mut batch = self.port.begin_batch().await;
        let forgotten = self.threads.forget_all_but(&wanted, &mut batch);
        if !forgotten.is_empty() {
            for mut thread in forgotten {
                thread.unwatch(&self.wake);
            }
            batch.send(Reading::Behind).await;
            self.wake.hint();
        }
        if self.threads.is_empty() {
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

    async fn show(self: &Rc<Self>, agent: &str, line: &str) -> Result<Shown, String> {
        self.show_line(agent, line).await.map_err(|error| error.to_string())
    }

    fn wrapper(&self, sandbox: &str, folder: &str) -> Result<Wrapper, String> {
        sandbox::wrapper(&self.config, self.daemon.program(), sandbox, folder)
    }

    async fn reconnected(&self) {
        self.daemon.connected.notified().await;
    }
}
