//! Any agent that has a command line, under `lookout run --exec`. Each of its turns is a new process.

mod agent;
mod turn;

use lookout_core::Capabilities;
use lookout_protocol::{Error, Result};

pub use self::agent::{Agent, Exec};
use crate::{
    kind::{HostKind, ThinKind},
    setup::{Action, Changes, Invocation},
};

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        lookout_protocol::run::EXEC_HOST
    }

    fn as_thin(&self) -> Option<&dyn ThinKind> {
        Some(self)
    }
}

impl ThinKind for Kind {
    fn capabilities(&self) -> Capabilities {
        Capabilities { interrupts: true, hides_tool_calls: true, forgets: true, ..Capabilities::default() }
    }

    fn stays_connected(&self) -> bool {
        true
    }

    fn runs_under_keeper(&self) -> bool {
        true
    }

    fn has_setup(&self) -> bool {
        false
    }

    fn set_up(&self, _lookout: &Invocation, _action: Action) -> Result<Changes> {
        Err(Error::Usage("`exec` needs no set-up; give the agent's command to `lookout run --exec`".into()))
    }
}
