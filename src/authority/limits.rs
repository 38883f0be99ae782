//! From the limits that were asked for to the ones in force.

use crate::model::{Code, Error, Limit, LimitRequest, Limits, Result, word};

/// A limit that the launch asked for and that cannot be enforced is refused. A default is named.
pub fn resolve(
    asked: &LimitRequest,
    defaults: &LimitRequest,
    host_memory: u64,
    enforces: impl Fn(Limit) -> bool,
) -> Result<Limits> {
    let (memory, tasks, cpu) =
        (asked.memory.or(defaults.memory), asked.tasks.or(defaults.tasks), asked.cpu.or(defaults.cpu));
    let mut unenforced = Vec::new();
    for (limit, is_asked, is_set) in [
        (Limit::Memory, asked.memory.is_some(), memory.is_some()),
        (Limit::Tasks, asked.tasks.is_some(), tasks.is_some()),
        (Limit::Cpu, asked.cpu.is_some(), cpu.is_some()),
    ] {
        if is_asked && !enforces(limit) {
            let (flag, controller) = (word(limit), if limit == Limit::Tasks { "pids".to_owned() } else { word(limit) });
            return Err(Error::new(
                Code::LimitUnenforceable,
                format!("--{flag} cannot be enforced: seat has no cgroup v2 {controller} controller on this host"),
            )
            .hint(format!(
                "launch without --{flag}, or use a host that boots with cgroup v2 and delegates that controller"
            )));
        }
        if is_set && !enforces(limit) {
            unenforced.push(limit);
        }
    }
    Ok(Limits {
        memory_bytes: memory.filter(|_| enforces(Limit::Memory)).map(|memory| memory.bytes(host_memory)),
        tasks: tasks.filter(|_| enforces(Limit::Tasks)),
        cpu_percent: cpu.filter(|_| enforces(Limit::Cpu)).map(|percent| percent.0),
        timeout: asked.timeout.or(defaults.timeout),
        unenforced,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Percent;

    fn usual() -> LimitRequest {
        crate::config::Settings::load("/dev/null".as_ref()).unwrap().limits
    }

    #[test]
    fn the_defaults_are_half_the_memory_and_4096_tasks() {
        let limits = resolve(&LimitRequest::default(), &usual(), 8 << 30, |_| true).unwrap();
        assert_eq!(limits, Limits { memory_bytes: Some(4 << 30), tasks: Some(4096), ..Limits::default() });
    }

    #[test]
    fn what_cannot_be_enforced_is_refused_if_asked_for_and_named_if_not() {
        let (none, cpu) = (LimitRequest::default(), LimitRequest { cpu: Some(Percent(50)), ..usual() });
        let only_tasks = |limit| limit == Limit::Tasks;
        assert_eq!(
            resolve(&LimitRequest { memory: None, ..cpu.clone() }, &none, 1 << 30, only_tasks).unwrap_err().code,
            Code::LimitUnenforceable
        );
        assert_eq!(resolve(&none, &cpu, 1 << 30, only_tasks).unwrap().unenforced, [Limit::Memory, Limit::Cpu]);
    }
}
