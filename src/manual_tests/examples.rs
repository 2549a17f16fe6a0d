//! All that the manual shows or names exists.

use std::collections::{BTreeMap, HashSet};

use clap::{Parser, error::ErrorKind};
use sekisho_contract::parse_yaml;
use sekisho_protocol::Json;
use sekisho_workflow::{Options, json_schema, load};

use super::{PAGES, Page, check_pages, files, read, repository, words};
use crate::commands::Cli;

/// The words of each simple command in the page's shell blocks.
fn commands(page: &Page) -> Vec<Vec<String>> {
    let script = |(language, text): &(String, String)| match &**language {
        "sh" | "bash" | "shell" => text.replace("\\\n", " "),
        "console" | "text" => {
            let text = text.replace("\\\n", " ");
            Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("$ "))).join("\n")
        }
        _ => String::new(),
    };
    page.blocks.iter().flat_map(|block| simple_commands(&script(block))).collect()
}

fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let (mut commands, mut pending) = (Vec::new(), String::new());
    for line in script.split_inclusive('\n') {
        // Of `NAME=$(COMMAND)`, only the command is wanted.
        pending += &match line.split_once("=$(") {
            Some((_, rest)) => rest.replacen(')', " ;", 1),
            None => line.to_owned(),
        };
        // A quotation may go on in the next line.
        let Some(words) = shlex::split(&pending) else { continue };
        pending.clear();
        let redirects = |word: &String| word.trim_start_matches('2').starts_with(['<', '>']);
        for command in words.split(|word| word.starts_with(['|', '&', ';'])) {
            let command = command.iter().skip_while(|word| word.contains('='));
            commands.push(command.take_while(|word| !redirects(word)).cloned().collect());
        }
    }
    commands
}

/// How the command line takes it, if the command starts Sekisho.
fn parse(command: &[String]) -> Option<Result<Cli, clap::Error>> {
    let arguments = match command {
        [program, rest @ ..] if program.rsplit('/').next() == Some("sekisho") => rest,
        [cargo, run, rest @ ..] if cargo == "cargo" && run == "run" => {
            let (options, arguments) = rest.split_at(rest.iter().position(|word| word == "--")?);
            options.iter().all(|word| word != "--example").then_some(&arguments[1..])?
        }
        _ => return None,
    };
    Some(Cli::try_parse_from(["sekisho"].into_iter().chain(arguments.iter().map(|it| &**it))))
}

#[test]
fn every_command_in_a_block_parses() {
    let parsed = |command: Vec<String>| Some((parse(&command)?, command.join(" ")));
    check_pages(
        |page| commands(page).into_iter().filter_map(parsed).collect(),
        |_, (parsed, command)| {
            let error = parsed.err().filter(clap::Error::use_stderr)?;
            Some(format!("{command}\n{error}"))
        },
    );
}

/// Such a one may have placeholders, and leave arguments out.
#[test]
fn every_command_in_a_sentence_has_real_names() {
    let parsed = |span: &String| {
        let sketch = span.replace(['[', ']', '…'], "").replace("COMMAND --help", "");
        Some((parse(simple_commands(&sketch).first()?)?, span.clone()))
    };
    check_pages(
        |page| page.spans.iter().filter_map(parsed).collect(),
        |_, (parsed, span)| {
            let kind = parsed.err()?.kind();
            matches!(kind, ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand)
                .then_some(span)
        },
    );
}

#[test]
fn every_script_and_example_that_a_command_names_exists() {
    let is_ours = |word: &String| {
        let folders = [".ci/", "bench/", "examples/", "fuzz/", "packaging/", "scripts/"];
        folders.iter().any(|folder| word.starts_with(folder))
    };
    check_pages(
        |page| commands(page).into_iter().flatten().filter(is_ours).collect(),
        |_, path| (!repository().join(&path).exists()).then_some(path),
    );
}

/// A block is a workflow, or some of its top-level keys. One that starts with `# NAME.yaml` is also
/// that file, for the others on its page.
#[test]
fn every_yaml_block_passes_check() {
    fn blocks(page: &Page) -> Vec<&String> {
        page.blocks.iter().filter(|(language, _)| language == "yaml").map(|it| &it.1).collect()
    }
    check_pages(blocks, |page, block| {
        let mut yaml = match parse_yaml(block) {
            Ok(yaml) => yaml,
            Err(error) => return Some(format!("{error}\n{block}")),
        };
        // `tests/cli/manual.rs` runs the one test file.
        if page.path.ends_with("testing.md") && yaml["cases"].is_array() {
            return None;
        }
        let keys = json_schema()["properties"].take();
        if yaml.as_object().is_none_or(|map| map.keys().all(|key| keys.get(key).is_none())) {
            return Some(format!(
                "no test checks this, since it is no part of a workflow:\n{block}"
            ));
        }
        if yaml["jobs"].is_null() {
            yaml["jobs"]["any"]["run"] = Json::from("true");
        }
        let named = blocks(page).into_iter().filter_map(|block| {
            Some((block.lines().next()?.strip_prefix("# ")?.to_owned(), block.clone()))
        });
        let files = BTreeMap::from_iter(named.chain([("block.yaml".to_owned(), yaml.to_string())]));
        let loaded = load("block.yaml", &files, &Options::default());
        (!loaded.diagnostics.is_empty()).then(|| loaded.render("", false))
    });
}

#[test]
fn every_link_leads_somewhere() {
    check_pages(
        |page| page.links.iter().filter(|link| !link.contains("://")).collect(),
        |page, link| {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = repository().join(&page.path);
            let target = if file.is_empty() { own } else { own.with_file_name(file) };
            let has_anchor = |target| {
                let page = PAGES.iter().find(|page| repository().join(&page.path) == target);
                page.is_some_and(|page| page.anchors.iter().any(|it| it == anchor))
            };
            let found = target.canonicalize().is_ok_and(|it| anchor.is_empty() || has_anchor(it));
            (!found).then(|| link.clone())
        },
    );
}

/// Tests have sentences for names, and nothing else but a metric has a name of five words.
#[test]
fn every_test_that_a_promise_names_exists() {
    let sources = ["src", "crates", "tests"].into_iter().flat_map(|folder| files(folder, "rs"));
    let sources: Vec<_> = sources.map(|path| read(&path)).collect();
    let known: HashSet<_> = sources.iter().flat_map(|source| words(source)).collect();
    let is_test = |name: &&str| {
        name.split('_').count() >= 5
            && *name == name.to_lowercase()
            && !name.starts_with("sekisho_")
    };
    check_pages(
        |page| page.names().filter(is_test).collect(),
        |_, name| (!known.contains(name)).then(|| name.to_owned()),
    );
}
