//! Picks a keeper's processes out of all that are running.
//!
//! A process is the keeper's if it is in the keeper's session, has the keeper's mark in its environment, was found
//! before, or descends from any of those. So one escapes only if it has started a session of its own, has lost its
//! parent, and shows no mark.

use std::collections::HashSet;

use nix::unistd::Pid;

use crate::orphans::Process;

pub(super) struct Search {
    keeper: Pid,
    keeper_born: u64,
    /// With the time of each one's start. Stopping a parent would otherwise hide its children from the next look.
    found_before: HashSet<(Pid, u64)>,
}

impl Search {
    pub(super) fn new(keeper: Pid, keeper_born: u64) -> Self {
        Self { keeper, keeper_born, found_before: HashSet::new() }
    }

    /// `marked_by` gives the keeper whose mark a process has.
    pub(super) fn among(&mut self, all: Vec<Process>, marked_by: impl Fn(Pid) -> Option<Pid>) -> Vec<Process> {
        let is_ours = |process: &Process| {
            // An older process has the mark of an earlier keeper with the same id.
            let is_marked = || process.started >= self.keeper_born && marked_by(process.pid) == Some(self.keeper);
            process.session == self.keeper
                || process.parent == self.keeper
                || self.found_before.contains(&(process.pid, process.started))
                || is_marked()
        };
        let others = all.into_iter().filter(|process| process.pid != self.keeper);
        let (mut found, mut rest): (Vec<_>, Vec<_>) = others.partition(is_ours);
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|process| process.pid) {
            found.extend(rest.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        self.found_before = found.iter().map(|process| (process.pid, process.started)).collect();
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEEPER: i32 = 100;
    const KEEPER_BORN: u64 = 50;

    /// Each row is a process's id, parent, session, start, and the keeper that marked it or 0.
    fn found(search: &mut Search, rows: &[(i32, i32, i32, u64, i32)]) -> Vec<i32> {
        let id = Pid::from_raw;
        let all =
            rows.iter().map(|row| Process { pid: id(row.0), parent: id(row.1), session: id(row.2), started: row.3 });
        let marked_by = |pid| rows.iter().find(|row| id(row.0) == pid && row.4 != 0).map(|row| id(row.4));
        search.among(all.collect(), marked_by).iter().map(|process| process.pid.as_raw()).collect()
    }

    #[test]
    fn a_process_is_found_by_its_session_its_mark_or_its_parent_and_no_other_is() {
        let rows = [
            (1, 0, 1, 0, 0),
            (90, 1, 90, 10, 0),
            (KEEPER, 90, KEEPER, KEEPER_BORN, 0),
            // An orphan of `timeout`, a daemon, and that daemon's grandchild and child.
            (101, 1, KEEPER, 60, 0),
            (102, 1, 102, 60, KEEPER),
            (104, 103, 104, 60, 0),
            (103, 102, 103, 60, 0),
            // Another keeper's, an earlier keeper's, and the person's own.
            (201, 1, 201, 60, 200),
            (202, 1, 202, 40, KEEPER),
            (203, 90, 90, 60, 0),
        ];
        assert_eq!(found(&mut Search::new(Pid::from_raw(KEEPER), KEEPER_BORN), &rows), [101, 102, 103, 104]);
    }

    #[test]
    fn a_process_stays_found_when_its_parent_has_gone_and_a_new_one_with_its_id_is_not() {
        let mut search = Search::new(Pid::from_raw(KEEPER), KEEPER_BORN);
        assert_eq!(found(&mut search, &[(101, KEEPER, KEEPER, 60, 0), (102, 101, 102, 60, 0)]), [101, 102]);
        assert_eq!(found(&mut search, &[(102, 1, 102, 60, 0)]), [102]);
        assert!(found(&mut search, &[(102, 1, 102, 70, 0)]).is_empty());
    }
}
