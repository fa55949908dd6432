//! User configuration: settings, checks, and the verifier's role and adapter.

mod duration;
mod effective;
mod error;
mod instructions;
mod keys;
mod parse;
mod reviewer;
mod role;
mod settings;
mod settings_file;
mod source;
mod unloaded;
mod user_file;
mod verifier;

pub use duration::{READ_TIMEOUT, WRITE_TIMEOUT};
#[doc(hidden)]
pub use duration::{parse_duration, parse_timeout};
pub use effective::EffectiveSetting;
pub(crate) use effective::list_effective_settings;
pub(crate) use instructions::{Instruction, Instructions};
#[doc(hidden)]
pub use parse::parse_json;
pub(crate) use parse::{parse_json_line, parse_toml};
pub(crate) use reviewer::{ReviewerLayers, ReviewerSelection};
pub(crate) use settings::{Check, Settings};
pub(crate) use source::{
    ADAPTER_FILE, CLAUDE_SETTINGS_FILE, REVIEW_CONFIG_FILES, ROLE_FILE, SETTINGS_FILE, Source,
    get_claude_config_dir, prefetch_policy_files, read_optional,
};
pub(crate) use unloaded::find_unloaded_files;
pub(crate) use user_file::list_user_files;
pub use user_file::load_user_settings;
pub(crate) use verifier::{BUILT_IN_ROLE, Verifier};

pub(crate) use crate::sandbox::Sandbox;
