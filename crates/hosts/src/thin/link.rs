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

use lookout_core::{AgentId, Body, Spend, Status};
use lookout_protocol::{
    Client, Error, Home, Result, client,
    request::{AgentStatus, Claim, ClientEvent, ClientUpdate, Command},
    view::GoalView,
};
use lookout_ui::slash::Slash;
use serde::de::DeserializeOwned;

use crate::Offline;

const QUEUED_JOBS: usize = 1024;
const RETRY_EVERY: Duration = Duration::from_millis(100);
/// A service that a supervisor is restarting gets this long before a client starts one of its own.
const START_SERVICE_AFTER: Duration = Duration::from_secs(3);
const SERVICE_STARTS_WITHIN: Duration = Duration::from_secs(15);
const LOOK_FOR_SERVICE_EVERY: Duration = Duration::from_millis(500);

enum Job {
    Tell(ClientUpdate),
    Slash(Slash),
    Look,
}

/// What came of a job.
pub(super) struct Update {
    is_look: bool,
    /// An error means that the service cannot be reached or started.
    pub standing: Result<AgentStatus>,
    /// The answer to a `/goal` command.
    pub answer: Option<Result<String>>,
}

pub(super) struct Link {
    jobs: SyncSender<Job>,
    shared: Arc<Shared>,
    unanswered: usize,
    standing: AgentStatus,
    /// The last message that was acted on, which stays in the standing until the service has heard of that.
    taken: Option<String>,
}

struct Shared {
    agent: AgentId,
    client: Client,
    offline: Offline,
    takes_input: AtomicBool,
    look_queued: AtomicBool,
    has_met_service: AtomicBool,
    closed: AtomicBool,
}

impl Link {
    /// Each update must be given to [`Link::absorb`].
    pub(super) fn open(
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
            closed: false.into(),
        });
        let (worker, listener, hints) = (shared.clone(), shared.clone(), jobs.clone());
        thread::spawn(move || queue.into_iter().for_each(|job| updated(worker.run(job))));
        thread::spawn(move || listener.attend(alias.as_ref(), &hints));
        Self { jobs, shared, unanswered: 0, standing: AgentStatus::default(), taken: None }
    }

    /// False if the job is lost, because the service has been away for very long.
    fn queue(&mut self, job: Job) -> bool {
        let queued = self.jobs.try_send(job).is_ok();
        self.unanswered += usize::from(queued);
        queued
    }

    pub(super) fn tell(&mut self, events: Vec<ClientEvent>, totals: Option<Spend>) {
        self.queue(Job::Tell(ClientUpdate { id: client::unique_id(), totals, events, takes_input: None }));
    }

    pub(super) fn set_takes_input(&mut self, takes_input: bool) {
        if self.shared.takes_input.swap(takes_input, Ordering::SeqCst) != takes_input {
            self.tell(Vec::new(), None);
        }
    }

    /// Answers come in the order of the commands.
    pub(super) fn slash(&mut self, slash: Slash) -> Result<()> {
        self.queue(Job::Slash(slash))
            .then_some(())
            .ok_or_else(|| Error::Unavailable("the service does not answer".into()))
    }

    pub(super) fn absorb(&mut self, update: &Update) {
        self.unanswered -= usize::from(!update.is_look);
        if let Ok(standing) = &update.standing {
            self.standing = standing.clone();
        }
    }

    /// The service has heard all that there is to tell, and the goal is as it then was.
    pub(super) fn is_settled(&self) -> bool {
        self.unanswered == 0
    }

    pub(super) fn goal(&self) -> Option<&GoalView> {
        self.standing.goal.as_ref()
    }

    pub(super) fn goal_is_running(&self) -> bool {
        self.goal().is_some_and(|goal| matches!(goal.status, Status::Active | Status::Waiting))
    }

    /// The id and the text of a continuation that has not been started yet.
    pub(super) fn continuation(&self) -> Option<(String, String)> {
        self.standing.messages.iter().filter(|_| self.is_settled()).find_map(|message| match &message.body {
            Body::Continue { text } => Some((message.id.clone(), text.clone())),
            _ => None,
        })
    }

    /// True once for each request to interrupt.
    pub(super) fn take_interrupt(&mut self) -> bool {
        let wanted = self.standing.messages.iter().find(|message| matches!(message.body, Body::Interrupt { .. }));
        wanted.is_some_and(|message| self.taken.replace(message.id.clone()).as_ref() != Some(&message.id))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
    }
}

impl Shared {
    fn run(&self, job: Job) -> Update {
        let is_look = matches!(job, Job::Look);
        let (update, slash) = match job {
            Job::Tell(update) => (update, None),
            Job::Slash(slash) => (ClientUpdate::default(), Some(slash)),
            Job::Look => (ClientUpdate::default(), None),
        };
        if is_look {
            self.look_queued.store(false, Ordering::SeqCst);
        }
        // A person typed the command.
        let person = Client::new(self.client.home.clone(), None);
        let answer = slash.as_ref().map(|slash| Ok(slash.answer(&self.ask(&person, &slash.command(&self.agent)?)?)));
        let takes_input = Some(self.takes_input.load(Ordering::SeqCst));
        let standing: Result<AgentStatus> =
            self.ask(&self.client, &Command::Tell(ClientUpdate { takes_input, ..update }));
        let has_no_goal = standing.as_ref().is_ok_and(|standing| standing.goal.is_none());
        let answer = match slash {
            Some(Slash::Set(_)) | None => answer,
            Some(_) if has_no_goal => {
                Some(Ok("There is no goal here. Set one with /goal TEXT --check \"CMD\".".into()))
            }
            Some(_) => answer,
        };
        Update { is_look, standing, answer }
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

    fn attend(&self, alias: Option<&String>, jobs: &SyncSender<Job>) {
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
                while let (true, Ok(hint)) = (is_open(), hints.next::<()>(Some(LOOK_FOR_SERVICE_EVERY))) {
                    hint.inspect(|()| look());
                }
                // Only while a goal may be under way is a service that has gone worth starting again.
                if is_open() && self.takes_input.load(Ordering::SeqCst) {
                    look();
                }
            }
            thread::sleep(RETRY_EVERY);
        }
    }
}
