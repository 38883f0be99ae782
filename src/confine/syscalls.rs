//! System calls that a seat does without.

use std::collections::BTreeMap;

use landlock::{Ruleset, RulesetAttr, Scope};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::model::{Code, Error, Result};

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

/// The same on every architecture, but not in libc for each.
const FCHMODAT2: i64 = 452;

/// Calls that take a mode: the number, the position of the flags if there are any, and the mode's.
const CALLS_WITH_A_MODE: &[(i64, Option<u8>, u8)] = &[
    (libc::SYS_fchmod, None, 1),
    (libc::SYS_fchmodat, None, 2),
    (FCHMODAT2, None, 2),
    (libc::SYS_mknodat, None, 2),
    (libc::SYS_openat, Some(2), 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, None, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, None, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, None, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Some(1), 2),
];

/// A keyring belongs to a UID: it would be the owner's, or would pass to the UID's next seat.
const KEYRING_CALLS: [i64; 3] = [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key];

/// Calls whose arguments a filter cannot see. Programs fall back to older ones.
const OPAQUE_CALLS: [i64; 3] = [libc::SYS_openat2, libc::SYS_clone3, libc::SYS_io_uring_setup];

fn has_bits(argument: u8, bits: u64) -> seccompiler::Result<SeccompCondition> {
    Ok(SeccompCondition::new(argument, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(bits), bits)?)
}

fn forbidden(owner_is_root: bool, is_isolated: bool) -> seccompiler::Result<Rules> {
    let bits: &[_] = if owner_is_root { &[libc::S_ISUID, libc::S_ISGID] } else { &[libc::S_ISUID] };
    let mut rules = Rules::new();
    for (&(call, flags, mode), &bit) in
        CALLS_WITH_A_MODE.iter().flat_map(|call| bits.iter().map(move |bit| (call, bit)))
    {
        let of_call = rules.entry(call).or_default();
        match flags {
            None => of_call.push(SeccompRule::new(vec![has_bits(mode, bit.into())?])?),
            // The mode is only meaningful when a file is being made.
            Some(flags) => {
                for creating in [libc::O_CREAT, libc::O_TMPFILE] {
                    of_call
                        .push(SeccompRule::new(vec![has_bits(flags, creating as u64)?, has_bits(mode, bit.into())?])?);
                }
            }
        }
    }
    if owner_is_root {
        // From a user namespace of its own, a seat could write a file capability as root.
        for call in [libc::SYS_unshare, libc::SYS_clone] {
            rules.insert(call, vec![SeccompRule::new(vec![has_bits(0, libc::CLONE_NEWUSER as u64)?])?]);
        }
    }
    if is_isolated {
        // No network namespace confines these, which reach a hypervisor or its guests.
        let family = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?;
        rules.insert(libc::SYS_socket, vec![SeccompRule::new(vec![family])?]);
    }
    Ok(rules)
}

fn absent(owner_is_root: bool, is_isolated: bool) -> Rules {
    let opaque =
        OPAQUE_CALLS.into_iter().filter(|&call| owner_is_root || (is_isolated && call == libc::SYS_io_uring_setup));
    KEYRING_CALLS.into_iter().chain(opaque).map(|call| (call, Vec::new())).collect()
}

fn fail_with(errno: i32, mut rules: Rules) -> seccompiler::Result<()> {
    if cfg!(target_arch = "x86_64") {
        // The x32 ABI passes for this architecture, with the same calls under other numbers.
        const X32: i64 = 0x4000_0000;
        rules.extend(rules.clone().into_iter().map(|(call, of_call)| (call | X32, of_call)));
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

pub fn restrict(owner_is_root: bool, is_isolated: bool) -> Result<()> {
    let failed = |what: &str, cause: &dyn std::error::Error| {
        Error::new(Code::ConfinementUnavailable, format!("cannot {what}: {cause}"))
    };
    forbidden(owner_is_root, is_isolated)
        .and_then(|rules| fail_with(libc::EPERM, rules))
        .and_then(|()| fail_with(libc::ENOSYS, absent(owner_is_root, is_isolated)))
        .map_err(|cause| failed("filter system calls", &cause))?;
    // Before Linux 6.12 this does nothing, and a seat can reach the host's abstract sockets.
    Ruleset::default()
        .scope(Scope::AbstractUnixSocket)
        .and_then(|ruleset| ruleset.create()?.restrict_self())
        .map_err(|cause| failed("shut out abstract sockets", &cause))?;
    Ok(())
}
