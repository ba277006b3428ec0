//! A connection that follows the log of every bot.

use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    connection::{ANSWERS_WITHIN, Connection, Lost, Refused},
    wire::KINDS,
};
use crate::Permit;

pub(super) struct Feed {
    pub connection: Connection,
    after: u64,
    /// Whether it asks for only some kinds of event, which a daemon may be too old to offer.
    pub filtered: bool,
}

impl Feed {
    pub(super) async fn follow(connection: Connection, after: u64, filtered: bool) -> Result<Self, Lost> {
        let mut feed = Self { connection, after, filtered };
        feed.ask().await?;
        Ok(feed)
    }

    async fn ask(&mut self) -> Result<(), Lost> {
        let mut request = json!({"op": "follow", "bot": "*", "after": self.after});
        if self.filtered {
            request["kinds"] = json!(KINDS);
        }
        self.connection.write(request, &Permit::default()).await.map(drop)
    }

    /// The next line of a replay, which the daemon owes without delay.
    pub(super) async fn replayed(&mut self) -> Result<Value, Lost> {
        let line = timeout(ANSWERS_WITHIN, self.connection.read()).await??;
        match Refused::of(&line).filter(|_| line["event"].is_null()) {
            Some(refused) if self.filtered && matches!(&*refused.code, "invalid_request" | "invalid_follow_kinds") => {
                self.filtered = false;
                self.ask().await?;
            }
            Some(refused) => return Err(Lost::Broken(format!("cannot follow the log: {refused}"))),
            None => {}
        }
        Ok(line)
    }

    /// The cursor of the last stored event that a follow like this one is given.
    pub(super) async fn end(mut self) -> Result<u64, Lost> {
        let mut last = self.after;
        loop {
            let line = self.replayed().await?;
            if line["event"] == "follow_live" {
                return Ok(last);
            }
            last = last.max(line["cursor"].as_u64().unwrap_or(0));
        }
    }
}
