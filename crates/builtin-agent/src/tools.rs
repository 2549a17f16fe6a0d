//! What the model may do besides answering. No path is checked here: the sandbox decides.

mod files;
mod mcp;
mod shell;

use sekisho_protocol::{Json, Tools};
use serde::{Deserialize, Serialize};

use crate::{Error, say, wire::Part};

/// The most that one call puts before the model.
const MAX_OUTPUT_BYTES: usize = 32 << 10;
const MAX_LOGGED_CHARS: usize = 200;

#[derive(Serialize)]
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) parameters: Json,
}

pub(crate) struct Call {
    /// Null where the API gives none.
    pub(crate) id: Json,
    pub(crate) name: String,
    pub(crate) arguments: Json,
}

/// Either way it goes to the model, which may try something else.
pub(crate) type Output = Result<String, String>;

pub(crate) struct Toolbox {
    definitions: Vec<Definition>,
    servers: mcp::Servers,
}

impl Toolbox {
    pub(crate) async fn open(tools: &Tools) -> Result<Self, Error> {
        let own = [
            tools.read.then(files::read_definition),
            tools.write.then(files::write_definition),
            tools.shell.then(shell::definition),
        ];
        let mut definitions: Vec<_> = own.into_iter().flatten().collect();
        let mut servers = mcp::Servers::default();
        for (name, server) in &tools.mcp {
            let started = servers.start(name, server).await;
            definitions.extend(started.map_err(|cause| Error::Mcp { name: name.clone(), cause })?);
        }
        Ok(Self { definitions, servers })
    }

    pub(crate) fn definitions(&self) -> &[Definition] {
        &self.definitions
    }

    /// Adds to `media` any image or PDF that the call yields.
    pub(crate) async fn call(&self, call: &Call, media: &mut Vec<Part>) -> Output {
        let Call { name, arguments, .. } = call;
        say("activity", &format!("{name} {:.MAX_LOGGED_CHARS$}", arguments.to_string()));
        let output = self.dispatch(name, arguments, media).await;
        if let Err(error) = &output {
            say("activity", &format!("{name} failed: {error:.MAX_LOGGED_CHARS$}"));
        }
        output
    }

    async fn dispatch(&self, name: &str, arguments: &Json, media: &mut Vec<Part>) -> Output {
        if !self.definitions.iter().any(|tool| tool.name == name) {
            return Err(format!("There is no tool named {name:?}."));
        }
        match name {
            "read" => files::read(typed(arguments)?, media),
            "write" => files::write(typed(arguments)?),
            "shell" => shell::run(typed(arguments)?).await,
            _ => self.servers.call(name, typed(arguments)?, media).await,
        }
    }
}

fn typed<'a, T: Deserialize<'a>>(arguments: &'a Json) -> Result<T, String> {
    T::deserialize(arguments).map_err(|error| format!("Bad arguments: {error:.MAX_LOGGED_CHARS$}"))
}

/// The start and the end of an output of any length.
#[derive(Default)]
struct Excerpt {
    bytes: Vec<u8>,
    left_out: usize,
}

impl Excerpt {
    const HALF: usize = MAX_OUTPUT_BYTES / 2;

    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(MAX_OUTPUT_BYTES);
        if excess > 0 {
            self.bytes.drain(Self::HALF..Self::HALF + excess);
            self.left_out += excess;
        }
    }

    fn into_text(mut self) -> String {
        if self.left_out > 0 {
            let notice = format!("\n[{} bytes are left out here]\n", self.left_out);
            self.bytes.splice(Self::HALF..Self::HALF, notice.into_bytes());
        }
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}
