//! The web console's pages, and the report of one run.
//!
//! Each function in [`pages`] turns views of the journal into one whole document. `maud` escapes
//! all that is put into markup; only `markdown` and our own assets pass through as HTML. No page
//! grows with the size of a run: lists are paged, and content is held to a `preview::Room`.

#![forbid(unsafe_code)]

mod attempt;
mod decision;
mod form;
mod format;
mod frame;
mod graph;
mod layout;
mod markdown;
pub mod pages;
mod parts;
mod preview;
mod scale;
mod sends;
mod status;
mod timeline;
mod url;
mod view;
mod why;

pub use frame::{asset, standalone_policy};
pub use timeline::Listing;
