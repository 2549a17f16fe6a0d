//! The `OTEL_*` variables, read as OpenTelemetry's specification says.
//!
//! A value that cannot be understood gets a warning and counts as unset. Where that would send
//! spans to the wrong place, nothing is sent.

use std::{collections::BTreeMap, env, time::Duration};

use percent_encoding::percent_decode_str;
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};

use crate::context::Trace;

const GRPC_METHOD: &str = "opentelemetry.proto.collector.trace.v1.TraceService/Export";
/// The specification's 2,048 would overflow when a `rerun` reuses a large fan-out at one stroke.
const QUEUE_SPANS: usize = 65_536;

pub(crate) struct Settings {
    pub url: Url,
    pub protocol: Protocol,
    pub headers: HeaderMap,
    pub gzip: bool,
    /// For one batch, through all its tries.
    pub timeout: Duration,
    /// Paths of PEM files.
    pub certificate: Option<String>,
    pub client_identity: [Option<String>; 2],
    pub resource: Resource,
    pub sampler: Sampler,
    pub delay: Duration,
    pub queue_spans: usize,
    pub batch_spans: usize,
}

pub(crate) type Resource = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Protocol {
    Protobuf,
    Json,
    Grpc,
}

pub(crate) struct Sampler {
    follows_parent: bool,
    ratio: f64,
}

impl Sampler {
    /// It goes by the trace's id, so a run is exported whole or not at all.
    pub(crate) fn takes(&self, trace: &Trace) -> bool {
        let [.., a, b, c, d] = trace.id;
        let is_drawn = f64::from(u32::from_be_bytes([a, b, c, d])) < self.ratio * 2f64.powi(32);
        trace.parent.filter(|_| self.follows_parent).map_or(is_drawn, |parent| parent.is_sampled)
    }
}

/// An empty value counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) struct Reader<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    /// They never quote a value, which may be a credential.
    pub warnings: Vec<String>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(variable: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { variable, warnings: Vec::new() }
    }

    /// `None` unless an endpoint or the exporter is named.
    pub(crate) fn settings(&mut self) -> Option<Settings> {
        if self.flag("OTEL_SDK_DISABLED") || !self.is_asked_for() {
            return None;
        }
        let protocols = [
            ("http/protobuf", Protocol::Protobuf),
            ("http/json", Protocol::Json),
            ("grpc", Protocol::Grpc),
        ];
        let protocol = self.choice(&self.otlp("PROTOCOL"), &protocols);
        let protocol = protocol.unwrap_or(Protocol::Protobuf);
        let gzip = self.choice(&self.otlp("COMPRESSION"), &[("gzip", true), ("none", false)]);
        let timeout = match self.number(&self.otlp("TIMEOUT"), 0).unwrap_or(10_000) {
            0 => u32::MAX,
            milliseconds => milliseconds,
        };
        let delay = self.number("OTEL_BSP_SCHEDULE_DELAY", 0).unwrap_or(5_000);
        let mut size = |name, usual| self.number(name, 1).map_or(usual, |spans| spans as usize);
        let queue_spans = size("OTEL_BSP_MAX_QUEUE_SIZE", QUEUE_SPANS);
        let batch_spans = size("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512).min(queue_spans);
        let path = |option| (self.variable)(&self.otlp(option));
        Some(Settings {
            certificate: path("CERTIFICATE"),
            client_identity: ["CLIENT_CERTIFICATE", "CLIENT_KEY"].map(path),
            url: self.url(protocol)?,
            headers: self.headers(),
            resource: self.resource(),
            sampler: self.sampler(),
            gzip: gzip.unwrap_or(false),
            timeout: Duration::from_millis(timeout.into()),
            delay: Duration::from_millis(delay.into()),
            protocol,
            queue_spans,
            batch_spans,
        })
    }

    pub(crate) fn resource(&mut self) -> Resource {
        let own = [("service.name", "sekisho"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let mut resource = Resource::from(own.map(|(key, value)| (key.into(), value.into())));
        let expected = "a list of KEY=VALUE";
        resource.extend(self.read("OTEL_RESOURCE_ATTRIBUTES", expected, pairs).unwrap_or_default());
        let service = (self.variable)("OTEL_SERVICE_NAME");
        resource.extend(service.map(|name| ("service.name".to_owned(), name)));
        resource
    }

    fn is_asked_for(&mut self) -> bool {
        const EXPORTERS: &str = "OTEL_TRACES_EXPORTER";
        let Some(list) = (self.variable)(EXPORTERS).map(|list| list.to_lowercase()) else {
            return (self.variable)(&self.otlp("ENDPOINT")).is_some();
        };
        let mut names = list.split(',').map(str::trim);
        if names.clone().any(|name| name != "otlp" && name != "none") {
            self.warnings.push(format!("of the exporters in {EXPORTERS}, Sekisho has only `otlp`"));
        }
        names.any(|name| name == "otlp")
    }

    fn url(&mut self, protocol: Protocol) -> Option<Url> {
        let (name, is_grpc) = (self.otlp("ENDPOINT"), protocol == Protocol::Grpc);
        let text = match (self.variable)(&name) {
            None => format!("http://localhost:{}", if is_grpc { 4317 } else { 4318 }),
            Some(host) if is_grpc && !host.contains("://") => {
                let scheme = if self.flag(&self.otlp("INSECURE")) { "http" } else { "https" };
                format!("{scheme}://{host}")
            }
            Some(url) => url,
        };
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let Some(mut url) = url else {
            self.warnings.push(format!(
                "no trace is exported, since {name} is not a URL such as http://localhost:4318"
            ));
            return None;
        };
        if is_grpc {
            url.set_path(GRPC_METHOD);
        } else if !name.contains("TRACES") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        Some(url)
    }

    fn headers(&mut self) -> HeaderMap {
        let header = |(name, value): (String, String)| {
            let mut value = HeaderValue::try_from(value).ok()?;
            value.set_sensitive(true);
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let parse = |text: &str| pairs(text)?.into_iter().map(header).collect();
        self.read(&self.otlp("HEADERS"), "a list of HEADER=VALUE", parse).unwrap_or_default()
    }

    fn sampler(&mut self) -> Sampler {
        let samplers = [
            ("always_on", (false, Some(1.0))),
            ("always_off", (false, Some(0.0))),
            ("traceidratio", (false, None)),
            ("parentbased_always_on", (true, Some(1.0))),
            ("parentbased_always_off", (true, Some(0.0))),
            ("parentbased_traceidratio", (true, None)),
        ];
        let (follows_parent, ratio) =
            self.choice("OTEL_TRACES_SAMPLER", &samplers).unwrap_or((true, Some(1.0)));
        let parse = |text: &str| text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
        let ratio = ratio.or_else(|| self.read("OTEL_TRACES_SAMPLER_ARG", "from 0 to 1", parse));
        Sampler { follows_parent, ratio: ratio.unwrap_or(1.0) }
    }

    /// The variable that decides an option of the exporter: the one for traces, if that is set.
    fn otlp(&self, option: &str) -> String {
        let own = format!("OTEL_EXPORTER_OTLP_TRACES_{option}");
        if (self.variable)(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{option}") }
    }

    fn flag(&mut self, name: &str) -> bool {
        self.choice(name, &[("true", true), ("false", false)]).unwrap_or(false)
    }

    fn number(&mut self, name: &str, least: u32) -> Option<u32> {
        let parse = |text: &str| text.parse().ok().filter(|&number| number >= least);
        self.read(name, &format!("a whole number from {least}"), parse)
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.read(name, &format!("one of {}", words.join(", ")), |text| {
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|choice| choice.1)
        })
    }

    fn read<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let value = parse(&(self.variable)(name)?);
        if value.is_none() {
            self.warnings.push(format!("{name} is ignored, since it is not {expected}"));
        }
        value
    }
}

/// `a=1,b=x%20y`.
fn pairs(text: &str) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into());
    let pair = |entry: &str| {
        let (key, value) = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
        decode(key).zip(decode(value))
    };
    text.split(',').filter(|entry| !entry.trim().is_empty()).map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `~` stands for `OTEL_EXPORTER_OTLP_`.
    fn read(variables: &str) -> (Option<Settings>, Vec<String>) {
        let variables = variables.replace('~', "OTEL_EXPORTER_OTLP_");
        let find = |name: &str| {
            let mut all = variables.split(' ').filter_map(|entry| entry.split_once('='));
            all.find(|entry| entry.0 == name).map(|entry| entry.1.to_owned())
        };
        let mut reader = Reader::new(&find);
        (reader.settings(), reader.warnings)
    }

    #[test]
    fn where_spans_go() {
        let grpc = |origin: &str| format!("{origin}/{GRPC_METHOD}");
        for (variables, url) in [
            ("OTEL_SERVICE_NAME=a", ""),
            ("OTEL_TRACES_EXPORTER=OTLP", "http://localhost:4318/v1/traces"),
            ("OTEL_TRACES_EXPORTER=otlp ~PROTOCOL=grpc", &grpc("http://localhost:4317")),
            ("~ENDPOINT=https://a", "https://a/v1/traces"),
            ("~ENDPOINT=http://a/b/", "http://a/b/v1/traces"),
            ("~ENDPOINT=http://a ~TRACES_ENDPOINT=http://b:1", "http://b:1/"),
            ("~ENDPOINT=a:1 ~PROTOCOL=grpc", &grpc("https://a:1")),
            ("~ENDPOINT=a:1 ~TRACES_PROTOCOL=grpc ~INSECURE=true", &grpc("http://a:1")),
            ("~ENDPOINT=a:1", ""),
            ("~ENDPOINT=http://a OTEL_SDK_DISABLED=True", ""),
            ("~ENDPOINT=http://a OTEL_SDK_DISABLED=1", "http://a/v1/traces"),
            ("~ENDPOINT=http://a OTEL_TRACES_EXPORTER=none", ""),
            ("~ENDPOINT=http://a OTEL_TRACES_EXPORTER=console", ""),
            ("~ENDPOINT=http://a OTEL_TRACES_EXPORTER=console,otlp", "http://a/v1/traces"),
        ] {
            let found = read(variables).0.map(|settings| settings.url.to_string());
            assert_eq!(found.unwrap_or_default(), url, "{variables}");
        }
    }

    #[test]
    fn a_bad_value_is_ignored_and_never_quoted() {
        let (settings, warnings) = read("~ENDPOINT=http://a ~HEADERS=hunter2 ~TIMEOUT=-1");

        assert_eq!(settings.unwrap().timeout, Duration::from_secs(10));
        assert_eq!(warnings.len(), 2);
        assert!(!warnings.concat().contains("hunter2"));
    }

    #[test]
    fn a_ratio_takes_its_share_of_runs() {
        let variables = "OTEL_TRACES_SAMPLER=traceidratio OTEL_TRACES_SAMPLER_ARG=0.25";
        let sampler = read(&format!("~ENDPOINT=http://a {variables}")).0.unwrap().sampler;
        let trace = |byte| Trace { id: [byte; 16], parent: None, state: None };

        assert_eq!((0..=u8::MAX).filter(|&byte| sampler.takes(&trace(byte))).count(), 64);
    }
}
