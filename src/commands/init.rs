use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use crate::{
    error::{Failure, Result},
    ui::{self, text},
};

const STARTER: [(&str, &str); 3] = [
    ("workflow.yaml", include_str!("starter/workflow.yaml")),
    ("notes/checkpoint.md", include_str!("starter/notes/checkpoint.md")),
    ("notes/travellers.md", include_str!("starter/notes/travellers.md")),
];

/// Write a starter workflow that runs without a key
#[derive(clap::Args)]
pub(super) struct Args {
    /// Where to write it. No file there is replaced
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

impl Args {
    pub(super) fn run(self) -> Result {
        let schema = format!("{:#}\n", sekisho_workflow::json_schema());
        let files = STARTER.into_iter().chain([("workflow.schema.json", &*schema)]);
        let files: Vec<_> = files.map(|(name, text)| (self.folder.join(name), text)).collect();
        // A new workflow.yaml would hide a workflow.yml.
        let mut paths =
            files.iter().map(|(path, _)| path.clone()).chain([self.folder.join("workflow.yml")]);
        if let Some(taken) = paths.find(|path| path.symlink_metadata().is_ok()) {
            let taken = taken.display();
            return Err(Failure::invalid(format_args!(
                "{taken} exists, so nothing was written: name another folder"
            )));
        }
        for (path, text) in &files {
            create(path, text).map_err(|cause| {
                Failure::Failed(format!("cannot write {}: {cause}", path.display()))
            })?;
            ui::say(format_args!("wrote {}", path.display()));
        }
        ui::say(format_args!("next: sekisho run {}", text::shell_word(self.folder.display())));
        Ok(ExitCode::SUCCESS)
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::create_new(path)?.write_all(text.as_bytes())
}
