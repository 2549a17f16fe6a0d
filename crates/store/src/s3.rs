//! Blobs as the objects under one prefix of an S3 bucket, each named by its hash.

use std::{
    error::Error,
    io::{self, Read, Seek, Write},
    ops::Range,
    path::PathBuf,
    time::Duration,
};

use futures_util::TryStreamExt;
use object_store::{
    BackoffConfig, ClientConfigKey, GetOptions, GetRange, ObjectStore, ObjectStoreExt, RetryConfig,
    WriteMultipart,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key},
    path::Path,
};
use sekisho_protocol::Digest;
use sha2::{Digest as _, Sha256};

use crate::{BlobError, Blobs, StoredBlob, background::Background};

/// A blob of up to this size goes in one request, and a larger one in parts.
const PART_BYTES: u64 = 8 << 20;
/// S3's limit.
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
const RETRY_FOR: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// The client's own default would cut a part off on a slow line.
const REQUEST_TIMEOUT: &str = "5m";

/// Each names a source of credentials. With none, the client would ask the machine's metadata
/// service, and act under whatever role that hands out.
const CREDENTIALS: [Key; 5] = [
    Key::AccessKeyId,
    Key::WebIdentityTokenFile,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::MetadataEndpoint,
];

pub struct S3Blobs {
    client: AmazonS3,
    bucket: String,
    prefix: Path,
    /// Where a large blob waits until its hash, and so its name, is known.
    scratch: PathBuf,
    background: Background,
}

impl S3Blobs {
    /// `place` is `BUCKET/PREFIX`. Of `variables`, those that start with `AWS_` say how to reach it.
    pub fn open(
        place: &str,
        variables: impl IntoIterator<Item = (String, String)>,
        scratch: PathBuf,
    ) -> Result<Self, BlobError> {
        let open = || {
            let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
            if bucket.is_empty() {
                return Err(io::Error::other("name a bucket, as in s3://BUCKET/PREFIX"));
            }
            Ok(Self {
                client: connect(bucket, variables)?,
                bucket: bucket.to_owned(),
                prefix: Path::parse(prefix).map_err(io::Error::other)?,
                background: Background::get()?,
                scratch,
            })
        };
        open().map_err(|cause| BlobError::Io {
            action: "use",
            place: format!("s3://{place}"),
            cause,
        })
    }

    fn path(&self, digest: Digest) -> Path {
        Path::from_iter(self.prefix.parts().chain([digest.to_string().into()]))
    }

    fn place(&self, path: &Path) -> String {
        format!("s3://{}/{path}", self.bucket)
    }

    fn failed_to(&self, action: &'static str, path: &Path, cause: io::Error) -> BlobError {
        let cause = io::Error::new(cause.kind(), explain(&cause));
        BlobError::Io { action, place: self.place(path), cause }
    }

    async fn upload(&self, content: &mut dyn Read) -> io::Result<StoredBlob> {
        let mut part = read_part(content)?;
        if (part.len() as u64) < PART_BYTES {
            let blob = StoredBlob { digest: Digest::of(&part), size: part.len() as u64 };
            self.client.put(&self.path(blob.digest), part.into()).await?;
            return Ok(blob);
        }
        let (mut spool, mut hasher) = (tempfile::tempfile_in(&self.scratch)?, Sha256::new());
        while !part.is_empty() {
            hasher.update(&part);
            spool.write_all(&part)?;
            part = read_part(content)?;
        }
        let size = spool.stream_position()?;
        let blob = StoredBlob { digest: Digest(hasher.finalize().into()), size };
        spool.rewind()?;
        self.upload_in_parts(blob, &mut spool).await.map(|()| blob)
    }

    async fn upload_in_parts(&self, blob: StoredBlob, content: &mut dyn Read) -> io::Result<()> {
        let part_bytes = PART_BYTES.max(blob.size.div_ceil(MAX_PARTS));
        let mut upload = WriteMultipart::new_with_chunk_size(
            self.client.put_multipart(&self.path(blob.digest)).await?,
            usize::try_from(part_bytes).map_err(io::Error::other)?,
        );
        let sent = async {
            while let Some(part) = Some(read_part(content)?).filter(|part| !part.is_empty()) {
                upload.wait_for_capacity(PARTS_AT_ONCE).await?;
                upload.put(part.into());
            }
            io::Result::Ok(upload.wait_for_capacity(0).await?)
        };
        match sent.await {
            Ok(()) => Ok(upload.finish().await.map(drop)?),
            Err(error) => {
                // Parts that are left behind are billed. If this fails too, the first cause counts.
                let _ = upload.abort().await;
                Err(error)
            }
        }
    }

    /// The client goes on after a break only in a request's first [`RETRY_FOR`], and a large file
    /// may take longer than even [`REQUEST_TIMEOUT`]. So each request that brought anything earns another.
    async fn download(&self, path: &Path, to: &mut dyn Write) -> io::Result<Digest> {
        let (mut hasher, mut received) = (Sha256::new(), 0);
        loop {
            let start = received;
            let range = (start > 0).then_some(GetRange::Offset(start));
            let options = GetOptions { range, ..GetOptions::default() };
            let mut pieces = self.client.get_opts(path, options).await?.into_stream();
            loop {
                match pieces.try_next().await {
                    Ok(Some(piece)) => {
                        hasher.update(&piece);
                        to.write_all(&piece)?;
                        received += piece.len() as u64;
                    }
                    Ok(None) => return Ok(Digest(hasher.finalize().into())),
                    Err(_) if received > start => break,
                    Err(error) => return Err(error.into()),
                }
            }
        }
    }
}

impl Blobs for S3Blobs {
    fn put(&self, content: &mut dyn Read) -> Result<StoredBlob, BlobError> {
        let stored = self.background.wait(self.upload(content));
        stored.map_err(|cause| self.failed_to("store a file in", &self.prefix, cause))
    }

    fn copy(&self, digest: Digest, to: &mut dyn Write) -> Result<(), BlobError> {
        let path = self.path(digest);
        match self.background.wait(self.download(&path, to)) {
            Ok(found) if found == digest => Ok(()),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(self.failed_to("copy", &path, cause))
            }
            _ => Err(BlobError::Damaged { place: self.place(&path) }),
        }
    }

    fn read(&self, digest: Digest, part: Range<u64>) -> Result<Vec<u8>, BlobError> {
        let (path, length) = (self.path(digest), part.end - part.start);
        match self.background.wait(self.client.get_range(&path, part)).map_err(io::Error::from) {
            Ok(bytes) if bytes.len() as u64 == length => Ok(bytes.into()),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(self.failed_to("read", &path, cause))
            }
            _ => Err(BlobError::Damaged { place: self.place(&path) }),
        }
    }

    fn list(&self) -> Result<Vec<StoredBlob>, BlobError> {
        let listed = self.background.wait(self.client.list_with_delimiter(Some(&self.prefix)));
        let listed = listed.map_err(|cause| self.failed_to("list", &self.prefix, cause.into()))?;
        let blobs = listed.objects.into_iter().filter_map(|object| {
            Some(StoredBlob {
                digest: object.location.filename()?.parse().ok()?,
                size: object.size,
            })
        });
        Ok(blobs.collect())
    }

    fn remove(&self, digest: Digest) -> Result<(), BlobError> {
        let path = self.path(digest);
        let removed = self.background.wait(self.client.delete(&path));
        removed.map_err(|cause| self.failed_to("remove", &path, cause.into()))
    }
}

fn connect(
    bucket: &str,
    variables: impl IntoIterator<Item = (String, String)>,
) -> io::Result<AmazonS3> {
    let builder = AmazonS3Builder::new()
        .with_config(Key::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT)
        .with_retry(RetryConfig {
            retry_timeout: RETRY_FOR,
            // The client's ten would be used up within a few seconds.
            max_retries: 1000,
            backoff: BackoffConfig { max_backoff: LONGEST_PAUSE, ..BackoffConfig::default() },
        })
        // Not every server that speaks S3 has it.
        .with_disable_bulk_delete(true);
    let settings = variables.into_iter().filter_map(|(name, value)| {
        let is_set = name.starts_with("AWS_") && !value.is_empty();
        Some((name.to_ascii_lowercase().parse::<Key>().ok().filter(|_| is_set)?, value))
    });
    let builder = settings.fold(builder, |builder, (key, value)| builder.with_config(key, value));
    let has = |key: &Key| builder.get_config_value(key).is_some();
    let is_whole = |key: &Key| match key {
        Key::WebIdentityTokenFile => has(&Key::RoleArn),
        Key::ContainerCredentialsFullUri => has(&Key::ContainerAuthorizationTokenFile),
        _ => true,
    };
    if !CREDENTIALS.iter().any(|key| has(key) && is_whole(key)) {
        return Err(io::Error::other(
            "there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
             AWS_METADATA_ENDPOINT to use the machine's own role",
        ));
    }
    let endpoint =
        [Key::S3Endpoint, Key::Endpoint].iter().find_map(|it| builder.get_config_value(it));
    // The client's errors would print them.
    if endpoint.as_ref().is_some_and(|endpoint| endpoint.contains('@')) {
        return Err(io::Error::other("take the credentials out of AWS_ENDPOINT_URL"));
    }
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    // An error means that one has been installed already.
    #[allow(deprecated, reason = "the other provider needs cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Ok(builder.with_bucket_name(bucket).with_allow_http(is_plain).build()?)
}

/// The client quotes the whole of a refusal, in which S3 repeats the session token. Of a failure to
/// connect, it leaves out the cause.
fn explain(error: &io::Error) -> String {
    let text = error.to_string();
    let element = |tag| Some(text.split_once(tag)?.1.split_once('<')?.0);
    if let Some(code) = element("<Code>") {
        return format!("S3 says {code}: {}", element("<Message>").unwrap_or_default());
    }
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    match root.map(ToString::to_string) {
        Some(root) if !text.contains(&root) => format!("{text}: {root}"),
        _ => text,
    }
}

fn read_part(content: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    content.take(PART_BYTES).read_to_end(&mut part).map(|_| part)
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        net::TcpListener,
        thread,
    };

    use super::*;

    const TOKEN: &str = "hunter2-of-the-session";

    fn open_at(endpoint: &str) -> Result<S3Blobs, BlobError> {
        let variables = [
            ("AWS_ENDPOINT_URL", endpoint),
            ("AWS_ACCESS_KEY_ID", "tester"),
            ("AWS_SECRET_ACCESS_KEY", "secret"),
            ("AWS_SESSION_TOKEN", TOKEN),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        S3Blobs::open("bucket", variables, PathBuf::new())
    }

    /// On a server that replies to the head of each request, and hangs up.
    fn served_by(reply_to: fn(&str) -> String) -> S3Blobs {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let blobs = open_at(&format!("http://{}", listener.local_addr().unwrap())).unwrap();
        thread::spawn(move || {
            for mut client in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&client).lines().map(Result::unwrap);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                client.write_all(reply_to(&head).as_bytes()).unwrap();
            }
        });
        blobs
    }

    #[test]
    fn no_error_shows_a_credential() {
        let blobs = served_by(|_| {
            format!(
                "HTTP/1.1 400 Bad Request\r\n\r\n<Error><Code>ExpiredToken</Code>\
                 <Message>It has expired.</Message><Token-0>{TOKEN}</Token-0></Error>"
            )
        });

        let refused = blobs.copy(Digest::of(""), &mut io::sink()).unwrap_err().to_string();
        let mistaken = open_at("http://me:hunter2@127.0.0.1").err().unwrap().to_string();

        assert!(refused.ends_with(": S3 says ExpiredToken: It has expired."), "{refused}");
        assert!(!(refused + &mistaken).contains("hunter2"));
    }

    /// Without an ETag the client gives up at once, as it does late in a long download.
    #[test]
    fn a_download_that_breaks_off_goes_on_from_there() {
        let blobs = served_by(|head| {
            let reply = match head.contains("bytes=4-") {
                false => "200 OK\r\nContent-Length: 8\r\n\r\nlow ",
                true => "206 \r\nContent-Length: 4\r\nContent-Range: bytes 4-7/8\r\n\r\ntide",
            };
            format!("HTTP/1.1 {reply}")
        });

        let mut copy = Vec::new();
        blobs.copy(Digest::of("low tide"), &mut copy).unwrap();

        assert_eq!(copy, b"low tide");
    }
}
