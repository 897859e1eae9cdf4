//! Java's trust stores and key stores, and the system's certificates.

use std::ffi::{CString, c_long};
use std::fs::{self, File};
use std::io::Read;
use std::{env, ptr};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Buf;
use openssl_sys as ssl;

use crate::settings::Properties;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const MAX_STORE_BYTES: u64 = 16 << 20;
const HASHED_CERTIFICATES: &str = "/etc/ssl/certs";

/// Left to itself, each client parses the system's whole bundle of authorities and keeps it. From a
/// folder with OpenSSL's hashed names, it reads only the one that it needs.
pub(crate) fn trust_the_system_lazily(properties: &mut Properties) {
    let uses_tls = properties.get("security.protocol").is_some_and(|protocol| protocol.ends_with("SSL"));
    let is_chosen = properties.keys().any(|name| name.starts_with("ssl.ca."))
        || ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| env::var_os(name).is_some());
    let is_hashed = |file: fs::DirEntry| file.path().extension().is_some_and(|extension| extension == "0");
    if uses_tls && !is_chosen && fs::read_dir(HASHED_CERTIFICATES).is_ok_and(|files| files.flatten().any(is_hashed)) {
        properties.insert("ssl.ca.location", HASHED_CERTIFICATES.to_owned());
    }
}

/// As in Java, the file decides between JKS and PKCS12, whatever type was declared.
pub(crate) fn trusted_certificates(path: &str, password: &str) -> Result<String, String> {
    let store = read(path)?;
    let certificates = match store.strip_prefix(&JKS_MAGIC) {
        Some(entries) => jks_certificates(entries),
        None => pkcs12_certificates(&store, password),
    };
    let pem = |der| format!("-----BEGIN CERTIFICATE-----{}-----END CERTIFICATE-----", BASE64_STANDARD.encode(der));
    match certificates.filter(|certificates| !certificates.is_empty()) {
        Some(certificates) => Ok(certificates.into_iter().map(pem).collect()),
        None => Err("gives no certificate as a JKS or PKCS12 store: check `ssl.truststore.password`, \
                     or export it as PEM and set `ssl.truststore.type=PEM`"
            .into()),
    }
}

pub(crate) fn check_key_store(path: &str) -> Result<(), String> {
    if read(path)?.starts_with(&JKS_MAGIC) {
        return Err("is a JKS key store: convert it with `keytool -importkeystore -deststoretype PKCS12`".into());
    }
    Ok(())
}

fn read(path: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_STORE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= MAX_STORE_BYTES => Ok(bytes),
        Ok(_) => Err(format!("is too large for a store, with over {MAX_STORE_BYTES} bytes")),
        Err(error) => Err(format!("cannot be read: {error}")),
    }
}

/// Certificates are stored in the clear. Of a key's chain, Java trusts the first.
fn jks_certificates(mut rest: &[u8]) -> Option<Vec<Vec<u8>>> {
    const PRIVATE_KEY: u32 = 1;
    fn field<'a>(rest: &mut &'a [u8], length_bytes: usize) -> Option<&'a [u8]> {
        let length = rest.try_get_uint(length_bytes).ok()?;
        rest.split_off(..length as usize)
    }
    rest.try_get_u32().ok().filter(|version| *version == 2)?;
    let mut certificates = Vec::new();
    for _ in 0..rest.try_get_u32().ok()? {
        let (kind, _alias, _date) = (rest.try_get_u32().ok()?, field(&mut rest, 2)?, rest.try_get_u64().ok()?);
        let count = if kind == PRIVATE_KEY { field(&mut rest, 4).and_then(|_| rest.try_get_u32().ok())? } else { 1 };
        for index in 0..count {
            let (_format, der) = (field(&mut rest, 2)?, field(&mut rest, 4)?);
            certificates.extend((index == 0).then(|| der.to_vec()));
        }
    }
    Some(certificates)
}

fn pkcs12_certificates(store: &[u8], password: &str) -> Option<Vec<Vec<u8>>> {
    let password = CString::new(password).ok()?;
    let (mut key, mut own, mut others) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: OpenSSL reads only the given bytes. All that it hands out is ours and is freed once, its
    // functions for that take null, and a certificate is measured before it is written.
    unsafe {
        let parsed = ssl::d2i_PKCS12(ptr::null_mut(), &mut store.as_ptr(), store.len() as c_long);
        let is_open =
            !parsed.is_null() && ssl::PKCS12_parse(parsed, password.as_ptr(), &mut key, &mut own, &mut others) == 1;
        ssl::PKCS12_free(parsed);
        ssl::ERR_clear_error();
        if !is_open {
            return None;
        }
        let listed = (0..ssl::OPENSSL_sk_num(others.cast())).map(|index| ssl::OPENSSL_sk_value(others.cast(), index));
        let encode = |certificate: *mut ssl::X509| {
            let mut der = vec![0; ssl::i2d_X509(certificate, ptr::null_mut()).max(0) as usize];
            ssl::i2d_X509(certificate, &mut der.as_mut_ptr());
            ssl::X509_free(certificate);
            der
        };
        let all = listed.map(|certificate| certificate.cast()).chain(Some(own).filter(|own| !own.is_null()));
        let certificates = all.map(encode).collect();
        ssl::OPENSSL_sk_free(others.cast());
        ssl::EVP_PKEY_free(key);
        Some(certificates)
    }
}
