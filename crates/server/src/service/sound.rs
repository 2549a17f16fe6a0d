//! The stored files that were found to match their hash.
//!
//! A player asks for a file in many ranges, and an MCP client in many pages. Only the whole file
//! can be checked, so that is done for the first of them.

use std::io;

use sekisho_protocol::FileRef;
use sekisho_runner::Store;

use super::{Service, locked};
use crate::Result;

const MAX_REMEMBERED: usize = 4096;

impl Service {
    pub(crate) fn check_file(&self, store: &Store, file: &FileRef) -> Result<()> {
        let checked = store.copy_file(file, &mut io::sink());
        let mut sound = locked(&self.0.sound_files);
        if sound.len() >= MAX_REMEMBERED {
            sound.clear();
        }
        match checked {
            Ok(()) => sound.insert(file.sha256),
            Err(_) => sound.remove(&file.sha256),
        };
        Ok(checked?)
    }

    pub(crate) fn check_file_once(&self, store: &Store, file: &FileRef) -> Result<()> {
        let is_sound = locked(&self.0.sound_files).contains(&file.sha256);
        if is_sound { Ok(()) } else { self.check_file(store, file) }
    }
}
