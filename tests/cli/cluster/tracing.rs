//! The trace of a run that goes from one machine to another.

use super::{Servers, Worker};
use crate::{
    support::wait_until,
    telemetry::{Collector, OK, attribute, named, whole_tree},
};

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn a_run_that_workers_take_over_is_one_trace() {
    let (servers, collector) = (Servers::start(), Collector::start(&[OK]));
    let workflow = "name: far\njobs: { echo: { run: 'printf %s $TRACEPARENT' } }";
    let project = collector.watching(servers.project(workflow));
    project.run(&["--detach"]).exits(0);

    let worker = Worker::start(collector.watching(servers.machine()), &[]);
    wait_until("the last span arrives", || collector.spans().len() == 3);

    let spans = collector.spans();
    assert_eq!(
        whole_tree(&spans),
        [
            "invoke_workflow far: taken_over",
            "  run echo: succeeded",
            "  invoke_workflow far: succeeded",
        ]
    );
    let echo = named(&spans, "run echo");
    let [trace, span] = ["traceId", "spanId"].map(|id| echo[id].as_str().unwrap());
    assert_eq!(project.show()["jobs"]["echo"]["result"], format!("00-{trace}-{span}-01"));
    assert_eq!(attribute(echo, "sekisho.worker"), &*worker.name);
}
