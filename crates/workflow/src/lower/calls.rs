//! Jobs that run when they are called, and those that may call them.

use super::Lowering;
use crate::{
    Delegate, OnDemand,
    draft::LinkKind,
    syntax,
    yaml::{At, Either},
};

const MAX_CALLS: usize = 10;
const PARALLEL_CALLS: usize = 4;

impl Lowering<'_, '_, '_> {
    pub(super) fn on_demand(&mut self, written: &syntax::Job) -> Option<OnDemand> {
        let request = self.written_schema(&written.request, "request");
        written.is_on_demand().then_some(OnDemand { request })
    }

    pub(super) fn delegates(&mut self, written: &syntax::Job) -> Vec<Delegate> {
        let mut listed: Vec<(&At<String>, Option<&syntax::Delegate>)> =
            match written.delegates.get() {
                None => Vec::new(),
                Some(Either::Short(names)) => names.items().map(|name| (name, None)).collect(),
                Some(Either::Long(entries)) => {
                    entries.iter().map(|(name, limits)| (name, limits.get())).collect()
                }
            };
        let mut seen = std::collections::HashSet::new();
        listed.retain(|(name, _)| seen.insert(&name.value));
        let delegates = listed.into_iter().filter_map(|(name, limits)| {
            let max_calls = limits.and_then(|it| self.positive(&it.max_calls, "max_calls"));
            let parallel = limits.and_then(|it| self.positive(&it.parallel, "parallel"));
            Some(Delegate {
                job: self.link(&name.value, name.span, LinkKind::Delegate)?,
                max_calls: max_calls.unwrap_or(MAX_CALLS),
                parallel: parallel.unwrap_or(PARALLEL_CALLS),
            })
        });
        delegates.collect()
    }
}
