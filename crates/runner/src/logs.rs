//! What attempts print, in the state folder.
//!
//! Making a file can take longer than a trivial job. So a log begins in a slot of one file for the
//! whole run, at its task's sequence number, and gets a file of its own only if it outgrows that.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use sekisho_protocol::MessageId;

use crate::{Error, error::Context, store::StateFolder};

/// One byte for the length, and then the log.
const SLOT_BYTES: u64 = 256;

/// Where the log of one attempt is.
pub(crate) struct Log {
    own_file: PathBuf,
    slot: u64,
}

impl StateFolder {
    pub(crate) fn log(&self, attempt: MessageId) -> Log {
        let own_file = self.logs(attempt.run).join(format!("{}.log", attempt.seq));
        Log { own_file, slot: attempt.seq * SLOT_BYTES }
    }
}

impl Log {
    pub(crate) fn size(&self) -> Result<u64, Error> {
        let size = || self.open()?.map_or(Ok(0), |(_, extent)| Ok::<_, io::Error>(extent.length));
        size().on("read", &self.own_file)
    }

    pub(crate) fn read(&self, offset: u64, limit: u64) -> Result<Vec<u8>, Error> {
        let read = || {
            let mut bytes = Vec::new();
            if let Some((mut file, Extent { start, length })) = self.open()?
                && offset < length
            {
                file.seek(SeekFrom::Start(start + offset))?;
                file.take(limit.min(length - offset)).read_to_end(&mut bytes)?;
            }
            io::Result::Ok(bytes)
        };
        read().on("read", &self.own_file)
    }

    /// With `is_passing`, the log is only here until it has been sent on, and uses no slot.
    pub(crate) fn writer(self, is_passing: bool) -> LogWriter {
        LogWriter { log: self, in_slot: (!is_passing).then(Vec::new), own_file: None }
    }

    /// For a log that was passing.
    pub(crate) fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.own_file)
    }

    fn slots(&self) -> PathBuf {
        self.own_file.with_file_name("short")
    }

    fn open(&self) -> io::Result<Option<(File, Extent)>> {
        let mut in_slot = None;
        if let Some(slots) = open_if_there(&self.slots())? {
            // Past the file's end it stays 0.
            let mut length = [0];
            slots.read_at(&mut length, self.slot)?;
            in_slot = Some((slots, Extent { start: self.slot + 1, length: length[0].into() }));
        }
        let Some(file) = open_if_there(&self.own_file)? else { return Ok(in_slot) };
        let length = file.metadata()?.len();
        // A new file is empty for a moment.
        Ok(if length > 0 { Some((file, Extent { start: 0, length })) } else { in_slot })
    }
}

struct Extent {
    start: u64,
    length: u64,
}

pub(crate) struct LogWriter {
    log: Log,
    /// All of the log, for as long as it fits.
    in_slot: Option<Vec<u8>>,
    own_file: Option<File>,
}

impl LogWriter {
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.write(bytes).on("write", &self.log.own_file)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(file) = &mut self.own_file {
            return file.write_all(bytes);
        }
        if let Some(so_far) = &mut self.in_slot
            && let Ok(length) = u8::try_from(so_far.len() + bytes.len())
        {
            so_far.extend(bytes);
            let slots = open_to_write(&self.log.slots())?;
            // In this order, a reader never finds a length without its bytes.
            slots.write_all_at(so_far, self.log.slot + 1)?;
            return slots.write_all_at(&[length], self.log.slot);
        }
        let all = [&self.in_slot.take().unwrap_or_default(), bytes].concat();
        self.own_file.insert(open_to_write(&self.log.own_file)?).write_all(&all)
    }
}

fn open_if_there(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => file.map(Some),
    }
}

fn open_to_write(path: &Path) -> io::Result<File> {
    let open = || File::options().write(true).create(true).truncate(false).open(path);
    open().or_else(|_| {
        // It is the run's first.
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        open()
    })
}

#[cfg(test)]
mod tests {
    use sekisho_protocol::RunId;

    use super::*;

    #[test]
    fn logs_read_back_whole_as_they_outgrow_their_slots() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = StateFolder::create(scratch.path()).unwrap();
        let log = |seq| folder.log(MessageId { run: RunId::default(), seq });
        let mut logs = [2, 3].map(|seq| (seq, log(seq).writer(false), Vec::new()));

        for byte in 0..100 {
            for (seq, writer, expected) in &mut logs {
                let piece = vec![byte; usize::try_from(*seq).unwrap() + 1];
                writer.append(&piece).unwrap();
                expected.extend(piece);
                assert_eq!(log(*seq).size().unwrap(), expected.len() as u64);
                assert_eq!(log(*seq).read(1, 1000).unwrap(), expected[1..]);
            }
        }
        assert_eq!((log(1).size().unwrap(), log(900).read(0, 10).unwrap()), (0, Vec::new()));
    }
}
