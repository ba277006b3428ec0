//! What a scratch view holds before anything runs in it. The tests of `lookout-check` run jobs in both kinds.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::ErrorKind,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use lookout_workspace::{
    Deadline,
    scratch::{Edit, Scratch},
};
use tempfile::TempDir;

/// A project's folder, inside one that stands for the rest of the machine.
fn project() -> (PathBuf, TempDir) {
    let outside = tempfile::tempdir().unwrap();
    let root = outside.path().canonicalize().unwrap().join("app");
    fs::create_dir(&root).unwrap();
    (root, outside)
}

fn put(root: &Path, path: &str, contents: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), contents).unwrap();
}

fn write(path: &str) -> Edit {
    Edit::Write { path: path.into(), contents: b"edited".into(), is_executable: false }
}

fn in_time() -> Deadline<'static> {
    Deadline::after(Duration::from_secs(60))
}

fn copy(root: &Path, edits: &[Edit]) -> Scratch {
    Scratch::copy(root, &[], edits, in_time()).unwrap()
}

fn both(root: &Path, edits: &[Edit]) -> [Scratch; 2] {
    [copy(root, edits), Scratch::overlay(root, &root.with_file_name("state"), edits).unwrap()]
}

#[test]
fn a_copy_has_dependencies_but_no_build_caches() {
    let (root, _outside) = project();
    let kept = ["node_modules/a/index.js", ".venv/CACHEDIR.TAG", ".venv/pyvenv.cfg", ".git/HEAD"];
    let left_out = ["target/CACHEDIR.TAG", "state/db", "other/file"];
    for path in kept.iter().chain(&left_out) {
        put(&root, path, "x");
    }
    nix::unistd::mkfifo(&root.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let scratch = Scratch::copy(&root, &[root.join("state"), "other".into()], &[], in_time()).unwrap();
    for path in kept {
        let (real, copied) = (root.join(path).metadata().unwrap(), scratch.folder().join(path).metadata().unwrap());
        assert_eq!((copied.nlink(), copied.modified().unwrap()), (1, real.modified().unwrap()), "{path}");
    }
    for path in left_out.iter().chain(&["pipe"]) {
        assert!(!scratch.folder().join(path).exists(), "{path}");
    }
    assert_eq!(scratch.folder().parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn nothing_in_a_copy_leads_back() {
    let (root, outside) = project();
    let named = outside.path().join("named");
    symlink(&root, &named).unwrap();
    let line = |folder: &Path| format!("#!{}/.venv/bin/python\n", folder.display());
    let rewritten =
        ["run", ".venv/pyvenv.cfg", ".venv/bin/activate", "a.pth", "__editable___a.py", "b/CMakeCache.txt", "b/c/make"];
    for path in rewritten.iter().chain(&["data"]) {
        put(&root, path, &line(&root));
    }
    fs::set_permissions(root.join("run"), Permissions::from_mode(0o755)).unwrap();
    put(outside.path(), "shared", "");
    let inward = [root.join("data"), named.join("data"), "../app/data".into(), "data".into()];
    for (index, target) in inward.iter().enumerate() {
        symlink(target, root.join(index.to_string())).unwrap();
    }
    symlink("../shared", root.join("outward")).unwrap();

    let scratch = copy(&named, &[Edit::Link { path: "edited".into(), target: root.join("data") }]);
    let view = scratch.folder();
    for path in rewritten {
        assert_eq!(fs::read_to_string(view.join(path)).unwrap(), line(view), "{path}");
    }
    assert_eq!(fs::read_to_string(view.join("data")).unwrap(), line(&root));
    for link in ["0", "1", "2", "3", "edited"] {
        assert_eq!(view.join(link).canonicalize().unwrap(), view.join("data"), "{link}");
    }
    assert_eq!(view.join("outward").canonicalize().unwrap(), root.with_file_name("shared"));

    let spelt = |path: &Path| format!("cd {0} && cc -I{0}/a '{0}' file://{0} a:{0}:b", path.display());
    assert_eq!(scratch.command(&spelt(&named)), spelt(view));
    assert_eq!(scratch.environment(&[("A".into(), spelt(&root))].into())["A"], spelt(view));
    let rules = |path: &Path| format!(r#"{{"write":"{0}","read":"{0}/.git","cwd":"file://{0}"}}"#, path.display());
    assert_eq!(scratch.sandbox_argument(&rules(&root)), rules(view));
    let others = format!("{0}2 {0}.old /mnt{0} .{0} ${{A}}{0}", root.display());
    assert_eq!(scratch.command(&others), others);
}

#[test]
fn a_copy_is_bounded() {
    let (root, _outside) = project();
    File::create(root.join("sparse")).unwrap().set_len(5 << 30).unwrap();
    let error = |deadline| Scratch::copy(&root, &[], &[], deadline).unwrap_err().kind();
    assert_eq!(error(Deadline::after(Duration::ZERO)), ErrorKind::TimedOut);
    assert_eq!(error(in_time()), ErrorKind::QuotaExceeded);
}

#[test]
fn an_edit_is_newer_than_now_and_than_what_it_replaces() {
    let (root, _outside) = project();
    let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
    for (path, time) in [("old", now - hour), ("fresh", now), ("future", now + hour)] {
        File::create(root.join(path)).unwrap().set_modified(time).unwrap();
    }
    for scratch in both(&root, &["old", "fresh", "future"].map(write)) {
        for path in ["old", "fresh", "future"] {
            let edited = scratch.written().unwrap().join(path).metadata().unwrap();
            assert!(edited.modified().unwrap() >= now && edited.mtime() > root.join(path).metadata().unwrap().mtime());
        }
    }
}

#[test]
fn what_cannot_be_done_is_refused_and_leaves_nothing() {
    let (root, outside) = project();
    let state = outside.path().join("state");
    for path in ["", ".", "../a", "a/../../b", &outside.path().join("a").display().to_string()] {
        let errors =
            [Scratch::copy(&root, &[], &[write(path)], in_time()), Scratch::overlay(&root, &state, &[write(path)])];
        assert_eq!(errors.map(|made| made.unwrap_err().kind()), [ErrorKind::InvalidInput; 2], "{path}");
    }
    assert_eq!(Scratch::overlay(&root, &root.join("state/a"), &[]).unwrap_err().kind(), ErrorKind::Unsupported);
    assert_eq!([&root, &state].map(|folder| fs::read_dir(folder).unwrap().count()), [0, 0]);
}

#[test]
fn cargo_never_builds_outside_a_view() {
    let (root, outside) = project();
    let target = |scratch: &Scratch, env: &[(&str, &str)]| {
        let env: BTreeMap<_, _> = env.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        scratch.environment(&env).remove("CARGO_TARGET_DIR").map(PathBuf::from)
    };
    put(outside.path(), "cargo/config.toml", "[build]\ntarget-dir = '/shared'");
    let cargo_home = outside.path().join("cargo").display().to_string();
    for scratch in both(&root, &[]) {
        let private = scratch.folder().join("target/lookout-scratch");
        for variable in [
            ("CARGO_TARGET_DIR", "/shared"),
            ("CARGO_TARGET_DIR", "../shared"),
            ("CARGO_BUILD_TARGET_DIR", "/shared"),
            ("CARGO_HOME", &cargo_home),
        ] {
            assert_eq!(target(&scratch, &[variable]).as_ref(), Some(&private), "{variable:?}");
        }
        assert_eq!(target(&scratch, &[("CARGO_TARGET_DIR", "out")]), Some("out".into()));
        assert_eq!(
            scratch.command(r#"CARGO_TARGET_DIR="$HOME/a b" cargo t --target-dir /x; cargo t --target-dir=out"#),
            format!("CARGO_TARGET_DIR='{0}' cargo t --target-dir '{0}'; cargo t --target-dir=out", private.display())
        );
    }
    put(outside.path(), "Cargo.toml", "[workspace]");
    symlink(outside.path(), root.join("target")).unwrap();
    let scratch = copy(&root, &[]);
    assert!(target(&scratch, &[]).is_some() && !scratch.folder().join("target").exists());
}
