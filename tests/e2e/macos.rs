//! Rules of macOS that can be emulated on Linux.

use lookout_tests::{Process, Scratch, Text, write};

use crate::operating::with_agents;

/// macOS refuses `setsockopt` once the peer has closed. Before a read, this waits for the service to answer and close.
const SETSOCKOPT: &str = r#"
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int setsockopt(int socket, int level, int option, const void *value, socklen_t length) {
    struct pollfd hangup = {.fd = socket};
    if (option != SO_RCVTIMEO || poll(&hangup, 1, 20000) != 1)
        return syscall(SYS_setsockopt, socket, level, option, value, length);
    write(2, "refused\n", 8);
    errno = EINVAL;
    return -1;
}
"#;

#[test]
fn commands_work_when_no_timeout_can_be_set_on_a_closed_socket() {
    let scratch = Scratch::default();
    write(scratch.path("rule.c"), SETSOCKOPT);
    let mut compile = scratch.command("cc");
    compile.args(["-shared", "-fPIC", "-o"]).arg(scratch.path("rule.so")).arg(scratch.path("rule.c"));
    Process::start(&mut compile).finish().ok();
    let lookout = with_agents(&scratch);
    lookout.start();
    lookout.run(&["set", "a1", "the goal's text", "--check", "false"]).ok();
    for args in [&["list"][..], &["show", "g1"], &["pause", "g1"], &["resume", "g1"]] {
        let mut command = lookout.command(args);
        let outcome = Process::start(command.arg("--json").env("LD_PRELOAD", scratch.path("rule.so"))).finish().ok();
        outcome.stdout.has("the goal's text");
        outcome.stderr.has("refused");
    }
}
