//! Holds the manual against the product, on every page that there is: its examples are sound, and
//! nothing is left out. `tests/cli/manual.rs` runs the examples that need no model.

mod coverage;
mod examples;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

#[derive(Default)]
struct Page {
    /// From the top of the repository.
    path: PathBuf,
    /// The language and text of each code block. An indented one counts as `sh`.
    blocks: Vec<(String, String)>,
    /// Each piece of inline code.
    spans: Vec<String>,
    links: Vec<String>,
    anchors: Vec<String>,
}

static PAGES: LazyLock<Vec<Page>> = LazyLock::new(|| {
    let top = ["README.md", "ARCHITECTURE.md", "CONTRIBUTING.md"].map(PathBuf::from);
    let examples = files("examples", "md").filter(|path| path.ends_with("README.md"));
    top.into_iter().chain(files("docs", "md")).chain(examples).map(Page::read).collect()
});

impl Page {
    fn read(path: PathBuf) -> Self {
        let text = read(&path);
        let mut page = Self { path, ..Self::default() };
        let mut written = String::new();
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::CodeBlock(kind)) => {
                    let language = match &kind {
                        CodeBlockKind::Fenced(language) => language,
                        CodeBlockKind::Indented => "sh",
                    };
                    page.blocks.push((language.to_owned(), String::new()));
                    written.clear();
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.last_mut().unwrap().1 = written.clone()
                }
                Event::Start(Tag::Heading { .. }) => written.clear(),
                Event::End(TagEnd::Heading(_)) => {
                    written.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                    page.anchors.push(written.to_lowercase().replace(' ', "-"));
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Code(code) => {
                    written += &code;
                    page.spans.push(code.into_string());
                }
                Event::Text(text) => written += &text,
                _ => {}
            }
        }
        page
    }

    /// What it speaks of: the words of its inline code.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.spans.iter().flat_map(|span| words(span))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c))
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &Path) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

fn files(folder: &str, extension: &str) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(repository().join(folder)).sort_by_file_name().into_iter();
    let paths = entries.map(|it| it.unwrap().path().strip_prefix(repository()).unwrap().to_owned());
    paths.filter(move |path| path.extension().is_some_and(|it| it == extension))
}

/// `fault` says what is wrong with one of the things that `parts` finds on a page.
#[track_caller]
fn check_pages<T>(
    parts: impl Fn(&'static Page) -> Vec<T>,
    fault: impl Fn(&Page, T) -> Option<String>,
) {
    let all = PAGES.iter().flat_map(|page| parts(page).into_iter().map(move |part| (page, part)));
    check(all, |(page, part)| Some(format!("{}: {}", page.path.display(), fault(page, part)?)));
}

#[track_caller]
fn check<T>(all: impl IntoIterator<Item = T>, fault: impl Fn(T) -> Option<String>) {
    let faults: Vec<_> = all.into_iter().map(fault).collect();
    assert!(!faults.is_empty(), "nothing was found to check");
    let faults: Vec<_> = faults.into_iter().flatten().collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
