//! Copies a store, and what is needed to carry on from it, into a fixture that names no path of this machine.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use lookout_tests::{Lookout, Scratch, Text, read, replace_in_store, write};
use rusqlite::Connection;
use serde_json::{Value, json};

pub(crate) struct Fixture {
    folder: PathBuf,
    /// Each real path, and what stands for it.
    paths: Vec<(String, &'static str)>,
}

impl Fixture {
    /// Kills the service, so that held stops and running checks stay as they are, and saves its store.
    ///
    /// `shown.json` has the goals and the history as this version showed them, and the files of their workspaces.
    pub(crate) fn save(folder: &Path, scratch: &Scratch, lookout: &Lookout) -> Self {
        let listed = lookout.list(&["list", "--all"]);
        let goals: Vec<Value> = listed.iter().map(|goal| lookout.show(goal["id"].as_str().unwrap()).0).collect();
        let events = lookout.history();
        lookout.kill();

        let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let paths = [(scratch.path(""), "/scratch/"), (scratch.short_path(""), "/run/"), (checkout.into(), "/src")];
        // Without the slash, so that the folder itself is found too.
        let paths = paths.map(|(real, neutral)| {
            (real.to_str().unwrap().trim_end_matches('/').to_owned(), neutral.trim_end_matches('/'))
        });
        let fixture = Self { folder: folder.into(), paths: paths.into() };

        let mut files = BTreeMap::new();
        for workspace in goals.iter().filter_map(|goal| goal["folder"].as_str()) {
            for file in fs::read_dir(workspace).unwrap() {
                let path = file.unwrap().path();
                files.insert(path.clone(), read(path));
            }
        }
        fixture.write("shown.json", &format!("{:#}\n", json!({"goals": goals, "events": events, "files": files})));

        let store = Connection::open(lookout.home.join("store.sqlite")).unwrap();
        for (real, neutral) in &fixture.paths {
            replace_in_store(&store, real, neutral);
        }
        store.execute("VACUUM INTO ?", [folder.join("store.sqlite").to_str()]).unwrap();
        let snapshots = Connection::open(lookout.home.join("snapshots.sqlite")).unwrap();
        snapshots.execute("VACUUM INTO ?", [folder.join("snapshots.sqlite").to_str()]).unwrap();
        for (real, _) in &fixture.paths {
            read(folder.join("store.sqlite")).lacks(real);
        }
        fixture
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        let neutral = self.paths.iter().fold(text.to_owned(), |text, (real, neutral)| text.replace(real, neutral));
        write(self.folder.join(name), neutral);
    }
}
