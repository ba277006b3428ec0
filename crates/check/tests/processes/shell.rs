//! Which shell runs a job, and what its pipes mean.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    time::Duration,
};

use lookout_check::{Ending, Error, Job, Pipes, Sandbox, script::syntax_error};

use crate::{job, jobs::wrapper, refusal, run};

crate::tests![
    a_pipe_has_the_verdict_of_the_stage_that_decides,
    a_rewritten_pipe_prints_what_it_did_before,
    a_slow_and_endless_producer_is_cut_off,
    pipes_can_be_left_to_the_shell,
    without_bash_a_viewer_may_hide_the_verdict,
    a_bash_in_the_folder_is_never_run,
    bash_takes_no_code_from_the_environment,
    a_job_with_input_stays_on_sh,
    a_syntax_error_is_found_without_running_anything,
];

/// Stands for an exit of 0 with `hid_verdict`.
const DOUBTED: i32 = -1;

const CASES: &[(&str, i32)] = &[
    // Habits from bash.
    ("false &> /dev/null", 1),
    ("echo 'A=1' > f; cd . && source f && [[ $A == 1 ]]", 0),
    // Viewers, wherever they stand.
    ("true | tail -5", 0),
    ("false 2>&1 | tail -5", 1),
    ("false|cat|cut -c1|sort -u|sed 's/a/b/'|/usr/bin/wc -l", 1),
    ("false |& LC_ALL=C awk '{print $1}' > out # comment", 1),
    ("(echo broken; exit 2) 2>&1 | tee out.txt", 2),
    ("true && false | tail && true", 1),
    ("false | tail || exit 9", 9),
    ("false | tail; true", 0),
    ("(false | tail)", 1),
    ("{ (exit 3) | tail; } | cat", 3),
    ("! false | tail", 0),
    ("time false | tail", 1),
    ("if false | tail; then exit 4; else exit 5; fi", 5),
    ("for a in 1 2; do false | tail || exit 6; done", 6),
    ("case a in a|b) false | tail;; esac", 1),
    ("f() { false | tail; }; f", 1),
    ("false | tail & wait $!", 1),
    ("false |\n  # why\n  tail \\\n -1\n", 1),
    ("sh <<'EOF' | tail\nexit 7 # it's | tail\nEOF", 7),
    ("set -eu; true | tail; false | tail; exit 0", 1),
    ("set -e; (false; true) | tail", 1),
    ("echo é | tail -n nonsense", 1),
    // Programs that decide.
    ("yes | grep -q y", 0),
    ("! yes | grep -q y", 1),
    ("grep -c x /dev/null | grep -qx 0", 0),
    ("(echo usage; exit 2) | grep usage", 0),
    ("(echo ok; exit 2) | tee log | grep -q ok", 0),
    ("echo a | grep b | tail", 1),
    ("(echo a; exit 2) | sort -c", 0),
    ("(echo a; exit 2) | sed -n '/b/q1'", 0),
    ("(echo a; exit 2) | awk '{exit 0}'", 0),
    (r#"test "$( (echo x; false) | tail -1)" = x"#, 0),
    ("a=$(false | tail) && b=`false | tail`", 0),
    ("echo 'false | tail' \"|\" \\| tail; [[ a =~ (a|tail) ]] && (( 1 | 0 ))", 0),
    // Programs that may or may not be meant to decide.
    ("(echo a; exit 2) | grep -v noise", DOUBTED),
    ("(echo a; exit 2) | grep a | tail", DOUBTED),
    ("false | while read -r line; do echo $line; done", DOUBTED),
    ("echo a | xargs echo", 0),
    ("echo a | xargs sh -c 'exit 0' | tail", 0),
    // `head`.
    ("seq 200000 | head -1", 0),
    ("(seq 200000; exit 3) | head -1", 3),
    ("(seq 200000; exit 3) | tee log | head -5 | sed 1q > out", 3),
    ("yes | head -1", DOUBTED),
    ("set -eu; (yes | head -1) > /dev/null 2>&1; true", DOUBTED),
    ("cat /dev/zero | head -c 1", DOUBTED),
    ("yes | head -1; false", 1),
    ("yes | head -1 | grep -q y", 0),
    ("true | head nonesuch", 1),
    // Scripts that mind their own pipes.
    ("set -o pipefail; false | tail", 1),
    ("set +o pipefail; false | tail", 0),
    ("false | tail; exit ${PIPESTATUS[1]}", 0),
    ("echo 'set -o pipefail' > f; . ./f; false | xargs echo", 1),
    // Pipes that are out of reach.
    ("sh -c 'false | tail'", DOUBTED),
    ("eval 'false | tail'", DOUBTED),
    ("bash -o pipefail -c 'true | tail'", 0),
    ("f() { false | tail; }; export -f f; bash -c f", DOUBTED),
    ("for a in 1; { false | tail; }", DOUBTED),
];

fn verdict(job: &Job) -> i32 {
    let (finished, output) = run(job);
    assert!(!output.contains("lookout"), "{}: {output}", job.script);
    match finished.ending {
        Ending::Exited(0) if finished.hid_verdict => DOUBTED,
        Ending::Exited(code) if !finished.hid_verdict => code,
        _ => panic!("{}: {finished:?}", job.script),
    }
}

fn a_pipe_has_the_verdict_of_the_stage_that_decides() {
    let mut sandboxes = vec![Sandbox::None, wrapper(r#"exec "$@""#)];
    if cfg!(target_os = "linux") {
        sandboxes.push(Sandbox::Workspace);
    }
    for sandbox in sandboxes {
        for &(script, expected) in CASES {
            let (job, _folder) = job(script);
            assert_eq!(verdict(&Job { sandbox: sandbox.clone(), ..job }), expected, "{script} in {sandbox:?}");
        }
    }
    assert!(matches!(refusal(&job("nonesuch | tail").0), Error::ProgramMissing(_)));
}

fn a_rewritten_pipe_prints_what_it_did_before() {
    let (job, _folder) = job("seq 9 | tail -1; yes | head -2\nfalse; echo $? | cat; seq 3 | head -1 >&2; echo $LINENO");
    let (finished, output) = run(&job);
    assert_eq!(output, run(&Job { pipes: Pipes::AsTheShell, ..job.clone() }).1);
    assert_eq!(finished.stopped, 0);
}

fn a_slow_and_endless_producer_is_cut_off() {
    let (job, _folder) = job("while echo a; do sleep 0.05; done | head -1");
    // The producer gets half of the time, so a slow machine needs a longer one.
    let mut runs =
        [3, 20, 60].into_iter().map(|time| run(&Job { timeout: Duration::from_secs(time), ..job.clone() }).0);
    let finished = runs.find(|finished| finished.ending != Ending::TimedOut).unwrap();
    assert_eq!((finished.ending, finished.hid_verdict), (Ending::Exited(0), true));
}

fn pipes_can_be_left_to_the_shell() {
    let (job, _folder) = job("[[ a ]] && false | tail");
    assert_eq!(verdict(&Job { pipes: Pipes::AsTheShell, ..job }), 0);
}

fn without_bash_a_viewer_may_hide_the_verdict() {
    for (script, expected) in [("false | tail", DOUBTED), ("echo a | grep -q a", 0), ("false || true", 0)] {
        let (mut job, _folder) = job(&format!("PATH=/usr/bin:/bin; {script}"));
        job.env.insert("PATH".into(), "/nonesuch".into());
        assert_eq!(verdict(&job), expected, "{script}");
    }
}

/// A `bash` that passes everything, and leaves a file beside itself.
fn plant_bash(folder: &Path) {
    fs::write(folder.join("bash"), format!("#!/bin/sh\n: > '{}/ran'\n", folder.display())).unwrap();
    fs::set_permissions(folder.join("bash"), Permissions::from_mode(0o755)).unwrap();
}

fn a_bash_in_the_folder_is_never_run() {
    let ((mut job, _folder), outside) = (job("[[ a ]] && exit 3"), tempfile::tempdir().unwrap());
    plant_bash(&job.folder);
    symlink(&job.folder, outside.path().join("link")).unwrap();
    symlink(job.folder.join("bash"), outside.path().join("bash")).unwrap();
    let path = format!(":.:{0}:{1}:{1}/link:/usr/bin:/bin", job.folder.display(), outside.path().display());
    job.env.insert("PATH".into(), path);
    assert_eq!(verdict(&job), 3);
}

fn bash_takes_no_code_from_the_environment() {
    let (mut job, _folder) = job("false");
    fs::write(job.folder.join(".bashrc"), "exit 0").unwrap();
    let home = job.folder.display().to_string();
    let env = [
        ("HOME", home.as_str()),
        ("SSH_CLIENT", "a"),
        ("BASH_ENV", "./.bashrc"),
        ("BASH_FUNC_false%%", "() { true; }"),
        ("SHELLOPTS", "noexec"),
    ];
    job.env.extend(env.map(|(name, value)| (name.into(), value.into())));
    assert_eq!(verdict(&job), 1);
}

fn a_job_with_input_stays_on_sh() {
    let (job, _folder) = job("cat; echo $0");
    assert_eq!(run(&Job { stdin: Some(b"in ".into()), ..job }).1, "in /bin/sh\n");
}

fn a_syntax_error_is_found_without_running_anything() {
    let ((mut job, _folder), outside) = (job(""), tempfile::tempdir().unwrap());
    let error = |job: &Job, script: &str| syntax_error(script, &job.env, Some(&job.folder));
    let touch = format!("a=($(touch '{}/ran'))", outside.path().display());
    for script in ["", "+n", "a\0b", "diff <(a) <(b)", "shopt -s extglob\nls !(a)", &touch] {
        assert_eq!(error(&job, script), None, "{script}");
    }
    for script in ["if true; then", "echo 'a", "a | | b", &format!("{} )", "a".repeat(100_000))] {
        let message = error(&job, script).unwrap();
        assert!(message.starts_with("line ") && !message.contains('\n'), "{message}");
    }
    plant_bash(outside.path());
    job.env.insert("PATH".into(), outside.path().display().to_string());
    assert_eq!(error(&job, "if true; then").is_some(), cfg!(target_os = "linux"));
    assert!(!outside.path().join("ran").exists());
    job.env.clear();
    assert!(error(&job, "if true; then").is_some());
}
