//! What only OpenCode has, against the real `opencode serve --service`.

mod failures;
mod screen;
mod server;
mod sessions;
mod setup;
mod tasks;

use lookout_tests::{Host, Lookout, OpenCode, Scratch, World};
use serde_json::Value;

type W = World<OpenCode>;

/// A running OpenCode with these settings, on which `lookout setup opencode` has been run.
fn set_up(settings: Value) -> W {
    let scratch = Scratch::default();
    let opencode = OpenCode::install(&scratch, settings);
    let lookout = Lookout::new(&scratch, &opencode.config());
    lookout.run(&["setup", "opencode"]).ok();
    opencode.launch();
    World::of(scratch, opencode, lookout)
}
