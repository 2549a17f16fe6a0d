//! What was found in a request: tokens that were counted, and parts whose hidden markup is priced
//! by `data/overheads.tsv`.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::sync::LazyLock;

use strum::{EnumCount, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::EnumCount,
    strum::VariantArray,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Part {
    Request,
    Message,
    /// Once, if there is any tool.
    Tools,
    Tool,
    /// `tool_choice` names the tool to call.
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
            Part::Tools | Part::DeferredTools | Part::Citations => self.parts[part as usize].min(1),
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

/// Thousandths of a token for each part, by frame.
static OVERHEADS: LazyLock<HashMap<&str, [u64; Part::COUNT]>> = LazyLock::new(|| {
    let mut frames = HashMap::<_, [u64; Part::COUNT]>::new();
    for row in crate::table(include_str!("../data/overheads.tsv")).skip(1) {
        let part: Part = row[1].parse().expect("the bundled table names known parts");
        frames.entry(row[0]).or_default()[part as usize] = crate::thousandths(row[2]);
    }
    frames
});
