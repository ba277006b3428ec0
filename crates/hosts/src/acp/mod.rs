//! Any agent that speaks the Agent Client Protocol, through a proxy that its editor starts in its place.

mod goal;
mod messages;
mod proxy;
mod session;
mod turn;
mod wire;

use lookout_core::Capabilities;
use lookout_protocol::{Error, Result};

pub use self::proxy::run;
use crate::{
    kind::{HostKind, ThinKind},
    setup::{Action, Changes, Invocation},
};

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        "acp"
    }

    fn as_thin(&self) -> Option<&dyn ThinKind> {
        Some(self)
    }

    /// lookout cannot see an ACP agent's permissions, so it lets such an agent start no check.
    fn offers_tool(&self, tool: &str) -> bool {
        tool == "goal_report"
    }
}

impl ThinKind for Kind {
    fn capabilities(&self) -> Capabilities {
        Capabilities { tokens: true, cost: true, interrupts: true, ..Capabilities::default() }
    }

    fn brings_report_tool(&self) -> bool {
        true
    }

    fn stays_connected(&self) -> bool {
        true
    }

    fn relays_other_hosts(&self) -> bool {
        true
    }

    fn has_setup(&self) -> bool {
        false
    }

    fn set_up(&self, _lookout: &Invocation, _action: Action) -> Result<Changes> {
        Err(Error::Usage("ACP needs no set-up; put `lookout acp --` before the agent's command in your editor".into()))
    }
}
