//! Bounds how much work runs at once. Each kind has its own queue, so that no kind can starve another.
//!
//! A queue is served in order, and a goal has one round at a time, so each goal gets a turn before any gets a second.

use std::{pin::pin, rc::Rc, sync::Arc, time::Duration};

use lookout_core::{GoalId, RoundNumber};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_local,
    time::timeout,
};

use crate::state::Service;

const MAX_ROUNDS_WITHOUT_COMMANDS: usize = 8;
const MAX_JUDGES: usize = 8;
const MAX_NOTIFY_COMMANDS: usize = 4;
/// A shorter wait is not worth two saved steps.
const SHOWN_AS_QUEUED_AFTER: Duration = Duration::from_secs(1);

/// Dropping it lets the next in its queue run.
pub(crate) type Slot = OwnedSemaphorePermit;

pub(crate) struct Queue(Arc<Semaphore>);

impl Queue {
    fn new(slots: usize) -> Self {
        Self(Arc::new(Semaphore::new(slots)))
    }

    pub(crate) async fn take(&self) -> Slot {
        self.0.clone().acquire_owned().await.expect("a queue is never closed")
    }

    pub(crate) fn free_slots(&self) -> usize {
        self.0.available_permits()
    }

    /// Work that is running keeps its slot.
    fn resize(&self, old: usize, new: usize) {
        self.0.add_permits(new.saturating_sub(old));
        let surplus = self.0.clone().acquire_many_owned(old.saturating_sub(new) as u32);
        spawn_local(async { surplus.await.map(Slot::forget) });
    }
}

pub(crate) struct Queues {
    /// For rounds that run commands.
    pub checks: Queue,
    /// For rounds that only record the folder.
    pub snapshots: Queue,
    /// For the first look at a folder, by `set` or `edit`. Each holds a list of all its files.
    pub first_looks: Queue,
    pub judges: Queue,
    pub notices: Queue,
}

impl Queues {
    pub(crate) fn new(max_parallel: usize) -> Self {
        Self {
            checks: Queue::new(max_parallel),
            snapshots: Queue::new(MAX_ROUNDS_WITHOUT_COMMANDS),
            first_looks: Queue::new(max_parallel),
            judges: Queue::new(MAX_JUDGES),
            notices: Queue::new(MAX_NOTIFY_COMMANDS),
        }
    }

    /// For a new `max_parallel`.
    pub(crate) fn resize(&self, old: usize, new: usize) {
        self.checks.resize(old, new);
        self.first_looks.resize(old, new);
    }
}

impl Service {
    /// Waits for a slot, and has the goal's clock stopped meanwhile.
    pub(crate) async fn wait_in(self: &Rc<Self>, queue: &Queue, goal: GoalId, round: RoundNumber) -> Slot {
        let mut slot = pin!(queue.take());
        if let Ok(slot) = timeout(SHOWN_AS_QUEUED_AFTER, &mut slot).await {
            return slot;
        }
        // A failure to save is logged by the step, which also stops this task.
        let _ = self.step(|engine, _| engine.set_queued(goal, round, true));
        let slot = slot.await;
        let _ = self.step(|engine, _| engine.set_queued(goal, round, false));
        slot
    }
}
