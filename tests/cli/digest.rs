//! `examples/digest`, on a scripted model and on two real ones.
//! A real model's wording is not asserted: only that it wrote about what it was given.

use std::{env, fs, net::TcpListener, path::Path, process::Command};

use sekisho_mock_provider::MockProvider;
use serde_json::json;

use crate::{
    builtin_agent::answer,
    support::{Project, Started, installed, repository, wait_until},
};

const SMALLEST_MODEL: &str = "local/HuggingFaceTB/SmolLM2-135M-Instruct";

fn example() -> String {
    repository().join("examples/digest").display().to_string()
}

/// The headline and the stories of the published digest.
fn digest(project: &Project) -> (String, Vec<String>) {
    let text = project.read("out/latest/render/digest.md");
    let (headline, stories) = text.split_once("\n\n").unwrap();
    let story = |line: &str| line.strip_prefix("- ").unwrap().to_owned();
    (headline.strip_prefix("# ").unwrap().to_owned(), stories.lines().map(story).collect())
}

fn assert_is_about_the_articles(project: &Project) {
    let (_, stories) = digest(project);
    let subjects = [["tidal", "harbour"], ["library", "night"], ["apple", "valley"]];
    assert_eq!(stories.len(), subjects.len());
    for (story, words) in stories.iter().zip(subjects) {
        assert!(words.iter().any(|word| story.to_lowercase().contains(word)), "{story}");
    }
    let sends = project.list("sends");
    assert!(sends.len() >= 4, "one for each article and the headline, and any repairs");
    for send in sends {
        let tokens = |key: &str| send[key].as_u64().unwrap();
        assert!(tokens("input_tokens") > 100 && tokens("output_tokens") > 5, "{send}");
    }
}

#[test]
fn any_number_of_articles_becomes_a_digest_and_their_text_stays_text() {
    let mock = MockProvider::start(|request| match request.text().split_once("Article ") {
        Some((_, rest)) => answer(
            json!({ "summary": format!("Story {} has <b>, $(id) and [a](b) in it.", &rest[..1]) }),
        ),
        None => answer(json!({ "headline": "All the *news*" })),
    });
    for count in [1, 7] {
        let project = Project::new("").provider(&mock);
        (0..count)
            .for_each(|n| project.write(&format!("my notes/記事 {n}.txt"), format!("Article {n}")));

        let arguments = ["-i", "articles=my notes/*.txt", "--model", "openai/gpt-5-mini"];
        project.sekisho(&[&["run", &example()], &arguments[..]].concat()).exits(0);

        let story = |n| format!(r"Story {n} has \<b\>, $(id) and \[a\](b) in it.");
        assert_eq!(
            digest(&project),
            (r"All the \*news\*".to_owned(), (0..count).map(story).collect())
        );
    }
}

#[test]
#[ignore = "needs llama-server: .ci/install/llama.sh"]
fn llama_server_writes_the_digest_through_providers() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let project = Project::new("");
    let log = fs::File::create(project.path("server.log")).unwrap();
    let _server = Started::new(
        Command::new(installed("SEKISHO_TEST_LLAMA_SERVER"))
            .arg("--model")
            .arg(installed("SEKISHO_TEST_LLAMA_MODEL"))
            .args(
                format!("--host 127.0.0.1 --port {port} -c 4096 -np 1 -t 1 --temp 0 --offline")
                    .split(' '),
            )
            .stderr(log),
    );
    wait_until("llama-server listens", || {
        project.read("server.log").contains("server is listening")
    });
    let copied = Command::new("cp").arg("-rT").arg(example()).arg(project.path("flow")).status();
    assert!(copied.unwrap().success());
    let providers = format!(
        "providers: {{ llama: {{ api: openai, base_url: 'http://127.0.0.1:{port}/v1' }} }}"
    );
    project.write("flow/workflow.yaml", project.read("flow/workflow.yaml") + &providers);

    project.run(&["--model", "llama/smol"]).exits(0);

    assert_is_about_the_articles(&project);
}

/// With the user's model cache, and whatever a download needs to get through their network.
fn with_local_provider() -> Project {
    let home = env::var_os("HF_HOME")
        .map_or_else(|| env::home_dir().unwrap().join(".cache/huggingface"), Into::into);
    let project = Project::new("").binary(installed("SEKISHO_TEST_LOCAL")).env("HF_HOME", home);
    // Its threads spin while they wait for each other, which is slow beside other tests.
    let project = project.env("RAYON_NUM_THREADS", "1");
    let is_needed = |name: &str| {
        ["HF_", "SSL_", "HTTPS_PROXY"].iter().any(|it| name.to_uppercase().starts_with(it))
    };
    let needed = env::vars().filter(|(name, _)| is_needed(name));
    needed.fold(project, |project, (name, value)| project.env(&name, value))
}

#[test]
#[ignore = "needs a build with `local`: .ci/install/local.sh"]
fn the_local_model_writes_the_digest() {
    let project = with_local_provider();

    project.sekisho(&["run", &example(), "--model", SMALLEST_MODEL]).exits(0);

    assert_is_about_the_articles(&project);
}

#[test]
#[ignore = "needs a build with `local`: .ci/install/local.sh"]
fn an_article_too_long_for_the_local_model_is_a_budget_refusal_that_names_it() {
    let article = fs::read_to_string(Path::new(&example()).join("articles/harbour.md")).unwrap();
    let project = with_local_provider().file("saga.md", article.repeat(100));

    let run = project.sekisho(&[
        "run",
        &example(),
        "--model",
        SMALLEST_MODEL,
        "-i",
        "articles=saga.md",
        "--json",
    ]);

    let run = run.exits(5).says("saga.md").json();
    let refusal = &run["jobs"]["summarize"]["refusals"][0];
    assert!(refusal["origin"] == "budget" && refusal.to_string().contains("saga.md"), "{refusal}");
    assert_eq!(project.published(), [""; 0]);
}
