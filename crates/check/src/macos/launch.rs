//! Reads the record that macOS keeps of a process's arguments and environment, and the keeper's mark in it.

use nix::unistd::Pid;

use crate::MARK_VARIABLE;

/// In both parts, each entry is ended by a zero byte.
pub(super) struct Launch<'a> {
    pub(super) arguments: &'a [u8],
    /// macOS leaves it out for the programs that it protects, such as those in `/bin`.
    environment: &'a [u8],
}

/// The record is the number of arguments, the program's path, padding of zeros, the arguments and the environment.
pub(super) fn parse(record: &[u8]) -> Option<Launch<'_>> {
    let (count, rest) = record.split_first_chunk()?;
    let rest = &rest[memchr::memchr(0, rest)?..];
    let rest = &rest[rest.iter().position(|&byte| byte != 0).unwrap_or(rest.len())..];
    // A process may have written over its arguments, to give itself a title, and then there are fewer.
    let ends = memchr::memchr_iter(0, rest).take(u32::from_ne_bytes(*count) as usize);
    let (arguments, environment) = rest.split_at(ends.last().map_or(0, |end| end + 1));
    Some(Launch { arguments, environment })
}

/// The value of [`MARK_VARIABLE`].
pub(super) fn mark(keeper: Pid, tag: &str) -> String {
    format!("{keeper}:{tag}")
}

impl Launch<'_> {
    /// The keeper and the tag that the process is marked with.
    pub(super) fn mark(&self) -> Option<(Pid, String)> {
        let mut variables = self.environment.split(|&byte| byte == 0).filter_map(|entry| str::from_utf8(entry).ok());
        let value = variables.find_map(|entry| entry.strip_prefix(MARK_VARIABLE)?.strip_prefix('='))?;
        let (keeper, tag) = value.split_once(':')?;
        Some((Pid::from_raw(keeper.parse().ok()?), tag.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(count: u32, rest: &str) -> Vec<u8> {
        [&count.to_ne_bytes(), rest.as_bytes()].concat()
    }

    #[test]
    fn the_arguments_and_the_mark_are_found() {
        let keeper = Pid::from_raw(42);
        let record = record(3, &format!("/bin/x\0\0\0x\0\0-v\0A=1\0{MARK_VARIABLE}={}\0\0", mark(keeper, "exec:a")));
        let launch = parse(&record).unwrap();
        assert_eq!(launch.arguments, b"x\0\0-v\0");
        assert_eq!(launch.mark(), Some((keeper, "exec:a".into())));
        for length in 0..record.len() {
            parse(&record[..length]).map(|cut| cut.mark());
        }
    }

    #[test]
    fn a_mark_among_the_arguments_is_none() {
        let record = record(2, &format!("/bin/grep\0grep\0{MARK_VARIABLE}=42:x\0A=1\0"));
        assert_eq!(parse(&record).unwrap().mark(), None);
    }
}
