//! Splits a streamed reply for the meter, and holds back no more than an unfinished line.

use std::mem;

use bytes::Bytes;
use serde_json::value::RawValue;

use crate::{
    meter::{Content, Meter},
    scrub::Scrubber,
};

#[derive(Clone, Copy)]
pub(crate) enum Framing {
    /// Server-sent events.
    Events {
        /// The gate asked for usage and the client did not, so a chunk without choices may trip it.
        hide_usage: bool,
    },
    /// One JSON array, sent as it grows: Gemini's stream without `alt=sse`.
    Array,
}

pub(crate) struct Splitter<'a> {
    framing: Framing,
    scrubber: Scrubber<'a>,
    /// What the meter has yet to read.
    unread: Vec<u8>,
}

impl<'a> Splitter<'a> {
    pub(crate) fn new(framing: Framing, scrubber: Scrubber<'a>) -> Self {
        Self { framing, scrubber, unread: Vec::new() }
    }

    pub(crate) fn unread_bytes(&self) -> usize {
        self.unread.len()
    }

    /// Takes the next bytes from the provider, and returns those that are ready for the client.
    pub(crate) fn push(&mut self, mut data: Bytes, meter: &mut Meter) -> Bytes {
        let Framing::Events { hide_usage } = self.framing else {
            let data = self.scrubber.body(data);
            self.unread.extend_from_slice(&data);
            return data;
        };
        let mut lines = data.split_to(memchr::memrchr(b'\n', &data).map_or(0, |end| end + 1));
        if !lines.is_empty() && !self.unread.is_empty() {
            self.unread.extend_from_slice(&lines);
            lines = mem::take(&mut self.unread).into();
        }
        self.unread.extend_from_slice(&data);
        read_lines(self.scrubber.body(lines), hide_usage, meter)
    }

    /// Reads what is left when the stream ends, and returns the part that has not been passed on.
    pub(crate) fn finish(&mut self, meter: &mut Meter) -> Bytes {
        let rest = self.scrubber.body(mem::take(&mut self.unread).into());
        match self.framing {
            Framing::Events { hide_usage } => read_lines(rest, hide_usage, meter),
            Framing::Array => {
                for chunk in serde_json::from_slice::<Vec<&RawValue>>(&rest).unwrap_or_default() {
                    meter.read(chunk.get().as_bytes());
                }
                Bytes::new()
            }
        }
    }
}

fn read_lines(lines: Bytes, hide_usage: bool, meter: &mut Meter) -> Bytes {
    let mut hidden = None;
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', &lines).chain([lines.len()]) {
        if let Some(data) = lines[start..end].trim_ascii().strip_prefix(b"data:")
            && meter.read(data.trim_ascii()) == Content::UsageAlone
            && hide_usage
        {
            hidden = Some(start..end);
        }
        start = end;
    }
    match hidden {
        Some(line) => [&lines[..line.start], &lines[line.end..]].concat().into(),
        None => lines,
    }
}

#[cfg(test)]
mod tests {
    use axum::http::StatusCode;
    use sekisho_estimate::Wire;

    use super::*;
    use crate::provider::Upstream;

    #[test]
    fn it_makes_no_difference_where_the_network_cuts_a_stream() {
        let key = "sk-0123456789abcdefghij";
        let stream = format!(
            ": ping\r\n\r\ndata: {{\"choices\":[{{\"delta\":{{\"content\":\"é {key}\"}},\
             \"finish_reason\":\"stop\"}}]}}\r\n\r\n\
             data:{{\"choices\":[],\"usage\":{{\"prompt_tokens\":7,\"completion_tokens\":2}}}}\r\n\r\n\
             data: [DONE]"
        );
        let env = |name: &str| (name == "OPENAI_API_KEY").then(|| key.to_owned());
        let upstream = Upstream::built_in(&env).next().unwrap();
        for size in 1..stream.len() {
            let scrubber = Scrubber::new(&upstream, StatusCode::OK);
            let mut splitter = Splitter::new(Framing::Events { hide_usage: false }, scrubber);
            let mut meter = Meter::new(Wire::Chat);
            let mut passed = Vec::new();
            for chunk in stream.as_bytes().chunks(size) {
                passed.extend(splitter.push(Bytes::copy_from_slice(chunk), &mut meter));
            }
            passed.extend(splitter.finish(&mut meter));

            assert_eq!(passed, stream.replace(key, &"*".repeat(key.len())).as_bytes());
            assert_eq!(meter.usage().map(|usage| (usage.input, usage.output)), Some((7, 2)));
            assert!(meter.closed);
        }
    }
}
