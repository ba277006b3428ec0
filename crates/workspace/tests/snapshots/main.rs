//! Snapshots of real folders: recording, comparing, restoring and collecting.

mod crashes;
mod properties;
mod restoring;
mod unreadable;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use lookout_workspace::{
    Deadline,
    snapshot::{Error, LeftAlone, Recorded, Snapshots},
    walk::{self, Listing, Scope},
};
use tempfile::TempDir;

/// What is at one path of a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Node {
    File { contents: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

type Tree = BTreeMap<PathBuf, Node>;

/// A folder, and a store of snapshots beside it.
struct Place {
    root: PathBuf,
    store: PathBuf,
    snapshots: Snapshots,
    _scratch: Option<TempDir>,
}

fn ample() -> Deadline<'static> {
    Deadline::after(Duration::from_secs(600))
}

impl Place {
    fn with(files: &[(&str, &str)]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let mut place = Self::inside(&scratch.path().canonicalize().unwrap());
        place._scratch = Some(scratch);
        files.iter().for_each(|(path, text)| place.write(path, text));
        place
    }

    fn inside(folder: &Path) -> Self {
        let (root, store) = (folder.join("project"), folder.join("snapshots.sqlite"));
        fs::create_dir_all(&root).unwrap();
        Self { root, snapshots: Snapshots::new(store.clone()), store, _scratch: None }
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok()
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&self.root).env_clear().env("PATH", "/usr/bin:/bin");
        for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
            shell.env(name, "test");
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn list(&self) -> Listing {
        walk::list(&self.root, Scope::default(), ample()).unwrap()
    }

    fn record(&self) -> Recorded {
        self.snapshots.record(&mut self.list(), ample()).unwrap()
    }

    fn paths_in(&self, recorded: &Recorded) -> Vec<String> {
        self.snapshots.files(&recorded.snapshot).unwrap().keys().map(|path| path.display().to_string()).collect()
    }

    /// Gives the state that it replaced, and the files that it left alone.
    fn restore(&self, id: &str) -> Result<(Recorded, Vec<(PathBuf, LeftAlone)>), Error> {
        let mut listing = self.list();
        let present = self.snapshots.record(&mut listing, ample())?;
        let mut restore = self.snapshots.plan_restore(&listing, &present.snapshot, &self.snapshots.open(id)?)?;
        restore.prepare()?;
        restore.apply()?;
        Ok((present, restore.left_alone.clone()))
    }

    /// Everything in the folder, read without lookout's own code.
    fn tree(&self) -> Tree {
        let (mut tree, mut folders) = (Tree::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let stat = fs::symlink_metadata(&path).unwrap();
                let node = if stat.is_dir() {
                    folders.push(path);
                    continue;
                } else if stat.is_symlink() {
                    Node::Link(fs::read_link(&path).unwrap())
                } else {
                    Node::File { contents: fs::read(&path).unwrap(), mode: stat.permissions().mode() & 0o777 }
                };
                tree.insert(path.strip_prefix(&self.root).unwrap().into(), node);
            }
        }
        tree
    }
}

#[test]
fn a_snapshot_holds_what_git_status_would_consider() {
    let place =
        Place::with(&[(".gitignore", "*.log\nlib/\n"), ("a.log", ""), ("kept.log", ""), ("lib/a", ""), ("lib/b", "")]);
    place.sh("git init -q; git add -f kept.log lib/a; echo '*.tmp' >.git/info/exclude; touch new a.tmp");
    place.sh("git init -q inner; touch inner/a.log; git init -q lib/other; touch lib/other/theirs");
    assert_eq!(place.paths_in(&place.record()), [".gitignore", "inner/a.log", "kept.log", "lib/a", "new"]);
}

#[test]
fn a_linked_worktree_has_its_own_index_and_its_repositorys_excludes() {
    let place = Place::with(&[]);
    place.sh("git init -q ../main; cd ../main; echo '*.tmp' >.git/info/exclude; git commit -qm start --allow-empty");
    place.sh("git -C ../main worktree add -q ../project; touch a.tmp tracked.tmp; git add -f tracked.tmp");
    assert_eq!(place.paths_in(&place.record()), ["tracked.tmp"]);
}

#[test]
fn an_unchanged_file_costs_nothing_and_collection_frees_what_is_not_wanted() {
    let place = Place::with(&[]);
    let noise = || (0..2_000_000).map(|_| fastrand::u8(..)).collect::<Vec<u8>>();
    place.write("a", noise());
    let first = place.record().id.to_string();
    assert_eq!(*place.record().id, first);
    place.write("b", noise());
    let in_use = place.record();
    place.write("b", noise());
    let unwanted = place.record().id.to_string();
    assert_eq!(place.snapshots.size() / 2_000_000, 3, "three contents are stored, each once");

    place.snapshots.begin_collection().unwrap().keep_only(std::slice::from_ref(&first)).unwrap();
    assert_eq!(place.snapshots.size() / 2_000_000, 2);
    assert!(matches!(place.snapshots.open(&unwanted), Err(Error::NotKept)));
    place.restore(&in_use.id).unwrap();
    place.restore(&first).unwrap();
    assert_eq!(place.tree().len(), 1);
}

#[test]
fn over_a_gibibyte_only_hashes_are_recorded() {
    let place = Place::with(&[("a", "small")]);
    for number in 0..110 {
        fs::File::create(place.root.join(number.to_string())).unwrap().set_len(10 << 20).unwrap();
    }
    assert!(place.record().snapshot.unrecorded.unwrap().contains("over 1 GiB"));
    assert!(place.snapshots.size() < 1 << 20);
}

/// A reader that wrote would make a collection fail, and would itself have to wait for one.
#[test]
fn a_snapshot_opens_while_another_connection_is_writing() {
    let place = Place::with(&[("a", "1")]);
    let recorded = place.record();
    let writer = rusqlite::Connection::open(&place.store).unwrap();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    Snapshots::new(place.store.clone()).open(&recorded.id).unwrap();
}
