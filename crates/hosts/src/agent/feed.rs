//! A connection that follows the log of every bot.

use serde_json::json;
use tokio::time::timeout;

use super::{
    connection::{ANSWERS_WITHIN, Connection, Lost},
    wire::{KINDS, Line},
};
use crate::Permit;

/// A `follow` request, and the connection on which its events come.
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
        self.connection.write(request, &Permit::default()).await?;
        Ok(())
    }

    /// The next line of a replay, which the daemon owes without delay.
    pub(super) async fn replayed(&mut self) -> Result<Line, Lost> {
        let line = timeout(ANSWERS_WITHIN, self.connection.read()).await??;
        if let Line::Reply { reply: Err(refused), .. } = &line {
            if !self.filtered || !matches!(&*refused.code, "invalid_request" | "invalid_follow_kinds") {
                return Err(Lost::Broken(format!("cannot follow the log: {refused}")));
            }
            self.filtered = false;
            self.ask().await?;
        }
        Ok(line)
    }

    /// The cursor of the last stored event that a follow like this one is given.
    pub(super) async fn end(mut self) -> Result<u64, Lost> {
        let mut last = self.after;
        loop {
            match self.replayed().await? {
                Line::Live(_) => return Ok(last),
                Line::Event { cursor: Some(cursor), .. } => last = last.max(cursor),
                _ => {}
            }
        }
    }
}
