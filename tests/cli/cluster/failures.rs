//! One failure at a time.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use sekisho_test_servers::{Postgres, Relay};
use serde_json::json;

use super::{Servers, Worker, detach, events, outcome};
use crate::support::{Outside, Project, processes_with, wait_until};

const SHORT_LEASE: &str = "5s";

/// Its script goes on once [`open`] has been called.
fn gated(project: Project, jobs: &str) -> Project {
    let signal = project.path("signal");
    project.write("signal/closed", "");
    project.write(
        "flow/wait",
        format!("#!/bin/sh\nuntil [ -e {signal:?}/open ]; do sleep 0.05; done\n"),
    );
    project.write(
        "flow/workflow.yaml",
        format!("defaults: {{ read: [{signal:?}], providers: [openai] }}\n{jobs}"),
    );
    project
}

fn open(project: &Project) {
    project.write("signal/open", "");
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_worker_takes_over_from_an_owner_that_died_and_no_job_starts_again() {
    let (servers, outside) = (Servers::with_lease(SHORT_LEASE), Outside::start());
    let jobs = r#"
budget: { max_cost: 1 }
jobs:
  pay: { run: ./call pay; ./wait; ./call paid, irreversible: true, lock: bank, runs_on: far }
  lead: { run: sekisho call helper 1, delegates: [helper], runs_on: far }
  helper: { run: ./call help; ./wait, on_demand: true, runs_on: far }
  last: { run: ./call last, needs: [pay, lead] }
"#;
    let project = gated(servers.machine().calling(&outside), jobs);
    let rival = servers
        .project("jobs:\n  rival: { run: ./call rival, lock: bank, providers: [openai] }")
        .calling(&outside);
    let worker = Worker::start(
        servers.machine().provider(&outside.0).env("SEKISHO_LEASE", "2m"),
        &["--label", "far"],
    );
    let mut owner = project.spawn(&["run", "flow"]);
    wait_until("both have started", || outside.calls().len() == 2);
    let id = project.show()["run"].as_str().unwrap().to_owned();
    let rival = rival.env("SEKISHO_LEASE", "2m");
    let rival_run = rival.spawn(&["run", "flow"]);

    owner.signal(Signal::KILL);
    worker.wait_to_hear(&format!("took up run {id}"));
    open(&project);

    assert_eq!(outcome(&project, &id, "succeeded")["jobs"]["last"]["worker"], worker.name);
    rival_run.finish().exits(0);
    let mut calls = outside.calls();
    let position = |word: &str| calls.iter().position(|it| it == word);
    assert!(position("paid") < position("rival"), "{calls:?}");
    calls.sort();
    assert_eq!(calls, ["help", "last", "paid", "pay", "rival"]);
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_worker_that_is_cut_off_kills_its_jobs_before_another_gets_them() {
    let (servers, outside) = (Servers::with_lease(SHORT_LEASE), Outside::start());
    let relay = Relay::to(servers.postgres.port());
    let jobs = "jobs:\n  pay: { run: ./call pay; sleep 86392, irreversible: true }\n  \
                plain: { run: ./call plain; ./wait }";
    let project = gated(servers.machine().calling(&outside), jobs);
    let machine = || servers.machine().provider(&outside.0);
    let cut_off =
        Worker::start(machine().env("SEKISHO_JOURNAL", Postgres::url_at(relay.port())), &[]);
    let id = detach(&project, &[]);
    wait_until("both have started", || outside.calls().len() == 2 && processes_with("86392") > 0);
    let heir = Worker::start(machine().env("SEKISHO_LEASE", "2m"), &[]);

    relay.cut(true);
    wait_until("the plain job starts again", || outside.calls().len() == 3);
    assert_eq!(processes_with("86392"), 0);
    relay.cut(false);
    open(&project);

    let run = outcome(&project, &id, "waiting");
    assert_eq!(
        (&run["jobs"]["pay"]["status"], &run["jobs"]["plain"]["worker"]),
        (&json!("unknown"), &json!(heir.name))
    );
    assert_eq!(outside.calls().iter().filter(|it| *it == "pay").count(), 1);
    let trace = project.sekisho(&["trace", &id, "plain"]).stdout;
    assert!(trace.contains(&format!("on {}, its worker was lost", cut_off.name)), "{trace}");
    cut_off.wait_to_hear("its jobs have been stopped\n");
    wait_until("it is back", || cut_off.machine.read("said").matches("takes jobs").count() > 1);
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_restart_of_postgres_within_the_lease_costs_nothing() {
    let (mut servers, outside) = (Servers::start(), Outside::start());
    let jobs = "jobs:\n  pay: { run: ./call pay; ./wait; ./call paid, irreversible: true }";
    let project = gated(servers.machine().calling(&outside), jobs);
    let _worker = Worker::start(servers.machine().provider(&outside.0), &[]);
    let id = detach(&project, &[]);
    wait_until("it has started", || outside.calls().len() == 1);

    servers.postgres.crash();
    open(&project);
    sleep(Duration::from_millis(500));
    assert_eq!(outside.calls(), ["pay"], "a send left that no journal had");
    servers.postgres.resume();

    outcome(&project, &id, "succeeded");
    assert_eq!((outside.calls().len(), events(&project, "run_resumed").len()), (2, 1));
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_short_absence_of_s3_costs_nothing() {
    let (mut servers, outside) = (Servers::start(), Outside::start());
    let jobs = "jobs:\n  pay: { run: ./call pay; ./wait; echo paid >$SEKISHO_STAGING/receipt, \
                files: [receipt], irreversible: true }";
    let project = gated(servers.machine().calling(&outside), jobs);
    // Keeping them would wait for S3 too, and so give the job's file more time.
    let machine = servers.machine().env("SEKISHO_KEEP_PROMPTS", "0");
    let _worker = Worker::start(machine.provider(&outside.0), &[]);
    let id = detach(&project, &[]);
    wait_until("it has started", || outside.calls().len() == 1);

    servers.s3.crash();
    open(&project);
    sleep(Duration::from_secs(15));
    assert_eq!(project.show()["jobs"]["pay"]["status"], "running");
    servers.s3.resume();

    outcome(&project, &id, "succeeded");
    assert_eq!(project.read("out/latest/pay/receipt"), "paid\n");
    assert_eq!(outside.calls(), ["pay"]);
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_long_absence_of_s3_fails_the_run_until_it_is_resumed() {
    let mut servers = Servers::start();
    let project = servers.project(
        "jobs:\n  pay: { each: '[1, 2, 3, 4]', run: 'true', irreversible: true, runs_on: far }",
    );
    let mut worker = servers.worker(&["--label", "far"]);
    worker.process.signal(Signal::STOP);
    let run = project.spawn(&["run", "flow"]);
    let queued = || servers.postgres.ask("SELECT count(*) FROM sekisho.tasks");
    wait_until("all are queued", || queued() == "4");

    servers.s3.crash();
    let crashed_at = Instant::now();
    worker.process.signal(Signal::CONT);

    let failed = run.finish().exits(1).says("s3://bucket/team").says("Connection refused");
    assert!(!failed.stderr.contains("hunter2"), "{}", failed.stderr);
    assert!((30..90).contains(&crashed_at.elapsed().as_secs()), "the four must share one wait");
    servers.s3.resume();
    project.sekisho(&["resume", "last"]).exits(0);
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn sigterm_lets_a_worker_finish_its_job_and_hand_the_run_on() {
    let (servers, outside) = (Servers::start(), Outside::start());
    let jobs = "jobs:\n  first: { run: ./call begun; ./wait; ./call ended }\n  second: { run: 'true', needs: [first] }";
    let project = gated(servers.machine().calling(&outside), jobs);
    let mut leaving = Worker::start(servers.machine().provider(&outside.0), &[]);
    let id = detach(&project, &[]);
    wait_until("it has started", || outside.calls().len() == 1);

    leaving.process.signal(Signal::TERM);
    leaving.wait_to_hear("draining: 1 job");
    open(&project);
    assert!(leaving.process.child().wait().unwrap().success());

    // Its lease is far from over, so this worker waits for nothing.
    let next = Worker::start(servers.machine().provider(&outside.0), &[]);
    let jobs = &outcome(&project, &id, "succeeded")["jobs"];
    assert_eq!(
        (&jobs["first"]["worker"], &jobs["second"]["worker"]),
        (&json!(leaving.name), &json!(next.name))
    );
    assert_eq!(outside.calls(), ["begun", "ended"]);
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_run_of_another_version_waits_until_it_is_resumed() {
    let servers = Servers::start();
    let project = servers.project("jobs:\n  one: { run: 'true', irreversible: true }");
    let id = detach(&project, &[]);
    servers.postgres.ask(
        "UPDATE sekisho.runs SET open_to = '0.0.1'; UPDATE sekisho.tasks SET version = '0.0.1'",
    );
    let _worker = servers.worker(&[]);
    outcome(&project, &detach(&project, &[]), "succeeded");
    assert_eq!(
        project.sekisho(&["show", &id, "--json"]).json()["jobs"]["one"]["status"],
        "waiting"
    );

    project.sekisho(&["resume", &id, "--detach"]).exits(0);

    outcome(&project, &id, "succeeded");
}
