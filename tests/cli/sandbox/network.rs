//! What a job can connect to. Every server here is the test's own, on loopback.

use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, UdpSocket},
    os::{
        linux::net::SocketAddrExt,
        unix::net::{self, UnixDatagram, UnixListener},
    },
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::json;

use super::site::{CONFINED, Level, WITH_CONTROL, at, succeed};
use crate::support::Project;

/// Answers every request with `hello`, and passes on the head of each.
fn web_server(address: &str) -> (SocketAddr, Receiver<String>) {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let (address, (heard, requests)) = (listener.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = heard.send(head.join("\n"));
            let _ = client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello");
        }
    });
    (address, requests)
}

fn python(statements: &str) -> String {
    format!("python3 -c 'from socket import *; {statements}'")
}

fn fetch(options: &str, host: impl std::fmt::Display) -> String {
    format!(r#"test "$(curl -fsS --max-time 20 {options} 'http://{host}/page')" = hello"#)
}

#[test]
#[ignore = "needs python3 and curl"]
fn no_socket_of_the_host_is_in_reach() {
    at(WITH_CONTROL, |site| {
        let (web, _) = web_server("127.0.0.1");
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = udp.local_addr().unwrap().port();
        site.write("listed/file", "");
        let files = ["flow/stream", "listed/stream", "home/stream"];
        let _streams = files.map(|file| UnixListener::bind(site.path(file)).unwrap());
        let _datagrams = UnixDatagram::bind(site.path("flow/datagrams")).unwrap();
        let name = format!("sekisho-test-{port}");
        let _fileless =
            UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        succeed(site.command("mkfifo").arg("flow/pipe"));

        let connect = |to: &str| python(&format!(r#"socket(AF_UNIX).connect("{to}")"#));
        site.expect(
            json!({ "read": ["@/listed"] }),
            &[&python(r#"a, b = socketpair(); a.send(b"x"); b.recv(1)"#)],
            &[
                &fetch("", web),
                &connect("stream"),
                &connect("@/listed/stream"),
                &connect("@/home/stream"),
                &connect(&format!("\\0{name}")),
                &python(r#"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "datagrams")"#),
                // A datagram that nobody takes shows as an error on the next one.
                &python(&format!(
                    r#"s = socket(type=SOCK_DGRAM); s.connect(("127.0.0.1", {port})); s.send(b""); s.send(b"")"#
                )),
                "exec 3<> pipe",
            ],
        );
    });
}

#[test]
#[ignore = "needs python3 and curl"]
fn at_reduced_every_socket_is_tied_to_loopback() {
    at(&[Level::Reduced], |site| {
        site.expect(
            json!({}),
            &[&python(r#"assert socket().getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16) == b"lo\0""#)],
            &[
                &python(r#"socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"")"#),
                &python("socket().listen()"),
            ],
        );
    });
}

#[test]
#[ignore = "needs python3 and curl"]
fn jobs_do_not_meet_on_loopback_even_one_after_another() {
    at(&[Level::Full], |site| {
        // The connection that is closed here would keep the port busy for a minute.
        let script = python(
            r#"at = ("127.0.0.1", 8000); s = socket(); s.bind(at); s.listen(); c = create_connection(at); s.accept()[0].close()"#,
        );
        let items = format!("{:?}", Vec::from_iter(0..12));
        let ran = site.run(json!({ "job": { "each": items, "run": script } }));
        assert_eq!(ran.code, Some(0), "{ran:#?}");
    });
}

#[test]
#[ignore = "needs python3 and curl"]
fn only_a_listed_port_of_this_machine_is_forwarded() {
    at(WITH_CONTROL, |site| {
        let ((listed, _), (other, _)) = (web_server("127.0.0.1"), web_server("127.0.0.1"));
        let by_name = format!("localhost:{}", listed.port());
        site.expect(
            json!({ "network": [by_name] }),
            &[&fetch("", &by_name), &fetch("", listed)],
            &[&fetch("", other)],
        );
    });
}

#[test]
fn a_host_from_an_input_is_reached_after_a_resume_too() {
    let project = Project::new(
        r#"
inputs: { page: string }
jobs:
  first: &fetch
    run: [bash, -c, 'exec 3<>/dev/tcp/127.0.0.1/$INPUT_PORT; printf "GET\n\n" >&3; tail -n1 <&3']
    with: { port: "inputs.page.split(':')[2].split('/')[0]" }
    network: ["${{ inputs.page }}"]
  go: { ask: Again?, needs: first }
  second: { <<: *fetch, needs: go }
"#,
    );
    let (server, _) = web_server("127.0.0.1");

    project.run(&["-i", "page=all"]).exits(2).says("gives no host");
    project.run(&["-i", &format!("page=http://{server}/page")]).exits(4);
    project.sekisho(&["approve", "last", "go"]).exits(0);

    let jobs = &project.show()["jobs"];
    assert_eq!([&jobs["first"]["result"], &jobs["second"]["result"]], ["hello"; 2]);
}

#[test]
#[ignore = "needs python3 and curl"]
fn the_proxy_passes_only_listed_hosts() {
    at(CONFINED, |site| {
        let (listed, requests) = web_server("127.0.0.2");
        let (other, unwanted) = web_server("127.0.0.3");
        site.expect(
            json!({ "network": ["127.0.0.2"] }),
            &[&fetch("-H 'Host: other.test'", listed), &fetch("--proxytunnel", listed)],
            &[&fetch("", other), &fetch("--proxytunnel", other), &fetch("--noproxy '*'", listed)],
        );

        let head = requests.recv().unwrap().to_lowercase();
        assert!(
            head.starts_with("get /page ") && head.contains(&format!("host: {listed}")),
            "{head}"
        );
        assert!(!head.contains("proxy"), "{head}");
        assert_eq!(unwanted.try_iter().count(), 0);
    });
}

#[test]
#[ignore = "needs python3 and curl"]
fn all_does_not_cover_a_private_address_even_behind_a_name() {
    at(CONFINED, |site| {
        let (server, requests) = web_server("127.0.0.1");
        let through_proxy = |host: &str| fetch("--noproxy ''", format!("{host}:{}", server.port()));
        let attempts = ["localhost", "127.0.0.1", "[::ffff:127.0.0.1]"].map(through_proxy);
        let attempts = attempts.each_ref().map(String::as_str);

        site.expect(json!({ "network": "all" }), &[], &attempts);
        assert_eq!(requests.try_iter().count(), 0);
        let listed =
            [format!("localhost:{}", server.port()), server.to_string(), "127.0.0.2".into()];
        site.expect(json!({ "network": listed }), &attempts, &[]);
    });
}

#[test]
#[ignore = "needs python3 and curl"]
fn a_provider_is_refused_though_it_is_listed_and_the_refusal_says_so() {
    at(CONFINED, |site| {
        let (server, requests) = web_server("127.0.0.2");
        let jobs = json!({ "job": { "network": ["127.0.0.2"], "run": fetch("", server) } });
        assert_eq!(site.run(jobs.clone()).code, Some(0));

        let provider = json!({ "api": "openai", "base_url": format!("http://{server}/v1") });
        site.preamble = json!({ "providers": { "own": provider } });
        let ran = site.run(jobs);
        assert!(ran.sandbox_refusal("job", "network_denied").contains("127.0.0.2 serves models"));
        assert_eq!(requests.try_iter().count(), 1);
    });
}
