//! The exit codes. Scripts rely on their values.

use twogate::Error;
use twogate::model::Signal;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr)]
#[repr(u8)]
pub enum Exit {
    Success = 0,
    Rejected = 1,
    Refused = 2,
    ActionRequired = 3,
    ProviderFailed = 4,
    StateFailed = 5,
    Interrupted = 130,
    Terminated = 143,
}

impl Exit {
    pub fn from_passed(passed: bool) -> Self {
        if passed {
            Self::Success
        } else {
            Self::Rejected
        }
    }

    pub fn code(self) -> u8 {
        self as u8
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error {
            Error::Refused(_) | Error::Input { .. } => Self::Refused,
            Error::Provider(_) => Self::ProviderFailed,
            Error::State { .. } => Self::StateFailed,
            Error::Interrupted(Signal::Interrupt) => Self::Interrupted,
            Error::Interrupted(Signal::Terminate) => Self::Terminated,
        }
    }
}
