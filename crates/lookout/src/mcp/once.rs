//! `lookout tool`: the same tools for a plugin, which starts a process for each call.

use std::io::{Read, Write};

use lookout_protocol::{Client, Error, Result};
use lookout_ui::tools;
use serde_json::{Value, json};

const MAX_ARGUMENT_BYTES: u64 = 1024 * 1024;

/// Without a tool, it prints their definitions.
pub(crate) fn once(client: &Client, tool: Option<&str>) -> Result<()> {
    let output = match tool {
        Some(tool) => {
            let arguments = serde_json::from_reader(std::io::stdin().lock().take(MAX_ARGUMENT_BYTES));
            tools::call(client, tool, arguments.map_err(Error::cannot("read the arguments"))?)?
        }
        None => {
            let define = |(name, description, input)| json!({"name": name, "description": description, "input": input});
            Value::from_iter(tools::definitions().map(define)).to_string()
        }
    };
    writeln!(std::io::stdout(), "{output}").map_err(Error::cannot("answer"))
}
