//! Plays one goal from `set` to its news, with a restore, while the service's Nth file or process call fails.
//!
//! N goes up until a run meets no fault. By default it takes large strides, and `LOOKOUT_FAULT_STRIDE=1` tries every N.

mod injector;

use std::{cell::Cell, collections::BTreeMap, fs, panic, path::Path};

use lookout_fuzz::variable;
use lookout_tests::{
    Agent, Host, Jsonl, Lookout, Outcome, Scratch, Text, eventually, wait_long_until, wait_until, write,
};

use self::injector::{Fault, Injector};

const DEFAULT_STRIDE: u64 = 67;
/// A protected file that cannot be read counts as changed, which costs the agent a turn.
const MAX_EXTRA_TURNS: usize = 2;

struct Run {
    lookout: Lookout,
    host: Jsonl,
    injector: Injector,
    was_restarted: Cell<bool>,
}

fn files(folder: &Path) -> BTreeMap<String, String> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap());
    // A restore that fails may leave a draft of its own behind, which the next one removes.
    let entries = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(".lookout-draft-"));
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap())).collect()
}

impl Run {
    /// A service that gives up is started again, as its manager would do.
    fn keep_service_running(&self) {
        if !self.injector.service_is_alive() && !self.was_restarted.replace(true) {
            self.lookout.start();
        }
    }

    /// Repeats a command as a person would, until it works or gives one of these final answers.
    fn insist(&self, args: &[&str], final_answers: &[&str]) -> Outcome {
        eventually(&format!("{args:?} to work"), || {
            self.keep_service_running();
            let outcome = self.lookout.run(args);
            let is_final = final_answers.iter().any(|answer| outcome.stderr.contains(answer));
            (outcome.status.success() || is_final).then_some(outcome)
        })
    }

    /// Waits for a continuation or for the news, and says whether it was the news.
    fn has_ended(&self, task: &Agent, lead: &Agent) -> bool {
        let has_news = || !self.host.messages(lead, "news").is_empty();
        wait_long_until("a continuation or news", || {
            self.keep_service_running();
            self.host.has_work(task) || has_news()
        });
        has_news()
    }

    fn play(&self, scratch: &Scratch) {
        let lead = self.host.create_agent(scratch.folder("lead"));
        let task = self.host.create_task(&lead, "task");
        for (name, text) in [("answer", "wrong"), ("expected", "right"), ("notes", "mine")] {
            write(task.folder.join(name), text);
        }
        let start = files(&task.folder);
        self.host.prompt(&task, "get to work");
        self.insist(&["set", &task.id, "it is right", "--check", "cmp answer expected", "--protect", "expected"], &[]);

        self.host.shell(&task, "printf wrong >expected; rm notes; echo draft >new");
        self.host.reply(&task, "Done.");
        assert!(!self.has_ended(&task, &lead), "it ended: {}", self.host.news(&lead));
        self.host.turn(&task);
        self.insist(&["pause", "g1"], &[]);
        self.host.reply(&task, "Stopped.");
        self.restore_and_undo(&task, &start);

        self.wait_until_log_is_read();
        self.host.prompt(&task, "put it right");
        self.insist(&["resume", "g1"], &[]);
        self.host.shell(&task, "printf right | tee answer >expected");
        let mut turns = 0;
        loop {
            self.host.reply(&task, "Done.");
            if self.has_ended(&task, &lead) {
                break;
            }
            turns += 1;
            assert!(turns <= MAX_EXTRA_TURNS, "it does not pass:\n{}", self.host.turn(&task));
        }
        let goals = self.insist(&["list", "--all", "--json"], &[]).json();
        assert_eq!((goals.as_array().unwrap().len(), goals[0]["status"].as_str()), (1, Some("met")), "{goals}");
        assert_eq!(goals[0]["turns"], 2 + turns);
        let counts = [self.host.messages(&task, "continue").len(), self.host.messages(&lead, "news").len()];
        assert_eq!(counts, [1 + turns, 1], "continuations and news");
    }

    /// The log has no times. So a turn that ended during the pause would count, if it were first read after `resume`.
    fn wait_until_log_is_read(&self) {
        wait_until("the log to be read", || {
            self.insist(&["status", "--json"], &[]).json()["hosts"][0]["reachable"] == true
        });
    }

    fn restore_and_undo(&self, task: &Agent, start: &BTreeMap<String, String>) {
        let before = files(&task.folder);
        let restored = self.insist(&["restore", "g1", "start", "--json"], &["has no snapshot"]);
        if !restored.status.success() {
            return assert_eq!(files(&task.folder), before);
        }
        let said = restored.json();
        let is_whole = [&said["left_alone"], &said["warnings"]].iter().all(|list| list.as_array().unwrap().is_empty());
        assert!(!is_whole || files(&task.folder) == *start, "{said}: {:?}", files(&task.folder));
        // A restore is repeated when its answer is lost, so the state to go back to is the oldest that one replaced.
        wait_until("the work to come back", || {
            let undo = |number: u32| format!("undo:{number}");
            let exists = |number: &u32| {
                self.insist(&["restore", "g1", &undo(*number), "--dry-run"], &["nothing to undo"]).status.success()
            };
            let oldest = (1..).take_while(exists).last().expect("a restore on record");
            self.lookout.run(&["restore", "g1", &undo(oldest)]).status.success() && files(&task.folder) == before
        });
    }
}

/// Says whether the fault came.
fn survives(fault: Fault) -> bool {
    let scratch = Scratch::default();
    let host = Jsonl::start(&scratch);
    let lookout = Lookout::new(&scratch, &host.config());
    let injector = Injector::start(&scratch, &lookout, fault);
    let run = Run { lookout, host, injector, was_restarted: Cell::new(false) };
    let played = panic::catch_unwind(panic::AssertUnwindSafe(|| {
        run.play(&scratch);
        // The async runtime panics if it cannot write to its own event counter, which no real system refuses.
        if fault.calls != "write" {
            run.injector.log().lacks("panicked");
        }
    }));
    assert!(played.is_ok(), "{fault:?}\n{}\n{}", run.injector.failed_calls().join("\n"), run.injector.log());
    run.injector.has_struck()
}

fn sweep(calls: &'static str, error: &'static str) {
    let stride = variable("LOOKOUT_FAULT_STRIDE").unwrap_or(DEFAULT_STRIDE);
    let first = variable("LOOKOUT_FAULT_FROM").unwrap_or(1);
    for is_spell in [false, true] {
        let mut numbers = (first..).step_by(stride as usize);
        let last = numbers.find(|&number| !survives(Fault { calls, error, number, is_spell })).unwrap();
        assert!(last > 1, "the service made no call of {calls}");
        eprintln!("{calls}: {} runs met a fault", (last - first) / stride);
    }
}

/// A name with `?` is one that not every architecture has.
macro_rules! sweeps {
    ($($name:ident: $calls:literal fails with $error:literal,)*) => {
        $(#[test] fn $name() { sweep($calls, $error); })*
    };
}

sweeps! {
    opening: "openat" fails with "EMFILE",
    looking_up: "statx" fails with "EIO",
    listing: "getdents64" fails with "EIO",
    reading: "read" fails with "EIO",
    reading_at: "pread64" fails with "EIO",
    writing: "write" fails with "ENOSPC",
    writing_at: "pwrite64" fails with "ENOSPC",
    syncing: "fsync,fdatasync" fails with "EIO",
    making_folders: "?mkdir,mkdirat" fails with "ENOSPC",
    renaming: "?rename,?renameat,renameat2" fails with "EIO",
    removing: "?unlink,unlinkat" fails with "EIO",
    resolving_links: "?readlink,readlinkat" fails with "ENOMEM",
    making_pipes: "pipe2,socketpair" fails with "EMFILE",
    starting_processes_and_threads: "clone,clone3,?vfork" fails with "EAGAIN",
}
