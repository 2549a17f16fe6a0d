//! Several machines: real workers with folders of their own, on a real PostgreSQL and S3 server.

mod chaos;
mod failures;
mod serving;
mod stores;
mod tracing;

use std::{
    fs::{self, File},
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use sekisho_mock_provider::{MockProvider, Reply};
use sekisho_test_servers::{Postgres, S3};
use serde_json::{Value, json};

use crate::{
    support::{Outside, Project, REAL_KEY, Started, processes_with, wait_until},
    workspaces::shell,
};

struct Servers {
    postgres: Postgres,
    s3: S3,
    lease: &'static str,
}

struct Worker {
    process: Started,
    name: String,
    machine: Project,
}

impl Servers {
    fn start() -> Self {
        Self::with_lease("2m")
    }

    fn with_lease(lease: &'static str) -> Self {
        Self { postgres: Postgres::start(), s3: S3::start(), lease }
    }

    fn join(&self, project: Project) -> Project {
        let project = project
            .env("SEKISHO_JOURNAL", self.postgres.url())
            .env("SEKISHO_BLOBS", "s3://bucket/team")
            .env("SEKISHO_LEASE", self.lease);
        self.s3.variables().into_iter().fold(project, |it, (name, value)| it.env(&name, value))
    }

    fn project(&self, workflow: &str) -> Project {
        self.join(Project::new(workflow))
    }

    /// One that has none of any workflow's files.
    fn machine(&self) -> Project {
        self.project("")
    }

    fn worker(&self, arguments: &[&str]) -> Worker {
        Worker::start(self.machine(), arguments)
    }
}

impl Worker {
    /// Returns once it takes jobs.
    fn start(machine: Project, arguments: &[&str]) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("w{}", STARTED.fetch_add(1, Ordering::Relaxed));
        let mut command = machine.command(&[&["worker", "--name", &name], arguments].concat());
        let process = Started::new(command.stderr(File::create(machine.path("said")).unwrap()));
        let worker = Self { process, name, machine };
        worker.wait_to_hear("takes jobs");
        worker
    }

    #[track_caller]
    fn wait_to_hear(&self, text: &str) {
        wait_until(text, || self.machine.read("said").contains(text));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{} said:\n{}", self.name, self.machine.read("said"));
        }
    }
}

fn detach(project: &Project, arguments: &[&str]) -> String {
    let run = project.sekisho(&[&["run", "flow", "--detach"], arguments].concat());
    run.exits(0).stdout.trim().to_owned()
}

/// The run, once it has ended or waits.
#[track_caller]
fn outcome(project: &Project, run: &str, status: &str) -> Value {
    project.sekisho(&["logs", run, "--follow"]).exits(0);
    let run = project.sekisho(&["show", run, "--json"]).exits(0).json();
    assert_eq!(run["status"], status, "{run:#.3000}");
    run
}

/// The payloads of the last run's events of this name.
fn events(project: &Project, name: &str) -> Vec<Value> {
    let named = project.list("messages").into_iter();
    named
        .filter(|it| it["schema"] == format!("sekisho.{name}"))
        .map(|it| it["payload"].clone())
        .collect()
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_worker_gets_the_folder_and_the_inputs_and_never_a_secret_of_either_side() {
    let servers = Servers::start();
    let project = servers
        .project(
            r#"
inputs: { text: { type: file } }
jobs:
  shout:
    run: ./bin/shout.sh
    with: { text: inputs.text }
    files: [loud.txt]
  look:
    run: ls -A; env
  inner: { workflow: ../library/workflow.yaml, with: { loud: "jobs.shout.files['loud.txt']" } }
"#,
        )
        .file("flow/bin/shout.sh", "#!/bin/sh\necho at work >&2\ntr a-z A-Z <\"$INPUT_TEXT\" >\"$SEKISHO_STAGING/loud.txt\"\n")
        .file("flow/.env.local", "TOKEN=hunter2")
        .file("flow/.git/config", "hunter2")
        .file("flow/関 所.txt", "")
        .file("library/count.sh", "#!/bin/sh\nwc -c <\"$INPUT_LOUD\"\n")
        .file(
            "library/workflow.yaml",
            "inputs: { loud: { type: file } }\noutputs: { bytes: jobs.count.result }\njobs:\n  count:\n    \
             { run: ./count.sh, with: { loud: inputs.loud }, checks: ['result == string(with.loud.size)'] }",
        )
        .file("note.txt", "quiet");

    let id = detach(&project, &["-i", "text=note.txt"]);
    for folder in ["flow", "library", "out"] {
        fs::remove_dir_all(project.path(folder)).unwrap();
    }
    let worker = servers.worker(&[]);

    let run = outcome(&project, &id, "succeeded");
    assert_eq!(run["jobs"]["shout"]["worker"], worker.name);
    assert_eq!(run["jobs"]["inner"]["result"], json!({ "bytes": "5" }));
    let seen = run["jobs"]["look"]["result"].as_str().unwrap();
    assert!(seen.starts_with("bin\nworkflow.yaml\n関 所.txt\n"), "{seen}");
    assert!(!seen.contains("hunter2") && !seen.contains("AWS_"), "{seen}");
    assert!(
        std::process::Command::new("grep")
            .arg("-rq")
            .arg("hunter2")
            .arg(servers.s3.bucket())
            .status()
            .unwrap()
            .code()
            == Some(1)
    );

    let elsewhere = servers.machine();
    assert_eq!(elsewhere.sekisho(&["logs", &id, "shout"]).exits(0).stdout, "at work\n");
    assert!(!project.path("out").exists());
    assert!(elsewhere.sekisho(&["show", &id]).stdout.contains(&format!("sekisho fetch {id}")));
    elsewhere.sekisho(&["fetch", &id]).exits(0);
    assert_eq!(elsewhere.read("out/latest/shout/loud.txt"), "QUIET");
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_job_waits_for_its_label_and_keeps_no_other_back() {
    let servers = Servers::start();
    let project = servers.project(
        "jobs:\n  train: { each: '[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]', run: 'true', runs_on: [GPU, big] }\n  \
         first: { run: 'true' }\n  second: { run: 'true', needs: [first] }",
    );
    let id = detach(&project, &[]);
    assert_eq!(project.show()["jobs"]["first"]["waiting_for_labels"], json!([]));
    let _plain = servers.worker(&["--label", "gpu", "--jobs", "1"]);

    wait_until("the other jobs are done", || {
        project.show()["jobs"]["second"]["status"] == "succeeded"
    });
    let train = &project.show()["jobs"]["train"];
    assert_eq!(train["status"], "waiting");
    assert_eq!(train["items"][0]["waiting_for_labels"], json!(["gpu", "big"]));
    let shown = project.sekisho(&["show", &id]).stdout;
    assert!(shown.contains("waiting: no worker has the label `gpu` and `big`"), "{shown}");
    assert!(shown.contains("sekisho worker --label gpu --label big"), "{shown}");

    let big = servers.worker(&["--label", "Big,gpu"]);
    let run = outcome(&project, &id, "succeeded");
    assert!(
        run["jobs"]["train"]["items"].as_array().unwrap().iter().all(|it| it["worker"] == big.name)
    );
    assert!(project.path("out/latest/manifest.json").exists());
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn without_detach_only_labelled_jobs_leave_and_a_worker_uses_its_own_secrets() {
    let servers = Servers::start();
    let project = servers.project(
        "jobs:\n  here: { run: echo local }\n  there: { run: 'echo ${#TOKEN}', secrets: [TOKEN], runs_on: vault }",
    );
    let bare = servers.worker(&["--label", "vault"]);
    project
        .run(&[])
        .exits(1)
        .says(&format!("on the worker {}: job `there` needs the secret TOKEN", bare.name));
    let mut bare = bare;
    bare.process.signal(rustix::process::Signal::TERM);
    bare.process.child().wait().unwrap();

    let vault = Worker::start(servers.machine().env("TOKEN", "four"), &["--label", "vault"]);
    let run = project.sekisho(&["resume", "last", "--json"]).exits(0).json();

    let (here, there) = (&run["jobs"]["here"], &run["jobs"]["there"]);
    assert_eq!(
        (&here["worker"], &there["worker"], &there["result"]),
        (&Value::Null, &json!(vault.name), &json!("4"))
    );
    assert_eq!(servers.machine().sekisho(&["logs", "last", "here"]).stdout, "local\n");
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn what_is_only_queued_does_not_start_after_a_failure_or_past_a_deadline() {
    let servers = Servers::start();
    let pay = "pay: { run: 'true', irreversible: true, runs_on: bank";
    let project = servers.project(&format!("jobs:\n  check: {{ run: 'false' }}\n  {pay} }}"));
    assert_eq!(project.run(&[]).exits(1).json()["jobs"]["pay"]["status"], "pending");

    project.write(
        "flow/workflow.yaml",
        format!("jobs:\n  quote: {{ run: 'true', ttl: 3s }}\n  {pay}, needs: [quote] }}"),
    );
    let run = project.spawn(&["run", "flow", "--json"]);
    wait_until("it is queued", || project.show()["jobs"]["pay"]["status"] == "waiting");
    std::thread::sleep(Duration::from_secs(3));
    let _bank = servers.worker(&["--label", "bank"]);
    assert_eq!(run.finish().exits(1).json()["jobs"]["pay"]["refusal"]["code"], "expired");
}

#[test]
#[ignore = "needs PostgreSQL, an S3 server and git"]
fn an_agent_a_loop_a_clone_and_notify_work_on_workers_as_they_do_here() {
    let (servers, mock) =
        (Servers::start(), MockProvider::sequence(["no", "yes"].map(Reply::text)));
    let project = servers
        .project(
            r#"
notify: ./tell.sh
jobs:
  edit: { run: echo more >>notes, workspace: { repo: code }, runs_on: a }
  count: { run: wc -l <notes, workspace: { from: edit }, runs_on: b }
  review:
    model: openai/gpt-5-mini
    prompt: Is ${{ jobs.count.result }} enough?
    send_back: { to: edit, if: "result != 'yes'", max: 2 }
"#,
        )
        .file("flow/code/notes", "first\n");
    let told = project.path("told");
    project.write("flow/tell.sh", format!("#!/bin/sh\necho $SEKISHO_STATUS >{told:?}\n"));
    shell(&project.path("flow/code"), "git init -q; git add .; git commit -qm start");
    let _workers = ["a", "b"]
        .map(|label| Worker::start(servers.machine().provider(&mock), &["--label", label]));

    let run = outcome(&project, &detach(&project, &[]), "succeeded");

    assert_eq!(
        (&run["jobs"]["count"]["result"], &run["jobs"]["review"]["result"]),
        (&json!("3"), &json!("yes"))
    );
    assert!(mock.generations().iter().map(|it| it.key()).eq([Some(REAL_KEY); 2]));
    assert_eq!(project.list("sends").len(), 2);
    wait_until("it has notified", || fs::read_to_string(&told).is_ok_and(|it| it == "succeeded\n"));
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn callers_that_fill_every_slot_still_get_their_answers() {
    let servers = Servers::start();
    let project = servers.project(
        r#"
jobs:
  lead: { each: "[1, 2, 3]", with: { n: item }, run: 'sekisho call middle "$INPUT_N"', delegates: [middle] }
  middle: { on_demand: true, with: { n: item }, run: 'sekisho call far "$INPUT_N"', delegates: [far] }
  far: { on_demand: true, with: { n: item }, run: 'echo $((INPUT_N * 111))', runs_on: far }
"#,
    );
    let _workers =
        [servers.worker(&["--jobs", "1"]), servers.worker(&["--jobs", "1", "--label", "far"])];

    let run = outcome(&project, &detach(&project, &[]), "succeeded");

    let answers = run["jobs"]["lead"]["results"].as_array().unwrap().iter();
    assert!(
        answers.zip(["111", "222", "333"]).all(|(it, n)| it.as_str().unwrap().contains(n)),
        "{run}"
    );
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn once_lock_and_state_hold_across_workers() {
    let (servers, outside) = (Servers::start(), Outside::start());
    let _workers =
        [0, 1, 2].map(|_| Worker::start(servers.machine().provider(&outside.0), &["--jobs", "1"]));
    let turns = "jobs:\n  gpu: { run: './call in; sleep 0.2; ./call out', lock: gpu, providers: [openai] }\n  \
                 post: { run: ./call post, once: \"'today'\", needs: [gpu], lock: gpu, providers: [openai] }";
    let counts = "state: { count: { default: 0 } }\njobs:\n  add: { with: { n: state.count }, \
                  run: 'sleep 0.5; echo $((INPUT_N + 1))', remember: { count: int(result) } }";
    let [turns, counts] = [("turns", turns), ("counts", counts)]
        .map(|(name, jobs)| servers.project(&format!("name: {name}\n{jobs}")).calling(&outside));

    let runs = [0, 1, 2].map(|_| (detach(&turns, &[]), detach(&counts, &[])));

    let mut sums = runs.map(|(turn, count)| {
        outcome(&turns, &turn, "succeeded");
        outcome(&counts, &count, "succeeded")["jobs"]["add"]["result"].to_string()
    });
    sums.sort();
    assert_eq!(sums, ["\"1\"", "\"2\"", "\"3\""]);
    let (posts, others): (Vec<_>, Vec<_>) =
        outside.calls().into_iter().partition(|it| it == "post");
    assert_eq!((posts.len(), others.join(" ")), (1, "in out in out in out".to_owned()));
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn workers_share_one_max_cost_as_the_jobs_of_one_machine_do() {
    let servers = Servers::start();
    let workflow = format!(
        "budget: {{ max_cost: 1, models: {{ gpt-5-mini: {{ price: {{ input: 1, output: 10 }} }} }} }}\n\
         jobs:\n  ask: {{ each: '{}', min_success: 1, run: ./call hello, providers: [openai] }}\n",
        json!(Vec::from_iter(0..16)),
    );
    servers.machine().sekisho(&["runs"]).exits(0);
    // A wish that was granted twice would hold twice, perhaps with two different caps.
    servers.postgres.ask(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN RAISE 'a report was answered twice'; END $$;
         CREATE TRIGGER once BEFORE UPDATE ON sekisho.reports
         FOR EACH ROW WHEN (old.answer IS NOT NULL) EXECUTE FUNCTION refuse()",
    );
    // Each send holds a third of the limit, and uses a hundredth, or all that it may.
    for (is_greedy, admitted, least) in [(false, 16, 0.16), (true, 4, 0.999)] {
        let outside = Outside(MockProvider::start(move |request| {
            let cap = request.json["max_completion_tokens"].as_u64().unwrap();
            Reply::text("ok")
                .usage(10, if is_greedy { cap } else { 1000 })
                .delay(Duration::from_millis(50))
        }));
        let label = format!("greedy-{is_greedy}");
        let arguments = ["--jobs", "4", "--label", &label];
        let _workers =
            [0, 1].map(|_| Worker::start(servers.machine().provider(&outside.0), &arguments));
        let project = servers
            .project(&format!("{workflow}defaults: {{ runs_on: {label} }}"))
            .calling(&outside);

        let cost = project.run(&[]).exits(0).json()["cost"].as_f64().unwrap();

        assert_eq!(outside.calls().len(), admitted);
        assert!((least..=1.0).contains(&cost), "{cost}");
    }
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn any_machine_answers_or_cancels_a_run_that_is_with_workers() {
    let servers = Servers::start();
    let project = servers.project(
        "jobs:\n  ok: { ask: 'Go on?' }\n  nap: { run: sleep 86391, needs: [ok] }\n  \
         never: { run: 'true', needs: [ok], runs_on: nowhere, irreversible: true }",
    );
    let (id, elsewhere) = (detach(&project, &["--key", "k"]), servers.machine());
    outcome(&project, &id, "waiting");
    elsewhere.sekisho(&["approve", &id, "ok", "--detach"]).exits(0);
    assert_eq!(detach(&project, &["--key", "k"]), id);

    // First with its tasks in the queue and no owner, and then with both an owner and a worker.
    elsewhere.sekisho(&["cancel", &id]).exits(0);
    let _worker = servers.worker(&[]);
    elsewhere.sekisho(&["resume", &id, "--detach"]).exits(0);
    wait_until("it runs", || processes_with("86391") > 0);
    elsewhere.sekisho(&["gc"]).exits(2).says("a run is in progress");
    let run = elsewhere.sekisho(&["cancel", &id, "--json"]).exits(0).json();

    assert_eq!(processes_with("86391"), 0);
    assert_eq!(
        (&run["jobs"]["nap"]["status"], &run["jobs"]["never"]["status"]),
        (&json!("cancelled"), &json!("cancelled"))
    );
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_job_that_writes_to_its_folder_gets_the_real_one_or_none() {
    let servers = Servers::start();
    let project = servers.project("jobs:\n  edit: { run: echo new >edited, workspace: write }");
    let id = detach(&project, &[]);
    fs::rename(project.path("flow"), project.path("unmounted")).unwrap();
    let _worker = servers.worker(&[]);
    assert!(outcome(&project, &id, "failed")["error"].as_str().unwrap().contains("mount"));

    fs::rename(project.path("unmounted"), project.path("flow")).unwrap();
    project.sekisho(&["resume", &id]).exits(0);

    assert_eq!(project.read("flow/edited"), "new\n");
}

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_folder_that_is_too_large_stays_where_it_is() {
    let servers = Servers::start();
    let project = servers.project("jobs:\n  one: { run: 'true' }");
    File::create(project.path("flow/weights")).unwrap().set_len(257 << 20).unwrap();

    project.run(&["--detach"]).exits(2).says("passes 256 MiB").says("weights");
    project.run(&[]).exits(0).says("no worker can take this run over");
}

#[test]
fn with_sqlite_labels_are_passed_over_and_workers_say_what_they_need() {
    let project = Project::new("jobs:\n  train: { run: 'true', runs_on: gpu }");

    project.run(&[]).exits(0).says("jobs with `runs_on` run here too");
    project.run(&["--detach"]).exits(2).says("set SEKISHO_JOURNAL");
    project.sekisho(&["worker"]).exits(2).says("set SEKISHO_JOURNAL");
    assert_eq!(project.sekisho(&["runs", "--json"]).lines().len(), 1);
}
