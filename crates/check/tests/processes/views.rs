//! Jobs in scratch views, tried against this test's own files and sockets.
//!
//! Where a machine forbids overlays, the tests prove that the job is refused and runs nothing.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::symlink, process::CommandExt},
    path::Path,
    process::Command,
};

use lookout_check::{Cancel, Ending, Error, Isolation, Job, Overlay, Sandbox};
use lookout_workspace::{
    Deadline,
    scratch::{Edit, Scratch},
};
use nix::unistd::Uid;

use crate::{PATIENCE, job, job_in, jobs::wrapper, refusal, run, try_run};

crate::tests![
    a_view_shows_the_edits_and_keeps_the_writes,
    a_view_keeps_the_sandbox,
    a_view_grants_no_rights,
    a_view_that_cannot_be_mounted_runs_nothing,
    a_view_has_a_loopback_of_its_own,
    views_work_for_an_ordinary_user,
    a_job_runs_without_namespaces_unless_it_needs_an_overlay,
];

const NOBODY: u32 = 65534;
const LIST: &str = "find . -type f | sort | xargs grep ''";

fn succeeds(script: &str, folder: &Path) -> bool {
    run(&job_in(folder.into(), script)).0.ending == Ending::Exited(0)
}

/// Asks the system's own tools, so that a fault of ours is not taken for a limit of the machine.
fn machine_allows_overlays() -> bool {
    let mount = "mount -t overlay -o lowerdir=l,upperdir=u,workdir=w,userxattr overlay l";
    let script = format!("mkdir l u w && unshare -Urm sh -c '{mount} && unshare -U true && chmod -R u+rwx w'");
    succeeds(&script, tempfile::tempdir().unwrap().path())
}

fn in_view(scratch: &Scratch, job: &Job) -> Job {
    let overlay = scratch.layers().map(|(upper, work)| Overlay { at: scratch.folder().into(), upper, work });
    Job {
        script: scratch.command(&job.script),
        folder: scratch.folder().into(),
        env: scratch.environment(&job.env),
        isolation: Some(Isolation { overlay }),
        ..job.clone()
    }
}

/// Each kind of view that works on this machine.
fn views(root: &Path, state: &Path, edits: &[Edit]) -> Vec<Scratch> {
    let copy = Scratch::copy(root, &[], edits, Deadline::after(PATIENCE)).unwrap();
    let overlay = Scratch::overlay(root, state, edits).unwrap();
    if machine_allows_overlays() {
        return vec![copy, overlay];
    }
    assert!(matches!(refusal(&in_view(&overlay, &job_in(root.into(), "touch ran"))), Error::NoOverlay(_)));
    assert!(!root.join("ran").exists());
    vec![copy]
}

fn a_view_shows_the_edits_and_keeps_the_writes() {
    let outside = tempfile::tempdir().unwrap();
    let (root, state) = (outside.path().join("a, b:c"), outside.path().join("state"));
    let make = "mkdir -p 'a, b:c' elsewhere; echo real > elsewhere/f; cd a,*; mkdir -p gone/deep again/deep was_folder
        for f in kept changed removed gone/deep/f again/f again/deep/f was_folder/f was_file; do echo real > $f; done";
    assert!(succeeds(make, outside.path()));
    symlink(outside.path().join("elsewhere"), root.join("link")).unwrap();
    symlink(outside.path().join("elsewhere"), root.join("kept_link")).unwrap();
    let everything = || run(&job_in(outside.path().into(), "find a,* elsewhere -printf '%p %m %s %C@\n' | sort")).1;
    let before = everything();

    let written = ["changed", "again/deep/new", "was_folder", "was_file/new", "link/f"];
    let mut edits: Vec<Edit> =
        written.map(|path| Edit::Write { path: path.into(), contents: b"edit".into(), is_executable: true }).into();
    let removed = ["removed", "gone", "gone/deep/f", "again", "never/there", "kept_link/f"];
    edits.extend(removed.map(|path| Edit::Remove { path: path.into() }));
    edits.push(Edit::Link { path: "new_link".into(), target: "kept".into() });
    let listed =
        "./again/deep/new:edit\n./changed:edit\n./kept:real\n./link/f:edit\n./was_file/new:edit\n./was_folder:edit\n";
    let script = format!(
        "set -e; cd '{}'; {LIST}; test -x changed -a ! -e gone -a ! -e never -a -L kept_link; grep -q real new_link
        echo job >> kept; rm -r changed again; mkdir -p again/locked; echo job > report.xml; chmod 0 again/locked again",
        root.display()
    );
    for sandbox in [Sandbox::None, Sandbox::Workspace, wrapper(r#"exec "$@""#)] {
        for scratch in views(&root, &state, &edits) {
            let job = in_view(&scratch, &Job { sandbox: sandbox.clone(), ..job_in(root.clone(), &script) });
            let (finished, output) = run(&job);
            assert_eq!((finished.ending, output.as_str()), (Ending::Exited(0), listed), "{scratch:?}");
            assert_eq!(run(&Job { script: "cat kept".into(), ..job }).1, "real\njob\n");
            let written = scratch.written().unwrap();
            assert_eq!(fs::read_to_string(written.join("report.xml")).unwrap(), "job\n");
            drop(scratch);
            assert!(!written.parent().unwrap().exists());
        }
    }
    assert_eq!(everything(), before);
}

fn a_view_keeps_the_sandbox() {
    let ((job, _folder), state) = (job(""), tempfile::tempdir().unwrap());
    let script = format!("touch inside \"$TMPDIR/f\" && ! touch '{}/outside'", state.path().display());
    for scratch in views(&job.folder, state.path(), &[]) {
        let job = in_view(&scratch, &Job { script: script.clone(), sandbox: Sandbox::Workspace, ..job.clone() });
        assert_eq!(run(&job).0.ending, Ending::Exited(0));
    }
}

fn a_view_grants_no_rights() {
    let ((mut job, _folder), state) =
        (job("id -u; id -g; grep -E '^Cap(Prm|Eff|Amb)' /proc/self/status"), tempfile::tempdir().unwrap());
    job.env.insert("CALLER".into(), std::process::id().to_string());
    let outside = run(&job).1;
    for scratch in views(&job.folder, state.path(), &[]) {
        assert_eq!(run(&in_view(&scratch, &job)).1, outside);
        if scratch.layers().is_some() {
            let script = r#"here=$PWD; cd /; umount -l "$here"; touch "$here/a"
                unshare -Urm sh -c 'umount -l "$0"; touch "$0/b"' "$here"
                touch "/proc/$CALLER/root$here/c" "/proc/$PPID/root$here/d""#;
            run(&in_view(&scratch, &Job { script: script.into(), ..job.clone() }));
            assert!(scratch.written().unwrap().join("a").exists());
            assert_eq!(fs::read_dir(&job.folder).unwrap().count(), 0);
        }
    }
}

fn a_view_that_cannot_be_mounted_runs_nothing() {
    let (mut job, _folder) = job("touch ran");
    let overlay = Overlay { at: job.folder.clone(), upper: job.folder.join("no"), work: job.folder.join("none") };
    job.isolation = Some(Isolation { overlay: Some(overlay) });
    assert!(matches!(refusal(&job), Error::NoOverlay(_)));
    assert!(!job.folder.join("ran").exists());
}

fn a_view_has_a_loopback_of_its_own() {
    let ((mut job, _folder), state) = (job(""), tempfile::tempdir().unwrap());
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    // An ordinary user may be unable to reach the folder that this program was built in.
    let program = state.path().join("probe");
    fs::copy("/proc/self/exe", &program).unwrap();
    job.env.insert("PROBE".into(), program.display().to_string());
    let can_isolate = succeeds("unshare -n true || unshare -Urn true", &job.folder);
    for scratch in views(&job.folder, state.path(), &[]) {
        let probe = |what: &str| {
            let job = Job { script: format!("\"$PROBE\" __probe {what}"), ..job.clone() };
            run(&in_view(&scratch, &job)).0.ending == Ending::Exited(0)
        };
        assert!(probe("loopback 127.0.0.1:0"));
        assert_eq!(probe(&format!("tcp {}", server.local_addr().unwrap())), !can_isolate);
    }
}

/// Root may do much that a user may not, so the tests above are run again without its rights.
fn views_work_for_an_ordinary_user() {
    let mut tests = Command::new("/proc/self/exe");
    tests.arg("a_view_").current_dir("/");
    if Uid::effective().is_root() {
        tests.uid(NOBODY).gid(NOBODY).env_remove("TMPDIR");
    }
    let ran = tests.output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()));
}

fn a_job_runs_without_namespaces_unless_it_needs_an_overlay() {
    let folder = tempfile::tempdir().unwrap();
    if !succeeds("unshare -Ur true", folder.path()) {
        return without_namespaces();
    }
    // These limits belong to the new namespace, and end with it.
    let forbid =
        r#"for kind in user net; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done; exec "$0" __forbidden"#;
    let mut limited = Command::new("unshare");
    limited.args(["-Ur", "sh", "-ec", forbid]).arg(std::env::current_exe().unwrap());
    assert!(limited.status().unwrap().success());
}

/// The body of the test above.
pub(crate) fn without_namespaces() {
    let ((job, _folder), state) = (job("echo ran"), tempfile::tempdir().unwrap());
    let overlay = Scratch::overlay(&job.folder, state.path(), &[]).unwrap();
    assert!(matches!(try_run(&in_view(&overlay, &job), &Cancel::new().unwrap()), Err(Error::NoOverlay(_))));
    assert_eq!(run(&Job { isolation: Some(Isolation { overlay: None }), ..job }).1, "ran\n");
}
