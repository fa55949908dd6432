//! Recognises credentials, in variables, in files and by their form, and removes them from text.

mod assignments;
mod files;
mod patterns;
mod redactor;
#[cfg(test)]
mod tests;
mod values;
mod variables;

pub(crate) use files::{has_secret_content, has_secret_name};
pub(crate) use redactor::Redactor;
pub(crate) use variables::is_credential_variable;
