//! The settings that make a probe a gauge or a counter.

use std::ops::Range;

use toml::Spanned;

use super::{Input, Measured, Reader, Repeats, WrittenProbe, secrets};
use crate::model::Diagnostic;
use crate::probe::readings::Measure;

fn span_of<T>(setting: &Option<Spanned<T>>) -> Option<Range<usize>> {
    setting.as_ref().map(Spanned::span)
}

impl Reader<'_> {
    /// `None` for a probe of facts.
    pub(super) fn measure(
        &self,
        span: &Range<usize>,
        written: &WrittenProbe,
        input: &Input,
    ) -> Result<Option<Measure>, Diagnostic> {
        let refuse = |at: Option<Range<usize>>, message: &str, hint: &str| match at {
            Some(at) => Err(self.file.error(at, message, hint)),
            None => Ok(()),
        };
        let whole = |is_wrong: bool| is_wrong.then(|| span.clone());
        let Some(unit) = written.gauge.as_ref().or(written.counter.as_ref()) else {
            let settings = [
                span_of(&written.scale).or(span_of(&written.wraps_at)),
                span_of(&written.slow).or(span_of(&written.root)).or(span_of(&written.indented)),
                span_of(&written.absent).or(span_of(&written.when)),
                span_of(&written.label).or(span_of(&written.detail)),
                whole(written.repeats == Repeats::Sum || matches!(input, Input::Measured(_))),
            ];
            let hint = "add a unit, as in gauge = \"%\" or counter = \"errors\"";
            return refuse(
                settings.into_iter().flatten().next(),
                "this is only for readings",
                hint,
            )
            .map(|()| None);
        };
        let (is_counter, is_command) =
            (written.counter.is_some(), matches!(input, Input::Command { .. }));
        let is_log = matches!(input, Input::Measured(Measured::KernelLog(_)));
        let both = whole(is_counter && written.gauge.is_some());
        refuse(both, "a probe is a gauge or a counter, not both", "write two probes")?;
        refuse(
            whole(is_log && !is_counter),
            "lines of the log are counted",
            "write counter = \"events\"",
        )?;
        refuse(
            span_of(&written.slow).filter(|_| is_log),
            "the log is read once for all probes",
            "leave it out",
        )?;
        let of_commands = span_of(&written.root).or(span_of(&written.indented));
        refuse(of_commands.filter(|_| !is_command), "this goes with `command`", "")?;
        refuse(span_of(&written.wraps_at).filter(|_| !is_counter), "only a counter wraps", "")?;
        for number in written.scale.iter().chain(&written.wraps_at) {
            let is_sound = (f64::MIN_POSITIVE..1e30).contains(number.get_ref());
            refuse((!is_sound).then(|| number.span()), "expected a number above 0", "")?;
        }
        if let Some(label) = &written.label {
            let mut paths = input.paths().iter().map(|path| path.as_str());
            let is_plain = !label.get_ref().contains(['/', '*', '?', '['])
                && !secrets::is_secret(label.get_ref());
            let is_sound =
                is_plain && paths.len() > 0 && paths.all(|path| path.starts_with("/sys/"));
            let message = "`label` names a file beside the probe's own, under /sys";
            refuse((!is_sound).then(|| label.span()), message, "as in label = \"dimm_label\"")?;
        }
        let otherwise =
            written.otherwise.as_ref().filter(|it| it.get_ref().parse::<f64>().is_err());
        refuse(otherwise.map(Spanned::span), "a reading is a number", "as in otherwise = \"0\"")?;

        let is_set = |flag: &Option<Spanned<bool>>| flag.as_ref().is_some_and(|it| *it.get_ref());
        let when = written.when.as_ref().map_or(Ok(Vec::new()), |paths| self.paths(paths))?;
        let detail = written.detail.as_ref().map(|it| self.template(it, &input.fields()));
        Ok(Some(Measure {
            unit: unit.trim().into(),
            is_counter,
            scale: written.scale.as_ref().map_or(1.0, |it| *it.get_ref()),
            wraps_at: written.wraps_at.as_ref().map(|it| *it.get_ref()),
            is_slow: is_set(&written.slow),
            as_root: is_set(&written.root) || is_log,
            is_indented: is_set(&written.indented),
            absent: written.absent.as_ref().map_or(Ok(Vec::new()), |it| self.patterns(it))?,
            when: when.iter().map(|path| path.as_str().into()).collect(),
            label: written.label.as_ref().map(|it| it.get_ref().clone()),
            detail: detail.transpose()?,
        }))
    }
}
