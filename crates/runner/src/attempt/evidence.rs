//! What the Runner itself sees of a job's use of its inputs, to hold its usage report against.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read},
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};
use sekisho_protocol::Evidence;
use sekisho_sandbox::Folder;
use sekisho_workflow::Kind;

use super::{
    Attempt,
    coverage::Coverage,
    stage::{Staged, TASK_FILE},
};
use crate::{Error, error::Context};

/// Far more than any model takes.
const MAX_SAMPLED_BYTES: u64 = 16 << 20;

/// Notices files being opened. One serves all attempts, since a user may have only a few.
#[derive(Default)]
pub(crate) struct Watcher(Mutex<Option<Watches>>);

struct Watches {
    inotify: OwnedFd,
    opened: HashMap<i32, Arc<AtomicBool>>,
}

impl Watcher {
    fn watch(&self, path: &Path, opened: &Arc<AtomicBool>) -> io::Result<()> {
        let mut watches = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let watches = match &mut *watches {
            Some(watches) => watches,
            empty => {
                let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
                empty.insert(Watches { inotify, opened: HashMap::new() })
            }
        };
        // A shared file is opened by other jobs too. Its folder sees only what is opened through it.
        let is_shared = fs::metadata(path)?.nlink() > 1;
        let (watched, flags) = match path.parent().filter(|_| is_shared) {
            Some(folder) => (folder, WatchFlags::OPEN),
            None => (path, WatchFlags::OPEN | WatchFlags::ONESHOT),
        };
        let watch = inotify::add_watch(&watches.inotify, watched, flags)?;
        watches.opened.insert(watch, opened.clone());
        Ok(())
    }

    fn catch_up(&self) -> io::Result<()> {
        let mut watches = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(Watches { inotify, opened }) = &mut *watches else { return Ok(()) };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&*inotify, &mut buffer);
        loop {
            let event = match events.next() {
                Err(Errno::AGAIN) => return Ok(()),
                event => event?,
            };
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                // Events were lost, and an honest report must not be rejected for that.
                opened.values().for_each(|flag| flag.store(true, Relaxed));
            } else if !event.events().contains(ReadFlags::ISDIR)
                && let Some(flag) = opened.remove(&event.wd())
            {
                flag.fetch_or(event.events().contains(ReadFlags::OPEN), Relaxed);
            }
        }
    }
}

pub(super) struct Witness<'a> {
    watcher: &'a Watcher,
    inputs: Vec<Watched<'a>>,
    coverage: Arc<Coverage>,
    task_opened: Arc<AtomicBool>,
}

struct Watched<'a> {
    name: &'a str,
    opened: Arc<AtomicBool>,
    reach: Reach,
}

/// The ways in which a job can come by an input.
#[derive(Clone, Copy)]
enum Reach {
    OwnFiles,
    OwnFileOrTask,
    /// A variable or the prompt may carry it, and the reading of those leaves no trace.
    Untraceable,
}

impl<'a> Attempt<'a> {
    /// For a job that owes a report.
    pub(super) fn witness(&self, staged: &[Staged<'a>]) -> Result<Option<Witness<'a>>, Error> {
        if !self.job.reply.owes_report || staged.is_empty() {
            return Ok(None);
        }
        let (folder, watcher) = (self.cell.folder(Folder::Inputs).outside, &self.services.watcher);
        let is_rendered =
            matches!(self.job.kind, Kind::Agent(_)) || !self.job.process.env.is_empty();
        tokio::task::block_in_place(|| {
            // Before the watches are set, or this would count as the job's reading.
            let texts = staged
                .iter()
                .map(|input| text_of(&folder, input))
                .collect::<Result<Vec<_>, _>>()?;
            let watch = |paths: &[std::path::PathBuf]| {
                let opened = Arc::default();
                for path in paths.iter().map(|path| folder.join(path)) {
                    watcher
                        .watch(&path, &opened)
                        .on("set an inotify watch (see fs.inotify in sysctl) on", &path)?;
                }
                Ok::<_, Error>(opened)
            };
            let watched = staged.iter().map(|input| {
                let reach = match input.value {
                    value if !value.files().is_empty() => Reach::OwnFiles,
                    value if is_rendered || value.scalar_text().is_some() => Reach::Untraceable,
                    _ => Reach::OwnFileOrTask,
                };
                Ok(Watched { name: input.name, opened: watch(&input.files)?, reach })
            });
            Ok(Some(Witness {
                watcher,
                inputs: watched.collect::<Result<_, Error>>()?,
                coverage: Arc::new(Coverage::of(texts.into_iter())),
                task_opened: watch(&[TASK_FILE.into()])?,
            }))
        })
    }
}

impl Witness<'_> {
    pub(super) fn coverage(&self) -> Arc<Coverage> {
        self.coverage.clone()
    }

    /// For each input what was seen, and whether the job cannot have used it.
    pub(super) fn testify(&self) -> Result<Vec<(Evidence, bool)>, Error> {
        self.watcher.catch_up().to("learn which inputs were opened")?;
        let testify = |(index, input): (usize, &Watched)| {
            let (opened, percent_sent) =
                (input.opened.load(Relaxed), self.coverage.percent_sent(index));
            let has_other_way = match input.reach {
                Reach::OwnFiles => false,
                Reach::OwnFileOrTask => self.task_opened.load(Relaxed),
                Reach::Untraceable => true,
            };
            let is_untouched = !opened && !has_other_way && percent_sent.unwrap_or(0) == 0;
            (Evidence { name: input.name.to_owned(), opened, percent_sent }, is_untouched)
        };
        Ok(self.inputs.iter().enumerate().map(testify).collect())
    }
}

fn text_of(folder: &Path, input: &Staged) -> Result<String, Error> {
    let (mut text, share) = (String::new(), MAX_SAMPLED_BYTES / input.files.len().max(1) as u64);
    for path in input.files.iter().map(|path| folder.join(path)) {
        let mut bytes = Vec::new();
        File::open(&path)
            .and_then(|file| file.take(share).read_to_end(&mut bytes))
            .on("read", &path)?;
        // An image or a PDF goes to a model in another form.
        if !bytes.contains(&0) {
            text.extend([&*String::from_utf8_lossy(&bytes), "\n"]);
        }
    }
    Ok(text)
}
