//! Kills a process at random moments while it records, restores and collects.

use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use crate::Place;

/// The test starts itself again as the process to kill. This gives that process the folder and two snapshots.
const VICTIM: &str = "LOOKOUT_TEST_VICTIM";
const TEST: &str = "crashes::a_kill_during_a_snapshot_a_restore_or_a_collection_loses_nothing";
const KILLS_FOR_EACH_STEP: usize = 8;
const FILES: usize = 150;

fn work_for_ever(folder: &Path, wanted: &[String]) -> ! {
    let (place, other) = (Place::inside(folder), Place::inside(&folder.join("other")));
    loop {
        for id in wanted {
            (0..FILES).for_each(|number| other.write(&number.to_string(), fastrand::u64(..).to_string().repeat(200)));
            println!("snapshot");
            place.snapshots.record(&mut other.list(), crate::ample()).unwrap();
            println!("restore");
            place.restore(id).unwrap();
            println!("collection");
            place.snapshots.begin_collection().unwrap().keep_only(wanted).unwrap();
        }
    }
}

#[test]
fn a_kill_during_a_snapshot_a_restore_or_a_collection_loses_nothing() {
    if let Ok(orders) = env::var(VICTIM) {
        let orders: Vec<String> = orders.lines().map(String::from).collect();
        work_for_ever(Path::new(&orders[0]), &orders[1..]);
    }
    let place = Place::with(&[]);
    let states = ["old", "new"].map(|word| {
        place.sh("rm -rf ./*");
        for number in 0..FILES {
            place.write(
                &format!("{}/{number}", if number % 2 == 0 { "both" } else { word }),
                format!("{word} {number}"),
            );
        }
        (place.record().id.to_string(), place.tree())
    });
    let orders = format!("{}\n{}\n{}", place.root.parent().unwrap().display(), states[0].0, states[1].0);
    for step in ["snapshot", "restore", "collection"].repeat(KILLS_FOR_EACH_STEP) {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([TEST, "--exact", "--nocapture"]).env(VICTIM, &orders).stdout(Stdio::piped());
        let mut victim = command.spawn().unwrap();
        let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().ends_with(step)), "it never began a {step}");
        // This only picks the moment. The test holds for any.
        thread::sleep(Duration::from_micros(fastrand::u64(..30_000)));
        victim.kill().unwrap();
        victim.wait().unwrap();

        for (path, node) in place.tree().iter().filter(|(path, _)| !path.to_string_lossy().contains(".lookout-draft")) {
            assert!(states.iter().any(|(_, tree)| tree.get(path) == Some(node)), "{path:?} is torn after a {step}");
        }
        for (id, tree) in &states {
            place.restore(id).unwrap();
            assert_eq!(place.tree(), *tree, "after a kill during a {step}");
        }
    }
}
