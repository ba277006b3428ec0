//! One stay with a daemon: list its bots, replay its log from the cursor, then follow it until the connection is lost.

use std::{convert::Infallible, path::Path, rc::Rc};

use lookout_core::{Outcome, Reading};
use serde_json::Value;
use tokio::{sync::oneshot, time::timeout};

use super::{
    Daemon,
    calls::Calls,
    connection::{ANSWERS_WITHIN, Connection, Lost},
    feed::Feed,
    wire,
};
use crate::Report;

const MAX_EVENTS_PER_BATCH: usize = 512;

impl Daemon {
    pub(super) async fn session(&self) -> Result<Infallible, Lost> {
        let socket = self.config.place.socket()?;
        let starting = || self.stall(format!("the daemon at {} is starting", socket.display()));
        let first = Connection::open(&socket, starting).await?;
        let store = first.store().to_owned();
        let calls = Rc::new(Calls::new(open_again(&socket, &store).await?));
        let protocol = first.greeting["protocol"].as_u64().unwrap_or(0);
        self.detail.replace(format!("following {} (protocol {protocol})", socket.display()));

        let mut feed = self.catch_up(first, &calls).await?;
        self.state.send_modify(|state| state.calls = Some(calls.clone()));
        let filtered = feed.filtered;
        let answer_syncs = async {
            let Err(why) = self.answer_syncs(&socket, &store, filtered).await;
            // The reader ends the session itself, because a batch that it has begun to report must not be dropped.
            calls.lose(why);
            std::future::pending().await
        };
        let Err(why) = tokio::select! {
            ended = self.read_live(&mut feed, &calls) => ended,
            never = answer_syncs => never,
        };
        calls.lose(why.clone());
        Err(why)
    }

    async fn catch_up(&self, connection: Connection, calls: &Calls) -> Result<Feed, Lost> {
        // Events give only names, and the event that tied a name to its id may have been pruned.
        let listed = calls.bots().await?;
        if self.bots.borrow_mut().meet(connection.store(), &listed) {
            tracing::warn!(
                host = self.port.name(),
                "the daemon has another store; the old one's bots count as deleted"
            );
        }
        let (backlog, cursor) = (self.bots.borrow().backlog(), self.bots.borrow().cursor());
        self.report(backlog).await;

        let mut feed = Feed::follow(connection, cursor, true).await?;
        let mut pruned = false;
        loop {
            let line = feed.replayed().await?;
            if line["event"] == "follow_live" {
                self.bots.borrow_mut().reached(line["cursor"].as_u64().unwrap_or(0));
                break;
            }
            pruned |= line["event"] == "pruned";
            self.take(&line, &feed, calls, backlog).await?;
        }
        // A deletion during the replay was not announced. From here on they are.
        let remaining = calls.bots().await?;
        self.bots.borrow_mut().keep_only(&remaining);
        self.bots.borrow_mut().start_unlogged_turns(&listed);
        if pruned {
            self.end_unlogged_turns(calls).await?;
        }
        self.report(backlog).await;
        self.bots.borrow_mut().attach();
        self.report(Reading::Current).await;

        // A message for a bot of another store is revoked only once the service has applied that bot's deletion.
        let (barrier, applied) = oneshot::channel();
        self.port.report(Report::Barrier(barrier)).await;
        applied.await.map_err(|_| Lost::Broken("the service is stopping".into()))?;
        Ok(feed)
    }

    /// Asks after the turns whose last event may be among the pruned ones.
    async fn end_unlogged_turns(&self, calls: &Calls) -> Result<(), Lost> {
        let running = self.bots.borrow().running();
        for (id, name, turn) in running {
            let Some(ending) = calls.ending(&name, turn).await? else { continue };
            let reply = calls.reply(&name, &ending, &ending["checkpoint"]).await?;
            self.bots.borrow_mut().end_turn(id, turn, wire::outcome(&ending).unwrap_or_else(Outcome::died), reply);
        }
        Ok(())
    }

    async fn read_live(&self, feed: &mut Feed, calls: &Calls) -> Result<Infallible, Lost> {
        loop {
            let line = tokio::select! {
                line = feed.connection.read() => line?,
                why = calls.lost() => return Err(why),
            };
            self.take(&line, feed, calls, Reading::Current).await?;
        }
    }

    /// The reply is fetched before the cursor moves, so that an event is either taken whole or replayed.
    async fn take(&self, line: &Value, feed: &Feed, calls: &Calls, reading: Reading) -> Result<(), Lost> {
        let completes = line["event"] == "turn_finished" && line["data"]["status"] == "completed";
        let mut reply = None;
        if let (true, Some(bot), Some(turn)) = (completes, line["bot"].as_str(), line["turn"].as_u64())
            && reading != Reading::History
            && let Some(ending) = calls.ending(bot, turn).await?
        {
            reply = calls.reply(bot, &ending, &line["data"]["checkpoint"]).await?;
        }
        self.bots.borrow_mut().apply(line, reply);
        if !feed.connection.has_line() || self.bots.borrow().unreported() >= MAX_EVENTS_PER_BATCH {
            self.report(reading).await;
        }
        Ok(())
    }

    /// Finds the log's end with a follow of its own, and waits until the reader has got there.
    /// Renewing the reader's follow would be cheaper, but would lose the deletions that happen meanwhile.
    async fn answer_syncs(&self, socket: &Path, store: &str, filtered: bool) -> Result<Infallible, Lost> {
        let mut state = self.state.subscribe();
        loop {
            // Neither wait can fail: `self` holds the sender.
            let _ = state.wait_for(|state| state.asked > state.answered).await;
            let (asked, reported) = (state.borrow().asked, state.borrow().reported);
            let end = Feed::follow(open_again(socket, store).await?, reported, filtered).await?.end().await?;
            while state.borrow_and_update().reported < end {
                let _ = timeout(ANSWERS_WITHIN, state.changed()).await?;
            }
            self.state.send_modify(|state| (state.answered, state.stalled) = (asked, false));
        }
    }
}

async fn open_again(socket: &Path, store: &str) -> Result<Connection, Lost> {
    let connection = Connection::open(socket, || {}).await?;
    if connection.store() == store { Ok(connection) } else { Err(Lost::Broken("the daemon was replaced".into())) }
}
