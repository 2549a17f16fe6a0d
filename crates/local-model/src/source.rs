//! Where a model's files come from.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use crate::{LoadError, hub::Repository};

pub(crate) enum Source {
    Folder(PathBuf),
    Hub(Repository),
}

impl Source {
    pub(crate) fn find(name: &str, base: &Path) -> Result<Self, LoadError> {
        let folder = base.join(name);
        if name.starts_with(['.', '/']) || folder.join("config.json").is_file() {
            folder.read_dir().map_err(LoadError::file(&folder))?;
            return Ok(Self::Folder(folder));
        }
        Repository::new(name, |variable| env::var(variable).ok()).map(Self::Hub)
    }

    /// The first of `names` that the model has.
    pub(crate) fn file(&self, names: &[&str]) -> Result<PathBuf, LoadError> {
        let (found, place) = match self {
            Self::Folder(folder) => (first_file(folder, names), folder.display().to_string()),
            Self::Hub(repository) => (repository.file(names)?, repository.to_string()),
        };
        found.ok_or_else(|| LoadError::Missing { place, file: names.join(" or ") })
    }

    pub(crate) fn weights(&self) -> Result<Vec<PathBuf>, LoadError> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }

        let file = self.file(&["model.safetensors", "model.safetensors.index.json"])?;
        if file.ends_with("model.safetensors") {
            return Ok(vec![file]);
        }
        let shards: BTreeSet<_> = read_json::<Index>(&file)?.weight_map.into_values().collect();
        if let Some(odd) = shards.iter().find(|shard| !is_plain_name(shard)) {
            return Err(LoadError::file(&file)(format!("{odd:?} is not a file name")));
        }
        shards.iter().map(|shard| self.file(&[shard])).collect()
    }
}

pub(crate) fn first_file(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// Safe as one segment of a path or a URL.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first| first != '.')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, LoadError> {
    let text = fs::read_to_string(path).map_err(LoadError::file(path))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(LoadError::file(path))
}
