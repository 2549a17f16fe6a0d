//! Reads a test file.

use std::{
    fs,
    path::{Path, PathBuf},
};

use indexmap::IndexMap;
use sekisho_contract::{Expr, parse_yaml};
use sekisho_engine::Choice;
use sekisho_protocol::Json;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    Case,
    case::{ByTask, Entry, Places},
    discover::workflow_of,
    mock::Mock,
};

pub struct Suite {
    /// Absent for a dry run.
    pub file: Option<PathBuf>,
    pub workflow: PathBuf,
    pub cases: Vec<Case>,
    /// What stands at the top of the file.
    shared: Case,
}

type Named = IndexMap<String, Json>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map with `cases`")]
struct WrittenFile {
    workflow: Option<String>,
    inputs: Option<Named>,
    mock: Option<Named>,
    answers: Option<Named>,
    cases: Vec<WrittenCase>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case, which is a map with a `name`")]
struct WrittenCase {
    name: String,
    inputs: Option<Named>,
    state: Option<Named>,
    date: Option<jiff::civil::Date>,
    mock: Option<Named>,
    answers: Option<Named>,
    replay: Option<String>,
    #[serde(default)]
    generate: bool,
    #[serde(default)]
    expect: Json,
}

impl Suite {
    /// One case, in which everything that needs a mock has a generated one. What no schema can
    /// give comes from the top of `tests`: inputs, and the mocks that have content.
    pub(crate) fn dry_run(
        workflow: PathBuf,
        tests: Option<&Self>,
        typed_inputs: Vec<(String, String)>,
    ) -> Self {
        let Case { places, mut inputs, mut mocks, .. } =
            tests.map(|tests| tests.shared.clone()).unwrap_or_default();
        inputs.retain(|name, _| typed_inputs.iter().all(|(typed, _)| typed != name));
        mocks.0.retain(|entry| entry.turns.iter().any(Mock::has_content));
        let case = Case {
            name: "dry run".to_owned(),
            is_dry_run: true,
            generate: true,
            places,
            inputs,
            typed_inputs,
            mocks,
            ..Case::default()
        };
        Self { file: None, workflow, cases: vec![case], shared: Case::default() }
    }

    /// `named` is the workflow file that the user asked to test, if they named one.
    pub(crate) fn read(file: &Path, named: Option<&Path>) -> Result<Self, String> {
        let text = fs::read_to_string(file).map_err(|error| error.to_string())?;
        let written: WrittenFile = decode(&parse_yaml(&text).map_err(|error| error.to_string())?)?;
        let tests = folder_of(file);
        let above = match tests.file_name() {
            Some(_) => folder_of(&tests),
            None => tests.join(".."),
        };
        let mut places = Places { tests, workflow: above };
        let workflow = match &written.workflow {
            Some(path) => places.find(path),
            None => workflow_of(file, &places.workflow).or(named.map(Path::to_owned)).ok_or(
                "there is no workflow.yaml beside its folder: name one with `workflow: PATH`",
            )?,
        };
        places.workflow = if workflow.is_dir() { workflow.clone() } else { folder_of(&workflow) };

        let shared = Case {
            inputs: written.inputs.unwrap_or_default(),
            mocks: by_task("mock", written.mock, false, |json| Mock::read(json, &places))?,
            answers: by_task("answers", written.answers, false, choice)?,
            places,
            ..Case::default()
        };
        let mut cases: IndexMap<String, Case> = IndexMap::new();
        for case in written.cases {
            let name = case.name.clone();
            let case = case.over(shared.clone()).map_err(|why| format!("case `{name}`: {why}"))?;
            if cases.insert(name.clone(), case).is_some() {
                return Err(format!("two cases are called `{name}`: rename one"));
            }
        }
        if cases.is_empty() {
            return Err("`cases` is empty: add one".to_owned());
        }
        Ok(Self {
            file: Some(file.to_owned()),
            workflow,
            cases: cases.into_values().collect(),
            shared,
        })
    }
}

impl WrittenCase {
    fn over(self, mut case: Case) -> Result<Case, String> {
        let mocks = by_task("mock", self.mock, true, |json| Mock::read(json, &case.places))?;
        case.mocks.0.extend(mocks.0);
        case.answers.0.extend(by_task("answers", self.answers, true, choice)?.0);
        case.inputs.extend(self.inputs.unwrap_or_default());
        let expectation = |json: &Json| match json {
            Json::String(source) => {
                Expr::parse(source).map_err(|error| format!("`expect`: {error}, in `{source}`"))
            }
            _ => Err(format!("`expect`: {json} is no expression: put the whole line in quotes")),
        };
        let expect = if self.expect.is_null() { &[] } else { one_or_more(&self.expect) };
        Ok(Case {
            name: self.name,
            state: self.state.unwrap_or_default(),
            date: self.date.map(|date| date.to_string()),
            replay: self.replay.map(|path| case.places.find(&path)),
            generate: self.generate,
            expect: expect.iter().map(expectation).collect::<Result<_, _>>()?,
            ..case
        })
    }
}

fn by_task<T>(
    key: &str,
    written: Option<Named>,
    is_own: bool,
    read: impl Fn(&Json) -> Result<T, String>,
) -> Result<ByTask<T>, String> {
    let entry = |name: &str, json: &Json| {
        let turns = one_or_more(json).iter().map(&read).collect::<Result<Vec<_>, _>>()?;
        if turns.is_empty() {
            return Err("the list is empty".to_owned());
        }
        Ok(Entry { name: name.parse().map_err(|error| format!("{error}"))?, is_own, turns })
    };
    let entries = written.iter().flatten();
    let entries = entries
        .map(|(name, json)| entry(name, json).map_err(|why| format!("`{key}.{name}`: {why}")));
    entries.collect::<Result<_, _>>().map(ByTask)
}

fn choice(json: &Json) -> Result<Choice, String> {
    let (word, value) = match json {
        Json::String(word) => (word.to_ascii_lowercase(), None),
        Json::Bool(yes) => (if *yes { "approve" } else { "reject" }.to_owned(), None),
        Json::Object(map) if map.len() == 1 => (map.keys().cloned().collect(), map.values().next()),
        _ => Default::default(),
    };
    Ok(match (word.as_str(), value) {
        ("approve", None) => Choice::Approve,
        ("reject", None) => Choice::Reject { feedback: None },
        ("reject", Some(Json::String(text))) => Choice::Reject { feedback: Some(text.clone()) },
        ("answer", Some(value)) => Choice::Answer(value.clone()),
        ("done", result) => Choice::Done { result: result.cloned() },
        ("retry", None) => Choice::Retry,
        ("fail", None) => Choice::Fail,
        _ => {
            return Err(format!(
                "{json} is no answer: write `approve`, `reject`, `{{ reject: FEEDBACK }}`, \
                 `{{ answer: VALUE }}`, `done`, `{{ done: RESULT }}`, `retry` or `fail`"
            ));
        }
    })
}

fn one_or_more(json: &Json) -> &[Json] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

/// An error names the place in `json`.
pub(crate) fn decode<T: DeserializeOwned>(json: &Json) -> Result<T, String> {
    serde_path_to_error::deserialize(json).map_err(|error| error.to_string())
}

pub(crate) fn folder_of(path: &Path) -> PathBuf {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
}
