"""Importing this keeps the process from any address outside this machine. Only pip is let out."""

import ipaddress
import socket
import sys


def is_here(host):
    if host in (None, "", "localhost", b"localhost", socket.gethostname()):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def guarded(function, host_in):
    def call(*arguments, **options):
        if not is_here(host := host_in(*arguments, **options)):
            raise PermissionError(f"A test may not reach {host}.")
        return function(*arguments, **options)

    return call


def _peer(_, address):
    return address[0] if isinstance(address, tuple) else None


if not any("pip" in word.split("/") for word in sys.orig_argv[:3]):
    socket.getaddrinfo = guarded(socket.getaddrinfo, lambda host, *_, **__: host)
    socket.socket.connect = guarded(socket.socket.connect, _peer)
    socket.socket.connect_ex = guarded(socket.socket.connect_ex, _peer)
