//! Moves a keeper into namespaces of its own, which the job then inherits.
//!
//! Making a user namespace grants every capability inside it. That is what lets any user mount an overlay, and it would
//! let the job unmount it again. So the keeper goes on into a second user namespace, which has no say over the mounts
//! and the network of the first, and there gives up every capability that it did not have at the start.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::fd::AsRawFd,
};

use nix::{
    libc,
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
    sys::{
        prctl,
        socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket},
        statvfs::{FsFlags, statvfs},
    },
    unistd::{Gid, Uid},
};
use rustix::{
    io::Errno,
    thread::{CapabilitySet, CapabilitySets, capabilities, remove_capability_from_bounding_set, set_capabilities},
};

use crate::{Isolation, Overlay};

/// The same in every network namespace.
const LOOPBACK_INDEX: u32 = 1;

/// The process must have one thread. After a failure it is half way in, and must not run anything.
pub(crate) fn isolate(isolation: &Isolation) -> io::Result<()> {
    // Root needs no user namespace for this, and inside one it would lose its access to other users' files.
    if isolation.overlay.is_none() && unshare(CloneFlags::CLONE_NEWNET).is_ok() {
        return step("bring up the loopback", bring_up_loopback());
    }
    let before = step("read the capabilities", capabilities(None))?;
    step("make a user namespace", enter_user_namespace())?;
    if let Some(overlay) = &isolation.overlay {
        step("make a mount namespace", unshare(CloneFlags::CLONE_NEWNS))?;
        step("mount the overlay", mount_overlay(overlay))?;
    }
    // A system may forbid this kind of namespace alone. The job then keeps its network.
    if unshare(CloneFlags::CLONE_NEWNET).is_ok() {
        step("bring up the loopback", bring_up_loopback())?;
    }
    step("make a second user namespace", enter_user_namespace())?;
    step("give up the capabilities", limit_capabilities(before))?;
    // The keeper's own working folder may be the real one, which the job could reach through `/proc`.
    step("leave the working folder", std::env::set_current_dir("/"))?;
    step("shield the keeper", prctl::set_dumpable(false))
}

fn step<T>(action: &str, result: Result<T, impl Into<io::Error>>) -> io::Result<T> {
    result.map_err(|error| io::Error::other(format!("cannot {action}: {}", error.into())))
}

/// The user and the group keep their numbers.
fn enter_user_namespace() -> io::Result<()> {
    let (user, group) = (Uid::effective(), Gid::effective());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn mount_overlay(overlay: &Overlay) -> io::Result<()> {
    // Named by their descriptors, because a comma or a colon in a path would be read as part of the options.
    let layers = [File::open(&overlay.at)?, File::open(&overlay.upper)?, File::open(&overlay.work)?];
    let [lower, upper, work] = layers.each_ref().map(|layer| format!("/proc/self/fd/{}", layer.as_raw_fd()));
    // With an index, the layers could not be mounted again while the last job's keeper is still exiting.
    let options = format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,index=off");
    let mut flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    if statvfs(&overlay.at)?.flags().contains(FsFlags::ST_NOEXEC) {
        flags |= MsFlags::MS_NOEXEC;
    }
    mount(Some("overlay"), &overlay.at, Some("overlay"), flags, Some(options.as_str()))?;
    // The kernel falls back to this when it cannot use the work folder.
    if statvfs(&overlay.at)?.flags().contains(FsFlags::ST_RDONLY) {
        return Err(io::ErrorKind::ReadOnlyFilesystem.into());
    }
    Ok(())
}

/// What `ip link set lo up` does. The messages are described in rtnetlink(7).
fn bring_up_loopback() -> io::Result<()> {
    const REQUEST_BYTES: u32 = 32;
    let up = libc::IFF_UP.to_ne_bytes();
    let request = [
        // `nlmsghdr`: length, type, flags, and no sequence number or sender.
        &REQUEST_BYTES.to_ne_bytes()[..],
        &libc::RTM_NEWLINK.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes(),
        &[0; 8],
        // `ifinfomsg`: no family or type, the interface, its new flags, and which of them to change.
        &[0; 4],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &up,
        &up,
    ];
    // The kernel has answered by the time the write returns, so there is nothing to wait for.
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let mut kernel = File::from(socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkRoute)?);
    kernel.write_all(&request.concat())?;
    // A header, and then zero or a negated error number.
    let mut answer = [0; 20];
    kernel.read_exact(&mut answer)?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code.saturating_neg())),
    }
}

fn limit_capabilities(before: CapabilitySets) -> Result<(), Errno> {
    // Otherwise root, or a program with file capabilities, would get them back when it starts.
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        if before.effective.contains(capability) {
            continue;
        }
        match remove_capability_from_bounding_set(capability) {
            Ok(()) => {}
            // This kernel has no more.
            Err(Errno::INVAL) => break,
            Err(errno) => return Err(errno),
        }
    }
    let kept = before.effective;
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() })
}
