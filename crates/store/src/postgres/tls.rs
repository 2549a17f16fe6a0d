//! Which certificates of the database are accepted.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Debug)]
pub(super) enum Trust {
    /// The connection is private, but may be to an impostor.
    Anyone,
    /// Those in the file, or else the system's.
    Issuers { file: Option<PathBuf>, checks_name: bool },
}

impl Trust {
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        #[allow(deprecated, reason = "the other provider needs cmake")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let (issuers, checks_name) = match self {
            Self::Anyone => (None, false),
            Self::Issuers { file, checks_name } => (Some(issuers(file.as_ref())?), *checks_name),
        };
        let algorithms = provider.signature_verification_algorithms;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                issuers,
                checks_name,
                algorithms,
            }))
            .with_no_client_auth();
        Ok(MakeRustlsConnect::new(config))
    }
}

fn issuers(file: Option<&PathBuf>) -> Result<RootCertStore, String> {
    let certificates = match file {
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| format!("cannot read `sslrootcert` {}: {error}", file.display()))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut issuers = RootCertStore::empty();
    match issuers.add_parsable_certificates(certificates) {
        (0, _) => Err("there is no certificate to trust: name a PEM file as `sslrootcert`".into()),
        _ => Ok(issuers),
    }
}

#[derive(Debug)]
struct Verifier {
    issuers: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(issuers) = &self.issuers {
            let (parsed, algorithms) = (ParsedCertificate::try_from(certificate)?, self.algorithms);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                issuers,
                chain,
                now,
                algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
