//! `serve` on several machines that share the stores.

use serde_json::json;

use super::Servers;
use crate::support::wait_until;

#[test]
#[ignore = "needs PostgreSQL and an S3 server"]
fn two_servers_share_one_schedule_and_one_inbox() {
    let workflow = r#"
name: tick
schedule: "* * * * * *"
jobs:
  draft: { run: echo tide | tee $SEKISHO_STAGING/draft.md, files: [draft.md] }
  approve: { ask: Publish it?, with: { draft: "jobs.draft.files['draft.md']" } }
"#;
    let stores = Servers::start();
    let machines = [stores.project(workflow), stores.project(workflow)];
    let servers = machines.each_ref().map(|machine| machine.serve(&["flow"]));
    let inbox = || servers[0].get("/api/inbox").is(200).json();
    wait_until("a run asks", || inbox()[0].is_object());
    let entry = &inbox()[0];
    let run = format!("/api/runs/{}", entry["run"].as_str().unwrap());

    for server in &servers {
        wait_until("it is held up", || server.log().contains("held up by run"));
        assert_eq!(server.get("/api/runs").json()["total"], 1);
        let file = format!("{run}/files/{}", entry["files"][0]["sha256"].as_str().unwrap());
        assert_eq!(server.get_with(&file, &[("range", "bytes=1-3")]).is(206).text(), "ide");
        let log = &server.get(&format!("{run}/logs?job=draft")).json()[0]["id"];
        server.get(&format!("{run}/logs/{}", log.as_str().unwrap())).is(200).says("tide");
    }
    let decision = json!({ "job": entry["job"], "on": entry["on"] });
    servers[1].post(&format!("{run}/approve"), decision).is(200);

    servers[0].get(&format!("{run}/events")).says(r#"{"status":"succeeded","ended":true}"#);
    wait_until("the next time comes", || servers[0].get("/api/runs").json()["total"] == 2);
}
