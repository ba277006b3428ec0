//! Tells the errors that pass by themselves from those that need a person.

use std::io;

use nix::errno::Errno;

/// What the machine lacks for now. The same call may work later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// Descriptors, processes or memory.
    Resources,
    DiskSpace,
    /// A disk or a mount fails to answer.
    FileSystem,
}

/// Each error with its words in the GNU C library, in which other programs report it.
const ERRORS: [(Errno, &str, Shortage); 11] = [
    (Errno::EMFILE, "Too many open files", Shortage::Resources),
    (Errno::ENFILE, "Too many open files in system", Shortage::Resources),
    (Errno::EAGAIN, "Resource temporarily unavailable", Shortage::Resources),
    (Errno::ENOMEM, "Cannot allocate memory", Shortage::Resources),
    (Errno::ENOBUFS, "No buffer space available", Shortage::Resources),
    (Errno::ENOSPC, "No space left on device", Shortage::DiskSpace),
    (Errno::EDQUOT, "Disk quota exceeded", Shortage::DiskSpace),
    (Errno::EIO, "Input/output error", Shortage::FileSystem),
    (Errno::ESTALE, "Stale file handle", Shortage::FileSystem),
    (Errno::ENOTCONN, "Transport endpoint is not connected", Shortage::FileSystem),
    (Errno::EHOSTDOWN, "Host is down", Shortage::FileSystem),
];

impl Shortage {
    pub fn of(error: &io::Error) -> Option<Self> {
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ETIMEDOUT) => Some(Self::FileSystem),
            Some(errno) => ERRORS.iter().find(|(known, ..)| *known == errno).map(|(.., shortage)| *shortage),
            None if error.kind() == io::ErrorKind::OutOfMemory => Some(Self::Resources),
            // A library has wrapped the system's error.
            None => Self::named_in(&error.to_string()),
        }
    }

    /// For the complaint of another process, of which there are only the words.
    pub fn named_in(complaint: &str) -> Option<Self> {
        // These are the words of dash, which leaves the cause out.
        if complaint.contains("Cannot fork") {
            return Some(Self::Resources);
        }
        let (.., shortage) = ERRORS.iter().find(|(errno, words, _)| {
            complaint.contains(words) || complaint.contains(&format!("(os error {})", *errno as i32))
        })?;
        // A system that allows no namespaces says that it has no space for one.
        if *shortage == Self::DiskSpace && complaint.contains("namespace") { None } else { Some(*shortage) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_is_known_by_its_number_or_its_words() {
        assert_eq!(Shortage::of(&Errno::EMFILE.into()), Some(Shortage::Resources));
        assert_eq!(Shortage::of(&Errno::EACCES.into()), None);
        assert_eq!(Shortage::named_in("bwrap: fork: Resource temporarily unavailable"), Some(Shortage::Resources));
        assert_eq!(Shortage::named_in("cannot run codex: I/O error (os error 5)"), Some(Shortage::FileSystem));
        assert_eq!(Shortage::named_in("cannot make a user namespace: No space left on device"), None);
    }
}
