//! What the model may do besides answering. No path is checked here: the sandbox decides.

mod delegates;
mod files;
mod mcp;
mod shell;

use sekisho_protocol::{Brief, Digest, Json};
use serde::{Deserialize, Serialize};

use self::delegates::Delegate;
use crate::{Error, say, wire::Part};

/// The most that one call puts before the model.
const MAX_OUTPUT_BYTES: usize = 32 << 10;
const MAX_LOGGED_CHARS: usize = 200;
/// What every API allows a tool.
const MAX_NAME_LENGTH: usize = 64;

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
    delegates: Vec<Delegate>,
    servers: mcp::Servers,
}

impl Toolbox {
    pub(crate) async fn open(brief: &Brief) -> Result<Self, Error> {
        let tools = &brief.tools;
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
        let (delegates, theirs): (_, Vec<_>) = brief.delegates.iter().map(Delegate::define).unzip();
        definitions.extend(theirs);
        Ok(Self { definitions, delegates, servers })
    }

    pub(crate) fn definitions(&self) -> &[Definition] {
        &self.definitions
    }

    pub(crate) fn delegates(&self, call: &Call) -> bool {
        self.delegate(call).is_some()
    }

    /// Calls to other jobs run side by side, and the rest one after another. Adds to `media` any
    /// image or PDF that they yield.
    pub(crate) async fn call_all(
        &self,
        calls: Vec<Call>,
        media: &mut Vec<Part>,
    ) -> Vec<(Call, Output)> {
        let start = |call: &Call| Some(tokio::spawn(self.delegate(call)?.call(&call.arguments)));
        let started: Vec<_> = calls.iter().map(start).collect();
        let mut results = Vec::new();
        for (call, started) in calls.into_iter().zip(started) {
            let Call { name, arguments, .. } = &call;
            say("activity", &format!("{name} {:.MAX_LOGGED_CHARS$}", arguments.to_string()));
            let output = match started {
                Some(started) => started.await.unwrap_or_else(|error| Err(error.to_string())),
                None => self.dispatch(name, arguments, media).await,
            };
            if let Err(error) = &output {
                say("activity", &format!("{name} failed: {error:.MAX_LOGGED_CHARS$}"));
            }
            results.push((call, output));
        }
        results
    }

    fn delegate(&self, call: &Call) -> Option<&Delegate> {
        self.delegates.iter().find(|delegate| delegate.tool == call.name)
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

/// MCP and workflows allow names that model APIs do not. A hash keeps apart those that lose too much.
fn tool_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if wanted.is_ascii() && name.len() <= MAX_NAME_LENGTH && !is_taken(&name) {
        return name;
    }
    format!("{name:.55}_{:.8}", Digest::of(wanted))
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
