//! Plays the host for one command-line agent: takes its messages from the service, and reports its turns.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, SyncSender},
    },
    thread::{self, JoinHandle},
};

use lookout_check::{Cancel, Kept};
use lookout_core::{AgentId, Event, Failure, Outcome, Profile};
use lookout_protocol::{Error, Home, Result, request::ClientEvent};

use super::{
    Kind,
    turn::{self, Ended, Replies},
};
use crate::{
    Offline,
    kind::{HostKind, ThinKind},
    thin::{
        self,
        link::{ServiceLink, Update},
    },
};

const QUEUED_INPUTS: usize = 256;

/// The command of `--exec`, and what a run has learnt of it.
#[derive(Clone)]
pub struct Exec(Arc<Shared>);

struct Shared {
    command: String,
    has_worked: AtomicBool,
    is_unusable: AtomicBool,
    last_line: Mutex<Option<String>>,
}

/// One agent. Dropping it stops its turn, and waits until the service has heard of that.
pub struct Agent {
    pub id: AgentId,
    inputs: SyncSender<Input>,
    thread: Option<JoinHandle<()>>,
}

enum Input {
    Update(Box<Update>),
    TurnEnded(Ended),
    Close,
}

impl Exec {
    pub fn new(command: &str, folder: &std::path::Path) -> Result<Self> {
        if command.trim().is_empty() {
            return Err(Error::Usage("--exec is blank; give a command such as `claude -p`".into()));
        }
        if let Some(program) = Kept::missing_program(command, folder) {
            return Err(Error::Failed(format!("`{program}` is not on the PATH; install it, or correct --exec")));
        }
        let (has_worked, is_unusable) = (false.into(), false.into());
        Ok(Self(Arc::new(Shared { command: command.into(), has_worked, is_unusable, last_line: Mutex::default() })))
    }

    /// The name of this host in its agents' ids.
    pub fn host(&self) -> &'static str {
        Kind.name()
    }

    /// The command cannot be run, or has failed at its very first try, so no other agent would do better.
    pub fn is_unusable(&self) -> bool {
        self.0.is_unusable.load(Ordering::SeqCst)
    }

    /// The latest line that the running turn has printed.
    pub fn last_line(&self) -> Option<String> {
        self.0.last_line.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set_last_line(&self, line: Option<String>) {
        *self.0.last_line.lock().unwrap_or_else(PoisonError::into_inner) = line;
    }

    /// Returns once the service knows the agent. `session` is a new id, or that of an agent to carry on as.
    pub fn start(&self, home: Home, offline: Offline, session: &str, name: &str, folder: PathBuf) -> Result<Agent> {
        let (id, (inputs, inbox)) = (Kind.agent(session), mpsc::sync_channel(QUEUED_INPUTS));
        let updates = inputs.clone();
        let mut link = ServiceLink::open(home, offline, id.clone(), None, move |update| {
            // Once the agent is closed, nobody needs its updates.
            let _ = updates.send(Input::Update(Box::new(update)));
        });
        link.set_takes_input(true);
        let named = Event::Seen(Box::new(Profile { name: Some(name.into()), ..Profile::default() }));
        // A turn that an earlier run left behind is over.
        let more = vec![named.into(), Event::Idle.into()];
        link.report([thin::introduce(&Kind, Some(folder.to_string_lossy().into())), more].concat());
        while !link.is_settled()
            && let Ok(Input::Update(update)) = inbox.recv()
        {
            link.apply(&update);
            update.status?;
        }
        let player = Player {
            exec: self.clone(),
            id: id.clone(),
            folder,
            link,
            inputs: inputs.clone(),
            replies: Replies::default(),
            running: None,
            last_message: None,
        };
        let thread = thread::Builder::new().spawn(move || player.play(&inbox));
        Ok(Agent { id, inputs, thread: Some(thread.map_err(Error::cannot("start the agent"))?) })
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // A thread that has lost the service has ended already.
        if self.inputs.send(Input::Close).is_ok()
            && let Some(thread) = self.thread.take()
        {
            let _ = thread.join();
        }
    }
}

struct Player {
    exec: Exec,
    id: AgentId,
    folder: PathBuf,
    link: ServiceLink,
    inputs: SyncSender<Input>,
    replies: Replies,
    running: Option<Cancel>,
    last_message: Option<String>,
}

impl Player {
    fn play(mut self, inbox: &Receiver<Input>) {
        let mut is_closing = false;
        while let Ok(input) = inbox.recv() {
            match input {
                Input::Update(update) => {
                    self.link.apply(&update);
                    // A report may be lost. Leaving shows the service that no turn runs any more.
                    is_closing |= update.status.is_err();
                }
                Input::TurnEnded(ended) => self.report_end(ended),
                Input::Close => is_closing = true,
            }
            if is_closing {
                self.link.set_takes_input(false);
            }
            let must_stop = self.link.take_interrupt() || is_closing;
            match (&self.running, self.link.continuation()) {
                (Some(turn), _) if must_stop => turn.cancel(),
                (None, _) if is_closing && self.link.is_settled() => return,
                (None, Some((message, text))) if !is_closing && self.last_message.as_ref() != Some(&message) => {
                    self.last_message = Some(message.clone());
                    self.link.report(vec![ClientEvent::TurnStarted { message: Some(message) }]);
                    if let Err(error) = self.start_turn(&text) {
                        self.report_end(Ended::Failed(format!("the agent's command could not start: {error}")));
                    }
                }
                _ => {}
            }
        }
    }

    fn start_turn(&mut self, continuation: &str) -> std::io::Result<()> {
        let (cancel, prompt) = (Cancel::new()?, self.replies.prompt(continuation));
        let (exec, id, folder) = (self.exec.clone(), self.id.clone(), self.folder.clone());
        let (inputs, cancelled) = (self.inputs.clone(), cancel.clone());
        thread::Builder::new().spawn(move || {
            let ended = turn::run(&exec.0.command, &folder, &id, prompt, &cancelled, |bytes| {
                if let Some(line) = turn::plain_text(bytes).lines().last() {
                    exec.set_last_line(Some(line.into()));
                }
            });
            exec.set_last_line(None);
            // The player waits for every turn that it has started.
            let _ = inputs.send(Input::TurnEnded(ended));
        })?;
        self.running = Some(cancel);
        Ok(())
    }

    fn report_end(&mut self, ended: Ended) {
        self.running = None;
        let shared = &self.exec.0;
        let event = match ended {
            Ended::Replied(reply) => {
                shared.has_worked.store(true, Ordering::SeqCst);
                self.replies.add(&reply);
                thin::turn_ended(Outcome::Completed, Some(reply))
            }
            Ended::Interrupted => thin::turn_ended(Outcome::Interrupted, None),
            Ended::Failed(message) if shared.has_worked.load(Ordering::SeqCst) => {
                thin::turn_ended(Outcome::Failed { failure: Failure::FailedWork, message }, None)
            }
            Ended::Failed(message) | Ended::CannotRun(message) => {
                shared.is_unusable.store(true, Ordering::SeqCst);
                thin::turn_ended(Outcome::Failed { failure: Failure::Permanent, message }, None)
            }
        };
        self.link.report(vec![event]);
    }
}
