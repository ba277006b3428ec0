//! The service's end of a running host.

use std::{collections::HashSet, path::PathBuf};

use lookout_check::Wrapper;
use lookout_core::{Message, naming::Candidate};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::{Permit, announce::Shown};

/// Whether a host can be reached, in words for `lookout status`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub reachable: bool,
    pub detail: String,
}

/// Asks a host that keeps a log for each agent to read this agent's from now on.
#[derive(Clone, Debug, Default)]
pub struct Follow {
    pub agent: String,
    /// The agent's log, if a hook has said where it is.
    pub log: Option<PathBuf>,
    /// A hook of this agent is waiting for an answer.
    pub stopping: bool,
}

pub(crate) enum Request {
    Sync(oneshot::Sender<()>),
    Follow(Follow, oneshot::Sender<()>),
    Keep(HashSet<String>),
    List(oneshot::Sender<Vec<Candidate>>),
    Link(oneshot::Sender<Link>),
    Wrapper { sandbox: String, folder: String, reply: oneshot::Sender<Result<Wrapper, String>> },
    Show { agent: String, line: String, reply: oneshot::Sender<Result<Shown, String>> },
    Send { message: Box<Message>, permit: Permit, in_doubt: bool },
}

/// Every call waits for the host, and so needs a deadline around it. `None` means that the host has stopped.
#[derive(Clone)]
pub struct HostHandle(pub(crate) mpsc::Sender<Request>);

impl HostHandle {
    async fn ask<T>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(request(reply)).await.ok()?;
        answer.await.ok()
    }

    /// Returns once the service has applied all that the host had logged when this was called.
    pub async fn sync(&self) -> Option<()> {
        self.ask(Request::Sync).await
    }

    /// Like [`HostHandle::sync`], with this agent's log included.
    pub async fn follow(&self, follow: Follow) -> Option<()> {
        self.ask(|reply| Request::Follow(follow, reply)).await
    }

    /// Lets the host stop reading the logs of all but these agents and their tasks.
    pub fn keep(&self, agents: HashSet<String>) {
        // A host too busy to hear this hears it the next time.
        let _ = self.0.try_send(Request::Keep(agents));
    }

    /// Agents that the host knows of, and has not necessarily reported in events.
    pub async fn list(&self) -> Option<Vec<Candidate>> {
        self.ask(Request::List).await
    }

    pub async fn link(&self) -> Option<Link> {
        self.ask(Request::Link).await
    }

    /// The command that runs a check inside an agent's own sandbox.
    pub async fn wrapper(&self, sandbox: String, folder: String) -> Option<Result<Wrapper, String>> {
        self.ask(|reply| Request::Wrapper { sandbox, folder, reply }).await
    }

    /// Puts a line before the person in this agent's session, without a model call.
    pub async fn show(&self, agent: String, line: String) -> Option<Result<Shown, String>> {
        self.ask(|reply| Request::Show { agent, line, reply }).await
    }

    /// Has the host try until it succeeds or the permit is revoked. `in_doubt`: it may have been sent before a restart.
    pub async fn send(&self, message: Message, permit: Permit, in_doubt: bool) {
        let _ = self.0.send(Request::Send { message: Box::new(message), permit, in_doubt }).await;
    }
}
