//! The rules, on a clock that the test turns a minute at a time.

use std::ops::Range;

use jiff::SignedDuration;
use sekisho_runner::Workflow;
use serde_json::json;

use super::*;

struct World {
    schedule: Schedule,
    runs: Vec<RunSummary>,
    /// How long a run takes, and how it then stands.
    outcome: (SignedDuration, RunStatus),
}

fn at(time: &str) -> Timestamp {
    format!("2027-{time}Z").parse().unwrap()
}

impl World {
    fn new(schedule: &str) -> Self {
        let text = format!("schedule: {schedule}\njobs: {{ a: {{ run: make }} }}");
        let plan = Workflow::from_text("/".into(), "workflow.yaml", text).loaded.plan.unwrap();
        let outcome = (SignedDuration::ZERO, RunStatus::Succeeded);
        Self { schedule: plan.schedule.unwrap(), runs: Vec::new(), outcome }
    }

    /// One server's life, from and until times in UTC.
    fn serve(&mut self, life: Range<&str>) {
        let mut now = at(life.start);
        while now < at(life.end) {
            for run in self.runs.iter_mut().filter(|run| run.status == RunStatus::Running) {
                if now.duration_since(run.started_at) >= self.outcome.0 {
                    run.status = self.outcome.1;
                }
            }
            let due = self.schedule.latest_by(now).unwrap();
            if verdict(&self.schedule, due, now, at(life.start), &self.runs) == Verdict::Start {
                self.add_run(Some(format!("{KEY_PREFIX}{due}")), now, RunStatus::Running);
            }
            now += SignedDuration::from_mins(1);
        }
    }

    fn add_run(&mut self, key: Option<String>, now: Timestamp, status: RunStatus) {
        let id = RunId::default();
        let run = json!({
            "run": id, "original": id, "workflow": "w", "file": "/w.yaml", "status": status,
            "key": key, "started_at": now, "updated_at": now, "cost": 0, "tokens": 0,
        });
        self.runs.push(serde_json::from_value(run).unwrap());
    }

    /// When each scheduled run started.
    fn starts(&self) -> Vec<String> {
        let scheduled = self.runs.iter().filter(|run| run.key.is_some());
        scheduled.map(|run| run.started_at.to_string()[5..16].to_owned()).collect()
    }
}

#[test]
fn times_are_those_of_the_zone() {
    let mut world = World::new("{ cron: '0 6 * * MON', timezone: Asia/Tokyo }");
    world.serve("01-01T00:00".."01-12T00:00");
    assert_eq!(world.starts(), ["01-03T21:00", "01-10T21:00"]);
}

#[test]
fn a_time_that_the_clocks_skip_comes_when_they_have() {
    let mut world = World::new("{ cron: '30 2 * * *', timezone: America/New_York }");
    world.serve("03-13T00:00".."03-16T00:00");
    assert_eq!(world.starts(), ["03-13T07:30", "03-14T07:00", "03-15T06:30"]);
}

#[test]
fn a_time_that_the_clocks_repeat_comes_once() {
    let mut world = World::new("{ cron: '30 1,13 * * *', timezone: America/New_York }");
    world.serve("11-07T00:00".."11-08T12:00");
    assert_eq!(world.starts(), ["11-07T05:30", "11-07T18:30", "11-08T06:30"]);
}

#[test]
fn an_interval_keeps_its_pace_through_both_changes() {
    let mut world = World::new("{ cron: '0 * * * *', timezone: America/New_York }");
    world.serve("03-14T06:00".."03-14T08:30");
    world.serve("11-07T05:00".."11-07T07:30");
    let spring = ["03-14T06:00", "03-14T07:00", "03-14T08:00"];
    assert_eq!(world.starts(), [spring, ["11-07T05:00", "11-07T06:00", "11-07T07:00"]].concat());
}

#[test]
fn a_new_schedule_has_missed_nothing() {
    let mut world = World::new("'0 6 * * *'");
    world.serve("01-01T06:10".."01-02T07:00");
    assert_eq!(world.starts(), ["01-02T06:00"]);
}

#[test]
fn a_restart_or_a_clock_set_back_doubles_nothing() {
    let mut world = World::new("'0 * * * *'");
    world.serve("01-01T06:00".."01-01T07:05");
    world.serve("01-01T07:06".."01-01T07:30");
    world.serve("01-01T04:30".."01-01T08:30");
    assert_eq!(world.starts(), ["01-01T06:00", "01-01T07:00", "01-01T08:00"]);
}

#[test]
fn only_the_latest_missed_time_is_caught_up_and_only_while_it_is_fresh() {
    let mut world = World::new("{ cron: '0 6 * * *', catch_up: 2h }");
    world.serve("01-01T05:00".."01-01T07:00");
    world.serve("01-05T07:59".."01-05T12:00");
    world.serve("01-06T08:01".."01-07T07:00");
    assert_eq!(world.starts(), ["01-01T06:00", "01-05T07:59", "01-07T06:00"]);
}

#[test]
fn a_long_run_is_never_overlapped() {
    let mut world = World::new("'*/10 * * * *'");
    world.outcome.0 = SignedDuration::from_mins(25);
    world.serve("01-01T06:00".."01-01T07:00");
    assert_eq!(world.starts(), ["01-01T06:00", "01-01T06:25", "01-01T06:50"]);
}

#[test]
fn a_scheduled_run_that_waits_holds_up_the_next_and_another_does_not() {
    let mut world = World::new("'0 * * * *'");
    world.outcome.1 = RunStatus::Waiting;
    world.add_run(None, at("01-01T05:00"), RunStatus::Waiting);
    world.serve("01-01T06:00".."01-01T09:20");
    world.runs[1].status = RunStatus::Refused;
    world.serve("01-01T09:20".."01-01T12:00");
    assert_eq!(world.starts(), ["01-01T06:00", "01-01T09:20"]);
}

#[test]
fn a_key_that_names_a_later_time_does_not_stop_the_schedule() {
    let mut world = World::new("'0 * * * *'");
    let key = format!("{KEY_PREFIX}{}", at("12-31T00:00"));
    world.add_run(Some(key), at("01-01T05:30"), RunStatus::Succeeded);
    world.serve("01-01T06:00".."01-01T07:30");
    assert_eq!(world.starts(), ["01-01T05:30", "01-01T06:00", "01-01T07:00"]);
}
