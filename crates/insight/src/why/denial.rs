//! Reads from a line of a log what a job was denied.
//!
//! The kernel tells the job alone that it may not open a path, so the job's own complaint is all
//! the evidence that there is. Whether a path that it could not find is really there is looked up
//! here, and never recorded in a refusal, through which a job could learn what is on the machine.

use std::path::{Component, Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Denial {
    Write(PathBuf),
    MakeFolder(PathBuf),
    /// The complaint names no path.
    WriteSomewhere,
    Read(PathBuf),
    /// By the job's proxy. `entry` is what would allow it under `network`, if anything would.
    Blocked {
        entry: Option<String>,
        reason: String,
    },
    /// It tried the network directly. The entry is for `network`, if the complaint names a host.
    Offline(Option<String>),
}

pub(super) struct Surroundings<'a> {
    pub(super) sandbox: &'a str,
    pub(super) exit_code: Option<i64>,
    /// Costs the reading of the workflow, so it is asked for only where a line calls for it.
    pub(super) workdir: &'a dyn Fn() -> PathBuf,
}

/// What a shell exits with if a file is not executable.
const NOT_EXECUTABLE: i64 = 126;
const READ_ONLY: &str = "read-only file system";
const FORBIDDEN: &str = "permission denied";
const ABSENT: [&str; 3] = ["no such file", "directory nonexistent", "not found"];
const WRITING: [&str; 7] = ["create", "touch", "mkdir", "remove", "move", "rename", "write"];
/// A job sees these, so what it does not find there was not there.
const VISIBLE: [&str; 8] = ["/bin", "/dev", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr"];
/// The host follows each of these.
const UNRESOLVED: [&str; 6] = [
    "could not resolve host:",
    "unable to resolve host address",
    "failed to resolve",
    "getaddrinfo eai_again",
    "getaddrinfo enotfound",
    "dial tcp: lookup",
];
/// A host and then a port follow each of these.
const UNCONNECTED: [&str; 3] = ["failed to connect to", "connect econnrefused", "dial tcp "];
const MAKING_A_FOLDER: [&str; 2] = ["mkdir", "create directory"];
const NO_ROUTE: [&str; 2] = ["temporary failure in name resolution", "network is unreachable"];

pub(super) fn read(line: &str, around: &Surroundings) -> Option<Denial> {
    if around.sandbox == "none" {
        return None;
    }
    let lower = line.to_ascii_lowercase();
    host(&lower).or_else(|| path(line, &lower, around))
}

fn host(line: &str) -> Option<Denial> {
    let words_after = |phrase| {
        let is_gap = |c: char| !c.is_ascii_alphanumeric() && !".-".contains(c);
        Some(line.split_once(phrase)?.1.split(is_gap).filter(|word| !word.is_empty()))
    };
    if let Some(host) = UNRESOLVED.into_iter().find_map(|phrase| words_after(phrase)?.next()) {
        return Some(Denial::Offline(Some(host.trim_end_matches('.').to_owned())));
    }
    let address_after = |phrase| {
        let mut words = words_after(phrase)?.filter(|word| *word != "port");
        let (host, port) = (words.next()?, words.next()?.parse::<u16>().ok()?);
        Some(format!("{}:{port}", if host == "127.0.0.1" { "localhost" } else { host }))
    };
    if let Some(address) = UNCONNECTED.into_iter().find_map(address_after) {
        return Some(Denial::Offline(Some(address)));
    }
    NO_ROUTE.iter().any(|phrase| line.contains(phrase)).then_some(Denial::Offline(None))
}

fn path(line: &str, lower: &str, around: &Surroundings) -> Option<Denial> {
    let mut phrases = [READ_ONLY, FORBIDDEN].into_iter().chain(ABSENT);
    let (phrase, at) = phrases.find_map(|phrase| Some((phrase, lower.find(phrase)?)))?;
    let (before, after) = (&line[..at], &line[at + phrase.len()..]);
    let clause = before.trim_end_matches([':', ' ']).rsplit(": ").next()?;
    let named = quoted(after).or_else(|| quoted(clause)).unwrap_or_else(|| unquoted(clause));
    let is_plainly_a_path = named.starts_with(['/', '.']);
    let is_label = named.is_empty() || named.ends_with(']') || named.ends_with("rror");
    if is_label && !is_plainly_a_path {
        return (phrase == READ_ONLY).then_some(Denial::WriteSomewhere);
    }
    if ABSENT.contains(&phrase) && !is_plainly_a_path {
        return None;
    }
    let workdir = (around.workdir)();
    let path = normal(&workdir.join(named));
    let verbs = clause.replace(named, "").to_ascii_lowercase();
    let is_writing = WRITING.iter().any(|verb| verbs.contains(verb));
    let is_visible = (path.starts_with(&workdir) && !is_env_file(&path))
        || VISIBLE.iter().any(|folder| path.starts_with(folder));
    let has_parent = || path.parent().is_some_and(Path::exists);
    let is_folder = MAKING_A_FOLDER.iter().any(|verb| lower.replace(named, "").contains(verb));
    let write = if is_folder { Denial::MakeFolder } else { Denial::Write };
    match phrase {
        READ_ONLY => Some(write(path)),
        FORBIDDEN if around.exit_code == Some(NOT_EXECUTABLE) => None,
        // Where it is mounted read-only, this is the file's own mode speaking.
        FORBIDDEN if is_visible => (around.sandbox == "reduced").then_some(write(path)),
        _ if is_visible => None,
        _ if is_writing => has_parent().then_some(write(path)),
        _ if path.exists() => Some(Denial::Read(path)),
        FORBIDDEN if is_plainly_a_path => Some(write(path)),
        _ => None,
    }
}

pub(super) fn is_env_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"))
}

/// The last, since a copy or a move names its target second.
fn quoted(text: &str) -> Option<&str> {
    [('\'', '\''), ('"', '"'), ('‘', '’')]
        .into_iter()
        .find_map(|(open, close)| Some(text.rsplit_once(close)?.0.rsplit_once(open)?.1))
}

fn unquoted(clause: &str) -> &str {
    let verbs = ["cannot create ", "cannot open ", "cannot use ", "can't open ", "open ", "mkdir "];
    let clause = clause.split_once(" cannot be ").map_or(clause, |(subject, _)| subject);
    verbs.into_iter().find_map(|verb| clause.strip_prefix(verb)).unwrap_or(clause)
}

/// Without `.` and `..`, whether or not it exists.
pub(super) fn normal(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normal, part| {
        match part {
            Component::CurDir => {}
            Component::ParentDir if normal.file_name().is_some() => _ = normal.pop(),
            part => normal.push(part),
        }
        normal
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn denial(sandbox: &str, line: &str) -> Option<Denial> {
        read(line, &Surroundings { sandbox, exit_code: Some(1), workdir: &|| "/flow".into() })
    }

    #[test]
    fn the_path_is_found_in_the_words_of_common_programs() {
        for line in [
            "/bin/sh: 1: cannot create my 報告.md: Read-only file system",
            "bash: line 3: ./my 報告.md: Read-only file system",
            "cp: cannot create regular file '/flow/my 報告.md': Read-only file system",
            "touch: cannot touch ‘sub/../my 報告.md’: Read-only file system",
            "OSError: [Errno 30] Read-only file system: 'my 報告.md'",
            "Error: EROFS: read-only file system, open '/flow/my 報告.md'",
            "Error: cannot use my 報告.md: Read-only file system (os error 30)",
            "panic: open my 報告.md: read-only file system",
        ] {
            assert_eq!(
                denial("full", line),
                Some(Denial::Write("/flow/my 報告.md".into())),
                "{line}"
            );
        }
    }

    #[test]
    fn only_what_the_sandbox_did_is_a_denial() {
        let (missing, forbidden) =
            ("cat: ./a: No such file or directory", "sh: a: Permission denied");
        let hidden = format!("cat: {}: No such file or directory", env!("CARGO_MANIFEST_DIR"));

        assert_eq!(denial("full", "Error: Read-only file system"), Some(Denial::WriteSomewhere));
        assert_eq!(denial("full", missing), None);
        assert_eq!(denial("full", "cat: /nowhere/a: No such file or directory"), None);
        assert_eq!(denial("full", "git@host: Permission denied (publickey)."), None);
        assert_eq!(denial("full", forbidden), None);
        assert_eq!(denial("reduced", forbidden), Some(Denial::Write("/flow/a".into())));
        assert_eq!(denial("none", &hidden), None);
        if !VISIBLE.iter().any(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).starts_with(folder)) {
            assert_eq!(
                denial("full", &hidden),
                Some(Denial::Read(env!("CARGO_MANIFEST_DIR").into()))
            );
        }
    }

    #[test]
    fn an_address_that_could_not_be_reached_is_named_as_network_has_it() {
        for (line, entry) in [
            ("curl: (7) Failed to connect to 10.0.0.5 port 8080 after 0 ms", "10.0.0.5:8080"),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", "localhost:5432"),
            ("dial tcp 127.0.0.1:6379: connect: connection refused", "localhost:6379"),
        ] {
            assert_eq!(denial("full", line), Some(Denial::Offline(Some(entry.into()))));
        }
    }

    #[test]
    fn the_host_is_found_in_the_words_of_common_programs() {
        for line in [
            "curl: (6) Could not resolve host: feeds.example.com",
            "wget: unable to resolve host address ‘feeds.example.com’",
            "Error: getaddrinfo EAI_AGAIN feeds.example.com",
            "NameResolutionError: Failed to resolve 'feeds.example.com' ([Errno -3] Temporary failure",
        ] {
            assert_eq!(
                denial("full", line),
                Some(Denial::Offline(Some("feeds.example.com".into())))
            );
        }
    }
}
