//! What only the `agent` daemon has, against its stand-in.

mod bots;
mod cursors;
mod link;
mod messages;

use lookout_tests::{Daemon, Host, Lookout, Scratch, World, eventually};
use serde_json::Value;

type W<const EARLIER: bool = false> = World<Daemon<EARLIER>>;

/// Makes two tests of each function that is generic over the protocol's shapes.
macro_rules! in_both_shapes {
    ($($test:ident,)*) => {$(
        mod $test {
            #[test]
            fn earlier() {
                super::$test::<true>();
            }

            #[test]
            fn later() {
                super::$test::<false>();
            }
        }
    )*};
}
use in_both_shapes;

/// `more` follows the host's section of the config.
fn without_program(more: &str) -> W {
    let scratch = Scratch::default();
    let host = Daemon::start(&scratch);
    let lookout = Lookout::new(&scratch, &format!("{}{more}", host.config_without_program("agent")));
    World::of(scratch, host, lookout)
}

/// Waits until `status` says this of the host `agent`.
#[track_caller]
fn link(lookout: &Lookout, words: &str) -> Value {
    eventually(&format!("the host to be described with {words:?}"), || {
        let status = lookout.json(&["status"]);
        let host = status["hosts"].as_array()?.iter().find(|host| host["name"] == "agent")?;
        host["detail"].as_str()?.contains(words).then(|| host.clone())
    })
}
