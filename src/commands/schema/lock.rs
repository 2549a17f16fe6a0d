use std::{
    fs::Permissions,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::ExitCode,
};

use sekisho_contract::{LOCK_FILE, Pin, RegistryProblemKind, SCHEMA_FOLDER, SchemaId};
use serde_json::json;

use super::shelf::PlaceOrPath;
use crate::{
    error::{Failure, Result},
    ui,
};

/// Pin each schema version to its content, so that `check` fails if it changes
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    place: PlaceOrPath,
    /// Accept that this pinned version has changed, or is gone
    #[arg(long, value_name = "NAME@VERSION")]
    update: Vec<SchemaId>,
    /// Print what was pinned as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let mut shelf = self.place.open()?;
        if let Some(id) = self.update.iter().find(|id| shelf.registry.pin(id) == Pin::Unpinned) {
            return Err(Failure::invalid(format_args!(
                "{id} is not pinned, so there is nothing to update"
            )));
        }
        shelf.problems.retain(|problem| problem.kind != RegistryProblemKind::BrokenPin);
        shelf.problems.extend(shelf.registry.broken_pins(&self.update));
        shelf.insist_on_soundness()?;

        let registry = &shelf.registry;
        if registry.iter().next().is_none() && self.update.is_empty() {
            return Err(Failure::invalid(format_args!(
                "there are no schemas in {}",
                shelf.folder.join(SCHEMA_FOLDER).display()
            )));
        }
        write(&shelf.folder, &registry.lock_file(&self.update)).map_err(|cause| {
            Failure::Failed(format!(
                "cannot write {}: {cause}",
                shelf.folder.join(LOCK_FILE).display()
            ))
        })?;

        let new = registry.iter().map(|(id, _)| id).filter(|id| registry.pin(id) == Pin::Unpinned);
        let (pinned, updated): (Vec<_>, Vec<_>) = (
            new.map(SchemaId::to_string).collect(),
            self.update.iter().map(SchemaId::to_string).collect(),
        );
        if self.json {
            ui::print_json([json!({ "pinned": pinned, "updated": updated })])?;
        } else if pinned.is_empty() && updated.is_empty() {
            ui::say("every version was already pinned");
        } else {
            pinned.iter().for_each(|id| ui::say(format_args!("pinned {id}")));
            updated.iter().for_each(|id| ui::say(format_args!("updated {id}")));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// All at once, so that a full disk does not cost the pins that there were.
fn write(folder: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder.join(SCHEMA_FOLDER))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(folder.join(LOCK_FILE))?;
    Ok(())
}
