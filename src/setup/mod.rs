//! The commands `doctor`, `init` and `selfreview`.

mod doctor;
mod hooks;
mod init;
mod self_review;
mod suggestions;

pub use doctor::{
    Diagnostic, DiagnosticStatus, DoctorOptions, DoctorReport, NamedDiagnostic, run_doctor,
};
pub use init::{CLAUDE_MD_PARAGRAPH, FileAction, FileResult, InitComponents, install, uninstall};
pub use self_review::run_self_review;
