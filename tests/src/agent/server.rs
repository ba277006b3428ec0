//! The stand-in daemon's socket.

use std::{
    io::{BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
    thread::{JoinHandle, spawn},
};

use serde_json::{Value, json};

use super::store::Store;

const MAX_QUEUED_BYTES: usize = 2 * 1024 * 1024;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mood {
    #[default]
    Ready,
    /// It greets with `starting`, and holds back `ready`.
    Starting,
    /// It accepts connections, and says nothing.
    Hung,
}

#[derive(Default)]
pub(super) struct State {
    pub store: Store,
    pub mood: Mood,
    pub peers: Vec<Peer>,
    /// Each request, with its reply.
    pub exchanges: Vec<(Value, Value)>,
    /// The next submits are refused with these codes, last first.
    pub refusals: Vec<&'static str>,
    /// A submit is stored, and its connection is closed without a reply.
    pub hangs_up_on_submits: bool,
    pub connections: usize,
    pub hides_identity: bool,
}

#[derive(Default)]
pub(super) struct Shared {
    state: Mutex<State>,
    pub changed: Condvar,
}

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_after(&self, mood: Mood, peer: &Peer) -> MutexGuard<'_, State> {
        let lasts = |state: &mut State| state.mood == mood && peer.is_open();
        self.changed.wait_while(self.lock(), lasts).unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone)]
pub(super) struct Peer {
    stream: Arc<UnixStream>,
    lines: mpsc::Sender<String>,
    queued: Arc<AtomicUsize>,
    closed: Arc<AtomicBool>,
}

impl Peer {
    fn new(stream: UnixStream) -> Self {
        let (lines, unwritten) = mpsc::channel::<String>();
        let peer = Self { stream: stream.into(), lines, queued: Arc::default(), closed: Arc::default() };
        let (stream, queued) = (peer.stream.clone(), peer.queued.clone());
        spawn(move || {
            for line in unwritten.iter().take_while(|line| (&*stream).write_all(line.as_bytes()).is_ok()) {
                queued.fetch_sub(line.len(), SeqCst);
            }
        });
        peer
    }

    pub(super) fn send(&self, value: &Value) {
        let line = format!("{value}\n");
        self.queued.fetch_add(line.len(), SeqCst);
        // The client may have gone.
        let _ = self.lines.send(line);
    }

    /// A follower that lags is dropped without a word.
    pub(super) fn send_live(&self, event: &Value) {
        if self.queued.load(SeqCst) > MAX_QUEUED_BYTES { self.close() } else { self.send(event) }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.closed.load(SeqCst)
    }

    fn close(&self) {
        self.closed.store(true, SeqCst);
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

/// Dropping it is the daemon's exit, which leaves the socket's file behind.
pub(super) struct Server {
    socket: PathBuf,
    shared: Arc<Shared>,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    pub(super) fn start(socket: &Path, shared: &Arc<Shared>) -> Self {
        let _ = std::fs::remove_file(socket);
        let (listener, stopping) = (UnixListener::bind(socket).unwrap(), Arc::new(AtomicBool::new(false)));
        let (state, stop) = (shared.clone(), stopping.clone());
        let acceptor = spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stop.load(SeqCst)) {
                let (state, peer) = (state.clone(), Peer::new(stream));
                state.lock().connections += 1;
                state.lock().peers.retain(Peer::is_open);
                state.lock().peers.push(peer.clone());
                spawn(move || {
                    serve(&state, &peer);
                    peer.close();
                });
            }
        });
        Self { socket: socket.into(), shared: shared.clone(), stopping, acceptor: Some(acceptor) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        if UnixStream::connect(&self.socket).is_ok() {
            let _ = self.acceptor.take().unwrap().join();
        }
        self.shared.lock().peers.drain(..).for_each(|peer| peer.close());
        self.shared.changed.notify_all();
    }
}

fn serve(shared: &Shared, peer: &Peer) {
    if shared.lock_after(Mood::Hung, peer).mood == Mood::Starting {
        peer.send(&json!({"event": "starting", "protocol": 105, "pid": 1}));
    }
    let state = shared.lock_after(Mood::Starting, peer);
    let protocol = if state.store.earlier { 30 } else { 105 };
    let store = (!state.hides_identity).then(|| json!({"identity": format!("{:032x}", state.store.identity)}));
    peer.send(&json!({"event": "ready", "protocol": protocol, "pid": 1, "store": store}));
    peer.send(&json!({"event": "resumed", "durable": false}));
    drop(state);
    for line in BufReader::new(&*peer.stream).lines().map_while(Result::ok) {
        let mut state = shared.lock_after(Mood::Hung, peer);
        if !peer.is_open() {
            return;
        }
        let request: Value = serde_json::from_str(&line).unwrap_or_default();
        let is_submit = request["op"] == "submit";
        let mut reply = match state.refusals.pop_if(|_| is_submit) {
            Some(code) => json!({"error": code}),
            None => {
                state.store.answer(&request, peer).map_or_else(|refusal| refusal, |result| json!({"result": result}))
            }
        };
        reply["id"] = request["id"].clone();
        state.exchanges.push((request, reply.clone()));
        if is_submit && state.hangs_up_on_submits {
            return;
        }
        peer.send(&reply);
    }
}
