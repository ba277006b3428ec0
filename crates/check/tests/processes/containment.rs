//! Nothing that a job starts outlives it, however it ends.

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use lookout_check::{Ending, Job, descends_from_check};
use nix::{
    sys::{
        signal::{Signal, kill},
        wait::waitpid,
    },
    unistd::Pid,
};

use crate::{job, job_in, read, run, run_and, run_tagged_and, wait_until};

crate::tests![
    nothing_survives_an_exit,
    nothing_survives_a_timeout,
    nothing_survives_a_cancel,
    nothing_survives_a_killed_keeper_but_the_callers_other_children,
    nothing_survives_a_stopped_keeper,
    nothing_survives_a_killed_caller,
    a_process_is_asked_before_it_is_killed,
    only_a_tagged_jobs_processes_descend_from_a_check,
];

/// Six ways to stay behind. Each holds the output open, and adds its id to `pids`.
const SURVIVORS: &str = r#"
    stay='echo $$ >> pids; exec sleep 600'
    : > pids
    sh -c "$stay" &
    sh -c "trap '' TERM HUP; $stay" &
    timeout 600 sh -c "$stay" &
    setsid sh -c "$stay" &
    (setsid sh -c "$stay" &)
    env -i setsid sh -c "$stay" &
    until [ "$(wc -l < pids)" -eq 6 ]; do sleep 0.01; done
    echo $PPID > keeper
    touch ready
"#;

fn staying() -> String {
    format!("{SURVIVORS} sleep 600")
}

fn pids(job: &Job, file: &str) -> Vec<i32> {
    read(job, file).lines().map(|line| line.parse().unwrap()).collect()
}

fn keeper(job: &Job) -> Pid {
    Pid::from_raw(pids(job, "keeper")[0])
}

fn survivors(job: &Job) -> usize {
    pids(job, "pids").iter().filter(|pid| Path::new(&format!("/proc/{pid}")).exists()).count()
}

fn nothing_survives_an_exit() {
    let (job, _folder) = job(SURVIVORS);
    let finished = run(&job).0;
    assert_eq!((finished.ending, survivors(&job), finished.unkillable), (Ending::Exited(0), 0, 0));
    assert!(finished.stopped >= 6);
}

fn nothing_survives_a_timeout() {
    // The clock starts before the survivors do, so a slow machine gets more time.
    let all_started = [1, 10, 60].into_iter().any(|seconds| {
        let (job, _folder) = job(&staying());
        assert_eq!(run(&Job { timeout: Duration::from_secs(seconds), ..job.clone() }).0.ending, Ending::TimedOut);
        let all_started = job.folder.join("ready").exists();
        assert!(!all_started || survivors(&job) == 0);
        all_started
    });
    assert!(all_started);
}

fn nothing_survives_a_cancel() {
    let (job, _folder) = job(&staying());
    let finished = run_and(&job, |cancel| {
        assert_eq!(survivors(&job), 6);
        cancel.cancel();
    });
    assert_eq!((finished.ending, survivors(&job)), (Ending::Cancelled, 0));
}

fn nothing_survives_a_killed_keeper_but_the_callers_other_children() {
    let ((job, _folder), (other, _other_folder)) = (job(&staying()), job("touch ready; sleep 600"));
    let (mut bystander, mut other_ending) = (None, None);
    run_and(&job, |_| {
        bystander = Some(Command::new("cat").stdin(Stdio::piped()).spawn().unwrap());
        let finished = run_and(&other, |cancel_other| {
            kill(keeper(&job), Signal::SIGKILL).unwrap();
            wait_until(|| survivors(&job) == 0);
            cancel_other.cancel();
        });
        other_ending = Some(finished.ending);
    });
    assert_eq!(other_ending, Some(Ending::Cancelled));
    assert!(bystander.unwrap().wait().unwrap().success());

    let suicidal = Job { script: format!("{SURVIVORS} kill -KILL $PPID; sleep 600"), ..job.clone() };
    assert_eq!((run(&suicidal).0.ending, survivors(&job)), (Ending::Signalled(9), 0));
}

fn nothing_survives_a_stopped_keeper() {
    let (job, _folder) = job(&staying());
    let finished = run_and(&job, |cancel| {
        kill(keeper(&job), Signal::SIGSTOP).unwrap();
        cancel.cancel();
    });
    assert_eq!((finished.ending, survivors(&job)), (Ending::Cancelled, 0));
}

/// The body of the caller that the next test kills.
pub(crate) fn call(folder: &str) {
    run(&job_in(folder.into(), &staying()));
}

fn nothing_survives_a_killed_caller() {
    let (job, _folder) = job("");
    let mut caller = Command::new(std::env::current_exe().unwrap()).arg("__call").arg(&job.folder).spawn().unwrap();
    wait_until(|| job.folder.join("ready").exists());
    caller.kill().unwrap();
    caller.wait().unwrap();
    // Its keeper has fallen to this process.
    waitpid(keeper(&job), None).unwrap();
    assert_eq!(survivors(&job), 0);
}

fn a_process_is_asked_before_it_is_killed() {
    let (job, _folder) = job("trap 'echo tidy > left; exit' TERM; touch ready; while :; do sleep 0.01; done");
    run_and(&job, |cancel| cancel.cancel());
    assert_eq!(read(&job, "left"), "tidy\n");
}

fn only_a_tagged_jobs_processes_descend_from_a_check() {
    for tag in [Some("ours"), Some("theirs"), None] {
        let (job, _folder) = job(&staying().replace("trap '' TERM HUP;", ""));
        run_tagged_and(tag, &job, |cancel| {
            let answers: Vec<bool> = pids(&job, "pids").iter().map(|&pid| descends_from_check(pid, "ours")).collect();
            cancel.cancel();
            assert_eq!(answers, [tag == Some("ours"); 6]);
        });
    }
    for pid in [0, 1, Pid::this().as_raw(), Pid::parent().as_raw()] {
        assert!(!descends_from_check(pid, "ours"), "{pid}");
    }
    assert!(descends_from_check(i32::MAX, "ours"), "a walk that fails");
}
