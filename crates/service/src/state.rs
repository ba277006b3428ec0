//! The service's state, and the one way to change it: a step that is saved before anything acts on it.
//!
//! A step that cannot be saved is handled as a crash is. All work stops, and starts again from what the store has.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap, HashSet},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use lookout_check::Keepers;
use lookout_core::{Engine, GoalId, Reading, Step, Time};
use lookout_hosts::{HostHandle, Permit, now, registry};
use lookout_protocol::{Error, Home, Result};
use lookout_workspace::snapshot::Snapshots;
use tokio::{
    sync::{Mutex, Notify, broadcast, mpsc, oneshot, watch},
    task::{AbortHandle, spawn_local},
};

use crate::{
    announcements::Announcements,
    config::Config,
    daemons::Daemons,
    folders::Folders,
    hook_sessions::HookSessions,
    own_files::OwnFiles,
    reports::QUEUED_REPORTS,
    retention::DiskUse,
    runs::Overseen,
    slots::Queues,
    store::{Extras, Store},
    thin_clients::ConnectedClients,
};

/// A watcher that falls further behind looks at its goal again.
const QUEUED_CHANGES: usize = 1024;

/// The engine, the store, and all that is under way. Tasks share it, on one thread.
pub(crate) struct Service {
    pub home: Home,
    config: RefCell<Rc<Config>>,
    pub store: Store,
    pub snapshots: Arc<Snapshots>,
    /// Held by the one restore that may run at a time.
    pub restoring: Arc<Mutex<()>>,
    pub started_at: Time,
    pub queues: Queues,
    pub keepers: Arc<Keepers>,
    pub folders: Folders,
    pub own_files: RefCell<OwnFiles>,
    /// Why the service has to exit, once it has to.
    pub fatal: watch::Sender<Option<Error>>,
    pub changes: broadcast::Sender<GoalId>,
    pub stepped: Notify,
    /// Goes up for as long as some host is catching up.
    pub backlog_read: Cell<u64>,
    pub work: RefCell<Work>,
    pub clients: ConnectedClients,
    pub hook_sessions: HookSessions,
    pub announcements: Announcements,
    /// Each open connection holds a clone.
    pub connections: Rc<()>,
    pub overseen: Overseen,
    pub daemons: Daemons,
    pub disk_use: DiskUse,
    /// Why the latest reload was refused.
    pub config_error: RefCell<Option<String>>,
    /// The notify command and its error, until a run of it succeeds.
    pub notify_failure: RefCell<Option<(String, String)>>,
    engine: RefCell<Engine>,
    /// Of the step that has begun. They are saved or dropped together with what the engine has of it.
    extras: RefCell<Extras>,
    fault: RefCell<Option<String>>,
}

/// All that is under way. Dropping it stops it.
#[derive(Default)]
pub(crate) struct Work {
    pub hosts: BTreeMap<String, HostHandle>,
    pub rounds: HashMap<GoalId, Task>,
    pub permits: HashMap<String, Permit>,
    /// The messages that were in the outbox already, and so may have been sent.
    pub in_doubt: HashSet<String>,
    pub holds: HashMap<String, oneshot::Sender<Option<String>>>,
    _reader: Option<Task>,
}

/// A task that is aborted when this is dropped.
pub(crate) struct Task(pub AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.permits.values().for_each(Permit::revoke);
    }
}

/// The same for every run of the service on this store, so that a check is known for one after a restart too.
pub(crate) fn check_tag(home: &Home) -> String {
    home.store().to_string_lossy().into()
}

impl Service {
    pub(crate) fn new(home: Home, config: Config, store: Store, own_files: OwnFiles) -> Rc<Self> {
        Rc::new(Self {
            queues: Queues::new(config.max_parallel),
            keepers: Arc::new(Keepers::new(Some(&check_tag(&home)))),
            folders: Folders::default(),
            own_files: own_files.into(),
            fatal: watch::Sender::new(None),
            snapshots: Arc::new(Snapshots::new(home.snapshots())),
            restoring: Arc::default(),
            home,
            config: RefCell::new(config.into()),
            store,
            started_at: now(),
            changes: broadcast::channel(QUEUED_CHANGES).0,
            stepped: Notify::new(),
            backlog_read: Cell::new(0),
            work: RefCell::default(),
            clients: ConnectedClients::default(),
            hook_sessions: HookSessions::default(),
            announcements: Announcements::default(),
            connections: Rc::default(),
            overseen: Overseen::default(),
            daemons: Daemons::default(),
            disk_use: DiskUse::default(),
            config_error: RefCell::default(),
            notify_failure: RefCell::default(),
            engine: RefCell::default(),
            extras: RefCell::default(),
            fault: RefCell::default(),
        })
    }

    pub(crate) fn config(&self) -> Rc<Config> {
        self.config.borrow().clone()
    }

    /// Puts a new config in force. Running checks go on, unless the hosts have changed: then they run again.
    pub(crate) fn reconfigure(self: &Rc<Self>, new: Config) {
        let (old, new) = (self.config.replace(new.into()), self.config());
        self.queues.resize(old.max_parallel, new.max_parallel);
        self.engine.borrow_mut().configure(new.judge.is_some(), new.notify.is_some());
        if new.hosts != old.hosts && self.fault().is_none() {
            self.detach();
            self.fault.replace(self.attach().err().map(|error| error.to_string()));
            self.stepped.notify_one();
        }
    }

    /// Loads the engine from the store, and starts the hosts from their stored cursors.
    pub(crate) fn attach(self: &Rc<Self>) -> Result<()> {
        let in_doubt = self.load()?;
        let (reports, inbox) = mpsc::channel(QUEUED_REPORTS);
        let mut hosts = BTreeMap::new();
        for (name, config) in &self.config().hosts {
            let host = config.start(name, self.store.cursors(name)?, reports.clone());
            hosts.insert(name.clone(), host.map_err(Error::cannot(format_args!("start the host {name}")))?);
        }
        let mut work = self.work.borrow_mut();
        (work.hosts, work.in_doubt) = (hosts, in_doubt);
        work._reader = Some(Task(spawn_local(self.clone().read_reports(inbox)).abort_handle()));
        Ok(())
    }

    /// Returns the ids in the outbox.
    fn load(&self) -> Result<HashSet<String>> {
        let mut stored = self.store.state()?;
        // The store may be a copy from a backup, whose counter would repeat ids that a host has seen.
        stored.meta.tag = self.store.new_tag()?;
        let outbox = stored.outbox.iter().map(|message| message.id.clone()).collect();
        let mut engine = Engine::restore(stored, now());
        engine.configure(self.config().judge.is_some(), self.config().notify.is_some());
        self.config().hosts.iter().for_each(|(name, config)| engine.attach_host(name, config.capabilities()));
        for kind in registry::thin_kinds().filter(|kind| self.is_attached(kind.name())) {
            engine.attach_host(kind.name(), kind.capabilities());
            engine.set_reading(kind.name(), Reading::Current);
        }
        engine.rebuild_missing_agents();
        self.engine.replace(engine);
        self.extras.take();
        Ok(outbox)
    }

    pub(crate) fn detach(&self) {
        self.work.take();
    }

    pub(crate) fn fault(&self) -> Option<String> {
        self.fault.borrow().clone()
    }

    pub(crate) fn recover(self: &Rc<Self>) {
        let can_save = || {
            let mut meta = self.store.meta().ok()?;
            // SQLite writes nothing for a row that is unchanged.
            meta.work_clock += Duration::from_millis(1);
            self.store.save(&Step { meta, ..Step::default() }, &Extras::default()).ok()
        };
        if self.fault().is_some() && self.require_own_files().is_ok() && can_save().is_some() && self.attach().is_ok() {
            self.fault.take();
            tracing::info!("the store can be written again; carrying on from what it has");
        }
    }

    pub(crate) fn engine<T>(&self, read: impl FnOnce(&Engine) -> T) -> T {
        read(&self.engine.borrow())
    }

    pub(crate) fn hosts(&self) -> BTreeMap<String, HostHandle> {
        self.work.borrow().hosts.clone()
    }

    pub(crate) fn host(&self, name: &str) -> Option<HostHandle> {
        self.work.borrow().hosts.get(name).cloned()
    }

    /// Gives the engine an input that nobody waits for. Nothing comes of it until the next [`Service::step`].
    pub(crate) fn begin_step<T>(&self, input: impl FnOnce(&mut Engine, &mut Extras) -> T) -> T {
        let mut engine = self.engine.borrow_mut();
        engine.advance(now());
        input(&mut engine, &mut self.extras.borrow_mut())
    }

    /// Gives the engine an input, saves what comes of it, and then acts on that.
    pub(crate) fn step<T>(self: &Rc<Self>, input: impl FnOnce(&mut Engine, &mut Extras) -> T) -> Result<T> {
        let not_saved = |why: &str| Error::Unavailable(format!("nothing was saved: {why}"));
        if let Some(fault) = self.fault() {
            return Err(not_saved(&fault));
        }
        self.require_own_files()?;
        let result = self.begin_step(input);
        let (step, mut extras) = (self.engine.borrow_mut().finish(), self.extras.take());
        // A daemon's host forgets its own cursors. A thin client has nobody else to do that.
        for agent in step.deleted.iter().chain(&extras.forgotten).filter(|agent| self.is_attached(agent.host())) {
            extras.cursors.push((agent.host().into(), agent.local().into(), None));
        }
        for permit in step.dropped.iter().filter_map(|id| self.work.borrow_mut().permits.remove(id)) {
            permit.revoke();
        }
        self.stepped.notify_one();
        let saved = match extras.failed_recall.take() {
            Some(error) => Err(error),
            None => self.store.save(&step, &extras),
        };
        if let Err(error) = saved {
            tracing::error!("{error}; nothing is checked or sent until it can be saved");
            self.fault.replace(Some(error.to_string()));
            self.detach();
            // If even this fails, the engine is loaded again before it next takes a step.
            let _ = self.load();
            return Err(not_saved(&error.to_string()));
        }
        for entry in &step.history {
            let agent = entry.agent.as_ref().map(lookout_core::AgentId::as_str);
            // The journal shows a line's text, and its other fields only on request.
            tracing::info!(goal = %entry.goal, agent, "{} {}: {}", entry.goal, entry.event, entry.reason);
        }
        for goal in &step.goals {
            // Nobody may be watching.
            let _ = self.changes.send(goal.id);
        }
        step.history.iter().for_each(|entry| self.announce(entry));
        step.effects.into_iter().for_each(|effect| self.act(effect));
        Ok(result)
    }
}
