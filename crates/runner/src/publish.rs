//! Publishes a run's accepted files, all at once.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    os::unix::fs::symlink,
    path::Path,
};

use sekisho_engine::{JobState, Run, TaskState};
use sekisho_protocol::{FileRef, Json, RunStatus};
use sekisho_store::{Blobs, make_durable};
use sekisho_workflow::JobIndex;
use serde_json::json;
use walkdir::{DirEntry, WalkDir};

use crate::{
    Error,
    error::Context,
    files::{restore_file, unless_absent},
    report::job_json,
};

/// Returns the folder. Doing it again after a crash, at whatever point, comes to the same.
pub(crate) fn publish(
    run: &Run,
    jobs: &[JobIndex],
    blobs: &dyn Blobs,
) -> Result<Option<String>, Error> {
    let jobs: Vec<_> = jobs.iter().map(|&job| &run.jobs[job]).collect();
    let files: Vec<_> =
        jobs.iter().flat_map(|job| job.tasks()).flat_map(TaskState::published_files).collect();
    if run.start.exec && files.is_empty() {
        return Ok(None);
    }
    let (out, id) = (Path::new(&run.start.out), run.id.to_string());
    let (partial, folder) = (out.join(format!(".{id}.partial")), out.join(&id));
    if !folder.exists() {
        let built = build(&partial, &manifest(run, &jobs, &files), &files, blobs);
        built.inspect_err(|_| drop(fs::remove_dir_all(&partial)))?;
        fs::rename(&partial, &folder).on("publish", &folder)?;
    }
    // A link cannot be changed in place, but a new one can be renamed over it.
    let (link, latest) = (out.join(format!(".{id}.latest")), out.join("latest"));
    unless_absent(fs::remove_file(&link)).and_then(|()| symlink(&id, &link)).on("create", &link)?;
    fs::rename(&link, &latest).on("move the link", &latest)?;
    make_durable(&[out]).on("write", out)?;
    Ok(Some(folder.display().to_string()))
}

fn manifest(run: &Run, jobs: &[&JobState], files: &[(String, &FileRef)]) -> Json {
    let mut manifest =
        json!({ "run": run.id, "workflow": run.start.workflow, "status": RunStatus::Succeeded });
    manifest["files"] = files.iter().map(|(path, file)| (path, json!(file.sha256))).collect();
    manifest["jobs"] = jobs.iter().map(|job| (&*job.outline.name, job_json(run, job))).collect();
    manifest
}

fn build(
    partial: &Path,
    manifest: &Json,
    files: &[(String, &FileRef)],
    blobs: &dyn Blobs,
) -> Result<(), Error> {
    let created =
        unless_absent(fs::remove_dir_all(partial)).and_then(|()| fs::create_dir_all(partial));
    created.on("publish to", partial.parent().unwrap_or(partial))?;
    for (path, file) in files {
        restore_file(file, &partial.join(path), blobs)?;
    }
    let path = partial.join("manifest.json");
    let write = || {
        let mut file = BufWriter::new(File::create(&path)?);
        serde_json::to_writer_pretty(&mut file, manifest)?;
        file.write_all(b"\n").and_then(|()| file.flush())
    };
    write().on("write", &path)?;
    // Otherwise a power cut could leave the new name on empty files.
    let all = WalkDir::new(partial).into_iter().map(|entry| entry.map(DirEntry::into_path));
    make_durable(&all.collect::<Result<Vec<_>, _>>().on("list", partial)?).on("write", partial)
}
