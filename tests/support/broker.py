"""A real Mosquitto on loopback, and a subscriber that collects what it hears.

with Broker(tmp_path) as broker, Subscriber(broker) as heard:
    ...publish to broker.url...
    heard.wait_for("edge/v1/+/up/status")
"""

import getpass
import json
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

from paho.mqtt.client import Client, MQTTv5, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=30, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.01)
    return value


class Broker:
    """`config` is more lines of mosquitto.conf, `acl` the text of an ACL file and `users` {name: password}."""

    def __init__(self, folder, config="", acl=None, users=None):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.folder = folder / f"broker-{self.port}"
        self.folder.mkdir(parents=True)
        self.config, self.acl, self.users = config, acl, users
        self.process = None

    def _write_config(self):
        # Started by root, Mosquitto would become a user who cannot read the test's folder.
        lines = [f"user {getpass.getuser()}", "set_tcp_nodelay true", f"listener {self.port} 127.0.0.1"]
        lines.append(f"allow_anonymous {'false' if self.users else 'true'}")
        if self.users:
            passwords = self.folder / "passwords"
            passwords.write_text("".join(f"{name}:{password}\n" for name, password in self.users.items()))
            subprocess.run(["mosquitto_passwd", "-U", passwords], check=True, capture_output=True)
            lines.append(f"password_file {passwords}")
        if self.acl is not None:
            (self.folder / "acl").write_text(self.acl)
            lines.append(f"acl_file {self.folder / 'acl'}")
        (self.folder / "mosquitto.conf").write_text("\n".join([*lines, self.config, ""]))

    def start(self):
        self._write_config()
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([program, "-c", self.folder / "mosquitto.conf"], stdout=log, stderr=log)
        wait_until(self._is_listening, what="Mosquitto to listen")
        return self

    def _is_listening(self):
        assert self.process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def log(self):
        return (self.folder / "log").read_text()

    def kill(self):
        """As by a crash: sessions, queues and retained messages are gone."""
        self.process.kill()
        self.process.wait()

    def set_acl(self, acl):
        """With no break in any connection. The broker must have been started with an ACL."""
        self.reload(self.config, acl)

    def reload(self, config, acl):
        """The same for those lines of the config that Mosquitto reads again."""
        self.config, self.acl = config, acl
        self._write_config()
        self.process.send_signal(signal.SIGHUP)

    def restart(self):
        """Takes up any change to `config`, `acl` or `users`."""
        self.kill()
        self.start()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Subscriber:
    """Subscribed by the time it is made. `messages` are paho's, with .topic, .payload and .retain."""

    def __init__(self, broker, topic="#", user=None):
        self.messages = []
        subscribed = threading.Event()
        self.client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        if user:
            self.client.username_pw_set(user, broker.users[user])
        self.client.on_connect = lambda client, *_: client.subscribe(topic, qos=1)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.reconnect_delay_set(1, 1)
        self.client.connect("127.0.0.1", broker.port)
        self.client.loop_start()
        assert subscribed.wait(30), broker.log()

    def on(self, topic):
        """The messages so far that match a topic filter."""
        return [message for message in list(self.messages) if topic_matches_sub(topic, message.topic)]

    def json(self, topic):
        return [json.loads(message.payload) for message in self.on(topic)]

    def wait_for(self, topic, count=1, timeout_s=30):
        wait_until(lambda: len(self.on(topic)) >= count, timeout_s, f"{count} message(s) on {topic}")
        return self.on(topic)

    def publish(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)

    def close(self):
        self.client.disconnect()
        with suppress(AttributeError):  # paho's thread can end, and forget itself, just before paho joins it
            self.client.loop_stop()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
