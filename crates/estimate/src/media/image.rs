//! What an image costs, by each provider's published formula.

#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    /// OpenAI: 512-pixel tiles, after fitting in 2,048 pixels and a short side of 768.
    Tiles { base: u32, per_tile: u32 },
    /// Square patches, after shrinking to `max_edge` pixels and `max` patches (`max_original`
    /// unless the request asks for `high` or `low` detail).
    Patches { side: u32, max_edge: u32, max: u32, max_original: u32, each: f64 },
    /// Gemini 2.0: 258 for a small image; else for each crop, and once more for the whole.
    Crops,
    /// Gemini 2.5: 258, or crops at high resolution.
    Flat,
    /// Gemini 3: the largest grid of the image's shape that fits the resolution's budget.
    Grid,
}

/// OpenAI's `detail`, or Gemini's `mediaResolution`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Detail {
    Low,
    Medium,
    #[default]
    Auto,
    High,
    UltraHigh,
}

impl Detail {
    pub(crate) fn named(name: &str) -> Self {
        match name.to_ascii_lowercase().trim_start_matches("media_resolution_") {
            "low" => Self::Low,
            "medium" => Self::Medium,
            "high" => Self::High,
            "ultra_high" => Self::UltraHigh,
            _ => Self::Auto,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    width: f64,
    height: f64,
}

impl Size {
    /// Stands in for an image that cannot be read: a photograph, which every rule shrinks or caps.
    pub(crate) const UNKNOWN: Self = Self { width: 2048.0, height: 1536.0 };
    /// A sheet of A4 at 144 dots an inch.
    pub(crate) const PAGE: Self = Self { width: 1190.0, height: 1684.0 };

    pub(crate) fn of(image: &[u8]) -> Option<Self> {
        let size =
            imagesize::blob_size(image).ok().filter(|size| size.width.min(size.height) > 0)?;
        Some(Self { width: size.width as f64, height: size.height as f64 })
    }

    fn shrunk(self, factor: f64) -> Self {
        let scale = |side: f64| (side * factor.min(1.0)).round().max(1.0);
        Self { width: scale(self.width), height: scale(self.height) }
    }

    fn long(self) -> f64 {
        self.width.max(self.height)
    }

    fn short(self) -> f64 {
        self.width.min(self.height)
    }

    fn squares(self, side: f64) -> f64 {
        (self.width / side).ceil() * (self.height / side).ceil()
    }

    pub(crate) fn grid(self, budget: f64) -> f64 {
        let across = |ratio: f64| (budget * ratio).sqrt().floor().max(1.0);
        (across(self.width / self.height) * across(self.height / self.width)).min(budget)
    }
}

impl Rule {
    pub(crate) fn tokens(self, size: Size, detail: Detail) -> f64 {
        match (self, detail) {
            (Self::Tiles { base, .. }, Detail::Low) => base.into(),
            (Self::Tiles { base, per_tile }, _) => {
                let size = size.shrunk((2048.0 / size.long()).min(768.0 / size.short()));
                f64::from(base) + f64::from(per_tile) * size.squares(512.0)
            }
            (Self::Patches { side, max_edge, max, max_original, each }, _) => {
                let max = if detail == Detail::Auto { max_original } else { max };
                let size = size.shrunk(f64::from(max_edge) / size.long());
                size.squares(side.into()).min(max.into()) * each
            }
            (Self::Crops, _) | (Self::Flat, Detail::High) if size.long() > 384.0 => {
                let size = size.shrunk(3072.0 / size.long());
                258.0 * (1.0 + size.squares((size.short() / 1.5).floor().clamp(256.0, 768.0)))
            }
            (Self::Crops | Self::Flat, _) => 258.0,
            (Self::Grid, Detail::Low) => size.grid(280.0),
            (Self::Grid, Detail::Medium) => size.grid(560.0),
            (Self::Grid, Detail::Auto | Detail::High) => size.grid(1120.0),
            (Self::Grid, Detail::UltraHigh) => size.grid(2240.0),
        }
    }
}
