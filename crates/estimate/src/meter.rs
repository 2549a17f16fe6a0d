//! Measures one message or top-level field. The wire formats say what is there; the model's
//! profile says what it costs.

use std::hash::{BuildHasher, Hash, Hasher};

use ahash::{AHasher, RandomState};
use serde_json::Value;

use crate::Unmeasured;
use crate::json::{self, entries};
use crate::media::image::{Detail, Rule, Size};
use crate::media::pdf::Pdf;
use crate::media::{self, clip};
use crate::notation::{BREAK, Function};
use crate::profile::{self, Notation, Profile};
use crate::tally::{Part, Tally};

/// Encrypted reasoning has about this many characters to a token.
const SEALED_PER_TOKEN: usize = 5;

/// What one message or field holds, apart from its neighbours, so that it can be cached.
#[derive(Debug, Default)]
pub(crate) struct Item {
    pub tally: Tally,
    /// Counts only while the model keeps this turn's reasoning.
    pub reasoning: Tally,
    /// Counts only if this is the result of one of several calls.
    pub escapes: usize,
    pub calls: usize,
    pub is_system: bool,
    /// A message from the user that is not a tool's result.
    pub starts_turn: bool,
    /// Tools that count once loaded, and the tools that this item loads, by the hash of a name.
    pub deferred: Vec<(u64, Tally)>,
    pub loads: Vec<u64>,
    pub unmeasured: Option<Unmeasured>,
    /// A hash of what was counted. It ignores the cache markers that clients move every turn.
    pub digest: u64,
}

pub(crate) struct Meter<'a> {
    pub item: Item,
    /// How often the next video is sampled.
    pub frames_a_second: f64,
    profile: &'static Profile,
    /// The request's own setting, for media that have none.
    detail: Detail,
    keys: &'a RandomState,
    digest: AHasher,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(profile: &'static Profile, detail: Detail, keys: &'a RandomState) -> Self {
        Self {
            item: Item::default(),
            frames_a_second: 1.0,
            profile,
            detail,
            keys,
            digest: keys.build_hasher(),
        }
    }

    pub(crate) fn finish(mut self) -> Item {
        (self.item.tally, self.item.reasoning).hash(&mut self.digest);
        Item { digest: self.digest.finish(), ..self.item }
    }

    pub(crate) fn part(&mut self, part: Part) {
        self.item.tally.add_parts(part, 1);
    }

    pub(crate) fn unmeasured(&mut self, what: Unmeasured) {
        self.item.unmeasured.get_or_insert(what);
    }

    fn count(&mut self, text: &str) -> u64 {
        if text.is_empty() {
            return 0;
        }
        text.hash(&mut self.digest);
        self.profile.tokenizer.count(text).max(1)
    }

    pub(crate) fn text(&mut self, text: &str) {
        self.item.tally.counted += self.count(text);
    }

    /// A string as its text, and anything else as JSON.
    pub(crate) fn any(&mut self, value: &Value) {
        match value {
            Value::Null => {}
            Value::String(text) => self.text(text),
            other => self.text(&other.to_string()),
        }
    }

    /// A field, item or part of a kind that nothing here knows.
    pub(crate) fn unknown(&mut self, value: &Value) {
        if value.is_object() || value.is_array() {
            self.part(Part::UnknownFeature);
        }
        self.any(value);
    }

    /// The fields of an object that are not `known`, where they may be meant for the model.
    pub(crate) fn rest(&mut self, object: &Value, known: &[&str]) {
        for (_, value) in entries(object).filter(|(key, _)| !known.contains(key)) {
            let json = value.to_string();
            if json::holds_text(&json) {
                self.text(&json);
            }
        }
    }

    pub(crate) fn message(&mut self, role: &str) {
        self.part(Part::Message);
        self.item.is_system = matches!(role, "system" | "developer");
        self.item.starts_turn = role == "user";
    }

    fn written(&mut self, written: &str) {
        let breaks = written.split(BREAK).map(|text| self.text(text)).count() as u64 - 1;
        self.item.tally.counted += breaks * self.profile.notation.break_tokens();
    }

    #[expect(clippy::cast_possible_truncation, reason = "saturates, and the bound is exact")]
    fn tokens(&mut self, tokens: f64) {
        self.item.tally.counted += tokens.min(u32::MAX.into()).ceil() as u64;
    }
}

/// Tools.
impl Meter<'_> {
    pub(crate) fn function(&mut self, function: &Function<'_>) {
        self.part(Part::Tools);
        self.part(Part::Tool);
        self.written(&self.profile.notation.function(function));
    }

    pub(crate) fn deferred_function(&mut self, function: &Function<'_>) {
        self.part(Part::DeferredTools);
        let others = std::mem::take(&mut self.item.tally);
        self.function(function);
        let tool = std::mem::replace(&mut self.item.tally, others);
        self.item.deferred.push((self.keys.hash_one(function.name), tool));
    }

    pub(crate) fn load_tool(&mut self, name: &str) {
        self.part(Part::LoadedTool);
        self.item.loads.push(self.keys.hash_one(name));
    }

    /// A tool that is known by its `type` alone: the client's if we know it, else the server's.
    pub(crate) fn typed_tool(&mut self, kind: &str, tool: &Value) {
        self.part(Part::Tools);
        self.any(tool);
        match profile::built_in_tool(kind) {
            Some(tokens) => self.item.tally.counted += tokens,
            None => self.unmeasured(Unmeasured::server_tool(kind)),
        }
    }

    /// `arguments` are an object, or the text that the model wrote.
    pub(crate) fn call(&mut self, name: &str, arguments: &Value) {
        self.part(Part::Call);
        self.item.calls += 1;
        if self.item.calls == 2 {
            self.part(Part::ParallelCalls);
        }
        let notation = self.profile.notation;
        // These repeat the name in the call's result, where the wire may have only an id.
        for _ in 0..=u8::from(notation == Notation::TypeScript) {
            self.text(name);
        }
        let as_written =
            matches!(notation, Notation::TypeScript | Notation::Json | Notation::IndentedJson);
        let parsed = arguments.as_str().filter(|_| !as_written).and_then(json::parse);
        match parsed.as_ref().unwrap_or(arguments) {
            Value::String(text) => self.text(text),
            arguments => {
                let tagged = entries(arguments).filter(|_| !as_written);
                self.item.tally.add_parts(Part::Argument, tagged.count());
                self.value(arguments);
            }
        }
    }

    pub(crate) fn value(&mut self, value: &Value) {
        self.written(&self.profile.notation.value(value));
    }

    pub(crate) fn output_schema(&mut self, schema: &Value) {
        self.part(Part::OutputSchema);
        self.written(&self.profile.notation.output_schema(schema));
    }
}

/// Reasoning and media.
impl Meter<'_> {
    /// Where reasoning is `sealed`, its `visible` text is at most a summary of it.
    pub(crate) fn reasoning(&mut self, visible: &str, sealed: &str) {
        let visible = self.count(visible);
        if sealed.is_empty() {
            self.item.reasoning.counted += visible;
        } else {
            let at_least =
                usize::try_from(visible).unwrap_or(usize::MAX).saturating_mul(SEALED_PER_TOKEN);
            let content = sealed.len().saturating_sub(self.profile.seal_envelope);
            self.item.reasoning.add_parts(Part::SealedCharacter, content.max(at_least));
        }
    }

    /// Media at a `data:` URL, or out of reach at any other.
    pub(crate) fn linked(&mut self, url: &str, detail: &Value) {
        match url.strip_prefix("data:") {
            Some(inline) => {
                self.inline(inline.split([';', ',']).next().unwrap_or_default(), url, detail)
            }
            None => self.unmeasured(Unmeasured::Url),
        }
    }

    /// Base64 media. What the bytes are outranks what `media_type` says.
    pub(crate) fn inline(&mut self, media_type: &str, data: &str, detail: &Value) {
        data.hash(&mut self.digest);
        let detail = detail.as_str().map_or(self.detail, Detail::named);
        let bytes = media::decode(data).unwrap_or_else(|| data.into());
        let kind = media_type.split('/').next().unwrap_or_default().to_ascii_lowercase();
        if bytes.starts_with(b"%PDF") || media_type == "application/pdf" {
            self.pdf(&bytes, detail);
        } else if kind == "audio" || kind == "video" {
            self.clip(&bytes, kind == "video", detail);
        } else if let Some(size) = Size::of(&bytes).or((kind == "image").then_some(Size::UNKNOWN)) {
            self.part(Part::Image);
            self.tokens(self.profile.image.tokens(size, detail));
        } else {
            self.part(Part::Document);
            self.text(&String::from_utf8_lossy(&bytes));
        }
    }

    fn pdf(&mut self, file: &[u8], detail: Detail) {
        let pdf = Pdf::survey(file);
        let page = match self.profile.image {
            Rule::Grid if detail != Detail::Auto => Rule::Grid.tokens(Size::PAGE, detail),
            _ => self.profile.page,
        };
        self.item.tally.add_parts(Part::PdfPage, pdf.pages.try_into().unwrap_or(usize::MAX));
        // Where a page has no price of its own, one with a picture is sent as an image.
        let pictures = if page == 0.0 { pdf.images.min(pdf.pages) } else { 0 };
        let pictured = pictures as f64 * self.profile.image.tokens(Size::PAGE, Detail::High);
        self.tokens(pdf.pages as f64 * page + pictured + pdf.text_tokens(self.profile.tokenizer));
    }

    fn clip(&mut self, clip: &[u8], is_video: bool, detail: Detail) {
        self.part(Part::Clip);
        let seconds = clip::seconds(clip);
        // Gemini 2.5 charges for sound even when there is none (recorded).
        let (frame, silence_is_free) = match (self.profile.image, detail) {
            (Rule::Grid, Detail::High | Detail::UltraHigh) => (280.0, true),
            (rule, _) => (self.profile.video_second, !matches!(rule, Rule::Flat)),
        };
        if is_video {
            self.tokens((seconds * self.frames_a_second).ceil() * frame);
        }
        if !is_video || !silence_is_free || clip::has_sound(clip) {
            self.tokens(seconds * self.profile.audio_second);
        }
    }
}
