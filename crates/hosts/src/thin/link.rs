//! One agent's connection to the service, through restarts of it.
//!
//! Jobs run one at a time, and each update is newer than the one before, so a client never acts on a stale goal.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, SyncSender, TrySendError},
    },
    thread,
    time::{Duration, Instant},
};

use lookout_core::{AgentId, Body, Event, Spend, Status};
use lookout_protocol::{
    Client, Error, Home, Result, client,
    request::{AgentStatus, Claim, ClientEvent, ClientUpdate, Command},
    view::GoalView,
};
use lookout_ui::slash::Slash;
use serde::de::DeserializeOwned;

use crate::{Offline, pulse::Pulse};

const QUEUED_JOBS: usize = 1024;
const RETRY_EVERY: Duration = Duration::from_millis(100);
/// A service that a supervisor is restarting gets this long before a client starts one of its own.
const START_SERVICE_AFTER: Duration = Duration::from_secs(3);
const SERVICE_STARTS_WITHIN: Duration = Duration::from_secs(15);
const ATTENDS_WITHIN: Duration = Duration::from_secs(5);
const LOOK_FOR_SERVICE_EVERY: Duration = Duration::from_millis(500);

enum Job {
    Tell(ClientUpdate),
    Slash(Slash),
    Look,
}

/// What came of a job.
pub(crate) struct Update {
    is_look: bool,
    /// An error means that the service cannot be reached or started.
    pub status: Result<AgentStatus>,
    /// The answer to a `/goal` command.
    pub answer: Option<Result<String>>,
}

/// Reports one agent's events to the service, and keeps what the service last said of that agent.
pub(crate) struct ServiceLink {
    jobs: SyncSender<Job>,
    shared: Arc<Shared>,
    unanswered: usize,
    status: AgentStatus,
    /// The last message that was acted on, which stays in the status until the service has heard of that.
    taken: Option<String>,
    pulse: Pulse,
}

struct Shared {
    agent: AgentId,
    client: Client,
    offline: Offline,
    takes_input: AtomicBool,
    look_queued: AtomicBool,
    has_met_service: AtomicBool,
    /// The service has answered on the connection that stays open, and so knows the alias.
    is_attending: AtomicBool,
    closed: AtomicBool,
}

impl ServiceLink {
    /// Each update must be given to [`ServiceLink::apply`].
    pub(crate) fn open(
        home: Home,
        offline: Offline,
        agent: AgentId,
        alias: Option<String>,
        updated: impl Fn(Update) + Send + 'static,
    ) -> Self {
        let (jobs, queue) = mpsc::sync_channel(QUEUED_JOBS);
        let shared = Arc::new(Shared {
            client: Client::new(home, Some(Claim::Id(agent.to_string()))),
            agent,
            offline,
            takes_input: false.into(),
            look_queued: false.into(),
            has_met_service: false.into(),
            is_attending: false.into(),
            closed: false.into(),
        });
        let (worker, listener, hints) = (shared.clone(), shared.clone(), jobs.clone());
        thread::spawn(move || queue.into_iter().for_each(|job| updated(worker.run(job))));
        thread::spawn(move || listener.listen(alias.as_ref(), &hints));
        Self { jobs, shared, unanswered: 0, status: AgentStatus::default(), taken: None, pulse: Pulse::default() }
    }

    /// False if the job is lost, because the service has been away for very long.
    fn queue(&mut self, job: Job) -> bool {
        let queued = self.jobs.try_send(job).is_ok();
        self.unanswered += usize::from(queued);
        queued
    }

    pub(crate) fn report(&mut self, events: Vec<ClientEvent>) {
        self.queue(Job::Tell(ClientUpdate { id: client::unique_id(), events, ..ClientUpdate::default() }));
    }

    /// Takes a sign of life of the running turn. None waits behind another job, so they cannot fill the queue.
    pub(crate) fn alive(&mut self) {
        if self.is_settled() && self.pulse.beat() {
            self.report(vec![Event::Alive.into()]);
        }
    }

    /// Reports what the whole session has used. The service charges the difference from the last totals.
    pub(crate) fn report_totals(&mut self, totals: Spend) {
        self.queue(Job::Tell(ClientUpdate {
            id: client::unique_id(),
            totals: Some(totals),
            ..ClientUpdate::default()
        }));
    }

    /// Brings an update, though there is nothing to report.
    pub(crate) fn refresh(&mut self) {
        self.report(Vec::new());
    }

    pub(crate) fn set_takes_input(&mut self, takes_input: bool) {
        if self.shared.takes_input.swap(takes_input, Ordering::SeqCst) != takes_input {
            self.refresh();
        }
    }

    /// Answers come in the order of the commands.
    pub(crate) fn slash(&mut self, slash: Slash) -> Result<()> {
        if self.queue(Job::Slash(slash)) {
            Ok(())
        } else {
            Err(Error::Unavailable("the service does not answer".into()))
        }
    }

    pub(crate) fn apply(&mut self, update: &Update) {
        self.unanswered -= usize::from(!update.is_look);
        if let Ok(status) = &update.status {
            self.status = status.clone();
        }
    }

    /// The service has heard all that there is to tell, and the goal is as it then was.
    pub(crate) fn is_settled(&self) -> bool {
        self.unanswered == 0
    }

    pub(crate) fn goal(&self) -> Option<&GoalView> {
        self.status.goal.as_ref()
    }

    pub(crate) fn goal_is_running(&self) -> bool {
        self.goal().is_some_and(|goal| matches!(goal.status, Status::Active | Status::Waiting))
    }

    /// The id and the text of a continuation that has not been started yet.
    pub(crate) fn continuation(&self) -> Option<(String, String)> {
        if !self.is_settled() {
            return None;
        }
        self.status.messages.iter().find_map(|message| match &message.body {
            Body::Continue { text } => Some((message.id.clone(), text.clone())),
            _ => None,
        })
    }

    /// True once for each request to interrupt.
    pub(crate) fn take_interrupt(&mut self) -> bool {
        let wanted = self.status.messages.iter().find(|message| matches!(message.body, Body::Interrupt { .. }));
        wanted.is_some_and(|message| self.taken.replace(message.id.clone()).as_ref() != Some(&message.id))
    }
}

impl Drop for ServiceLink {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
    }
}

impl Shared {
    fn run(&self, job: Job) -> Update {
        let is_look = matches!(job, Job::Look);
        let (telling, slash) = match job {
            Job::Tell(telling) => (telling, None),
            Job::Slash(slash) => (ClientUpdate::default(), Some(slash)),
            Job::Look => (ClientUpdate::default(), None),
        };
        if is_look {
            self.look_queued.store(false, Ordering::SeqCst);
        }
        // A person typed the command.
        let person = Client::new(self.client.home.clone(), None);
        let answer = slash.as_ref().map(|slash| slash.carry_out(&self.agent, |command| self.ask(&person, command)));
        let takes_input = Some(self.takes_input.load(Ordering::SeqCst));
        let status =
            super::update::send(ClientUpdate { takes_input, ..telling }, |command| self.ask(&self.client, &command));
        if status.as_ref().is_ok_and(|status| !status.messages.is_empty()) {
            self.await_attendance();
        }
        let has_no_goal = status.as_ref().is_ok_and(|status| status.goal.is_none());
        let answer = match slash {
            Some(Slash::Set(_) | Slash::Help) | None => answer,
            Some(_) if has_no_goal => {
                Some(Ok("There is no goal here. Set one with /goal TEXT --check \"CMD\".".into()))
            }
            Some(_) => answer,
        };
        Update { is_look, status, answer }
    }

    /// A turn must not start before the other thread has found a new service, or the agent's tools would be refused.
    fn await_attendance(&self) {
        let began = Instant::now();
        while !self.is_attending.load(Ordering::SeqCst) && began.elapsed() < ATTENDS_WITHIN {
            thread::sleep(RETRY_EVERY / 10);
        }
    }

    fn ask<T: DeserializeOwned>(&self, client: &Client, command: &Command) -> Result<T> {
        let began = Instant::now();
        let grace = if self.has_met_service.load(Ordering::SeqCst) { START_SERVICE_AFTER } else { Duration::ZERO };
        let mut started = None;
        loop {
            match client.ask(command.clone()) {
                Err(Error::Unavailable(why))
                    if began.elapsed() > SERVICE_STARTS_WITHIN || self.closed.load(Ordering::SeqCst) =>
                {
                    let log = client.home.service_log();
                    let trouble = started
                        .and_then(Result::err)
                        .map_or_else(|| format!("see {}", log.display()), |error: Error| error.to_string());
                    return Err(Error::Unavailable(format!("{why}; {trouble}")));
                }
                Err(Error::Unavailable(_)) => {
                    if began.elapsed() >= grace {
                        started.get_or_insert_with(|| (self.offline.start_service)(&client.home));
                    }
                    thread::sleep(RETRY_EVERY);
                }
                answer => {
                    self.has_met_service.store(true, Ordering::SeqCst);
                    return answer;
                }
            }
        }
    }

    /// Keeps a connection open, on which the service says when to look again, and by which it knows the agent is there.
    fn listen(&self, alias: Option<&String>, jobs: &SyncSender<Job>) {
        let is_open = || !self.closed.load(Ordering::SeqCst);
        let look = || {
            if !self.look_queued.swap(true, Ordering::SeqCst)
                && matches!(jobs.try_send(Job::Look), Err(TrySendError::Full(_)))
            {
                self.look_queued.store(false, Ordering::SeqCst);
            }
        };
        while is_open() {
            if let Ok(mut hints) = self.client.open(Command::Attend { alias: alias.cloned() }) {
                while is_open()
                    && let Ok(hint) = hints.next::<()>(Some(LOOK_FOR_SERVICE_EVERY))
                {
                    if hint.is_some() {
                        self.is_attending.store(true, Ordering::SeqCst);
                        look();
                    }
                }
                self.is_attending.store(false, Ordering::SeqCst);
                // Only while a goal may be under way is a service that has gone worth starting again.
                if is_open() && self.takes_input.load(Ordering::SeqCst) {
                    look();
                }
            }
            thread::sleep(RETRY_EVERY);
        }
    }
}
