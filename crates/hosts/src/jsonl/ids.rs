//! Makes the id of each agent in the log once.
//!
//! Replaying a log names the same agents millions of times, and its speed bound leaves no room for an allocation each.

use hashbrown::HashMap;
use lookout_core::AgentId;

/// Beyond this many, the ids are forgotten and made again.
const REMEMBERED_IDS: usize = 4096;

/// The ids of one host's agents, by the names that its log uses.
pub(super) struct AgentIds {
    host: String,
    known: HashMap<String, AgentId>,
}

impl AgentIds {
    pub(super) fn new(host: &str) -> Self {
        Self { host: host.into(), known: HashMap::new() }
    }

    pub(super) fn get(&mut self, local: &str) -> AgentId {
        if let Some(id) = self.known.get(local) {
            return id.clone();
        }
        if self.known.len() >= REMEMBERED_IDS {
            self.known.clear();
        }
        let id = AgentId::new(&self.host, local);
        self.known.insert(local.into(), id.clone());
        id
    }
}
