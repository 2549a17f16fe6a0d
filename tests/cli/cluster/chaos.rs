//! Every failure, in one run. `SEKISHO_TEST_ITEMS` sets its size.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread::sleep,
    time::Duration,
};

use rustix::process::Signal;
use sekisho_mock_provider::{MockProvider, Reply};
use sekisho_test_servers::{Postgres, Relay};
use serde_json::{Value, json};

use super::{Servers, Worker, detach, events, outcome};
use crate::support::{Outside, Project, wait_until};

const LEASE: Duration = Duration::from_secs(3);
/// At $10 for a million, it costs a cent.
const TOKENS_BOUGHT: u64 = 1000;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    Cut,
    /// Of PostgreSQL, for this long.
    Crash(Duration),
}

/// Each with whether it strikes the run's owner, or another worker.
const FAULTS: [(Fault, bool); 8] = [
    (Fault::Kill, false),
    (Fault::Kill, true),
    (Fault::Pause, true),
    (Fault::Crash(Duration::ZERO), true),
    (Fault::Cut, true),
    (Fault::Pause, false),
    (Fault::Crash(LEASE), true),
    (Fault::Cut, false),
];

/// `buy` would spend twice the limit, were it let.
fn workflow(items: u64) -> String {
    let (list, limit) = (json!(Vec::from_iter(0..items)), items as f64 / 200.0);
    format!(
        r#"
budget:
  max_cost: {limit}
  output_reserve: 500
  max_output_tokens: 2000
  models:
    gpt-5-mini: {{ price: {{ input: 0, output: 0 }} }}
    dear: {{ price: {{ input: 0, output: 10 }} }}
defaults: {{ providers: [openai] }}
jobs:
  work:
    each: '{list}'
    max_items: {items}
    with: {{ n: item }}
    run: ./call "work $INPUT_N"; echo "$INPUT_N" | tee "$SEKISHO_STAGING/n"
    files: [n]
  act:
    each: '{list}'
    max_items: {items}
    with: {{ n: item }}
    run: ./call "act $INPUT_N"
    irreversible: true
  buy:
    each: '{list}'
    max_items: {items}
    min_success: 1
    run: ./buy buy
"#
    )
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn three_workers_finish_a_run_through_every_failure() {
    let items = std::env::var("SEKISHO_TEST_ITEMS").map_or(120, |it| it.parse().unwrap());
    let (is_slow, billed) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicU64::new(0)));
    let outside = provider(is_slow.clone(), billed.clone());
    let mut servers = Servers::with_lease("3s");
    let project = servers.project(&workflow(items)).calling(&outside);
    let buy = project.read("flow/call").replace("gpt-5-mini", "dear");
    let project = project.file("flow/buy", buy).env("SEKISHO_LEASE", "2m");
    let relays = [0, 1, 2].map(|_| Relay::to(servers.postgres.port()));
    let start_worker = |servers: &Servers, relay: &Relay| {
        let machine = servers.machine().env("SEKISHO_JOURNAL", Postgres::url_at(relay.port()));
        Worker::start(machine.provider(&outside.0), &["--jobs", "3"])
    };
    let mut workers = relays.each_ref().map(|relay| start_worker(&servers, relay));
    let id = detach(&project, &[]);

    for (round, (fault, strikes_owner)) in (1..).zip(FAULTS) {
        // The faults are spread over the run, and it is slowed so that it outlasts each.
        while (outside.0.requests().len() as u64) < round * items / 5 {
            let before = outside.0.requests().len();
            is_slow.store(false, SeqCst);
            wait_until("the run moves", || outside.0.requests().len() > before);
        }
        is_slow.store(true, SeqCst);
        let index = victim(&servers, &workers, strikes_owner);
        let (name, worker) = (workers[index].name.clone(), &mut workers[index]);
        let node = servers
            .postgres
            .ask(&format!("SELECT coalesce(max(id), 0) FROM sekisho.nodes WHERE name = '{name}'"));
        let outlast_lease = |servers: &Servers| {
            let is_there = format!("SELECT count(*) FROM sekisho.nodes WHERE id = {node}");
            wait_until("its lease is taken away", || servers.postgres.ask(&is_there) == "0");
        };
        match fault {
            Fault::Kill => {
                worker.process.signal(Signal::KILL);
                *worker = start_worker(&servers, &relays[index]);
            }
            Fault::Pause => {
                worker.process.signal(Signal::STOP);
                outlast_lease(&servers);
                worker.process.signal(Signal::CONT);
            }
            Fault::Cut => {
                relays[index].cut(true);
                outlast_lease(&servers);
                relays[index].cut(false);
            }
            Fault::Crash(down_for) => {
                servers.postgres.crash();
                sleep(down_for);
                servers.postgres.resume();
            }
        }
    }
    assert_eq!(project.show()["status"], "running", "the faults must fall within the run");
    let owners = events(&project, "run_resumed").len();
    is_slow.store(false, SeqCst);

    let (run, doubts) = settle(&project, &id, &outside);
    check(&project, &run, &outside, items);
    let (limit, billed) = (items * TOKENS_BOUGHT / 2, billed.load(SeqCst));
    assert!(
        billed <= limit && run["cost"].as_f64().unwrap() <= items as f64 / 200.0,
        "{billed} {}",
        run["cost"]
    );
    assert_eq!(run["jobs"]["buy"]["refusals"][0]["code"], "spend_limit");
    let lost = events(&project, "requeued").iter().filter(|it| it["because"] == "lost").count();
    eprintln!(
        "{items} items: {lost} attempts lost, {doubts} in doubt, {owners} owners, {billed} of {limit} tokens billed"
    );
    assert!(lost > 0 && doubts > 0 && owners >= 4);
}

/// It keeps its own count of what it bills.
fn provider(is_slow: Arc<AtomicBool>, billed: Arc<AtomicU64>) -> Outside {
    Outside(MockProvider::start(move |request| {
        let caps = ["max_completion_tokens", "max_tokens"].map(|key| request.json[key].as_u64());
        let cap = caps.into_iter().flatten().min().unwrap_or(u64::MAX);
        let output = if request.model == "dear" { cap.min(TOKENS_BOUGHT) } else { 0 };
        billed.fetch_add(output, SeqCst);
        let delay = Duration::from_millis(if is_slow.load(SeqCst) { 3000 } else { 20 });
        Reply::text("done").usage(10, output).delay(delay)
    }))
}

/// Waits for one that has a job, and either is the run's owner or is not.
fn victim(servers: &Servers, workers: &[Worker], is_owner: bool) -> usize {
    let sql = format!(
        "SET search_path = sekisho; SELECT name FROM nodes WHERE is_alive(id)
         AND EXISTS (SELECT FROM tasks WHERE node = nodes.id)
         AND EXISTS (SELECT FROM locks WHERE locks.name LIKE 'run/%' AND (node = nodes.id) = {is_owner})"
    );
    let mut found = None;
    wait_until("there is a worker to strike", || {
        let names = servers.postgres.ask(&sql);
        found = workers.iter().position(|worker| names.lines().any(|name| name == worker.name));
        found.is_some()
    });
    found.unwrap()
}

/// Does what a person would with each task that is in doubt: looks, and says what happened.
fn settle(project: &Project, id: &str, outside: &Outside) -> (Value, usize) {
    let mut doubts = 0;
    loop {
        let mut run = project.show();
        while run["status"] == "running" {
            let before = run["updated_at"].take();
            wait_until("the run moves", || {
                sleep(Duration::from_millis(500));
                run = project.show();
                run["updated_at"] != before
            });
        }
        let items = run["jobs"]["act"]["items"].as_array().unwrap();
        let Some(key) =
            items.iter().find(|it| it["status"] == "unknown").map(|it| it["key"].as_str().unwrap())
        else {
            return (outcome(project, id, "succeeded"), doubts);
        };
        let choice =
            if outside.calls().contains(&format!("act {key}")) { "--done" } else { "--retry" };
        project.sekisho(&["resolve", id, &format!("act[{key}]"), choice, "--detach"]).exits(0);
        doubts += 1;
    }
}

fn check(project: &Project, run: &Value, outside: &Outside, items: u64) {
    let messages = project.list("messages");
    let count = |is_counted: &dyn Fn(&Value) -> bool, by: &str| {
        let mut counts = BTreeMap::<_, u64>::new();
        for message in messages.iter().filter(|it| is_counted(it)) {
            *counts.entry(message[by].as_str().unwrap().to_owned()).or_default() += 1;
        }
        counts
    };
    let results = count(&|it| it["message_type"] == "result", "sender");
    let launches = count(&|it| it["schema"] == "sekisho.launched", "recipient");
    let decisions = count(
        &|it| it["schema"] == "sekisho.decided" && it["payload"]["choice"] == "retry",
        "recipient",
    );
    let calls = outside.calls();
    for n in 0..items {
        let (work, act) = (format!("work[{n}]"), format!("act[{n}]"));
        assert_eq!((results[&work], results[&act]), (1, 1), "item {n}");
        assert_eq!(project.read(&format!("out/latest/work/{n}/n")), format!("{n}\n"));
        assert_eq!(calls.iter().filter(|it| **it == format!("act {n}")).count(), 1, "{act}");
        assert_eq!(launches[&act], 1 + decisions.get(&act).unwrap_or(&0), "{act}");
    }
    assert_eq!(
        run["jobs"]["work"]["results"],
        (0..items).map(|n| n.to_string()).collect::<Value>()
    );
    assert!(messages.iter().zip(1..).all(|(message, seq)| message["seq"] == seq));
}
