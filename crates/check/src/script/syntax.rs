//! Asks the shell whether it can read a script.

use std::{
    collections::BTreeMap,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::{SHELL, platform, shell};

const SYSTEM_BASHES: [&str; 3] = ["/bin/bash", "/usr/bin/bash", "/run/current-system/sw/bin/bash"];
/// A shell that takes longer is killed, and has found nothing.
const ANSWERS_WITHIN: Duration = Duration::from_secs(5);
const WAIT_TICK: Duration = Duration::from_millis(1);
const MAX_MESSAGE_BYTES: u64 = 1024;

/// The shell's own message, if a job with this environment and folder could not parse the script.
///
/// `None` also when that cannot be told. No sandbox is around this, so it only ever starts a shell of the system's,
/// with an empty environment.
pub fn syntax_error(script: &str, env: &BTreeMap<String, String>, folder: Option<&Path>) -> Option<String> {
    let mut command = match shell::find_bash(env, folder.as_slice()) {
        None => Command::new(SHELL),
        Some(bash) => {
            let mut command = Command::new(system_bash_like(&bash)?);
            command.args(shell::BASH_OPTIONS);
            // `shopt -s extglob` changes the grammar, and `-n` does not run it.
            if script.contains("extglob") {
                command.args(["-O", "extglob"]);
            }
            command
        }
    };
    command.args(["-n", "-c", "--", script, "sh"]).env_clear().current_dir("/");
    let complaint = complaint_of(command).ok()??;
    let line = complaint.lines().find(|line| !line.contains("warning:"))?;
    let line = line.strip_prefix("sh: ").unwrap_or(line);
    Some(line.strip_prefix("-c: ").unwrap_or(line).into())
}

fn system_bash_like(bash: &Path) -> Option<PathBuf> {
    let system = SYSTEM_BASHES.iter().map(PathBuf::from).find(|path| path.is_file())?;
    if platform::HAS_RECENT_BASH || system == bash { Some(system) } else { None }
}

/// The start of its standard error, if it exits with a failure in time.
fn complaint_of(mut command: Command) -> io::Result<Option<String>> {
    // The shell quotes the line at fault, which could fill a pipe.
    let mut stderr = tempfile::tempfile()?;
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr.try_clone()?).spawn()?;
    let since = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if since.elapsed() > ANSWERS_WITHIN {
            child.kill()?;
            break child.wait()?;
        }
        thread::sleep(WAIT_TICK);
    };
    if matches!(status.code(), None | Some(0)) {
        return Ok(None);
    }
    let mut complaint = Vec::new();
    stderr.rewind()?;
    stderr.take(MAX_MESSAGE_BYTES).read_to_end(&mut complaint)?;
    Ok(Some(String::from_utf8_lossy(&complaint).into()))
}
