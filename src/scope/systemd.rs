//! Transient units, over D-Bus.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use tokio::sync::{Semaphore, mpsc};
use zbus::{Connection, DynamicType, Message, MessageStream, OwnedObjectPath, OwnedVariant, Variant};

use super::{SLICE, SLICE_MEMORY, SLICE_TASKS, SLICE_WEIGHT, host_memory};
use crate::model::{Code, Error, Limit, Limits, Result, SeatId};

const SERVICE: &str = "org.freedesktop.systemd1";
const PATH: &str = "/org/freedesktop/systemd1";
const MANAGER: &str = "org.freedesktop.systemd1.Manager";

/// The bus refuses a connection's 129th pending call.
const CALLS_IN_FLIGHT: usize = 64;
const DEADLINE: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

type Properties<'a> = Vec<(&'static str, Variant<'a>)>;

/// Which manager to talk to.
#[derive(Clone, Debug)]
pub enum Bus {
    System,
    User(PathBuf),
}

impl Bus {
    /// The manager of this user's units, if one is running.
    pub fn find() -> Option<Self> {
        let uid = rustix::process::geteuid();
        if uid.is_root() {
            return sd_notify::booted().unwrap_or(false).then_some(Self::System);
        }
        let runtime = PathBuf::from(format!("/run/user/{}", uid.as_raw()));
        (runtime.join("systemd/private").exists() && runtime.join("bus").exists())
            .then(|| Self::User(runtime.join("bus")))
    }
}

/// For each unit with a job under way, where to send the jobs that end and their results.
type Waiters = Arc<Mutex<HashMap<String, mpsc::UnboundedSender<(OwnedObjectPath, String)>>>>;

#[derive(Clone)]
struct Session {
    connection: Connection,
    waiters: Waiters,
    listener: tokio::task::AbortHandle,
}

pub struct Manager {
    bus: Bus,
    session: tokio::sync::Mutex<Option<Session>>,
    calls: Semaphore,
    knows_oom_policy: Cell<bool>,
}

fn error_name(error: &zbus::Error) -> Option<&str> {
    match error {
        zbus::Error::MethodError(name, ..) => name.as_str().rsplit('.').next(),
        _ => None,
    }
}

/// Whether the bus or the manager is only restarting.
fn is_passing(error: &zbus::Error) -> bool {
    use zbus::fdo::Error::{Disconnected, NameHasNoOwner, NoReply, ServiceUnknown};
    match error {
        zbus::Error::FDO(error) => {
            matches!(**error, NoReply(_) | ServiceUnknown(_) | NameHasNoOwner(_) | Disconnected(_))
        }
        _ => matches!(error, zbus::Error::InputOutput(_) | zbus::Error::Connection(..) | zbus::Error::Handshake(_)),
    }
}

fn failed(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(Code::ManagerFailed, format!("systemd did not {what}: {cause}"))
        .hint("see `systemctl status` and the journal")
}

async fn call_manager(
    connection: &Connection,
    method: &str,
    body: &(impl serde::Serialize + DynamicType),
) -> zbus::Result<Message> {
    connection.call_method(Some(SERVICE), PATH, Some(MANAGER), method, body).await
}

impl Session {
    async fn open(bus: &Bus) -> zbus::Result<Self> {
        let address = match bus {
            Bus::System => "unix:path=/run/dbus/system_bus_socket".to_owned(),
            Bus::User(socket) => format!("unix:path={}", socket.display()),
        };
        let connection = zbus::connection::Builder::address(address.as_str()).build().await?;
        let rule = format!("type='signal',sender='{SERVICE}',interface='{MANAGER}',member='JobRemoved'");
        let mut signals = MessageStream::for_match_rule(rule.as_str(), &connection, None).await?;
        let waiters = Waiters::default();
        let shared = waiters.clone();
        let listener = tokio::spawn(async move {
            while let Some(Ok(signal)) = signals.next().await {
                if let Ok((_, job, unit, result)) =
                    signal.body().deserialize::<(u32, OwnedObjectPath, String, String)>()
                    && let Some(waiter) = shared.lock().expect("no holder panics").get(&unit)
                {
                    let _ = waiter.send((job, result));
                }
            }
            shared.lock().expect("no holder panics").clear();
        });
        let session = Self { connection, waiters, listener: listener.abort_handle() };
        call_manager(&session.connection, "Subscribe", &()).await.inspect_err(|_| session.listener.abort())?;
        Ok(session)
    }

    /// Calls a method that queues a job for `unit`, and returns the job's result.
    async fn run_job(
        &self,
        unit: &str,
        method: &str,
        body: &(impl serde::Serialize + DynamicType),
    ) -> zbus::Result<String> {
        let (sender, mut ended) = mpsc::unbounded_channel();
        {
            let mut waiters = self.waiters.lock().expect("no holder panics");
            waiters.retain(|_, waiter| !waiter.is_closed());
            waiters.insert(unit.to_owned(), sender);
        }
        let job: OwnedObjectPath = call_manager(&self.connection, method, body).await?.body().deserialize()?;
        while let Some((path, result)) = ended.recv().await {
            if path == job {
                return Ok(result);
            }
        }
        Err(std::io::Error::from(std::io::ErrorKind::ConnectionReset).into())
    }
}

impl Manager {
    pub fn new(bus: Bus) -> Self {
        Self { bus, session: None.into(), calls: Semaphore::new(CALLS_IN_FLIGHT), knows_oom_policy: Cell::new(true) }
    }

    async fn session(&self) -> zbus::Result<Session> {
        let mut current = self.session.lock().await;
        match &*current {
            Some(session) if !session.listener.is_finished() => Ok(session.clone()),
            _ => Ok(current.insert(Session::open(&self.bus).await?).clone()),
        }
    }

    /// Tries `attempt` until the deadline, through restarts of the bus and the manager. Its second
    /// argument says whether an earlier try may have taken effect.
    async fn persist<T>(&self, what: &str, attempt: impl AsyncFn(Session, bool) -> zbus::Result<T>) -> Result<T> {
        let mut trouble = None;
        let tries = async {
            let _turn = self.calls.acquire().await;
            loop {
                let outcome = match self.session().await {
                    Ok(session) => attempt(session, trouble.is_some()).await,
                    Err(error) => Err(error),
                };
                match outcome {
                    Err(error) if is_passing(&error) => trouble = Some(error.to_string()),
                    outcome => return outcome,
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        };
        match tokio::time::timeout(DEADLINE, tries).await {
            Ok(outcome) => outcome.map_err(|error| failed(what, error)),
            Err(_) => {
                Err(failed(&format!("{what} within {DEADLINE:?}"), trouble.as_deref().unwrap_or("it is not answering")))
            }
        }
    }

    async fn start(&self, unit: &str, properties: Properties<'_>, may_exist: bool) -> Result<()> {
        let what = format!("start {unit}");
        let body = (unit, "fail", properties, Vec::<(&str, Properties<'_>)>::new());
        let attempt =
            async |session: Session, retried: bool| match session.run_job(unit, "StartTransientUnit", &body).await {
                // This joins the job of whoever made the unit, or finds it done.
                Err(error) if (retried || may_exist) && error_name(&error) == Some("UnitExists") => {
                    session.run_job(unit, "StartUnit", &(unit, "fail")).await
                }
                outcome => outcome,
            };
        match self.persist(&what, attempt).await?.as_str() {
            "done" => Ok(()),
            result => Err(failed(&what, format_args!("the job's result was \"{result}\""))),
        }
    }

    async fn start_scope(&self, unit: &str, pid: u32, properties: impl Fn() -> Properties<'static>) -> Result<()> {
        let with = |oom_policy: bool| {
            let mut all = properties();
            all.extend([("PIDs", vec![pid].into()), ("CollectMode", "inactive-or-failed".into())]);
            // By default one process killed for want of memory ends the whole scope.
            all.extend(oom_policy.then(|| ("OOMPolicy", "continue".into())));
            all
        };
        match self.start(unit, with(self.knows_oom_policy.get()), false).await {
            // A manager too old to take the property also never stops a scope for that.
            Err(error) if error.message.contains("OOMPolicy") => {
                self.knows_oom_policy.set(false);
                self.start(unit, with(false), false).await
            }
            outcome => outcome,
        }
    }

    pub(super) async fn start_seat_scope(&self, id: &SeatId, init: u32, limits: &Limits) -> Result<()> {
        let properties = || {
            let mut properties: Properties<'static> = vec![
                ("Description", format!("Seat {} of UID {}", id.handle(), id.owner).into()),
                ("Slice", SLICE.into()),
            ];
            if let Some(bytes) = limits.memory_bytes {
                properties.extend([("MemoryMax", bytes.into()), ("MemorySwapMax", 0u64.into())]);
            }
            properties.extend(limits.tasks.map(|tasks| ("TasksMax", u64::from(tasks).into())));
            properties
                .extend(limits.cpu_percent.map(|percent| ("CPUQuotaPerSecUSec", (u64::from(percent) * 10_000).into())));
            properties
        };
        self.start_scope(&id.unit(), init, properties).await
    }

    pub(super) async fn start_keepers_scope(&self, unit: &str, spawner: u32) -> Result<()> {
        self.start_scope(unit, spawner, || {
            vec![("Description", "Keepers of seats".into()), ("TasksMax", u64::MAX.into())]
        })
        .await
    }

    /// Makes `agent.slice` with its usual limits, unless the host has one of its own.
    pub(super) async fn provide_slice(&self, enforceable: &[Limit]) {
        let mut properties: Properties<'_> = vec![("Description", "Seats".into()), ("IOWeight", SLICE_WEIGHT.into())];
        properties.extend(enforceable.iter().map(|limit| match limit {
            Limit::Memory => ("MemoryMax", SLICE_MEMORY.of(host_memory()).into()),
            Limit::Tasks => ("TasksMax", u64::from(SLICE_TASKS).into()),
            Limit::Cpu => ("CPUWeight", SLICE_WEIGHT.into()),
        }));
        if let Err(error) = self.start(SLICE, properties, true).await {
            tracing::warn!("{error}");
        }
    }

    /// Runs `program` as a service that says when it is ready, or joins one that is starting.
    pub async fn start_service(
        &self,
        unit: &str,
        program: &Path,
        arguments: &[String],
        environment: Vec<String>,
    ) -> Result<()> {
        let program = program.to_str().ok_or_else(|| failed("take the path of this program", "it is not UTF-8"))?;
        let properties = vec![
            ("Description", "Seat authority, started on demand".into()),
            ("Type", "notify".into()),
            ("ExecStartEx", vec![(program, arguments.to_vec(), vec!["no-env-expand"])].into()),
            ("Environment", environment.into()),
            ("WatchdogUSec", 60_000_000u64.into()),
            ("CollectMode", "inactive-or-failed".into()),
        ];
        self.start(unit, properties, true).await.map_err(|error| {
            error.hint(format!("see `journalctl -e _SYSTEMD_UNIT={unit} + _SYSTEMD_USER_UNIT={unit}`"))
        })
    }

    pub(super) async fn stop_unit(&self, unit: &str) -> Result<()> {
        let attempt = async |session: Session, _| match session.run_job(unit, "StopUnit", &(unit, "replace")).await {
            Err(error) if error_name(&error) == Some("NoSuchUnit") => Ok(()),
            outcome => outcome.map(drop),
        };
        self.persist(&format!("stop {unit}"), attempt).await
    }

    /// The cgroup that the manager's slices are in.
    pub(super) async fn control_group(&self) -> Result<String> {
        let attempt = async |session: Session, _| {
            let properties = Some("org.freedesktop.DBus.Properties");
            let reply = session
                .connection
                .call_method(Some(SERVICE), PATH, properties, "Get", &(MANAGER, "ControlGroup"))
                .await?;
            String::try_from(reply.body().deserialize::<OwnedVariant>()?)
        };
        self.persist("name its cgroup", attempt).await
    }
}
