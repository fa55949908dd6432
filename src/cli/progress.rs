//! Progress on stderr: a spinner line on a terminal, or one for each lane of a queue, and plain lines elsewhere.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anstyle::AnsiColor;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use twogate::model::LaneName;
use twogate::{Progress, text};

/// Only `wide_msg` is truncated to the terminal's width, so it contains all of the text.
const SPINNER_TEMPLATE: &str = "{spinner} {elapsed_precise} {wide_msg}";
const SPINNER_TICK_INTERVAL: Duration = Duration::from_millis(120);

#[derive(Default)]
pub struct ProgressRenderer {
    spinner: Mutex<Option<ProgressBar>>,
    lane_spinners: Mutex<LaneSpinners>,
    /// When the first spinner appeared, so that the elapsed time continues after `clear_spinner`.
    start_time: OnceLock<Instant>,
}

/// The line of each running lane of a queue.
#[derive(Default)]
struct LaneSpinners {
    display: MultiProgress,
    spinners: BTreeMap<LaneName, ProgressBar>,
}

impl ProgressRenderer {
    pub fn render_progress(&self, progress: Progress) {
        match progress {
            Progress::Phase(phase) => match self.ensure_spinner() {
                Some(spinner) => set_phase(&spinner, &phase),
                None => self.write_line(&phase),
            },
            Progress::Calling {
                provider,
                model,
                effort,
            } => {
                let model = model.as_deref().unwrap_or("its default model");
                self.write_line(&format!("asking {provider} ({model}, effort {effort})"));
                self.ensure_spinner();
            }
            // Without a terminal, one line for each action would obscure the result.
            // `twogate log --follow` prints them.
            Progress::Action(provider, action) => {
                if let Some(spinner) = self.ensure_spinner() {
                    set_action(&spinner, &format!("{provider}: {action}"));
                }
            }
            Progress::Note(note) => self.write_line(&note),
            Progress::Warning(warning) => {
                self.write_labelled_line(AnsiColor::Yellow, "warning", &warning);
            }
            Progress::Lane(lane, progress) => self.render_lane_progress(&lane, *progress),
            Progress::LaneEnded { lane, outcome } => {
                self.lock_lane_spinners().remove_spinner(&lane);
                self.write_line(&format!("{lane}: {outcome}"));
            }
        }
    }

    fn render_lane_progress(&self, lane: &LaneName, progress: Progress) {
        let prefix = format!("{lane}: ");
        let add_prefix = |line: &str| prefix.clone() + line.strip_prefix(&prefix).unwrap_or(line);
        let spinner = supports_spinner().then(|| self.lock_lane_spinners().ensure_spinner(lane));
        match (progress, spinner) {
            (Progress::Phase(phase), Some(spinner)) => set_phase(&spinner, &add_prefix(&phase)),
            (Progress::Action(provider, action), Some(spinner)) => {
                set_action(&spinner, &format!("{provider}: {action}"));
            }
            (Progress::Calling { provider, .. }, Some(spinner)) => {
                set_action(&spinner, &format!("asking {provider}"));
            }
            (Progress::Phase(line) | Progress::Note(line), _) => {
                self.write_line(&add_prefix(&line));
            }
            (Progress::Warning(warning), _) => {
                self.write_labelled_line(AnsiColor::Yellow, "warning", &add_prefix(&warning));
            }
            _ => {}
        }
    }

    pub fn write_line(&self, line: &str) {
        self.write_stderr(&text::strip_control_codes(line));
    }

    pub fn write_labelled_line(&self, color: AnsiColor, label: &str, line: &str) {
        let style = color.on_default().bold();
        let line = text::strip_control_codes(line);
        self.write_stderr(&format!("{style}{label}:{style:#} {line}"));
    }

    /// Removes the spinner. The next phase or provider call creates a new one.
    pub fn clear_spinner(&self) {
        for spinner in std::mem::take(&mut self.lock_lane_spinners().spinners).into_values() {
            spinner.finish_and_clear();
        }
        if let Some(spinner) = self.lock_spinner().take() {
            spinner.finish_and_clear();
        }
    }

    fn write_stderr(&self, line: &str) {
        let write = || {
            // There is no other stream on which to report that stderr is closed.
            let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
        };
        let lane_spinners = self.lock_lane_spinners();
        if !lane_spinners.spinners.is_empty() {
            return lane_spinners.display.suspend(write);
        }
        match &*self.lock_spinner() {
            Some(spinner) => spinner.suspend(write),
            None => write(),
        }
    }

    /// Returns the spinner, starting it if necessary, or `None` if stderr cannot display one.
    fn ensure_spinner(&self) -> Option<ProgressBar> {
        if !supports_spinner() {
            return None;
        }
        Some(
            self.lock_spinner()
                .get_or_insert_with(|| self.start_spinner())
                .clone(),
        )
    }

    fn start_spinner(&self) -> ProgressBar {
        let elapsed = self.start_time.get_or_init(Instant::now).elapsed();
        let spinner = create_spinner().with_elapsed(elapsed);
        spinner.enable_steady_tick(SPINNER_TICK_INTERVAL);
        spinner
    }

    fn lock_lane_spinners(&self) -> MutexGuard<'_, LaneSpinners> {
        self.lane_spinners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_spinner(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.spinner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LaneSpinners {
    fn ensure_spinner(&mut self, lane: &LaneName) -> ProgressBar {
        let start_spinner = || {
            let spinner = self.display.add(create_spinner());
            set_phase(&spinner, lane.as_str());
            spinner.enable_steady_tick(SPINNER_TICK_INTERVAL);
            spinner
        };
        let entry = self.spinners.entry(lane.clone());
        entry.or_insert_with(start_spinner).clone()
    }

    fn remove_spinner(&mut self, lane: &LaneName) {
        if let Some(spinner) = self.spinners.remove(lane) {
            spinner.finish_and_clear();
            self.display.remove(&spinner);
        }
    }
}

/// Displays `phase`, and stores it as the spinner's prefix for [`set_action`].
fn set_phase(spinner: &ProgressBar, phase: &str) {
    let phase = text::collapse_whitespace(phase);
    spinner.set_prefix(phase.clone());
    spinner.set_message(phase);
}

/// Displays `action` after the current phase.
fn set_action(spinner: &ProgressBar, action: &str) {
    let phase = spinner.prefix();
    let separator = if phase.is_empty() { "" } else { "; " };
    let action = text::collapse_whitespace(action);
    spinner.set_message(format!("{phase}{separator}{action}"));
}

fn supports_spinner() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

fn create_spinner() -> ProgressBar {
    let style = ProgressStyle::with_template(SPINNER_TEMPLATE).expect("the template is valid");
    ProgressBar::new_spinner().with_style(style)
}
