//! An engine and its store. A restart keeps only what the steps asked to be stored.

use std::collections::BTreeMap;

use lookout_core::*;

/// 2026-12-25T20:00:00Z.
pub(crate) const START: Time = Time::from_millis(1_798_228_800_000);
pub(crate) const HOST: &str = "h";
pub(crate) const CAN_DO_ALL: Capabilities = Capabilities {
    tokens: true,
    cost: true,
    quota: true,
    hides_tool_calls: false,
    forgets: false,
    interrupts: true,
    withdraws: true,
    takes_input: true,
    only_holds: false,
    sandboxes: false,
    news_before_release: false,
    task_updates: false,
};

pub(crate) fn id(name: &str) -> AgentId {
    AgentId::new(HOST, name)
}

pub(crate) struct Service {
    pub engine: Engine,
    pub now: Time,
    pub goals: BTreeMap<GoalId, Goal>,
    pub outbox: Vec<Message>,
    pub rows: BTreeMap<(GoalId, u32), TurnRow>,
    can: Capabilities,
    meta: Meta,
    agents: BTreeMap<AgentId, Agent>,
}

impl Service {
    pub(crate) fn new(can: Capabilities) -> Self {
        let mut service = Self {
            engine: Engine::default(),
            now: START,
            goals: BTreeMap::new(),
            outbox: Vec::new(),
            rows: BTreeMap::new(),
            can,
            meta: Meta { tag: "t".into(), ..Meta::default() },
            agents: BTreeMap::new(),
        };
        service.restart();
        service
    }

    /// The host's log is unread afterwards.
    pub(crate) fn restart(&mut self) {
        let stored = StoredState {
            meta: self.meta.clone(),
            agents: self.agents.iter().map(|(id, agent)| (id.clone(), agent.clone())).collect(),
            goals: self.goals.values().filter(|goal| goal.status().is_open()).cloned().collect(),
            outbox: self.outbox.clone(),
        };
        self.engine = Engine::restore(stored, self.now);
        self.engine.configure(true, true);
        self.engine.attach_host(HOST, self.can);
    }

    pub(crate) fn step<T>(&mut self, input: impl FnOnce(&mut Engine) -> T) -> (T, Step) {
        self.engine.advance(self.now);
        let result = input(&mut self.engine);
        let step = self.engine.finish();
        self.meta = step.meta.clone();
        for (id, agent) in &step.agents {
            match agent {
                Some(agent) => self.agents.insert(id.clone(), agent.clone()),
                None => self.agents.remove(id),
            };
        }
        self.goals.extend(step.goals.iter().map(|goal| (goal.id, goal.clone())));
        self.rows.extend(step.rows.iter().map(|(goal, row)| ((*goal, row.number), row.clone())));
        self.outbox.extend(step.posted.iter().cloned());
        self.outbox.retain(|message| !step.dropped.contains(&message.id));
        (result, step)
    }

    /// The goal as a command would fetch it, for [`Engine::admit`].
    pub(crate) fn stored(&self, goal: GoalId) -> Goal {
        self.goals[&goal].clone()
    }
}
