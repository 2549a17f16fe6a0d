//! Finds the schemas that a command names.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use sekisho_contract::{
    LookupError, MAX_SCHEMA_BYTES, Registry, RegistryProblem, SCHEMA_FOLDER, Schema, SchemaId,
    parse_schema_file,
};
use sekisho_runner::Folder;
use sekisho_workflow::Sources;

use super::published;
use crate::{
    error::{Failure, Result},
    ui,
};

#[derive(clap::Args)]
pub(super) struct Place {
    /// The workflow file, or the folder, that has `schemas` beside it
    #[arg(long, default_value = ".")]
    pub workflow: PathBuf,
}

/// For a command that has no other argument.
#[derive(clap::Args)]
pub(super) struct PlaceOrPath {
    /// The same as --workflow
    #[arg(value_name = "WORKFLOW", conflicts_with = "workflow")]
    path: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

impl PlaceOrPath {
    pub(super) fn open(&self) -> Result<Shelf> {
        Shelf::beside(self.path.as_ref().unwrap_or(&self.place.workflow))
    }
}

/// The registry beside a workflow, with whatever is wrong in it.
pub(super) struct Shelf {
    pub folder: PathBuf,
    pub registry: Registry,
    pub problems: Vec<RegistryProblem>,
}

impl Shelf {
    pub(super) fn beside(workflow: &Path) -> Result<Self> {
        let is_folder = workflow.metadata().map_err(unreadable(workflow))?.is_dir();
        let folder = if is_folder { workflow } else { workflow.parent().unwrap_or(workflow) };
        let paths =
            Folder(folder).list(SCHEMA_FOLDER).map_err(unreadable(&folder.join(SCHEMA_FOLDER)))?;
        let files = paths
            .into_iter()
            .filter(|path| Registry::reads(path))
            .map(|path| Ok((path.clone(), read_text(&folder.join(path))?)));
        let (registry, problems) = Registry::new(files.collect::<Result<Vec<_>>>()?);
        Ok(Self { folder: folder.into(), registry, problems })
    }

    /// Shows the problems, and fails if there are any.
    pub(super) fn insist_on_soundness(&self) -> Result<()> {
        self.problems.iter().for_each(ui::say);
        match self.problems.len() {
            0 => Ok(()),
            1 => Err(Failure::invalid("the registry has a problem")),
            count => Err(Failure::invalid(format_args!("the registry has {count} problems"))),
        }
    }

    /// `name` is `NAME@VERSION`, or the path of a file.
    pub(super) fn find(&self, name: &Path) -> Result<Schema> {
        match name.to_str().filter(|name| name.parse::<SchemaId>().is_ok()) {
            Some(id) => published::find(id).map_or_else(|| self.registered(id), Ok),
            None => self.in_file(name),
        }
    }

    fn registered(&self, id: &str) -> Result<Schema> {
        self.registry.get(id).cloned().map_err(|error| {
            if let LookupError::Invalid(file) = &error {
                self.problems.iter().filter(|problem| problem.file == *file).for_each(ui::say);
            }
            Failure::invalid(error)
        })
    }

    fn in_file(&self, path: &Path) -> Result<Schema> {
        let real = path.canonicalize().ok();
        let is_this_file =
            |file: &str| real.is_some() && self.folder.join(file).canonicalize().ok() == real;
        if let Some((_, schema)) =
            self.registry.iter().find(|(id, _)| self.registry.file(id).is_some_and(is_this_file))
        {
            return Ok(schema.clone());
        }
        if !path.exists() {
            return Err(Failure::invalid(format_args!(
                "`{}` is neither a file nor NAME@VERSION",
                path.display()
            )));
        }
        let json = parse_schema_file(&path.to_string_lossy(), &read_text(path)?)
            .map_err(Failure::invalid)?;
        self.registry
            .foreign(json)
            .map_err(|error| Failure::invalid(format_args!("{}: {error}", path.display())))
    }
}

fn read_text(path: &Path) -> Result<String> {
    let bytes = File::open(path)
        .and_then(|file| read_at_most(file, MAX_SCHEMA_BYTES))
        .map_err(unreadable(path))?;
    String::from_utf8(bytes).map_err(|_| {
        Failure::invalid(format_args!("{} is not UTF-8: save it as that", path.display()))
    })
}

pub(super) fn read_at_most(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(io::Error::other(format!("it is larger than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

pub(super) fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Failure {
    move |cause| Failure::invalid(format_args!("cannot read {}: {cause}", path.display()))
}
