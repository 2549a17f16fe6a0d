//! Files and logs.

use serde_json::{Value, json};

use super::{REVIEW, serving};
use crate::support::{Project, Server};

const MAKER: &str = r#"
name: maker
jobs:
  make:
    run: |
      cd "$SEKISHO_STAGING"
      for name in page.html page.xhtml 図.svg code.js; do echo "<script>$name</script>" > $name; done
      printf 0123456789 > voice.mp3
      seq 100000 >&2
    files: ["*.*html", "*.svg", "*.js", "*.mp3"]
"#;

fn url_of(server: &Server, run: &str, name: &str) -> String {
    let files = server.get(&format!("/api/runs/{run}/files")).is(200).json();
    let file = files.as_array().unwrap().iter().find(|file| file["name"] == name).unwrap();
    url(run, file)
}

fn url(run: &str, file: &Value) -> String {
    format!("/api/runs/{run}/files/{}", file["sha256"].as_str().unwrap())
}

#[test]
fn nothing_that_a_job_wrote_is_served_as_a_page_or_a_script() {
    let (_project, server) = serving(MAKER);
    let run = server.start("maker", json!({}));
    server.wait_for(&run, "succeeded");

    for (name, media_type, disposition) in [
        ("page.html", "text/plain; charset=utf-8", "inline"),
        ("code.js", "text/plain; charset=utf-8", "inline"),
        ("page.xhtml", "application/octet-stream", "attachment"),
        ("図.svg", "image/svg+xml", "attachment; filename*=UTF-8''%E5%9B%B3"),
    ] {
        let file = server.get(&url_of(&server, &run, name)).is(200).says(name);
        assert_eq!(file.header("content-type"), Some(media_type));
        assert!(file.header("content-disposition").unwrap().starts_with(disposition));
        assert!(file.header("content-security-policy").unwrap().starts_with("sandbox;"));
        assert_eq!(file.header("x-content-type-options"), Some("nosniff"));
    }
}

#[test]
fn files_and_logs_come_in_ranges() {
    let (project, server) = serving(MAKER);
    let run = server.start("maker", json!({}));
    server.wait_for(&run, "succeeded");
    let voice = url_of(&server, &run, "voice.mp3");
    let range = |path: &str, range: &str| server.get_with(path, &[("range", range)]);

    for (asked, bytes, given) in
        [("2-4", "234", "2-4"), ("7-", "789", "7-9"), ("8-99", "89", "8-9")]
    {
        let part = range(&voice, &format!("bytes={asked}")).is(206);
        assert_eq!(part.text(), bytes);
        assert_eq!(part.header("content-range"), Some(&*format!("bytes {given}/10")));
        assert_eq!(part.header("content-type"), Some("audio/mpeg"));
    }
    let outside = range(&voice, "bytes=10-").fails(416, "bad_range");
    assert_eq!(outside.header("content-range"), Some("bytes */10"));
    assert_eq!(range(&voice, "bytes=-4096").text(), "0123456789");

    let logs = server.get(&format!("/api/runs/{run}/logs?job=make")).json();
    let log = format!("/api/runs/{run}/logs/{}", logs[0]["id"].as_str().unwrap());
    let whole = project.sekisho(&["logs", "last", "--raw"]).stdout;
    assert!(server.get(&log).is(200).text() == whole && logs[0]["size"] == whole.len());
    assert_eq!(range(&log, "bytes=-7").is(206).text(), "100000\n");
}

#[test]
fn a_file_is_checked_once_for_all_its_ranges_and_never_copied() {
    let project = Project::new(
        r#"jobs: { make: { run: 'seq 400000 >"$SEKISHO_STAGING/long.txt"', files: [long.txt] } }"#,
    );
    let file = project.run(&[]).exits(0).json()["jobs"]["make"]["files"][0].take();
    let (whole, nowhere) = (project.read("out/latest/make/long.txt"), project.path("nowhere"));
    let project = project.env("TMPDIR", nowhere);
    let server = project.serve(&[]);
    let path = url("last", &file);
    let start = |server: &Server| server.get_with(&path, &[("range", "bytes=0-3")]);

    assert!(server.get(&path).is(200).text() == whole);
    assert!(server.get_with(&path, &[("range", "bytes=9-")]).is(206).text() == whole[9..]);

    let blob = format!("state/blobs/{}", file["sha256"].as_str().unwrap());
    std::fs::remove_file(project.path(&blob)).unwrap();
    project.write(&blob, whole.replace("400000", "400001"));
    assert_eq!(start(&server).is(206).text(), "1\n2\n");
    start(&project.serve(&[])).fails(500, "internal").says("damaged");
    project.write(&blob, "1\n");
    start(&server).fails(500, "internal").says("damaged");
    server.get(&path).fails(500, "internal").says("damaged");
    start(&server).fails(500, "internal").says("damaged");
}

#[test]
fn a_run_gives_the_files_of_all_its_rounds_and_no_others() {
    let (project, server) = serving(REVIEW);
    let run = server.start("review", json!({}));
    let first = server.question(&run);
    server.decide("reject", &first, json!({ "feedback": "More." })).is(200);
    let second = server.question(&run);
    let other = server.start("review", json!({ "topic": "ferries" }));

    assert_eq!(server.get(&url(&run, &first["files"][0])).text(), "On tides. \n");
    server.get(&url(&run, &second["files"][0])).says("More.");
    server.get(&url(&other, &second["files"][0])).fails(404, "not_found");

    let blob = format!("state/blobs/{}", first["files"][0]["sha256"].as_str().unwrap());
    std::fs::remove_file(project.path(&blob)).unwrap();
    project.write(&blob, "On bribes.\n");
    server.get(&url(&run, &first["files"][0])).fails(500, "internal").says("damaged");
}
