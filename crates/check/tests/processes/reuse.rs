//! A keeper serves one job after another, and no job can tell that it was not the first.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::Path,
    thread,
    time::Duration,
};

use lookout_check::{Cancel, Ending, Isolation, Job, Keepers, Sandbox};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{job, read, wait_until};

crate::tests![
    a_later_job_starts_as_the_first_did,
    a_sandbox_holds_for_its_own_job_only,
    an_earlier_jobs_pipe_does_not_reach_a_later_job,
    a_used_keeper_still_stops_what_a_job_leaves,
    a_job_that_does_not_end_cleanly_is_its_keepers_last,
    a_job_in_a_namespace_has_a_keeper_of_its_own,
    a_job_that_changes_its_keepers_limits_changes_no_later_jobs,
    a_keeper_that_is_killed_or_stopped_between_jobs_fails_no_job,
    only_four_keepers_wait_and_they_end_when_dismissed,
];

/// What a job gave.
struct Ran {
    keeper: Pid,
    ending: Ending,
    output: String,
}

fn run_with(keepers: &Keepers, job: &Job) -> Ran {
    let job = Job { script: format!("echo $PPID > keeper; {}", job.script), ..job.clone() };
    let mut output = Vec::new();
    let finished = keepers.run(&job, &Cancel::new().unwrap(), &mut |bytes| output.extend_from_slice(bytes)).unwrap();
    let keeper = Pid::from_raw(read(&job, "keeper").trim().parse().unwrap());
    Ran { keeper, ending: finished.ending, output: String::from_utf8(output).unwrap() }
}

fn run_script(keepers: &Keepers, script: &str) -> Ran {
    let (job, _folder) = job(script);
    run_with(keepers, &job)
}

fn exists(pid: Pid) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

fn a_later_job_starts_as_the_first_did() {
    let keepers = Keepers::new(None);
    let (look, folder) =
        job("env; nice; umask; ulimit -n; ls /proc/self/fd; grep -E '^(Sig(Blk|Ign)|Seccomp)' /proc/self/status");
    let look = Job { lock: Some(folder.path().join("lock")), ..look };
    let first = run_with(&keepers, &look);
    let (mut other, _folder) = job("umask 077; ulimit -n 50; echo other; exit 3");
    other.env.insert("SECRET".into(), "of another goal".into());
    let other = run_with(&keepers, &other);
    let later = run_with(&keepers, &look);
    assert_eq!((other.ending, other.output.as_str()), (Ending::Exited(3), "other\n"));
    assert_eq!((later.ending, later.output), (Ending::Exited(0), first.output));
    assert_eq!([other.keeper, later.keeper], [first.keeper; 2]);
    File::open(look.lock.unwrap()).unwrap().try_lock().expect("a keeper that waits holds no lock");
}

fn a_sandbox_holds_for_its_own_job_only() {
    let (keepers, outside) = (Keepers::new(None), tempfile::tempdir().unwrap());
    let (free, _folder) = job(&format!("echo written >> {}/file", outside.path().display()));
    let confined = Job { sandbox: Sandbox::Workspace, ..free.clone() };
    let runs = [&free, &confined, &free, &confined].map(|job| run_with(&keepers, job));
    assert_eq!(runs.each_ref().map(|ran| ran.ending), [0, 1, 0, 1].map(Ending::Exited));
    assert_eq!(fs::read_to_string(outside.path().join("file")).unwrap(), "written\n".repeat(2));
    assert!(runs.iter().all(|ran| ran.keeper == runs[0].keeper));
}

fn an_earlier_jobs_pipe_does_not_reach_a_later_job() {
    let keepers = Keepers::new(None);
    let (first, _folder) = job("echo $$ > shell; touch ready; until [ -e go ]; do sleep 0.01; done");
    let (mut pipe, first) = thread::scope(|scope| {
        let running = scope.spawn(|| run_with(&keepers, &first));
        wait_until(|| first.folder.join("ready").exists());
        // As a build daemon does, to which a check has handed its output.
        let pipe = File::options().write(true).open(format!("/proc/{}/fd/1", read(&first, "shell").trim())).unwrap();
        fs::write(first.folder.join("go"), "").unwrap();
        (pipe, running.join().unwrap())
    });
    assert_eq!(pipe.write_all(b"late\n").unwrap_err().kind(), ErrorKind::BrokenPipe);
    let later = run_script(&keepers, "echo own");
    assert_eq!((later.keeper, later.output.as_str()), (first.keeper, "own\n"));
}

fn a_used_keeper_still_stops_what_a_job_leaves() {
    for (last_act, ending) in [("true", Ending::Exited(0)), ("kill -KILL $PPID; sleep 600", Ending::Signalled(9))] {
        let keepers = Keepers::new(None);
        let first = run_script(&keepers, "true");
        let (job, _folder) = job(&format!("setsid sleep 600 & echo $! > left; {last_act}"));
        let later = run_with(&keepers, &job);
        assert_eq!((later.keeper, later.ending), (first.keeper, ending));
        assert!(!exists(Pid::from_raw(read(&job, "left").trim().parse().unwrap())));
    }
}

fn a_job_that_does_not_end_cleanly_is_its_keepers_last() {
    let keepers = Keepers::new(None);
    for script in ["sleep 600 &", "kill -KILL $$", "kill -TERM $PPID; sleep 600"] {
        let keeper = run_script(&keepers, script).keeper;
        wait_until(|| !exists(keeper));
    }
    let keeper = run_script(&keepers, "true").keeper;
    let (slow, _folder) = job("sleep 600");
    let slow = Job { timeout: Duration::from_millis(1), ..slow };
    assert_eq!(keepers.run(&slow, &Cancel::new().unwrap(), &mut |_| {}).unwrap().ending, Ending::TimedOut);
    wait_until(|| !exists(keeper));
}

fn a_job_in_a_namespace_has_a_keeper_of_its_own() {
    let keepers = Keepers::new(None);
    let (plain, _folder) = job("readlink /proc/self/ns/net /proc/self/ns/user");
    let first = run_with(&keepers, &plain);
    let isolated = run_with(&keepers, &Job { isolation: Some(Isolation { overlay: None }), ..plain.clone() });
    // Where a machine forbids namespaces, that job has run as a plain one.
    assert_eq!(isolated.keeper == first.keeper, isolated.output == first.output);
    let later = run_with(&keepers, &plain);
    assert_eq!((later.keeper, later.output), (first.keeper, first.output));
}

fn a_job_that_changes_its_keepers_limits_changes_no_later_jobs() {
    let keepers = Keepers::new(None);
    let look = "nice; ulimit -a; grep Cpus_allowed_list /proc/self/status";
    let first = run_script(&keepers, look);
    let one_core = "taskset -cp $(awk '/Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status) $PPID";
    for change in ["prlimit --pid $PPID --fsize=4096:4096", "renice 19 $PPID", one_core] {
        assert_eq!(run_script(&keepers, change).ending, Ending::Exited(0), "{change}");
        assert_eq!(run_script(&keepers, look).output, first.output, "{change}");
    }
}

fn a_keeper_that_is_killed_or_stopped_between_jobs_fails_no_job() {
    let keepers = Keepers::new(None);
    let mut keeper = run_script(&keepers, "true").keeper;
    for signal in [Signal::SIGKILL, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGSTOP] {
        kill(keeper, signal).unwrap();
        let next = run_script(&keepers, "echo once");
        assert_eq!((next.ending, next.output.as_str()), (Ending::Exited(0), "once\n"), "{signal}");
        wait_until(|| !exists(keeper));
        keeper = next.keeper;
    }
}

fn only_four_keepers_wait_and_they_end_when_dismissed() {
    let (keepers, meeting) = (Keepers::new(None), tempfile::tempdir().unwrap());
    let meet = format!("cd {}; touch $$; until [ $(ls | wc -l) = 6 ]; do sleep 0.01; done", meeting.path().display());
    let all = thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| run_script(&keepers, &meet).keeper)).map(|job| job.join().unwrap())
    });
    let waiting = || all.iter().filter(|&&keeper| exists(keeper)).count();
    wait_until(|| waiting() == 4);
    keepers.dismiss_idle();
    wait_until(|| waiting() == 0);
}
