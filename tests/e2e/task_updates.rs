//! `task_updates = "all"`: leads also hear of the turns of tasks that have no goal.

use lookout_tests::{Agent, Daemon, Failure, Host, Jsonl, Lookout, Scratch, Text, World, eventually};

trait Leads: Host {
    fn task(&self, lead: &Agent, name: &str) -> Agent;
    fn heard(&self, lead: &Agent) -> Vec<String>;
}

impl Leads for Jsonl {
    fn task(&self, lead: &Agent, name: &str) -> Agent {
        self.create_task(lead, name)
    }

    fn heard(&self, lead: &Agent) -> Vec<String> {
        self.messages(lead, "news").iter().map(|news| format!("{} {}", news["text"], news["reply"])).collect()
    }
}

impl Leads for Daemon {
    fn task(&self, lead: &Agent, name: &str) -> Agent {
        self.create_task(lead, name)
    }

    fn heard(&self, lead: &Agent) -> Vec<String> {
        let mut submits = self.submits(lead);
        submits.retain(|submit| submit["reply"]["result"]["duplicate"] == false);
        submits.iter().map(|submit| submit["prompt"].to_string()).collect()
    }
}

const ALL: &str = "task_updates = \"all\"";

fn play<H: Host>(host: &H, task: &Agent, reply: &str) {
    host.prompt(task, "get to work");
    host.reply(task, reply);
}

/// Waits until the world's agent has heard this many things, and asserts that it hears no more.
#[track_caller]
fn hears<H: Leads>(w: &World<H>, count: usize) -> Vec<String> {
    eventually("the lead's news", || (w.host.heard(&w.agent).len() >= count).then_some(()));
    w.barrier();
    let heard = w.host.heard(&w.agent);
    assert_eq!(heard.len(), count, "{heard:#?}");
    heard
}

fn each_turn_is_told_once_even_if_it_ended_while_lookout_was_down<H: Leads>() {
    let w = World::<H>::configured(ALL);
    let task = w.host.task(&w.agent, "shop.fix");
    play(&w.host, &task, "Half of it.");
    hears(&w, 1)[0].has("- shop.fix: turn ").has(" completed.").has("Half of it.").lacks("goal");
    w.lookout.kill();
    w.host.prompt(&task, "go on");
    w.host.fail(&task, Failure::Overloaded);
    w.lookout.start();
    hears(&w, 2)[1].has(" failed.");
    w.lookout.restart();
    hears(&w, 2);
}

fn history_from_before_the_first_attach_is_not_told<H: Leads>() {
    let scratch = Scratch::default();
    let host = H::start(&scratch);
    let lead = host.create_agent(scratch.folder("lead"));
    let task = host.task(&lead, "shop.fix");
    // Enough for several batches.
    (0..1500).for_each(|_| play(&host, &task, "Old."));
    let lookout = Lookout::new(&scratch, &format!("{}{ALL}", host.config()));
    let mut w = World::of(scratch, host, lookout);
    w.agent = lead;
    play(&w.host, &task, "New.");
    hears(&w, 1)[0].has("New.");
}

fn a_task_with_a_goal_is_told_of_only_at_its_ending<H: Leads>() {
    let w = World::<H>::configured(ALL);
    let task = w.host.task(&w.agent, "shop.fix");
    w.set_on(&task, &["--check", "test -f done"]);
    w.host.reply(&task, "Probably fixed.");
    w.host.shell(&task, "touch done");
    w.host.reply(&task, "Fixed.");
    hears(&w, 1)[0].has("met its goal");
}

fn nothing_is_told_by_default<H: Leads>() {
    let w = World::<H>::start();
    play(&w.host, &w.host.task(&w.agent, "shop.fix"), "Done.");
    hears(&w, 0);
}

macro_rules! on_both_hosts {
    ($($test:ident,)*) => {$(
        mod $test {
            #[test]
            fn agent() {
                super::$test::<super::Daemon>();
            }

            #[test]
            fn jsonl() {
                super::$test::<super::Jsonl>();
            }
        }
    )*};
}

on_both_hosts! {
    each_turn_is_told_once_even_if_it_ended_while_lookout_was_down,
    history_from_before_the_first_attach_is_not_told,
    a_task_with_a_goal_is_told_of_only_at_its_ending,
    nothing_is_told_by_default,
}
