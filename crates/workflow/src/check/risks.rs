//! The parts of a value that are neither checked nor seen, and that a model wrote or may have.

use sekisho_contract::{Grade, Level};

use super::{
    authors::Authors,
    origins::{Part, Step},
};
use crate::{
    diagnostic::{Code, Problems},
    source::Span,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Risk {
    /// A value inside an input, as it was bound.
    Input(String, Vec<Step>),
    Made(Made),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Made {
    /// A job's path, or a key of `state`.
    pub(super) maker: String,
    /// None for `state`.
    pub(super) part: Option<Part>,
    pub(super) file: Option<String>,
    /// Only a result has one.
    pub(super) grade: Option<Grade>,
    pub(super) authors: Authors,
}

/// A risk that reaches an irreversible job, and that comes from one input.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Exposure {
    pub(super) input: String,
    pub(super) risk: Risk,
    /// The path of that job.
    pub(super) job: String,
    /// The one that its `with` entry settles for.
    pub(super) level: Option<Level>,
}

impl Risk {
    /// `level` is the one that the user has settled for, if any.
    pub(super) fn is_accepted(&self, level: Option<Level>) -> bool {
        match self {
            // A result below a stated level has been reported as that.
            Self::Made(Made { grade: Some(grade), .. }) => {
                level.is_some() || grade.level == Level::Checked
            }
            _ => level == Some(Level::None),
        }
    }
}

impl Made {
    fn describe(&self, author: &str, job: &str) -> String {
        let name = &self.maker;
        let what = match (self.part, &self.file) {
            (None, _) => format!("`state.{name}`"),
            (Some(Part::Result), _) => format!("the result of `{name}`"),
            (Some(Part::Files), Some(file)) => format!("the file `{file}` of `{name}`"),
            (Some(Part::Files), None) => format!("a file of `{name}`"),
            (Some(Part::Refusal), _) => format!("a refusal of `{name}`"),
            (Some(Part::Keys), _) => format!("an item's key in `{name}`"),
        };
        let how = match author == name && self.part.is_some() {
            true => "was written by a model".to_owned(),
            false => format!("carries what a model wrote in `{author}`"),
        };
        format!("{what} {how}, and reaches the irreversible job `{job}` unchecked and unseen")
    }

    /// `is_called` where the job gets it as the answer to a call, which no question can show.
    pub(super) fn report(
        &self,
        author: &str,
        job: &str,
        is_called: bool,
        span: Span,
        problems: &mut Problems,
    ) {
        let show = format!("show it under the `with` of an `ask` job that `{job}` needs");
        let mut fix = match self.part {
            _ if is_called => format!("let an earlier job make the call, and {show}"),
            None => format!(
                "state may change during a run, so let a job copy it to its result, and {show}"
            ),
            Some(_) => show,
        };
        if let Some(shortfall) = self.grade.as_ref().and_then(|grade| grade.shortfall.as_ref()) {
            fix +=
                &format!("; or bring it to the level `checked` ({shortfall}: {})", shortfall.fix);
        }
        if !is_called {
            let level = self.grade.as_ref().map_or(Level::None, |grade| grade.level);
            fix += &format!("; or accept it with `level: {level}` on a `with` entry");
        }
        problems.add(Code::UnreviewedOutput, span, self.describe(author, job), fix);
    }
}
