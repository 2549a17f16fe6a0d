//! Adds measured items up, by the rules that depend on their neighbours.

use std::collections::HashSet;
use std::sync::Arc;

use crate::meter::Item;
use crate::profile::{Notation, Profile};
use crate::tally::{Part, Tally};
use crate::wire::Settings;

pub(crate) struct Conversation {
    pub profile: &'static Profile,
    pub settings: Settings,
    /// The top-level fields, then the messages.
    pub items: Vec<Arc<Item>>,
}

impl Conversation {
    /// Each item, and whether the model still sees its reasoning.
    pub(crate) fn seen(&self) -> impl Iterator<Item = (&Item, bool)> {
        let keeps_all = self.settings.keeps_reasoning.unwrap_or(self.profile.keeps_reasoning);
        let turn = self.items.iter().rposition(|item| item.starts_turn).filter(|_| !keeps_all);
        self.items
            .iter()
            .enumerate()
            .map(move |(index, item)| (&**item, index >= turn.unwrap_or(0)))
    }

    pub(crate) fn tally(&self) -> Tally {
        let loaded: HashSet<_> = self.items.iter().flat_map(|item| &item.loads).collect();
        let mut total = Tally::default();
        let mut parallel = false;
        for (item, reasons) in self.seen() {
            total += &item.tally;
            if reasons {
                total += &item.reasoning;
            }
            if item.calls > 0 {
                parallel = item.calls > 1;
            } else if parallel && self.profile.notation == Notation::TypeScript {
                total.add_parts(Part::EscapedCharacter, item.escapes);
            }
            for (_, tool) in item.deferred.iter().filter(|(name, _)| loaded.contains(name)) {
                total += tool;
            }
        }

        total.add_parts(Part::Request, 1);
        total.counted += self.profile.preamble;
        let has_tools = total.count(Part::Tools) > 0;
        if has_tools {
            total.counted += self.profile.tool_prompt[usize::from(self.settings.forces_call)];
            total.add_parts(Part::ForcedCall, self.settings.forces_call.into());
            total.add_parts(Part::NamedTool, self.settings.names_tool.into());
        }
        // OpenAI puts tools and schemas in the system message, and makes one if there is none.
        let needs_system = has_tools || total.count(Part::OutputSchema) > 0;
        let has_system = self.items.iter().any(|item| item.is_system);
        if self.profile.notation == Notation::TypeScript && needs_system && !has_system {
            total.add_parts(Part::Message, 1);
        }
        total
    }
}
