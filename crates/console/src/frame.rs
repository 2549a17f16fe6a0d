//! What surrounds every page, and the files that it refers to.

use base64::{Engine, engine::general_purpose::STANDARD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sekisho_insight::text::inert;
use sekisho_protocol::Digest;

use crate::{
    status,
    url::{self, Url},
};

const STYLES: &str = include_str!("../assets/console.css");
const ICON: &str = include_str!("../assets/icon.svg");

/// The type and content of a file under `/assets/`.
pub fn asset(name: &str) -> Option<(&'static str, &'static str)> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    Some(match name {
        "console.css" => ("text/css; charset=utf-8", STYLES),
        "forms.js" => (SCRIPT, include_str!("../assets/forms.js")),
        "live.js" => (SCRIPT, include_str!("../assets/live.js")),
        "theme.js" => (SCRIPT, include_str!("../assets/theme.js")),
        "icon.svg" => ("image/svg+xml", ICON),
        _ => return None,
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Runs,
    Workflows,
    Inbox,
    Drift,
}

/// When the script fetches the page again.
#[derive(Default)]
pub(crate) struct Refresh {
    /// On each event of this stream.
    pub(crate) events: Option<Url>,
    /// And at least this often.
    pub(crate) seconds: Option<u8>,
}

impl Refresh {
    pub(crate) fn every(seconds: u8) -> Self {
        Self { events: None, seconds: Some(seconds) }
    }
}

pub(crate) fn page(section: Section, title: &str, refresh: Refresh, content: Markup) -> String {
    let sections = [
        (Section::Runs, "Runs", url::runs()),
        (Section::Workflows, "Workflows", url::workflows()),
        (Section::Inbox, "Inbox", url::inbox()),
        (Section::Drift, "Drift", url::drift()),
    ];
    let head = html! {
        link rel="icon" href="/assets/icon.svg";
        link rel="stylesheet" href="/assets/console.css";
        script src="/assets/theme.js" {}
        script type="module" src="/assets/forms.js" {}
    };
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.top { div {
            a.brand href=(url::runs()) aria-label="Sekisho" { (brand()) }
            nav.tabs aria-label="Sections" {
                @for (it, name, url) in sections {
                    a href=(url) aria-current=[(it == section).then_some("page")] {
                        (name)
                        @if it == Section::Inbox { span #waiting .count hidden {} }
                    }
                }
            }
            button #theme .quiet.last type="button" aria-label="Switch between light and dark" {
                svg.icon aria-hidden="true" fill="currentColor" {
                    path fill-rule="evenodd"
                        d="M8 1a7 7 0 100 14A7 7 0 008 1zm0 1.4v11.2A5.6 5.6 0 018 2.4z" {}
                }
            }
        } }
        p #offline .wait role="alert" hidden {}
        p #announcer role="status" {}
        main #main tabindex="-1" data-events=[refresh.events] data-every=[refresh.seconds] {
            (content)
        }
    };
    document(title, head, body)
}

/// The content security policy of a page that fetches nothing and runs nothing.
pub fn standalone_policy() -> String {
    let styles = STANDARD.encode(Digest::of(STYLES).0);
    format!(
        "default-src 'none'; style-src 'sha256-{styles}'; img-src data:; media-src data:; \
         base-uri 'none'"
    )
}

/// A page that may have no server to set its policy, and so carries it.
pub(crate) fn standalone(title: &str, note: Markup, content: Markup) -> String {
    let head = html! {
        meta http-equiv="Content-Security-Policy" content=(standalone_policy());
        meta name="referrer" content="no-referrer";
        link rel="icon" href={ "data:image/svg+xml;base64," (STANDARD.encode(ICON)) };
        style { (PreEscaped(STYLES)) }
    };
    let body = html! {
        header.top { div { span.brand { (brand()) } small.last { (note) } } }
        main.report { (content) }
    };
    document(title, head, body)
}

fn brand() -> Markup {
    html! { (PreEscaped(ICON)) span { "Sekisho" } }
}

fn document(title: &str, head: Markup, body: Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Sekisho" }
                (head)
            }
            body { (status::definitions()) (body) }
        }
    };
    // Characters that reorder or hide text could make what is approved read as something else.
    inert(&document.0).into_owned()
}
