//! The connection for requests. It is apart from the log's, which the daemon closes when its reader lags.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};

use super::{
    connection::{Connection, Lost, Reply},
    wire::{self, Entry},
};
use crate::Permit;

const BOTS_PER_PAGE: usize = 256;
const MAX_PAGES: usize = 4096;
/// The later form of a handle, and the earlier.
const HANDLE_PREFIXES: [&str; 2] = ["", "turn:"];

pub(super) struct Calls {
    connection: Mutex<Connection>,
    handle_form: Cell<usize>,
    lost: RefCell<Option<Lost>>,
    on_loss: Notify,
}

impl Calls {
    pub(super) fn new(connection: Connection) -> Self {
        let (handle_form, lost, on_loss) = Default::default();
        Self { connection: Mutex::new(connection), handle_form, lost, on_loss }
    }

    /// Ends the session that this belongs to. No request is written afterwards.
    pub(super) fn lose(&self, why: Lost) {
        self.lost.borrow_mut().get_or_insert(why);
        self.on_loss.notify_one();
    }

    pub(super) async fn lost(&self) -> Lost {
        loop {
            if let Some(why) = self.lost.borrow().clone() {
                return why;
            }
            self.on_loss.notified().await;
        }
    }

    /// Returns once the requests that were made before have been answered.
    pub(super) async fn settle(&self) {
        drop(self.connection.lock().await);
    }

    pub(super) async fn call(&self, request: Value, permit: &Permit) -> Result<Reply, Lost> {
        let mut connection = self.connection.lock().await;
        if let Some(why) = self.lost.borrow().clone() {
            return Err(why);
        }
        connection.call(request, permit).await.inspect_err(|why| self.lose(why.clone()))
    }

    async fn read(&self, request: Value) -> Result<Reply, Lost> {
        self.call(request, &Permit::default()).await
    }

    /// Every bot, oldest first. Half a listing is an error, since a bot that it lacks would be taken for deleted.
    pub(super) async fn bots(&self) -> Result<Vec<Entry>, Lost> {
        let unusable = |why: &str| Lost::Broken(format!("cannot list the bots: {why}"));
        let (mut entries, mut request) = (Vec::new(), json!({"op": "bots", "limit": BOTS_PER_PAGE}));
        for _ in 0..MAX_PAGES {
            let page = self.read(request.clone()).await?.map_err(|refused| unusable(&refused.to_string()))?;
            let bots = page["bots"].as_array().filter(|bots| bots.len() <= BOTS_PER_PAGE);
            for bot in bots.ok_or_else(|| unusable("the answer is not a page of them"))? {
                entries.push(Entry::read(&bot["name"], bot).ok_or_else(|| unusable("one has no name or id"))?);
            }
            if page["next_after"].is_null() {
                entries.sort_unstable_by_key(|entry| entry.id);
                return Ok(entries);
            }
            if page["next_after"] == request["after"] {
                break;
            }
            request["after"] = page["next_after"].clone();
        }
        Err(unusable("the list does not end"))
    }

    /// What the daemon knows of a turn, or `None` while it runs.
    pub(super) async fn ending(&self, bot: &str, turn: u64) -> Result<Option<Value>, Lost> {
        for _ in HANDLE_PREFIXES {
            let handle = format!("{}{bot}/{turn}", HANDLE_PREFIXES[self.handle_form.get()]);
            let ending = match self.read(json!({"op": "wait", "handles": [handle], "timeout_ms": 0})).await? {
                Ok(polled) if polled["pending"].get(0).is_some() => return Ok(None),
                Ok(polled) => polled["results"][&handle].clone(),
                // Going on without the reply could lose a report in its last line.
                Err(refused) if matches!(&*refused.code, "storage_error" | "observation_failed") => {
                    return Err(Lost::Broken(format!("cannot read a turn's reply: {refused}")));
                }
                Err(refused) => json!({"error": refused.code}),
            };
            if ending["error"] != "invalid_handle" {
                return Ok(Some(ending));
            }
            self.handle_form.set((self.handle_form.get() + 1) % HANDLE_PREFIXES.len());
        }
        Ok(Some(Value::Null))
    }

    /// The reply in a turn's ending. A long one is fetched whole, because its last line may be a report.
    pub(super) async fn reply(&self, bot: &str, ending: &Value, checkpoint: &Value) -> Result<Option<String>, Lost> {
        let Some(start) = ending["text"].as_str() else { return Ok(None) };
        if ending["text_truncated"] != true {
            return Ok(Some(start.into()));
        }
        let mut whole = String::new();
        if let Ok(items) = self.read(json!({"op": "history_items", "bot": bot, "nodes": [checkpoint]})).await? {
            wire::reply_text(&items, &mut whole);
        }
        // The line that the cut happened to leave last must not pass for a report.
        Ok(Some(if whole.len() > start.len() { whole } else { format!("{start}\n[the rest is cut off]") }))
    }
}
