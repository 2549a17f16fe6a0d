//! The pieces that pages are put together from.

use maud::{Markup, Render, html};

use crate::{
    format::{number, percent},
    url::Url,
};

/// `id` is how a live update knows it again, wherever it has moved.
pub(crate) fn card(id: &str, title: &str, aside: impl Render, content: Markup) -> Markup {
    html! { section.card data-key=(id) { header { h2 { (title) } (aside) } (content) } }
}

/// `trail` is the pages above this one.
pub(crate) fn heading(trail: &[(&str, Url)], title: &str, tags: Markup, actions: Markup) -> Markup {
    html! {
        div.heading data-key="heading" {
            div {
                @if !trail.is_empty() {
                    nav.crumbs aria-label="Breadcrumb" {
                        @for (name, url) in trail { a href=(url) { (name) } }
                    }
                }
                div.row { h1 { (title) } (tags) }
            }
            div.row { (actions) }
        }
    }
}

pub(crate) fn figures(figures: &[(&str, Markup)]) -> Markup {
    html! {
        dl.card.figures data-key="figures" {
            @for (name, value) in figures { div { dt { (name) } dd { (value) } } }
        }
    }
}

pub(crate) fn labelled(label: &str, content: Markup) -> Markup {
    html! { div.labelled { h3.label { (label) } (content) } }
}

/// Says what to do, where there is nothing to show.
pub(crate) fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { h2 { (title) } (advice) } }
}

/// Something to type. The script shows the button, where there is a script.
pub(crate) fn command(line: &str) -> Markup {
    html! { div.command { code { (line) } button.quiet type="button" data-copy { "Copy" } } }
}

/// One of Sekisho's own sentences, in which backticks stand around code.
pub(crate) fn sentence(text: &str) -> Markup {
    let is_balanced = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_balanced {
            @for (index, part) in text.split('`').enumerate() {
                @if index.is_multiple_of(2) { (part) } @else { code { (part) } }
            }
        } @else { (text) }
    }
}

/// Scrolls by itself, and by keyboard too.
pub(crate) fn scrolling(name: &str, content: Markup) -> Markup {
    html! { div.scroll tabindex="0" role="group" aria-label=(name) { (content) } }
}

/// A bar that is `share` percent full.
pub(crate) fn meter(tone: &str, share: f64) -> Markup {
    html! {
        svg.bar aria-hidden="true" {
            rect.track width="100%" height="100%" {}
            rect.(tone) width=(percent(share)) height="100%" {}
        }
    }
}

/// One page of a long list.
#[derive(Clone, Copy)]
pub(crate) struct Paging {
    /// Counts from 1.
    page: usize,
    size: usize,
    total: usize,
}

impl Paging {
    /// A page past the end is the last one, as happens when a list shrinks under a live page.
    pub(crate) fn new(page: usize, size: usize, total: usize) -> Self {
        Self { page: page.clamp(1, total.div_ceil(size).max(1)), size, total }
    }

    pub(crate) fn offset(self) -> usize {
        (self.page - 1) * self.size
    }

    pub(crate) fn of<T>(self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().skip(self.offset()).take(self.size)
    }

    /// Nothing where one page holds it all. A report has no `url`, and so no other pages.
    pub(crate) fn footer(self, url: Option<&Url>) -> Markup {
        let end = self.total.min(self.offset() + self.size);
        let links = [
            ("First", 1, self.page > 2),
            ("Previous", self.page - 1, self.page > 1),
            ("Next", self.page + 1, end < self.total),
            ("Last", self.total.div_ceil(self.size), end + self.size < self.total),
        ];
        html! {
            @if self.total > self.size {
                footer {
                    span {
                        (number(self.offset() + 1)) "–" (number(end)) " of " (number(self.total))
                    }
                    @if let Some(url) = url {
                        nav.row aria-label="Pages" {
                            @for (name, page, _) in links.iter().filter(|link| link.2) {
                                a.button data-key=(name)
                                href=(url.clone().with("page", page)) { (name) }
                            }
                        }
                    } @else { span { "The console has the rest: " code { "sekisho serve" } } }
                }
            }
        }
    }
}

/// A filter. `options` are values with their labels, and `none` is the label for not filtering.
pub(crate) fn select(
    name: &str,
    label: &str,
    none: Option<&str>,
    options: impl IntoIterator<Item = (String, String)>,
    chosen: Option<impl ToString>,
) -> Markup {
    let (mut options, chosen) = (Vec::from_iter(options), chosen.map(|it| it.to_string()));
    let unlisted = chosen.iter().find(|chosen| options.iter().all(|(value, _)| value != *chosen));
    options.extend(unlisted.map(|value| (value.clone(), value.clone())));
    html! {
        label.field {
            span { (label) }
            select name=(name) {
                @if let Some(none) = none { option value="" { (none) } }
                @for (value, label) in &options {
                    option value=(value) data-key=(value)
                    selected[Some(value) == chosen.as_ref()] { (label) }
                }
            }
        }
    }
}
