//! Answers a test's requests from a recording, and notes where the two part ways.

use std::{
    collections::{BTreeSet, HashMap},
    path::Path,
    sync::{Arc, Mutex},
};

use jiff::ZonedDateTime;
use sekisho_gate::{Tap, TappedReply, TappedRequest};
use sekisho_protocol::{ModelName, TaskName};
use sekisho_runner::{Scene, Wiretap};
use serde_json::json;

use super::{Exchange, Placeholders, Recording, Request, Take, difference::Comparer, is_agent_cli};
use crate::{How, lock};

const MAX_MISMATCHES: usize = 3;
const FIX: &str = "record it again if the change is meant";

/// Without a recording, every request to a model is a mismatch.
pub(crate) struct Player {
    /// Less its takes.
    recording: Option<Recording>,
    /// Those not yet played, by the path of their job.
    takes: Mutex<HashMap<String, Vec<Take>>>,
    comparer: Arc<Comparer>,
    playbacks: Mutex<Vec<Arc<Playback>>>,
}

/// Of one attempt.
struct Playback {
    task: TaskName,
    has_recording: bool,
    compares_bodies: bool,
    placeholders: Placeholders,
    comparer: Arc<Comparer>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    left: Vec<Exchange>,
    models: BTreeSet<String>,
    mismatch: Option<String>,
}

impl Player {
    pub(crate) fn open(path: Option<&Path>) -> Result<Self, String> {
        let mut recording = path.map(Recording::read).transpose()?;
        let mut takes: HashMap<_, Vec<_>> = HashMap::new();
        for take in recording.iter_mut().flat_map(|recording| recording.takes.drain(..)) {
            takes.entry(take.task.path()).or_default().push(take);
        }
        let recorded_on = recording.as_ref().map_or("", |recording| &recording.date);
        let comparer = Comparer::new(recorded_on, &ZonedDateTime::now().date().to_string());
        Ok(Self {
            recording,
            takes: takes.into(),
            comparer: comparer.into(),
            playbacks: Mutex::default(),
        })
    }

    pub(crate) fn date(&self) -> Option<String> {
        self.recording.as_ref().map(|recording| recording.date.clone())
    }

    /// The `--model` of the recorded run.
    pub(crate) fn model(&self) -> Option<ModelName> {
        self.recording.as_ref()?.model.as_ref()?.parse().ok()
    }

    /// Whether the task's job sent anything in the recorded run.
    pub(crate) fn knows(&self, task: &TaskName) -> bool {
        lock(&self.takes).contains_key(&task.path())
    }

    /// The tasks that got a recorded reply, each with the models that had given them.
    pub(crate) fn replayed(&self) -> HashMap<TaskName, BTreeSet<String>> {
        let mut replayed: HashMap<_, BTreeSet<_>> = HashMap::new();
        for playback in lock(&self.playbacks).iter() {
            for model in &lock(&playback.progress).models {
                replayed.entry(playback.task.clone()).or_default().insert(model.clone());
            }
        }
        replayed
    }

    pub(crate) fn mismatches(&self) -> Vec<String> {
        let playbacks = lock(&self.playbacks);
        playbacks.iter().filter_map(|playback| playback.mismatch()).take(MAX_MISMATCHES).collect()
    }

    /// The tasks that parted ways with the recording, or sent a request where there is none.
    pub(crate) fn astray(&self) -> HashMap<TaskName, How> {
        let how = if self.recording.is_some() { How::Mismatched } else { How::Unanswered };
        let playbacks = lock(&self.playbacks);
        let astray = playbacks.iter().filter(|playback| playback.mismatch().is_some());
        astray.map(|playback| (playback.task.clone(), how)).collect()
    }

    /// The key of a call is different in each run, so a take is also known by what it was given.
    fn take_for(&self, now: &Take) -> Option<Take> {
        let mut takes = lock(&self.takes);
        let takes = takes.get_mut(&now.task.path())?;
        let is_alike = |take: &Take| self.comparer.is_same(&take.given, &now.given);
        let is_namesake = |take: &Take| take.task == now.task && take.round == now.round;
        let position =
            takes.iter().position(is_namesake).or_else(|| takes.iter().position(is_alike));
        let is_call = |take: &Take| take.task != now.task && take.given["called"] == true;
        Some(takes.remove(position.or_else(|| takes.iter().position(is_call))?))
    }
}

impl Wiretap for Player {
    fn tap(&self, scene: &Scene) -> Arc<dyn Tap> {
        let placeholders = Placeholders::new(scene.cell, &scene.particulars);
        let (now, compares_bodies) =
            (Take::begin(scene.launch, &placeholders), !is_agent_cli(scene.launch));
        let mut progress = Progress::default();
        if let Some(take) = self.take_for(&now).filter(|_| !scene.is_stand_in) {
            if !compares_bodies && !self.comparer.is_same(&take.given, &now.given) {
                let difference = self.comparer.difference(&take.given, &now.given);
                let task = &now.task;
                progress.mismatch = Some(format!(
                    "the task of `{task}` is not the one recorded: {FIX}\n{difference}"
                ));
            }
            progress.left = take.exchanges;
        }
        let playback = Arc::new(Playback {
            task: now.task,
            has_recording: self.recording.is_some(),
            comparer: self.comparer.clone(),
            progress: progress.into(),
            compares_bodies,
            placeholders,
        });
        lock(&self.playbacks).push(playback.clone());
        playback
    }
}

impl Tap for Playback {
    fn answer(&self, tapped: &TappedRequest) -> Option<TappedReply> {
        let request = Request::of(tapped, self.compares_bodies, &self.placeholders);
        let mut progress = lock(&self.progress);
        let sent = json!(request);
        let is_same = |exchange: &Exchange| self.comparer.is_same(&json!(exchange.request), &sent);
        let position =
            progress.left.iter().position(is_same).filter(|_| progress.mismatch.is_none());
        if let Some(position) = position {
            progress.models.extend(request.model_name());
            return Some(progress.left.remove(position).reply.play(&self.placeholders));
        }
        if let (Some(model), None) = (request.model_name(), &progress.mismatch) {
            let task = &self.task;
            let next = progress.generations().next();
            progress.mismatch = Some(match next {
                Some(next) => format!(
                    "a request of `{task}` is not the one recorded: {FIX}\n{}",
                    self.comparer.difference(&json!(next.request), &sent)
                ),
                None if self.has_recording => {
                    format!(
                        "`{task}` sent a request to {model} that is not in the recording: {FIX}"
                    )
                }
                None => format!(
                    "`{task}` sent a request to {model}: give it a mock, or the case a `replay`"
                ),
            });
        }
        let message = "this is a test, and it has no recorded reply to this request";
        let body = json!({ "error": { "type": "invalid_request_error", "message": message } });
        let content_type = Some("application/json".to_owned());
        Some(TappedReply { status: 400, content_type, body: body.to_string().into() })
    }
}

impl Playback {
    fn mismatch(&self) -> Option<String> {
        let progress = lock(&self.progress);
        // Whether a CLI sends its side requests, such as for a title, is up to it.
        let unsent =
            progress.generations().filter(|it| self.compares_bodies && it.reply.status < 300);
        let (task, unsent) = (&self.task, unsent.count());
        let fewer = || format!("`{task}` left {unsent} of its recorded requests unsent: {FIX}");
        progress.mismatch.clone().or_else(|| (unsent > 0).then(fewer))
    }
}

impl Progress {
    fn generations(&self) -> impl Iterator<Item = &Exchange> {
        self.left.iter().filter(|exchange| exchange.request.model.is_some())
    }
}
