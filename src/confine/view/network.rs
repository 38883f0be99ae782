//! How a seat's programs find its gateway.

use crate::model::{Spec, Variable};

/// On the seat's own loopback. It is below the ports that the kernel hands out, and no server's usual one.
pub const PROXY_PORT: u16 = 31_280;
pub const AGENT_SOCKET: &str = "/tmp/ssh-agent.sock";

pub fn variables(spec: &Spec) -> Vec<Variable> {
    let mut variables: Vec<_> = spec.ssh_agent.iter().map(|_| Variable::new("SSH_AUTH_SOCK", AGENT_SOCKET)).collect();
    if spec.allow.is_empty() {
        return variables;
    }
    // A loopback name means the seat's own, unless the list says that it means the host's.
    let own =
        ["localhost", "127.0.0.1", "::1"].into_iter().filter(|own| spec.allow.iter().all(|rule| rule.host != *own));
    let (proxy, direct) = (format!("http://127.0.0.1:{PROXY_PORT}"), own.collect::<Vec<_>>().join(","));
    for (name, value) in [("http_proxy", &proxy), ("https_proxy", &proxy), ("no_proxy", &direct)] {
        variables.extend([Variable::new(name, value), Variable::new(name.to_uppercase(), value)]);
    }
    variables.push(Variable::new("NODE_USE_ENV_PROXY", "1"));
    variables.push(Variable::new("GIT_SSH_COMMAND", "ssh -o 'ProxyCommand=seat tunnel %h %p'"));
    variables
}
