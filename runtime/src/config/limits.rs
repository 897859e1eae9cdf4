//! How large a connector's config may be.

use lockgate_connector::Config;

const MAX_OPTIONS: usize = 5_000;
const MAX_OPTION_NAME_BYTES: usize = 512;
pub(super) const MAX_CONFIG_BYTES: usize = 1 << 20;

pub(super) fn check_size(config: &Config) -> Result<(), String> {
    if config.len() > MAX_OPTIONS {
        return Err(format!("a config may have {MAX_OPTIONS} options, and this has {}", config.len()));
    }
    if let Some(option) = config.keys().find(|option| option.len() > MAX_OPTION_NAME_BYTES) {
        return Err(format!("an option's name may have {MAX_OPTION_NAME_BYTES} bytes, and {option:.40}… has more"));
    }
    match config.iter().map(|(option, value)| option.len() + value.len()).sum::<usize>() {
        ..=MAX_CONFIG_BYTES => Ok(()),
        bytes => Err(format!("a config may have {MAX_CONFIG_BYTES} bytes, and this has {bytes}")),
    }
}
