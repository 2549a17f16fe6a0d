//! The requests and replies of sends. They are blobs, which `bodies_kept` events name.

mod pack;

pub(crate) use pack::{Packer, Side};
use sekisho_engine::Run;
use sekisho_protocol::{Json, MessageId};

use self::pack::Entries;
use crate::{Error, Store, error::Context};

/// Each is absent where it was not kept.
pub struct Bodies {
    pub request: Option<Vec<u8>>,
    pub reply: Option<Vec<u8>>,
}

impl Store {
    /// Of the send that has this number in that attempt.
    pub fn bodies(&self, run: &Run, attempt: MessageId, send: u64) -> Result<Bodies, Error> {
        let mut packs = Vec::new();
        for &pack in run.packs.get(&attempt).into_iter().flatten() {
            self.blobs.copy(pack, &mut packs)?;
        }
        let read = || {
            let entries = Entries::read(&packs)?;
            let request = entries.body(send, Side::Request)?;
            std::io::Result::Ok(Bodies { request, reply: entries.body(send, Side::Reply)? })
        };
        read().to("read what was kept of that send")
    }
}

/// The JSON of a body: the whole of it, or else each event of its stream.
pub fn documents(body: &str) -> Vec<Json> {
    match serde_json::from_str(body) {
        // Gemini may stream the elements of one list.
        Ok(Json::Array(events)) => events,
        Ok(whole) => vec![whole],
        Err(_) => {
            let data = body.lines().filter_map(|line| line.strip_prefix("data:"));
            data.filter_map(|event| serde_json::from_str(event).ok()).collect()
        }
    }
}
