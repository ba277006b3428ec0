//! `lookout demo`: a scripted daemon with a lead and three tasks, beside a real service on a temporary home.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command as Process, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use lookout_core::Options;
use lookout_protocol::{
    Client, Error, Home, Result, client,
    request::{Claim, Command, SetTarget},
    view::{GoalView, StatusView},
};
use lookout_ui::style::{FAINT, STRONG, paint};
use nix::sys::signal::{SigSet, Signal};
use serde_json::{Value, json};

use super::Printer;

const ENDS_WITHIN: Duration = Duration::from_secs(14);
const TURN_TAKES: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(10);
const LEAD: &str = "lead";
const CONFIG: &str = "[hosts.demo]\nkind = \"jsonl\"\nevents = \"events.jsonl\"\ninbox = \"inbox.jsonl\"\n";

struct Task {
    name: &'static str,
    goal: &'static str,
    check: &'static str,
    /// For each turn, what it writes to `code.sh` and what it replies. The last is repeated.
    turns: &'static [(&'static str, &'static str)],
}

const TASKS: [Task; 3] = [
    Task {
        name: "shop.fix",
        goal: "the total of 2 and 3 is 5",
        check: "set -- 2 3; total=$(eval \"$(cat code.sh)\"); echo \"the total is $total\"; test \"$total\" = 5",
        turns: &[
            ("echo $1$2", "Fixed the total."),
            ("echo $(($1 * $2))", "Now it is right."),
            ("echo $(($1 + $2))", "It adds them now."),
        ],
    },
    Task {
        name: "shop.pay",
        goal: "a test payment goes through",
        check: "sh code.sh",
        turns: &[("echo 'no merchant account'; exit 1", "GOAL BLOCKED: only a person can open the merchant account.")],
    },
    Task {
        name: "shop.tax",
        goal: "the tax on 100 is 19",
        check: "tax=$(sh code.sh); echo \"the tax is $tax\"; test \"$tax\" = 19",
        turns: &[("echo 7", "That should do it."), ("echo 7", "I tried again.")],
    },
];

struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id() as i32), Signal::SIGTERM);
        let _ = self.0.wait();
    }
}

struct Daemon {
    root: PathBuf,
    events: File,
}

impl Daemon {
    fn log(&mut self, event: &Value) -> std::io::Result<()> {
        self.events.write_all(format!("{event}\n").as_bytes())
    }

    fn create(&mut self, name: &str, lead: Option<&str>) -> std::io::Result<()> {
        let folder = self.root.join(name);
        fs::create_dir(&folder)?;
        fs::write(folder.join("code.sh"), "exit 1\n")?;
        self.log(&json!({"event": "agent_created", "agent": name, "name": name, "lead": lead, "cwd": folder.to_string_lossy()}))
    }

    fn take_turn(&mut self, task: &Task, turn: usize, message: &Value) -> std::io::Result<&'static str> {
        let (agent, (code, reply)) = (task.name, task.turns[turn.min(task.turns.len()) - 1]);
        self.log(&json!({"event": "turn_started", "agent": agent, "turn": turn, "message": message}))?;
        sleep(TURN_TAKES);
        fs::write(self.root.join(agent).join("code.sh"), code)?;
        self.log(&json!({"event": "tool_called", "agent": agent, "turn": turn, "tool": "edit"}))?;
        self.log(&json!({"event": "turn_ended", "agent": agent, "turn": turn, "status": "completed", "reply": reply}))?;
        Ok(reply)
    }
}

pub(super) fn run(printer: Printer) -> Result<()> {
    let root =
        tempfile::Builder::new().prefix("lookout-demo-").tempdir().map_err(Error::cannot("make a temporary folder"))?;
    let say = |text: String| {
        if !printer.json {
            printer.print(&(), |()| text);
        }
    };
    say(
        "The agents in this demo are scripted, and no model is called. The service, the store and the checks are real."
            .into(),
    );
    let (news, goals) = play(root.path(), &say).map_err(Error::cannot("finish the demo"))?;
    printer.print(&json!({"scripted": true, "news": news, "goals": goals}), |_| {
        let next = "Nothing is left behind. To do this with real agents, see docs/guides/leads-and-worktrees.md.";
        format!("\n{}\n{}\n\n{next}", paint(STRONG, "All that the lead heard:"), news.join("\n"))
    });
    Ok(())
}

fn play(root: &Path, say: &dyn Fn(String)) -> Result<(Vec<String>, Vec<GoalView>), Box<dyn std::error::Error>> {
    let began = Instant::now();
    let home = Home::new(Some(&root.join("home")))?;
    home.create()?;
    fs::write(&home.config, CONFIG)?;
    let mut daemon = Daemon { root: root.into(), events: File::create(home.state.join("events.jsonl"))? };
    let mut serve = Process::new(std::env::current_exe()?);
    serve
        .arg("serve")
        .arg("--home")
        .arg(&home.state)
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stderr(Stdio::null());
    let mut service = Service(serve.spawn()?);
    // Ctrl-C stops the service, and the demo then tidies up after it.
    [Signal::SIGINT, Signal::SIGTERM].into_iter().collect::<SigSet>().thread_block()?;
    let mut pause = || {
        sleep(POLL);
        let is_on = began.elapsed() < ENDS_WITHIN && matches!(service.0.try_wait(), Ok(None));
        is_on.then_some(()).ok_or("its service stopped, or took too long")
    };
    let lead = Client::new(home.clone(), Some(Claim::Id(format!("demo:{LEAD}"))));
    while lead.ask::<StatusView>(Command::Status).is_err() {
        pause()?;
    }
    daemon.create(LEAD, None)?;
    for task in &TASKS {
        daemon.create(task.name, Some(LEAD))?;
        let options =
            Options { text: Some(task.goal.into()), checks: Some(vec![task.check.into()]), ..Options::default() };
        lead.ask::<GoalView>(Command::Set {
            whom: SetTarget::Agent(task.name.into()),
            options: options.into(),
            environment: client::environment(&[]),
        })?;
        say(format!("The lead gives {} a goal: {}.", paint(STRONG, task.name), task.goal));
    }
    let (mut seen, mut turns, mut news) = (HashSet::new(), [0; TASKS.len()], Vec::new());
    while news.len() < TASKS.len() {
        pause()?;
        let inbox = fs::read_to_string(home.state.join("inbox.jsonl")).unwrap_or_default();
        let messages = inbox.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        for message in messages.filter(|message| seen.insert(message["id"].to_string())) {
            match TASKS.iter().zip(&mut turns).find(|(task, _)| message["agent"] == task.name) {
                None => news.push(message["text"].as_str().unwrap_or_default().to_owned()),
                Some((task, turn)) => {
                    *turn += 1;
                    let reply = daemon.take_turn(task, *turn, &message["id"])?;
                    say(format!(
                        "  {} {} turn {turn}: \"{reply}\"",
                        paint(STRONG, task.name),
                        paint(FAINT, "is sent its failing check, and answers in")
                    ));
                }
            }
        }
    }
    Ok((news, lead.ask(Command::List { all: true })?))
}
