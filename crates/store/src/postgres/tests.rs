//! What PostgreSQL's nodes rely on besides the journal's contract.

use std::{
    net::{TcpListener, TcpStream},
    thread::{self, sleep},
    time::Duration,
};

use sekisho_protocol::{MessageId, RunId};
use sekisho_test_servers::{Postgres, Relay};

use crate::*;

const RUN: RunId = RunId([0xab; 6]);
const TASK: MessageId = MessageId { run: RUN, seq: 2 };
const TERM: Duration = Duration::from_secs(60);

fn node(url: &str) -> (Cluster, Lease) {
    let cluster = Cluster::open(url, None, TERM).unwrap();
    let lease = cluster.lease().unwrap();
    (cluster, lease)
}

fn worker(url: &str, version: &str, labels: &[&str]) -> Lease {
    let (lease, labels) = (node(url).1, labels.iter().map(|&label| label.into()).collect());
    lease.offer(&Offer { name: "w".into(), version: version.into(), labels, slots: 1 }).unwrap();
    lease
}

fn line(seq: u64, text: &str) -> Append {
    Append { first_seq: seq, messages: vec![text.into()], ..Append::default() }
}

/// Starts the run with one task, for a `gpu`.
fn queue(owner: &Lease, locks: Vec<LockId>) {
    let (labels, order) = (vec!["gpu".into()], "work".into());
    let dispatch = Dispatch {
        queue: vec![Queued { task: TASK, labels, is_call: false, locks, order }],
        standing: Some(Standing::Open { version: "1", detached: true, lock: None }),
        ..Dispatch::default()
    };
    let new = NewRun { id: RUN, workflow: "w", key: None };
    owner.commit(Owner::first_of(RUN), Some(new), &line(1, "start"), &dispatch).unwrap();
}

fn claim(worker: &Lease) -> Vec<(MessageId, News)> {
    worker.exchange(&Exchange { room: 1, ..Exchange::default() }).unwrap()
}

fn finish(worker: &Lease) -> Result<Vec<(MessageId, News)>, JournalError> {
    let reports = vec![Said { task: TASK, number: 1, is_last: true, text: "done".into() }];
    worker.exchange(&Exchange { reports, ..Exchange::default() })
}

fn words(owner: &Lease) -> Vec<Word> {
    owner.reports(RUN, &[]).unwrap().into_iter().map(|report| report.word).collect()
}

/// Behind the node's back, as a pause would.
fn expire(postgres: &Postgres, lease: &Lease) {
    postgres.ask(&format!("UPDATE sekisho.nodes SET expires = now() WHERE id = {}", lease.node()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_task_goes_to_one_worker_with_its_labels_and_version() {
    let postgres = Postgres::start();
    let url = &postgres.url();
    queue(&node(url).1, Vec::new());

    assert_eq!(claim(&worker(url, "1", &["cpu"])), []);
    assert_eq!(claim(&worker(url, "2", &["gpu"])), []);
    assert_eq!(claim(&worker(url, "1", &["big", "gpu"])), [(TASK, News::Order("work".into()))]);
    assert_eq!(claim(&worker(url, "1", &["gpu"])), []);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_whose_lease_ran_out_commits_nothing_and_a_task_keeps_its_lock() {
    let postgres = Postgres::start();
    let url = &postgres.url();
    let (owner, worker, heir) = (node(url).1, worker(url, "1", &["gpu"]), node(url).1);
    owner.try_lock("plain", None).unwrap().unwrap();
    queue(&owner, vec![owner.try_lock("handed on", None).unwrap().unwrap()]);
    claim(&worker);
    assert!(heir.try_lock("plain", None).unwrap().is_none());

    expire(&postgres, &owner);
    expire(&postgres, &worker);

    assert!(owner.commit(Owner::first_of(RUN), None, &line(2, "x"), &Dispatch::default()).is_err());
    assert!(matches!(finish(&worker), Err(JournalError::LeaseLost)));
    assert!(heir.try_lock("plain", None).unwrap().is_some());
    assert!(heir.try_lock("handed on", None).unwrap().is_none());
    let (epoch, tasks) = heir.take_over(RUN, "1").unwrap();
    assert_eq!((tasks, words(&heir)), (vec![TASK], vec![Word::Taken("w".into()), Word::Lost]));

    let close = Dispatch { close: vec![TASK], ..Dispatch::default() };
    heir.commit(epoch, None, &line(2, "lost"), &close).unwrap();
    assert!(heir.try_lock("handed on", None).unwrap().is_some());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_whose_reply_is_lost_counts_once() {
    let postgres = Postgres::start();
    let relay = Relay::to(postgres.port());
    let url = &Postgres::url_at(relay.port());
    let ((mut cluster, owner), worker) = (node(url), worker(url, "1", &["gpu"]));

    relay.lose_reply_to("start");
    queue(&owner, Vec::new());
    relay.lose_reply_to("room_for_calls\":0}");
    assert_eq!(claim(&worker), [(TASK, News::Order("work".into()))]);
    relay.lose_reply_to("done");
    finish(&worker).unwrap();
    relay.lose_reply_to("second");
    cluster.append(Owner::first_of(RUN), &line(2, "second")).unwrap();
    relay.lose_reply_to("approved");
    assert!(cluster.post(RUN, "7", "approved").unwrap());
    relay.lose_reply_to("a name");
    assert!(owner.try_lock("a name", None).unwrap().is_some());

    assert_eq!(relay.replies_lost(), 6);
    assert_eq!(cluster.read(RUN, 0, 10).unwrap(), ["start", "second"]);
    assert_eq!(words(&owner), [Word::Taken("w".into()), Word::Said("done".into())]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_is_cut_off_knows_it_before_any_other_gets_its_lock() {
    let postgres = Postgres::start();
    let relay = Relay::to(postgres.port());
    let cluster = Cluster::open(&Postgres::url_at(relay.port()), None, Duration::from_secs(4));
    let (lease, rival) = (cluster.unwrap().lease().unwrap(), node(&postgres.url()).1);
    lease.try_lock("gpu", None).unwrap().unwrap();

    relay.cut(true);
    while rival.try_lock("gpu", None).unwrap().is_none() {
        sleep(Duration::from_millis(20));
    }

    assert!(lease.is_lost());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_is_down_is_passed_over_in_time_to_keep_a_lease() {
    let postgres = Postgres::start();
    // With its queue full, a listener answers no more than a machine that is off.
    let down = TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&down, 0).unwrap();
    let address = down.local_addr().unwrap();
    let _queued = TcpStream::connect(address).unwrap();
    let url = postgres.url().replace('@', &format!("@{address},"));

    let term = Duration::from_secs(12);
    let lease = Cluster::open(&url, None, term).unwrap().lease().unwrap();
    sleep(term * 3 / 4);

    assert!(!lease.is_lost());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_statement_is_sent_again_however_long_its_connection_took_to_fail() {
    let postgres = Postgres::start();
    let (relay, term) = (Relay::to(postgres.port()), Duration::from_secs(1));
    let mut cluster = Cluster::open(&Postgres::url_at(relay.port()), None, term).unwrap();
    relay.lose_reply_to("approved");
    relay.cut(true);

    let posting = thread::spawn(move || cluster.post(RUN, "7", "approved"));
    sleep(term * 2);
    relay.cut(false);

    assert!(posting.join().unwrap().unwrap());
    assert_eq!(relay.replies_lost(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn one_commit_queues_more_than_jsonb_holds() {
    let postgres = Postgres::start();
    let (owner, worker) = (node(&postgres.url()).1, worker(&postgres.url(), "1", &[]));
    let order = |seq: u64| seq.to_string().repeat(52 << 20);
    let queued = |seq| {
        let (task, order) = (MessageId { run: RUN, seq }, order(seq));
        Queued { task, labels: Vec::new(), is_call: false, locks: Vec::new(), order }
    };
    let dispatch = Dispatch {
        queue: (2..7).map(queued).collect(),
        standing: Some(Standing::Open { version: "1", detached: true, lock: None }),
        ..Dispatch::default()
    };
    let new = NewRun { id: RUN, workflow: "w", key: None };

    owner.commit(Owner::first_of(RUN), Some(new), &line(1, "start"), &dispatch).unwrap();

    assert!(claim(&worker) == [(TASK, News::Order(order(2)))]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_cannot_hold_every_character_is_refused() {
    let postgres = Postgres::start();
    postgres.ask("CREATE DATABASE western ENCODING LATIN1 TEMPLATE template0");

    let error = Cluster::open(&postgres.url().replace("/postgres", "/western"), None, TERM).err();

    assert!(error.unwrap().to_string().contains("its encoding is LATIN1"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_log_reads_back_from_any_offset() {
    let postgres = Postgres::start();
    let (cluster, lease) = node(&postgres.url());
    let piece = |offset, text: &str| LogPiece { attempt: TASK, offset, bytes: text.into() };
    lease.add_to_logs(&[piece(0, "ab\0d"), piece(4, "efg")]).unwrap();
    lease.add_to_logs(&[piece(4, "efg"), piece(7, "h")]).unwrap();

    assert_eq!(cluster.log_size(TASK).unwrap(), 8);
    assert_eq!(cluster.read_log(TASK, 0, u64::MAX).unwrap(), b"ab\0defgh");
    assert_eq!(cluster.read_log(TASK, 3, 3).unwrap(), b"def");
    assert_eq!(cluster.read_log(TASK, 8, 3).unwrap(), b"");
}

#[test]
#[ignore = "needs PostgreSQL and openssl"]
fn sslmode_says_how_far_the_server_is_checked() {
    let mut postgres = Postgres::start();
    let issuer = format!("sslrootcert={}", postgres.demand_tls().display());
    for (host, settings, complaint) in [
        ("127.0.0.1", "sslmode=disable".to_owned(), Some("no encryption")),
        ("127.0.0.1", String::new(), None),
        ("127.0.0.1", "sslmode=require".to_owned(), None),
        ("127.0.0.1", format!("sslmode=verify-ca&{issuer}"), None),
        ("127.0.0.1", format!("sslmode=verify-full&{issuer}"), Some("not valid for name")),
        ("localhost", format!("sslmode=verify-full&{issuer}"), None),
        ("localhost", "sslmode=verify-full".to_owned(), Some("certificate")),
    ] {
        let url = format!("{}?{settings}", postgres.url().replace("127.0.0.1", host));
        match (Cluster::open(&url, None, TERM).err().map(|it| it.to_string()), complaint) {
            (None, None) => {}
            (Some(error), Some(complaint)) if error.contains(complaint) => {}
            (error, _) => panic!("{host}?{settings}: {error:?}"),
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_newer_format_is_left_alone() {
    let postgres = Postgres::start();
    node(&postgres.url());
    postgres.ask("UPDATE sekisho.format SET version = 99");

    let error = Cluster::open(&postgres.url(), None, TERM).err().unwrap();

    assert!(matches!(error, JournalError::TooNew { found: 99, .. }), "{error}");
}
