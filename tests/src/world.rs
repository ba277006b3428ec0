//! A running service, one host, and an idle agent in it: where most tests begin.

use std::cell::Cell;

use crate::{Agent, Gate, Goal, Host, Lookout, Scratch, Text};

pub struct World<H> {
    pub lookout: Lookout,
    pub host: H,
    pub agent: Agent,
    pub gate: Gate,
    pub scratch: Scratch,
    barriers: Cell<u32>,
}

impl<H: Host> World<H> {
    pub fn start() -> Self {
        Self::configured("")
    }

    /// `more` follows the host's section of the config.
    pub fn configured(more: &str) -> Self {
        let scratch = Scratch::default();
        let host = H::start(&scratch);
        let lookout = Lookout::new(&scratch, &format!("{}\n{more}", host.config()));
        Self::of(scratch, host, lookout)
    }

    /// Starts the service, and creates the agent.
    pub fn of(scratch: Scratch, host: H, lookout: Lookout) -> Self {
        lookout.start();
        let agent = host.create_agent(scratch.folder("project"));
        lookout.sees(&agent.id);
        Self { lookout, host, agent, gate: Gate::new(&scratch, "gate"), scratch, barriers: Cell::new(0) }
    }

    pub fn another_agent(&self, folder: &str) -> Agent {
        let agent = self.host.create_agent(self.scratch.folder(folder));
        self.lookout.sees(&agent.id);
        agent
    }

    /// Sets the goal "the tests pass" on the agent as a person, and gives its id.
    #[track_caller]
    pub fn set(&self, options: &[&str]) -> String {
        self.set_on(&self.agent, options).id()
    }

    #[track_caller]
    pub fn set_on(&self, agent: &Agent, options: &[&str]) -> Goal {
        self.lookout.goal(&[&["set", &agent.id, "the tests pass"], options].concat())
    }

    /// Starts a turn and sets the goal during it, so that no check runs before that turn ends.
    #[track_caller]
    pub fn set_busy(&self, options: &[&str]) -> String {
        self.host.prompt(&self.agent, "get to work");
        self.set(options)
    }

    /// Sets a goal that the gate decides, and returns after one turn with the gate's first run open.
    #[track_caller]
    pub fn set_and_reach_check(&self, options: &[&str]) -> String {
        let goal = self.set_busy(&[&["--check", &self.gate.check], options].concat());
        self.work();
        self.gate.started(1);
        goal
    }

    #[track_caller]
    pub fn turn(&self) -> String {
        self.host.turn(&self.agent)
    }

    #[track_caller]
    pub fn reply(&self, text: &str) {
        self.host.reply(&self.agent, text);
    }

    /// Plays a turn that runs one command, and gives its prompt.
    #[track_caller]
    pub fn run_turn(&self, command: &str) -> String {
        let prompt = self.turn();
        self.host.shell(&self.agent, command);
        self.reply("I ran it.");
        prompt
    }

    /// Plays a turn that makes progress, and gives its prompt.
    #[track_caller]
    pub fn work(&self) -> String {
        self.run_turn("echo step >>work.txt")
    }

    /// Takes a new agent through a check and a continuation. Whatever lookout had to send before has then been sent.
    #[track_caller]
    pub fn barrier(&self) {
        let number = self.barriers.replace(self.barriers.get() + 1);
        let other = self.another_agent(&format!("barrier-{number}"));
        self.set_on(&other, &["--check", "echo barrier; false"]);
        self.host.turn(&other).has("barrier");
    }

    #[track_caller]
    pub fn assert_nothing_sent(&self) {
        self.barrier();
        assert!(!self.host.has_work(&self.agent), "the agent was sent:\n{}", self.turn());
    }
}
