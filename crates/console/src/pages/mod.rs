//! A file for each kind of page.

mod drift;
mod inbox;
mod job;
mod report;
mod run;
mod runs;
mod sends;
mod tree;
mod workflows;

use maud::html;

pub use self::{
    drift::drift,
    inbox::inbox,
    job::{file, job},
    report::report,
    run::run,
    runs::{RunFilters, runs},
    sends::{send, sends},
    tree::tree,
    workflows::{Offered, workflow, workflows},
};
use crate::{
    frame::{Refresh, Section, page, standalone},
    parts::{empty, sentence},
    url,
};

/// `message` names the cause, and what to do about it.
pub fn problem(title: &str, message: &str) -> String {
    let advice = html! {
        p { (sentence(message)) }
        a.button href=(url::runs()) { "Go to the runs" }
    };
    let content = html! { h1.unseen { "Error" } div.card { (empty(title, advice)) } };
    page(Section::Runs, title, Refresh::default(), content)
}

/// For someone who may not yet fetch anything, the stylesheet included.
pub fn sign_in() -> String {
    let form = html! {
        form.card.body.sign-in {
            h1 { "Sign in" }
            p.soft {
                "Open the link that " code { "sekisho serve" } " printed, or give its token here."
            }
            label.field {
                span { "Token" }
                input name="token" type="password" autocomplete="current-password" required
                    autofocus;
            }
            button.primary { "Sign in" }
        }
    };
    standalone("Sign in", html! {}, form)
}
