//! Random trees, with links, modes, odd names, and paths that are a file in one tree and a folder in the other.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use lookout_workspace::snapshot::patch::Binary;
use nix::libc::ELOOP;
use proptest::{collection::vec, prelude::*, sample::select};

use crate::{Node, Place, Tree};

fn path() -> impl Strategy<Value = PathBuf> {
    let mut names: Vec<&[u8]> =
        vec![b"a", b"a", b"b", b"two words", b"-x", b"line\nbreak", b"q\"\\", "\u{fc}".as_bytes()];
    if cfg!(target_os = "linux") {
        names.push(b"\xff");
    }
    vec(select(names), 1..4).prop_map(|names| names.into_iter().map(OsStr::from_bytes).collect())
}

fn tree(modes: &'static [u32]) -> impl Strategy<Value = Tree> {
    let pieces: Vec<&[u8]> = vec![b"one\n", b"two\n", b"two\r\n", b"\n", b"-- a\n", b"no end", b"\xfe\n"];
    let text = vec(select(pieces), 0..20).prop_map(|pieces| pieces.concat());
    let contents = prop_oneof![4 => text, 1 => vec(any::<u8>(), 0..300)];
    let file = (contents, select(modes)).prop_map(|(contents, mode)| Node::File { contents, mode });
    let link = prop_oneof![path(), Just("..".into()), Just("/nowhere".into())].prop_map(Node::Link);
    vec((path(), prop_oneof![3 => file, 1 => link]), 0..12).prop_map(|nodes| {
        let mut tree = Tree::new();
        for (path, node) in nodes {
            if !tree.keys().any(|other| other.starts_with(&path) || path.starts_with(other)) {
                tree.insert(path, node);
            }
        }
        tree
    })
}

fn plant(place: &Place, tree: &Tree) {
    fs::remove_dir_all(&place.root).unwrap();
    fs::create_dir(&place.root).unwrap();
    for (path, node) in tree {
        let path = place.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match node {
            Node::Link(target) => symlink(target, path).unwrap(),
            Node::File { contents, mode } => {
                fs::write(&path, contents).unwrap();
                fs::set_permissions(path, fs::Permissions::from_mode(*mode)).unwrap();
            }
        }
    }
}

const ALL_MODES: &[u32] = &[0o644, 0o755, 0o600, 0o444];
const GIT_MODES: &[u32] = &[0o644, 0o755];

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn restore_gives_the_recorded_tree_and_undo_the_one_before(first in tree(ALL_MODES), second in tree(ALL_MODES)) {
        let place = Place::with(&[]);
        plant(&place, &first);
        let recorded = place.record();
        plant(&place, &second);
        let (replaced, left_alone) = place.restore(&recorded.id).unwrap();
        prop_assert_eq!((place.tree(), left_alone), (first, Vec::new()));
        place.restore(&replaced.id).unwrap();
        prop_assert_eq!(place.tree(), second);
    }

    #[test]
    fn git_applies_a_diff_and_gets_the_later_tree(first in tree(GIT_MODES), second in tree(GIT_MODES)) {
        let place = Place::with(&[]);
        plant(&place, &second);
        let later = place.record();
        plant(&place, &first);
        // git cannot apply even a diff of its own that makes a folder of a link which leads to itself.
        let is_loop = |path| fs::metadata(place.root.join(path)).is_err_and(|it| it.raw_os_error() == Some(ELOOP));
        prop_assume!(!first.keys().any(is_loop));
        // Nor can it make a folder of a link, if it sees another link through that one where it needs a folder.
        let is_link_behind_link = |path: &Path| !first.contains_key(path) && place.root.join(path).is_symlink();
        prop_assume!(!second.keys().flat_map(|path| path.ancestors().skip(1)).any(is_link_behind_link));
        let changes = place.snapshots.compare(&place.record().snapshot, &later.snapshot).unwrap();
        let patches = changes.iter().map(|change| place.snapshots.diff(change).unwrap().unwrap().patch(Binary::InFull));
        place.write("../patch", patches.collect::<Vec<_>>().concat());
        place.sh("umask 022; git apply --allow-empty ../patch");
        prop_assert_eq!(place.tree(), second);
    }
}
