//! The connection for requests. It is apart from the log's, which the daemon closes when its reader lags.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};

use super::{
    connection::{Connection, Lost},
    wire::{BotFields, Ending, Entry, Reply},
};
use crate::Permit;

const BOTS_PER_PAGE: usize = 256;
const MAX_PAGES: usize = 4096;
/// The later form of a handle, and the earlier.
const HANDLE_PREFIXES: [&str; 2] = ["", "turn:"];

/// The result of `bots`.
#[derive(Deserialize)]
struct BotsPage {
    bots: Vec<BotFields>,
    next_after: Option<String>,
}

/// The result of `wait`, by handle.
#[derive(Deserialize)]
struct Polled {
    #[serde(default)]
    results: HashMap<String, Ending>,
    #[serde(default)]
    pending: Vec<IgnoredAny>,
}

/// Makes requests, one at a time, until the connection is lost.
pub(super) struct Calls {
    connection: Mutex<Connection>,
    handle_form: Cell<usize>,
    lost: RefCell<Option<Lost>>,
    on_loss: Notify,
}

impl Calls {
    pub(super) fn new(connection: Connection) -> Self {
        Self {
            connection: Mutex::new(connection),
            handle_form: Cell::new(0),
            lost: RefCell::default(),
            on_loss: Notify::new(),
        }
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
        let _our_turn = self.connection.lock().await;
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
        let mut entries = Vec::new();
        let mut after = None;
        for _ in 0..MAX_PAGES {
            let mut request = json!({"op": "bots", "limit": BOTS_PER_PAGE});
            if let Some(after) = &after {
                request["after"] = json!(after);
            }
            let page = self.read(request).await?.map_err(|refused| unusable(&refused.to_string()))?;
            let page = BotsPage::deserialize(page).ok().filter(|page| page.bots.len() <= BOTS_PER_PAGE);
            let page = page.ok_or_else(|| unusable("the answer is not a page of them"))?;
            for mut bot in page.bots {
                let entry = bot.name.take().and_then(|name| bot.into_entry(name));
                entries.push(entry.ok_or_else(|| unusable("one has no name or id"))?);
            }
            if page.next_after.is_none() {
                entries.sort_unstable_by_key(|entry| entry.id);
                return Ok(entries);
            }
            if page.next_after == after {
                break;
            }
            after = page.next_after;
        }
        Err(unusable("the list does not end"))
    }

    /// What the daemon knows of a turn, or `None` while it runs.
    pub(super) async fn ending(&self, bot: &str, turn: u64) -> Result<Option<Ending>, Lost> {
        for _ in HANDLE_PREFIXES {
            let handle = format!("{}{bot}/{turn}", HANDLE_PREFIXES[self.handle_form.get()]);
            let ending = match self.read(json!({"op": "wait", "handles": [handle], "timeout_ms": 0})).await? {
                Ok(polled) => match Polled::deserialize(polled) {
                    Ok(polled) if !polled.pending.is_empty() => return Ok(None),
                    Ok(mut polled) => polled.results.remove(&handle).unwrap_or_default(),
                    // Asking again would bring the same answer, and hold up the log of every bot.
                    Err(error) => {
                        tracing::warn!("the agent daemon describes the turn {handle} in an unknown way: {error}");
                        Ending::default()
                    }
                },
                // Going on without the reply could lose a report in its last line.
                Err(refused) if matches!(&*refused.code, "storage_error" | "observation_failed") => {
                    return Err(Lost::Broken(format!("cannot read a turn's reply: {refused}")));
                }
                Err(refused) => Ending::of_error(refused.code),
            };
            if ending.error.as_deref() != Some("invalid_handle") {
                return Ok(Some(ending));
            }
            self.handle_form.set((self.handle_form.get() + 1) % HANDLE_PREFIXES.len());
        }
        Ok(Some(Ending::default()))
    }

    /// The reply in a turn's ending. A long one is fetched whole, because its last line may be a report.
    pub(super) async fn reply(&self, bot: &str, ending: &Ending, checkpoint: &Value) -> Result<Option<String>, Lost> {
        let Some(start) = ending.text.as_deref() else { return Ok(None) };
        if !ending.text_truncated {
            return Ok(Some(start.into()));
        }
        let mut whole = String::new();
        if let Ok(items) = self.read(json!({"op": "history_items", "bot": bot, "nodes": [checkpoint]})).await? {
            collect_text(&items, &mut whole);
        }
        // The line that the cut happened to leave last must not pass for a report.
        Ok(Some(if whole.len() > start.len() { whole } else { format!("{start}\n[the rest is cut off]") }))
    }
}

/// A piece of a stored reply, in either provider's format.
#[derive(Deserialize)]
struct TextPart {
    #[serde(rename = "type")]
    kind: String,
    text: String,
}

/// Appends the text parts, wherever the provider nests them. The JSON parser bounds the depth.
fn collect_text(item: &Value, text: &mut String) {
    match item {
        Value::Object(fields) => match TextPart::deserialize(item) {
            Ok(part) if matches!(&*part.kind, "output_text" | "text") => text.push_str(&part.text),
            _ => fields.values().for_each(|value| collect_text(value, text)),
        },
        Value::Array(values) => values.iter().for_each(|value| collect_text(value, text)),
        _ => {}
    }
}
