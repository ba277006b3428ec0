//! `kill -9` of the service, over and over, while a lead's tasks and a lone agent work on goals.
//!
//! Each wave is a new world with its own seed, and runs until its goals are met. `LOOKOUT_KILLS` is the least number
//! of kills, and `LOOKOUT_SEED` the first wave's seed. A seed fixes the choices, but not the system's timing.

use std::{os::unix::process::ExitStatusExt, thread::sleep, time::Duration};

use lookout_fuzz::{Dice, variable};
use lookout_tests::{
    Agent, Codex, Host, Jsonl, MultiAgent, Process, Reply, TOKENS_PER_CALL, Text, World, is_alive, quoted, read,
    wait_until,
};
use nix::sys::signal::Signal;
use serde_json::json;

const CRASH_POINTS: [&str; 3] = ["after-check", "before-send", "after-send"];
const TASKS: usize = 3;
/// After the last turn, so that some land on the endings and their news.
const LAST_KILLS: u64 = 3;
const MET: &str = "and met its goal";

/// What differs between hosts. The world's agent is the lead.
trait Team: Host + Sized {
    fn world(dice: &mut Dice) -> World<Self>;
    /// A task in its first turn.
    fn task(w: &World<Self>, name: &str) -> Agent;
    fn awaits_its_model(&self, agent: &Agent) -> bool;
    /// Gives a final answer, without waiting for the service.
    fn conclude(&self, agent: &Agent);
    /// Lets the lead take in what it has been sent.
    fn tend_lead(_: &World<Self>) {}
    /// Waits for the news of every task, and gives all that the lead has heard.
    fn all_news(w: &World<Self>) -> String;
}

impl Team for Jsonl {
    fn world(_: &mut Dice) -> World<Self> {
        World::start()
    }

    fn task(w: &World<Self>, name: &str) -> Agent {
        let task = w.host.create_task(&w.agent, name);
        w.host.prompt(&task, "get to work");
        task
    }

    fn awaits_its_model(&self, agent: &Agent) -> bool {
        self.has_work(agent)
    }

    fn conclude(&self, agent: &Agent) {
        self.reply(agent, "One more step is done.");
    }

    fn all_news(w: &World<Self>) -> String {
        wait_until("the news", || w.host.messages(&w.agent, "news").len() >= TASKS);
        w.barrier();
        w.host.messages(&w.agent, "news").iter().map(|news| format!("{}\n", news["text"])).collect()
    }
}

impl Team for Codex {
    fn world(dice: &mut Dice) -> World<Self> {
        crate::codex::team(dice.pick(&[MultiAgent::V1, MultiAgent::V2]))
    }

    fn task(w: &World<Self>, name: &str) -> Agent {
        w.host.spawn(&w.agent, name)
    }

    fn awaits_its_model(&self, agent: &Agent) -> bool {
        self.model.is_called_by(agent)
    }

    fn conclude(&self, agent: &Agent) {
        self.stop(agent, "One more step is done.");
    }

    fn tend_lead(w: &World<Self>) {
        if w.host.model.is_called_by(&w.agent) {
            w.host.model.answer(&w.agent, &Reply::text("Noted."));
        }
    }

    fn all_news(w: &World<Self>) -> String {
        // The lead may have heard it all already, so a person's turn asks.
        let mut heard = String::new();
        wait_until("the news", || {
            if w.host.model.is_called_by(&w.agent) {
                heard = w.host.model.answer_slowly(&w.agent, &Reply::text("Noted.")).heard();
            } else if w.host.status(&w.agent) != "active" {
                // News may start a turn first, which this then joins.
                let input = json!([{"type": "text", "text": "any news?"}]);
                w.host.request("turn/start", json!({"threadId": w.agent.local(), "input": input}));
            }
            heard.matches(MET).count() >= TASKS
        });
        w.barrier();
        wait_until("the lead to be idle", || {
            Self::tend_lead(w);
            !w.host.has_work(&w.agent)
        });
        w.host.prompt(&w.agent, "anything else?");
        w.host.model.request(&w.agent).heard()
    }
}

struct Worker {
    agent: Agent,
    name: String,
    /// The id that `set` acknowledged.
    goal: Option<String>,
    turns_needed: u64,
    turns: u64,
}

struct Wave<H> {
    w: World<H>,
    workers: Vec<Worker>,
    dice: Dice,
    kills: u64,
}

impl<H: Team> Wave<H> {
    fn new(seed: u64) -> Self {
        let mut dice = Dice(seed);
        let w = H::world(&mut dice);
        let alone = w.another_agent("alone");
        w.host.prompt(&alone, "get to work");
        let tasks = (0..TASKS).map(|n| format!("task{n}")).map(|name| (H::task(&w, &name), name));
        let workers = tasks.chain([(alone, "alone".into())]);
        let workers = workers
            .map(|(agent, name)| Worker { agent, name, goal: None, turns_needed: 2 + dice.below(4) as u64, turns: 0 })
            .collect();
        w.lookout.stop();
        Self { w, workers, dice, kills: 0 }
    }

    /// Returns once the service answers, or has reached its crash point.
    fn serve(&self, crash_point: &str) -> Process {
        let mut service = Process::start(self.w.lookout.command(&["serve"]).env("LOOKOUT_CRASH_AT", crash_point));
        wait_until("the service to answer", || {
            !service.is_running() || self.w.lookout.run(&["status"]).status.success()
        });
        service
    }

    /// Short delays are as likely as long ones, because the steps of a round differ as much in length.
    fn kill_soon(&mut self, mut service: Process) {
        let longest = self.dice.pick(&[2_000, 10_000, 40_000, 120_000]);
        sleep(Duration::from_micros(self.dice.below(longest) as u64));
        if service.is_running() {
            service.signal(Signal::SIGKILL);
        }
        let end = service.finish();
        eprint!("{}", end.stderr);
        assert_eq!(end.status.signal(), Some(Signal::SIGKILL as i32), "the service ended by itself");
        end.stderr.lacks("panicked at");
        self.kills += 1;
    }

    /// It says how many steps it found, and leaves behind a process in another session.
    fn check(&self, Worker { name, turns_needed, .. }: &Worker) -> String {
        let pids = quoted(self.w.scratch.path("pids"));
        format!(
            "setsid sleep 300 & echo $PPID $$ $! >>{pids}; steps=$(($(wc -l <{name}.txt))); \
             echo found $steps steps; test $steps -ge {turns_needed}"
        )
    }

    /// A `set` that was cut short may or may not have been saved, and is given again.
    fn set_goals(&mut self) {
        while self.workers.iter().any(|worker| worker.goal.is_none()) {
            let service = self.serve("");
            let set = |worker: &Worker| {
                let (text, check) = (format!("{} works", worker.name), self.check(worker));
                self.w.lookout.spawn(&["set", &worker.agent.id, &text, "--check", &check, "--json"])
            };
            let mut sets: Vec<_> =
                self.workers.iter().map(|worker| worker.goal.is_none().then(|| set(worker))).collect();
            if self.dice.one_in(3) {
                sets.iter_mut().flatten().for_each(|set| drop(set.finish().ok()));
            }
            self.kill_soon(service);
            for (worker, set) in self.workers.iter_mut().zip(sets) {
                if let Some(set) = set.map(|mut set| set.finish()).filter(|set| set.status.success()) {
                    worker.goal = Some(set.json()["id"].as_str().unwrap().into());
                }
            }
        }
    }

    /// Plays a turn of some of the agents that have one.
    fn play(&mut self) {
        let host = &self.w.host;
        for worker in self.workers.iter_mut().filter(|worker| host.awaits_its_model(&worker.agent)) {
            if self.dice.one_in(2) {
                continue;
            }
            let prompt = host.turn(&worker.agent);
            assert!(worker.turns < worker.turns_needed, "{} was done, and was sent:\n{prompt}", worker.name);
            if worker.turns > 0 {
                // A second copy of a continuation would tell of an earlier turn.
                prompt.has_once(&format!("found {} steps", worker.turns));
            }
            host.shell(&worker.agent, &format!("echo step >>{}.txt", worker.name));
            host.conclude(&worker.agent);
            worker.turns += 1;
        }
        H::tend_lead(&self.w);
    }

    fn is_played_out(&self) -> bool {
        self.workers.iter().all(|worker| worker.turns == worker.turns_needed)
    }

    /// One life of the service.
    fn live_and_die(&mut self) {
        let service = match self.dice.below(8) {
            // Turns go on while it is down, and it is killed while it starts or catches up.
            0 => {
                self.play();
                self.w.lookout.spawn(&["serve"])
            }
            1 | 2 => {
                let point = self.dice.pick(&CRASH_POINTS);
                let mut service = self.serve(point);
                wait_until(&format!("a crash at {point}"), || {
                    self.play();
                    !service.is_running() || self.is_played_out()
                });
                service
            }
            _ => {
                let service = self.serve("");
                self.play();
                service
            }
        };
        self.kill_soon(service);
    }

    fn run(&mut self) {
        self.set_goals();
        let too_many = self.kills + 300;
        while !self.is_played_out() {
            assert!(self.kills < too_many, "a goal makes no progress");
            self.live_and_die();
        }
        (0..LAST_KILLS).for_each(|_| self.live_and_die());
        self.audit();
    }

    fn audit(&self) {
        let Self { w, workers, .. } = self;
        w.lookout.start();
        for Worker { goal, turns, .. } in workers {
            let goal = w.lookout.ends(goal.as_ref().unwrap(), "met");
            let goal = goal.with("turns", *turns).with("tokens", 2 * turns * TOKENS_PER_CALL);
            assert_eq!(goal["turn_log"].as_array().unwrap().len() as u64, *turns);
        }
        assert_eq!(w.lookout.list(&["list", "--all"]).len(), workers.len(), "a repeated `set` made a second goal");

        let news = H::all_news(w);
        assert_eq!(news.matches(MET).count(), TASKS, "the lead heard:\n{news}");
        for Worker { agent, name, .. } in workers {
            assert!(!w.host.awaits_its_model(agent), "{name} was done, and was sent:\n{}", w.host.turn(agent));
        }
        let pids = read(w.scratch.path("pids"));
        assert!(!pids.is_empty());
        for pid in pids.split_whitespace() {
            wait_until(&format!("process {pid} of a check to be gone"), || !is_alive(pid.parse().unwrap()));
        }
    }
}

fn survives<H: Team>(default_kills: u64) {
    let (wanted, mut kills) = (variable("LOOKOUT_KILLS").unwrap_or(default_kills), 0);
    let mut seed = variable("LOOKOUT_SEED").unwrap_or(0);
    while kills < wanted {
        println!("after {kills} kills, the wave of LOOKOUT_SEED={seed}");
        let mut wave = Wave::<H>::new(seed);
        wave.run();
        (kills, seed) = (kills + wave.kills, seed + 1);
    }
    println!("survived {kills} kills");
}

#[test]
fn nothing_is_lost_or_doubled_on_jsonl() {
    survives::<Jsonl>(50);
}

#[test]
fn nothing_is_lost_or_doubled_on_codex() {
    survives::<Codex>(5);
}
