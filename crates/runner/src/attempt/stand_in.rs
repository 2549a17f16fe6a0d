//! In a rehearsal, another command may play the job. All else about the attempt stays as it is.

use std::fs;

use sekisho_engine::Launch;
use sekisho_sandbox::Folder;
use sekisho_workflow::{Command, Workspace};

use super::{
    Attempt,
    collect::{REFUSAL, REPORT, RESULT},
    launch::Invocation,
};
use crate::{Error, StandIn, error::Context, services::Services};

impl Services {
    /// For the next turn of an attempt. Where the job is to write to its `workdir`, that is copied.
    pub(super) fn stand_in(&self, launch: &Launch) -> Result<Option<StandIn>, Error> {
        let Some(rehearsal) = &self.rehearsal else { return Ok(None) };
        let job = &*launch.job;
        let stand_in = rehearsal.casting.stand_in(launch).map_err(Error::Invalid)?;
        if stand_in.is_none() && job.irreversible {
            return Err(Error::Invalid(format!("a test never starts `{}`", launch.name)));
        }
        let may_write = stand_in.as_ref().is_none_or(|it| !it.script.is_empty());
        if may_write && matches!(job.process.workspace, Workspace::Write) {
            let workdir = self.workdir(job);
            // Jobs that start in the workflow's folder are to see what is written below it.
            let folder = if workdir.starts_with(&self.folder) { &self.folder } else { &workdir };
            tokio::task::block_in_place(|| rehearsal.copies.make(folder, &self.hidden))?;
        }
        Ok(stand_in)
    }
}

impl Attempt<'_> {
    /// The files go in as inputs and are copied from inside, since an earlier turn has had the
    /// staging to itself.
    pub(super) fn play(&self, stand_in: StandIn, turn: u32) -> Result<Invocation, Error> {
        let (inputs, own) = (self.cell.folder(Folder::Inputs), format!(".stand-in/{turn}"));
        let folder = inputs.outside.join(&own);
        fs::create_dir_all(&folder).on("create", &folder)?;
        for (name, content) in stand_in.files {
            let path = folder.join(name);
            let parent = path.parent().map_or(Ok(()), fs::create_dir_all);
            parent.and_then(|()| fs::write(&path, content)).on("write", &path)?;
        }
        let script = format!(
            "(cd \"$SEKISHO_STAGING\"; PATH=/usr/bin:/bin:$PATH; rm -f {RESULT} {REFUSAL} {REPORT}; \
             cp -R \"${{SEKISHO_TASK%/*}}/{own}/.\" .); {}",
            stand_in.script
        );
        Ok(Invocation::of_job(&Command::Shell(script), false))
    }
}
