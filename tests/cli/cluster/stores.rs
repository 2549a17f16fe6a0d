//! Journals and stored files outside the state folder.

use std::fs;

use sekisho_test_servers::{PASSWORD, Postgres, free_port};
use serde_json::json;

use super::{Servers, detach};
use crate::support::{Project, processes_with, repository, wait_until};

const WRITES: &str = "jobs:\n  make: { run: 'echo $$ | tee \"$SEKISHO_STAGING/a\"; date +%N >>\"$SEKISHO_STAGING/a\"', files: [a] }";

#[test]
fn a_database_that_is_not_there_gives_a_clear_error_without_the_password() {
    let port = free_port();
    let project = Project::new(WRITES).env("SEKISHO_JOURNAL", Postgres::url_at(port));
    for command in [&["runs"][..], &["run", "flow"], &["worker"], &["serve"], &["doctor"]] {
        let ended = project.sekisho(command).exits(1);
        let said = ended.stdout + &ended.stderr;
        assert!(said.contains(&format!("postgres://sekisho@127.0.0.1:{port}/postgres")), "{said}");
        assert!(said.contains("refused") && !said.contains(PASSWORD), "{said}");
    }
    let mistyped =
        project.env("SEKISHO_JOURNAL", format!("postgres://me:a@{PASSWORD}@127.0.0.1:{port}"));
    assert!(!mistyped.sekisho(&["runs"]).exits(2).says("write @ as %40").stderr.contains(PASSWORD));
}

#[test]
fn s3_without_credentials_asks_nobody_for_any() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let project =
        Project::new("").env("SEKISHO_BLOBS", "s3://bucket").env("AWS_ENDPOINT_URL", endpoint);

    // It reads no file, so nothing would be sent even if the client were built.
    project.sekisho(&["runs"]).exits(1).says("set AWS_ACCESS_KEY_ID");
}

#[test]
fn journals_that_share_a_folder_of_files_collect_only_their_own() {
    let share = tempfile::tempdir().unwrap();
    let [ours, theirs] = [0, 1].map(|_| Project::new(WRITES).env("SEKISHO_BLOBS", share.path()));
    ours.run(&[]).exits(0);
    theirs.run(&[]).exits(0);

    assert_eq!(ours.sekisho(&["gc", "--older-than", "0s", "--json"]).exits(0).json()["files"], 1);

    theirs.sekisho(&["fetch", "last", "--out", "again"]).exits(0);
    assert_eq!(theirs.read("again/latest/make/a"), theirs.read("out/latest/make/a"));
    ours.write(
        "flow/workflow.yaml",
        format!("jobs:\n  spy: {{ run: 'true', read: [{:?}] }}", share.path()),
    );
    ours.run(&[]).exits(1).says("it lies in the state or output folder");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn journals_that_share_a_state_folder_collect_only_their_own() {
    let (postgres, sqlite) = (Postgres::start(), Project::new(WRITES));
    let other = Project::new(WRITES)
        .env("SEKISHO_STATE", sqlite.path("state"))
        .env("SEKISHO_JOURNAL", postgres.url());
    let both = [&sqlite, &other];
    for command in [&["run", "flow"][..], &["gc"], &["fetch", "last", "--out", "again"]] {
        for project in both {
            project.sekisho(command).exits(0);
        }
    }
    for project in both {
        assert_eq!(project.read("again/latest/make/a"), project.read("out/latest/make/a"));
    }

    sqlite.write("flow/workflow.yaml", "jobs:\n  nap: { run: sleep 86393 }");
    let _run = sqlite.spawn(&["run", "flow"]);
    wait_until("it runs", || processes_with("86393") > 0);
    other.sekisho(&["gc"]).exits(2).says("a run is in progress");
}

#[test]
fn a_run_that_is_published_several_times_at_once_is_whole() {
    let project = Project::new(
        "jobs:\n  make: { run: 'cd $SEKISHO_STAGING; seq 200 | split -l 1', files: ['x*'] }",
    );
    let id = project.run(&[]).exits(0).json()["run"].as_str().unwrap().to_owned();

    for fetch in [(); 4].map(|()| project.spawn(&["fetch", "last", "--out", "again"])) {
        fetch.finish().exits(0);
    }

    let count = |folder: &str| fs::read_dir(project.path(folder)).unwrap().count();
    assert_eq!((count("again"), count(&format!("again/{id}/make"))), (2, 200));
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn every_command_works_from_a_machine_that_did_not_run_the_run() {
    let (servers, share) = (Servers::start(), tempfile::tempdir().unwrap());
    for (schema, blobs) in [("a", "s3://bucket/team"), ("b", share.path().to_str().unwrap())] {
        let journal = format!("{}?schema={schema}", servers.postgres.url());
        let [project, elsewhere] =
            [&*format!("{WRITES}\n  ok: {{ ask: 'Fine?', needs: [make] }}"), ""].map(|it| {
                servers.project(it).env("SEKISHO_JOURNAL", &journal).env("SEKISHO_BLOBS", blobs)
            });
        let run = project.run(&[]).exits(4).json();

        for command in ["runs", "inbox", "doctor"] {
            let said = elsewhere.sekisho(&[command]).exits(0).stdout;
            assert!(!said.is_empty() && !said.contains("hunter2"), "{command}: {said}");
        }
        for command in ["show", "why", "messages"] {
            assert!(
                elsewhere.sekisho(&[command, "last"]).exits(0).stdout.contains("ok"),
                "{command}"
            );
        }
        let log = elsewhere.sekisho(&["logs", "last", "make"]).stdout;
        assert_eq!(log.trim(), run["jobs"]["make"]["result"]);
        elsewhere.sekisho(&["approve", "last", "ok"]).exits(0);
        assert!(project.read("out/latest/make/a").starts_with(&log));
        elsewhere.sekisho(&["trace", "last"]).exits(0);
        elsewhere.sekisho(&["sends", "last"]).exits(0);
        project.sekisho(&["rerun", "last", "--from", "ok"]).exits(4);
        elsewhere.sekisho(&["exec", "--", "true"]).exits(0);

        // The rerun still needs the first run, its file, and the workflow's folder.
        let collected = elsewhere.sekisho(&["gc", "--older-than", "0s", "--json"]).exits(0).json();
        assert_eq!(
            (collected["runs"].as_array().unwrap().len(), &collected["files"]),
            (1, &json!(0))
        );
        fs::remove_dir_all(project.path("flow")).unwrap();
        elsewhere.sekisho(&["approve", "last", "ok"]).exits(0);
        let collected = elsewhere.sekisho(&["gc", "--older-than", "0s", "--json"]).exits(0).json();
        assert_eq!(
            (collected["runs"].as_array().unwrap().len(), &collected["files"]),
            (2, &json!(2))
        );
        let left = ["messages", "logs", "tasks", "reports", "locks"]
            .map(|it| format!("(SELECT count(*) FROM {schema}.{it})"));
        assert_eq!(servers.postgres.ask(&format!("SELECT {}", left.join(" + "))), "0");
        assert!(!project.path("state/journal.db").exists());
    }
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_server_on_another_machine_shows_a_run_and_its_approval_goes_to_the_workers() {
    let servers = Servers::start();
    let later = "ok: { ask: 'Fine?', needs: [make] }\n  after: { run: 'true', needs: [ok] }";
    let project = servers.project(&format!("{WRITES}\n  {later}"));
    let (worker, id) = (servers.worker(&[]), detach(&project, &[]));
    let elsewhere = servers.machine();
    let server = elsewhere.serve(&[]);
    server.wait_for(&id, "waiting");

    server.get("/").is(200).says(&id);
    server.get(&format!("/runs/{id}")).is(200).says("Fine?");
    let on = &server.get("/api/inbox").is(200).json()[0]["on"];
    server.post(&format!("/api/runs/{id}/approve"), json!({ "job": "ok", "on": on })).is(200);

    assert_eq!(server.wait_for(&id, "succeeded")["jobs"]["after"]["worker"], worker.name);
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_wrong_password_bucket_or_secret_is_named_before_anything_runs() {
    let servers = Servers::start();
    servers.project(WRITES).run(&[]).exits(0);

    let wrong = servers
        .machine()
        .env("SEKISHO_JOURNAL", servers.postgres.url().replace(PASSWORD, "hunter3"));
    assert!(
        !wrong
            .sekisho(&["runs"])
            .exits(1)
            .says("password authentication failed")
            .stderr
            .contains("hunter")
    );
    let astray = servers.machine().env("SEKISHO_BLOBS", "s3://bucket/other");
    astray.sekisho(&["worker"]).exits(2).says("which were put in s3://bucket/team");
    let forgetful = servers.project(WRITES).env("SEKISHO_BLOBS", "");
    forgetful.run(&[]).exits(2).says("this journal's files are in s3://bucket/team");
    forgetful.sekisho(&["fetch", "last"]).exits(2).says("set SEKISHO_BLOBS to that");
    let unsigned = servers.project(WRITES).env("AWS_SECRET_ACCESS_KEY", "hunter3");
    assert!(!unsigned.run(&[]).exits(1).says("s3://bucket/team").stderr.contains("hunter"));
    let greedy = servers.project("jobs:\n  upload: { run: env, secrets: [AWS_SECRET_ACCESS_KEY] }");
    greedy.run(&[]).exits(2).says("opens Sekisho's own store");
}

#[test]
#[ignore = "needs PostgreSQL, an S3 server and python3"]
fn the_examples_pass_their_tests_on_postgres_and_s3_and_leave_nothing() {
    let servers = Servers::start();
    let (project, examples) = (servers.machine(), repository().join("examples"));
    let examples = examples.to_str().unwrap();
    let commits = || -> u64 {
        servers.postgres.ask("SELECT pg_snapshot_xmax(pg_current_snapshot())").parse().unwrap()
    };

    let at_first = commits();
    project.sekisho(&["test", &format!("{examples}/wrap-a-script")]).exits(0);
    assert!(commits() < at_first + 5, "by default a test has state of its own");

    let report = project.sekisho(&["test", examples, "--shared-store", "--json"]).exits(0).json();
    assert_eq!((&report["failed"], &report["untested"]), (&json!(0), &json!([])));
    assert!(commits() > at_first + 100);
    let schemas = "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'sekisho%'";
    assert_eq!(servers.postgres.ask(schemas), "0");
    let files =
        std::process::Command::new("find").arg(servers.s3.bucket()).args(["-type", "f"]).output();
    assert!(files.unwrap().stdout.is_empty());
}
