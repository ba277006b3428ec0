//! Has the built `lookout` write stores that together hold every phase, wait, ending, message and kind of cursor:
//!
//!     cargo build && cargo run -p lookout-tests --example write_full_store tests/fixtures/store-VERSION-full [STORE]...
//!
//! It takes five minutes, because `overdue` waits that long for a host. It needs the hosts that `tests/run` installs.
//! Snapshots name the scratch folders, which are in the build's folder, so build with `CARGO_TARGET_DIR=/tmp/build`.
//! `tests/e2e/old_stores` reads what it writes.

mod evidence;
mod hosts;
mod save;
mod scripted;
mod team;

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
};

type Writer = fn(&Path);

/// There are several, because a host cannot be both away and at work.
const STORES: [(&str, Writer); 9] = [
    ("open", scripted::open),
    ("ended", scripted::ended),
    ("overdue", scripted::overdue),
    ("due", scripted::due),
    ("hooks", scripted::hooks),
    ("evidence", evidence::evidence),
    ("codex", hosts::codex),
    ("withdrawal", hosts::withdrawal),
    ("opencode", hosts::opencode),
];

fn main() {
    let mut arguments = std::env::args().skip(1);
    let fixture = PathBuf::from(arguments.next().expect("the folder to write to"));
    let wanted: Vec<String> = arguments.collect();
    for name in &wanted {
        assert!(STORES.iter().any(|(known, _)| known == name), "there is no store named {name}");
    }
    fs::create_dir_all(&fixture).unwrap();
    thread::scope(|scope| {
        for (name, write) in STORES {
            if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
                let folder = fixture.join(name);
                fs::create_dir(&folder).expect("a new folder, since a fixture is never rewritten");
                scope.spawn(move || write(&folder));
            }
        }
    });
}
