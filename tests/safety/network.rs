//! What commands can reach. Every server here is the test's own, on loopback.

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};

use super::systems::{CONFINING, System, WHOLE};
use crate::support::{World, assert_contains};

const WORKSPACE: [&str; 2] = ["--sandbox", "workspace"];

/// Answers every request with its own first line, and returns the port.
fn echo_server() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut request = [0; 4096];
            let length = client.read(&mut request).unwrap_or(0);
            let line = String::from_utf8_lossy(&request[..length])
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned();
            let _ =
                write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{line}", line.len());
        }
    });
    port
}

#[test]
fn the_network_is_open_by_default_and_shut_in_a_named_mode() {
    let connect = format!("exec 3<>/dev/tcp/127.0.0.1/{}", echo_server());
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let send = |word: &str| {
        format!("echo {word} >/dev/udp/127.0.0.1/{}", socket.local_addr().unwrap().port())
    };
    for system in CONFINING {
        let world = World::new();
        for mode in ["workspace", "read-only"] {
            system.check(
                &world,
                &["--sandbox", mode],
                &[],
                &[&format!("{}; {connect}", send("shut"))],
            );
        }
        system.check(&world, &["--sandbox=workspace", "--sandbox-net"], &[&connect], &[]);
        system.check(&world, &[], &[&connect, &send("open")], &[]);
        let mut received = [0; 5];
        socket.recv(&mut received).unwrap();
        assert_eq!(&received, b"open\n");
    }
}

#[test]
fn with_the_network_shut_commands_reach_the_servers_that_they_started() {
    let server = "perl -MIO::Socket -e '$s = IO::Socket::INET->new(LocalAddr => \"127.0.0.1:8123\", Listen => 1); \
                  open F, \">up\"; print {$s->accept} \"hello\"' >/dev/null 2>&1 & until [ -e up ]; do sleep 0.01; done";
    for system in WHOLE {
        let ends =
            system.commands(&World::new(), &WORKSPACE, &[server, "cat </dev/tcp/127.0.0.1/8123"]);
        assert_eq!(ends[1].text, "hello");
    }
}

#[test]
fn allow_host_opens_the_named_hosts_through_a_proxy_and_no_others() {
    let [port, other] = [echo_server(), echo_server()];
    let commands = [
        format!("curl -sS http://localhost:{port}/a?b"),
        format!("curl -sS --proxytunnel http://localhost:{port}/tunnel"),
        format!("curl -sSf http://localhost:{other}/"),
        format!("curl -sSf --noproxy '*' http://localhost:{port}/"),
        "curl -sS https://other.invalid/".to_owned(),
    ];
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();
    for system in WHOLE {
        let ends = system.commands(
            &World::new(),
            &["--allow-host", &format!("LocalHost:{port}")],
            &commands,
        );
        assert_eq!([&ends[0].text, &ends[1].text], ["GET /a?b HTTP/1.1", "GET /tunnel HTTP/1.1"]);
        assert!(ends[2..].iter().all(|end| !end.is_ok), "{ends:?}");
        assert_contains(&ends[4].text, "other.invalid is not among the allowed hosts");
    }
}

#[test]
fn an_allowed_host_is_reached_through_the_users_own_proxy() {
    let world = World::new().with_env("HTTP_PROXY", &format!("http://127.0.0.1:{}", echo_server()));
    let commands = ["curl -sS http://pkg.corp.invalid/a", "curl -sSf http://corp.invalid/a"];
    let ends = System::Native.commands(&world, &["--allow-host", "*.corp.invalid"], &commands);
    assert_eq!(ends[0].text, "GET http://pkg.corp.invalid/a HTTP/1.1");
    assert!(!ends[1].is_ok);
}

#[test]
fn a_host_that_is_none_or_that_could_not_be_enforced_is_refused() {
    let world = World::new();
    for (flags, cause) in [
        (["--allow-host", "https://pypi.org/"], "is not a host"),
        (["--allow-host=a", "--sandbox=off"], "needs the sandbox"),
    ] {
        assert_contains(&world.run(&[&flags[..], &["-p", "go"]].concat()).exits(2).stderr, cause);
    }
}
