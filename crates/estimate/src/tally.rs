//! What was found in a request: tokens that were counted, and parts whose hidden markup is priced
//! by `data/overheads.tsv`.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::sync::LazyLock;

use strum::{EnumCount, VariantArray};

#[derive(Clone, Copy, strum::EnumCount, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Part {
    Request,
    Message,
    /// Once, if there is any tool.
    Tools,
    Tool,
    /// The model must call a tool.
    ForcedCall,
    /// The request names the tool to call.
    NamedTool,
    /// Tools declared in the middle of a conversation.
    LateTools,
    /// Once, if any tool is deferred.
    DeferredTools,
    /// A deferred tool, once the conversation has loaded it.
    LoadedTool,
    /// A call with its result.
    Call,
    Argument,
    /// A message with several calls.
    ParallelCalls,
    /// A character that JSON escapes, in the result of one of several calls.
    EscapedCharacter,
    OutputSchema,
    Thinking,
    AdaptiveThinking,
    TaskBudget,
    /// A character of reasoning that is sent back encrypted.
    SealedCharacter,
    Image,
    Clip,
    Document,
    PdfPage,
    /// Once, if any document is to be cited.
    Citations,
    /// A sentence of such a document, which is numbered.
    CitableSentence,
    /// A passage that an earlier reply cited.
    Citation,
    /// Once, for the prompt that may come with a field or a type that nothing here knows.
    UnknownFeature,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub(crate) struct Tally {
    pub counted: u64,
    parts: [u32; Part::COUNT],
}

impl Tally {
    pub(crate) fn add_parts(&mut self, part: Part, more: usize) {
        let count = &mut self.parts[part as usize];
        *count = count.saturating_add(more.try_into().unwrap_or(u32::MAX));
    }

    pub(crate) fn count(&self, part: Part) -> u32 {
        match part {
            Part::Tools | Part::DeferredTools | Part::Citations | Part::UnknownFeature => {
                self.parts[part as usize].min(1)
            }
            _ => self.parts[part as usize],
        }
    }

    pub(crate) fn tokens(&self, frame: &str) -> u64 {
        let priced = Part::VARIANTS.iter().zip(&OVERHEADS[frame]);
        let hidden: u64 = priced.map(|(part, each)| u64::from(self.count(*part)) * each).sum();
        self.counted.saturating_add((hidden + 500) / 1000)
    }
}

impl AddAssign<&Tally> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.counted = self.counted.saturating_add(other.counted);
        for (count, more) in self.parts.iter_mut().zip(other.parts) {
            *count = count.saturating_add(more);
        }
    }
}

/// Thousandths of a token for each part, by frame. The table has a row for each part, in order.
static OVERHEADS: LazyLock<HashMap<&str, Vec<u64>>> =
    LazyLock::new(|| crate::columns(TABLE).collect());
const TABLE: &str = include_str!("../data/overheads.tsv");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_frame_prices_every_part() {
        let rows = crate::table(TABLE).skip(1).map(|row| row[0]);
        assert!(rows.eq(Part::VARIANTS.iter().map(<&str>::from)));
        assert!(OVERHEADS.values().all(|frame| frame[Part::UnknownFeature as usize] > 0));
    }
}
