//! The workspace sandbox of macOS: `sandbox-exec` with the profile beside this file.
//!
//! Apple does not document the profile's language, and may change it. So the sandbox is tried before it is trusted.

use std::{
    ffi::OsString,
    fs,
    io::{self, ErrorKind, Read},
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::runner::with_last_words;

const PROFILE: &str = include_str!("workspace.sb");
/// Only its last act is allowed. It runs in the writable folder, and gets a port on which this process listens.
const TRIAL: &str = r#"echo >../outside; echo >.git/hook; (: <"/dev/tcp/127.0.0.1/$1"); echo >inside"#;
const TRIAL_ENDS_WITHIN: Duration = Duration::from_secs(10);
const TRIAL_TICK: Duration = Duration::from_millis(2);

/// The words to put before a command line.
pub(super) fn launcher(sandbox_exec: &Path, folder: &Path, tmp: &Path) -> io::Result<Vec<OsString>> {
    // Rules match real paths, and `/tmp` and `/var` are links.
    let (folder, tmp) = (folder.canonicalize()?, tmp.canonicalize()?);
    let mut words = vec![sandbox_exec.into(), "-p".into(), PROFILE.into()];
    for (name, path) in [("GIT=", folder.join(".git")), ("FOLDER=", folder), ("TMP=", tmp)] {
        let mut parameter = OsString::from(name);
        parameter.push(path);
        words.extend(["-D".into(), parameter]);
    }
    words.push("--".into());
    Ok(words)
}

/// Succeeds only if a command in the sandbox was seen to write in its folder, and to fail at what is forbidden.
pub(super) fn prove(sandbox_exec: &Path) -> Result<(), String> {
    match find_flaw(sandbox_exec) {
        Ok(None) => Ok(()),
        Ok(Some(flaw)) => Err(format!("in a trial, {} {flaw}", sandbox_exec.display())),
        Err(error) => Err(format!("{} cannot be tried: {error}", sandbox_exec.display())),
    }
}

fn find_flaw(sandbox_exec: &Path) -> io::Result<Option<String>> {
    let root = tempfile::tempdir()?;
    let (folder, tmp) = (root.path().join("folder"), root.path().join("tmp"));
    fs::create_dir_all(folder.join(".git"))?;
    fs::create_dir(&tmp)?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;

    let words = launcher(sandbox_exec, &folder, &tmp)?;
    let mut trial = Command::new(&words[0]);
    trial.args(&words[1..]).args(["/bin/bash", "-c", TRIAL, "bash", &listener.local_addr()?.port().to_string()]);
    let said = errors_of(trial.current_dir(&folder).env_clear())?;

    if !folder.join("inside").try_exists()? {
        return Ok(Some(with_last_words("ran no command that could write in its folder".into(), &said)));
    }
    if root.path().join("outside").try_exists()? || folder.join(".git/hook").try_exists()? {
        return Ok(Some("let a command write where it may not".into()));
    }
    match listener.accept() {
        Ok(_) => Ok(Some("let a command use the network".into())),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        Err(error) => Err(error),
    }
}

/// Runs the command to its end, and gives its standard error.
fn errors_of(command: &mut Command) -> io::Result<String> {
    let mut log = tempfile::NamedTempFile::new()?;
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.reopen()?).spawn()?;
    let began = Instant::now();
    while child.try_wait()?.is_none() {
        if began.elapsed() > TRIAL_ENDS_WITHIN {
            child.kill()?;
            child.wait()?;
            return Err(ErrorKind::TimedOut.into());
        }
        thread::sleep(TRIAL_TICK);
    }
    let mut said = Vec::new();
    log.read_to_end(&mut said)?;
    Ok(String::from_utf8_lossy(&said).into())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_are_real_and_stay_out_of_the_profile() {
        let root = tempfile::tempdir().unwrap();
        let real = root.path().canonicalize().unwrap().join("a\") (allow default) (\"");
        fs::create_dir(&real).unwrap();
        symlink(&real, root.path().join("link")).unwrap();
        let words = launcher(Path::new("/x"), &root.path().join("link"), Path::new("/")).unwrap();
        let (git, folder) = (format!("GIT={}/.git", real.display()), format!("FOLDER={}", real.display()));
        assert_eq!(words, ["/x", "-p", PROFILE, "-D", &git, "-D", &folder, "-D", "TMP=/", "--"]);
    }

    #[test]
    fn the_profile_denies_by_default_and_opens_no_network() {
        let rules: String = PROFILE.lines().filter(|line| !line.starts_with(';')).collect();
        assert!(rules.starts_with("(version 1)(deny default)"));
        assert_eq!(rules.matches('(').count(), rules.matches(')').count());
        assert!(!rules.contains("network") && !rules.contains("(allow default"));
        let place = |name| rules.find(&format!("(param \"{name}\")")).unwrap();
        assert!(place("FOLDER") < place("GIT") && place("TMP") < place("GIT"));
    }

    #[test]
    fn a_sandbox_that_fails_or_leaks_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let stand_in = root.path().join("sandbox-exec");
        assert!(prove(&stand_in).unwrap_err().contains("cannot be tried"));
        for (script, flaw) in [
            ("echo bad profile >&2; exit 65", Some("in its folder: bad profile")),
            (r#""$@""#, Some("write where it may not")),
            (r#""$@"; /bin/rm ../outside"#, Some("write where it may not")),
            (r#""$@"; /bin/rm ../outside .git/hook"#, Some("use the network")),
            ("echo >inside", None),
        ] {
            // Another process writes it: a file that any thread of this one has open for writing may fail to start.
            let script = format!("#!/bin/sh\nshift 9\n{script}\n");
            let write = ["-c", r#"printf %s "$1" >"$2" && chmod +x "$2""#, "sh", &script];
            assert!(Command::new("sh").args(write).arg(&stand_in).status().unwrap().success());
            match (prove(&stand_in), flaw) {
                (Ok(()), None) => {}
                (Err(why), Some(flaw)) if why.contains(flaw) => {}
                (result, _) => panic!("{script}: {result:?}"),
            }
        }
    }
}
