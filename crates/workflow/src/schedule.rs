//! When `serve` starts a workflow by itself.

use std::time::Duration;

use croner::{
    Cron,
    errors::CronError,
    parser::{CronParser, FixedTimeRule, Year},
};
use jiff::{Timestamp, tz::TimeZone};

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    pub zone: TimeZone,
    /// How long after one of its times a run may still start.
    pub catch_up: Duration,
}

impl Schedule {
    pub(crate) fn new(cron: &str, zone: TimeZone, catch_up: Duration) -> Result<Self, CronError> {
        // As in Vixie cron, `30 1,13 * * *` names two times of day, each of which comes once.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard);
        Ok(Self { cron: parser.year(Year::Disallowed).build().parse(cron)?, zone, catch_up })
    }

    pub fn cron(&self) -> &str {
        self.cron.as_str()
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let next = self.cron.find_next_occurrence(&self.local(time)?, false);
        Some(next.ok()?.timestamp())
    }

    /// The latest of its times that is not after `time`.
    pub fn latest_by(&self, time: Timestamp) -> Option<Timestamp> {
        let latest = self.cron.find_previous_occurrence(&self.local(time)?, true);
        Some(latest.ok()?.timestamp())
    }

    /// In whole seconds, as its own times are.
    fn local(&self, time: Timestamp) -> Option<jiff::ZonedDateTime> {
        Some(Timestamp::from_second(time.as_second()).ok()?.to_zoned_datetime(self.zone.clone()))
    }
}
