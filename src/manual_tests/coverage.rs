//! All that a user can type, set or meet is in the manual.

use std::collections::{BTreeSet, HashMap, HashSet};

use clap::{Command, CommandFactory};
use sekisho_protocol::{Json, code};

use super::{PAGES, check, files, read};
use crate::commands::Cli;

/// What each page of the manual proper speaks of.
fn names_by_page() -> Vec<HashSet<&'static str>> {
    let manual = PAGES.iter().filter(|page| page.path.starts_with("docs"));
    manual.map(|page| page.names().collect()).collect()
}

#[track_caller]
fn check_documented(names: BTreeSet<String>) {
    let pages = names_by_page();
    check(names, |name| (!pages.iter().any(|page| page.contains(&*name))).then_some(name));
}

/// The product's Rust files, without their tests.
fn sources() -> impl Iterator<Item = String> {
    let all = files("src", "rs").chain(files("crates", "rs"));
    let product = all.filter(|path| {
        let path = path.to_str().unwrap();
        let is_for_tests =
            ["tests", "test-servers", "mock-provider"].iter().any(|it| path.contains(it));
        path.contains("src/") && !is_for_tests
    });
    product.map(|path| read(&path).split("#[cfg(test)]\nmod tests").next().unwrap().to_owned())
}

fn with_subcommands(command: &Command) -> Vec<&Command> {
    let visible = command.get_subcommands().filter(|command| !command.is_hide_set());
    visible.flat_map(with_subcommands).chain([command]).collect()
}

#[test]
fn every_command_is_documented_and_each_flag_beside_a_command_that_takes_it() {
    let (cli, pages) = (Cli::command(), names_by_page());
    let commands = with_subcommands(&cli);
    check_documented(commands.iter().map(|command| command.get_name().to_owned()).collect());

    let flags = commands.iter().flat_map(|command| {
        let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
        flags.filter_map(|flag| Some((command.get_name(), format!("--{}", flag.get_long()?))))
    });
    check(flags, |(command, flag)| {
        let is_there = pages.iter().any(|page| page.contains(command) && page.contains(&*flag));
        (!is_there).then(|| format!("{command} {flag}"))
    });
}

#[test]
fn every_argument_has_help_and_a_flag_looks_the_same_in_every_command() {
    let cli = Cli::command();
    let mut looks = HashMap::new();
    for command in with_subcommands(&cli) {
        for argument in command.get_arguments() {
            let place = format!("{} {}", command.get_name(), argument.get_id());
            assert!(argument.get_help().is_some(), "{place}");
            if let Some(flag) = argument.get_long() {
                let look = (argument.get_short(), argument.get_value_names());
                assert_eq!(*looks.entry(flag).or_insert(look), look, "{place}");
            }
        }
    }
}

#[test]
fn every_workflow_key_is_documented() {
    fn keys(schema: &Json) -> BTreeSet<String> {
        let own = schema["properties"].as_object().into_iter().flat_map(|map| map.keys().cloned());
        let fields = schema.as_object().into_iter().flat_map(|map| map.values());
        let own = own.map(|key| key.trim_start_matches('$').to_owned());
        own.chain(fields.chain(schema.as_array().into_iter().flatten()).flat_map(keys)).collect()
    }
    check_documented(keys(&sekisho_workflow::json_schema()));
}

/// A string is taken for one by its form. Those that the sandbox only passes on to a toolchain, such
/// as `JAVA_HOME`, are not Sekisho's.
#[test]
fn every_environment_variable_is_documented() {
    let is_variable = |text: &&str| {
        let starts = ["SEKISHO_", "AWS_", "CANDLE_", "HF_", "OTEL_", "RAYON_", "XDG_"];
        let ends = ["_KEY", "_TOKEN", "_URL", "_HOST", "_CONFIG_DIR", "_COLOR"];
        text.chars().all(|c| c.is_ascii_uppercase() || c == '_')
            && !text.ends_with('_')
            && (starts.iter().any(|it| text.starts_with(it))
                || ends.iter().any(|it| text.ends_with(it)))
    };
    let variables =
        |source: String| Vec::from_iter(source.split('"').filter(is_variable).map(str::to_owned));
    // Some are written without a prefix that several share.
    let documented: Vec<_> = names_by_page().into_iter().flatten().collect();
    check(BTreeSet::from_iter(sources().flat_map(variables)), |variable| {
        (!documented.iter().any(|name| name.ends_with(&variable))).then_some(variable)
    });
}

#[test]
fn every_refusal_code_is_documented() {
    let of_the_gate = sources().find_map(|source| {
        let module = source.split_once("pub mod code {")?.1.split_once("\n}")?.0;
        Some(Vec::from_iter(module.split('"').skip(1).step_by(2).map(str::to_owned)))
    });
    let of_the_runner = code::ALL.iter().map(|code| code.name.to_owned());
    check_documented(of_the_runner.chain(of_the_gate.unwrap()).collect());
}
