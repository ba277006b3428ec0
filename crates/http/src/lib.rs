//! The HTTP client for a server that the config names.

use reqwest::{Client, redirect::Policy};
use url::{Host, Url};

/// It follows no redirect, which could take a secret elsewhere. For `https`, this blocks to read the certificates.
pub fn client(url: &Url) -> reqwest::Result<Client> {
    // It fails only if a provider is in place already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder().redirect(Policy::none());
    if url.scheme() == "http" {
        // A machine without certificates can still reach a local server.
        builder = builder.tls_certs_only([]);
    }
    if is_this_machine(url) {
        builder = builder.no_proxy();
    }
    builder.build()
}

/// A server that listens on every address gives the unspecified one as its own.
fn is_this_machine(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback() || address.is_unspecified(),
        None => false,
    }
}
