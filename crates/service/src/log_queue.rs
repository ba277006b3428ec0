//! Writes the log from a thread of its own, because a write to a stopped terminal or a full pipe blocks.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

/// Further lines are dropped and counted.
const MAX_QUEUED_LINES: usize = 4096;
/// A service that stops waits no longer for its last lines.
const WRITTEN_WITHIN: Duration = Duration::from_secs(1);
const LOOK_EVERY: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub(crate) struct LogQueue {
    lines: SyncSender<Vec<u8>>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    unwritten: AtomicUsize,
    dropped: AtomicUsize,
}

impl LogQueue {
    pub(crate) fn start(mut output: impl Write + Send + 'static) -> io::Result<Self> {
        let (lines, queued) = mpsc::sync_channel::<Vec<u8>>(MAX_QUEUED_LINES);
        let queue = Self { lines, counts: Arc::default() };
        let counts = queue.counts.clone();
        thread::Builder::new().name("log".into()).spawn(move || {
            for mut line in queued {
                let dropped = counts.dropped.swap(0, Ordering::SeqCst);
                if dropped > 0 {
                    line.extend(format!("[{dropped} lines were dropped while the log was blocked]\n").bytes());
                }
                // A closed or full output must not take the service down, and there is nowhere else to tell of it.
                let _ = output.write_all(&line);
                counts.unwritten.fetch_sub(1, Ordering::SeqCst);
            }
        })?;
        Ok(queue)
    }

    pub(crate) fn wait_until_written(&self) {
        let began = Instant::now();
        while self.counts.unwritten.load(Ordering::SeqCst) > 0 && began.elapsed() < WRITTEN_WITHIN {
            thread::sleep(LOOK_EVERY);
        }
    }
}

impl Write for LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.counts.unwritten.fetch_add(1, Ordering::SeqCst);
        if self.lines.try_send(line.into()).is_err() {
            self.counts.unwritten.fetch_sub(1, Ordering::SeqCst);
            self.counts.dropped.fetch_add(1, Ordering::SeqCst);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_nobody_reads_drops_lines_and_says_so_later() {
        let (reader, writer) = io::pipe().unwrap();
        let mut queue = LogQueue::start(writer).unwrap();
        let line = format!("{}\n", "x".repeat(1000));
        for _ in 0..2 * MAX_QUEUED_LINES {
            queue.write_all(line.as_bytes()).unwrap();
        }
        drop(queue);
        let log = io::read_to_string(reader).unwrap();
        assert!(log.contains("lines were dropped") && log.lines().count() < 2 * MAX_QUEUED_LINES);
    }
}
