//! The workspace sandbox, tried against this test's own files and sockets.

use std::{
    fs,
    net::{TcpListener, TcpStream, UdpSocket},
    os::unix::net::{UnixDatagram, UnixListener, UnixStream},
    path::Path,
    process::ExitCode,
};

use lookout_check::{Ending, Job, Sandbox, workspace_sandbox_available};

use crate::{job, run};

crate::tests![
    the_sandbox_allows_ordinary_work,
    the_sandbox_allows_shared_memory_and_terminals,
    the_sandbox_denies_writes_elsewhere,
    the_sandbox_denies_sockets
];

fn confined(job: &Job) -> Job {
    Job { sandbox: Sandbox::Workspace, ..job.clone() }
}

fn the_sandbox_allows_ordinary_work() {
    workspace_sandbox_available().unwrap();
    let (job, _folder) = job(r#"set -e; mkdir a; echo 1 > a/f; ln a/f g; mv g "$TMPDIR"; mktemp > /dev/null
        cat /bin/sh > /dev/null; sleep 600 & kill $!; printf %s "$TMPDIR" > /dev/stdout"#);
    let (finished, tmp) = run(&confined(&job));
    assert_eq!(finished.ending, Ending::Exited(0), "{tmp}");
    assert!(tmp.starts_with('/') && !Path::new(&tmp).exists());
}

fn the_sandbox_allows_shared_memory_and_terminals() {
    // util-linux's `script` opens both ends of a new terminal.
    let (job, _folder) = job("set -e; rm $(mktemp -p /dev/shm); script -qec 'echo seen > /dev/tty' /dev/null");
    let (finished, output) = run(&confined(&job));
    assert_eq!((finished.ending, output.trim()), (Ending::Exited(0), "seen"));
}

fn the_sandbox_denies_writes_elsewhere() {
    let outside = tempfile::tempdir().unwrap();
    let file = outside.path().join("file");
    fs::write(&file, "kept").unwrap();
    for script in ["touch $F.new", "echo x >> $F", "truncate -s 0 $F", "rm $F", "ln $F f", "ln -s $F f && echo x > f"] {
        let (mut job, _folder) = job(script);
        job.env.insert("F".into(), file.display().to_string());
        assert!(matches!(run(&confined(&job)).0.ending, Ending::Exited(1 | 2)), "{script}");
    }
    assert_eq!((fs::read_to_string(&file).unwrap().as_str(), fs::read_dir(&outside).unwrap().count()), ("kept", 1));
}

fn the_sandbox_denies_sockets() {
    let outside = tempfile::tempdir().unwrap();
    let path = |name| outside.path().join(name).display().to_string();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let _bound = (UnixListener::bind(path("stream")).unwrap(), UnixDatagram::bind(path("datagram")).unwrap());
    for (kind, address, inside) in [
        ("tcp", tcp.local_addr().unwrap().to_string(), 1),
        ("udp", udp.local_addr().unwrap().to_string(), 1),
        ("stream", path("stream"), 1),
        ("datagram", path("datagram"), 1),
        ("pair", "none".into(), 0),
    ] {
        let (mut job, _folder) = job(&format!(r#""$PROBE" __probe {kind} '{address}'"#));
        job.env.insert("PROBE".into(), std::env::current_exe().unwrap().display().to_string());
        assert_eq!(run(&job).0.ending, Ending::Exited(0), "{kind}");
        assert_eq!(run(&confined(&job)).0.ending, Ending::Exited(inside), "{kind}");
    }
}

/// Succeeds if the socket can be used.
pub(crate) fn probe(kind: &str, address: &str) -> ExitCode {
    let used = match kind {
        "tcp" => TcpStream::connect(address).map(drop),
        "loopback" => TcpListener::bind(address).and_then(|own| TcpStream::connect(own.local_addr()?)).map(drop),
        "udp" => UdpSocket::bind("127.0.0.1:0").and_then(|socket| socket.send_to(b"x", address)).map(drop),
        "stream" => UnixStream::connect(address).map(drop),
        "datagram" => UnixDatagram::pair().and_then(|(socket, _peer)| socket.send_to(b"x", address)).map(drop),
        _ => UnixStream::pair().map(drop),
    };
    if used.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
