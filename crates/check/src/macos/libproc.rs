//! Asks macOS about processes. This is all of lookout's unsafe code: each call fills a buffer whose size it is given.

#![allow(unsafe_code, reason = "neither nix nor rustix wraps these calls")]

use std::{ffi::OsString, mem::MaybeUninit, os::unix::ffi::OsStringExt, path::PathBuf, ptr};

use nix::{
    libc::{self, c_int},
    unistd::{Pid, Uid, getsid},
};

use crate::orphans::Process;

/// Process ids end at 99,999, so no list is longer.
const MAX_PROCESSES: usize = 100_000;

/// # Safety
///
/// `T` must be the structure that `flavor` stands for, and hold nothing but numbers.
unsafe fn info<T>(pid: Pid, flavor: c_int) -> Option<T> {
    let mut info = MaybeUninit::<T>::zeroed();
    let size = size_of::<T>() as c_int;
    // SAFETY: the buffer has `size` bytes.
    let written = unsafe { libc::proc_pidinfo(pid.as_raw(), flavor, 0, info.as_mut_ptr().cast(), size) };
    // SAFETY: any bytes are valid numbers.
    (written == size).then(|| unsafe { info.assume_init() })
}

/// Unlike the full record, this one is given for any user's process.
fn short_info(pid: Pid) -> Option<libc::proc_bsdshortinfo> {
    // SAFETY: this is that flavor's structure.
    unsafe { info(pid, libc::PROC_PIDT_SHORTBSDINFO) }
}

/// `None` for a process that has exited. Another user's has no time of its start.
pub(crate) fn process(pid: Pid) -> Option<Process> {
    let short = short_info(pid).filter(|short| short.pbsi_status != libc::SZOMB)?;
    // SAFETY: this is that flavor's structure.
    let full: Option<libc::proc_bsdinfo> = unsafe { info(pid, libc::PROC_PIDTBSDINFO) };
    Some(Process {
        pid,
        parent: Pid::from_raw(short.pbsi_ppid.cast_signed()),
        session: getsid(Some(pid)).ok()?,
        started: full.map_or(0, |full| full.pbi_start_tvsec * 1_000_000 + full.pbi_start_tvusec),
    })
}

pub(super) fn is_another_users(pid: Pid) -> Option<bool> {
    Some(short_info(pid)?.pbsi_uid != Uid::effective().as_raw())
}

pub(super) fn all_processes() -> Option<Vec<Process>> {
    let mut pids = vec![0; MAX_PROCESSES];
    let size = size_of_val::<[libc::pid_t]>(&pids) as c_int;
    // SAFETY: the buffer has `size` bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    if count <= 0 {
        return None;
    }
    pids.truncate(count as usize);
    // 0 is the kernel, and to `getsid` and `kill` it would mean ourselves.
    Some(pids.into_iter().filter(|&pid| pid > 0).map(Pid::from_raw).filter_map(process).collect())
}

/// What a process was started with, as [`launch::parse`](super::launch::parse) takes it.
pub(super) fn launch_record(pid: Pid) -> Option<Vec<u8>> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()];
    // A larger buffer is refused, and a smaller one may get only the record's end.
    // SAFETY: this takes no pointer.
    let limit = unsafe { libc::sysconf(libc::_SC_ARG_MAX) };
    let mut record = vec![0_u8; limit.try_into().ok()?];
    let mut size = record.len();
    // SAFETY: the name has three parts, the buffer has `size` bytes, and no new value is given.
    let status =
        unsafe { libc::sysctl(name.as_mut_ptr(), 3, record.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0) };
    record.truncate(size);
    (status == 0).then_some(record)
}

/// The file that a running process was started from.
pub fn program_of(pid: i32) -> Option<PathBuf> {
    let mut path = vec![0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer has the size that is given.
    let length = unsafe { libc::proc_pidpath(pid, path.as_mut_ptr().cast(), path.len() as u32) };
    if length <= 0 {
        return None;
    }
    path.truncate(length as usize);
    Some(OsString::from_vec(path).into())
}
