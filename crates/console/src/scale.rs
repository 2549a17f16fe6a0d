//! The time axis of a timeline.

use jiff::Timestamp;

/// The most room that a time in which nothing ran may take, beside all the time in which something
/// did. Otherwise an approval that took a night would leave the work no room at all.
const MAX_IDLE_SHARE: f64 = 0.2;

pub(crate) struct Scale {
    /// Times with their places, both rising. Between two of them, time runs evenly.
    knots: Vec<(Timestamp, f64)>,
    /// The middle of each idle time that was shortened.
    folds: Vec<f64>,
}

impl Scale {
    /// From `start` to `end`, where work was done in the spans of `busy`.
    pub(crate) fn new(
        start: Timestamp,
        end: Timestamp,
        mut busy: Vec<(Timestamp, Timestamp)>,
    ) -> Self {
        busy.sort_unstable();
        let (mut idle, mut reached) = (Vec::new(), start);
        for (from, to) in busy.into_iter().chain([(end, end)]) {
            idle.extend((from > reached).then_some((reached, from)));
            reached = reached.max(to);
        }
        let all_idle: f64 = idle.iter().map(|&(from, to)| seconds(from, to)).sum();
        let most = (seconds(start, reached) - all_idle).max(0.001) * MAX_IDLE_SHARE;

        let (mut knots, mut folds, mut dropped) = (vec![(start, 0.0)], Vec::new(), 0.0);
        for (from, to) in idle.into_iter().filter(|&(from, to)| seconds(from, to) > 2.0 * most) {
            let place = seconds(start, from) - dropped;
            knots.extend([(from, place), (to, place + most)]);
            folds.push(place + most / 2.0);
            dropped += seconds(from, to) - most;
        }
        let length = (seconds(start, reached) - dropped).max(f64::EPSILON);
        knots.push((reached, length));
        let places = knots.iter_mut().map(|(_, place)| place).chain(&mut folds);
        places.for_each(|place| *place *= 100.0 / length);
        Self { knots, folds }
    }

    /// From 0 to 100.
    pub(crate) fn place(&self, time: Timestamp) -> f64 {
        let next = self.knots.partition_point(|&(knot, _)| knot <= time);
        match (self.knots[..next].last(), self.knots.get(next)) {
            (Some(&(from, low)), Some(&(to, high))) => {
                low + (high - low) * seconds(from, time) / seconds(from, to)
            }
            (None, _) => 0.0,
            (_, None) => 100.0,
        }
    }

    pub(crate) fn folds(&self) -> &[f64] {
        &self.folds
    }
}

fn seconds(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_long_wait_is_shortened() {
        let scale = Scale::new(at(0), at(40_000), vec![(at(39_950), at(40_000)), (at(0), at(50))]);
        let places = [0, 25, 50, 39_950, 40_000].map(|second| scale.place(at(second)).round());
        assert_eq!(places, [0.0, 21.0, 42.0, 58.0, 100.0]);
        assert_eq!(scale.folds().len(), 1);
    }

    #[test]
    fn a_short_one_is_not() {
        let scale = Scale::new(at(0), at(100), vec![(at(0), at(45)), (at(55), at(100))]);
        assert_eq!((scale.place(at(45)).round(), scale.folds()), (45.0, &[][..]));
    }

    #[test]
    fn a_run_that_took_no_time_has_a_scale() {
        assert_eq!(Scale::new(at(5), at(5), Vec::new()).place(at(5)), 100.0);
    }
}
