//! Publishes a run's accepted files, all at once.

use std::{
    fs::{self, File},
    io::{BufWriter, ErrorKind, Write},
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

/// Returns the folder. Doing it again after a crash, at whatever point, comes to the same. So does
/// doing it twice at once, as `fetch` may, or an owner that has yet to notice its successor.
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
    let (drafts, folder) = (out.join(format!(".{id}.partial")), out.join(&id));
    if !folder.exists() {
        let draft = drafts.join(sekisho_gate::random_token());
        let published = fs::create_dir_all(&draft)
            .on("publish to", out)
            .and_then(|()| build(&draft, &manifest(run, &jobs, &files), &files, blobs))
            .and_then(|()| fs::rename(&draft, &folder).on("publish", &folder));
        if let Err(error) = published
            && !folder.exists()
        {
            let _ = fs::remove_dir_all(&draft).and_then(|()| fs::remove_dir(&drafts));
            return Err(error);
        }
    }
    // No other draft can get that name now. If one is still being written, its writer removes it.
    let _ = fs::remove_dir_all(&drafts);
    // A link cannot be changed in place, but a new one can be renamed over it.
    let (link, latest) = (out.join(format!(".{id}.latest")), out.join("latest"));
    match symlink(&id, &link) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        created => created.on("create", &link)?,
    }
    unless_absent(fs::rename(&link, &latest)).on("move the link", &latest)?;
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
    draft: &Path,
    manifest: &Json,
    files: &[(String, &FileRef)],
    blobs: &dyn Blobs,
) -> Result<(), Error> {
    for (path, file) in files {
        restore_file(file, &draft.join(path), blobs)?;
    }
    let path = draft.join("manifest.json");
    let write = || {
        let mut file = BufWriter::new(File::create(&path)?);
        serde_json::to_writer_pretty(&mut file, manifest)?;
        file.write_all(b"\n").and_then(|()| file.flush())
    };
    write().on("write", &path)?;
    // Otherwise a power cut could leave the new name on empty files.
    let all = WalkDir::new(draft).into_iter().map(|entry| entry.map(DirEntry::into_path));
    make_durable(&all.collect::<Result<Vec<_>, _>>().on("list", draft)?).on("write", draft)
}
