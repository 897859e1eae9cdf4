use std::path::Path;
use std::process::Command;

use crate::run;

/// Writes a `.crt` and a `.key` into `folder` for each name that it returns: `ca`; `server` (as `localhost`, not
/// as `127.0.0.1`) and `client` (as `CN=<client>`), both signed by it; and `other-ca`, which has signed nothing.
pub async fn make_certificates(folder: &Path, client: &str) -> [&'static str; 4] {
    let leaf = "-CA ca.crt -CAkey ca.key -addext basicConstraints=critical,CA:FALSE";
    let certificates = [
        ("ca", "test-authority", String::new()),
        ("other-ca", "other-authority", String::new()),
        ("server", "localhost", format!("{leaf} -addext subjectAltName=DNS:localhost")),
        ("client", client, leaf.to_owned()),
    ];
    for (file, subject, more) in &certificates {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
             -keyout {file}.key -out {file}.crt -subj /CN={subject} {more}"
        );
        let mut openssl = Command::new("openssl");
        openssl.current_dir(folder).args(arguments.split_whitespace());
        run(openssl).await.success();
    }
    certificates.map(|(file, ..)| file)
}
