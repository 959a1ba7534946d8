"""Streams served on this machine's loopback interface."""

import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress


@contextmanager
def serving(*handlers):
    """Yields the port. Each connection goes to the next handler, and after the last, connections are refused."""
    server, done = socket.create_server(("127.0.0.1", 0)), threading.Event()

    def serve():
        with server, suppress(OSError):
            for handler in handlers:
                with server.accept()[0] as connection:
                    if handler is handlers[-1]:
                        server.close()
                    handler(connection, done)

    port = server.getsockname()[1]
    threading.Thread(target=serve, daemon=True).start()
    try:
        yield port
    finally:
        done.set()
        server.close()


def sending(data, after=0, then_silent=False):
    def handle(connection, done):
        done.wait(after)
        connection.sendall(data)
        done.wait(60 * then_silent)

    return handle


def web_file(data, sent=None):
    """A web server's answer, which states the file's size, and breaks off after `sent` bytes."""

    def handle(connection, done):
        connection.recv(4096)
        connection.sendall(f"HTTP/1.0 200 OK\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data[:sent])

    return handle


def rtsp_camera(transport_stream, then_silent=False):
    """Behind a firewall: it agrees to UDP as well as to TCP, but its packets get through only over TCP."""
    description = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 33\r\na=control:video\r\n"

    def handle(connection, done):
        request, transport = "", ""
        while not request.startswith("PLAY"):
            if not (request := connection.recv(4096).decode()):
                return
            headers = [re.search(r"CSeq: \d+", request)[0], "Session: 1"]
            if request.startswith("SETUP"):
                headers.append(transport := re.search(r"Transport: [^\r]*", request)[0])
            body = description * request.startswith("DESCRIBE")
            lines = ["RTSP/1.0 200 OK", *headers, f"Content-Length: {len(body)}", "", body]
            connection.sendall("\r\n".join(lines).encode())
        for number, start in enumerate(range(0, len(transport_stream) * ("TCP" in transport), 7 * 188)):
            packet = struct.pack(">BBHII", 0x80, 33, number, number, 1) + transport_stream[start : start + 7 * 188]
            connection.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
        done.wait(60 if then_silent or "TCP" not in transport else 0.2)

    return handle
