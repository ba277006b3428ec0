//! One session with a daemon: list its bots, replay its log from the cursor, then follow it until the connection is lost.

use std::{convert::Infallible, path::Path, rc::Rc, time::Duration};

use lookout_core::{Outcome, Reading};
use tokio::{sync::oneshot, time::timeout};

use super::{
    Daemon,
    calls::Calls,
    connection::{ANSWERS_WITHIN, Connection, Lost},
    feed::Feed,
    wire::{BotEvent, Entry, EventKind, Line},
};
use crate::Report;

const MAX_EVENTS_PER_BATCH: usize = 512;
/// A daemon that hangs keeps its connections open, so only a question shows that it is away.
const PROBE_EVERY: Duration = Duration::from_secs(15);

impl Daemon {
    pub(super) async fn session(&self) -> Result<Infallible, Lost> {
        let socket = self.config.place.socket()?;
        let starting = || self.stall(format!("the daemon at {} is starting", socket.display()));
        let first = Connection::open(&socket, starting).await?;
        let store = first.greeting.store().map(String::from);
        let calls = Rc::new(Calls::new(open_again(&socket, store.as_deref()).await?));
        let protocol = first.greeting.protocol;
        self.detail.replace(format!("following {} (protocol {protocol})", socket.display()));

        let mut feed = self.catch_up(first, &calls).await?;
        self.state.send_modify(|state| state.calls = Some(calls.clone()));
        let filtered = feed.filtered;
        let answer_syncs = async {
            let Err(why) = self.answer_syncs(&socket, store.as_deref(), filtered).await;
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
        if self.bots.borrow_mut().take_listing(connection.greeting.store(), &listed) {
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
            match feed.replayed().await? {
                Line::Live(cursor) => break self.bots.borrow_mut().reached(cursor),
                line => {
                    pruned |= matches!(line, Line::Pruned);
                    self.take(line, &feed, calls, backlog).await?;
                }
            }
        }
        // A deletion during the replay was not announced. From here on they are.
        let remaining = calls.bots().await?;
        self.bots.borrow_mut().keep_only(&remaining);
        self.bots.borrow_mut().start_unlogged_turns(&listed);
        if pruned {
            self.end_unlogged_turns(calls, &remaining).await?;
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
    async fn end_unlogged_turns(&self, calls: &Calls, listed: &[Entry]) -> Result<(), Lost> {
        let running = self.bots.borrow().running();
        for (id, name, turn) in running {
            let Some(ending) = calls.ending(&name, turn).await? else { continue };
            if !ending.is_known() {
                // Only the listing can prove that such a turn is over.
                if listed.iter().any(|entry| entry.id == id && entry.running != Some(turn)) {
                    self.bots.borrow_mut().presume_dead(id);
                }
                continue;
            }
            let reply = calls.reply(&name, &ending, &ending.checkpoint).await?;
            self.bots.borrow_mut().end_turn(id, turn, ending.outcome().unwrap_or_else(Outcome::died), reply);
        }
        Ok(())
    }

    async fn read_live(&self, feed: &mut Feed, calls: &Calls) -> Result<Infallible, Lost> {
        loop {
            let line = tokio::select! {
                line = feed.connection.read() => line?,
                why = calls.lost() => return Err(why),
            };
            self.take(line, feed, calls, Reading::Current).await?;
        }
    }

    /// The reply is fetched before the cursor moves, so that an event is either taken whole or replayed.
    async fn take(&self, line: Line, feed: &Feed, calls: &Calls, reading: Reading) -> Result<(), Lost> {
        if let Line::Event { cursor, event } = line {
            let reply = match &event {
                Some(event) if reading != Reading::History => reply_of(event, calls).await?,
                _ => None,
            };
            self.bots.borrow_mut().apply(cursor, event, reply);
        }
        if !feed.connection.has_line() || self.bots.borrow().unreported() >= MAX_EVENTS_PER_BATCH {
            self.report(reading).await;
        }
        Ok(())
    }

    /// Finds the log's end with a follow of its own, and waits until the reader has got there.
    /// Renewing the reader's follow would be cheaper, but would lose the deletions that happen meanwhile.
    async fn answer_syncs(&self, socket: &Path, store: Option<&str>, filtered: bool) -> Result<Infallible, Lost> {
        let mut state = self.state.subscribe();
        loop {
            // Neither wait can fail: `self` holds the sender. With nobody asking, this look is the probe.
            let _ = timeout(PROBE_EVERY, state.wait_for(|state| state.asked > state.answered)).await;
            let (asked, reported) = (state.borrow().asked, state.borrow().reported);
            let end = Feed::follow(open_again(socket, store).await?, reported, filtered).await?.end().await?;
            while state.borrow_and_update().reported < end {
                let _ = timeout(ANSWERS_WITHIN, state.changed()).await?;
            }
            self.state.send_modify(|state| {
                state.answered = asked;
                state.stalled = false;
            });
        }
    }
}

/// The reply of the turn that this event completes, if it completes one.
async fn reply_of(event: &BotEvent, calls: &Calls) -> Result<Option<String>, Lost> {
    if let EventKind::TurnFinished { turn, ending: logged } = &event.kind
        && logged.outcome() == Some(Outcome::Completed)
        && let Some(ending) = calls.ending(&event.bot, *turn).await?
    {
        return calls.reply(&event.bot, &ending, &logged.checkpoint).await;
    }
    Ok(None)
}

async fn open_again(socket: &Path, store: Option<&str>) -> Result<Connection, Lost> {
    let connection = Connection::open(socket, || {}).await?;
    if connection.greeting.store() == store {
        Ok(connection)
    } else {
        Err(Lost::Broken("the daemon was replaced".into()))
    }
}
