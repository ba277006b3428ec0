//! What systemd hears of the service: its log, its readiness, and that its loop still turns. Elsewhere, only a log.

use std::{
    io::{self, IsTerminal, Write},
    os::{fd::AsFd, unix::fs::MetadataExt},
};

use lookout_core::text::printable;
use lookout_protocol::Error;
use sd_notify::NotifyState;
use tracing_subscriber::{filter::LevelFilter, layer::SubscriberExt, util::SubscriberInitExt};

use crate::log_queue::LogQueue;

/// The variable is inherited by whatever a service starts, so it counts only if it names this very stream.
fn logs_to_journal() -> bool {
    let stderr =
        std::io::stderr().as_fd().try_clone_to_owned().and_then(|stream| std::fs::File::from(stream).metadata());
    stderr.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(format!("{}:{}", stream.dev(), stream.ino())))
}

pub(crate) fn start_logging() -> io::Result<LogQueue> {
    let queue = LogQueue::start(io::stderr())?;
    let writer = queue.clone();
    let journal = logs_to_journal().then(tracing_journald::layer).and_then(Result::ok);
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let text = tracing_subscriber::fmt::layer()
        .with_writer(move || writer.clone())
        .with_target(false)
        .with_ansi(colour)
        .log_internal_errors(false);
    let text = journal.is_none().then_some(text);
    tracing_subscriber::registry()
        .with(LevelFilter::INFO)
        .with(journal.map(|journal| journal.with_field_prefix(None)))
        .with(text)
        .init();
    Ok(queue)
}

fn tell(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify the service manager: {error}");
    }
}

pub(crate) fn ready() {
    tell(NotifyState::Ready);
}

pub(crate) fn stopping() {
    tell(NotifyState::Stopping);
}

/// `systemctl status` shows this, and `doctor` and clients repeat it.
pub(crate) fn failing(error: &Error) {
    // A second line would be another message to systemd.
    tell(NotifyState::Status(&printable(&error.to_string()).replace('\n', " ")));
}

/// For an error that the exit code cannot carry. The log may not have been started.
pub(crate) fn log_last_words(error: &Error) {
    // There is nowhere else to say that this failed.
    let _ = writeln!(io::stderr(), "error: {}; then run `lookout service install`", printable(&error.to_string()));
}

/// Runs on the service's one thread, so a loop that hangs starves the watchdog.
pub(crate) async fn feed_watchdog() {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        tokio::time::sleep(limit / 3).await;
        tell(NotifyState::Watchdog);
    }
}
