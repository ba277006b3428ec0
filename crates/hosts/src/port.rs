//! The one ordered channel from a host to the service.

use std::{cell::RefCell, sync::Arc};

use hashbrown::HashMap;
use lookout_core::{AgentId, Delivery, Event, Reading, TurnId};
use tokio::sync::{mpsc, oneshot};

/// Beyond this many, the ids that were remembered are forgotten.
const REMEMBERED_IDS: usize = 4096;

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
    /// Events that share one id need no allocation for it, and the core finds their agent by its address.
    ids: RefCell<HashMap<TurnId, AgentId>>,
}

impl Port {
    pub(crate) fn new(name: &str, reports: mpsc::Sender<Report>) -> Self {
        Self { name: name.into(), reports, ids: RefCell::default() }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn agent(&self, local: &str) -> AgentId {
        let mut ids = self.ids.borrow_mut();
        if let Some(id) = ids.get(local) {
            return id.clone();
        }
        if ids.len() >= REMEMBERED_IDS {
            ids.clear();
        }
        ids.entry(local.into()).or_insert(AgentId::new(&self.name, local)).clone()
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
