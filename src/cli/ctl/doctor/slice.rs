//! The limits of `agent.slice`: as its unit has them, as the kernel has them, and as they are used.

use super::{Doctor, Level};
use crate::cli::discover;
use crate::install::Layout;
use crate::model::{Code, Error, Gauge, Health, Limit};

const SLICE: &str = "agent.slice";

/// The kernel rounds a memory limit down to whole pages.
const LARGEST_PAGE: u64 = 64 << 10;

impl Doctor {
    pub(super) fn slice(&mut self, health: &Health) {
        let before = self.findings.len();
        if discover::has_units(&self.layout) {
            self.slice_settings();
            self.slice_in_kernel("TasksMax", "pids.max", health.slice_tasks, 1, health);
            self.slice_in_kernel("MemoryMax", "memory.max", health.slice_memory, LARGEST_PAGE, health);
        }
        let gauges = [
            ("slice.tasks", health.slice_tasks),
            ("slice.memory", health.slice_memory),
            ("admission.max_seats", Some(health.seats)),
        ];
        for (key, gauge) in gauges {
            if let Some(Gauge { used, most }) = gauge.filter(|gauge| gauge.is_nearly_full()) {
                let advice = format!("stop a seat (see `seat top`), or `seatctl config set {key} VALUE`");
                self.found("slice", Level::Warning, format!("{key} is nearly reached: {used} of {most}"), advice);
            }
        }
        if self.findings.len() == before {
            self.ok("slice", "its limits are as set, and there is room");
        }
    }

    fn slice_settings(&mut self) {
        let show = |property| self.layout.systemctl().show(SLICE, property).unwrap_or_default();
        let (is_transient, drop_ins) = (show("Transient") == "yes", show("DropInPaths"));
        if is_transient {
            let message = "it was made before seat was installed, so changes to its limits last only until a reboot";
            let replace = |layout: &Layout| match layout.systemctl().drop_transient_slice()? {
                true => layout.systemctl().restart(),
                false => Err(Error::new(Code::WrongState, "seats are in it").hint("try again when no seat is running")),
            };
            return self.mendable(("slice", Level::Warning), message, "put the installed unit in its place", replace);
        }
        for file in drop_ins.split(' ').filter(|file| file.starts_with("/run/") && file.contains("/agent.slice.d/")) {
            let advice = "if that is not meant, delete it and run `systemctl daemon-reload`";
            self.found("slice", Level::Warning, format!("{file} overrides the settings until a reboot"), advice);
        }
    }

    fn slice_in_kernel(&mut self, property: &str, file: &str, gauge: Option<Gauge>, slack: u64, health: &Health) {
        let limit = if file == "pids.max" { Limit::Tasks } else { Limit::Memory };
        let show = |property| self.layout.systemctl().show(SLICE, property).unwrap_or_default();
        let (set, in_force) = (show(property).parse().unwrap_or(u64::MAX), gauge.map_or(u64::MAX, |gauge| gauge.most));
        if health.enforces.contains(&limit) && show("ActiveState") == "active" && set.abs_diff(in_force) >= slack {
            let spell = |most: u64| if most == u64::MAX { "unlimited".to_owned() } else { most.to_string() };
            let message =
                format!("{property} is set to {}, and the kernel's {file} is {}", spell(set), spell(in_force));
            let reload = |layout: &Layout| layout.systemctl().run(&["daemon-reload"]).map(drop);
            self.mendable(("slice", Level::Problem), message, "have systemd apply the setting again", reload);
        }
    }
}
