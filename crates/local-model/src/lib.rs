//! A small language model, run in the process and served like any other provider.

#![cfg(feature = "inference")]

mod generate;
mod hub;
mod llama;
mod request;
mod server;
mod source;
mod vocabulary;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use server::router;

use crate::{
    llama::{Config, Llama},
    source::Source,
    vocabulary::Vocabulary,
};

/// Cheap to clone.
#[derive(Clone)]
pub struct LocalModel {
    llama: Arc<Llama>,
    vocabulary: Arc<Vocabulary>,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(
        "`{0}` is neither a Hugging Face name, such as `HuggingFaceTB/SmolLM2-360M-Instruct`, \
         nor a folder, such as `./my-model`"
    )]
    BadName(String),
    #[error(
        "{place} has no {file}: a local model needs config.json, tokenizer.json, \
         a chat template and safetensors weights"
    )]
    Missing { place: String, file: String },
    #[error("cannot download {url}: {cause}")]
    Download { url: String, cause: String },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error(
        "the `local` provider runs only plain Llama models, such as SmolLM2, and this one has {0}; \
         serve it with llama-server or Ollama and name that under `providers`"
    )]
    Unsupported(String),
    #[error("the weights do not fit config.json: {0}")]
    Weights(#[from] candle_core::Error),
}

impl LoadError {
    fn file<E: ToString>(path: &Path) -> impl FnOnce(E) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause: cause.to_string() }
    }
}

impl LocalModel {
    /// Loads a Hugging Face name, or a folder relative to `base`. Blocks, and shows the progress
    /// of any download on standard error.
    pub fn load(name: &str, base: &Path) -> Result<Self, LoadError> {
        let source = Source::find(name, base)?;
        // Smallest first, so that a model that cannot run is refused before its weights arrive.
        let config = Config::read(&source.file(&["config.json"])?)?;
        let vocabulary = Vocabulary::load(&source, &config)?;
        let llama = Llama::load(config, &source.weights()?)?;
        Ok(Self { llama: Arc::new(llama), vocabulary: Arc::new(vocabulary) })
    }

    /// The most that a prompt and its reply may come to.
    pub fn context_tokens(&self) -> u64 {
        self.llama.context_tokens() as u64
    }
}
