//! A stand-in for the `agent` daemon, written from a description of its protocol, and the driver that plays its bots.

mod driver;
mod ops;
mod server;
mod store;

use std::{
    cell::RefCell,
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};

pub use self::server::Mood;
use self::{
    server::{Server, Shared},
    store::Store,
};
use crate::{Agent, Host, Scratch, eventually, write};

/// Takes only the arguments of the real `agent sandbox`, and confines nothing. It leaves its mark for the command.
const PROGRAM: &str = r#"#!/bin/sh
[ "$1 $2 $4 $6" = "sandbox --bot --bot-id --" ] && [ -S "$AGENT_SOCKET" ] || { echo "no sandbox today" >&2; exit 125; }
export CONFINED_AS="$3/$5"
shift 6
exec "$@"
"#;

/// With `EARLIER` it speaks the protocol's earlier shapes.
pub struct Daemon<const EARLIER: bool = false> {
    pub socket: PathBuf,
    pub program: PathBuf,
    shared: Arc<Shared>,
    server: RefCell<Option<Server>>,
    scratch: Scratch,
}

impl<const EARLIER: bool> Daemon<EARLIER> {
    /// A daemon that does not listen yet.
    pub fn at(scratch: &Scratch, socket: &Path) -> Self {
        let program = scratch.path("bin/agent");
        write(&program, PROGRAM);
        std::fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
        std::fs::create_dir_all(socket.parent().unwrap()).unwrap();
        let shared = Arc::<Shared>::default();
        shared.lock().store.earlier = EARLIER;
        Self { socket: socket.into(), program, shared, server: None.into(), scratch: scratch.clone() }
    }

    pub fn config_without_program(&self, name: &str) -> String {
        format!("[hosts.{name}]\nkind = \"agent\"\nsocket = {:?}\n", self.socket)
    }

    pub fn listen(&self) {
        self.stop();
        self.server.replace(Some(Server::start(&self.socket, &self.shared)));
    }

    /// Closes the socket. The test can still play bots, as if only lookout were cut off.
    pub fn stop(&self) {
        self.server.take();
    }

    pub fn set_mood(&self, mood: Mood) {
        self.shared.lock().mood = mood;
        self.shared.changed.notify_all();
    }

    /// Stops, and throws the store away for an empty one, whose ids and cursors start again.
    pub fn replace_store(&self) {
        self.stop();
        self.shared.lock().refusals.clear();
        self.store(|store| *store = Store { earlier: EARLIER, identity: store.identity + 1, ..Store::default() });
    }

    pub fn create(&self, name: &str, lead: Option<&Agent>, folder: PathBuf) -> Agent {
        let creator = lead.map(|lead| (self.name(lead), lead.local().parse::<u64>().unwrap())).unzip();
        let fields = json!({"workspace": folder, "created_by": creator.0, "created_by_id": creator.1});
        Agent { id: format!("agent:{}", self.store(|store| store.create(name, fields))), folder }
    }

    pub fn create_task(&self, lead: &Agent, name: &str) -> Agent {
        self.create(name, Some(lead), self.scratch.folder(name))
    }

    /// Removes all that the log has of the bot so far.
    pub fn prune(&self, agent: &Agent) {
        self.with(agent, |store, name| store.erase(name, u64::MAX));
    }

    /// From now on a live event reaches its followers only when another follow begins.
    pub fn delay_live_events(&self) {
        self.store(|store| store.slow_fan_out = true);
    }

    /// While it is paused, submissions are stored and wait.
    pub fn set_paused(&self, paused: bool) {
        self.store(|store| {
            store.paused = paused;
            store.bots.keys().cloned().collect::<Vec<_>>().iter().for_each(|name| store.start_next(name));
        });
    }

    /// What waits starts just as the request to withdraw it arrives.
    pub fn resume_before_interrupt(&self) {
        self.store(|store| store.resumes_before_interrupt = true);
    }

    pub fn greet_without_identity(&self) {
        self.shared.lock().hides_identity = true;
    }

    pub fn refuse_next_submit(&self, code: &'static str) {
        self.shared.lock().refusals.push(code);
    }

    pub fn hang_up_on_submits(&self, hangs_up: bool) {
        self.shared.lock().hangs_up_on_submits = hangs_up;
    }

    /// How many it has accepted so far.
    pub fn connections(&self) -> usize {
        self.shared.lock().connections
    }

    pub fn has_followers(&self) -> bool {
        self.store(|store| store.followers.iter().any(|follower| follower.peer.is_open()))
    }

    /// Changes the stored prompts of the bot, so that a resend conflicts with them.
    pub fn reword_prompts(&self, agent: &Agent) {
        self.with(agent, |store, name| {
            store.bot(name).submissions.values_mut().for_each(|sent| sent.request["prompt"] = "other words".into());
        });
    }

    /// Logs an event of the bot's running turn.
    #[track_caller]
    pub fn log_in_turn(&self, agent: &Agent, kind: &str, data: Value) {
        self.turn(agent);
        self.with(agent, |store, name| store.log(kind, name, store.bots[name].running, data));
    }

    /// Ends the running turn without a reply.
    #[track_caller]
    pub fn end(&self, agent: &Agent, status: &'static str, error: &str) {
        self.turn(agent);
        self.with(agent, |store, name| store.finish(name, status, Some(error), ""));
    }

    /// A person queues a prompt behind the running turn, and takes it back.
    pub fn queue_and_withdraw(&self, agent: &Agent) {
        self.with(agent, |store, name| {
            let number = store.submit(name, json!({"request_id": "mine", "prompt": "later", "delivery": "queue"}));
            store.interrupt(name, number);
        });
    }

    /// The submits that came over the socket for the bot, each with its `reply` and the `status` it has now.
    pub fn submits(&self, agent: &Agent) -> Vec<Value> {
        let (name, state) = (self.name(agent), self.shared.lock());
        let sent = state.exchanges.iter().filter(|(request, _)| request["op"] == "submit" && request["bot"] == name);
        let describe = |(request, reply): &(Value, Value)| {
            let mut stored = state.store.bots[&name].submissions.values();
            let stored = stored.find(|stored| stored.request["request_id"] == request["request_id"]);
            let mut submit = request.clone();
            (submit["reply"], submit["status"]) = (reply.clone(), json!(stored.map(|stored| stored.status)));
            submit
        };
        sent.map(describe).collect()
    }

    /// Waits for the bot's submit of this number, from 1.
    #[track_caller]
    pub fn submit(&self, agent: &Agent, number: usize) -> Value {
        eventually(&format!("submit {number} to {}", agent.id), || self.submits(agent).into_iter().nth(number - 1))
    }

    fn name(&self, agent: &Agent) -> String {
        let is_it = |(_, bot): &(&String, &store::Bot)| bot.id.to_string() == agent.local();
        self.store(|store| store.bots.iter().find(is_it).map(|(name, _)| name.clone())).expect("a bot that exists")
    }

    fn store<T>(&self, act: impl FnOnce(&mut Store) -> T) -> T {
        act(&mut self.shared.lock().store)
    }

    fn with<T>(&self, agent: &Agent, act: impl FnOnce(&mut Store, &str) -> T) -> T {
        let name = self.name(agent);
        self.store(|store| act(store, &name))
    }
}

/// A malformed request fails its test even if lookout got over the refusal.
impl<const EARLIER: bool> Drop for Daemon<EARLIER> {
    fn drop(&mut self) {
        self.stop();
        for (request, reply) in self.shared.lock().exchanges.iter().filter(|_| !std::thread::panicking()) {
            let is_malformed = reply["error"].as_str().is_some_and(|code| code.starts_with("invalid_"));
            // Trying is the only way to learn whether a daemon filters a follow.
            let tried_a_filter = EARLIER && request["kinds"].is_array();
            assert!(!is_malformed || tried_a_filter, "{request} was answered {reply}");
        }
    }
}
