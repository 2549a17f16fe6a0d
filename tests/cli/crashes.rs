//! Runners that die or are cancelled, and disks and providers that fail.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Instant,
};

use rustix::process::Signal;
use sekisho_mock_provider::{MockProvider, Reply};
use sekisho_protocol::Digest;
use serde_json::json;

use crate::support::{Outside, Project, Started, processes_with, wait_until};

/// Each job also leaves a process behind, in a session of its own, with `MARKER` in its name.
const BUSY: &str = r#"
jobs:
  part:
    each: "[1, 2, 3, 4, 5, 6]"
    parallel: 3
    with: { n: item }
    run: setsid sh -c 'sleep 600; echo MARKER' & seq "$INPUT_N" 20000 > "$SEKISHO_STAGING/part.txt"; sleep 0.02
    files: [part.txt]
  join:
    with: { parts: "jobs.part.items.map(it, it.files['part.txt'])" }
    run: cat "$INPUT_PARTS"/*/* > "$SEKISHO_STAGING/all.txt"; echo "${INPUT_FEEDBACK:+again}"
    files: [all.txt]
  review: { with: { round: jobs.join.result }, run: test "$INPUT_ROUND" = again, send_back: { to: join } }
  publish: { needs: [review], run: ./call publish, providers: [openai], irreversible: true }
"#;

fn files_in(folder: &Path) -> BTreeMap<String, Digest> {
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("manifest.json")).unwrap()).unwrap();
    let paths = manifest["files"].as_object().unwrap().keys();
    paths.map(|path| (path.clone(), Digest::of(fs::read(folder.join(path)).unwrap()))).collect()
}

/// Set `SEKISHO_TEST_KILLS` for more than the few that CI has time for.
#[test]
fn kills_at_random_moments_change_nothing_that_is_published() {
    let kills = std::env::var("SEKISHO_TEST_KILLS").map_or(15, |count| count.parse().unwrap());
    let marker = format!("left-by-{}", std::process::id());
    let project =
        |outside: &Outside| Project::new(&BUSY.replace("MARKER", &marker)).calling(outside);
    let (outside, started) = (Outside::start(), Instant::now());
    let undisturbed = project(&outside);
    undisturbed.run(&[]).exits(0);
    let (expected, took) = (files_in(&undisturbed.path("out/latest")), started.elapsed());
    assert_eq!(expected.len(), 7);

    let (mut rng, mut killed, mut found_as) =
        (fastrand::Rng::with_seed(6), 0, BTreeMap::<_, u32>::new());
    while killed < kills {
        let outside = Outside::start();
        let project = project(&outside);
        let mut victim = project.spawn(&["run", "flow", "--key", "k"]);
        thread::sleep(took.mul_f64(rng.f64()));
        victim.signal(Signal::KILL);
        if victim.finish().code.is_some() {
            continue;
        }
        killed += 1;
        wait_until("no process is left", || processes_with(&marker) == 0);
        for name in project.published().iter().filter(|name| !name.starts_with('.')) {
            assert_eq!(files_in(&project.path("out").join(name)), expected, "half-published");
        }

        let status = project.show()["status"].as_str().unwrap_or("not started").to_owned();
        assert_ne!(status, "running");
        let resumed = if status == "not started" {
            project.run(&[])
        } else {
            project.sekisho(&["resume", "last"])
        };
        let is_in_doubt = resumed.code == Some(4);
        *found_as.entry(if is_in_doubt { "unknown".to_owned() } else { status }).or_default() += 1;
        match (is_in_doubt, outside.calls().len()) {
            (true, 0) => project.sekisho(&["resolve", "last", "publish", "--retry"]).exits(0),
            (true, _) => project.sekisho(&["resolve", "last", "publish", "--done"]).exits(0),
            (false, _) => resumed.exits(0),
        };
        assert_eq!(files_in(&project.path("out/latest")), expected);
        assert_eq!((project.published().len(), outside.calls().len()), (2, 1));
        // A dead Runner's launcher tidies up in its own time.
        wait_until("no cell is left", || {
            let runners = fs::read_dir(project.path("state/cells")).unwrap().flatten();
            runners.flat_map(|runner| fs::read_dir(runner.path())).flatten().count() == 0
        });
    }
    println!("{kills} kills within {took:?} of the start left runs as {found_as:?}");
}

const TWO_STEPS: &str = r#"
defaults: { providers: [openai] }
budget: { max_cost: 1 }
jobs:
  work: { each: "['a', 'b']", parallel: 1, with: { name: item }, run: ./call "$(cat "$INPUT_NAME")" }
"#;

#[test]
fn a_dead_or_cancelled_run_says_so_and_resumes_item_by_item() {
    type Stop = fn(&Project, Started);
    let stops: [(Stop, _); 3] = [
        (|_, run| drop(run), "interrupted"),
        (
            |_, mut run| {
                run.signal(Signal::INT);
                run.finish().exits(130);
            },
            "cancelled",
        ),
        (
            |project, run| {
                project.sekisho(&["cancel", "last"]).exits(0);
                run.finish().exits(130);
            },
            "cancelled",
        ),
    ];
    for (stop, status) in stops {
        let outside = Outside::start();
        let project =
            Project::new(TWO_STEPS).calling(&outside).file("flow/a", "a").file("flow/b", "hang");
        let run = project.spawn(&["run", "flow"]);
        wait_until("the second item hangs", || outside.calls().len() == 2);
        assert_eq!(project.show()["status"], "running");
        project.sekisho(&["resume", "last"]).exits(2).says("another process");

        stop(&project, run);

        assert_eq!(project.show()["status"], status);
        assert_eq!(project.sekisho(&["runs", "--json"]).json()["status"], status);
        assert!(
            project.show()["tokens"].as_u64() > Some(1000),
            "a send that never settled is charged its hold"
        );
        project.write("flow/b", "b");
        project.sekisho(&["resume", "last"]).exits(0);
        assert_eq!(outside.calls(), ["a", "hang", "b"]);
    }
}

#[test]
fn an_irreversible_job_in_doubt_waits_for_a_person() {
    let refuse =
        r#"echo '{"code": "closed", "reason": "not today"}' > "$SEKISHO_STAGING/refusal.json""#;
    let start = |run: &str, exit| {
        let outside = Outside::start();
        let job = json!({ "run": run, "irreversible": true, "providers": ["openai"], "timeout": "5s", "files": ["receipt"] });
        let project =
            Project::new(&json!({ "jobs": { "pay": job } }).to_string()).calling(&outside);
        let status = project.run(&[]).exits(exit).json()["jobs"]["pay"]["status"].clone();
        (project, outside, status)
    };

    for (run, verdict, exit, calls) in [
        ("./call x; exit 1", "--fail", 1, 1),
        ("./call hang", "--done", 0, 1),
        ("./call x", "--retry", 4, 2),
    ] {
        let (project, outside, status) = start(run, 4);
        assert_eq!(status, "unknown");
        project.sekisho(&["resume", "last"]).exits(4).says("sekisho resolve");
        project.sekisho(&["rerun", "last", "--from", "pay"]).exits(4);
        assert_eq!(outside.calls().len(), 1);
        let original = project.show()["rerun_of"].as_str().unwrap().to_owned();
        project.sekisho(&["resolve", &original, "pay", verdict]).exits(exit);
        assert_eq!(outside.calls().len(), calls);
    }
    assert_eq!(start(refuse, 3).2, "refused");
}

#[test]
fn a_job_whose_result_is_read_is_not_resolved_without_one() {
    for (own, next) in [
        ("", "with: { URL: jobs.post.result }, run: echo $INPUT_URL"),
        ("", "env: { URL: '${{ jobs.post.result }}' }, run: echo $URL"),
        (", stop_if: result == ''", "needs: [post], run: echo there"),
    ] {
        let project = Project::new(&format!(
            "jobs:\n  post: {{ run: exit 1, irreversible: true{own} }}\n  tell: {{ {next} }}"
        ));
        project.run(&[]).exits(4);

        project.sekisho(&["resolve", "last", "post", "--done"]).exits(2).says("--result");
        project.sekisho(&["resolve", "last", "post", "--done", "--result", "\"there\""]).exits(0);

        assert_eq!(project.show()["jobs"]["tell"]["result"], "there");
    }
}

const HANDING_ON: &str = r#"
jobs:
  make: { run: 'head -c 3000000 /dev/zero > "$SEKISHO_STAGING/big"', files: [big] }
  pause: { ask: Go on?, needs: [make] }
  use: { needs: [pause], with: { big: "jobs.make.files['big']" }, run: wc -c < "$INPUT_BIG", on_refusal: continue }
"#;

#[test]
fn an_unwritable_out_folder_is_named_and_the_run_resumes() {
    let project = Project::new(HANDING_ON).file("out", "a file in the way");
    project.run(&[]).exits(4);

    project
        .sekisho(&["approve", "last", "pause"])
        .exits(1)
        .says("cannot publish to")
        .says("sekisho resume");
    fs::remove_file(project.path("out")).unwrap();

    project.sekisho(&["resume", "last"]).exits(0);
    assert_eq!(project.read("out/latest/make/big").len(), 3_000_000);
}

#[test]
fn a_damaged_blob_is_named_and_the_run_resumes() {
    let project = Project::new(HANDING_ON);
    let sha256 = project.run(&[]).exits(4).json()["jobs"]["make"]["files"][0]["sha256"].clone();
    let blob = format!("state/blobs/{}", sha256.as_str().unwrap());
    project.write(&blob, vec![1; 3_000_000]);

    project.sekisho(&["approve", "last", "pause"]).exits(1).says(&blob).says("damaged");
    assert_eq!(project.published(), [""; 0]);
    project.write(&blob, vec![0; 3_000_000]);

    assert_eq!(
        project.sekisho(&["resume", "last", "--json"]).exits(0).json()["jobs"]["use"]["result"],
        "3000000"
    );
}

/// The state folder is a small file system of the test's own, which a job's file or the journal fills.
#[test]
fn a_full_disk_is_named_and_the_run_resumes() {
    let many_results =
        r#"jobs: { use: { each: "[1, 2, 3, 4, 5, 6, 7, 8]", parallel: 1, run: "seq 100000" } }"#;
    for workflow in [&*HANDING_ON.replace("ask: Go on?", "run: 'true'"), many_results] {
        let project = Project::new(workflow).file("state/mount-point", "");
        let script = r#"
            mount -t tmpfs -o size=45m tmpfs state
            head -c 40m /dev/zero > state/ballast
            "$0" run flow 2>&1 || echo "exit $?"
            rm state/ballast
            "$0" resume last 2>&1"#;
        let sekisho = project.command(&[]);
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-ec", script])
            .arg(sekisho.get_program());
        command
            .current_dir(project.path(""))
            .env_clear()
            .envs(sekisho.get_envs().map(|(name, value)| (name, value.unwrap())));

        let output = command.output().unwrap();

        let said = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{said}{}", String::from_utf8_lossy(&output.stderr));
        let (first, _) = said.split_once("exit 1").expect("the first run fails");
        assert!(first.contains("No space left") || first.contains("disk is full"), "{said}");
        assert!(first.contains("sekisho resume"), "{said}");
        assert!(project.read("out/latest/manifest.json").contains("\"use\""));
    }
}

#[test]
fn an_exhausted_quota_parks_the_run_and_a_spent_budget_can_be_raised() {
    let is_exhausted = Arc::new(AtomicBool::new(true));
    let quota = is_exhausted.clone();
    let mock = MockProvider::start(move |_| match quota.load(Ordering::Relaxed) {
        true => Reply::json(
            429,
            &json!({ "error": { "type": "usage_limit_reached", "message": "come back later", "resets_at": 4_102_444_800_u64 } }),
        ),
        false => Reply::text("done"),
    });
    let project = Project::new(
        "budget: { max_cost: 0.000001 }\njobs: { a: { prompt: Hello, model: openai/gpt-5-mini } }",
    )
    .provider(&mock);

    project.run(&[]).exits(5).says("next: sekisho why");
    assert!(project.sekisho(&["why", "last"]).stdout.contains("--max-cost"));
    assert_eq!(mock.generations().len(), 0);
    project
        .sekisho(&["resume", "last", "--max-cost", "1"])
        .exits(4)
        .says("until 2100-01-01")
        .says("come back later");
    is_exhausted.store(false, Ordering::Relaxed);

    assert_eq!(
        project.sekisho(&["resume", "last", "--json"]).exits(0).json()["jobs"]["a"]["result"],
        "done"
    );
    assert!(project.list("messages").iter().any(|it| it["payload"]["max_cost"] == 1.0));
}

#[test]
fn a_bill_above_the_hold_is_said_to_have_passed_the_limit() {
    let mock = MockProvider::start(|_| Reply::text("done").usage(1_000_000, 1));
    let workflow =
        "budget: { max_cost: 0.10 }\njobs: { a: { prompt: Hello, model: openai/gpt-5-mini } }";

    Project::new(workflow).provider(&mock).run(&[]).exits(0).says("over its `max_cost` of $0.10");
}

#[test]
fn an_irreversible_agent_gets_no_repair_turn_and_a_missing_program_leaves_no_doubt() {
    let mock = MockProvider::start(|_| Reply::text("no JSON"));
    let job = "{ prompt: Pay., model: openai/gpt-5-mini, result: { fields: { id: string } }, irreversible: true }";

    Project::new(&format!("jobs: {{ pay: {job} }}"))
        .provider(&mock)
        .run(&[])
        .exits(4)
        .says("unknown");
    Project::new("jobs: { pay: { run: [./absent], irreversible: true } }").run(&[]).exits(1);

    assert_eq!(mock.generations().len(), 1);
}
