"""A script that enters a network of its own, hands that network's sockets to the runner, and becomes the sandbox.

    namespace.py CHANNEL PORT,PORT,... COMMAND...

Every IPv4 address is local there, so whatever a program connects to, it reaches one of those sockets or nothing.
The sandbox gets a user namespace inside this one, and with it no say over the network. Only the standard library
is on the path.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
import termios
from contextlib import suppress

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_SO_ATTACH_FILTER = 26
_LOOPBACK_INDEX = 1
_OWN_ADDRESS = "198.19.255.254"  # without one, getaddrinfo takes the machine to be offline


def main() -> None:
    channel, ports, *command = sys.argv[1:]
    _enter_namespaces()
    _make_every_address_local()
    listeners = [socket.create_server(("0.0.0.0", int(port)), backlog=1024) for port in ports.split(",")]
    sockets = [_name_server(), _handshake_watcher(), _raw_socket(socket.IPPROTO_UDP), *listeners]
    runner = socket.socket(fileno=int(channel))
    socket.send_fds(runner, [b"\n"], [one.fileno() for one in sockets])
    _leave_terminal()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores, and a program would inherit so
        signal.signal(number, signal.SIG_DFL)
    os.execv(command[0], command)


def _enter_namespaces() -> None:
    user = os.geteuid()
    group = os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
        with open(f"/proc/self/{name}", "w") as file:  # noqa: PTH123 - pathlib is slow to import
            file.write(text)


def _make_every_address_local() -> None:
    """Send the kernel what `ip` would, which may not be installed. The numbers are those of rtnetlink(7)."""
    # ip link set lo up
    _configure(16, struct.pack("BxHiII", socket.AF_UNSPEC, 0, _LOOPBACK_INDEX, 1, 1))
    # ip address add ADDRESS/32 dev lo
    address = struct.pack("HH4s", 8, 2, socket.inet_aton(_OWN_ADDRESS))
    _configure(20, struct.pack("BBBBI", socket.AF_INET, 32, 0, 0, _LOOPBACK_INDEX) + address)
    # ip route add local 0.0.0.0/0 dev lo table local
    device = struct.pack("HHI", 8, 4, _LOOPBACK_INDEX)
    _configure(24, struct.pack("8BI", socket.AF_INET, 0, 0, 0, 255, 3, 254, 2, 0) + device)


def _configure(message_type: int, body: bytes) -> None:
    request_create_and_acknowledge = 0x405
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(struct.pack("IHHII", 16 + len(body), message_type, request_create_and_acknowledge, 0, 0) + body)
        (error,) = struct.unpack_from("i", kernel.recv(4096), 16)
    if error:
        raise OSError(-error, os.strerror(-error))


def _name_server() -> socket.socket:
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("0.0.0.0", 53))
    return server


def _raw_socket(protocol: int) -> socket.socket:
    return socket.socket(socket.AF_INET, socket.SOCK_RAW, protocol)


def _handshake_watcher() -> socket.socket:
    """Return a socket that gets a copy of each TCP packet with the SYN flag."""
    instructions = [
        (0xB1, 0, 0, 0),  # x = the length of the IP header
        (0x50, 0, 0, 13),  # a = TCP's flags
        (0x45, 0, 1, 0x02),  # if a has SYN:
        (0x06, 0, 0, 128),  # keep the headers
        (0x06, 0, 0, 0),  # else drop the packet
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *one) for one in instructions))
    watcher = _raw_socket(socket.IPPROTO_TCP)
    description = struct.pack("HP", len(instructions), ctypes.addressof(program))
    watcher.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, description)
    return watcher


def _leave_terminal() -> None:
    """Give up the user's terminal, into which a program could type. A new session would leave our process group."""
    with suppress(OSError):
        fcntl.ioctl(os.open("/dev/tty", os.O_RDONLY), termios.TIOCNOTTY)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"cannot make a network namespace: {error.strerror}")
