//! The web console's pages and the report, as HTML. `chromium` has them in a browser.

mod browser;
mod chromium;

use indexmap::IndexMap;
use regex::Regex;
use sekisho_mock_provider::{MockProvider, Reply};
use serde_json::json;

use crate::{
    builtin_agent::answer,
    support::{Project, Server},
};

/// It will do as a file's name and as an item's key.
const NAME: &str = "\"'><img class=planted src=x onerror=window.hit=1>&name=x#?\u{202e}";
const TEXT: &str = "</pre></title></textarea>\"'><script class=planted>window.hit=1</script>\n\n\
    [click](javascript:window.hit=1) ![pixel](//planted.invalid/x.png) \u{1b}[2J\u{202e}";

/// A model writes markup, which then becomes a result, an item's key, files and their names, a log,
/// a prompt, a question and two refusals.
const PLANTED: &str = r#"
name: planted
jobs:
  write:
    model: openai/gpt-5-mini
    prompt: Write.
    result: { fields: { name: string, text: string } }
  save:
    each: "[jobs.write.result.name]"
    item_key: item
    with: { name: item, text: jobs.write.result.text }
    run: |
      for kind in txt md json patch html svg; do
        printf '%s %s' "$INPUT_TEXT" $kind >"$SEKISHO_STAGING/$INPUT_NAME.$kind"
      done
      printf '%s' "$INPUT_TEXT" >&2
    files: ["*.*"]
  repeat:
    model: openai/gpt-5-mini
    prompt: Repeat ${{ jobs.write.result.text }}
    on_refusal: continue
  refuse:
    with: { refusal: "{'code': 'no', 'reason': jobs.write.result.text, 'escalate': true, 'context': jobs.write.result}" }
    run: cat "$INPUT_REFUSAL_FILE" >"$SEKISHO_STAGING/refusal.json"
  approve:
    each: jobs.save.items
    item_key: item.key
    ask: Is ${{ jobs.write.result.text }} fine?
    with: { files: item.files, result: jobs.write.result }
"#;

/// With a run of [`PLANTED`] that waits.
fn planted() -> (Project, Server) {
    let provider = MockProvider::start(|request| match request.contains("Repeat") {
        true => Reply::error(400, TEXT),
        false => answer(json!({ "name": NAME, "text": TEXT })),
    });
    let project = Project::new(PLANTED).provider(&provider);
    project.run(&[]).exits(4);
    let server = project.serve(&["flow"]);
    (project, server)
}

/// Every page that links lead to, by its address.
fn crawl(server: &Server) -> IndexMap<String, String> {
    let (mut pages, mut queue) = (IndexMap::new(), vec!["/".to_owned()]);
    while let Some(path) = queue.pop() {
        if pages.contains_key(&path) {
            continue;
        }
        let html = server.get(&path).is(200).text();
        let links = html.split(" href=\"").skip(1).filter_map(|rest| rest.split('"').next());
        let is_page = |link: &&str| {
            link.starts_with('/') && !link.starts_with("/api/") && !link.starts_with("/assets/")
        };
        queue.extend(links.filter(is_page).map(|link| link.replace("&amp;", "&")));
        pages.insert(path, html);
    }
    pages
}

/// So that a new page cannot go untried. These routes are no pages, or another name for one.
fn assert_every_route_is_among(pages: &IndexMap<String, String>) {
    let others = ["/runs", "/inbox/count", "/assets/{name}"];
    let source = include_str!("../../crates/server/src/pages.rs");
    let routes = source.split(".route(\"").skip(1).filter_map(|rest| rest.split('"').next());
    let routes = Vec::from_iter(routes.filter(|route| !others.contains(route)));
    assert!(routes.contains(&"/"));
    let placeholder = Regex::new(r"\{\w+\}").unwrap();
    for route in routes {
        let address = format!(r"^{}(\?|$)", placeholder.replace_all(route, "[^/?]+"));
        let address = Regex::new(&address).unwrap();
        assert!(pages.keys().any(|path| address.is_match(path)), "no link leads to {route}");
    }
}

#[test]
fn what_a_model_wrote_stays_text_on_every_page_and_in_the_report() {
    let (project, _) = planted();
    // This one ends, so it has published files, and a reply with a field that no schema declares.
    let published = json!({
        "name": "published",
        "description": TEXT,
        "inputs": { "name": { "default": NAME, "description": TEXT } },
        "jobs": { "save": {
            "with": { "name": "inputs.name", "reply": "{inputs.name: 1}" },
            "run": r#"tee "$SEKISHO_STAGING/$INPUT_NAME.md" <"$INPUT_REPLY_FILE""#,
            "files": ["*.md"],
            "result": { "schema": { "type": "object", "properties": { "a": { "type": "string" } } } },
        } },
    });
    project.write("other/workflow.yaml", published.to_string());
    let planted_run = project.show()["run"].take();
    project.sekisho(&["run", "other", "--key", NAME]).exits(0);
    let server = project.serve(&["flow", "other"]);
    let mut pages = crawl(&server);
    assert_every_route_is_among(&pages);
    let wrong = "/runs/last/job?name=%3Cimg%20class=planted%3E%1B";
    pages.insert("an error".to_owned(), server.get(wrong).is(404).text());
    let report =
        project.sekisho(&["show", planted_run.as_str().unwrap(), "--html"]).exits(0).stdout;
    pages.insert("show --html".to_owned(), report);

    for (path, html) in &pages {
        let active =
            ["<img class", "<script class", "=\"javascript:", "=\"//", "\u{1b}", "\u{202e}"];
        for markup in active {
            assert!(!html.contains(markup), "{path} has {markup:?}");
        }
    }
    // The control: it did reach the pages.
    let has_it = |place: &str| {
        pages.iter().any(|(path, html)| path.contains(place) && html.contains(" class=planted"))
    };
    let places = ["/inbox", "/tree", "/sends/1", "/sends/2", "/report", "show --html"];
    let places =
        places.into_iter().chain(["/files/", "/drift", "/workflows", "/workflow?", "an error"]);
    let jobs =
        ["write", "save%5B", "repeat", "refuse", "approve%5B"].map(|it| format!("name={it}"));
    for place in places.chain(jobs.iter().map(String::as_str)) {
        assert!(has_it(place), "nothing was planted in {place}: {:#?}", pages.keys());
    }
}

#[test]
fn the_report_holds_its_images_and_needs_nothing_else() {
    let project = Project::new(
        r#"
jobs:
  draw:
    run: cd "$SEKISHO_STAGING"; printf abc >plot.png; echo '# Findings' >notes.md; echo drawn >&2
    files: [plot.png, notes.md]
  check: { run: "echo 'the plot is upside down' >&2; exit 7", needs: [draw] }
"#,
    );
    project.run(&[]).exits(1);

    let report = project.sekisho(&["show", "last", "--html"]).exits(0).stdout;

    let parts =
        ["data:image/png;base64,YWJj", "<h4>Findings</h4>", "drawn", "upside down", "What to do"];
    for part in parts {
        assert!(report.contains(part), "no {part}");
    }
    for attribute in [" href=\"", " src=\""] {
        for target in report.split(attribute).skip(1) {
            assert!(target.starts_with('#') || target.starts_with("data:"), "{target:.60}");
        }
    }
    assert!(!report.contains("<script") && !report.contains("<form"));
}

#[test]
fn long_lists_are_paged_and_long_content_is_cut_with_a_notice() {
    let items = json!(Vec::from_iter(0..230));
    let project = Project::new(&format!(
        r#"
jobs:
  write: {{ run: 'seq 400000 >"$SEKISHO_STAGING/long.txt"', files: [long.txt] }}
  ask: {{ each: "{items}", ask: "Item ${{{{ item }}}}?", with: {{ text: "jobs.write.files['long.txt']" }} }}
"#
    ));
    project.run(&[]).exits(4);
    let server = project.serve(&[]);
    let page = |path: &str| server.get(path).is(200);

    page("/runs/last").says("and 226 more");
    let last = page("/runs/last/job?name=ask&page=3").says("201–230 of 230").says("ask%5B229%5D");
    assert!(!last.text().contains("ask%5B199%5D"));
    page("/runs/last/job?name=ask&page=99").says("201–230 of 230");
    page("/runs/last/job?name=ask&status=failed").says("None has that status now");
    let inbox = page("/inbox").says("1–5 of 230").says("only the first 200.0 kB of 2.7 MB");
    assert!(inbox.body.len() < 1_200_000);
    assert_eq!(page("/inbox/count").text(), "230");
}

#[test]
fn runs_are_filtered_and_their_cost_is_added_up() {
    let provider = MockProvider::start(|_| Reply::text("Done.").usage(1_000, 0));
    let project = Project::new(
        "name: dear\nbudget: { price: { input: 500, output: 0 } }\n\
         jobs: { work: { model: openai/unlisted, prompt: Work. } }",
    )
    .provider(&provider)
    .file("other.yaml", "name: broken\njobs: { work: { run: exit 1 } }");
    let dear =
        [(); 2].map(|()| project.run(&[]).exits(0).json()["run"].as_str().unwrap().to_owned());
    project.sekisho(&["run", "other.yaml"]).exits(1);
    let server = project.serve(&[]);

    server.get("/").says("<dt>Runs</dt><dd>3</dd>").says("<dt>Cost</dt><dd>$1.00</dd>");
    // As a browser sends the form.
    let failed = server.get("/?workflow=&status=failed&days=1&key=").is(200).says("broken");
    assert!(!failed.text().contains(&dear[0]));
    server.get("/?workflow=dear").says(&dear[0]).says(&dear[1]).says("<dt>Runs</dt><dd>2</dd>");
    server.get("/?workflow=dear&status=failed").says("No run fits");
}

#[test]
fn an_empty_page_or_a_wrong_address_says_what_to_do() {
    let project = Project::new("jobs: { work: { run: 'true' } }");
    let server = project.serve(&[]);

    server.get("/").is(200).says("sekisho run WORKFLOW");
    server.get("/workflows").is(200).says("sekisho serve WORKFLOW");
    server.get("/inbox").is(200).says("Nothing is waiting");
    server.get("/drift").is(200).says("Give a job a");
    server.get("/runs/abc").is(404).says("sekisho runs");
    server.get("/nowhere").is(404).says("Go to the runs");
    server.get("/?status=sleepy").is(400).says("over_budget");
    project.run(&[]).exits(0);
    server.get("/runs/last/job?name=%3Cb%3E").is(404).says("no job <code>&lt;b&gt;</code>");
    server.get("/runs/last/sends/0").is(404).says("sekisho sends");
}
