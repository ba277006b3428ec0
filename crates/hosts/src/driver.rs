//! What every daemon host shares: its thread, the handling of requests, and retries with backoff.

use std::{collections::HashSet, rc::Rc, time::Duration};

use lookout_check::Wrapper;
use lookout_core::{Delivery, Message, naming::Candidate};
use tokio::{sync::mpsc, task::spawn_local};

use crate::{Backoff, Cursors, Follow, HostHandle, Link, Permit, Report, announce::Shown, handle::Request, port::Port};

const QUEUED_REQUESTS: usize = 1024;
/// The longest pause is short, so that work goes on soon after a shortage has ended.
const RETRIES: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(15));

/// Why a message was not delivered.
#[derive(Debug)]
pub(crate) enum Undelivered {
    Later(String),
    Never(String),
}

/// One attempt at one message.
#[derive(Clone, Copy)]
pub(crate) struct Attempt<'a> {
    pub message: &'a Message,
    pub permit: &'a Permit,
    /// An earlier run of the service may have sent it.
    pub in_doubt: bool,
    pub is_retry: bool,
}

/// A running connection to one daemon. It lives on a thread of its own, where requests are served concurrently.
pub(crate) trait Host: 'static {
    fn port(&self) -> &Port;

    /// Reports events for as long as the host is attached.
    async fn run(self: Rc<Self>);

    /// Reports all that has been logged so far.
    async fn sync(self: &Rc<Self>);

    async fn send(self: &Rc<Self>, attempt: Attempt<'_>) -> Result<(), Undelivered>;

    async fn link(self: &Rc<Self>) -> Link;

    async fn follow(self: &Rc<Self>, _follow: Follow) {
        self.sync().await;
    }

    async fn keep(self: &Rc<Self>, _agents: HashSet<String>) {}

    async fn list(self: &Rc<Self>) -> Vec<Candidate> {
        Vec::new()
    }

    async fn show(self: &Rc<Self>, _agent: &str, _line: &str) -> Result<Shown, String> {
        Err("this host has no way to".into())
    }

    fn wrapper(&self, _sandbox: &str, _folder: &str) -> Result<Wrapper, String> {
        Err("this host has no sandbox".into())
    }

    /// Returns when a daemon that was away is back, to cut a backoff short.
    async fn reconnected(&self) {
        std::future::pending::<()>().await;
    }
}

/// Runs the host that `make` builds, on a new thread.
pub(crate) fn start<H: Host>(
    name: &str,
    cursors: Cursors,
    reports: mpsc::Sender<Report>,
    make: impl FnOnce(Port) -> H + Send + 'static,
) -> std::io::Result<HostHandle> {
    let port = Port::new(name, cursors, reports);
    let (requests, mut inbox) = mpsc::channel(QUEUED_REQUESTS);
    let runtime = lookout_check::start_runtime()?;
    std::thread::Builder::new().name("host".into()).spawn(move || {
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let host = Rc::new(make(port));
            spawn_local(host.clone().run());
            while let Some(request) = inbox.recv().await {
                spawn_local(serve(host.clone(), request));
            }
        });
    })?;
    Ok(HostHandle(requests))
}

async fn serve<H: Host>(host: Rc<H>, request: Request) {
    // A reply that nobody takes belongs to a caller whose deadline has passed.
    match request {
        Request::Sync(reply) => {
            host.sync().await;
            host.port().report(Report::Barrier(reply)).await;
        }
        Request::Follow(follow, reply) => {
            host.follow(follow).await;
            host.port().report(Report::Barrier(reply)).await;
        }
        Request::Keep(agents) => host.keep(agents).await,
        Request::List(reply) => {
            let _ = reply.send(host.list().await);
        }
        Request::Link(reply) => {
            let _ = reply.send(host.link().await);
        }
        Request::Wrapper { sandbox, folder, reply } => {
            let _ = reply.send(host.wrapper(&sandbox, &folder));
        }
        Request::Show { agent, line, reply } => {
            let _ = reply.send(host.show(&agent, &line).await);
        }
        Request::Send { message, permit, in_doubt } => {
            deliver(&host, Attempt { message: &message, permit: &permit, in_doubt, is_retry: false }).await;
        }
    }
}

async fn deliver<H: Host>(host: &Rc<H>, attempt: Attempt<'_>) {
    let report = |delivery| host.port().report(Report::Delivery { message: attempt.message.id.clone(), delivery });
    let subject = attempt.message.goal.map_or_else(|| "a message".into(), |goal| format!("{goal}: a message"));
    let mut backoff = RETRIES;
    let mut last_trouble = None;
    while !attempt.permit.is_revoked() {
        let trouble = match host.send(Attempt { is_retry: last_trouble.is_some(), ..attempt }).await {
            _ if attempt.permit.is_revoked() => return,
            Ok(()) => return report(Delivery::Taken).await,
            Err(Undelivered::Never(why)) => {
                tracing::warn!(agent = %attempt.message.agent, "{subject} cannot be delivered: {why:?}");
                return report(Delivery::Refused(why)).await;
            }
            Err(Undelivered::Later(why)) => why,
        };
        if last_trouble.as_ref() != Some(&trouble) {
            tracing::warn!(agent = %attempt.message.agent, "{subject} will be tried again: {trouble:?}");
            report(Delivery::Deferred(trouble.clone())).await;
            last_trouble = Some(trouble);
        }
        tokio::select! {
            () = tokio::time::sleep(backoff.next_pause()) => {}
            () = host.reconnected() => {}
            () = attempt.permit.revoked() => {}
        }
    }
}
