//! Named places at which a test can have the service killed, or have it panic. Release builds have none.

pub(crate) fn point(name: &str) {
    if cfg!(debug_assertions) && std::env::var_os("LOOKOUT_CRASH_AT").is_some_and(|wanted| wanted == name) {
        let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL);
    }
    if cfg!(debug_assertions) && std::env::var_os("LOOKOUT_PANIC_AT").is_some_and(|wanted| wanted == name) {
        panic!("LOOKOUT_PANIC_AT asked for a panic at {name}");
    }
}
