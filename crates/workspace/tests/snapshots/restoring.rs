//! What a restore must not touch.

use std::{fs, os::unix::fs::symlink, time::SystemTime};

use lookout_workspace::snapshot::{Error, LeftAlone};

use crate::{Place, ample};

#[test]
fn an_untracked_file_that_a_restore_removes_comes_back_with_undo() {
    let place = Place::with(&[("a", "1")]);
    place.sh("git init -q");
    let start = place.record();
    place.write("notes/mine.txt", "an evening's work");
    let (replaced, _) = place.restore(&start.id).unwrap();
    assert!(!place.root.join("notes").exists());
    place.restore(&replaced.id).unwrap();
    assert_eq!(place.read("notes/mine.txt").unwrap(), "an evening's work");
}

#[test]
fn a_file_that_either_state_ignores_is_left_alone() {
    let place = Place::with(&[(".gitignore", ".env"), (".env", "key"), ("data", "old")]);
    let start = place.record();
    place.write(".gitignore", "data");
    place.write("data", "new");
    let (_, left_alone) = place.restore(&start.id).unwrap();
    assert_eq!(left_alone, [(".env".into(), LeftAlone::Ignored), ("data".into(), LeftAlone::Ignored)]);
    assert_eq!([".env", "data", ".gitignore"].map(|path| place.read(path).unwrap()), ["key", "new", ".env"]);
}

#[test]
fn repositories_keep_their_git_folders_and_ignored_ones_their_files() {
    let place = Place::with(&[(".gitignore", ".worktrees/")]);
    place.sh("git init -q; git init -q .worktrees/x; echo 1 >.worktrees/x/theirs");
    let start = place.record();
    place.sh("git init -q inner; cd inner; touch a; git add a; git commit -qm a; echo 2 >../.worktrees/x/theirs");
    let mut expected = place.tree();
    expected.remove(std::path::Path::new("inner/a")).unwrap();
    place.restore(&start.id).unwrap();
    assert_eq!(place.tree(), expected);
}

#[test]
fn a_large_file_is_named_and_never_changed_or_removed() {
    let place = Place::with(&[("grows", "small")]);
    let start = place.record();
    for name in ["grows", "new"] {
        fs::File::create(place.root.join(name)).unwrap().set_len((10 << 20) + 1).unwrap();
    }
    let (present, left_alone) = place.restore(&start.id).unwrap();
    assert!(present.snapshot.unrecorded.unwrap().ends_with("not recorded: grows, new"));
    assert_eq!(left_alone, [("grows".into(), LeftAlone::NotRecorded), ("new".into(), LeftAlone::NotRecorded)]);
    assert_eq!(fs::metadata(place.root.join("grows")).unwrap().len(), (10 << 20) + 1);
}

#[test]
fn nothing_is_written_through_a_link_even_one_that_is_ignored() {
    for ignore in ["", "/src"] {
        let place = Place::with(&[("src/a", "1"), ("b", "1"), ("../outside/b", "theirs")]);
        let start = place.record();
        place.sh(&format!("rm -r src b; echo '{ignore}' >.gitignore"));
        symlink("../outside", place.root.join("src")).unwrap();
        symlink("../outside/b", place.root.join("b")).unwrap();
        place.restore(&start.id).unwrap();
        assert_eq!((place.read("../outside/a"), place.read("../outside/b").unwrap()), (None, "theirs".into()));
        assert_eq!(place.read("src/a").is_some(), ignore.is_empty());
    }
}

#[test]
fn a_restored_file_gets_a_new_time_and_an_equal_one_keeps_its_own() {
    let place = Place::with(&[("a", "1"), ("same", "1")]);
    place.sh("touch -t 200001010000 a same");
    let start = place.record();
    place.sh("echo 2 >a; touch -t 200101010000 a");
    let modified = |path| -> SystemTime { fs::metadata(place.root.join(path)).unwrap().modified().unwrap() };
    let before = ["a", "same"].map(modified);
    place.restore(&start.id).unwrap();
    assert!(modified("a") > before[0] && modified("same") == before[1]);
}

#[test]
fn a_file_that_is_written_during_the_restore_stays() {
    let place = Place::with(&[("a", "1")]);
    let start = place.record();
    place.write("a", "2");
    let mut listing = place.list();
    let present = place.snapshots.record(&mut listing, ample()).unwrap();
    let mut restore = place.snapshots.plan_restore(&listing, &present.snapshot, &start.snapshot).unwrap();
    restore.prepare().unwrap();
    place.write("a", "3");
    restore.apply().unwrap();
    assert_eq!(restore.left_alone, [("a".into(), LeftAlone::ChangedMeanwhile)]);
    drop(restore);
    assert_eq!((place.read("a").unwrap(), place.tree().len()), ("3".into(), 1));
}

#[test]
fn damage_is_found_before_any_file_changes() {
    let noise: Vec<u8> = (0..2000).map(|_| fastrand::u8(..)).collect();
    let mut place = Place::with(&[("a", "1")]);
    place.write("z", &noise);
    let start = place.record().id.to_string();
    place.sh("echo 2 >a; echo 2 >z; echo 2 >new");

    place.snapshots = lookout_workspace::snapshot::Snapshots::new(place.store.clone());
    let mut bytes = fs::read(&place.store).unwrap();
    let at = bytes.windows(32).position(|window| window == &noise[1000..1032]).expect("noise is stored as it is");
    bytes[at] ^= 1;
    fs::write(&place.store, bytes).unwrap();

    let before = place.tree();
    assert!(matches!(place.restore(&start), Err(Error::Damaged { .. })));
    assert_eq!(place.tree(), before);
}
