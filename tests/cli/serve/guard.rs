//! Who gets in.

use std::fs::{self, File};

use serde_json::json;

use super::{REVIEW, serving};
use crate::support::{Project, Server, Started, wait_until};

/// Follows the printed link as a browser would, and returns the host and cookie that it ends with.
fn sign_in(server: &Server) -> (String, String) {
    let link = format!("/inbox?token={}&x=1", server.token);
    let first = server.send(&format!("GET {link}"), &[], b"").is(303);
    assert_eq!(first.header("set-cookie"), None, "every port of 127.0.0.1 would be sent it");
    let there = first.header("location").unwrap().strip_prefix("http://").unwrap();
    let host = there.strip_suffix(&link).unwrap();

    let second = server.send(&format!("GET {link}"), &[("host", host)], b"").is(303);
    assert_eq!(second.header("location"), Some("/inbox?x=1"));
    let (cookie, attributes) = second.header("set-cookie").unwrap().split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && !attributes.contains("Domain"));
    assert!(!cookie.contains(&server.token));
    (host.to_owned(), cookie.to_owned())
}

#[test]
fn it_listens_on_loopback_and_needs_its_token() {
    let (project, server) = serving(REVIEW);
    let help = project.sekisho(&["serve", "--help"]).exits(0).stdout;
    assert!(help.contains("[default: 127.0.0.1:"), "{help}");
    let (short, long) = (&server.token[1..], format!("{}0", server.token));

    for wrong in
        ["", "Bearer", &format!("Bearer {short}"), &format!("Bearer {long}"), &server.token]
    {
        for request in ["GET /api/runs", "POST /api/runs", "GET /api/openapi.json", "GET /api/x"] {
            server.send(request, &[("authorization", wrong)], b"").fails(401, "unauthorized");
        }
    }
    server.send(&format!("GET /api/runs?token={}", server.token), &[], b"").is(401);
    for page in ["GET /", "GET /?token=wrong"] {
        let form = server.send(page, &[], b"").is(401).says("Sign in");
        assert!(!form.text().contains(".localhost") && form.header("location").is_none());
    }

    let allowed = server.get("/api/runs").is(200);
    let policy = allowed.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    assert_eq!(allowed.header("access-control-allow-origin"), None);
}

#[test]
fn a_chosen_token_is_long_enough_and_never_printed() {
    let token = "a-token-of-my-own-choosing";
    let project = Project::new(REVIEW).env("SEKISHO_SERVE_TOKEN", token);
    let mut server = project.serve(&[]);
    server.token = token.to_owned();

    server.get("/api/runs").is(200);
    assert!(!server.log().contains(token));
    let weak = project.env("SEKISHO_SERVE_TOKEN", "secret");
    weak.sekisho(&["serve", "--listen", "127.0.0.1:0"]).exits(2).says("at least 16");
}

#[test]
fn a_random_token_stays_out_of_a_log_file() {
    let project = Project::new(REVIEW);
    let log = File::create(project.path("flow/serve.log")).unwrap();
    let _server = Started::new(project.command(&["serve", "--listen", "127.0.0.1:0"]).stderr(log));
    wait_until("it listens", || project.read("flow/serve.log").contains("listening on"));

    let log = project.read("flow/serve.log");
    assert!(!log.contains("token="), "{log}");
    let kept = log.lines().find_map(|line| line.strip_prefix("open the link in ")).unwrap();
    assert!(fs::read_to_string(kept).unwrap().contains("/?token="));
    project.write("flow/workflow.yaml", format!("jobs: {{ peek: {{ run: [cat, '{kept}'] }} }}"));
    project.run(&[]).exits(1).says("cat: ");
}

#[test]
fn foreign_hosts_and_origins_are_refused_even_with_the_token() {
    let server_of = Project::new(REVIEW);
    let server = server_of.serve(&["--allow-host", "ops.example"]);
    let with = |headers: &[(&str, &str)]| server.get_with("/api/runs", headers);

    for host in
        ["evil.example", "localhost.evil.example", "192.0.2.1", "evil.example@localhost", ""]
    {
        with(&[("host", host)]).fails(403, "foreign").says("--allow-host");
    }
    let own = format!("http://{}", server.address);
    for origin in
        ["https://evil.example", "null", "http://127.0.0.1:1", &format!("{own}.evil.example")]
    {
        with(&[("origin", origin)]).fails(403, "foreign");
    }

    with(&[("origin", &own)]).is(200);
    with(&[("host", "LOCALHOST:9")]).is(200);
    with(&[("host", "[::1]:9")]).is(200);
    with(&[("host", "ops.example"), ("origin", "https://ops.example")]).is(200);
}

#[test]
fn the_cookie_is_of_no_use_to_another_port_or_site() {
    let (_project, server) = serving(REVIEW);
    let (host, cookie) = sign_in(&server);
    let (name, _) = host.split_once(':').unwrap();
    assert!(name.len() > 30 && name.ends_with(".localhost"), "{name}");
    let browse = |request: &str, headers: &[(&str, &str)]| {
        let headers = [&[("host", &*host), ("cookie", &*cookie)], headers].concat();
        let body = if request.starts_with("POST") { r#"{"workflow": "review"}"# } else { "" };
        server.send(request, &headers, body.as_bytes())
    };

    browse("POST /api/runs", &[]).fails(403, "foreign");
    browse("POST /api/runs", &[("origin", &format!("http://{name}:1"))]).fails(403, "foreign");
    let embedded = [("sec-fetch-site", "same-site"), ("sec-fetch-dest", "script")];
    browse("GET /api/runs", &embedded).fails(403, "foreign");
    server.send("GET /api/runs", &[("cookie", &cookie)], b"").fails(401, "unauthorized");
    assert!(server.runs().is_empty());

    browse("GET /api/runs", &[("sec-fetch-site", "same-origin")]).is(200);
    browse("POST /api/runs", &[("origin", &format!("http://{host}"))]).is(201);
    let away = format!("GET //evil.example/?token={}", server.token);
    assert_eq!(browse(&away, &[]).header("location"), Some("/evil.example/"));
}

#[test]
fn a_job_gets_neither_the_token_nor_the_port() {
    let token = "a-token-of-my-own-choosing";
    let project =
        Project::new("name: w\njobs: { a: { run: env } }").env("SEKISHO_SERVE_TOKEN", token);
    let mut server = project.serve(&["flow"]);
    server.token = token.to_owned();
    let port = server.address.rsplit(':').next().unwrap().to_owned();
    let start_with = |keys: &str| {
        project
            .write("flow/workflow.yaml", format!("name: w\njobs: {{ a: {{ run: env, {keys} }} }}"));
        server.post("/api/runs", json!({ "workflow": "w" }))
    };

    let run = server.start("w", json!({}));
    let environment = server.wait_for(&run, "succeeded")["jobs"]["a"]["result"].to_string();
    assert!(environment.contains("SEKISHO_STAGING") && !environment.contains(token));
    start_with("secrets: [SEKISHO_SERVE_TOKEN]").fails(422, "invalid").says("reserved_variable");
    let network = format!("network: ['localhost:{port}']");
    start_with(&network).fails(422, "invalid").says("takes approvals");
    project.run(&[]).exits(2).says("takes approvals");

    drop(server);
    project.run(&[]).exits(0);
}
