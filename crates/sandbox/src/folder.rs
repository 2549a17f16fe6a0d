//! The folders that every cell has.

use std::{
    ffi::CStr,
    path::{Path, PathBuf},
};

use crate::Level;

/// Where a cell's folders appear at `full`.
pub(crate) const INSIDE: &str = "/cell";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folder {
    Staging,
    /// Filled from outside, and read-only inside.
    Inputs,
    Home,
    Tmp,
    Workspace,
}

impl Folder {
    pub(crate) const ALL: [Folder; 5] =
        [Folder::Staging, Folder::Inputs, Folder::Home, Folder::Tmp, Folder::Workspace];

    pub(crate) const WRITABLE: [Folder; 4] =
        [Folder::Staging, Folder::Home, Folder::Tmp, Folder::Workspace];

    pub(crate) fn name(self) -> &'static CStr {
        match self {
            Folder::Staging => c"staging",
            Folder::Inputs => c"inputs",
            Folder::Home => c"home",
            Folder::Tmp => c"tmp",
            Folder::Workspace => c"workspace",
        }
    }

    pub(crate) fn under(self, root: &Path) -> PathBuf {
        root.join(&*self.name().to_string_lossy())
    }
}

/// One folder, by its two absolute paths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub outside: PathBuf,
    pub inside: PathBuf,
}

impl Place {
    /// The folder that holds a cell's folders. It lies in the `slot` of its warden, and gets a new
    /// `number` for each use, so that a path that one job passes to another leads nowhere.
    pub(crate) fn of_cell(level: Level, slot: &Path, number: u64) -> Place {
        let outside = slot.join(number.to_string());
        let inside = match level {
            Level::Full => Path::new(INSIDE).join(number.to_string()),
            Level::Reduced | Level::None => outside.clone(),
        };
        Place { outside, inside }
    }
}

/// A warden's folder is named by the first number of its cell.
pub(crate) fn slot(cells: &Path, first_number: u64) -> PathBuf {
    cells.join(first_number.to_string())
}
