//! The examples: their own tests, and real runs in which only the model is scripted.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};

use sekisho_mock_provider::{MockProvider, Received, Reply};
use serde_json::{Value, json};

use crate::{
    agent_clis::one_at_a_time,
    builtin_agent::answer,
    support::{Project, REAL_KEY, installed, repository},
    workspaces::shell,
};

#[test]
#[ignore = "needs python3"]
fn every_example_passes_its_tests_offline_and_says_what_was_mocked() {
    let project = Project::new("");
    // Were a mocked job to start one of these, its case would fail.
    for program in ["claude", "codex", "curl", "espeak-ng"] {
        project.write(&format!("bin/{program}"), "#!/bin/sh\nexit 1\n");
    }
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", project.path("bin").display());
    let examples = repository().join("examples").display().to_string();

    let report = project.env("PATH", path).sekisho(&["test", &examples, "--json"]).exits(0).json();

    assert_eq!((&report["failed"], &report["untested"]), (&json!(0), &json!([])));
    let proof = |case: &str| {
        let mut cases = report["cases"].as_array().unwrap().iter();
        let case = cases.find(|it| it["name"].as_str().unwrap().starts_with(case)).unwrap();
        let jobs = case["jobs"].as_object().unwrap().iter();
        let jobs = jobs.map(|(name, job)| format!("{name} {}", job["how"].as_str().unwrap()));
        jobs.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(
        proof("a new episode"),
        "fetch mocked, collect real, summarize mocked, script mocked, review mocked, \
         speak mocked, approve mocked, publish real"
    );
    assert_eq!(
        proof("each report gets a patch"),
        "bug/fix mocked, bug/test real, bug/review mocked, bug/approve mocked"
    );
    assert_eq!(
        proof("a total that is a cent off"),
        "invoice/extract mocked, invoice/approve not reached, invoice/pay not reached"
    );
    assert_eq!(proof("it reads a note"), "answer replayed");
}

#[test]
#[ignore = "needs python3 and git"]
fn every_example_passes_a_dry_run() {
    let examples = repository().join("examples").display().to_string();

    let run = Project::new("").sekisho(&["test", &examples, "--dry-run", "--json"]);

    let report = run.exits(0).json();
    let mut cases = report["cases"].as_array().unwrap().iter();
    let podcast = &cases.find(|case| case["jobs"]["speak"].is_object()).unwrap()["jobs"];
    assert_eq!(
        (&podcast["collect"]["how"], &podcast["review"]["generated"]),
        (&json!("real"), &json!(true))
    );
}

/// The control for the first: each edit is to a part that the report does not call mocked.
#[test]
#[ignore = "needs python3"]
fn an_example_that_is_broken_fails_its_tests() {
    let breaks = [
        ("podcast", "collect.py", "not in covered", "in covered", "has nothing to do"),
        ("repo-upkeep", "sample/test_ferry.py", "45)", "46)", "each report"),
        ("invoices", "invoice.yaml", "with.reference]", "inputs.document]", "came twice"),
        ("wrap-a-script", "agent.py", "Answer from", "Guess from", "reads a note"),
    ];
    for (example, file, old, new, case) in breaks {
        let (project, file) = (copy_of(example), format!("flow/{file}"));
        project.write(&file, project.read(&file).replace(old, new));

        project.sekisho(&["test", "flow", "--case", case]).exits(1);
    }
}

/// With a copy of that example as its workflow.
pub fn copy_of(example: &str) -> Project {
    let project = Project::new("");
    let example = repository().join("examples").join(example);
    let copied = Command::new("cp").arg("-RT").arg(example).arg(project.path("flow")).status();
    assert!(copied.unwrap().success());
    project
}

fn with_agents(project: Project) -> Project {
    let agents = installed("SEKISHO_TEST_AGENTS");
    project.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", agents.display()))
}

/// Has an agent CLI run one command, which uses the job's one input, and then give `result`.
fn work(
    request: &Received,
    shell: (&str, &str),
    input: &str,
    command: &str,
    result: Value,
) -> Reply {
    if request.contains("finished 42") {
        return answer(result);
    }
    let report = json!({ "inputs": [{ "name": input, "status": "used" }] });
    let command = format!(
        "{command}\necho '{report}' >\"$SEKISHO_STAGING/report.json\"; echo finished $((6 * 7))"
    );
    Reply::tool(shell.0, json!({ shell.1: command }))
}

fn approval() -> Reply {
    answer(json!({ "approved": true, "feedback": "" }))
}

/// Answers every request with this body, and gives the port.
fn serve(body: String) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}", body.len());
            write!(stream, "{head}\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    port
}

/// How long a WAV file plays, if its header is true and it is not silence.
fn seconds_of_speech(wav: &[u8]) -> usize {
    let number = |at: usize| u32::from_le_bytes(wav[at..at + 4].try_into().unwrap()) as usize;
    assert_eq!([&wav[..4], &wav[8..16], &wav[36..40]], [&b"RIFF"[..], b"WAVEfmt ", b"data"]);
    assert_eq!([&wav[20..24], &wav[32..36]], [[1, 0, 1, 0], [2, 0, 16, 0]], "16-bit mono PCM");
    let (rate, samples) = (number(24), &wav[44..]);
    assert_eq!([number(4), number(28), number(40)], [wav.len() - 8, rate * 2, samples.len()]);
    let is_loud = |it: &&[u8]| i16::from_le_bytes([it[0], it[1]]).unsigned_abs() > 1000;
    assert!(samples.chunks(2).filter(is_loud).count() > samples.len() / 20);
    samples.len() / 2 / rate
}

#[test]
#[ignore = "needs the agent CLIs and espeak-ng: .ci/install/{agents,speech}.sh"]
fn podcast_makes_playable_audio_and_then_has_nothing_to_do() {
    let _turn = one_at_a_time();
    assert!(installed("SEKISHO_TEST_ESPEAK").is_file());
    let provider = MockProvider::start(|request| {
        if request.model == "gpt-5.5" {
            let command = r#"tr -d '[]",' <"$INPUT_SUMMARIES" >"$SEKISHO_STAGING/script.txt""#;
            let result = json!({ "title": "Boats, <fish> & clocks" });
            return work(request, ("exec_command", "cmd"), "summaries", command, result);
        }
        if request.contains("Approve the script") {
            return approval();
        }
        let subject = ["ferry", "trout", "jackdaw"].into_iter().find(|it| request.contains(it));
        Reply::text(format!("Today there is good news about the {}.", subject.unwrap()))
    });
    let project = with_agents(copy_of("podcast")).provider(&provider);
    let address = format!("localhost:{}", serve(project.read("flow/sample/news.xml")));
    let workflow = project.read("flow/workflow.yaml").replace("localhost:8000", &address);
    project.write("flow/workflow.yaml", workflow);

    let run = project.run(&[]).exits(4).json();
    assert_eq!(project.published(), [""; 0]);
    project.sekisho(&["approve", "last", "approve"]).exits(0);

    let script = project.read("out/latest/script/script.txt");
    assert!(["ferry", "trout", "jackdaw"].iter().all(|it| script.contains(it)), "{script}");
    let path = format!("{}/speak/episode.wav", run["run"].as_str().unwrap());
    let wav = fs::read(project.path("out").join(&path)).unwrap();
    // 24 words, at about 175 a minute.
    assert!((5..12).contains(&seconds_of_speech(&wav)));
    let read_feed = r#"python3 - <<'END'
import email.utils, json, xml.etree.ElementTree as xml
rss = xml.parse("out/latest/publish/feed.xml").getroot()
assert (rss.tag, rss.get("version")) == ("rss", "2.0")
assert all(rss.findtext(f"channel/{it}") for it in ["title", "link", "description"])
[item] = rss.findall("channel/item")
email.utils.parsedate_to_datetime(item.findtext("pubDate"))
print(json.dumps({"title": item.findtext("title"), **item.find("enclosure").attrib}))
END"#;
    assert_eq!(
        serde_json::from_str::<Value>(&shell(&project.path(""), read_feed)).unwrap(),
        json!({
            "title": "Boats, <fish> & clocks",
            "url": format!("http://localhost:8080/{path}"),
            "length": wav.len().to_string(),
            "type": "audio/wav",
        })
    );

    let before = (project.published(), provider.generations().len());
    assert_eq!(project.run(&[]).exits(0).json()["status"], "nothing_to_do");
    assert_eq!((project.published(), provider.generations().len()), before);
}

#[test]
#[ignore = "needs the agent CLIs: .ci/install/agents.sh"]
fn repo_upkeep_gives_a_patch_that_applies_for_the_approved_fix_only() {
    let _turn = one_at_a_time();
    let provider = MockProvider::start(|request| {
        if request.model == "gpt-5-mini" {
            return approval();
        }
        let command = r#"if grep -q seat "$INPUT_REPORT"; then sed -i 's/< SEATS/<= SEATS/' ferry.py
            else sed -i 's/return \(minute_of_day.*\)/return (\1) % 1440/' ferry.py; fi
            python3 -m unittest"#;
        work(request, ("Bash", "command"), "report", command, json!({ "summary": "Mended." }))
    });
    let project = with_agents(copy_of("repo-upkeep")).provider(&provider);
    let sample = project.path("flow/sample");
    shell(&sample, "git init -q; git add .; git commit -qm Start");
    let books_the_last_seat = "python3 -c 'import ferry; print(ferry.can_book(10, 2))'";

    project.run(&["-i", &format!("repo={}", sample.display())]).exits(4);
    project.sekisho(&["approve", "last", "bug[full-boat]/approve"]).exits(4);
    project.sekisho(&["reject", "last", "bug[midnight]/approve"]).exits(0);

    let patches = shell(&project.path("out/latest"), "find . -name '*.patch'");
    assert!(!patches.contains("midnight"), "{patches}");
    assert_eq!(shell(&sample, &format!("git status -s; {books_the_last_seat}")), "False\n");
    let apply = "git apply --index ../../out/latest/bug/full-boat/fix/changes.patch";
    assert_eq!(
        shell(&sample, &format!("{apply}; git status -s; {books_the_last_seat}")),
        "M  ferry.py\nTrue\n"
    );
}

fn read_note() -> Reply {
    Reply::tool("read_note", json!({ "name": "kiln.md" }))
}

#[test]
#[ignore = "needs python3"]
fn a_wrapped_script_answers_as_it_does_on_its_own() {
    let provider = MockProvider::start(|request| match request.contains("dry for two days") {
        true => Reply::text("On 14 March."),
        false => read_note(),
    });
    let project = copy_of("wrap-a-script").provider(&provider);
    let alone = format!(
        "OPENAI_BASE_URL={}/v1 OPENAI_API_KEY=own python3 flow/agent.py flow/notes \
         'When can the kiln be fired again?'",
        provider.url()
    );
    shell(&project.path(""), &alone);

    project.run(&[]).exits(0);

    assert_eq!(project.read("answer.md"), "On 14 March.\n");
    assert_eq!(project.read("out/latest/answer/answer.md"), "On 14 March.\n");
    let [alone, _, wrapped, _] = &provider.generations()[..] else { panic!("not two sends each") };
    assert_eq!(wrapped.json["messages"], alone.json["messages"]);
    assert_eq!((wrapped.key(), project.list("sends").len()), (Some(REAL_KEY), 2));
}

#[test]
#[ignore = "needs python3"]
fn a_wrapped_script_that_never_stops_is_stopped_although_it_exits_0() {
    let provider = MockProvider::start(|_| read_note());
    let project = copy_of("wrap-a-script").provider(&provider);

    let run = project.run(&[]).exits(5).json();

    assert_eq!(run["jobs"]["answer"]["refusal"]["code"], "too_many_sends");
    assert_eq!(provider.generations().len(), 10);
    assert_eq!(project.published(), [""; 0]);
}
