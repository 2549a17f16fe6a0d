//! From a prompt to a reply, one token at a time.

use std::error::Error;

use llguidance::Matcher;
use tokio::sync::mpsc::UnboundedSender;

use crate::LocalModel;

/// Bounds the memory that attention takes, and how long a client that has left is worked for.
const PROMPT_TOKENS_AT_ONCE: usize = 512;
/// A small model that has gone round in a circle for this long will fill the window with it.
const STUCK_AFTER_TOKENS: usize = 256;

pub(crate) struct Generation {
    pub(crate) model: LocalModel,
    pub(crate) prompt: Vec<u32>,
    pub(crate) grammar: Option<Matcher>,
    pub(crate) max_tokens: usize,
    pub(crate) temperature: f32,
    pub(crate) random: fastrand::Rng,
}

pub(crate) enum Event {
    Text(String),
    Finished { cut_off: bool, tokens: usize },
    Failed(String),
}

impl Generation {
    /// Blocks until the reply ends or nobody listens to `events`.
    pub(crate) fn run(self, events: &UnboundedSender<Event>) {
        let last = self.write(events).unwrap_or_else(|error| Event::Failed(error.to_string()));
        let _ = events.send(last);
    }

    fn write(mut self, events: &UnboundedSender<Event>) -> Result<Event, Box<dyn Error>> {
        let LocalModel { llama, vocabulary } = self.model.clone();
        let mut memory = llama.empty_memory();
        let mut decoder = vocabulary.decoder()?;
        let mut unread = std::mem::take(&mut self.prompt);
        let mut reply = Vec::new();
        while reply.len() < self.max_tokens && !is_stuck(&reply) {
            let mut scores = Vec::new();
            for chunk in unread.chunks(PROMPT_TOKENS_AT_ONCE) {
                if events.is_closed() {
                    return Err("the client has left".into());
                }
                scores = llama.read(chunk, &mut memory)?;
            }
            let token = self.choose(&scores)?;
            reply.push(token);
            let text = decoder.commit_token(token);
            if !text.is_empty() {
                events.send(Event::Text(text))?;
            }
            if decoder.is_stopped() || self.completes_grammar(token)? {
                return Ok(Event::Finished { cut_off: false, tokens: reply.len() });
            }
            unread = vec![token];
        }
        Ok(Event::Finished { cut_off: true, tokens: reply.len() })
    }

    /// Takes the best token once Gumbel noise is added, which is to sample from the softmax.
    fn choose(&mut self, scores: &[f32]) -> Result<u32, Box<dyn Error>> {
        let allowed = self.grammar.as_mut().map(Matcher::compute_mask).transpose()?;
        let mut noise = || match self.temperature {
            0.0 => 0.0,
            temperature => -temperature * (-self.random.f32().ln()).ln(),
        };
        let best = (0..)
            .zip(scores)
            .filter(|(token, _)| allowed.as_ref().is_none_or(|allowed| allowed.is_allowed(*token)))
            .map(|(token, score)| (token, score + noise()))
            .max_by(|(_, a), (_, b)| a.total_cmp(b));
        Ok(best.ok_or("no token can come next")?.0)
    }

    fn completes_grammar(&mut self, token: u32) -> Result<bool, Box<dyn Error>> {
        let Some(grammar) = &mut self.grammar else { return Ok(false) };
        grammar.consume_token(token)?;
        Ok(grammar.is_stopped())
    }
}

fn is_stuck(reply: &[u32]) -> bool {
    reply
        .last_chunk::<STUCK_AFTER_TOKENS>()
        .is_some_and(|last| (1..=last.len() / 2).any(|period| last.starts_with(&last[period..])))
}
