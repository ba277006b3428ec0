//! The one ordered channel from a host to the service.

use std::{cell::RefCell, sync::Arc};

use lookout_core::{AgentId, Delivery, Event, Reading};
use tokio::sync::{mpsc, oneshot};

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

#[derive(Clone)]
pub(crate) struct Port {
    name: Arc<str>,
    reports: mpsc::Sender<Report>,
    /// Events come in runs of one agent, which can share one id.
    last_agent: RefCell<Option<AgentId>>,
}

impl Port {
    pub(crate) fn new(name: &str, reports: mpsc::Sender<Report>) -> Self {
        Self { name: name.into(), reports, last_agent: RefCell::default() }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn agent(&self, local: &str) -> AgentId {
        let mut last = self.last_agent.borrow_mut();
        last.take_if(|last| last.local() != local);
        last.get_or_insert_with(|| AgentId::new(&self.name, local)).clone()
    }

    /// Waits while the service is behind, which bounds how far ahead a host reads.
    pub(crate) async fn report(&self, report: Report) {
        // A closed channel means that the service is stopping, and this host with it.
        let _ = self.reports.send(report).await;
    }

    pub(crate) async fn batch(
        &self,
        events: Vec<(AgentId, Event)>,
        cursors: Vec<(String, Option<String>)>,
        reading: Reading,
    ) {
        self.report(Report::Batch(Batch { host: self.name.clone(), events, cursors, reading })).await;
    }
}
