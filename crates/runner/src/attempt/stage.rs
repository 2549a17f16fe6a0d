//! Lays out what a job is given: its inputs as read-only files, its variables, and its clone.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use sekisho_engine::WorkspaceSource;
use sekisho_protocol::{Event, FileRef, Json, Refusal, Value};
use sekisho_sandbox::{Folder, Inputs, Level, Place};

use sekisho_workflow::input_variable;

use super::{Attempt, Stop, blocking_if};
use crate::{
    Error,
    error::Context,
    files::{restore_file, share_file},
    workspace,
};

/// Well within what the kernel allows for one variable.
const MAX_VARIABLE_BYTES: usize = 32 * 1024;
/// No input's name starts with a dot.
pub(super) const TASK_FILE: &str = ".task.json";

pub(super) struct Staged<'a> {
    pub(super) name: &'a str,
    pub(super) value: &'a Value,
    pub(super) required: bool,
    /// What `INPUT_<NAME>_FILE` names. Like the other paths, it is relative to the inputs' folder.
    pub(super) path: PathBuf,
    /// The file or folder that holds all of it.
    pub(super) whole: PathBuf,
    pub(super) files: Vec<PathBuf>,
}

impl<'a> Attempt<'a> {
    pub(super) async fn stage(&mut self) -> Result<Vec<Staged<'a>>, Stop> {
        let (launch, folder) = (self.launch, self.cell.folder(Folder::Inputs));
        let has_files = launch.task.with.values().any(|value| !value.files().is_empty());
        // Only a sandbox keeps a job from changing its inputs.
        let hand_over =
            if self.services.sandbox.level() == Level::None { restore_file } else { share_file };
        let place_file = |file: &FileRef, place: &Path| {
            hand_over(file, &folder.outside.join(place), &*self.services.blobs)
        };
        let small_files = self.cell.inputs();
        let inputs = launch.task.with.iter().filter_map(|(name, value)| {
            let required = self.job.with.get(name).is_some_and(|binding| binding.required);
            (required || *value != Value::Null)
                .then(|| lay_out(name, value, required, &folder.inside, small_files, place_file))
        });
        let staged: Vec<_> = blocking_if(has_files, || inputs.collect::<Result<_, _>>())?;
        write(self.cell.inputs(), TASK_FILE, launch.message.to_line())?;

        let trace = self.services.propagator.variables(launch.message.id);
        let trace = trace.filter(|(name, _)| !launch.task.env.contains_key(*name));
        self.env.extend(trace.map(|(name, value)| (name.to_owned(), value.into())));
        let own = launch.task.env.iter();
        let secrets = self
            .job
            .process
            .secrets
            .iter()
            .filter_map(|name| self.services.secrets.get_key_value(name));
        self.env.extend(own.chain(secrets).map(|(name, value)| (name.clone(), value.into())));
        self.env.extend([
            ("SEKISHO_STAGING".to_owned(), self.cell.folder(Folder::Staging).inside.into()),
            ("SEKISHO_TASK".to_owned(), folder.inside.join(TASK_FILE).into()),
            ("SEKISHO_WORKDIR".to_owned(), self.cwd.clone().into()),
        ]);
        self.env.extend(
            launch
                .message
                .key
                .map(|key| ("SEKISHO_IDEMPOTENCY_KEY".to_owned(), key.to_string().into())),
        );
        for input in &staged {
            let (variable, path) = (input_variable(input.name), folder.inside.join(&input.path));
            self.env.push((format!("{variable}_FILE"), path.clone().into()));
            match input.value.scalar_text() {
                Some(text) if text.len() > MAX_VARIABLE_BYTES || text.contains('\0') => {}
                Some(text) => self.env.push((variable, text.into())),
                None => self.env.push((variable, path.into())),
            }
        }
        if let Some(source) = &launch.workspace {
            self.await_permission().await?;
            self.check_out(source, &folder).await?;
        }
        Ok(staged)
    }

    async fn check_out(&mut self, source: &WorkspaceSource, inputs: &Place) -> Result<(), Stop> {
        let (clone, repo) =
            (self.cell.folder(Folder::Workspace), self.services.repository(self.job, &source.repo));
        let repo = match &self.services.rehearsal {
            Some(rehearsal) => rehearsal.repositories.source(repo, &self.services.hidden).await?,
            None => repo,
        };
        let (patch, patch_path) = (
            source.patch.as_ref().filter(|it| it.size > 0),
            inputs.outside.join(".handed-on.patch"),
        );
        if let Some(patch) = patch {
            restore_file(patch, &patch_path, &*self.services.blobs)?;
        }
        let checked_out = workspace::check_out(
            &clone.outside,
            &repo,
            source.reference.as_deref(),
            patch.map(|_| &*patch_path),
        );
        let commit = checked_out.await.map_err(Refusal::from)?;
        self.note(Event::Cloned { repo: repo.display().to_string(), commit: commit.clone() });
        (self.cwd, self.base_commit) = (clone.inside, Some(commit));
        Ok(())
    }
}

fn lay_out<'a>(
    name: &'a str,
    value: &'a Value,
    required: bool,
    inside: &Path,
    small_files: &mut Inputs,
    place_file: impl Fn(&FileRef, &Path) -> Result<(), Error>,
) -> Result<Staged<'a>, Error> {
    let (files, own_folder) = (value.files(), Path::new(name));
    let is_file = |value: &Value| matches!(value, Value::File(_));
    let is_only_files = match value {
        Value::List(items) => items.iter().all(is_file),
        Value::Map(entries) => entries.values().all(is_file),
        _ => false,
    };
    let (path, places) = match value {
        Value::File(file) => {
            let path = own_folder.join(Path::new(&file.name).file_name().unwrap_or_default());
            (path.clone(), vec![path])
        }
        Value::String(_) => (format!("{name}.txt").into(), Vec::new()),
        _ if files.is_empty() => (format!("{name}.json").into(), Vec::new()),
        _ if is_only_files => (own_folder.to_owned(), places_in(own_folder, &files)),
        _ => (own_folder.join("value.json"), places_in(&own_folder.join("files"), &files)),
    };
    for (file, place) in files.iter().zip(&places) {
        place_file(file, place)?;
    }
    let mut staged = Staged { name, value, required, whole: path.clone(), path, files: places };
    if files.is_empty() || !(is_only_files || is_file(value)) {
        let mut places = staged.files.iter().map(|place| inside.join(place).display().to_string());
        let text = match value {
            Value::String(text) => text.to_string(),
            _ => format!("{:#}\n", value.to_json_with(&mut |_| Json::from(places.next()))),
        };
        write(small_files, &staged.path, text)?;
        staged.files.push(staged.path.clone());
        if !files.is_empty() {
            staged.whole = own_folder.to_owned();
        }
    }
    Ok(staged)
}

/// Each under its own name or, if any two would clash, under its position as well.
fn places_in(folder: &Path, files: &[&FileRef]) -> Vec<PathBuf> {
    let names: HashSet<_> = files.iter().map(|file| Path::new(&file.name)).collect();
    let is_inside_another =
        |name: &&Path| name.ancestors().skip(1).any(|above| names.contains(above));
    let clashes = names.len() < files.len() || names.iter().any(is_inside_another);
    let place = |(index, file): (usize, &&FileRef)| match clashes {
        true => folder.join(index.to_string()).join(&file.name),
        false => folder.join(&file.name),
    };
    files.iter().enumerate().map(place).collect()
}

pub(super) fn write(
    inputs: &mut Inputs,
    path: impl AsRef<Path>,
    text: String,
) -> Result<(), Error> {
    inputs.write(path.as_ref(), text.as_bytes()).on("write the input", path.as_ref())
}
