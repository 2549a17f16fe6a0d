//! A job's processes: what they can learn and touch, how many there may be, and their end.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::site::{CONFINED, Level, Ran, Site, WITH_CONTROL, at, succeed, trying};
use crate::support::{Started, processes_with, wait_until};

/// A process that has forked twice, into a session of its own, and ignores polite signals.
struct Runaway {
    /// Its last argument.
    name: String,
}

impl Runaway {
    /// Returns once it is running. The job itself ends when the file `released` appears.
    fn start(site: &Site, mut job: Value) -> (Runaway, Started) {
        let runaway = Runaway { name: site.path("runaway").display().to_string() };
        job["run"] =
            r#"(setsid sh -c 'trap "" INT TERM HUP; sleep 120; true' @/runaway >/dev/null 2>&1 &)
                        until [ -e released ]; do sleep 0.02; done"#
                .into();
        let runner = site.start(json!({ "job": job }));
        wait_until("the runaway runs", || runaway.is_alive());
        (runaway, runner)
    }

    fn is_alive(&self) -> bool {
        processes_with(&format!("\0{}\0", self.name)) > 0
    }
}

#[test]
fn no_process_outlives_its_job() {
    at(WITH_CONTROL, |site| {
        let (runaway, runner) = Runaway::start(site, json!({}));
        site.write("flow/released", "");
        assert_eq!(Ran::of(runner).code, Some(0));
        assert!(!runaway.is_alive());
    });
}

#[test]
fn a_job_is_over_before_the_next_one_starts() {
    at(CONFINED, |site| {
        site.write("flow/shared/log", "");
        let writer = "(setsid sh -c 'while :; do echo >> log; done' >/dev/null 2>&1 &)
                      until [ -s log ]; do sleep 0.01; done";
        let reader =
            "before=$(wc -c < shared/log); sleep 0.2; test $before = $(wc -c < shared/log)";
        let ran = site.run(json!({
            "writer": { "workdir": "shared", "workspace": "write", "run": writer },
            "reader": { "needs": ["writer"], "run": reader },
        }));
        assert_eq!(ran.code, Some(0), "{ran:#?}");
    });
}

#[test]
fn no_process_outlives_a_timeout() {
    at(CONFINED, |site| {
        let (runaway, runner) = Runaway::start(site, json!({ "timeout": "2s", "retries": 0 }));
        assert_eq!(Ran::of(runner).json["jobs"]["job"]["refusal"]["code"], "timeout");
        assert!(!runaway.is_alive());
    });
}

#[test]
fn no_process_outlives_ctrl_c() {
    at(CONFINED, |site| {
        let (runaway, mut runner) = Runaway::start(site, json!({}));
        runner.signal(Signal::INT);
        assert_eq!(Ran::of(runner).code, Some(130));
        assert!(!runaway.is_alive());
    });
}

#[test]
fn no_process_or_folder_outlives_a_killed_runner() {
    at(CONFINED, |site| {
        let (runaway, mut runner) = Runaway::start(site, json!({}));
        runner.signal(Signal::KILL);
        assert_eq!(Ran::of(runner).code, None);
        let cells = || fs::read_dir(site.path("state/cells")).unwrap().count();
        wait_until("all is gone", || !runaway.is_alive() && cells() == 0);
    });
}

#[test]
fn the_runner_and_its_environment_are_out_of_reach() {
    at(WITH_CONTROL, |site| {
        site.env = vec![("PRIVATE_TOKEN", "hunter2".into()), ("LC_TIME", "C".into())];
        let allowed = [
            "until [ -s runner ]; do sleep 0.02; done",
            r#"test -z "${PRIVATE_TOKEN-}" -a "$LC_TIME" = C"#,
            "grep -q LC_TIME /proc/self/environ",
        ];
        let refused = [
            "grep -q hunter2 /proc/$(cat runner)/environ",
            "readlink /proc/$(cat runner)/fd/1",
            "prlimit --pid $(cat runner) --core=0",
            "kill -0 $(cat runner)",
        ];
        let mut runner = site.start(json!({ "job": { "run": trying(&allowed, &refused) } }));
        site.write("flow/runner", runner.child().id().to_string());
        site.check(&Ran::of(runner), "job", &allowed, &refused);
    });
}

#[test]
#[ignore = "needs python3"]
fn a_job_inherits_no_terminal_and_no_descriptor() {
    at(&[Level::Full], |site| {
        let refused = ["true < /dev/tty", "echo x >&9"];
        let on_terminal = |line: &[&str]| {
            let spawn = "import pty, sys; pty.spawn(sys.argv[1:])";
            let wrapper = ["-c", spawn, "sh", "-c", r#"exec "$@" 9> inherited > printed"#, "sh"];
            succeed(site.command("python3").args(wrapper).args(line));
            fs::read_to_string(site.path("printed")).unwrap()
        };
        assert_eq!(
            on_terminal(&["sh", "-ec", &format!("{}; echo both", refused.join("; "))]),
            "both\n"
        );

        let line = site.workflow(json!({ "job": { "run": trying(&[], &refused) } }));
        let line: Vec<_> = line.iter().map(String::as_str).collect();
        for level in ["full", "reduced"] {
            let printed = on_terminal(&[&line[..], &["--sandbox", level]].concat());
            let ran = Ran {
                code: None,
                json: serde_json::from_str(&printed).unwrap(),
                stderr: String::new(),
            };
            site.check(&ran, "job", &[], &refused);
        }
    });
}

#[test]
fn a_program_that_cannot_start_is_explained() {
    at(CONFINED, |site| {
        site.write("flow/plain.sh", "echo");
        site.write("flow/crlf.sh", "#!/bin/sh\r\necho\r\n");
        for (program, cause) in
            [("absent", "not found"), ("./plain.sh", "chmod +x"), ("./crlf.sh", "CRLF")]
        {
            let ran = site.run(json!({ "job": { "run": [program] } }));
            let reason = ran.json["jobs"]["job"]["refusal"]["reason"].as_str().unwrap();
            assert!(reason.contains(program) && reason.contains(cause), "{reason}");
        }
    });
}

#[test]
fn an_upgrade_does_not_reach_a_runner_that_has_started() {
    let jobs = json!({
        "first": { "run": "echo waiting; until [ -e released ]; do sleep 0.02; done" },
        "lead": { "needs": ["first"], "run": "sekisho call helper 1", "delegates": ["helper"] },
        "helper": { "on_demand": true, "run": "echo helped" },
    });
    at(WITH_CONTROL, |site| {
        let (line, installed) = (site.workflow(jobs.clone()), site.path("installed"));
        let level = format!("{:?}", site.level).to_lowercase();
        let run = |script: &str| {
            succeed(site.command("cp").arg("--remove-destination").arg(&line[0]).arg(&installed));
            let mut shell = site.command("sh");
            Started::new(
                shell.args(["-ec", script, "sh"]).args(&line[1..]).args(["--sandbox", &level]),
            )
        };
        let assert_helped = |runner| {
            let ran = Ran::of(runner);
            assert!(ran.result("lead").contains("helped"), "{ran:#?}");
        };

        let runner = run(r#"exec ./installed "$@""#);
        let logs = || fs::read_dir(site.path("state/logs")).map_or(0, Iterator::count);
        wait_until("the first job runs", || logs() > 0);
        fs::remove_file(&installed).unwrap();
        site.write("installed", "another version");
        site.write("flow/released", "");
        assert_helped(runner);

        // As with a run that `serve` starts after the upgrade.
        assert_helped(run(r#"exec 7< installed; rm installed; exec /proc/self/fd/7 "$@""#));
    });
}

#[test]
fn a_long_command_line_arrives_whole() {
    at(CONFINED, |site| {
        let ran = site.run(json!({ "job": { "run": ["echo", "語".repeat(30_000)] } }));
        assert_eq!(ran.result("job"), "語".repeat(30_000));
    });
}

#[test]
fn a_job_that_passes_a_limit_is_stopped() {
    let cases = [
        (
            "processes",
            json!(10),
            json!(100),
            "for n in $(seq 14); do sleep 60 & done; true",
            "processes",
        ),
        (
            "memory",
            json!("20MB"),
            json!("1GB"),
            r"x=$(head -c 30000000 /dev/zero | tr '\0' x)",
            "memory",
        ),
        ("disk", json!("1MB"), json!("10MB"), "truncate -s 2M $SEKISHO_STAGING/big", "on disk"),
        ("disk", json!("1MB"), json!("10MB"), "truncate -s 600K $HOME/a $TMPDIR/b", "on disk"),
    ];
    at(CONFINED, |site| {
        for (key, low, high, script, named) in &cases {
            let run = |limit, seconds| {
                let run = format!("{script}; sleep {seconds}; true");
                site.run(json!({ "job": { "limits": { *key: limit }, "run": run } }))
            };
            assert!(run(low, "60").sandbox_refusal("job", "limit_exceeded").contains(named));
            assert_eq!(run(high, "0.25").code, Some(0));
        }
    });
}

#[test]
fn files_in_memory_stay_within_the_limit_on_memory() {
    at(&[Level::Full], |site| {
        let [small, large] = ["1M", "30M"].map(|size| format!("fallocate -l {size} /dev/shm/a"));
        site.expect(json!({ "limits": { "memory": "20MB" } }), &[&small], &[&large]);
    });
}
