//! What `lookout doctor` asks the service to try. Its PATH and its keys count, and a shell's may differ from them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What came of each trial. An error is a sentence on why it failed, and `None` means that there was no trial.
#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The config in force says the same as the file.
    pub config_is_current: bool,
    pub sandbox: Result<(), String>,
    pub judge: Option<Result<(), String>>,
    pub notify: Option<Result<(), String>>,
    /// What the program of each host says to `--version`.
    pub versions: BTreeMap<String, Result<String, String>>,
}
