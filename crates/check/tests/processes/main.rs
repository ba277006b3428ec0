//! Runs real processes. This program is also their keeper, a caller that gets killed, and a probe inside the sandbox.

#[cfg(target_os = "linux")]
mod containment;
mod jobs;
#[cfg(target_os = "linux")]
mod reuse;
#[cfg(target_os = "linux")]
mod sandbox;
mod shell;
#[cfg(target_os = "linux")]
mod views;

use std::{
    fs, panic,
    path::PathBuf,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use lookout_check::{Cancel, Error, Finished, Job, KEEPER_ARG, Keepers, Pipes, Sandbox};
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

type Test = (&'static str, fn());

macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub(crate) const TESTS: &[crate::Test] = &[$((stringify!($name), $name)),*];
    };
}
pub(crate) use tests;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match arguments[..] {
        [KEEPER_ARG, ..] => lookout_check::keeper_main(),
        #[cfg(target_os = "linux")]
        ["__call", folder] => {
            containment::call(folder);
            ExitCode::SUCCESS
        }
        #[cfg(target_os = "linux")]
        ["__probe", kind, address] => sandbox::probe(kind, address),
        #[cfg(target_os = "linux")]
        ["__forbidden"] => {
            views::without_namespaces();
            ExitCode::SUCCESS
        }
        _ => run_tests(&arguments),
    }
}

/// Understands enough of the standard harness's arguments for `cargo test` and nextest.
fn run_tests(arguments: &[&str]) -> ExitCode {
    let mut tests = [jobs::TESTS, shell::TESTS].concat();
    #[cfg(target_os = "linux")]
    tests.extend([containment::TESTS, reuse::TESTS, sandbox::TESTS, views::TESTS].concat());
    let is_value = |at: usize| at > 0 && ["--format", "--test-threads", "--color"].contains(&arguments[at - 1]);
    let filter = (0..arguments.len()).find(|&at| !arguments[at].starts_with('-') && !is_value(at));
    tests.retain(|(name, _)| !arguments.contains(&"--ignored") && filter.is_none_or(|at| name.contains(arguments[at])));
    if arguments.contains(&"--list") {
        tests.iter().for_each(|(name, _)| println!("{name}: test"));
        return ExitCode::SUCCESS;
    }
    lookout_check::adopt_orphans().unwrap();
    let mut failed = 0;
    for (name, test) in &tests {
        let passed = panic::catch_unwind(test).is_ok();
        println!("test {name} ... {}", if passed { "ok" } else { "FAILED" });
        failed += usize::from(!passed);
    }
    println!("\n{} passed; {failed} failed\n", tests.len() - failed);
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn job_in(folder: PathBuf, script: &str) -> Job {
    Job {
        script: script.into(),
        folder,
        env: [("PATH".into(), "/usr/bin:/bin".into())].into(),
        stdin: None,
        timeout: PATIENCE,
        sandbox: Sandbox::None,
        lock: None,
        pipes: Pipes::KeepVerdict,
        isolation: None,
    }
}

/// A job in a folder of its own.
fn job(script: &str) -> (Job, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (job_in(folder.path().into(), script), folder)
}

fn try_run(job: &Job, cancel: &Cancel) -> Result<(Finished, String), Error> {
    let mut output = Vec::new();
    let finished = Keepers::new(None).run(job, cancel, &mut |bytes| output.extend_from_slice(bytes))?;
    Ok((finished, String::from_utf8_lossy(&output).into()))
}

fn run(job: &Job) -> (Finished, String) {
    try_run(job, &Cancel::new().unwrap()).unwrap()
}

fn refusal(job: &Job) -> Error {
    try_run(job, &Cancel::new().unwrap()).unwrap_err()
}

/// Runs the job, and calls `meanwhile` once it has made the file `ready`.
fn run_and(job: &Job, meanwhile: impl FnOnce(&Cancel)) -> Finished {
    run_tagged_and(None, job, meanwhile)
}

fn run_tagged_and(tag: Option<&str>, job: &Job, meanwhile: impl FnOnce(&Cancel)) -> Finished {
    let keepers = Keepers::new(tag);
    let (job, cancel) = (job.clone(), Cancel::new().unwrap());
    let ready = job.folder.join("ready");
    let its_cancel = cancel.clone();
    let running = thread::spawn(move || keepers.run(&job, &its_cancel, &mut |_| {}));
    wait_until(|| ready.exists());
    meanwhile(&cancel);
    running.join().unwrap().unwrap()
}

fn read(job: &Job, file: &str) -> String {
    fs::read_to_string(job.folder.join(file)).unwrap()
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let since = Instant::now();
    while !condition() {
        assert!(since.elapsed() < PATIENCE, "the condition never held");
        thread::sleep(Duration::from_millis(5));
    }
}
