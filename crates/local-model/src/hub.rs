//! Downloads into the cache that Hugging Face's own clients use.
//!
//! Their Rust client brings either OpenSSL, aws-lc or a fixed list of TLS roots, and we want none.

use std::{
    env, fmt,
    fs::{self, File},
    io::{self, IsTerminal},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use reqwest::{
    Method, StatusCode,
    blocking::{Client, Response},
    header::RANGE,
    redirect::Policy,
};

use crate::{
    LoadError,
    source::{first_file, is_plain_name},
};

const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const MAX_REDIRECTS: usize = 10;

pub(crate) struct Repository {
    name: String,
    endpoint: String,
    /// Holds `refs/main`, `blobs/<etag>` and the links `snapshots/<commit>/<file>`.
    folder: PathBuf,
    locks: PathBuf,
    token: Option<String>,
    timeout: Duration,
    offline: bool,
}

/// One version of one file.
struct Version {
    commit: String,
    etag: String,
}

impl Repository {
    pub(crate) fn new(
        name: &str,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, LoadError> {
        let variable = |name| environment(name).filter(|value| !value.is_empty());
        let (owner, model) = (name.split_once('/'))
            .filter(|(owner, model)| is_plain_name(owner) && is_plain_name(model))
            .ok_or_else(|| LoadError::BadName(name.to_owned()))?;
        let path = |name| variable(name).map(PathBuf::from);
        let home = path("HF_HOME").unwrap_or_else(|| {
            let usual = || env::home_dir().unwrap_or_default().join(".cache");
            path("XDG_CACHE_HOME").unwrap_or_else(usual).join("huggingface")
        });
        let cache = path("HF_HUB_CACHE").unwrap_or_else(|| home.join("hub"));
        let folder = format!("models--{owner}--{model}");
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok());
        Ok(Self {
            name: name.to_owned(),
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            folder: cache.join(&folder),
            locks: cache.join(".locks").join(&folder),
            token: variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok()),
            timeout: Duration::from_secs(timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS)),
            offline: variable("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "true", "yes"].contains(&&*value.to_lowercase())),
        })
    }

    /// The first of `names` that is cached, or else the first that can be downloaded.
    ///
    /// The cached commit is kept to, so a model never changes between runs or needs the network twice.
    pub(crate) fn file(&self, names: &[&str]) -> Result<Option<PathBuf>, LoadError> {
        let commit = fs::read_to_string(self.folder.join("refs/main")).unwrap_or_default();
        let revision = Some(commit.trim()).filter(|commit| is_plain_name(commit));
        if let Some(cached) = revision.and_then(|commit| first_file(&self.snapshot(commit), names))
        {
            return Ok(Some(cached));
        }
        for name in names {
            let url = self.url(revision.unwrap_or("main"), name);
            let fetched = self
                .version(&url)
                .and_then(|version| version.map(|version| self.fetch(name, &version)).transpose());
            let failed = |error| LoadError::Download { url, cause: with_causes(&error) };
            if let Some(path) = fetched.map_err(failed)? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    fn url(&self, revision: &str, file: &str) -> String {
        format!("{self}/resolve/{revision}/{file}")
    }

    fn version(&self, url: &str) -> io::Result<Option<Version>> {
        // The hub describes a large file in its redirect to the host that stores it.
        let within_the_hub = Policy::custom(|hop| {
            let same_origin = hop.previous().iter().all(|url| url.origin() == hop.url().origin());
            if same_origin && hop.previous().len() < MAX_REDIRECTS {
                hop.follow()
            } else {
                hop.stop()
            }
        });
        let response = self.send(Method::HEAD, url, within_the_hub, 0)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let response = accepted(response)?;
        let header = |name: &str| {
            let value = response.headers().get(name)?.to_str().ok()?;
            let value = value.trim_start_matches("W/").trim_matches('"');
            is_plain_name(value).then(|| value.to_owned())
        };
        match (header("x-repo-commit"), header("x-linked-etag").or_else(|| header("etag"))) {
            (Some(commit), Some(etag)) => Ok(Some(Version { commit, etag })),
            _ => Err(io::Error::other("the answer is not a model hub's; check HF_ENDPOINT")),
        }
    }

    fn fetch(&self, name: &str, Version { commit, etag }: &Version) -> io::Result<PathBuf> {
        let [blobs, refs] = ["blobs", "refs"].map(|part| self.folder.join(part));
        let snapshot = self.snapshot(commit);
        for folder in [&blobs, &refs, &snapshot, &self.locks] {
            fs::create_dir_all(folder).map_err(|error| {
                io::Error::other(format!("cannot create {}: {error}", folder.display()))
            })?;
        }
        let lock = File::create(self.locks.join(format!("{etag}.lock")))?;
        lock.lock()?;

        let blob = blobs.join(etag);
        if !blob.is_file() {
            let partial = blobs.join(format!("{etag}.incomplete"));
            self.download(name, commit, &partial)?;
            fs::rename(partial, blob)?;
        }
        let link = snapshot.join(name);
        if !link.is_symlink() {
            symlink(Path::new("../../blobs").join(etag), &link)?;
        }
        fs::write(refs.join("main"), commit)?;
        Ok(link)
    }

    /// Goes on from where an interrupted download stopped.
    fn download(&self, name: &str, commit: &str, partial: &Path) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(partial)?;
        // The last byte is fetched again, since a range that starts at the end is an error.
        let kept = file.metadata()?.len().saturating_sub(1);
        let url = self.url(commit, name);
        let response = accepted(self.send(Method::GET, &url, Policy::default(), kept)?)?;
        let kept = if response.status() == StatusCode::PARTIAL_CONTENT { kept } else { 0 };
        file.set_len(kept)?;

        let total = kept + response.content_length().unwrap_or(0);
        let message = format!("Downloading {}/{name}", self.name);
        if !io::stderr().is_terminal() {
            eprintln!("{message} ({})", HumanBytes(total));
        }
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}");
        let bar = ProgressBar::new(total)
            .with_style(style.map_err(io::Error::other)?)
            .with_message(message)
            .with_position(kept);
        io::copy(&mut bar.wrap_read(response), &mut file)?;
        file.sync_all()
    }

    fn send(
        &self,
        method: Method,
        url: &str,
        redirects: Policy,
        from: u64,
    ) -> io::Result<Response> {
        if self.offline {
            return Err(io::Error::other("it is not in the cache, and HF_HUB_OFFLINE is set"));
        }
        // Fails only if the process has a provider already.
        #[allow(deprecated, reason = "the other provider needs cmake")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder().redirect(redirects).timeout(self.timeout).build();
        let mut request = client.map_err(io::Error::other)?.request(method, url);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.trim());
        }
        if from > 0 {
            request = request.header(RANGE, format!("bytes={from}-"));
        }
        request.send().map_err(|error| io::Error::other(error.without_url()))
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.endpoint, self.name)
    }
}

fn accepted(response: Response) -> io::Result<Response> {
    match response.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(io::Error::other(
            format!("HTTP {status}; check the name, and set HF_TOKEN if the model is gated"),
        )),
        status if status.as_u16() >= 400 => Err(io::Error::other(format!("HTTP {status}"))),
        _ => Ok(response),
    }
}

fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::{Router, extract::Request, response::IntoResponse, routing::get};
    use tempfile::TempDir;
    use tokio::{net::TcpListener, runtime::Runtime};

    use super::*;

    const CONTENT: &str = "0123456789";

    /// Its `Range`, and whether it carried a token.
    type Download = (Option<String>, bool);

    /// Like the real one, it describes a file in a redirect to another origin.
    struct Hub {
        url: String,
        downloads: Arc<Mutex<Vec<Download>>>,
        _runtime: Runtime,
    }

    impl Hub {
        fn start() -> Self {
            let runtime = Runtime::new().unwrap();
            let serve = |router: Router| {
                let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
                let url = format!("http://{}", listener.local_addr().unwrap());
                runtime.spawn(axum::serve(listener, router).into_future());
                url
            };
            let downloads = Arc::<Mutex<Vec<_>>>::default();
            let log = Arc::clone(&downloads);
            let storage = serve(Router::new().fallback(async move |request: Request| {
                let headers = request.headers();
                let range = headers.get(RANGE).map(|range| range.to_str().unwrap().to_owned());
                log.lock().unwrap().push((range.clone(), headers.contains_key("authorization")));
                match range
                    .map(|range| range.trim_matches(char::is_alphabetic).replace(['=', '-'], ""))
                {
                    Some(from) => (StatusCode::PARTIAL_CONTENT, &CONTENT[from.parse().unwrap()..]),
                    None => (StatusCode::OK, CONTENT),
                }
            }));
            let describe = async move || {
                let headers =
                    [("location", &*storage), ("x-repo-commit", "c0"), ("x-linked-etag", "\"e7\"")];
                (StatusCode::FOUND, headers).into_response()
            };
            let url = serve(Router::new().route("/a/b/resolve/{revision}/weights", get(describe)));
            Self { url, downloads, _runtime: runtime }
        }

        fn repository(&self, home: &TempDir) -> Repository {
            let environment = |name: &str| match name {
                "HF_HOME" => Some(home.path().display().to_string()),
                "HF_ENDPOINT" => Some(self.url.clone()),
                "HF_TOKEN" => Some("token".to_owned()),
                _ => None,
            };
            Repository::new("a/b", environment).unwrap()
        }
    }

    #[test]
    fn a_file_lands_in_the_shared_cache_and_then_needs_no_network() {
        let (hub, home) = (Hub::start(), TempDir::new().unwrap());
        let repository = hub.repository(&home);

        let path = repository.file(&["absent", "weights"]).unwrap().unwrap();

        assert_eq!(path, home.path().join("hub/models--a--b/snapshots/c0/weights"));
        assert_eq!(fs::read_link(&path).unwrap(), Path::new("../../blobs/e7"));
        assert_eq!(fs::read_to_string(&path).unwrap(), CONTENT);
        assert_eq!(*hub.downloads.lock().unwrap(), [(None, false)], "the token stays with the hub");
        drop(hub);
        assert_eq!(repository.file(&["absent", "weights"]).unwrap(), Some(path));
        assert!(matches!(repository.file(&["absent"]), Err(LoadError::Download { .. })));
    }

    #[test]
    fn an_interrupted_download_goes_on() {
        let (hub, home) = (Hub::start(), TempDir::new().unwrap());
        let blobs = home.path().join("hub/models--a--b/blobs");
        fs::create_dir_all(&blobs).unwrap();
        fs::write(blobs.join("e7.incomplete"), &CONTENT[..6]).unwrap();

        let path = hub.repository(&home).file(&["weights"]).unwrap().unwrap();

        assert_eq!(fs::read_to_string(path).unwrap(), CONTENT);
        assert_eq!(*hub.downloads.lock().unwrap(), [(Some("bytes=5-".to_owned()), false)]);
    }

    #[test]
    fn a_name_cannot_lead_out_of_the_cache() {
        for name in ["a", "a/..", "a/b/c", "a/b?x", "a/"] {
            assert!(
                matches!(Repository::new(name, |_| None), Err(LoadError::BadName(_))),
                "{name}"
            );
        }
    }
}
