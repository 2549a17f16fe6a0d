//! Runs the engine on seeded schedules, with a crash before or after each append in turn.
//! A failure names its schedule, which reproduces it.

mod invariants;
mod workflows;
mod world;

use std::{collections::BTreeMap, sync::Arc};

use sekisho_protocol::Message;
use sekisho_workflow::{Options, Plan};
use world::{Crash, Schedule, World};

const SCHEDULES: usize = 10_000;

fn plans() -> Vec<Arc<Plan>> {
    let load = |text: &str| {
        let files = BTreeMap::from(
            [("workflow.yaml", text), ("inner.yaml", workflows::INNER)]
                .map(|(name, text)| (name.to_owned(), text.to_owned())),
        );
        let mut loaded = sekisho_workflow::load("workflow.yaml", &files, &Options::default());
        Arc::new(loaded.plan.take().unwrap_or_else(|| panic!("{}", loaded.render("", false))))
    };
    workflows::ALL.map(load).into()
}

#[test]
fn no_crash_loses_a_result_repeats_an_effect_or_passes_a_limit() {
    let (mut schedules, mut endings) = (0, BTreeMap::<_, usize>::new());
    for (seed, plan) in (0..).zip(plans().iter().cycle()) {
        let appends = World::simulate(plan, Schedule { seed, crash: None }).appends;
        for crash in
            (0..appends).flat_map(|append| [Crash::Before(append), Crash::AfterCommit(append)])
        {
            let world = World::simulate(plan, Schedule { seed, crash: Some(crash) });
            *endings.entry(world.ending().to_string()).or_default() += 1;
            schedules += 1;
        }
        if schedules >= SCHEDULES {
            break;
        }
    }
    // The invariants would hold just as well if no run got anywhere.
    println!("{schedules} schedules: {endings:?}");
    assert!(endings["succeeded"] > schedules / 2, "{endings:?}");
    assert!(endings["failed"] > 0 && endings["refused"] > 0, "{endings:?}");
}

#[test]
fn every_message_is_read_back_as_it_was_written() {
    for (seed, plan) in (0..60).zip(plans().iter().cycle()) {
        let world = World::simulate(plan, Schedule { seed, crash: Some(Crash::AfterCommit(9)) });
        for message in &world.journal {
            assert_eq!(&Message::from_line(&message.to_line()).unwrap(), message);
        }
    }
}
