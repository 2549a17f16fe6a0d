//! A scripted model provider for tests. It speaks OpenAI Chat and Responses, Anthropic Messages and
//! Gemini, whole and streamed, well enough to drive the real agent CLIs.
//!
//! ```ignore
//! let provider = MockProvider::start(|request| match request.model.as_str() {
//!     "reviewer" => Reply::text("fine").usage(1200, 3),
//!     _ => Reply::error(429, "slow down").header("retry-after", "1"),
//! });
//! let base_url = format!("{}/v1", provider.url());
//! ```
//!
//! The end of a path picks the wire format, so any prefix works. The script answers generation
//! requests only: token counts and model lists get a plain answer, and the rest get 404.

mod received;
mod reply;
mod server;
mod wire;

pub use received::Received;
pub use reply::Reply;
pub use server::MockProvider;
pub use wire::Wire;
