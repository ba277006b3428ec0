//! A service on a scripted daemon, with an agent for each case. An agent's name is also the text of its goal.

use std::{collections::HashMap, fs, path::Path};

use lookout_tests::{Agent, Host, Jsonl, Lookout, Scratch, quoted, read, wait_until, write};
use serde_json::json;

use crate::save::Fixture;

pub(crate) struct Team {
    pub lookout: Lookout,
    pub host: Jsonl,
    agents: HashMap<&'static str, Agent>,
    pub scratch: Scratch,
}

/// Treats a continuation as the text of its goal says, and takes neither news nor interruptions.
const DELIVER: &str = r#"read -r line
case $line in
    *'"kind":"news"'* | *'"kind":"interrupt"'* | *sent-retrying* | *sent-deferred*) echo 'the daemon is busy' >&2; exit 1 ;;
    *sent-untaken*) sleep 60 ;;
    *) printf '%s\n' "$line" >>"$1" ;;
esac
"#;

impl Team {
    /// An agent whose name ends in `-task` is a task of `lead`. `no-folder` has none.
    pub(crate) fn start(names: &[&'static str], more_config: &str) -> Self {
        let scratch = Scratch::default();
        let host = Jsonl::start(&scratch);
        write(scratch.path("deliver.sh"), DELIVER);
        let deliver = format!("sh {} {}", quoted(scratch.path("deliver.sh")), quoted(&host.inbox));
        // The notify command fails, so that notices stay in the outbox.
        let config = format!(
            "[hosts.team]\nkind = \"jsonl\"\nevents = {:?}\ndeliver = {deliver:?}\ntask_updates = \"all\"\n\
             [notify]\ncommand = \"false\"\n{more_config}",
            host.events
        );
        let lookout = Lookout::new(&scratch, &config);
        lookout.start();

        let mut agents = HashMap::new();
        for &name in names {
            let agent = Agent { id: format!("team:{name}"), folder: scratch.folder(name) };
            let mut created = json!({"event": "agent_created", "agent": name, "name": name});
            if name != "no-folder" {
                created["cwd"] = json!(agent.folder);
            }
            if name.ends_with("-task") {
                created["lead"] = "lead".into();
            }
            host.log(&created);
            lookout.sees(&agent.id);
            agents.insert(name, agent);
        }
        // The cursor holds a hash of its log, so the log that is kept must name no folder.
        fs::rename(&host.events, host.events.with_extension("jsonl.1")).unwrap();
        Self { lookout, host, agents, scratch }
    }

    pub(crate) fn agent(&self, name: &str) -> &Agent {
        &self.agents[name]
    }

    /// Sets the agent's goal, and gives its id.
    pub(crate) fn set(&self, name: &str, options: &[&str]) -> String {
        self.lookout.goal(&[&["set", &self.agent(name).id, name], options].concat()).id()
    }

    /// Sets the goal during a turn, so that no check runs before that turn ends.
    pub(crate) fn set_busy(&self, name: &str, options: &[&str]) -> String {
        self.host.prompt(self.agent(name), "get to work");
        self.set(name, options)
    }

    /// Sets the goal during a turn, and ends that turn with this reply.
    pub(crate) fn set_and_reply(&self, name: &str, options: &[&str], reply: &str) -> String {
        let goal = self.set_busy(name, options);
        self.host.reply(self.agent(name), reply);
        goal
    }

    pub(crate) fn until_reason(&self, goal: &str, part: &str) {
        self.lookout.until(goal, part, |goal| goal.text("reason").contains(part));
    }

    /// Waits until the daemon has the agent's continuation, and lookout knows it.
    pub(crate) fn until_taken(&self, name: &str) {
        wait_until("a continuation", || self.host.has_work(self.agent(name)));
        wait_until("the outbox to be empty", || self.lookout.json(&["status"])["outbox"] == 0);
    }

    pub(crate) fn save(&self, folder: &Path) -> Fixture {
        let fixture = Fixture::save(folder, &self.scratch, &self.lookout);
        fixture.write("events.jsonl", &read(&self.host.events));
        fixture.write("inbox.jsonl", &read(&self.host.inbox));
        fixture
    }
}
