//! The control socket: who may connect, and how each request is answered.

use std::{path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use lookout_core::{AgentId, Caller, GoalId, Refusal, Stop};
use lookout_hosts::Follow;
use lookout_protocol::{
    Error, Result,
    request::{Claim, Command, Identity, Request},
    run::RunCommand,
    view::AgentView,
};
use serde::Serialize;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::{Semaphore, oneshot},
    time::timeout,
};

use crate::{
    commands::require_readable,
    state::{Service, check_tag},
    thin_clients::current_turn,
};

const MAX_CONNECTIONS: usize = 4096;
const MAX_REQUEST_BYTES: u64 = 4 * 1024 * 1024;
/// A client that neither writes its request nor reads its answer is dropped after this long.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// `pause` and `clear` wait no longer than this for hosts' logs.
const URGENT_CATCH_UP: Duration = Duration::from_millis(100);
/// After a failure to accept, as when the service is out of file descriptors.
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(100);

pub(crate) async fn accept(service: Rc<Service>, listener: UnixListener) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let slot = slots.clone().acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
            continue;
        };
        let Some(peer) = stream.peer_cred().ok().filter(|peer| peer.uid() == nix::unistd::geteuid().as_raw()) else {
            continue;
        };
        let mut connection = Connection { service: service.clone(), stream, pid: peer.pid() };
        tokio::task::spawn_local(async move {
            let _open = (slot, connection.service.connections.clone());
            if let Err(error) = connection.serve().await {
                // The client may be gone, which may be the error.
                let _ = connection.write(&Err::<(), _>(error)).await;
            }
        });
    }
}

pub(crate) struct Connection {
    pub service: Rc<Service>,
    stream: UnixStream,
    pid: Option<i32>,
}

impl Connection {
    async fn read(&mut self) -> Result<Request> {
        let mut line = Vec::new();
        let mut reader = BufReader::new((&mut self.stream).take(MAX_REQUEST_BYTES));
        timeout(CLIENT_TIMEOUT, reader.read_until(b'\n', &mut line))
            .await
            .map_err(Error::cannot("read the request"))?
            .ok();
        Request::decode(&line)
    }

    async fn write(&mut self, answer: &Result<impl Serialize>) -> Result<()> {
        let mut line = serde_json::to_vec(answer).map_err(Error::cannot("answer"))?;
        line.push(b'\n');
        timeout(CLIENT_TIMEOUT, self.stream.write_all(&line))
            .await
            .map_err(Error::cannot("answer"))?
            .map_err(Error::cannot("answer"))
    }

    pub(crate) async fn answer(&mut self, answer: impl Serialize) -> Result<()> {
        self.write(&Ok(answer)).await
    }

    pub(crate) async fn hung_up(&mut self) {
        while self.stream.read(&mut [0]).await.is_ok_and(|read| read > 0) {}
    }

    fn is_from_check(&self) -> bool {
        self.pid.is_none_or(|pid| lookout_check::descends_from_check(pid, &check_tag(&self.service.home)))
    }

    async fn serve(&mut self) -> Result<()> {
        let Request { mut identity, command } = self.read().await?;
        let service = self.service.clone();
        let reads_only = matches!(
            command,
            Command::Status
                | Command::Stay
                | Command::Agents
                | Command::IdleAgents { .. }
                | Command::AgentHere
                | Command::Diagnose
                | Command::List { .. }
                | Command::Page { .. }
                | Command::OwnGoals { .. }
                | Command::Failed
                | Command::Overview(_)
                | Command::Show { .. }
                | Command::Watch { .. }
                | Command::Board
                | Command::Recent { .. }
                | Command::Diff { .. }
                | Command::Events { .. }
        );
        if !reads_only {
            service.recover();
        }
        match command {
            Command::Tell(_) | Command::Attend { .. } if self.is_from_check() => return Err(Refusal::FromCheck.into()),
            Command::Tell(update) => return self.answer(service.tell(&identity, update)?).await,
            Command::Attend { alias } => return self.attend(&identity, alias).await,
            Command::Stop { stop, log } => return self.hold(&identity, stop, log).await,
            Command::Stay => {
                self.answer(()).await?;
                self.hung_up().await;
                return Ok(());
            }
            Command::Pause { .. } | Command::Clear { .. } | Command::Run(RunCommand::Stop { .. }) => {
                drop(timeout(URGENT_CATCH_UP, service.catch_up(&command, &identity)).await)
            }
            _ => service.catch_up(&command, &identity).await,
        }
        if let Some(agent) = self.pid.and_then(|pid| service.clients.agent_that_started(pid)) {
            identity.claim = Some(Claim::Id(agent.to_string()));
        }
        let caller = if self.is_from_check() { Caller::Check } else { service.caller(&identity).await? };
        let find = async |goal: &str| service.find_goal(goal, &caller, &identity).await;
        let goal = match command {
            Command::Status => return self.answer(service.status().await?).await,
            Command::Agents => {
                return self.answer(service.agents().await.into_iter().map(AgentView::from).collect::<Vec<_>>()).await;
            }
            Command::IdleAgents { before } => return self.answer(service.idle_page(before)?).await,
            Command::List { all } => return self.answer(service.list(&caller, all)?).await,
            Command::Page { statuses, after } => return self.answer(service.page(&caller, &statuses, after)?).await,
            Command::OwnGoals { most } => return self.answer(service.own_goals(&caller, most)?).await,
            Command::Failed => return self.answer(service.failed(&caller)?).await,
            Command::Overview(window) => return self.answer(service.overview(&caller, &window)?).await,
            Command::AgentHere => return self.answer(service.agent_here(&caller, &identity).await?).await,
            Command::Diagnose => return self.answer(service.diagnose(&caller).await?).await,
            Command::Board => return self.answer(service.board(&caller)?).await,
            Command::Recent { since } => return self.answer(service.recent(&caller, since)?).await,
            Command::Diff { goal, span } => {
                return self.answer(service.snapshots_of(&require_readable(&caller, find(&goal).await?)?, span)?).await;
            }
            Command::Restore { goal, to, dry_run } => {
                return self.answer(service.restore(&caller, find(&goal).await?, to, dry_run).await?).await;
            }
            Command::Events { after, wait } => return self.answer(service.events(&caller, after, wait).await?).await,
            Command::Watch { goal, only_new_turns } => {
                return self.watch(&caller, find(&goal).await?.id, only_new_turns).await;
            }
            Command::Stop { .. } | Command::Tell(_) | Command::Attend { .. } | Command::Stay => return Ok(()),
            Command::Run(command) => return self.serve_run(&caller, &identity, command).await,
            Command::Show { goal } => service.show(&caller, find(&goal).await?.id)?,
            Command::Set { whom, options, environment } => {
                service.set(&caller, &identity, whom, *options, environment).await?
            }
            Command::Edit { goal, options, environment } => {
                service.edit(&caller, find(&goal).await?, *options, environment).await?
            }
            Command::Resume { goal, reset_budget, environment, refresh_env } => {
                service.resume(&caller, &find(&goal).await?, reset_budget, environment, refresh_env).await?
            }
            Command::Pause { goal } => {
                let id = find(&goal).await?.id;
                service.control(&caller, id, |engine, _| engine.pause(&caller, id))?
            }
            Command::Clear { goal } => {
                let id = find(&goal).await?.id;
                service.control(&caller, id, |engine, _| engine.clear(&caller, id))?
            }
            Command::Accept { goal } => {
                let id = find(&goal).await?.id;
                service.control(&caller, id, |engine, _| engine.accept(&caller, id))?
            }
            Command::Report { kind, note } => {
                service.show(&caller, service.step(|engine, _| engine.report(&caller, kind, &note))??)?
            }
        };
        self.answer(goal).await
    }

    async fn watch(&mut self, caller: &Caller, id: GoalId, only_new_turns: bool) -> Result<()> {
        let mut changes = self.service.changes.subscribe();
        let mut first_turn = 0;
        loop {
            let goal = self.service.show_from_turn(caller, id, first_turn)?;
            if only_new_turns {
                first_turn = goal.first_turn_that_may_change();
            }
            let ended = !goal.status.is_open();
            self.answer(goal).await?;
            if ended {
                return Ok(());
            }
            tokio::select! {
                () = async { while changes.recv().await.is_ok_and(|changed| changed != id) {} } => {}
                () = self.hung_up() => return Ok(()),
            }
        }
    }

    async fn attend(&mut self, identity: &Identity, alias: Option<String>) -> Result<()> {
        let service = self.service.clone();
        let agent = service.attached_agent(identity)?;
        let mut changes = service.changes.subscribe();
        service.recall(&agent)?;
        let _present = service.arrive(&agent, alias);
        let concerns_it = |id| match service.engine(|engine| engine.open_goal(id).map(|goal| goal.agent.clone())) {
            Some(owner) => owner.as_ref() == Some(&agent),
            None => {
                service.store.goal(id).is_ok_and(|goal| goal.is_some_and(|goal| goal.agent.as_ref() == Some(&agent)))
            }
        };
        loop {
            self.answer(()).await?;
            tokio::select! {
                () = async { while changes.recv().await.is_ok_and(|changed| !concerns_it(changed)) {} } => {}
                () = self.hung_up() => return Ok(()),
            }
        }
    }

    /// The agent whose stop this is, with its log read, if the stop can matter.
    async fn stopping_agent(&self, identity: &Identity, stop: &Stop, log: Option<PathBuf>) -> Result<Option<AgentId>> {
        let service = &self.service;
        for agent in identity.claim.as_ref().map(|claim| service.claimants(claim)).transpose()?.unwrap_or_default() {
            let how = Follow { log: log.clone(), stopping: true, ..Follow::default() };
            if service.engine(|engine| engine.stop_matters(&agent, &stop.id, |_| true))
                && !self.is_from_check()
                && service.follow(&agent, how).await?
            {
                return Ok(Some(agent));
            }
        }
        Ok(None)
    }

    async fn hold(&mut self, identity: &Identity, mut stop: Stop, log: Option<PathBuf>) -> Result<()> {
        let Some(agent) = self.stopping_agent(identity, &stop, log).await? else {
            return self.answer(None::<String>).await;
        };
        let (service, id) = (self.service.clone(), stop.id.clone());
        if stop.turn.is_none() && service.is_attached(agent.host()) {
            stop.turn = Some(service.engine(|engine| current_turn(engine, &agent)));
        }
        let (answer, answered) = oneshot::channel();
        service.work.borrow_mut().holds.insert(id.clone(), answer);
        service
            .step(|engine, _| engine.stop(&agent, stop))
            .inspect_err(|_| drop(service.work.borrow_mut().holds.remove(&id)))?;
        tokio::select! {
            text = answered => self.answer(text.map_err(|_| Error::Unavailable("the service is starting again".into()))?).await,
            () = self.hung_up() => {
                service.work.borrow_mut().holds.remove(&id);
                service.step(|engine, _| engine.stop_abandoned(&agent, &id))
            }
        }
    }
}
