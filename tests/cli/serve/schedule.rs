//! The schedule on the real clock. Its rules are tested in the server's crate.

use jiff::{Timestamp, tz::Offset};
use serde_json::Value;

use crate::support::{Project, wait_until};

fn time(text: &Value) -> Timestamp {
    text.as_str().unwrap().trim_start_matches("schedule:").parse().unwrap()
}

#[test]
fn two_servers_and_a_restart_neither_double_nor_overlap() {
    let project = Project::new(
        r#"
name: tick
schedule: { cron: "* * * * * *", timezone: Pacific/Kiritimati }
jobs:
  a: { run: sleep 1.2; echo $INPUT_DATE, with: { date: run.date } }
"#,
    );
    let (first, second) = (project.serve(&["flow"]), project.serve(&["flow"]));
    wait_until("two runs have started", || second.runs().len() >= 2);
    drop((first, second));
    let server = project.serve(&["flow"]);
    wait_until("two more have", || server.runs().len() >= 4);

    let runs = server.runs();
    for pair in runs.windows(2) {
        assert_eq!(pair[0]["status"], "succeeded", "{runs:#?}");
        assert!(time(&pair[0]["key"]) < time(&pair[1]["key"]), "{runs:#?}");
        assert!(time(&pair[0]["updated_at"]) <= time(&pair[1]["started_at"]), "{runs:#?}");
    }
    let run = server.wait_for(runs[0]["run"].as_str().unwrap(), "succeeded");
    let there = |at: &str| Offset::constant(14).to_datetime(time(&run[at])).date().to_string();
    let date = run["jobs"]["a"]["result"].as_str().unwrap().to_owned();
    assert!([there("key"), there("started_at")].contains(&date), "{run:#}");
}
