//! The share of the machine that a caller and its commands get.

use std::{io, sync::OnceLock};

use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};

use crate::platform;

/// Added to a job's niceness. On a busy processor it then gets about a third of the share of an ordinary process.
const JOB_NICENESS: i32 = 5;

/// The soft limit on open files before it was raised.
static USUAL_OPEN_FILES: OnceLock<u64> = OnceLock::new();

/// Raises this process's soft limit on open files. Commands still get the old one: `select` fails on high numbers.
pub fn raise_open_file_limit() -> io::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(platform::MAX_OPEN_FILES);
    if let Some(usual) = limit.current
        && usual < wanted
    {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit })?;
        USUAL_OPEN_FILES.get_or_init(|| usual);
    }
    Ok(())
}

/// `None` if the limit has not been raised.
pub(crate) fn usual_open_files() -> Option<u64> {
    USUAL_OPEN_FILES.get().copied()
}

pub(crate) fn limit_open_files(most: u64) -> io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = Some(most.min(maximum.unwrap_or(u64::MAX)));
    Ok(setrlimit(Resource::Nofile, Rlimit { current, maximum })?)
}

/// Makes this process, and all that it starts, give way to others when processors or memory are short.
pub(crate) fn give_way() {
    // A system that forbids this can still run the job.
    let _ = nice(JOB_NICENESS);
    platform::give_way(JOB_NICENESS);
}
