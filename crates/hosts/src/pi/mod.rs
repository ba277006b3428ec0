//! pi, through an extension. The extension starts `lookout pi`, which talks to the service for it.

mod helper;

use lookout_core::Capabilities;
use lookout_protocol::Result;
use lookout_ui::{slash, tools};
use serde_json::json;

pub use self::helper::run;
use crate::{
    kind::{HostKind, ThinKind},
    setup::{self, Action, Changes, Invocation},
    thin,
};

const EXTENSION: &str = include_str!("extension/lookout.js");
/// The extension's own text where its settings go.
const PLACEHOLDER: &str = "JSON.parse(\"{}\")";

pub(crate) struct Kind;

impl HostKind for Kind {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn as_thin(&self) -> Option<&dyn ThinKind> {
        Some(self)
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

    fn runs_commands_unasked(&self) -> bool {
        true
    }

    fn set_up(&self, lookout: &Invocation, action: Action) -> Result<Changes> {
        let path = thin::settings_folder("PI_CODING_AGENT_DIR", ".pi/agent").join("extensions/lookout.js");
        thin::finish_setup(setup::plugin(&path, "extension", &extension(lookout), action), action)
    }
}

fn extension(lookout: &Invocation) -> String {
    let [_, (_, description, parameters)] = tools::definitions();
    let report = json!({"description": description, "parameters": parameters});
    let settings = json!({"program": lookout.program, "args": lookout.options, "hint": slash::HINT, "report": report});
    EXTENSION.replacen(PLACEHOLDER, &settings.to_string(), 1)
}
