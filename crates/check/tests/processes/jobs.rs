//! What a job gets, and what its caller learns.

use std::{fs::File, time::Duration};

use lookout_check::{Cancel, Ending, Error, Job, Keepers, Sandbox, Wrapper, feed};

use crate::{PATIENCE, job, read, refusal, run, run_and, try_run};

crate::tests![
    both_streams_come_in_order_with_the_exit_code,
    a_job_gets_only_its_own_environment_and_no_input,
    a_signal_is_an_ending,
    large_output_arrives_whole,
    endless_output_can_be_cancelled,
    a_job_that_cannot_start_is_an_error,
    a_job_waits_for_its_lock,
    a_helper_is_fed_and_its_failure_is_one_line,
    a_wrapper_sees_nothing_of_the_jobs_environment,
    a_wrapper_that_never_starts_the_job_is_an_error,
];

fn both_streams_come_in_order_with_the_exit_code() {
    let (job, _folder) = job("echo 1; echo 2 >&2; echo 3; exit 7");
    let (finished, output) = run(&job);
    assert_eq!((finished.ending, finished.stopped, output.as_str()), (Ending::Exited(7), 0, "1\n2\n3\n"));
    let fed = |script| feed(script, Vec::new(), job.timeout, &Cancel::new().unwrap());
    assert_eq!(fed("echo 1; echo 2 >&2; echo 3").unwrap(), "1\n3\n");
    assert_eq!(fed(&job.script).unwrap_err(), "the command exited 7: 2");
}

fn a_job_gets_only_its_own_environment_and_no_input() {
    let (mut job, _folder) = job(r#"cat; echo "$MINE ${CARGO_PKG_NAME-unset} $PWD""#);
    job.env.insert("MINE".into(), "mine".into());
    assert_eq!(run(&job).1, format!("mine unset {}\n", job.folder.display()));
}

fn a_signal_is_an_ending() {
    assert_eq!(run(&job("kill -TERM 0; sleep 600").0).0.ending, Ending::Signalled(15));
    #[cfg(target_os = "linux")]
    assert_eq!(run(&job("kill -40 $$").0).0.ending, Ending::Signalled(40));
}

fn large_output_arrives_whole() {
    let (job, _folder) = job("head -c 100000000 /dev/zero");
    let mut length = 0;
    let finished = Keepers::new(None).run(&job, &Cancel::new().unwrap(), &mut |bytes| length += bytes.len()).unwrap();
    assert_eq!((finished.ending, length), (Ending::Exited(0), 100_000_000));
}

fn endless_output_can_be_cancelled() {
    let ((job, _folder), cancel) = (job("yes"), Cancel::new().unwrap());
    assert_eq!(Keepers::new(None).run(&job, &cancel, &mut |_| cancel.cancel()).unwrap().ending, Ending::Cancelled);
}

fn a_job_that_cannot_start_is_an_error() {
    let (job, folder) = job("nonesuch --all");
    assert!(matches!(refusal(&job), Error::ProgramMissing(name) if name == "nonesuch"));
    assert_eq!(run(&Job { script: "./nonesuch".into(), ..job.clone() }).0.ending, Ending::Exited(127));
    assert!(matches!(refusal(&Job { script: "a\0b".into(), ..job.clone() }), Error::System(_)));
    drop(folder);
    assert!(matches!(refusal(&job), Error::FolderGone(_)));
}

fn a_job_waits_for_its_lock() {
    let (mut first, _folder) = job("touch ready; sleep 600");
    let lock = first.folder.join("lock");
    first.lock = Some(lock.clone());
    run_and(&first, |cancel_first| {
        assert!(File::open(&lock).unwrap().try_lock().is_err());
        let cancelled = Cancel::new().unwrap();
        cancelled.cancel();
        let second = Job { script: "touch second".into(), ..first.clone() };
        let finished = try_run(&second, &cancelled).unwrap().0;
        assert_eq!((finished.ending, finished.took), (Ending::Cancelled, Duration::ZERO));
        assert!(!first.folder.join("second").exists());
        cancel_first.cancel();
        assert_eq!(run(&second).0.ending, Ending::Exited(0));
    });
}

fn a_helper_is_fed_and_its_failure_is_one_line() {
    let cancel = Cancel::new().unwrap();
    let feed = |script, timeout| feed(script, vec![b'x'; 300_000], timeout, &cancel);
    assert_eq!(feed("cat; echo noise >&2", PATIENCE).unwrap().len(), 300_000);
    assert_eq!(feed(r#"printf %s "$PATH""#, PATIENCE).ok(), std::env::var("PATH").ok());
    assert_eq!(feed("head -c 9000000 /dev/zero", PATIENCE).unwrap().len(), 1 << 20);
    assert_eq!(feed(r"printf 'no\n\033[1mway' >&2; exit 3", PATIENCE).unwrap_err(), "the command exited 3: no way");
    assert_eq!(feed("exec sleep 600", Duration::from_millis(50)).unwrap_err(), "the command timed out after 50ms");
}

pub(crate) fn wrapper(script: &str) -> Sandbox {
    let argv = ["/bin/sh", "-c", script, "wrapper"].map(String::from).into();
    Sandbox::Wrapper(Wrapper { argv, env: [("ITS".into(), "its".into()), ("TMPDIR".into(), "/its".into())].into() })
}

fn a_wrapper_sees_nothing_of_the_jobs_environment() {
    let (mut job, _folder) = job(r#"echo "$MINE|${ITS-}|$TMPDIR|${LOOKOUT_CHECK-}"; exit 4"#);
    let env = [("MINE", "it's $secret\n`x`"), ("TMPDIR", "/mine"), ("not a name", "x"), ("UID", "1")];
    job.env.extend(env.map(|(name, value)| (name.into(), value.into())));
    job.sandbox = wrapper(r#"echo noise; echo "${MINE-unset} $*" > seen; exec "$@""#);
    let (finished, output) = run(&job);
    assert_eq!((finished.ending, output.as_str()), (Ending::Exited(4), "it's $secret\n`x`||/its|\n"));
    assert!(read(&job, "seen").starts_with("unset ") && !read(&job, "seen").contains("secret"));
}

fn a_wrapper_that_never_starts_the_job_is_an_error() {
    let (job, _folder) = job("true");
    let absent = Sandbox::Wrapper(Wrapper { argv: vec!["./nonesuch".into()], env: [].into() });
    for (sandbox, said) in [
        (wrapper("echo no namespaces >&2; exit 1"), "exited 1 before the check started: no namespaces"),
        (wrapper("exit 0"), "exited 0"),
        (wrapper(r#"unset LOOKOUT_CHECK; exec "$@""#), "exited 0"),
        (absent, "nonesuch"),
    ] {
        let error = refusal(&Job { sandbox, ..job.clone() });
        assert!(matches!(&error, Error::Sandbox(why) if why.contains(said)), "{error}");
    }
}
