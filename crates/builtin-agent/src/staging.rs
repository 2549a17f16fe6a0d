//! Turns an answer into the files by which any job replies.

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

use sekisho_protocol::UsageReport;
use serde_json::json;

use crate::{
    Error,
    answer::{Answer, File, Outcome},
    say, write_file,
};

const RESULT: &str = "result.json";
const REFUSAL: &str = "refusal.json";
const REPORT: &str = "report.json";

/// Returns the files that it wrote, relative to `staging`.
pub(crate) fn hand_in(
    staging: &Path,
    answer: &Answer,
    report: &UsageReport,
) -> Result<Vec<PathBuf>, Error> {
    let mut written = Vec::new();
    for File { path, content } in &answer.files {
        // If the file was owed, the Runner misses it and gives a repair turn.
        let Some(path) = within_staging(path) else {
            say("activity", &format!("not writing {path:?}: it is not a free path in staging"));
            continue;
        };
        write_file(&staging.join(&path), content)?;
        written.push(path);
    }
    let reply = match &answer.outcome {
        Outcome::Result(result) => (RESULT, result.to_string()),
        Outcome::Malformed(text) => (RESULT, text.clone()),
        Outcome::Refusal(refusal) => (REFUSAL, refusal.to_string()),
    };
    for (name, content) in [reply, (REPORT, json!(report).to_string())] {
        write_file(&staging.join(name), &content)?;
        written.push(name.into());
    }
    Ok(written)
}

/// Removes a rejected answer, so that none of it can pass for part of the next.
pub(crate) fn withdraw(staging: &Path, files: &[PathBuf]) -> Result<(), Error> {
    for path in files.iter().map(|file| staging.join(file)) {
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(Error::file(&path)(error));
            }
            _ => {}
        }
    }
    Ok(())
}

fn within_staging(path: &str) -> Option<PathBuf> {
    let path: PathBuf =
        Path::new(path).components().filter(|part| *part != Component::CurDir).collect();
    let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    let is_taken = path.file_name().is_none()
        || [RESULT, REFUSAL, REPORT].iter().any(|name| path.starts_with(name));
    (is_inside && !is_taken).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_an_answer_stays_in_staging_and_cannot_pose_as_the_report() {
        assert_eq!(within_staging("./notes/a.md"), Some("notes/a.md".into()));
        for path in ["", ".", "../a", "a/../../b", "/a", "./report.json", "result.json/a"] {
            assert_eq!(within_staging(path), None, "{path}");
        }
    }
}
