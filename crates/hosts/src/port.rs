//! The one ordered channel from a host to the service, and the batches that go through it.

use std::{cell::Cell, collections::BTreeSet, mem, sync::Arc};

use lookout_core::{AgentId, Delivery, Event, Reading};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{Mutex, MutexGuard, mpsc, oneshot};

use crate::{
    cursor::{Cursors, Stored},
    summary::Summary,
};

/// What a host sends to the service.
#[derive(Debug)]
pub enum Report {
    Batch(Batch),
    Delivery {
        message: String,
        delivery: Delivery,
    },
    /// To be acknowledged once everything before it has been applied.
    Barrier(oneshot::Sender<()>),
}

/// Events, and the cursors just past them. The service stores both in one transaction or neither.
#[derive(Debug)]
pub struct Batch {
    pub host: Arc<str>,
    pub events: Vec<(AgentId, Event)>,
    /// `None` forgets a cursor.
    pub cursors: Vec<(String, Option<String>)>,
    pub reading: Reading,
}

/// A host's end of the channel.
pub(crate) struct Port {
    name: Arc<str>,
    reports: mpsc::Sender<Report>,
    reading: Cell<Reading>,
    next_batch: Mutex<NextBatch>,
}

#[derive(Default)]
struct NextBatch {
    events: Vec<(AgentId, Event)>,
    changed_cursors: BTreeSet<String>,
    /// All of the host's cursors, as the store will have them after this batch.
    cursors: Cursors,
    /// Takes the events while a log whose cursor was lost is read again.
    summary: Option<Summary>,
}

/// Collects one batch. Only one writer exists at a time, which keeps batches in the order of the log.
pub(crate) struct BatchWriter<'a> {
    port: &'a Port,
    batch: MutexGuard<'a, NextBatch>,
}

impl Port {
    pub(crate) fn new(name: &str, cursors: Cursors, reports: mpsc::Sender<Report>) -> Self {
        let next_batch = Mutex::new(NextBatch { cursors, ..NextBatch::default() });
        Self { name: name.into(), reports, reading: Cell::new(Reading::Behind), next_batch }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn agent(&self, local: &str) -> AgentId {
        AgentId::new(&self.name, local)
    }

    pub(crate) fn cursor_keys(&mut self) -> Vec<String> {
        self.next_batch.get_mut().cursors.keys().cloned().collect()
    }

    /// Reads a stored cursor, and logs one that cannot be read.
    pub(crate) fn restore<T: DeserializeOwned>(&mut self, key: &str) -> Stored<T> {
        let Some(value) = self.next_batch.get_mut().cursors.get(key) else { return Stored::Missing };
        match serde_json::from_str(value) {
            Ok(record) => Stored::Found(record),
            Err(error) => {
                tracing::warn!(
                    host = &*self.name,
                    "cannot read the stored cursor {key:?} ({error}); its agents go on from their present state"
                );
                Stored::Unreadable
            }
        }
    }

    /// For a log that is read from its start again. Nothing is sent until its end, and then only a [`Summary`].
    pub(crate) fn summarize_until_current(&mut self) {
        self.next_batch.get_mut().summary = Some(Summary::default());
    }

    /// How far the service was last told that the log has been read.
    pub(crate) fn reading(&self) -> Reading {
        self.reading.get()
    }

    /// Waits while the service is behind, which bounds how far ahead a host reads.
    pub(crate) async fn report(&self, report: Report) {
        // A closed channel means that the service is stopping, and this host with it.
        let _ = self.reports.send(report).await;
    }

    pub(crate) async fn begin_batch(&self) -> BatchWriter<'_> {
        BatchWriter { port: self, batch: self.next_batch.lock().await }
    }
}

impl BatchWriter<'_> {
    pub(crate) fn push(&mut self, agent: AgentId, event: Event) {
        match &mut self.batch.summary {
            Some(summary) => summary.add(agent, event),
            None => self.batch.events.push((agent, event)),
        }
    }

    pub(crate) fn push_all(&mut self, events: Vec<(AgentId, Event)>) {
        if self.batch.summary.is_none() && self.batch.events.is_empty() {
            self.batch.events = events;
        } else {
            events.into_iter().for_each(|(agent, event)| self.push(agent, event));
        }
    }

    /// Does nothing if the store already has that value.
    pub(crate) fn save_cursor(&mut self, key: &str, record: &impl Serialize) {
        match serde_json::to_string(record) {
            Ok(value) if self.batch.cursors.get(key) == Some(&value) => {}
            Ok(value) => {
                self.batch.cursors.insert(key.into(), value);
                self.batch.changed_cursors.insert(key.into());
            }
            Err(error) => tracing::warn!(host = self.port.name(), "cannot store the cursor {key:?}: {error}"),
        }
    }

    pub(crate) fn forget_cursor(&mut self, key: &str) {
        if self.batch.cursors.remove(key).is_some() {
            self.batch.changed_cursors.insert(key.into());
        }
    }

    /// Sends what has been collected, unless it would tell the service nothing new. Says whether it sent a batch.
    pub(crate) async fn send(&mut self, reading: Reading) -> bool {
        let batch = &mut *self.batch;
        if batch.summary.is_some() && reading != Reading::Current {
            return false;
        }
        if let Some(summary) = batch.summary.take() {
            batch.events = summary.into_events();
        }
        if self.port.reading.replace(reading) == reading && batch.events.is_empty() && batch.changed_cursors.is_empty()
        {
            return false;
        }
        let mut cursors = Vec::new();
        for key in mem::take(&mut batch.changed_cursors) {
            let value = batch.cursors.get(&key).cloned();
            cursors.push((key, value));
        }
        let events = mem::take(&mut batch.events);
        self.port.report(Report::Batch(Batch { host: self.port.name.clone(), events, cursors, reading })).await;
        true
    }
}
