//! A folder that cannot be read is not an empty one.

use std::process::Command;

use lookout_workspace::snapshot::LeftAlone;

use crate::Place;

/// The first hides the names in a folder. The second shows them, and hides all else about its files.
const LOCKS: [&str; 2] = ["000", "444"];
const WITHOUT_OVERRIDE: &str = "LOOKOUT_TEST_WITHOUT_OVERRIDE";

/// Permissions do not bind root. So root runs the test again, in a process that has lost the right to override them.
fn bound_by_permissions(test: impl FnOnce()) {
    if !nix::unistd::geteuid().is_root() || std::env::var_os(WITHOUT_OVERRIDE).is_some() {
        return test();
    }
    let mut again = Command::new("setpriv");
    again.arg("--bounding-set=-dac_override,-dac_read_search").arg(std::env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap()]).env(WITHOUT_OVERRIDE, "1");
    let said = String::from_utf8(again.output().unwrap().stdout).unwrap();
    assert!(said.contains("ok. 1 passed"), "{said}");
}

#[test]
fn a_restore_keeps_what_the_chosen_snapshot_could_not_read() {
    bound_by_permissions(|| {
        for lock in LOCKS {
            let place = Place::with(&[("data/a", "mine"), ("data/inner/b", "mine"), ("code", "old")]);
            place.sh(&format!("chmod {lock} data"));
            let start = place.record();
            place.sh("chmod 755 data; echo new >code; touch data.txt");

            let (_, left_alone) = place.restore(&start.id).unwrap();

            assert_eq!(place.paths_in(&place.record()), ["code", "data/a", "data/inner/b"], "{lock}");
            assert_eq!(place.read("code").unwrap(), "old");
            for path in ["data/a", "data/inner/b"] {
                assert!(left_alone.contains(&(path.into(), LeftAlone::NotRecorded)), "{lock}: {left_alone:?}");
            }
            assert!(start.snapshot.unrecorded.unwrap().contains("are not recorded: data"));
        }
    });
}

#[test]
fn a_folder_that_stays_unreadable_is_no_change_and_hinders_no_restore() {
    bound_by_permissions(|| {
        for lock in LOCKS {
            let place = Place::with(&[("data/a", "mine"), ("code", "old")]);
            place.sh(&format!("chmod {lock} data"));
            let start = place.record();
            place.write("code", "new");

            let (_, left_alone) = place.restore(&start.id).unwrap();

            assert_eq!(left_alone, []);
            assert_eq!(place.record().id, start.id);
            place.sh("chmod 755 data");
        }
    });
}

#[test]
fn a_folder_that_has_become_unreadable_is_left_alone() {
    bound_by_permissions(|| {
        for lock in LOCKS {
            let place = Place::with(&[("data/a", "old")]);
            let start = place.record();
            place.sh(&format!("printf new >data/a; chmod {lock} data"));

            let (_, left_alone) = place.restore(&start.id).unwrap();

            place.sh("chmod 755 data");
            assert!(left_alone.contains(&("data/a".into(), LeftAlone::NotRecorded)), "{lock}: {left_alone:?}");
            assert_eq!(place.read("data/a").unwrap(), "new");
        }
    });
}
