//! Markdown from a model, as HTML that runs nothing and fetches nothing.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd,
};

const FOLLOWED_SCHEMES: [&str; 3] = ["https://", "http://", "mailto:"];

/// Raw HTML stays text. So do images, and links that are not to the web or a mailbox.
pub(crate) fn render(source: &str) -> Markup {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    // For each open link or image, the event that ends it.
    let mut endings = Vec::new();
    let events = Parser::new_ext(source, options).filter_map(|event| {
        Some(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::Start(Tag::Link { link_type, dest_url, id, .. })
                if link_type == LinkType::Email || is_followed(&dest_url) =>
            {
                endings.push(Event::End(TagEnd::Link));
                // Its own title could pass one place off as another.
                Event::Start(Tag::Link { link_type, title: dest_url.clone(), dest_url, id })
            }
            Event::Start(
                ref tag @ (Tag::Link { ref dest_url, .. } | Tag::Image { ref dest_url, .. }),
            ) => {
                endings.push(Event::Text(format!("]({dest_url})").into()));
                Event::Text(if matches!(tag, Tag::Image { .. }) { "![" } else { "[" }.into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => endings.pop()?,
            Event::Start(Tag::Heading { level, id, classes, attrs }) => {
                Event::Start(Tag::Heading { level: below_ours(level), id, classes, attrs })
            }
            Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(below_ours(level))),
            // Alignment would be an inline style, which the pages' policy forbids.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            other => other,
        })
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    PreEscaped(html)
}

fn is_followed(url: &str) -> bool {
    let starts_with =
        |scheme: &&str| url.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme));
    FOLLOWED_SCHEMES.iter().any(starts_with)
}

fn below_ours(level: HeadingLevel) -> HeadingLevel {
    HeadingLevel::try_from(level as usize + 3).unwrap_or(HeadingLevel::H6)
}

#[cfg(test)]
mod tests {
    #[track_caller]
    fn check(source: &str, html: &str) {
        assert_eq!(super::render(source).into_string().trim_end(), html);
    }

    #[test]
    fn raw_html_stays_text() {
        check("<script>go()</script>", "<pre><code>&lt;script&gt;go()&lt;/script&gt;</code></pre>");
        check("a <img src=x> *b*", "<p>a &lt;img src=x&gt; <em>b</em></p>");
    }

    #[test]
    fn only_links_to_the_web_are_links() {
        check(
            "[a](HTTPS://example.com 'bank')",
            r#"<p><a href="HTTPS://example.com" title="HTTPS://example.com">a</a></p>"#,
        );
        check("[a](javascript:go())", "<p>[a](javascript:go())</p>");
        check("[a](JaVa&#x53;cript:go())", "<p>[a](JaVaScript:go())</p>");
        check("<data:text/html,x>", "<p>[data:text/html,x](data:text/html,x)</p>");
        check("[a](/inbox) [b](//example.com)", "<p>[a](/inbox) [b](//example.com)</p>");
    }

    #[test]
    fn an_image_is_never_fetched() {
        check("![a *b*](https://example.com/x)", "<p>![a <em>b</em>](https://example.com/x)</p>");
    }

    #[test]
    fn headings_rank_below_those_of_the_page() {
        check("# a\n#### b", "<h4>a</h4>\n<h6>b</h6>");
    }
}
