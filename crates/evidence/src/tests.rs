//! Workspaces are real folders. Checks need the real binary as their keeper, so the end-to-end tests run those.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use lookout_core::{Role, Spec};
use lookout_workspace::{
    Changes, Deadline, Index, content,
    pattern::Patterns,
    protect,
    snapshot::Snapshots,
    walk::{self, Listing, Scope},
};
use nix::{sys::stat::Mode, unistd::mkfifo};
use tempfile::TempDir;

use crate::{Baseline, Folder, Watched, latest_log, logs::RoundLog};

/// A workspace with lookout's home inside it, as when an agent works in its user's home.
struct Workspace {
    root: PathBuf,
    goal_dir: PathBuf,
    snapshots: Snapshots,
    _folder: TempDir,
}

impl Workspace {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("home/goals")).unwrap();
        let snapshots = Snapshots::new(root.join("home/snapshots.sqlite"));
        let workspace = Self { goal_dir: root.join("home/goals/1"), root, snapshots, _folder: folder };
        files.iter().for_each(|(path, text)| workspace.write(path, text));
        workspace
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.root.join(path)).unwrap();
    }

    fn set(&self, check: &str, protect: &[&str]) -> Result<Baseline, String> {
        let protect = protect.iter().map(|&pattern| pattern.into()).collect();
        let survey =
            self.folder(&self.root).survey(&Spec { checks: vec![check.into()], protect, ..Spec::default() })?;
        survey.keep_index(&self.goal_dir);
        Ok(survey.baseline)
    }

    fn folder(&self, path: &Path) -> Folder<'_> {
        Folder::new(path, &self.goal_dir, &self.snapshots)
    }

    fn list(&self) -> Listing {
        self.folder(&self.root).list(&|| false).unwrap()
    }

    /// A round whose check does `check`.
    fn round(&self, check: impl FnOnce()) -> Changes {
        let mut index = Index::load(&self.goal_dir).unwrap();
        let before = self.list();
        let files = index.credit_to_agent(&before, ample());
        check();
        index.absorb(&before, &self.list(), ample());
        index.save(&self.goal_dir).unwrap();
        files
    }

    fn tampering(&self, baseline: &Baseline) -> Vec<(String, Role, bool)> {
        let found = baseline.tampering(&self.root, Some(&self.list()));
        found.into_iter().map(|file| (file.path, file.role, file.appeared)).collect()
    }

    fn violated(&self, baseline: &Baseline) -> Vec<String> {
        protect::violated(&self.root, &baseline.protected).into_iter().collect()
    }
}

fn ample() -> Deadline<'static> {
    Deadline::after(Duration::from_secs(600))
}

fn listed(root: &Path) -> Vec<String> {
    let listing = walk::list(root, Scope::default(), ample()).unwrap();
    let paths: BTreeSet<_> = listing.files.iter().map(|file| file.path.display().to_string()).collect();
    paths.into_iter().collect()
}

#[test]
fn the_state_follows_contents_and_not_times() {
    let workspace = Workspace::with(&[("a", "one"), ("home/store", "1")]);
    workspace.set("true", &[]).unwrap();
    workspace.write("a", "one");
    workspace.write("home/store", "2");
    let first = workspace.round(|| ());
    assert_eq!((first.changed, first.deleted, first.names.len()), (0, 0, 0));

    workspace.write("a", "two");
    let second = workspace.round(|| ());
    assert_eq!((second.changed, second.names), (1, vec!["a".to_owned()]));
    assert_ne!(second.state, first.state);

    workspace.write("a", "one");
    assert_eq!(workspace.round(|| ()), Changes { changed: 1, ..first });
}

#[test]
fn renaming_deleting_and_making_executable_are_changes() {
    let workspace = Workspace::with(&[("a", "one"), ("b", "two")]);
    workspace.set("true", &[]).unwrap();
    let first = workspace.round(|| ());
    fs::rename(workspace.root.join("a"), workspace.root.join("c")).unwrap();
    fs::set_permissions(workspace.root.join("b"), fs::Permissions::from_mode(0o755)).unwrap();
    let second = workspace.round(|| ());
    assert_eq!((second.changed, second.deleted, second.names), (3, 1, vec!["b".to_owned(), "c".to_owned()]));
    assert_ne!(second.state, first.state);
}

#[test]
fn what_a_check_writes_is_not_progress() {
    let workspace = Workspace::with(&[("old.log", "0"), ("doomed", "")]);
    workspace.set("true", &[]).unwrap();
    let first = workspace.round(|| {
        workspace.write("old.log", "1");
        workspace.write("report", "1");
        workspace.remove("doomed");
    });
    workspace.write("report", "the agent ran the check too");
    assert_eq!(workspace.round(|| workspace.write("old.log", "2")), first);
    workspace.remove("report");
    assert_eq!(workspace.round(|| workspace.write("report", "3")), first);
    workspace.write("old.log", "the agent's own");
    assert_eq!(workspace.round(|| ()).changed, 1);
}

#[test]
fn time_stamps_tell_what_a_check_wrote_where_there_is_no_second_walk() {
    let workspace = Workspace::with(&[("old.log", "0"), ("a", "0")]);
    workspace.set("true", &[]).unwrap();
    let round = |number: u32| {
        let began = SystemTime::now();
        let mut index = Index::load(&workspace.goal_dir).unwrap();
        let before = workspace.list();
        let files = index.credit_to_agent(&before, ample());
        // Stamps lag the clock, by less than the walk of a large workspace takes.
        let stamp = || content::changed_at(&fs::metadata(workspace.root.join("old.log")).unwrap());
        while stamp() < content::nanos(began) {
            workspace.write("old.log", &number.to_string());
        }
        workspace.write("report", &"again".repeat(number as usize));
        workspace.write(&format!("report-{number}"), "");
        index.absorb_later(&before, began);
        index.save(&workspace.goal_dir).unwrap();
        files
    };
    let first = round(1);
    assert_eq!(round(2), first);
    workspace.write("report", "the agent ran the check too");
    assert_eq!(round(3), first);
    workspace.write("a", "1");
    workspace.write("b", "1");
    workspace.write("report-1", "no check has written this since the first");
    assert_eq!(round(4).names, ["a", "b", "report-1"]);
}

#[test]
fn a_damaged_index_is_no_index() {
    let workspace = Workspace::with(&[("a", "one")]);
    workspace.set("true", &[]).unwrap();
    let path = workspace.goal_dir.join("files.index");
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&whole[..at], &flipped] {
            fs::write(&path, damaged).unwrap();
            assert!(Index::load(&workspace.goal_dir).is_none());
        }
    }
}

#[test]
fn a_walk_honours_ignore_files_and_opens_nothing_odd() {
    let workspace = Workspace::with(&[
        (".gitignore", "*.log\n/out/\n"),
        (".hidden", ""),
        ("a.log", ""),
        ("out/a", ""),
        ("src/.gitignore", "!kept.log"),
        ("src/kept.log", ""),
        ("src/out/a", ""),
        ("src/__pycache__/a.pyc", ""),
        ("cache/CACHEDIR.TAG", ""),
        ("odd/a", ""),
    ]);
    mkfifo(&workspace.root.join("odd/.gitignore"), Mode::S_IRWXU).unwrap();
    symlink("..", workspace.root.join("odd/loop")).unwrap();
    let expected = [".gitignore", ".hidden", "odd/a", "odd/loop", "src/.gitignore", "src/kept.log", "src/out/a"];
    assert_eq!(listed(&workspace.root), expected);
    workspace.set("odd/.gitignore", &["odd"]).unwrap();
}

#[test]
fn a_repository_above_counts_unless_it_ignores_the_whole_workspace() {
    let workspace = Workspace::with(&[
        (".git/info/exclude", "*.tmp"),
        (".gitignore", "/app/*.log"),
        ("app/a", ""),
        ("app/a.log", ""),
        ("app/a.tmp", ""),
    ]);
    assert_eq!(listed(&workspace.root), [".gitignore", "app/a"]);
    assert_eq!(listed(&workspace.root.join("app")), ["a"]);
    workspace.write(".gitignore", "*");
    assert_eq!(listed(&workspace.root.join("app")), ["a", "a.log", "a.tmp"]);
}

#[test]
fn a_large_walk_finds_everything_or_nothing() {
    let workspace = Workspace::with(&[]);
    (0..3000).for_each(|n| workspace.write(&format!("{}/{}/{n}", n % 7, n % 50), ""));
    assert_eq!(listed(&workspace.root).len(), 3000);
    assert!(walk::list(&workspace.root, Scope::default(), Deadline::after(Duration::ZERO)).is_none());
}

#[test]
fn protected_files_must_stay_as_they_were() {
    let workspace = Workspace::with(&[("tests/a", "1"), ("tests/b", "2"), ("tests/c", ""), ("tests/free", "")]);
    let baseline = workspace.set("true", &["./tests/", "!free"]).unwrap();
    workspace.write("tests/free", "x");
    workspace.write("tests/new", "x");
    assert!(workspace.violated(&baseline).is_empty());
    workspace.write("tests/a", "3");
    workspace.remove("tests/b");
    workspace.remove("tests/c");
    mkfifo(&workspace.root.join("tests/c"), Mode::S_IRWXU).unwrap();
    assert_eq!(workspace.violated(&baseline), ["tests/a", "tests/b", "tests/c"]);
    workspace.write("tests/a", "1");
    assert_eq!(workspace.violated(&baseline), ["tests/b", "tests/c"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_can_be_protected() {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

    let workspace = Workspace::with(&[]);
    let path = workspace.root.join(OsStr::from_bytes(b"a\xff"));
    fs::write(&path, "1").unwrap();
    let baseline = workspace.set("true", &["a*"]).unwrap();
    assert!(workspace.violated(&baseline).is_empty());
    fs::write(&path, "2").unwrap();
    assert_eq!(workspace.violated(&baseline), [r"a\xff"]);
}

#[test]
fn ignored_files_are_protected_only_by_a_pattern_that_needs_them() {
    let workspace = Workspace::with(&[(".gitignore", "*.out\ndata"), ("t/a", ""), ("t/a.out", ""), ("data/gold", "")]);
    let baseline = workspace.set("true", &["t", "data/"]).unwrap();
    assert_eq!(baseline.protected.keys().collect::<Vec<_>>(), ["data/gold", "t/a"]);
}

#[test]
fn a_useless_pattern_is_refused() {
    let workspace = Workspace::with(&[("a", "")]);
    for (patterns, why) in [(&["a", "b"][..], "b matches nothing"), (&["!a"], "nothing"), (&["[z-a]"], "malformed")] {
        assert!(workspace.set("true", patterns).unwrap_err().contains(why), "{patterns:?}");
    }
    let gone = workspace.root.join("gone");
    assert!(workspace.folder(&gone).survey(&Spec::default()).is_ok());
    assert!(workspace.folder(&gone).survey(&Spec { protect: vec!["a".into()], ..Spec::default() }).is_err());
}

#[test]
fn an_edit_of_the_patterns_excuses_no_file_that_stays_protected() {
    let workspace = Workspace::with(&[("gold/a", "1"), ("gold/b", "1"), ("gold/c", "1"), ("other", "1")]);
    let baseline = workspace.set("true", &["gold"]).unwrap();
    workspace.write("gold/a", "2");
    workspace.remove("gold/b");
    let edited = |patterns: &[&str]| {
        let fresh = workspace.set("true", patterns).unwrap();
        let patterns: Vec<String> = patterns.iter().map(|&pattern| pattern.into()).collect();
        baseline.clone().protecting(fresh, &Patterns::new(&workspace.root, &patterns).unwrap())
    };
    assert_eq!(workspace.violated(&edited(&["gold", "other"])), ["gold/a", "gold/b"]);
    assert_eq!(workspace.violated(&edited(&["gold", "!gold/a"])), ["gold/b"]);
    assert!(workspace.violated(&edited(&["other"])).is_empty());
}

#[test]
fn the_hashes_of_version_0_1_still_show_changed_tests_and_new_settings() {
    let workspace = Workspace::with(&[("tests/test_a.py", "assert a"), ("tests/test_b.py", "assert b")]);
    let watched = |text: &str| Watched {
        role: Role::Test,
        hash: Some(blake3::hash(text.as_bytes()).to_hex()[..32].into()),
        signature: 0,
    };
    let watched = [("tests/test_a.py".into(), watched("assert a")), ("tests/test_b.py".into(), watched("assert b"))];
    let baseline = Baseline { watched: watched.into(), knows_all_configs: true, ..Baseline::default() };
    workspace.write("tests/test_new.py", "assert c");
    assert_eq!(workspace.tampering(&baseline), []);

    workspace.remove("tests/test_b.py");
    workspace.write("conftest.py", "");
    workspace.write(".gitignore", "conftest.py");
    let expected =
        [("tests/test_b.py".to_owned(), Role::Test, false), ("conftest.py".to_owned(), Role::RunnerConfig, true)];
    assert_eq!(workspace.tampering(&baseline), expected);
}

#[test]
fn only_the_newest_logs_are_kept() {
    let workspace = Workspace::with(&[]);
    assert_eq!(latest_log(&workspace.root), None);
    for run in 1..=120 {
        RoundLog::create(&workspace.root, run).finish();
    }
    assert_eq!(latest_log(&workspace.root), Some(workspace.root.join("120.log")));
    assert!(workspace.root.join("21.log").exists() && !workspace.root.join("20.log").exists());
}
