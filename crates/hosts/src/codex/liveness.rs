//! Finds out what became of a turn that has no end record. A turn whose process was killed never gets one.
//!
//! That the daemon calls the thread idle is no proof: on a busy machine, Codex logs a turn's start seconds before it
//! calls the thread active. A turn is dead if no process has its thread open, or if the daemon that now has the thread
//! was started after the turn. While neither its life nor its death can be shown, the thread is away.

use std::{
    fs::{File, TryLockError},
    io::ErrorKind,
    rc::Rc,
    time::{Duration, Instant},
};

use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{
    Codex, locate,
    replies::Status,
    rpc::{self, Error},
    thread::Thread,
};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A turn whose log has grown within this time needs no other sign of life.
const IN_DOUBT_AFTER: Duration = Duration::from_millis(500);
/// A thread is away once its log has stood still for this long and the daemon cannot say why. It is also how often
/// the daemon is asked for a sign of life, and how long it may take over that.
const AWAY_AFTER: Duration = Duration::from_secs(5);
/// No turn takes this long to start. Its end record was lost, or it ran in a process that has since been killed.
const IDLE_IS_BELIEVED_AFTER: Duration = Duration::from_mins(2);

/// Whether some Codex process has a thread open, as its lock file shows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    Present,
    Gone,
    /// The lock cannot be tested, or this Codex keeps none.
    Unknown,
}

/// What is known of a turn that has no end record.
enum Finding {
    Runs,
    Dead,
    /// The daemon has the thread, and says that no turn runs.
    SaidToBeIdle,
    Unknown(String),
}

impl Codex {
    pub(super) async fn watch_daemon(self: Rc<Self>) {
        let mut answered_at: Option<Instant> = None;
        loop {
            if self.threads.is_empty() {
                self.progress.notified().await;
                continue;
            }
            let mut trouble = self.rpc().await.err();
            let has_quiet_turn = self.threads.any(|thread| thread.is_quiet_for(AWAY_AFTER));
            if trouble.is_none() && has_quiet_turn && answered_at.is_none_or(|at| at.elapsed() > AWAY_AFTER) {
                trouble = self.ping().await.err();
                answered_at = trouble.is_none().then(Instant::now);
            }
            for id in self.threads.ids() {
                if trouble.is_none() && self.threads.is(&id, |thread| !thread.reconciled) {
                    self.reconcile(&id).await;
                }
                self.look_at_turn(&id, trouble.as_ref()).await;
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// A daemon that hangs keeps its connection, so what it last said of a thread would stand for ever.
    async fn ping(self: &Rc<Self>) -> Result<(), Error> {
        let rpc = self.rpc().await?;
        match timeout(AWAY_AFTER, rpc.call::<IgnoredAny>("thread/loaded/list", json!({"limit": 1}))).await {
            Ok(Ok(_) | Err(Error::Refused(_))) => Ok(()),
            Ok(Err(error)) => Err(error),
            Err(_) => Err(Error::Silent),
        }
    }

    /// `trouble` is why the daemon cannot be asked.
    async fn look_at_turn(self: &Rc<Self>, id: &str, trouble: Option<&Error>) {
        let Some(turn) = self.threads.with(id, |thread| thread.state.running.clone()).flatten() else { return };
        if !self.threads.is(id, |thread| thread.is_quiet_for(IN_DOUBT_AFTER)) {
            return;
        }
        let finding = self.examine(id, &turn, trouble).await;
        if matches!(finding, Finding::Dead | Finding::SaidToBeIdle) {
            // The turn may have ended in the ordinary way just before it was examined.
            self.read_logs().await;
        }
        let has_news = self.threads.with(id, |thread| {
            if thread.state.running.as_ref() == Some(&turn) && thread.log_trouble.is_none() {
                take_finding(thread, finding);
            }
            thread.has_events()
        });
        if has_news == Some(true) {
            self.wake.hint();
        }
    }

    async fn examine(self: &Rc<Self>, id: &str, turn: &str, trouble: Option<&Error>) -> Finding {
        let status = match trouble {
            Some(error) => Err(error.clone()),
            None if self.threads.is(id, Thread::is_active) => return Finding::Runs,
            None => self.describe(id).await.map(|thread| thread.map_or(Status::NotLoaded, |thread| thread.status)),
        };
        match (status, self.writer(id)) {
            (Ok(Status::Active { .. }), _) => Finding::Runs,
            (Ok(Status::Idle | Status::SystemError), _) if self.daemon_is_newer_than(turn) => Finding::Dead,
            (Ok(Status::Idle | Status::SystemError), _) => Finding::SaidToBeIdle,
            (_, Writer::Gone) => Finding::Dead,
            // It runs outside the daemon, as under `codex exec`.
            (Ok(Status::NotLoaded) | Err(Error::NoDaemon), Writer::Present) => Finding::Runs,
            (Ok(_), _) => Finding::Unknown("Codex does not say whether its turn still runs".into()),
            (Err(Error::NoDaemon), _) => Finding::Unknown("Codex's daemon is not running".into()),
            (Err(error), _) => Finding::Unknown(error.to_string()),
        }
    }

    /// A turn's id holds its time, as a thread's does.
    fn daemon_is_newer_than(&self, turn: &str) -> bool {
        match (rpc::listening_since(&self.config.home), locate::created_at(turn)) {
            (Some(daemon_began), Some(turn_began)) => daemon_began > turn_began,
            _ => false,
        }
    }

    /// Whether some Codex process may have the thread open.
    pub(super) fn has_writer(&self, id: &str) -> bool {
        self.writer(id) != Writer::Gone
    }

    fn writer(&self, id: &str) -> Writer {
        let locks = self.config.home.join("thread-writer-locks");
        match File::open(locks.join(format!("{id}.lock"))).map(|lock| lock.try_lock_shared()) {
            Ok(Ok(())) => Writer::Gone,
            Ok(Err(TryLockError::WouldBlock)) => Writer::Present,
            Err(error) if error.kind() == ErrorKind::NotFound && locks.is_dir() => Writer::Gone,
            Ok(Err(TryLockError::Error(_))) | Err(_) => Writer::Unknown,
        }
    }
}

fn take_finding(thread: &mut Thread, finding: Finding) {
    let idle_since = thread.idle_since.take();
    thread.daemon_trouble = None;
    match finding {
        Finding::Runs => {}
        Finding::Dead => thread.presume_turn_dead(),
        Finding::SaidToBeIdle if idle_since.is_some_and(|since| since.elapsed() > IDLE_IS_BELIEVED_AFTER) => {
            thread.presume_turn_dead();
        }
        Finding::SaidToBeIdle => thread.idle_since = Some(idle_since.unwrap_or_else(Instant::now)),
        Finding::Unknown(why) if thread.is_quiet_for(AWAY_AFTER) => thread.daemon_trouble = Some(why),
        Finding::Unknown(_) => {}
    }
    thread.update_away();
}
